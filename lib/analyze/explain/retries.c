// SPDX-License-Identifier: MIT
/* A wait that times out and is tried again, with little work between, is one wait. */
#include "analyze/explain/timeline.h"

/* The work between tries is at most this fraction of their sleep. */
#define WORK_FRACTION 5
#define MIN_SHARED_RETRIES 3
#define MAX_SEGMENTS_BETWEEN 32

/*
 * The thread's work since its last try, or -1 if that was too much. One gap may be as long as a
 * try, since a page fault or a stolen CPU can stretch any.
 */
static int64_t little_work_since(const struct kt_task *task, const struct kt_retries *retries)
{
	const struct kt_history *history = &task->history;
	uint64_t first = kt_history_find(history, retries->end_ns);
	int64_t work_ns = 0;

	if (history->end - first > MAX_SEGMENTS_BETWEEN ||
	    task->transfers.end != retries->transfer_count)
		return -1;
	for (uint64_t i = first; i < history->end; i++) {
		const struct kt_segment *segment = kt_history_at(history, i);

		if (segment->cause == KUTAP_CAUSE_RUNNING)
			work_ns += segment->end_ns - segment->start_ns;
	}
	if (work_ns > retries->longest_ns ||
	    retries->work_ns + work_ns > retries->slept_ns / WORK_FRACTION)
		return -1;
	return work_ns;
}

static bool may_end_wait(const struct kt_timeline *timeline, const struct kt_task *task,
			 const struct kt_segment *sleep)
{
	if (task->is_event_loop && kt_is_poll_sleep(timeline, sleep))
		return false;
	if (sleep->cause == KUTAP_CAUSE_NETWORK || sleep->flags & KT_SEGMENT_UNFINISHED)
		return task->transfers.end;
	return kt_segment_waker(sleep) && sleep->cause != KUTAP_CAUSE_STOPPED &&
	       !(sleep->flags & KT_SEGMENT_BY_IRQ_THREAD);
}

/* The waker's own sleep on the same futex, shortly before it passed that on; or NULL. */
static const struct kt_segment *handoff_behind(const struct kt_timeline *timeline,
					       const struct kt_segment *sleep)
{
	const struct kt_task *waker =
		sleep->other ? kt_timeline_task(timeline, sleep->other) : NULL;
	uint64_t end = waker ? kt_history_end_before(&waker->history, sleep->end_ns) : 0;

	for (uint64_t i = end; waker && i > waker->history.first && end - i < MAX_SEGMENTS_BETWEEN;
	     i--) {
		const struct kt_segment *at = kt_history_at(&waker->history, i - 1);

		if (at->end_ns < sleep->end_ns && kt_is_handoff(sleep, at))
			return at;
	}
	return NULL;
}

/* Each timeout gets the last waker or, if that was still waiting too, whom it got the lock from. */
static void relabel(const struct kt_timeline *timeline, struct kt_task *task,
		    struct kt_segment *sleep)
{
	const struct kt_history *history = &task->history;
	const struct kt_segment *handoff = handoff_behind(timeline, sleep);
	uint64_t first = MAX(kt_history_find(history, task->retries.began_ns), task->flushed);
	struct kt_segment joined;

	sleep->began_ns = task->retries.began_ns;
	joined = *sleep;
	joined.flags |= KT_SEGMENT_RETRIED;
	for (uint64_t i = history->end; i > first; i--) {
		struct kt_segment *segment = kt_history_at(history, i - 1);

		if (!(segment->flags & KT_SEGMENT_ASLEEP) || segment->cause != KUTAP_CAUSE_TIMER)
			continue;
		for (; handoff && handoff->end_ns >= segment->end_ns &&
		       handoff->other->index != task->thread->index;
		     handoff = handoff_behind(timeline, handoff))
			joined.other = handoff->other;
		joined.start_ns = segment->start_ns;
		joined.end_ns = segment->end_ns;
		*segment = joined;
	}
}

/* Whether `other`, of the task's process, had timed out on a futex again and again until lately. */
static bool was_retrying(const struct kt_task *other, const struct kt_task *task, int64_t now_ns)
{
	const struct kt_retries *retries = &other->retries;

	return other->thread->pid == task->thread->pid && retries->call_name &&
	       retries->count >= MIN_SHARED_RETRIES &&
	       now_ns - retries->end_ns <= WORK_FRACTION * retries->longest_ns;
}

