// SPDX-License-Identifier: MIT
/* The inside of a row: stacked columns and their labels, heat map cells, or a counter. */
#include <math.h>

#include "picture/draw.h"
#include "picture/words.h"

#define LABEL_PADDING 3
#define MIN_LABEL_ROOM 18
#define HEAT_LEVELS 16
#define STRIPE_PITCH 7
#define HATCHED 0x1000000U

/* Builds a path of steps above a baseline, a column at a time, with a corner only at a change. */
struct step_path {
	cairo_t *cairo;
	double base;
	double height;
};

static void path_step(struct step_path *path, int column, double height)
{
	double x = KR_PLOT_LEFT + column;

	height = round(height * 8) / 8;
	if (height == path->height)
		return;
	if (path->height == 0)
		cairo_move_to(path->cairo, x, path->base);
	else
		cairo_line_to(path->cairo, x, path->base - path->height);
	cairo_line_to(path->cairo, x, path->base - height);
	if (height == 0)
		cairo_close_path(path->cairo);
	path->height = height;
}

static bool is_hatched(enum kr_colour_class cls)
{
	return cls == CLASS_LOST || cls == CLASS_UNRECORDED;
}

static void fill_path(const struct kr_scene *scene, enum kr_colour_class cls)
{
	cairo_t *cairo = scene->painter->cairo;
	double left, top, right, bottom;

	kr_set_colour(cairo, kr_class_colour(scene->palette, cls), 1);
	if (!is_hatched(cls)) {
		cairo_fill(cairo);
		return;
	}
	cairo_path_extents(cairo, &left, &top, &right, &bottom);
	cairo_save(cairo);
	cairo_fill_preserve(cairo);
	cairo_clip(cairo);
	/* Stripes lie where x + y is a multiple of the pitch, so they run on across rows. */
	for (int sum = (int)(left + top) / STRIPE_PITCH * STRIPE_PITCH; sum < right + bottom + 2;
	     sum += STRIPE_PITCH) {
		cairo_move_to(cairo, sum - top + 1, top - 1);
		cairo_rel_line_to(cairo, top - bottom - 2, bottom - top + 2);
	}
	kr_set_colour(cairo, cls == CLASS_LOST ? scene->palette->alarm : scene->palette->stripes,
		      1);
	cairo_set_line_width(cairo, 1.2);
	cairo_stroke(cairo);
	cairo_restore(cairo);
}

void kr_draw_swatch(const struct kr_scene *scene, enum kr_colour_class cls, double x, double y,
		    double width, double height)
{
	uint32_t colour = kr_class_colour(scene->palette, cls);

	if (scene->painter->pass != PASS_SHAPES)
		return;
	kr_box(scene->painter, x, y, width, height, kr_blend(colour, scene->palette->text, 0.25));
	cairo_rectangle(scene->painter->cairo, x + 1, y + 1, width - 2, height - 2);
	fill_path(scene, cls);
}

void kr_draw_ground(const struct kr_scene *scene, int top, int height)
{
	kr_box(scene->painter, KR_PLOT_LEFT, top, scene->columns, height,
	       kr_class_colour(scene->palette, CLASS_IDLE));
}

static bool is_full(const struct kr_lane *lane, int column, enum kr_colour_class cls)
{
	return column >= 0 && column < lane->ruler->columns && lane->shares[cls][column] >= 1;
}

/* The height in pixels of a colour class and all those beneath it. */
static double stack_height(const struct kr_lane *lane, int column, enum kr_colour_class cls,
			   double capacity, int height)
{
	double beneath = 0, running = 0, total = 0;

	if (lane->shares[cls][column] <= 0)
		return 0;
	for (enum kr_colour_class other = 0; other < CLASS_COUNT; other++) {
		total += lane->shares[other] ? lane->shares[other][column] : 0;
		if (other == cls)
			beneath = total;
		if (other == CLASS_INTERVAL)
			running = total;
	}
	/* The ragged end of a wide bar, with nothing beside it, is rounded to the pixel. */
	if (total == lane->shares[cls][column] && total < capacity &&
	    (is_full(lane, column - 1, cls) || is_full(lane, column + 1, cls)) && capacity == 1)
		return round(total) * height;
	/* Any running time gets at least one pixel, so that it is not mistaken for idle. */
	if (cls <= CLASS_INTERVAL && running * height < capacity)
		return beneath / running;
	return beneath / fmax(total, capacity) * height;
}

