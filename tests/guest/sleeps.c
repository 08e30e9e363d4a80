// SPDX-License-Identifier: MIT
/*
 * Puts one thread after another to sleep, each in its own way, and wakes it. For each it prints:
 *
 *	FUNCTION TID CALL WAKER OBJECT
 *
 * WAKER is the main thread's call, a softirq, "timer", or "none" for a child that is left asleep.
 * OBJECT is a futex's address, the kind and name of a descriptor's resource, or "none".
 */
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "streams.h"

#define FRAME __attribute__((noipa))
#define SLEEP_US 30000
#define PREEMPTIONS 5
#define PIPE_BYTES 65536
#define LOCK_PATH "/tmp/sleeps.lock"

struct sleeper {
	void (*function)(int fd);
	int fd;
	pthread_t thread;
	_Atomic pid_t tid;
};

static int word;
static char pipefuls[3][PIPE_BYTES];
static _Atomic bool is_spinning = true;

FRAME static void await_futex(int fd)
{
	CHECK(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL) == 0);
}

FRAME static void await_time(int fd)
{
	CHECK(usleep(4 * SLEEP_US) == 0);
}

FRAME static void await_lock(int fd)
{
	CHECK(flock(fd, LOCK_EX) == 0);
}

FRAME static void await_byte(int fd)
{
	CHECK(read(fd, &(char){ 0 }, 1) == 1);
}

FRAME static void await_room(int fd)
{
	CHECK(write(fd, pipefuls, sizeof(pipefuls)) == sizeof(pipefuls));
}

FRAME static void await_message(int fd)
{
	CHECK(recv(fd, &(char){ 0 }, 1, 0) == 1);
}

#ifdef __x86_64__
FRAME static void await_byte_32(int fd)
{
	char *low = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT,
			 -1, 0);
	long number = 3; /* read; as a 64-bit call it would be close */

	asm volatile("int $0x80"
		     : "+a"(number)
		     : "b"(fd), "c"(low), "d"(1)
		     : "memory", "r8", "r9", "r10", "r11");
	CHECK(number == 1);
}
#endif

FRAME static void spin(int fd)
{
	while (is_spinning)
		;
}

static void *run(void *argument)
{
	struct sleeper *sleeper = argument;

	sleeper->tid = syscall(SYS_gettid);
	sleeper->function(sleeper->fd);
	return NULL;
}

static void start(struct sleeper *sleeper)
{
	CHECK(pthread_create(&sleeper->thread, NULL, run, sleeper) == 0);
	while (!sleeper->tid)
		usleep(1000);
}

/* Returns once it has been asleep for a while. */
static void await_sleep(pid_t tid)
{
	char path[64], text[256];
	ssize_t bytes;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/stat", tid);
	do {
		usleep(1000);
		CHECK((fd = open(path, O_RDONLY)) >= 0);
		CHECK((bytes = read(fd, text, sizeof(text))) > 0 && close(fd) == 0);
	} while (!memmem(text, bytes, ") S ", 4));
	usleep(SLEEP_US);
}

/* Starts the thread, and its line. */
#define BEGIN(sleeper, function, fd, call, waker) \
	begin(sleeper, function, #function, fd, call, waker)

static void begin(struct sleeper *sleeper, void (*function)(int fd), const char *name, int fd,
		  const char *call, const char *waker)
{
	*sleeper = (struct sleeper){ function, fd };
	start(sleeper);
	await_sleep(sleeper->tid);
	printf("%s %d %s %s ", name, sleeper->tid, call, waker);
}

static void finish(const struct sleeper *sleeper)
{
	CHECK(pthread_join(sleeper->thread, NULL) == 0);
}

static unsigned long inode_of(int fd)
{
	struct stat status;

	CHECK(fstat(fd, &status) == 0);
	return status.st_ino;
}

static void sleep_without_descriptors(void)
{
	struct sleeper sleeper;

	BEGIN(&sleeper, await_futex, -1, "futex", "futex");
	printf("futex %p\n", (void *)&word);
	CHECK(syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1) == 1);
	finish(&sleeper);

	sleeper = (struct sleeper){ await_time };
	start(&sleeper);
	printf("await_time %d clock_nanosleep timer none\n", sleeper.tid);
	finish(&sleeper);
}

