// SPDX-License-Identifier: MIT
#include <ctype.h>
#include <kutap/analysis.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "drawing.h"

#define MAX_FILES 16
#define MAX_FOCUSED 64

enum {
	KEY_FORMAT = FIRST_LONG_KEY,
	KEY_TITLE,
	KEY_THEME,
	KEY_WIDTH,
	KEY_SCALE,
	KEY_HIGHLIGHT,
	KEY_FOCUS,
	KEY_SHADE,
	KEY_ROWS,
	KEY_SHOW,
	KEY_HIDE,
	KEY_OFFSET,
	KEY_REQUEST,
};

struct job {
	struct kutap_picture_options options;
	const char *path;
	int format; /* negative until it is known */
	const char *shade;
	uint32_t focused[MAX_FOCUSED];
	int64_t offsets_ns[MAX_FILES];
	int offset_count;
	uint64_t request_id; /* to draw in place of a timeline, or 0 */
	const char *timeline_option; /* the name of one that was given and is only for timelines */
};

static void add_focused(struct job *job, const char *list)
{
	char *end;

	for (const char *text = list;; text = end + 1) {
		unsigned long tid = strtoul(text, &end, 10);

		if (!isdigit((unsigned char)*text) || tid > INT32_MAX || (*end && *end != ','))
			exit_misuse("--focus takes thread ids such as 812,4312, not '%s'", list);
		if (job->options.row_tid_count == MAX_FOCUSED)
			exit_misuse("--focus takes at most %d threads; for more use --tid",
				    MAX_FOCUSED);
		job->focused[job->options.row_tid_count++] = tid;
		if (!*end)
			return;
	}
}

static void add_offset(struct job *job, const char *text)
{
	struct kutap_error error;
	int64_t offset_ns;

	if (kutap_parse_duration(text + (*text == '-' || *text == '+'), &offset_ns, &error))
		exit_misuse("--offset: %s", error.message);
	if (++job->offset_count < MAX_FILES)
		job->offsets_ns[job->offset_count] = *text == '-' ? -offset_ns : offset_ns;
}

static void take_option(struct job *job, const struct arguments *arguments, int key)
{
	struct kutap_picture_options *options = &job->options;

	if (key >= KEY_HIGHLIGHT && key <= KEY_OFFSET)
		job->timeline_option = arguments->option;
	switch (key) {
	case KEY_REQUEST:
		job->request_id = option_number(arguments, 1, INT64_MAX);
		break;
	case 'o':
		job->path = arguments->value;
		break;
	case KEY_FORMAT:
		job->format = (int)option_choice(arguments, picture_formats);
		break;
	case KEY_TITLE:
		options->title = arguments->value;
		break;
	case KEY_THEME:
		options->theme = option_choice(arguments, theme_names);
		break;
	case KEY_WIDTH:
		options->width = option_number(arguments, 640, 16000);
		break;
	case KEY_SCALE:
		options->scale = parse_scale(arguments->value);
		break;
	case KEY_HIGHLIGHT:
		options->highlight = arguments->value;
		break;
	case KEY_FOCUS:
		add_focused(job, arguments->value);
		break;
	case KEY_SHADE:
		job->shade = arguments->value;
		break;
	case KEY_ROWS:
		options->max_rows = option_number(arguments, 1, 1000);
		break;
	case KEY_SHOW:
	case KEY_HIDE:
		if (drawing_load())
			exit(STATUS_FAILURE);
		*(key == KEY_SHOW ? &options->show_layers : &options->hide_layers) |=
			option_choices(arguments, drawing.layer_name);
		break;
	case KEY_OFFSET:
		add_offset(job, arguments->value);
		break;
	}
}

static int check_job(struct job *job, int file_count)
{
	if (!file_count)
		return misuse("missing the trace file");
	if (file_count > MAX_FILES)
		return misuse("a picture takes at most %d files", MAX_FILES);
	if (job->offset_count >= file_count)
		return misuse("give --offset at most once for each file after the first");
	if (!job->path)
		return misuse("missing the picture's name, as in -o timeline.png");
	if (job->format < 0)
		job->format = picture_format_of_path(job->path);
	if (job->request_id && file_count > 1)
		return misuse("--request draws a request of one file, not of %d", file_count);
	if (job->request_id && job->timeline_option)
		return misuse("--%s is for timelines, so it does not go with --request",
			      job->timeline_option);
	return drawing_check_destination(job->path);
}

