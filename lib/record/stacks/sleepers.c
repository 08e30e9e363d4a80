// SPDX-License-Identifier: MIT
/* Takes the stacks of threads that are still waiting. With very many, it chooses among them. */
#include <string.h>

#include "format/entries.h"
#include "record/recorder.h"
#include "record/stacks/stacks.h"

#define MIN_SLEEPERS 256 /* however long they take */
#define MAX_SLEEPERS 4096
#define MAX_BYTES (UINT64_C(32) << 20)
#define TIMEOUT_NS (250 * NS_PER_MS)
/* How far back all rings together are searched for the threads that ran last. */
#define SEARCHED_BLOCKS 256

struct candidate {
	uint32_t tid;
	uint32_t rank; /* the lowest go first */
	uint64_t active_ticks; /* about when it last ran, or 0 */
};

static uint32_t rank_of(const struct kutap_thread_state_entry *entry)
{
	if (entry->state == KUTAP_TASK_BLOCKED || entry->state == KUTAP_TASK_IO)
		return 0;
	if (entry->state == KUTAP_TASK_RUNNABLE)
		return 1;
	return entry->thread.flags & KUTAP_PAYLOAD_KERNEL_THREAD ? 3 : 2;
}

static int compare_tids(const void *left, const void *right)
{
	return KT_ASCENDING(((const struct candidate *)left)->tid,
			    ((const struct candidate *)right)->tid);
}

static int compare_ranks(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return KT_ASCENDING(a->rank, b->rank)
		       ?: KT_DESCENDING(a->active_ticks, b->active_ticks) ?: compare_tids(a, b);
}

/* A block has a record of each thread that runs or is woken in it. */
static void note_threads(struct candidate *candidates, size_t count, const uint64_t *words,
			 const struct kt_block_info *block)
{
	struct kt_entry_iter iter = { words, words + block->bytes / sizeof(*words) };
	uint64_t ticks = block->start_ticks;
	struct kt_block_entry entry;

	while (kt_entry_next(&iter, &entry)) {
		struct candidate key = { entry.head & KUTAP_TID_MASK }, *found;

		ticks = kt_entry_ticks(ticks, entry.head);
		if (kt_entry_record_type(entry.head) == KUTAP_RECORD_THREAD &&
		    (found = bsearch(&key, candidates, count, sizeof(key), compare_tids)))
			found->active_ticks = MAX(found->active_ticks, ticks);
	}
}

static void find_activity(struct kutap_recorder *recorder, struct candidate *candidates,
			  size_t count)
{
	kt_sort(candidates, count, compare_tids);
	for (size_t i = 0; i < recorder->rings.count; i++) {
		const struct kt_ring *ring = &recorder->rings.all[i];
		uint64_t head = ring->stream == KT_STREAM_ENTRIES ? kt_ring_head(ring) : 0;
		uint64_t blocks = MIN(head, SEARCHED_BLOCKS / recorder->rings.count + 2);
		struct kt_block_info block;

		for (uint64_t sequence = head - blocks + 1; sequence <= head; sequence++)
			if (kt_ring_describe(ring, sequence, head, &block) &&
			    kt_ring_copy(ring, &block, recorder->words))
				note_threads(candidates, count, recorder->words, &block);
	}
}

static uint64_t hash_wait(const struct kutap_raw_stack *record)
{
	return kt_mix(kt_mix(0, record->tid), record->start_ticks);
}

static void keep_records(struct kt_sleepers *sleepers, size_t words)
{
	const struct kutap_raw_stack *record;

	sleepers->memory.used = sleepers->count + words;
	while ((record = kt_raw_stack_at(sleepers->memory.words, sleepers->memory.used,
					 sleepers->count))) {
		if (!kt_table_add(&sleepers->by_wait, hash_wait(record), (void *)record))
			return;
		sleepers->count += record->words;
	}
}

/* Returns how many were looked at. */
static size_t ask_source(struct kt_sleepers *sleepers, struct kt_source *source,
			 const struct candidate *candidates, size_t count)
{
	int64_t deadline_ns = kt_monotonic_ns() + TIMEOUT_NS;
	size_t done = 0;

	while (done < count && sleepers->count == sleepers->memory.used &&
	       sleepers->count + KUTAP_BLOCK_WORDS <= sleepers->memory.capacity &&
	       (done < MIN_SLEEPERS || kt_monotonic_ns() < deadline_ns)) {
		struct kutap_ioc_thread_stacks request = {
			.words = (uintptr_t)&sleepers->memory.words[sleepers->count],
			.count = MIN(count - done, KUTAP_THREAD_STACKS_BATCH),
		};

		for (size_t i = 0; i < request.count; i++)
			request.tids[i] = candidates[done + i].tid;
		if (source->operations->thread_stacks(source, &request) || !request.done)
			break;
		keep_records(sleepers, MIN(request.used_words, KUTAP_BLOCK_WORDS));
		done += request.done;
	}
	return done;
}

void kt_sleepers_take(struct kt_sleepers *sleepers, struct kutap_recorder *recorder,
		      const struct kt_thread_list *threads, uint64_t most_bytes)
{
	struct kt_source *source = recorder->source;
	size_t count = threads->count;
	struct candidate *candidates;

	if (!count)
		return;
	sleepers->left_out = count + threads->left_out;
	candidates = calloc(count, sizeof(*candidates));
	if (candidates && kt_raw_memory_map(&sleepers->memory, MIN(most_bytes, MAX_BYTES))) {
		for (size_t i = 0; i < count; i++)
			candidates[i] = (struct candidate){ threads->entries[i].tid,
							    rank_of(&threads->entries[i]) };
		if (count > MIN_SLEEPERS)
			find_activity(recorder, candidates, count);
		kt_sort(candidates, count, compare_ranks);
		sleepers->left_out -=
			ask_source(sleepers, source, candidates, MIN(count, MAX_SLEEPERS));
	}
	free(candidates);
}

static bool is_same_wait(const void *item, const void *key)
{
	const struct kutap_raw_stack *a = item, *b = key;

	return a->tid == b->tid && a->start_ticks == b->start_ticks;
}

void kt_sleepers_supersede(struct kt_sleepers *sleepers, const struct kutap_raw_stack *record)
{
	struct kutap_raw_stack *sleeper =
		kt_table_find(&sleepers->by_wait, hash_wait(record), is_same_wait, record);

	/* The unwinder ignores a kind that it does not know. */
	if (sleeper && record->kind == KUTAP_RAW_WAIT)
		sleeper->kind = KUTAP_RAW_KINDS;
}

void kt_sleepers_extend(struct kt_sleepers *sleepers, uint64_t end_ticks)
{
	for (size_t i = 0; i < sleepers->by_wait.capacity; i++) {
		struct kutap_raw_stack *sleeper = sleepers->by_wait.slots[i].item;

		if (sleeper)
			sleeper->end_ticks = MAX(sleeper->end_ticks, end_ticks);
	}
}

void kt_sleepers_free(struct kt_sleepers *sleepers)
{
	kt_table_free(&sleepers->by_wait, NULL);
	kt_raw_memory_unmap(&sleepers->memory);
	*sleepers = (struct kt_sleepers){ 0 };
}
