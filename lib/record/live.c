// SPDX-License-Identifier: MIT
/*
 * Feeds the rings straight to the decoder, as a trace whose end is not yet known. A recorder may
 * have several such traces, each with its own position in the rings.
 */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "decode/trace.h"
#include "record/recorder.h"

/* A CPU commits an entry a little after the time that it gives it. */
#define SLACK_NS (5 * NS_PER_MS)
/* Of each ring, so that a backlog stays in the rings and is not copied all at once. */
#define BLOCKS_PER_SCAN 4
/* Longer than the recorder's timer period, so its descriptor is readable again by then. */
#define WORK_SLICE_NS (50 * NS_PER_MS)
/* A reader skips to the present once it is this far behind, in both time and blocks. */
#define MAX_LAG_NS (3 * NS_PER_S)
#define MAX_LAG_BLOCKS 64

#define NO_LIMIT UINT64_MAX
/* Why queue_fragment() leaves a fragment for a later scan. */
#define AFTER_THE_SCAN (-ERANGE)

struct kt_live {
	struct kt_feed feed;
	struct kt_live *next;
	struct kutap_recorder *recorder;
	struct kutap_trace *trace;
	struct kt_merge *merge;
	struct kt_rings rings; /* copies of the recorder's, for their positions */
	uint64_t limit_ticks; /* of this scan */
	int64_t slice_end_ns; /* 0 until the next scan */
	bool is_callers; /* from kutap_recorder_open_trace(); the other kind never skips or yields */
	bool has_cursor;
	bool has_start;
	/* Whether the last scan left nothing to do, and in which state the recorder then was. */
	bool just_fed;
	uint64_t fed_state;
};

static int put_name(void *trace, enum kt_name_kind kind, uint32_t scope, uint64_t id,
		    const char *text, struct kutap_error *error)
{
	return kt_names_set(&((struct kutap_trace *)trace)->names, kind, scope, id, text,
			    strlen(text), error);
}

/* A provider gives a new name only once. */
static int put_name_in_all(void *recorder, enum kt_name_kind kind, uint32_t scope, uint64_t id,
			   const char *text, struct kutap_error *error)
{
	int err = 0;

	for (struct kt_live *live = ((struct kutap_recorder *)recorder)->live; live && !err;
	     live = live->next)
		err = put_name(live->trace, kind, scope, id, text, error);
	return err;
}

static int add_new_rings(struct kt_live *live, struct kutap_error *error)
{
	const struct kt_rings *rings = &live->recorder->rings;
	int err = 0;

	while (live->rings.count < rings->count && !err) {
		struct kt_ring ring = rings->all[live->rings.count];

		ring.is_shared = true;
		ring.position = (struct kt_position){ .done = ring.released };
		err = kt_trace_add_cpu(live->trace, ring.cpu, error)
			      ?: kt_rings_add(&live->rings, &ring, error);
	}
	return err;
}

/* A block decodes only from its beginning, so this is the start of each ring's head. */
static void skip_to_present(struct kt_live *live)
{
	for (size_t i = 0; i < live->rings.count; i++) {
		struct kt_ring *ring = &live->rings.all[i];
		uint64_t head = kt_ring_head(ring);

		if (ring->position.done + 1 >= head)
			continue;
		ring->position =
			(struct kt_position){ .done = head - 1, .events = ring->position.events };
		ring->missed = true;
	}
}

/* A reader that has been lapped would otherwise go on racing the writer for the oldest blocks. */
static bool is_far_behind(const struct kt_live *live)
{
	int64_t now_ns = kt_trace_clamped_ns(live->trace, live->recorder->latest.ticks);
	uint64_t blocks = 0;

	for (size_t i = 0; i < live->rings.count; i++) {
		const struct kt_ring *ring = &live->rings.all[i];
		uint64_t head = kt_ring_head(ring);

		if (ring->position.done + 1 < kt_ring_oldest(ring, head))
			return true;
		blocks += head - MIN(head, ring->position.done + 1);
	}
	return blocks > MAX_LAG_BLOCKS && now_ns - live->feed.horizon_ns > MAX_LAG_NS;
}

static uint64_t choose_limit_ticks(const struct kt_live *live)
{
	uint64_t ticks = NO_LIMIT;

	for (size_t i = 0; i < live->rings.count; i++) {
		const struct kt_ring *ring = &live->rings.all[i];
		uint64_t head = kt_ring_head(ring);
		uint64_t last =
			MAX(ring->position.done + 1, kt_ring_oldest(ring, head)) + BLOCKS_PER_SCAN;
		struct kt_block_info info;

		if (last <= head && kt_ring_describe(ring, last, head, &info))
			ticks = MIN(ticks, info.start_ticks);
	}
	return ticks < live->recorder->latest.ticks ? ticks : NO_LIMIT;
}

