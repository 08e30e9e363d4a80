// SPDX-License-Identifier: GPL-2.0-only
/* Wakeups, migrations and forks: events about a thread other than the running one. */
#include "tracepoints.h"
#include "wait_calls.h"

/* An entry about a thread, tagged with a CPU. Returns its time, or 0 in an NMI. */
static noinline u64 record_task_event(void *data, u32 event, struct task_struct *task, u32 cpu)
{
	struct kutap_writer_ctx ctx;

	if (kutap_dropped_in_nmi(data))
		return 0;
	ctx = kutap_writer_begin(data);
	if (event == KUTAP_ENTRY_WAKEUP && ctx.writer->hooks & KUTAP_HOOK_BIT(WAIT_CALL) &&
	    in_task())
		kutap_emit_call(ctx.writer, ctx.now);
	if (kutap_reserve(ctx.writer, ctx.now, KUTAP_CLASS_SCHED)) {
		struct kutap_ring *ring = &ctx.writer->ring;
		u32 tid = kutap_emit_thread_once(ctx.writer, ctx.now, task);

		if (event == KUTAP_ENTRY_WAKEUP && unlikely(!in_task()) &&
		    (hardirq_count() || !ctx.writer->frames[KUTAP_LEVEL_SOFTIRQ]))
			kutap_emit_waker(ctx.writer, ctx.now);
		if (unlikely(cpu >= KUTAP_TAG_WIDE)) {
			kutap_ring_put(ring, ctx.now, KUTAP_ENTRY(KUTAP_ENTRY_WIDE, cpu), 0);
			cpu = KUTAP_TAG_WIDE;
		}
		kutap_ring_put(ring, ctx.now, KUTAP_ENTRY(event, cpu << KUTAP_TID_BITS | tid), 1);
	}
	kutap_writer_end(ctx);
	return ctx.now;
}

/* The waker cannot be preempted here. `from` is the address that the probe returns to. */
static __always_inline void consider_stack(struct kutap_writer *writer, struct task_struct *task,
					   u64 now, unsigned long from)
{
	const struct kutap_thread *thread;

	if (writer->stack_threshold == KUTAP_NO_STACKS)
		return;
	thread = kutap_threads_find(&writer->threads, task);
	if (unlikely(!thread || kutap_may_want_stack(writer, READ_ONCE(thread->off_cpu), now)))
		kutap_stack_waking(writer, task, thread, now, from);
}

static noinline void waking_slow(void *data, struct task_struct *task, unsigned long from)
{
	u64 now = record_task_event(data, KUTAP_ENTRY_WAKEUP, task, task_cpu(task));

	if (in_task())
		consider_stack(kutap_this_writer(data), task, now, from);
}

/* For a wakeup by a thread or a softirq, of a thread that the block has named. */
static __always_inline bool try_waking(struct kutap_writer *writer, struct task_struct *task,
				       u64 now, bool by_task, bool wait_calls)
{
	u64 entry, stamp = now << KUTAP_STAMP_SHIFT;
	u32 cpu = task_cpu(task);

	if (unlikely(!kutap_ring_has_room(&writer->ring, now) || cpu >= KUTAP_TAG_WIDE ||
		     !kutap_thread_is_cached(writer, task)))
		return false;
	entry = KUTAP_ENTRY(KUTAP_ENTRY_WAKEUP, cpu << KUTAP_TID_BITS | task->pid);
	if (!by_task && !writer->frames[KUTAP_LEVEL_SOFTIRQ]) {
		if (unlikely(!wait_calls))
			return false;
		kutap_ring_put_triple(
			&writer->ring,
			stamp | KUTAP_RECORD(KUTAP_RECORD_WAKER, KUTAP_WAKER_SOFTIRQ, 1),
			writer->softirq_plus_one, stamp | entry, 1);
		return true;
	}
	if (by_task && wait_calls)
		kutap_put_call_record(writer, now, kutap_current_syscall());
	kutap_ring_put(&writer->ring, now, entry, 1);
	return true;
}

/* Unlike sched_wakeup, this fires in the waker's context. */
static __always_inline void waking_fast(void *data, struct task_struct *task, bool wait_calls)
{
	struct kutap_writer *writer;
	unsigned long flags;
	bool by_task, done;
	u64 now;

	if (unlikely(preempt_count() & (NMI_MASK | HARDIRQ_MASK)))
		return waking_slow(data, task, _RET_IP_);
	by_task = !in_serving_softirq();
	kutap_fast_irq_save(flags);
	writer = kutap_this_writer(data);
	now = kutap_counter_ticks(writer->clock_shift);
	done = try_waking(writer, task, now, by_task, wait_calls);
	kutap_fast_irq_restore(flags);
	if (unlikely(!done))
		return waking_slow(data, task, _RET_IP_);
	if (by_task)
		consider_stack(writer, task, now, _RET_IP_);
}

static void on_waking(void *data, struct task_struct *task)
{
	waking_fast(data, task, false);
}

static void on_waking_with_call(void *data, struct task_struct *task)
{
	waking_fast(data, task, true);
}

static void on_slow_waking(void *data, struct task_struct *task)
{
	waking_slow(data, task, _RET_IP_);
}

static void on_first_wakeup(void *data, struct task_struct *task)
{
	record_task_event(data, KUTAP_ENTRY_WAKEUP, task, task_cpu(task));
}

void kutap_record_fork(void *data, struct task_struct *task)
{
	record_task_event(data, KUTAP_ENTRY_FORK, task, 0);
}

static void on_migration(void *data, struct task_struct *task, int cpu)
{
	record_task_event(data, KUTAP_ENTRY_MIGRATE, task, cpu);
}

static const struct kutap_probe wakeup_probes[] = {
	KUTAP_PROBE(sched_waking, on_slow_waking, .applies = kutap_needs_slow_probes),
	KUTAP_PROBE(sched_waking, on_waking_with_call, .applies = kutap_records_wait_calls),
	KUTAP_PROBE(sched_waking, on_waking),
	KUTAP_PROBE(sched_wakeup_new, on_first_wakeup),
	{},
};

static const struct kutap_probe migrate_probes[] = {
	KUTAP_PROBE(sched_migrate_task, on_migration),
	{},
};

const struct kutap_hook kutap_wakeup_hook = { .probes = wakeup_probes };
const struct kutap_hook kutap_migrate_hook = { .probes = migrate_probes };
