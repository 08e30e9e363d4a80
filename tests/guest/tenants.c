// SPDX-License-Identifier: MIT
/*
 * tenants SEED COMMAND...
 *
 * Runs the command beside three loads: containers that come and go, block I/O, and long waits on
 * descriptors that another thread closes. It needs /dev/nullb0, and the cpu and memory controllers.
 * Then prints how often each went round, which is at least once.
 */
#include <net/if.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "streams.h"

#define CGROUP "/sys/fs/cgroup/tenant"
#define HEAP_BYTES (2 << 20)
#define DISK_BLOCK_BYTES 4096
#define LOADS 3

static volatile struct {
	bool ending;
	unsigned long counts[LOADS];
} * board;

static void pause_between(unsigned int least_ms, unsigned int most_ms)
{
	usleep(1000 * least_ms + random_below(1000 * (most_ms - least_ms)));
}

static void raise_loopback(void)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	CHECK(ioctl(fd, SIOCSIFFLAGS, &request) == 0);
	close(fd);
}

/* The container's first process talks to itself, and uses ever more memory, until it is killed. */
static int run_container(void *unused)
{
	char *heap =
		mmap(NULL, HEAP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int client, server, file;
	char byte = 0;

	CHECK(heap != MAP_FAILED && mount("tmpfs", "/tmp", "tmpfs", 0, NULL) == 0);
	raise_loopback();
	connect_stream(random_below(STREAM_KINDS), -1, &client, &server);
	file = open("/tmp/log", O_CREAT | O_WRONLY, 0600);
	CHECK(prctl(PR_SET_NAME, "container") == 0 && write_text(CGROUP "/cgroup.procs", "0"));
	for (;;) {
		for (size_t at = 0; at < HEAP_BYTES; at += HEAP_BYTES / 16) {
			memset(heap + at, 1, HEAP_BYTES / 16);
			CHECK(write(client, &byte, 1) == 1 && read(server, &byte, 1) == 1 &&
			      pwrite(file, &byte, 1, 0) == 1);
		}
		madvise(heap, HEAP_BYTES, MADV_DONTNEED);
	}
	return 0;
}

static void await_count(pid_t container, const char *path, const char *key)
{
	for (;; pause_between(10, 20)) {
		int fd = open(path, O_RDONLY);
		char text[1024] = "";

		CHECK(fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 && strstr(text, key));
		close(fd);
		if (strtol(strstr(text, key) + strlen(key), NULL, 10))
			return;
		CHECK(waitpid(container, NULL, WNOHANG) == 0);
	}
}

/* The quota's period is short, since a thread that is throttled in the kernel holds up RCU. */
static void make_container(void)
{
	static char stack[256 << 10] __attribute__((aligned(16)));
	pid_t container;

	CHECK(mkdir(CGROUP, 0755) == 0 && write_text(CGROUP "/cpu.max", "2000 10000"));
	container = clone(run_container, stack + sizeof(stack),
			  CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWUTS | SIGCHLD, NULL);
	CHECK(container > 0);
	await_count(container, CGROUP "/cpu.stat", "\nnr_throttled ");
	CHECK(write_text(CGROUP "/cpu.max", "max") && write_text(CGROUP "/memory.high", "256K"));
	await_count(container, CGROUP "/memory.events", "\nhigh ");
	pause_between(10, 100);
	CHECK(kill(container, SIGKILL) == 0 && waitpid(container, NULL, 0) == container);
	while (rmdir(CGROUP)) {
		CHECK(errno == EBUSY);
		pause_between(10, 20);
	}
	pause_between(100, 600);
}

static void use_disk(void)
{
	static char data[DISK_BLOCK_BYTES] __attribute__((aligned(DISK_BLOCK_BYTES)));
	int fd = open("/dev/nullb0", O_RDWR | (random_below(2) ? O_DIRECT : 0));

	CHECK(fd >= 0);
	CHECK(pread(fd, data, sizeof(data), random_below(1000) * sizeof(data)) == sizeof(data));
	CHECK(pwrite(fd, data, sizeof(data), random_below(1000) * sizeof(data)) == sizeof(data));
	CHECK(fsync(fd) == 0);
	close(fd);
	pause_between(20, 100);
}

struct sleeper {
	int fd;
	bool has_read;
};

static void *sleep_in_read(void *context)
{
	struct sleeper *sleeper = context;
	char byte;

	/* It fails if the descriptor was closed too soon. */
	sleeper->has_read = read(sleeper->fd, &byte, 1) == 1;
	return NULL;
}

/* The sleeper wakes to find its descriptor as it was, closed, or open on another file. */
static bool try_closing_under_sleeper(void)
{
	const unsigned int fate = random_below(3);
	int ends[2], other = open("/dev/null", O_RDONLY);
	struct sleeper sleeper;
	pthread_t thread;

	if (random_below(3))
		connect_stream(random_below(STREAM_KINDS), -1, &ends[0], &ends[1]);
	else
		CHECK(pipe(ends) == 0);
	sleeper.fd = ends[0];
	CHECK(pthread_create(&thread, NULL, sleep_in_read, &sleeper) == 0);
	pause_between(5, 60);
	if (fate)
		CHECK(fate == 1 ? close(ends[0]) == 0 : dup2(other, ends[0]) == ends[0]);
	CHECK(write(ends[1], "", 1) == 1 || fate);
	close(ends[1]);
	CHECK(pthread_join(thread, NULL) == 0);
	if (fate != 1)
		close(ends[0]);
	close(other);
	return fate && sleeper.has_read;
}

static void close_under_sleeper(void)
{
	while (!try_closing_under_sleeper())
		continue;
}

int main(int count, char **words)
{
	void (*const loads[LOADS])(void) = { make_container, use_disk, close_under_sleeper };
	pid_t command, ended;
	int status;

	require_guest();
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	CHECK(count > 2 && board != MAP_FAILED);
	for (size_t i = 0; i < LOADS; i++) {
		if (fork())
			continue;
		srand48(strtol(words[1], NULL, 0) * LOADS + i);
		signal(SIGPIPE, SIG_IGN);
		do {
			loads[i]();
			board->counts[i]++;
		} while (!board->ending);
		return 0;
	}
	command = fork();
	if (!command)
		CHECK(execvp(words[2], words + 2) == 0);
	while ((ended = wait(&status)) > 0) {
		board->ending |= ended == command || status;
		CHECK(status == 0);
	}
	printf("{\"containers\": %lu, \"disk uses\": %lu, \"closed under sleepers\": %lu}\n",
	       board->counts[0], board->counts[1], board->counts[2]);
	return 0;
}
