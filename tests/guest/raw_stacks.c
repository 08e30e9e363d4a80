// SPDX-License-Identifier: MIT
/*
 * raw_stacks SCENE...
 *
 * Stages each scene in a recording of its own, and checks the raw stacks in the module's rings.
 */
#include <elf.h>
#include <linux/capability.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

#include "raw_stacks.h"

#define MAGIC 0x1122334455667788ULL
#define SLEEP_US 20000
#define CPU1_ONLINE "/sys/devices/system/cpu/cpu1/online"

/* Sleeps with these in sp, the frame pointer and another register. Returns the pc. */
static __attribute__((noinline)) __u64 sleep_with(__u64 sp, __u64 fp)
{
	static const struct timespec length = { 0, SLEEP_US * 1000 };
	__u64 pc;

#ifdef __x86_64__
#define MAGIC_REGISTER 12
	long number = SYS_nanosleep;

	__asm__ __volatile__("mov %%rsp, %%r13; mov %%rbp, %%r14; mov %[magic], %%r12\n"
			     "mov %[sp], %%rsp; mov %[fp], %%rbp; syscall\n"
			     "1: mov %%r13, %%rsp; mov %%r14, %%rbp; lea 1b(%%rip), %[pc]"
			     : [pc] "=r"(pc), "+a"(number)
			     : [sp] "b"(sp), [fp] "d"(fp), [magic] "i"(MAGIC), "D"(&length), "S"(0L)
			     : "rcx", "r11", "r12", "r13", "r14", "memory");
#else
#define MAGIC_REGISTER 19
	__asm__ __volatile__("mov x20, sp; mov x21, x29; mov x19, %[magic]\n"
			     "mov x0, %[length]; mov x1, 0; mov x8, %[number]\n"
			     "mov sp, %[sp]; mov x29, %[fp]; svc 0\n"
			     "1: mov sp, x20; mov x29, x21; adr %[pc], 1b"
			     : [pc] "=r"(pc)
			     : [sp] "r"(sp), [fp] "r"(fp), [magic] "r"(MAGIC),
			       [length] "r"(&length), [number] "i"(SYS_nanosleep)
			     : "x0", "x1", "x8", "x19", "x20", "x21", "memory");
#endif
	return pc;
}

/* The record of that sleep, with its registers and kernel frames checked. */
static const struct kutap_raw_user *user_part_with(__u64 sp, __u64 fp)
{
	const struct kutap_raw_stack *record;
	const struct kutap_raw_user *user;
	__u64 before = now_ticks(), pc = sleep_with(sp, fp);

	record = find(KUTAP_RAW_WAIT, gettid(), before, "nanosleep");
	CHECK(record && record->flags == (KUTAP_RAW_USER | KUTAP_RAW_USER_CUT));
	CHECK(record->end_ticks - record->start_ticks >= ticks_of_us(SLEEP_US / 2));
	CHECK(record->end_ticks <= now_ticks() && (pid_t)record->thread.pid == getpid());
	CHECK(!strcmp(record->thread.name, "raw_stacks"));
	CHECK(frame_named(record, "__schedule") == 0);
	user = kutap_raw_user(record);
	CHECK(user->pc == pc && user->registers[MAGIC_REGISTER] == MAGIC);
	CHECK(user->registers[KUTAP_RAW_SP] == sp && user->registers[KUTAP_RAW_FP] == fp);
	CHECK(user->stack_address <= sp && user->stack_address % 8 == 0);
	CHECK(!user->stack_words || !memcmp(kutap_raw_user_stack(user), (void *)user->stack_address,
					    user->stack_words * 8));
	return user;
}

