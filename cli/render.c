// SPDX-License-Identifier: MIT
#include <ctype.h>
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
};

struct request {
	struct kutap_picture_options options;
	const char *path;
	int format; /* negative until it is known */
	const char *shade;
	uint32_t focused[MAX_FOCUSED];
	int64_t offsets_ns[MAX_FILES];
	int offset_count;
};

static void add_focused(struct request *request, const char *list)
{
	char *end;

	for (const char *text = list;; text = end + 1) {
		unsigned long tid = strtoul(text, &end, 10);

		if (!isdigit((unsigned char)*text) || tid > INT32_MAX || (*end && *end != ','))
			exit_misuse("--focus takes thread ids such as 812,4312, not '%s'", list);
		if (request->options.row_tid_count == MAX_FOCUSED)
			exit_misuse("--focus takes at most %d threads; for more use --tid",
				    MAX_FOCUSED);
		request->focused[request->options.row_tid_count++] = tid;
		if (!*end)
			return;
	}
}

static void add_offset(struct request *request, const char *text)
{
	struct kutap_error error;
	int64_t offset_ns;

	if (kutap_parse_duration(text + (*text == '-' || *text == '+'), &offset_ns, &error))
		exit_misuse("--offset: %s", error.message);
	if (++request->offset_count < MAX_FILES)
		request->offsets_ns[request->offset_count] = *text == '-' ? -offset_ns : offset_ns;
}

static void take_option(struct request *request, const struct arguments *arguments, int key)
{
	struct kutap_picture_options *options = &request->options;

	switch (key) {
	case 'o':
		request->path = arguments->value;
		break;
	case KEY_FORMAT:
		request->format = (int)option_choice(arguments, picture_formats);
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
		add_focused(request, arguments->value);
		break;
	case KEY_SHADE:
		request->shade = arguments->value;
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
		add_offset(request, arguments->value);
		break;
	}
}

static int check_request(struct request *request, int file_count)
{
	if (!file_count)
		return misuse("missing the trace file");
	if (file_count > MAX_FILES)
		return misuse("a picture takes at most %d files", MAX_FILES);
	if (request->offset_count >= file_count)
		return misuse("give --offset at most once for each file after the first");
	if (!request->path)
		return misuse("missing the picture's name, as in -o timeline.png");
	if (request->format < 0)
		request->format = picture_format_of_path(request->path);
	return drawing_check_destination(request->path);
}

static int resolve_shade(struct request *request, const struct kutap_trace *trace)
{
	struct kutap_picture_options *options = &request->options;
	const char *comma = strchr(request->shade, ',');
	char from[64];

	if (!comma || comma - request->shade >= (int)sizeof(from))
		return misuse("--shade takes two times such as 1.2s,1.25s, not '%s'",
			      request->shade);
	*(char *)mempcpy(from, request->shade, comma - request->shade) = '\0';
	if (parse_time(trace, "shade", from, &options->shade_from_ns) ||
	    parse_time(trace, "shade", comma + 1, &options->shade_to_ns))
		return STATUS_MISUSE;
	if (options->shade_from_ns >= options->shade_to_ns)
		return misuse("--shade %s is empty; put the earlier time first", request->shade);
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

static int draw(const struct request *request, const struct input *inputs, int count)
{
	struct kutap_picture_options options = request->options;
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
	options.row_tids = request->focused;
	options.offsets_ns = request->offsets_ns;
	if (output_open(&output, request->path, PRIVATE_FILE_MODE))
		return STATUS_FAILURE;
	if (request->format == FORMAT_HTML)
		result = drawing.viewer_write(traces, count, &options, output.fd, &error);
	else
		result = drawing.picture_open(traces, count, &options, &picture, &error);
	if (picture)
		result = drawing.picture_write(picture, request->format, output.fd, &error);
	drawing.picture_close(picture);
	return output_finish(&output, result, &error);
}

static int run_render(struct arguments *arguments)
{
	struct request request = { .options.size = sizeof(request.options), .format = -1 };
	struct input inputs[MAX_FILES] = { 0 };
	int key, status;

	while ((key = next_option(arguments)))
		take_option(&request, arguments, key);
	status = check_request(&request, arguments->operand_count);
	for (int i = 0; i < arguments->operand_count && !status; i++)
		status = output_check_input(request.path, arguments->operands[i]);
	status = status ?: drawing_load() ?: open_inputs(arguments, inputs);
	if (!status && request.shade)
		status = resolve_shade(&request, inputs->trace);
	if (!status)
		status = draw(&request, inputs, arguments->operand_count);
	for (int i = 0; i < MAX_FILES; i++)
		input_close(&inputs[i]);
	return status;
}

static const struct command_option options[] = {
	{ "output", 'o', "FILE",
	  "Write the picture here: a .png, .svg or .pdf, or an .html to explore" },
	{ "format", KEY_FORMAT, "FORMAT", "png, svg, pdf or html, whatever the file is called" },
	{ "title", KEY_TITLE, "TEXT", "Put this at the top" },
	{ "theme", KEY_THEME, "THEME", "light (the default) or dark" },
	{ "width", KEY_WIDTH, "PIXELS", "Show more or less detail (640 to 16000, default 1600)" },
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
	{ "kutap render trace.kutap -o explore.html", "Pan, zoom and search it in a browser" },
	{ "kutap render trace.kutap --comm nginx --highlight 'fsync|write' -o nginx.pdf",
	  "Pick out one program's writing" },
	{ "kutap render client.kutap server.kutap --offset -300us -o both.png",
	  "Put two hosts on one axis, where the server's clock was ahead" },
	{ 0 },
};

const struct command render_command = {
	.name = "render",
	.summary = "Draw a timeline",
	.usage = "[OPTION]... FILE... -o OUT",
	.description =
		"Draws a row for each CPU, and for the threads, requests and counters that matter "
		"most in the window. Threads that the selectors leave out are grey. Several files "
		"share one wall-clock axis; times are then those of the first. Like a trace, the "
		"picture can be read only by its owner.",
	.options = options,
	.examples = examples,
	.selects = true,
	.run = run_render,
};
