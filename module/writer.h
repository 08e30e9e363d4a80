/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A writer is one CPU's part of a recording: its ring, current task and open frames (system call,
 * fault, softirq, irq). These are tracked even while events are lost, so that each block can begin
 * with a STATE record. A probe calls kutap_writer_begin(), kutap_reserve(), then
 * kutap_writer_end().
 *
 * Everything here runs with interrupts off, which also keeps out preemption on kernels that run
 * probes preemptibly, and stands in for rcu_read_lock(). An NMI must not touch the ring.
 */
#ifndef KUTAP_WRITER_H
#define KUTAP_WRITER_H

#include <linux/hardirq.h>
#include <linux/percpu.h>
#include <linux/timekeeping.h>

#include "arch.h"
#include "cgroups.h"
#include "compat.h"
#include "resumption.h"
#include "ring.h"
#include "threads.h"

#define KUTAP_MONOTONIC_SHIFT 4
#define KUTAP_NO_STACKS S64_MAX

enum kutap_counter {
	KUTAP_COUNTER_FAULTS,
	KUTAP_COUNTER_MINOR_FAULTS,
	KUTAP_COUNTER_MAJOR_FAULTS,
	KUTAP_COUNTER_CYCLES,
	KUTAP_COUNTER_INSTRUCTIONS,
	KUTAP_COUNTER_CACHE_MISSES,
	KUTAP_COUNTERS
};

struct kutap_writer {
	u64 frames[KUTAP_LEVELS];
	struct kutap_ring ring;

	struct task_struct *task; /* the owner of the frames; only compared */
	struct kutap_thread *thread; /* its slot in `threads`, or `fallback` */
	struct kutap_threads threads;
	struct kutap_recording *recording;
	const char *irq_name; /* while in a device's handler */
	u64 hooks;
	u64 task_attributes; /* as in the last THREAD record */
	u64 cache_salt; /* changing it invalidates thread_cache and irq_cache */
	u64 slow_call_ticks;
	s64 stack_threshold; /* for kutap_may_want_stack(), or KUTAP_NO_STACKS */
	const struct proto_ops *tcp_operations[2]; /* of IPv4 and IPv6, once they have been seen */
	u32 clock_shift;
	u32 switch_event; /* SWITCH, or SWITCH_UNSURE without the syscall hook */
	u8 clock;
	u8 softirq_plus_one; /* the latest one, where softirqs are not recorded; or 0 */
	bool counts; /* spans get hardware counts */
	bool sees_fault_ends;
	bool times_calls; /* for triggers */
	bool times_switches;
	bool times_requests;
	bool waking_reader;
	bool counters_are_stale;
	bool in_hrtimer;
	bool in_local_timer; /* kept only while sampling */
	bool misses_faults; /* perf, which reports them here, is not yet set up for this CPU */
	unsigned long faults_before; /* the kernel's count when that began */
	u64 steal_ns;
	struct kutap_stack_writer *stacks; /* or NULL */
	struct kutap_thread fallback; /* for the idle task, and when its bucket is full */
#ifdef KUTAP_HAVE_PREEMPT_NOTIFIERS
	struct preempt_notifier resumption; /* for the `wait_call` hook */
#endif

	struct perf_event *counters[KUTAP_COUNTERS];
	u64 last_counts[KUTAP_COUNTERS];
	u64 thread_cache[KUTAP_THREAD_CACHE_SLOTS]; /* keys of the records in this block */
	u64 irq_cache[KUTAP_IRQ_CACHE_SLOTS];
	u64 resource_cache[KUTAP_RESOURCE_SLOTS]; /* 0 where a slot is free */
	/* For each slot that holds a TCP socket: whether a request trigger times it. */
	bool is_watched[KUTAP_RESOURCE_SLOTS];
	/* An enum kutap_call_class for each event from KUTAP_ENTRY_SYSCALL. */
	u8 call_classes[KUTAP_ENTRY_SYSCALL32 + KUTAP_SLOT_COMPAT - KUTAP_ENTRY_SYSCALL];
} ____cacheline_aligned;

/* A probe's exclusive use of this CPU's writer, from begin to end. */
struct kutap_writer_ctx {
	struct kutap_writer *writer;
	u64 now;
	unsigned long irq_flags;
};

