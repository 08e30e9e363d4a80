// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "command.h"
#include "drawing.h"

#define MARKDOWN_NAME "report.md"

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
	const char *path;
	const char *input_path;
	int format; /* negative until it is known */
	struct kutap_report *report;
	bool made_folder;
};

static const char *const formats[] = { "html", "pdf", "markdown", NULL };

static bool is_folder(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int format_of_path(const char *path)
{
	const char *dot = strrchr(basename(path), '.');

	if (is_folder(path) || (!dot && strcmp(path, "-") != 0))
		return KUTAP_REPORT_MARKDOWN;
	for (int format = 0; dot && format < KUTAP_REPORT_MARKDOWN; format++)
		if (strcasecmp(dot + 1, formats[format]) == 0)
			return format;
	exit_misuse(
		"cannot tell a format from the name '%s'; end it in .html or .pdf, or in / for a folder of Markdown and PNGs, or give --format",
		path);
}

static void take_option(struct job *job, const struct arguments *arguments, int key)
{
	switch (key) {
	case 'o':
		job->path = arguments->value;
		break;
	case KEY_FORMAT:
		job->format = (int)option_choice(arguments, formats);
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

static int check_job(struct job *job)
{
	if (!job->path || !*job->path)
		return misuse("missing the report's name, as in -o report.html");
	if (job->format < 0)
		job->format = format_of_path(job->path);
	if (job->format == KUTAP_REPORT_MARKDOWN && strcmp(job->path, "-") == 0)
		return misuse(
			"Markdown needs a folder for its pictures; name one, as in -o report/");
	return drawing_check_destination(job->path)
		       ?: output_check_input(job->path, job->input_path);
}

/* Writes the picture, or without one the report itself. */
static int write_file(struct job *job, const char *path, struct kutap_picture *picture)
{
	struct kutap_error error;
	struct output output;
	struct stat file;
	int result;

	if (output_open(&output, path, PRIVATE_FILE_MODE))
		return STATUS_FAILURE;
	/* Under sudo files are the invoking user's, and so must be a folder made for them. */
	if (job->made_folder && fstat(output.fd, &file) == 0 && file.st_uid != geteuid() &&
	    lchown(job->path, file.st_uid, file.st_gid))
		warning("%s stays root's: %s", job->path, strerror(errno));
	job->made_folder = false;
	if (picture)
		result = drawing.picture_write(picture, KUTAP_PICTURE_PNG, output.fd, &error);
	else
		result = drawing.report_write(job->report, job->format, output.fd, &error);
	return output_finish(&output, result, &error);
}

/* Calls the function for each picture, and last for the text, which refers to them. */
static int for_each_file(struct job *job,
			 int (*act)(struct job *, const char *path, struct kutap_picture *))
{
	struct kutap_picture *picture;
	char path[PATH_MAX];
	size_t index = 0;
	int status;

	do {
		const char *name = MARKDOWN_NAME;

		picture = drawing.report_picture(job->report, index++, &name);
		if (snprintf(path, sizeof(path), "%s/%s", job->path, name) >= (int)sizeof(path))
			return fail("the name %s is too long; choose a shorter one", job->path);
		status = act(job, path, picture);
	} while (picture && !status);
	return status;
}

static int check_file(struct job *job, const char *path, struct kutap_picture *picture)
{
	return output_check_input(path, job->input_path);
}

static int write_folder(struct job *job)
{
	job->made_folder = mkdir(job->path, PRIVATE_FOLDER_MODE) == 0;
	if (!job->made_folder && (errno != EEXIST || !is_folder(job->path)))
		return fail("cannot make the folder %s: %s; choose another name", job->path,
			    strerror(errno));
	return for_each_file(job, check_file) ?: for_each_file(job, write_file);
}

static int run_report(struct arguments *arguments)
{
	struct job job = { .options.size = sizeof(job.options), .format = -1 };
	struct kutap_error error;
	const struct input *input;
	int key, status;

	while ((key = next_option(arguments)))
		take_option(&job, arguments, key);
	job.input_path = only_operand(arguments, "the trace file");
	status = check_job(&job) ?: drawing_load();
	if (status)
		return status;
	input = input_open(arguments);
	job.options.selection = &input->selection;
	/* Without its folder, which would mean nothing to the report's readers. */
	job.options.trace_name = strcmp(job.input_path, "-") == 0 ? NULL : basename(job.input_path);
	if (drawing.report_open(input->trace, &job.options, &job.report, &error))
		status = fail_with(&error);
	else if (job.format == KUTAP_REPORT_MARKDOWN)
		status = write_folder(&job);
	else
		status = write_file(&job, job.path, NULL);
	drawing.report_close(job.report);
	return status;
}

static const struct command_option options[] = {
	{ "output", 'o', "OUT", "Write an .html or .pdf file, or a folder of Markdown and PNGs" },
	{ "format", KEY_FORMAT, "FORMAT", "html, pdf or markdown, whatever OUT is called" },
	{ "title", KEY_TITLE, "TEXT", "Put this at the top" },
	{ "theme", KEY_THEME, "THEME", "light (the default) or dark" },
	{ "top", KEY_TOP, "COUNT", "Tell of up to this many stalls (default 5)" },
	{ "mark", KEY_MARK, "LABEL",
	  "Tell of the slowest intervals with this label or RPC method" },
	{ "min-delay", KEY_MIN_DELAY, "TIME", "Count a delay this long as a stall (default 10ms)" },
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
