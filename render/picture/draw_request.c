// SPDX-License-Identifier: MIT
/* A request's picture as shapes and text. A label that its bar cannot hold is written below it. */
#include <math.h>
#include <string.h>

#include "picture/draw.h"
#include "picture/request.h"
#include "picture/sheet.h"
#include "picture/words.h"

#define NAME_WIDTH 210
#define INDENT 12
#define MAX_INDENTS 5
#define BAR_HEIGHT 28
#define USUAL_BAR_HEIGHT 20
#define MIN_BAR_WIDTH 2
#define PADDING 8
#define ROW_GAP 9
#define CAPTION_GAP 4
/* Beside a row's main bar, one with more than 1/N of the time is also labelled in full. */
#define CAPTIONED_SHARE 5
/* A usual request that is less than 1/N as long is also drawn magnified. */
#define MAGNIFY_FROM 6
/* Room for a long path and a container's name. */
#define CAPTION_BYTES 4096

/* A waterfall on a scale. */
struct plot {
	const struct kt_waterfall *waterfall;
	int64_t whole_ns; /* the width of the plot */
	bool is_usual;
};

static double x_of(const struct kr_sheet *sheet, const struct plot *plot, int64_t time_ns)
{
	double share = (double)time_ns / (double)MAX(plot->whole_ns, 1);

	return sheet->plot_left +
	       round(fmax(0, fmin(share, 1)) * (sheet->right - sheet->plot_left));
}

static double width_of(const struct kr_sheet *sheet, const struct plot *plot,
		       const struct kt_waterfall_bar *bar)
{
	return x_of(sheet, plot, bar->start_ns + bar->dur_ns) - x_of(sheet, plot, bar->start_ns);
}

static double height_of(const struct plot *plot)
{
	return plot->is_usual ? USUAL_BAR_HEIGHT : BAR_HEIGHT;
}

/* Writes the longest of its labels that fits, and returns whether that was the whole one. */
static bool label_bar(const struct kr_sheet *sheet, const struct plot *plot,
		      const struct kt_waterfall_bar *bar, const char *time)
{
	struct kr_pen pen = { plot->is_usual ? FONT_SMALL : FONT_BODY,
			      kr_text_colour_on(kr_bar_colour(sheet->palette, bar->kind)) };
	const char *const choices[] = { bar->label, bar->word, "" };
	double room = width_of(sheet, plot, bar) - 2 * PADDING;

	for (size_t i = 0; i < ARRAY_SIZE(choices) && room > 0; i++) {
		char text[KR_TEXT_BYTES] = "";

		kr_append(text, "%s", choices[i]);
		kr_append(text, "%s", time);
		if (strlen(text) == sizeof(text) - 1 ||
		    kr_text_width(sheet->painter, pen.font, text) > room)
			continue;
		kr_text(sheet->painter, pen, x_of(sheet, plot, bar->start_ns) + PADDING,
			sheet->y + height_of(plot) / 2, text);
		return !i;
	}
	return false;
}

/* The thin ones last, so that their neighbours do not cover them. */
static void draw_bars(const struct kr_sheet *sheet, const struct plot *plot,
		      const struct kt_waterfall_row *row)
{
	for (size_t i = 0; i < 2 * row->bar_count; i++) {
		const struct kt_waterfall_bar *bar =
			&row->bars[i < row->bar_count ? i : i - row->bar_count];
		double x = x_of(sheet, plot, bar->start_ns), width = width_of(sheet, plot, bar);
		bool is_thin = width <= MIN_BAR_WIDTH;

		if (is_thin == (i >= row->bar_count))
			kr_box(sheet->painter, fmin(x, sheet->right - MIN_BAR_WIDTH), sheet->y,
			       is_thin ? MIN_BAR_WIDTH : width - 1, height_of(plot),
			       kr_bar_colour(sheet->palette, bar->kind));
	}
}

static void write_caption(struct kr_sheet *sheet, const struct kt_waterfall_bar *bar,
			  const char *time)
{
	char text[CAPTION_BYTES];

	sheet->y += CAPTION_GAP;
	kr_box(sheet->painter, sheet->plot_left, sheet->y + 3, 4, KR_SHEET_LINE - 6,
	       kr_bar_colour(sheet->palette, bar->kind));
	snprintf(text, sizeof(text), "%s · %s", bar->label, time);
	kr_sheet_write(sheet, FONT_BODY, sheet->palette->text, sheet->plot_left + PADDING + 2,
		       text);
}