/* Start and stop this CPU's ring. The signature is on_each_cpu()'s. */
void kutap_writer_enable(void *recording);
void kutap_writer_disable(void *recording);

bool kutap_reserve_slow(struct kutap_writer *writer, u64 now, u32 class);
void kutap_emit_state(struct kutap_writer *writer, u64 now, struct task_struct *task);
void kutap_emit_thread(struct kutap_writer *writer, u64 now, struct task_struct *task,
		       const char *name);
void kutap_emit_irq_name_once(struct kutap_writer *writer, u64 now, u32 irq, const char *name);
void kutap_emit_counts(struct kutap_writer *writer, u64 now);
void kutap_emit_attributes(struct kutap_writer *writer, u64 now);
void kutap_emit_waker(struct kutap_writer *writer, u64 now);

/* Fills in the payload of a THREAD record, with the v2 cgroup. */
void kutap_describe_task(struct task_struct *task, const char *name,
			 struct kutap_thread_payload *payload);

/* Makes the task current when no switch to it was seen. Its registers give its system call. */
void kutap_sync_current(struct kutap_writer *writer, struct task_struct *task);
u32 kutap_guess_syscall(const struct kutap_writer *writer, struct task_struct *task, bool is_new);

/* These write a whole event, from begin to end. `data` is the probe's. */
void kutap_record_word(void *data, u32 event, u32 arg);
void kutap_record_payload(void *data, u32 type, u32 arg, const u64 *payload, u32 words);

static inline void *kutap_probe_data(struct kutap_writer __percpu *writers)
{
	return (void *)(__force unsigned long)writers;
}

static __always_inline struct kutap_writer *kutap_this_writer(void *data)
{
	return raw_cpu_ptr((struct kutap_writer __force __percpu *)(unsigned long)data);
}

static __always_inline u64 kutap_clock_ticks(u32 clock, u32 shift)
{
	if (unlikely(clock == KUTAP_CLOCK_MONOTONIC))
		return ktime_get_mono_fast_ns() >> KUTAP_MONOTONIC_SHIFT;
	return kutap_counter_ticks(shift);
}

static __always_inline u64 kutap_ticks(const struct kutap_writer *writer)
{
	return kutap_clock_ticks(writer->clock, writer->clock_shift);
}

/* Disables interrupts and reads the clock. Not for an NMI, which could interrupt another event. */
static __always_inline struct kutap_writer_ctx kutap_writer_begin(void *data)
{
	struct kutap_writer_ctx ctx;

	local_irq_save(ctx.irq_flags);
	ctx.writer = kutap_this_writer(data);
	ctx.now = kutap_ticks(ctx.writer);
	return ctx;
}

static __always_inline void kutap_writer_end(struct kutap_writer_ctx ctx)
{
	local_irq_restore(ctx.irq_flags);
}

/* Returns true in an NMI, having counted the probe's event as lost. */
static __always_inline bool kutap_dropped_in_nmi(void *data)
{
	if (likely(!in_nmi()))
		return false;
	kutap_ring_count_losses(&kutap_this_writer(data)->ring, KUTAP_CLASS_NMI, 1);
	return true;
}

/* Reserves space for one event. Call it before changing the frames, which a new block emits. */
static __always_inline bool kutap_reserve(struct kutap_writer *writer, u64 now, u32 class)
{
	return likely(kutap_ring_ready(&writer->ring, now)) ||
	       kutap_reserve_slow(writer, now, class);
}

/* kutap_reserve() for an event that ends a span. It also emits that span's hardware counts. */
static __always_inline bool kutap_reserve_span(struct kutap_writer *writer, u64 now, u32 class)
{
	if (!kutap_reserve(writer, now, class))
		return false;
	if (unlikely(writer->counts))
		kutap_emit_counts(writer, now);
	return true;
}

static __always_inline u32 kutap_frame_event(u64 frame)
{
	return frame >> KUTAP_ENTRY_SHIFT;
}

static __always_inline u64 kutap_resumed_frame(u32 slot)
{
	return slot == KUTAP_SLOT_NONE ? 0
				       : KUTAP_ENTRY(kutap_slot_event(slot), KUTAP_FRAME_RESUMED);
}

