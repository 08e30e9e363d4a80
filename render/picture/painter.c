// SPDX-License-Identifier: MIT
#include "picture/painter.h"

#include <math.h>
#include <pango/pangocairo.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <kutap/render.h>

#include "base/error.h"
#include "picture/markup.h"
#include "present/words.h"

#define ELLIPSIS "…"
/* Several times what Pango needs: a heap, and threads in which it looks fonts up. */
#define TEXT_HEAP_BYTES (16 << 20)
#define TEXT_THREADS 8

static const struct {
	int pixels;
	bool bold;
} faces[FONT_COUNT] = {
	[FONT_SMALL] = { 11, false }, [FONT_BODY] = { 12, false }, [FONT_BOLD] = { 12, true },
	[FONT_LEAD] = { 14, false },  [FONT_TITLE] = { 19, true },
};

struct kr_fonts {
	PangoFontMap *map;
	PangoContext *context;
	PangoLayout *layouts[FONT_COUNT];
};

bool kr_has_memory_for_text(void)
{
	pthread_attr_t attributes;
	size_t stack_bytes, bytes;
	void *room;

	pthread_attr_init(&attributes);
	pthread_attr_getstacksize(&attributes, &stack_bytes);
	pthread_attr_destroy(&attributes);
	bytes = TEXT_HEAP_BYTES + TEXT_THREADS * stack_bytes;
	room = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	return room != MAP_FAILED && !munmap(room, bytes);
}

int kr_fonts_new(struct kr_fonts **result, struct kutap_error *error)
{
	struct kr_fonts *fonts = kr_has_memory_for_text() ? calloc(1, sizeof(*fonts)) : NULL;
	cairo_font_options_t *options;

	*result = NULL;
	if (!fonts)
		return kt_no_memory(error);
	fonts->map = pango_cairo_font_map_new();
	fonts->context = pango_font_map_create_context(fonts->map);
	/* Unhinted, a text is as wide at any scale and in any format as it was measured to be. */
	options = cairo_font_options_create();
	cairo_font_options_set_hint_metrics(options, CAIRO_HINT_METRICS_OFF);
	cairo_font_options_set_hint_style(options, CAIRO_HINT_STYLE_SLIGHT);
	cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
	pango_cairo_context_set_font_options(fonts->context, options);
	cairo_font_options_destroy(options);
#if PANGO_VERSION_CHECK(1, 44, 0)
	/* Older versions do not round them. */
	pango_context_set_round_glyph_positions(fonts->context, FALSE);
#endif
	for (int font = 0; font < FONT_COUNT; font++) {
		PangoFontDescription *description = pango_font_description_new();

		pango_font_description_set_family(description, KR_FONT_FAMILIES);
		pango_font_description_set_absolute_size(description,
							 faces[font].pixels * PANGO_SCALE);
		if (faces[font].bold)
			pango_font_description_set_weight(description, PANGO_WEIGHT_BOLD);
		fonts->layouts[font] = pango_layout_new(fonts->context);
		pango_layout_set_font_description(fonts->layouts[font], description);
		pango_layout_set_auto_dir(fonts->layouts[font], FALSE);
		pango_font_description_free(description);
	}
	/* Without a font, Pango draws a box for each character and reports nothing. */
	pango_layout_set_text(fonts->layouts[FONT_BODY], "CPU 0", -1);
	if (pango_layout_get_unknown_glyphs_count(fonts->layouts[FONT_BODY])) {
		kr_fonts_free(fonts);
		return kt_fail(
			error, -ENOENT,
			"there is no font to draw text with: install DejaVu Sans ('kutap doctor' names its package), or render an .html viewer, which needs none");
	}
	*result = fonts;
	return 0;
}

int kutap_render_probe(struct kutap_error *error)
{
	struct kr_fonts *fonts;
	int result = kr_fonts_new(&fonts, error);

	kr_fonts_free(fonts);
	return result;
}

void kr_fonts_free(struct kr_fonts *fonts)
{
	if (!fonts)
		return;
	for (int font = 0; font < FONT_COUNT; font++)
		g_object_unref(fonts->layouts[font]);
	g_object_unref(fonts->context);
	g_object_unref(fonts->map);
	free(fonts);
}

void kr_set_colour(cairo_t *cairo, uint32_t colour, double opacity)
{
	cairo_set_source_rgba(cairo, (colour >> 16 & 0xff) / 255.0, (colour >> 8 & 0xff) / 255.0,
			      (colour & 0xff) / 255.0, opacity);
}

void kr_box(const struct kr_painter *painter, double x, double y, double width, double height,
	    uint32_t colour)
{
	if (painter->pass != PASS_SHAPES)
		return;
	kr_set_colour(painter->cairo, colour, 1);
	cairo_rectangle(painter->cairo, x, y, width, height);
	cairo_fill(painter->cairo);
}

/* Leaves the text in the font's layout. */
static double set_text(const struct kr_painter *painter, enum kr_font font, const char *cleaned)
{
	int width;

	pango_layout_set_text(painter->fonts->layouts[font], cleaned, -1);
	pango_layout_get_size(painter->fonts->layouts[font], &width, NULL);
	return (double)width / PANGO_SCALE;
}

double kr_text_width(const struct kr_painter *painter, enum kr_font font, const char *text)
{
	char cleaned[KR_CLEAN_BYTES];

	kr_clean_text(text, cleaned);
	return set_text(painter, font, cleaned);
}

