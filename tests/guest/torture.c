// SPDX-License-Identifier: MIT
/*
 * torture MODULE_FILE SEED ROUNDS
 *
 * A round loads the module, runs `race`, records, takes a snapshot, kills the recorder and unloads.
 * Beside each recorder run `misuse calls` and `churn`, killed with it. Throughout, one process
 * takes the last CPU offline and online, and another attaches perf and ftrace to the module's
 * tracepoints and detaches them. Those two keep pace with the rounds: by the clock, they would swamp
 * a slow kernel.
 *
 * Each round has the next seed, which alone decides what it does. Most go on until the recording
 * holds one of the `subjects`, so run this under `tenants`.
 *
 * Prints what each `race` does, and then JSON: what happened how often, and where the time went.
 */
#include <limits.h>
#include <linux/perf_event.h>
#include <netinet/in.h>
#include <signal.h>
#include <stddef.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

#include <kutap/recorder.h>

#include "device.h"

#define TRACEFS "/sys/kernel/tracing/events"
#define RING_BLOCKS 2
#define RACE_MARKS "5000"
#define FIRST_ROUND_MS 2000
#define AWAIT_MS 120000
/* The library reads much of /proc and /sys, which tests nothing in the module and is slow. */
#define ROUNDS_PER_LIBRARY_ROUND 8
#define ROUNDS_PER_LIGHT_ROUND 3

#define SYSCALL_SUBSTITUTES (KUTAP_HOOK_BIT(WAIT_CALL) | KUTAP_HOOK_BIT(TRANSFER))

static const char *const shared_tracepoints[] = {
	"sched/sched_switch", "sched/sched_waking",    "raw_syscalls/sys_enter",
	"irq/softirq_entry",  "raw_syscalls/sys_exit", "irq/irq_handler_entry",
};

/* Their number has no factor in common with those above, so each meets every kind of round. */
enum subject {
	SOCKET_READ,
	SLOW_FILE,
	BLOCK_IO,
	MEMORY_HIGH,
	THROTTLING,
	CONTAINER,
	STACK,
	SUBJECTS
};

static const struct {
	const char *name;
	__u64 hooks; /* that it needs */
} subjects[SUBJECTS] = {
	[SOCKET_READ] = { "a socket's read", KUTAP_HOOK_BIT(SOCKET) },
	[SLOW_FILE] = { "a slow call's file", KUTAP_HOOK_BIT(FILE) },
	[BLOCK_IO] = { "block I/O", KUTAP_HOOK_BIT(BLOCK) },
	[MEMORY_HIGH] = { "memory.high", KUTAP_HOOK_BIT(MEMORY_HIGH) },
	[THROTTLING] = { "throttling", KUTAP_HOOK_BIT(THROTTLE) },
	[CONTAINER] = { "a container", 0 },
	[STACK] = { "a stack", KUTAP_HOOK_BIT(STACK) },
};

enum phase {
	LOADING,
	RACING,
	RECORDING,
	KILLING,
	UNLOADING,
	PHASES
};

static const char *const phase_names[PHASES] = { "load", "race", "record", "kill", "unload" };

static volatile struct {
	bool ending;
	unsigned int round_ms; /* how long one has lately taken */
	unsigned long hotplugs;
	unsigned long attachments;
	unsigned long light_rounds;
	unsigned long recordings_with[2][SUBJECTS]; /* [1] is of those that are light */
	long phase_ms[PHASES];
} * board;

static void pause_up_to(unsigned int ms)
{
	usleep(random_below(ms * 1000));
}

static void pause_up_to_rounds(double rounds)
{
	const int step_ms = 50;

	for (long ms = random_below(rounds * board->round_ms + 1); ms > 0 && !board->ending;
	     ms -= step_ms)
		usleep(1000 * MIN(ms, step_ms));
}

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Each child leads a process group, so that its own children can be killed with it. */
static pid_t start_child(void)
{
	long seed = lrand48();
	pid_t child = fork();

	CHECK(child >= 0);
	setpgid(child, child);
	if (!child)
		srand48(seed);
	return child;
}

static void kill_child(pid_t child)
{
	int status;

	CHECK(kill(-child, SIGKILL) == 0 && waitpid(child, &status, 0) == child);
	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	while (waitpid(-child, NULL, 0) > 0)
		continue;
}

/*
 * kutap-symbols has its own process group, and must end by itself once its recorder is gone. Until
 * its exec, it shares the recorder's memory and descriptors, and so holds the recording.
 */
static void await_helpers(void)
{
	int status;

	/* It kills its own parser. */
	while (wait(&status) > 0)
		CHECK(WIFEXITED(status) || WTERMSIG(status) == SIGKILL);
}

