/* SPDX-License-Identifier: MIT */
/*
 * Takes snapshots, when asked and when triggers have fired. Each is captured before the disk is
 * touched, and written by a worker while the main thread goes on watching the triggers.
 */
#ifndef CLI_RECORD_SNAPSHOTS_H
#define CLI_RECORD_SNAPSHOTS_H

#include <kutap/folder.h>

#include "firing_log.h"
#include "latency.h"
#include "record.h"
#include "reports.h"

#define MAX_WAITING_FIRINGS 16 /* one for each trigger */
#define MAX_PROGRAMS 16

struct capture {
	struct kutap_snapshot *snapshot;
	struct kutap_error error; /* why there is none, if that has been tried */
};

/* Its snapshot waits for the stall to end, for --after to pass, or for the worker. */
struct waiting_firing {
	struct kutap_firing firing;
	char thread_name[FIRING_THREAD_BYTES];
	int64_t due_ns;
	int64_t end_deadline_ns; /* until when the stall's end is waited for; 0 if it is not */
	struct capture capture;
};

struct snapshots {
	const struct plan *plan;
	struct kutap_recorder *recorder;
	const sigset_t *child_mask;
	struct kutap_folder_options folder_options;
	struct kutap_folder *folder; /* a stream opens it only when a snapshot is asked for */
	struct waiting_firing waiting[MAX_WAITING_FIRINGS];
	size_t waiting_count;
	struct firing_log log;
	bool reports_stall_ends;
	bool is_ending; /* no more firings are taken */
	struct child programs[MAX_PROGRAMS];
	struct reports reports;
	struct latency *latency; /* is kept up to date while a job runs */

	uint64_t written;
	uint64_t failed;
	uint64_t firings;
	uint64_t merged_firings; /* that came while the same trigger's snapshot was waiting */
	struct kutap_snapshot_result last_result; /* these two are of the last that was written */
	int64_t last_unix_s;
	struct kutap_error last_error;
};

/* Checks the folder and the program, before there is a recorder. Returns an exit status. */
int snapshots_open(struct snapshots *snapshots, const struct plan *plan,
		   const sigset_t *child_mask);
void snapshots_attach(struct snapshots *snapshots, struct kutap_recorder *recorder,
		      struct latency *latency);

/* Takes one that was asked for, and logs the outcome. Returns whether it was written. */
bool snapshots_take(struct snapshots *snapshots);

/*
 * Collects firings, and takes the snapshots that are due by then; with NEVER, for the last time.
 * Returns when to call it next.
 */
int64_t snapshots_write_due(struct snapshots *snapshots, int64_t now_ns);

/* Runs a job that may hang on a disk, capturing stalls meanwhile. It must not use the recorder. */
void snapshots_run_job(struct snapshots *snapshots, void (*job)(void *context), void *context);

/* If the report that was being made is done, stores it, and begins the next. */
void snapshots_finish_report(struct snapshots *snapshots);

/* Notes which --on-snapshot programs have ended, with `wait` after giving them a few seconds. */
void snapshots_reap(struct snapshots *snapshots, bool wait);

#endif