static int queue_fragment(struct kt_ring *ring, const struct kt_fragment *fragment, bool after_gap,
			  void *context, struct kutap_error *error)
{
	struct kt_live *live = context;
	struct kt_ref ref = {
		.chunk = {
			.type = KT_CHUNK_STREAM,
			.flags = fragment->continues ? KT_CHUNK_CONTINUES : 0,
			.raw_bytes = fragment->bytes,
			.cpu = fragment->cpu,
			.stream = fragment->stream,
			.ticks = fragment->ticks,
		},
		/* Blocks overwritten before the cursor's first read are no loss. */
		.after_damage = after_gap && ring->position.events,
	};

	if (fragment->ticks > live->limit_ticks)
		return AFTER_THE_SCAN;
	ref.memory = malloc(fragment->bytes);
	if (!ref.memory)
		return kt_no_memory(error);
	memcpy(ref.memory, fragment->data, fragment->bytes);
	return kt_merge_queue(live->merge, &ref, error);
}

/* Lets the writer reuse the blocks that every reader has taken. */
static void release_ring(struct kutap_recorder *recorder, size_t index)
{
	uint64_t done = UINT64_MAX;

	for (const struct kt_live *live = recorder->live; live; live = live->next)
		if (live->has_cursor || live->is_callers)
			done = MIN(done, index < live->rings.count
						 ? live->rings.all[index].position.done
						 : 0);
	kt_ring_release(&recorder->rings.all[index], done);
}

static int drain(struct kt_live *live, struct kutap_error *error)
{
	if (live->is_callers && live->recorder->running && is_far_behind(live))
		skip_to_present(live);
	live->limit_ticks = choose_limit_ticks(live);
	for (size_t i = 0; i < live->rings.count; i++) {
		struct kt_rings one = { .all = &live->rings.all[i], .count = 1 };
		int err = kt_rings_drain(&one, live->recorder->words, queue_fragment, live, error);

		if (err && err != AFTER_THE_SCAN)
			return err;
		release_ring(live->recorder, i);
	}
	return 0;
}

static int set_start(struct kt_live *live, struct kutap_error *error)
{
	struct kt_file_header header = kt_recorder_header(live->recorder, live->recorder->start);

	live->has_start = live->recorder->starts;
	kt_trace_set_hooks(live->trace, live->recorder->hooks);
	return kt_trace_set_header(live->trace, &header, error);
}

static int scan(struct kt_feed *feed, struct kt_merge *merge, struct kutap_error *error)
{
	struct kt_live *live = (struct kt_live *)feed;
	struct kutap_recorder *recorder = live->recorder;
	uint64_t state =
		(uint64_t)recorder->starts << 2 | recorder->running << 1 | recorder->finished;
	struct kt_name_sink sink = { put_name_in_all, recorder };
	int64_t horizon_ns;
	int err;

	if (!recorder->starts)
		return recorder->finished ? 0 : -EAGAIN;
	/* Another scan means that the merge has read all that the last one queued. */
	if (live->just_fed && live->fed_state == state) {
		live->just_fed = false;
		live->slice_end_ns = 0;
		return -EAGAIN;
	}
	live->fed_state = state;
	live->merge = merge;
	err = (live->has_start ? 0 : set_start(live, error))
		?: kt_recorder_collect(recorder, error)
		?: add_new_rings(live, error)
		?: drain(live, error)
		?: kt_recorder_put_names(recorder, KT_NAMES_NEW, &sink, error)
		?: kt_cgroup_names_update(live->trace, error)
		?: kt_wall_clock_update(live->trace, error);
	if (err)
		return err;
	live->slice_end_ns = live->slice_end_ns ?: recorder->latest.monotonic_ns + WORK_SLICE_NS;
	live->just_fed = live->limit_ticks == NO_LIMIT ||
			 (live->is_callers && recorder->running &&
			  recorder->latest.monotonic_ns >= live->slice_end_ns);
	horizon_ns =
		kt_trace_clamped_ns(live->trace, MIN(live->limit_ticks, recorder->latest.ticks)) +
		(recorder->running || live->limit_ticks != NO_LIMIT ? -SLACK_NS : 1);
	feed->horizon_ns = MAX(feed->horizon_ns, horizon_ns);
	if (!recorder->finished || live->limit_ticks != NO_LIMIT)
		return 1;
	kt_trace_set_end(live->trace, &recorder->latest);
	return 0;
}

static int load(struct kt_feed *feed, const struct kt_ref *ref, void *buffer,
		struct kutap_error *error)
{
	memcpy(buffer, ref->memory, ref->chunk.raw_bytes);
	return ref->chunk.raw_bytes;
}

