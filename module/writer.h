/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A writer is one CPU's part of a recording: its ring, and what that CPU is in. Probes keep that
 * up to date even while events are being lost, so that each block can begin by stating it.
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
#include "compat.h"
#include "ring.h"
#include "threads.h"

#define KUTAP_MONOTONIC_SHIFT 4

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

	struct task_struct *task; /* that the frames are of; only compared */
	struct kutap_thread *thread; /* its slot, or the spare */
	struct kutap_threads threads;
	struct kutap_recording *recording;
	const char *irq_name; /* while in a device's handler */
	u64 hooks;
	u64 task_attributes; /* as last stated */
	u64 seat_salt; /* changing it empties every seat */
	u32 clock_shift;
	u32 switch_event; /* unsure, without the syscall hook */
	u8 clock;
	bool counts; /* spans get hardware counts */
	bool sees_fault_ends;
	bool times_calls; /* for triggers */
	bool times_waits;
	bool waking_reader;
	bool counters_are_stale;
	bool in_hrtimer;
	bool in_local_timer; /* kept only while sampling */
	bool misses_faults; /* perf, which reports them here, is not yet set up for this CPU */
	unsigned long faults_before; /* the kernel's count when that began */
	u64 steal_ns;
	struct kutap_thread spare;

	struct perf_event *counters[KUTAP_COUNTERS];
	u64 last_counts[KUTAP_COUNTERS];
	u64 thread_seats[KUTAP_THREAD_SEATS];
	u64 irq_seats[KUTAP_IRQ_SEATS];
} ____cacheline_aligned;

/* A probe's hold on this CPU's writer. */
struct kutap_hold {
	struct kutap_writer *writer;
	u64 now;
	unsigned long irq_flags;
};

/* These two take no arguments but the recording, so that they can be called by IPI. */
void kutap_writer_start(void *recording);
void kutap_writer_stop(void *recording);

bool kutap_make_room(struct kutap_writer *writer, u64 now, u32 class);
void kutap_put_state(struct kutap_writer *writer, u64 now, struct task_struct *task);
void kutap_put_thread(struct kutap_writer *writer, u64 now, struct task_struct *task,
		      const char *name);
void kutap_introduce_irq(struct kutap_writer *writer, u64 now, u32 irq, const char *name);
void kutap_put_counts(struct kutap_writer *writer, u64 now);
void kutap_restate_task(struct kutap_writer *writer, u64 now);
void kutap_put_waker(struct kutap_writer *writer, u64 now);

/* Describes it as a THREAD record does. */
void kutap_describe_task(struct task_struct *task, const char *name,
			 struct kutap_thread_payload *payload);

/* For the first sight of a CPU, or a thread: takes what it is in from its registers. */
void kutap_adopt(struct kutap_writer *writer, struct task_struct *task);
u32 kutap_call_in_regs(struct task_struct *task, struct pt_regs *regs, bool is_new);
u32 kutap_guess_call(const struct kutap_writer *writer, struct task_struct *task, bool is_new);

/* Whole events, for probes that need nothing more. `data` is the probe's. */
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

/* For code that can interrupt no writer. */
static __always_inline struct kutap_hold kutap_hold(void *data)
{
	struct kutap_hold hold;

	local_irq_save(hold.irq_flags);
	hold.writer = kutap_this_writer(data);
	hold.now = kutap_ticks(hold.writer);
	return hold;
}

static __always_inline void kutap_let_go(struct kutap_hold hold)
{
	local_irq_restore(hold.irq_flags);
}

/* If so, the probe's event has been counted as lost. */
static __always_inline bool kutap_dropped_in_nmi(void *data)
{
	if (likely(!in_nmi()))
		return false;
	kutap_ring_count_losses(&kutap_this_writer(data)->ring, KUTAP_CLASS_NMI, 1);
	return true;
}

/* Ask before changing the frames, since a new block states them as they were. */
static __always_inline bool kutap_room(struct kutap_writer *writer, u64 now, u32 class)
{
	return likely(kutap_ring_ready(&writer->ring, now)) || kutap_make_room(writer, now, class);
}

