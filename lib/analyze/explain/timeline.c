// SPDX-License-Identifier: MIT
/* The timeline's callbacks, and the time that threads spend on a CPU. */
#include "analyze/explain/timeline.h"

#include <stdlib.h>

/* A third of it is for transfers. */
#define HISTORY_BYTES (72 << 20)
#define FORGET_AFTER_NS (10 * NS_PER_S)
/* Shorter calls count as plain running: a segment for each would fill the histories. */
#define LONG_CALL_NS (50 * NS_PER_US)
#define MIN_NAMED_NS NS_PER_MS
#define MAX_STEAL_SEGMENTS 256

#define AIO_CALLS (KT_SYSCALL_AIO_SUBMIT | KT_SYSCALL_AIO_COLLECT | KT_SYSCALL_AIO_DESTROY)
#define FREEZER_EVENTS (KUTAP_BIT(KUTAP_EVENT_FREEZE) | KUTAP_BIT(KUTAP_EVENT_FROZEN))
#define EVENTS                                                                        \
	(KUTAP_BIT(KUTAP_EVENT_FAULT_ENTER) | KUTAP_BIT(KUTAP_EVENT_FAULT_EXIT) |     \
	 KUTAP_BIT(KUTAP_EVENT_SOFTIRQ_ENTER) | KUTAP_BIT(KUTAP_EVENT_SWITCH) |       \
	 KUTAP_BIT(KUTAP_EVENT_MIGRATE) | KUTAP_BIT(KUTAP_EVENT_FORK) |               \
	 KUTAP_BIT(KUTAP_EVENT_EXEC) | KUTAP_BIT(KUTAP_EVENT_FUTEX) |                 \
	 KUTAP_BIT(KUTAP_EVENT_STEAL) | KUTAP_BIT(KUTAP_EVENT_RECLAIM_ENTER) |        \
	 KUTAP_BIT(KUTAP_EVENT_RECLAIM_EXIT) | KUTAP_BIT(KUTAP_EVENT_RECLAIM_LIMIT) | \
	 KUTAP_BIT(KUTAP_EVENT_LOST) | KT_THROTTLE_EVENTS | FREEZER_EVENTS)

#define UNDIVIDED_EVENTS (KUTAP_BIT(KUTAP_EVENT_CALL) | KUTAP_BIT(KUTAP_EVENT_BLOCK_QUEUE))

/* Just outside a trimmed trace, these events tell how the waits at its edges began and ended. */
#define OUT_OF_RANGE_EVENTS \
	(FREEZER_EVENTS | KUTAP_BIT(KUTAP_EVENT_SWITCH) | KUTAP_BIT(KUTAP_EVENT_FUTEX))

const char kt_major_fault[] = "major", kt_minor_fault[] = "minor";

static struct kt_task *new_task(struct kt_timeline *timeline, size_t index)
{
	struct kt_task *task = NULL;

	if (kt_reserve(timeline->tasks, timeline->task_capacity, index + 1))
		task = timeline->tasks[index] = calloc(1, sizeof(*task));
	if (!task) {
		timeline->out_of_memory = true;
		return NULL;
	}
	task->end_ns = task->call_ns = task->fault_ns = task->reclaim_ns = KT_NEVER;
	task->submit_ns = task->fork_ns = task->launched_ns = KT_NEVER;
	task->unsettled = UINT64_MAX;
	task->argument = KT_NO_ARGUMENT;
	task->prev_state = KUTAP_STATE_UNKNOWN;
	task->cpu = KT_SEGMENT_NO_CPU;
	return task;
}

struct kt_task *kt_timeline_get_task(struct kt_timeline *timeline,
				     const struct kutap_thread *thread)
{
	struct kt_task *task;

	if (!thread->tid)
		return NULL;
	task = kt_timeline_task(timeline, thread) ?: new_task(timeline, thread->index);
	if (task && unlikely(task->thread != thread)) {
		task->thread = thread;
		task->serves_interrupts = kt_serves_interrupts(thread);
		if (timeline->on_thread)
			timeline->on_thread(timeline, task);
	}
	return task;
}

