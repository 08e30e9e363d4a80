// SPDX-License-Identifier: MIT
/* Turns one CPU's events into spans that tile its time. */
#include <string.h>

#include "model/sleeps.h"

#define BIT(level) (1U << (level))
#define NET_RX_SOFTIRQ 3
#define BLOCK_SOFTIRQ 4
#define MAX_LOST_EVENTS (INT64_C(1) << 60)

static const uint8_t levels[] = {
	[KUTAP_EVENT_SYSCALL_ENTER / 2] = KT_LEVEL_SYSCALL,
	[KUTAP_EVENT_FAULT_ENTER / 2] = KT_LEVEL_FAULT,
	[KUTAP_EVENT_IRQ_ENTER / 2] = KT_LEVEL_IRQ,
	[KUTAP_EVENT_SOFTIRQ_ENTER / 2] = KT_LEVEL_SOFTIRQ,
	[KUTAP_EVENT_SCHED_ENTER / 2] = KT_LEVEL_SCHED,
};

static inline struct kt_frame event_frame(const struct kutap_event *event)
{
	return (struct kt_frame){
		.name = event->name,
		.kind = KUTAP_SPAN_SYSCALL + event->type / 2,
		.code = event->code,
		.flags = event->flags |
			 (event->type == KUTAP_EVENT_SYSCALL_ENTER ? KUTAP_FLAG_HAS_ARG : 0),
		.arg = event->value,
	};
}

/* Ends the open span, as part of that frame, and begins the next. */
static inline void close_as(struct kutap_cursor *cursor, struct kt_cpu *cpu,
			    const struct kt_frame *frame, int64_t time_ns, uint32_t flags)
{
	struct kutap_span *span = &cpu->span;

	span->name = frame->name;
	span->kind = frame->kind;
	span->code = frame->code;
	span->arg = frame->arg;
	span->flags = frame->flags | flags | cpu->counts_flags;
	span->thread = cpu->thread;
	kt_cursor_emit(cursor, span, cpu->since_ns, time_ns);
	cpu->since_ns = MAX(cpu->since_ns, time_ns);
	span->result = 0;
	span->ipc_milli = span->llc_misses = cpu->counts_flags = 0;
}

static inline void close_span(struct kutap_cursor *cursor, struct kt_cpu *cpu, int64_t time_ns,
			      uint32_t flags)
{
	enum kt_level top = kt_stack_top(&cpu->stack);

	if (unlikely(cpu->stack.unsure) && top == KT_LEVEL_THREAD)
		flags |= cursor->trace->is_undivided ? KUTAP_FLAG_UNDIVIDED : KUTAP_FLAG_ESTIMATED;
	if (unlikely(top == KT_LEVEL_GAP))
		flags = cpu->span.result ? KUTAP_FLAG_HAS_RESULT : 0;
	close_as(cursor, cpu, &cpu->stack.frames[top], time_ns, flags);
}

static struct kt_frame thread_frame(const struct kutap_thread *thread)
{
	struct kt_frame frame = { .name = thread->name, .kind = KUTAP_SPAN_USER };

	if (thread->flags & KUTAP_THREAD_KERNEL)
		frame.kind = thread->tid ? KUTAP_SPAN_KERNEL : KUTAP_SPAN_IDLE;
	return frame;
}

static void reset_stack(struct kt_stack *stack, const struct kutap_thread *thread, bool unsure)
{
	stack->open = BIT(KT_LEVEL_THREAD);
	stack->frames[KT_LEVEL_THREAD] = thread_frame(thread);
	stack->unsure = unsure && !(thread->flags & KUTAP_THREAD_KERNEL);
}

static inline bool is_unsure(const struct kutap_cursor *cursor, const struct kutap_event *event)
{
	return event->flags & KT_FLAG_UNSURE || cursor->trace->is_undivided;
}

static void push_stored_frame(const struct kutap_trace *trace, struct kt_stack *stack,
			      uint64_t stored, const char *irq_name)
{
	struct kutap_event event;
	struct kt_frame *frame;

	if (!stored)
		return;
	kt_frame_event(trace, stored, &event);
	frame = &stack->frames[levels[event.type / 2]];
	*frame = event_frame(&event);
	stack->open |= BIT(levels[event.type / 2]);
	if (event.type == KUTAP_EVENT_IRQ_ENTER && irq_name)
		frame->name = irq_name;
	if (stored & KUTAP_FRAME_RESUMED)
		frame->flags &= ~KUTAP_FLAG_HAS_ARG;
}

