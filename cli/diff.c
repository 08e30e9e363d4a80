// SPDX-License-Identifier: MIT
#include <math.h>
#include <string.h>

#include "command.h"
#include "diff/print.h"
#include "report_file.h"

#define STATUS_REGRESSION 3

enum {
	KEY_CHECK = FIRST_LONG_KEY,
	KEY_MIN_CHANGE,
	KEY_MARK,
	KEY_ALL,
	KEY_FORMAT,
	KEY_TITLE,
	KEY_THEME,
};

struct job {
	struct kutap_diff_options options;
	struct kutap_diff_report_options report_options;
	struct report_file file;
	const char *report_option; /* the name of one that was given and needs --output */
	bool checks;
	bool all;
};

/* A bare number could be a percentage, a share or seconds. */
static void take_min_change(struct kutap_diff_options *options, const struct arguments *arguments)
{
	const char *text = arguments->value;
	char *unit;
	double number = strtod(text, &unit);
	bool is_zero = unit != text && number == 0;
	int64_t dur_ns;

	if (unit == text || !isfinite(number) || number < 0 || (!*unit && !is_zero))
		exit_misuse(
			"--min-change takes a percentage or a time, such as 25%% or 500us, not '%s'",
			text);
	dur_ns = strcmp(unit, "%") ? option_duration_ns(arguments) : 0;
	if (strcmp(unit, "%") == 0)
		options->min_change = MAX(options->min_change, number / 100);
	else
		options->min_change_ns = MAX(options->min_change_ns, dur_ns);
	/* To the library, two zeros mean its default. */
	if (is_zero)
		options->min_change_ns = options->min_change_ns ?: 1;
}

static void take_option(struct job *job, const struct arguments *arguments, int key)
{
	switch (key) {
	case KEY_CHECK:
		job->checks = true;
		return;
	case KEY_MIN_CHANGE:
		take_min_change(&job->options, arguments);
		return;
	case KEY_MARK:
		job->options.label = arguments->value;
		return;
	case KEY_ALL:
		job->all = true;
		return;
	case 'o':
		job->file.path = arguments->value;
		return;
	case KEY_FORMAT:
		job->file.format = (int)option_choice(arguments, report_formats);
		break;
	case KEY_TITLE:
		job->report_options.title = arguments->value;
		break;
	case KEY_THEME:
		job->report_options.theme = option_choice(arguments, theme_names);
		break;
	}
	job->report_option = arguments->option;
}

static int check_job(struct job *job, const struct arguments *arguments)
{
	const char **paths = job->file.input_paths;

	if (arguments->operand_count < 2)
		return misuse("missing %s, as in 'kutap diff before.kutap after.kutap'",
			      arguments->operand_count ? "the second trace" : "two traces");
	if (arguments->operand_count > 2)
		return misuse("two traces are compared, so '%s' is one too many",
			      arguments->operands[2]);
	paths[0] = arguments->operands[0];
	paths[1] = arguments->operands[1];
	if (strcmp(paths[0], "-") == 0 && strcmp(paths[1], "-") == 0)
		return misuse("only one of the traces can be standard input");
	if (job->options.label && arguments->selectors.ports.count)
		return misuse("--mark chooses intervals, so it does not go with --port");
	if (!job->file.path)
		return job->report_option
			       ? misuse("--%s is for a report; name one, as in -o diff.html",
					job->report_option)
			       : STATUS_OK;
	if (arguments->as_json && output_is_stdout(job->file.path))
		return misuse("the report and --json cannot both go to standard output");
	return report_file_prepare(&job->file);
}

static int write_report(struct job *job, const struct kutap_diff *diff)
{
	const char **paths = job->file.input_paths;
	struct kutap_error error;

	/* Without their folders, which would mean nothing to the report's readers. */
	job->report_options.before_name = strcmp(paths[0], "-") == 0 ? NULL : basename(paths[0]);
	job->report_options.after_name = strcmp(paths[1], "-") == 0 ? NULL : basename(paths[1]);
	if (drawing.diff_report_open(diff, &job->report_options, &job->file.report, &error))
		return fail_with(&error);
	return report_file_write(&job->file);
}

