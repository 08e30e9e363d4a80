// SPDX-License-Identifier: MIT
/* The whole picture, row by row: a name on the left, the lanes, and a summary on the right. */
#include <math.h>

#include "picture/draw.h"
#include "picture/words.h"

#define INDENT 10
#define SUMMARY_ROOM (KR_PLOT_RIGHT_MARGIN - 18)

static void draw_heading(const struct kr_scene *scene, const struct kr_panel *panel,
			 enum kutap_layer layer)
{
	const struct kr_group *group = &panel->groups[layer];
	int middle = group->heading_top + KR_HEADING_HEIGHT - 13;
	const char *phrase = kr_layers[layer].meaning;
	char text[KR_TEXT_BYTES] = "";

	if (group->left_out)
		kr_append(text, "%zu shown, %s%s left out", group->count,
			  group->overflowed ? "over " : "", COUNT_TEXT(group->left_out));
	else if (layer == KUTAP_LAYER_CPUS && panel->cpu_style == CPUS_HEAT)
		phrase =
			"a line for each, in the colours of its work, mixed; the stronger, the busier";
	else if (layer == KUTAP_LAYER_CPUS && panel->cpu_style == CPUS_FULL)
		phrase = "what each was doing; above it, which thread was running";
	kr_append(text, "%s", phrase);
	kr_text(scene->painter, (struct kr_pen){ FONT_BOLD, scene->palette->text }, KR_MARGIN,
		middle, kr_layers[layer].title);
	kr_text_within(scene->painter, (struct kr_pen){ FONT_SMALL, scene->palette->faint_text },
		       KR_PLOT_LEFT, middle, scene->columns + SUMMARY_ROOM, text);
}

static void draw_name(const struct kr_scene *scene, const struct kr_row *row)
{
	const struct kr_painter measurer = { PASS_MEASURE, scene->painter->fonts };
	struct kr_pen pen = { FONT_BODY, scene->palette->text };
	int lines;

	if (*row->caption) {
		kr_text_within(scene->painter, pen, KR_MARGIN, row->top - KR_LINE / 2.0,
			       KR_NAME_ROOM + scene->columns, row->caption);
		return;
	}
	lines = kr_paragraph(&measurer, pen, 0, 0, KR_NAME_ROOM, 0, row->name);
	kr_paragraph(scene->painter, pen, KR_MARGIN,
		     row->top + (row->height - (lines - 1) * KR_NAME_LINE) / 2.0, KR_NAME_ROOM,
		     KR_NAME_LINE, row->name);
}

static void draw_thread_caption(const struct kr_scene *scene, const struct kr_row *row)
{
	struct kr_pen bold = { FONT_BOLD, scene->palette->accent };
	double middle = row->top - KR_LINE / 2.0, room = KR_NAME_ROOM + scene->columns, used = 0;

	if (row->role)
		used = kr_text_within(scene->painter, bold, KR_MARGIN, middle, room, row->role) +
		       10;
	kr_text_within(scene->painter, (struct kr_pen){ FONT_SMALL, scene->palette->faint_text },
		       KR_MARGIN + used, middle, room - used, row->caption);
}

static void draw_thread_name(const struct kr_scene *scene, const struct kr_row *row)
{
	const struct kr_painter *painter = scene->painter;
	struct kr_pen pen = { FONT_BODY, scene->palette->text };
	struct kr_pen faint = { FONT_SMALL, scene->palette->faint_text };
	double x = KR_MARGIN + (row->indented ? INDENT : 0), end = KR_MARGIN + KR_NAME_ROOM;
	double middle = row->top + row->height / 2.0;
	char tid[KR_WORD_BYTES];

	draw_thread_caption(scene, row);
	kr_box(painter, x, row->top + 3, 4, row->height - 6, kr_thread_colour(row->thread));
	x += 9;
	faint.align = ALIGN_RIGHT;
	snprintf(tid, sizeof(tid), "%u", row->thread->tid);
	kr_text(painter, faint, end, middle, tid);
	end -= kr_text_width(painter, faint.font, tid) + 5;
	if (kr_text_width(painter, pen.font, row->name) > end - x)
		pen.font = FONT_SMALL;
	kr_text_within(painter, pen, x, middle, end - x, row->name);
}