/* The main bar speaks for those like it. Moves down past the bars and their captions. */
static void label_bars(struct kr_sheet *sheet, const struct plot *plot,
		       const struct kt_waterfall_row *row)
{
	const struct kr_sheet on_bars = *sheet;

	sheet->y += height_of(plot);
	for (size_t i = 0; i < row->bar_count; i++) {
		const struct kt_waterfall_bar *bar = &row->bars[i];
		bool is_main = !plot->is_usual && i == row->main_bar;
		char time[KR_WORD_BYTES];

		if (!plot->is_usual && bar->is_like_main && !is_main)
			continue;
		snprintf(time, sizeof(time), "%s%s",
			 DURATION_TEXT(is_main ? row->main_ns : bar->dur_ns),
			 is_main && row->main_count > 1 ? " in all" : "");
		if (!label_bar(&on_bars, plot, bar, time) && !plot->is_usual &&
		    (is_main || bar->dur_ns > plot->whole_ns / CAPTIONED_SHARE))
			write_caption(sheet, bar, time);
	}
}

static void name_culprit(struct kr_sheet *sheet, const struct kt_waterfall *waterfall)
{
	const struct kr_palette *palette = sheet->palette;
	char text[CAPTION_BYTES];

	sheet->y += CAPTION_GAP;
	snprintf(text, sizeof(text), "Culprit: %s", waterfall->culprit);
	if (*waterfall->culprit)
		kr_sheet_write(sheet, FONT_BOLD, palette->accent, sheet->plot_left, text);
	snprintf(text, sizeof(text), "Call stack%s%s: %s", *waterfall->code_thread ? " of " : "",
		 waterfall->code_thread, waterfall->code);
	if (*waterfall->code)
		kr_sheet_write(sheet, FONT_BODY, palette->accent, sheet->plot_left, text);
}

/* Returns the height at which it ends. */
static double write_name(struct kr_sheet sheet, const struct plot *plot,
			 const struct kt_waterfall_row *row)
{
	const struct kr_palette *palette = sheet.palette;
	double x = sheet.left + MIN(row->depth, MAX_INDENTS) * INDENT;
	bool has_detail = *row->detail && !plot->is_usual;

	if (!sheet.is_narrow) {
		sheet.right = sheet.plot_left - 10;
		sheet.y += (height_of(plot) - (1 + has_detail) * KR_SHEET_LINE) / 2;
	}
	if (row->depth) {
		kr_box(sheet.painter, x - INDENT + 2, sheet.y + 1, 1, 7, palette->stripes);
		kr_box(sheet.painter, x - INDENT + 2, sheet.y + 8, 7, 1, palette->stripes);
	}
	kr_sheet_write(&sheet, plot->is_usual ? FONT_BODY : FONT_BOLD,
		       row->has_root_cause ? palette->accent : palette->text, x, row->name);
	if (has_detail)
		kr_sheet_write(&sheet, FONT_SMALL, palette->faint_text, x, row->detail);
	return sheet.y;
}

static void draw_plot(struct kr_sheet *sheet, const struct plot *plot)
{
	for (size_t i = 0; i < plot->waterfall->row_count; i++) {
		const struct kt_waterfall_row *row = &plot->waterfall->rows[i];
		double name_bottom;

		sheet->y += plot->is_usual ? ROW_GAP / 2 : ROW_GAP;
		name_bottom = write_name(*sheet, plot, row);
		if (sheet->is_narrow)
			sheet->y = name_bottom + 2;
		draw_bars(sheet, plot, row);
		label_bars(sheet, plot, row);
		if (row->has_root_cause)
			name_culprit(sheet, plot->waterfall);
		sheet->y = fmax(sheet->y, name_bottom);
	}
}

/* In the names' column, beside what comes next; in a narrow sheet, above it. */
static void write_heading(struct kr_sheet *sheet, uint32_t colour, enum kr_font font,
			  const char *text)
{
	if (sheet->is_narrow)
		kr_sheet_write(sheet, font, colour, sheet->left, text);
	else
		kr_text_within(sheet->painter, (struct kr_pen){ font, colour }, sheet->left,
			       sheet->y + KR_SHEET_LINE / 2.0, NAME_WIDTH - 14, text);
}

static void draw_usual(struct kr_sheet *sheet, const struct kr_request_figure *figure,
		       int64_t whole_ns)
{
	const struct kr_palette *palette = sheet->palette;
	struct plot plot = { &figure->usual, whole_ns, true };
	double width = fmax(x_of(sheet, &plot, figure->usual.dur_ns) - sheet->plot_left, 1);
	char text[KR_TEXT_BYTES];

	sheet->y += 16;
	kr_box(sheet->painter, sheet->left, sheet->y, sheet->right - sheet->left, 1, palette->grid);
	sheet->y += 13;
	snprintf(text, sizeof(text), "A usual request: %s", DURATION_TEXT(figure->usual.dur_ns));
	write_heading(sheet, palette->text, FONT_BOLD, text);
	if (figure->usual.dur_ns < whole_ns / MAGNIFY_FROM) {
		kr_box(sheet->painter, sheet->plot_left, sheet->y, width, KR_SHEET_LINE,
		       palette->text);
		kr_sheet_write(sheet, FONT_SMALL, palette->faint_text,
			       sheet->plot_left + width + PADDING,
			       "← all of it, on the same scale");
		sheet->y += 8;
		plot.whole_ns = figure->usual.dur_ns;
		snprintf(text, sizeof(text), "Magnified %s times",
			 COUNT_TEXT(whole_ns / MAX(plot.whole_ns, 1)));
		write_heading(sheet, palette->faint_text, FONT_SMALL, text);
	}
	kr_sheet_time_axis(sheet, 0, plot.whole_ns, false);
	draw_plot(sheet, &plot);
}

