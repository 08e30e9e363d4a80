/* SPDX-License-Identifier: MIT */
/* Pairs marks, and the steps of RPCs, into intervals. */
#ifndef KT_INTERVALS_H
#define KT_INTERVALS_H

#include "analyze/common.h"

#define KT_INTERVAL_EVENTS (KUTAP_BIT(KUTAP_EVENT_MARK) | KUTAP_BIT(KUTAP_EVENT_RPC))

struct kt_interval {
	const char *label; /* equal labels are the same pointer */
	uint64_t id;
	int64_t start_ns;
	int64_t end_ns;
	const struct kutap_thread *thread; /* that ended it */
	uint32_t cpu;
	bool is_rpc;
};

/* Returns 0 or KT_OUT_OF_MEMORY, as do the calls below. */
typedef int kt_interval_fn(const struct kt_interval *interval, void *context);

struct kt_intervals;

/* NULL when memory runs out. Labels last until it is freed. */
struct kt_intervals *kt_intervals_new(const struct kutap_trace *trace, kt_interval_fn *on_interval,
				      void *context);
void kt_intervals_free(struct kt_intervals *intervals);

int kt_intervals_take(struct kt_intervals *intervals, const struct kutap_event *event);
int kt_intervals_finish(struct kt_intervals *intervals);

#endif
