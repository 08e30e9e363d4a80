// SPDX-License-Identifier: MIT
/*
 * A snapshot's raw stacks are copied at its capture, and unwound as it is written. Memory and time
 * go first to those in the stall, and among those to the longest waits.
 */
#include <string.h>

#include "base/error.h"
#include "record/snapshot.h"
#include "record/stacks/stacks.h"
#include "record/system.h"

/* Of the spare memory, the sleepers and the rings' copies each take this fraction at most. */
#define SPARE_SHARE 16
#define MAX_COPY_BYTES (UINT64_C(64) << 20)
#define COLLECT_PERIOD_NS (KT_DRAIN_PERIOD_NS / 2)

struct block {
	const struct kt_ring *ring; /* only during the capture */
	struct kt_block_info info;
	uint64_t distance_ticks;
	const uint64_t *words; /* NULL if it was not copied */
	uint32_t cpu;
};

struct kt_snapshot_stacks {
	struct kt_unwinder_setup setup;
	struct kt_stacks_report report;
	struct kt_sleepers sleepers;
	struct kt_raw_memory copies;
	struct block *blocks;
	size_t block_count;
};

/* A record, and the rank of the most wanted one that has the same frames. */
struct item {
	const struct kutap_raw_stack *record;
	const struct kutap_raw_stack *original;
	uint64_t rank;
	uint32_t cpu;
};

struct writing {
	struct kutap_snapshot *snapshot;
	struct kt_unwinder *unwinder;
	struct item *items;
	size_t count;
	size_t capacity;
	uint64_t start_ticks;
	bool collects;
};

static uint64_t distance_from_stall(const struct kutap_snapshot *snapshot, uint64_t start_ticks,
				    uint64_t end_ticks)
{
	if (end_ticks < snapshot->stall_start_ticks)
		return snapshot->stall_start_ticks - end_ticks;
	return start_ticks - MIN(start_ticks, snapshot->stall_end_ticks);
}

static int compare_blocks(const void *left, const void *right)
{
	const struct block *a = left, *b = right;

	return KT_ASCENDING(a->distance_ticks, b->distance_ticks)
		       ?: KT_DESCENDING(a->ring->id >> KUTAP_STACK_RING_SHIFT, b->ring->id >> KUTAP_STACK_RING_SHIFT)
		       ?: KT_DESCENDING(a->info.start_ticks, b->info.start_ticks);
}

static uint32_t records_in(const struct kt_ring *ring, uint64_t sequence)
{
	const struct kutap_block *block = &ring->blocks[(sequence - 1) % ring->length];

	return KUTAP_COMMIT_EVENTS(__atomic_load_n(&block->commit, __ATOMIC_RELAXED));
}

static void list_ring(const struct kutap_snapshot *snapshot, const struct kt_ring *ring)
{
	struct kt_snapshot_stacks *stacks = snapshot->stacks;
	uint64_t start_ticks = snapshot->block_count ? snapshot->blocks[0].info.start_ticks : 0;
	uint64_t head = kt_ring_head(ring), older = kt_ring_events(ring);

	for (uint64_t sequence = head; sequence >= kt_ring_oldest(ring, head); sequence--) {
		struct block block = { .ring = ring, .cpu = ring->cpu };

		if (!kt_ring_describe(ring, sequence, head, &block.info))
			break;
		block.distance_ticks =
			distance_from_stall(snapshot, block.info.start_ticks, block.info.end_ticks);
		stacks->blocks[stacks->block_count++] = block;
		older -= MIN(older, records_in(ring, sequence));
		if (block.info.start_ticks < start_ticks || sequence == 1)
			return;
	}
	stacks->report.info.overwritten += older;
}

static void copy_blocks(struct kt_snapshot_stacks *stacks)
{
	struct kt_raw_memory *copies = &stacks->copies;

	for (struct block *block = stacks->blocks; block < stacks->blocks + stacks->block_count;
	     block++) {
		uint32_t records = records_in(block->ring, block->info.sequence);
		size_t count = block->info.bytes / sizeof(uint64_t);

		if (!copies->words || copies->used + count > copies->capacity) {
			stacks->report.info.skipped += records;
			continue;
		}
		if (kt_ring_copy(block->ring, &block->info, &copies->words[copies->used]))
			block->words = &copies->words[copies->used];
		else
			stacks->report.info.overwritten += records;
		copies->used += count;
	}
}