static inline bool make_room(struct kt_timeline *timeline, struct kt_history *history)
{
	timeline->segment_count++;
	if (likely(!kt_history_is_full(history)) || kt_history_grow(history, &timeline->free_bytes))
		return true;
	timeline->out_of_memory = true;
	return false;
}

static inline bool try_extend(struct kt_segment *last, const struct kt_segment *next)
{
	if (!last || last->end_ns != next->start_ns || last->cause != next->cause ||
	    last->began_ns != next->began_ns || last->name != next->name ||
	    last->other != next->other || last->flags != next->flags || last->cpu != next->cpu ||
	    last->stolen_ns || last->resource != next->resource)
		return false;
	last->end_ns = next->end_ns;
	return true;
}

static void add_delay(struct kt_timeline *timeline, struct kt_task *task, int64_t start_ns,
		      int64_t end_ns, uint32_t cpu)
{
	const struct kt_selection *selection = timeline->selection;

	start_ns = MAX(MAX(start_ns, selection->from_ns), task->bursts.open.end_ns);
	end_ns = MIN(end_ns, selection->to_ns);
	if (start_ns >= end_ns ||
	    (selection->by_cpu && (cpu >= KT_MAX_CPUS || !kt_selection_has_cpu(selection, cpu))))
		return;
	kt_bursts_add(&task->bursts, start_ns, end_ns, timeline->min_delay_ns);
	if (task->maybe_lock && task->maybe_lock->pending)
		kt_bursts_add(&task->maybe_lock->bursts, start_ns, end_ns, timeline->min_delay_ns);
}

static void flush_all(struct kt_timeline *timeline, struct kt_task *task)
{
	task->unsettled = UINT64_MAX;
	timeline->flush(timeline, task);
}

void kt_timeline_flush(struct kt_timeline *timeline, struct kt_task *task)
{
	if (task->targets && task->fault_ns == KT_NEVER)
		timeline->flush(timeline, task);
}

void kt_timeline_add(struct kt_timeline *timeline, struct kt_task *task, struct kt_segment *segment)
{
	struct kt_history *history = &task->history;

	/* CPUs whose clocks disagree can show a thread in two places. */
	segment->start_ns = MAX(segment->start_ns, task->end_ns);
	if (segment->start_ns >= segment->end_ns)
		return;
	task->end_ns = segment->end_ns;
	if (timeline->on_segment && !task->is_watched && !task->is_peeked)
		timeline->on_segment(timeline, task);
	if ((segment->flags & (KT_SEGMENT_DELAY | KT_SEGMENT_BENIGN)) == KT_SEGMENT_DELAY)
		add_delay(timeline, task, segment->start_ns, segment->end_ns, segment->cpu);
	if (!timeline->flush ||
	    (task->flushed < history->end && try_extend(kt_history_last(history), segment)) ||
	    !make_room(timeline, history))
		return;
	if (task->targets && kt_history_is_full(history) && task->flushed <= history->first)
		flush_all(timeline, task);
	*kt_history_push(history) = *segment;
}

static void add_to_history(struct kt_timeline *timeline, struct kt_history *history,
			   const struct kt_segment *segment)
{
	if (!try_extend(kt_history_last(history), segment) && make_room(timeline, history))
		*kt_history_push(history) = *segment;
}

static void handle_gap(struct kt_timeline *timeline, struct kt_timeline_cpu *cpu,
		       struct kt_segment *segment)
{
	kt_add(&timeline->gap_ns, segment->end_ns - segment->start_ns);
	cpu->gap_until_ns = segment->end_ns;
	segment->cause = KUTAP_CAUSE_LOST;
	if (timeline->flush) {
		add_to_history(timeline, &cpu->history, segment);
		add_to_history(timeline, &cpu->gaps, segment);
	}
}

/* Sets the cause as seen by a thread that waits for this CPU. */
static inline void classify_for_cpu(struct kt_timeline_cpu *cpu, const struct kutap_span *span,
				    struct kt_segment *segment)
{
	struct kt_task *task = cpu->task;

