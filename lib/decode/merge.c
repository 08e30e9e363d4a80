// SPDX-License-Identifier: MIT
#include "decode/merge.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "decode/resource_slots.h"
#include "decode/tracepoints.h"

static int add_decoder(struct kt_merge *merge, uint32_t stream, uint32_t cpu,
		       struct kutap_error *error)
{
	struct kt_decoder *decoder;

	if (!kt_reserve(merge->all, merge->capacity, merge->count + 1))
		return kt_no_memory(error);
	decoder = calloc(1, sizeof(*decoder));
	if (!decoder)
		return kt_no_memory(error);
	decoder->trace = merge->trace;
	decoder->cache = merge->decoders_cache;
	decoder->retired = !kt_merge_has_cpu(merge, cpu);
	decoder->cpu = cpu;
	decoder->stream = stream;
	decoder->skipping = true;
	decoder->time_ns = decoder->earliest_ns = -KT_TIME_LIMIT_NS;
	decoder->thread = &merge->trace->threads.idle.public;
	decoder->other_number = UINT32_MAX;
	decoder->next = decoder->last = decoder->events;
	merge->decoders[stream][cpu] = merge->all[merge->count++] = decoder;
	merge->unretired_cpus += stream == KT_STREAM_ENTRIES;
	return 0;
}

static void empty_queue(struct kt_decoder *decoder)
{
	for (; decoder->queue_count; decoder->queue_count--)
		free(decoder->queue[decoder->queue_head++].memory);
}

int kt_merge_open(struct kt_merge *merge, struct kutap_trace *trace, int64_t from_ns,
		  struct kutap_error *error)
{
	int err = trace->open_feed(trace, from_ns, &merge->feed, error);

	merge->trace = trace;
	merge->cache = merge->decoders_cache = kt_thread_cache_new(trace);
	if (!err && !merge->cache)
		return kt_no_memory(error);
	for (size_t i = 0; i < trace->info.cpu_count && !err; i++)
		err = add_decoder(merge, KT_STREAM_ENTRIES, trace->cpus[i], error);
	return err;
}

void kt_merge_close(struct kt_merge *merge)
{
	for (size_t i = 0; i < merge->count; i++) {
		empty_queue(merge->all[i]);
		free(merge->all[i]->queue);
		free(merge->all[i]->buffer);
		kt_resource_slots_free(merge->all[i]->resources);
		free(merge->all[i]);
	}
	free(merge->all);
	kt_thread_cache_free(merge->cache);
	kt_tracepoints_free(&merge->formats);
	if (merge->feed)
		merge->feed->close(merge->feed);
}

void kt_merge_redirect(struct kt_merge *merge, struct kt_thread_cache *cache,
		       struct kt_findings *findings)
{
	cache->findings = findings;
	merge->decoders_cache = cache;
	for (size_t i = 0; i < merge->count; i++)
		merge->all[i]->cache = cache;
	merge->feed->redirect(merge->feed, findings);
}

void kt_merge_keep_part(struct kt_merge *merge, size_t index, size_t count)
{
	struct kt_decoder *foreign = NULL; /* one stands for all the other CPUs */
	size_t kept = 0;

	for (size_t i = 0; i < merge->count; i++) {
		struct kt_decoder *decoder = merge->all[i];

		if (i % count != index) {
			kt_merge_retire(merge, decoder);
			foreign = foreign ?: decoder;
			foreign->is_foreign = true;
			merge->decoders[KT_STREAM_ENTRIES][decoder->cpu] = foreign;
		}
		if (i % count == index || decoder == foreign)
			merge->all[kept++] = decoder;
		else
			free(decoder);
	}
	merge->count = kept;
}

static int push_ref(struct kt_decoder *decoder, const struct kt_ref *ref, struct kutap_error *error)
{
	if (decoder->queue_head && decoder->queue_head >= decoder->queue_count) {
		memmove(decoder->queue, decoder->queue + decoder->queue_head,
			decoder->queue_count * sizeof(*ref));
		decoder->queue_head = 0;
	}
	if (!kt_reserve(decoder->queue, decoder->queue_capacity,
			decoder->queue_head + decoder->queue_count + 1))
		return kt_no_memory(error);
	decoder->queue[decoder->queue_head + decoder->queue_count++] = *ref;
	decoder->last_offset = ref->offset;
	return 0;
}

int kt_merge_queue(struct kt_merge *merge, const struct kt_ref *ref, struct kutap_error *error)
{
	struct kt_decoder **decoder = &merge->decoders[ref->chunk.stream][ref->chunk.cpu];
	int err = *decoder ? 0 : add_decoder(merge, ref->chunk.stream, ref->chunk.cpu, error);

	if (!err && *decoder && !(*decoder)->retired) {
		err = push_ref(*decoder, ref, error);
		if (!err)
			return 0;
	}
	free(ref->memory);
	return err;
}

static void note_damage(struct kt_decoder *decoder)
{
	decoder->skipping = true;
	if (decoder->stream == KT_STREAM_ENTRIES)
		kt_decoder_add(decoder, KT_EVENT_GAP, "")->flags = KT_FLAG_DAMAGE;
}

