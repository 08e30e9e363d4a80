/* SPDX-License-Identifier: MIT */
/*
 * Reproduces how a trace's threads ran, slept and woke each other, with real threads in the calling
 * process. They only spin, sleep and wake each other: no recorded system call is made, and no
 * recorded id is used. They inherit the caller's CPUs, cgroup and policy, and block all signals.
 */
#ifndef KUTAP_REPLAY_H
#define KUTAP_REPLAY_H

#include <kutap/cursor.h>

struct kutap_replay;

struct kutap_replay_options {
	size_t size;
	const struct kutap_selection *selection;
};

/* It never grows. */
struct kutap_replay_times {
	int64_t run_ns; /* from the start until the last work was done */
	int64_t cpu_ns;
	int64_t runqueue_ns; /* -1 if this machine's kernel does not count it */
	int64_t reserved[5];
};

/* Owned by the replay, and brought up to date by each run. */
struct kutap_replay_figures {
	const struct kutap_thread *thread; /* NULL for all together */
	uint64_t wakeups; /* by other replayed threads */
	uint64_t sleeps; /* of a fixed length: every other kind */
	struct kutap_replay_times recorded;
	struct kutap_replay_times latest;
	struct kutap_replay_times mean; /* of all the runs so far */
};

/*
 * Reads the trace and plans the replay. -ENOENT: no selected thread runs. -E2BIG: too many steps.
 * Close it before the trace.
 */
KUTAP_API int kutap_replay_open(struct kutap_trace *trace,
				const struct kutap_replay_options *options,
				struct kutap_replay **replay, struct kutap_error *error);
KUTAP_API void kutap_replay_close(struct kutap_replay *replay);

/* Blocks for one run. -EAGAIN, with nothing run: the machine does not allow so many threads. */
KUTAP_API int kutap_replay_run(struct kutap_replay *replay, struct kutap_error *error);

KUTAP_API const struct kutap_replay_figures *kutap_replay_total(const struct kutap_replay *replay);
/* Those with the most recorded CPU time come first. NULL past the last. */
KUTAP_API const struct kutap_replay_figures *kutap_replay_thread(const struct kutap_replay *replay,
								 size_t index);

#endif
