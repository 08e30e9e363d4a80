/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The stalls that fired one trigger unfinished, kept until their ends have been reported. Only the
 * scan adds one, and only the reader takes one. Any CPU may end one, with no lock.
 */
#ifndef KUTAP_STALL_ENDS_H
#define KUTAP_STALL_ENDS_H

#include "uapi/kutap.h"

struct kutap_followed_stall {
	u64 start_ticks; /* changed atomically; small values are states */
	u64 id; /* tells apart stalls that began together */
	u64 seen_ticks; /* when a scan last found it going on */
	struct kutap_ioc_firing firing;
};

struct kutap_stall_ends {
	struct kutap_followed_stall all[KUTAP_FOLLOWED_STALLS];
};

/* Gives up on the oldest stall if this one takes the last place. */
void kutap_stall_ends_follow(struct kutap_stall_ends *ends, u64 id,
			     const struct kutap_ioc_firing *firing);
/* Notes that a stall goes on, or has ended. Returns whether it was being followed. */
bool kutap_stall_ends_update(struct kutap_stall_ends *ends, u64 id, u64 start_ticks, u64 now,
			     bool goes_on);
/* Ends, as unseen, those that no scan has found since then. */
void kutap_stall_ends_give_up(struct kutap_stall_ends *ends, u64 ticks);

/* The index of one that has ended, or -1. */
int kutap_stall_ends_find(const struct kutap_stall_ends *ends);
void kutap_stall_ends_take(struct kutap_stall_ends *ends, int index,
			   struct kutap_ioc_firing *firing);

#endif