/* The rings come after the sleepers, so that a wait which ends meanwhile is in one or the other. */
void kt_snapshot_stacks_capture(struct kutap_snapshot *snapshot,
				const struct kt_thread_list *threads)
{
	struct kutap_recorder *recorder = snapshot->recorder;
	const struct kt_rings *rings = recorder->source->stack_rings;
	struct kt_snapshot_stacks *stacks;
	struct kt_spare_memory spare;
	size_t most_blocks = 1;

	if (!kt_stacks_are_recorded(recorder) || !(stacks = calloc(1, sizeof(*stacks))))
		return;
	snapshot->stacks = stacks;
	kt_spare_memory_read(&spare);
	spare.bytes -= MIN(spare.bytes, snapshot->reserved_bytes);
	kt_stacks_plan(recorder, spare.bytes, &stacks->setup, &stacks->report);
	kt_stacks_add_skipped(recorder->source, &stacks->report);
	kt_sleepers_take(&stacks->sleepers, recorder, threads, spare.bytes / SPARE_SHARE);
	stacks->report.info.skipped += stacks->sleepers.left_out;

	for (size_t i = 0; i < rings->count; i++)
		most_blocks += rings->all[i].length;
	stacks->blocks = calloc(most_blocks, sizeof(*stacks->blocks));
	for (size_t i = 0; stacks->blocks && i < rings->count; i++)
		list_ring(snapshot, &rings->all[i]);
	if (!stacks->blocks || !stacks->block_count)
		return;
	kt_sort(stacks->blocks, stacks->block_count, compare_blocks);
	kt_raw_memory_map(&stacks->copies, MIN(spare.bytes / SPARE_SHARE, MAX_COPY_BYTES));
	copy_blocks(stacks);
}

/* Those in the stall come first, then those whose length is greatest beside their distance. */
static uint64_t rank_of(const struct writing *writing, const struct kutap_raw_stack *record)
{
	const struct kutap_snapshot *snapshot = writing->snapshot;
	uint64_t distance = distance_from_stall(snapshot, record->start_ticks, record->end_ticks);
	uint64_t length =
		record->end_ticks - record->start_ticks ?: snapshot->stacks->setup.sample_ticks;
	uint64_t second = kt_source_ticks(snapshot->stacks->setup.source, NS_PER_S);

	return distance ? length / (1 + distance / MAX(second, 1)) : length | UINT64_C(1) << 63;
}

static bool add_items(struct writing *writing, const uint64_t *words, size_t count, uint32_t cpu)
{
	struct kutap_snapshot *snapshot = writing->snapshot;
	const struct kutap_raw_stack *record, *original;

	for (size_t word = 0; (record = kt_raw_stack_at(words, count, word));
	     word += record->words) {
		if (!(record->flags & KUTAP_RAW_UNFINISHED))
			kt_sleepers_supersede(&snapshot->stacks->sleepers, record);
		original = record->flags & KUTAP_RAW_REPEAT
				   ? kt_raw_stack_at(words, word, record->original)
				   : record;
		if (!original || original->flags & KUTAP_RAW_REPEAT ||
		    kt_unwinder_ignores(writing->unwinder, record) ||
		    record->end_ticks < writing->start_ticks ||
		    (record->kind == KUTAP_RAW_WAIT ? record->start_ticks : record->end_ticks) >
			    snapshot->cut_ticks)
			continue;
		if (!kt_reserve(writing->items, writing->capacity, writing->count + 1))
			return false;
		kt_unwinder_note_thread(writing->unwinder, record);
		writing->items[writing->count++] =
			(struct item){ record, original, rank_of(writing, record), cpu };
	}
	return true;
}

static int compare_originals(const void *left, const void *right)
{
	const struct item *a = left, *b = right;

	return KT_ASCENDING((uintptr_t)a->original, (uintptr_t)b->original)
		       ?: KT_DESCENDING(a->rank, b->rank);
}

static int compare_ranks(const void *left, const void *right)
{
	const struct item *a = left, *b = right;

	return KT_DESCENDING(a->rank, b->rank)
		       ?: compare_originals(a, b)
		       ?: KT_ASCENDING((uintptr_t)a->record, (uintptr_t)b->record);
}

