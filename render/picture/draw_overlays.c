// SPDX-License-Identifier: MIT
/* What is drawn beside and across the rows: who ran, pins, wakeups and the shaded stretch. */
#include <math.h>

#include "picture/draw.h"
#include "picture/words.h"

#define OWNER_BAR_HEIGHT 3
#define ARROW_HEAD 6
#define MIN_SHARED_COLUMNS 40
/* After idle time, a thread is labelled again if its last label is this far away. */
#define NAME_AGAIN_COLUMNS 160

static int end_of_run(const struct kr_scene *scene, const struct kr_owner *owners, int column)
{
	const struct kutap_thread *thread = owners[column].thread;

	while (column < scene->columns && owners[column].thread == thread)
		column++;
	return column;
}

/*
 * The last column that a thread's name may cover. It extends over idle time and other threads'
 * brief slices, while this thread has most of the busy columns.
 */
static int end_of_label(const struct kr_scene *scene, const struct kr_owner *owners, int column,
			int *held)
{
	const struct kutap_thread *thread = owners[column].thread;
	int others = 0, start = column;

	*held = 0;
	while (column < scene->columns) {
		int next = end_of_run(scene, owners, column);

		if (owners[column].thread == thread && column - start > NAME_AGAIN_COLUMNS &&
		    !owners[column - 1].thread)
			break;
		if (owners[column].thread == thread)
			*held += next - column;
		else if (owners[column].thread)
			others += next - column;
		if (owners[column].thread && owners[column].thread != thread &&
		    (next - column > 3 || others * 4 > *held))
			break;
		column = next;
	}
	return column;
}

void kr_draw_owners(const struct kr_scene *scene, const struct kr_row *row)
{
	struct kr_pen pen = { FONT_SMALL, scene->palette->text };
	const struct kr_owner *owners = row->owners;
	int bar_top = row->top - OWNER_BAR_HEIGHT - 1, named_until = 0;

	for (int column = 0, next; column < scene->columns; column = next) {
		const struct kutap_thread *thread = owners[column].thread;
		int end, held;

		next = end_of_run(scene, owners, column);
		if (!thread)
			continue;
		kr_box(scene->painter, KR_PLOT_LEFT + column, bar_top, next - column,
		       OWNER_BAR_HEIGHT, kr_thread_colour(thread));
		if (column < named_until || scene->painter->pass == PASS_SHAPES)
			continue;
		end = end_of_label(scene, owners, column, &held);
		if (held < (thread->tid ? 2 : MIN_SHARED_COLUMNS) || end - column < 12 ||
		    kr_text_width(scene->painter, pen.font, thread->name) + 4 > end - column)
			continue;
		kr_text(scene->painter, pen, KR_PLOT_LEFT + column, bar_top - 8, thread->name);
		named_until = end;
	}
}

void kr_draw_pin(const struct kr_scene *scene, enum kr_pin_kind kind, double x, double middle)
{
	cairo_t *cairo = scene->painter->cairo;

	if (scene->painter->pass != PASS_SHAPES)
		return;
	if (kind == PIN_SAMPLE) {
		cairo_arc(cairo, x, middle, 2.5, 0, 2 * M_PI);
	} else if (kind == PIN_PACKET) {
		cairo_rectangle(cairo, x - 2.5, middle - 3, 5, 5);
	} else {
		cairo_move_to(cairo, x, middle - 5);
		cairo_line_to(cairo, x + 4, middle + (kind == PIN_MARK ? 4 : -0.5));
		cairo_line_to(cairo, x, middle + 4);
		cairo_line_to(cairo, x - 4, middle + (kind == PIN_MARK ? 4 : -0.5));
		cairo_close_path(cairo);
	}
	kr_set_colour(cairo,
		      kind == PIN_MARK	       ? scene->palette->counter
		      : kind == PIN_TRACEPOINT ? scene->palette->text
					       : scene->palette->faint_text,
		      1);
	cairo_fill(cairo);
}

void kr_draw_pins(const struct kr_scene *scene, const struct kr_row *row)
{
	struct kr_pen pen = { FONT_SMALL, scene->palette->text };
	const struct kr_ruler *ruler = row->lanes[0].ruler;
	double middle = row->top + row->height + KR_PIN_HEIGHT / 2.0, next_x = scene->columns;
	char label[KR_LABEL_BYTES];

	for (int i = scene->columns / KR_PIN_COLUMNS; i >= 0; i--) {
		const struct kr_pin *pin = &row->pins[i];
		double x = floor(kr_ruler_x(ruler, pin->time_ns)) + 0.5, room = next_x - x - 14;

		if (!pin->count)
			continue;
		next_x = x;
		kr_draw_pin(scene, pin->kind, KR_PLOT_LEFT + x, middle);
		if (pin->count == 1)
			snprintf(label, sizeof(label), "%s", pin->label);
		else if (pin->mixed)
			snprintf(label, sizeof(label), KR_PHRASE_AND_MORE, pin->label,
				 COUNT_TEXT(pin->count - 1));
		else
			snprintf(label, sizeof(label), "%s ×%s", pin->label,
				 COUNT_TEXT(pin->count));
		if (room > 0 && kr_text_width(scene->painter, pen.font, label) <= room)
			kr_text(scene->painter, pen, KR_PLOT_LEFT + x + 7, middle, label);
	}
}

