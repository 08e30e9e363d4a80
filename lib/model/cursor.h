/* SPDX-License-Identifier: MIT */
/*
 * A cursor's internals. The merge gives events in order; spans.c turns each CPU's into that CPU's
 * spans, and tells waits.c of switches and wakeups.
 *
 * A CPU's spans depend on nothing but that CPU's current block. That is what lets a window begin
 * at any block, and come out the same as in a full pass.
 */
#ifndef KT_CURSOR_H
#define KT_CURSOR_H

#include <errno.h>

#include "decode/merge.h"
#include "model/selection.h"

/* Also gives the KT_EVENT_* types, and internal flags and details, as the encoder wants them. */
#define KT_CURSOR_INTERNAL (UINT64_C(1) << 63)

/* A softirq whose start was not recorded is taken to have begun at most this long ago. */
#define KT_UNSEEN_SOFTIRQ_NS NS_PER_MS

/* The levels of a CPU's context stack, outermost first. The innermost open one gets the time. */
enum kt_level {
	KT_LEVEL_THREAD,
	KT_LEVEL_SYSCALL,
	KT_LEVEL_FAULT,
	KT_LEVEL_SOFTIRQ,
	KT_LEVEL_IRQ,
	KT_LEVEL_SCHED,
	KT_LEVEL_GAP, /* lost or unrecorded */
	KT_LEVELS,
};

struct kt_frame {
	const char *name;
	uint32_t kind;
	uint32_t code;
	uint32_t flags;
	uint32_t arg;
};

struct kt_stack {
	uint32_t open; /* a bit for each level */
	bool unsure; /* the thread may be in a call whose start was not seen */
	struct kt_frame frames[KT_LEVELS];
};

struct kt_cpu {
	struct kt_stack stack;
	struct kutap_span span; /* the open one; most members are set as it closes */
	const struct kutap_thread *thread;
	int64_t since_ns;
	int64_t last_event_ns;
	uint32_t counts_flags;
	struct kt_frame call; /* from the thread's latest CALL event, which holds only at call_ns */
	int64_t call_ns;
	/* Where softirqs are not recorded: 1 + the one that an event at softirq_ns suggests, or 0. */
	uint32_t likely_softirq;
	int64_t softirq_ns;
};

static inline enum kt_level kt_stack_top(const struct kt_stack *stack)
{
	return 31 - __builtin_clz(stack->open);
}

static inline bool kt_cpu_is_in(const struct kt_cpu *cpu, enum kt_level level)
{
	return cpu->stack.open & 1U << level;
}

/* In a trace without system calls: the one that the thread is in at this event, or NULL. */
static inline const char *kt_cpu_call_at(const struct kt_cpu *cpu, int64_t time_ns)
{
	return cpu->call_ns == time_ns ? cpu->call.name : NULL;
}

static inline bool kt_cpu_is_lost(const struct kt_cpu *cpu)
{
	return kt_cpu_is_in(cpu, KT_LEVEL_GAP) &&
	       cpu->stack.frames[KT_LEVEL_GAP].kind == KUTAP_SPAN_LOST;
}

/* The events that say why their thread is about to sleep. */
#define KT_SLEEP_CAUSES                                                               \
	(KUTAP_BIT(KUTAP_EVENT_FUTEX) | KUTAP_BIT(KUTAP_EVENT_FROZEN) |               \
	 KUTAP_BIT(KUTAP_EVENT_DIRTY_THROTTLE) | KUTAP_BIT(KUTAP_EVENT_MEMORY_HIGH) | \
	 KUTAP_BIT(KUTAP_EVENT_KERNEL_LOCK))

/* The members of such an event. */
struct kt_sleep_cause {
	const char *name;
	uint64_t detail;
	uint32_t value;
	uint32_t code : 24;
	uint32_t type : 8; /* 0 if there was none */
};

/* What is known of a sleep when it ends. */
struct kt_sleep {
	enum kutap_thread_state state;
	bool kernel_thread;
	bool in_fault;
	bool woken_by_interrupt;
	const char *call_name;
	const char *waker_name;
	bool lasts_to_end; /* of the trace, with no events missing */
	struct kt_sleep_cause cause;
};

struct kt_sleeps;
struct kt_thread_state;

struct kt_waits {
	struct kt_thread_state *threads; /* by index */
	size_t capacity;
	int64_t start_ns; /* nothing is known of the time before */
	int64_t until_ns;
	int64_t gap_until_ns; /* a thread may have run unseen before this */
	bool is_peeking; /* the wait that is being emitted goes on, and will come again */
	uint32_t lost_cpus; /* that are losing events now */
	int64_t clock_skew_ns;
	/* Listed threads in this selection get a wait even if idle. With NULL, all do. */
	struct kt_selection *named;
	struct kt_sleep sleep; /* whose span is being emitted */
	struct kt_sleeps *sleeps; /* which names them, or NULL; the pass owns it */
	struct {
		const char *name;
		uint32_t hint;
	} hints[256];
};

struct kutap_cursor {
	struct kutap_trace *trace;
	struct kt_selection selection;
	uint64_t event_types;
	uint64_t span_kinds;
	uint64_t flags;
	bool follows_threads;
	bool filtered;
	bool ended;
	int64_t to_ns; /* the selection's, or the trace's end */

