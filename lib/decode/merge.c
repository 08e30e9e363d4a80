// SPDX-License-Identifier: MIT
#include "decode/merge.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "decode/tracepoints.h"

static int add_lane(struct kt_merge *merge, uint32_t stream, uint32_t cpu,
		    struct kutap_error *error)
{
	struct kt_lane *lane;

	if (!kt_reserve(merge->all, merge->capacity, merge->count + 1) ||
	    !kt_reserve(merge->heap, merge->heap_capacity, merge->count + 1))
		return kt_no_memory(error);
	lane = calloc(1, sizeof(*lane));
	if (!lane)
		return kt_no_memory(error);
	lane->trace = merge->trace;
	lane->cpu = cpu;
	lane->stream = stream;
	lane->skipping = true;
	lane->time_ns = lane->earliest_ns = -KT_TIME_LIMIT_NS;
	lane->thread = &merge->trace->threads.idle.public;
	lane->other_number = UINT32_MAX;
	lane->next = lane->last = lane->events;
	merge->lanes[stream][cpu] = merge->all[merge->count++] = lane;
	merge->unretired_cpus += stream == KT_STREAM_ENTRIES;
	return 0;
}

static void empty_queue(struct kt_lane *lane)
{
	for (; lane->queue_count; lane->queue_count--)
		free(lane->queue[lane->queue_head++].memory);
}

int kt_merge_open(struct kt_merge *merge, struct kutap_trace *trace, int64_t from_ns,
		  struct kutap_error *error)
{
	int err = trace->open_feed(trace, from_ns, &merge->feed, error);

	merge->trace = trace;
	for (size_t i = 0; i < trace->info.cpu_count && !err; i++)
		err = add_lane(merge, KT_STREAM_ENTRIES, trace->cpus[i], error);
	return err;
}

void kt_merge_close(struct kt_merge *merge)
{
	for (size_t i = 0; i < merge->count; i++) {
		empty_queue(merge->all[i]);
		free(merge->all[i]->queue);
		free(merge->all[i]->buffer);
		free(merge->all[i]);
	}
	free(merge->all);
	free(merge->heap);
	kt_tracepoints_free(&merge->formats);
	if (merge->feed)
		merge->feed->close(merge->feed);
}

static int push_ref(struct kt_lane *lane, const struct kt_ref *ref, struct kutap_error *error)
{
	if (lane->queue_head && lane->queue_head >= lane->queue_count) {
		memmove(lane->queue, lane->queue + lane->queue_head,
			lane->queue_count * sizeof(*ref));
		lane->queue_head = 0;
	}
	if (!kt_reserve(lane->queue, lane->queue_capacity,
			lane->queue_head + lane->queue_count + 1))
		return kt_no_memory(error);
	lane->queue[lane->queue_head + lane->queue_count++] = *ref;
	lane->last_offset = ref->offset;
	return 0;
}

int kt_merge_queue(struct kt_merge *merge, const struct kt_ref *ref, struct kutap_error *error)
{
	struct kt_lane **lane = &merge->lanes[ref->chunk.stream][ref->chunk.cpu];
	int err = 0;

	if (!*lane) {
		err = kt_trace_add_cpu(merge->trace, ref->chunk.cpu, error);
		err = err ?: add_lane(merge, ref->chunk.stream, ref->chunk.cpu, error);
	}
	if (!err && *lane && !(*lane)->retired) {
		err = push_ref(*lane, ref, error);
		if (!err)
			return 0;
	}
	free(ref->memory);
	return err;
}

static void note_damage(struct kt_lane *lane)
{
	lane->skipping = true;
	if (lane->stream == KT_STREAM_ENTRIES)
		kt_lane_add(lane, KT_EVENT_GAP, "")->flags = KT_FLAG_DAMAGE;
}

static int begin_piece(struct kt_merge *merge, struct kt_lane *lane, const struct kt_ref *ref,
		       struct kutap_error *error)
{
	int bytes;

	if (ref->after_damage)
		note_damage(lane);
	/* A tracepoint's record depends on none before it. */
	if (lane->stream == KT_STREAM_ENTRIES && lane->skipping &&
	    ref->chunk.flags & KT_CHUNK_CONTINUES)
		return 0;
	if (!lane->buffer)
		lane->buffer = malloc(KT_LOAD_BYTES);
	if (!lane->buffer)
		return kt_no_memory(error);
	bytes = merge->feed->load(merge->feed, ref, lane->buffer, error);
	if (bytes == -EBADMSG) {
		note_damage(lane);
		return 0;
	}
	if (bytes < 0)
		return bytes;
	lane->skipping = false;
	return kt_lane_begin(lane, ref, bytes, error);
}

