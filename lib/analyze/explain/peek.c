// SPDX-License-Identifier: MIT
/* A wait has no segment until it ends. A walk that cannot wait for that gets one for a moment. */
#include "analyze/explain/timeline.h"

void kt_timeline_peek(struct kt_timeline *timeline, const struct kutap_thread *thread)
{
	struct kt_task *task = kt_timeline_task(timeline, thread);

	if (!timeline->peek_ns || task->end_ns >= timeline->peek_ns || task->first_sleep ||
	    task->is_peeked)
		return;
	if (!kt_reserve(timeline->peeked, timeline->peeked_capacity, timeline->peeked_count + 1)) {
		timeline->out_of_memory = true;
		return;
	}
	if (timeline->cpu_wait.thread)
		kt_timeline_end_cpu_wait(timeline, KUTAP_NO_CPU);
	timeline->peeked[timeline->peeked_count++] = *task;
	task->is_peeked = true;
	task->maybe_lock = NULL;
	/* Keeps the segments before it as they are. */
	task->flushed = task->history.end;
	kt_pass_peek_wait(&timeline->pass, task->thread, timeline->peek_ns);
	if (timeline->cpu_wait.thread)
		kt_timeline_end_cpu_wait(timeline, KUTAP_NO_CPU);
}

void kt_timeline_undo_peeks(struct kt_timeline *timeline)
{
	while (timeline->peeked_count) {
		const struct kt_task *saved = &timeline->peeked[--timeline->peeked_count];
		struct kt_task *task = kt_timeline_task(timeline, saved->thread);
		struct kt_history history = task->history;

		history.end = saved->history.end;
		history.first = MIN(history.first, history.end);
		free(task->maybe_lock);
		*task = *saved;
		task->history = history;
	}
}
