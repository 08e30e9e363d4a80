// SPDX-License-Identifier: MIT
/* A picture on a caller's context, and as PNG, SVG and PDF files. */
#include <cairo-pdf.h>
#include <cairo-svg.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "picture/draw.h"
#include "picture/markup.h"

#define MAX_IMAGE_SIDE 32767 /* Cairo's limit */
#define MAX_IMAGE_PIXELS 100e6
#define SVG_BUDGET_BYTES 1950000
#define POINTS_IN_A_PIXEL 0.75

/* Bytes in memory, up to a limit. */
struct buffer {
	char *bytes;
	size_t used;
	size_t limit;
};

/* Past the limit it only counts. Cairo is not told, as it leaks when a stream fails. */
static cairo_status_t write_to_buffer(void *context, const unsigned char *data, unsigned int bytes)
{
	struct buffer *buffer = context;

	if (buffer->used + bytes <= buffer->limit)
		memcpy(buffer->bytes + buffer->used, data, bytes);
	buffer->used += bytes;
	return CAIRO_STATUS_SUCCESS;
}

static void draw(const struct kutap_picture *picture, const struct kr_painter *painter)
{
	(picture->figure ? picture->figure->draw : kr_draw)(picture, painter);
}

static void draw_pass(const struct kutap_picture *picture, cairo_t *cairo, enum kr_pass pass)
{
	cairo_save(cairo);
	cairo_new_path(cairo);
	cairo_set_operator(cairo, CAIRO_OPERATOR_OVER);
	cairo_set_dash(cairo, NULL, 0, 0);
	draw(picture, &(struct kr_painter){ pass, picture->fonts, cairo });
	cairo_restore(cairo);
}

int kutap_picture_draw(struct kutap_picture *picture, cairo_t *cairo, struct kutap_error *error)
{
	if (!kr_has_memory_for_text())
		return kt_no_memory(error);
	draw_pass(picture, cairo, PASS_SHAPES);
	draw_pass(picture, cairo, PASS_TEXT);
	return kr_check_cairo(cairo_status(cairo), error);
}

static cairo_status_t draw_on(const struct kutap_picture *picture, cairo_surface_t *surface,
			      double scale, bool with_text)
{
	cairo_status_t status;
	cairo_t *cairo;

	if (!kr_has_memory_for_text())
		return CAIRO_STATUS_NO_MEMORY;
	cairo = cairo_create(surface);
	cairo_scale(cairo, scale, scale);
	kr_set_colour(cairo, picture->palette->paper, 1);
	if (cairo_surface_get_type(surface) == CAIRO_SURFACE_TYPE_IMAGE)
		cairo_paint(cairo);
	draw_pass(picture, cairo, PASS_SHAPES);
	if (with_text)
		draw_pass(picture, cairo, PASS_TEXT);
	status = cairo_status(cairo);
	cairo_destroy(cairo);
	return status;
}

static bool fits_an_image(const struct kutap_picture *picture, double scale)
{
	double width = ceil(picture->options.width * scale), height = ceil(picture->height * scale);

	return width <= MAX_IMAGE_SIDE && height <= MAX_IMAGE_SIDE &&
	       width * height <= MAX_IMAGE_PIXELS;
}

static cairo_surface_t *new_image(const struct kutap_picture *picture, double scale)
{
	return cairo_image_surface_create(CAIRO_FORMAT_RGB24,
					  (int)ceil(picture->options.width * scale),
					  (int)ceil(picture->height * scale));
}

cairo_status_t kr_finish_surface(cairo_surface_t *surface, cairo_status_t status)
{
	cairo_surface_finish(surface);
	status = status ?: cairo_surface_status(surface);
	cairo_surface_destroy(surface);
	return status;
}

cairo_status_t kr_write_png(const struct kutap_picture *picture, FILE *file)
{
	cairo_surface_t *image = new_image(picture, picture->options.scale);
	cairo_status_t status = draw_on(picture, image, picture->options.scale, true);

	return kr_finish_surface(image, status ?: kr_encode_png(image, file));
}

static cairo_status_t write_pdf(const struct kutap_picture *picture, FILE *file)
{
	double scale = picture->options.scale * POINTS_IN_A_PIXEL;
	cairo_surface_t *page = cairo_pdf_surface_create_for_stream(
		kr_cairo_write, file, picture->options.width * scale, picture->height * scale);

	return kr_finish_surface(page, draw_on(picture, page, scale, true));
}

static cairo_status_t paste_as_image(const struct kutap_picture *picture, cairo_surface_t *page,
				     double resolution)
{
	cairo_surface_t *image = new_image(picture, resolution);
	cairo_status_t status = draw_on(picture, image, resolution, false);
	cairo_t *cairo = cairo_create(page);

	cairo_scale(cairo, picture->options.scale / resolution,
		    picture->options.scale / resolution);
	cairo_set_source_surface(cairo, image, 0, 0);
	cairo_paint(cairo);
	status = status ?: cairo_status(cairo);
	cairo_destroy(cairo);
	cairo_surface_destroy(image);
	return status;
}

