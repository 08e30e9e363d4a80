// SPDX-License-Identifier: MIT
/* What the passes over a trace share: rows, per-thread state, and the choice of colour classes. */
#include "picture/picture.h"

#include <stdlib.h>
#include <string.h>

struct kr_row *kr_row_new(struct kr_panel *panel, enum kutap_layer layer)
{
	struct kr_group *group = &panel->groups[layer];
	struct kr_row **rows = reallocarray(group->rows, group->count + 1, sizeof(void *));
	struct kr_row *row;

	if (!rows)
		return NULL;
	group->rows = rows;
	row = calloc(1, sizeof(*row));
	if (!row)
		return NULL;
	for (int i = 0; i < KR_MAX_LANES; i++)
		row->lanes[i].ruler = &panel->ruler;
	row->lane_count = 1;
	rows[group->count++] = row;
	return row;
}

static void clear_row(struct kr_row *row)
{
	for (int i = 0; i < KR_MAX_LANES; i++)
		kr_lane_free(&row->lanes[i]);
	free(row->owners);
	free(row->pins);
	free(row->counter.ranges);
}

static void drop_last_row(struct kr_group *group)
{
	struct kr_row *row = group->rows[--group->count];

	clear_row(row);
	free(row);
}

static int heavier_first(const void *a, const void *b)
{
	const struct kr_row *left = *(struct kr_row *const *)a, *right = *(struct kr_row *const *)b;

	if (left->weight != right->weight)
		return left->weight > right->weight ? -1 : 1;
	return strverscmp(left->name, right->name);
}

/* Rows without weight had nothing in the window, so they are not counted as left out. */
void kr_group_keep_heaviest(struct kr_group *group, size_t count)
{
	if (group->count)
		qsort(group->rows, group->count, sizeof(void *), heavier_first);
	while (group->count && group->rows[group->count - 1]->weight <= 0)
		drop_last_row(group);
	for (; group->count > count; group->left_out++)
		drop_last_row(group);
}

void kr_panel_clear(struct kr_panel *panel)
{
	for (int layer = 0; layer < KR_LAYER_COUNT; layer++) {
		while (panel->groups[layer].count)
			drop_last_row(&panel->groups[layer]);
		free(panel->groups[layer].rows);
	}
	clear_row(&panel->all_cpus);
	free(panel->row_of_cpu);
	free(panel->threads);
	free(panel->arrows);
}

/* For names that last as long as their trace, so that the answer can be kept by address. */
static bool is_highlighted(struct kutap_picture *picture, const char *name)
{
	uint64_t hash = (uintptr_t)name * UINT64_C(0x9e3779b97f4a7c15);
	struct kr_match *match = &picture->matches[(hash >> 40) % ARRAY_SIZE(picture->matches)];

	if (match->name != name)
		*match = (struct kr_match){ name, !regexec(&picture->highlight, name, 0, NULL, 0) };
	return match->matches;
}

static bool is_selected(const struct kr_panel *panel, const struct kutap_thread *thread)
{
	return !panel->picture->selects_threads ||
	       (thread->index < panel->thread_count && panel->threads[thread->index].selected);
}

bool kr_is_muted(struct kr_panel *panel, const struct kutap_span *span)
{
	struct kutap_picture *picture = panel->picture;

	if (!is_selected(panel, span->thread))
		return true;
	return picture->highlights && !is_highlighted(picture, span->name) &&
	       !(span->thread->index && is_highlighted(picture, span->thread->name)) &&
	       !(span->call_name && is_highlighted(picture, span->call_name));
}

bool kr_panel_window(const struct kr_panel *panel, struct kutap_selection *selection)
{
	selection->size = sizeof(*selection);
	selection->from_ns = MAX(panel->ruler.from_ns, 0);
	selection->to_ns = MIN(panel->ruler.to_ns, panel->info->duration_ns);
	return selection->from_ns < selection->to_ns;
}

int kr_visit(const struct kr_panel *panel, struct kutap_cursor_options options,
	     kutap_event_fn *on_event, kutap_span_fn *on_span, void *context,
	     struct kutap_error *error)
{
	struct kutap_cursor *cursor;
	int result;

	options.size = sizeof(options);
	result = kutap_cursor_open(panel->trace, &options, &cursor, error);
	if (result)
		return result;
	result = kutap_cursor_visit(cursor, on_event, on_span, context, error);
	kutap_cursor_close(cursor);
	return result;
}

int kr_panel_visit(struct kr_panel *panel, uint64_t more_types, kutap_event_fn *on_event,
		   kutap_span_fn *on_span, void *context, struct kutap_error *error)
{
	uint64_t rare = KUTAP_BIT(KUTAP_EVENT_COUNTER + 1) - KUTAP_BIT(KUTAP_EVENT_SWITCH);
	struct kutap_selection window = { 0 };
	struct kutap_cursor_options options = { .selection =
							kr_panel_is_cheap(panel) ? NULL : &window,
						.event_types = rare | more_types };

	if (!kr_panel_window(panel, &window))
		return 0;
	return kr_visit(panel, options, on_event, on_span, context, error);
}

static bool is_of_interest(const struct kr_panel *panel, const struct kutap_thread *thread)
{
	const struct kutap_picture_options *options = &panel->picture->options;

	if (!thread)
		return false;
	for (size_t i = 0; i < options->row_tid_count; i++)
		if (options->row_tids[i] == thread->tid)
			return true;
	return !options->row_tid_count && is_selected(panel, thread);
}

enum kutap_layer kr_event_layer(const struct kutap_event *event)
{
	static const uint8_t layers[] = {
		[KUTAP_EVENT_WAKEUP] = KUTAP_LAYER_WAKEUPS,
		[KUTAP_EVENT_MARK] = KUTAP_LAYER_MARKS,
		[KUTAP_EVENT_LOCK] = KUTAP_LAYER_LOCKS,
		[KUTAP_EVENT_QUEUE] = KUTAP_LAYER_QUEUES,
		[KUTAP_EVENT_THROTTLE] = KUTAP_LAYER_THROTTLING,
		[KUTAP_EVENT_UNTHROTTLE] = KUTAP_LAYER_THROTTLING,
		[KUTAP_EVENT_IDLE_ENTER] = KUTAP_LAYER_IDLE_STATES,
		[KUTAP_EVENT_IDLE_EXIT] = KUTAP_LAYER_IDLE_STATES,
		[KUTAP_EVENT_SAMPLE] = KUTAP_LAYER_SAMPLES,
		[KUTAP_EVENT_PACKET] = KUTAP_LAYER_PACKETS,
		[KUTAP_EVENT_MESSAGE] = KUTAP_LAYER_PACKETS,
		[KUTAP_EVENT_TRACEPOINT] = KUTAP_LAYER_TRACEPOINTS,
	};

	return event->type < ARRAY_SIZE(layers) ? layers[event->type] : KUTAP_LAYER_CPUS;
}

bool kr_shows_instant(const struct kr_panel *panel, const struct kutap_event *event)
{
	enum kutap_layer layer = kr_event_layer(event);

	if (layer != KUTAP_LAYER_WAKEUPS && layer != KUTAP_LAYER_MARKS &&
	    layer < KUTAP_LAYER_SAMPLES)
		return false;
	/* A bare address tells few readers anything. */
	if (layer == KUTAP_LAYER_SAMPLES && !*event->name &&
	    !(panel->picture->options.show_layers & KUTAP_BIT(layer)))
		return false;
	return kr_shows(panel, layer) && kr_in_window(panel, event->time_ns) &&
	       (is_of_interest(panel, event->thread) || is_of_interest(panel, event->other));
}
