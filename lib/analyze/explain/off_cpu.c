// SPDX-License-Identifier: MIT
/* Turns sleeps and waits for a CPU into timeline segments. */
#include <linux/futex.h>
#include <stdlib.h>

#include "analyze/explain/timeline.h"

#define MAX_LOCKS 65536
/* A migration this soon after a wakeup is wakeup placement, not a wait on the old CPU. */
#define WAKE_MIGRATION_NS (200 * NS_PER_US)
/* A thread that sleeps again this soon has lost the race for the lock. */
#define RETRY_NS (200 * NS_PER_US)
/* An uninterruptible sleep this long is a delay, whatever it waits for. */
#define HANG_NS NS_PER_S
#define LAUNCH_NS (5 * NS_PER_S)
#define FUTEX_COMMAND(operation) ((operation)&0x7f)
#define LOCK_PI2 13
#define SETTLE_NS (20 * NS_PER_MS)

static const uint8_t causes[] = {
	[KUTAP_WAIT_UNKNOWN] = KUTAP_CAUSE_UNKNOWN, [KUTAP_WAIT_LOCK] = KUTAP_CAUSE_LOCK,
	[KUTAP_WAIT_DISK] = KUTAP_CAUSE_DISK,	    [KUTAP_WAIT_NETWORK] = KUTAP_CAUSE_NETWORK,
	[KUTAP_WAIT_PIPE] = KUTAP_CAUSE_PIPE,	    [KUTAP_WAIT_TIMER] = KUTAP_CAUSE_TIMER,
	[KUTAP_WAIT_MEMORY] = KUTAP_CAUSE_MEMORY,   [KUTAP_WAIT_CHILD] = KUTAP_CAUSE_CHILD,
	[KUTAP_WAIT_WORK] = KUTAP_CAUSE_IDLE,	    [KUTAP_WAIT_STOPPED] = KUTAP_CAUSE_STOPPED,
	[KUTAP_WAIT_LOST] = KUTAP_CAUSE_LOST,
};

uint8_t kt_cause_of_wait(uint32_t reason)
{
	return reason < ARRAY_SIZE(causes) ? causes[reason] : KUTAP_CAUSE_UNKNOWN;
}

/* Only 16 bits of a call's argument are recorded, so unlocks are matched by those. */
static uint64_t lock_hash(const struct kutap_thread *thread, uint16_t address)
{
	return kt_mix(0, (uint64_t)thread->pid << 16 | address);
}

bool kt_futex_is_lock(const struct kt_table *locks, const struct kutap_thread *thread,
		      uint64_t futex)
{
	return futex && kt_table_find(locks, lock_hash(thread, futex), NULL, NULL);
}

static void confirm_lock(struct kt_timeline *timeline, struct kt_task *task)
{
	struct kt_table *locks = timeline->locks;
	uint64_t hash = lock_hash(task->thread, task->maybe_lock->address);

	task->bursts = task->maybe_lock->bursts;
	task->maybe_lock->pending = false;
	if (locks->count < MAX_LOCKS && !kt_table_find(locks, hash, NULL, NULL) &&
	    !kt_table_add(locks, hash, locks))
		timeline->out_of_memory = true;
}

void kt_timeline_futex_call(struct kt_timeline *timeline, struct kt_task *task,
			    const struct kutap_span *span)
{
	const struct kt_maybe_lock *maybe = task->maybe_lock;

	if (!(span->flags & KUTAP_FLAG_HAS_RESULT))
		return;
	/* Whoever had to wait for a mutex wakes the next in line as it unlocks. */
	if (maybe && maybe->pending && maybe->address == task->argument && !task->futex_slept &&
	    span->result >= 0)
		confirm_lock(timeline, task);
	task->futex_slept = false;
	task->futex = 0;
}

