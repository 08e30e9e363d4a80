// SPDX-License-Identifier: MIT
/* The pass itself, and the time that threads spend on a CPU. */
#include "analyze/explain/timeline.h"

#include <stdlib.h>

#include "analyze/explain/aio.h"
#include "model/cursor.h"

#define HISTORY_BYTES (40 << 20)
/* Shorter calls are just running: telling them apart would fill the rings. */
#define LONG_CALL_NS (50 * NS_PER_US)
#define MAX_STEAL_SEGMENTS 256

#define FREEZER_EVENTS (KUTAP_BIT(KUTAP_EVENT_FREEZE) | KUTAP_BIT(KUTAP_EVENT_FROZEN))
#define EVENTS                                                                    \
	(KUTAP_BIT(KUTAP_EVENT_FAULT_ENTER) | KUTAP_BIT(KUTAP_EVENT_FAULT_EXIT) | \
	 KUTAP_BIT(KUTAP_EVENT_SOFTIRQ_ENTER) | KUTAP_BIT(KUTAP_EVENT_SWITCH) |   \
	 KUTAP_BIT(KUTAP_EVENT_MIGRATE) | KUTAP_BIT(KUTAP_EVENT_FORK) |           \
	 KUTAP_BIT(KUTAP_EVENT_EXEC) | KUTAP_BIT(KUTAP_EVENT_FUTEX) |             \
	 KUTAP_BIT(KUTAP_EVENT_STEAL) | KUTAP_BIT(KUTAP_EVENT_RECLAIM_ENTER) |    \
	 KUTAP_BIT(KUTAP_EVENT_RECLAIM_EXIT) | KT_THROTTLE_EVENTS | FREEZER_EVENTS)

/* Just outside a trimmed trace, these say how the waits that it cuts began and ended. */
#define OUTLYING_EVENTS \
	(FREEZER_EVENTS | KUTAP_BIT(KUTAP_EVENT_SWITCH) | KUTAP_BIT(KUTAP_EVENT_FUTEX))

const char kt_major_fault[] = "major", kt_minor_fault[] = "minor";

static struct kt_track *new_track(struct kt_timeline *timeline, size_t index)
{
	struct kt_track *track = NULL;

	if (kt_reserve(timeline->tracks, timeline->track_capacity, index + 1))
		track = timeline->tracks[index] = calloc(1, sizeof(*track));
	if (!track) {
		timeline->out_of_memory = true;
		return NULL;
	}
	track->end_ns = track->call_ns = track->fault_ns = track->reclaim_ns = KT_NEVER;
	track->submit_ns = track->born_ns = track->launched_ns = KT_NEVER;
	track->argument = KT_NO_ARGUMENT;
	track->left_state = KUTAP_STATE_UNKNOWN;
	track->cpu = KT_SEGMENT_NO_CPU;
	return track;
}

struct kt_track *kt_timeline_meet(struct kt_timeline *timeline, const struct kutap_thread *thread)
{
	struct kt_track *track;

	if (!thread->tid)
		return NULL;
	track = kt_timeline_track(timeline, thread) ?: new_track(timeline, thread->index);
	if (track && unlikely(track->thread != thread)) {
		track->thread = thread;
		track->serves_interrupts = kt_serves_interrupts(thread);
		if (timeline->meet)
			timeline->meet(timeline, track);
	}
	return track;
}

static inline bool make_room(struct kt_timeline *timeline, struct kt_ring *ring)
{
	timeline->segment_count++;
	if (likely(!kt_ring_is_full(ring)) || kt_ring_grow(ring, &timeline->spare_bytes))
		return true;
	timeline->out_of_memory = true;
	return false;
}

static inline bool extends(struct kt_segment *last, const struct kt_segment *next)
{
	if (!last || last->end_ns != next->start_ns || last->cause != next->cause ||
	    last->began_ns != next->began_ns || last->name != next->name ||
	    last->other != next->other || last->flags != next->flags || last->cpu != next->cpu ||
	    last->stolen_ns)
		return false;
	last->end_ns = next->end_ns;
	return true;
}

