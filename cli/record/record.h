/* SPDX-License-Identifier: MIT */
/* The parts of `kutap record`. Calls that return an int return an exit status. */
#ifndef CLI_RECORD_H
#define CLI_RECORD_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#include <kutap/recorder.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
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
	const char *control; /* these three may be NULL */
	const char *metrics_path;
	const char *on_snapshot;
	int64_t after_ns;
	uint64_t max_snapshots;
	gid_t group;
};

static inline bool is_flight_recorder(const struct plan *plan)
{
	return plan->options.flags & KUTAP_RECORDER_SNAPSHOTS;
}

int run_recording(const struct plan *plan);
int64_t monotonic_ns(void);

/* Opens a recorder, having loaded the module if it is installed but not loaded. */
int open_recorder(const struct kutap_recorder_options *options, struct kutap_recorder **recorder);

/* The pattern may be NULL. */
int list_tracepoints(const char *pattern, bool json);

struct command_option;
struct arguments;

/*
 * Passes each setting to `take` as that option. Ends the program on misuse. The values last
 * until the next call.
 */
void read_config(const char *path, const struct command_option *options,
		 void (*take)(void *context, int key, const struct arguments *arguments),
		 void *context);

struct child {
	pid_t pid; /* 0 once it has been reaped */
	int status; /* as a shell would give it */
};

/* For option_choice(): the values of --source, and NULL past the last. */
const char *recording_source_name(uint32_t source);

/* Whether child_start() would find a program of this name. */
bool is_runnable(const char *program);
/* With `redirect_stdout`, its standard output goes to standard error. */
int child_start(struct child *child, char **command, const sigset_t *signal_mask,
		bool redirect_stdout);
/* Returns whether it has ended. */
bool child_reap(struct child *child);
/* Sends the signal unless that is 0, and waits a few seconds for it to end. */
void child_end(struct child *child, int signal);

#endif