static int begin_chunk(struct kt_merge *merge, struct kt_decoder *decoder, const struct kt_ref *ref,
		       struct kutap_error *error)
{
	int bytes;

	if (ref->after_damage)
		note_damage(decoder);
	/* A tracepoint's record depends on none before it. */
	if (decoder->stream == KT_STREAM_ENTRIES && decoder->skipping &&
	    ref->chunk.flags & KT_CHUNK_CONTINUES)
		return 0;
	if (!decoder->buffer)
		decoder->buffer = malloc(KT_LOAD_BYTES);
	if (!decoder->buffer)
		return kt_no_memory(error);
	bytes = merge->feed->load(merge->feed, ref, decoder->buffer, error);
	if (bytes == -EBADMSG) {
		note_damage(decoder);
		return 0;
	}
	if (bytes < 0)
		return bytes;
	decoder->skipping = false;
	return kt_decoder_begin(decoder, ref, bytes, error);
}

/* Gives the decoder a new batch, which stays empty only if its queue has run dry. */
static int refill(struct kt_merge *merge, struct kt_decoder *decoder, struct kutap_error *error)
{
	int err = 0;

	decoder->next = decoder->last = decoder->events;
	decoder->scratch_used = 0;
	while (!err && decoder->last == decoder->events) {
		if (decoder->unread.next < decoder->unread.end) {
			err = likely(decoder->stream == KT_STREAM_ENTRIES)
				      ? kt_decoder_run(decoder, error)
				      : kt_tracepoints_decode(&merge->formats, decoder, error);
		} else if (decoder->queue_count) {
			struct kt_ref ref = decoder->queue[decoder->queue_head++];

			decoder->queue_count--;
			err = begin_chunk(merge, decoder, &ref, error);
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

static void push_decoder(struct kt_merge *merge, struct kt_decoder *decoder)
{
	struct kt_heap_item item = { decoder->next->time_ns, decoder };
	size_t i = merge->heap_count++;

	for (; i && merge->heap[(i - 1) / 2].time_ns > item.time_ns; i = (i - 1) / 2)
		merge->heap[i] = merge->heap[(i - 1) / 2];
	merge->heap[i] = item;
	decoder->in_heap = true;
}

static int replace_top(struct kt_merge *merge, struct kutap_error *error)
{
	struct kt_decoder *decoder = merge->heap[0].decoder;
	int err = decoder->next == decoder->last ? refill(merge, decoder, error) : 0;

	if (likely(decoder->next < decoder->last)) {
		merge->heap[0].time_ns = decoder->next->time_ns;
		if (!merge->any_order)
			sift_down(merge, merge->heap[0]);
	} else {
		decoder->in_heap = false;
		if (--merge->heap_count)
			sift_down(merge, merge->heap[merge->heap_count]);
	}
	return err;
}

/*
 * A CPU that pauses between reading the clock and committing its entry can bring a time that has
 * already been passed. It was still in that event at the old horizon, so the event is put there.
 */
static int feed_decoders(struct kt_merge *merge, struct kutap_error *error)
{
	int64_t passed_ns = merge->feed->horizon_ns;
	int result = merge->feed->scan(merge->feed, merge, error);

	if (result < 0)
		return result;
	merge->fed_all = !result;
	for (size_t i = 0; i < merge->count; i++) {
		struct kt_decoder *decoder = merge->all[i];

		if (decoder->in_heap || !decoder->queue_count)
			continue;
		if (!merge->trace->kutrace_entries)
			decoder->earliest_ns = passed_ns;
		result = refill(merge, decoder, error);
		if (result)
			return result;
		if (decoder->next < decoder->last)
			push_decoder(merge, decoder);
	}
	return 0;
}

/* Unreadable bytes after a decoder's last chunk may have been more of it. */
static void close_damaged_decoders(struct kt_merge *merge)
{
	merge->closed_damaged_decoders = true;
	for (size_t i = 0; i < merge->count; i++) {
		struct kt_decoder *decoder = merge->all[i];

		if (decoder->retired || decoder->last_offset >= merge->feed->damage_offset)
			continue;
		decoder->next = decoder->last = decoder->events;
		note_damage(decoder);
		if (decoder->next < decoder->last) {
			decoder->next->value = true;
			push_decoder(merge, decoder);
		}
	}
}

int kt_merge_next(struct kt_merge *merge, struct kt_decoder **decoder, int64_t *limit_ns,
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
			*decoder = merge->heap[0].decoder;
			*limit_ns = limit;
			merge->top_is_stale = true;
			return 1;
		}
		if (!merge->heap_count && !merge->unretired_cpus &&
		    merge->feed->horizon_ns >= merge->wanted_until_ns)
			return 0;
		if (!merge->fed_all)
			err = feed_decoders(merge, error);
		else if (!merge->closed_damaged_decoders)
			close_damaged_decoders(merge);
		else
			return 0;
	}
	return err;
}

void kt_merge_retire(struct kt_merge *merge, struct kt_decoder *decoder)
{
	decoder->retired = true;
	decoder->next = decoder->last;
	decoder->unread.next = decoder->unread.end;
	empty_queue(decoder);
	merge->unretired_cpus -= decoder->stream == KT_STREAM_ENTRIES;
}