/*
 * At least two CPUs are online for most of the time. A third is mostly not: patching code waits for
 * each CPU thousands of times a round, which is slow for as long as the host lacks a core for it.
 */
static void plug_cpu(void)
{
	const long cpus = sysconf(_SC_NPROCESSORS_CONF);
	const double offline_rounds = cpus > 2 ? 1.7 : 0.5;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%ld/online", cpus - 1);
	while (!board->ending) {
		CHECK(write_text(path, "0"));
		pause_up_to_rounds(offline_rounds);
		CHECK(write_text(path, "1"));
		board->hotplugs++;
		pause_up_to_rounds(2 - offline_rounds);
	}
}

static int attach_perf(const char *tracepoint)
{
	struct perf_event_attr attr = { PERF_TYPE_TRACEPOINT, sizeof(attr) };
	char path[PATH_MAX], id[16] = "";
	int fd;

	snprintf(path, sizeof(path), TRACEFS "/%s/id", tracepoint);
	fd = open(path, O_RDONLY);
	CHECK(fd >= 0 && read(fd, id, sizeof(id) - 1) > 0);
	close(fd);
	attr.config = strtol(id, NULL, 10);
	fd = syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0);
	CHECK(fd >= 0);
	return fd;
}

static void set_ftrace(const char *tracepoint, const char *state)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), TRACEFS "/%s/enable", tracepoint);
	CHECK(write_text(path, state));
}

/* The kernel calls a tracepoint's only probe in another way than one of several. */
static void share_tracepoints(void)
{
	int events[COUNT_OF(shared_tracepoints)];

	while (!board->ending) {
		for (size_t i = 0; i < COUNT_OF(events); i++) {
			events[i] = attach_perf(shared_tracepoints[i]);
			set_ftrace(shared_tracepoints[i], "1");
		}
		pause_up_to_rounds(8);
		for (size_t i = 0; i < COUNT_OF(events); i++) {
			close(events[i]);
			set_ftrace(shared_tracepoints[i], "0");
		}
		board->attachments++;
		pause_up_to_rounds(2);
	}
}

/* A request over loopback or a Unix socket, which is left at some stage. */
static void make_request(void)
{
	const bool is_tcp = random_below(2);
	struct sockaddr_in address = { is_tcp ? AF_INET : AF_UNIX, 0, { htonl(INADDR_LOOPBACK) } };
	int listener = socket(address.sin_family, SOCK_STREAM, 0);
	int client = socket(address.sin_family, SOCK_STREAM, 0), server = -1;
	socklen_t bytes = sizeof(address);
	char byte = 0;

	/* With only a family, a Unix socket gets an abstract name of its own. */
	CHECK(!bind(listener, (void *)&address, is_tcp ? bytes : sizeof(sa_family_t)));
	CHECK(!listen(listener, 1) && !getsockname(listener, (void *)&address, &bytes));
	CHECK(!connect(client, (void *)&address, bytes) && write(client, &byte, 1) == 1);
	if (random_below(4))
		server = accept(listener, NULL, NULL);
	if (server >= 0 && random_below(4))
		CHECK(read(server, &byte, 1) == 1 &&
		      (random_below(2) || write(server, &byte, 1) == 1));
	usleep(1000);
	close(listener);
	close(client);
	close(server);
}

static void make_events(void)
{
	char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(page != MAP_FAILED);
	*page = 1;
	munmap(page, 1);
	for (int i = 0; i < 50; i++)
		make_random_mark();
	make_request();
}

static enum subject subject_of(const __u64 *record, __u32 words)
{
	const size_t name_word = 1 + offsetof(struct kutap_thread_payload, name) / sizeof(*record);

	switch ((__u8)(*record >> 24)) {
	case KUTAP_RECORD_SOCKET:
		return (__u8)(*record >> 8) == KUTAP_OP_READ ? SOCKET_READ : SUBJECTS;
	case KUTAP_RECORD_USE:
		return SLOW_FILE;
	case KUTAP_RECORD_BLOCK_COMPLETE:
		return BLOCK_IO;
	case KUTAP_RECORD_MEMORY_HIGH:
		return MEMORY_HIGH;
	case KUTAP_RECORD_THROTTLE:
		return THROTTLING;
	case KUTAP_RECORD_THREAD:
		return words > name_word && !memcmp(&record[name_word], "containe", 8) ? CONTAINER
										       : SUBJECTS;
	default:
		return SUBJECTS;
	}
}

