/* SPDX-License-Identifier: MIT */
#include <stdio.h>

#include "command.h"
#include "explain/stalls.h"
#include "input.h"

#define DEFAULT_TOP 5
#define DEFAULT_TOP_INTERVALS 3

enum {
	KEY_MARK = FIRST_LONG_KEY,
	KEY_TOP,
	KEY_MIN_DELAY,
	KEY_ALL_PARTS,
	KEY_JSON
};

static int print_json(struct stall_printer *printer, struct kutap_explanation *explanation,
		      struct kutap_error *error)
{
	struct json *json = &printer->json;
	const struct kutap_stall *stall;
	int result = 0;

	kt_json_begin_object(json, NULL);
	kt_json_string(json, "summary", kutap_explanation_summary(explanation));
	kt_json_begin_array(json, "stalls");
	for (size_t i = 0; !stdout_failed() &&
			   (result = kutap_explanation_stall(explanation, i, &stall, error)) > 0;
	     i++)
		add_stall(printer, NULL, stall);
	kt_json_end_array(json);
	if (result >= 0 && (result = kutap_explanation_median(explanation, &stall, error)) > 0)
		add_stall(printer, "median", stall);
	kt_json_end_object(json);
	return result;
}

static int print_text(const struct stall_printer *printer, struct kutap_explanation *explanation,
		      struct kutap_error *error)
{
	const struct kutap_stall *stall, *median;
	int result = kutap_explanation_median(explanation, &median, error);
	bool summed_up = false;

	for (size_t i = 0; result >= 0 && !stdout_failed(); i++) {
		char lead[32];

		result = kutap_explanation_stall(explanation, i, &stall, error);
		if (!summed_up && (result <= 0 || stall->kind != KUTAP_STALL_FIRING)) {
			printf("%s%s\n", i ? "\n" : "", kutap_explanation_summary(explanation));
			summed_up = true;
		}
		if (result <= 0)
			break;
		if (median && median->start_ns == stall->start_ns &&
		    median->dur_ns == stall->dur_ns)
			median = NULL;
		snprintf(lead, sizeof(lead), "%s%zu. ", summed_up ? "\n" : "", i + 1);
		print_stall(printer, lead, stall);
	}
	if (result >= 0 && median)
		print_stall(printer, "\nThe median: ", median);
	return result;
}

static int run_explain(struct arguments *arguments)
{
	struct input input;
	struct kutap_explanation_options options = { sizeof(options), &input.selection };
	struct kutap_explanation *explanation;
	struct stall_printer printer = { 0 };
	struct kutap_error error;
	bool as_json = false;
	int key, status, result;

	while ((key = next_option(arguments))) {
		if (key == KEY_MARK)
			options.label = arguments->value;
		else if (key == KEY_TOP)
			options.max_stalls = option_number(arguments, 1, UINT32_MAX);
		else if (key == KEY_MIN_DELAY)
			options.min_delay_ns = option_duration_ns(arguments) ?: 1;
		else if (key == KEY_ALL_PARTS)
			printer.all_parts = true;
		else
			as_json = true;
	}
	if (options.min_delay_ns &&
	    (options.label || selectors_name_threads(&arguments->selectors)))
		return misuse("--min-delay is for finding stalls, so it does not go with --mark or "
			      "with selected threads");
	if (!options.max_stalls && !as_json)
		options.max_stalls = options.label ? DEFAULT_TOP_INTERVALS : DEFAULT_TOP;
	printer.path = only_operand(arguments, "the trace file");
	status = input_open(&input, printer.path, &arguments->selectors);
	if (status)
		return status;
	printer.trace = input.trace;
	result = kutap_explanation_open(input.trace, &options, &explanation, &error);
	if (!result)
		result = as_json ? print_json(&printer, explanation, &error)
				 : print_text(&printer, explanation, &error);
	if (result < 0)
		status = fail("%s: %s", input.name, error.message);
	kutap_explanation_close(explanation);
	input_close(&input);
	return status;
}

static const struct command_option explain_options[] = {
	{ "mark", KEY_MARK, "LABEL",
	  "Explain the slowest intervals with this label, or requests of this RPC method" },
	{ "top", KEY_TOP, "N",
	  "This many stalls (default: 5, or 3 intervals; with --json, 10 that are found, or every "
	  "thread or interval)" },
	{ "min-delay", KEY_MIN_DELAY, "TIME",
	  "Find stalls with at least this much delay (default: 10ms)" },
	{ "all-parts", KEY_ALL_PARTS, NULL, "List even the smallest parts of each stall" },
	{ "json", KEY_JSON, NULL, "Print one object, with times in nanoseconds" },
	{ 0 },
};

static const struct command_example explain_examples[] = {
	{ "kutap explain trace.kutap", "The worst stalls on the machine, and their causes." },
	{ "kutap explain trace.kutap --tid 4312 --from 14:03:07.1 --to 14:03:07.3",
	  "What one thread did, and waited for, while a request was slow." },
	{ "kutap explain trace.kutap --mark checkout",
	  "The slowest of the intervals that a program marked, beside the median one." },
	{ 0 },
};

const struct command explain_command = {
	.name = "explain",
	.summary = "Say why a thread was slow",
	.usage = "[OPTION]... FILE",
	.description =
		"Splits a thread's time into parts that add up, names who or what is behind each, and "
		"follows wakeups back to the root cause. With no threads selected and no --mark, finds "
		"the worst stalls by itself, beginning with whatever fired a trigger. Each ends with "
		"the command that draws it. FILE may be - for standard input.",
	.options = explain_options,
	.examples = explain_examples,
	.selects = true,
	.run = run_explain,
};
