/* SPDX-License-Identifier: MIT */
/*
 * Finds the stretches in which a thread's delays lie close together. Each nanosecond of delay
 * scores one, and any other costs a half, so a stretch grows while over a third of it is delay.
 */
#ifndef KT_EPISODES_H
#define KT_EPISODES_H

#include "analyze/common.h"

struct kt_episode {
	int64_t start_ns;
	int64_t end_ns;
	int64_t delay_ns;
	int64_t longest_ns; /* of its delays */
};

/* Zero is a thread that has not been delayed. */
struct kt_episodes {
	struct kt_episode open; /* up to the latest delay */
	struct kt_episode peak; /* its beginning, up to where it scored highest */
	struct kt_episode worst; /* of those that have closed */
	int64_t stalled_ns; /* in those with at least min_delay_ns */
	uint64_t stall_count;
};

/* Delays come in order of time. */
void kt_episodes_add(struct kt_episodes *episodes, int64_t start_ns, int64_t end_ns,
		     int64_t min_delay_ns);
void kt_episodes_close(struct kt_episodes *episodes, int64_t min_delay_ns);

/* Whether the latest delays filled most of this time. */
bool kt_episodes_fill(const struct kt_episodes *episodes, int64_t start_ns, int64_t end_ns);

#endif
