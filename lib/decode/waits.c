// SPDX-License-Identifier: MIT
/* Follows each thread across CPUs, and makes spans of the time that it spends on none. */
#include <string.h>

#include "decode/cursor.h"

enum phase {
	UNSEEN,
	RUNNING,
	SLEEPING,
	RUNNABLE,
	VANISHED, /* it was running when its CPU's events stopped */
	UNBORN, /* forked, and not yet woken */
	DEAD,
};

struct waker {
	const struct kutap_thread *thread;
	const char *name;
	uint32_t cpu;
};

static const struct waker no_waker = { .cpu = KUTAP_NO_CPU };

struct kt_thread_state {
	const struct kutap_thread *thread;
	int64_t since_ns;
	uint64_t rpc_id;
	const char *call_name;
	/* RUNNING or SLEEPING: a wakeup that came before it left the CPU. */
	struct waker waker;
	uint32_t cpu;
	uint8_t phase;
	uint8_t left_state;
	bool in_fault;
	bool guessed; /* the phase was not seen to begin */
};

static struct kt_thread_state *state_of(struct kutap_cursor *cursor,
					const struct kutap_thread *thread, int64_t time_ns)
{
	struct kt_waits *waits = &cursor->waits;
	struct kt_thread_state *state;

	if (!thread->tid || time_ns >= waits->until_ns)
		return NULL;
	if (!kt_reserve(waits->threads, waits->capacity, (size_t)thread->index + 1)) {
		kt_cursor_out_of_memory(cursor);
		return NULL;
	}
	state = &waits->threads[thread->index];
	/* Before a window each CPU is read from a different time, so only who runs is certain. */
	if (state->phase != RUNNING && state->since_ns < waits->start_ns && waits->start_ns)
		state->phase = UNSEEN;
	if (state->phase == UNSEEN)
		*state = (struct kt_thread_state){
			.thread = thread,
			.since_ns = -KT_TIME_LIMIT_NS,
			.waker = no_waker,
			.left_state = KUTAP_STATE_UNKNOWN,
			.guessed = true,
		};
	return state;
}

static void set_phase(struct kt_thread_state *state, enum phase phase, int64_t time_ns)
{
	state->phase = phase;
	state->since_ns = MAX(state->since_ns, time_ns);
	state->guessed = false;
}

/* Whether some CPU's events have been missing since its phase began. */
static bool may_have_changed(const struct kt_waits *waits, const struct kt_thread_state *state)
{
	return waits->lost_cpus || waits->blind_until_ns > MAX(state->since_ns, waits->start_ns);
}

static void emit(struct kutap_cursor *cursor, const struct kt_thread_state *state, int64_t end_ns,
		 enum kutap_wait_reason reason, const struct waker *waker, bool estimated)
{
	const struct kt_waits *waits = &cursor->waits;
	struct kutap_span span = {
		.name = cursor->trace->names.wait_reasons[reason],
		.thread = state->thread,
		.rpc_id = state->rpc_id,
		.kind = KUTAP_SPAN_WAIT,
		.cpu = KUTAP_NO_CPU,
		.code = reason,
		.waker_cpu = waker->cpu,
		.waker = waker->thread,
		.waker_name = waker->name,
		.call_name = state->call_name,
	};

	if (estimated || state->guessed || waits->lost_cpus ||
	    waits->blind_until_ns > state->since_ns)
		span.flags = KUTAP_FLAG_ESTIMATED;
	if (waker->name && !waker->thread)
		span.flags |= KUTAP_FLAG_INTERRUPT;
	kt_cursor_emit(cursor, &span, state->since_ns, end_ns);
}

static void emit_sleep(struct kutap_cursor *cursor, const struct kt_thread_state *state,
		       int64_t end_ns, const struct waker *waker)
{
	struct kt_sleep sleep = {
		.state = state->left_state,
		.kernel_thread = state->thread->flags & KUTAP_THREAD_KERNEL,
		.in_fault = state->in_fault,
		.woken_by_interrupt = waker->name && !waker->thread,
		.call_name = state->call_name,
		/* The idle thread only finishes a wakeup that began elsewhere. */
		.waker_name = waker->thread && !waker->thread->tid ? NULL : waker->name,
	};

	if (cursor->span_kinds & KUTAP_BIT(KUTAP_SPAN_WAIT))
		emit(cursor, state, end_ns, kt_wait_reason(&cursor->waits, &sleep), waker, false);
}

void kt_waits_leave(struct kutap_cursor *cursor, const struct kt_cpu *cpu, int64_t time_ns,
		    enum kutap_thread_state left)
{
	struct kt_thread_state *state = state_of(cursor, cpu->thread, time_ns);
	uint32_t calls = cpu->stack.open & (1U << KT_LEVEL_SYSCALL | 1U << KT_LEVEL_FAULT);

	if (!state)
		return;
	/* It has already been seen on its next CPU, so the two clocks disagree. */
	if (state->phase != UNSEEN && state->cpu != cpu->span.cpu) {
		if (state->since_ns >= cursor->waits.start_ns && time_ns > state->since_ns)
			cursor->waits.clock_skew_ns =
				MAX(cursor->waits.clock_skew_ns, time_ns - state->since_ns);
		return;
	}
	state->thread = cpu->thread;
	state->rpc_id = cpu->span.rpc_id;
	state->left_state = left;
	state->in_fault = calls & 1U << KT_LEVEL_FAULT;
	state->call_name = calls ? cpu->stack.frames[31 - __builtin_clz(calls)].name : NULL;
	if (left == KUTAP_STATE_RUNNABLE)
		state->waker = no_waker;
	set_phase(state,
		  left == KUTAP_STATE_RUNNABLE ? RUNNABLE
		  : left == KUTAP_STATE_DEAD   ? DEAD
					       : SLEEPING,
		  time_ns);
}

