/* SPDX-License-Identifier: MIT */
/* A program or shared library in ELF, with its debug files. Each part is read when first needed. */
#ifndef KT_HELPER_PROGRAM_H
#define KT_HELPER_PROGRAM_H

#include <elfutils/libdw.h>
#include <gelf.h>

#include "base/table.h"
#include "symbols/helper/go.h"
#include "symbols/symbolizer.h"

#define KT_MAX_SEGMENTS 16

/* Starts zeroed. */
struct kt_elf {
	Elf *elf; /* or NULL */
	int fd;
	char build_id[KT_BUILD_ID_TEXT_BYTES];
};

/*
 * Opens the first debug file that exists from *place on, and moves *place past it. Returns a
 * descriptor, or -1.
 */
typedef int kt_debug_file_fn(void *context, const char *build_id, const char *link,
			     uint32_t *place);

struct kt_program {
	struct kt_elf file, debug, shared_debug;
	kt_debug_file_fn *open_debug_file;
	void *context;
	bool is_native; /* for this architecture, and so it can be unwound */
	uint64_t entry_address;
	GElf_Phdr segments[KT_MAX_SEGMENTS]; /* those that are loaded */
	size_t segment_count;
	struct kt_go_table go;
	bool tried_debug, tried_symbols, tried_dwarf, tried_cfi;

	/* symbol_table.c */
	struct kt_symbol *symbols;
	size_t symbol_count, symbol_capacity;
	Elf *mini_debug;
	void *mini_debug_image;

	/* source_lines.c */
	Dwarf *dwarf, *shared_dwarf;
	struct kt_unit_range *units;
	size_t unit_count, unit_capacity;

	/* frame_rules.c */
	Dwarf_CFI *cfi;
	struct kt_table rules;
};

/* program.c. It takes the descriptor, also on failure. `build_id` is what it must have, or empty. */
bool kt_program_open(struct kt_program *program, int fd, const char *build_id,
		     kt_debug_file_fn *open_debug_file, void *context);
void kt_program_close(struct kt_program *program);
/* The link-time address of an offset in a segment of code. */
bool kt_program_address(const struct kt_program *program, uint64_t offset, uint64_t *address);
/* NULL unless all of those bytes are in one segment. */
const uint8_t *kt_program_bytes(const struct kt_program *program, uint64_t address, size_t bytes);
Elf_Scn *kt_find_section(Elf *elf, const char *name);
/* The separate debug file, or NULL. */
Elf *kt_program_debug_file(struct kt_program *program);
/* Takes one with that build id or, if it is empty, with that checksum. */
void kt_program_open_debug(struct kt_program *program, struct kt_elf *debug, const char *build_id,
			   const char *link, uint32_t checksum);
void kt_format_build_id(char text[KT_BUILD_ID_TEXT_BYTES], const void *id, ssize_t bytes);

/* symbol_table.c. Returns the name of the function that covers the address, or NULL. */
const char *kt_program_symbol(struct kt_program *program, uint64_t address);

/* source_lines.c */
Dwarf *kt_program_dwarf(struct kt_program *program);
/* Innermost first, with names that are still mangled, or NULL. Returns how many. */
size_t kt_program_functions(struct kt_program *program, uint64_t address,
			    struct kt_function functions[KT_MAX_INLINED]);

/* demangle.c. C++ and Rust lose their parameters and hashes. Any name loses its version. */
void kt_demangle(char plain[KT_MAX_NAME_BYTES], const char *symbol);

#endif
