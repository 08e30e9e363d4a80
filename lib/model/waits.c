// SPDX-License-Identifier: MIT
/* Follows each thread across CPUs, and makes spans of the time that it spends on none. */
#include <string.h>

#include "model/sleeps.h"
#include "model/syscalls.h"

enum phase {
	UNSEEN,
	RUNNING,
	SLEEPING,
	RUNNABLE,
	IN_GAP, /* it was running when its CPU's events stopped */
	FORKED, /* forked, and not yet woken */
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
	const char *wait_channel;
	/* RUNNING or SLEEPING: a wakeup that came before it left the CPU. */
	struct waker waker;
	struct kt_sleep_cause cause; /* of the sleep that it is in, or is about to begin */
	uint32_t cpu;
	uint8_t phase;
	uint8_t left_state;
	bool in_fault;
	bool guessed; /* the phase was not seen to begin */
	bool listed; /* it is known from the recorder's list */
	bool lasts_to_end;
};

static void set_phase(struct kt_thread_state *state, enum phase phase, int64_t time_ns)
{
	state->phase = phase;
	state->since_ns = MAX(state->since_ns, time_ns);
	state->guessed = state->listed = state->lasts_to_end = false;
	state->wait_channel = NULL;
}

static bool shows_every_wakeup(const struct kutap_trace *trace)
{
	return trace->info.source != KUTAP_SOURCE_KUTRACE &&
	       (!*trace->info.hooks || strstr(trace->info.hooks, "wakeup"));
}

/* The thread list is valid only if this read covers the time in which it was made. */
static const struct kt_listed_thread *find_listed(const struct kutap_cursor *cursor,
						  const struct kutap_thread *thread)
{
	const struct kutap_trace *trace = cursor->trace;
	const struct kt_listed_thread *listed = kt_listed_thread(&trace->listed, thread);
	const struct kt_waits *waits = &cursor->waits;

	if (!listed || (waits->start_ns && waits->start_ns > trace->listed.begin_ns) ||
	    trace->listed.end_ns > MIN(waits->until_ns, trace->covered_ns))
		return NULL;
	/* Otherwise it may have been asleep until just before the list was made. */
	return listed->state != KUTAP_STATE_RUNNABLE || shows_every_wakeup(trace) ? listed : NULL;
}

/* A listed state is taken to reach back to the last gap on any CPU. */
static int64_t listed_since_ns(const struct kutap_cursor *cursor)
{
	const struct kt_waits *waits = &cursor->waits;
	int64_t seen_from_ns = waits->lost_cpus ? INT64_MAX : waits->gap_until_ns;

	return MAX(MIN(seen_from_ns, cursor->trace->listed.begin_ns), waits->start_ns);
}

static const char *listed_call(const struct kutap_cursor *cursor,
			       const struct kt_listed_thread *listed)
{
	return listed->slot == KUTAP_SLOT_NONE ? NULL : cursor->trace->names.slots[listed->slot];
}

static void take_listed(struct kutap_cursor *cursor, struct kt_thread_state *state,
			const struct kt_listed_thread *listed)
{
	*state = (struct kt_thread_state){
		.thread = listed->thread,
		.since_ns = listed_since_ns(cursor),
		.call_name = listed_call(cursor, listed),
		.wait_channel = listed->wait_channel,
		.waker = no_waker,
		.cpu = listed->cpu,
		.phase = listed->state == KUTAP_STATE_RUNNABLE ? RUNNABLE : SLEEPING,
		.left_state = listed->state,
		.listed = true,
	};
}

static __attribute__((noinline)) void init_state(struct kutap_cursor *cursor,
						 struct kt_thread_state *state,
						 const struct kutap_thread *thread, int64_t time_ns)
{
	const struct kt_listed_thread *listed = find_listed(cursor, thread);

	if (listed && time_ns > cursor->trace->listed.end_ns)
		return take_listed(cursor, state, listed);
	*state = (struct kt_thread_state){
		.thread = thread,
		.since_ns = -KT_TIME_LIMIT_NS,
		.waker = no_waker,
		.left_state = KUTAP_STATE_UNKNOWN,
		.guessed = true,
	};
}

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
		init_state(cursor, state, thread, time_ns);
	return state;
}