static inline void enter(struct kutap_cursor *cursor, struct kt_cpu *cpu,
			 const struct kutap_event *event)
{
	enum kt_level level = levels[event->type / 2];
	struct kt_stack *stack = &cpu->stack;

	if (level == KT_LEVEL_SYSCALL)
		stack->unsure = false;
	/* Whatever is open at this level or inside it ended unseen. */
	close_span(cursor, cpu, event->time_ns, stack->open >> level ? KUTAP_FLAG_ESTIMATED : 0);
	/* In old KUtrace files the reschedule interrupt has no return, and the scheduler ends it. */
	if (unlikely(level == KT_LEVEL_SCHED))
		stack->open &= ~BIT(KT_LEVEL_IRQ);
	stack->open = (stack->open & (BIT(level) - 1)) | BIT(level);
	stack->frames[level] = event_frame(event);
}

/* Returns the flag for the call's last span. sigreturn's "result" is a register that it restored. */
static inline uint32_t take_result(const struct kutap_cursor *cursor, struct kutap_event *event)
{
	const char *const *sigreturns = cursor->sigreturns;

	if (likely(event->name != sigreturns[0] && event->name != sigreturns[1]))
		return KUTAP_FLAG_HAS_RESULT;
	/* A program that does not know the flag must still see no error. */
	event->value = MAX(event->value, 0);
	event->flags |= KUTAP_FLAG_NO_RESULT;
	return KUTAP_FLAG_NO_RESULT;
}

static void leave_unpaired(struct kutap_cursor *cursor, struct kt_cpu *cpu,
			   struct kutap_event *event, enum kt_level level)
{
	struct kt_stack *stack = &cpu->stack;
	struct kt_frame frame = event_frame(event);
	uint32_t result_flag = level == KT_LEVEL_SYSCALL ? take_result(cursor, event) : 0;

	if (stack->open >> level) {
		close_span(cursor, cpu, event->time_ns, KUTAP_FLAG_ESTIMATED);
	} else if (cursor->trace->info.source == KUTAP_SOURCE_KUTRACE ||
		   (stack->unsure && level == KT_LEVEL_SYSCALL) || level == KT_LEVEL_FAULT ||
		   level == KT_LEVEL_SOFTIRQ) {
		/*
		 * The return shows what the open span was. A thread may leave the CPU in a fault or,
		 * with PREEMPT_RT, in a softirq, but a switch names only the system call it resumes.
		 */
		frame.arg = 0;
		cpu->span.result = event->value;
		close_as(cursor, cpu, &frame, event->time_ns, KUTAP_FLAG_ESTIMATED | result_flag);
	} else if (level == KT_LEVEL_SYSCALL && event->value < 0) {
		/* A refused call has no span. One that succeeded may just have begun unseen. */
		event->flags |= KUTAP_FLAG_REFUSED;
	}
}

/* The kernel gives no number at the exit of rt_sigreturn, and execve's at that of execveat. */
static void pair_exit(struct kutap_event *event, const struct kt_frame *call)
{
	if (call->code == UINT32_MAX)
		return;
	event->name = call->name;
	event->code = call->code;
	event->flags = (event->flags & ~KUTAP_FLAG_COMPAT) | (call->flags & KUTAP_FLAG_COMPAT);
}

static inline void leave(struct kutap_cursor *cursor, struct kt_cpu *cpu, struct kutap_event *event)
{
	enum kt_level level = levels[event->type / 2];
	struct kt_stack *stack = &cpu->stack;

	if (likely(stack->open >> level == 1)) {
		uint32_t flags = event->flags & (KUTAP_FLAG_MAJOR | KUTAP_FLAG_ESTIMATED);

		if (unlikely(event->name != stack->frames[level].name) &&
		    level == KT_LEVEL_SYSCALL && cursor->trace->info.source != KUTAP_SOURCE_KUTRACE)
			pair_exit(event, &stack->frames[level]);
		if (level == KT_LEVEL_SYSCALL)
			flags = take_result(cursor, event);
		cpu->span.result = event->value;
		close_as(cursor, cpu, &stack->frames[level], event->time_ns, flags);
	} else {
		leave_unpaired(cursor, cpu, event, level);
	}
	stack->open &= BIT(level) - 1;
	if (level != KT_LEVEL_SYSCALL)
		return;
	stack->unsure = false;
	if (cursor->waits.sleeps)
		kt_sleeps_end_call(cursor->waits.sleeps, cpu->thread);
}

