// SPDX-License-Identifier: MIT
#include <string.h>

#include "command.h"
#include "report_file.h"

enum {
	KEY_FORMAT = FIRST_LONG_KEY,
	KEY_TITLE,
	KEY_THEME,
	KEY_TOP,
	KEY_MARK,
	KEY_MIN_DELAY,
};

struct job {
	struct kutap_report_options options;
	struct report_file file;
};

static void take_option(struct job *job, const struct arguments *arguments, int key)
{
	switch (key) {
	case 'o':
		job->file.path = arguments->value;
		break;
	case KEY_FORMAT:
		job->file.format = (int)option_choice(arguments, report_formats);
		break;
	case KEY_TITLE:
		job->options.title = arguments->value;
		break;
	case KEY_THEME:
		job->options.theme = option_choice(arguments, theme_names);
		break;
	case KEY_TOP:
		job->options.max_stalls = option_number(arguments, 1, 100);
		break;
	case KEY_MARK:
		job->options.label = arguments->value;
		break;
	case KEY_MIN_DELAY:
		job->options.min_delay_ns = option_duration_ns(arguments);
		break;
	}
}

static int run_report(struct arguments *arguments)
{
	struct job job = { .options.size = sizeof(job.options), .file.format = -1 };
	struct kutap_error error;
	const struct input *input;
	const char *input_path;
	int key, status;

	while ((key = next_option(arguments)))
		take_option(&job, arguments, key);
	input_path = job.file.input_paths[0] = only_operand(arguments, "the trace file");
	status = report_file_prepare(&job.file);
	if (status)
		return status;
	input = input_open(arguments);
	job.options.selection = &input->selection;
	/* Without its folder, which would mean nothing to the report's readers. */
	job.options.trace_name = strcmp(input_path, "-") == 0 ? NULL : basename(input_path);
	if (drawing.report_open(input->trace, &job.options, &job.file.report, &error))
		return fail_with(&error);
	return report_file_write(&job.file);
}

static const struct command_option options[] = {
	{ "output", 'o', "OUT", "Write an .html or .pdf file, or a folder of Markdown and PNGs" },
	{ "format", KEY_FORMAT, "FORMAT", "html, pdf or markdown, whatever OUT is called" },
	{ "title", KEY_TITLE, "TEXT", "Put this at the top" },
	{ "theme", KEY_THEME, "THEME", "light (the default) or dark" },
	{ "top", KEY_TOP, "COUNT", "Tell of up to this many stalls (default 5)" },
	{ "mark", KEY_MARK, "LABEL",
	  "Tell of the slowest intervals with this label or RPC method" },
	{ "min-delay", KEY_MIN_DELAY, "TIME",
	  "Count a delay this long as a stall (default: 10ms; more on a server)" },
	{ 0 },
};

static const struct command_example examples[] = {
	{ "kutap report trace.kutap -o report.html", "Make one file to attach to a ticket" },
	{ "kutap report trace.kutap --mark checkout -o slow-checkouts.pdf",
	  "Tell why the slowest requests were slow" },
	{ "kutap report trace.kutap --comm postgres -o incident/",
	  "Write report.md and its pictures, about one program" },
	{ 0 },
};

const struct command report_command = {
	.name = "report",
	.summary = "Sum up a trace for a ticket",
	.usage = "[OPTION]... FILE -o OUT",
	.description = "Gives an overview, the worst stalls in words and pictures, where the time "
		       "went, and what was lost or estimated. The stalls are those that "
		       "'kutap explain' finds with the same options. Like a trace, the report can "
		       "be read only by its owner.",
	.options = options,
	.examples = examples,
	.selects = true,
	.run = run_report,
};
