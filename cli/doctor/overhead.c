// SPDX-License-Identifier: MIT
/* Times three operations on one CPU, with a recording switched on and off in turn. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../record/record.h"
#include "doctor.h"

/* Traced and untraced rounds alternate, so that a drift in frequency or load affects both alike. */
#define ROUNDS 3
#define BATCHES_A_ROUND 15
#define BATCH_NS 2000000
#define STEP 64 /* operations between two reads of the clock */

struct bench {
	int to_echo[2], from_echo[2];
	pid_t echo;
	char *pages;
	size_t page_bytes;
};

/* Each of these does STEP operations, and returns their time or -1. */
static int64_t time_syscalls(const struct bench *bench)
{
	int64_t start_ns = kt_monotonic_ns();

	for (int i = 0; i < STEP; i++)
		syscall(SYS_getppid);
	return kt_monotonic_ns() - start_ns;
}

static int64_t time_round_trips(const struct bench *bench)
{
	int64_t start_ns = kt_monotonic_ns();
	char byte = 0;

	for (int i = 0; i < STEP; i++)
		if (write(bench->to_echo[1], &byte, 1) != 1 ||
		    read(bench->from_echo[0], &byte, 1) != 1)
			return -1;
	return kt_monotonic_ns() - start_ns;
}

static int64_t time_faults(const struct bench *bench)
{
	int64_t start_ns;

	if (madvise(bench->pages, STEP * bench->page_bytes, MADV_DONTNEED))
		return -1;
	start_ns = kt_monotonic_ns();
	for (int i = 0; i < STEP; i++)
		(void)*(volatile char *)(bench->pages + i * bench->page_bytes);
	return kt_monotonic_ns() - start_ns;
}

static const struct operation {
	const char *key;
	const char *title;
	int64_t (*time)(const struct bench *bench);
} operations[] = {
	{ "syscall", "System call (getppid)", time_syscalls },
	{ "pipe_round_trip", "Pipe round trip", time_round_trips },
	{ "fault", "Page fault (zero page)", time_faults },
};

#define SAMPLES ((size_t)ROUNDS * BATCHES_A_ROUND)

/* Nanoseconds for one operation, by batch. */
struct samples {
	double untraced[SAMPLES], traced[SAMPLES];
};

static _Noreturn void echo(const struct bench *bench)
{
	char byte;

	close(bench->to_echo[1]);
	while (read(bench->to_echo[0], &byte, 1) == 1 && write(bench->from_echo[1], &byte, 1) == 1)
		;
	_exit(STATUS_OK);
}

/* The echo process shares this CPU, so a round trip is two switches, not two wakes from idle. */
static bool bench_open(struct bench *bench)
{
	int cpu = sched_getcpu();
	cpu_set_t *here = cpu < 0 ? NULL : CPU_ALLOC(cpu + 1);
	bool pinned = false;

	if (here) {
		CPU_ZERO_S(CPU_ALLOC_SIZE(cpu + 1), here);
		CPU_SET_S(cpu, CPU_ALLOC_SIZE(cpu + 1), here);
		pinned = !sched_setaffinity(0, CPU_ALLOC_SIZE(cpu + 1), here);
	}
	CPU_FREE(here);
	/* Whether a wakeup preempts decides what a round trip does, and tracing can tip that. */
	pinned = pinned && !sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
	bench->page_bytes = sysconf(_SC_PAGESIZE);
	bench->pages =
		mmap(NULL, STEP * bench->page_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (!pinned || bench->pages == MAP_FAILED || pipe2(bench->to_echo, O_CLOEXEC) ||
	    pipe2(bench->from_echo, O_CLOEXEC))
		return false;
	bench->echo = fork();
	if (!bench->echo)
		echo(bench);
	close(bench->from_echo[1]);
	return bench->echo > 0;
}

static void bench_close(const struct bench *bench)
{
	close(bench->to_echo[1]);
	waitpid(bench->echo, NULL, 0);
}

static int run_round(const struct bench *bench, struct samples *samples, int index, bool traced)
{
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		double *each_ns = traced ? samples[i].traced : samples[i].untraced;

		for (int batch = 0; batch < BATCHES_A_ROUND; batch++) {
			int64_t total_ns = 0, count = 0;

			for (; total_ns < BATCH_NS; count += STEP) {
				int64_t step_ns = operations[i].time(bench);

				if (step_ns < 0)
					return fail("cannot measure: %s", strerror(errno));
				total_ns += step_ns;
			}
			each_ns[index * BATCHES_A_ROUND + batch] = (double)total_ns / (double)count;
		}
	}
	return STATUS_OK;
}

static int run_rounds(const struct bench *bench, struct kutap_recorder *recorder,
		      struct samples *samples)
{
	struct kutap_error error;

