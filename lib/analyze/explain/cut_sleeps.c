// SPDX-License-Identifier: MIT
/*
 * Sleeps that an end of the trace cuts. One that began before the trace lacks its call, and one
 * that outlasts it lacks its waker. Each should get the cause that it would have if it were whole.
 */
#include <stdlib.h>

#include "analyze/explain/timeline.h"
#include "model/cursor.h"

/* Kept back until the thread runs, which shows the call that it slept in. */
struct kt_first_sleep {
	struct kt_segment segment;
	struct kt_sleep facts;
	uint32_t futex_argument; /* the waker's, or KT_NO_ARGUMENT */
	struct kutap_span cpu_wait; /* that followed, if it has a thread */
	uint32_t cpu;
};

static uint32_t woken_futex(const struct kt_timeline *timeline, const struct kutap_span *span)
{
	const struct kt_cpu *cpu = timeline->cursor->cpus[span->waker_cpu];

	if (!cpu || span->waker_name != timeline->futex_name)
		return KT_NO_ARGUMENT;
	return cpu->stack.frames[KT_LEVEL_SYSCALL].arg;
}

bool kt_first_sleep_defer(struct kt_timeline *timeline, struct kt_track *track,
			  const struct kutap_span *span, const struct kt_segment *sleep)
{
	/* The recorder's list gives the call, but not the futex that it was for. */
	bool is_vague = track->began_unseen
				? track->left_state == KUTAP_STATE_SLEEPING
				: track->left_state == KUTAP_STATE_UNKNOWN && !span->call_name;

	if (track->end_ns != KT_NEVER || !is_vague || span->waker_cpu >= timeline->place_count ||
	    sleep->cause == KUTAP_CAUSE_STOPPED || track->thread->flags & KUTAP_THREAD_KERNEL)
		return false;
	track->first_sleep = malloc(sizeof(*track->first_sleep));
	if (!track->first_sleep) {
		timeline->out_of_memory = true;
		return false;
	}
	*track->first_sleep = (struct kt_first_sleep){
		.segment = *sleep,
		.facts = {
			.state = track->left_state,
			.woken_by_interrupt = span->flags & KUTAP_FLAG_INTERRUPT,
			.waker_name = span->waker && !span->waker->tid ? NULL : span->waker_name,
		},
		.futex_argument = woken_futex(timeline, span),
	};
	return true;
}

bool kt_first_sleep_defer_cpu_wait(struct kt_timeline *timeline, struct kt_track *track,
				   const struct kutap_span *span, uint32_t cpu)
{
	struct kt_first_sleep *first = track->first_sleep;

	if (!first || first->cpu_wait.thread) {
		kt_first_sleep_add(timeline, track, NULL);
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

void kt_first_sleep_add(struct kt_timeline *timeline, struct kt_track *track,
			const struct kutap_span *span)
{
	struct kt_first_sleep *first = track->first_sleep;

	if (!first)
		return;
	track->first_sleep = NULL;
	if (span && is_resumed(span)) {
		first->facts.call_name = first->segment.call_name = span->name;
		first->facts.in_fault = span->kind == KUTAP_SPAN_FAULT;
		first->segment.cause =
			kt_cause_of_wait(kt_wait_reason(&timeline->cursor->waits, &first->facts));
		if (span->name == timeline->futex_name)
			track->argument = first->futex_argument;
	}
	kt_timeline_add_sleep(timeline, track, &first->segment);
	if (first->cpu_wait.thread)
		kt_timeline_add_cpu_wait(timeline, track, &first->cpu_wait, first->cpu);
	free(first);
}

static bool repeats(const struct kt_track *track, const struct kt_segment *sleep)
{
	const struct kt_last_sleep *last = &track->last_sleep;

	return sleep->call_name && sleep->call_name == last->call_name &&
	       (track->argument == last->argument || last->argument == KT_NO_ARGUMENT) &&
	       (track->left_state == last->state || last->state == KUTAP_STATE_UNKNOWN);
}

void kt_last_sleep_note(struct kt_track *track, const struct kt_segment *sleep)
{
	int64_t longest_ns = sleep->end_ns - sleep->start_ns;

	if (repeats(track, sleep) && sleep->cause == track->last_sleep.cause)
		longest_ns = MAX(longest_ns, track->last_sleep.longest_ns);
	track->last_sleep = (struct kt_last_sleep){
		.call_name = sleep->call_name,
		.longest_ns = longest_ns,
		.argument = track->argument,
		.state = track->left_state,
		.cause = sleep->cause,
	};
}

void kt_last_sleep_infer(const struct kt_track *track, struct kt_segment *sleep)
{
	const struct kt_last_sleep *last = &track->last_sleep;

	/* A wait for the disk shows by itself, and the one before is no sign of another. */
	if (!repeats(track, sleep) || last->cause == KUTAP_CAUSE_UNKNOWN ||
	    last->cause == KUTAP_CAUSE_DISK || sleep->cause == KUTAP_CAUSE_STOPPED)
		return;
	/* One that has outlasted the timer may be the hang that the operator is looking for. */
	if (last->cause != KUTAP_CAUSE_TIMER || sleep->end_ns - sleep->start_ns <= last->longest_ns)
		sleep->cause = last->cause;
}
