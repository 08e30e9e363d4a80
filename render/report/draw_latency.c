// SPDX-License-Identifier: MIT
/* The latency chart as shapes and text: a dot for each request, by its start and its duration. */
#include <math.h>

#include "picture/draw.h"
#include "picture/sheet.h"
#include "report/latency.h"

#define NAME_WIDTH 180
#define SCALE_WIDTH 46 /* for the labels of durations */
#define SERIES_HEIGHT 76
#define SOLE_SERIES_HEIGHT 150
#define LOAD_HEIGHT 30
#define GAP 18
#define DOT_RADIUS 2.2
#define MIN_LABEL_PITCH 15
#define MARK_OPACITY 0.09

/* One row of the chart. */
struct band {
	const struct kr_latency_figure *figure;
	const struct kr_sheet *sheet;
	double top;
	double height;
};

static double x_of(const struct kr_latency_figure *figure, const struct kr_sheet *sheet,
		   int64_t time_ns)
{
	double share = (double)(time_ns - figure->load.from_ns) /
		       (double)(figure->load.to_ns - figure->load.from_ns);

	return sheet->plot_left + fmax(0, fmin(share, 1)) * (sheet->right - sheet->plot_left);
}

/* Takes a power of ten of a nanosecond. */
static double y_of(const struct band *band, double decade)
{
	const struct kr_latency_figure *figure = band->figure;
	double share =
		(decade - figure->first_decade) / (figure->last_decade - figure->first_decade);

	return band->top + band->height * (1 - fmax(0, fmin(share, 1)));
}

/* A dot, or a line of them from one height to another. */
static void draw_dots(const struct kr_sheet *sheet, double x, double from_y, double to_y,
		      double radius, uint32_t colour)
{
	cairo_t *cairo = sheet->painter->cairo;

	if (sheet->painter->pass != PASS_SHAPES)
		return;
	kr_set_colour(cairo, colour, 1);
	cairo_set_line_cap(cairo, CAIRO_LINE_CAP_ROUND);
	cairo_set_line_width(cairo, 2 * radius);
	cairo_move_to(cairo, x, from_y);
	cairo_line_to(cairo, x, to_y);
	cairo_stroke(cairo);
}

static void draw_cells(const struct band *band, const struct kr_latency_series *series,
		       uint8_t outcomes, uint32_t colour)
{
	const struct kr_sheet *sheet = band->sheet;
	double pitch = (sheet->right - sheet->plot_left) / KR_LATENCY_COLUMNS;

	for (int column = 0; column < KR_LATENCY_COLUMNS; column++) {
		const uint8_t *cells = series->cells[column];

		for (int level = 0; level < KR_LATENCY_LEVELS; level++) {
			int first = level;

			while (level < KR_LATENCY_LEVELS && cells[level] & outcomes)
				level++;
			if (level > first)
				draw_dots(sheet, sheet->plot_left + (column + 0.5) * pitch,
					  y_of(band, (first + 0.5) / KR_LEVELS_IN_A_DECADE),
					  y_of(band, (level - 0.5) / KR_LEVELS_IN_A_DECADE),
					  DOT_RADIUS, colour);
		}
	}
}

static void shade_marks(const struct band *band)
{
	const struct kr_sheet *sheet = band->sheet;

	for (size_t i = 0; i < band->figure->mark_count; i++) {
		const struct kr_latency_mark *mark = &band->figure->marks[i];
		double left = x_of(band->figure, sheet, mark->from_ns);

		kr_box(sheet->painter, left, band->top,
		       fmax(x_of(band->figure, sheet, mark->to_ns) - left, 2), band->height,
		       kr_blend(sheet->palette->paper, sheet->palette->accent, MARK_OPACITY));
	}
}

static void draw_level(const struct band *band, double y, const char *label)
{
	const struct kr_sheet *sheet = band->sheet;

	kr_box(sheet->painter, sheet->plot_left, round(y), sheet->right - sheet->plot_left, 0.7,
	       sheet->palette->grid);
	kr_text(sheet->painter,
		(struct kr_pen){ FONT_SMALL, sheet->palette->faint_text, ALIGN_RIGHT },
		sheet->plot_left - 6, y, label);
}