	for (int index = 0; index < ROUNDS; index++) {
		if (run_round(bench, samples, index, false))
			return STATUS_FAILURE;
		if (kutap_recorder_start(recorder, &error))
			return fail_with(&error);
		if (run_round(bench, samples, index, true))
			return STATUS_FAILURE;
		if (kutap_recorder_stop(recorder, &error))
			return fail_with(&error);
	}
	return STATUS_OK;
}

static int compare_times(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

/* To a tenth of a nanosecond. */
static double median_ns(double each_ns[SAMPLES])
{
	qsort(each_ns, SAMPLES, sizeof(*each_ns), compare_times);
	return round(each_ns[SAMPLES / 2] * 10) / 10;
}

/* What one set of hooks costs. */
struct result {
	uint32_t source;
	bool records_calls;
	struct {
		double untraced_ns, traced_ns, added_ns;
	} rows[ARRAY_SIZE(operations)];
};

/* Closes the recorder. */
static int measure(const struct bench *bench, struct kutap_recorder *recorder,
		   struct result *result)
{
	struct samples samples[ARRAY_SIZE(operations)];
	int status = run_rounds(bench, recorder, samples);

	result->source = kutap_recorder_status(recorder)->source;
	result->records_calls = is_listed(kutap_recorder_status(recorder)->hooks, "syscall");
	for (size_t i = 0; i < ARRAY_SIZE(operations) && !status; i++) {
		double untraced = median_ns(samples[i].untraced);
		double traced = median_ns(samples[i].traced);

		result->rows[i].untraced_ns = untraced;
		result->rows[i].traced_ns = traced;
		result->rows[i].added_ns = round((traced - untraced) * 10) / 10;
	}
	kutap_recorder_close(recorder);
	return status;
}

static void add_json_rows(struct json *json, const struct result *result)
{
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		kt_json_begin_object(json, operations[i].key);
		kt_json_double(json, "untraced_ns", result->rows[i].untraced_ns);
		kt_json_double(json, "traced_ns", result->rows[i].traced_ns);
		kt_json_double(json, "added_ns", result->rows[i].added_ns);
		kt_json_end_object(json);
	}
}

static void print_json(const struct result *full, const struct result *light)
{
	struct json json = { 0 };

	kt_json_begin_object(&json, NULL);
	kt_json_string(&json, "source", kutap_source_name(full->source));
	add_json_rows(&json, full);
	kt_json_begin_object(&json, "light");
	kt_json_bool(&json, "records_syscalls", light->records_calls);
	add_json_rows(&json, light);
	kt_json_end_object(&json);
	kt_json_end_object(&json);
}

static void print_table(const struct result *full, const struct result *light)
{
	printf("%-22s %13s %13s %13s %13s\n", "Operation", "Untraced", "Traced", "Added",
	       "With --light");
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
		printf("%-22s %10.1f ns %10.1f ns %10.1f ns %10.1f ns\n", operations[i].title,
		       full->rows[i].untraced_ns, full->rows[i].traced_ns, full->rows[i].added_ns,
		       light->rows[i].added_ns);
	printf("\nSource: %s, with no file. Medians of %zu batches.\n"
	       "The last two columns are what the default hooks add, and what --light adds.\n",
	       kutap_source_name(full->source), SAMPLES);
	if (light->records_calls)
		puts("Here --light has to record every system call; 'kutap doctor' says why.");
}

static int measure_both(const struct bench *bench, uint32_t source, bool as_json)
{
	struct kutap_recorder_options options = {
		.size = sizeof(options),
		.source = source,
		.flags = KUTAP_RECORDER_SNAPSHOTS,
	};
	struct kutap_recorder *recorder;
	struct result full, light;
	struct kutap_error error;
	int status = open_recorder(&options, &recorder) ?: measure(bench, recorder, &full);

	if (status)
		return status;
	options.source = full.source;
	options.flags |= KUTAP_RECORDER_LIGHT;
	if (kutap_recorder_open(&options, &recorder, &error))
		return fail_with(&error);
	status = measure(bench, recorder, &light);
	if (!status)
		(as_json ? print_json : print_table)(&full, &light);
	return status;
}

int measure_overhead(uint32_t source, bool as_json)
{
	struct kutap_module_info module = { .size = sizeof(module) };
	struct bench bench;
	int status;

	if (!kutap_module_probe(&module, NULL) && module.recordings)
		warning("another recording is running, and its cost counts as untraced time");
	/* First, so that the echo process does not inherit the recording. */
	if (!bench_open(&bench))
		return fail("cannot measure: %s", strerror(errno));
	status = measure_both(&bench, source, as_json);
	bench_close(&bench);
	return status;
}
