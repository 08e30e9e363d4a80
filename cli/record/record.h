/* SPDX-License-Identifier: MIT */
/* The parts of `kutap record`. Calls that return an int return an exit status. */
#ifndef CLI_RECORD_H
#define CLI_RECORD_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#include <kutap/recorder.h>

struct plan {
	struct kutap_recorder_options options;
	const char *path;
	int64_t duration_ns; /* 0 for no limit */
	uint64_t max_bytes;
	char **command; /* or NULL */
	bool json;
};

int run_recording(const struct plan *plan);

/* Opens a recorder, having loaded the module if it is installed but not loaded. */
int open_recorder(const struct kutap_recorder_options *options, struct kutap_recorder **recorder);

/* The pattern may be NULL. */
int list_tracepoints(const char *pattern, bool json);

struct child {
	pid_t pid; /* 0 once it has been reaped */
	int status; /* as a shell would give it */
};

/* With `output_is_taken`, its standard output goes to standard error. */
int child_start(struct child *child, char **command, const sigset_t *signal_mask,
		bool output_is_taken);
/* Returns whether it has ended. */
bool child_reap(struct child *child);
/* Sends the signal unless that is 0, and waits a few seconds for it to end. */
void child_end(struct child *child, int signal);

#endif