/* Where two blocks meet inside a column, the larger takes it all, for a clean edge. */
static void draw_edges(const struct kr_scene *scene, const struct kr_lane *lane, int top,
		       int height)
{
	for (size_t i = 0; i < lane->block_count; i++) {
		const struct kr_block *block = &lane->blocks[i], *before = block - !!i;
		double x = kr_ruler_x(lane->ruler, block->span.start_ns), column = floor(x);
		enum kr_colour_class cls = x - column < 0.5 ? block->cls : before->cls;

		if (!i || before->span.start_ns + before->span.dur_ns != block->span.start_ns)
			continue;
		if (before->cls == block->cls && cls < CLASS_LOST &&
		    (double)before->span.dur_ns * lane->ruler->columns_per_ns > 8)
			kr_box(scene->painter, KR_PLOT_LEFT + column, top, 1, height,
			       scene->palette->paper);
		else if (x > column && before->cls != block->cls && !is_hatched(cls))
			kr_box(scene->painter, KR_PLOT_LEFT + column, top, 1, height,
			       kr_class_colour(scene->palette, cls));
	}
}

/* A loss too short for its hatching to show must still be seen. */
static void flag_losses(const struct kr_scene *scene, const struct kr_lane *lane, int top)
{
	const double *lost = lane->shares[CLASS_LOST];

	for (int column = 0; lost && column < scene->columns; column++) {
		int first = column;

		while (column < scene->columns && lost[column] > 0)
			column++;
		if (column > first)
			kr_box(scene->painter, KR_PLOT_LEFT + first, top, fmax(column - first, 3),
			       2, scene->palette->alarm);
	}
}

/* From the top class down, each reaching the baseline, so that no seam shows between them. */
void kr_draw_lane(const struct kr_scene *scene, const struct kr_lane *lane, double capacity,
		  int top, int height)
{
	if (scene->painter->pass != PASS_SHAPES)
		return;
	for (int cls = CLASS_IDLE - 1; cls >= 0; cls--) {
		struct step_path path = { scene->painter->cairo, top + height };

		if (!lane->shares[cls])
			continue;
		for (int column = 0; column < scene->columns; column++)
			path_step(&path, column, stack_height(lane, column, cls, capacity, height));
		path_step(&path, scene->columns, 0);
		fill_path(scene, cls);
	}
	draw_edges(scene, lane, top, height);
	flag_losses(scene, lane, top);
}

static void label_block(const struct kr_scene *scene, const struct kr_block *block,
			const char *label, double centre, double middle, double width)
{
	uint32_t ground = kr_class_colour(scene->palette, block->cls);
	struct kr_pen pen = { FONT_SMALL, kr_label_colour(scene->palette, block->cls),
			      ALIGN_CENTRE };

	if (is_hatched(block->cls))
		kr_box(scene->painter, centre - width / 2 - LABEL_PADDING, middle - 7,
		       width + 2 * LABEL_PADDING, 14, ground);
	kr_text(scene->painter, pen, centre, middle, label);
}

void kr_draw_labels(const struct kr_scene *scene, const struct kr_panel *panel,
		    enum kutap_layer layer, const struct kr_lane *lane, int top, int height)
{
	struct kr_labels labels;

	for (size_t i = 0; i < lane->block_count; i++) {
		const struct kr_block *block = &lane->blocks[i];
		double left = kr_ruler_x(lane->ruler, block->span.start_ns);
		double right = kr_ruler_x(lane->ruler, block->span.start_ns + block->span.dur_ns);
		double room = right - left - 2 * LABEL_PADDING;

		/* Idle time and ordinary sleeps get a label only where there is plenty of room. */
		if (block->cls >= CLASS_WAIT_OTHER && !is_hatched(block->cls))
			room -= 40;
		if (room < MIN_LABEL_ROOM ||
		    (scene->painter->pass == PASS_SHAPES && !is_hatched(block->cls)))
			continue;
		kr_label_block(panel, layer, block, &labels);
		for (int choice = 0; choice < KR_LABEL_CHOICES; choice++) {
			const char *label = labels.choices[choice];
			double width = kr_text_width(scene->painter, FONT_SMALL, label);

			if (!*label || width > room)
				continue;
			label_block(scene, block, label, KR_PLOT_LEFT + (left + right) / 2,
				    top + height / 2.0, width);
			break;
		}
	}
}

