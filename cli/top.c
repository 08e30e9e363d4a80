// SPDX-License-Identifier: MIT
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "record/record.h"
#include "top/top.h"

#define MIN_INTERVAL_NS (10 * NS_PER_MS)
#define MIN_LIVE_INTERVAL_NS (100 * NS_PER_MS)
#define MAX_LIVE_INTERVAL_NS (60 * NS_PER_S)
#define PRINTED_COLUMNS 120

enum {
	KEY_ONCE = FIRST_LONG_KEY,
	KEY_BY,
	KEY_SORT,
	KEY_FILTER,
	KEY_SOURCE,
	KEY_BUFFER,
	KEY_STACKS,
	KEY_LIGHT,
};

struct job {
	struct source source;
	struct view view;
	struct kutap_recorder_options recording;
	const char *live_option; /* the last that was given */
	bool once;
};

/* Spaces are held back until the next text, so that no line ends in them. */
struct printer {
	struct canvas canvas; /* first, so that the pointers convert */
	int row;
	int spaces;
};

static void print_run(struct canvas *canvas, int row, int column, const char *text, size_t bytes)
{
	struct printer *printer = (struct printer *)canvas;
	size_t visible = bytes;

	for (; printer->row < row; printer->row++, printer->spaces = 0)
		putchar('\n');
	while (visible && text[visible - 1] == ' ')
		visible--;
	if (visible) {
		printf("%*s%.*s", printer->spaces, "", (int)visible, text);
		printer->spaces = 0;
	}
	printer->spaces += (int)(bytes - visible);
}

static void print_screen(const struct rows *rows, const struct view *view, bool is_first)
{
	struct printer printer = { { print_run, page_columns(PRINTED_COLUMNS), INT_MAX } };

	if (!is_first)
		putchar('\n');
	draw_screen(&printer.canvas, rows, view, NO_ROW, "");
	putchar('\n');
}

static int print_intervals(struct job *job, bool as_json)
{
	struct source *source = &job->source;
	struct rows rows = { 0 };
	uint64_t count = 0;

	while (!source->has_ended && !(job->once && count) && !stdout_failed()) {
		struct kutap_summary *summary = source_next(source);

		if (!summary) {
			if (!source->has_ended)
				poll(&(struct pollfd){ source_fd(source), POLLIN }, 1, -1);
			continue;
		}
		rows_make(&rows, summary, &job->view);
		if (as_json)
			print_summary_json(&rows, job->view.grouping);
		else
			print_screen(&rows, &job->view, !count);
		count++;
		fflush(stdout);
		kutap_summary_free(summary);
	}
	rows_free(&rows);
	if (!count && !source->failure.code)
		note("the trace holds no time");
	return STATUS_OK;
}

static void take_live_option(struct job *job, const struct arguments *arguments, int key)
{
	job->live_option = arguments->option;
	switch (key) {
	case 'd':
		job->source.duration_ns = option_duration_ns(arguments);
		if (job->source.duration_ns <= 0)
			exit_misuse("--duration must be above zero");
		break;
	case 'o':
		job->source.snapshot_path = arguments->value;
		break;
	case KEY_SOURCE:
		job->recording.source = option_source(arguments);
		break;
	case KEY_BUFFER:
		/* 0 would mean the default. */
		job->recording.buffer_bytes = option_bytes(arguments) ?: 1;
		break;
	case KEY_LIGHT:
		job->recording.flags |= KUTAP_RECORDER_LIGHT;
		break;
	case KEY_STACKS:
		job->recording.with_hooks = "stack";
		job->recording.without_hooks = NULL;
		break;
	}
}

static void take_option(struct job *job, const struct arguments *arguments, int key)
{
	switch (key) {
	case 'i':
		job->source.options.interval_ns = option_duration_ns(arguments);
		if (job->source.options.interval_ns < MIN_INTERVAL_NS)
			exit_misuse("--interval must be at least 10ms");
		break;
	case KEY_ONCE:
		job->once = true;
		break;
	case KEY_BY:
		job->view.grouping = option_choice(arguments, grouping_names);
		break;
	case KEY_SORT:
		job->view.order = option_choice(arguments, order_names);
		break;
	case KEY_FILTER:
		if (snprintf(job->view.filter, FILTER_BYTES, "%s", arguments->value) >=
		    FILTER_BYTES)
			exit_misuse("--filter takes at most %d bytes", FILTER_BYTES - 1);
		break;
	default:
		take_live_option(job, arguments, key);
	}
}