static void note_delay(struct kt_timeline *timeline, struct kt_track *track, int64_t start_ns,
		       int64_t end_ns, uint32_t cpu)
{
	const struct kt_selection *selection = timeline->selection;

	start_ns = MAX(MAX(start_ns, selection->from_ns), track->episodes.open.end_ns);
	end_ns = MIN(end_ns, selection->to_ns);
	if (start_ns >= end_ns ||
	    (selection->by_cpu && (cpu >= KT_MAX_CPUS || !kt_selection_has_cpu(selection, cpu))))
		return;
	kt_episodes_add(&track->episodes, start_ns, end_ns, timeline->min_delay_ns);
	if (track->maybe_lock && track->maybe_lock->pending)
		kt_episodes_add(&track->maybe_lock->episodes, start_ns, end_ns,
				timeline->min_delay_ns);
}

void kt_timeline_add(struct kt_timeline *timeline, struct kt_track *track,
		     struct kt_segment *segment)
{
	struct kt_ring *ring = &track->ring;

	/* CPUs whose clocks disagree can show a thread in two places. */
	segment->start_ns = MAX(segment->start_ns, track->end_ns);
	if (segment->start_ns >= segment->end_ns)
		return;
	track->end_ns = segment->end_ns;
	if ((segment->flags & (KT_SEGMENT_DELAY | KT_SEGMENT_ROUTINE)) == KT_SEGMENT_DELAY)
		note_delay(timeline, track, segment->start_ns, segment->end_ns, segment->cpu);
	if (!timeline->settle ||
	    (track->settled < ring->end && extends(kt_ring_last(ring), segment)) ||
	    !make_room(timeline, ring))
		return;
	if (track->subjects && kt_ring_is_full(ring) && track->settled <= ring->first)
		timeline->settle(timeline, track);
	*kt_ring_push(ring) = *segment;
}

static void add_to_ring(struct kt_timeline *timeline, struct kt_ring *ring,
			const struct kt_segment *segment)
{
	if (!extends(kt_ring_last(ring), segment) && make_room(timeline, ring))
		*kt_ring_push(ring) = *segment;
}

static void take_blindness(struct kt_timeline *timeline, struct kt_place *place,
			   struct kt_segment *segment)
{
	kt_add(&timeline->blind_ns, segment->end_ns - segment->start_ns);
	place->blind_until_ns = segment->end_ns;
	segment->cause = KUTAP_CAUSE_LOST;
	if (timeline->settle) {
		add_to_ring(timeline, &place->ring, segment);
		add_to_ring(timeline, &place->blind, segment);
	}
}

/* What the span means to a thread that waits for this CPU. */
static inline void classify(struct kt_place *place, const struct kutap_span *span,
			    struct kt_segment *segment)
{
	struct kt_track *track = place->track;

	if (span->kind == KUTAP_SPAN_IRQ || span->kind == KUTAP_SPAN_SOFTIRQ) {
		bool soft = span->kind == KUTAP_SPAN_SOFTIRQ;

		segment->cause = soft ? KUTAP_CAUSE_SOFTIRQ : KUTAP_CAUSE_IRQ;
		segment->name = span->name;
		segment->began_ns = soft ? place->softirq_ns : span->start_ns;
		segment->flags = span->flags & KUTAP_FLAG_ESTIMATED ? KT_SEGMENT_INFERRED : 0;
	} else if (!track) {
		segment->cause = KUTAP_CAUSE_IDLE;
	} else if (span->kind == KUTAP_SPAN_SYSCALL && unlikely(span->dur_ns >= LONG_CALL_NS)) {
		if (track->call_ns == KT_NEVER)
			track->call_ns = span->start_ns;
		segment->name = span->name;
		segment->began_ns = track->call_ns;
	}
}