/* KUtrace's switch does not give the incoming thread's open calls, so they are saved here. */
static void swap_stacks(struct kutap_cursor *cursor, struct kt_cpu *cpu,
			const struct kutap_thread *next)
{
	struct kt_stack *stack = &cpu->stack;
	uint32_t in_scheduler = stack->open & BIT(KT_LEVEL_SCHED);
	struct kt_frame scheduler = stack->frames[KT_LEVEL_SCHED];
	size_t needed = MAX(cpu->thread->index, next->index) + 1;

	if (!kt_reserve(cursor->saved_stacks, cursor->saved_capacity, needed)) {
		kt_cursor_out_of_memory(cursor);
		return;
	}
	cursor->saved_stacks[cpu->thread->index] = *stack;
	*stack = cursor->saved_stacks[next->index];
	if (!stack->open || !next->tid)
		reset_stack(stack, next, true);
	stack->frames[KT_LEVEL_THREAD] = thread_frame(next);
	stack->frames[KT_LEVEL_SCHED] = scheduler;
	stack->open = (stack->open & (BIT(KT_LEVEL_SOFTIRQ) - 1)) | in_scheduler;
}

static void switch_threads(struct kutap_cursor *cursor, struct kt_cpu *cpu,
			   const struct kutap_event *event)
{
	uint32_t in_scheduler = cpu->stack.open & BIT(KT_LEVEL_SCHED);

	close_span(cursor, cpu, event->time_ns, 0);
	if (cursor->follows_threads) {
		kt_waits_sched_out(cursor, cpu, event->time_ns, event->code);
		cpu->span.rpc_id =
			kt_waits_sched_in(cursor, cpu, event->other, event->time_ns, true);
	}
	if (unlikely(cursor->trace->kutrace_entries)) {
		swap_stacks(cursor, cpu, event->other);
	} else {
		reset_stack(&cpu->stack, event->other, is_unsure(cursor, event));
		push_stored_frame(cursor->trace, &cpu->stack, event->detail, NULL);
		cpu->stack.open |= in_scheduler;
	}
	cpu->thread = event->other;
	cpu->call.name = NULL;
}

static void end_gap(struct kutap_cursor *cursor, struct kt_cpu *cpu, int64_t time_ns)
{
	/* A gap after the window does not make the waits in it estimates. */
	if (!(cpu->stack.open & BIT(KT_LEVEL_GAP)) || time_ns >= cursor->waits.until_ns)
		return;
	cursor->waits.lost_cpus -= kt_cpu_is_lost(cpu);
	cursor->waits.gap_until_ns = MAX(cursor->waits.gap_until_ns, time_ns);
}

static void apply_state(struct kutap_cursor *cursor, struct kt_cpu *cpu,
			const struct kutap_event *event)
{
	const struct kutap_frames *frames = event->data;
	enum kt_level top = kt_stack_top(&cpu->stack);
	struct kt_stack stack = cpu->stack;

	reset_stack(&stack, event->thread, is_unsure(cursor, event));
	push_stored_frame(cursor->trace, &stack, frames->syscall, NULL);
	push_stored_frame(cursor->trace, &stack, frames->fault, NULL);
	push_stored_frame(cursor->trace, &stack, frames->softirq, NULL);
	push_stored_frame(cursor->trace, &stack, frames->irq, event->name);

	/* A block's first STATE mostly changes nothing, and then the open span goes on. */
	if (event->thread != cpu->thread || kt_stack_top(&stack) != top ||
	    stack.unsure != cpu->stack.unsure ||
	    memcmp(&stack.frames[top], &cpu->stack.frames[top], sizeof(struct kt_frame)) != 0)
		close_span(cursor, cpu, event->time_ns, 0);
	end_gap(cursor, cpu, event->time_ns);
	if (cursor->follows_threads && event->thread->index != cpu->thread->index) {
		/* Only an exec changes who runs without a switch: the thread takes its leader's id. */
		kt_waits_sched_out(cursor, cpu, event->time_ns,
				   event->thread->pid == cpu->thread->pid ? KUTAP_STATE_DEAD
									  : KUTAP_STATE_UNKNOWN);
		cpu->span.rpc_id =
			kt_waits_sched_in(cursor, cpu, event->thread, event->time_ns, false);
	}
	cpu->stack = stack;
	cpu->thread = event->thread;
}

