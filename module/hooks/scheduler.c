// SPDX-License-Identifier: GPL-2.0-only
/* Switches, wakeups and migrations. */
#include "task_state.h"
#include "tracepoints.h"
#include "wait_calls.h"

static __always_inline bool is_futex(u32 slot)
{
	return slot == __NR_futex || (unlikely(slot >= KUTAP_SLOT_COMPAT) &&
				      (slot == KUTAP_SLOT_COMPAT + KUTAP_NR_COMPAT_FUTEX ||
				       slot == KUTAP_SLOT_COMPAT + KUTAP_NR_COMPAT_FUTEX_TIME64));
}

/* Only futex calls that sleep matter, so this runs at the switch and not on every call. */
static noinline void emit_futex(struct kutap_writer *writer, u64 now, u32 slot)
{
	struct pt_regs *regs = task_pt_regs(current);
	bool compat = slot >= KUTAP_SLOT_COMPAT;
	u64 address = kutap_syscall_arg(regs, compat, 0);

	if (writer->hooks & KUTAP_HOOK_BIT(FUTEX) && kutap_reserve(writer, now, KUTAP_CLASS_OTHER))
		kutap_ring_put_record(&writer->ring, now, KUTAP_RECORD_FUTEX,
				      kutap_syscall_arg(regs, compat, 1), &address, 1, 1);
}

static noinline void emit_if_frozen(struct kutap_writer *writer, u64 now)
{
	if (kutap_task_is_frozen(current, kutap_task_state(current)) &&
	    kutap_reserve(writer, now, KUTAP_CLASS_SCHED))
		kutap_ring_put(&writer->ring, now, KUTAP_RECORD(KUTAP_RECORD_FROZEN, 0, 0), 1);
}

static noinline void emit_why_blocked(struct kutap_writer *writer, u64 now)
{
	kutap_emit_if_over_high(writer, now);
	kutap_emit_if_on_lock(writer, now);
}

/* A thread can be switched out in a page fault or, with PREEMPT_RT, in a softirq. */
static noinline void save_inner_frames(struct kutap_writer *writer, struct kutap_thread *thread)
{
	u64 fault = writer->frames[KUTAP_LEVEL_FAULT];
	u64 softirq = writer->frames[KUTAP_LEVEL_SOFTIRQ];

	thread->fault = fault ? (u8)fault + 1 : 0;
	thread->softirq = softirq ? (u8)softirq + 1 : 0;
}

static noinline void restore_inner_frames(struct kutap_writer *writer, struct kutap_thread *thread)
{
	if (thread->fault)
		writer->frames[KUTAP_LEVEL_FAULT] =
			KUTAP_ENTRY(KUTAP_ENTRY_FAULT, thread->fault - 1);
	if (thread->softirq)
		writer->frames[KUTAP_LEVEL_SOFTIRQ] =
			KUTAP_ENTRY(KUTAP_ENTRY_SOFTIRQ, thread->softirq - 1);
	thread->has_inner_frames = 0;
}

static noinline void release_slot(struct kutap_writer *writer, u64 now)
{
	kutap_time_death(writer, now);
	kutap_threads_release(writer->thread);
}

static __always_inline u32 save_call(struct kutap_writer *writer, u32 state)
{
	u32 event = kutap_frame_event(writer->frames[KUTAP_LEVEL_SYSCALL]);
	u32 slot = event ? kutap_event_slot(event) : KUTAP_SLOT_NONE;

	WRITE_ONCE(writer->thread->call, slot);
	if (unlikely(state > KUTAP_TASK_SLEEPING))
		writer->thread->slow_ticks = 0;
	return slot;
}

static __always_inline u32 emit_wait_call(struct kutap_writer *writer, u64 now, u32 state)
{
	u32 slot = kutap_emit_call(writer, now);

	writer->thread->call = KUTAP_SLOT_NONE;
	writer->thread->slow_ticks = U64_MAX;
	if (kutap_call_class(writer, kutap_slot_event(slot)))
		kutap_sleep_on_descriptor(writer, now, slot, state);
	return slot;
}

