// SPDX-License-Identifier: MIT
/*
 * Drives a symbolizer by commands on standard input, and ends each one's output with a line ".".
 * Usage: symbols_session [TIMEOUT_MS [MEMORY_MIB [DEBUG_DIR]]]
 *
 *   run PROGRAM [ARG]    starts it under ptrace, until it gets a SIGSTOP. Prints its pid.
 *   stack [BYTES [HOW]]  its stack, from that much of a copy. HOW is "sp" for no other register,
 *                        "chain" to add a walk by frame pointer, or "wild" for a copy of rubbish.
 *   step LIMIT           its stack after each instruction, until its next SIGSTOP
 *   repeat COUNT         unwinds its stack so often without waiting. Prints answers and refusals.
 *   file PID PATH [INODE [AGE_MS]], jit PID, kernel, stored BUILD_ID PATH    chooses an object
 *   name OFFSET          what that object has there
 *   put                  releases that object
 *
 * A stack is "complete" or "truncated", and then its frames. Tabs part those, and a name's fields.
 */
#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "symbols/symbolizer.h"

#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))
#define MAX_WORDS 5

static struct kt_symbolizer *symbolizer;
static struct kt_object *chosen;
static pid_t child;
static struct kt_code_range ranges[256];
static size_t range_count;
static uint64_t stack[KT_MAX_STACK_BYTES / 8], chain[KT_MAX_USER_FRAMES];

static uint64_t number(const char *word, uint64_t otherwise)
{
	return *word ? strtoull(word, NULL, 0) : otherwise;
}

static void finish(void)
{
	CHECK(kt_symbolizer_wait(symbolizer, 0, kt_monotonic_ns() + 100 * NS_PER_S));
}

static void read_ranges(void)
{
	char line[PATH_MAX];
	FILE *maps;

	while (range_count)
		kt_object_put(symbolizer, ranges[--range_count].object);
	snprintf(line, sizeof(line), "/proc/%d/maps", child);
	CHECK(maps = fopen(line, "r"));
	while (fgets(line, sizeof(line), maps) && range_count < ARRAY_SIZE(ranges)) {
		struct kt_object_source source = { .pid = child, .mapped_ns = kt_monotonic_ns() };
		struct kt_code_range *range = &ranges[range_count];
		char *at = line;
		unsigned int major;

		line[strcspn(line, "\n")] = '\0';
		range->start = source.start = strtoull(at, &at, 16);
		range->end = source.end = strtoull(at + 1, &at, 16);
		if (at[3] != 'x')
			continue;
		range->offset = strtoull(at + 5, &at, 16);
		major = strtoul(at, &at, 16);
		source.device = makedev(major, strtoul(at + 1, &at, 16));
		source.inode = strtoull(at, &at, 10);
		source.path = at + strspn(at, " ");
		if (!source.inode)
			source.kind = strstr(at, "[vdso]") ? KT_OBJECT_VDSO : KT_OBJECT_JIT;
		if (source.kind == KT_OBJECT_JIT)
			range->offset = range->start;
		CHECK(!kt_object_get(symbolizer, &source, &range->object));
		range_count++;
	}
	fclose(maps);
}

/* Returns the signal that stopped it. */
static int resume(int request, int signal_number)
{
	int status;

	CHECK(!ptrace(request, child, NULL, (long)signal_number));
	CHECK(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
	return WSTOPSIG(status);
}

static void run(char **words)
{
	int signal_number = 0;

	child = fork();
	if (!child) {
		ptrace(PTRACE_TRACEME, 0, NULL, NULL);
		execl(words[1], words[1], words[2], NULL);
		_exit(1);
	}
	CHECK(waitpid(child, NULL, 0) == child);
	CHECK(!ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_EXITKILL));
	while (signal_number != SIGSTOP)
		signal_number = resume(PTRACE_CONT, signal_number);
	read_ranges();
	printf("%d\n", child);
}

static size_t read_memory(void *to, uint64_t address, size_t bytes)
{
	struct iovec ours = { to, bytes }, theirs = { (void *)address, bytes };
	ssize_t copied = process_vm_readv(child, &ours, 1, &theirs, 1, 0);

	return MAX(copied, 0);
}

static void read_registers(struct kt_unwind_input *input)
{
	struct user_regs_struct r;

	CHECK(!ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &(struct iovec){ &r, sizeof(r) }));
#ifdef __aarch64__
	memcpy(input->registers, &r, sizeof(input->registers));
	input->pc = r.pc;
#else
	*input = (struct kt_unwind_input){ r.rip,
					   { r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp,
					     r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14,
					     r.r15 } };
#endif
}

static struct kt_unwind_input capture(size_t bytes, const char *how)
{
	struct kt_unwind_input input = { 0 };
	uint64_t record[2];

