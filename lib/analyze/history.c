// SPDX-License-Identifier: MIT
#include "analyze/history.h"

#include <stdlib.h>

#define MIN_CAPACITY 4
/* One growth takes at most 1/SHARE of the free bytes, to leave some for later threads. */
#define SHARE 16

bool kt_history_grow(struct kt_history *history, size_t *free_bytes)
{
	struct kt_history old = *history;
	size_t added_bytes = (old.capacity ?: MIN_CAPACITY) * sizeof(struct kt_segment);

	if (old.capacity && added_bytes > *free_bytes / SHARE)
		return true;
	history->capacity = old.capacity ? old.capacity * 2 : MIN_CAPACITY;
	history->segments = malloc(history->capacity * sizeof(struct kt_segment));
	if (!history->segments) {
		*history = old;
		return false;
	}
	for (uint64_t i = old.first; i < old.end; i++)
		*kt_history_at(history, i) = *kt_history_at(&old, i);
	free(old.segments);
	*free_bytes -= MIN(added_bytes, *free_bytes);
	return true;
}

uint64_t kt_history_find(const struct kt_history *history, int64_t time_ns)
{
	uint64_t low = history->end, high = history->end;

	/* Most lookups are for recent times, so search exponentially back from the end. */
	for (uint64_t step = 1; low > history->first; step *= 2) {
		low -= MIN(step, low - history->first);
		if (kt_history_at(history, low)->end_ns <= time_ns)
			break;
		high = low;
	}
	while (low < high) {
		uint64_t middle = low + (high - low) / 2;

		if (kt_history_at(history, middle)->end_ns <= time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
