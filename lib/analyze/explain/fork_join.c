// SPDX-License-Identifier: MIT
/*
 * A thread that wakes several of its process, and then sleeps until one of them wakes it, waits for
 * them all, though only the last to finish is its waker. Parallel garbage collectors work so.
 */
#include "analyze/explain/explanation.h"

#define MAX_SEGMENTS 64

/* Goes back to the sleeper's previous sleep, or as far as is searched. */
static void find_start(struct kt_join *join, const struct kt_history *history)
{
	uint64_t end = kt_history_end_before(history, join->to_ns);

	join->from_ns = join->to_ns;
	for (uint64_t i = end; i > history->first && end - i < MAX_SEGMENTS; i--) {
		const struct kt_segment *segment = kt_history_at(history, i - 1);

		if (segment->flags & KT_SEGMENT_ASLEEP) {
			if (join->futex && kt_is_same_futex(segment->futex, join->futex))
				join->last_finisher = kt_segment_waker(segment);
			return;
		}
		join->from_ns = segment->start_ns;
	}
}

bool kt_join_has(const struct kt_timeline *timeline, const struct kt_join *join,
		 const struct kutap_thread *thread)
{
	const struct kt_task *task = join->sleeper && thread && thread->pid == join->sleeper->pid
					     ? kt_timeline_task(timeline, thread)
					     : NULL;
	uint64_t first = task ? kt_history_find(&task->history, join->from_ns) : 0;

	for (uint64_t i = first; task && i < MIN(task->history.end, first + MAX_SEGMENTS); i++) {
		const struct kt_segment *segment = kt_history_at(&task->history, i);
		const struct kutap_thread *waker = kt_segment_waker(segment);

		/* The last to finish the job before may take up this one without sleeping. */
		if (segment->end_ns > join->to_ns)
			return join->last_finisher && join->last_finisher->index == thread->index &&
			       !(segment->flags & KT_SEGMENT_ASLEEP);
		/* Those that it let have a lock, which it now wants back, share no job. */
		if (waker && waker->index == join->sleeper->index)
			return !join->futex || !kt_is_same_futex(segment->futex, join->futex);
	}
	return false;
}

struct kt_join kt_join_find(const struct kt_timeline *timeline, const struct kutap_thread *sleeper,
			    const struct kt_segment *sleep, const struct kutap_thread *waker)
{
	const struct kt_task *task =
		sleeper && sleeper->pid == waker->pid ? kt_timeline_task(timeline, sleeper) : NULL;
	struct kt_join join = { sleeper, .to_ns = sleep->began_ns, .futex = sleep->futex };

	/* An event loop hands out separate jobs. */
	if (!task || kt_is_poll_sleep(timeline, sleep))
		return (struct kt_join){ 0 };
	find_start(&join, &task->history);
	return kt_join_has(timeline, &join, waker) ? join : (struct kt_join){ 0 };
}
