// SPDX-License-Identifier: MIT
/* Positions the rows, and writes the header above them and the notes below. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hooks.h"
#include "picture/draw.h"
#include "picture/words.h"
#include "present/light.h"

static void choose_shade(struct kutap_picture *picture)
{
	const struct kutap_firing *firing = picture->panels->info->firing;
	struct kutap_picture_options *options = &picture->options;

	if (options->shade_to_ns > options->shade_from_ns) {
		kr_append(picture->shade_label, "%s", options->shade_label ?: "");
	} else if (firing && firing->dur_ns > 0 &&
		   !__builtin_add_overflow(firing->start_ns, kutap_firing_dur_ns(firing),
					   &options->shade_to_ns)) {
		options->shade_from_ns = firing->start_ns;
		kr_append(picture->shade_label, "%s set off %s", firing->thread_name, firing->rule);
	}
	if (options->shade_to_ns <= picture->panels->ruler.from_ns ||
	    options->shade_from_ns >= picture->panels->ruler.to_ns)
		options->shade_from_ns = options->shade_to_ns = 0;
}

void kr_compose_header(struct kutap_picture *picture)
{
	const struct kr_panel *first = picture->panels;
	const struct kr_ruler *ruler = &first->ruler;
	const struct kutap_info *info = first->info;
	const char *title = picture->options.title;
	int64_t window_ns = ruler->to_ns - ruler->from_ns;
	bool alone = picture->panel_count == 1;

	choose_shade(picture);
	if (title)
		snprintf(picture->title, KR_TEXT_BYTES, "%s", title);
	else if (!alone)
		snprintf(picture->title, KR_TEXT_BYTES, "%s across %zu recordings",
			 DURATION_TEXT(window_ns), picture->panel_count);
	else
		snprintf(picture->title, KR_TEXT_BYTES, "%s on %s", DURATION_TEXT(window_ns),
			 *info->host ? info->host : "an unnamed host");
	if (alone && title)
		kr_append(picture->subtitle, "%s", info->host);
	kr_describe_window(first, picture->subtitle);
	if (picture->highlights)
		kr_append(picture->subtitle, "“%s” matches %s of CPU time, in %s span%s",
			  picture->options.highlight, DURATION_TEXT(picture->highlighted_ns),
			  COUNT_TEXT(picture->highlighted_spans),
			  picture->highlighted_spans == 1 ? "" : "s");
}

static void note_clock_steps(struct kr_panel *panel)
{
	const struct kutap_clock_step *step = kutap_trace_clock_step(panel->trace, 0);

	if (kutap_trace_clock_step(panel->trace, 1))
		kr_note(panel, false,
			"The wall clock was set more than once during the recording; kutap info says when. The time axis does not jump.");
	else if (step)
		kr_note(panel, false,
			"The wall clock was set %s by %s, %s into the recording. The time axis does not jump.",
			step->step_ns > 0 ? "forward" : "back", DURATION_TEXT(llabs(step->step_ns)),
			DURATION_TEXT(step->time_ns));
}

void kr_note_losses(struct kr_panel *panel, int64_t lost_ns)
{
	struct kutap_selection window;

	if (lost_ns)
		kr_note(panel, true,
			"Events were lost over %s of CPU time, hatched in red. What ran then is not known.",
			DURATION_TEXT(lost_ns));
	if (!__atomic_load_n(&panel->info->complete, __ATOMIC_ACQUIRE))
		kr_note(panel, true, "The file is cut short or damaged; kutap info says where.");
	note_clock_steps(panel);
	/* Where system calls are missing too, the legend says so. */
	if (kt_light_limitation(panel->trace) && !kt_is_undivided(panel->info))
		kr_note(panel, false,
			"Page faults and softirqs were not recorded, and are drawn as what they interrupted.");
	if (panel->estimated_ns)
		kr_note(panel, false,
			"%s of CPU time is estimated, not observed; its labels say ≈.",
			DURATION_TEXT(panel->estimated_ns));
	if (!kr_panel_window(panel, &window))
		kr_note(panel, true,
			"Nothing was recorded in this window. If the hosts' clocks differ, correct that with --offset.");
}

static void note_what_is_used(struct kutap_picture *picture, enum kutap_layer layer,
			      const struct kr_row *row)
{
	int columns = picture->panels->ruler.columns;

	/* The other rows' headings explain them. */
	for (int cls = 0; cls < CLASS_COUNT && layer < KUTAP_LAYER_MARKS; cls++)
		if (row->lanes[0].shares[cls])
			picture->classes_used |= 1U << cls;
	for (int i = 0; row->pins && i <= columns / KR_PIN_COLUMNS; i++)
		if (row->pins[i].count)
			picture->pins_used |= 1U << row->pins[i].kind;
}

static int place_row(struct kutap_picture *picture, enum kutap_layer layer, struct kr_row *row,
		     int top, int height, int gap)
{
	note_what_is_used(picture, layer, row);
	row->top = top + (*row->caption || row->role ? KR_LINE : 0) +
		   (row->owners ? KR_OWNER_HEIGHT : 0);
	row->height = height;
	return row->top + height + (row->pins ? KR_PIN_HEIGHT : 0) + gap;
}

