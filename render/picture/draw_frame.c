// SPDX-License-Identifier: MIT
/* What surrounds the rows: title, legend, time axes and notes. */
#include <math.h>

#include "picture/draw.h"
#include "picture/words.h"

#define MIN_TICK_PITCH 80
/* Ticks further than this many steps from zero would have too many digits to take in. */
#define MAX_PLAIN_STEPS 2000

int64_t kr_round_step_ns(double least_ns)
{
	least_ns = fmin(least_ns, 1e18);
	for (int64_t power = 1;; power *= 10) {
		if ((double)power >= least_ns)
			return power;
		if (2 * (double)power >= least_ns)
			return 2 * power;
		if (5 * (double)power >= least_ns)
			return 5 * power;
	}
}

/* The first trace's wall clock as it is at the window's start, so that the axis does not jump. */
static int64_t axis_wall_ns(const struct kutap_picture *picture, int64_t time_ns)
{
	int64_t from_ns = picture->panels->ruler.from_ns;

	return (int64_t)((uint64_t)kr_wall_ns(picture->panels, from_ns) - from_ns + time_ns);
}

/* Several traces share only the wall clock, so then the ticks fall on its round times. */
static int64_t axis_phase_ns(const struct kutap_picture *picture, int64_t step_ns)
{
	return picture->panel_count > 1 ? axis_wall_ns(picture, 0) % step_ns : 0;
}

static int64_t round_down(int64_t time_ns, int64_t step_ns, int64_t phase_ns)
{
	return time_ns - ((time_ns + phase_ns) % step_ns + step_ns) % step_ns;
}

struct kr_scene kr_scene(const struct kutap_picture *picture, const struct kr_painter *painter)
{
	const struct kr_ruler *ruler = &picture->panels->ruler;
	struct kr_scene scene = { picture, picture->palette, painter, .columns = ruler->columns };
	struct kr_axis *axis = &scene.axis;

	axis->step_ns = kr_round_step_ns(MIN_TICK_PITCH / ruler->columns_per_ns);
	axis->first_ns = round_down(ruler->from_ns + axis->step_ns - 1, axis->step_ns,
				    axis_phase_ns(picture, axis->step_ns));
	for (int64_t time_ns = axis->first_ns;
	     time_ns <= ruler->to_ns && axis->count < KR_MAX_TICKS; time_ns += axis->step_ns)
		axis->xs[axis->count++] =
			KR_PLOT_LEFT +
			(int)fmin(round(kr_ruler_x(ruler, time_ns)), ruler->columns - 1);
	return scene;
}

/* `side` is -1 for the axis above the rows and 1 for that below. */
static void draw_axis(const struct kr_scene *scene, int line, int side)
{
	const struct kutap_picture *picture = scene->picture;
	const struct kr_axis *axis = &scene->axis;
	const struct kr_panel *first = picture->panels;
	struct kr_pen pen = { FONT_SMALL, scene->palette->text, ALIGN_CENTRE };
	int64_t last_ns = axis->first_ns + (axis->count - 1) * axis->step_ns, base_ns = 0,
		round_ns = 1;
	bool relative = picture->panel_count > 1 || last_ns / axis->step_ns > MAX_PLAIN_STEPS;
	char word[KR_WORD_BYTES], text[KR_LABEL_BYTES] = KR_PHRASE_AXIS;

	if (relative) {
		while (round_ns < 10 * axis->step_ns && round_ns < INT64_MAX / 100)
			round_ns *= 10;
		base_ns = round_down(axis->first_ns, round_ns, axis_phase_ns(picture, round_ns));
		if (picture->panel_count > 1)
			kr_format_clock(first->info, axis_wall_ns(picture, base_ns), round_ns,
					word);
		else
			kr_format_time(base_ns, round_ns, base_ns, word);
		snprintf(text, sizeof(text), KR_PHRASE_AXIS_AFTER, word);
	}
	kr_text_within(scene->painter, (struct kr_pen){ FONT_SMALL, scene->palette->faint_text },
		       KR_MARGIN, line + side * 13, KR_NAME_ROOM - 22, text);
	kr_box(scene->painter, KR_PLOT_LEFT, line, scene->columns, 1, scene->palette->faint_text);
	for (int i = 0; i < axis->count; i++) {
		kr_format_time(axis->first_ns + i * axis->step_ns - base_ns, axis->step_ns,
			       last_ns - base_ns - 1, word);
		snprintf(text, sizeof(text), "%s%s", relative ? "+" : "", word);
		kr_box(scene->painter, axis->xs[i], side < 0 ? line - 4 : line, 1, 5,
		       scene->palette->faint_text);
		kr_text(scene->painter, pen, axis->xs[i], line + side * 13, text);
	}
}

void kr_draw_axes(const struct kr_scene *scene)
{
	draw_axis(scene, scene->picture->plot_top, -1);
	draw_axis(scene, scene->picture->plot_bottom, 1);
}

