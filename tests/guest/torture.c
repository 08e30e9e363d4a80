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
 * Prints what each `race` does, then the rounds, and how often each of those two went round.
 */
#include <limits.h>
#include <linux/perf_event.h>
#include <netinet/in.h>
#include <signal.h>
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
/* The library reads much of /proc and /sys, which tests nothing in the module and is slow. */
#define ROUNDS_PER_LIBRARY_ROUND 8

static const char *const shared_tracepoints[] = {
	"sched/sched_switch", "sched/sched_waking",    "raw_syscalls/sys_enter",
	"irq/softirq_entry",  "raw_syscalls/sys_exit", "irq/irq_handler_entry",
};

static volatile struct {
	bool ending;
	unsigned int round_ms; /* how long one has lately taken */
	unsigned long hotplugs;
	unsigned long attachments;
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

static void plug_cpu(void)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%ld/online",
		 sysconf(_SC_NPROCESSORS_CONF) - 1);
	while (!board->ending) {
		CHECK(write_text(path, "0"));
		pause_up_to_rounds(0.5);
		CHECK(write_text(path, "1"));
		board->hotplugs++;
		pause_up_to_rounds(1.5);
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

/* Copies each ring's newest block as the header says to. Returns the events in those that held. */
static __u64 copy_rings(int fd, const struct kutap_ring_status *status, __u32 cpu_ids)
{
	static __u64 words[KUTAP_BLOCK_WORDS];
	__u64 events = 0;

	for (__u32 cpu = 0; cpu < cpu_ids; cpu++) {
		__u64 head = __atomic_load_n(&status[cpu].head, __ATOMIC_ACQUIRE);
		struct kutap_block *ring = head ? map_ring(fd, cpu, RING_BLOCKS) : NULL, *block;
		__u32 commit;

		if (!head)
			continue;
		CHECK(ring);
		block = &ring[(head - 1) % RING_BLOCKS];
		commit = __atomic_load_n(&block->commit, __ATOMIC_ACQUIRE);
		CHECK(KUTAP_COMMIT_WORDS(commit) <= KUTAP_BLOCK_WORDS && block->cpu == cpu);
		memcpy(words, block->words, KUTAP_COMMIT_WORDS(commit) * sizeof(words[0]));
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (__atomic_load_n(&block->sequence, __ATOMIC_RELAXED) == head)
			events += KUTAP_COMMIT_EVENTS(commit);
		munmap(ring, RING_BLOCKS * KUTAP_BLOCK_BYTES);
	}
	return events;
}

static void list_resources(int fd)
{
	static struct kutap_ioc_thread_resources batch;

	for (batch.next_tid = 1; batch.next_tid;)
		CHECK(ioctl(fd, KUTAP_IOC_THREAD_RESOURCES, &batch) == 0);
}

/* Both recorders write to `ready` after their first snapshot, and go on until they are killed. */
static void record_directly(int ready)
{
	struct kutap_ioc_query query = query_device();
	struct kutap_ioc_configure configure = {
		.features = KUTAP_FEATURE_TRIGGERS | KUTAP_FEATURE_STALL_ENDS |
			    (random_below(3) ? KUTAP_FEATURE_OVERWRITE : 0),
		.hooks = query.usable_hooks & (random_below(2) ? ~0ULL : random_word()),
		.ring_blocks = RING_BLOCKS,
		.thread_slots = 1 << random_below(10),
	};
	const bool keeps_descriptor = random_below(3);
	struct kutap_ring_status *status;
	struct kutap_ioc_clock_sample sample;
	struct kutap_ioc_firing firing;
	int fd = open_device();

	if (random_below(4))
		ask_for_stacks(&configure);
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
	do
		make_events();
	while (!copy_rings(fd, status, query.cpu_ids));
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

static void record_with_library(int ready)
{
	const struct kutap_recorder_options options = {
		.size = sizeof(options),
		.source = KUTAP_SOURCE_MODULE,
		.flags = KUTAP_RECORDER_SNAPSHOTS,
		.buffer_bytes = RING_BLOCKS * KUTAP_BLOCK_BYTES,
	};
	struct kutap_recorder *recorder;
	struct kutap_error error;

	check_call(kutap_recorder_open(&options, &recorder, &error), &error);
	check_call(kutap_recorder_start(recorder, &error), &error);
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

static void run_round(int module, long number)
{
	pid_t recorder, misuser, churner;
	int ready[2];
	char byte;

	CHECK(syscall(SYS_finit_module, module, "", 0) == 0);
	run_race();
	misuser = start_misuse();
	churner = start_churn();
	CHECK(pipe(ready) == 0);
	recorder = start_child();
	if (!recorder)
		(number % ROUNDS_PER_LIBRARY_ROUND ? record_directly
						   : record_with_library)(ready[1]);
	close(ready[1]);
	CHECK(read(ready[0], &byte, 1) == 1);
	close(ready[0]);
	pause_up_to(50);
	kill_child(misuser);
	CHECK(syscall(SYS_delete_module, "kutap", O_NONBLOCK) < 0 && errno == EWOULDBLOCK);
	kill_child(churner);
	kill_child(recorder);
	check_nothing_is_held();
	CHECK(syscall(SYS_delete_module, "kutap", O_NONBLOCK) == 0);
}

int main(int count, char **words)
{
	void (*const companions[])(void) = { plug_cpu, share_tracepoints };
	long rounds;
	int module, status;

	require_guest();
	CHECK(count == 4 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
	module = open(words[1], O_RDONLY);
	srand48(strtol(words[2], NULL, 0));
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
	for (long number = 0; number < rounds; number++) {
		long start_ms = now_ms();

		run_round(module, number);
		board->round_ms = (3 * board->round_ms + now_ms() - start_ms) / 4;
	}
	board->ending = true;
	while (wait(&status) > 0)
		CHECK(status == 0);
	printf("%ld %lu %lu\n", rounds, board->hotplugs, board->attachments);
	return 0;
}
