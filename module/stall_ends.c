// SPDX-License-Identifier: GPL-2.0-only
#include <linux/atomic.h>
#include <linux/kernel.h>

#include "stall_ends.h"

/* Special values of start_ticks. */
enum {
	FREE,
	ENDING,
	ENDED
};

#define for_each_stall(stall, ends) \
	for (stall = (ends)->all; stall < (ends)->all + KUTAP_FOLLOWED_STALLS; stall++)

static u64 start_of(const struct kutap_followed_stall *stall)
{
	/* Pairs with each release below. */
	return smp_load_acquire(&stall->start_ticks);
}

static void end(struct kutap_followed_stall *stall, u64 start_ticks, u64 end_ticks, u32 flags)
{
	if (cmpxchg(&stall->start_ticks, start_ticks, ENDING) != start_ticks)
		return;
	stall->firing.end_ticks = end_ticks;
	stall->firing.flags = KUTAP_FIRING_STALL_END | flags;
	stall->firing.suppressed = 0;
	/* Pairs with start_of(). */
	smp_store_release(&stall->start_ticks, ENDED);
}

void kutap_stall_ends_follow(struct kutap_stall_ends *ends, u64 id,
			     const struct kutap_ioc_firing *firing)
{
	struct kutap_followed_stall *stall, *free = NULL, *oldest = NULL;
	u64 oldest_ticks = U64_MAX;
	int open = 0;

	for_each_stall(stall, ends)
	{
		u64 ticks = start_of(stall);

		if (ticks == FREE)
			free = stall;
		open += ticks > ENDED;
		if (ticks > ENDED && ticks < oldest_ticks) {
			oldest = stall;
			oldest_ticks = ticks;
		}
	}
	if (open == KUTAP_FOLLOWED_STALLS - 1)
		end(oldest, oldest_ticks, oldest->seen_ticks, KUTAP_FIRING_UNFINISHED);
	if (!free)
		return;
	WRITE_ONCE(free->id, id);
	free->seen_ticks = firing->end_ticks;
	free->firing = *firing;
	/* Pairs with start_of(). */
	smp_store_release(&free->start_ticks, firing->start_ticks);
}

bool kutap_stall_ends_update(struct kutap_stall_ends *ends, u64 id, u64 start_ticks, u64 now,
			     bool goes_on)
{
	struct kutap_followed_stall *stall;

	for_each_stall(stall, ends)
	{
		if (start_of(stall) != start_ticks || READ_ONCE(stall->id) != id)
			continue;
		if (goes_on)
			stall->seen_ticks = now;
		else
			end(stall, start_ticks, now, 0);
		return true;
	}
	return false;
}

void kutap_stall_ends_give_up(struct kutap_stall_ends *ends, u64 ticks)
{
	struct kutap_followed_stall *stall;

	for_each_stall(stall, ends)
	{
		u64 start_ticks = start_of(stall);

		if (start_ticks > ENDED && stall->seen_ticks < ticks)
			end(stall, start_ticks, stall->seen_ticks, KUTAP_FIRING_UNFINISHED);
	}
}

int kutap_stall_ends_find(const struct kutap_stall_ends *ends)
{
	const struct kutap_followed_stall *stall;

	for_each_stall(stall, ends) if (start_of(stall) == ENDED) return stall - ends->all;
	return -1;
}

void kutap_stall_ends_take(struct kutap_stall_ends *ends, int index,
			   struct kutap_ioc_firing *firing)
{
	*firing = ends->all[index].firing;
	/* Pairs with start_of(). */
	smp_store_release(&ends->all[index].start_ticks, FREE);
}
