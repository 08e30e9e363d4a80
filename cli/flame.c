// SPDX-License-Identifier: MIT
#include "command.h"
#include "drawing.h"

enum {
	KEY_KIND = FIRST_LONG_KEY,
	KEY_REQUEST,
	KEY_THREADS,
	KEY_IDLE,
	KEY_DEPTH,
	KEY_FORMAT,
	KEY_TITLE,
	KEY_THEME,
	KEY_WIDTH,
	KEY_SCALE,
};

struct request {
	struct kutap_flame_options options;
	const char *path;
	int format; /* negative until it is known */
	bool has_kind;
};

static const char *const kinds[] = { "cpu", "wait", "wall", NULL };

static void take_option(struct request *request, const struct arguments *arguments, int key)
{
	struct kutap_flame_options *options = &request->options;

	switch (key) {
	case 'o':
		request->path = arguments->value;
		break;
	case KEY_KIND:
		options->kind = option_choice(arguments, kinds);
		request->has_kind = true;
		break;
	case KEY_REQUEST:
		options->request_id = option_number(arguments, 1, INT64_MAX);
		break;
	case KEY_THREADS:
		options->flags |= KUTAP_FLAME_THREADS;
		break;
	case KEY_IDLE:
		options->flags |= KUTAP_FLAME_WITH_IDLE;
		break;
	case KEY_DEPTH:
		options->max_frames = option_number(arguments, 8, 1000);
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
	}
}

static int complete_request(struct request *request, const char *source)
{
	struct kutap_flame_options *options = &request->options;

	if (!request->path)
		return misuse("missing the picture's name, as in -o flame.svg");
	if (request->format < 0)
		request->format = picture_format_of_path(request->path);
	if (options->request_id && !request->has_kind)
		options->kind = KUTAP_PROFILE_WALL;
	if (options->flags & KUTAP_FLAME_WITH_IDLE && options->kind == KUTAP_PROFILE_CPU)
		return misuse("--idle adds waits, so it goes with --kind wait or --kind wall");
	return drawing_check_destination(request->path)
		       ?: output_check_input(request->path, source);
}

static int draw(const struct request *request, struct kutap_trace *trace)
{
	struct kutap_picture *picture = NULL;
	struct kutap_error error;
	struct output output;
	int result;

	if (output_open(&output, request->path, PRIVATE_FILE_MODE))
		return STATUS_FAILURE;
	if (request->format == FORMAT_HTML)
		result = drawing.flame_page_write(trace, &request->options, output.fd, &error);
	else
		result = drawing.flame_open(trace, &request->options, &picture, &error);
	if (picture)
		result = drawing.picture_write(picture, request->format, output.fd, &error);
	drawing.picture_close(picture);
	return output_finish(&output, result, &error);
}

static int run_flame(struct arguments *arguments)
{
	struct request request = { .options.size = sizeof(request.options), .format = -1 };
	const struct input *input;
	int key, status;

	while ((key = next_option(arguments)))
		take_option(&request, arguments, key);
	status = complete_request(&request, only_operand(arguments, "the trace file"))
			 ?: drawing_load();
	if (status)
		return status;
	input = input_open(arguments);
	request.options.selection = &input->selection;
	return draw(&request, input->trace);
}

static const struct command_option options[] = {
	{ "output", 'o', "FILE",
	  "Write the graph here: a .png, .svg or .pdf, or an .html that zooms and searches" },
	{ "kind", KEY_KIND, "KIND",
	  "cpu for time on a CPU, wait for time on none, or wall for both (default: cpu, or wall "
	  "with --request)" },
	{ "request", KEY_REQUEST, "ID",
	  "Only this request, as 'kutap requests' lists it, through all that it waited for" },
	{ "threads", KEY_THREADS, NULL, "Keep threads apart, and processes that share a name" },
	{ "idle", KEY_IDLE, NULL, "Add the waits of threads that had nothing to do" },
	{ "depth", KEY_DEPTH, "FRAMES",
	  "Leave out the middle of a deeper stack (8 to 1000; default 80, or 1000 in a page)" },
	{ "format", KEY_FORMAT, "FORMAT", "png, svg, pdf or html, whatever the file is called" },
	{ "title", KEY_TITLE, "TEXT", "Put this at the top" },
	{ "theme", KEY_THEME, "THEME", "light (the default) or dark" },
	{ "width", KEY_WIDTH, "PIXELS", "Show more or less detail (640 to 16000, default 1600)" },
	{ "scale", KEY_SCALE, "FACTOR", "Enlarge everything, as with 2 for a dense screen" },
	{ 0 },
};

static const struct command_example examples[] = {
	{ "kutap flame trace.kutap -o cpu.svg", "See which code used the CPUs" },
	{ "kutap flame trace.kutap --kind wait --comm postgres -o waits.html",
	  "Explore where one program waited" },
	{ "kutap flame trace.kutap --kind wall --port 8080 -o service.png",
	  "All the time in which a service owed a reply" },
	{ "kutap flame trace.kutap --request 4711 -o slow.png", "One slow request" },
	{ 0 },
};

const struct command flame_command = {
	.name = "flame",
	.summary = "Draw a flame graph of the code that ran or waited",
	.usage = "[OPTION]... FILE -o OUT",
	.description =
		"Draws each function as a box above its caller, as wide as the time spent in it and "
		"its callees. The lowest boxes are processes. Like a trace, the graph can be read "
		"only by its owner. FILE may be - for standard input.",
	.options = options,
	.examples = examples,
	.selects = true,
	.takes_ports = true,
	.run = run_flame,
};
