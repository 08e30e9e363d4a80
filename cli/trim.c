/* SPDX-License-Identifier: MIT */
#include <string.h>
#include <unistd.h>

#include <kutap/export.h>

#include "command.h"
#include "output.h"

enum {
	KEY_FROM_MARK = FIRST_LONG_KEY,
	KEY_TO_MARK,
	KEY_REDACT
};

static int write_trimmed(const struct input *input, struct kutap_trim_options *options,
			 const char *path)
{
	struct kutap_trim_result result = { .size = sizeof(result) };
	struct kutap_error error;
	struct output output;
	int err;

	if (output_open(&output, path, PRIVATE_FILE_MODE))
		return STATUS_FAILURE;
	options->selection = &input->selection;
	err = kutap_trace_trim(input->trace, options, output.fd, &result, &error);
	if (output_finish(&output, err, &error))
		return STATUS_FAILURE;
	note("wrote %s to %s: %s, from %s into the trace", BYTES_TEXT(result.bytes), output.name,
	     DURATION_TEXT(result.to_ns - result.from_ns), DURATION_TEXT(result.from_ns));
	return STATUS_OK;
}

static int run_trim(struct arguments *arguments)
{
	struct kutap_trim_options options = { .size = sizeof(options) };
	const char *path = NULL, *source;
	int key;

	while ((key = next_option(arguments))) {
		if (key == 'o')
			path = arguments->value;
		else if (key == KEY_FROM_MARK)
			options.from_mark = arguments->value;
		else if (key == KEY_TO_MARK)
			options.to_mark = arguments->value;
		else
			options.flags |= KUTAP_TRIM_REDACT;
	}
	source = only_operand(arguments, "the trace file");
	if (selectors_name_threads(&arguments->selectors) && !options.from_mark && !options.to_mark)
		return misuse("trim keeps every thread, since the others explain a thread's waits; "
			      "select by time, mark or CPU");
	return output_check_copy(path, source)
		       ?: write_trimmed(input_open(arguments), &options, path);
}

static const struct command_option trim_options[] = {
	{ "output", 'o', "FILE", "Write here, or with - to standard output" },
	{ "from-mark", KEY_FROM_MARK, "LABEL", "Start at the first mark with this label" },
	{ "to-mark", KEY_TO_MARK, "LABEL", "End with the next mark with this label" },
	{ "redact", KEY_REDACT, NULL,
	  "Remove names, labels, arguments, addresses and extra tracepoints" },
	{ 0 },
};

static const struct command_example trim_examples[] = {
	{ "kutap trim trace.kutap --from 14:03:07 --to 14:03:08 -o stall.kutap",
	  "Keep the second that matters." },
	{ "kutap trim trace.kutap --from-mark checkout --to-mark /checkout -o one.kutap",
	  "Keep the first marked interval." },
	{ "kutap trim trace.kutap --redact -o share.kutap", "Make a copy to share." },
	{ 0 },
};

const struct command trim_command = {
	.name = "trim",
	.summary = "Copy part of a trace to a smaller file, or redact it for sharing",
	.usage = "[OPTION]... FILE -o OUT",
	.description =
		"Writes a compressed .kutap file with the window's spans and the trace's problems. Its "
		"times count from the window's start. Every thread on the selected CPUs is kept. "
		"The options that select threads only say whose marks to look for. FILE may be - "
		"for standard input. To trim in place, give FILE itself as OUT.",
	.options = trim_options,
	.examples = trim_examples,
	.selects = true,
	.run = run_trim,
};
