// SPDX-License-Identifier: MIT
/* The ordered pass that fills all rows but the CPUs', and gathers pins and arrows. */
#include "picture/picture.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "picture/intervals.h"
#include "picture/words.h"

#define DEFAULT_ROWS 8
#define DEFAULT_CPU_ROWS 16
#define MIN_CANDIDATE_ROWS 256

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
	struct kr_pin *pin;

	if (event->type == KUTAP_EVENT_MARK && *event->name == '/')
		return 0;
	if (!row && kr_shows(panel, KUTAP_LAYER_CPUS) && kr_cpu_row(panel, event->cpu))
		row = panel->cpu_style == CPUS_FULL ? kr_cpu_row(panel, event->cpu)
						    : &panel->all_cpus;
	if (!row)
		return 0;
	if (!row->pins)
		row->pins = calloc(panel->ruler.columns / KR_PIN_COLUMNS + 1, sizeof(*row->pins));
	if (!row->pins)
		return -ENOMEM;
	kind = describe_pin(event, label);
	pin = &row->pins[(int)kr_ruler_x(&panel->ruler, event->time_ns) / KR_PIN_COLUMNS];
	if (pin->count && strncmp(pin->label, label, sizeof(pin->label) - 1) != 0)
		pin->mixed = true;
	if (!pin->count++ || kind < pin->kind) {
		pin->time_ns = event->time_ns;
		pin->kind = kind;
		snprintf(pin->label, sizeof(pin->label), "%s", label);
	}
	return 0;
}

/* Leaves *found NULL if the layer has as many rows as it may gather. */
static int find_row(struct kr_panel *panel, enum kutap_layer layer, uint64_t key, const char *name,
		    struct kr_row **found)
{
	struct kr_group *group = &panel->groups[layer];

	*found = NULL;
	for (size_t i = 0; i < group->count; i++) {
		if (group->rows[i]->key == key) {
			*found = group->rows[i];
			return 0;
		}
	}
	if (group->count >= MIN_CANDIDATE_ROWS &&
	    group->count >= panel->picture->options.max_rows) {
		group->overflowed = true;
		return 0;
	}
	*found = kr_row_new(panel, layer);
	if (!*found)
		return -ENOMEM;
	(*found)->key = key;
	if (name)
		snprintf((*found)->name, KR_NAME_BYTES, "%s", name);
	else
		snprintf((*found)->name, KR_NAME_BYTES, "CPU %u", (uint32_t)key);
	return 0;
}

/* Intervals arrive as they end. Each takes the first lane that was free when it began. */
static int take_interval(const struct kr_interval *interval, void *context)
{
	struct kr_panel *panel = context;
	struct kutap_span span = {
		.start_ns = interval->start_ns,
		.dur_ns = interval->end_ns - interval->start_ns,
		.thread = interval->thread,
		.result = interval->value,
		.kind = KUTAP_SPAN_WAIT,
	};
	struct kr_row *row;
	int result = find_row(panel, interval->layer, interval->row_key, interval->row_name, &row);
	int lane = 0;

	if (!row)
		return result;
	while (lane < KR_MAX_LANES - 1 && row->lane_ends_ns[lane] > span.start_ns)
		lane++;
	row->lane_count = MAX(row->lane_count, lane + 1);
	row->lane_ends_ns[lane] = interval->end_ns;
	row->weight += (double)kr_ruler_overlap_ns(&panel->ruler, &span);
	if (interval->cls == CLASS_INTERVAL) {
		row->interval_count++;
		row->longest_ns = MAX(row->longest_ns, span.dur_ns);
	}
	span.name = row->name;
	return kr_lane_add(&row->lanes[lane], &span, interval->cls);
}

static int extend_counter(const struct kr_panel *panel, struct kr_row *row, int64_t until_ns)
{
	const struct kr_ruler *ruler = &panel->ruler;
	struct kr_counter *counter = &row->counter;
	double right = kr_ruler_x(ruler, until_ns);
	int column = (int)fmin(kr_ruler_x(ruler, counter->since_ns), ruler->columns - 1);

	if (!counter->started || until_ns < ruler->from_ns ||
	    (until_ns == ruler->from_ns && counter->since_ns < until_ns))
		return 0;
	if (!counter->ranges) {
		counter->ranges = calloc(ruler->columns, sizeof(*counter->ranges));
		if (!counter->ranges)
			return -ENOMEM;
		for (int i = 0; i < ruler->columns; i++)
			counter->ranges[i] = (struct kr_range){ INFINITY, -INFINITY };
		counter->peak = counter->least = counter->value;
	}
	/* Even a value that lasted no time reaches one column, so that no peak is missed. */
	do {
		struct kr_range *range = &counter->ranges[column];

		range->low = fmin(range->low, (double)counter->value);
		range->high = fmax(range->high, (double)counter->value);
	} while (++column < right && column < ruler->columns);
	counter->peak = MAX(counter->peak, counter->value);
	counter->least = MIN(counter->least, counter->value);
	row->weight = 1 + fmax(fabs((double)counter->peak), fabs((double)counter->least));
	return 0;
}

static int set_counter(struct kr_panel *panel, const struct kr_level *level, int64_t time_ns,
		       int64_t value, struct kr_row **row)
{
	int result = find_row(panel, level->layer, level->row_key, level->row_name, row);

	if (!*row)
		return result;
	result = extend_counter(panel, *row, time_ns);
	(*row)->counter.started = true;
	(*row)->counter.unit = level->unit;
	(*row)->counter.since_ns = time_ns;
	(*row)->counter.value = value;
	return result;
}