/* A set of subjects. The last bit stands for any other entry. */
static unsigned int subjects_in(const __u64 *entry, const __u64 *end)
{
	unsigned int set = 0;

	while (entry < end) {
		__u32 event = *entry >> KUTAP_ENTRY_SHIFT & 0xfff;
		bool is_record = (event & ~0xf0) == KUTAP_ENTRY_RECORD;
		__u32 words = is_record					? event >> 4 & 0xf
			      : (event & ~1) == KUTAP_ENTRY_SAMPLE_USER ? 2
									: 1;

		CHECK(words && words <= end - entry);
		set |= 1 << (is_record ? subject_of(entry, words) : SUBJECTS);
		entry += words;
	}
	return set;
}

/* Copies it as the header says to. Returns its subjects, or none if it was overwritten. */
static unsigned int copy_block(const struct kutap_block *ring, __u32 cpu, __u64 sequence)
{
	static __u64 words[KUTAP_BLOCK_WORDS];
	const struct kutap_block *block = &ring[(sequence - 1) % RING_BLOCKS];
	__u32 count = KUTAP_COMMIT_WORDS(__atomic_load_n(&block->commit, __ATOMIC_ACQUIRE));

	CHECK(count <= KUTAP_BLOCK_WORDS && block->cpu == cpu);
	memcpy(words, block->words, count * sizeof(words[0]));
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (__atomic_load_n(&block->sequence, __ATOMIC_RELAXED) != sequence)
		return 0;
	return subjects_in(words, words + count);
}

static unsigned int copy_rings(int fd, const struct kutap_ring_status *status, __u32 cpu_ids)
{
	unsigned int set = 0;

	for (__u32 cpu = 0; cpu < cpu_ids; cpu++) {
		__u64 head = __atomic_load_n(&status[cpu].head, __ATOMIC_ACQUIRE);
		struct kutap_block *ring = head ? map_ring(fd, cpu, RING_BLOCKS) : NULL;

		if (!head)
			continue;
		CHECK(ring);
		set |= (head > 1 ? copy_block(ring, cpu, head - 1) : 0) |
		       copy_block(ring, cpu, head);
		munmap(ring, RING_BLOCKS * KUTAP_BLOCK_BYTES);
		ioctl(fd, KUTAP_IOC_RELEASE,
		      &(struct kutap_ioc_release){ cpu, .sequence = head - 1 });
	}
	return set;
}

static bool has_stacks(int fd, __u32 cpu_ids)
{
	const size_t bytes = cpu_ids * sizeof(struct kutap_stack_status);
	struct kutap_stack_status *status =
		mmap(NULL, bytes, PROT_READ, MAP_SHARED, fd, KUTAP_STACK_STATUS_OFFSET);
	bool has_any = false;

	CHECK(status != MAP_FAILED);
	for (__u32 i = 0; i < cpu_ids * KUTAP_STACK_RINGS; i++)
		has_any |= status[i / KUTAP_STACK_RINGS].rings[i % KUTAP_STACK_RINGS].head > 0;
	munmap(status, bytes);
	return has_any;
}

/* Where the kernel lacks the subject's hook, any entry will do. */
static void await_subject(int fd, const struct kutap_ring_status *status, __u32 cpu_ids,
			  __u64 hooks, enum subject subject)
{
	const bool is_light = !(hooks & KUTAP_HOOK_BIT(SYSCALL)) && hooks & SYSCALL_SUBSTITUTES;
	const long give_up_ms = now_ms() + AWAIT_MS;
	unsigned int set = 0;

	do {
		check_at(now_ms() < give_up_ms, __FILE__, __LINE__, subjects[subject].name);
		make_events();
		set |= copy_rings(fd, status, cpu_ids);
		set |= (hooks & KUTAP_HOOK_BIT(STACK) && has_stacks(fd, cpu_ids)) << STACK;
	} while (set < 1 << SUBJECTS || !(set & 1 << subject || subjects[subject].hooks & ~hooks));
	for (size_t i = 0; i < SUBJECTS; i++)
		board->recordings_with[is_light][i] += set >> i & 1;
	board->light_rounds += is_light;
}

static void list_resources(int fd)
{
	static struct kutap_ioc_thread_resources batch;

	for (batch.next_tid = 1; batch.next_tid;)
		CHECK(ioctl(fd, KUTAP_IOC_THREAD_RESOURCES, &batch) == 0);
}