/* A cell's colours mixed by their shares, or HATCHED with the class to hatch it in. */
static uint32_t heat_colour(const struct kr_scene *scene, const struct kr_row *row, int cell)
{
	const struct kr_lane *lane = &row->lanes[0];
	uint32_t colour = 0;
	double busy = 0;

	if (lane->shares[CLASS_LOST] && lane->shares[CLASS_LOST][cell] > 0)
		return HATCHED | CLASS_LOST;
	for (int cls = 0; cls <= CLASS_LAST_RUNNING; cls++) {
		double share = lane->shares[cls] ? lane->shares[cls][cell] : 0;

		busy += share;
		if (share > 0)
			colour = kr_blend(colour, kr_class_colour(scene->palette, cls),
					  round(share / busy * HEAT_LEVELS) / HEAT_LEVELS);
	}
	if (lane->shares[CLASS_UNRECORDED] && lane->shares[CLASS_UNRECORDED][cell] > busy)
		return HATCHED | CLASS_UNRECORDED;
	busy = fmin(ceil(busy / row->cpu_count * HEAT_LEVELS - 0.04), HEAT_LEVELS) / HEAT_LEVELS;
	return kr_blend(kr_class_colour(scene->palette, CLASS_IDLE), colour, busy);
}

void kr_draw_heat(const struct kr_scene *scene, const struct kr_row *row)
{
	int cells = row->lanes[0].ruler->columns;

	if (scene->painter->pass != PASS_SHAPES)
		return;
	for (int cell = 0; cell < cells;) {
		uint32_t colour = heat_colour(scene, row, cell);
		int left = KR_PLOT_LEFT + cell * scene->columns / cells, width;

		while (++cell < cells && heat_colour(scene, row, cell) == colour)
			;
		width = KR_PLOT_LEFT + cell * scene->columns / cells - left;
		if (colour & HATCHED) {
			cairo_rectangle(scene->painter->cairo, left, row->top, width, row->height);
			fill_path(scene, colour & ~HATCHED);
		} else {
			kr_box(scene->painter, left, row->top, width, row->height, colour);
		}
	}
}

/* Writes the value on each level stretch that is long enough: under the line, or else over it. */
static void label_levels(const struct kr_scene *scene, const struct kr_row *row, double least,
			 double pixels)
{
	struct kr_pen pen = { FONT_SMALL, scene->palette->faint_text, ALIGN_CENTRE };
	const struct kr_range *ranges = row->counter.ranges;

	for (int first = 0, end; first < scene->columns; first = end) {
		double value = ranges[first].low, height = (value - least) * pixels;
		char text[KR_WORD_BYTES];

		for (end = first + 1; end < scene->columns && ranges[first].high == value; end++)
			if (ranges[end].low != value || ranges[end].high != value)
				break;
		if (end - first < 40 || fabs(value) >= 0x1p63)
			continue;
		kr_format_value((int64_t)value, row->counter.unit, text);
		if (kr_text_width(scene->painter, pen.font, text) + 20 < end - first)
			kr_text(scene->painter, pen, KR_PLOT_LEFT + (first + end) / 2.0,
				row->top + row->height - height + (height >= 13 ? 7 : -9), text);
	}
}

/* Solid between the minimum and the maximum in each column, and pale below. */
void kr_draw_counter(const struct kr_scene *scene, const struct kr_row *row)
{
	const struct kr_counter *counter = &row->counter;
	double least = fmin(0, (double)counter->least);
	double pixels = (row->height - 4) / fmax((double)counter->ceiling - least, 1);
	uint32_t idle = kr_class_colour(scene->palette, CLASS_IDLE);

	if (scene->painter->pass != PASS_SHAPES) {
		label_levels(scene, row, least, pixels);
		return;
	}
	kr_draw_ground(scene, row->top, row->height);
	for (int pale = 0; pale < 2; pale++) {
		struct step_path path = { scene->painter->cairo, row->top + row->height };

		for (int column = 0; column < scene->columns; column++) {
			const struct kr_range *range = &counter->ranges[column];
			double height = pale ? round((range->low - least) * pixels)
					     : round((range->high - least) * pixels) + 2;

			path_step(&path, column, range->low <= range->high ? height : 0);
		}
		path_step(&path, scene->columns, 0);
		kr_set_colour(path.cairo, kr_blend(idle, scene->palette->counter, pale ? 0.16 : 1),
			      1);
		cairo_fill(path.cairo);
	}
}
