// SPDX-License-Identifier: MIT
/*
 * Sleeps that cross an end of the trace. One that began before the trace lacks its call, and one
 * that outlasts it lacks its waker. Each should get the cause that it would have if it were whole.
 */
#include <stdlib.h>

#include "analyze/explain/timeline.h"

/* A thread's first sleep, deferred until the thread runs and shows which call it slept in. */
struct kt_first_sleep {
	struct kt_segment segment;
	struct kt_sleep facts;
	uint32_t futex_argument; /* the waker's, or KT_NO_ARGUMENT */
	struct kutap_span cpu_wait; /* the one after the sleep; valid if its thread is set */
	uint32_t cpu;
};

static uint32_t woken_futex(const struct kt_timeline *timeline, const struct kutap_span *span)
{
	const struct kt_cpu *cpu = kt_pass_cpu(&timeline->pass, span->waker_cpu);

	if (!cpu || !(kt_call_traits(timeline, span->waker_name) & KT_SYSCALL_FUTEX))
		return KT_NO_ARGUMENT;
	return cpu->stack.frames[KT_LEVEL_SYSCALL].arg;
}

bool kt_first_sleep_defer(struct kt_timeline *timeline, struct kt_task *task,
			  const struct kutap_span *span, const struct kt_segment *sleep)
{
	/* The recorder's thread list gives the call, but not the futex. */
	bool lacks_call = task->start_unseen
				  ? task->prev_state == KUTAP_STATE_SLEEPING
				  : task->prev_state == KUTAP_STATE_UNKNOWN && !span->call_name;

	/* Without system calls, the thread's first span will show nothing. */
	if (timeline->trace->is_undivided)
		return false;
	if (task->end_ns != KT_NEVER || !lacks_call || span->waker_cpu >= timeline->cpu_count ||
	    sleep->cause == KUTAP_CAUSE_STOPPED || task->thread->flags & KUTAP_THREAD_KERNEL)
		return false;
	task->first_sleep = malloc(sizeof(*task->first_sleep));
	if (!task->first_sleep) {
		timeline->out_of_memory = true;
		return false;
	}
	*task->first_sleep = (struct kt_first_sleep){
		.segment = *sleep,
		.facts = {
			.state = task->prev_state,
			.woken_by_interrupt = span->flags & KUTAP_FLAG_INTERRUPT,
			.waker_name = span->waker && !span->waker->tid ? NULL : span->waker_name,
		},
		.futex_argument = woken_futex(timeline, span),
	};
	return true;
}

bool kt_first_sleep_defer_cpu_wait(struct kt_timeline *timeline, struct kt_task *task,
				   const struct kutap_span *span, uint32_t cpu)
{
	struct kt_first_sleep *first = task->first_sleep;

	if (!first || first->cpu_wait.thread) {
		kt_first_sleep_add(timeline, task, NULL);
		return false;
	}
	first->cpu_wait = *span;
	first->cpu = cpu;
	return true;
}

/* A call without its argument, or a fault without its start, began before the span did. */
static bool is_resumed(const struct kutap_span *span)
{
	if (span->kind == KUTAP_SPAN_FAULT)
		return span->flags & KUTAP_FLAG_ESTIMATED;
	return span->kind == KUTAP_SPAN_SYSCALL && !(span->flags & KUTAP_FLAG_HAS_ARG);
}

void kt_first_sleep_add(struct kt_timeline *timeline, struct kt_task *task,
			const struct kutap_span *span)
{
	struct kt_first_sleep *first = task->first_sleep;

	if (!first)
		return;
	task->first_sleep = NULL;
	if (span && is_resumed(span)) {
		first->facts.call_name = first->segment.call_name = span->name;
		first->facts.in_fault = span->kind == KUTAP_SPAN_FAULT;
		first->segment.cause =
			kt_cause_of_wait(kt_pass_wait_reason(&timeline->pass, &first->facts));
		if (kt_call_traits(timeline, span->name) & KT_SYSCALL_FUTEX)
			task->argument = first->futex_argument;
	}
	kt_timeline_add_sleep(timeline, task, &first->segment);
	if (first->cpu_wait.thread)
		kt_timeline_add_cpu_wait(timeline, task, &first->cpu_wait, first->cpu);
	free(first);
}

static bool repeats(const struct kt_task *task, const struct kt_segment *sleep)
{
	const struct kt_last_sleep *last = &task->last_sleep;

	return sleep->call_name && sleep->call_name == last->call_name &&
	       (task->argument == last->argument || last->argument == KT_NO_ARGUMENT) &&
	       (task->prev_state == last->state || last->state == KUTAP_STATE_UNKNOWN);
}

void kt_last_sleep_save(struct kt_task *task, const struct kt_segment *sleep)
{
	int64_t longest_ns = sleep->end_ns - sleep->start_ns;

	if (repeats(task, sleep) && sleep->cause == task->last_sleep.cause)
		longest_ns = MAX(longest_ns, task->last_sleep.longest_ns);
	task->last_sleep = (struct kt_last_sleep){
		.call_name = sleep->call_name,
		.longest_ns = longest_ns,
		.argument = task->argument,
		.state = task->prev_state,
		.cause = sleep->cause,
	};
}

void kt_last_sleep_infer(const struct kt_task *task, struct kt_segment *sleep)
{
	const struct kt_last_sleep *last = &task->last_sleep;

	/* A disk wait is known from the thread's state, so an earlier one implies nothing. */
	if (!repeats(task, sleep) || last->cause == KUTAP_CAUSE_UNKNOWN ||
	    last->cause == KUTAP_CAUSE_DISK || sleep->cause == KUTAP_CAUSE_STOPPED)
		return;
	/* A sleep longer than the earlier timeouts may be a hang, so it is not called a timer. */
	if (last->cause != KUTAP_CAUSE_TIMER || sleep->end_ns - sleep->start_ns <= last->longest_ns)
		sleep->cause = last->cause;
}
