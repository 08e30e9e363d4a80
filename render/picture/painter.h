/* SPDX-License-Identifier: MIT */
/*
 * Shapes and text. A picture is drawn twice, once for each, so that text is always on top and an
 * SVG can hold it as text. A call that is not of the painter's pass does nothing but measure.
 */
#ifndef KR_PAINTER_H
#define KR_PAINTER_H

#include <cairo.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include <kutap/base.h>

#define KR_TEXT_BYTES 640
/* The others are no wider, so an SVG's labels still fit for a reader who lacks the first. */
#define KR_FONT_FAMILIES "DejaVu Sans,Helvetica,Arial,sans-serif"

enum kr_font {
	FONT_SMALL,
	FONT_BODY,
	FONT_BOLD,
	FONT_LEAD,
	FONT_TITLE,
	FONT_COUNT
};
enum kr_align {
	ALIGN_LEFT,
	ALIGN_CENTRE,
	ALIGN_RIGHT
};
enum kr_pass {
	PASS_MEASURE,
	PASS_SHAPES,
	PASS_TEXT,
	PASS_SVG_TEXT
};

struct kr_fonts;

struct kr_painter {
	enum kr_pass pass;
	struct kr_fonts *fonts;
	cairo_t *cairo;
	FILE *svg;
};

struct kr_pen {
	enum kr_font font;
	uint32_t colour;
	enum kr_align align;
};

/* Pango and the libraries under it crash when memory runs out, so ask before laying text out. */
bool kr_has_memory_for_text(void);

int kr_fonts_new(struct kr_fonts **fonts, struct kutap_error *error);
void kr_fonts_free(struct kr_fonts *fonts);

void kr_set_colour(cairo_t *cairo, uint32_t colour, double opacity);
void kr_box(const struct kr_painter *painter, double x, double y, double width, double height,
	    uint32_t colour);

/* Any bytes will do as text. `middle` is the height of the line's centre. */
double kr_text_width(const struct kr_painter *painter, enum kr_font font, const char *text);
void kr_text(const struct kr_painter *painter, struct kr_pen pen, double x, double middle,
	     const char *text);
/* Shortens it with an ellipsis if need be, and returns its width. */
double kr_text_within(const struct kr_painter *painter, struct kr_pen pen, double x, double middle,
		      double room, const char *text);
/* Breaks it at spaces, or within a word that is too long, and returns the number of lines. */
int kr_paragraph(const struct kr_painter *painter, struct kr_pen pen, double x, double middle,
		 double room, double line_height, const char *text);

#endif