/* Strokes the current path, edged so as to show on any colour class, and puts a head on it. */
static void finish_arrow(const struct kr_scene *scene, double x, double y, double angle)
{
	cairo_t *cairo = scene->painter->cairo;

	kr_set_colour(cairo, scene->palette->paper, 0.55);
	cairo_set_line_width(cairo, 2.5);
	cairo_stroke_preserve(cairo);
	kr_set_colour(cairo, scene->palette->text, 0.7);
	cairo_set_line_width(cairo, 1);
	cairo_stroke(cairo);
	cairo_move_to(cairo, x, y);
	cairo_line_to(cairo, x - ARROW_HEAD * cos(angle - 0.5), y - ARROW_HEAD * sin(angle - 0.5));
	cairo_line_to(cairo, x - ARROW_HEAD * cos(angle + 0.5), y - ARROW_HEAD * sin(angle + 0.5));
	kr_set_colour(cairo, scene->palette->text, 1);
	cairo_fill(cairo);
}

void kr_draw_arrow(const struct kr_scene *scene, double from_x, double from_y, double to_x,
		   double to_y)
{
	cairo_t *cairo = scene->painter->cairo;

	if (scene->painter->pass != PASS_SHAPES)
		return;
	cairo_move_to(cairo, from_x, from_y);
	cairo_line_to(cairo, to_x, to_y);
	finish_arrow(scene, to_x, to_y, atan2(to_y - from_y, to_x - from_x));
	cairo_arc(cairo, from_x, from_y, 2, 0, 2 * M_PI);
	cairo_fill(cairo);
}

/* From just inside one row's near edge to just inside the other's, clear of their labels. */
static void join_rows(const struct kr_scene *scene, const struct kr_row *from, double from_x,
		      const struct kr_row *to, double to_x)
{
	cairo_t *cairo = scene->painter->cairo;
	double bottom = from->top + from->height;

	if (from->top < to->top) {
		kr_draw_arrow(scene, from_x, bottom - 3, to_x, to->top + 5);
	} else if (from != to) {
		kr_draw_arrow(scene, from_x, from->top + 3, to_x, to->top + to->height - 5);
	} else if (to_x - from_x > 4 * ARROW_HEAD) {
		cairo_move_to(cairo, from_x, bottom - 3);
		cairo_curve_to(cairo, from_x + 2, bottom + 8, to_x - 4, bottom + 8, to_x,
			       bottom - 3);
		finish_arrow(scene, to_x, bottom - 3, atan2(-11, 4));
	}
}

void kr_draw_wakeups(const struct kr_scene *scene, const struct kr_panel *panel)
{
	for (size_t i = 0; i < panel->arrow_count && scene->painter->pass == PASS_SHAPES; i++) {
		const struct kr_arrow *arrow = &panel->arrows[i];
		const struct kr_row *to = arrow->to_thread;
		double x = KR_PLOT_LEFT + floor(kr_ruler_x(&panel->ruler, arrow->woken_ns)) + 0.5;

		if (arrow->from_cpu && arrow->to_cpu)
			join_rows(scene, arrow->from_cpu, x, arrow->to_cpu,
				  KR_PLOT_LEFT + kr_ruler_x(&panel->ruler, arrow->ran_ns));
		if (to && arrow->from_thread)
			join_rows(scene, arrow->from_thread, x, to, x);
		else if (to)
			kr_draw_arrow(scene, x, to->top - 2, x, to->top + 8);
	}
}

void kr_draw_shade(const struct kr_scene *scene)
{
	const struct kutap_picture *picture = scene->picture;
	const struct kutap_picture_options *options = &picture->options;
	const struct kr_ruler *ruler = &picture->panels->ruler;
	const struct kr_painter *painter = scene->painter;
	double left = KR_PLOT_LEFT + floor(kr_ruler_x(ruler, options->shade_from_ns));
	double right = fmax(KR_PLOT_LEFT + ceil(kr_ruler_x(ruler, options->shade_to_ns)), left + 2);
	int top = picture->plot_top, height = picture->plot_bottom - top;
	struct kr_pen pen = { FONT_BOLD, scene->palette->accent };
	/* Pale, since headings run across it. */
	uint32_t edge = kr_blend(scene->palette->paper, pen.colour, 0.35);
	char label[KR_TEXT_BYTES] = "";
	double width, x;
	int64_t length_ns;

	if (options->shade_to_ns <= options->shade_from_ns)
		return;
	if (painter->pass == PASS_SHAPES) {
		kr_set_colour(painter->cairo, pen.colour, 0.08);
		cairo_rectangle(painter->cairo, left, top, right - left, height);
		cairo_fill(painter->cairo);
	}
	kr_box(painter, left, top, 1, height, edge);
	kr_box(painter, right - 1, top, 1, height, edge);
	kr_box(painter, left, top - 1, right - left, 3, pen.colour);
	kr_append(label, "%s", picture->shade_label);
	if (!__builtin_sub_overflow(options->shade_to_ns, options->shade_from_ns, &length_ns))
		kr_append(label, "%s", DURATION_TEXT(length_ns));
	width = fmin(kr_text_width(painter, pen.font, label), scene->columns);
	x = fmax(KR_PLOT_LEFT,
		 fmin((left + right - width) / 2, KR_PLOT_LEFT + scene->columns - width));
	kr_text_within(painter, pen, x, top - KR_AXIS_HEIGHT - 9, scene->columns, label);
}