static void sleep_on_file(void)
{
	int held = open(LOCK_PATH, O_CREAT | O_RDONLY, 0600), other = open(LOCK_PATH, O_RDONLY);
	struct sleeper sleeper;

	CHECK(flock(held, LOCK_EX) == 0);
	BEGIN(&sleeper, await_lock, other, "flock", "flock");
	puts("file " LOCK_PATH);
	CHECK(flock(held, LOCK_UN) == 0);
	finish(&sleeper);
	CHECK(unlink(LOCK_PATH) == 0);
}

static void wake_by_pipe(const struct sleeper *sleeper, int fd)
{
	CHECK(write(fd, "", 1) == 1);
	finish(sleeper);
}

static void sleep_on_pipes(void)
{
	struct sleeper sleeper;
	int ends[2], other[2];

	CHECK(pipe(ends) == 0 && pipe(other) == 0);
	BEGIN(&sleeper, await_byte, ends[0], "read", "write");
	printf("pipe %lu\n", inode_of(ends[0]));
	wake_by_pipe(&sleeper, ends[1]);
#ifdef __x86_64__
	BEGIN(&sleeper, await_byte_32, ends[0], "read", "write");
	printf("pipe %lu\n", inode_of(ends[0]));
	wake_by_pipe(&sleeper, ends[1]);
#endif
	/* The descriptor is now another pipe, which the thread did not wait for. */
	BEGIN(&sleeper, await_byte, ends[0], "read", "write");
	puts("none");
	CHECK(dup2(other[0], ends[0]) >= 0);
	wake_by_pipe(&sleeper, ends[1]);
}

/* As the second sleep begins, the descriptor is already another pipe. */
static void sleep_twice_in_one_call(void)
{
	struct sleeper sleeper;
	int ends[2], other[2];

	CHECK(pipe(ends) == 0 && pipe(other) == 0);
	CHECK(fcntl(ends[1], F_SETPIPE_SZ, PIPE_BYTES) == PIPE_BYTES);
	BEGIN(&sleeper, await_room, ends[1], "write", "read");
	puts("none");
	CHECK(dup2(other[1], ends[1]) >= 0 && close(other[1]) == 0);
	CHECK(read(ends[0], pipefuls[0], PIPE_BYTES) == PIPE_BYTES);
	await_sleep(sleeper.tid);
	CHECK(read(ends[0], pipefuls[0], PIPE_BYTES) == PIPE_BYTES);
	finish(&sleeper);
}

static void sleep_on_socket(enum stream_kind kind)
{
	union address address = { 0 };
	struct sleeper sleeper;
	int client, server;

	connect_stream(kind, 1, &client, &server);
	CHECK(getsockname(server, &address.any, &(socklen_t){ sizeof(address) }) == 0);
	BEGIN(&sleeper, await_message, server, "recvfrom", kind == TCP4 ? "NET_RX" : "sendto");
	if (kind == TCP4)
		printf("socket 127.0.0.1:%u\n", ntohs(address.in.sin_port));
	else
		printf("socket %s\n", address.un.sun_path);
	CHECK(send(client, "", 1, 0) == 1);
	finish(&sleeper);
}

/* This thread's registers hold its last call, but it is in none. */
static void preempt_user_code(void)
{
	struct sleeper spinner = { spin };

	start(&spinner);
	CHECK(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }) == 0);
	for (int i = 0; i < PREEMPTIONS; i++)
		usleep(SLEEP_US / 3);
	is_spinning = false;
	finish(&spinner);
	CHECK(sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 }) == 0);
	printf("spin %d none none none\n", spinner.tid);
}

static void leave_child_asleep(void)
{
	int ends[2];
	pid_t child;

	CHECK(pipe(ends) == 0 && fflush(stdout) == 0 && (child = fork()) >= 0);
	if (!child) {
		close(STDOUT_FILENO);
		close(STDERR_FILENO);
		await_byte(ends[0]);
		_exit(EXIT_FAILURE);
	}
	await_sleep(child);
	printf("await_byte %d read none pipe %lu\n", child, inode_of(ends[0]));
}

int main(void)
{
	cpu_set_t cpus = { 0 };

	CPU_SET(0, &cpus);
	CHECK(sched_setaffinity(0, sizeof(cpus), &cpus) == 0);
	sleep_without_descriptors();
	sleep_on_file();
	sleep_on_pipes();
	sleep_twice_in_one_call();
	sleep_on_socket(TCP4);
	sleep_on_socket(UNIX_PATH);
	preempt_user_code();
	leave_child_asleep();
	return 0;
}