static int place_cpus(struct kr_panel *panel, int top)
{
	const struct kr_group *group = &panel->groups[KUTAP_LAYER_CPUS];
	int height = 28, gap = 7;

	if (panel->cpu_style != CPUS_FULL) {
		top = place_row(panel->picture, KUTAP_LAYER_CPUS, &panel->all_cpus, top, 56, 8);
		height = 15;
		gap = 2;
	}
	if (panel->cpu_style == CPUS_HEAT) {
		height = (int)fmax(2, fmin(8, 640.0 / (double)group->count));
		gap = 0;
	}
	for (size_t i = 0; i < group->count; i++)
		top = place_row(panel->picture, KUTAP_LAYER_CPUS, group->rows[i], top, height, gap);
	return top;
}

static const char *role_of(const struct kutap_picture *picture, const struct kutap_thread *thread)
{
	for (size_t i = 0; i < ARRAY_SIZE(picture->roles); i++)
		if (picture->roles[i].words && picture->roles[i].thread_index == thread->index)
			return picture->roles[i].words;
	return NULL;
}

static int place_threads(struct kr_panel *panel, int top)
{
	const struct kr_group *group = &panel->groups[KUTAP_LAYER_THREADS];

	for (size_t i = 0; i < group->count; i++) {
		struct kr_row *row = group->rows[i];
		uint32_t pid = row->thread->pid;
		bool first = !i || group->rows[i - 1]->thread->pid != pid;
		bool last = i + 1 == group->count || group->rows[i + 1]->thread->pid != pid;

		row->role = role_of(panel->picture, row->thread);
		row->indented = !first || !last || row->thread->tid != pid;
		if (first && row->indented)
			snprintf(row->caption, sizeof(row->caption), "%s, process %u",
				 row->thread->process_name, pid);
		top = place_row(panel->picture, KUTAP_LAYER_THREADS, row, top, 22,
				last && row->indented ? 10 : 6);
	}
	return top;
}

/* Whether a name can stand whole to the left of its row, broken at spaces if need be. */
static bool fits_beside(const struct kr_painter *painter, const char *name, int height)
{
	char word[KR_NAME_BYTES];

	for (const char *rest = name; *rest; rest += strspn(rest, " ")) {
		snprintf(word, sizeof(word), "%.*s", (int)strcspn(rest, " "), rest);
		if (kr_text_width(painter, FONT_BODY, word) > KR_NAME_ROOM)
			return false;
		rest += strlen(word);
	}
	return kr_paragraph(painter, (struct kr_pen){ FONT_BODY }, 0, 0, KR_NAME_ROOM, 0, name) <=
	       height / KR_NAME_LINE;
}

static int place_tracks(struct kr_panel *panel, enum kutap_layer layer,
			const struct kr_painter *painter, int top)
{
	const struct kr_group *group = &panel->groups[layer];

	for (size_t i = 0; i < group->count; i++) {
		struct kr_row *row = group->rows[i];
		int height = row->lane_count > 1 ? 18 * row->lane_count : 22;

		if (row->counter.ranges)
			height = layer == KUTAP_LAYER_COUNTERS ? 42 : 28;
		if (!fits_beside(painter, row->name, height))
			snprintf(row->caption, sizeof(row->caption), "%s", row->name);
		top = place_row(panel->picture, layer, row, top, height, 5);
	}
	return top;
}

static int place_panel(struct kr_panel *panel, const struct kr_painter *painter, int top)
{
	panel->top = top;
	if (panel->picture->panel_count > 1)
		top += 36;
	for (int layer = 0; layer < KR_LAYER_COUNT; layer++) {
		if (!kr_shows(panel, layer) || !panel->groups[layer].count)
			continue;
		panel->groups[layer].heading_top = top;
		top += KR_HEADING_HEIGHT;
		if (layer == KUTAP_LAYER_CPUS)
			top = place_cpus(panel, top);
		else if (layer == KUTAP_LAYER_THREADS)
			top = place_threads(panel, top);
		else
			top = place_tracks(panel, layer, painter, top);
		top += 4;
	}
	return top;
}

/* The legend's height depends on the rows, so they are placed twice: first to learn that. */
static int place_panels(struct kutap_picture *picture, const struct kr_painter *painter, int top)
{
	for (size_t i = 0; i < picture->panel_count; i++) {
		const struct kr_panel *panel = &picture->panels[i];

		top = place_panel(&picture->panels[i], painter, top);
		for (size_t j = 0; j < panel->arrow_count; j++)
			picture->arrows_used |=
				panel->arrows[j].to_thread ||
				(panel->arrows[j].from_cpu && panel->arrows[j].to_cpu);
	}
	return top;
}

void kr_lay_out(struct kutap_picture *picture)
{
	const struct kr_painter painter = { .pass = PASS_MEASURE, .fonts = picture->fonts };
	struct kr_scene scene = kr_scene(picture, &painter);

	kr_compose_header(picture);
	for (size_t i = 0; i < picture->panel_count; i++) {
		const struct kr_lane *all = &picture->panels[i].all_cpus.lanes[0];

		kr_note_losses(&picture->panels[i],
			       llround(kr_lane_total_ns(all, CLASS_LOST, CLASS_LOST)));
	}
	place_panels(picture, &painter, 0);
	picture->plot_top = kr_draw_header(&scene) + KR_AXIS_HEIGHT;
	if (picture->options.shade_to_ns > picture->options.shade_from_ns)
		picture->plot_top += KR_LINE + 4;
	picture->plot_bottom = place_panels(picture, &painter, picture->plot_top);
	picture->height = kr_draw_notes(&scene, picture->plot_bottom + KR_AXIS_HEIGHT) + 12;
}
