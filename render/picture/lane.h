/* SPDX-License-Identifier: MIT */
/*
 * Time reduced to pixel columns. Any number of spans go in. A lane keeps each colour class's share
 * of each column, and the few spans that are wide enough to be seen on their own.
 */
#ifndef KR_LANE_H
#define KR_LANE_H

#include "picture/palette.h"

/* Maps a window, in one trace's own time, to pixel columns. It may reach beyond the trace. */
struct kr_ruler {
	int64_t from_ns;
	int64_t to_ns;
	double columns_per_ns;
	int columns;
};

/* A span of two columns or more. Its times are not clipped to the window. */
struct kr_block {
	struct kutap_span span;
	enum kr_colour_class cls;
};

struct kr_lane {
	const struct kr_ruler *ruler;
	double *shares[CLASS_COUNT]; /* a value for each column, or NULL for an unused class */
	struct kr_block *blocks;
	size_t block_count;
	size_t block_capacity;
};

/* The thread that has had most of a column, found by a weighted majority vote. */
struct kr_owner {
	const struct kutap_thread *thread;
	double lead;
};

void kr_ruler_init(struct kr_ruler *ruler, int64_t from_ns, int64_t to_ns, int columns);

/* From 0 to ruler->columns: times outside the window are moved to its edges. */
static inline double kr_ruler_x(const struct kr_ruler *ruler, int64_t time_ns)
{
	if (time_ns <= ruler->from_ns)
		return 0;
	if (time_ns >= ruler->to_ns)
		return ruler->columns;
	return (double)(time_ns - ruler->from_ns) * ruler->columns_per_ns;
}

/* How much of a span lies in the window. */
int64_t kr_ruler_overlap_ns(const struct kr_ruler *ruler, const struct kutap_span *span);

/* These return 0 or -ENOMEM. Only kr_lane_add() keeps blocks. */
int kr_lane_fill(struct kr_lane *lane, double left, double right, enum kr_colour_class cls);
int kr_lane_add(struct kr_lane *lane, const struct kutap_span *span, enum kr_colour_class cls);
int kr_lane_add_share(struct kr_lane *lane, int column, double share, enum kr_colour_class cls);
int kr_lane_merge(struct kr_lane *sum, const struct kr_lane *lane);

/* The time drawn in the colour classes from first to last. */
double kr_lane_total_ns(const struct kr_lane *lane, enum kr_colour_class first,
			enum kr_colour_class last);
void kr_lane_free(struct kr_lane *lane);

void kr_owners_vote(struct kr_owner *owners, const struct kr_ruler *ruler,
		    const struct kutap_span *span);

#endif