static void suspect_lock(struct kt_timeline *timeline, struct kt_task *task,
			 const struct kt_segment *sleep)
{
	const struct kt_selection *selection = timeline->selection;
	int64_t start_ns = MAX(MAX(sleep->start_ns, task->end_ns), selection->from_ns);
	int64_t end_ns = MIN(sleep->end_ns, selection->to_ns);
	struct kt_maybe_lock *maybe = task->maybe_lock ?: calloc(1, sizeof(*maybe));

	task->maybe_lock = maybe;
	if (!maybe) {
		timeline->out_of_memory = true;
		return;
	}
	if (!maybe->pending || maybe->address != (uint16_t)sleep->futex ||
	    sleep->start_ns - MAX(maybe->end_ns, maybe->bursts.open.end_ns) > RETRY_NS)
		maybe->bursts = task->bursts;
	maybe->pending = true;
	maybe->address = sleep->futex;
	maybe->end_ns = sleep->end_ns;
	if (start_ns < end_ns && kt_selection_has_cpu(selection, sleep->cpu))
		kt_bursts_add(&maybe->bursts, start_ns, end_ns, timeline->min_delay_ns);
}

/* Idle threads park on futexes too, so a sleep on one is a delay only with some evidence. */
static bool is_contended(const struct kt_timeline *timeline, const struct kt_task *task,
			 const struct kt_segment *sleep)
{
	const struct kt_task *waker =
		sleep->other ? kt_timeline_task(timeline, sleep->other) : NULL;
	int command = task->futex ? FUTEX_COMMAND(task->futex_operation) : -1;

	if (command == FUTEX_LOCK_PI || command == LOCK_PI2 ||
	    kt_futex_is_lock(timeline->locks, task->thread, sleep->futex))
		return true;
	/* The C library's condition variables, semaphores and joins use another operation. */
	return command == FUTEX_WAIT && waker &&
	       kt_bursts_cover(&waker->bursts, sleep->start_ns, sleep->end_ns);
}

/*
 * Without system calls, an unlock is seen only if it wakes someone. Workers pass a condition
 * variable's signal on in the same way, but wait with another operation.
 */
static void confirm_by_wakeup(struct kt_timeline *timeline, const struct kt_task *task,
			      const struct kt_segment *sleep)
{
	struct kt_task *waker = sleep->other ? kt_timeline_task(timeline, sleep->other) : NULL;

	if (waker && waker->maybe_lock && waker->maybe_lock->pending && task->futex &&
	    FUTEX_COMMAND(task->futex_operation) == FUTEX_WAIT &&
	    waker->thread->pid == task->thread->pid &&
	    waker->maybe_lock->address == (uint16_t)task->futex)
		confirm_lock(timeline, waker);
}

static void handle_futex_sleep(struct kt_timeline *timeline, struct kt_task *task,
			       struct kt_segment *sleep)
{
	if (timeline->trace->is_undivided)
		confirm_by_wakeup(timeline, task, sleep);
	sleep->futex = task->futex ?: KT_FUTEX_PARTIAL | (uint16_t)task->argument;
	if (task->futex)
		sleep->flags &= ~KT_SEGMENT_INFERRED;
	if (is_contended(timeline, task, sleep))
		sleep->flags |= KT_SEGMENT_DELAY;
	else
		suspect_lock(timeline, task, sleep);
}

static bool is_in_softirq(const struct kutap_trace *trace, const struct kt_cpu *cpu,
			  const char *waker_name)
{
	if (!trace->lacks_softirqs)
		return kt_stack_top(&cpu->stack) == KT_LEVEL_SOFTIRQ;
	return !kt_cpu_is_in(cpu, KT_LEVEL_IRQ) && waker_name != trace->names.hrtimer &&
	       waker_name != trace->names.unnamed_irq;
}

static void find_waker(struct kt_timeline *timeline, const struct kutap_span *span,
		       struct kt_segment *sleep)
{
	const struct kt_cpu *cpu;

	if (span->waker_cpu >= timeline->cpu_count)
		return;
	if (timeline->flush)
		kt_timeline_sync_cpu(timeline, span->waker_cpu, sleep->end_ns);
	if (span->waker && span->waker->tid) {
		sleep->other = span->waker;
		return;
	}
	if (span->waker)
		return;
	sleep->name = span->waker_name;
	/* A softirq deferred to ksoftirqd is late by as long as that thread waited. */
	cpu = kt_pass_cpu(&timeline->pass, span->waker_cpu);
	if (cpu && is_in_softirq(timeline->trace, cpu, span->waker_name) &&
	    kt_serves_interrupts(cpu->thread)) {
		sleep->other = cpu->thread;
		sleep->flags |= KT_SEGMENT_BY_IRQ_THREAD;
	}
}

