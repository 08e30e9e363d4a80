/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The writing side of one CPU's ring; uapi/kutap.h gives the reader's. Only that CPU writes, with
 * interrupts off, so no atomic operation is needed. User space cannot write the shared pages.
 *
 * An event reserves space once, and may then put up to KUTAP_RING_EVENT_WORDS words. The tests also
 * compile this in user space, so it uses little of the kernel.
 */
#ifndef KUTAP_RING_H
#define KUTAP_RING_H

#include <linux/compiler.h>
#include <linux/types.h>
#include <asm/barrier.h>

#include "uapi/kutap.h"

#define KUTAP_RING_EVENT_WORDS 48

/* Nesting levels, in the order of struct kutap_frames. */
enum kutap_level {
	KUTAP_LEVEL_SYSCALL,
	KUTAP_LEVEL_FAULT,
	KUTAP_LEVEL_SOFTIRQ,
	KUTAP_LEVEL_IRQ,
	KUTAP_LEVELS
};

enum kutap_ring_state {
	KUTAP_RING_OFF,
	KUTAP_RING_ON,
	KUTAP_RING_LOSING,
};

/* A zeroed ring stays off. */
struct kutap_ring {
	u32 commit;
	u16 limit; /* 0 unless it is on, so that one comparison covers both */
	u8 state;
	bool overwrites;
	u64 deadline_ticks; /* KUTAP_STAMP_MAX_STEP after the block's start, or its last TIME entry */
	struct kutap_block *block;
	u32 call_commit[KUTAP_LEVELS]; /* equals commit while that call is the last word */
	u64 call_ticks[KUTAP_LEVELS];

	struct kutap_block *blocks;
	struct kutap_ring_status *status;
	u32 length;
	u64 head;
	u64 released; /* set by the reader's ioctl */
	u64 held; /* likewise: the first block that must not be overwritten, or 0 */
	u64 closed_events;
	u64 lost[KUTAP_CLASSES];
	u64 lost_written[KUTAP_CLASSES];
};

enum kutap_reservation {
	KUTAP_RESERVE_FAILED,
	KUTAP_RESERVE_OK,
	KUTAP_RESERVE_NEEDS_STATE, /* a new block, or a restart: emit a STATE record first */
};

void kutap_ring_init(struct kutap_ring *ring, struct kutap_block *blocks, u32 length,
		     struct kutap_ring_status *status, u32 cpu, bool overwrites);
enum kutap_reservation kutap_ring_start(struct kutap_ring *ring, u64 now);
void kutap_ring_stop(struct kutap_ring *ring, u64 now);

/* The slow path, for when kutap_ring_ready() is false. A failure counts the event as lost. */
enum kutap_reservation kutap_ring_reserve_slow(struct kutap_ring *ring, u64 now, u32 class);
void kutap_ring_count_losses(struct kutap_ring *ring, u32 class, u64 count);

/* Puts an entry and the words that follow it. */
void kutap_ring_put_words(struct kutap_ring *ring, u64 now, u64 entry, const void *payload,
			  u32 payload_words, u32 events);
/* Leaves out the payload's trailing zeros. */
void kutap_ring_put_record(struct kutap_ring *ring, u64 now, u32 type, u32 arg, const u64 *payload,
			   u32 payload_words, u32 events);

/*
 * For a ring of raw stacks, which has no entries and is never started. Gives room for this many
 * words in one block, or NULL. Commit at most that many, as one event.
 */
void *kutap_ring_reserve_raw(struct kutap_ring *ring, u64 now, u32 words);
void kutap_ring_commit_raw(struct kutap_ring *ring, u32 words);

/* These three may be called from any CPU. */
void kutap_ring_release(struct kutap_ring *ring, u64 sequence);
void kutap_ring_hold(struct kutap_ring *ring, u64 sequence);
bool kutap_ring_wants_reader(const struct kutap_ring *ring);

/* A clock that is set back is noticed only if it goes behind the last TIME entry, 20 ms or so. */
static __always_inline bool kutap_ring_ready(const struct kutap_ring *ring, u64 now)
{
	return KUTAP_COMMIT_WORDS(ring->commit) < ring->limit &&
	       ring->deadline_ticks - now <= KUTAP_STAMP_MAX_STEP;
}

/* For the fast paths. A clock that was set back, as by a suspend, is left for other events to find. */
static __always_inline bool kutap_ring_has_room(const struct kutap_ring *ring, u64 now)
{
	return now <= ring->deadline_ticks && KUTAP_COMMIT_WORDS(ring->commit) < ring->limit;
}

