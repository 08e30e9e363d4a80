// SPDX-License-Identifier: MIT
#include "record/rings.h"

#include <string.h>

#include "base/error.h"
#include "format/entries.h"
#include "format/event_table.h"
#include "record/source.h"

#define load_relaxed(pointer) __atomic_load_n(pointer, __ATOMIC_RELAXED)
#define load_acquire(pointer) __atomic_load_n(pointer, __ATOMIC_ACQUIRE)

/* Each release is a system call, but the writer should not have to wait long for room. */
#define RELEASES_PER_LAP 8

enum taken {
	TOOK_NOTHING, /* the position has reached the goal */
	TOOK_FRAGMENT,
	TOOK_OVERWRITTEN, /* that block was overwritten; the position has moved past it */
};

int kt_rings_add(struct kt_rings *rings, const struct kt_ring *ring, struct kutap_error *error)
{
	if (!kt_reserve(rings->all, rings->capacity, rings->count + 1))
		return kt_no_memory(error);
	rings->all[rings->count++] = *ring;
	return 0;
}

uint64_t kt_rings_growth_bytes(const struct kt_rings *rings)
{
	uint64_t blocks = 0;

	for (const struct kt_ring *ring = rings->all; ring < rings->all + rings->count; ring++)
		if (ring->is_our_memory)
			blocks += ring->length - MIN(kt_ring_head(ring), ring->length);
	return blocks * KUTAP_BLOCK_BYTES;
}

uint64_t kt_ring_head(const struct kt_ring *ring)
{
	return load_acquire(&ring->status->head);
}

uint64_t kt_ring_oldest(const struct kt_ring *ring, uint64_t head)
{
	return head > ring->length ? head - ring->length + 1 : 1;
}

static const struct kutap_block *block_numbered(const struct kt_ring *ring, uint64_t sequence)
{
	return &ring->blocks[(sequence - 1) % ring->length];
}

/* The return that a merged call holds, as an entry of its own. */
static uint64_t unmerged_return(uint64_t merged)
{
	uint64_t stamp = (merged >> KUTAP_STAMP_SHIFT) + (uint8_t)(merged >> 24);
	uint32_t call = kt_entry_event(merged);
	bool is_interrupt = call >= KUTAP_ENTRY_IRQ && call < KUTAP_ENTRY_SYSCALL;
	int32_t result = is_interrupt ? (uint16_t)merged : kutap_merged_result(merged >> 16);

	return stamp << KUTAP_STAMP_SHIFT | KUTAP_ENTRY(call + KUTAP_ENTRY_RETURN, result);
}

static bool is_intact(const struct kutap_block *block, uint64_t sequence)
{
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return load_relaxed(&block->sequence) == sequence;
}

static void copy_words(const struct kutap_block *block, uint32_t from, uint32_t to, uint64_t *words)
{
	if (to <= from)
		return;
	memcpy(words, &block->words[from], (to - from - 1) * sizeof(*words));
	/* In one load, since its return may be being merged into it. */
	words[to - from - 1] = load_relaxed(&block->words[to - 1]);
}

/* Returns how many words are new, or -1 if the block has been overwritten. */
static int copy_new_words(const struct kt_ring *ring, struct kt_position *position, uint64_t *words,
			  struct kt_fragment *fragment)
{
	const struct kutap_block *block = block_numbered(ring, position->done + 1);
	uint32_t commit = load_acquire(&block->commit);
	uint32_t from = KUTAP_COMMIT_WORDS(position->commit);
	uint32_t to = MIN(KUTAP_COMMIT_WORDS(commit), KUTAP_BLOCK_WORDS);
	uint64_t last_word = from ? load_relaxed(&block->words[from - 1]) : 0;
	int count = 0;

	if (ring->stream == KT_STREAM_ENTRIES && last_word != position->last_word)
		words[count++] = unmerged_return(last_word);
	if (to > from) {
		copy_words(block, from, to, words + count);
		count += to - from;
		last_word = words[count - 1];
	}
	fragment->ticks = load_relaxed(&block->start_ticks);
	if (!is_intact(block, position->done + 1))
		return -1;

	fragment->continues = from;
	position->events += KUTAP_COMMIT_EVENTS(commit) - KUTAP_COMMIT_EVENTS(position->commit);
	position->commit = commit;
	position->last_word = last_word;
	return count;
}