/* What it means to the thread that is on the CPU. */
static inline void reclassify(struct kt_track *track, const struct kutap_span *span,
			      struct kt_segment *segment)
{
	segment->other = NULL;
	if (segment->cause == KUTAP_CAUSE_SOFTIRQ && track->serves_interrupts)
		return;
	if (segment->cause != KUTAP_CAUSE_RUNNING) {
		segment->flags |= KT_SEGMENT_DELAY;
	} else if (unlikely(track->reclaim_ns != KT_NEVER)) {
		segment->cause = KUTAP_CAUSE_RECLAIM;
		segment->name = track->reclaim_name;
		segment->began_ns = track->reclaim_ns;
		segment->flags = track->thread->flags & KUTAP_THREAD_KERNEL ? 0 : KT_SEGMENT_DELAY;
	} else if (span->kind == KUTAP_SPAN_FAULT) {
		segment->cause = KUTAP_CAUSE_FAULT;
		segment->name =
			span->code == (KUTAP_ENTRY_FAULT & 0xff) ? kt_minor_fault : span->name;
		segment->began_ns = track->fault_ns == KT_NEVER ? span->start_ns : track->fault_ns;
		segment->flags = (span->flags & KUTAP_FLAG_ESTIMATED ? KT_SEGMENT_INFERRED : 0) |
				 (span->flags & KUTAP_FLAG_MAJOR ? KT_SEGMENT_DELAY : 0);
	}
}

static void take_thread(struct kt_timeline *timeline, struct kt_place *place,
			const struct kutap_span *span)
{
	place->thread = span->thread;
	place->track = kt_timeline_meet(timeline, span->thread);
	if (!place->track)
		return;
	kt_first_sleep_add(timeline, place->track, span);
	if (kt_selection_has_cpu(timeline->selection, span->cpu))
		place->track->on_selected_cpu = true;
}

static inline void take_call(struct kt_timeline *timeline, struct kt_track *track,
			     const struct kutap_span *span)
{
	if (span->kind != KUTAP_SPAN_SYSCALL)
		return;
	if (span->flags & KUTAP_FLAG_HAS_ARG)
		track->argument = span->arg;
	if (unlikely(span->name == timeline->futex_name))
		kt_timeline_futex_call(timeline, track, span);
	else if (unlikely(kt_aio_may_be_call(span->name)))
		kt_aio_take_call(timeline, track, span);
	if (span->flags & (KUTAP_FLAG_HAS_RESULT | KUTAP_FLAG_NO_RESULT))
		track->call_ns = track->fault_ns = track->reclaim_ns = track->submit_ns = KT_NEVER;
}

/* Most spans only lengthen the segments that the one before was put in. */
static inline bool runs_on(struct kt_timeline *timeline, const struct kutap_span *span)
{
	struct kt_place *place = &timeline->places[span->cpu];
	struct kt_track *track = place->track;
	int64_t end_ns = span->start_ns + span->dur_ns;

	if (place->running != span->thread || span->kind > KUTAP_SPAN_SYSCALL ||
	    (span->dur_ns >= LONG_CALL_NS && span->kind == KUTAP_SPAN_SYSCALL) ||
	    place->end_ns != span->start_ns || track->end_ns != span->start_ns)
		return false;
	place->end_ns = track->end_ns = end_ns;
	if (timeline->settle)
		kt_ring_last(&place->ring)->end_ns = kt_ring_last(&track->ring)->end_ns = end_ns;
	take_call(timeline, track, span);
	return true;
}

static void take_cpu_span(struct kt_timeline *timeline, const struct kutap_span *span)
{
	struct kt_place *place = &timeline->places[span->cpu];
	struct kt_segment segment = {
		.start_ns = MAX(span->start_ns, place->end_ns),
		.end_ns = span->start_ns + span->dur_ns,
		.other = span->thread,
		.cpu = span->cpu,
		.cause = KUTAP_CAUSE_RUNNING,
	};
	struct kt_track *track;

	if (place->thread != span->thread)
		take_thread(timeline, place, span);
	track = place->track;
	place->running = NULL;
	if (likely(segment.start_ns < segment.end_ns)) {
		place->end_ns = segment.end_ns;
		if (unlikely(span->kind >= KUTAP_SPAN_LOST))
			return take_blindness(timeline, place, &segment);
		classify(place, span, &segment);
		if (timeline->settle)
			add_to_ring(timeline, &place->ring, &segment);
		if (track) {
			track->cpu = span->cpu;
			reclassify(track, span, &segment);
			kt_timeline_add(timeline, track, &segment);
			if (segment.cause == KUTAP_CAUSE_RUNNING && !segment.name &&
			    segment.start_ns < segment.end_ns && !timeline->out_of_memory)
				place->running = span->thread;
		}
	}
	if (track)
		take_call(timeline, track, span);
}

