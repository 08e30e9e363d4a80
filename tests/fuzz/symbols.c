// SPDX-License-Identifier: MIT
/* What kutap-symbols parses, and its answers. A fault in libdw or a demangler also shows here. */
#include <dwarf.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "symbols/answers.h"
#include "symbols/helper/kallsyms.h"
#include "symbols/helper/perf_map.h"
#include "symbols/helper/unwind.h"
#include "target.h"

#define GO_TEXT 0x1000
#define CODE_START 0x10000

static void add_text_seed(struct seeds *seeds, const char *text)
{
	add_seed(seeds, text, strlen(text));
}

static void make_perf_maps(struct seeds *seeds)
{
	add_text_seed(seeds, "1000 20 first\n0x1010 0x40 void a.B.c(int)\n1000 8 again\n1100 8 un");
}

/* The map grows in two steps, and must then say what it does when read at once. */
static bool run_perf_map(const uint8_t *data, size_t bytes, bool thorough)
{
	struct kt_perf_map grown = { 0 }, whole = { 0 };
	char name[KT_MAX_NAME_BYTES], again[KT_MAX_NAME_BYTES];
	int fd = memfd_create("map", 0);
	bool is_any = false;

	REQUIRE(!kt_write_all(fd, data, bytes / 2));
	kt_perf_map_update(&grown, fd);
	REQUIRE(!kt_write_all(fd, data + bytes / 2, bytes - bytes / 2));
	kt_perf_map_update(&grown, fd);
	kt_perf_map_update(&whole, fd);
	for (uint64_t address = 0x1000; address < 0x1080; address += 0x14) {
		bool is_found = kt_perf_map_find(&whole, fd, address, name);

		REQUIRE(is_found == kt_perf_map_find(&grown, fd, address, again));
		REQUIRE(!is_found || (strcmp(name, again) == 0 && !strchr(name, '\n')));
		is_any |= is_found;
	}
	kt_perf_map_free(&grown);
	kt_perf_map_free(&whole);
	close(fd);
	return is_any;
}

static void make_kallsyms(struct seeds *seeds)
{
	add_text_seed(seeds, "1000 T best\n1000 t alias\n1020 T _etext\n1030 d data\n"
			     "1060 t late\t[ext4]\n1040 t early\t[ext4]\n1048 t $x\t[ext4]\n");
}

static bool run_kallsyms(const uint8_t *data, size_t bytes, bool thorough)
{
	FILE *list = bytes ? fmemopen((void *)data, bytes, "r") : NULL;
	struct kt_kallsyms table = { 0 };
	const char *name, *module;
	bool is_any = false;

	if (!list)
		return false;
	kt_kallsyms_read(&table, list);
	for (uint64_t address = 0xff0; address < 0x1080; address += 8) {
		name = kt_kallsyms_find(&table, address, &module);
		REQUIRE(!name || strlen(name) + strlen(module) < bytes);
		is_any |= !!name;
	}
	kt_kallsyms_free(&table);
	fclose(list);
	return is_any;
}

/* Each layout, with one function of 32 bytes. */
static void make_go_tables(struct seeds *seeds)
{
	static const uint32_t magics[] = { 0xfffffffa, 0xfffffff0, 0xfffffff1 };

	for (size_t i = 0; i < ARRAY_SIZE(magics); i++) {
		uint8_t table[192] = { 0 }, *at = table;
		size_t size = i ? 4 : 8;
		const uint64_t offsets[] = { 72, 0, 0, 88, 96 };

		at = kt_put_uint(at, magics[i] | UINT64_C(0x0801) << 48, 8);
		at = kt_put_uint(at, 1, 8) + 8;
		at = i ? kt_put_uint(at, GO_TEXT, 8) : at;
		memcpy(at, offsets, sizeof(offsets));
		memcpy(table + 72, "main.work", 10);
		memcpy(table + 89, "\x02\x04\x30\x1c", 5);
		at = kt_put_uint(table + 96, i ? 0 : GO_TEXT, size);
		at = kt_put_uint(at, 32, size);
		kt_put_uint(at, (i ? 0 : GO_TEXT) + 32, size);
		kt_put_uint(table + 96 + 32 + size + 12, 1, 4);
		add_seed(seeds, table, sizeof(table));
	}
}