static void draw_scale(const struct band *band)
{
	const struct kr_latency_figure *figure = band->figure;
	int every = (int)ceil(MIN_LABEL_PITCH * (figure->last_decade - figure->first_decade) /
			      band->height);

	for (int decade = figure->first_decade; decade <= figure->last_decade; decade++) {
		int64_t level_ns = llround(pow(10, decade));
		char text[KR_WORD_BYTES] = "";

		if (decade % every == 9 % every)
			kr_format_time(level_ns, level_ns, level_ns, text);
		draw_level(band, y_of(band, decade), text);
	}
}

static void point_out_requests(const struct band *band, const struct kr_latency_series *series)
{
	for (size_t i = 0; i < band->figure->mark_count; i++) {
		const struct kr_latency_mark *mark = &band->figure->marks[i];
		double y = y_of(band, log10((double)MAX(mark->dur_ns, 1)));

		if (mark->series == series)
			draw_dots(band->sheet, x_of(band->figure, band->sheet, mark->start_ns), y,
				  y, 2 * DOT_RADIUS, band->sheet->palette->accent);
	}
}

/* Writes a row's name and facts, and returns the band to draw in. Moves down past both. */
static struct band begin_band(struct kr_sheet *sheet, const struct kr_latency_figure *figure,
			      double height, const char *name, const char *const *facts)
{
	struct kr_sheet names = *sheet;
	struct band band = { figure, sheet, sheet->y, height };
	char joined[KR_TEXT_BYTES] = "";

	if (!sheet->is_narrow) {
		names.right = sheet->plot_left - SCALE_WIDTH - 6;
		names.y -= 4;
	}
	kr_sheet_write(&names, FONT_BOLD, sheet->palette->text, sheet->left, name);
	for (; *facts; facts++) {
		kr_append(joined, "%s", *facts);
		if (!sheet->is_narrow)
			kr_sheet_write(&names, FONT_SMALL, sheet->palette->faint_text, sheet->left,
				       *facts);
	}
	if (sheet->is_narrow) {
		kr_sheet_write(&names, FONT_SMALL, sheet->palette->faint_text, sheet->left, joined);
		band.top = names.y + 10;
	}
	sheet->y = fmax(band.top + height, names.y);
	shade_marks(&band);
	return band;
}

static void draw_series(struct kr_sheet *sheet, const struct kr_latency_figure *figure,
			const struct kr_latency_series *series)
{
	char count[KR_WORD_BYTES], usual[KR_WORD_BYTES];
	const char *facts[] = { count, series->usual_ns ? usual : NULL, NULL };
	struct band band;

	snprintf(count, sizeof(count), "%s request%s", COUNT_TEXT(series->count),
		 series->count == 1 ? "" : "s");
	snprintf(usual, sizeof(usual), "usually %s", DURATION_TEXT(series->usual_ns));
	band = begin_band(sheet, figure,
			  figure->series_count > 1 ? SERIES_HEIGHT : SOLE_SERIES_HEIGHT,
			  series->name, facts);
	draw_scale(&band);
	draw_cells(&band, series, (uint8_t) ~(1U << KUTAP_OUTCOME_MEASURED),
		   sheet->palette->stripes);
	draw_cells(&band, series, 1U << KUTAP_OUTCOME_MEASURED,
		   kr_class_colour(sheet->palette, CLASS_USER));
	point_out_requests(&band, series);
	sheet->y += GAP;
}

static void draw_load(struct kr_sheet *sheet, const struct kr_latency_figure *figure)
{
	const struct kr_load *load = &figure->load;
	double pitch = (sheet->right - sheet->plot_left) / KR_LOAD_STEPS;
	char name[KR_WORD_BYTES];
	struct band band;

	snprintf(name, sizeof(name), "Use of %u CPU%s", load->cpu_count,
		 load->cpu_count == 1 ? "" : "s");
	band = begin_band(sheet, figure, LOAD_HEIGHT, name, (const char *[]){ NULL });
	draw_level(&band, band.top, "100%");
	for (int step = 0; step < KR_LOAD_STEPS; step++) {
		double left = round(step * pitch), busy = load->busy[step];
		double height = busy < 0 ? LOAD_HEIGHT : LOAD_HEIGHT * fmin(busy, 1);

		kr_box(sheet->painter, sheet->plot_left + left, band.top + LOAD_HEIGHT - height,
		       round((step + 1) * pitch) - left, height,
		       busy < 0 ? kr_class_colour(sheet->palette, CLASS_LOST)
				: sheet->palette->stripes);
	}
}