static void handle_memory_sleep(struct kt_task *task, struct kt_segment *sleep, bool seen)
{
	bool reclaiming = task->reclaim_ns != KT_NEVER;
	int64_t began_ns = reclaiming ? task->reclaim_ns : task->fault_ns;

	sleep->cause = reclaiming ? KUTAP_CAUSE_RECLAIM : KUTAP_CAUSE_FAULT;
	sleep->name = reclaiming			   ? task->reclaim_name
		      : task->prev_state == KUTAP_STATE_IO ? kt_major_fault
							   : kt_minor_fault;
	sleep->call_name = NULL;
	if (began_ns != KT_NEVER)
		sleep->began_ns = began_ns;
	if (!(task->thread->flags & KUTAP_THREAD_KERNEL))
		sleep->flags |= KT_SEGMENT_DELAY;
	if (seen)
		sleep->flags &= ~KT_SEGMENT_INFERRED;
}

static void classify_sleep(struct kt_timeline *timeline, struct kt_task *task,
			   struct kt_segment *sleep, uint32_t traits)
{
	const char *page_fault = timeline->trace->names.traps[KT_PAGE_FAULT];
	bool for_io = task->prev_state == KUTAP_STATE_IO;
	bool blocked = kt_is_blocked(task->prev_state);
	bool user = !(task->thread->flags & KUTAP_THREAD_KERNEL);

	if (task->reclaim_ns != KT_NEVER)
		return handle_memory_sleep(task, sleep, true);
	/* Not every source sees a fault end, but little else does I/O outside a system call. */
	if (sleep->call_name == page_fault ||
	    (user && !sleep->call_name && !timeline->trace->is_undivided &&
	     (for_io || (blocked && task->fault_ns != KT_NEVER))))
		return handle_memory_sleep(task, sleep, false);
	if (!blocked)
		task->fault_ns = KT_NEVER;
	if (traits & KT_SYSCALL_FUTEX || task->futex) {
		task->futex_slept = true;
		if (!blocked && sleep->cause == KUTAP_CAUSE_LOCK)
			return handle_futex_sleep(timeline, task, sleep);
	}
	if (for_io || sleep->detail || sleep->cause == KUTAP_CAUSE_STOPPED ||
	    (sleep->cause == KUTAP_CAUSE_TIMER && traits & KT_SYSCALL_SLEEP))
		sleep->flags &= ~KT_SEGMENT_INFERRED;
	if (user && (blocked || sleep->cause == KUTAP_CAUSE_DISK) &&
	    sleep->cause != KUTAP_CAUSE_CHILD && sleep->cause != KUTAP_CAUSE_TIMER)
		sleep->flags |= KT_SEGMENT_DELAY;
	/* Writeback and journal threads always wait for the disk. Report their waiters instead. */
	else if (sleep->cause == KUTAP_CAUSE_DISK)
		sleep->flags |= KT_SEGMENT_DELAY | KT_SEGMENT_BENIGN;
}

/* Every program blocks briefly while it loads and exits, which is not worth reporting. */
static bool is_benign(const struct kt_timeline *timeline, const struct kt_task *task,
		      const struct kt_segment *sleep)
{
	uint32_t traits = kt_call_traits(timeline, sleep->call_name);
	bool unexplained =
		task->prev_state == KUTAP_STATE_BLOCKED &&
		(sleep->cause == KUTAP_CAUSE_UNKNOWN || sleep->cause == KUTAP_CAUSE_FAULT);

	if (!unexplained && sleep->cause != KUTAP_CAUSE_DISK)
		return false;
	if (traits & (KT_SYSCALL_EXIT | KT_SYSCALL_EXEC))
		return true;
	return task->launched_ns != KT_NEVER && sleep->start_ns - task->launched_ns < LAUNCH_NS &&
	       (unexplained || traits & KT_SYSCALL_LOOKUP);
}

/* A sleep whose start and end were both unseen may have lasted any time. */
static bool is_hang(const struct kt_task *task, const struct kt_segment *sleep)
{
	bool is_endless = sleep->flags & KT_SEGMENT_UNFINISHED && task->start_unseen;

	return kt_is_blocked(task->prev_state) && !(task->thread->flags & KUTAP_THREAD_KERNEL) &&
	       sleep->cause != KUTAP_CAUSE_TIMER &&
	       (is_endless || sleep->end_ns - sleep->start_ns >= HANG_NS);
}

