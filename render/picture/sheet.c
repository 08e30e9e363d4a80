// SPDX-License-Identifier: MIT
#include "picture/sheet.h"

#include <math.h>

#include "picture/draw.h"
#include "picture/words.h"

#define NARROW_WIDTH 600
#define NARROW_MARGIN 8
#define MIN_TICK_PITCH 70
#define AXIS_HEIGHT 22
#define TICK_LENGTH 4

struct kr_sheet kr_sheet_begin(const struct kutap_picture *picture,
			       const struct kr_painter *painter, double name_width)
{
	double width = picture->options.width;
	bool is_narrow = width < NARROW_WIDTH;
	double margin = is_narrow ? NARROW_MARGIN : KR_MARGIN;

	kr_box(painter, 0, 0, width, picture->height, picture->palette->paper);
	return (struct kr_sheet){ picture->palette,
				  painter,
				  margin,
				  width - margin,
				  margin + (is_narrow ? 0 : name_width),
				  .y = 14,
				  .is_narrow = is_narrow };
}

void kr_sheet_write(struct kr_sheet *sheet, enum kr_font font, uint32_t colour, double x,
		    const char *text)
{
	double line = font == FONT_TITLE ? 26 : font == FONT_LEAD ? 20 : KR_SHEET_LINE;

	sheet->y += line * kr_paragraph(sheet->painter, (struct kr_pen){ font, colour }, x,
					sheet->y + line / 2, sheet->right - x, line, text);
}

void kr_sheet_time_axis(struct kr_sheet *sheet, int64_t from_ns, int64_t to_ns, bool labels_below)
{
	const struct kr_painter *painter = sheet->painter;
	struct kr_pen pen = { FONT_SMALL, sheet->palette->faint_text };
	double width = sheet->right - sheet->plot_left, free_from = 0;
	double ns_per_pixel = (double)MAX(to_ns - from_ns, 1) / width;
	double line = labels_below ? sheet->y : sheet->y + AXIS_HEIGHT - 1;
	int64_t step_ns = kr_round_step_ns(MIN_TICK_PITCH * ns_per_pixel);

	kr_box(painter, sheet->plot_left, line, width, 1, sheet->palette->stripes);
	for (int64_t i = (from_ns + step_ns - 1) / step_ns; i <= to_ns / step_ns; i++) {
		double x = sheet->plot_left + (double)(i * step_ns - from_ns) / ns_per_pixel;
		char text[KR_WORD_BYTES] = "0";
		double text_width, text_x;

		if (i)
			kr_format_time(i * step_ns, step_ns, to_ns / step_ns * step_ns - 1, text);
		text_width = kr_text_width(painter, pen.font, text);
		text_x = fmax(sheet->left, fmin(x - text_width / 2, sheet->right - text_width));
		kr_box(painter, fmin(round(x), sheet->right - 1),
		       labels_below ? line : line - TICK_LENGTH, 1, TICK_LENGTH,
		       sheet->palette->stripes);
		if (text_x < free_from)
			continue;
		kr_text(painter, pen, text_x, line + (labels_below ? 13 : -13), text);
		free_from = text_x + text_width + 6;
	}
	sheet->y += AXIS_HEIGHT;
}

double kr_sheet_key(struct kr_sheet *sheet, double *x, const char *meaning)
{
	double width = KR_SWATCH + 6 + ceil(kr_text_width(sheet->painter, FONT_SMALL, meaning));
	double symbol_x;

	if (*x + width > sheet->right && *x > sheet->plot_left) {
		*x = sheet->plot_left;
		sheet->y += KR_LINE;
	}
	symbol_x = *x;
	kr_text(sheet->painter, (struct kr_pen){ FONT_SMALL, sheet->palette->faint_text },
		*x + KR_SWATCH + 6, sheet->y + KR_SWATCH / 2.0, meaning);
	*x += width + 18;
	return symbol_x;
}
