// SPDX-License-Identifier: GPL-2.0-only
#include <linux/hash.h>
#include <linux/kernel.h>
#include <linux/log2.h>

#include "stack_budget.h"

#define LENGTH_BITS 6
#define LENGTH_MASK ((1 << LENGTH_BITS) - 1)
#define PLACE_BITS (16 - LENGTH_BITS)

/* A bucket holds what it gains in this many seconds. */
#define OPEN_BURST_S 1
#define RESERVED_BURST_S 4

void kutap_budget_init(struct kutap_stack_budget *budget, u32 rate, u32 period_s, u64 second_ticks)
{
	budget->second_ticks = second_ticks;
	budget->open_cost_ticks = 2 * second_ticks * period_s / rate;
	budget->reserved_cost_ticks = budget->open_cost_ticks * 2 * KUTAP_WAIT_CLASSES;
}

static bool take(u64 *bucket, u64 cost_ticks, u64 burst_ticks, u64 now)
{
	if (*bucket >= now + burst_ticks)
		return false;
	*bucket = max(*bucket, now) + cost_ticks;
	return true;
}

bool kutap_budget_take(struct kutap_stack_budget *budget, struct kutap_wait_rank rank, u64 now)
{
	int row, class;

	if (take(&budget->open, budget->open_cost_ticks, OPEN_BURST_S * budget->second_ticks, now))
		return true;
	for (row = rank.is_unusual; row >= 0; row--)
		for (class = rank.class; class >= 0; class --)
			if (take(&budget->reserved[row][class], budget->reserved_cost_ticks,
				 RESERVED_BURST_S * budget->second_ticks, now))
				return true;
	return false;
}

struct kutap_wait_rank kutap_rank_wait(struct kutap_wait_habits *habits, u64 place, u64 ticks,
				       u64 threshold_ticks)
{
	int hash = hash_64(place, PLACE_BITS), length = ilog2(ticks), usual = 0, i = 0;

	while (i < KUTAP_WAIT_HABITS - 1 && habits->places[i] >> LENGTH_BITS != hash)
		i++;
	if (habits->places[i] >> LENGTH_BITS == hash)
		usual = habits->places[i] & LENGTH_MASK;
	for (; i; i--)
		habits->places[i] = habits->places[i - 1];
	/* The usual length rises at once, and halves with each wait that is far shorter. */
	habits->places[0] = hash << LENGTH_BITS | max(length, usual - (length < usual - 1));
	return (struct kutap_wait_rank){
		.class = min(ilog2(ticks / threshold_ticks | 1) / 2, KUTAP_WAIT_CLASSES - 1),
		.is_unusual = length > usual + 1,
	};
}