static __always_inline void sched_out(struct kutap_writer *writer, u64 now, u32 state,
				      bool wait_calls)
{
	u32 slot = wait_calls ? emit_wait_call(writer, now, state) : save_call(writer, state);
	struct kutap_thread *thread = writer->thread;

	WRITE_ONCE(thread->off_cpu, kutap_off_cpu(now, state));
	thread->saved = true;
	if (state == KUTAP_TASK_SLEEPING && is_futex(slot))
		emit_futex(writer, now, slot);
	else if (unlikely(state == KUTAP_TASK_DEAD))
		return release_slot(writer, now);
	else if (unlikely(state == KUTAP_TASK_STOPPED))
		emit_if_frozen(writer, now);
	else if (unlikely(state == KUTAP_TASK_BLOCKED))
		emit_why_blocked(writer, now);
	if (unlikely(writer->frames[KUTAP_LEVEL_FAULT] | writer->frames[KUTAP_LEVEL_SOFTIRQ]))
		save_inner_frames(writer, thread);
}

static __always_inline struct kutap_thread *sched_in(struct kutap_writer *writer,
						     struct task_struct *task)
{
	struct kutap_thread *thread = task->pid ? kutap_threads_get(&writer->threads, task) : NULL;

	if (!thread) {
		thread = &writer->fallback;
		*thread = (struct kutap_thread){ .off_cpu = KUTAP_ON_CPU,
						 .call = KUTAP_SLOT_NONE,
						 .saved = !task->pid };
		if (task->pid)
			WRITE_ONCE(writer->recording->thread_lacked_slot, true);
	}
	if (unlikely(!thread->saved))
		thread->call = kutap_guess_syscall(writer, task, !task->nvcsw && !task->nivcsw);
	return thread;
}

/* Interrupts are off already, and `current` is still prev. */
static __always_inline void record_switch(void *data, u32 state, struct task_struct *prev,
					  struct task_struct *next)
{
	struct kutap_writer *writer = kutap_this_writer(data);
	bool wait_calls = writer->hooks & KUTAP_HOOK_BIT(WAIT_CALL);
	struct kutap_thread *out, *in;
	u64 now = kutap_ticks(writer);
	bool reserved;

	if (unlikely(writer->task != prev))
		kutap_sync_current(writer, prev);
	kutap_update_attributes(writer, now);
	out = writer->thread;
	sched_out(writer, now, state, wait_calls);
	in = sched_in(writer, next);

	reserved = kutap_reserve_span(writer, now, KUTAP_CLASS_SCHED);
	if (likely(reserved)) {
		u32 arg = kutap_emit_thread_once(writer, now, next) | (u32)in->call
									      << KUTAP_TID_BITS;

		kutap_ring_put(&writer->ring, now, KUTAP_ENTRY(writer->switch_event + state, arg),
			       1);
	}
	writer->task = next;
	writer->task_attributes = kutap_task_attributes(next);
	writer->thread = in;
	writer->frames[KUTAP_LEVEL_SYSCALL] = kutap_resumed_frame(in->call);
	writer->frames[KUTAP_LEVEL_FAULT] = 0;
	writer->frames[KUTAP_LEVEL_SOFTIRQ] = 0;
	if (unlikely(in->has_inner_frames)) {
		restore_inner_frames(writer, in);
		if (reserved)
			kutap_emit_state(writer, now, next);
	}
	if (unlikely(writer->times_switches))
		kutap_time_switch(writer, out, state, next, now);
	if (unlikely(kutap_may_want_stack(writer, in->off_cpu, now)))
		kutap_stack_switch(writer, next, now);
	if (wait_calls && now >= in->slow_ticks)
		kutap_resume_on_descriptor(writer, next);
	WRITE_ONCE(in->off_cpu, KUTAP_ON_CPU);
}

static void on_switch(void *data, bool preempted, struct task_struct *prev,
		      struct task_struct *next, unsigned int prev_state)
{
	record_switch(data, kutap_off_cpu_state(prev, preempted, prev_state), prev, next);
}

static void on_older_switch(void *data, bool preempted, struct task_struct *prev,
			    struct task_struct *next)
{
	on_switch(data, preempted, prev, next,
		  prev->in_iowait ? TASK_UNINTERRUPTIBLE : TASK_INTERRUPTIBLE);
}

/* An entry about a thread, tagged with a CPU. Returns its time, or 0 in an NMI. */
static __always_inline u64 record_task_event(void *data, u32 event, struct task_struct *task,
					     u32 cpu)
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

/* Unlike sched_wakeup, this fires in the waker's context. */
static void on_waking(void *data, struct task_struct *task)
{
	record_task_event(data, KUTAP_ENTRY_WAKEUP, task, task_cpu(task));
}

