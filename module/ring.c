// SPDX-License-Identifier: GPL-2.0-only
#include <linux/string.h>

#include "ring.h"

/* A TIME entry, the LOST record and the STOP. */
#define STOP_WORDS (1 + 1 + KUTAP_CLASSES + 1)
/* A TIME entry and the GAP, leaving room to stop. */
#define GAP_WORDS (2 + STOP_WORDS)
#define LIMIT (KUTAP_BLOCK_WORDS - KUTAP_RING_EVENT_WORDS - GAP_WORDS)

void kutap_ring_init(struct kutap_ring *ring, struct kutap_block *blocks, u32 length,
		     struct kutap_ring_status *status, u32 cpu, bool overwrites)
{
	u32 i;

	for (i = 0; i < length; i++)
		blocks[i].cpu = cpu;
	ring->blocks = blocks;
	ring->length = length;
	ring->status = status;
	ring->overwrites = overwrites;
}

void kutap_ring_put_words(struct kutap_ring *ring, u64 now, u64 entry, const void *payload,
			  u32 payload_words, u32 events)
{
	u64 *words = &ring->block->words[KUTAP_COMMIT_WORDS(ring->commit)];
	u32 i;

	words[0] = now << KUTAP_STAMP_SHIFT | entry;
	for (i = 0; i < payload_words; i++)
		words[1 + i] = ((const u64 *)payload)[i];
	ring->commit += 1 + payload_words + events * KUTAP_COMMIT_ONE_EVENT;
	/* As in kutap_ring_put(). */
	smp_store_release(&ring->block->commit, ring->commit);
}

void kutap_ring_put_record(struct kutap_ring *ring, u64 now, u32 type, u32 arg, const u64 *payload,
			   u32 payload_words, u32 events)
{
	while (payload_words && !payload[payload_words - 1])
		payload_words--;
	kutap_ring_put_words(ring, now, KUTAP_RECORD(type, arg, payload_words), payload,
			     payload_words, events);
}

static bool block_has(const struct kutap_ring *ring, u32 words)
{
	return ring->block && KUTAP_COMMIT_WORDS(ring->commit) + words <= KUTAP_BLOCK_WORDS;
}

/* Emits a TIME entry unless a 20-bit stamp is sure to span the time since the last entry. */
static void extend_time(struct kutap_ring *ring, u64 now)
{
	if (ring->deadline_ticks - now <= KUTAP_STAMP_MAX_STEP)
		return;
	kutap_ring_put(ring, now, KUTAP_ENTRY(KUTAP_ENTRY_TIME, now >> KUTAP_STAMP_BITS), 0);
	ring->deadline_ticks = now + KUTAP_STAMP_MAX_STEP;
}

static void put_losses(struct kutap_ring *ring, u64 now)
{
	u64 counts[KUTAP_CLASSES], any = 0;
	u32 i;

	for (i = 0; i < KUTAP_CLASSES; i++) {
		/* An NMI may count one more meanwhile. */
		counts[i] = READ_ONCE(ring->lost[i]) - ring->lost_written[i];
		ring->lost_written[i] += counts[i];
		any |= counts[i];
	}
	if (any)
		kutap_ring_put_record(ring, now, KUTAP_RECORD_LOST, 0, counts, KUTAP_CLASSES, 0);
}

static void set_state(struct kutap_ring *ring, enum kutap_ring_state state)
{
	ring->state = state;
	ring->limit = state == KUTAP_RING_ON ? LIMIT : 0;
	memset(ring->call_commit, 0, sizeof(ring->call_commit));
}

static void open_block(struct kutap_ring *ring, u64 now)
{
	struct kutap_block *block = &ring->blocks[ring->head % ring->length];
	u64 sequence = ring->head + 1;

	/* A reader that sees anything new in the block must then see that it is another block. */
	WRITE_ONCE(block->sequence, sequence);
	smp_wmb();
	WRITE_ONCE(block->commit, 0);
	WRITE_ONCE(block->start_ticks, now);

	ring->closed_events += KUTAP_COMMIT_EVENTS(ring->commit);
	ring->block = block;
	ring->commit = 0;
	ring->deadline_ticks = now + KUTAP_STAMP_MAX_STEP;
	WRITE_ONCE(ring->head, sequence);
	WRITE_ONCE(ring->status->closed_events, ring->closed_events);
	/* Pairs with the reader's acquire: this header is set, and the block before is final. */
	smp_store_release(&ring->status->head, sequence);
	/* Pairs with kutap_ring_hold(): its caller sees this head, or the next block sees the hold. */
	smp_mb();
}