static int open_source(struct job *job, struct arguments *arguments)
{
	struct source *source = &job->source;
	bool as_one_interval = job->once && !source->options.interval_ns;

	source->options.interval_ns = source->options.interval_ns ?: NS_PER_S;
	if (arguments->operand_count && job->live_option)
		return misuse("--%s is for watching this machine, so it does not go with a file",
			      job->live_option);
	if (arguments->operand_count)
		return source_open_file(source, arguments, as_one_interval);
	if (arguments->selectors.from || arguments->selectors.to)
		return misuse(
			"--from and --to are for playing a file: name one, or give --duration");
	if (source->options.interval_ns < MIN_LIVE_INTERVAL_NS ||
	    source->options.interval_ns > MAX_LIVE_INTERVAL_NS)
		return misuse("without a file, --interval must be between 100ms and a minute");
	return source_open_live(source, &job->recording, &arguments->selectors);
}

static int run_top(struct arguments *arguments)
{
	struct job job = {
		.source.options.size = sizeof(job.source.options),
		.source.snapshot_path = "top.kutap",
		.recording.size = sizeof(job.recording),
		.recording.flags = KUTAP_RECORDER_SNAPSHOTS | KUTAP_RECORDER_NO_OWN_STACKS,
		.recording.without_hooks = "stack",
	};
	bool is_interactive = false;
	int key, status;

	while ((key = next_option(arguments)))
		take_option(&job, arguments, key);
	canvas_set_locale();
#ifdef HAVE_NCURSES
	is_interactive = !job.once && !arguments->as_json && isatty(STDOUT_FILENO);
#else
	if (!job.once && !arguments->as_json && isatty(STDOUT_FILENO))
		note("this kutap was built without ncurses, so each screen is printed");
#endif
	job.source.options.describe = is_interactive ? describe_breakdown : NULL;
	status = open_source(&job, arguments) ?: NO_TERMINAL;
#ifdef HAVE_NCURSES
	if (status == NO_TERMINAL && is_interactive) {
		status = run_in_terminal(&job.source, &job.view);
		if (status == NO_TERMINAL)
			note("this terminal cannot be drawn on, so each screen is printed; check TERM");
	}
#endif
	if (status == NO_TERMINAL)
		status = print_intervals(&job, arguments->as_json);
	return source_close(&job.source) ?: status;
}

static const struct command_option top_options[] = {
	{ "interval", 'i', "TIME", "Sum up this much time on each screen (default: 1s)" },
	{ "once", KEY_ONCE, NULL,
	  "Print one screen and end; of a file, all of it unless --interval is given" },
	{ "json", KEY_JSON, NULL, "Print a line of JSON for each interval" },
	{ "by", KEY_BY, "GROUP",
	  "Name victims and culprits by process (the default), container or pod" },
	{ "sort", KEY_SORT, "ORDER", "delay (the default), rate, median, p99 or name" },
	{ "filter", KEY_FILTER, "TEXT", "Show only the rows with this in one of their names" },
	{ "duration", 'd', "TIME", "Stop watching after this long" },
	{ "output", 'o', "FILE", "Number the saved snapshots after this (default: top.kutap)" },
	{ "stacks", KEY_STACKS, NULL, "Take call stacks for those snapshots, which costs more" },
	{ "light", KEY_LIGHT, NULL, "Use the hooks of 'kutap record --light', which cost less" },
	{ "buffer", KEY_BUFFER, "SIZE",
	  "The ring of each CPU, which is how far back a snapshot reaches (default: 64M; all at "
	  "most 2% of RAM)" },
	{ "source", KEY_SOURCE, "NAME",
	  "module, tracefs, or auto for the module where it can be had (default: auto)" },
	{ 0 },
};

static const struct command_example top_examples[] = {
	{ "sudo kutap top", "What is slowing this machine's services now; ? lists the keys." },
	{ "sudo kutap top --once -i 5s --by pod", "Which pod delayed which, in five seconds." },
	{ "sudo kutap top --json -d 1m >minute.jsonl", "A line for each second of a minute." },
	{ "kutap top trace.kutap -i 250ms", "Play a trace, a quarter of a second at a time." },
	{ 0 },
};

const struct command top_command = {
	.name = "top",
	.summary = "Show who is delaying whom, live",
	.usage = "[OPTION]... [FILE]",
	.description =
		"Shows each service's rate, median, p99 and main cause of delay, the delays by "
		"victim and culprit, and the CPUs. Without a FILE it watches this machine, which "
		"needs root; it makes a recording of its own, beside any flight recorder's. With a "
		"FILE it plays that. Where standard output is no terminal, it prints each screen.",
	.options = top_options,
	.examples = top_examples,
	.selects = true,
	.takes_ports = true,
	.run = run_top,
};