	if (span->kind == KUTAP_SPAN_IRQ || span->kind == KUTAP_SPAN_SOFTIRQ) {
		bool soft = span->kind == KUTAP_SPAN_SOFTIRQ;

		segment->cause = soft ? KUTAP_CAUSE_SOFTIRQ : KUTAP_CAUSE_IRQ;
		segment->name = span->name;
		segment->began_ns = soft ? cpu->softirq_ns : span->start_ns;
		segment->flags = span->flags & KUTAP_FLAG_ESTIMATED ? KT_SEGMENT_INFERRED : 0;
	} else if (!task) {
		segment->cause = KUTAP_CAUSE_IDLE;
	} else if (span->kind == KUTAP_SPAN_SYSCALL && unlikely(span->dur_ns >= LONG_CALL_NS)) {
		if (task->call_ns == KT_NEVER)
			task->call_ns = span->start_ns;
		segment->name = span->name;
		segment->began_ns = task->call_ns;
	}
}

/* Changes the cause to that seen by the thread on the CPU. */
static inline void classify_for_thread(struct kt_task *task, const struct kutap_span *span,
				       struct kt_segment *segment)
{
	segment->other = NULL;
	if (segment->cause == KUTAP_CAUSE_SOFTIRQ && task->serves_interrupts)
		return;
	if (segment->cause != KUTAP_CAUSE_RUNNING) {
		segment->flags |= KT_SEGMENT_DELAY;
	} else if (unlikely(task->reclaim_ns != KT_NEVER)) {
		segment->cause = KUTAP_CAUSE_RECLAIM;
		segment->name = task->reclaim_name;
		segment->resource = task->reclaim_limit;
		segment->began_ns = task->reclaim_ns;
		segment->flags = task->thread->flags & KUTAP_THREAD_KERNEL ? 0 : KT_SEGMENT_DELAY;
	} else if (span->kind == KUTAP_SPAN_FAULT) {
		segment->cause = KUTAP_CAUSE_FAULT;
		segment->name = span->code == KT_PAGE_FAULT ? kt_minor_fault : span->name;
		segment->began_ns = task->fault_ns == KT_NEVER ? span->start_ns : task->fault_ns;
		segment->flags = (span->flags & KUTAP_FLAG_ESTIMATED ? KT_SEGMENT_INFERRED : 0) |
				 (span->flags & KUTAP_FLAG_MAJOR ? KT_SEGMENT_DELAY : 0);
	}
}

static void handle_thread(struct kt_timeline *timeline, struct kt_timeline_cpu *cpu,
			  const struct kutap_span *span)
{
	cpu->thread = span->thread;
	cpu->task = kt_timeline_get_task(timeline, span->thread);
	if (!cpu->task)
		return;
	kt_first_sleep_add(timeline, cpu->task, span);
	if (kt_selection_has_cpu(timeline->selection, span->cpu))
		cpu->task->on_selected_cpu = true;
}

static inline void handle_call(struct kt_timeline *timeline, struct kt_task *task,
			       const struct kutap_span *span)
{
	uint32_t traits;

	if (span->kind != KUTAP_SPAN_SYSCALL)
		return;
	if (span->flags & KUTAP_FLAG_HAS_ARG)
		task->argument = span->arg;
	traits = kt_call_traits(timeline, span->name);
	if (unlikely(traits & KT_SYSCALL_FUTEX))
		kt_timeline_futex_call(timeline, task, span);
	else if (unlikely(traits & AIO_CALLS))
		kt_aio_add_call(timeline, task, span, traits);
	if (span->flags & (KUTAP_FLAG_HAS_RESULT | KUTAP_FLAG_NO_RESULT)) {
		task->call_ns = task->fault_ns = task->reclaim_ns = task->submit_ns = KT_NEVER;
		task->slept_in_call = false;
	}
}