void kt_timeline_catch_up(struct kt_timeline *timeline, uint32_t id, int64_t time_ns)
{
	const struct kt_cpu *cpu = id < timeline->place_count ? timeline->cursor->cpus[id] : NULL;
	const struct kt_frame *frame;
	struct kutap_span span;

	if (!cpu)
		return;
	frame = &cpu->stack.frames[kt_stack_top(&cpu->stack)];
	span = (struct kutap_span){
		.start_ns = MAX(cpu->since_ns, timeline->from_ns),
		.name = frame->name,
		.thread = cpu->thread,
		.kind = frame->kind,
		.cpu = id,
		.code = frame->code,
		.flags = frame->flags & KUTAP_FLAG_HAS_ARG,
		.arg = frame->arg,
	};
	span.dur_ns = time_ns - span.start_ns;
	if (span.dur_ns > 0)
		take_cpu_span(timeline, &span);
}

static __attribute__((noinline)) int take_any_span(struct kt_timeline *timeline,
						   const struct kutap_span *span)
{
	if (unlikely(timeline->arriving.thread))
		kt_timeline_arrive(timeline, KUTAP_NO_CPU);
	if (likely(span->cpu < timeline->place_count))
		take_cpu_span(timeline, span);
	else if (span->kind == KUTAP_SPAN_WAIT && span->code == KUTAP_WAIT_CPU)
		timeline->arriving = *span;
	else if (span->kind == KUTAP_SPAN_WAIT)
		kt_timeline_sleep(timeline, span);
	return timeline->out_of_memory;
}

static __attribute__((noinline)) int take_outlying_span(struct kt_timeline *timeline,
							struct kutap_span span)
{
	int64_t end_ns = MIN(span.start_ns + span.dur_ns, timeline->duration_ns);

	span.start_ns = MAX(span.start_ns, 0);
	span.dur_ns = end_ns - span.start_ns;
	return span.dur_ns > 0 ? take_any_span(timeline, &span) : 0;
}

static int take_span(const struct kutap_span *span, void *context)
{
	struct kt_timeline *timeline = context;

	if (unlikely(span->start_ns < 0 || span->start_ns + span->dur_ns > timeline->duration_ns))
		return take_outlying_span(timeline, *span);
	if (likely(span->cpu < timeline->place_count) && runs_on(timeline, span))
		return 0;
	return take_any_span(timeline, span);
}

/*
 * Only its end says that a fault was major. And after a sleep in one, the cursor does not know that
 * the thread is still in it.
 */
static void end_fault(struct kt_track *track, const struct kutap_event *event)
{
	const struct kt_ring *ring = &track->ring;
	bool major = event->flags & KUTAP_FLAG_MAJOR;

	if (track->fault_ns == KT_NEVER || event->flags & KUTAP_FLAG_ESTIMATED ||
	    event->code != (KUTAP_ENTRY_FAULT & 0xff))
		return;
	for (uint64_t i = ring->end; i > ring->first; i--) {
		struct kt_segment *segment = kt_ring_at(ring, i - 1);
		bool asleep = segment->flags & KT_SEGMENT_ASLEEP;

		if (segment->start_ns < track->fault_ns)
			break;
		if (segment->cause != KUTAP_CAUSE_FAULT && segment->cause != KUTAP_CAUSE_RUNNING &&
		    (!asleep || segment->cause == KUTAP_CAUSE_RECLAIM))
			continue;
		segment->cause = KUTAP_CAUSE_FAULT;
		segment->name = major ? kt_major_fault : kt_minor_fault;
		segment->began_ns = track->fault_ns;
		segment->flags &= ~KT_SEGMENT_INFERRED;
		segment->flags |= major || asleep ? KT_SEGMENT_DELAY : 0;
	}
}