/* For a wait that began before the trace, takes the state from the recorder's thread list. */
static void apply_thread_list(const struct kt_timeline *timeline, struct kt_task *task,
			      const struct kutap_span *span)
{
	const struct kt_listed_thread *listed;

	task->start_unseen = span->flags & KUTAP_FLAG_LISTED;
	if (!task->start_unseen)
		return;
	listed = kt_listed_thread(&timeline->trace->listed, span->thread);
	task->prev_state = listed->state;
	task->is_frozen = listed->frozen;
	task->freezer = NULL;
	if (!task->move_count)
		task->cpu = listed->cpu < timeline->cpu_count ? listed->cpu : KT_SEGMENT_NO_CPU;
}

static void apply_wait(const struct kt_wait *wait, struct kt_segment *sleep)
{
	sleep->resource = wait->resource ?: wait->device;
	sleep->detail = wait->detail;
	if (wait->detail == KT_DETAIL_BLOCK_IO || wait->detail == KT_DETAIL_JOURNAL ||
	    wait->detail == KT_DETAIL_DIRTY_PAGES)
		sleep->cause = KUTAP_CAUSE_DISK;
	/* Whoever ends these sleeps only reports that their cause is gone. */
	if (wait->blocker || wait->detail == KT_DETAIL_DIRTY_PAGES ||
	    wait->detail == KT_DETAIL_MEMORY_HIGH ||
	    (wait->detail == KT_DETAIL_BLOCK_IO && !(sleep->flags & KT_SEGMENT_BY_IRQ_THREAD))) {
		sleep->flags = (sleep->flags & ~KT_SEGMENT_BY_IRQ_THREAD) | KT_SEGMENT_BLOCKER;
		sleep->other = wait->blocker;
		sleep->name = NULL;
	}
}

int kt_timeline_name_sleep(const struct kt_wait *wait, void *context)
{
	const struct kt_task *task = kt_timeline_task(context, wait->thread);

	if (!task || !wait->resource)
		return 0;
	for (uint64_t i = kt_history_find(&task->history, wait->start_ns); i < task->history.end;
	     i++) {
		struct kt_segment *segment = kt_history_at(&task->history, i);

		if (segment->start_ns >= wait->end_ns)
			break;
		if (segment->flags & KT_SEGMENT_ASLEEP && !(segment->flags & KT_SEGMENT_RETRIED))
			segment->resource = wait->resource;
	}
	return 0;
}

/* Adds the time before the device had the request, and leaves the rest in `sleep`. */
static void split_queued(struct kt_timeline *timeline, struct kt_task *task,
			 struct kt_segment *sleep)
{
	struct kt_segment queued = *sleep;

	queued.end_ns = sleep->start_ns = MIN(sleep->start_ns + task->io_queued_ns, sleep->end_ns);
	queued.flags |= KT_SEGMENT_QUEUED;
	kt_timeline_add(timeline, task, &queued);
}

/* Adds the time before any request was in flight, and leaves the rest in `sleep`. */
static void split_aio_wait(struct kt_timeline *timeline, struct kt_task *task,
			   struct kt_segment *sleep)
{
	struct kt_segment idle = *sleep;

	idle.end_ns = kt_aio_busy_from_ns(timeline, task, sleep);
	if (idle.end_ns == sleep->end_ns) {
		if (sleep->cause == KUTAP_CAUSE_DISK)
			sleep->cause = KUTAP_CAUSE_UNKNOWN;
		return;
	}
	idle.cause = KUTAP_CAUSE_UNKNOWN;
	idle.name = NULL;
	idle.other = NULL;
	idle.flags &= ~(KT_SEGMENT_BY_IRQ_THREAD | KT_SEGMENT_UNFINISHED);
	kt_timeline_add(timeline, task, &idle);
	sleep->start_ns = sleep->began_ns = idle.end_ns;
	sleep->cause = KUTAP_CAUSE_DISK;
}

void kt_timeline_add_sleep(struct kt_timeline *timeline, struct kt_task *task,
			   struct kt_segment *sleep)
{
	uint32_t traits = kt_call_traits(timeline, sleep->call_name);