/* Fast path: most spans only extend the last segments of their CPU and thread. */
static inline bool extend_running(struct kt_timeline *timeline, const struct kutap_span *span)
{
	struct kt_timeline_cpu *cpu = &timeline->cpus[span->cpu];
	struct kt_task *task = cpu->task;
	int64_t end_ns = span->start_ns + span->dur_ns;

	if (cpu->running != span->thread || span->kind > KUTAP_SPAN_SYSCALL ||
	    (span->dur_ns >= LONG_CALL_NS && span->kind == KUTAP_SPAN_SYSCALL) ||
	    cpu->end_ns != span->start_ns || task->end_ns != span->start_ns)
		return false;
	cpu->end_ns = task->end_ns = end_ns;
	cpu->times.busy_ns += span->dur_ns;
	if (timeline->flush)
		kt_history_last(&cpu->history)->end_ns = kt_history_last(&task->history)->end_ns =
			end_ns;
	handle_call(timeline, task, span);
	return true;
}

static inline void count_time(struct kt_cpu_times *times, const struct kt_segment *segment)
{
	int64_t dur_ns = segment->end_ns - segment->start_ns;

	*(segment->cause == KUTAP_CAUSE_IDLE ? &times->idle_ns : &times->busy_ns) += dur_ns;
	if (segment->cause == KUTAP_CAUSE_IRQ || segment->cause == KUTAP_CAUSE_SOFTIRQ)
		times->interrupt_ns += dur_ns;
}

static void handle_cpu_span(struct kt_timeline *timeline, const struct kutap_span *span)
{
	struct kt_timeline_cpu *cpu = &timeline->cpus[span->cpu];
	struct kt_segment segment = {
		.start_ns = MAX(span->start_ns, cpu->end_ns),
		.end_ns = span->start_ns + span->dur_ns,
		.other = span->thread,
		.cpu = span->cpu,
		.cause = KUTAP_CAUSE_RUNNING,
	};
	struct kt_task *task;

	if (cpu->thread != span->thread)
		handle_thread(timeline, cpu, span);
	task = cpu->task;
	cpu->running = NULL;
	if (likely(segment.start_ns < segment.end_ns)) {
		cpu->end_ns = segment.end_ns;
		if (unlikely(span->kind >= KUTAP_SPAN_LOST))
			return handle_gap(timeline, cpu, &segment);
		classify_for_cpu(cpu, span, &segment);
		count_time(&cpu->times, &segment);
		if (timeline->flush)
			add_to_history(timeline, &cpu->history, &segment);
		if (segment.cause == KUTAP_CAUSE_IDLE)
			cpu->idle_ns +=
				MAX(MIN(segment.end_ns, timeline->selection->to_ns) -
					    MAX(segment.start_ns, timeline->selection->from_ns),
				    0);
		if (task) {
			task->cpu = span->cpu;
			classify_for_thread(task, span, &segment);
			kt_timeline_add(timeline, task, &segment);
			if (segment.cause == KUTAP_CAUSE_RUNNING && !segment.name &&
			    segment.start_ns < segment.end_ns && !timeline->out_of_memory)
				cpu->running = span->thread;
		}
	}
	if (task)
		handle_call(timeline, task, span);
}

void kt_timeline_sync_cpu(struct kt_timeline *timeline, uint32_t id, int64_t time_ns)
{
	const struct kt_cpu *cpu =
		id < timeline->cpu_count ? kt_pass_cpu(&timeline->pass, id) : NULL;
	const struct kt_frame *frame;
	struct kutap_span span;

	if (!cpu)
		return;
	frame = &cpu->stack.frames[kt_stack_top(&cpu->stack)];
	span = (struct kutap_span){
		.start_ns = MAX(cpu->since_ns, timeline->pass.from_ns),
		.name = frame->name,
		.thread = cpu->thread,
		.kind = frame->kind,
		.cpu = id,
		.code = frame->code,
		.flags = frame->flags & KUTAP_FLAG_HAS_ARG,
		.arg = frame->arg,
	};
	span.dur_ns = time_ns - span.start_ns;
	if (span.dur_ns > 0)
		handle_cpu_span(timeline, &span);
}

static __attribute__((noinline)) int handle_any_span(struct kt_timeline *timeline,
						     const struct kutap_span *span)
{
	if (unlikely(timeline->cpu_wait.thread))
		kt_timeline_end_cpu_wait(timeline, KUTAP_NO_CPU);
	if (likely(span->cpu < timeline->cpu_count))
		handle_cpu_span(timeline, span);
	else if (span->kind == KUTAP_SPAN_WAIT && span->code == KUTAP_WAIT_CPU)
		timeline->cpu_wait = *span;
	else if (span->kind == KUTAP_SPAN_WAIT)
		kt_timeline_sleep(timeline, span);
	return timeline->out_of_memory;
}

