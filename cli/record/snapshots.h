/* SPDX-License-Identifier: MIT */
/* Takes snapshots, when asked and when triggers have fired. */
#ifndef CLI_RECORD_SNAPSHOTS_H
#define CLI_RECORD_SNAPSHOTS_H

#include "folder.h"
#include "record.h"

#define MAX_WAITING_FIRINGS 16 /* one for each trigger */
#define MAX_PROGRAMS 16

/* Its snapshot waits for the aftermath. */
struct waiting_firing {
	struct kutap_firing firing;
	char thread_name[80];
	int64_t due_ns;
};

struct snapshots {
	const struct plan *plan;
	struct kutap_recorder *recorder;
	const sigset_t *child_mask;
	struct folder folder;
	struct waiting_firing waiting[MAX_WAITING_FIRINGS];
	size_t waiting_count;
	struct child programs[MAX_PROGRAMS];

	uint64_t written;
	uint64_t failed;
	uint64_t firings;
	uint64_t merged_firings; /* that came while the same trigger's snapshot was waiting */
	char last_path[PATH_MAX]; /* these three are of the last that was written */
	struct kutap_snapshot_result last_result;
	int64_t last_unix_s;
	struct kutap_error last_error;
};

/* Checks the folder and the program, before there is a recorder. Returns an exit status. */
int snapshots_open(struct snapshots *snapshots, const struct plan *plan,
		   const sigset_t *child_mask);
void snapshots_attach(struct snapshots *snapshots, struct kutap_recorder *recorder);

/* Says what happened, and returns whether there is now a whole file. The firing may be NULL. */
bool snapshots_take(struct snapshots *snapshots, const struct kutap_firing *firing);

/* Collects firings, and takes the snapshots that are due by then. Returns when the next is. */
int64_t snapshots_catch_up(struct snapshots *snapshots, int64_t now_ns);

/* Notes which --on-snapshot programs have ended, with `wait` after giving them a few seconds. */
void snapshots_reap(struct snapshots *snapshots, bool wait);

#endif