static int list_items(struct writing *writing, struct kutap_error *error)
{
	const struct kt_snapshot_stacks *stacks = writing->snapshot->stacks;

	for (size_t i = 0; i < stacks->block_count; i++) {
		const struct block *block = &stacks->blocks[i];

		if (block->words && !add_items(writing, block->words,
					       block->info.bytes / sizeof(uint64_t), block->cpu))
			return kt_no_memory(error);
	}
	if (stacks->sleepers.count && !add_items(writing, stacks->sleepers.memory.words,
						 stacks->sleepers.count, KUTAP_NO_CPU))
		return kt_no_memory(error);
	kt_sort(writing->items, writing->count, compare_originals);
	for (size_t i = 1; i < writing->count; i++)
		if (writing->items[i].original == writing->items[i - 1].original)
			writing->items[i].rank = writing->items[i - 1].rank;
	kt_sort(writing->items, writing->count, compare_ranks);
	return 0;
}

/* The recorder's thread may be this one, so its rings are seen to meanwhile. */
static bool wait_for(struct writing *writing, bool completion, int64_t deadline_ns)
{
	struct kutap_recorder *recorder = writing->snapshot->recorder;

	for (int64_t now_ns; (now_ns = kt_monotonic_ns()) < deadline_ns;) {
		int64_t until_ns = MIN(now_ns + COLLECT_PERIOD_NS, deadline_ns);

		if (completion ? kt_unwinder_complete(writing->unwinder, until_ns)
			       : kt_unwinder_wait(writing->unwinder, KT_PENDING_REQUESTS, until_ns))
			return true;
		if (writing->collects)
			kt_recorder_collect(recorder, NULL);
		if (recorder->tracker)
			kt_tracker_update(recorder->tracker);
	}
	return false;
}

static void unwind_items(struct writing *writing)
{
	int64_t deadline_ns = kt_monotonic_ns() + KT_UNWINDING_NS;
	struct kt_unwinding *unwinding = NULL;

	for (size_t i = 0; i < writing->count; i++) {
		const struct item *item = &writing->items[i];

		if (!i || item->original != item[-1].original) {
			kt_unwinding_put(unwinding);
			unwinding = kt_unwinding_begin(writing->unwinder, item->original,
						       wait_for(writing, false, deadline_ns));
		}
		kt_unwinder_add(writing->unwinder, unwinding, item->record, item->cpu);
	}
	kt_unwinding_put(unwinding);
	if (!wait_for(writing, true, MAX(deadline_ns, kt_monotonic_ns()) + KT_NAMING_NS))
		kt_unwinder_cancel(writing->unwinder);
}

static int put_name(void *file, enum kt_name_kind kind, uint32_t scope, uint64_t id,
		    const char *text, struct kutap_error *error)
{
	return kt_writer_name(file, kind, scope, id, text, error);
}

int kt_snapshot_stacks_write(struct kutap_snapshot *snapshot, struct kt_writer *file,
			     uint64_t start_ticks, bool collects, struct kutap_error *error)
{
	struct writing writing = { snapshot, .start_ticks = start_ticks, .collects = collects };
	struct kt_snapshot_stacks *stacks = snapshot->stacks;
	int err;

	if (!stacks)
		return 0;
	err = kt_unwinder_open(&stacks->setup, file, &writing.unwinder, error)
		      ?: list_items(&writing, error);
	if (!err) {
		unwind_items(&writing);
		kt_stacks_add_counts(stacks->setup.source, writing.unwinder, &stacks->report);
		err = kt_unwinder_flush(writing.unwinder, error)
			      ?: kt_stacks_put_report(&stacks->report,
						      &(struct kt_name_sink){ put_name, file },
						      error);
	}
	kt_unwinder_close(writing.unwinder);
	free(writing.items);
	kt_snapshot_stacks_free(stacks);
	snapshot->stacks = NULL;
	return err;
}

void kt_snapshot_stacks_free(struct kt_snapshot_stacks *stacks)
{
	if (!stacks)
		return;
	kt_sleepers_free(&stacks->sleepers);
	kt_raw_memory_unmap(&stacks->copies);
	free(stacks->blocks);
	free(stacks);
}