/* An IPC value lasts only for its span. */
static int add_ipc(struct kr_panel *panel, const struct kutap_span *span)
{
	struct kr_level level = { span->cpu, NULL, KUTAP_LAYER_IPC, UNIT_THOUSANDTHS };
	struct kr_row *row;
	int result;

	if (span->kind == KUTAP_SPAN_IDLE || !(span->flags & KUTAP_FLAG_HAS_IPC) ||
	    !kr_shows(panel, KUTAP_LAYER_IPC) || !kr_cpu_row(panel, span->cpu))
		return 0;
	result = set_counter(panel, &level, span->start_ns, span->ipc_milli, &row);
	if (result || !row)
		return result;
	result = extend_counter(panel, row, span->start_ns + span->dur_ns);
	row->counter.started = false;
	return result;
}

static int by_name(const void *a, const void *b)
{
	return strverscmp((*(struct kr_row *const *)a)->name, (*(struct kr_row *const *)b)->name);
}

/* CPUs are there to be compared, so their tracks share a scale. */
static void set_ceilings(struct kr_group *group, bool shared)
{
	int64_t highest = INT64_MIN;

	for (size_t i = 0; i < group->count; i++)
		highest = MAX(highest, group->rows[i]->counter.peak);
	for (size_t i = 0; i < group->count; i++)
		group->rows[i]->counter.ceiling = shared ? highest : group->rows[i]->counter.peak;
}

/* If every CPU kept one frequency, a note replaces their rows. */
static void sum_up_steady_frequency(struct kr_panel *panel)
{
	const struct kr_group *group = &panel->groups[KUTAP_LAYER_FREQUENCY];

	if (group->count < 2 || group->count != panel->all_cpus.cpu_count ||
	    panel->picture->options.show_layers & KUTAP_BIT(KUTAP_LAYER_FREQUENCY))
		return;
	for (size_t i = 0; i < group->count; i++)
		if (group->rows[i]->counter.least != group->rows[i]->counter.ceiling)
			return;
	panel->layers &= ~KUTAP_BIT(KUTAP_LAYER_FREQUENCY);
	kr_note(panel, false, "Every CPU shown ran at %s.",
		KR_VALUE(group->rows[0]->counter.peak, UNIT_KILOHERTZ));
}

static int finish_tracks(struct kr_panel *panel)
{
	int64_t end_ns = panel->info->duration_ns;
	int result = 0;

	for (int layer = KUTAP_LAYER_MARKS; layer <= KUTAP_LAYER_IDLE_STATES; layer++) {
		struct kr_group *group = &panel->groups[layer];
		size_t limit = layer >= KUTAP_LAYER_FREQUENCY ? DEFAULT_CPU_ROWS : DEFAULT_ROWS;

		for (size_t i = 0; i < group->count && !result; i++)
			result = extend_counter(panel, group->rows[i], end_ns);
		kr_group_keep_heaviest(group, panel->picture->options.max_rows ?: limit);
		if (group->count)
			qsort(group->rows, group->count, sizeof(void *), by_name);
		set_ceilings(group, layer != KUTAP_LAYER_COUNTERS);
	}
	sum_up_steady_frequency(panel);
	return result;
}

static int take_event(const struct kutap_event *event, void *context)
{
	struct detail *detail = context;
	struct kr_panel *panel = detail->panel;
	struct kr_level level;
	struct kr_row *row;
	int result = 0;

	if (kr_event_level(panel, event, &level))
		return set_counter(panel, &level, event->time_ns, event->value, &row);
	if (kr_shows_instant(panel, event))
		result = event->type == KUTAP_EVENT_WAKEUP ? begin_arrow(panel, event)
							   : add_pin(panel, event);
	return result ?: kr_intervals_take_event(detail->intervals, event);
}

static int take_span(const struct kutap_span *span, void *context)
{
	struct detail *detail = context;
	struct kr_panel *panel = detail->panel;
	const struct kr_group *rpcs = &panel->groups[KUTAP_LAYER_RPCS];
	struct kr_thread_state *state = kr_thread_state(panel, span->thread);
	struct kutap_span copy, parked;
	struct kr_row *row;
	int result = 0;

	if (!state)
		return -ENOMEM;
	span = kt_call_join_span(&state->call, span, &copy);
	if (state->open_arrow)
		end_arrow(panel, state, span);
	if (!kr_ruler_overlap_ns(&panel->ruler, span))
		return 0;
	row = state->row;
	if (row || span->rpc_id)
		span = kr_tell_parked_from_locked(panel, span, &parked);
	if (!span)
		return -ENOMEM;
	if (row)
		result = kr_lane_add(&row->lanes[0], span, kr_span_class(panel, span));
	for (size_t i = 0; span->rpc_id && i < rpcs->count && !result; i++)
		if (rpcs->rows[i]->key == span->rpc_id)
			result = kr_lane_add(&rpcs->rows[i]->lanes[0], span,
					     kr_span_class(panel, span));
	if (!result)
		result = kr_intervals_take_span(detail->intervals, span);
	return result ? result : add_ipc(panel, span);
}

int kr_read_detail(struct kr_panel *panel, struct kutap_error *error)
{
	struct detail detail = { panel, kr_intervals_new(panel, take_interval, panel) };
	int result;

	if (!detail.intervals)
		return -ENOMEM;
	result = kr_panel_visit(panel, 0, take_event, take_span, &detail, error);
	if (!result)
		result = kr_intervals_finish(detail.intervals) ?: finish_tracks(panel);
	kr_intervals_free(detail.intervals);
	return result;
}
