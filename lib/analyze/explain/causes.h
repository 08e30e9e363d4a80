/* SPDX-License-Identifier: MIT */
/*
 * The causes of every request: one attribution pass, whose targets last only as long as a callback.
 *
 * causes.c runs the pass. At its alarms, due_requests.c follows the requests and intervals that
 * have just ended, and periods.c sums up threads, CPUs and the requests that are still open.
 * shares.c gives each to the caller.
 */
#ifndef KT_CAUSES_H
#define KT_CAUSES_H

#include <kutap/causes.h>

#include "analyze/explain/explanation.h"

/* Items that wait for a time, in the order in which they came. */
struct kt_due_queue {
	struct kt_history items;
	size_t item_bytes;
};

struct kutap_causes {
	struct kt_attribution pass; /* first, so that the pointers convert */
	struct kutap_explanation *explanation; /* it selects everything, and has no targets */
	struct kutap_causes_options options;
	struct kt_selection selection;
	bool is_live;
	int result; /* that ended the reading for good */
	int64_t next_update_ns; /* of a live trace's cgroups */

	struct kt_due_queue ended; /* requests and intervals, until the histories reach their end */
	struct kt_due_queue replies; /* until their connection has been silent for a moment */
	struct kt_due_queue silences; /* likewise, until a live request is taken to be over */
	size_t free_queue_bytes;
	size_t early_bytes;
	struct kt_connection *stand_in; /* for a connection that there is no room for */

	int64_t period_from_ns; /* KT_NEVER until a live trace has begun */
	int64_t period_to_ns;
	int64_t threads_from_ns; /* the first period's start */
	int64_t next_sweep_ns;
	uint64_t lost_events; /* these two as of the period's start */
	struct kt_cpu_times *cpu_times;
	struct kt_watched_thread *watched;
	size_t watched_count;
	size_t watched_capacity;
	struct kt_budget thread_budget;

	struct kt_output outline;
	struct kt_output words;
	struct kt_output stall;
};

static inline bool kt_causes_wants(const struct kutap_causes *causes,
				   enum kutap_breakdown_kind kind)
{
	return causes->options.kinds & KUTAP_BIT(kind);
}

/* What a public breakdown really is. */
struct kt_item {
	struct kutap_breakdown public;
	struct kutap_causes *causes;
	struct kt_target target;
	struct kt_slow_request slow;
	struct kutap_request request;
	struct kt_request_text text;
	int64_t held_ns; /* once given: the time of its shares that are not parked */
};

/* shares.c. Failures in this file and the next two go to causes->result. */
void kt_item_init(struct kutap_causes *causes, struct kt_item *item, enum kutap_breakdown_kind kind,
		  const struct kt_target *target);
bool kt_item_init_request(struct kutap_causes *causes, struct kt_item *item,
			  enum kutap_breakdown_kind kind, const struct kt_request *request);
/* Fills its target's breakdown, unless the caller does without. */
void kt_item_follow(struct kt_item *item);
/* Calls the caller, and frees the breakdown. */
void kt_item_give(struct kt_item *item);

/* due_requests.c. The first three are the timeline's callbacks. */
int kt_due_add_request(const struct kt_request *request, void *causes);
int kt_due_add_interval(const struct kt_interval *interval, void *causes);
void kt_due_add_transfer(struct kt_timeline *timeline, struct kt_connection *connection,
			 const struct kt_transfer *transfer);
void kt_due_init(struct kutap_causes *causes);
/* Deals with all that is due by then. */
void kt_due_run(struct kutap_causes *causes, int64_t now_ns);
/* When more will be; INT64_MAX if nothing waits. */
int64_t kt_due_next_ns(const struct kutap_causes *causes);
void kt_due_free(struct kutap_causes *causes);

/* periods.c. The first is the timeline's callback. */
void kt_periods_watch(struct kt_timeline *timeline, struct kt_task *task);
void kt_periods_begin(struct kutap_causes *causes, int64_t now_ns);
/* Returns the caller's wish to pause, or 0. */
int kt_periods_run(struct kutap_causes *causes, int64_t now_ns, bool is_last);
int64_t kt_periods_next_ns(const struct kutap_causes *causes);
void kt_periods_free(struct kutap_causes *causes);

#endif