/* Whether some CPU's events have been missing since its phase began. */
static bool may_have_changed(const struct kt_waits *waits, const struct kt_thread_state *state)
{
	return waits->lost_cpus || waits->gap_until_ns > MAX(state->since_ns, waits->start_ns);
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
		.wait_channel = state->wait_channel,
		.flags = state->listed ? KUTAP_FLAG_LISTED : 0,
	};

	if (estimated || state->guessed || waits->lost_cpus ||
	    waits->gap_until_ns > state->since_ns)
		span.flags |= KUTAP_FLAG_ESTIMATED;
	if (waker->name && !waker->thread)
		span.flags |= KUTAP_FLAG_INTERRUPT;
	if (waits->sleeps)
		kt_sleeps_emit(waits->sleeps, &span, state->since_ns, end_ns);
	else
		kt_cursor_emit(cursor, &span, state->since_ns, end_ns);
}

static const struct kt_sleep *describe_sleep(struct kt_waits *waits,
					     const struct kt_thread_state *state,
					     const struct waker *waker)
{
	waits->sleep = (struct kt_sleep){
		.state = state->left_state,
		.kernel_thread = state->thread->flags & KUTAP_THREAD_KERNEL,
		.in_fault = state->in_fault,
		.woken_by_interrupt = waker->name && !waker->thread,
		.call_name = state->call_name,
		/* The idle thread only finishes a wakeup that began elsewhere. */
		.waker_name = waker->thread && !waker->thread->tid ? NULL : waker->name,
		.lasts_to_end = state->lasts_to_end,
		.cause = state->cause,
	};
	return &waits->sleep;
}

static void emit_sleep(struct kutap_cursor *cursor, const struct kt_thread_state *state,
		       int64_t end_ns, const struct waker *waker)
{
	struct kt_waits *waits = &cursor->waits;

	if (cursor->span_kinds & KUTAP_BIT(KUTAP_SPAN_WAIT) || waits->sleeps)
		emit(cursor, state, end_ns,
		     kt_wait_reason(waits, describe_sleep(waits, state, waker)), waker, false);
}

/* It runs again, so it was woken at some earlier time. */
static void emit_unwoken(struct kutap_cursor *cursor, const struct kt_thread_state *state,
			 int64_t end_ns)
{
	bool over_high = describe_sleep(&cursor->waits, state, &no_waker)->cause.type ==
			 KUTAP_EVENT_MEMORY_HIGH;

	emit(cursor, state, end_ns, over_high ? KUTAP_WAIT_MEMORY : KUTAP_WAIT_UNKNOWN, &no_waker,
	     true);
}

void kt_waits_take_cause(struct kutap_cursor *cursor, const struct kutap_event *event)
{
	struct kt_thread_state *state = state_of(cursor, event->thread, event->time_ns);

	if (state)
		state->cause = (struct kt_sleep_cause){ event->name, event->detail, event->value,
							event->code, event->type };
}

struct kt_sleep_cause kt_waits_cause(const struct kutap_cursor *cursor,
				     const struct kutap_thread *thread)
{
	if (thread->index >= cursor->waits.capacity)
		return (struct kt_sleep_cause){ 0 };
	return cursor->waits.threads[thread->index].cause;
}

/* Without system calls or faults in the trace: what the thread is in as it leaves the CPU. */
static void take_lone_call(const struct kutap_trace *trace, const struct kt_cpu *cpu,
			   struct kt_thread_state *state, int64_t time_ns)
{
	uint32_t cause = state->cause.type;

	/* A thread stops after its call has returned, though its registers still show that. */
	if (state->left_state != KUTAP_STATE_STOPPED)
		state->call_name = kt_cpu_call_at(cpu, time_ns);
	/* Outside a call, little but a fault blocks a program. */
	if (!state->call_name && kt_is_blocked(state->left_state) &&
	    !(cpu->thread->flags & KUTAP_THREAD_KERNEL) && cause != KUTAP_EVENT_FROZEN &&
	    cause != KUTAP_EVENT_MEMORY_HIGH && kt_hook_is_listed(trace->info.hooks, "wait_call")) {
		state->in_fault = true;
		state->call_name = trace->names.traps[KT_PAGE_FAULT];
	}
}

void kt_waits_sched_out(struct kutap_cursor *cursor, const struct kt_cpu *cpu, int64_t time_ns,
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
	if (!calls && cursor->trace->is_undivided)
		take_lone_call(cursor->trace, cpu, state, time_ns);
	if (left == KUTAP_STATE_RUNNABLE)
		state->waker = no_waker;
	else if (cursor->waits.sleeps)
		kt_sleeps_begin(cursor->waits.sleeps, cpu->thread, time_ns);
	set_phase(state,
		  left == KUTAP_STATE_RUNNABLE ? RUNNABLE
		  : left == KUTAP_STATE_DEAD   ? DEAD
					       : SLEEPING,
		  time_ns);
}

