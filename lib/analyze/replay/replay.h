/* SPDX-License-Identifier: MIT */
/* plan.c turns a trace into steps for worker threads, and run.c runs them. */
#ifndef KT_REPLAY_H
#define KT_REPLAY_H

#include <pthread.h>

#include <kutap/replay.h>

#include "analyze/common.h"

enum kt_action {
	KT_ACTION_NONE,
	KT_ACTION_SLEEP,
	KT_ACTION_WAIT,
	KT_ACTION_WAKE,
};

/*
 * CPU work, and then an action. A wait and its wake are planned together in a single pass, so waits
 * cannot deadlock, whatever the trace lacks.
 */
struct kt_step {
	int64_t work_ns;
	union {
		int64_t sleep_ns;
		struct kt_worker *woken;
	};
	uint32_t action;
	union {
		uint32_t woken_step;
		uint32_t latch; /* of a wait: opened by the wake */
	};
};

/* Replays one recorded thread. */
struct kt_worker {
	struct kutap_replay_figures figures;
	struct kutap_replay_times sum;
	struct kt_step *steps;
	size_t step_count;
	size_t step_capacity;

	/* While planning. */
	int64_t planned_ns; /* its steps reach this time in the trace */
	int64_t skipped_ns; /* the planner's skipped_ns at planned_ns */
	int64_t work_ns; /* since its last step */
	bool awake;

	/* During a run. */
	struct kutap_replay *replay;
	pthread_t handle;
	long tid;
	int64_t waited_before_ns;
};

struct kutap_replay {
	struct kutap_trace *trace;
	struct kt_worker **workers;
	size_t worker_count;
	size_t worker_capacity;
	struct kutap_replay_figures total;
	struct kutap_replay_times sum;
	int64_t runs;

	/* During a run. A latch is a futex that is opened once. */
	int64_t start_ns;
	bool cancelled;
	uint32_t start_latch;
	uint32_t done_latch;
	uint32_t exit_latch;
	size_t working;
};

#endif