/* Nothing runs while time is stolen, so it most likely lies in the longest recent segments. */
static void place_steal(struct kt_ring *ring, int64_t since_ns, int64_t stolen_ns)
{
	while (stolen_ns > 0) {
		struct kt_segment *longest = NULL;
		int64_t room_ns = 0;

		for (uint64_t i = ring->end; i > ring->first && ring->end - i < MAX_STEAL_SEGMENTS;
		     i--) {
			struct kt_segment *at = kt_ring_at(ring, i - 1);

			if (at->end_ns <= since_ns || at->cause == KUTAP_CAUSE_CPU_WAIT ||
			    at->cause == KUTAP_CAUSE_LOST || at->flags & KT_SEGMENT_ASLEEP)
				break;
			if (at->end_ns - at->start_ns - at->stolen_ns > room_ns) {
				room_ns = at->end_ns - at->start_ns - at->stolen_ns;
				longest = at;
			}
		}
		if (!longest)
			return;
		longest->stolen_ns += MIN(room_ns, stolen_ns);
		stolen_ns -= room_ns;
	}
}

static void take_steal(struct kt_timeline *timeline, struct kt_track *track,
		       const struct kutap_event *event)
{
	struct kt_place *place = &timeline->places[event->cpu];
	int64_t since_ns = MIN(place->steal_ns, event->time_ns - event->value);

	kt_timeline_catch_up(timeline, event->cpu, event->time_ns);
	place_steal(&place->ring, since_ns, event->value);
	place->steal_ns = event->time_ns;
	if (!track)
		return;
	place_steal(&track->ring, since_ns, event->value);
	/* The tick that reports it has already been noted as a delay, and order must be kept. */
	track->episodes.open.end_ns =
		MIN(track->episodes.open.end_ns, event->time_ns - event->value);
	note_delay(timeline, track, event->time_ns - event->value, event->time_ns, event->cpu);
}

static void take_switch(struct kt_timeline *timeline, struct kt_track *leaving,
			const struct kutap_event *event)
{
	struct kt_track *coming = kt_timeline_meet(timeline, event->other);

	if (leaving) {
		kt_first_sleep_add(timeline, leaving, NULL);
		leaving->left_state = event->code;
		leaving->cpu = event->cpu;
	}
	if (timeline->arriving.thread && timeline->arriving.thread->index == event->other->index)
		kt_timeline_arrive(timeline, event->cpu);
	if (coming && !coming->first_sleep)
		coming->move_count = 0;
}

static void take_thread_event(struct kt_timeline *timeline, struct kt_track *track,
			      const struct kutap_event *event)
{
	static const char *const reclaims[] = { "reclaim", "cgroup_reclaim", "compaction" };

	switch (event->type) {
	case KUTAP_EVENT_FAULT_ENTER:
		track->fault_ns = event->time_ns;
		track->reclaim_ns = KT_NEVER;
		return;
	case KUTAP_EVENT_FAULT_EXIT:
		end_fault(track, event);
		track->fault_ns = track->reclaim_ns = KT_NEVER;
		return;
	case KUTAP_EVENT_FREEZE:
	case KUTAP_EVENT_FROZEN:
		return kt_freezer_take(timeline, track, event);
	case KUTAP_EVENT_EXEC:
		track->launched_ns = event->time_ns;
		return;
	case KUTAP_EVENT_FUTEX:
		track->futex = event->detail & ~KT_FUTEX_PARTIAL;
		track->futex_operation = event->code;
		track->futex_slept = true;
		return;
	case KUTAP_EVENT_RECLAIM_ENTER:
	case KUTAP_EVENT_RECLAIM_EXIT:
		kt_timeline_catch_up(timeline, event->cpu, event->time_ns);
		track->reclaim_ns =
			event->type == KUTAP_EVENT_RECLAIM_ENTER ? event->time_ns : KT_NEVER;
		track->reclaim_name =
			reclaims[event->code < ARRAY_SIZE(reclaims) ? event->code : 0];
		return;
	}
}