static int resolve_shade(struct job *job, const struct kutap_trace *trace)
{
	struct kutap_picture_options *options = &job->options;
	const char *comma = strchr(job->shade, ',');
	char from[64];

	if (!comma || comma - job->shade >= (int)sizeof(from))
		return misuse("--shade takes two times such as 1.2s,1.25s, not '%s'", job->shade);
	*(char *)mempcpy(from, job->shade, comma - job->shade) = '\0';
	if (parse_time(trace, "shade", from, &options->shade_from_ns) ||
	    parse_time(trace, "shade", comma + 1, &options->shade_to_ns))
		return STATUS_MISUSE;
	if (options->shade_from_ns >= options->shade_to_ns)
		return misuse("--shade %s is empty; put the earlier time first", job->shade);
	return STATUS_OK;
}

/* Beside other files, the window may lie outside the first, so it is not held to that. */
static int resolve_shared_window(const struct selectors *selectors, struct input *first)
{
	struct kutap_selection *selection = &first->selection;

	selection->to_ns = 0;
	selection->cpus = selectors->cpus.ids;
	selection->cpu_count = selectors->cpus.count;
	if (parse_time(first->trace, "from", selectors->from, &selection->from_ns) ||
	    parse_time(first->trace, "to", selectors->to, &selection->to_ns))
		return STATUS_MISUSE;
	/* To the library, zero means the outermost edge of all the files. */
	selection->from_ns += selectors->from && !selection->from_ns;
	selection->to_ns += selectors->to && !selection->to_ns;
	return STATUS_OK;
}

static int open_inputs(const struct arguments *arguments, struct input *inputs)
{
	struct selectors selectors = arguments->selectors;
	bool several = arguments->operand_count > 1;
	int status;

	if (several) {
		selectors.from = selectors.to = NULL;
		selectors.cpus.count = 0;
	}
	status = input_open_all(inputs, (const char *const *)arguments->operands,
				arguments->operand_count, &selectors);
	return status || !several ? status : resolve_shared_window(&arguments->selectors, inputs);
}

static int open_request(const struct job *job, const struct input *input,
			struct kutap_picture **picture, struct kutap_error *error)
{
	struct kutap_request_picture_options options = {
		.size = sizeof(options),
		.request_id = job->request_id,
		.selection = &input->selection,
		.title = job->options.title,
		.scale = job->options.scale,
		.width = job->options.width,
		.theme = job->options.theme,
	};

	return drawing.request_picture_open(input->trace, &options, picture, error);
}

/* The viewer holds the time around the request, with its threads at the top. */
static int write_page_of_request(const struct job *job, const struct input *input,
				 struct kutap_picture_options options, int fd,
				 struct kutap_error *error)
{
	struct kutap_explanation_options explain = { sizeof(explain), &input->selection,
						     .request_id = job->request_id };
	struct kutap_selection window = { sizeof(window) };
	struct kutap_explanation *explanation;
	const struct kutap_stall *stall = NULL;
	int result = kutap_explanation_open(input->trace, &explain, &explanation, error)
			     ?: kutap_explanation_stall(explanation, 0, &stall, error);

	if (result > 0 && stall) {
		window.from_ns = stall->view_from_ns;
		window.to_ns = stall->view_to_ns;
		options.selection = &window;
		options.shade_from_ns = stall->shade_from_ns;
		options.shade_to_ns = stall->shade_to_ns;
		options.row_tids = stall->focus_tids;
		options.row_tid_count = stall->focus_count;
	}
	if (result >= 0)
		result = drawing.viewer_write(&input->trace, 1, &options, fd, error);
	kutap_explanation_close(explanation);
	return result;
}

static int draw(const struct job *job, const struct input *inputs, int count)
{
	struct kutap_picture_options options = job->options;
	struct kutap_trace *traces[MAX_FILES];
	const char *names[MAX_FILES];
	struct kutap_picture *picture = NULL;
	struct kutap_error error;
	struct output output;
	int result;

	for (int i = 0; i < count; i++) {
		traces[i] = inputs[i].trace;
		names[i] = basename(inputs[i].name);
	}
	options.selection = &inputs->selection;
	options.trace_names = names;
	options.row_tids = job->focused;
	options.offsets_ns = job->offsets_ns;
	if (output_open(&output, job->path, PRIVATE_FILE_MODE))
		return STATUS_FAILURE;
	if (job->format == FORMAT_HTML && job->request_id)
		result = write_page_of_request(job, inputs, options, output.fd, &error);
	else if (job->format == FORMAT_HTML)
		result = drawing.viewer_write(traces, count, &options, output.fd, &error);
	else if (job->request_id)
		result = open_request(job, inputs, &picture, &error);
	else
		result = drawing.picture_open(traces, count, &options, &picture, &error);
	if (picture)
		result = drawing.picture_write(picture, job->format, output.fd, &error);
	drawing.picture_close(picture);
	return output_finish(&output, result, &error);
}