void kt_waits_enter_gap(struct kutap_cursor *cursor, const struct kt_cpu *cpu, int64_t time_ns)
{
	struct kt_thread_state *state = state_of(cursor, cpu->thread, time_ns);

	if (!state || state->phase != RUNNING || state->cpu != cpu->span.cpu)
		return;
	state->thread = cpu->thread;
	state->call_name = NULL;
	state->cause.type = 0;
	set_phase(state, IN_GAP, time_ns);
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
	case IN_GAP:
		return emit(cursor, state, time_ns, KUTAP_WAIT_LOST, &no_waker, true);
	case SLEEPING:
		/* Its wakeup raced with its switch out; or, in KUtrace's files, it was preempted. */
		if (by_switch && (state->waker.name || state->left_state == KUTAP_STATE_UNKNOWN))
			return emit(cursor, state, time_ns, KUTAP_WAIT_CPU, &state->waker, false);
		return emit_unwoken(cursor, state, time_ns);
	case UNSEEN:
		/* With no wakeup it was runnable, unless the wakeup fell where nothing was recorded. */
		if (by_switch && shows_every_wakeup(cursor->trace) &&
		    cursor->waits.gap_until_ns <= cursor->waits.start_ns &&
		    !cursor->waits.lost_cpus)
			emit(cursor, state, time_ns, KUTAP_WAIT_CPU, &no_waker, true);
		return;
	}
}

uint64_t kt_waits_sched_in(struct kutap_cursor *cursor, const struct kt_cpu *cpu,
			   const struct kutap_thread *thread, int64_t time_ns, bool by_switch)
{
	struct kt_thread_state *state = state_of(cursor, thread, time_ns);

	if (!state)
		return 0;
	end_wait(cursor, state, time_ns, by_switch);
	/* A thread may be preempted on its way to sleep. */
	if (state->left_state != KUTAP_STATE_RUNNABLE || may_have_changed(&cursor->waits, state))
		state->cause.type = 0;
	state->thread = thread;
	state->cpu = cpu->span.cpu;
	state->waker = no_waker;
	set_phase(state, RUNNING, time_ns);
	return state->rpc_id;
}

/* The waker's context: its innermost frame, unless an unrecorded interrupt lay over that. */
static const char *waker_name(const struct kt_names *names, const struct kt_cpu *cpu,
			      const struct kutap_event *wakeup)
{
	uint32_t open = cpu->stack.open & ((1U << KT_LEVEL_SCHED) - 1);

	switch (KT_WAKER_OF(wakeup->flags)) {
	case KUTAP_WAKER_IRQ:
		return names->unnamed_irq;
	case KUTAP_WAKER_SOFTIRQ:
		return wakeup->code ? names->softirqs[wakeup->code - 1] : names->unnamed_softirq;
	case KUTAP_WAKER_HRTIMER:
		return names->hrtimer;
	default:
		return (open == 1U << KT_LEVEL_THREAD ? kt_cpu_call_at(cpu, wakeup->time_ns) : NULL)
			       ?: cpu->stack.frames[31 - __builtin_clz(open)].name;
	}
}

int64_t kt_waits_waker_since_ns(const struct kutap_cursor *cursor, const struct kutap_span *sleep)
{
	const struct kt_cpu *cpu = cursor->cpus[sleep->waker_cpu];
	int64_t since_ns = MAX(cpu->since_ns, sleep->start_ns);

	if (!cursor->trace->lacks_softirqs || kt_cpu_is_in(cpu, KT_LEVEL_IRQ))
		return since_ns;
	/* Whatever a softirq did on top of a program, that program's own wakeup is not for it. */
	if (sleep->waker && !(sleep->waker->flags & KUTAP_THREAD_KERNEL))
		return INT64_MAX;
	return MAX(since_ns, sleep->start_ns + sleep->dur_ns - KT_UNSEEN_SOFTIRQ_NS);
}