static void move_past(struct kt_position *position, uint64_t sequence)
{
	*position = (struct kt_position){ .done = sequence, .events = position->events };
}

/* Copies what is new in one block into words[KT_FRAGMENT_WORDS], and describes it. */
static enum taken take_copy(const struct kt_ring *ring, struct kt_position *position,
			    uint64_t *words, struct kt_fragment *fragment)
{
	*fragment = (struct kt_fragment){ .cpu = ring->cpu, .stream = ring->stream, .data = words };
	while (position->done < ring->goal) {
		/* Before the copy: only then is a block that is not the head known to be final. */
		uint64_t head = kt_ring_head(ring), sequence = position->done + 1;
		int count = copy_new_words(ring, position, words, fragment);

		if (count < 0) {
			move_past(position, MAX(sequence, kt_ring_oldest(ring, head) - 1));
			return TOOK_OVERWRITTEN;
		}
		if (sequence < head)
			move_past(position, sequence);
		fragment->bytes = count * sizeof(*words);
		if (count)
			return TOOK_FRAGMENT;
		if (sequence >= head)
			break;
	}
	return TOOK_NOTHING;
}

bool kt_ring_describe(const struct kt_ring *ring, uint64_t sequence, uint64_t head,
		      struct kt_block_info *info)
{
	const struct kutap_block *block = block_numbered(ring, sequence);
	uint32_t words = MIN(KUTAP_COMMIT_WORDS(load_acquire(&block->commit)), KUTAP_BLOCK_WORDS);

	*info = (struct kt_block_info){ sequence, load_relaxed(&block->start_ticks), UINT64_MAX,
					words * sizeof(uint64_t) };
	if (sequence < head)
		info->end_ticks = load_relaxed(&block_numbered(ring, sequence + 1)->start_ticks);
	return is_intact(block, sequence);
}

uint64_t kt_ring_span_ticks(const struct kt_ring *ring, uint64_t now_ticks)
{
	/* A long time on any clock, yet small enough to be multiplied by a ring's length. */
	const uint64_t max_block_ticks = UINT64_C(1) << 36;
	uint64_t head = kt_ring_head(ring), blocks = MIN(head, ring->length / 8 + 2);
	struct kt_block_info info;

	if (!head || !kt_ring_describe(ring, head - blocks + 1, head, &info) ||
	    info.start_ticks >= now_ticks)
		return 0;
	return MIN((now_ticks - info.start_ticks) / blocks, max_block_ticks) * (ring->length - 1);
}

bool kt_ring_copy(const struct kt_ring *ring, const struct kt_block_info *info, uint64_t *words)
{
	const struct kutap_block *block = block_numbered(ring, info->sequence);

	copy_words(block, 0, info->bytes / sizeof(*words), words);
	return is_intact(block, info->sequence);
}

/* Until it is released, a whole block that is final needs no copy. */
static bool take_in_place(const struct kt_ring *ring, struct kt_position *position,
			  struct kt_fragment *fragment)
{
	const struct kutap_block *block = block_numbered(ring, position->done + 1);

	if (!ring->waits_for_release || position->commit || position->done + 1 >= ring->goal)
		return false;
	*fragment = (struct kt_fragment){
		.cpu = ring->cpu,
		.stream = ring->stream,
		.ticks = block->start_ticks,
		.data = block->words,
		.bytes = MIN(KUTAP_COMMIT_WORDS(block->commit), KUTAP_BLOCK_WORDS) *
			 sizeof(uint64_t),
	};
	position->events += KUTAP_COMMIT_EVENTS(block->commit);
	move_past(position, position->done + 1);
	return true;
}

void kt_ring_release(struct kt_ring *ring, uint64_t sequence)
{
	if (sequence <= ring->released)
		return;
	ring->released = sequence;
	ring->source->operations->release(ring->source, ring, sequence);
}

static void release(struct kt_ring *ring, uint64_t least_blocks)
{
	if (!ring->is_shared && ring->position.done - ring->released >= least_blocks)
		kt_ring_release(ring, ring->position.done);
}

