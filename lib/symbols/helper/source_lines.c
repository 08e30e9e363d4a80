// SPDX-License-Identifier: MIT
/* Inlined functions, files and lines, from DWARF. */
#include <dwarf.h>
#include <elfutils/libdwelf.h>

#include "base/search.h"
#include "base/util.h"
#include "symbols/helper/program.h"

#define MAX_DEPTH 128

/* libdw looks units up only in .debug_aranges, which clang and Go do not write. */
struct kt_unit_range {
	uint64_t start, end;
	Dwarf_Off unit;
};

static int compare_ranges(const void *left, const void *right)
{
	const struct kt_unit_range *a = left, *b = right;

	return KT_ASCENDING(a->start, b->start);
}

static void index_units(struct kt_program *program)
{
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	while (!dwarf_get_units(program->dwarf, unit, &unit, NULL, NULL, &die, NULL)) {
		Dwarf_Addr base, start, end;

		/* Code that the linker discarded is at 0 or 1. */
		for (ptrdiff_t at = 0;
		     die.addr && (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;)
			if (start > 1 && start < end &&
			    kt_reserve(program->units, program->unit_capacity,
				       program->unit_count + 1))
				program->units[program->unit_count++] =
					(struct kt_unit_range){ start, end, dwarf_dieoffset(&die) };
	}
	kt_sort(program->units, program->unit_count, compare_ranges);
}

/* dwz moves what several programs have in common to one file. */
static void open_shared_dwarf(struct kt_program *program)
{
	char build_id[KT_BUILD_ID_TEXT_BYTES];
	const char *path;
	const void *id;
	ssize_t id_bytes = dwelf_dwarf_gnu_debugaltlink(program->dwarf, &path, &id);

	if (id_bytes <= 0)
		return;
	kt_format_build_id(build_id, id, id_bytes);
	if (*build_id)
		kt_program_open_debug(program, &program->shared_debug, build_id,
				      strstr(path, ".dwz/") ?: basename(path), 0);
	if (program->shared_debug.elf)
		program->shared_dwarf =
			dwarf_begin_elf(program->shared_debug.elf, DWARF_C_READ, NULL);
	if (program->shared_dwarf)
		dwarf_setalt(program->dwarf, program->shared_dwarf);
}

Dwarf *kt_program_dwarf(struct kt_program *program)
{
	if (program->tried_dwarf)
		return program->dwarf;
	program->tried_dwarf = true;
	program->dwarf = dwarf_begin_elf(program->file.elf, DWARF_C_READ, NULL);
	if (!program->dwarf && kt_program_debug_file(program))
		program->dwarf = dwarf_begin_elf(program->debug.elf, DWARF_C_READ, NULL);
	if (program->dwarf) {
		open_shared_dwarf(program);
		index_units(program);
	}
	return program->dwarf;
}

static bool find_unit(const struct kt_program *program, uint64_t address, Dwarf_Die *unit)
{
	size_t end = kt_partition_point(program->unit_count, i, program->units[i].start <= address);

	return end && address < program->units[end - 1].end &&
	       dwarf_offdie(program->dwarf, program->units[end - 1].unit, unit);
}

/* The function that has the address, and then those that are inlined there, outermost first. */
struct scopes {
	Dwarf_Die functions[MAX_DEPTH];
	size_t count;
};

static bool covers(Dwarf_Die *die, uint64_t address)
{
	Dwarf_Addr low;

	return dwarf_haspc(die, address) > 0 && (dwarf_lowpc(die, &low) || low > 1);
}

/* A lambda's function can be described within another function, so `everywhere` enters those. */
static bool find_scopes(Dwarf_Die *parent, uint64_t address, struct scopes *scopes, int depth,
			bool everywhere)
{
	Dwarf_Die die;

	if (depth == MAX_DEPTH || dwarf_child(parent, &die))
		return false;
	do {
		int tag = dwarf_tag(&die);
		bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;

		if (is_function && covers(&die, address)) {
			scopes->functions[scopes->count++] = die;
			find_scopes(&die, address, scopes, depth + 1, false);
			return true;
		}
		if ((everywhere || tag == DW_TAG_namespace || tag == DW_TAG_lexical_block) &&
		    find_scopes(&die, address, scopes, depth + 1, everywhere))
			return true;
	} while (!dwarf_siblingof(&die, &die));
	return false;
}

static const char *name_of(Dwarf_Die *function)
{
	static const int attributes[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name };
	const char *name = NULL;
	Dwarf_Attribute found;

	for (size_t i = 0; i < ARRAY_SIZE(attributes) && !name; i++)
		name = dwarf_formstring(dwarf_attr_integrate(function, attributes[i], &found));
	return name;
}

static void set_call_site(struct kt_function *caller, Dwarf_Die *unit, Dwarf_Die *inlined)
{
	Dwarf_Attribute found;
	Dwarf_Word file, line;
	Dwarf_Files *files;

	if (!dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &found), &file) &&
	    !dwarf_getsrcfiles(unit, &files, NULL))
		caller->source_file = dwarf_filesrc(files, file, NULL, NULL);
	if (!dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &found), &line))
		caller->line = line;
}

size_t kt_program_functions(struct kt_program *program, uint64_t address,
			    struct kt_function functions[KT_MAX_INLINED])
{
	struct scopes scopes = { .count = 0 };
	Dwarf_Line *line;
	Dwarf_Die unit;
	size_t count;
	int number;

	if (!kt_program_dwarf(program) || !find_unit(program, address, &unit) ||
	    (!find_scopes(&unit, address, &scopes, 0, false) &&
	     !find_scopes(&unit, address, &scopes, 0, true)))
		return 0;
	/* Of too many, the outermost are kept. */
	count = MIN(scopes.count, KT_MAX_INLINED);
	for (size_t i = 0; i < count; i++) {
		struct kt_function *function = &functions[count - 1 - i];

		*function = (struct kt_function){ name_of(&scopes.functions[i]) };
		if (i + 1 < scopes.count) {
			set_call_site(function, &unit, &scopes.functions[i + 1]);
		} else if ((line = dwarf_getsrc_die(&unit, address)) &&
			   !dwarf_lineno(line, &number)) {
			function->source_file = dwarf_linesrc(line, NULL, NULL);
			function->line = number;
		}
	}
	return count;
}