static __attribute__((noinline)) int clip_span(struct kt_timeline *timeline, struct kutap_span span)
{
	int64_t end_ns = MIN(span.start_ns + span.dur_ns, timeline->duration_ns);

	span.start_ns = MAX(span.start_ns, 0);
	span.dur_ns = end_ns - span.start_ns;
	return span.dur_ns > 0 ? handle_any_span(timeline, &span) : 0;
}

static int handle_span(const struct kutap_span *span, void *context)
{
	struct kt_timeline *timeline = context;

	if (unlikely(span->start_ns < 0 || span->start_ns + span->dur_ns > timeline->duration_ns))
		return clip_span(timeline, *span);
	if (likely(span->cpu < timeline->cpu_count) && extend_running(timeline, span))
		return 0;
	return handle_any_span(timeline, span);
}

/*
 * Relabels a fault's segments: only its exit tells whether it was major, and spans after a sleep
 * within it are not marked as a fault.
 */
static void end_fault(struct kt_task *task, const struct kutap_event *event)
{
	const struct kt_history *history = &task->history;
	bool major = event->flags & KUTAP_FLAG_MAJOR;

	if (task->fault_ns == KT_NEVER || event->flags & KUTAP_FLAG_ESTIMATED ||
	    event->code != KT_PAGE_FAULT)
		return;
	for (uint64_t i = history->end; i > history->first; i--) {
		struct kt_segment *segment = kt_history_at(history, i - 1);
		bool asleep = segment->flags & KT_SEGMENT_ASLEEP;

		if (segment->start_ns < task->fault_ns)
			break;
		if (segment->cause != KUTAP_CAUSE_FAULT && segment->cause != KUTAP_CAUSE_RUNNING &&
		    (!asleep || segment->cause == KUTAP_CAUSE_RECLAIM))
			continue;
		segment->cause = KUTAP_CAUSE_FAULT;
		segment->name = major ? kt_major_fault : kt_minor_fault;
		segment->began_ns = task->fault_ns;
		segment->flags &= ~KT_SEGMENT_INFERRED;
		segment->flags |= major || asleep ? KT_SEGMENT_DELAY : 0;
	}
}

/* Nothing runs while time is stolen, so it most likely lies in the longest recent segments. */
static void assign_steal(struct kt_history *history, int64_t since_ns, int64_t stolen_ns)
{
	while (stolen_ns > 0) {
		struct kt_segment *longest = NULL;
		int64_t room_ns = 0;

		for (uint64_t i = history->end;
		     i > history->first && history->end - i < MAX_STEAL_SEGMENTS; i--) {
			struct kt_segment *at = kt_history_at(history, i - 1);

			if (at->end_ns <= since_ns || at->cause == KUTAP_CAUSE_CPU_WAIT ||
			    at->cause == KUTAP_CAUSE_LOST || at->flags & KT_SEGMENT_ASLEEP)
				break;
			if (at->end_ns - at->start_ns - at->stolen_ns > room_ns) {
				room_ns = at->end_ns - at->start_ns - at->stolen_ns;
				longest = at;
			}
		}
		if (!longest)
			return;
		longest->stolen_ns += MIN(room_ns, stolen_ns);
		stolen_ns -= room_ns;
	}
}

static void handle_steal(struct kt_timeline *timeline, struct kt_task *task,
			 const struct kutap_event *event)
{
	struct kt_timeline_cpu *cpu = &timeline->cpus[event->cpu];
	int64_t since_ns = MIN(cpu->steal_ns, event->time_ns - event->value);

	kt_timeline_sync_cpu(timeline, event->cpu, event->time_ns);
	assign_steal(&cpu->history, since_ns, event->value);
	cpu->steal_ns = event->time_ns;
	kt_add(&cpu->times.steal_ns, MAX(event->value, 0));
	if (!task)
		return;
	assign_steal(&task->history, since_ns, event->value);
	/* The tick that reports steal time is already a delay, and delays must be in order. */
	task->bursts.open.end_ns = MIN(task->bursts.open.end_ns, event->time_ns - event->value);
	add_delay(timeline, task, event->time_ns - event->value, event->time_ns, event->cpu);
}