static void set_gap(struct kutap_cursor *cursor, struct kt_cpu *cpu, enum kutap_span_kind kind)
{
	const struct kt_names *names = &cursor->trace->names;

	cpu->thread = &cursor->trace->threads.idle.public;
	cpu->span.rpc_id = 0;
	reset_stack(&cpu->stack, cpu->thread, false);
	cpu->stack.open |= BIT(KT_LEVEL_GAP);
	cpu->stack.frames[KT_LEVEL_GAP] = (struct kt_frame){
		.name = kind == KUTAP_SPAN_LOST ? names->lost : names->unrecorded,
		.kind = kind,
	};
	cursor->waits.lost_cpus +=
		kind == KUTAP_SPAN_LOST && cpu->since_ns < cursor->waits.until_ns;
}

static void enter_gap(struct kutap_cursor *cursor, struct kt_cpu *cpu, int64_t time_ns,
		      enum kutap_span_kind kind)
{
	if (kt_stack_top(&cpu->stack) == KT_LEVEL_GAP &&
	    cpu->stack.frames[KT_LEVEL_GAP].kind == kind)
		return;
	close_span(cursor, cpu, time_ns, 0);
	end_gap(cursor, cpu, time_ns);
	if (cursor->follows_threads)
		kt_waits_enter_gap(cursor, cpu, time_ns);
	set_gap(cursor, cpu, kind);
}

static void apply_gap_event(struct kutap_cursor *cursor, struct kt_cpu *cpu,
			    const struct kutap_event *event)
{
	bool had_stopped =
		kt_stack_top(&cpu->stack) == KT_LEVEL_GAP && cpu->last_event_ns > -KT_TIME_LIMIT_NS;

	/* Damage that may belong to another CPU is no loss on a CPU that had stopped. */
	if (!(event->flags & KT_FLAG_DAMAGE && event->value && had_stopped))
		enter_gap(cursor, cpu, event->time_ns, KUTAP_SPAN_LOST);
}

static void rename_thread(struct kutap_cursor *cursor, struct kt_cpu *cpu,
			  const struct kutap_event *event)
{
	if (event->other->tid != cpu->thread->tid || event->other == cpu->thread)
		return;
	close_span(cursor, cpu, event->time_ns, 0);
	cpu->thread = event->other;
	cpu->stack.frames[KT_LEVEL_THREAD] = thread_frame(cpu->thread);
}

static void step_rpc(struct kutap_cursor *cursor, struct kt_cpu *cpu,
		     const struct kutap_event *event)
{
	close_span(cursor, cpu, event->time_ns, 0);
	if (cursor->follows_threads)
		cpu->span.rpc_id = event->code == KUTAP_RPC_END ? 0 : event->detail;
}

/* Not every source says which softirq made a wakeup, but what it did just before does. */
static void infer_softirq(struct kt_cpu *cpu, struct kutap_event *event)
{
	bool is_packet = event->type == KUTAP_EVENT_SOCKET &&
			 (event->code == KUTAP_STEP_ESTABLISH || event->code == KUTAP_STEP_ARRIVE ||
			  event->code == KUTAP_STEP_HANGUP);

	if (is_packet || event->type == KUTAP_EVENT_BLOCK_COMPLETE) {
		cpu->likely_softirq = 1 + (is_packet ? NET_RX_SOFTIRQ : BLOCK_SOFTIRQ);
		cpu->softirq_ns = event->time_ns;
	} else if (event->type == KUTAP_EVENT_WAKEUP && !event->code &&
		   KT_WAKER_OF(event->flags) == KUTAP_WAKER_SOFTIRQ &&
		   cpu->softirq_ns >= MAX(cpu->since_ns, event->time_ns - KT_UNSEEN_SOFTIRQ_NS)) {
		event->code = cpu->likely_softirq;
	}
}