/*
 * A waiter that is between two tries takes a lock as it is released, and no wakeup shows that. It
 * is known once the waiter passes the lock on. Who released it is known only if that thread ran
 * through all the tries and then slept until the waiter woke it, as in a forced handoff.
 */
static void settle_waker(const struct kt_timeline *timeline, const struct kt_task *task,
			 const struct kt_segment *sleep)
{
	struct kt_task *waker = kt_timeline_task(timeline, sleep->other);
	struct kt_segment unwoken = *sleep;
	struct kt_retries *retries;

	if (!waker || waker == task || !was_retrying(waker, task, sleep->end_ns))
		return;
	retries = &waker->retries;
	if (kt_is_same_futex(retries->futex, sleep->futex)) {
		unwoken.other = retries->releaser;
		unwoken.end_ns = retries->end_ns;
		relabel(timeline, waker, &unwoken);
		retries->count = 0;
	} else if (!retries->releaser && sleep->start_ns >= retries->end_ns &&
		   task->retries.end_ns <= retries->began_ns) {
		retries->releaser = task->thread;
	}
}

/*
 * A release wakes one waiter. The others may then find the lock free as they time out, and never be
 * woken, though they waited for the same thread.
 */
static void share_wakeup(const struct kt_timeline *timeline, const struct kt_task *task,
			 const struct kt_segment *sleep)
{
	for (size_t i = 0; i < MIN(timeline->retrier_count, KT_MAX_RETRIERS); i++) {
		struct kt_task *other = timeline->retriers[i];
		struct kt_retries *retries = &other->retries;
		struct kt_segment copy = *sleep;

		if (other == task || other->thread->index == sleep->other->index ||
		    !was_retrying(other, task, sleep->end_ns) ||
		    !kt_is_same_futex(retries->futex, sleep->futex))
			continue;
		relabel(timeline, other, &copy);
		retries->count = 0;
	}
}

void kt_retries_join(struct kt_timeline *timeline, struct kt_task *task, struct kt_segment *sleep)
{
	struct kt_retries *retries = &task->retries;
	bool timed_out = sleep->cause == KUTAP_CAUSE_TIMER &&
			 !(kt_call_traits(timeline, sleep->call_name) & KT_SYSCALL_SLEEP);
	bool is_same_call = retries->call_name && retries->call_name == sleep->call_name;
	int64_t work_ns = is_same_call ? little_work_since(task, retries) : -1;
	bool follows = work_ns >= 0;

	if (sleep->futex && kt_segment_waker(sleep))
		settle_waker(timeline, task, sleep);
	/* A waiter may have to take a mutex between two tries. */
	if (follows && !timed_out && !kt_is_same_futex(task->futex, retries->futex))
		return;
	follows &= kt_is_same_futex(task->futex, retries->futex);
	if (follows && !timed_out && may_end_wait(timeline, task, sleep))
		relabel(timeline, task, sleep);
	if (sleep->futex && kt_segment_waker(sleep))
		share_wakeup(timeline, task, sleep);
	/* A long preemption between two tries settles the earlier ones, but not those to come. */
	if (task->unsettled == UINT64_MAX || (!follows && !task->slept_in_call))
		task->unsettled = task->history.end;
	if (!follows)
		*retries = (struct kt_retries){ .began_ns = sleep->start_ns };
	task->slept_in_call = sleep->call_name && !timeline->trace->is_undivided;
	retries->call_name = timed_out ? sleep->call_name : NULL;
	if (timed_out && task->futex && ++retries->count == MIN_SHARED_RETRIES)
		timeline->retriers[timeline->retrier_count++ % KT_MAX_RETRIERS] = task;
	retries->end_ns = sleep->end_ns;
	retries->longest_ns = MAX(retries->longest_ns, sleep->end_ns - sleep->start_ns);
	retries->slept_ns += sleep->end_ns - sleep->start_ns;
	retries->work_ns += follows ? work_ns : 0;
	retries->futex = task->futex;
	retries->releaser = NULL;
	retries->transfer_count = task->transfers.end;
}