double kr_add_to_legend(struct kr_legend *legend, const char *meaning)
{
	const struct kr_scene *scene = legend->scene;
	const struct kr_painter *painter = scene->painter;
	double width = KR_SWATCH + 6 + ceil(kr_text_width(painter, FONT_BODY, meaning)), x;

	if (legend->heading || legend->x + width > scene->picture->options.width - KR_MARGIN) {
		legend->x = legend->left;
		legend->middle += KR_LINE + 2;
	}
	if (legend->heading)
		kr_text(painter, (struct kr_pen){ FONT_BODY, scene->palette->faint_text },
			KR_MARGIN, legend->middle, legend->heading);
	legend->heading = NULL;
	x = legend->x;
	legend->x += width + 20;
	kr_text(painter, (struct kr_pen){ FONT_BODY, scene->palette->text }, x + KR_SWATCH + 6,
		legend->middle, meaning);
	return x;
}

static void add_class(struct kr_legend *legend, enum kr_colour_class cls)
{
	double x;

	if (!(legend->scene->picture->classes_used & 1U << cls))
		return;
	x = kr_add_to_legend(legend, kr_class_meaning(cls));
	kr_draw_swatch(legend->scene, cls, x, legend->middle - KR_SWATCH / 2.0, KR_SWATCH,
		       KR_SWATCH);
}

static int draw_legend(const struct kr_scene *scene, int top)
{
	static const enum kr_colour_class on_cpus[] = {
		CLASS_USER,  CLASS_UNDIVIDED, CLASS_SYSCALL, CLASS_FAULT,
		CLASS_IRQ,   CLASS_SOFTIRQ,   CLASS_KERNEL,  CLASS_SCHED,
		CLASS_MUTED, CLASS_IDLE,      CLASS_LOST,    CLASS_UNRECORDED
	};
	static const char *const pins[PIN_KINDS] = { "mark", "tracepoint", "packet or message",
						     "PC sample" };
	struct kr_legend legend = { scene, KR_PLOT_LEFT, .middle = top - KR_LINE / 2,
				    .heading = "Time on a CPU" };
	double x;

	for (size_t i = 0; i < ARRAY_SIZE(on_cpus); i++)
		add_class(&legend, on_cpus[i]);
	legend.heading = "A thread waiting for";
	for (int cls = CLASS_WAIT_CPU; cls <= CLASS_WAIT_MUTED; cls++)
		add_class(&legend, cls);
	legend.heading = "Events";
	if (scene->picture->arrows_used) {
		x = kr_add_to_legend(&legend, kr_layers[KUTAP_LAYER_WAKEUPS].meaning);
		kr_draw_arrow(scene, x, legend.middle, x + KR_SWATCH + 2, legend.middle);
	}
	for (int kind = 0; kind < PIN_KINDS; kind++) {
		if (!(scene->picture->pins_used & 1U << kind))
			continue;
		x = kr_add_to_legend(&legend, pins[kind]);
		kr_draw_pin(scene, kind, x + KR_SWATCH / 2.0, legend.middle);
	}
	return legend.middle + KR_LINE;
}

/* Across the whole picture. Returns the height at which it ends. */
static int draw_paragraph(const struct kr_scene *scene, enum kr_font font, uint32_t colour, int top,
			  const char *text)
{
	int line = font == FONT_TITLE ? 26 : font == FONT_SMALL ? 16 : KR_LINE;

	return top + line * kr_paragraph(scene->painter, (struct kr_pen){ font, colour }, KR_MARGIN,
					 top + (font == FONT_TITLE ? 11 : 8),
					 scene->picture->options.width - 2 * KR_MARGIN, line, text);
}

int kr_draw_titles(const struct kr_scene *scene)
{
	const struct kutap_picture *picture = scene->picture;
	int top = draw_paragraph(scene, FONT_TITLE, scene->palette->text, 18, picture->title);

	top = draw_paragraph(scene, FONT_BOLD, scene->palette->accent, top, picture->summary);
	return draw_paragraph(scene, FONT_BODY, scene->palette->faint_text, top, picture->subtitle);
}

int kr_draw_header(const struct kr_scene *scene)
{
	return draw_legend(scene, kr_draw_titles(scene) + 8);
}

int kr_draw_notes_with(const struct kr_scene *scene, int top, const char *last_note)
{
	const struct kutap_picture *picture = scene->picture;
	uint32_t faint = scene->palette->faint_text;

	top += 8;
	for (size_t i = 0; i < picture->note_count; i++)
		top = draw_paragraph(scene, FONT_SMALL,
				     picture->notes[i].is_warning ? scene->palette->alarm : faint,
				     top, picture->notes[i].text);
	return draw_paragraph(scene, FONT_SMALL, faint, top, last_note);
}

int kr_draw_notes(const struct kr_scene *scene, int top)
{
	const struct kutap_picture *picture = scene->picture;
	const struct kr_ruler *ruler = &picture->panels->ruler;
	char text[KR_TEXT_BYTES] = "Drawn by kutap.";

	if (ruler->columns_per_ns <= 1)
		snprintf(
			text, sizeof(text),
			"A pixel is %s wide; where it holds several things, each colour's height is its share of the time.%s Drawn by kutap.",
			DURATION_TEXT(llround(1 / ruler->columns_per_ns)),
			picture->classes_used & ((2U << CLASS_WAIT_OTHER) - (1U << CLASS_WAIT_LOCK))
				? " Why a thread slept is inferred."
				: "");
	return kr_draw_notes_with(scene, top, text);
}