/* Writes only integers, since %f depends on the locale. */
static void write_svg_text(FILE *svg, struct kr_pen pen, long x, long baseline, const char *cleaned)
{
	static const char *const anchors[] = { "", " text-anchor=\"middle\"",
					       " text-anchor=\"end\"" };

	fprintf(svg, "<text x=\"%ld\" y=\"%ld\" font-size=\"%d\" fill=\"#%06x\"%s%s>", x, baseline,
		faces[pen.font].pixels, pen.colour,
		faces[pen.font].bold ? " font-weight=\"bold\"" : "", anchors[pen.align]);
	kr_write_html(svg, cleaned);
	fputs("</text>\n", svg);
}

static void show(const struct kr_painter *painter, struct kr_pen pen, double x, double middle,
		 const char *cleaned)
{
	long baseline = lround(middle + faces[pen.font].pixels * 0.35);
	double width;

	if (!*cleaned)
		return;
	if (painter->pass == PASS_SVG_TEXT)
		write_svg_text(painter->svg, pen, lround(x), baseline, cleaned);
	if (painter->pass != PASS_TEXT)
		return;
	width = set_text(painter, pen.font, cleaned);
	kr_set_colour(painter->cairo, pen.colour, 1);
	cairo_move_to(painter->cairo, round(x - width * pen.align / 2), (double)baseline);
	pango_cairo_show_layout_line(painter->cairo, pango_layout_get_line_readonly(
							     painter->fonts->layouts[pen.font], 0));
	cairo_new_path(painter->cairo);
}

void kr_text(const struct kr_painter *painter, struct kr_pen pen, double x, double middle,
	     const char *text)
{
	char cleaned[KR_CLEAN_BYTES];

	kr_clean_text(text, cleaned);
	show(painter, pen, x, middle, cleaned);
}

/* Keeps that many characters, and adds an ellipsis. Returns the width. */
static double shorten(const struct kr_painter *painter, enum kr_font font, const char *cleaned,
		      long count, char shortened[KR_CLEAN_BYTES])
{
	size_t bytes = g_utf8_offset_to_pointer(cleaned, count) - cleaned;

	memcpy(mempcpy(shortened, cleaned, bytes), ELLIPSIS, sizeof(ELLIPSIS));
	return set_text(painter, font, shortened);
}

double kr_text_within(const struct kr_painter *painter, struct kr_pen pen, double x, double middle,
		      double room, const char *text)
{
	char cleaned[KR_CLEAN_BYTES], shortened[KR_CLEAN_BYTES];
	long fitting = 0, too_many;
	double width;

	kr_clean_text(text, cleaned);
	width = set_text(painter, pen.font, cleaned);
	if (width <= room || !*cleaned) {
		show(painter, pen, x, middle, cleaned);
		return width;
	}
	for (too_many = g_utf8_strlen(cleaned, -1); too_many - fitting > 1;) {
		long count = (fitting + too_many) / 2;

		if (shorten(painter, pen.font, cleaned, count, shortened) > room)
			too_many = count;
		else
			fitting = count;
	}
	width = shorten(painter, pen.font, cleaned, fitting, shortened);
	show(painter, pen, x, middle, shortened);
	return width;
}

static double prefix_width(const struct kr_painter *painter, enum kr_font font, const char *text,
			   size_t bytes)
{
	char prefix[KR_TEXT_BYTES];

	if (bytes >= sizeof(prefix))
		return INFINITY;
	snprintf(prefix, sizeof(prefix), "%.*s", (int)bytes, text);
	return kr_text_width(painter, font, prefix);
}

/* A word that is wider than a line goes on in the next, after a slash if it is a path. */
static size_t break_word(const struct kr_painter *painter, enum kr_font font, double room,
			 const char *text)
{
	size_t fitting = 1, too_many = kt_word_bytes(text);

	while (too_many > fitting + 1) {
		size_t bytes = (fitting + too_many) / 2;

		if (prefix_width(painter, font, text, bytes) > room)
			too_many = bytes;
		else
			fitting = bytes;
	}
	for (size_t bytes = fitting; bytes > fitting / 2; bytes--)
		if (text[bytes] == ' ' || (text[bytes - 1] == '/' && !g_ascii_isdigit(text[bytes])))
			return bytes;
	/* Not within a character, nor within a number such as a thread's id. */
	for (size_t bytes = fitting; bytes > fitting / 2; bytes--)
		if ((text[bytes] & 0xc0) != 0x80 && !g_ascii_isdigit(text[bytes]))
			return bytes;
	return fitting;
}

static size_t line_bytes(const struct kr_painter *painter, enum kr_font font, double room,
			 const char *text)
{
	size_t bytes = 0;

	if (prefix_width(painter, font, text, strlen(text)) <= room)
		return strlen(text);
	while (text[bytes]) {
		size_t longer = bytes + strspn(text + bytes, " ");

		longer += kt_word_bytes(text + longer);
		if (prefix_width(painter, font, text, longer) > room)
			break;
		bytes = longer;
	}
	return bytes ?: break_word(painter, font, room, text);
}

int kr_paragraph(const struct kr_painter *painter, struct kr_pen pen, double x, double middle,
		 double room, double line_height, const char *text)
{
	char line[KR_TEXT_BYTES];
	int count = 0;

	for (; *(text += strspn(text, " ")); count++) {
		size_t bytes = line_bytes(painter, pen.font, room, text);

		snprintf(line, sizeof(line), "%.*s", (int)bytes, text);
		kr_text(painter, pen, x, middle + count * line_height, line);
		text += bytes;
	}
	return count;
}
