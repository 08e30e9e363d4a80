// SPDX-License-Identifier: MIT
#include "picture/tracks.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "picture/words.h"

#define DEFAULT_ROWS 8
#define DEFAULT_CPU_ROWS 16
#define MIN_CANDIDATE_ROWS 256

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
int kr_tracks_take_interval(const struct kr_interval *interval, void *context)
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
	if (lane >= row->lane_count)
		row->lane_count = lane + 1;
	row->lane_ends_ns[lane] = interval->end_ns;
	row->weight += (double)kr_ruler_overlap_ns(&panel->ruler, &span);
	if (interval->cls == CLASS_INTERVAL) {
		row->interval_count++;
		if (span.dur_ns > row->longest_ns)
			row->longest_ns = span.dur_ns;
	}
	span.name = row->name;
	return kr_lane_add(&row->lanes[lane], &span, interval->cls);
}

static int extend_counter(const struct kr_panel *panel, struct kr_row *row, int64_t until_ns)
{
	struct kr_counter *counter = &row->counter;

	if (!counter->started || until_ns < panel->ruler.from_ns ||
	    (until_ns == panel->ruler.from_ns && counter->since_ns < until_ns))
		return 0;
	if (!counter->ranges)
		counter->ranges = kr_ranges_new(&panel->ruler);
	if (!counter->ranges)
		return -ENOMEM;
	kr_ranges_extend(counter->ranges, &panel->ruler, counter->since_ns, until_ns,
			 (double)counter->value);
	if (!counter->seen || counter->value > counter->peak)
		counter->peak = counter->value;
	if (!counter->seen || counter->value < counter->least)
		counter->least = counter->value;
	counter->seen = true;
	row->weight = 1 + fmax(fabs((double)counter->peak), fabs((double)counter->least));
	return 0;
}

bool kr_event_level(const struct kr_panel *panel, const struct kutap_event *event,
		    struct kr_level *level)
{
	if (event->type == KUTAP_EVENT_FREQUENCY && kr_cpu_row(panel, event->code))
		*level = (struct kr_level){ event->code, NULL, KUTAP_LAYER_FREQUENCY,
					    UNIT_KILOHERTZ };
	else if (event->type == KUTAP_EVENT_COUNTER)
		*level = (struct kr_level){ kr_hash_name(event->name), event->name,
					    KUTAP_LAYER_COUNTERS,
					    event->detail & 1 ? UNIT_BYTES : UNIT_NONE };
	else
		return false;
	return kr_shows(panel, level->layer) && event->time_ns <= panel->ruler.to_ns;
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

int kr_tracks_take_event(struct kr_panel *panel, const struct kutap_event *event)
{
	struct kr_level level;
	struct kr_row *row;

	if (!kr_event_level(panel, event, &level))
		return 0;
	return set_counter(panel, &level, event->time_ns, event->value, &row);
}

/* An IPC value lasts only for its span. */
int kr_tracks_take_span(struct kr_panel *panel, const struct kutap_span *span)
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
		if (group->rows[i]->counter.peak > highest)
			highest = group->rows[i]->counter.peak;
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

int kr_tracks_finish(struct kr_panel *panel)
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