/* As outlines if the resolution is 0, or else as an image within the SVG. */
static cairo_status_t make_svg_shapes(const struct kutap_picture *picture, double resolution,
				      struct buffer *buffer)
{
	double scale = picture->options.scale;
	cairo_surface_t *page = cairo_svg_surface_create_for_stream(
		write_to_buffer, buffer, picture->options.width * scale, picture->height * scale);

	buffer->used = 0;
	if (!cairo_surface_status(page))
		cairo_svg_surface_set_document_unit(page, CAIRO_SVG_UNIT_PX);
	return kr_finish_surface(page, resolution > 0 ? paste_as_image(picture, page, resolution)
						      : draw_on(picture, page, scale, false));
}

/* Cairo would turn text into outlines, which cannot be searched. So we append the <text>. */
static char *make_svg_text(const struct kutap_picture *picture, size_t *bytes)
{
	char *text = NULL;
	FILE *svg = kr_has_memory_for_text() ? open_memstream(&text, bytes) : NULL;
	bool failed;

	if (!svg)
		return NULL;
	fprintf(svg, "<g transform=\"scale(%lde-6)\">\n", lround(picture->options.scale * 1e6));
	fputs("<g font-family=\"" KR_FONT_FAMILIES "\" xml:space=\"preserve\">\n", svg);
	draw(picture, &(struct kr_painter){ PASS_SVG_TEXT, picture->fonts, .svg = svg });
	fputs("</g>\n</g>\n</svg>\n", svg);
	failed = ferror(svg);
	if (fclose(svg) || failed) {
		free(text);
		return NULL;
	}
	return text;
}

static bool has_heat_map(const struct kutap_picture *picture)
{
	for (size_t i = 0; i < picture->panel_count; i++)
		if (picture->panels[i].cpu_style == CPUS_HEAT)
			return true;
	return false;
}

/* Tries ever coarser ways until the shapes fit. A heat map has too many to begin with outlines. */
static cairo_status_t fit_svg_shapes(const struct kutap_picture *picture, struct buffer *buffer)
{
	cairo_status_t status = CAIRO_STATUS_SUCCESS;

	buffer->used = SIZE_MAX;
	if (!has_heat_map(picture))
		status = make_svg_shapes(picture, 0, buffer);
	for (int halvings = has_heat_map(picture); halvings < 8; halvings++) {
		double resolution = ldexp(2, -halvings);

		if (!status && buffer->used > buffer->limit && fits_an_image(picture, resolution))
			status = make_svg_shapes(picture, resolution, buffer);
	}
	return status ?: buffer->used > buffer->limit ? CAIRO_STATUS_INVALID_SIZE : 0;
}

static cairo_status_t write_svg(const struct kutap_picture *picture, FILE *file)
{
	/* Whoever asks for a larger picture than the default expects a larger file. */
	double enlargement = fmax(1, (double)picture->options.width / KR_DEFAULT_WIDTH) *
			     fmax(1, picture->options.max_rows / 32.0);
	size_t budget = (size_t)(SVG_BUDGET_BYTES * enlargement), text_bytes = 0;
	char *text = make_svg_text(picture, &text_bytes), *end = NULL;
	struct buffer shapes = { .limit = text_bytes < budget * 7 / 8 ? budget - text_bytes
								      : budget / 8 };
	cairo_status_t status = CAIRO_STATUS_NO_MEMORY;

	shapes.bytes = malloc(shapes.limit);
	if (text && shapes.bytes)
		status = fit_svg_shapes(picture, &shapes);
	if (!status)
		end = memrchr(shapes.bytes, '<', shapes.used); /* of </svg> */
	if (end) {
		fwrite(shapes.bytes, 1, end - shapes.bytes, file);
		fwrite(text, 1, text_bytes, file);
	}
	free(shapes.bytes);
	free(text);
	return status;
}

int kutap_picture_write(struct kutap_picture *picture, uint32_t format, int fd,
			struct kutap_error *error)
{
	static cairo_status_t (*const writers[])(const struct kutap_picture *, FILE *) = {
		[KUTAP_PICTURE_PNG] = kr_write_png,
		[KUTAP_PICTURE_SVG] = write_svg,
		[KUTAP_PICTURE_PDF] = write_pdf,
	};
	double scale = picture->options.scale;
	struct kr_sink sink = { .fd = fd };
	cairo_status_t status;
	FILE *file;

	if (format == KUTAP_PICTURE_PNG && !fits_an_image(picture, scale))
		return kt_fail(
			error, -E2BIG,
			"a PNG of %.0f by %.0f pixels is too large (at most %d a side, and %.0f million in all); lower the width, the scale or the number of rows",
			picture->options.width * scale, picture->height * scale, MAX_IMAGE_SIDE,
			MAX_IMAGE_PIXELS / 1e6);
	if (format >= ARRAY_SIZE(writers))
		return kt_too_new(error, "picture format");
	file = kr_sink_stream(&sink);
	if (!file)
		return kr_check_cairo(CAIRO_STATUS_NO_MEMORY, error);
	status = writers[format](picture, file);
	fclose(file);
	return kr_sink_check(&sink, "the picture", error) ?: kr_check_cairo(status, error);
}