static uint32_t kinds_in(const struct kt_waterfall *waterfall)
{
	uint32_t kinds = 0;

	for (size_t i = 0; i < waterfall->row_count; i++)
		for (size_t j = 0; j < waterfall->rows[i].bar_count; j++)
			kinds |= 1U << waterfall->rows[i].bars[j].kind;
	return kinds;
}

static void draw_legend(struct kr_sheet *sheet, const struct kr_request_figure *figure)
{
	uint32_t kinds = kinds_in(&figure->own) | kinds_in(&figure->usual);
	double x = sheet->plot_left;

	sheet->y += 18;
	for (int kind = 0; kind < KT_BAR_KINDS; kind++) {
		double swatch_x;

		if (!(kinds & 1U << kind))
			continue;
		swatch_x = kr_sheet_key(sheet, &x, kt_bar_meaning(kind));
		kr_box(sheet->painter, swatch_x, sheet->y, KR_SWATCH, KR_SWATCH,
		       kr_bar_colour(sheet->palette, kind));
	}
	sheet->y += KR_LINE;
	if (figure->own.row_count > 1)
		kr_sheet_write(sheet, FONT_SMALL, sheet->palette->faint_text, sheet->plot_left,
			       "An indented row shows what went on while the row above it waited.");
}

static void write_header(struct kr_sheet *sheet, const struct kutap_picture *picture)
{
	const struct kr_request_figure *figure = kr_request_of(picture);
	uint32_t colour = sheet->palette->text;

	sheet->y += 4;
	kr_sheet_write(sheet, FONT_TITLE, colour, sheet->left, picture->title);
	sheet->y += 6;
	kr_sheet_write(sheet, FONT_LEAD, colour, sheet->left, figure->reason);
	sheet->y += *figure->advice ? 4 : 0;
	kr_sheet_write(sheet, FONT_LEAD, sheet->palette->faint_text, sheet->left, figure->advice);
	sheet->y += 14;
	kr_box(sheet->painter, sheet->left, sheet->y, sheet->right - sheet->left, 1,
	       sheet->palette->grid);
	sheet->y += 13;
}

static void write_footer(struct kr_sheet *sheet, const struct kutap_picture *picture)
{
	char text[KR_TEXT_BYTES] = "";

	sheet->y += 12;
	for (size_t i = 0; i < picture->note_count; i++)
		kr_sheet_write(sheet, FONT_SMALL, sheet->palette->faint_text, sheet->left,
			       picture->notes[i].text);
	kr_append(text, "%s", picture->subtitle);
	kr_append(text, "drawn by kutap");
	kr_sheet_write(sheet, FONT_SMALL, sheet->palette->faint_text, sheet->left, text);
}

static int lay_out(const struct kutap_picture *picture, const struct kr_painter *painter)
{
	const struct kr_request_figure *figure = kr_request_of(picture);
	struct kr_sheet sheet = kr_sheet_begin(picture, painter, NAME_WIDTH);
	struct plot plot = { &figure->own, MAX(figure->own.dur_ns, figure->usual.dur_ns) };
	char text[KR_TEXT_BYTES];

	if (figure->reason)
		write_header(&sheet, picture);
	snprintf(text, sizeof(text), "This request: %s%s",
		 figure->is_open_ended ? KR_PHRASE_AT_LEAST : "",
		 DURATION_TEXT(figure->own.dur_ns));
	write_heading(&sheet, sheet.palette->text, FONT_BOLD, text);
	kr_sheet_time_axis(&sheet, 0, plot.whole_ns, false);
	draw_plot(&sheet, &plot);
	if (figure->usual.row_count)
		draw_usual(&sheet, figure, plot.whole_ns);
	draw_legend(&sheet, figure);
	if (figure->reason)
		write_footer(&sheet, picture);
	return (int)sheet.y + 14;
}

void kr_draw_request(const struct kutap_picture *picture, const struct kr_painter *painter)
{
	lay_out(picture, painter);
}

int kr_measure_request(const struct kutap_picture *picture)
{
	return lay_out(picture, &(struct kr_painter){ PASS_MEASURE, picture->fonts });
}