	read_registers(&input);
	input.known_registers = strcmp(how, "sp") == 0 ? 1U << KT_REGISTER_SP : KT_ALL_REGISTERS;
	input.stack_address = input.registers[KT_REGISTER_SP];
	input.stack = stack;
	input.stack_bytes = read_memory(stack, input.stack_address, bytes);
	input.ranges = ranges;
	input.range_count = range_count;
	input.chain = chain;
	record[0] = input.registers[KT_REGISTER_FP];
	while (strcmp(how, "chain") == 0 && input.chain_count < ARRAY_SIZE(chain) &&
	       read_memory(record, record[0], sizeof(record)) == sizeof(record))
		chain[input.chain_count++] = record[1];
	/* Words that point into code, though at no return address. */
	for (size_t i = 0; strcmp(how, "wild") == 0 && i < input.stack_bytes / 8; i++)
		stack[i] = i % 3 ? ranges[i % range_count].start + 8 : i * 0x9e3779b97f4a7c15;
	return input;
}

static void print_frame(const struct kt_named *named, void *context)
{
	const struct kt_object *object = context;

	for (size_t i = 0; i < named->count; i++)
		if (*named->functions[i].name)
			printf("\t%s", named->functions[i].name);
		else
			printf("\t?%s", basename(object->source.path));
}

static void print_stack(const struct kt_unwound *unwound, void *context)
{
	fputs(unwound->is_complete ? "complete" : "truncated", stdout);
	for (const struct kt_user_frame *frame = unwound->frames;
	     frame < unwound->frames + unwound->count; frame++)
		CHECK(!kt_symbolizer_name(symbolizer, frame->object, frame->offset, print_frame,
					  frame->object));
}

static void show_stack(size_t bytes, const char *how)
{
	struct kt_unwind_input input = capture(bytes, how);

	CHECK(!kt_symbolizer_unwind(symbolizer, &input, print_stack, NULL));
	finish();
	putchar('\n');
}

static void step(uint64_t limit)
{
	for (int signal_number = 0; limit-- && signal_number != SIGSTOP;) {
		signal_number =
			resume(PTRACE_SINGLESTEP, signal_number == SIGTRAP ? 0 : signal_number);
		show_stack(sizeof(stack), "");
	}
}

static void count_complete(const struct kt_unwound *unwound, void *count)
{
	*(size_t *)count += unwound->is_complete;
}

static void repeat(uint64_t count)
{
	struct kt_unwind_input input = capture(8192, "");
	size_t complete = 0, refused = 0;

	while (count--) {
		int err = kt_symbolizer_unwind(symbolizer, &input, count_complete, &complete);

		CHECK(!err || err == -EAGAIN);
		refused += !!err;
	}
	finish();
	printf("%zu\t%zu\n", complete, refused);
}

static void print_name(const struct kt_named *named, void *context)
{
	for (const struct kt_function *f = named->functions; f < named->functions + named->count;
	     f++)
		printf("%s\t%s\t%u\t%s\t%s\n", f->name, f->source_file, f->line, named->build_id,
		       named->module);
}

static void choose(struct kt_object_source source)
{
	CHECK(!kt_object_get(symbolizer, &source, &chosen));
}

/* With an inode, the path is not touched here. */
static void choose_file(char **words)
{
	struct stat status = { 0 };

	CHECK(!stat(*words[3] ? "." : words[2], &status));
	choose((struct kt_object_source){
		.pid = number(words[1], 0),
		.path = words[2],
		.device = status.st_dev,
		.inode = number(words[3], status.st_ino),
		.mapped_ns = kt_monotonic_ns() - number(words[4], 0) * NS_PER_MS,
	});
}

static void obey(char **words)
{
	if (strcmp(words[0], "run") == 0)
		run(words);
	else if (strcmp(words[0], "stack") == 0)
		show_stack(number(words[1], sizeof(stack)), words[2]);
	else if (strcmp(words[0], "step") == 0)
		step(number(words[1], 0));
	else if (strcmp(words[0], "repeat") == 0)
		repeat(number(words[1], 0));
	else if (strcmp(words[0], "file") == 0)
		choose_file(words);
	else if (strcmp(words[0], "jit") == 0)
		choose((struct kt_object_source){ KT_OBJECT_JIT, number(words[1], 0) });
	else if (strcmp(words[0], "kernel") == 0)
		choose((struct kt_object_source){ KT_OBJECT_KERNEL });
	else if (strcmp(words[0], "stored") == 0)
		choose((struct kt_object_source){ KT_OBJECT_STORED, .build_id = words[1],
						  .path = words[2] });
	else if (strcmp(words[0], "put") == 0)
		kt_object_put(symbolizer, chosen);
	else
		CHECK(strcmp(words[0], "name") == 0 &&
		      !kt_symbolizer_name(symbolizer, chosen, number(words[1], 0), print_name,
					  NULL));
	finish();
}

int main(int argc, char **argv)
{
	struct kt_symbolizer_options options = {
		.timeout_ns = argc > 1 ? number(argv[1], 0) * NS_PER_MS : 0,
		.memory_bytes = argc > 2 ? number(argv[2], 0) << 20 : 0,
		.debug_dir = argc > 3 ? argv[3] : NULL,
	};
	char line[PATH_MAX], *words[MAX_WORDS];

	CHECK(!kt_symbolizer_open(&symbolizer, &options));
	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line;

		for (size_t i = 0; i < MAX_WORDS; i++)
			words[i] = strsep(&rest, " \n") ?: "";
		obey(words);
		puts(".");
		fflush(stdout);
	}
	kt_symbolizer_close(symbolizer);
	return 0;
}
