/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The open intervals of one label. Any user can open them, so the table has a fixed size, and a
 * new interval pushes out the oldest of its bucket. Any CPU may use it at any time, with no lock.
 */
#ifndef KUTAP_INTERVALS_H
#define KUTAP_INTERVALS_H

#include "uapi/kutap.h"

/* Those without an id come first, and are fewer, since closing one may search them all. */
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

/* Free it with kvfree(). */
struct kutap_interval *kutap_intervals_alloc(void);
void kutap_intervals_clear(struct kutap_interval *table);

void kutap_intervals_open(struct kutap_interval *table, const struct kutap_interval *interval);
/* Takes the latest with this id: the thread's own if it has one, else any thread's. */
bool kutap_intervals_close(struct kutap_interval *table, u64 id, u32 tid,
			   struct kutap_interval *closed);
bool kutap_intervals_peek(const struct kutap_interval *table, u32 index,
			  struct kutap_interval *interval);

#endif