static int show(struct job *job, const struct kutap_diff *diff, bool as_json)
{
	if (as_json)
		print_diff_json(diff, job->file.input_paths);
	else if (!job->file.path || !output_is_stdout(job->file.path))
		print_diff_text(diff, job->file.input_paths, job->all);
	if (job->file.path && write_report(job, diff))
		return STATUS_FAILURE;
	if (job->checks && !kt_diff_has_verdict(diff))
		warning("--check passes only because no latency could be compared");
	return job->checks && has_regression(diff) ? STATUS_REGRESSION : STATUS_OK;
}

static int run_diff(struct arguments *arguments)
{
	struct job job = { .options.size = sizeof(job.options),
			   .report_options.size = sizeof(job.report_options),
			   .file.format = -1 };
	struct kutap_error error;
	struct input inputs[2];
	struct kutap_diff *diff;
	int key, status;

	while ((key = next_option(arguments)))
		take_option(&job, arguments, key);
	arguments->selectors.keeps_ports = true;
	status = check_job(&job, arguments)
			 ?: input_open_all(inputs, job.file.input_paths, 2, &arguments->selectors);
	if (status)
		return status;
	job.options.before_selection = &inputs[0].selection;
	job.options.after_selection = &inputs[1].selection;
	if (kutap_diff_open(inputs[0].trace, inputs[1].trace, &job.options, &diff, &error))
		status = fail_with(&error);
	else
		status = show(&job, diff, arguments->as_json);
	kutap_diff_close(diff);
	input_close(&inputs[0]);
	input_close(&inputs[1]);
	return status;
}

static const struct command_option options[] = {
	{ "check", KEY_CHECK, NULL, "Exit with status 3 if a service or label is slower" },
	{ "min-change", KEY_MIN_CHANGE, "AMOUNT",
	  "Count a change only if it exceeds the noise by this much, such as 25% or 500us; give it "
	  "twice to ask for both (default: 10%)" },
	{ "mark", KEY_MARK, "LABEL", "Compare only the intervals with this label or RPC method" },
	{ "all", KEY_ALL, NULL, "List every service, cause and detail, and the machine" },
	{ "json", KEY_JSON, NULL, "Print one object, with times in nanoseconds" },
	{ "output", 'o', "OUT",
	  "Also write a report with differential flame graphs: an .html or .pdf file, or a folder "
	  "of Markdown and PNGs" },
	{ "format", KEY_FORMAT, "FORMAT", "html, pdf or markdown, whatever OUT is called" },
	{ "title", KEY_TITLE, "TEXT", "Put this at the top of the report" },
	{ "theme", KEY_THEME, "THEME", "light (the default) or dark" },
	{ 0 },
};

static const struct command_example examples[] = {
	{ "kutap diff yesterday.kutap today.kutap", "See which services got slower, and why" },
	{ "kutap diff main.kutap branch.kutap --check --min-change 20%",
	  "Fail a build that makes anything a fifth slower" },
	{ "kutap diff old.kutap new.kutap --port 5432 -o diff.html",
	  "Write a report on one service, with the code that changed" },
	{ 0 },
};

const struct command diff_command = {
	.name = "diff",
	.summary = "Say what changed between two traces",
	.usage = "[OPTION]... BEFORE AFTER",
	.description =
		"Compares the latency of each service and marked label, and splits the change of its "
		"mean into causes that add up, with the culprits, resources and code that are new. "
		"Times are for one request, so the traces may differ in length and load. It says when "
		"a difference is within noise, or the sample too small. Selectors apply to both "
		"traces, and either may be - for standard input.",
	.options = options,
	.examples = examples,
	.selects = true,
	.takes_ports = true,
	.run = run_diff,
};