/* Returns 1 if the ring may have more for this pass. */
static int drain_one_block(struct kt_ring *ring, uint64_t *words, kt_fragment_fn *on_fragment,
			   void *context, struct kutap_error *error)
{
	struct kt_position position = ring->position;
	struct kt_fragment fragment;
	enum taken taken = TOOK_FRAGMENT;

	if (!take_in_place(ring, &position, &fragment))
		while ((taken = take_copy(ring, &position, words, &fragment)) == TOOK_OVERWRITTEN)
			ring->missed = true;
	if (taken == TOOK_FRAGMENT) {
		int err = on_fragment(ring, &fragment, ring->missed, context, error);

		if (err)
			return err;
		ring->missed = false;
	}
	ring->position = position;
	release(ring, howmany(ring->length, RELEASES_PER_LAP));
	/* A block that is only partly taken was the head, and one look at that is enough. */
	return taken == TOOK_FRAGMENT && !position.commit;
}

int kt_rings_drain(struct kt_rings *rings, uint64_t *words, kt_fragment_fn *on_fragment,
		   void *context, struct kutap_error *error)
{
	struct kt_ring *end = rings->all + rings->count;
	bool more = true;

	for (struct kt_ring *ring = rings->all; ring < end; ring++)
		ring->goal = kt_ring_head(ring);
	while (more) {
		more = false;
		for (struct kt_ring *ring = rings->all; ring < end; ring++) {
			int result;

			if (!ring->goal)
				continue;
			result = drain_one_block(ring, words, on_fragment, context, error);
			if (result < 0)
				return result;
			more |= result;
			if (!result) {
				ring->goal = 0;
				release(ring, 1);
			}
		}
	}
	return 0;
}

uint64_t kt_ring_untaken_ticks(const struct kt_ring *ring)
{
	const struct kt_position *position = &ring->position;

	if (position->commit || position->done >= kt_ring_head(ring))
		return 0;
	return load_relaxed(&block_numbered(ring, position->done + 1)->start_ticks);
}

uint64_t kt_ring_events(const struct kt_ring *ring)
{
	uint64_t head = kt_ring_head(ring);

	if (!head)
		return 0;
	return load_relaxed(&ring->status->closed_events) +
	       KUTAP_COMMIT_EVENTS(load_relaxed(&block_numbered(ring, head)->commit));
}

uint64_t kt_ring_lost_events(const struct kt_ring *ring)
{
	uint64_t lost = 0;

	for (size_t i = 0; i < KUTAP_CLASSES; i++)
		lost += load_relaxed(&ring->status->lost[i]);
	return lost;
}

static bool is_event(const struct kt_block_entry *entry)
{
	uint8_t record = kt_entry_record_type(entry->head);

	if (record)
		return record == KUTAP_RECORD_MARK || record == KUTAP_RECORD_USE ||
		       record == KUTAP_RECORD_SOCKET || record == KUTAP_RECORD_KERNEL_LOCK ||
		       record == KUTAP_RECORD_CALL || kt_plain_event_of_record(record);
	return entry->event < KUTAP_ENTRY_TIME || entry->event > KUTAP_ENTRY_STOP;
}

static uint64_t block_events_between(const struct kutap_block *block, uint64_t from, uint64_t to)
{
	uint32_t words = MIN(KUTAP_COMMIT_WORDS(load_acquire(&block->commit)), KUTAP_BLOCK_WORDS);
	uint64_t ticks = load_relaxed(&block->start_ticks), events = 0;
	const uint64_t *first = (const void *)block->words;
	struct kt_entry_iter iter = { first, first + words };
	struct kt_block_entry entry;

	while (kt_entry_next(&iter, &entry)) {
		bool is_call =
			entry.event >= KT_ENTRY_FIRST_CALL && !(entry.event & KUTAP_ENTRY_RETURN);
		uint8_t delta = is_call ? entry.head >> 24 : 0;

		ticks = kt_entry_ticks(ticks, entry.head);
		events += is_event(&entry) && ticks >= from && ticks < to;
		events += delta && ticks + delta >= from && ticks + delta < to;
	}
	return events;
}

uint64_t kt_ring_events_between(const struct kt_ring *ring, uint64_t from, uint64_t to)
{
	uint64_t head = kt_ring_head(ring), events = 0;

	if (ring->stream != KT_STREAM_ENTRIES)
		return 0;
	for (uint64_t sequence = head; sequence >= kt_ring_oldest(ring, head); sequence--) {
		const struct kutap_block *block = block_numbered(ring, sequence);
		uint64_t start_ticks = load_relaxed(&block->start_ticks);

		if (start_ticks < to)
			events += block_events_between(block, from, to);
		if (start_ticks < from)
			break;
	}
	return events;
}
