/* SPDX-License-Identifier: MIT */
#include <stdio.h>
#include <stdlib.h>

#include <kutap/replay.h>

#include "command.h"

#define DEFAULT_REPEAT 3
#define DEFAULT_TOP 5
#define MAX_REPEAT 100000
#define LABEL_COLUMNS 26
#define TIME_COLUMNS 12

#define TIME_TEXT(ns) ((ns) < 0 ? "unknown" : DURATION_TEXT(ns))
#define RATIO_TEXT(old_ns, new_ns) \
	((old_ns) > 0 && (new_ns) >= 0 ? PHRASE("%.2fx", (double)(new_ns) / (double)(old_ns)) : "-")

enum {
	KEY_REPEAT = FIRST_LONG_KEY,
	KEY_TOP,
};

struct request {
	uint64_t repeat;
	size_t top; /* 0 if not given */
	bool as_json;
};

static void print_row(const char *label, const char *first, const char *second, const char *third)
{
	print_left(label, LABEL_COLUMNS);
	print_right(first, TIME_COLUMNS);
	print_right(second, TIME_COLUMNS);
	print_right(third, TIME_COLUMNS);
	putchar('\n');
}

static void print_times(const char *label, const struct kutap_replay_times *times)
{
	print_row(label, TIME_TEXT(times->run_ns), TIME_TEXT(times->cpu_ns),
		  TIME_TEXT(times->runqueue_ns));
	fflush(stdout);
}

static size_t count_threads(const struct kutap_replay *replay)
{
	size_t count = 0;

	while (kutap_replay_thread(replay, count))
		count++;
	return count;
}

static void print_plan(const struct kutap_replay *replay)
{
	const struct kutap_replay_figures *total = kutap_replay_total(replay);

	printf("Threads: %s. Wakeups between them: %s. Other sleeps: %s.\n\n",
	       COUNT_TEXT(count_threads(replay)), COUNT_TEXT(total->wakeups),
	       COUNT_TEXT(total->sleeps));
	print_row("", "RUN TIME", "ON CPU", "RUNQUEUE");
	print_times("recorded", &total->recorded);
}

static void print_results(const struct request *request, const struct kutap_replay *replay)
{
	const struct kutap_replay_figures *figures = kutap_replay_total(replay);

	if (request->repeat > 1)
		print_times("mean", &figures->mean);
	print_row("against the recording",
		  RATIO_TEXT(figures->recorded.run_ns, figures->mean.run_ns),
		  RATIO_TEXT(figures->recorded.cpu_ns, figures->mean.cpu_ns),
		  RATIO_TEXT(figures->recorded.runqueue_ns, figures->mean.runqueue_ns));
	putchar('\n');
	print_row("BUSIEST THREADS", "ON CPU", "RUNQUEUE", "IN REPLAY");
	for (size_t i = 0;
	     i < (request->top ?: DEFAULT_TOP) && (figures = kutap_replay_thread(replay, i)); i++)
		print_row(PHRASE("%s/%u", figures->thread->name, figures->thread->tid),
			  TIME_TEXT(figures->recorded.cpu_ns),
			  TIME_TEXT(figures->recorded.runqueue_ns),
			  TIME_TEXT(figures->mean.runqueue_ns));
}

static void add_times(struct json *json, const char *key, const struct kutap_replay_times *times)
{
	kt_json_begin_object(json, key);
	kt_json_int(json, "run_ns", times->run_ns);
	kt_json_int(json, "cpu_ns", times->cpu_ns);
	if (times->runqueue_ns < 0)
		kt_json_null(json, "runqueue_ns");
	else
		kt_json_int(json, "runqueue_ns", times->runqueue_ns);
	kt_json_end_object(json);
}

static void add_figures(struct json *json, const struct kutap_replay_figures *figures)
{
	kt_json_uint(json, "wakeups", figures->wakeups);
	kt_json_uint(json, "sleeps", figures->sleeps);
	add_times(json, "recorded", &figures->recorded);
	add_times(json, "replayed", &figures->mean);
}

