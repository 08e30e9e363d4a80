// SPDX-License-Identifier: MIT
#include "tracks.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "words.h"

#define DEFAULT_ROWS 8
#define DEFAULT_CPU_ROWS 16
#define MIN_CANDIDATE_ROWS 256
#define MAX_OPEN 2048

/* An interval that has begun. Its end finds it by layer, ink, key and id. */
struct opening {
	int64_t start_ns;
	uint64_t key;
	uint64_t id;
	int64_t value;
	const struct kutap_thread *thread;
	struct kr_row *row; /* set if the end does not name it, or may never come */
	enum kutap_layer layer;
	enum kr_ink ink;
};

struct kr_tracks {
	struct kr_panel *panel;
	size_t open_count;
	struct opening open[MAX_OPEN]; /* oldest first */
};

struct kr_tracks *kr_tracks_new(struct kr_panel *panel)
{
	struct kr_tracks *tracks = calloc(1, sizeof(*tracks));

	if (tracks)
		tracks->panel = panel;
	return tracks;
}

static uint64_t hash_name(const char *name)
{
	uint64_t hash = 5381;

	while (*name)
		hash = (hash ^ (unsigned char)*name++) * UINT64_C(0x100000001b3);
	return hash;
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
static int add_interval(struct kr_panel *panel, const struct opening *opening, const char *name,
			int64_t end_ns)
{
	struct kutap_span span = {
		.start_ns = opening->start_ns,
		.dur_ns = end_ns - opening->start_ns,
		.thread = opening->thread,
		.result = opening->value,
		.kind = KUTAP_SPAN_WAIT,
	};
	int64_t overlap_ns = kr_ruler_overlap_ns(&panel->ruler, &span);
	struct kr_row *row = opening->row;
	int lane = 0, result;

	if (!overlap_ns)
		return 0;
	result = row ? 0 : find_row(panel, opening->layer, opening->key, name, &row);
	if (!row)
		return result;
	while (lane < KR_MAX_LANES - 1 && row->lane_ends_ns[lane] > span.start_ns)
		lane++;
	if (lane >= row->lane_count)
		row->lane_count = lane + 1;
	row->lane_ends_ns[lane] = end_ns;
	row->weight += (double)overlap_ns;
	if (opening->ink == INK_INTERVAL) {
		row->interval_count++;
		if (span.dur_ns > row->longest_ns)
			row->longest_ns = span.dur_ns;
	}
	span.name = row->name;
	return kr_lane_add(&row->lanes[lane], &span, opening->ink);
}

static int begin(struct kr_tracks *tracks, const struct opening *opening)
{
	/* Marks need never be closed, so the oldest make way. */
	if (tracks->open_count == MAX_OPEN) {
		tracks->open_count = MAX_OPEN / 2;
		memcpy(tracks->open, tracks->open + MAX_OPEN / 2, sizeof(tracks->open) / 2);
	}
	tracks->open[tracks->open_count++] = *opening;
	return 0;
}

/* Closes the latest match on the same thread, or if `any_thread` allows, on another. */
static int end(struct kr_tracks *tracks, const struct opening *closing, const char *name,
	       bool any_thread)
{
	struct opening *found = NULL, opening;

	for (size_t i = tracks->open_count; i--;) {
		struct opening *other = &tracks->open[i];

		if (other->key != closing->key || other->id != closing->id ||
		    other->layer != closing->layer || other->ink != closing->ink)
			continue;
		if (other->thread->index == closing->thread->index) {
			found = other;
			break;
		}
		if (any_thread && !found)
			found = other;
	}
	if (!found)
		return 0;
	opening = *found;
	tracks->open_count--;
	memmove(found, found + 1, (tracks->open + tracks->open_count - found) * sizeof(*found));
	return add_interval(tracks->panel, &opening, name, closing->start_ns);
}

static struct opening opening_at(const struct kutap_event *event, enum kutap_layer layer,
				 const char *name)
{
	return (struct opening){
		.start_ns = event->time_ns,
		.key = hash_name(name),
		.id = event->detail,
		.value = (int64_t)event->detail,
		.thread = event->thread,
		.layer = layer,
		.ink = INK_INTERVAL,
	};
}

static int take_mark(struct kr_tracks *tracks, const struct kutap_event *event)
{
	bool closes = *event->name == '/';
	struct opening at = opening_at(event, KUTAP_LAYER_MARKS, event->name + closes);

	if (event->flags & KUTAP_FLAG_NUMBER)
		return 0;
	return closes ? end(tracks, &at, event->name + 1, true) : begin(tracks, &at);
}

static int take_lock(struct kr_tracks *tracks, const struct kutap_event *event)
{
	const char *name = *event->name ? event->name : "lock";
	struct opening held = opening_at(event, KUTAP_LAYER_LOCKS, name), wanted = held;

	wanted.ink = INK_WAIT_LOCK;
	if (event->code == KUTAP_LOCK_CONTENDED)
		return begin(tracks, &wanted);
	if (event->code == KUTAP_LOCK_RELEASED)
		return end(tracks, &held, name, true);
	return end(tracks, &wanted, name, false) ?: begin(tracks, &held);
}

static int take_queue(struct kr_tracks *tracks, const struct kutap_event *event)
{
	const char *name = *event->name ? event->name : "queue";
	struct opening at = opening_at(event, KUTAP_LAYER_QUEUES, name);

	return event->code == KUTAP_DIRECTION_IN ? begin(tracks, &at)
						 : end(tracks, &at, name, true);
}

static int take_throttle(struct kr_tracks *tracks, const struct kutap_event *event)
{
	const char *path = kutap_trace_cgroup_path(tracks->panel->trace, event->detail);
	struct opening at = opening_at(event, KUTAP_LAYER_THROTTLING, "");

	at.id = event->value;
	at.value = event->code;
	if (event->type == KUTAP_EVENT_UNTHROTTLE)
		return end(tracks, &at, "", true);
	if (find_row(tracks->panel, at.layer, event->detail, path ?: "a cgroup", &at.row))
		return -ENOMEM;
	return at.row ? begin(tracks, &at) : 0;
}

/* KUtrace records no end of an idle state: the CPU's next span is that. */
static int take_idle(struct kr_tracks *tracks, const struct kutap_event *event)
{
	struct opening at = opening_at(event, KUTAP_LAYER_IDLE_STATES, "");
	int result;

	at.key = event->cpu;
	at.id = 0;
	at.value = event->value;
	result = end(tracks, &at, NULL, true);
	if (result || event->type == KUTAP_EVENT_IDLE_EXIT)
		return result;
	if (find_row(tracks->panel, at.layer, at.key, NULL, &at.row))
		return -ENOMEM;
	return at.row ? begin(tracks, &at) : 0;
}

static int hold(const struct kr_panel *panel, struct kr_row *row, int64_t until_ns)
{
	struct kr_counter *counter = &row->counter;

	if (!counter->started || until_ns < panel->ruler.from_ns ||
	    (until_ns == panel->ruler.from_ns && counter->since_ns < until_ns))
		return 0;
	if (!counter->ranges)
		counter->ranges = kr_ranges_new(&panel->ruler);
	if (!counter->ranges)
		return -ENOMEM;
	kr_ranges_hold(counter->ranges, &panel->ruler, counter->since_ns, until_ns,
		       (double)counter->value);
	if (!counter->seen || counter->value > counter->peak)
		counter->peak = counter->value;
	if (!counter->seen || counter->value < counter->least)
		counter->least = counter->value;
	counter->seen = true;
	row->weight = 1 + fmax(fabs((double)counter->peak), fabs((double)counter->least));
	return 0;
}

static int set_counter(struct kr_panel *panel, enum kutap_layer layer, uint64_t key,
		       const char *name, enum kr_unit unit, const struct kutap_event *event)
{
	struct kr_row *row;
	int result;

	if (event->time_ns > panel->ruler.to_ns)
		return 0;
	result = find_row(panel, layer, key, name, &row);
	if (!row)
		return result;
	result = hold(panel, row, event->time_ns);
	row->counter.started = true;
	row->counter.unit = unit;
	row->counter.since_ns = event->time_ns;
	row->counter.value = event->value;
	return result;
}

int kr_tracks_take_event(struct kr_tracks *tracks, const struct kutap_event *event)
{
	struct kr_panel *panel = tracks->panel;

	switch (event->type) {
	case KUTAP_EVENT_MARK:
		return kr_shows(panel, KUTAP_LAYER_MARKS) ? take_mark(tracks, event) : 0;
	case KUTAP_EVENT_LOCK:
		return kr_shows(panel, KUTAP_LAYER_LOCKS) ? take_lock(tracks, event) : 0;
	case KUTAP_EVENT_QUEUE:
		return kr_shows(panel, KUTAP_LAYER_QUEUES) ? take_queue(tracks, event) : 0;
	case KUTAP_EVENT_THROTTLE:
	case KUTAP_EVENT_UNTHROTTLE:
		return kr_shows(panel, KUTAP_LAYER_THROTTLING) ? take_throttle(tracks, event) : 0;
	case KUTAP_EVENT_IDLE_ENTER:
	case KUTAP_EVENT_IDLE_EXIT:
		if (!kr_shows(panel, KUTAP_LAYER_IDLE_STATES) || !kr_cpu_row(panel, event->cpu))
			return 0;
		return take_idle(tracks, event);
	case KUTAP_EVENT_FREQUENCY:
		if (!kr_shows(panel, KUTAP_LAYER_FREQUENCY) || !kr_cpu_row(panel, event->code))
			return 0;
		return set_counter(panel, KUTAP_LAYER_FREQUENCY, event->code, NULL, UNIT_KILOHERTZ,
				   event);
	case KUTAP_EVENT_COUNTER:
		if (!kr_shows(panel, KUTAP_LAYER_COUNTERS))
			return 0;
		return set_counter(panel, KUTAP_LAYER_COUNTERS, hash_name(event->name), event->name,
				   event->detail & 1 ? UNIT_BYTES : UNIT_NONE, event);
	default:
		return 0;
	}
}

static int take_ipc(struct kr_panel *panel, const struct kutap_span *span)
{
	struct kr_row *row;
	int result = find_row(panel, KUTAP_LAYER_IPC, span->cpu, NULL, &row);

	if (!row)
		return result;
	row->counter.started = true;
	row->counter.unit = UNIT_THOUSANDTHS;
	row->counter.since_ns = span->start_ns;
	row->counter.value = span->ipc_milli;
	result = hold(panel, row, span->start_ns + span->dur_ns);
	row->counter.started = false;
	return result;
}

int kr_tracks_take_span(struct kr_tracks *tracks, const struct kutap_span *span)
{
	struct kr_panel *panel = tracks->panel;

	if (!kr_cpu_row(panel, span->cpu))
		return 0;
	if (span->kind != KUTAP_SPAN_IDLE && kr_shows(panel, KUTAP_LAYER_IDLE_STATES)) {
		struct opening at = { .start_ns = span->start_ns,
				      .key = span->cpu,
				      .thread = span->thread,
				      .layer = KUTAP_LAYER_IDLE_STATES,
				      .ink = INK_INTERVAL };

		if (end(tracks, &at, NULL, true))
			return -ENOMEM;
	}
	if (span->kind != KUTAP_SPAN_IDLE && span->flags & KUTAP_FLAG_HAS_IPC &&
	    kr_shows(panel, KUTAP_LAYER_IPC))
		return take_ipc(panel, span);
	return 0;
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

/* Level lines say no more than a sentence does. */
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

int kr_tracks_finish(struct kr_tracks *tracks)
{
	struct kr_panel *panel = tracks->panel;
	int64_t end_ns = panel->info->duration_ns;
	int result = 0;

	for (size_t i = 0; i < tracks->open_count && !result; i++)
		if (tracks->open[i].row)
			result = add_interval(panel, &tracks->open[i], NULL, end_ns);
	for (int layer = KUTAP_LAYER_MARKS; layer <= KUTAP_LAYER_IDLE_STATES; layer++) {
		struct kr_group *group = &panel->groups[layer];
		size_t limit = layer >= KUTAP_LAYER_FREQUENCY ? DEFAULT_CPU_ROWS : DEFAULT_ROWS;

		for (size_t i = 0; i < group->count && !result; i++)
			result = hold(panel, group->rows[i], end_ns);
		kr_group_keep_heaviest(group, panel->picture->options.max_rows ?: limit);
		if (group->count)
			qsort(group->rows, group->count, sizeof(void *), by_name);
		set_ceilings(group, layer != KUTAP_LAYER_COUNTERS);
	}
	sum_up_steady_frequency(panel);
	return result;
}
