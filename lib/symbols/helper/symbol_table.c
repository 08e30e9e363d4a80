// SPDX-License-Identifier: MIT
/* A program's functions, from all of its symbol tables, in order of address. */
#include <lzma.h>

#include "base/search.h"
#include "base/util.h"
#include "symbols/helper/program.h"

#define MAX_MINI_DEBUG_BYTES (64 << 20)
/* How many symbols before an address are tried: aliases, and functions within functions. */
#define MAX_CANDIDATES 32
#define DIGIT_BITS 10
#define DIGITS (1 << DIGIT_BITS)

struct kt_symbol {
	uint64_t address, size;
	const char *name;
};

static void add_symbols(struct kt_program *program, Elf *elf)
{
	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		GElf_Sym symbol;
		Elf_Data *data;

		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		data = elf_getdata(section, NULL);
		for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
			const char *name;

			if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !symbol.st_size ||
			    symbol.st_shndx == SHN_UNDEF ||
			    !(name = elf_strptr(elf, header.sh_link, symbol.st_name)) || !*name)
				continue;
			if (!kt_reserve(program->symbols, program->symbol_capacity,
					program->symbol_count + 1))
				return;
			program->symbols[program->symbol_count++] =
				(struct kt_symbol){ symbol.st_value, symbol.st_size, name };
		}
	}
}

/* MiniDebugInfo is an ELF file, compressed with xz, of the symbols that .dynsym lacks. */
static Elf *open_mini_debug(struct kt_program *program)
{
	Elf_Scn *section = kt_find_section(program->file.elf, ".gnu_debugdata");
	Elf_Data *packed = section ? elf_rawdata(section, NULL) : NULL;
	lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret result = LZMA_OK;
	size_t capacity = 0;
	uint8_t *image = NULL;

	if (!packed || !packed->d_buf ||
	    lzma_stream_decoder(&stream, 2 * MAX_MINI_DEBUG_BYTES, 0) != LZMA_OK)
		return NULL;
	stream.next_in = packed->d_buf;
	stream.avail_in = packed->d_size;
	while (result == LZMA_OK && stream.total_out < MAX_MINI_DEBUG_BYTES &&
	       kt_reserve(image, capacity, stream.total_out + 4096)) {
		stream.next_out = image + stream.total_out;
		stream.avail_out = capacity - stream.total_out;
		result = lzma_code(&stream, LZMA_FINISH);
	}
	if (result == LZMA_STREAM_END) {
		program->mini_debug_image = image;
		program->mini_debug = elf_memory((char *)image, stream.total_out);
	} else {
		free(image);
	}
	lzma_end(&stream);
	return program->mini_debug;
}

/* A radix sort, since with qsort() a large program's symbols took most of the helper's time. */
static void sort_symbols(struct kt_program *program)
{
	size_t count = program->symbol_count;
	struct kt_symbol *from = program->symbols, *to = count ? calloc(count, sizeof(*to)) : NULL;
	uint64_t varying = 0;

	if (!to) {
		program->symbol_count = 0;
		return;
	}
	for (size_t i = 0; i < count; i++)
		varying |= from[i].address ^ from->address;
	for (unsigned int shift = 0; shift < 64 && varying >> shift; shift += DIGIT_BITS) {
		size_t starts[DIGITS + 1] = { 0 };
		struct kt_symbol *sorted = to;

		for (size_t i = 0; i < count; i++)
			starts[(from[i].address >> shift) % DIGITS + 1]++;
		for (size_t digit = 1; digit < DIGITS; digit++)
			starts[digit] += starts[digit - 1];
		for (size_t i = 0; i < count; i++)
			sorted[starts[(from[i].address >> shift) % DIGITS]++] = from[i];
		to = from;
		from = sorted;
	}
	free(to);
	program->symbols = from;
	program->symbol_capacity = count;
}

static void read_symbols(struct kt_program *program)
{
	program->tried_symbols = true;
	add_symbols(program, program->file.elf);
	if (!kt_find_section(program->file.elf, ".symtab"))
		add_symbols(program, kt_program_debug_file(program) ?: open_mini_debug(program));
	sort_symbols(program);
}

/* Of a function's aliases, the shortest is the one that people know. */
static bool is_better(const struct kt_symbol *a, const struct kt_symbol *b)
{
	size_t a_length = strcspn(a->name, "@"), b_length = strcspn(b->name, "@");

	return a->address == b->address &&
	       (a_length != b_length ? a_length < b_length : strcmp(a->name, b->name) < 0);
}

const char *kt_program_symbol(struct kt_program *program, uint64_t address)
{
	const struct kt_symbol *best = NULL;
	size_t end;

	if (!program->tried_symbols)
		read_symbols(program);
	end = kt_partition_point(program->symbol_count, i, program->symbols[i].address <= address);
	for (size_t i = 1; i <= MIN(end, MAX_CANDIDATES); i++) {
		const struct kt_symbol *symbol = &program->symbols[end - i];

		if (address - symbol->address < symbol->size && (!best || is_better(symbol, best)))
			best = symbol;
	}
	return best ? best->name : NULL;
}