static void print_json(const struct request *request, const struct kutap_replay *replay,
		       const struct kutap_replay_times *runs)
{
	const struct kutap_replay_figures *figures;
	struct json json = { 0 };

	kt_json_begin_object(&json, NULL);
	kt_json_uint(&json, "thread_count", count_threads(replay));
	add_figures(&json, kutap_replay_total(replay));
	kt_json_begin_array(&json, "runs");
	for (size_t i = 0; i < request->repeat; i++)
		add_times(&json, NULL, &runs[i]);
	kt_json_end_array(&json);
	kt_json_begin_array(&json, "threads");
	for (size_t i = 0;
	     i < (request->top ?: SIZE_MAX) && (figures = kutap_replay_thread(replay, i)); i++) {
		kt_json_begin_object(&json, NULL);
		kt_json_uint(&json, "tid", figures->thread->tid);
		kt_json_uint(&json, "pid", figures->thread->pid);
		kt_json_string(&json, "comm", figures->thread->name);
		add_figures(&json, figures);
		kt_json_end_object(&json);
	}
	kt_json_end_array(&json);
	kt_json_end_object(&json);
}

static int run_all(const struct request *request, struct kutap_replay *replay,
		   struct kutap_error *error)
{
	struct kutap_replay_times *runs = resize_array(NULL, request->repeat, sizeof(*runs));
	int err = 0;

	if (!request->as_json)
		print_plan(replay);
	for (size_t i = 0; i < request->repeat && !err && !stdout_failed(); i++) {
		err = kutap_replay_run(replay, error);
		runs[i] = kutap_replay_total(replay)->latest;
		if (!err && !request->as_json)
			print_times(PHRASE("run %zu", i + 1), &runs[i]);
	}
	if (!err && request->as_json)
		print_json(request, replay, runs);
	else if (!err)
		print_results(request, replay);
	free(runs);
	return err;
}

static int run_replay(struct arguments *arguments)
{
	const struct input *input = &arguments->input;
	struct kutap_replay_options options = { sizeof(options), &input->selection };
	struct request request = { .repeat = DEFAULT_REPEAT };
	struct kutap_replay *replay;
	struct kutap_error error;
	int key, status = STATUS_OK;

	while ((key = next_option(arguments))) {
		if (key == KEY_REPEAT)
			request.repeat = option_number(arguments, 1, MAX_REPEAT);
		else
			request.top = option_number(arguments, 1, UINT32_MAX);
	}
	request.as_json = arguments->as_json;
	input_open(arguments);
	if (kutap_replay_open(input->trace, &options, &replay, &error) ||
	    run_all(&request, replay, &error))
		status = fail("%s: %s", input->name, error.message);
	kutap_replay_close(replay);
	return status;
}

static const struct command_option replay_options[] = {
	{ "repeat", KEY_REPEAT, "N", "Run it this many times (default: 3)" },
	{ "top", KEY_TOP, "N",
	  "List this many of the busiest threads (default: 5; all with --json)" },
	{ "json", KEY_JSON, NULL, "Print one object, with times in nanoseconds" },
	{ 0 },
};

static const struct command_example replay_examples[] = {
	{ "kutap replay trace.kutap --cgroup /shop.slice --from 1s --to 3s",
	  "Two seconds of one service. Run it under taskset, chrt or a quota to try those." },
	{ 0 },
};

const struct command replay_command = {
	.name = "replay",
	.summary = "Act out a trace's running, sleeping and waking with real threads",
	.usage = "[OPTION]... FILE",
	.description =
		"Starts a thread for each recorded one, and compares their run time and their wait "
		"for a CPU with the recording's. The threads only spin, sleep and wake each other: no "
		"recorded system call is made. They use as much CPU time as the recorded ones did, so "
		"mind what else runs on this machine. FILE may be - for standard input.",
	.options = replay_options,
	.examples = replay_examples,
	.selects = true,
	.run = run_replay,
};