	/* How a thread's last sleep ended says nothing of one in the middle of a request. */
	if (sleep->flags & KT_SEGMENT_UNFINISHED && !kt_io_serving(task, sleep->start_ns))
		kt_last_sleep_infer(task, sleep);
	if (traits & KT_SYSCALL_AIO_COLLECT &&
	    (task->prev_state == KUTAP_STATE_SLEEPING || task->prev_state == KUTAP_STATE_UNKNOWN))
		split_aio_wait(timeline, task, sleep);
	kt_last_sleep_save(task, sleep);
	classify_sleep(timeline, task, sleep, traits);
	kt_freezer_blame(timeline, task, sleep);
	/* A thread frozen before the recording is assumed to be paused on purpose. */
	if (is_hang(task, sleep) || (sleep->flags & KT_SEGMENT_FROZEN && !task->start_unseen))
		sleep->flags |= KT_SEGMENT_DELAY;
	else if (is_benign(timeline, task, sleep))
		sleep->flags |= KT_SEGMENT_BENIGN;
	if (timeline->flush) {
		if (!task->is_peeked)
			kt_retries_join(timeline, task, sleep);
		kt_transfers_add_sleep(timeline, task, sleep);
	}
	if (sleep->detail == KT_DETAIL_BLOCK_IO)
		split_queued(timeline, task, sleep);
	kt_timeline_add(timeline, task, sleep);
	kt_timeline_flush(timeline, task);
}

void kt_timeline_sleep(struct kt_timeline *timeline, const struct kutap_span *span)
{
	struct kt_task *task = kt_timeline_get_task(timeline, span->thread);
	struct kt_segment sleep = {
		.start_ns = span->start_ns,
		.end_ns = span->start_ns + span->dur_ns,
		.began_ns = span->start_ns,
		.call_name = span->call_name,
		.cause = kt_cause_of_wait(span->code),
	};
	bool has_gap = kt_pass_is_losing(&timeline->pass) ||
		       kt_pass_gap_end_ns(&timeline->pass) > span->start_ns;

	if (!task)
		return;
	kt_first_sleep_add(timeline, task, NULL);
	apply_thread_list(timeline, task, span);
	sleep.cpu = task->cpu;
	/* The thread ran again without a wakeup, which must be among the lost events. */
	if (has_gap && sleep.cause == KUTAP_CAUSE_UNKNOWN && span->waker_cpu == KUTAP_NO_CPU &&
	    !kt_pass_has_ended(&timeline->pass))
		sleep.cause = KUTAP_CAUSE_LOST;
	if (sleep.cause == KUTAP_CAUSE_LOST) {
		sleep.call_name = NULL;
		task->call_ns = task->fault_ns = task->reclaim_ns = KT_NEVER;
		task->futex = 0;
		task->argument = KT_NO_ARGUMENT;
		kt_timeline_add(timeline, task, &sleep);
		return kt_timeline_flush(timeline, task);
	}
	sleep.flags = KT_SEGMENT_ASLEEP | KT_SEGMENT_INFERRED;
	if (kt_pass_has_ended(&timeline->pass) && span->waker_cpu == KUTAP_NO_CPU)
		sleep.flags |= KT_SEGMENT_UNFINISHED;
	if (span->wait_channel || task->start_unseen)
		sleep.flags |= KT_SEGMENT_LISTED;
	find_waker(timeline, span, &sleep);
	if (timeline->flush) {
		const struct kt_wait *wait = kt_pass_wait(&timeline->pass);

		apply_wait(wait, &sleep);
		task->io_queued_ns = wait->queued_ns;
	}
	if (has_gap) {
		sleep.flags |= KT_SEGMENT_GAP;
		kt_timeline_sync_cpu(timeline, sleep.cpu, sleep.end_ns);
	}
	if (!kt_first_sleep_defer(timeline, task, span, &sleep))
		kt_timeline_add_sleep(timeline, task, &sleep);
}

