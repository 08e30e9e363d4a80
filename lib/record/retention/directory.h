/* SPDX-License-Identifier: MIT */
/* A directory that is used for months, during which it may be removed, replaced or moved. */
#ifndef KT_DIRECTORY_H
#define KT_DIRECTORY_H

#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>

#include <kutap/export.h>

/* Leaves room for a file's name. */
#define KT_DIRECTORY_PATH_BYTES (PATH_MAX - NAME_MAX - 1)

struct kt_directory {
	int fd;
	/* Both are absolute, and empty for the root. They differ if a moved one has to be used. */
	char given_path[KT_DIRECTORY_PATH_BYTES];
	char path[KT_DIRECTORY_PATH_BYTES];
	struct stat status; /* when it was last seen, for making it again */
	kutap_note_fn *on_note;
	void *context;
};

/* Opens the given path again, and makes the directory if it is missing. */
int kt_directory_reopen(struct kt_directory *directory, struct kutap_error *error);

DIR *kt_directory_entries(int fd);

/* Tells on_note of a failure that is not fatal, adding the words for errno. */
#define kt_directory_warn(directory, ...)                                             \
	do {                                                                          \
		struct kutap_error warning_;                                          \
		kt_error_set(&warning_, 0, errno, __VA_ARGS__);                       \
		if ((directory)->on_note)                                             \
			(directory)->on_note(warning_.message, (directory)->context); \
	} while (0)

#endif
