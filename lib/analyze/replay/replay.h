/* SPDX-License-Identifier: MIT */
/* A replay inside. replay_plan.c turns a trace into steps, and replay_run.c takes them. */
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
 * Work, and then an action. A wait and its wake are planned at one moment of a single pass, so
 * waits form no cycle, whatever the trace lacks.
 */
struct kt_step {
	int64_t work_ns;
	union {
		int64_t sleep_ns;
		struct kt_actor *woken;
	};
	uint32_t action;
	union {
		uint32_t woken_step;
		uint32_t gate; /* of a wait: a futex, opened by the wake */
	};
};

struct kt_actor {
	struct kutap_replay_figures figures;
	struct kutap_replay_times sum;
	struct kt_step *steps;
	size_t step_count;
	size_t step_capacity;

	/* While planning. */
	int64_t planned_ns; /* its steps reach this time in the trace */
	int64_t skipped_ns; /* the planner's, as it was then */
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
	struct kt_actor **actors;
	size_t actor_count;
	size_t actor_capacity;
	struct kutap_replay_figures total;
	struct kutap_replay_times sum;
	int64_t runs;

	/* During a run. The gates are futexes. */
	int64_t start_ns;
	bool cancelled;
	uint32_t start_gate;
	uint32_t done_gate;
	uint32_t exit_gate;
	size_t working;
};

#endif
