// SPDX-License-Identifier: GPL-2.0-only
#include <linux/hash.h>
#include <linux/mm.h>
#include <linux/slab.h>

#include "intervals.h"

#define WAYS 8

/* Values of start_ticks that are no time. */
#define FREE 0
#define FILLING 1

struct kutap_interval *kutap_intervals_alloc(void)
{
	return kvcalloc(KUTAP_INTERVALS, sizeof(struct kutap_interval), GFP_KERNEL);
}

void kutap_intervals_clear(struct kutap_interval *table)
{
	memset(table, 0, KUTAP_INTERVALS * sizeof(*table));
}

static u32 bucket_of(u64 id, u32 tid)
{
	if (!id)
		return hash_64(tid, ilog2(KUTAP_PLAIN_INTERVALS / WAYS)) * WAYS;
	return KUTAP_PLAIN_INTERVALS + hash_64(id, ilog2(KUTAP_NUMBERED_INTERVALS / WAYS)) * WAYS;
}

void kutap_intervals_open(struct kutap_interval *table, const struct kutap_interval *interval)
{
	struct kutap_interval *bucket = &table[bucket_of(interval->id, interval->victim.tid)];
	int attempt, way;

	for (attempt = 0; attempt < WAYS; attempt++) {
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
			return;
		}
	}
}

bool kutap_intervals_peek(const struct kutap_interval *table, u32 index,
			  struct kutap_interval *interval)
{
	/* Pairs with kutap_intervals_open(). */
	u64 ticks = smp_load_acquire(&table[index].start_ticks);

	if (ticks <= FILLING)
		return false;
	*interval = table[index];
	interval->start_ticks = ticks;
	/* The copy is whole only if nobody took the slot meanwhile. */
	smp_rmb();
	return READ_ONCE(table[index].start_ticks) == ticks;
}

/* A tid of 0 takes any thread's. */
static bool close_latest(struct kutap_interval *table, u32 first, u32 count, u64 id, u32 tid,
			 struct kutap_interval *closed)
{
	struct kutap_interval interval, *latest = NULL;
	u32 i;

	for (i = first; i < first + count; i++) {
		if (kutap_intervals_peek(table, i, &interval) && interval.id == id &&
		    (!tid || interval.victim.tid == tid) &&
		    (!latest || interval.start_ticks > closed->start_ticks)) {
			latest = &table[i];
			*closed = interval;
		}
	}
	return latest &&
	       cmpxchg(&latest->start_ticks, closed->start_ticks, FREE) == closed->start_ticks;
}

bool kutap_intervals_close(struct kutap_interval *table, u64 id, u32 tid,
			   struct kutap_interval *closed)
{
	u32 bucket = bucket_of(id, tid);

	if (close_latest(table, bucket, WAYS, id, tid, closed))
		return true;
	/* Without an id, another thread's interval is in that thread's bucket. */
	return id ? close_latest(table, bucket, WAYS, id, 0, closed)
		  : close_latest(table, 0, KUTAP_PLAIN_INTERVALS, id, 0, closed);
}