/*
 * A rise in a running thread's priority may show only as it leaves the CPU. It is taken to have come
 * early, since that is what lets a thread keep others waiting for long.
 */
static void backdate_priority(struct kt_timeline_cpu *cpu, const struct kutap_thread *leaving)
{
	const struct kutap_thread *before = cpu->thread;

	if (!before || before->index != leaving->index || before->priority <= leaving->priority)
		return;
	for (uint64_t i = cpu->history.end;
	     i > cpu->history.first && kt_history_at(&cpu->history, i - 1)->other == before; i--)
		kt_history_at(&cpu->history, i - 1)->other = leaving;
}

static void handle_switch(struct kt_timeline *timeline, struct kt_task *prev,
			  const struct kutap_event *event)
{
	struct kt_task *next = kt_timeline_get_task(timeline, event->other);

	if (prev) {
		backdate_priority(&timeline->cpus[event->cpu], event->thread);
		kt_first_sleep_add(timeline, prev, NULL);
		prev->prev_state = event->code;
		prev->cpu = event->cpu;
	}
	/* By its next sleep, a thread has shown what its last was for. */
	if (prev && event->code != KUTAP_STATE_RUNNABLE && !prev->slept_in_call &&
	    !prev->retries.call_name) {
		prev->unsettled = UINT64_MAX;
		kt_timeline_flush(timeline, prev);
	}
	if (timeline->cpu_wait.thread && timeline->cpu_wait.thread->index == event->other->index)
		kt_timeline_end_cpu_wait(timeline, event->cpu);
	if (next && !next->first_sleep)
		next->move_count = 0;
	/* No call's end will say that its sleep is over. */
	if (next && timeline->trace->is_undivided) {
		next->futex = 0;
		next->futex_slept = false;
	}
}

static void handle_thread_event(struct kt_timeline *timeline, struct kt_task *task,
				const struct kutap_event *event)
{
	static const char *const reclaims[] = { "reclaim", "cgroup_reclaim", "compaction" };

	switch (event->type) {
	case KUTAP_EVENT_FAULT_ENTER:
		task->fault_ns = event->time_ns;
		task->reclaim_ns = KT_NEVER;
		return;
	case KUTAP_EVENT_FAULT_EXIT:
		end_fault(task, event);
		task->fault_ns = task->reclaim_ns = KT_NEVER;
		return;
	case KUTAP_EVENT_FREEZE:
	case KUTAP_EVENT_FROZEN:
		return kt_freezer_add_event(timeline, task, event);
	case KUTAP_EVENT_EXEC:
		task->launched_ns = event->time_ns;
		return;
	case KUTAP_EVENT_CALL:
		return kt_sampled_call_add(timeline, task, event);
	case KUTAP_EVENT_BLOCK_QUEUE:
		return kt_aio_add_io(timeline, task, event->time_ns);
	case KUTAP_EVENT_FUTEX:
		task->futex = event->detail & ~KT_FUTEX_PARTIAL;
		task->futex_operation = event->code;
		task->futex_slept = true;
		return;
	case KUTAP_EVENT_RECLAIM_LIMIT:
		task->reclaim_limit =
			kt_resources_cgroup(timeline->resources, timeline->trace, event->detail,
					    kutap_memory_limit_name(event->code) ?: "");
		return;
	case KUTAP_EVENT_RECLAIM_ENTER:
	case KUTAP_EVENT_RECLAIM_EXIT:
		kt_timeline_sync_cpu(timeline, event->cpu, event->time_ns);
		if (event->type == KUTAP_EVENT_RECLAIM_EXIT)
			task->reclaim_limit = NULL;
		task->reclaim_ns =
			event->type == KUTAP_EVENT_RECLAIM_ENTER ? event->time_ns : KT_NEVER;
		task->reclaim_name = reclaims[event->code < ARRAY_SIZE(reclaims) ? event->code : 0];
		return;
	}
}