	/* Nonzero makes the cursor return, once it has dealt with the current event. */
	int interruption;
	struct kutap_error failure;

	kutap_event_fn *on_event;
	kutap_span_fn *on_span;
	void *context;
	struct kt_batch *batch;
	const struct kt_requests *requests; /* is shown each batch of events ahead; or NULL */

	bool may_read_ahead; /* until the first read */
	struct kt_read_ahead *ahead; /* while a worker has the merge */
	struct kutap_event *queued; /* what is left of its batch */
	struct kutap_event *queued_end;

	/* Every so many steps it reports progress, and looks whether it should stop. */
	int steps_left;
	bool reports_progress;
	bool has_reported;
	const _Atomic bool *stopped; /* or NULL */

	const char *sigreturns[2]; /* the names of those calls */
	struct kt_waits waits;
	struct kt_stack *saved_stacks; /* by thread index, for KUtrace's entries */
	size_t saved_capacity;
	struct kt_cpu *cpus[KT_MAX_CPUS];
	struct kt_merge merge;
};

/* Runs until the end (0), a failure, or an interruption, which it returns. */
int kt_cursor_run(struct kutap_cursor *cursor, struct kutap_error *error);
void kt_batch_free(struct kt_batch *batch);

static inline void kt_cursor_out_of_memory(struct kutap_cursor *cursor)
{
	cursor->failure = (struct kutap_error){ -ENOMEM, "out of memory" };
	cursor->interruption = -ENOMEM;
}

static inline bool kt_cursor_selects(struct kutap_cursor *cursor, const struct kutap_span *span)
{
	return likely(!cursor->filtered) ||
	       (kt_selection_has_cpu(&cursor->selection, span->cpu) &&
		kt_selection_has_thread(&cursor->selection, span->thread));
}

/* Clips the span to the window, and hands it over if it is wanted. */
static inline void kt_cursor_emit(struct kutap_cursor *cursor, struct kutap_span *span,
				  int64_t start_ns, int64_t end_ns)
{
	int result;

	span->start_ns = MAX(start_ns, cursor->selection.from_ns);
	span->dur_ns = MIN(end_ns, cursor->to_ns) - span->start_ns;
	if (span->dur_ns <= 0 || !(cursor->span_kinds & KUTAP_BIT(span->kind)) ||
	    !kt_cursor_selects(cursor, span))
		return;
	result = cursor->on_span(span, cursor->context);
	if (unlikely(result) && !cursor->interruption) {
		cursor->interruption = result;
		/* A visitor that stops gets no more calls; a full batch queues the rest. */
		if (!cursor->batch)
			cursor->span_kinds = cursor->event_types = 0;
	}
}

void kt_cpu_init(struct kutap_cursor *cursor, struct kt_cpu *cpu, uint32_t id);
void kt_spans_step(struct kutap_cursor *cursor, struct kt_cpu *cpu, struct kutap_event *event);
void kt_spans_finish(struct kutap_cursor *cursor, struct kt_cpu *cpu);

/* Each takes the CPU's state from before the event. */
void kt_waits_sched_out(struct kutap_cursor *cursor, const struct kt_cpu *cpu, int64_t time_ns,
			enum kutap_thread_state state);
void kt_waits_enter_gap(struct kutap_cursor *cursor, const struct kt_cpu *cpu, int64_t time_ns);
/* Returns the RPC that the thread was working on. */
uint64_t kt_waits_sched_in(struct kutap_cursor *cursor, const struct kt_cpu *cpu,
			   const struct kutap_thread *thread, int64_t time_ns, bool by_switch);
void kt_waits_wake(struct kutap_cursor *cursor, const struct kt_cpu *cpu,
		   const struct kutap_event *event);
/* For the sleep being emitted: since when the waker's CPU has been in what made the wakeup. */
int64_t kt_waits_waker_since_ns(const struct kutap_cursor *cursor, const struct kutap_span *sleep);
void kt_waits_fork(struct kutap_cursor *cursor, const struct kutap_event *event);
/* Takes those of KT_SLEEP_CAUSES. */
void kt_waits_take_cause(struct kutap_cursor *cursor, const struct kutap_event *event);
/* Of the sleep that the thread is in, or is about to begin. */
struct kt_sleep_cause kt_waits_cause(const struct kutap_cursor *cursor,
				     const struct kutap_thread *thread);
void kt_waits_peek(struct kutap_cursor *cursor, const struct kutap_thread *thread, int64_t now_ns);
void kt_waits_finish(struct kutap_cursor *cursor);

enum kutap_wait_reason kt_wait_reason(struct kt_waits *waits, const struct kt_sleep *sleep);
/* Whether a kernel thread of this name runs interrupt handlers or softirqs. */
bool kt_is_interrupt_thread(const char *name);

/* Whether a sleep in this state is uninterruptible. */
static inline bool kt_is_blocked(enum kutap_thread_state state)
{
	return state == KUTAP_STATE_BLOCKED || state == KUTAP_STATE_IO;
}

#endif