static bool run_go_table(const uint8_t *data, size_t bytes, bool thorough)
{
	struct kt_go_function function;
	struct kt_go_table table;
	bool is_any = false;

	kt_go_open(&table, data, bytes);
	kt_go_find_text(&table, 0, (struct kt_bytes){ data, table.version > 16 ? bytes : 0 });
	for (uint64_t address = GO_TEXT; address < GO_TEXT + 64; address += 7) {
		if (!kt_go_find(&table, address, &function))
			continue;
		REQUIRE(function.frame_bytes >= 0 && strlen(function.name) < bytes);
		is_any = true;
	}
	return is_any;
}

static void make_answers(struct seeds *seeds)
{
	static const uint64_t unwound[] = { 1, 2 | UINT64_C(1) << 32, 1, 0x100, 1, 0x200 };
	static const char named[] = "serial..\2\0\0\0\0\0\0\0ab12\0\0\7\0\0\0inner\0a.c\0"
				    "\11\0\0\0outer\0b.c";

	add_seed(seeds, unwound, sizeof(unwound));
	add_seed(seeds, named, sizeof(named));
}

static bool run_answer(const uint8_t *data, size_t bytes, bool thorough)
{
	struct kt_user_frame frames[KT_MAX_USER_FRAMES];
	struct kt_function functions[KT_MAX_INLINED];
	struct kt_object object = { .id = 1 };
	struct kt_table objects = { 0 };
	struct kt_named named = kt_answer_named(data, bytes, functions);
	struct kt_unwound unwound;

	REQUIRE(kt_table_add(&objects, kt_mix(0, object.id), &object));
	unwound = kt_answer_unwound(data, bytes, &objects, frames);
	kt_table_free(&objects, NULL);
	REQUIRE(unwound.count <= KT_MAX_USER_FRAMES && (unwound.count || !unwound.is_complete));
	for (size_t i = 0; i < unwound.count; i++)
		REQUIRE(frames[i].object == &object);
	REQUIRE(named.count >= 1 && named.count <= KT_MAX_INLINED);
	REQUIRE(strlen(named.build_id) < KT_BUILD_ID_TEXT_BYTES &&
		strlen(named.module) < KT_MAX_NAME_BYTES);
	for (size_t i = 0; i < named.count; i++)
		REQUIRE(strlen(functions[i].name) < KT_MAX_NAME_BYTES &&
			strlen(functions[i].source_file) < KT_MAX_NAME_BYTES);
	return unwound.count || *functions[0].name;
}

/* A thread in the fuzzer's own program and a JIT. Its stack is the rest of the input. */
struct thread {
	uint64_t pc, registers[KT_REGISTERS], known_registers, chain[4];
	uint64_t operations[4][2]; /* of an expression, which is evaluated apart */
};

static int no_debug_file(void *context, const char *build_id, const char *link, uint32_t *place)
{
	return -1;
}

static struct kt_program *own_program(void)
{
	static struct kt_program program;

	if (!program.file.elf)
		REQUIRE(kt_program_open(&program, open("/proc/self/exe", O_RDONLY), "",
					no_debug_file, NULL));
	return &program;
}

static const struct kt_frame_rules *rules_at(void *context, const struct kt_object_ref *object,
					     uint64_t offset, bool is_return)
{
	return object->id == 1 ? kt_frame_rules_at(own_program(), offset, is_return, false) : NULL;
}

/* Where it lies in a range that has the whole program from CODE_START on. */
static uint64_t place_of(const void *code)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_PHDR) - 1;

	return CODE_START + ((const char *)code - (const char *)header);
}

static void make_threads(struct seeds *seeds)
{
	uint64_t caller = place_of(__builtin_return_address(0));
	struct {
		struct thread thread;
		uint64_t stack[32];
	} seed = { { 0x100, .known_registers = KT_ALL_REGISTERS, .chain = { 0x200, 0x300, caller },
		     .operations = { { DW_OP_breg7, 8 },
				     { DW_OP_deref },
				     { DW_OP_lit3 },
				     { DW_OP_shl } } },
		   { 0, 0, 32, 0x200, 512, 0x300 } };

	seed.thread.registers[KT_REGISTER_FP] = 16;
	add_seed(seeds, &seed, sizeof(seed));
	seed.thread.pc = place_of(make_threads);
	for (size_t i = 0; i < ARRAY_SIZE(seed.stack); i++)
		seed.stack[i] = caller;
	add_seed(seeds, &seed, sizeof(seed));
}

