/* SPDX-License-Identifier: MIT */
/*
 * Reports beside snapshots. Each is made by `kutap report` in a process of its own, one at a time,
 * so that neither its memory nor a crash can cost the recording.
 */
#ifndef CLI_RECORD_REPORTS_H
#define CLI_RECORD_REPORTS_H

#include <limits.h>

#include <kutap/folder.h>

#include "record.h"

#define MAX_WAITING_REPORTS 16

struct reports {
	const char *format; /* NULL if none are wanted */
	const sigset_t *child_mask;
	char program[PATH_MAX];
	char *paths[MAX_WAITING_REPORTS]; /* of the snapshots; the first is being worked on */
	size_t count;
	struct child child;
	int output_fd; /* in memory */
	pid_t recent_pids[2]; /* a firing may be seen after its process has ended */
	int64_t ended_ns; /* of the latest report */
	bool is_cancelled;
	uint64_t written;
	uint64_t failed;
};

/* Checks that reports can be drawn here. Returns an exit status. */
int reports_open(struct reports *reports, const char *format, const sigset_t *child_mask);
/* Returns whether the snapshot is going to get one. */
bool reports_add(struct reports *reports, const char *snapshot_path);

/* The path of the snapshot whose report has been made or has failed, or NULL. It never blocks. */
const char *reports_next_done(struct reports *reports);
/* Puts that report in the folder, and logs the outcome. It blocks on the disk. */
void reports_store(struct reports *reports, struct kutap_folder *folder);
/* Forgets that one, and begins the next. */
void reports_advance(struct reports *reports);
/* Makes all that are left fail. */
void reports_cancel(struct reports *reports);

/* Whether making a report is what fired. */
bool reports_caused(const struct reports *reports, const struct kutap_firing *firing);

#endif
