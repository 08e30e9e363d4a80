// SPDX-License-Identifier: MIT
/*
 * In a trace without system calls, only the samples of a running thread say that it is in one.
 * Where several in a row find it in the same call, the time between them is taken to be in that.
 */
#include "analyze/explain/timeline.h"

/* Two may be chance, in a thread that makes many short calls. */
#define MIN_SAMPLES 3
#define MAX_SEGMENTS_BETWEEN 256

/* Whether the task has neither slept since then, nor run for long enough to be sampled unseen. */
static bool is_next_sample(const struct kt_task *task, int64_t since_ns, int64_t period_ns)
{
	const struct kt_history *history = &task->history;
	uint64_t first = kt_history_find(history, since_ns);
	int64_t on_cpu_ns = 0;

	if (history->end - first > MAX_SEGMENTS_BETWEEN)
		return false;
	for (uint64_t i = first; i < history->end; i++) {
		const struct kt_segment *segment = kt_history_at(history, i);

		if (segment->flags & KT_SEGMENT_ASLEEP || segment->cause == KUTAP_CAUSE_LOST)
			return false;
		if (segment->cause == KUTAP_CAUSE_RUNNING)
			on_cpu_ns += segment->end_ns - segment->start_ns;
	}
	/* Samples are between a half and one and a half periods apart. */
	return on_cpu_ns <= period_ns + period_ns / 2;
}

static void relabel(struct kt_task *task, int64_t from_ns)
{
	const struct kt_sampled_call *call = &task->sampled_call;
	const struct kt_history *history = &task->history;

	for (uint64_t i = MAX(kt_history_find(history, from_ns), task->flushed); i < history->end;
	     i++) {
		struct kt_segment *segment = kt_history_at(history, i);

		if (segment->cause != KUTAP_CAUSE_RUNNING || segment->start_ns < from_ns)
			continue;
		segment->name = call->name;
		segment->began_ns = call->first_ns;
		segment->flags |= KT_SEGMENT_INFERRED;
	}
}

void kt_sampled_call_add(struct kt_timeline *timeline, struct kt_task *task,
			 const struct kutap_event *event)
{
	const struct kutap_stack_info *info = kutap_trace_stack_info(timeline->trace);
	struct kt_sampled_call *call = &task->sampled_call;
	int64_t from_ns = call->last_ns;

	/* The others are at switches and wakeups, which say nothing of the time between. */
	if (!info || !kt_cpu_is_in(kt_pass_cpu(&timeline->pass, event->cpu), KT_LEVEL_IRQ))
		return;
	if (call->name != event->name || call->transfer_count != task->transfers.end ||
	    !is_next_sample(task, call->last_ns, info->sample_period_ns))
		*call = (struct kt_sampled_call){ .name = event->name,
						  .first_ns = event->time_ns,
						  .transfer_count = task->transfers.end };
	call->last_ns = event->time_ns;
	if (++call->count >= MIN_SAMPLES)
		relabel(task, call->count == MIN_SAMPLES ? call->first_ns : from_ns);
}
