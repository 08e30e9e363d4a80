// SPDX-License-Identifier: MIT
#include "picture/intervals.h"

#include <stdlib.h>
#include <string.h>

#include "base/table.h"

#define MAX_OPEN 2048

/* An interval that has begun. Its end finds it by layer, ink, key and id. */
struct opening {
	struct kr_interval interval;
	uint64_t key;
	uint64_t id;
};

struct kr_intervals {
	const struct kr_panel *panel;
	kr_interval_fn *on_interval;
	void *context;
	size_t open_count;
	struct opening open[MAX_OPEN]; /* oldest first */
	struct kr_interval idling[]; /* by CPU; without a thread while it is awake */
};

struct kr_intervals *kr_intervals_new(const struct kr_panel *panel, kr_interval_fn *on_interval,
				      void *context)
{
	struct kr_intervals *intervals =
		calloc(1, sizeof(*intervals) + panel->cpu_limit * sizeof(*intervals->idling));

	if (intervals) {
		intervals->panel = panel;
		intervals->on_interval = on_interval;
		intervals->context = context;
	}
	return intervals;
}

uint64_t kr_hash_name(const char *name)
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

static int begin(struct kr_intervals *intervals, const struct opening *opening)
{
	/* Marks need never be closed, so the oldest make way. */
	if (intervals->open_count == MAX_OPEN) {
		intervals->open_count = MAX_OPEN / 2;
		memcpy(intervals->open, intervals->open + MAX_OPEN / 2,
		       sizeof(intervals->open) / 2);
	}
	intervals->open[intervals->open_count++] = *opening;
	return 0;
}

/* Closes the latest match on the same thread, or if `any_thread` allows, on another. */
static int end(struct kr_intervals *intervals, const struct opening *closing, bool any_thread)
{
	struct opening *found = NULL;
	struct kr_interval interval;

	for (size_t i = intervals->open_count; i--;) {
		struct opening *other = &intervals->open[i];

		if (other->key != closing->key || other->id != closing->id ||
		    other->interval.layer != closing->interval.layer ||
		    other->interval.ink != closing->interval.ink)
			continue;
		if (other->interval.thread->index == closing->interval.thread->index) {
			found = other;
			break;
		}
		if (any_thread && !found)
			found = other;
	}
	if (!found)
		return 0;
	interval = found->interval;
	/* The name in the opening event is gone by now, but the closing one has the same. */
	if (interval.layer != KUTAP_LAYER_THROTTLING)
		interval.row_name = closing->interval.row_name;
	intervals->open_count--;
	memmove(found, found + 1,
		(intervals->open + intervals->open_count - found) * sizeof(*found));
	return deliver(intervals, interval, closing->interval.start_ns);
}

static struct opening opening_at(const struct kutap_event *event, enum kutap_layer layer,
				 const char *name)
{
	uint64_t key = kr_hash_name(name);
	struct kr_interval interval = {
		.start_ns = event->time_ns,
		.row_key = key,
		.row_name = name,
		.value = (int64_t)event->detail,
		.thread = event->thread,
		.layer = layer,
		.ink = INK_INTERVAL,
	};

	return (struct opening){ interval, key, event->detail };
}

static int take_mark(struct kr_intervals *intervals, const struct kutap_event *event)
{
	bool closes = *event->name == '/';
	struct opening at = opening_at(event, KUTAP_LAYER_MARKS, event->name + closes);

	if (event->flags & KUTAP_FLAG_NUMBER)
		return 0;
	return closes ? end(intervals, &at, true) : begin(intervals, &at);
}

static int take_lock(struct kr_intervals *intervals, const struct kutap_event *event)
{
	struct opening held =
		opening_at(event, KUTAP_LAYER_LOCKS, *event->name ? event->name : "lock");
	struct opening wanted = held;

	wanted.interval.ink = INK_WAIT_LOCK;
	if (event->code == KUTAP_LOCK_CONTENDED)
		return begin(intervals, &wanted);
	if (event->code == KUTAP_LOCK_RELEASED)
		return end(intervals, &held, true);
	return end(intervals, &wanted, false) ?: begin(intervals, &held);
}

static int take_queue(struct kr_intervals *intervals, const struct kutap_event *event)
{
	struct opening at =
		opening_at(event, KUTAP_LAYER_QUEUES, *event->name ? event->name : "queue");

	return event->code == KUTAP_DIRECTION_IN ? begin(intervals, &at)
						 : end(intervals, &at, true);
}

static int take_throttle(struct kr_intervals *intervals, const struct kutap_event *event)
{
	const char *path = kutap_trace_cgroup_path(intervals->panel->trace, event->detail);
	struct opening at = opening_at(event, KUTAP_LAYER_THROTTLING, "");

	at.id = event->value;
	at.interval.value = event->code;
	at.interval.row_key = event->detail;
	at.interval.row_name = path ?: "a cgroup";
	return event->type == KUTAP_EVENT_THROTTLE ? begin(intervals, &at)
						   : end(intervals, &at, true);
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
			.ink = INK_INTERVAL,
		};
	return result;
}

int kr_intervals_take_event(struct kr_intervals *intervals, const struct kutap_event *event)
{
	const struct kr_panel *panel = intervals->panel;

	switch (event->type) {
	case KUTAP_EVENT_MARK:
		return kr_shows(panel, KUTAP_LAYER_MARKS) ? take_mark(intervals, event) : 0;
	case KUTAP_EVENT_LOCK:
		return kr_shows(panel, KUTAP_LAYER_LOCKS) ? take_lock(intervals, event) : 0;
	case KUTAP_EVENT_QUEUE:
		return kr_shows(panel, KUTAP_LAYER_QUEUES) ? take_queue(intervals, event) : 0;
	case KUTAP_EVENT_THROTTLE:
	case KUTAP_EVENT_UNTHROTTLE:
		return kr_shows(panel, KUTAP_LAYER_THROTTLING) ? take_throttle(intervals, event)
							       : 0;
	case KUTAP_EVENT_IDLE_ENTER:
	case KUTAP_EVENT_IDLE_EXIT:
		if (!kr_shows(panel, KUTAP_LAYER_IDLE_STATES) || !kr_cpu_row(panel, event->cpu))
			return 0;
		return take_idle(intervals, event);
	default:
		return 0;
	}
}

/* KUtrace records no end of an idle state: the CPU's next span is that. */
int kr_intervals_take_span(struct kr_intervals *intervals, const struct kutap_span *span)
{
	if (span->kind == KUTAP_SPAN_IDLE || span->cpu >= intervals->panel->cpu_limit ||
	    !intervals->idling[span->cpu].thread)
		return 0;
	return wake_cpu(intervals, span->cpu, span->start_ns);
}

/* Throttling and idle states last to the end. A mark that is never closed was only an instant. */
int kr_intervals_finish(struct kr_intervals *intervals)
{
	int64_t end_ns = intervals->panel->info->duration_ns;
	int result = 0;

	for (size_t i = 0; i < intervals->open_count && !result; i++)
		if (intervals->open[i].interval.layer == KUTAP_LAYER_THROTTLING)
			result = deliver(intervals, intervals->open[i].interval, end_ns);
	for (uint32_t cpu = 0; cpu < intervals->panel->cpu_limit && !result; cpu++)
		result = wake_cpu(intervals, cpu, end_ns);
	return result;
}
