// SPDX-License-Identifier: MIT
/*
 * Draws a trace onto a Cairo context of our own, inside a coloured frame.
 *
 *   cc draw_timeline.c $(pkg-config --cflags --libs kutap-render cairo) -o draw_timeline
 *   ./draw_timeline trace.kutap framed.png
 */
#include <cairo.h>
#include <kutap/render.h>
#include <stdio.h>

#define FRAME 24

static int save_framed(struct kutap_picture *picture, const char *path, struct kutap_error *error)
{
	cairo_surface_t *surface;
	uint32_t width, height;
	cairo_t *cairo;
	int result;

	kutap_picture_size(picture, &width, &height);
	surface = cairo_image_surface_create(CAIRO_FORMAT_RGB24, (int)width + 2 * FRAME,
					     (int)height + 2 * FRAME);
	cairo = cairo_create(surface);
	cairo_set_source_rgb(cairo, 0.2, 0.4, 0.6);
	cairo_paint(cairo);

	cairo_translate(cairo, FRAME, FRAME);
	result = kutap_picture_draw(picture, cairo, error);

	if (!result && cairo_surface_write_to_png(surface, path)) {
		snprintf(error->message, sizeof(error->message), "cannot write %s", path);
		result = -1;
	}
	cairo_destroy(cairo);
	cairo_surface_destroy(surface);
	return result;
}

int main(int argc, char **argv)
{
	struct kutap_picture_options options = { .size = sizeof(options), .width = 1200 };
	struct kutap_picture *picture = NULL;
	struct kutap_trace *trace = NULL;
	struct kutap_error error;
	int result;

	if (argc != 3) {
		fprintf(stderr, "usage: %s TRACE OUT.png\n", argv[0]);
		return 2;
	}
	result = kutap_trace_open(argv[1], &trace, &error);
	if (!result)
		result = kutap_picture_open(&trace, 1, &options, &picture, &error);
	if (!result)
		result = save_framed(picture, argv[2], &error);
	if (result)
		fprintf(stderr, "%s\n", error.message);
	kutap_picture_close(picture);
	kutap_trace_close(trace);
	return result ? 1 : 0;
}