static __u64 choose_hooks(__u64 usable, bool is_light, enum subject subject)
{
	const __u64 substitutes = usable & SYSCALL_SUBSTITUTES;
	__u64 hooks = usable & (random_below(2) ? ~0ULL : random_word());

	hooks = (hooks & ~substitutes) | subjects[subject].hooks;
	if (is_light && (substitutes == SYSCALL_SUBSTITUTES || subject != SOCKET_READ))
		return (hooks & ~KUTAP_HOOK_BIT(SYSCALL)) | substitutes | KUTAP_HOOK_BIT(SOCKET);
	return hooks |
	       (subject == SOCKET_READ || subject == SLOW_FILE ? KUTAP_HOOK_BIT(SYSCALL) : 0);
}

/* Both recorders write to `ready` after their first snapshot, and go on until they are killed. */
static void record_directly(int ready, bool is_light, enum subject subject)
{
	struct kutap_ioc_query query = query_device();
	struct kutap_ioc_configure configure = {
		.features = KUTAP_FEATURE_TRIGGERS | KUTAP_FEATURE_STALL_ENDS |
			    (random_below(3) ? KUTAP_FEATURE_OVERWRITE : 0),
		.hooks = choose_hooks(query.usable_hooks, is_light, subject),
		.ring_blocks = RING_BLOCKS,
		.thread_slots = 1 << random_below(10),
	};
	const bool keeps_descriptor = random_below(3);
	struct kutap_ring_status *status;
	struct kutap_ioc_clock_sample sample;
	struct kutap_ioc_firing firing;
	int fd = open_device();

	if (random_below(4) || subject == STACK)
		ask_for_stacks(&configure);
	if (subject == STACK)
		configure.stacks.sample_hz |= 32;
	CHECK(ioctl(fd, KUTAP_IOC_CONFIGURE, &configure) == 0);
	for (__u32 watch = KUTAP_WATCH_RUNQUEUE; watch <= KUTAP_WATCH_REQUEST; watch++) {
		struct kutap_ioc_trigger rule = { watch, { SYS_clock_nanosleep }, .label = "x" };
		__u64 waiting_calls[16] = { random_word(), random_word(), random_word(),
					    random_word() };

		if (watch == KUTAP_WATCH_SYSCALL && random_below(2))
			rule.waiting_calls = (unsigned long)waiting_calls;
		CHECK(random_below(2) || ioctl(fd, KUTAP_IOC_ADD_TRIGGER, &rule) == 0);
	}
	status = map_status(fd, query.cpu_ids);
	CHECK(status && ioctl(fd, KUTAP_IOC_START, &sample) == 0);
	await_subject(fd, status, query.cpu_ids, sample.hooks, subject);
	for (int i = 0; i < 4 && configure.stacks.ring_blocks; i++) {
		struct kutap_ioc_thread_stacks batch = random_stack_batch();

		CHECK(ioctl(fd, KUTAP_IOC_THREAD_STACKS, &batch) == 0);
	}
	/* Then only the mapping keeps the recording, and the module, alive. */
	if (!keeps_descriptor)
		close(fd);
	CHECK(write(ready, "", 1) == 1);
	for (;;) {
		make_events();
		CHECK(status[0].head);
		if (!keeps_descriptor)
			continue;
		ioctl(fd, KUTAP_IOC_TAKE_FIRING, &firing);
		list_resources(fd);
		CHECK(ioctl(fd, KUTAP_IOC_STOP, &sample) == 0);
		CHECK(ioctl(fd, KUTAP_IOC_START, &sample) == 0);
	}
}

static void check_call(int result, const struct kutap_error *error)
{
	check_at(result == 0, __FILE__, __LINE__, error->message);
}

static void record_with_library(int ready, bool is_light)
{
	const struct kutap_recorder_options options = {
		.size = sizeof(options),
		.source = KUTAP_SOURCE_MODULE,
		.flags = KUTAP_RECORDER_SNAPSHOTS | (is_light ? KUTAP_RECORDER_LIGHT : 0),
		.buffer_bytes = RING_BLOCKS * KUTAP_BLOCK_BYTES,
	};
	struct kutap_recorder *recorder;
	struct kutap_error error;

	check_call(kutap_recorder_open(&options, &recorder, &error), &error);
	check_call(kutap_recorder_start(recorder, &error), &error);
	board->light_rounds += !!strstr(kutap_recorder_status(recorder)->hooks, "wait_call");
	for (bool first = true;; first = false) {
		struct kutap_totals totals = { .size = sizeof(totals) };
		int fd = memfd_create("snapshot", 0);
		struct kutap_trace *trace;

		make_events();
		check_call(kutap_recorder_snapshot(recorder, fd, NULL, NULL, &error), &error);
		check_call(kutap_trace_open_fd(fd, &trace, &error), &error);
		check_call(kutap_trace_count(trace, NULL, &totals, &error), &error);
		CHECK(kutap_trace_info(trace)->complete && totals.events);
		kutap_trace_close(trace);
		close(fd);
		CHECK(!first || write(ready, "", 1) == 1);
	}
}

