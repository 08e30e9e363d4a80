/* SPDX-License-Identifier: MIT */
/*
 * Which snapshots stay. Any user can make marks, so where marks can fire a trigger, half of each
 * limit is set aside for their snapshots. One user gets half of that, and replaces only their own.
 * No trigger replaces a snapshot that was asked for, so those leave a quarter for other triggers.
 */
#ifndef CLI_RECORD_RETENTION_H
#define CLI_RECORD_RETENTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In place of the user whose mark caused it. */
#define NO_MARKER INT64_C(-1) /* another kind of trigger did */
#define REQUESTED INT64_C(-2)

struct limits {
	uint64_t count; /* 0 for none */
	uint64_t bytes; /* likewise */
	bool shared_with_marks;
	bool shared_with_triggers; /* of other kinds */
};

struct kept_snapshot {
	uint64_t number;
	uint64_t bytes;
	int64_t marker; /* the user whose mark caused it */
	/* With the size, these tell our file from another of its name. */
	uint64_t inode;
	int64_t modified_ns;
	bool doomed;
};

/*
 * The list is oldest first, and ends with a newcomer. Dooms those that have to go for it, or
 * returns false if it cannot stay.
 */
bool make_room(const struct limits *limits, struct kept_snapshot *list, size_t count);

#endif
