/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The open intervals of one label. Any user can open them, so the table has a fixed size, and a
 * new interval pushes out the oldest of its bucket. Any CPU may use it at any time, with no lock.
 */
#ifndef KUTAP_INTERVALS_H
#define KUTAP_INTERVALS_H

#include "uapi/kutap.h"

#define KUTAP_INTERVAL_WAYS 8
/* Intervals without an id (plain) come first, hashed by tid. The rest are hashed by id. */
#define KUTAP_PLAIN_INTERVALS 1024
#define KUTAP_NUMBERED_INTERVALS 8192
#define KUTAP_INTERVALS (KUTAP_PLAIN_INTERVALS + KUTAP_NUMBERED_INTERVALS)

struct kutap_victim {
	u32 tid;
	u32 pid;
	u32 uid;
	char comm[KUTAP_COMM_BYTES];
};

struct kutap_interval {
	u64 start_ticks; /* changed atomically; it also says whether the rest can be read */
	u64 id;
	struct kutap_victim victim;
};

struct kutap_intervals {
	struct kutap_interval slots[KUTAP_INTERVALS];
	/* The latest start in each plain bucket, or 0. It avoids a search of every slot. */
	u64 latest_ticks[KUTAP_PLAIN_INTERVALS / KUTAP_INTERVAL_WAYS];
};

/* Free it with kvfree(). */
struct kutap_intervals *kutap_intervals_alloc(void);
void kutap_intervals_clear(struct kutap_intervals *table);

void kutap_intervals_open(struct kutap_intervals *table, const struct kutap_interval *interval);
/* Closes the thread's latest interval with this id. */
bool kutap_intervals_close_own(struct kutap_intervals *table, u64 id, u32 tid,
			       struct kutap_interval *closed);
/* Closes the process's latest or, with a pid of 0, anyone's. Without an id, pid must be 0. */
bool kutap_intervals_close_other(struct kutap_intervals *table, u64 id, u32 pid,
				 struct kutap_interval *closed);
bool kutap_intervals_peek(const struct kutap_intervals *table, u32 index,
			  struct kutap_interval *interval);

#endif