static void step_other(struct kutap_cursor *cursor, struct kt_cpu *cpu, struct kutap_event *event)
{
	bool in_gap = cpu->stack.open & BIT(KT_LEVEL_GAP);

	switch (event->type) {
	case KT_EVENT_STATE:
		return apply_state(cursor, cpu, event);
	case KT_EVENT_GAP:
		return apply_gap_event(cursor, cpu, event);
	case KT_EVENT_STOP:
		return enter_gap(cursor, cpu, event->time_ns, KUTAP_SPAN_UNRECORDED);
	case KUTAP_EVENT_LOST:
		if (kt_cpu_is_lost(cpu))
			cpu->span.result = MIN(cpu->span.result + event->value, MAX_LOST_EVENTS);
		return;
	}
	if (in_gap)
		return;
	if (unlikely(cursor->trace->lacks_softirqs))
		infer_softirq(cpu, event);
	switch (event->type) {
	case KUTAP_EVENT_SWITCH:
		return switch_threads(cursor, cpu, event);
	case KUTAP_EVENT_WAKEUP:
		if (cpu->stack.open & (BIT(KT_LEVEL_IRQ) | BIT(KT_LEVEL_SOFTIRQ)) ||
		    KT_WAKER_OF(event->flags))
			event->flags |= KUTAP_FLAG_INTERRUPT;
		if (cursor->follows_threads)
			kt_waits_wake(cursor, cpu, event);
		return;
	case KUTAP_EVENT_CALL:
		cpu->call = (struct kt_frame){ event->name, KUTAP_SPAN_SYSCALL, event->code,
					       event->flags };
		cpu->call_ns = event->time_ns;
		return;
	case KUTAP_EVENT_FORK:
		if (cursor->follows_threads)
			kt_waits_fork(cursor, event);
		return;
	case KUTAP_EVENT_RENAME:
		return rename_thread(cursor, cpu, event);
	case KUTAP_EVENT_RPC:
		return step_rpc(cursor, cpu, event);
	case KT_EVENT_COUNTS:
		cpu->counts_flags = event->flags;
		cpu->span.ipc_milli = event->value;
		cpu->span.llc_misses = event->detail;
		return;
	}
	if (KUTAP_BIT(event->type) & KT_SLEEP_CAUSES) {
		if (cursor->follows_threads)
			kt_waits_take_cause(cursor, event);
	} else if (cursor->waits.sleeps &&
		   (event->type >= KUTAP_EVENT_SOCKET || event->type == KUTAP_EVENT_RECLAIM_EXIT)) {
		kt_sleeps_take_event(cursor->waits.sleeps, cpu, event);
	}
}

void kt_spans_step(struct kutap_cursor *cursor, struct kt_cpu *cpu, struct kutap_event *event)
{
	if (unlikely(event->type > KUTAP_EVENT_SCHED_EXIT || cpu->stack.open & BIT(KT_LEVEL_GAP)))
		step_other(cursor, cpu, event);
	else if (event->type & 1)
		leave(cursor, cpu, event);
	else
		enter(cursor, cpu, event);
	cpu->last_event_ns = event->time_ns;
}

void kt_cpu_init(struct kutap_cursor *cursor, struct kt_cpu *cpu, uint32_t id)
{
	*cpu = (struct kt_cpu){
		.span = { .cpu = id, .waker_cpu = KUTAP_NO_CPU },
		.since_ns = -KT_TIME_LIMIT_NS,
		.last_event_ns = -KT_TIME_LIMIT_NS,
	};
	set_gap(cursor, cpu, KUTAP_SPAN_UNRECORDED);
}

void kt_spans_finish(struct kutap_cursor *cursor, struct kt_cpu *cpu)
{
	const struct kutap_trace *trace = cursor->trace;
	int64_t known_until_ns = MAX(trace->covered_ns, cpu->last_event_ns);

	if (known_until_ns < trace->info.duration_ns && cpu->since_ns < cursor->to_ns)
		enter_gap(cursor, cpu, known_until_ns, KUTAP_SPAN_UNRECORDED);
	close_span(cursor, cpu, cursor->to_ns, 0);
}
