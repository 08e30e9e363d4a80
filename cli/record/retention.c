// SPDX-License-Identifier: MIT
#include "retention.h"

enum kin {
	SAME_MARKER, /* as the newcomer, which may have none */
	ANY_MARKER,
	WITHOUT_MARKER,
	OTHER_TRIGGER,
	ANY_TRIGGER,
	ALL,
};

struct room {
	uint64_t count;
	uint64_t bytes;
};

static bool is_kin(const struct kept_snapshot *snapshot, enum kin kin, int64_t marker)
{
	if (snapshot->doomed)
		return false;
	switch (kin) {
	case SAME_MARKER:
		return snapshot->marker == marker;
	case ANY_MARKER:
		return snapshot->marker >= 0;
	case WITHOUT_MARKER:
		return snapshot->marker < 0;
	case OTHER_TRIGGER:
		return snapshot->marker == NO_MARKER;
	case ANY_TRIGGER:
		return snapshot->marker != REQUESTED;
	default:
		return true;
	}
}

/* Dooms the oldest `victims` until all `counted` fit in the room, and returns whether they do. */
static bool trim(struct kept_snapshot *list, size_t count, enum kin counted, enum kin victims,
		 struct room room)
{
	int64_t marker = list[count - 1].marker;
	struct room used = { 0 };

	for (size_t i = 0; i < count; i++) {
		if (is_kin(&list[i], counted, marker)) {
			used.count++;
			used.bytes += list[i].bytes;
		}
	}
	for (size_t i = 0; used.count > room.count || used.bytes > room.bytes; i++) {
		if (i == count - 1)
			return false;
		if (is_kin(&list[i], victims, marker)) {
			list[i].doomed = true;
			used.count--;
			used.bytes -= list[i].bytes;
		}
	}
	return true;
}

static struct room half(struct room room)
{
	return (struct room){ room.count / 2, room.bytes / 2 };
}

static struct room three_quarters(struct room room)
{
	return (struct room){ room.count - room.count / 4 - !!(room.count % 4),
			      room.bytes - room.bytes / 4 };
}

bool make_room(const struct limits *limits, struct kept_snapshot *list, size_t count)
{
	struct room all = { limits->count ?: UINT64_MAX, limits->bytes ?: UINT64_MAX };
	struct room marks = limits->shared_with_marks ? half(all) : (struct room){ 0 };
	struct room others = { all.count - marks.count, all.bytes - marks.bytes };

	for (size_t i = 0; i < count; i++)
		list[i].doomed = false;
	if (list[count - 1].marker == REQUESTED) {
		/* One may stay even if it is more than their part. */
		trim(list, count, SAME_MARKER, SAME_MARKER,
		     limits->shared_with_triggers ? three_quarters(others) : others);
		return trim(list, count, WITHOUT_MARKER, OTHER_TRIGGER, others) &&
		       trim(list, count, ALL, ANY_TRIGGER, all);
	}
	/* The total matters where the list was made under other limits. */
	if (list[count - 1].marker == NO_MARKER)
		return trim(list, count, WITHOUT_MARKER, OTHER_TRIGGER, others) &&
		       trim(list, count, ALL, ANY_TRIGGER, all);
	/* A user may keep one snapshot even if it is more than their part. */
	trim(list, count, SAME_MARKER, SAME_MARKER, half(marks));
	return trim(list, count, ANY_MARKER, SAME_MARKER, marks) &&
	       trim(list, count, ALL, SAME_MARKER, all);
}
