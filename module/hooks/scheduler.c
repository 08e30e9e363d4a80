// SPDX-License-Identifier: GPL-2.0-only
/* Switches. The usual ones have a fast path that calls nothing before its end. */
#include "task_state.h"
#include "tracepoints.h"
#include "wait_calls.h"

static __always_inline bool sleeps_on_futex(const struct kutap_writer *writer, u32 slot, u32 state)
{
	return (slot == __NR_futex ||
		(unlikely(slot >= KUTAP_SLOT_COMPAT) &&
		 (slot == KUTAP_SLOT_COMPAT + KUTAP_NR_COMPAT_FUTEX ||
		  slot == KUTAP_SLOT_COMPAT + KUTAP_NR_COMPAT_FUTEX_TIME64))) &&
	       state == KUTAP_TASK_SLEEPING && writer->hooks & KUTAP_HOOK_BIT(FUTEX);
}

/* Only futex calls that sleep matter, so this runs at the switch and not on every call. */
static __always_inline void put_futex(struct kutap_writer *writer, u64 now, bool compat)
{
	struct pt_regs *regs = task_pt_regs(current);

	kutap_ring_put_pair(&writer->ring, now,
			    KUTAP_RECORD(KUTAP_RECORD_FUTEX, kutap_syscall_arg(regs, compat, 1), 1),
			    kutap_syscall_arg(regs, compat, 0));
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
	struct kutap_thread *thread = writer->thread;

	if (event && kutap_call_class(writer, event) && !kutap_call_was_resumed(writer)) {
		thread->slow_ticks =
			writer->ring.call_ticks[KUTAP_LEVEL_SYSCALL] + writer->slow_call_ticks;
		thread->file_cookie = kutap_call_cookie(writer, slot);
	}
	if (unlikely(state > KUTAP_TASK_SLEEPING))
		thread->slow_ticks = 0;
	return slot;
}

