/* SPDX-License-Identifier: MIT */
/*
 * Where snapshots are kept. For -o DIR/NAME.kutap they are DIR/NAME.000001.kutap and so on. A file
 * gets its name only when whole, and never one that is taken.
 */
#ifndef CLI_RECORD_FOLDER_H
#define CLI_RECORD_FOLDER_H

#include <limits.h>

#include <kutap/base.h>

#include "ledger.h"

#define NO_GROUP ((gid_t)-1)

/* Leaves room for the number and the rest. */
#define STEM_BYTES (NAME_MAX - 32)

struct folder {
	int fd;
	char path[PATH_MAX - NAME_MAX - 1]; /* absolute; empty for the root */
	char stem[STEM_BYTES];
	char ledger_name[NAME_MAX];
	uid_t owner; /* of the files that we create, which over NFS is not always us */
	gid_t group;
	struct limits limits;
};

struct draft {
	int fd;
	char name[NAME_MAX]; /* empty if it has none */
	struct ledger ledger;
};

/* Checks that snapshots can be written, but leaves nothing there. Returns an exit status. */
int folder_open(struct folder *folder, const char *output_path, gid_t group);

/* Whether the disk would be nearly full with this much more on it. */
bool folder_lacks_room(const struct folder *folder, uint64_t bytes);

/* These return a negative errno. Whatever they return, end with folder_end_draft(). */
int folder_begin_draft(const struct folder *folder, int64_t marker, struct draft *draft,
		       struct kutap_error *error);
int folder_keep_draft(const struct folder *folder, struct draft *draft, char path[PATH_MAX],
		      struct kutap_error *error);
void folder_end_draft(const struct folder *folder, struct draft *draft);

#endif
