// SPDX-License-Identifier: MIT
#include "picture/intervals.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <kutap/containers.h>

#include "base/table.h"
#include "model/intervals.h"

#define MAX_THROTTLINGS 4096

/* A cgroup that has used up its own quota on a CPU. */
struct throttling {
	const char *path;
	uint32_t cpu;
};

struct kr_intervals {
	const struct kr_panel *panel;
	kr_interval_fn *on_interval;
	void *context;
	struct kt_intervals *pairs;
	struct throttling *throttlings; /* that are under way */
	size_t throttling_count;
	size_t throttling_capacity;
	struct kr_interval idling[]; /* by CPU; without a thread while it is awake */
};

static uint64_t hash_name(const char *name)
{
	return kt_hash(name, strlen(name), 0);
}

static int deliver(struct kr_intervals *intervals, struct kr_interval interval, int64_t end_ns)
{
	const struct kr_ruler *ruler = &intervals->panel->ruler;

	interval.end_ns = end_ns;
	if (end_ns <= interval.start_ns || end_ns <= ruler->from_ns ||
	    interval.start_ns >= ruler->to_ns)
		return 0;
	return intervals->on_interval(&interval, intervals->context);
}

static int take_pair(const struct kt_interval *pair, void *context)
{
	static const struct {
		enum kutap_layer layer;
		const char *if_unnamed;
	} rows[] = {
		[KT_INTERVAL_MARK] = { KUTAP_LAYER_MARKS, "" },
		[KT_INTERVAL_LOCK_WAIT] = { KUTAP_LAYER_LOCKS, "lock" },
		[KT_INTERVAL_LOCK_HELD] = { KUTAP_LAYER_LOCKS, "lock" },
		[KT_INTERVAL_QUEUE] = { KUTAP_LAYER_QUEUES, "queue" },
		[KT_INTERVAL_THROTTLE] = { KUTAP_LAYER_THROTTLING, "a cgroup" },
	};
	struct kr_intervals *intervals = context;
	bool throttled = pair->kind == KT_INTERVAL_THROTTLE;
	const char *name =
		throttled ? kutap_trace_cgroup_names(intervals->panel->trace, pair->detail)->label
			  : pair->name;
	struct kr_interval interval = {
		.start_ns = pair->start_ns,
		.row_name = name && *name ? name : rows[pair->kind].if_unnamed,
		.value = throttled ? pair->code : (int64_t)pair->id,
		.thread = pair->begin_thread,
		.layer = rows[pair->kind].layer,
		.cls = pair->kind == KT_INTERVAL_LOCK_WAIT ? CLASS_WAIT_LOCK : CLASS_INTERVAL,
	};

	interval.row_key = throttled ? pair->detail : hash_name(interval.row_name);
	return deliver(intervals, interval, pair->end_ns);
}

struct kr_intervals *kr_intervals_new(const struct kr_panel *panel, kr_interval_fn *on_interval,
				      void *context)
{
	struct kr_intervals *intervals =
		calloc(1, sizeof(*intervals) + panel->cpu_limit * sizeof(*intervals->idling));

	if (!intervals)
		return NULL;
	intervals->panel = panel;
	intervals->on_interval = on_interval;
	intervals->context = context;
	intervals->pairs = kt_intervals_new(panel->trace, take_pair, intervals);
	if (intervals->pairs)
		return intervals;
	free(intervals);
	return NULL;
}

void kr_intervals_free(struct kr_intervals *intervals)
{
	if (!intervals)
		return;
	kt_intervals_free(intervals->pairs);
	free(intervals->throttlings);
	free(intervals);
}

static int wake_cpu(struct kr_intervals *intervals, uint32_t cpu, int64_t time_ns)
{
	struct kr_interval interval = intervals->idling[cpu];

	intervals->idling[cpu].thread = NULL;
	return interval.thread ? deliver(intervals, interval, time_ns) : 0;
}

