// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "analyze/explain/explanation.h"
#include "model/stacks.h"

#define MAX_STACKS (1 << 20)
/* One sample may have hit anything. */
#define MIN_SAMPLES 2
#define MAX_SAMPLES 256

struct kt_indexed_stack {
	uint64_t key; /* the kind, and the thread that ran or waited */
	int64_t start_ns;
	int64_t end_ns;
	const struct kutap_stack *stack;
};

static uint64_t key_of(const struct kutap_thread *thread, enum kutap_stack_kind kind)
{
	return (uint64_t)thread->index << 8 | kind;
}

struct range {
	int64_t from_ns;
	int64_t to_ns; /* the latest of this range's and of all that begin before it */
};

struct loader {
	struct kt_stack_index *index;
	struct range *ranges;
	size_t range_count;
};

static int by_from(const void *a, const void *b)
{
	return KT_ASCENDING(((const struct range *)a)->from_ns, ((const struct range *)b)->from_ns);
}

static bool overlaps_target(const struct loader *loader, int64_t start_ns, int64_t end_ns)
{
	size_t low = 0, high = loader->range_count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (loader->ranges[middle].from_ns <= end_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low && loader->ranges[low - 1].to_ns >= start_ns;
}

static int take_sample(const struct kutap_stack_sample *sample, void *context)
{
	const struct loader *loader = context;
	struct kt_stack_index *index = loader->index;
	int64_t end_ns =
		sample->start_ns + (sample->kind == KUTAP_STACK_SAMPLE ? 1 : sample->dur_ns);

	if (index->count == MAX_STACKS || !overlaps_target(loader, sample->start_ns, end_ns))
		return 0;
	if (!kt_reserve(index->items, index->capacity, index->count + 1))
		return -ENOMEM;
	index->items[index->count++] =
		(struct kt_indexed_stack){ key_of(sample->woken ?: sample->thread, sample->kind),
					   sample->start_ns, end_ns, sample->stack };
	return 0;
}

static int by_thread_and_time(const void *left, const void *right)
{
	const struct kt_indexed_stack *a = left, *b = right;

	return KT_ASCENDING(a->key, b->key) ?: KT_ASCENDING(a->start_ns, b->start_ns)
					    ?: KT_ASCENDING(a->stack->index, b->stack->index);
}

int kt_stack_index_load(struct kt_stack_index *index, struct kutap_trace *trace,
			struct kt_target *const *targets, size_t count, struct kutap_error *error)
{
	const struct kutap_stack_info *info = kutap_trace_stack_info(trace);
	struct loader loader = { index, .range_count = count };
	struct kt_selection window = { trace };
	int err;

	if (!info || !count)
		return 0;
	index->count = 0;
	loader.ranges = calloc(count, sizeof(*loader.ranges));
	if (!loader.ranges)
		return kt_no_memory(error);
	for (size_t i = 0; i < count; i++)
		loader.ranges[i] = (struct range){ targets[i]->from_ns, targets[i]->to_ns };
	qsort(loader.ranges, loader.range_count, sizeof(*loader.ranges), by_from);
	for (size_t i = 0; i < loader.range_count; i++)
		window.to_ns = loader.ranges[i].to_ns = MAX(window.to_ns, loader.ranges[i].to_ns);
	window.from_ns = loader.ranges[0].from_ns;
	/* A wait may be ended just after the time that it explains. */
	window.to_ns += NS_PER_S;
	loader.index->period_ns = info->sample_period_ns;
	err = kt_stacks_visit(trace, &window, 0, take_sample, &loader, error);
	kt_sort(loader.index->items, loader.index->count, by_thread_and_time);
	free(loader.ranges);
	kt_selection_free(&window);
	return err == -ENOMEM ? kt_no_memory(error) : err;
}

/* The first with this key that ends after the time, or that has a later key. */
static size_t find(const struct kt_stack_index *index, uint64_t key, int64_t time_ns)
{
	size_t low = 0, high = index->count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		const struct kt_indexed_stack *at = &index->items[middle];

		if (at->key < key || (at->key == key && at->end_ns <= time_ns))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct kt_frames frames_of(const struct kutap_stack *stack)
{
	return stack ? (struct kt_frames){ stack->frames, stack->frame_count }
		     : (struct kt_frames){ 0 };
}

static struct kt_frames wait_frames(const struct kt_stack_index *index,
				    const struct kt_breakdown_entry *entry,
				    enum kutap_stack_kind kind)
{
	uint64_t key = key_of(entry->key.thread, kind);
	int64_t from_ns = MAX(entry->longest_start_ns, entry->from_ns);
	int64_t to_ns = MIN(from_ns + entry->longest_ns, entry->to_ns), best_ns = 0;
	const struct kutap_stack *best = NULL;
	size_t first = find(index, key, from_ns);

	for (size_t i = first; i < MIN(index->count, first + MAX_SAMPLES); i++) {
		const struct kt_indexed_stack *at = &index->items[i];
		int64_t overlap_ns = MIN(at->end_ns, to_ns) - MAX(at->start_ns, from_ns);

		if (at->key != key || at->start_ns >= to_ns)
			break;
		if (overlap_ns > best_ns) {
			best_ns = overlap_ns;
			best = at->stack;
		}
	}
	/* Each try of a retried wait has a stack of its own. Otherwise it must be of this very wait. */
	return frames_of(entry->key.flags & KT_SEGMENT_RETRIED || best_ns > (to_ns - from_ns) / 2
				 ? best
				 : NULL);
}

static bool is_same_function(const struct kutap_frame *a, const struct kutap_frame *b)
{
	return a == b ||
	       (a && b && !strcmp(a->function, b->function) && !strcmp(a->object, b->object));
}

static const struct kutap_frame *caller_at(const struct kutap_stack *stack, size_t depth)
{
	return depth < stack->frame_count ? stack->frames[stack->frame_count - 1 - depth] : NULL;
}

/* From the outermost frame inwards, as far as at least `least` of the stacks agree. */
static struct kt_frames shared_frames(const struct kutap_stack **stacks, size_t count, size_t least)
{
	struct kt_frames shared = { 0 };

	for (size_t depth = 0;; depth++) {
		const struct kutap_frame *candidate = NULL;
		size_t lead = 0, kept = 0;

		/* Boyer-Moore majority vote. */
		for (size_t i = 0; i < count; i++) {
			if (!lead)
				candidate = caller_at(stacks[i], depth);
			lead += is_same_function(candidate, caller_at(stacks[i], depth)) ? 1 : -1;
		}
		for (size_t i = 0; candidate && i < count; i++)
			if (is_same_function(candidate, caller_at(stacks[i], depth)))
				stacks[kept++] = stacks[i];
		if (kept < least)
			return shared;
		count = kept;
		shared = (struct kt_frames){ stacks[0]->frames + stacks[0]->frame_count - 1 - depth,
					     depth + 1 };
	}
}

static struct kt_frames run_frames(const struct kt_stack_index *index,
				   const struct kt_breakdown_entry *entry)
{
	uint64_t key = key_of(entry->key.thread, KUTAP_STACK_SAMPLE);
	size_t first = find(index, key, entry->from_ns),
	       total = find(index, key, entry->to_ns) - first;
	size_t count = MIN(total, MAX_SAMPLES);
	const struct kutap_stack *stacks[MAX_SAMPLES];

	/* If the thread did much else between, most samples are of that. */
	if (total < MIN_SAMPLES ||
	    (double)(total - 1) * (double)index->period_ns > 1.5 * (double)entry->dur_ns)
		return (struct kt_frames){ 0 };
	for (size_t i = 0; i < count; i++)
		stacks[i] = index->items[first + i * total / count].stack;
	return shared_frames(stacks, count, MAX(count / 2 + 1, MIN_SAMPLES));
}

struct kt_frames kt_entry_frames(const struct kt_stack_index *index,
				 const struct kt_breakdown_entry *entry)
{
	const struct kt_cause_key *key = &entry->key;

	if (!index->count || key->cause == KUTAP_CAUSE_QUEUED || key->cause == KUTAP_CAUSE_LOST ||
	    key->cause == KUTAP_CAUSE_IRQ || key->cause == KUTAP_CAUSE_SOFTIRQ ||
	    key->cause == KUTAP_CAUSE_STEAL)
		return (struct kt_frames){ 0 };
	if (key->flags & KT_SEGMENT_ASLEEP || key->cause == KUTAP_CAUSE_CPU_WAIT ||
	    key->cause == KUTAP_CAUSE_THROTTLED)
		return wait_frames(index, entry, KUTAP_STACK_WAIT);
	return key->cause == KUTAP_CAUSE_UNKNOWN ? (struct kt_frames){ 0 }
						 : run_frames(index, entry);
}

struct kt_frames kt_entry_waker_frames(const struct kt_stack_index *index,
				       const struct kt_breakdown_entry *entry)
{
	const struct kt_cause_key *key = &entry->key;

	if (!index->count || !key->culprit || key->stage ||
	    (key->flags & (KT_SEGMENT_ASLEEP | KT_SEGMENT_BLOCKER)) != KT_SEGMENT_ASLEEP)
		return (struct kt_frames){ 0 };
	return wait_frames(index, entry, KUTAP_STACK_WAKER);
}