/* The findings come worst first, and a later one's label gives way. */
static void label_marks(struct kr_sheet *sheet, const struct kr_latency_figure *figure)
{
	struct kr_pen pen = { FONT_BOLD, sheet->palette->accent };
	double lefts[KR_LATENCY_MARKS], rights[KR_LATENCY_MARKS];

	for (size_t i = 0; i < figure->mark_count; i++) {
		const struct kr_latency_mark *mark = &figure->marks[i];
		double from = x_of(figure, sheet, mark->from_ns);
		double to = fmax(x_of(figure, sheet, mark->to_ns), from + 2), width;
		char text[KR_WORD_BYTES];
		bool is_free = true;

		snprintf(text, sizeof(text), "Stall %zu", mark->number);
		width = kr_text_width(sheet->painter, pen.font, text);
		lefts[i] = fmin((from + to - width) / 2, sheet->right - width);
		rights[i] = lefts[i] + width + 6;
		for (size_t j = 0; j < i; j++)
			is_free &= rights[i] <= lefts[j] || rights[j] <= lefts[i];
		if (is_free)
			kr_text(sheet->painter, pen, lefts[i], sheet->y + 4, text);
		kr_box(sheet->painter, from, sheet->y + 14, to - from, 2, pen.colour);
	}
	sheet->y += figure->mark_count ? 16 : 0;
}

static void add_key(struct kr_sheet *sheet, double *x, double radius, uint32_t colour,
		    const char *meaning)
{
	double middle_x = kr_sheet_key(sheet, x, meaning) + KR_SWATCH / 2.0;
	double middle_y = sheet->y + KR_SWATCH / 2.0;

	draw_dots(sheet, middle_x, middle_y, middle_y, radius, colour);
}

static void draw_legend(struct kr_sheet *sheet, const struct kr_latency_figure *figure)
{
	const struct kr_palette *palette = sheet->palette;
	double x = sheet->plot_left;
	bool has_worst = false, has_gaps = false;

	for (size_t i = 0; i < figure->mark_count; i++)
		has_worst |= figure->marks[i].series != NULL;
	for (int step = 0; step < KR_LOAD_STEPS; step++)
		has_gaps |= figure->load.busy[step] < 0;
	sheet->y += 6;
	add_key(sheet, &x, DOT_RADIUS, kr_class_colour(palette, CLASS_USER),
		"a request, when it began");
	if (has_worst)
		add_key(sheet, &x, 2 * DOT_RADIUS, palette->accent, "a stall's worst");
	if (figure->has_uncertain)
		add_key(sheet, &x, DOT_RADIUS, palette->stripes, "unfinished, or of unsure length");
	if (has_gaps)
		add_key(sheet, &x, KR_SWATCH / 2.0, kr_class_colour(palette, CLASS_LOST),
			"not recorded");
	sheet->y += KR_SWATCH;
}

static int lay_out(const struct kutap_picture *picture, const struct kr_painter *painter)
{
	const struct kr_latency_figure *figure = (const struct kr_latency_figure *)picture->figure;
	struct kr_sheet sheet = kr_sheet_begin(picture, painter, NAME_WIDTH);

	sheet.plot_left += SCALE_WIDTH;
	label_marks(&sheet, figure);
	for (size_t i = 0; i < figure->series_count; i++)
		draw_series(&sheet, figure, &figure->series[i]);
	draw_load(&sheet, figure);
	kr_sheet_time_axis(&sheet, figure->load.from_ns, figure->load.to_ns, true);
	draw_legend(&sheet, figure);
	return (int)sheet.y + 12;
}

void kr_draw_latency(const struct kutap_picture *picture, const struct kr_painter *painter)
{
	lay_out(picture, painter);
}

int kr_measure_latency(const struct kutap_picture *picture)
{
	return lay_out(picture, &(struct kr_painter){ PASS_MEASURE, picture->fonts });
}