static void close_feed(struct kt_feed *feed)
{
	((struct kt_live *)feed)->has_cursor = false;
}

static int open_feed(struct kutap_trace *trace, int64_t from_ns, struct kt_feed **feed,
		     struct kutap_error *error)
{
	struct kt_live *live = trace->reader;

	if (live->has_cursor)
		return kt_fail(error, -EBUSY, "a live trace has only one cursor at a time");
	live->feed = (struct kt_feed){
		.horizon_ns = -KT_TIME_LIMIT_NS,
		.scan = scan,
		.load = load,
		.close = close_feed,
	};
	live->has_cursor = true;
	live->just_fed = false;
	/* A block decodes only from its beginning. */
	for (size_t i = 0; i < live->rings.count; i++) {
		struct kt_ring *ring = &live->rings.all[i];

		ring->position =
			(struct kt_position){ .done = MAX(ring->position.done,
							  live->recorder->rings.all[i].released) };
	}
	*feed = &live->feed;
	return 0;
}

static void free_live(void *reader)
{
	struct kt_live *live = reader, **link = &live->recorder->live;

	while (*link != live)
		link = &(*link)->next;
	*link = live->next;
	kt_recorder_set_timer(live->recorder);
	free(live->rings.all);
	free(live);
}

/* Only /proc's list lacks the threads' calls. Wait channels alone are not worth the time here. */
static int list_threads(struct kt_live *live, struct kutap_error *error)
{
	struct kutap_recorder *recorder = live->recorder;
	struct kt_thread_list list = { 0 };
	int err = kt_thread_list_make(recorder, &list, UINT64_MAX, error)
		?: (list.is_from_proc ? kt_thread_list_describe(recorder, &list, error) : 0)
		?: kt_thread_list_put(&list, &(struct kt_name_sink){ put_name, live->trace }, error);

	kt_thread_list_free(&list);
	return err;
}

static int fill_trace(struct kt_live *live, struct kutap_error *error)
{
	struct kutap_recorder *recorder = live->recorder;
	struct kt_name_sink sink = { put_name, live->trace };
	int err = set_start(live, error)
		?: kt_recorder_put_facts(recorder, &sink, error)
		?: kt_recorder_put_names(recorder, KT_NAMES_ALL, &sink, error)
		?: kt_recorder_collect(recorder, error)
		?: add_new_rings(live, error);

	if (!err && live->is_callers) {
		skip_to_present(live);
		err = list_threads(live, error);
	}
	return err ?: kt_trace_ready(live->trace, error);
}

static int create(struct kutap_recorder *recorder, bool is_callers, struct kutap_trace **result,
		  struct kutap_error *error)
{
	struct kt_live *live = calloc(1, sizeof(*live));
	struct kutap_trace *trace;
	int err = live ? kt_trace_create(&trace, error) : kt_no_memory(error);

	if (err) {
		free(live);
		return err;
	}
	*live = (struct kt_live){
		.next = recorder->live,
		.recorder = recorder,
		.trace = trace,
		.is_callers = is_callers,
	};
	recorder->live = live;
	trace->open_feed = open_feed;
	trace->reader = live;
	trace->free_reader = free_live;
	err = fill_trace(live, error);
	if (err) {
		kutap_trace_close(trace);
		return err;
	}
	trace->info.duration_ns = trace->covered_ns = KT_TIME_LIMIT_NS;
	kt_recorder_set_timer(recorder);
	*result = trace;
	return 0;
}

int kutap_recorder_open_trace(struct kutap_recorder *recorder, struct kutap_trace **trace,
			      struct kutap_error *error)
{
	*trace = NULL;
	if (recorder->stream)
		return kt_fail(error, -EBUSY, "a recorder that streams cannot be read live");
	if (!recorder->starts)
		return kt_fail(error, -ENODATA, "nothing has been recorded yet: start first");
	return create(recorder, true, trace, error);
}

int kutap_recorder_open_cursor(struct kutap_recorder *recorder,
			       const struct kutap_cursor_options *options,
			       struct kutap_cursor **cursor, struct kutap_error *error)
{
	struct kt_live *own = recorder->live;
	struct kutap_trace *trace;

	while (own && own->is_callers)
		own = own->next;
	*cursor = NULL;
	if (recorder->stream || (own && own->has_cursor))
		return kt_fail(error, -EBUSY, "the recorder already has a stream or a cursor");
	trace = own ? own->trace : NULL;
	return (own ? 0 : create(recorder, false, &trace, error))
		       ?: kutap_cursor_open(trace, options, cursor, error);
}

void kt_live_close_all(struct kutap_recorder *recorder)
{
	while (recorder->live)
		kutap_trace_close(recorder->live->trace);
}