/* As a share of the time that is known, so that a loss does not pass for idleness. */
static void format_load(const struct kr_lane *lane, char *text)
{
	double busy_ns = kr_lane_total_ns(lane, 0, CLASS_LAST_RUNNING);
	double known_ns = busy_ns + kr_lane_total_ns(lane, CLASS_IDLE, CLASS_IDLE);
	double percent = known_ns > 0 ? 100 * busy_ns / known_ns : 0;

	if (percent > 0 && percent < 1)
		snprintf(text, KR_LABEL_BYTES, KR_PHRASE_NEARLY_IDLE);
	else if (known_ns > 0)
		snprintf(text, KR_LABEL_BYTES, KR_PHRASE_BUSY, percent);
}

static void draw_summary(const struct kr_scene *scene, const struct kr_panel *panel,
			 enum kutap_layer layer, const struct kr_row *row)
{
	struct kr_pen pen = { FONT_SMALL, scene->palette->faint_text };
	const struct kr_counter *counter = &row->counter;
	const struct kr_lane *lane = &row->lanes[0];
	char first[KR_LABEL_BYTES] = "", second[KR_LABEL_BYTES] = "";
	double x = KR_PLOT_LEFT + scene->columns + 10, middle = row->top + row->height / 2.0;

	if (layer == KUTAP_LAYER_CPUS) {
		format_load(lane, first);
	} else if (layer == KUTAP_LAYER_THREADS) {
		int64_t ran_ns = panel->threads[row->thread->index].own_ns;
		int64_t queued_ns = panel->threads[row->thread->index].queued_ns;

		snprintf(first, sizeof(first), ran_ns ? KR_PHRASE_RAN : "did not run",
			 DURATION_TEXT(ran_ns));
		if (queued_ns > ran_ns / 10)
			snprintf(second, sizeof(second), KR_PHRASE_NO_CPU,
				 DURATION_TEXT(queued_ns));
	} else if (layer == KUTAP_LAYER_RPCS) {
		snprintf(first, sizeof(first), "took %s", DURATION_TEXT(llround(row->weight)));
	} else if (counter->ranges) {
		snprintf(first, sizeof(first), KR_PHRASE_PEAK,
			 KR_VALUE(counter->peak, counter->unit));
		if (layer != KUTAP_LAYER_IPC)
			snprintf(second, sizeof(second), "final %s",
				 KR_VALUE(counter->value, counter->unit));
	} else if (row->interval_count == 1) {
		snprintf(first, sizeof(first), "once, %s", DURATION_TEXT(row->longest_ns));
	} else if (row->interval_count) {
		snprintf(first, sizeof(first), "%s times", COUNT_TEXT(row->interval_count));
		snprintf(second, sizeof(second), "up to %s", DURATION_TEXT(row->longest_ns));
	}
	kr_text_within(scene->painter, pen, x, *second ? middle - 6 : middle, SUMMARY_ROOM, first);
	kr_text_within(scene->painter, pen, x, middle + 6, SUMMARY_ROOM, second);
}

static void draw_row(const struct kr_scene *scene, const struct kr_panel *panel,
		     enum kutap_layer layer, const struct kr_row *row)
{
	int pitch = row->height / row->lane_count;

	if (row->thread)
		draw_thread_name(scene, row);
	else
		draw_name(scene, row);
	draw_summary(scene, panel, layer, row);
	if (row->counter.ranges) {
		kr_draw_counter(scene, row);
		return;
	}
	for (int i = 0; i < row->lane_count; i++) {
		int top = row->top + i * pitch, height = pitch - (row->lane_count > 1);

		/* No idle background: outside its lifetime a thread or request does not exist. */
		if (layer == KUTAP_LAYER_THREADS || layer == KUTAP_LAYER_RPCS)
			kr_box(scene->painter, KR_PLOT_LEFT, top + height - 1, scene->columns, 1,
			       scene->palette->grid);
		else
			kr_draw_ground(scene, top, height);
		kr_draw_lane(scene, &row->lanes[i], row->cpu_count ?: 1, top, height);
		kr_draw_labels(scene, panel, layer, &row->lanes[i], top, height);
	}
	if (row->owners)
		kr_draw_owners(scene, row);
	if (row->pins)
		kr_draw_pins(scene, row);
}

