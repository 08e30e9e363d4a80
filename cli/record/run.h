/* SPDX-License-Identifier: MIT */
/* One run of `kutap record`, for the files that drive it and report on it. */
#ifndef CLI_RECORD_RUN_H
#define CLI_RECORD_RUN_H

#include "../output.h"
#include "control.h"
#include "record.h"
#include "service.h"
#include "snapshots.h"

struct run {
	const struct plan *plan;
	struct kutap_recorder *recorder;
	struct output output; /* of a stream */
	struct snapshots snapshots;
	struct latency latency;
	struct control control;
	struct service service;
	struct child child;
	sigset_t old_mask;
	int signal_fd;
	int signal_for_child; /* to pass on once the file is whole, or 0 */
	bool has_started;
	bool has_ended;
	struct kutap_error failure; /* of dispatching */

	/* On the monotonic clock, or NEVER. */
	int64_t enable_at_ns;
	int64_t end_at_ns;
	int64_t metrics_at_ns;

	char metrics_path[PATH_MAX]; /* absolute */
	bool metrics_folder_is_missing;
	uint64_t attempts_in_metrics; /* snapshots written or failed, as last exported */
	int64_t rate_limit_end_ns; /* of the warnings about unknown commands */
	unsigned int unknown_warnings;
};

/* requests.c. These print what fails. */
bool enable(struct run *run);
/* Gives a recording that was never enabled a start, so that it makes a trace of no length. */
bool ensure_start(struct run *run);
bool take_snapshot(struct run *run);
/* Handles one command. Returns whether it is 'stop', which the caller does and acknowledges. */
bool handle_control(struct run *run);
void answer_request(struct run *run, const char *request, struct answer *answer);

/* pipe.c. Opens the plan's output; a pipe or socket becomes nonblocking. Returns an exit status. */
int pipe_open_output(struct output *output, const struct plan *plan);
/* Like kutap_recorder_finish(), but a signal that comes meanwhile ends the wait for the reader. */
int pipe_finish(struct kutap_recorder *recorder, int fd, struct kutap_error *error);

/* summary.c. These return an exit status. */
int summarize(const struct run *run);
int check_metrics_path(struct run *run);
int write_metrics(struct run *run);

#endif
