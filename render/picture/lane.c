// SPDX-License-Identifier: MIT
#include "picture/lane.h"

#include <errno.h>
#include <stdlib.h>

#include "base/util.h"

#define MIN_BLOCK_COLUMNS 2

void kr_ruler_init(struct kr_ruler *ruler, int64_t from_ns, int64_t to_ns, int columns)
{
	*ruler = (struct kr_ruler){ from_ns, to_ns, columns / (double)(to_ns - from_ns), columns };
}

int64_t kr_ruler_overlap_ns(const struct kr_ruler *ruler, const struct kutap_span *span)
{
	int64_t to_ns = MIN(span->start_ns + span->dur_ns, ruler->to_ns);
	int64_t from_ns = MAX(span->start_ns, ruler->from_ns);

	return to_ns > from_ns ? to_ns - from_ns : 0;
}

static double *shares_of(struct kr_lane *lane, enum kr_colour_class cls)
{
	if (!lane->shares[cls])
		lane->shares[cls] = calloc(lane->ruler->columns, sizeof(double));
	return lane->shares[cls];
}

static double share_in_column(int column, double left, double right)
{
	return MIN(right, column + 1) - MAX(left, column);
}

int kr_lane_fill(struct kr_lane *lane, double left, double right, enum kr_colour_class cls)
{
	double *shares;

	if (right <= left)
		return 0;
	shares = shares_of(lane, cls);
	if (!shares)
		return -ENOMEM;
	for (int column = (int)left; column < right && column < lane->ruler->columns; column++)
		shares[column] += share_in_column(column, left, right);
	return 0;
}

int kr_lane_add_share(struct kr_lane *lane, int column, double share, enum kr_colour_class cls)
{
	double *shares = shares_of(lane, cls);

	if (!shares)
		return -ENOMEM;
	shares[column] += share;
	return 0;
}

/* A span continues a block if only sub-pixel spans, such as timer ticks, lie between them. */
static bool resumes(const struct kr_lane *lane, const struct kr_block *block,
		    const struct kutap_span *span, enum kr_colour_class cls)
{
	int64_t gap_ns = span->start_ns - (block->span.start_ns + block->span.dur_ns);

	return cls == block->cls && span->kind <= KUTAP_SPAN_SYSCALL && cls <= CLASS_LAST_RUNNING &&
	       span->name == block->span.name && span->thread == block->span.thread &&
	       !(block->span.flags & (KUTAP_FLAG_HAS_RESULT | KUTAP_FLAG_NO_RESULT)) &&
	       gap_ns >= 0 && (double)gap_ns * lane->ruler->columns_per_ns < 0.5;
}

static int keep_block(struct kr_lane *lane, const struct kutap_span *span, enum kr_colour_class cls)
{
	if (lane->block_count) {
		struct kr_block *last = &lane->blocks[lane->block_count - 1];

		if (resumes(lane, last, span, cls)) {
			last->span.dur_ns = span->start_ns + span->dur_ns - last->span.start_ns;
			last->span.flags |= span->flags;
			last->span.result = span->result;
			return 0;
		}
		/* Blocks never overlap, which bounds their number and keeps their labels apart. */
		if (span->start_ns < last->span.start_ns + last->span.dur_ns)
			return 0;
	}
	if (!kt_reserve(lane->blocks, lane->block_capacity, lane->block_count + 1))
		return -ENOMEM;
	lane->blocks[lane->block_count++] = (struct kr_block){ *span, cls };
	return 0;
}

int kr_lane_add(struct kr_lane *lane, const struct kutap_span *span, enum kr_colour_class cls)
{
	double left = kr_ruler_x(lane->ruler, span->start_ns);
	double right = kr_ruler_x(lane->ruler, span->start_ns + span->dur_ns);
	int result = kr_lane_fill(lane, left, right, cls);

	if (result || right - left < MIN_BLOCK_COLUMNS)
		return result;
	return keep_block(lane, span, cls);
}

/* The sum may have more columns than the lane, or as many. */
int kr_lane_merge(struct kr_lane *sum, const struct kr_lane *lane)
{
	int columns = sum->ruler->columns;

	for (int cls = 0; cls < CLASS_COUNT; cls++) {
		const double *shares = lane->shares[cls];

		for (int column = 0; shares && column < columns; column++)
			if (kr_lane_add_share(sum, column,
					      shares[column * lane->ruler->columns / columns], cls))
				return -ENOMEM;
	}
	return 0;
}

double kr_lane_total_ns(const struct kr_lane *lane, enum kr_colour_class first,
			enum kr_colour_class last)
{
	double columns = 0;

	for (enum kr_colour_class cls = first; cls <= last; cls++)
		for (int column = 0; lane->shares[cls] && column < lane->ruler->columns; column++)
			columns += lane->shares[cls][column];
	return columns / lane->ruler->columns_per_ns;
}

void kr_lane_free(struct kr_lane *lane)
{
	for (int cls = 0; cls < CLASS_COUNT; cls++)
		free(lane->shares[cls]);
	free(lane->blocks);
}

void kr_owners_vote(struct kr_owner *owners, const struct kr_ruler *ruler,
		    const struct kutap_span *span)
{
	double left = kr_ruler_x(ruler, span->start_ns);
	double right = kr_ruler_x(ruler, span->start_ns + span->dur_ns);

	for (int column = (int)left; column < right && column < ruler->columns; column++) {
		struct kr_owner *owner = &owners[column];
		double share = share_in_column(column, left, right);

		if (owner->thread == span->thread)
			owner->lead += share;
		else if (owner->lead >= share)
			owner->lead -= share;
		else
			*owner = (struct kr_owner){ span->thread, share - owner->lead };
	}
}