void kt_timeline_migrate(struct kt_timeline *timeline, const struct kutap_event *event)
{
	struct kt_task *task = kt_timeline_get_task(timeline, event->other);
	size_t slot;

	timeline->sees_migrations = true;
	if (!task || event->value < 0 || (uint64_t)event->value >= timeline->cpu_count)
		return;
	if (timeline->flush)
		kt_timeline_sync_cpu(timeline, task->cpu, event->time_ns);
	/* On overflow the last slot is overwritten, and the wait is marked as inferred. */
	slot = MIN(task->move_count, KT_MAX_MOVES - 1);
	task->move_count = MIN(task->move_count, KT_MAX_MOVES) + 1;
	task->moved_ns[slot] = event->time_ns;
	task->moved_from[slot] = task->cpu;
	task->cpu = event->value;
}

/* Adds a wait on one run queue. Until a gap there ends it is no delay: the thread may have run. */
static void add_queued(struct kt_timeline *timeline, struct kt_task *task, struct kt_segment part)
{
	int64_t gap_until_ns =
		part.cpu < timeline->cpu_count ? timeline->cpus[part.cpu].gap_until_ns : KT_NEVER;

	if (gap_until_ns > part.start_ns) {
		struct kt_segment before = part;

		before.end_ns = part.start_ns = MIN(gap_until_ns, part.end_ns);
		before.flags |= KT_SEGMENT_NOT_RUN;
		kt_timeline_add(timeline, task, &before);
	}
	part.flags |= KT_SEGMENT_DELAY;
	kt_timeline_add(timeline, task, &part);
}

void kt_timeline_add_cpu_wait(struct kt_timeline *timeline, struct kt_task *task,
			      const struct kutap_span *span, uint32_t cpu)
{
	bool woken = span->waker_cpu != KUTAP_NO_CPU;
	int64_t end_ns = span->start_ns + span->dur_ns;
	struct kt_segment part = {
		.start_ns = span->start_ns,
		.began_ns = span->start_ns,
		.call_name = span->call_name,
		.other = span->waker && span->waker->tid ? span->waker : NULL,
		.self = span->thread,
		.cause = KUTAP_CAUSE_CPU_WAIT,
		.flags = woken ? KT_SEGMENT_WOKEN : 0,
	};

	apply_thread_list(timeline, task, span);
	/* A deadline thread calls sched_yield() to wait for its next period. */
	if (span->thread->priority < 0 &&
	    kt_call_traits(timeline, span->call_name) & KT_SYSCALL_YIELD)
		part.flags |= KT_SEGMENT_BENIGN;
	if (span->flags & KUTAP_FLAG_ESTIMATED || task->move_count > KT_MAX_MOVES ||
	    (!timeline->sees_migrations && !woken && cpu != task->cpu && cpu != KUTAP_NO_CPU))
		part.flags |= KT_SEGMENT_INFERRED;
	for (size_t i = 0; i < MIN(task->move_count, KT_MAX_MOVES); i++) {
		struct kt_segment before = part;

		if (task->moved_ns[i] <= span->start_ns + (woken && !i ? WAKE_MIGRATION_NS : 0))
			continue;
		before.end_ns = part.start_ns = MIN(task->moved_ns[i], end_ns);
		before.cpu = task->moved_from[i];
		before.flags |= KT_SEGMENT_NOT_RUN;
		add_queued(timeline, task, before);
		part.flags |= KT_SEGMENT_MIGRATED;
	}
	if (cpu == KUTAP_NO_CPU)
		part.flags |= KT_SEGMENT_NOT_RUN;
	else if (cpu != task->cpu)
		part.flags |= KT_SEGMENT_MIGRATED;
	part.cpu = task->cpu = cpu == KUTAP_NO_CPU ? task->cpu : cpu;
	part.end_ns = end_ns;
	task->move_count = 0;
	/* A thread that runs on and on must not keep its waits until their CPUs' history is gone. */
	if (!woken && !task->slept_in_call && end_ns - task->retries.end_ns > SETTLE_NS)
		task->unsettled = UINT64_MAX;
	add_queued(timeline, task, part);
	kt_timeline_flush(timeline, task);
}

void kt_timeline_end_cpu_wait(struct kt_timeline *timeline, uint32_t cpu)
{
	const struct kutap_span span = timeline->cpu_wait;
	struct kt_task *task = kt_timeline_get_task(timeline, span.thread);

	timeline->cpu_wait.thread = NULL;
	if (task && !kt_first_sleep_defer_cpu_wait(timeline, task, &span, cpu))
		kt_timeline_add_cpu_wait(timeline, task, &span, cpu);
}
