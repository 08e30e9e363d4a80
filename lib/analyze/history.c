// SPDX-License-Identifier: MIT
#include "analyze/history.h"

#include <stdlib.h>

#define MIN_CAPACITY 4
/* One growth takes at most 1/SHARE of the free bytes, to leave some for later threads. */
#define SHARE 16

bool kt_history_grow_items(struct kt_history *history, size_t *free_bytes, size_t item_bytes)
{
	struct kt_history old = *history;
	size_t added_bytes = (old.capacity ?: MIN_CAPACITY) * item_bytes;

	if (old.capacity && added_bytes > *free_bytes / SHARE)
		return true;
	history->capacity = old.capacity ? old.capacity * 2 : MIN_CAPACITY;
	history->items = malloc(history->capacity * item_bytes);
	if (!history->items) {
		*history = old;
		return false;
	}
	for (uint64_t i = old.first; i < old.end; i++)
		memcpy(kt_history_item(history, i, item_bytes),
		       kt_history_item(&old, i, item_bytes), item_bytes);
	free(old.items);
	*free_bytes -= MIN(added_bytes, *free_bytes);
	return true;
}

static int64_t end_of(const struct kt_history *history, uint64_t number, size_t item_bytes)
{
	return ((const int64_t *)kt_history_item(history, number, item_bytes))[1];
}

uint64_t kt_history_find_item(const struct kt_history *history, int64_t time_ns, size_t item_bytes)
{
	uint64_t low = history->end, high = history->end;

	/* Most lookups are for recent times, so search exponentially back from the end. */
	for (uint64_t step = 1; low > history->first; step *= 2) {
		low -= MIN(step, low - history->first);
		if (end_of(history, low, item_bytes) <= time_ns)
			break;
		high = low;
	}
	while (low < high) {
		uint64_t middle = low + (high - low) / 2;

		if (end_of(history, middle, item_bytes) <= time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