static bool may_open_block(const struct kutap_ring *ring)
{
	u64 held;

	/* Pairs with kutap_ring_release(): the reader's copy was done before we write over it. */
	if (!ring->overwrites)
		return ring->head - smp_load_acquire(&ring->released) < ring->length;
	/* Pairs with kutap_ring_hold(), for the same reason. */
	held = smp_load_acquire(&ring->held);
	return !held || ring->head < ring->length || ring->head + 1 - ring->length < held;
}

static enum kutap_reservation advance(struct kutap_ring *ring, u64 now)
{
	if (may_open_block(ring)) {
		open_block(ring, now);
		set_state(ring, KUTAP_RING_ON);
		put_losses(ring, now);
		return KUTAP_RESERVE_NEEDS_STATE;
	}
	if (ring->state != KUTAP_RING_LOSING) {
		set_state(ring, KUTAP_RING_LOSING);
		if (block_has(ring, GAP_WORDS)) {
			extend_time(ring, now);
			kutap_ring_put(ring, now, KUTAP_ENTRY(KUTAP_ENTRY_GAP, 0), 0);
		}
	}
	return KUTAP_RESERVE_FAILED;
}

void kutap_ring_count_losses(struct kutap_ring *ring, u32 class, u64 count)
{
	if (ring->state == KUTAP_RING_OFF)
		return;
	WRITE_ONCE(ring->lost[class], ring->lost[class] + count);
	WRITE_ONCE(ring->status->lost[class], ring->lost[class]);
}

enum kutap_reservation kutap_ring_reserve_slow(struct kutap_ring *ring, u64 now, u32 class)
{
	enum kutap_reservation result;

	if (ring->state == KUTAP_RING_OFF)
		return KUTAP_RESERVE_FAILED;
	if (KUTAP_COMMIT_WORDS(ring->commit) < ring->limit) {
		extend_time(ring, now);
		return KUTAP_RESERVE_OK;
	}
	result = advance(ring, now);
	if (result == KUTAP_RESERVE_FAILED)
		kutap_ring_count_losses(ring, class, 1);
	return result;
}

enum kutap_reservation kutap_ring_start(struct kutap_ring *ring, u64 now)
{
	if (!ring->blocks || ring->state != KUTAP_RING_OFF)
		return KUTAP_RESERVE_FAILED;
	if (!ring->block || KUTAP_COMMIT_WORDS(ring->commit) >= LIMIT)
		return advance(ring, now);
	set_state(ring, KUTAP_RING_ON);
	extend_time(ring, now);
	return KUTAP_RESERVE_NEEDS_STATE;
}

void kutap_ring_stop(struct kutap_ring *ring, u64 now)
{
	if (ring->state == KUTAP_RING_OFF)
		return;
	set_state(ring, KUTAP_RING_OFF);
	/* Otherwise a full ring was restarted again and again, and the block ends with a STOP. */
	if (block_has(ring, STOP_WORDS)) {
		extend_time(ring, now);
		put_losses(ring, now);
		kutap_ring_put(ring, now, KUTAP_ENTRY(KUTAP_ENTRY_STOP, 0), 0);
	}
}

void *kutap_ring_reserve_raw(struct kutap_ring *ring, u64 now, u32 words)
{
	if (!block_has(ring, words)) {
		if (!ring->blocks || !may_open_block(ring))
			return NULL;
		open_block(ring, now);
	}
	return &ring->block->words[KUTAP_COMMIT_WORDS(ring->commit)];
}

void kutap_ring_commit_raw(struct kutap_ring *ring, u32 words)
{
	ring->commit += words + KUTAP_COMMIT_ONE_EVENT;
	/* As in kutap_ring_put(). */
	smp_store_release(&ring->block->commit, ring->commit);
}

void kutap_ring_release(struct kutap_ring *ring, u64 sequence)
{
	/* The block being written cannot be released. Pairs with may_open_block(). */
	if (sequence < READ_ONCE(ring->head))
		smp_store_release(&ring->released, sequence);
}

void kutap_ring_hold(struct kutap_ring *ring, u64 sequence)
{
	/* Pairs with may_open_block(). */
	smp_store_release(&ring->held, sequence);
	/* Pairs with open_block(). */
	smp_mb();
}

bool kutap_ring_wants_reader(const struct kutap_ring *ring)
{
	u64 released = READ_ONCE(ring->released);

	return !ring->overwrites && READ_ONCE(ring->head) > released + (ring->length + 3) / 4;
}
