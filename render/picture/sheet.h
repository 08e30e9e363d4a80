/* SPDX-License-Identifier: MIT */
/*
 * A figure that flows from top to bottom at any width. The same code draws it and, with a painter
 * that only measures, finds its height.
 */
#ifndef KR_SHEET_H
#define KR_SHEET_H

#include "picture/picture.h"

#define KR_SHEET_LINE 16

struct kr_sheet {
	const struct kr_palette *palette;
	const struct kr_painter *painter;
	double left; /* the margins */
	double right;
	double plot_left; /* names stand before this; in a narrow sheet, above their rows */
	double y; /* all above this is used */
	bool is_narrow;
};

/* Paints the paper. */
struct kr_sheet kr_sheet_begin(const struct kutap_picture *picture,
			       const struct kr_painter *painter, double name_width);
/* Wrapped between x and the right margin. Moves down past it. */
void kr_sheet_write(struct kr_sheet *sheet, enum kr_font font, uint32_t colour, double x,
		    const char *text);
/* Labels above a line, or below it, from plot_left to the right margin. Moves down past both. */
void kr_sheet_time_axis(struct kr_sheet *sheet, int64_t from_ns, int64_t to_ns, bool labels_below);
/* Writes a legend's words at *x, on a new line if need be, and returns where its symbol goes. */
double kr_sheet_key(struct kr_sheet *sheet, double *x, const char *meaning);

#endif
