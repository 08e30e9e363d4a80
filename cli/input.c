/* SPDX-License-Identifier: MIT */
#include "input.h"

#include <malloc.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "command.h"
#include "progress.h"

#define MAX_WARNINGS 10
#define MAX_DEFAULT_JOBS 8

const struct command_option reading_options[] = {
	{ "jobs", KEY_JOBS, "N", "Read with at most N threads (default: one per CPU, up to 8)" },
	{ 0 },
};

static uint32_t default_jobs(void)
{
	cpu_set_t cpus;

	/* It fails only on a machine with more CPUs than the set can hold. */
	if (sched_getaffinity(0, sizeof(cpus), &cpus))
		return MAX_DEFAULT_JOBS;
	return MIN(CPU_COUNT(&cpus), MAX_DEFAULT_JOBS);
}

static void tune_malloc(void)
{
	struct rlimit limit;

	/* glibc would raise this threshold, and large arrays would then leave holes as they grow. */
	mallopt(M_MMAP_THRESHOLD, 1 << 20);
	/* Each thread's own malloc arena would reserve 64 MiB of a limited address space. */
	if (!getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur != RLIM_INFINITY)
		mallopt(M_ARENA_MAX, 1);
}

static int open_one(struct input *input, const char *path, const struct selectors *selectors)
{
	bool from_stdin = strcmp(path, "-") == 0;
	struct kutap_read_options reading = {
		.size = sizeof(reading),
		.threads = selectors->jobs ?: default_jobs(),
		.on_progress = progress_begin(),
	};
	struct kutap_error error;

	*input = (struct input){ .name = from_stdin ? "standard input" : path };
	if (from_stdin && isatty(STDIN_FILENO))
		return misuse("standard input is a terminal; name a trace file, or pipe one in");
	if (from_stdin ? kutap_trace_open_fd(STDIN_FILENO, &input->trace, &error)
		       : kutap_trace_open(path, &input->trace, &error)) {
		if (!from_stdin && strstr(error.message, path))
			return fail_with(&error);
		return fail("%s: %s", input->name, error.message);
	}
	if (kutap_trace_set_read_options(input->trace, &reading, &error))
		return fail_with(&error);
	return selectors_resolve(selectors, input->trace, &input->selection);
}

int input_open_all(struct input *inputs, const char *const *paths, size_t count,
		   const struct selectors *selectors)
{
	int status = STATUS_OK;
	size_t opened;

	tune_malloc();
	for (opened = 0; opened < count && !status; opened++)
		status = open_one(&inputs[opened], paths[opened], selectors);
	status = status ?: report_unmatched(selectors, inputs, count)
?: resolve_ports(selectors, inputs, count);
	for (size_t i = 0; status && i < opened; i++)
		input_close(&inputs[i]);
	return status;
}

const struct input *input_open(struct arguments *arguments)
{
	const char *path = only_operand(arguments, "the trace file");
	int status;

	arguments->selectors.keeps_ports |= arguments->command->takes_ports;
	status = input_open_all(&arguments->input, &path, 1, &arguments->selectors);
	if (status)
		exit(status);
	return &arguments->input;
}

void input_close(struct input *input)
{
	const char *problem;
	size_t count;

	if (!input->trace)
		return;
	for (count = 0; (problem = kutap_trace_problem(input->trace, count)); count++)
		if (count < MAX_WARNINGS)
			warning("%s: %s", input->name, problem);
	if (count > MAX_WARNINGS)
		warning("%s: and %zu more problems, which 'kutap info' lists", input->name,
			count - MAX_WARNINGS);
	kutap_trace_close(input->trace);
	input->trace = NULL;
	free(input->port_tids.ids);
}
