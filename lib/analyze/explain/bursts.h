/* SPDX-License-Identifier: MIT */
/*
 * Finds bursts: ranges in which a thread's delays lie close together. A nanosecond of delay scores
 * 1 and any other -1/2, so a burst grows while over a third of it is delay.
 */
#ifndef KT_BURSTS_H
#define KT_BURSTS_H

#include "analyze/common.h"

struct kt_burst {
	int64_t start_ns;
	int64_t end_ns;
	int64_t delay_ns;
	int64_t longest_ns; /* its longest single delay */
};

/* Zero-initialized is a thread that has not been delayed. */
struct kt_bursts {
	struct kt_burst open; /* up to the latest delay */
	struct kt_burst peak; /* the highest-scoring prefix of `open` */
	struct kt_burst worst; /* of the closed bursts */
	int64_t stalled_ns; /* delay in bursts of at least min_delay_ns */
	uint64_t stall_count;
};

/* Delays must be added in order of time. */
void kt_bursts_add(struct kt_bursts *bursts, int64_t start_ns, int64_t end_ns,
		   int64_t min_delay_ns);
void kt_bursts_close(struct kt_bursts *bursts, int64_t min_delay_ns);

/* Whether the latest burst's delays cover most of this range. */
bool kt_bursts_cover(const struct kt_bursts *bursts, int64_t start_ns, int64_t end_ns);

#endif
