// SPDX-License-Identifier: MIT
/* A wait that times out and is tried again, with little work between, is one wait. */
#include "analyze/explain/timeline.h"

/* The work between two tries is at most this fraction of the first. */
#define WORK_FRACTION 5
#define MAX_SEGMENTS_BETWEEN 32

static bool did_little_since(const struct kt_task *task, const struct kt_retries *retries)
{
	const struct kt_history *history = &task->history;
	uint64_t first = kt_history_find(history, retries->end_ns);
	int64_t work_ns = 0;

	if (history->end - first > MAX_SEGMENTS_BETWEEN)
		return false;
	for (uint64_t i = first; i < history->end; i++) {
		const struct kt_segment *segment = kt_history_at(history, i);

		if (segment->cause == KUTAP_CAUSE_RUNNING)
			work_ns += segment->end_ns - segment->start_ns;
	}
	return work_ns <= retries->longest_ns / WORK_FRACTION &&
	       task->transfers.end == retries->transfer_count;
}

static bool may_end_wait(const struct kt_timeline *timeline, const struct kt_task *task,
			 const struct kt_segment *sleep)
{
	if (task->is_event_loop && kt_is_poll_sleep(timeline, sleep))
		return false;
	if (sleep->cause == KUTAP_CAUSE_NETWORK)
		return task->transfers.end;
	return kt_segment_waker(sleep) && sleep->cause != KUTAP_CAUSE_STOPPED &&
	       !(sleep->flags & KT_SEGMENT_BY_IRQ_THREAD);
}

static void relabel(struct kt_task *task, struct kt_segment *sleep)
{
	const struct kt_history *history = &task->history;

	sleep->began_ns = task->retries.began_ns;
	for (uint64_t i = MAX(kt_history_find(history, sleep->began_ns), task->flushed);
	     i < history->end; i++) {
		struct kt_segment *segment = kt_history_at(history, i), joined = *sleep;

		if (!(segment->flags & KT_SEGMENT_ASLEEP) || segment->cause != KUTAP_CAUSE_TIMER)
			continue;
		joined.start_ns = segment->start_ns;
		joined.end_ns = segment->end_ns;
		joined.flags |= KT_SEGMENT_RETRIED;
		*segment = joined;
	}
}

void kt_retries_join(struct kt_timeline *timeline, struct kt_task *task, struct kt_segment *sleep)
{
	struct kt_retries *retries = &task->retries;
	bool timed_out = sleep->cause == KUTAP_CAUSE_TIMER &&
			 !(kt_call_traits(timeline, sleep->call_name) & KT_SYSCALL_SLEEP);
	bool follows = retries->call_name && retries->call_name == sleep->call_name &&
		       did_little_since(task, retries);

	/* A waiter may have to take a mutex between two tries. */
	if (follows && !timed_out && !kt_is_same_futex(task->futex, retries->futex))
		return;
	follows &= kt_is_same_futex(task->futex, retries->futex);
	if (follows && !timed_out && may_end_wait(timeline, task, sleep))
		relabel(task, sleep);
	if (!follows) {
		if (!task->slept_in_call || task->unsettled == UINT64_MAX)
			task->unsettled = task->history.end;
		*retries = (struct kt_retries){ .began_ns = sleep->start_ns };
	}
	task->slept_in_call = sleep->call_name;
	retries->call_name = timed_out ? sleep->call_name : NULL;
	retries->end_ns = sleep->end_ns;
	retries->longest_ns = MAX(retries->longest_ns, sleep->end_ns - sleep->start_ns);
	retries->futex = task->futex;
	retries->transfer_count = task->transfers.end;
}