static void stage_odd_stacks(void)
{
	const size_t bytes = 8 * STACK_BYTES, words = bytes / 8;
	__u64 *stack =
		mmap(NULL, 2 * bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const __u64 low = (__u64)stack, high = low + bytes;
	const __u64 wild[] = { 0, 4097, high, 1ULL << 47, 1ULL << 63, 0xffffffff81000000, ~0ULL };
	__u64 *frames = stack + words / 2;
	const struct kutap_raw_user *user;

	CHECK(stack != MAP_FAILED && !mprotect(stack + words, bytes, PROT_NONE));
	for (size_t i = 0; i < words; i++)
		stack[i] = random_word();
	for (int i = 0; i < 200; i++) {
		frames[2 * i] = (__u64)&frames[2 * i + 2];
		frames[2 * i + 1] = 0x1000 + i;
	}
	user = user_part_with(low + 512, (__u64)frames);
	CHECK(user->stack_words == STACK_BYTES / 8 && user->chain_count == KUTAP_RAW_MAX_CHAIN);
	for (__u32 i = 0; i < user->chain_count; i++)
		CHECK(kutap_raw_user_chain(user)[i] == 0x1000 + i);
	frames[4] = (__u64)frames;
	user = user_part_with(low + 1027, (__u64)frames);
	CHECK(user->stack_words == STACK_BYTES / 8 && user->chain_count == 3);
	user = user_part_with(high - 256, high - 8);
	CHECK(user->stack_address + user->stack_words * 8 == high && !user->chain_count);
	for (size_t i = 0; i < COUNT_OF(wild); i++) {
		user = user_part_with(wild[i], wild[i]);
		CHECK(!user->stack_words && !user->chain_count);
	}
}

static bool holds(const struct kutap_raw_stack *record, __u64 address)
{
	const struct kutap_raw_user *user = kutap_raw_user(record);

	for (__u32 i = 0; i < user->stack_words; i++)
		if ((kutap_raw_user_stack(user)[i] & ~status->pac_mask) == address)
			return true;
	return false;
}

/* Gives its return address. The count is on the stack, and makes no other stack of it. */
static __attribute__((noinline)) __u64 nap(long count)
{
	volatile long on_stack = count;

	usleep(SLEEP_US);
	return (__u64)__builtin_return_address(0) + on_stack - count;
}

static void *check_whole_stack(void *unused)
{
	__u64 before = now_ticks(), caller = nap(0);
	const struct kutap_raw_stack *record = find(KUTAP_RAW_WAIT, gettid(), before, "nanosleep");

	CHECK(record && record->flags == KUTAP_RAW_USER && holds(record, caller));
	CHECK(kutap_raw_user(record)->stack_words < STACK_BYTES / 8);
	CHECK((record->process_start_ns == record->thread.start_ns) == (gettid() == getpid()));
	return NULL;
}

static void stage_whole_stacks(void)
{
	pthread_t thread;

	check_whole_stack(NULL);
	CHECK(!pthread_create(&thread, NULL, check_whole_stack, NULL) &&
	      !pthread_join(thread, NULL));
}

/* Two calls from one function have the same sp and pc, but not the same stack. */
static void stage_repeats(void)
{
	static __u64 times[20], callers[COUNT_OF(times)];
	volatile long i, half = COUNT_OF(times) / 2;
	int repeats = 0;

	for (i = 0; i < half; i++) {
		times[i] = now_ticks();
		callers[i] = nap(i);
	}
	for (; i < 2 * half; i++) {
		times[i] = now_ticks();
		callers[i] = nap(-i);
	}
	CHECK(callers[0] != callers[half]);
	for (i = 0; i < 2 * half; i++) {
		const struct kutap_raw_stack *record =
			find(KUTAP_RAW_WAIT, gettid(), times[i], "nanosleep");

		CHECK(record && holds(record, callers[i]));
		repeats += record->start_ticks < times[i];
	}
	CHECK(repeats >= half);
}

static pid_t start_child(void)
{
	pid_t child = fork();

	CHECK(child >= 0);
	return child;
}

static void end_child(pid_t child)
{
	CHECK(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
}

static void await_state(pid_t child, char wanted)
{
	char path[64], state = 0;

	snprintf(path, sizeof(path), "/proc/%d/stat", child);
	while (state != wanted) {
		FILE *file = fopen(path, "r");

		CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1 && !fclose(file));
		usleep(SLEEP_US);
	}
}

/* The child reads a byte, lingers and exits. */
static pid_t start_reader(int *write_end)
{
	int ends[2];
	pid_t child;
	char byte;

	CHECK(!pipe(ends));
	child = start_child();
	if (!child)
		_exit(read(ends[0], &byte, 1) != 1 || usleep(10 * SLEEP_US));
	await_state(child, 'S');
	*write_end = ends[1];
	return child;
}

static void stage_wakers(void)
{
	const struct kutap_raw_stack *waker, *wait;
	int fd;
	pid_t child = start_reader(&fd);

	CHECK(write(fd, "", 1) == 1 && waitpid(child, NULL, 0) == child);
	waker = find(KUTAP_RAW_WAKER, gettid(), 0, "pipe_write");
	wait = find(KUTAP_RAW_WAIT, child, 0, "pipe_read");
	CHECK(waker && wait && waker->flags == KUTAP_RAW_USER && (pid_t)waker->woken_tid == child);
	CHECK(waker->woken_start_ns == wait->thread.start_ns);
	CHECK(waker->start_ticks == wait->start_ticks && waker->end_ticks <= wait->end_ticks);
	/* Some kernels have a function of the tracepoint's own before it. */
	CHECK(frame_named(waker, "try_to_wake_up") == (frame_named(waker, "sched_waking") == 0));
	/* By then the child has no memory. */
	waker = find(KUTAP_RAW_WAKER, child, 0, "do_notify_parent");
	CHECK(waker && waker->flags == KUTAP_RAW_NO_USER);
}

/* Without a hardware access flag, a page faults on its first use after fork(), even for a read. */
static void touch_stack(void)
{
	for (volatile char *at = __builtin_frame_address(0); at <= (char *)environ; at += 8)
		(void)*at;
}

/* This wait is on the way back to user mode, and in no system call. */
static void stage_stop(void)
{
	const struct kutap_raw_stack *record;
	pid_t child = start_child();

	if (!child) {
		touch_stack();
		for (;;)
			__asm__ __volatile__("");
	}
	while (!find(KUTAP_RAW_SAMPLE, child, 0, NULL))
		usleep(SLEEP_US);
	CHECK(!kill(child, SIGSTOP));
	await_state(child, 'T');
	end_child(child);
	record = find(KUTAP_RAW_WAIT, child, 0, "do_signal_stop");
	CHECK(record && record->flags == KUTAP_RAW_USER);
}

static void stage_32_bits(void)
{
	/* poll(NULL, 0, 20), then exit(0). */
#ifdef __x86_64__
	const unsigned char code[] = { 0xb8, 168,  0,  0, 0, 0x31, 0xdb, 0x31,
				       0xc9, 0xba, 20, 0, 0, 0,	   0xcd, 0x80,
				       0xb8, 1,	   0,  0, 0, 0xcd, 0x80 };
	const int machine = EM_386, flags = 0;
#else
	const __u32 code[] = { 0xe3a00000, 0xe3a01000, 0xe3a02014, 0xe3a070a8,
			       0xef000000, 0xe3a07001, 0xef000000 };
	const int machine = EM_ARM, flags = EF_ARM_EABI_VER5;
#endif
	const __u32 base = 0x100000, start = sizeof(Elf32_Ehdr) + sizeof(Elf32_Phdr);
	const Elf32_Ehdr header = {
		.e_ident = { 0x7f, 'E', 'L', 'F', ELFCLASS32, ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_EXEC,
		.e_machine = machine,
		.e_entry = base + start,
		.e_phoff = sizeof(header),
		.e_flags = flags,
		.e_phentsize = sizeof(Elf32_Phdr),
		.e_phnum = 1,
	};
	const Elf32_Phdr segment = {
		PT_LOAD,     0,	    base, base, start + sizeof(code), start + sizeof(code),
		PF_R | PF_X, 0x1000
	};
	const struct kutap_raw_stack *before, *after;
	int fd = memfd_create("program", 0), result;
	pid_t child;

	CHECK(write(fd, &header, sizeof(header)) > 0 && write(fd, &segment, sizeof(segment)) > 0 &&
	      write(fd, code, sizeof(code)) > 0);
	child = start_child();
	if (!child)
		_exit(usleep(SLEEP_US) || fexecve(fd, (char *[]){ "program", NULL }, environ));
	CHECK(waitpid(child, &result, 0) == child && result == 0);
	before = find(KUTAP_RAW_WAIT, child, 0, "nanosleep");
	after = find(KUTAP_RAW_WAIT, child, 0, "sys_poll");
	CHECK(before && after && after->flags == KUTAP_RAW_NO_USER);
	CHECK(after->exec_id == before->exec_id + 1);
}

static void stage_samples(void)
{
	static char zeros[1 << 20];
	const struct kutap_raw_stack *record;
	int fd = open("/dev/zero", O_RDONLY);

	while (!(record = find(KUTAP_RAW_SAMPLE, gettid(), 0, "")))
		spin(1000);
	CHECK(record->flags == KUTAP_RAW_USER && record->start_ticks == record->end_ticks);
	while (!(record = find(KUTAP_RAW_SAMPLE, gettid(), 0, "vfs_read")))
		CHECK(read(fd, zeros, sizeof(zeros)) > 0);
	CHECK(record->flags == KUTAP_RAW_USER && frame_named(record, "hrtimer_interrupt") < 0);
}

/* Prints the samples and CPU milliseconds of steady work, and of work between sleeps. */
static void stage_rate(void)
{
	for (int sleep_us = 0; sleep_us <= 3000; sleep_us += 3000) {
		__u64 start = now_ticks();
		clock_t used = clock();

		for (int i = 0; i < 2000; i++) {
			spin(1000);
			if (sleep_us)
				usleep(sleep_us);
		}
		used = (clock() - used) / (CLOCKS_PER_SEC / 1000);
		printf("%u %ld\n", count(KUTAP_RAW_SAMPLE, gettid(), start), used);
	}
}

static void stage_sleepers(void)
{
	static __u64 words[KUTAP_BLOCK_WORDS];
	struct kutap_ioc_thread_stacks batch = { .words = (__u64)words, .count = 5 };
	const struct kutap_raw_stack *old = (void *)words, *young, *ended;
	int old_fd, young_fd;

	batch.tids[0] = start_reader(&old_fd);
	control(KUTAP_IOC_STOP);
	CHECK(ioctl(device, KUTAP_IOC_THREAD_STACKS, &batch) < 0 && errno == ENODATA);
	control(KUTAP_IOC_START);
	batch.tids[1] = ~0U;
	batch.tids[3] = start_reader(&young_fd);
	batch.tids[4] = start_child();
	if (!batch.tids[4])
		_exit(0);
	await_state(batch.tids[4], 'Z');
	CHECK(!ioctl(device, KUTAP_IOC_THREAD_STACKS, &batch) && batch.done == 5);
	young = (void *)&words[old->words];
	CHECK(batch.used_words == (__u32)old->words + young->words);
	CHECK(old->tid == batch.tids[0] && young->tid == batch.tids[3]);
	CHECK(young->flags == (KUTAP_RAW_USER | KUTAP_RAW_UNFINISHED));
	CHECK(old->flags == (young->flags | KUTAP_RAW_BEGAN_EARLIER));

	/* All but the end must be as the thread itself finds it on waking. */
	CHECK(write(young_fd, "", 1) == 1 && waitpid(young->tid, NULL, 0) > 0);
	ended = find(KUTAP_RAW_WAIT, young->tid, 0, "pipe_read");
	CHECK(ended && ended->start_ticks == young->start_ticks && ended->words == young->words);
	CHECK(frame_named(young, "__schedule") == 0);
	CHECK(!memcmp(kutap_raw_kernel(ended) + 1, kutap_raw_kernel(young) + 1,
		      (young->kernel_count - 1) * 8));
	CHECK(kutap_raw_user(ended)->pc == kutap_raw_user(young)->pc);
	CHECK(!memcmp(kutap_raw_user_stack(kutap_raw_user(ended)),
		      kutap_raw_user_stack(kutap_raw_user(young)),
		      kutap_raw_user(young)->stack_words * 8));
	end_child(old->tid);
	ended = find(KUTAP_RAW_WAIT, old->tid, 0, "pipe_read");
	CHECK(ended && ended->flags & KUTAP_RAW_BEGAN_EARLIER);
}

static void *sleep_periodically(void *period_us)
{
	for (;;)
		usleep((long)period_us);
	return NULL;
}

/* Short and long periodic sleepers use up a small budget. */
static void stage_crowd(void)
{
	struct kutap_ioc_configure config = usual_config();
	const struct kutap_raw_stack *record;
	pid_t crowd = start_child();
	const void *rare;
	__u64 before;

	if (!crowd) {
		for (long i = 0; i < 100; i++)
			CHECK(!pthread_create(&(pthread_t){ 0 }, NULL, sleep_periodically,
					      (void *)(i < 4 ? 5000L : 300000L)));
		pause();
	}
	config.stacks.budget = 48;
	begin(&config);
	sleep(2);
	before = now_ticks();
	ppoll(NULL, 0, &(struct timespec){ 0, 300000000 }, NULL);
	sleep(1);
	control(KUTAP_IOC_STOP);
	record = find(KUTAP_RAW_WAIT, gettid(), before, "sys_ppoll");
	rare = rings[0][KUTAP_STACK_RING_RARE];
	CHECK(record && (void *)record > rare &&
	      (void *)record < rare + RING_BLOCKS * KUTAP_BLOCK_BYTES);
	CHECK(status->skipped[KUTAP_RAW_WAIT] > 100);
	CHECK(status->skipped_ticks[KUTAP_RAW_WAIT] > ticks_of_us(10000000));
	end_child(crowd);
}

static void stage_hotplug(void)
{
	struct kutap_ioc_configure config = usual_config();

	CHECK(write_text(CPU1_ONLINE, "0"));
	begin(&config);
	for (int i = 0; i < 2; i++) {
		__u64 before;

		CHECK(write_text(CPU1_ONLINE, "0") && write_text(CPU1_ONLINE, "1"));
		move_to(1);
		before = now_ticks();
		check_whole_stack(NULL);
		while (!find(KUTAP_RAW_SAMPLE, gettid(), before, NULL))
			spin(1000);
		move_to(0);
	}
}

static void check_refused(struct kutap_ioc_configure config, int error)
{
	int fd = open_device();

	CHECK(ioctl(fd, KUTAP_IOC_CONFIGURE, &config) < 0 && errno == error && !close(fd));
}

#define CHECK_REFUSED(field, value, error)                          \
	do {                                                        \
		struct kutap_ioc_configure config = usual_config(); \
		config.field = value;                               \
		check_refused(config, error);                       \
	} while (0)

static void set_ptrace_capability(bool is_on)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[2];

	CHECK(!syscall(SYS_capget, &header, sets));
	sets[0].effective = sets[0].permitted & ~(is_on ? 0 : 1U << CAP_SYS_PTRACE);
	CHECK(!syscall(SYS_capset, &header, sets));
}

static void stage_refusals(void)
{
	struct kutap_ioc_configure old = { .hooks = query_device().usable_hooks, .ring_blocks = 2 };
	struct kutap_ioc_thread_stacks batch = { .count = KUTAP_THREAD_STACKS_BATCH + 1 };
	struct kutap_ioc_release release = { .cpu = KUTAP_STACK_RING_ID(0, KUTAP_STACK_RINGS) };
	struct kutap_ioc_clock_sample sample;
	int fd = open_device();

	CHECK_REFUSED(hooks, KUTAP_HOOK_BIT(SWITCH), EINVAL);
	CHECK_REFUSED(stacks.ring_blocks, 1, EINVAL);
	CHECK_REFUSED(stacks.ring_blocks, KUTAP_RING_MAX_BLOCKS, E2BIG);
	CHECK_REFUSED(stacks.bytes, KUTAP_STACK_MAX_BYTES + 8, EINVAL);
	CHECK_REFUSED(stacks.bytes, 12, EINVAL);
	CHECK_REFUSED(stacks.wait_ns, 0, EINVAL);
	CHECK_REFUSED(stacks.wait_ns, ~0ULL, EINVAL);
	CHECK_REFUSED(stacks.sample_hz, KUTAP_STACK_MAX_HZ + 1, EINVAL);
	CHECK_REFUSED(stacks.budget, KUTAP_STACK_MAX_BUDGET + 1, EINVAL);
	CHECK(ioctl(device, KUTAP_IOC_THREAD_STACKS, &batch) < 0 && errno == EINVAL);
	CHECK(ioctl(device, KUTAP_IOC_RELEASE, &release) < 0 && errno == EINVAL);
	CHECK(query_device().memory_used_bytes >
	      KUTAP_STACK_RINGS * RING_BLOCKS * KUTAP_BLOCK_BYTES);

	set_ptrace_capability(false);
	batch.count = 0;
	check_refused(usual_config(), EPERM);
	CHECK(!map_ring(device, KUTAP_STACK_RING_ID(0, 0), RING_BLOCKS) && errno == EPERM);
	CHECK(ioctl(device, KUTAP_IOC_THREAD_STACKS, &batch) < 0 && errno == EPERM);
	/* As a program from before stacks. */
	CHECK(!ioctl(fd, KUTAP_IOC_CONFIGURE, &old) && !ioctl(fd, KUTAP_IOC_START, &sample));
	CHECK(!(sample.hooks & KUTAP_HOOK_BIT(STACK)));
	set_ptrace_capability(true);
	CHECK(!map_ring(fd, KUTAP_STACK_RING_ID(0, 0), RING_BLOCKS) && !close(fd));
}

/* For a kernel under lockdown=confidentiality. */
static void stage_lockdown(void)
{
	const struct kutap_raw_stack *record;

	nap(0);
	record = find(KUTAP_RAW_WAIT, gettid(), 0, NULL);
	CHECK(record && !record->kernel_count);
	CHECK(record->flags == (KUTAP_RAW_USER | KUTAP_RAW_KERNEL_HIDDEN));
}

int main(int word_count, char **words)
{
	static const struct {
		const char *name;
		void (*stage)(void);
	} scenes[] = {
		{ "odd_stacks", stage_odd_stacks },
		{ "whole_stacks", stage_whole_stacks },
		{ "repeats", stage_repeats },
		{ "wakers", stage_wakers },
		{ "stop", stage_stop },
		{ "32_bits", stage_32_bits },
		{ "samples", stage_samples },
		{ "rate", stage_rate },
		{ "sleepers", stage_sleepers },
		{ "crowd", stage_crowd },
		{ "hotplug", stage_hotplug },
		{ "refusals", stage_refusals },
		{ "lockdown", stage_lockdown },
	};

	require_guest();
	read_kernel_symbols();
	move_to(0);
	for (int i = 1; i < word_count; i++) {
		struct kutap_ioc_configure config = usual_config();
		size_t scene = 0;

		while (strcmp(scenes[scene].name, words[i]) != 0)
			CHECK(++scene < COUNT_OF(scenes));
		fprintf(stderr, "%s\n", words[i]);
		begin(&config);
		scenes[scene].stage();
	}
	return 0;
}
