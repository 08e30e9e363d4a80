/* SPDX-License-Identifier: MIT */
/* The parts of `kutap record`. Calls that return an int return an exit status. */
#ifndef CLI_RECORD_H
#define CLI_RECORD_H

#include <poll.h>
#include <signal.h>
#include <sys/types.h>

#include <kutap/recorder.h>

#include "../command.h"

#define NEVER INT64_MAX
#define NO_GROUP ((gid_t)-1)

#define DEFAULT_MAX_BYTES (UINT64_C(4) << 30)

/* The options of one run. */
struct plan {
	struct kutap_recorder_options options;
	const char *path;
	int64_t duration_ns; /* 0 for no limit */
	int64_t delay_ns; /* may be NEVER */
	uint64_t max_bytes;
	bool has_max_bytes; /* --max-size was given */
	char **command; /* or NULL */
	bool json;
	bool lists_hooks;
	bool lists_tracepoints;
	const char *config_path; /* these five may be NULL */
	const char *control;
	const char *metrics_path;
	const char *on_snapshot;
	const char *report_format;
	int64_t after_ns;
	uint64_t max_snapshots;
	bool has_latency_metrics;
	uint64_t max_series;
	gid_t group;
};

static inline bool is_flight_recorder(const struct plan *plan)
{
	return plan->options.flags & KUTAP_RECORDER_SNAPSHOTS;
}

int run_recording(const struct plan *plan);
/* Like poll(), until that time on the monotonic clock, which may be NEVER. */
int poll_until(struct pollfd *watched, size_t count, int64_t time_ns);

/* Opens a recorder, having loaded the module if it is installed but not loaded. */
int open_recorder(const struct kutap_recorder_options *options, struct kutap_recorder **recorder);

/* Likewise, but with smaller rings than the default if other recordings leave too little room. */
int open_recorder_to_fit(const struct kutap_recorder_options *options,
			 struct kutap_recorder **recorder);

/* Reads the value of --source. */
uint32_t option_source(const struct arguments *arguments);

typedef void take_option_fn(struct plan *plan, int key, const struct arguments *arguments);

/* Passes on each setting as that option. Ends the program on misuse. Call it only once. */
void read_config(struct plan *plan, const struct command_option *options, take_option_fn *take);

struct child {
	pid_t pid; /* 0 once it has been reaped */
	int status; /* as a shell would give it */
};

/* Whether child_start() would find a program of this name. */
bool is_runnable(const char *program);
/* Its standard output goes to stdout_fd. */
int child_start(struct child *child, char **command, const sigset_t *signal_mask, int stdout_fd);
/* Returns whether it has ended. */
bool child_reap(struct child *child);
/* Sends the signal unless that is 0, and waits a few seconds for it to end. */
void child_end(struct child *child, int signal);

#endif