void kt_waits_wake(struct kutap_cursor *cursor, const struct kt_cpu *cpu,
		   const struct kutap_event *event)
{
	struct kt_thread_state *state = state_of(cursor, event->other, event->time_ns);
	struct waker waker = {
		.thread = event->flags & KUTAP_FLAG_INTERRUPT ? NULL : cpu->thread,
		.name = waker_name(&cursor->trace->names, cpu, event),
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
	case IN_GAP:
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
		set_phase(state, FORKED, event->time_ns);
}

static bool has_exited(const struct kt_thread_state *state)
{
	return state->left_state == KUTAP_STATE_UNKNOWN && state->call_name &&
	       kt_syscall_traits(state->call_name) & KT_SYSCALL_EXIT;
}

/* Most threads of a machine are idle, and their waits would swamp the output. */
static bool needs_wait_span(const struct kutap_cursor *cursor,
			    const struct kt_listed_thread *listed)
{
	struct kt_selection *named = cursor->waits.named;

	return kt_is_blocked(listed->state) || listed->state == KUTAP_STATE_RUNNABLE || !named ||
	       (named->by_thread && kt_selection_has_thread(named, listed->thread));
}

static bool matches_list(const struct kutap_cursor *cursor, const struct kt_thread_state *state,
			 const struct kt_listed_thread *listed)
{
	const char *call_name = listed_call(cursor, listed);

	if (state->phase != SLEEPING)
		return state->phase == RUNNABLE && listed->state == KUTAP_STATE_RUNNABLE;
	return listed->state != KUTAP_STATE_RUNNABLE &&
	       kt_is_blocked(state->left_state) == kt_is_blocked(listed->state) &&
	       (!call_name || !state->call_name || call_name == state->call_name);
}

/* For a thread to which nothing has happened since the list was begun. */
static void finish_listed(struct kutap_cursor *cursor, const struct kt_listed_thread *listed)
{
	struct kt_waits *waits = &cursor->waits;
	struct kt_thread_state *state = &waits->threads[listed->thread->index];
	int64_t since_ns = listed_since_ns(cursor);

	if (state->phase == UNSEEN || (waits->start_ns && state->since_ns < waits->start_ns)) {
		if (needs_wait_span(cursor, listed))
			take_listed(cursor, state, listed);
	} else if (state->phase == RUNNING || state->since_ns >= cursor->trace->listed.begin_ns) {
		return;
	} else if (matches_list(cursor, state, listed)) {
		state->wait_channel = listed->wait_channel;
	} else if (state->since_ns < since_ns && since_ns > waits->start_ns) {
		/* It changed where events are missing, as on a CPU whose ring is shorter. */
		emit(cursor, state, since_ns, KUTAP_WAIT_LOST, &no_waker, true);
		take_listed(cursor, state, listed);
	}
}

void kt_waits_peek(struct kutap_cursor *cursor, const struct kutap_thread *thread, int64_t now_ns)
{
	const struct kt_thread_state *state = state_of(cursor, thread, now_ns);

	if (!state || state->phase == UNSEEN || cursor->ended)
		return;
	cursor->ended = cursor->waits.is_peeking = true;
	if (state->phase != SLEEPING)
		end_wait(cursor, state, now_ns, true);
	else if (!has_exited(state))
		emit_sleep(cursor, state, now_ns, &no_waker);
	cursor->ended = cursor->waits.is_peeking = false;
}

void kt_waits_finish(struct kutap_cursor *cursor)
{
	const struct kt_listed_threads *list = &cursor->trace->listed;
	struct kt_waits *waits = &cursor->waits;

	if (!kt_reserve(waits->threads, waits->capacity, list->capacity))
		return kt_cursor_out_of_memory(cursor);
	for (size_t i = 0; i < list->capacity; i++)
		if (list->threads[i].thread && find_listed(cursor, list->threads[i].thread))
			finish_listed(cursor, &list->threads[i]);
	for (size_t i = 0; i < waits->capacity; i++) {
		struct kt_thread_state *state = &waits->threads[i];

		if (state->phase == UNSEEN ||
		    (waits->start_ns && state->since_ns < waits->start_ns))
			continue;
		state->lasts_to_end = waits->until_ns >= cursor->trace->covered_ns &&
				      !may_have_changed(waits, state);
		if (state->phase != SLEEPING)
			end_wait(cursor, state, cursor->to_ns, true);
		else if (!has_exited(state))
			emit_sleep(cursor, state, cursor->to_ns, &no_waker);
	}
	if (waits->sleeps)
		kt_sleeps_finish(waits->sleeps);
}
