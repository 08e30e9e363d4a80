/* SPDX-License-Identifier: MIT */
/* Merges the lanes of a trace into one order of time. */
#ifndef KT_MERGE_H
#define KT_MERGE_H

#include "decode/lane.h"

struct kt_heap_item {
	int64_t time_ns;
	struct kt_lane *lane;
};

struct kt_merge {
	struct kutap_trace *trace;
	struct kt_feed *feed;
	bool any_order;
	bool fed_all;
	bool closed_damaged_lanes;
	bool top_is_stale; /* its lane has been read from since it was placed */
	int64_t wanted_until_ns; /* past this, the feed is read only for lanes not yet retired */
	size_t unretired_cpus;
	struct kt_table formats; /* of tracepoints */

	struct kt_lane *lanes[KT_STREAMS][KT_MAX_CPUS];
	struct kt_lane **all;
	size_t count;
	size_t capacity;
	struct kt_heap_item *heap; /* the lanes that have an event ready */
	size_t heap_count;
	size_t heap_capacity;
};

int kt_merge_open(struct kt_merge *merge, struct kutap_trace *trace, int64_t from_ns,
		  struct kutap_error *error);
void kt_merge_close(struct kt_merge *merge);

/* For feeds. It takes ref->memory, also when it fails. */
int kt_merge_queue(struct kt_merge *merge, const struct kt_ref *ref, struct kutap_error *error);

/*
 * Returns 1 with the lane whose event is next, or 0 at the end. The caller takes that event, and
 * may take more of the lane's batch while they are no later than *limit_ns.
 */
int kt_merge_next(struct kt_merge *merge, struct kt_lane **lane, int64_t *limit_ns,
		  struct kutap_error *error);

/* Drops the rest of the lane that kt_merge_next() gave last. */
void kt_merge_retire(struct kt_merge *merge, struct kt_lane *lane);

#endif