/* Returns the new commit. */
static __always_inline u32 kutap_ring_put(struct kutap_ring *ring, u64 now, u64 entry, u32 events)
{
	struct kutap_block *block = ring->block;
	u32 commit = ring->commit;

	block->words[KUTAP_COMMIT_WORDS(commit)] = now << KUTAP_STAMP_SHIFT | entry;
	commit += 1 + events * KUTAP_COMMIT_ONE_EVENT;
	ring->commit = commit;
	/* Pairs with the reader's acquire: the word is there before it counts. */
	smp_store_release(&block->commit, commit);
	return commit;
}

/* One event of two words. */
static __always_inline void kutap_ring_put_pair(struct kutap_ring *ring, u64 now, u64 entry,
						u64 payload)
{
	struct kutap_block *block = ring->block;
	u32 commit = ring->commit;
	size_t at = KUTAP_COMMIT_WORDS(commit);

	block->words[at] = now << KUTAP_STAMP_SHIFT | entry;
	block->words[at + 1] = payload;
	commit += 2 + KUTAP_COMMIT_ONE_EVENT;
	ring->commit = commit;
	/* As in kutap_ring_put(). */
	smp_store_release(&block->commit, commit);
}

/* Three words, of which the entries have their stamps already. */
static __always_inline void kutap_ring_put_triple(struct kutap_ring *ring, u64 first, u64 second,
						  u64 third, u32 events)
{
	struct kutap_block *block = ring->block;
	u32 commit = ring->commit;
	size_t at = KUTAP_COMMIT_WORDS(commit);

	block->words[at] = first;
	block->words[at + 1] = second;
	block->words[at + 2] = third;
	commit += 3 + events * KUTAP_COMMIT_ONE_EVENT;
	ring->commit = commit;
	/* As in kutap_ring_put(). */
	smp_store_release(&block->commit, commit);
}

static __always_inline void kutap_ring_put_call(struct kutap_ring *ring, u64 now,
						enum kutap_level level, u64 entry)
{
	ring->call_ticks[level] = now;
	ring->call_commit[level] = kutap_ring_put(ring, now, entry, 1);
}

/* Keeps the start of a call that was not written. A zeroed ring would take that for its last word. */
static inline void kutap_ring_lose_call(struct kutap_ring *ring, u64 now, enum kutap_level level)
{
	if (ring->block)
		ring->call_ticks[level] = now;
}

/* Whether nothing has been written since this level's call. Room for its return is then reserved. */
static __always_inline bool kutap_ring_ends_with_call(const struct kutap_ring *ring,
						      enum kutap_level level)
{
	return ring->commit == ring->call_commit[level];
}

static __always_inline void kutap_ring_forbid_merge(struct kutap_ring *ring, enum kutap_level level)
{
	ring->call_commit[level] = 0;
}

/*
 * Defers the choice whether to merge a call's return, as for a read, which may need a socket's step
 * first. Doing this again allows the merge.
 */
static __always_inline void kutap_ring_toggle_deferral(struct kutap_ring *ring,
						       enum kutap_level level)
{
	/* The inverse counts more words than a block has, so it never equals a commit. */
	ring->call_commit[level] = ~ring->call_commit[level];
}

static __always_inline bool kutap_ring_ends_with_deferred_call(const struct kutap_ring *ring,
							       enum kutap_level level)
{
	return ~ring->commit == ring->call_commit[level];
}

/* Whether a return can be merged into its call: the last word, and recent. Not in a zeroed ring. */
static __always_inline bool kutap_ring_may_merge(const struct kutap_ring *ring, u64 now,
						 enum kutap_level level)
{
	return kutap_ring_ends_with_call(ring, level) &&
	       now - ring->call_ticks[level] <= KUTAP_MERGED_MAX_TICKS;
}

/* Merges a return into the call that is the last word. */
static __always_inline void kutap_ring_merge(struct kutap_ring *ring, u64 now,
					     enum kutap_level level, u8 result_byte)
{
	struct kutap_block *block = ring->block;
	u64 delta = now - ring->call_ticks[level];
	u32 commit = ring->commit;
	u16 *halves = (u16 *)block->words;

	/* Bits 31-16 of the word before, in one store. A delta of 0 would say "no return". */
	WRITE_ONCE(halves[4L * KUTAP_COMMIT_WORDS(commit) - 3],
		   (delta + (delta < 1)) << 8 | result_byte);
	commit += KUTAP_COMMIT_ONE_EVENT;
	ring->commit = commit;
	/* As in kutap_ring_put(). */
	smp_store_release(&block->commit, commit);
}

#endif
