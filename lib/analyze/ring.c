// SPDX-License-Identifier: MIT
#include "analyze/ring.h"

#include <stdlib.h>

#define MIN_CAPACITY 4
/* No ring takes more than this fraction of what is left, so that latecomers get some. */
#define SHARE 16

bool kt_ring_grow(struct kt_ring *ring, size_t *spare_bytes)
{
	struct kt_ring old = *ring;
	size_t added_bytes = (old.capacity ?: MIN_CAPACITY) * sizeof(struct kt_segment);

	if (old.capacity && added_bytes > *spare_bytes / SHARE)
		return true;
	ring->capacity = old.capacity ? old.capacity * 2 : MIN_CAPACITY;
	ring->segments = malloc(ring->capacity * sizeof(struct kt_segment));
	if (!ring->segments) {
		*ring = old;
		return false;
	}
	for (uint64_t i = old.first; i < old.end; i++)
		*kt_ring_at(ring, i) = *kt_ring_at(&old, i);
	free(old.segments);
	*spare_bytes -= MIN(added_bytes, *spare_bytes);
	return true;
}

uint64_t kt_ring_find(const struct kt_ring *ring, int64_t time_ns)
{
	uint64_t low = ring->end, high = ring->end;

	/* Most questions are about the latest few, so the search gallops back from there. */
	for (uint64_t step = 1; low > ring->first; step *= 2) {
		low -= MIN(step, low - ring->first);
		if (kt_ring_at(ring, low)->end_ns <= time_ns)
			break;
		high = low;
	}
	while (low < high) {
		uint64_t middle = low + (high - low) / 2;

		if (kt_ring_at(ring, middle)->end_ns <= time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