static pid_t start_misuse(void)
{
	pid_t child = start_child();
	char seed[32];

	if (child)
		return child;
	snprintf(seed, sizeof(seed), "%ld", lrand48());
	execlp("misuse", "misuse", "calls", seed, "1000000000", NULL);
	_exit(EXIT_FAILURE);
}

static pid_t start_churn(void)
{
	pid_t child = start_child();
	char seed[32];

	if (child)
		return child;
	snprintf(seed, sizeof(seed), "%ld", lrand48());
	execlp("churn", "churn", seed, NULL);
	_exit(EXIT_FAILURE);
}

/* Alone, because the other programs make marks too. */
static void run_race(void)
{
	pid_t child = start_child();
	char seed[32];
	int status;

	if (!child) {
		snprintf(seed, sizeof(seed), "%ld", lrand48());
		execlp("race", "race", seed, RACE_MARKS, NULL);
		_exit(EXIT_FAILURE);
	}
	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void end_phase(enum phase phase, long *start_ms)
{
	long end_ms = now_ms();

	board->phase_ms[phase] += end_ms - *start_ms;
	*start_ms = end_ms;
}

static void run_round(int module, long seed)
{
	const bool is_light = seed % ROUNDS_PER_LIGHT_ROUND == 0;
	pid_t recorder, misuser, churner;
	long start_ms = now_ms();
	int ready[2];
	char byte;

	srand48(seed);
	CHECK(syscall(SYS_finit_module, module, "", 0) == 0);
	end_phase(LOADING, &start_ms);
	run_race();
	end_phase(RACING, &start_ms);
	misuser = start_misuse();
	churner = start_churn();
	CHECK(pipe(ready) == 0);
	recorder = start_child();
	if (!recorder && seed % ROUNDS_PER_LIBRARY_ROUND == 1)
		record_with_library(ready[1], is_light);
	else if (!recorder)
		record_directly(ready[1], is_light, seed % SUBJECTS);
	close(ready[1]);
	CHECK(read(ready[0], &byte, 1) == 1);
	close(ready[0]);
	pause_up_to(50);
	end_phase(RECORDING, &start_ms);
	kill_child(misuser);
	CHECK(syscall(SYS_delete_module, "kutap", O_NONBLOCK) < 0 && errno == EWOULDBLOCK);
	kill_child(churner);
	kill_child(recorder);
	await_helpers();
	check_nothing_is_held();
	end_phase(KILLING, &start_ms);
	CHECK(syscall(SYS_delete_module, "kutap", O_NONBLOCK) == 0);
	end_phase(UNLOADING, &start_ms);
}

/* In a process of its own, whose only children are a round's processes and their orphans. */
static void run_rounds(int module, long seed, long rounds)
{
	CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
	for (long number = 0; number < rounds; number++) {
		long start_ms = now_ms();

		run_round(module, seed + number);
		board->round_ms = (3 * board->round_ms + now_ms() - start_ms) / 4;
	}
	board->ending = true;
}

static void print_counts(long rounds)
{
	printf("{\"rounds\": %ld, \"light rounds\": %lu, \"hotplugs\": %lu, \"attachments\": %lu",
	       rounds, board->light_rounds, board->hotplugs, board->attachments);
	for (size_t i = 0; i < SUBJECTS; i++)
		printf(", \"with %s\": %lu, \"light with %s\": %lu", subjects[i].name,
		       board->recordings_with[0][i], subjects[i].name,
		       board->recordings_with[1][i]);
	for (size_t i = 0; i < PHASES; i++)
		printf(", \"ms to %s\": %ld", phase_names[i], board->phase_ms[i]);
	puts("}");
}

int main(int count, char **words)
{
	void (*const companions[])(void) = { plug_cpu, share_tracepoints };
	long seed, rounds;
	int module, status;

	require_guest();
	CHECK(count == 4);
	module = open(words[1], O_RDONLY);
	seed = strtol(words[2], NULL, 0);
	srand48(seed);
	rounds = strtol(words[3], NULL, 0);
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	CHECK(module >= 0 && board != MAP_FAILED);
	board->round_ms = FIRST_ROUND_MS;
	for (size_t i = 0; i < COUNT_OF(companions); i++) {
		if (!start_child()) {
			companions[i]();
			return 0;
		}
	}
	if (!start_child()) {
		run_rounds(module, seed, rounds);
		return 0;
	}
	while (wait(&status) > 0)
		CHECK(status == 0);
	print_counts(rounds);
	return 0;
}