/* The waker cannot be preempted here. */
static void on_waking_with_stack(void *data, struct task_struct *task)
{
	u64 now = record_task_event(data, KUTAP_ENTRY_WAKEUP, task, task_cpu(task));
	struct kutap_writer *writer = kutap_this_writer(data);
	const struct kutap_thread *thread = kutap_threads_find(&writer->threads, task);

	if (unlikely(!thread || kutap_may_want_stack(writer, READ_ONCE(thread->off_cpu), now)))
		kutap_stack_waking(writer, task, thread, now, _RET_IP_);
}

/* Unlike sched_waking, this is ordered with the thread's switches by its run queue's lock. */
static void on_queued(void *data, struct task_struct *task)
{
	struct kutap_writer_ctx ctx = kutap_writer_begin(data);

	kutap_time_wakeup(ctx.writer, task, ctx.now);
	kutap_writer_end(ctx);
}

void kutap_record_fork(void *data, struct task_struct *task)
{
	record_task_event(data, KUTAP_ENTRY_FORK, task, 0);
}

static void on_migration(void *data, struct task_struct *task, int cpu)
{
	record_task_event(data, KUTAP_ENTRY_MIGRATE, task, cpu);
}

/* Some machines' timer interrupts have no tracepoint, but the timers that they run do. */
static void on_hrtimer(void *data, struct hrtimer *timer, ktime_t now)
{
	if (hardirq_count())
		kutap_this_writer(data)->in_hrtimer = true;
}

static void on_older_hrtimer(void *data, struct hrtimer *timer, ktime_t *now)
{
	on_hrtimer(data, timer, 0);
}

static void update_attributes(void *data)
{
	struct kutap_writer_ctx ctx = kutap_writer_begin(data);

	if (ctx.writer->task == current)
		kutap_update_attributes(ctx.writer, ctx.now);
	kutap_writer_end(ctx);
}

/* Notices, within a tick, that another CPU changed the running thread's cgroup or priority. */
static void on_hrtimer_exit(void *data, struct hrtimer *timer)
{
	struct kutap_writer *writer = kutap_this_writer(data);

	if (!hardirq_count())
		return;
	writer->in_hrtimer = false;
	if (writer->task_attributes != kutap_task_attributes(current))
		update_attributes(data);
}

static void on_cgroup_move(void *data, struct cgroup *cgroup, const char *path,
			   struct task_struct *task, bool whole_process)
{
	update_attributes(data);
}

static bool times_wakeups(const struct kutap_recording *recording)
{
	return kutap_watches(&recording->triggers, KUTAP_WATCH_RUNQUEUE) ||
	       kutap_watches(&recording->triggers, KUTAP_WATCH_BLOCKED);
}

static bool takes_wakers_stacks(const struct kutap_recording *recording)
{
	return recording->hooks & KUTAP_HOOK_BIT(STACK) && recording->config.stacks.budget;
}

static const struct kutap_probe switch_probes[] = {
	KUTAP_PROBE(sched_switch, on_switch),
	KUTAP_PROBE(sched_switch, on_older_switch),
	KUTAP_PROBE(hrtimer_expire_exit, on_hrtimer_exit, .optional = true),
	KUTAP_PROBE(hrtimer_expire_entry, on_hrtimer, .optional = true),
	KUTAP_PROBE(hrtimer_expire_entry, on_older_hrtimer, .optional = true),
	KUTAP_PROBE(cgroup_attach_task, on_cgroup_move, .optional = true),
	KUTAP_PROBE(sched_wakeup, on_queued, .applies = times_wakeups, .optional = true),
	KUTAP_PROBE(sched_wakeup_new, on_queued, .applies = times_wakeups, .optional = true),
	{}
};

static const struct kutap_probe wakeup_probes[] = {
	KUTAP_PROBE(sched_waking, on_waking_with_stack, .applies = takes_wakers_stacks),
	KUTAP_PROBE(sched_waking, on_waking),
	KUTAP_PROBE(sched_wakeup_new, on_waking),
	{},
};

static const struct kutap_probe migrate_probes[] = {
	KUTAP_PROBE(sched_migrate_task, on_migration),
	{},
};

static int attach_futex(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
	return recording->hooks & (KUTAP_HOOK_BIT(SYSCALL) | KUTAP_HOOK_BIT(WAIT_CALL)) ? 0
											: -ENODEV;
}

const struct kutap_hook kutap_switch_hook = { .probes = switch_probes };
const struct kutap_hook kutap_wakeup_hook = { .probes = wakeup_probes };
const struct kutap_hook kutap_migrate_hook = { .probes = migrate_probes };
const struct kutap_hook kutap_futex_hook = { .attach = attach_futex };
