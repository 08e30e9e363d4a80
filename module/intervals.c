// SPDX-License-Identifier: GPL-2.0-only
#include <linux/hash.h>
#include <linux/mm.h>
#include <linux/slab.h>

#include "intervals.h"

#define WAYS KUTAP_INTERVAL_WAYS
/* Callers have interrupts off, so retries after a lost race are bounded. */
#define MAX_ATTEMPTS 8

/* Special values of start_ticks. */
#define FREE 0
#define FILLING 1

struct kutap_intervals *kutap_intervals_alloc(void)
{
	return kvzalloc(sizeof(struct kutap_intervals), GFP_KERNEL);
}

void kutap_intervals_clear(struct kutap_intervals *table)
{
	memset(table, 0, sizeof(*table));
}

static u32 bucket_of(u64 id, u32 tid)
{
	if (!id)
		return hash_64(tid, ilog2(KUTAP_PLAIN_INTERVALS / WAYS)) * WAYS;
	return KUTAP_PLAIN_INTERVALS + hash_64(id, ilog2(KUTAP_NUMBERED_INTERVALS / WAYS)) * WAYS;
}

/* Recomputes a bucket's latest_ticks. Loops, so that the last of several racing CPUs is right. */
static void update_latest(struct kutap_intervals *table, u32 first)
{
	int attempt, way;

	if (first >= KUTAP_PLAIN_INTERVALS)
		return;
	for (attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		u64 *stored = &table->latest_ticks[first / WAYS];
		u64 latest = FREE;

		/* Our stores before our loads. Pairs with itself on other CPUs. */
		smp_mb();
		for (way = 0; way < WAYS; way++) {
			u64 ticks = READ_ONCE(table->slots[first + way].start_ticks);

			if (ticks != FILLING && ticks > latest)
				latest = ticks;
		}
		if (READ_ONCE(*stored) == latest)
			return;
		WRITE_ONCE(*stored, latest);
	}
}

void kutap_intervals_open(struct kutap_intervals *table, const struct kutap_interval *interval)
{
	u32 first = bucket_of(interval->id, interval->victim.tid);
	struct kutap_interval *bucket = &table->slots[first];
	int attempt, way;

	for (attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		struct kutap_interval *oldest = NULL;
		u64 oldest_ticks = U64_MAX;

		for (way = 0; way < WAYS; way++) {
			u64 ticks = READ_ONCE(bucket[way].start_ticks);

			if (ticks != FILLING && ticks < oldest_ticks) {
				oldest = &bucket[way];
				oldest_ticks = ticks;
			}
		}
		if (oldest &&
		    cmpxchg(&oldest->start_ticks, oldest_ticks, FILLING) == oldest_ticks) {
			oldest->id = interval->id;
			oldest->victim = interval->victim;
			/* Pairs with kutap_intervals_peek(). */
			smp_store_release(&oldest->start_ticks, interval->start_ticks);
			update_latest(table, first);
			return;
		}
	}
}

bool kutap_intervals_peek(const struct kutap_intervals *table, u32 index,
			  struct kutap_interval *interval)
{
	const struct kutap_interval *slot = &table->slots[index];
	/* Pairs with kutap_intervals_open(). */
	u64 ticks = smp_load_acquire(&slot->start_ticks);

	if (ticks <= FILLING)
		return false;
	*interval = *slot;
	interval->start_ticks = ticks;
	/* The copy is whole only if nobody took the slot meanwhile. */
	smp_rmb();
	return READ_ONCE(slot->start_ticks) == ticks;
}

/* A tid or pid of 0 matches any. */
static bool close_latest(struct kutap_intervals *table, u32 first, u64 id, u32 tid, u32 pid,
			 struct kutap_interval *closed)
{
	int attempt;
	u32 i;

	for (attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		struct kutap_interval interval, *latest = NULL;

		for (i = first; i < first + WAYS; i++) {
			if (kutap_intervals_peek(table, i, &interval) && interval.id == id &&
			    (!tid || interval.victim.tid == tid) &&
			    (!pid || interval.victim.pid == pid) &&
			    (!latest || interval.start_ticks > closed->start_ticks)) {
				latest = &table->slots[i];
				*closed = interval;
			}
		}
		if (!latest)
			return false;
		if (cmpxchg(&latest->start_ticks, closed->start_ticks, FREE) ==
		    closed->start_ticks) {
			update_latest(table, first);
			return true;
		}
	}
	return false;
}

bool kutap_intervals_close_own(struct kutap_intervals *table, u64 id, u32 tid,
			       struct kutap_interval *closed)
{
	return close_latest(table, bucket_of(id, tid), id, tid, 0, closed);
}

bool kutap_intervals_close_other(struct kutap_intervals *table, u64 id, u32 pid,
				 struct kutap_interval *closed)
{
	int attempt;

	if (id)
		return close_latest(table, bucket_of(id, 0), id, 0, pid, closed);
	for (attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		u64 latest = FREE;
		u32 i, first = 0;

		for (i = 0; i < ARRAY_SIZE(table->latest_ticks); i++) {
			u64 ticks = READ_ONCE(table->latest_ticks[i]);

			if (ticks > latest) {
				latest = ticks;
				first = i * WAYS;
			}
		}
		if (latest == FREE)
			return false;
		if (close_latest(table, first, 0, 0, 0, closed))
			return true;
		update_latest(table, first);
	}
	return false;
}