void kt_waits_vanish(struct kutap_cursor *cursor, const struct kt_cpu *cpu, int64_t time_ns)
{
	struct kt_thread_state *state = state_of(cursor, cpu->thread, time_ns);

	if (!state || state->phase != RUNNING || state->cpu != cpu->span.cpu)
		return;
	state->thread = cpu->thread;
	state->call_name = NULL;
	set_phase(state, VANISHED, time_ns);
}

static bool shows_every_wakeup(const struct kutap_trace *trace)
{
	return trace->info.source != KUTAP_SOURCE_KUTRACE &&
	       (!*trace->info.hooks || strstr(trace->info.hooks, "wakeup"));
}

/* Ends whatever wait the thread is in, other than by a wakeup. */
static void end_wait(struct kutap_cursor *cursor, const struct kt_thread_state *state,
		     int64_t time_ns, bool by_switch)
{
	switch (state->phase) {
	case RUNNABLE:
		/* Nothing shows that it was still waiting, so it may long since have run unseen. */
		if ((!by_switch || cursor->ended) && may_have_changed(&cursor->waits, state))
			return emit(cursor, state, time_ns, KUTAP_WAIT_LOST, &no_waker, true);
		return emit(cursor, state, time_ns, KUTAP_WAIT_CPU, &state->waker, !by_switch);
	case VANISHED:
		return emit(cursor, state, time_ns, KUTAP_WAIT_LOST, &no_waker, true);
	case SLEEPING:
		/* Its wakeup raced with its leaving; or, in KUtrace's files, it was preempted. */
		if (by_switch && (state->waker.name || state->left_state == KUTAP_STATE_UNKNOWN))
			return emit(cursor, state, time_ns, KUTAP_WAIT_CPU, &state->waker, false);
		return emit(cursor, state, time_ns, KUTAP_WAIT_UNKNOWN, &no_waker, true);
	case UNSEEN:
		/* With no wakeup it was runnable, unless the wakeup fell where nothing was recorded. */
		if (by_switch && shows_every_wakeup(cursor->trace) &&
		    cursor->waits.blind_until_ns <= cursor->waits.start_ns &&
		    !cursor->waits.lost_cpus)
			emit(cursor, state, time_ns, KUTAP_WAIT_CPU, &no_waker, true);
		return;
	}
}

uint64_t kt_waits_arrive(struct kutap_cursor *cursor, const struct kt_cpu *cpu,
			 const struct kutap_thread *thread, int64_t time_ns, bool by_switch)
{
	struct kt_thread_state *state = state_of(cursor, thread, time_ns);

	if (!state)
		return 0;
	end_wait(cursor, state, time_ns, by_switch);
	state->thread = thread;
	state->cpu = cpu->span.cpu;
	state->waker = no_waker;
	set_phase(state, RUNNING, time_ns);
	return state->rpc_id;
}

void kt_waits_wake(struct kutap_cursor *cursor, const struct kt_cpu *cpu,
		   const struct kutap_event *event)
{
	struct kt_thread_state *state = state_of(cursor, event->other, event->time_ns);
	uint32_t open = cpu->stack.open & ((1U << KT_LEVEL_SCHED) - 1);
	struct waker waker = {
		.thread = event->flags & KUTAP_FLAG_INTERRUPT ? NULL : cpu->thread,
		.name = cpu->stack.frames[31 - __builtin_clz(open)].name,
		.cpu = event->cpu,
	};

	if (!state)
		return;
	switch (state->phase) {
	case RUNNING:
		state->waker = waker;
		return;
	case RUNNABLE:
		/* It was preempted on its way to sleep, unless it ran and slept unseen. */
		if (!may_have_changed(&cursor->waits, state))
			return;
		end_wait(cursor, state, event->time_ns, false);
		break;
	case UNSEEN:
		/* KUtrace does not say that a thread is new. */
		if (cursor->trace->info.source == KUTAP_SOURCE_KUTRACE)
			break;
		__attribute__((fallthrough));
	case SLEEPING:
		emit_sleep(cursor, state, event->time_ns, &waker);
		break;
	case VANISHED:
		end_wait(cursor, state, event->time_ns, false);
		break;
	}
	state->thread = event->other;
	state->waker = waker;
	set_phase(state, RUNNABLE, event->time_ns);
}

void kt_waits_fork(struct kutap_cursor *cursor, const struct kutap_event *event)
{
	struct kt_thread_state *state = state_of(cursor, event->other, event->time_ns);

	if (state && state->phase == UNSEEN)
		set_phase(state, UNBORN, event->time_ns);
}

static bool has_exited(const struct kt_thread_state *state)
{
	return state->left_state == KUTAP_STATE_UNKNOWN && state->call_name &&
	       (strcmp(state->call_name, "exit") == 0 ||
		strcmp(state->call_name, "exit_group") == 0);
}

void kt_waits_finish(struct kutap_cursor *cursor)
{
	const struct kt_waits *waits = &cursor->waits;

	for (size_t i = 0; i < waits->capacity; i++) {
		const struct kt_thread_state *state = &waits->threads[i];

		if (state->phase == UNSEEN ||
		    (waits->start_ns && state->since_ns < waits->start_ns))
			continue;
		if (state->phase != SLEEPING)
			end_wait(cursor, state, cursor->to_ns, true);
		else if (!has_exited(state))
			emit_sleep(cursor, state, cursor->to_ns, &no_waker);
	}
}