static __always_inline u32 kutap_syscall_slot(unsigned long number, bool compat)
{
	if (compat)
		return number < KUTAP_SLOT_OTHER - KUTAP_SLOT_COMPAT ? KUTAP_SLOT_COMPAT + number
								     : KUTAP_SLOT_OTHER;
	return number < KUTAP_SLOT_COMPAT ? number : KUTAP_SLOT_OTHER;
}

static __always_inline u32 kutap_syscall_from_regs(struct task_struct *task, struct pt_regs *regs,
						   bool is_new)
{
	if (task->flags & KUTAP_PF_KERNEL_ONLY || !user_mode(regs) ||
	    !kutap_regs_in_syscall(regs, is_new))
		return KUTAP_SLOT_NONE;
	return kutap_syscall_slot(syscall_get_nr(task, regs), kutap_in_compat_syscall(task));
}

static __always_inline void kutap_frame_enter(struct kutap_writer *writer, u64 now,
					      enum kutap_level level, u32 class, u64 frame)
{
	if (kutap_reserve_span(writer, now, class))
		kutap_ring_put_call(&writer->ring, now, level, frame);
	writer->frames[level] = frame;
}

/* `byte` is for a merged entry, and negative if the result needs one of its own. */
static __always_inline void kutap_frame_exit(struct kutap_writer *writer, u64 now,
					     enum kutap_level level, u32 class, u32 event, int byte,
					     s64 result)
{
	struct kutap_ring *ring = &writer->ring;

	if (byte >= 0 && kutap_ring_may_merge(ring, now, level) && !writer->counts) {
		kutap_ring_merge(ring, now, level, byte);
	} else if (kutap_reserve_span(writer, now, class)) {
		if (unlikely(result != (s32)result))
			kutap_ring_put(ring, now, KUTAP_ENTRY(KUTAP_ENTRY_WIDE, result >> 32), 0);
		kutap_ring_put(ring, now, KUTAP_ENTRY(event + KUTAP_ENTRY_RETURN, result), 1);
	}
	writer->frames[level] = 0;
}

/*
 * A value that changes with the task's cgroup or priority, which can be set while it runs. Cookies
 * are further apart than priorities.
 */
static __always_inline u64 kutap_task_attributes(const struct task_struct *task)
{
	return kutap_task_cgroup_cookie(task) + task->prio;
}

/* Emits new THREAD and STATE records if the current task's cgroup or priority has changed. */
static __always_inline void kutap_update_attributes(struct kutap_writer *writer, u64 now)
{
	if (unlikely(writer->task_attributes != kutap_task_attributes(current)))
		kutap_emit_attributes(writer, now);
}

/* A hash of what the task's THREAD record would hold. A collision costs only a stale name. */
static __always_inline u64 kutap_thread_key(const struct kutap_writer *writer,
					    const struct task_struct *task)
{
	const u64 *name = (const u64 *)task->comm;

	return (writer->cache_salt + task->start_time + kutap_task_attributes(task) +
		(u32)task->pid) ^
	       (name[0] + name[1] * 3);
}

static __always_inline bool kutap_thread_is_cached(const struct kutap_writer *writer,
						   const struct task_struct *task)
{
	return writer->thread_cache[(u32)task->pid % KUTAP_THREAD_CACHE_SLOTS] ==
	       kutap_thread_key(writer, task);
}

/* Emits the task's THREAD record, unless this block has a valid one. Returns the tid. */
static __always_inline u32 kutap_emit_thread_once(struct kutap_writer *writer, u64 now,
						  struct task_struct *task)
{
	if (task->pid && unlikely(!kutap_thread_is_cached(writer, task)))
		kutap_emit_thread(writer, now, task, task->comm);
	return task->pid;
}

/* Pads with zeros, so that nothing after the text's end is shown to user space. */
static inline void kutap_copy_text(char *field, size_t field_bytes, const char *text)
{
	size_t i;

	memset(field, 0, field_bytes);
	for (i = 0; i < field_bytes - 1 && (field[i] = READ_ONCE(text[i])); i++)
		;
}

/* A thread that has been reaped may outlive its leader. */
static inline struct task_struct *kutap_leader(struct task_struct *task)
{
	return pid_alive(task) ? READ_ONCE(task->group_leader) : task;
}

#endif
