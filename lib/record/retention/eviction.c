// SPDX-License-Identifier: MIT
#include "record/retention/eviction.h"

/* Sets of snapshots, by their origin. */
enum {
	REQUESTS = 0x1,
	TRIGGERS = 0x2,
	MARKS = 0x4,
	SAME_ORIGIN = 0x8, /* as the new snapshot */
	ALL = REQUESTS | TRIGGERS | MARKS,
};

struct budget {
	uint64_t count;
	uint64_t bytes;
};

static bool is_in(const struct kt_stored_snapshot *snapshot, unsigned int set, int64_t new_origin)
{
	int64_t origin = snapshot->origin;
	unsigned int kind = origin >= 0 ? MARKS : origin == KT_ORIGIN_REQUEST ? REQUESTS : TRIGGERS;

	return !snapshot->evicted && set & (origin == new_origin ? kind | SAME_ORIGIN : kind);
}

static uint64_t bytes_of(const struct kt_stored_snapshot *snapshot)
{
	return snapshot->trace.bytes + snapshot->attachment.bytes;
}

/* Evicts the oldest `victims` until all `counted` fit the budget, and returns whether they do. */
static bool evict(struct kt_stored_snapshot *list, size_t count, unsigned int counted,
		  unsigned int victims, struct budget budget)
{
	int64_t new_origin = list[count - 1].origin;
	struct budget used = { 0 };

	for (size_t i = 0; i < count; i++) {
		if (is_in(&list[i], counted, new_origin)) {
			used.count++;
			used.bytes += bytes_of(&list[i]);
		}
	}
	for (size_t i = 0; used.count > budget.count || used.bytes > budget.bytes; i++) {
		if (i == count - 1)
			return false;
		if (is_in(&list[i], victims, new_origin)) {
			list[i].evicted = true;
			used.count--;
			used.bytes -= bytes_of(&list[i]);
		}
	}
	return true;
}

static struct budget half(struct budget budget)
{
	return (struct budget){ budget.count / 2, budget.bytes / 2 };
}

static struct budget three_quarters(struct budget budget)
{
	return (struct budget){ budget.count - budget.count / 4 - !!(budget.count % 4),
				budget.bytes - budget.bytes / 4 };
}

bool kt_choose_evictions(const struct kt_limits *limits, struct kt_stored_snapshot *list,
			 size_t count)
{
	struct budget all = { limits->count ?: UINT64_MAX, limits->bytes ?: UINT64_MAX };
	struct budget marks = limits->has_mark_triggers ? half(all) : (struct budget){ 0 };
	struct budget others = { all.count - marks.count, all.bytes - marks.bytes };
	int64_t origin = list[count - 1].origin;

	/* The first steps ignore failure: one snapshot may stay even if it exceeds that share. */
	if (origin >= 0) {
		evict(list, count, SAME_ORIGIN, SAME_ORIGIN, half(marks));
		return evict(list, count, MARKS, SAME_ORIGIN, marks) &&
		       evict(list, count, ALL, SAME_ORIGIN, all);
	}
	if (origin == KT_ORIGIN_REQUEST)
		evict(list, count, REQUESTS, REQUESTS,
		      limits->has_other_triggers ? three_quarters(others) : others);
	/* The total matters where the list was made under other limits. */
	return evict(list, count, REQUESTS | TRIGGERS, TRIGGERS, others) &&
	       evict(list, count, ALL, TRIGGERS | MARKS, all);
}