static int run_render(struct arguments *arguments)
{
	struct job job = { .options.size = sizeof(job.options), .format = -1 };
	struct input inputs[MAX_FILES] = { 0 };
	int key, status;

	while ((key = next_option(arguments)))
		take_option(&job, arguments, key);
	status = check_job(&job, arguments->operand_count);
	for (int i = 0; i < arguments->operand_count && !status; i++)
		status = output_check_input(job.path, arguments->operands[i]);
	status = status ?: drawing_load() ?: open_inputs(arguments, inputs);
	if (!status && job.shade)
		status = resolve_shade(&job, inputs->trace);
	if (!status)
		status = draw(&job, inputs, arguments->operand_count);
	for (int i = 0; i < MAX_FILES; i++)
		input_close(&inputs[i]);
	return status;
}

static const struct command_option options[] = {
	{ "output", 'o', "FILE",
	  "Write the picture here: a .png, .svg or .pdf, or an .html to explore" },
	{ "format", KEY_FORMAT, "FORMAT", "png, svg, pdf or html, whatever the file is called" },
	{ "request", KEY_REQUEST, "ID",
	  "Draw this request's path beside a usual one's; 'kutap explain' and 'kutap requests' give ids" },
	{ "title", KEY_TITLE, "TEXT", "Put this at the top" },
	{ "theme", KEY_THEME, "THEME", "light (the default) or dark" },
	{ "width", KEY_WIDTH, "PIXELS",
	  "Show more or less detail (640 to 16000; default 1600, or 900 for a request)" },
	{ "scale", KEY_SCALE, "FACTOR", "Enlarge everything, as with 2 for a dense screen" },
	{ "highlight", KEY_HIGHLIGHT, "REGEX",
	  "Turn a span grey unless its name or its thread's matches" },
	{ "focus", KEY_FOCUS, "LIST", "Give rows to just these thread ids, and grey nothing" },
	{ "shade", KEY_SHADE, "TIME,TIME", "Point out this stretch" },
	{ "rows", KEY_ROWS, "COUNT", "Show up to this many threads, RPCs, counters and so on" },
	{ "show", KEY_SHOW, "LIST",
	  "Draw these however dense or slow: cpus, threads, rpcs, wakeups, marks, locks, queues, "
	  "throttling, counters, frequency, ipc, idle-states, samples, packets, tracepoints" },
	{ "hide", KEY_HIDE, "LIST", "Leave these out" },
	{ "offset", KEY_OFFSET, "TIME",
	  "Add this, such as -1.5ms, to the second file's clock; repeat it for further files" },
	{ 0 },
};

static const struct command_example examples[] = {
	{ "kutap render trace.kutap -o all.png", "See the whole recording" },
	{ "kutap render trace.kutap --from 1.2s --to 1.201s -o close.svg",
	  "Zoom in until single calls and wakeups show" },
	{ "kutap render trace.kutap --request 2556851582 -o stall.png",
	  "Show where one request waited, and for whom" },
	{ "kutap render trace.kutap -o explore.html", "Pan, zoom and search it in a browser" },
	{ "kutap render trace.kutap --comm nginx --highlight 'fsync|write' -o nginx.pdf",
	  "Pick out one program's writing" },
	{ "kutap render client.kutap server.kutap --offset -300us -o both.png",
	  "Put two hosts on one axis, where the server's clock was ahead" },
	{ 0 },
};

const struct command render_command = {
	.name = "render",
	.summary = "Draw a timeline, or a request's path",
	.usage = "[OPTION]... FILE... -o OUT",
	.description =
		"Draws a row for each CPU, and for the threads, requests and counters that matter "
		"most in the window. Threads that the selectors leave out are grey. Several files "
		"share one wall-clock axis; times are then those of the first. With --request it draws that request as a waterfall instead. Like a trace, the "
		"picture can be read only by its owner.",
	.options = options,
	.examples = examples,
	.selects = true,
	.run = run_render,
};