static int take_idle(struct kr_intervals *intervals, const struct kutap_event *event)
{
	int result = wake_cpu(intervals, event->cpu, event->time_ns);

	if (event->type == KUTAP_EVENT_IDLE_ENTER)
		intervals->idling[event->cpu] = (struct kr_interval){
			.start_ns = event->time_ns,
			.row_key = event->cpu,
			.value = event->value,
			.thread = event->thread,
			.layer = KUTAP_LAYER_IDLE_STATES,
			.cls = CLASS_INTERVAL,
		};
	return result;
}

static bool is_below(const char *path, const char *ancestor)
{
	size_t length = strlen(ancestor);

	return !strncmp(path, ancestor, length) && path[length] == '/';
}

/* The kernel repeats a cgroup's throttling for its descendants, which have used up nothing. */
static int take_throttling(struct kr_intervals *intervals, const struct kutap_event *event)
{
	const char *path = kutap_trace_cgroup_path(intervals->panel->trace, event->detail);
	bool begins = event->type == KUTAP_EVENT_THROTTLE;

	for (size_t i = intervals->throttling_count; path && i--;) {
		struct throttling *open = &intervals->throttlings[i];

		if (open->cpu != event->code)
			continue;
		if (begins && is_below(path, open->path))
			return 0;
		if (!strcmp(path, open->path))
			*open = intervals->throttlings[--intervals->throttling_count];
	}
	if (path && begins && intervals->throttling_count < MAX_THROTTLINGS) {
		if (!kt_reserve(intervals->throttlings, intervals->throttling_capacity,
				intervals->throttling_count + 1))
			return -ENOMEM;
		intervals->throttlings[intervals->throttling_count++] =
			(struct throttling){ path, event->code };
	}
	return kt_intervals_take(intervals->pairs, event);
}

int kr_intervals_take_event(struct kr_intervals *intervals, const struct kutap_event *event)
{
	const struct kr_panel *panel = intervals->panel;
	enum kutap_layer layer = kr_event_layer(event);

	if (!kr_shows(panel, layer))
		return 0;
	if (layer == KUTAP_LAYER_IDLE_STATES)
		return kr_cpu_row(panel, event->cpu) ? take_idle(intervals, event) : 0;
	if (layer == KUTAP_LAYER_THROTTLING)
		return take_throttling(intervals, event);
	if (layer >= KUTAP_LAYER_MARKS && layer < KUTAP_LAYER_THROTTLING)
		return kt_intervals_take(intervals->pairs, event);
	return 0;
}

/* KUtrace records no end of an idle state: the CPU's next busy span ends it. */
int kr_intervals_take_span(struct kr_intervals *intervals, const struct kutap_span *span)
{
	if (span->kind == KUTAP_SPAN_IDLE || span->cpu >= intervals->panel->cpu_limit ||
	    !intervals->idling[span->cpu].thread)
		return 0;
	return wake_cpu(intervals, span->cpu, span->start_ns);
}

int kr_intervals_finish(struct kr_intervals *intervals)
{
	int64_t end_ns = intervals->panel->info->duration_ns;
	int result = kt_intervals_finish(intervals->pairs);

	for (uint32_t cpu = 0; cpu < intervals->panel->cpu_limit && !result; cpu++)
		result = wake_cpu(intervals, cpu, end_ns);
	return result;
}

bool kr_event_level(const struct kr_panel *panel, const struct kutap_event *event,
		    struct kr_level *level)
{
	if (event->type == KUTAP_EVENT_FREQUENCY && kr_cpu_row(panel, event->code))
		*level = (struct kr_level){ event->code, NULL, KUTAP_LAYER_FREQUENCY,
					    UNIT_KILOHERTZ };
	else if (event->type == KUTAP_EVENT_COUNTER)
		*level = (struct kr_level){ hash_name(event->name), event->name,
					    KUTAP_LAYER_COUNTERS,
					    event->detail & 1 ? UNIT_BYTES : UNIT_NONE };
	else
		return false;
	return kr_shows(panel, level->layer) && event->time_ns <= panel->ruler.to_ns;
}
