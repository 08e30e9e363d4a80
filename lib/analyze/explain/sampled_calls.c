// SPDX-License-Identifier: MIT
/*
 * In a trace without system calls, only the samples of a running thread say that it is in one.
 * Where several in a row find it in the same call, the time between them is taken to be in that.
 */
#include "analyze/explain/timeline.h"

/* Two may be chance, in a thread that makes many short calls. */
#define MIN_SAMPLES 3
#define MAX_SEGMENTS_BETWEEN 256

/* Whether, since it was last seen in the call, the task has shown no sign of leaving that. */
static bool has_stayed(const struct kt_task *task, int64_t period_ns)
{
	const struct kt_history *history = &task->history;
	uint64_t first = kt_history_find(history, task->sampled_call.last_ns);
	int64_t on_cpu_ns = 0;

	if (history->end - first > MAX_SEGMENTS_BETWEEN ||
	    task->sampled_call.transfer_count != task->transfers.end)
		return false;
	for (uint64_t i = first; i < history->end; i++) {
		const struct kt_segment *segment = kt_history_at(history, i);

		if (segment->flags & KT_SEGMENT_ASLEEP || segment->cause == KUTAP_CAUSE_LOST ||
		    (segment->cause == KUTAP_CAUSE_CPU_WAIT && !segment->call_name))
			return false;
		if (segment->cause == KUTAP_CAUSE_RUNNING)
			on_cpu_ns += segment->end_ns - segment->start_ns;
	}
	/* A sample in user code has no CALL. Samples are at most one and a half periods apart. */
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
	/* The others are at switches and wakeups. Those may go on with a run, but prove none. */
	bool is_sample = kt_cpu_is_in(kt_pass_cpu(&timeline->pass, event->cpu), KT_LEVEL_IRQ);
	struct kt_sampled_call *call = &task->sampled_call;
	int64_t from_ns;

	if (!info || (!is_sample && !call->count))
		return;
	if (!is_sample)
		kt_timeline_sync_cpu(timeline, event->cpu, event->time_ns);
	if (call->name != event->name || !call->count || !has_stayed(task, info->sample_period_ns))
		*call = (struct kt_sampled_call){ .name = event->name,
						  .first_ns = event->time_ns,
						  .transfer_count = task->transfers.end };
	from_ns = call->count < MIN_SAMPLES ? call->first_ns : call->last_ns;
	call->last_ns = event->time_ns;
	call->count += is_sample;
	if (call->count >= MIN_SAMPLES)
		relabel(task, from_ns);
}