/* The same, for an event that ends a span. */
static __always_inline bool kutap_span_room(struct kutap_writer *writer, u64 now, u32 class)
{
	if (!kutap_room(writer, now, class))
		return false;
	if (unlikely(writer->counts))
		kutap_put_counts(writer, now);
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

static __always_inline u32 kutap_call_slot(unsigned long number, bool compat)
{
	if (compat)
		return number < KUTAP_SLOT_OTHER - KUTAP_SLOT_COMPAT ? KUTAP_SLOT_COMPAT + number
								     : KUTAP_SLOT_OTHER;
	return number < KUTAP_SLOT_COMPAT ? number : KUTAP_SLOT_OTHER;
}

static __always_inline void kutap_enter(struct kutap_writer *writer, u64 now,
					enum kutap_level level, u32 class, u64 frame)
{
	if (kutap_span_room(writer, now, class))
		kutap_ring_put_call(&writer->ring, now, level, frame);
	writer->frames[level] = frame;
}

/* `byte` is for a merged entry, and negative if the result needs one of its own. */
static __always_inline void kutap_leave(struct kutap_writer *writer, u64 now,
					enum kutap_level level, u32 class, u32 event, int byte,
					s64 result)
{
	struct kutap_ring *ring = &writer->ring;

	if (byte >= 0 && kutap_ring_may_merge(ring, now, level) && !writer->counts) {
		kutap_ring_merge(ring, now, byte);
	} else if (kutap_span_room(writer, now, class)) {
		if (unlikely(result != (s32)result))
			kutap_ring_put(ring, now, KUTAP_ENTRY(KUTAP_ENTRY_WIDE, result >> 32), 0);
		kutap_ring_put(ring, now, KUTAP_ENTRY(event + KUTAP_ENTRY_RETURN, result), 1);
	}
	writer->frames[level] = 0;
}

/* Changes with its cgroup and its priority, which others can set while it runs. */
static __always_inline u64 kutap_task_attributes(const struct task_struct *task)
{
	return kutap_task_cgroup_cookie(task) + ((u64)task->prio << 32);
}

/* Says again who runs here, if that thread's attributes have changed. */
static __always_inline void kutap_sync_task(struct kutap_writer *writer, u64 now)
{
	if (unlikely(writer->task_attributes != kutap_task_attributes(current)))
		kutap_restate_task(writer, now);
}

/* Differs whenever an introduction would, bar a collision, which costs only a stale name. */
static __always_inline u64 kutap_seat_key(const struct kutap_writer *writer,
					  const struct task_struct *task)
{
	const u64 *name = (const u64 *)task->comm;

	return (writer->seat_salt + task->start_time + kutap_task_attributes(task)) ^
	       (name[0] + name[1] * 3 + ((u64)task->pid << 40));
}

/* Returns its id. */
static __always_inline u32 kutap_introduce(struct kutap_writer *writer, u64 now,
					   struct task_struct *task)
{
	u32 tid = task->pid;

	if (tid && unlikely(writer->thread_seats[tid % KUTAP_THREAD_SEATS] !=
			    kutap_seat_key(writer, task)))
		kutap_put_thread(writer, now, task, task->comm);
	return tid;
}

/* An entry about a thread, tagged with a CPU. */
static __always_inline void kutap_record_about(void *data, u32 event, struct task_struct *task,
					       u32 cpu)
{
	struct kutap_hold hold;

	if (kutap_dropped_in_nmi(data))
		return;
	hold = kutap_hold(data);
	if (kutap_room(hold.writer, hold.now, KUTAP_CLASS_SCHED)) {
		struct kutap_ring *ring = &hold.writer->ring;
		u32 tid = kutap_introduce(hold.writer, hold.now, task);

		if (event == KUTAP_ENTRY_WAKEUP && unlikely(!in_task()))
			kutap_put_waker(hold.writer, hold.now);
		if (unlikely(cpu >= KUTAP_TAG_WIDE)) {
			kutap_ring_put(ring, hold.now, KUTAP_ENTRY(KUTAP_ENTRY_WIDE, cpu), 0);
			cpu = KUTAP_TAG_WIDE;
		}
		kutap_ring_put(ring, hold.now, KUTAP_ENTRY(event, cpu << KUTAP_TID_BITS | tid), 1);
	}
	kutap_let_go(hold);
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