static void draw_heat_map(const struct kr_scene *scene, const struct kr_group *group)
{
	struct kr_pen pen = { FONT_SMALL, scene->palette->text, ALIGN_RIGHT };
	size_t every = 1;

	while (every * group->rows[0]->height < 28)
		every *= 2;
	for (size_t i = 0; i < group->count; i++) {
		const struct kr_row *row = group->rows[i];

		kr_draw_heat(scene, row);
		if (i % every)
			continue;
		kr_box(scene->painter, KR_PLOT_LEFT - 6, row->top, 5, 1,
		       scene->palette->faint_text);
		kr_text(scene->painter, pen, KR_PLOT_LEFT - 10, row->top + 1, row->name);
	}
}

static void draw_panel_title(const struct kr_scene *scene, const struct kr_panel *panel)
{
	double room = scene->picture->options.width - 2 * KR_MARGIN, used;
	char facts[KR_TEXT_BYTES];

	kr_describe_panel(panel, facts);
	kr_box(scene->painter, KR_MARGIN - 6, panel->top + 10, room + 12, 24, scene->palette->grid);
	used = kr_text_within(scene->painter, (struct kr_pen){ FONT_BOLD, scene->palette->text },
			      KR_MARGIN, panel->top + 22, room / 2, panel->name);
	used = fmax(used + 16, KR_PLOT_LEFT - KR_MARGIN);
	kr_text_within(scene->painter, (struct kr_pen){ FONT_SMALL, scene->palette->text },
		       KR_MARGIN + used, panel->top + 22, room - used, facts);
}

/* Behind the rows, so that it shows in the gaps between them and hides nothing. */
static void draw_grid(const struct kr_scene *scene, const struct kr_group *group)
{
	const struct kr_row *last = group->rows[group->count - 1];
	int top = group->heading_top + KR_HEADING_HEIGHT - 3;

	for (int i = 0; i < scene->axis.count; i++)
		kr_box(scene->painter, scene->axis.xs[i], top, 1,
		       last->top + last->height + 3 - top, scene->palette->grid);
}

static void draw_panel(const struct kr_scene *scene, const struct kr_panel *panel)
{
	if (scene->picture->panel_count > 1)
		draw_panel_title(scene, panel);
	for (int layer = 0; layer < KR_LAYER_COUNT; layer++) {
		const struct kr_group *group = &panel->groups[layer];
		bool cpus = layer == KUTAP_LAYER_CPUS;

		if (!kr_shows(panel, layer) || !group->count)
			continue;
		draw_heading(scene, panel, layer);
		draw_grid(scene, group);
		if (cpus && panel->cpu_style != CPUS_FULL)
			draw_row(scene, panel, layer, &panel->all_cpus);
		if (cpus && panel->cpu_style == CPUS_HEAT) {
			draw_heat_map(scene, group);
			continue;
		}
		for (size_t i = 0; i < group->count; i++)
			draw_row(scene, panel, layer, group->rows[i]);
	}
	kr_draw_wakeups(scene, panel);
}

void kr_draw(const struct kutap_picture *picture, const struct kr_painter *painter)
{
	struct kr_scene scene = kr_scene(picture, painter);

	kr_box(painter, 0, 0, picture->options.width, picture->height, scene.palette->paper);
	kr_draw_header(&scene);
	kr_draw_axes(&scene);
	/* Behind the rows, so that their colours stay those of the legend. */
	kr_draw_shade(&scene);
	for (size_t i = 0; i < picture->panel_count; i++)
		draw_panel(&scene, &picture->panels[i]);
	kr_draw_notes(&scene, picture->plot_bottom + KR_AXIS_HEIGHT);
}