static int take_event(const struct kutap_event *event, void *context)
{
	struct kt_timeline *timeline = context;
	struct kt_track *track = kt_timeline_meet(timeline, event->thread);

	if (event->cpu >= timeline->place_count ||
	    ((event->time_ns < 0 || event->time_ns > timeline->duration_ns) &&
	     !(KUTAP_BIT(event->type) & OUTLYING_EVENTS)))
		return timeline->out_of_memory;
	switch (event->type) {
	case KUTAP_EVENT_SOFTIRQ_ENTER:
		timeline->places[event->cpu].softirq_ns = event->time_ns;
		break;
	case KUTAP_EVENT_SWITCH:
		take_switch(timeline, track, event);
		break;
	case KUTAP_EVENT_MIGRATE:
		kt_timeline_migrate(timeline, event);
		break;
	case KUTAP_EVENT_FORK:
		track = kt_timeline_meet(timeline, event->other);
		if (track && track->end_ns == KT_NEVER)
			track->born_ns = event->time_ns;
		if (track && event->other->tid == event->other->pid)
			track->launched_ns = event->time_ns;
		break;
	case KUTAP_EVENT_STEAL:
		take_steal(timeline, track, event);
		break;
	case KUTAP_EVENT_THROTTLE:
	case KUTAP_EVENT_UNTHROTTLE:
		if (kt_cgroups_take(timeline->cgroups, event))
			timeline->out_of_memory = true;
		break;
	default:
		if (track)
			take_thread_event(timeline, track, event);
	}
	timeline->places[event->cpu].running = NULL;
	return timeline->out_of_memory;
}

static void finish(struct kt_timeline *timeline, int64_t to_ns)
{
	if (timeline->arriving.thread)
		kt_timeline_arrive(timeline, KUTAP_NO_CPU);
	for (size_t i = 0; i < timeline->track_capacity; i++) {
		struct kt_track *track = timeline->tracks[i];

		if (!track)
			continue;
		kt_first_sleep_add(timeline, track, NULL);
		kt_episodes_close(&track->episodes, timeline->min_delay_ns);
		if (track->subjects)
			timeline->settle(timeline, track);
	}
	kt_cgroups_finish(timeline->cgroups, to_ns);
}

int kt_timeline_read(struct kt_timeline *timeline, int64_t from_ns, int64_t to_ns,
		     struct kutap_error *error)
{
	struct kutap_trace *trace = timeline->trace;
	const struct kutap_info *info = &trace->info;
	struct kutap_selection window = { sizeof(window), MAX(from_ns, 0), to_ns };
	struct kutap_cursor_options options = { sizeof(options), &window, EVENTS };
	int err = kt_strings_add_raw(&trace->names.strings, "futex", strlen("futex"),
				     &timeline->futex_name, error);

	if (err)
		return err;
	timeline->from_ns = window.from_ns;
	timeline->duration_ns = info->duration_ns;
	timeline->spare_bytes = HISTORY_BYTES;
	timeline->sees_migrations = strstr(info->hooks, "migrate");
	timeline->places = calloc(info->cpu_count ? info->cpus[info->cpu_count - 1] + 1 : 1,
				  sizeof(struct kt_place));
	if (!timeline->places)
		return kt_no_memory(error);
	timeline->place_count = info->cpu_count ? info->cpus[info->cpu_count - 1] + 1 : 0;
	err = kutap_cursor_open(trace, &options, &timeline->cursor, error);
	if (err)
		return err;
	timeline->cursor->waits.named = timeline->selection;
	/* The cursor would hide the outlying events. take_span() clips spans in its place. */
	if (!window.from_ns)
		timeline->cursor->selection.from_ns = -KT_TIME_LIMIT_NS;
	if (timeline->cursor->to_ns == info->duration_ns)
		timeline->cursor->to_ns = KT_TIME_LIMIT_NS;
	err = kt_visit(timeline->cursor, take_event, take_span, timeline, error);
	if (!err)
		finish(timeline, MIN(to_ns, info->duration_ns));
	return !err && timeline->out_of_memory ? kt_no_memory(error) : err;
}

void kt_timeline_free(struct kt_timeline *timeline)
{
	for (size_t i = 0; i < timeline->track_capacity; i++) {
		if (!timeline->tracks[i])
			continue;
		free(timeline->tracks[i]->ring.segments);
		free(timeline->tracks[i]->maybe_lock);
		free(timeline->tracks[i]->first_sleep);
		free(timeline->tracks[i]);
	}
	for (size_t i = 0; i < timeline->place_count; i++) {
		free(timeline->places[i].ring.segments);
		free(timeline->places[i].blind.segments);
	}
	kt_table_free(&timeline->aio_contexts, free);
	kt_table_free(&timeline->freezers, free);
	free(timeline->tracks);
	free(timeline->places);
	kutap_cursor_close(timeline->cursor);
}