/* Returns the alarm's result. */
static int ring_alarm(struct kt_timeline *timeline, int64_t now_ns)
{
	for (uint32_t cpu = 0; cpu < timeline->cpu_count; cpu++)
		kt_timeline_sync_cpu(timeline, cpu, now_ns);
	timeline->result = 0;
	timeline->on_alarm(timeline, now_ns);
	/* The last segments may have been summed, or have had another after them for a moment. */
	for (uint32_t cpu = 0; cpu < timeline->cpu_count; cpu++)
		timeline->cpus[cpu].running = NULL;
	return timeline->out_of_memory ? -ENOMEM : timeline->result;
}

static int handle_event(const struct kutap_event *event, void *context)
{
	struct kt_timeline *timeline = context;
	struct kt_task *task = kt_timeline_get_task(timeline, event->thread);

	if (event->cpu >= timeline->cpu_count ||
	    ((event->time_ns < 0 || event->time_ns > timeline->duration_ns) &&
	     !(KUTAP_BIT(event->type) & OUT_OF_RANGE_EVENTS)))
		return timeline->out_of_memory;
	switch (event->type) {
	case KUTAP_EVENT_SOFTIRQ_ENTER:
		timeline->cpus[event->cpu].softirq_ns = event->time_ns;
		break;
	case KUTAP_EVENT_SWITCH:
		handle_switch(timeline, task, event);
		break;
	case KUTAP_EVENT_MIGRATE:
		kt_timeline_migrate(timeline, event);
		break;
	case KUTAP_EVENT_FORK:
		task = kt_timeline_get_task(timeline, event->other);
		if (task && task->end_ns == KT_NEVER)
			task->fork_ns = event->time_ns;
		if (task && event->other->tid == event->other->pid)
			task->launched_ns = event->time_ns;
		break;
	case KUTAP_EVENT_LOST:
		timeline->lost_events += event->value;
		break;
	case KUTAP_EVENT_STEAL:
		handle_steal(timeline, task, event);
		break;
	case KUTAP_EVENT_THROTTLE:
	case KUTAP_EVENT_UNTHROTTLE:
		if (kt_cgroups_add_event(timeline->cgroups, event))
			timeline->out_of_memory = true;
		break;
	default:
		if (task)
			handle_thread_event(timeline, task, event);
	}
	timeline->cpus[event->cpu].running = NULL;
	if (unlikely(timeline->on_alarm) && event->time_ns >= timeline->alarm_ns)
		return ring_alarm(timeline, event->time_ns);
	return timeline->out_of_memory;
}

void kt_timeline_settle(struct kt_timeline *timeline)
{
	if (timeline->is_settled)
		return;
	timeline->is_settled = true;
	if (timeline->cpu_wait.thread)
		kt_timeline_end_cpu_wait(timeline, KUTAP_NO_CPU);
	for (size_t i = 0; i < timeline->task_capacity; i++) {
		struct kt_task *task = timeline->tasks[i];

		if (!task)
			continue;
		kt_first_sleep_add(timeline, task, NULL);
		kt_bursts_close(&task->bursts, timeline->min_delay_ns);
		if (task->targets)
			flush_all(timeline, task);
	}
}

static int finish(struct kt_timeline *timeline)
{
	kt_timeline_settle(timeline);
	timeline->has_finished = true;
	timeline->result = 0;
	if (timeline->on_alarm)
		timeline->on_alarm(timeline, INT64_MAX);
	kt_cgroups_finish(timeline->cgroups,
			  MIN(timeline->pass.to_ns, timeline->trace->info.duration_ns));
	return timeline->result;
}

int kt_timeline_open(struct kt_timeline *timeline, int64_t from_ns, int64_t to_ns,
		     struct kutap_error *error)
{
	const struct kutap_info *info = &timeline->trace->info;
	size_t cpu_count = kt_trace_cpu_limit(timeline->trace);
	size_t history_bytes = timeline->history_bytes ?: HISTORY_BYTES;

