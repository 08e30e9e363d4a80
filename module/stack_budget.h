/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Chooses the waits that get a stack. Half of the rate is open to all. The rest is reserved, in
 * equal token buckets, by a wait's length and by whether it is usual for its thread. A wait may
 * also take from the buckets of shorter and more usual ones, but never the reverse. So neither many
 * short waits nor many periodic sleepers can use up what a long, unusual wait needs.
 */
#ifndef KUTAP_STACK_BUDGET_H
#define KUTAP_STACK_BUDGET_H

#include <linux/types.h>

/* The first begins at the threshold, and each at four times the one before. */
#define KUTAP_WAIT_CLASSES 6
#define KUTAP_WAIT_HABITS 4

struct kutap_wait_rank {
	u8 class;
	bool is_unusual;
};

/* Where a thread has lately waited, and for about how long at most. Zero for a new thread. */
struct kutap_wait_habits {
	u16 places[KUTAP_WAIT_HABITS]; /* latest first: a hash, above the length's logarithm */
};

/* One CPU's. A bucket is the time at which it will be full again. */
struct kutap_stack_budget {
	u64 open_cost_ticks;
	u64 reserved_cost_ticks;
	u64 second_ticks;
	u64 open;
	u64 reserved[2][KUTAP_WAIT_CLASSES];
};

/* `rate` waits are allowed in `period_s` seconds. */
void kutap_budget_init(struct kutap_stack_budget *budget, u32 rate, u32 period_s, u64 second_ticks);
bool kutap_budget_take(struct kutap_stack_budget *budget, struct kutap_wait_rank rank, u64 now);

/* Also adds the wait to the habits. `place` stands for where it was; the times are not 0. */
struct kutap_wait_rank kutap_rank_wait(struct kutap_wait_habits *habits, u64 place, u64 ticks,
				       u64 threshold_ticks);

#endif