static bool run_thread(const uint8_t *data, size_t bytes, bool thorough)
{
	const struct kt_wire_range ranges[] = { { 0x100, 0x1000, 0x100, { 2 } },
						{ CODE_START, 1 << 30, 0, { 1 } } };
	struct kt_wire_frame frames[KT_MAX_USER_FRAMES];
	struct kt_frame_state state = { .stack = { data, bytes } };
	struct kt_request *request;
	struct thread thread;
	Dwarf_Op operations[ARRAY_SIZE(thread.operations)];
	bool is_complete;
	size_t count;
	char *end;

	if (!kt_take_copy(&state.stack, &thread, sizeof(thread)))
		return false;
	request =
		malloc(sizeof(*request) + sizeof(ranges) + sizeof(thread.chain) + state.stack.left);
	REQUIRE(request);
	*request = (struct kt_request){ .pc = thread.pc,
					.known_registers = thread.known_registers,
					.range_count = ARRAY_SIZE(ranges),
					.chain_count = ARRAY_SIZE(thread.chain),
					.stack_bytes = state.stack.left };
	memcpy(request->registers, thread.registers, sizeof(thread.registers));
	end = mempcpy(mempcpy(request + 1, ranges, sizeof(ranges)), thread.chain,
		      sizeof(thread.chain));
	memcpy(end, state.stack.next, state.stack.left);
	count = kt_unwind(request, rules_at, NULL, frames, &is_complete);
	free(request);
	REQUIRE(count <= KT_MAX_USER_FRAMES && (count || !is_complete));
	for (size_t i = 0; i < count; i++)
		REQUIRE(frames[i].object == 1 ? frames[i].offset < 1 << 30
					      : frames[i].offset < 0x1000);

	memcpy(state.values, thread.registers, sizeof(thread.registers));
	state.known = thread.known_registers;
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
		operations[i] = (Dwarf_Op){ thread.operations[i][0], thread.operations[i][1] };
	kt_evaluate(operations, ARRAY_SIZE(operations), &state, 0, &(uint64_t){ 0 });
	return count > 1;
}

static void make_programs(struct seeds *seeds)
{
	struct input file = take_file(open(SPECIMEN, O_RDONLY));

	add_seed(seeds, file.data, file.bytes);
	free(file.data);
}

static bool names_code_at(struct kt_program *program, uint64_t offset)
{
	struct kt_function functions[KT_MAX_INLINED];
	char plain[KT_MAX_NAME_BYTES];
	const char *symbol;
	uint64_t address;
	size_t count;

	kt_frame_rules_at(program, offset, offset & 1, true);
	if (!kt_program_address(program, offset, &address))
		return false;
	count = kt_program_dwarf(program) ? kt_program_functions(program, address, functions) : 0;
	REQUIRE(count <= KT_MAX_INLINED);
	for (size_t i = 0; i < count; i++)
		kt_demangle(plain, functions[i].name ?: "");
	symbol = kt_program_symbol(program, address);
	kt_demangle(plain, symbol ?: "");
	REQUIRE(memchr(plain, '\0', sizeof(plain)));
	return symbol && count > 1;
}

/* It counts as accepted if an inlined call is still found. */
static bool run_program(const uint8_t *data, size_t bytes, bool thorough)
{
	const uint64_t code_bytes = 64;
	struct kt_program program = { 0 };
	int fd = memfd_create("program", 0);
	bool is_any = false, is_open;

	REQUIRE(!kt_write_all(fd, data, bytes));
	is_open = kt_program_open(&program, fd, "", no_debug_file, NULL);
	for (size_t i = 0; is_open && i < program.segment_count; i++)
		for (uint64_t at = 0; at < code_bytes; at += 3)
			is_any |= names_code_at(&program, program.segments[i].p_offset + at);
	kt_program_close(&program);
	return is_any;
}

const struct target perf_map_target = { "perf_map", make_perf_maps, run_perf_map, 2000 };
const struct target kallsyms_target = { "kallsyms", make_kallsyms, run_kallsyms, 5000 };
const struct target go_table_target = { "go_table", make_go_tables, run_go_table, 5000 };
const struct target answer_target = { "answer", make_answers, run_answer, 5000 };
const struct target unwind_target = { "unwind", make_threads, run_thread, 5000 };
const struct target elf_target = { "elf", make_programs, run_program, 500 };