static __always_inline u32 emit_wait_call(struct kutap_writer *writer, u64 now, u32 state)
{
	u32 slot = kutap_emit_call(writer, now);

	if (slot == KUTAP_SLOT_NONE && (state == KUTAP_TASK_BLOCKED || state == KUTAP_TASK_IO))
		kutap_emit_finished_call(writer, now);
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

	WRITE_ONCE(thread->call, wait_calls ? KUTAP_SLOT_NONE : slot);
	WRITE_ONCE(thread->off_cpu, kutap_off_cpu(now, state));
	thread->saved = true;
	if (sleeps_on_futex(writer, slot, state) && kutap_reserve(writer, now, KUTAP_CLASS_OTHER))
		put_futex(writer, now, slot >= KUTAP_SLOT_COMPAT);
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

static __always_inline void put_switch(struct kutap_writer *writer, u64 now, u32 event,
				       const struct task_struct *next, u32 slot)
{
	kutap_ring_put(&writer->ring, now, KUTAP_ENTRY(event, slot << KUTAP_TID_BITS | next->pid),
		       1);
}

/* Interrupts are off already, and `current` is still prev. */
static noinline void switch_slow(struct kutap_writer *writer, u32 state, struct task_struct *next)
{
	bool wait_calls = writer->hooks & KUTAP_HOOK_BIT(WAIT_CALL);
	struct kutap_thread *out, *in;
	u64 now = kutap_ticks(writer);
	bool reserved;

	if (unlikely(writer->task != current))
		kutap_sync_current(writer, current);
	kutap_update_attributes(writer, now);
	out = writer->thread;
	sched_out(writer, now, state, wait_calls);
	in = sched_in(writer, next);

	reserved = kutap_reserve_span(writer, now, KUTAP_CLASS_SCHED);
	if (likely(reserved)) {
		kutap_emit_thread_once(writer, now, next);
		put_switch(writer, now, writer->switch_event + state, next, in->call);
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

/* A thread that was seen to leave the CPU a short while ago, and that the block has named. */
static __always_inline bool is_usual(struct kutap_writer *writer, const struct kutap_thread *thread,
				     struct task_struct *task, u64 now, bool wait_calls)
{
	return READ_ONCE(thread->task) == task && thread->saved && !thread->has_inner_frames &&
	       !kutap_may_want_stack(writer, thread->off_cpu, now) &&
	       !(wait_calls && now >= thread->slow_ticks) && kutap_thread_is_cached(writer, task);
}

static __always_inline void swap_threads(struct kutap_writer *writer, u32 state, u64 now,
					 struct task_struct *next, struct kutap_thread *in,
					 u32 slot)
{
	struct kutap_thread *out = writer->thread;

	WRITE_ONCE(out->call, slot);
	WRITE_ONCE(out->off_cpu, kutap_off_cpu(now, state));
	out->saved = true;
	WRITE_ONCE(in->off_cpu, KUTAP_ON_CPU);
	writer->thread = in;
	writer->task = next;
	writer->task_attributes = kutap_task_attributes(next);
}

/* The next four are out of line, so that none of them need save registers. */
static noinline void finish_switch(struct kutap_writer *writer, u32 state, u64 now,
				   struct task_struct *next, struct kutap_thread *in, u32 slot)
{
	swap_threads(writer, state, now, next, in, slot);
	slot = next->pid ? in->call : KUTAP_SLOT_NONE;
	put_switch(writer, now, writer->switch_event + state, next, slot);
	writer->frames[KUTAP_LEVEL_SYSCALL] = kutap_resumed_frame(slot);
}

static noinline void finish_switch_in_call(struct kutap_writer *writer, u32 state, u64 now,
					   struct task_struct *next, struct kutap_thread *in)
{
	u32 slot = save_call(writer, state);

	if (sleeps_on_futex(writer, slot, state))
		put_futex(writer, now, slot >= KUTAP_SLOT_COMPAT);
	finish_switch(writer, state, now, next, in, slot);
}

static noinline void finish_unsure_switch(struct kutap_writer *writer, u32 state, u64 now,
					  struct task_struct *next, struct kutap_thread *in)
{
	swap_threads(writer, state, now, next, in, KUTAP_SLOT_NONE);
	put_switch(writer, now, KUTAP_ENTRY_SWITCH_UNSURE + state, next, KUTAP_SLOT_NONE);
}

static noinline void finish_unsure_switch_in_call(struct kutap_writer *writer, u32 state, u64 now,
						  struct task_struct *next, struct kutap_thread *in,
						  u32 slot)
{
	if (sleeps_on_futex(writer, slot, state))
		put_futex(writer, now, slot >= KUTAP_SLOT_COMPAT);
	else if (kutap_call_class(writer, kutap_slot_event(slot)))
		kutap_sleep_on_descriptor(writer, now, slot, state);
	finish_unsure_switch(writer, state, now, next, in);
}

/* Nothing is kept of such a call but its slot. */
static __always_inline bool is_plain_call(const struct kutap_writer *writer, u64 slot)
{
	return slot < KUTAP_SLOT_COMPAT && slot != __NR_futex &&
	       !kutap_call_class(writer, KUTAP_ENTRY_SYSCALL + slot);
}

/* Does what switch_slow() would for a thread that is preempted, or sleeps interruptibly. */
static __always_inline void switch_fast(void *data, bool preempted, struct task_struct *prev,
					struct task_struct *next, unsigned int prev_state,
					bool wait_calls)
{
	u32 state = kutap_off_cpu_state(prev, preempted, prev_state);
	struct kutap_writer *writer = kutap_this_writer(data);
	struct kutap_thread *in = &writer->fallback;
	u64 now, slot;

	if (unlikely(state > KUTAP_TASK_SLEEPING || writer->task != prev ||
		     writer->task_attributes != kutap_task_attributes(prev) ||
		     writer->frames[KUTAP_LEVEL_FAULT] | writer->frames[KUTAP_LEVEL_SOFTIRQ]))
		return switch_slow(writer, state, next);
	now = kutap_counter_ticks(writer->clock_shift);
	if (likely(next->pid)) {
		in = kutap_threads_bucket(&writer->threads, next);
		if (unlikely(!is_usual(writer, in, next, now, wait_calls)))
			return switch_slow(writer, state, next);
	}
	if (unlikely(!kutap_ring_has_room(&writer->ring, now)))
		return switch_slow(writer, state, next);
	if (wait_calls) {
		slot = kutap_current_syscall();
		writer->thread->slow_ticks = U64_MAX;
		kutap_put_call_record(writer, now, slot);
		if (slot == KUTAP_SLOT_NONE || is_plain_call(writer, slot))
			return finish_unsure_switch(writer, state, now, next, in);
		return finish_unsure_switch_in_call(writer, state, now, next, in, slot);
	}
	if (!writer->frames[KUTAP_LEVEL_SYSCALL])
		return finish_switch(writer, state, now, next, in, KUTAP_SLOT_NONE);
	slot = (writer->frames[KUTAP_LEVEL_SYSCALL] >> KUTAP_ENTRY_SHIFT) - KUTAP_ENTRY_SYSCALL;
	if (is_plain_call(writer, slot))
		return finish_switch(writer, state, now, next, in, slot);
	finish_switch_in_call(writer, state, now, next, in);
}

static void on_switch(void *data, bool preempted, struct task_struct *prev,
		      struct task_struct *next, unsigned int prev_state)
{
	switch_fast(data, preempted, prev, next, prev_state, false);
}

static void on_switch_with_call(void *data, bool preempted, struct task_struct *prev,
				struct task_struct *next, unsigned int prev_state)
{
	switch_fast(data, preempted, prev, next, prev_state, true);
}

static void on_slow_switch(void *data, bool preempted, struct task_struct *prev,
			   struct task_struct *next, unsigned int prev_state)
{
	switch_slow(kutap_this_writer(data), kutap_off_cpu_state(prev, preempted, prev_state),
		    next);
}

static bool needs_slow_switches(const struct kutap_recording *recording)
{
	return kutap_needs_slow_probes(recording) || kutap_times_switches(&recording->triggers);
}

/* Before Linux 5.18 the tracepoint gave no state. */
#define OLDER_PROBE(name, probe)                                                    \
	static void name(void *data, bool preempted, struct task_struct *prev,      \
			 struct task_struct *next)                                  \
	{                                                                           \
		probe(data, preempted, prev, next,                                  \
		      prev->in_iowait ? TASK_UNINTERRUPTIBLE : TASK_INTERRUPTIBLE); \
	}

OLDER_PROBE(on_older_switch, on_switch)
OLDER_PROBE(on_older_switch_with_call, on_switch_with_call)
OLDER_PROBE(on_older_slow_switch, on_slow_switch)

/* Unlike sched_waking, this is ordered with the thread's switches by its run queue's lock. */
static void on_queued(void *data, struct task_struct *task)
{
	struct kutap_writer_ctx ctx = kutap_writer_begin(data);

	kutap_time_wakeup(ctx.writer, task, ctx.now);
	kutap_writer_end(ctx);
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

static const struct kutap_probe switch_probes[] = {
	KUTAP_PROBE(sched_switch, on_slow_switch, .applies = needs_slow_switches),
	KUTAP_PROBE(sched_switch, on_switch_with_call, .applies = kutap_records_wait_calls),
	KUTAP_PROBE(sched_switch, on_switch),
	KUTAP_PROBE(sched_switch, on_older_slow_switch, .applies = needs_slow_switches),
	KUTAP_PROBE(sched_switch, on_older_switch_with_call, .applies = kutap_records_wait_calls),
	KUTAP_PROBE(sched_switch, on_older_switch),
	KUTAP_PROBE(hrtimer_expire_exit, on_hrtimer_exit, .optional = true),
	KUTAP_PROBE(hrtimer_expire_entry, on_hrtimer, .optional = true),
	KUTAP_PROBE(hrtimer_expire_entry, on_older_hrtimer, .optional = true),
	KUTAP_PROBE(cgroup_attach_task, on_cgroup_move, .optional = true),
	KUTAP_PROBE(sched_wakeup, on_queued, .applies = times_wakeups, .optional = true),
	KUTAP_PROBE(sched_wakeup_new, on_queued, .applies = times_wakeups, .optional = true),
	{}
};

static int attach_futex(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
	return recording->hooks & (KUTAP_HOOK_BIT(SYSCALL) | KUTAP_HOOK_BIT(WAIT_CALL)) ? 0
											: -ENODEV;
}

const struct kutap_hook kutap_switch_hook = { .probes = switch_probes };
const struct kutap_hook kutap_futex_hook = { .attach = attach_futex };
