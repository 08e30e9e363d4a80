// SPDX-License-Identifier: MIT
/* Workloads for the flight recorder. Whoever is meant to stall is named "victim". */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <kutap/mark.h>

#define NS_PER_MS 1000000
#define OPERATIONS 2000
#define PLANTED_OPERATION 1500
#define TIMEOUT_MS 20

static void check(int is_well, const char *what)
{
	if (!is_well) {
		perror(what);
		exit(EXIT_FAILURE);
	}
}

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void set_priority(int priority)
{
	check(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ priority }), "priority");
}

static void become_victim(void)
{
	printf("%d\n", gettid());
	fflush(stdout);
	prctl(PR_SET_NAME, "victim");
}

static _Noreturn void serve(int requests, int replies, long stall_ms)
{
	char byte;

	set_priority(1);
	for (int i = 1; read(requests, &byte, 1) == 1; i++) {
		int64_t end_ns;

		/* Having answered, it keeps the one CPU from the thread that it has woken. */
		if (i == PLANTED_OPERATION)
			set_priority(3);
		check(write(replies, &byte, 1) == 1, "write");
		if (i != PLANTED_OPERATION)
			continue;
		end_ns = now_ns() + stall_ms * NS_PER_MS;
		while (now_ns() < end_ns)
			for (volatile int spins = 0; spins < 10000; spins++)
				;
		set_priority(1);
	}
	_exit(0);
}

/* On one CPU, the stall is a wait for it, in a read, in an interval, and followed by a mark. */
static void requests(long stall_ms)
{
	int there[2], back[2];
	char byte = 0;

	check(!pipe(there) && !pipe(back), "pipe");
	set_priority(2);
	if (!fork()) {
		close(there[1]);
		serve(there[0], back[1], stall_ms);
	}
	become_victim();
	for (int id = 1; id <= OPERATIONS; id++) {
		int64_t start_ns = now_ns();

		kutap_mark_begin("request", id);
		check(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1, "request");
		kutap_mark_end("request", id);
		kutap_mark(now_ns() - start_ns > (int64_t)TIMEOUT_MS * NS_PER_MS ? "timeout"
										 : "time");
	}
	prctl(PR_SET_NAME, "done");
	close(there[1]);
	wait(NULL);
}

static void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	check(!sched_setaffinity(0, sizeof(set), &set), "affinity");
}

/* Until it is killed, the victim waits for CPU 1, in a read, in an interval. */
static void endless(long unused)
{
	int ends[2];
	char byte = 0;

	check(!pipe(ends), "pipe");
	pin(1);
	set_priority(2);
	if (!fork()) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		/* Only now can the victim go on, and only once it sleeps can this. */
		set_priority(1);
		set_priority(3);
		check(write(ends[1], &byte, 1) == 1, "write");
		for (;;)
			;
	}
	/* Lets the child get as far as lowering its priority. */
	sched_yield();
	become_victim();
	kutap_mark_begin("request", 1);
	check(read(ends[0], &byte, 1) == 1, "read");
}

static void *move_to_other_cpu(void *victim)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(1, &set);
	pthread_setaffinity_np(*(pthread_t *)victim, sizeof(set), &set);
	return NULL;
}

/* It falls asleep on CPU 0, and wakes on CPU 1. */
static void migrating(long sleep_ms)
{
	pthread_t self = pthread_self(), mover;

	pin(0);
	set_priority(1);
	check(!pthread_create(&mover, NULL, move_to_other_cpu, &self), "thread");
	become_victim();
	usleep(sleep_ms * 1000);
	pthread_join(mover, NULL);
}

/* One slow interval among many that are open at once. */
static void crowd(long stall_ms)
{
	become_victim();
	kutap_mark_begin("request", 1);
	usleep(stall_ms * 1000);
	for (uint64_t id = 2; id < 10000; id++) {
		kutap_mark_begin("request", id * 2654435761U % 1000003);
		if (id >= 502)
			kutap_mark_end("request", (id - 500) * 2654435761U % 1000003);
	}
	for (uint64_t id = 9500; id < 10000; id++)
		kutap_mark_end("request", id * 2654435761U % 1000003);
	kutap_mark_end("request", 1);
}

static void flood(long count)
{
	while (count--) {
		kutap_mark("timeout");
		usleep(20000);
	}
}

static int live_briefly(void *unused)
{
	prctl(PR_SET_NAME, "mayfly");
	return 0;
}

static void processes(long count)
{
	static char stack[65536] __attribute__((aligned(16)));

	while (count--) {
		pid_t child = clone(live_briefly, stack + sizeof(stack),
				    CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, NULL);

		check(child > 0 && waitpid(child, NULL, 0) == child, "clone");
	}
}

/* Calls, switches and short lives, with a numbered mark for each round, until it is killed. */
static void load(long unused)
{
	for (int64_t round = 0;; round++) {
		kutap_mark_number("round", round);
		for (int i = 0; i < 500; i++)
			getppid();
		processes(1);
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(long number);
	} workloads[] = {
		{ "requests", requests }, { "endless", endless },     { "migrating", migrating },
		{ "crowd", crowd },	  { "processes", processes }, { "flood", flood },
		{ "load", load },
	};

	for (size_t i = 0; argc > 1 && i < sizeof(workloads) / sizeof(*workloads); i++) {
		if (strcmp(argv[1], workloads[i].name) == 0) {
			workloads[i].run(argc > 2 ? strtol(argv[2], NULL, 10) : 0);
			return EXIT_SUCCESS;
		}
	}
	fprintf(stderr, "usage: stalls WORKLOAD [NUMBER]\n");
	return 2;
}
