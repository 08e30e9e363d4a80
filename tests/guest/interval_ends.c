// SPDX-License-Identifier: MIT
/* Workloads whose intervals are ended by another thread than began them, or by none. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include <kutap/mark.h>

#define NESTED_THREADS 40
#define TRIES 100

static void in_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, run, argument) || pthread_join(thread, NULL))
		abort();
}

static void *open_two(void *unused)
{
	prctl(PR_SET_NAME, "opener");
	kutap_mark_begin("handed", 7);
	kutap_mark_begin("kept", 7);
	return NULL;
}

static void *open_job(void *tid)
{
	*(pid_t *)tid = gettid();
	kutap_mark_begin("job", 0);
	return NULL;
}

/* Ends all but one, and prints the thread that began first. */
static void nested(void)
{
	pid_t tids[NESTED_THREADS];

	for (int i = 0; i < NESTED_THREADS; i++)
		in_thread(open_job, &tids[i]);
	for (int i = 1; i < NESTED_THREADS; i++)
		kutap_mark_end("job", 0);
	printf("%d\n", tids[0]);
}

static long long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* The least of several tries, so as to leave interrupts out. */
static long long unmatched_end_ns(const char *label)
{
	long long least_ns = LLONG_MAX;

	for (int i = 0; i < TRIES; i++) {
		long long start_ns = now_ns(), took_ns;

		kutap_mark_end(label, 0);
		took_ns = now_ns() - start_ns;
		least_ns = MIN(least_ns, took_ns);
	}
	return least_ns;
}

int main(int argc, char **argv)
{
	const char *workload = argc == 2 ? argv[1] : "";

	if (strcmp(workload, "handover") == 0) {
		in_thread(open_two, NULL);
		kutap_mark_end("handed", 7);
	} else if (strcmp(workload, "nested") == 0) {
		nested();
	} else if (strcmp(workload, "unmatched") == 0) {
		printf("%lld %lld\n", unmatched_end_ns("cob"), unmatched_end_ns("job"));
	} else {
		fprintf(stderr, "usage: interval_ends handover|nested|unmatched\n");
		return 2;
	}
	return EXIT_SUCCESS;
}