/* Gives the lane a new batch, which stays empty only if its queue has run dry. */
static int refill(struct kt_merge *merge, struct kt_lane *lane, struct kutap_error *error)
{
	int err = 0;

	lane->next = lane->last = lane->events;
	lane->scratch_used = 0;
	while (!err && lane->last == lane->events) {
		if (lane->word < lane->end) {
			err = likely(lane->stream == KT_STREAM_ENTRIES)
				      ? kt_lane_decode(lane, error)
				      : kt_tracepoints_decode(&merge->formats, lane, error);
		} else if (lane->queue_count) {
			struct kt_ref ref = lane->queue[lane->queue_head++];

			lane->queue_count--;
			err = begin_piece(merge, lane, &ref, error);
			free(ref.memory);
		} else {
			break;
		}
	}
	return err;
}

static void sift_down(struct kt_merge *merge, struct kt_heap_item item)
{
	struct kt_heap_item *heap = merge->heap;
	size_t i = 0, child;

	while ((child = 2 * i + 1) < merge->heap_count) {
		child += child + 1 < merge->heap_count &&
			 heap[child + 1].time_ns < heap[child].time_ns;
		if (item.time_ns <= heap[child].time_ns)
			break;
		heap[i] = heap[child];
		i = child;
	}
	heap[i] = item;
}

static void push_lane(struct kt_merge *merge, struct kt_lane *lane)
{
	struct kt_heap_item item = { lane->next->time_ns, lane };
	size_t i = merge->heap_count++;

	for (; i && merge->heap[(i - 1) / 2].time_ns > item.time_ns; i = (i - 1) / 2)
		merge->heap[i] = merge->heap[(i - 1) / 2];
	merge->heap[i] = item;
	lane->in_heap = true;
}

static int replace_top(struct kt_merge *merge, struct kutap_error *error)
{
	struct kt_lane *lane = merge->heap[0].lane;
	int err = lane->next == lane->last ? refill(merge, lane, error) : 0;

	if (likely(lane->next < lane->last)) {
		merge->heap[0].time_ns = lane->next->time_ns;
		if (!merge->any_order)
			sift_down(merge, merge->heap[0]);
	} else {
		lane->in_heap = false;
		if (--merge->heap_count)
			sift_down(merge, merge->heap[merge->heap_count]);
	}
	return err;
}

/*
 * A CPU that pauses between reading the clock and committing its entry can bring a time that has
 * already been passed. It was still in that event at the old horizon, so the event is put there.
 */
static int feed_lanes(struct kt_merge *merge, struct kutap_error *error)
{
	int64_t passed_ns = merge->feed->horizon_ns;
	int result = merge->feed->scan(merge->feed, merge, error);

	if (result < 0)
		return result;
	merge->fed_all = !result;
	for (size_t i = 0; i < merge->count; i++) {
		struct kt_lane *lane = merge->all[i];

		if (lane->in_heap || !lane->queue_count)
			continue;
		if (!merge->trace->kutrace_entries)
			lane->earliest_ns = passed_ns;
		result = refill(merge, lane, error);
		if (result)
			return result;
		if (lane->next < lane->last)
			push_lane(merge, lane);
	}
	return 0;
}

/* Unreadable bytes after a lane's last chunk may have been more of it. */
static void close_damaged_lanes(struct kt_merge *merge)
{
	merge->closed_damaged_lanes = true;
	for (size_t i = 0; i < merge->count; i++) {
		struct kt_lane *lane = merge->all[i];

		if (lane->retired || lane->last_offset >= merge->feed->damage_offset)
			continue;
		lane->next = lane->last = lane->events;
		note_damage(lane);
		if (lane->next < lane->last) {
			lane->next->value = true;
			push_lane(merge, lane);
		}
	}
}

int kt_merge_next(struct kt_merge *merge, struct kt_lane **lane, int64_t *limit_ns,
		  struct kutap_error *error)
{
	int err = merge->top_is_stale ? replace_top(merge, error) : 0;

	merge->top_is_stale = false;
	while (!err) {
		int64_t limit = merge->fed_all || merge->any_order ? INT64_MAX
								   : merge->feed->horizon_ns - 1;

		if (likely(merge->heap_count && merge->heap[0].time_ns <= limit)) {
			for (size_t i = 1; i < 3 && i < merge->heap_count && !merge->any_order; i++)
				limit = MIN(limit, merge->heap[i].time_ns);
			*lane = merge->heap[0].lane;
			*limit_ns = limit;
			merge->top_is_stale = true;
			return 1;
		}
		if (!merge->heap_count && !merge->unretired_cpus &&
		    merge->feed->horizon_ns >= merge->wanted_until_ns)
			return 0;
		if (!merge->fed_all)
			err = feed_lanes(merge, error);
		else if (!merge->closed_damaged_lanes)
			close_damaged_lanes(merge);
		else
			return 0;
	}
	return err;
}

void kt_merge_retire(struct kt_merge *merge, struct kt_lane *lane)
{
	lane->retired = true;
	lane->next = lane->last;
	lane->word = lane->end;
	empty_queue(lane);
	merge->unretired_cpus -= lane->stream == KT_STREAM_ENTRIES;
}