	timeline->cpus = calloc(cpu_count + 1, sizeof(*timeline->cpus));
	if (!timeline->cpus)
		return kt_no_memory(error);
	timeline->cpu_count = cpu_count;
	timeline->duration_ns = info->duration_ns;
	timeline->free_bytes = history_bytes - history_bytes / 3;
	timeline->free_transfer_bytes = history_bytes / 3;
	timeline->sees_migrations = strstr(info->hooks, "migrate");
	timeline->pass = (struct kt_pass){
		.from_ns = MAX(from_ns, 0),
		.to_ns = to_ns,
		.event_types = EVENTS | (timeline->trace->is_undivided ? UNDIVIDED_EVENTS : 0),
		/* Lets OUT_OF_RANGE_EVENTS through. handle_span() clips the spans. */
		.unclipped_start = from_ns <= 0,
		.unclipped_end = !to_ns || to_ns >= info->duration_ns,
		.idle_threads = timeline->selection,
		.on_event = handle_event,
		.on_span = handle_span,
		.on_interval = timeline->on_interval,
		.on_request = timeline->on_request,
		.on_transfer = timeline->flush ? kt_transfers_add : NULL,
		.services = timeline->connections->services,
		.on_wait = timeline->flush ? kt_timeline_name_sleep : NULL,
		.resources = timeline->flush ? timeline->resources : NULL,
		.min_named_ns = MIN_NAMED_NS,
		.context = timeline,
	};
	return 0;
}

int kt_timeline_run(struct kt_timeline *timeline, struct kutap_error *error)
{
	int result = kt_pass_run(&timeline->pass, timeline->trace, error);

	/* A quiet machine has no event to ring the alarm. */
	if (result == -EAGAIN && timeline->on_alarm &&
	    kt_pass_horizon_ns(&timeline->pass) >= timeline->alarm_ns)
		result = ring_alarm(timeline, kt_pass_horizon_ns(&timeline->pass)) ?: result;
	else if (!result)
		result = finish(timeline);
	return timeline->out_of_memory ? kt_no_memory(error) : result;
}

int kt_timeline_read(struct kt_timeline *timeline, int64_t from_ns, int64_t to_ns,
		     struct kutap_error *error)
{
	return kt_timeline_open(timeline, from_ns, to_ns, error)
		       ?: kt_timeline_run(timeline, error);
}

static void forget(struct kt_history *history, size_t item_bytes, size_t *free_bytes)
{
	*free_bytes += history->capacity * item_bytes;
	free(history->items);
	*history = (struct kt_history){ 0 };
}

void kt_timeline_forget_dead(struct kt_timeline *timeline, int64_t now_ns)
{
	if (timeline->segment_count - timeline->forgot_at < timeline->task_capacity)
		return;
	timeline->forgot_at = timeline->segment_count;
	for (size_t i = 0; i < timeline->task_capacity; i++) {
		struct kt_task *task = timeline->tasks[i];

		if (!task || task->prev_state != KUTAP_STATE_DEAD ||
		    task->end_ns > now_ns - FORGET_AFTER_NS)
			continue;
		forget(&task->history, sizeof(struct kt_segment), &timeline->free_bytes);
		forget(&task->transfers, sizeof(struct kt_socket_io),
		       &timeline->free_transfer_bytes);
	}
}

void kt_timeline_free(struct kt_timeline *timeline)
{
	for (size_t i = 0; i < timeline->task_capacity; i++) {
		if (!timeline->tasks[i])
			continue;
		free(timeline->tasks[i]->history.items);
		free(timeline->tasks[i]->transfers.items);
		free(timeline->tasks[i]->maybe_lock);
		free(timeline->tasks[i]->first_sleep);
		free(timeline->tasks[i]);
	}
	for (size_t i = 0; i < timeline->cpu_count; i++) {
		free(timeline->cpus[i].history.items);
		free(timeline->cpus[i].gaps.items);
	}
	kt_table_free(&timeline->aio_contexts, free);
	kt_table_free(&timeline->freezers, free);
	free(timeline->peeked);
	free(timeline->tasks);
	free(timeline->cpus);
	kt_pass_close(&timeline->pass);
}
