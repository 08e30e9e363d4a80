// SPDX-License-Identifier: MIT
/* The ordered pass that fills the rows of threads and RPCs, and gathers pins and arrows. */
#include "picture/picture.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "picture/labels.h"
#include "picture/tracks.h"

struct detail {
	struct kr_panel *panel;
	struct kr_intervals *intervals;
};

static struct kr_row *thread_row(const struct kr_panel *panel, const struct kutap_thread *thread)
{
	return thread->index < panel->thread_count ? panel->threads[thread->index].row : NULL;
}

/* A row of the heat map is too thin to point at. */
static struct kr_row *visible_cpu_row(const struct kr_panel *panel, uint32_t cpu)
{
	if (!kr_shows(panel, KUTAP_LAYER_CPUS) || panel->cpu_style == CPUS_HEAT)
		return NULL;
	return kr_cpu_row(panel, cpu);
}

static int begin_arrow(struct kr_panel *panel, const struct kutap_event *event)
{
	struct kr_thread_state *woken;

	if (!event->other || panel->arrow_count == KR_MAX_ARROWS)
		return 0;
	if (!panel->arrows)
		panel->arrows = calloc(KR_MAX_ARROWS, sizeof(*panel->arrows));
	woken = kr_thread_state(panel, event->other);
	if (!panel->arrows || !woken)
		return -ENOMEM;
	panel->arrows[panel->arrow_count++] = (struct kr_arrow){
		.woken_ns = event->time_ns,
		.from_cpu = visible_cpu_row(panel, event->cpu),
		.from_thread = event->flags & KUTAP_FLAG_INTERRUPT
				       ? NULL
				       : thread_row(panel, event->thread),
		.to_thread = woken->row,
	};
	woken->open_arrow = panel->arrow_count;
	return 0;
}

static void end_arrow(struct kr_panel *panel, struct kr_thread_state *state,
		      const struct kutap_span *span)
{
	struct kr_arrow *arrow = &panel->arrows[state->open_arrow - 1];

	if (span->kind == KUTAP_SPAN_WAIT)
		return;
	state->open_arrow = 0;
	/* A span that began earlier means that the thread was woken before it left its CPU. */
	if (span->start_ns < arrow->woken_ns || !kr_in_window(panel, span->start_ns))
		return;
	arrow->ran_ns = span->start_ns;
	arrow->to_cpu = visible_cpu_row(panel, span->cpu);
}

static enum kr_pin_kind describe_pin(const struct kutap_event *event, char label[KR_LABEL_BYTES])
{
	bool is_mark = event->type == KUTAP_EVENT_MARK,
	     is_sample = event->type == KUTAP_EVENT_SAMPLE;
	struct kr_label_parts parts = { .name = event->name };
	char number[24];

	if (event->type == KUTAP_EVENT_MESSAGE || (is_mark && event->flags & KUTAP_FLAG_NUMBER)) {
		snprintf(number, sizeof(number), "%" PRId64, event->value);
		parts.value = number;
	} else if (is_sample && !*event->name) {
		snprintf(number, sizeof(number), "%#" PRIx64, event->detail);
		parts.value = number;
	}
	kr_describe_instant(event->type, event->code, &parts, label);
	if (event->type == KUTAP_EVENT_TRACEPOINT)
		return PIN_TRACEPOINT;
	return is_mark ? PIN_MARK : is_sample ? PIN_SAMPLE : PIN_PACKET;
}

/* On its thread's row, or else on its CPU's. */
static int add_pin(struct kr_panel *panel, const struct kutap_event *event)
{
	struct kr_row *row = thread_row(panel, event->thread);
	char label[KR_LABEL_BYTES];
	enum kr_pin_kind kind;

	if (event->type == KUTAP_EVENT_MARK && *event->name == '/')
		return 0;
	if (!row && kr_shows(panel, KUTAP_LAYER_CPUS) && kr_cpu_row(panel, event->cpu))
		row = panel->cpu_style == CPUS_FULL ? kr_cpu_row(panel, event->cpu)
						    : &panel->all_cpus;
	if (!row)
		return 0;
	kind = describe_pin(event, label);
	return kr_row_pin(row, &panel->ruler, event->time_ns, kind, label);
}

static int take_event(const struct kutap_event *event, void *context)
{
	struct detail *detail = context;
	enum kutap_layer layer;
	int result = 0;

	if (kr_instant_layer(detail->panel, event, &layer))
		result = layer == KUTAP_LAYER_WAKEUPS ? begin_arrow(detail->panel, event)
						      : add_pin(detail->panel, event);
	if (!result)
		result = kr_intervals_take_event(detail->intervals, event);
	return result ? result : kr_tracks_take_event(detail->panel, event);
}

static int take_span(const struct kutap_span *span, void *context)
{
	struct detail *detail = context;
	struct kr_panel *panel = detail->panel;
	const struct kr_group *rpcs = &panel->groups[KUTAP_LAYER_RPCS];
	struct kr_thread_state *state = kr_thread_state(panel, span->thread);
	struct kutap_span copy;
	int result = 0;

	if (!state)
		return -ENOMEM;
	span = kt_call_join_span(&state->call, span, &copy);
	if (state->open_arrow)
		end_arrow(panel, state, span);
	if (!kr_ruler_overlap_ns(&panel->ruler, span))
		return 0;
	if (state->row)
		result = kr_lane_add(&state->row->lanes[0], span, kr_span_class(panel, span));
	for (size_t i = 0; span->rpc_id && i < rpcs->count && !result; i++)
		if (rpcs->rows[i]->key == span->rpc_id)
			result = kr_lane_add(&rpcs->rows[i]->lanes[0], span,
					     kr_span_class(panel, span));
	if (!result)
		result = kr_intervals_take_span(detail->intervals, span);
	return result ? result : kr_tracks_take_span(panel, span);
}

int kr_read_detail(struct kr_panel *panel, struct kutap_error *error)
{
	struct detail detail = { panel, kr_intervals_new(panel, kr_tracks_take_interval, panel) };
	int result;

	if (!detail.intervals)
		return -ENOMEM;
	result = kr_panel_visit(panel, 0, take_event, take_span, &detail, error);
	if (!result)
		result = kr_intervals_finish(detail.intervals) ?: kr_tracks_finish(panel);
	kr_intervals_free(detail.intervals);
	return result;
}
