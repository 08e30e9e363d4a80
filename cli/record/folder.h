/* SPDX-License-Identifier: MIT */
/*
 * Where snapshots are kept. For -o DIR/NAME.kutap they are DIR/NAME.000001.kutap and so on. A file
 * gets its name only when whole, and never one that is taken.
 */
#ifndef CLI_RECORD_FOLDER_H
#define CLI_RECORD_FOLDER_H

#include <limits.h>
#include <sys/stat.h>

#include <kutap/base.h>

#include "ledger.h"

#define NO_GROUP ((gid_t)-1)

/* Leaves room for the number and the rest. */
#define STEM_BYTES (NAME_MAX - 32)

/* Leaves room for a file's name. */
#define FOLDER_PATH_BYTES (PATH_MAX - NAME_MAX - 1)

struct folder {
	int fd;
	/* Both are absolute, and empty for the root. They differ if a moved one has to be used. */
	char given_path[FOLDER_PATH_BYTES];
	char path[FOLDER_PATH_BYTES];
	struct stat status; /* when it was last seen, for making it again */
	uint64_t last_number; /* which outlasts the folder and its list */
	char stem[STEM_BYTES];
	char ledger_name[NAME_MAX];
	uid_t owner; /* of the files that we create, which over NFS is not always us */
	gid_t group;
	struct limits limits;
};

struct draft {
	int fd;
	char name[NAME_MAX]; /* empty if it has none */
	int folder_fd; /* in which it has that name */
	int64_t marker;
};

/* Checks that snapshots can be written, but leaves nothing there. Returns an exit status. */
int folder_open(struct folder *folder, const char *output_path, gid_t group);

/*
 * Goes by the given path again, since the folder may have been removed, replaced or moved. One that
 * is missing is made. Returns a negative errno.
 */
int folder_reopen(struct folder *folder, struct kutap_error *error);

/* Whether the disk would be nearly full with this much more on it. */
bool folder_lacks_room(const struct folder *folder, uint64_t bytes);

/* These return a negative errno. Whatever they return, end with folder_end_draft(). */
int folder_begin_draft(const struct folder *folder, int64_t marker, struct draft *draft,
		       struct kutap_error *error);
int folder_keep_draft(struct folder *folder, struct draft *draft, char path[PATH_MAX],
		      struct kutap_error *error);
void folder_end_draft(struct draft *draft);

#endif
