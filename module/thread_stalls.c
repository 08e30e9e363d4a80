// SPDX-License-Identifier: GPL-2.0-only
#include "recording.h"

#define RUNNING BIT_ULL(63)

/* NULL if no rule needs them, or the thread has no slot. */
static struct kutap_thread_times *times_of(const struct kutap_recording *recording,
					   const struct kutap_thread *thread)
{
	struct kutap_thread_times *table = recording->triggers.thread_times.address;
	const struct kutap_thread *first = recording->threads.slots;

	if (!table || thread < first || thread >= first + kutap_threads_count(&recording->threads))
		return NULL;
	return table + (thread - first);
}

/*
 * One word, so that the scan can read it. While the thread is preempted it is the CPU time so far.
 * While it runs it is RUNNING, and the time at which that count would have been zero.
 */
static s64 cpu_ticks(u64 cpu_clock, u64 now)
{
	return cpu_clock & RUNNING ? now - (cpu_clock & ~RUNNING) : cpu_clock;
}

static struct kutap_stall thread_stall(const struct kutap_recording *recording, u32 watch,
				       struct task_struct *task, u64 start_ticks, u64 now)
{
	struct kutap_stall stall =
		kutap_make_stall(&recording->triggers, watch, (uintptr_t)task, start_ticks, now);

	stall.task = task;
	return stall;
}

static void end_stall(struct kutap_recording *recording, u32 watch, struct task_struct *task,
		      u64 *since, u64 now)
{
	u64 start_ticks = *since;
	struct kutap_stall stall;

	WRITE_ONCE(*since, 0);
	if (!kutap_may_be_stall(&recording->triggers, watch, start_ticks, now))
		return;
	stall = thread_stall(recording, watch, task, start_ticks, now);
	kutap_triggers_check(recording, &stall, now, 0);
}

static void count_cpu_time(struct kutap_stall *stall, const struct kutap_thread_times *times,
			   u64 cpu_clock, u64 now)
{
	/* Pairs with scan_cpu_time(). */
	bool was_scanned = smp_load_acquire(&times->scanned_awake_ticks) == stall->start_ticks;

	stall->scanned_ticks = was_scanned ? READ_ONCE(times->scanned_cpu_ticks) : 0;
	stall->counted_ticks = max(cpu_ticks(cpu_clock, now), stall->scanned_ticks);
}

static void end_cpu_time(struct kutap_recording *recording, struct kutap_thread_times *times,
			 u64 now)
{
	u64 start_ticks = times->awake_ticks;
	struct kutap_stall stall;

	WRITE_ONCE(times->awake_ticks, 0);
	if (!kutap_may_be_stall(&recording->triggers, KUTAP_WATCH_ONCPU, start_ticks, now))
		return;
	stall = thread_stall(recording, KUTAP_WATCH_ONCPU, current, start_ticks, now);
	count_cpu_time(&stall, times, times->cpu_clock, now);
	kutap_triggers_check(recording, &stall, now, 0);
}

static void time_out(struct kutap_recording *recording, struct kutap_thread *thread,
		     struct kutap_thread_times *times, u32 state, u64 now)
{
	if (state == KUTAP_TASK_RUNNABLE) {
		WRITE_ONCE(times->cpu_clock, max_t(s64, cpu_ticks(times->cpu_clock, now), 0));
		return;
	}
	end_cpu_time(recording, times, now);
	if (state == KUTAP_TASK_BLOCKED || state == KUTAP_TASK_IO) {
		if (!(current->flags & KUTAP_PF_KERNEL_ONLY))
			WRITE_ONCE(times->blocked_ticks, now);
	} else if (test_bit(thread->call, recording->triggers.waiting_calls)) {
		WRITE_ONCE(times->idle_call_ticks, thread->call_ticks);
	}
}

/* A clock that is still running missed a switch, as on a CPU that went offline. */
static void time_in(struct kutap_thread_times *times, u64 now)
{
	if (times->awake_ticks && !(times->cpu_clock & RUNNING)) {
		WRITE_ONCE(times->cpu_clock, RUNNING | (now - times->cpu_clock));
		return;
	}
	WRITE_ONCE(times->cpu_clock, RUNNING | now);
	/* Pairs with stalled_task(), which must not take the previous clock for this one. */
	smp_store_release(&times->awake_ticks, now);
}

void kutap_time_switch(struct kutap_writer *writer, struct kutap_thread *out, u32 state,
		       struct task_struct *next, u64 now)
{
	struct kutap_recording *recording = writer->recording;
	struct kutap_thread_times *times = times_of(recording, out);

	/* A dead thread's slot may be reused by now, and prev and next may share the fallback. */
	if (state != KUTAP_TASK_DEAD && out != &writer->fallback) {
		WRITE_ONCE(out->ready_ticks, state == KUTAP_TASK_RUNNABLE ? now : 0);
		if (times)
			time_out(recording, out, times, state, now);
	}
	end_stall(recording, KUTAP_WATCH_RUNQUEUE, next, &writer->thread->ready_ticks, now);
	times = times_of(recording, writer->thread);
	if (times) {
		end_stall(recording, KUTAP_WATCH_BLOCKED, next, &times->blocked_ticks, now);
		time_in(times, now);
	}
}

void kutap_time_death(struct kutap_writer *writer, u64 now)
{
	struct kutap_thread_times *times = times_of(writer->recording, writer->thread);

	if (times)
		end_cpu_time(writer->recording, times, now);
}

void kutap_time_wakeup(struct kutap_writer *writer, struct task_struct *task, u64 now)
{
	struct kutap_thread_times *times;
	struct kutap_thread *thread;

	/* A running thread's slot belongs to its CPU, which may be in kutap_sync_current(). */
	if (!task->pid || kutap_task_is_on_cpu(task))
		return;
	thread = kutap_threads_get(&writer->threads, task);
	if (!thread)
		return;
	if (!thread->ready_ticks)
		WRITE_ONCE(thread->ready_ticks, now);
	times = times_of(writer->recording, thread);
	if (times)
		end_stall(writer->recording, KUTAP_WATCH_BLOCKED, task, &times->blocked_ticks, now);
}

static void check_call(struct kutap_recording *recording, const struct kutap_thread *thread,
		       struct task_struct *task, u32 slot, u64 start_ticks, u64 now, u32 flags)
{
	const struct kutap_thread_times *times = times_of(recording, thread);
	struct kutap_stall stall =
		thread_stall(recording, KUTAP_WATCH_SYSCALL, task, start_ticks, now);

	stall.slot = slot;
	stall.is_idle = times && READ_ONCE(times->idle_call_ticks) == start_ticks;
	kutap_triggers_check(recording, &stall, now, flags);
}

void kutap_time_slow_call(struct kutap_writer *writer, u32 slot, u64 now)
{
	check_call(writer->recording, writer->thread, current, slot, writer->thread->call_ticks,
		   now, 0);
}

static void start_on_cpu(void *data)
{
	struct kutap_recording *recording = data;
	struct kutap_writer *writer = this_cpu_ptr(recording->writers);
	struct kutap_thread_times *times = times_of(recording, writer->thread);

	if (times && writer->task == current && !times->awake_ticks)
		time_in(times, kutap_ticks(writer));
}

void kutap_thread_stalls_start(struct kutap_recording *recording)
{
	if (kutap_watches(&recording->triggers, KUTAP_WATCH_ONCPU))
		on_each_cpu(start_on_cpu, recording, true);
}

/*
 * The thread runs on meanwhile, so the scan reads a stall's start, then what belongs with it, and
 * then calls this under RCU. NULL if the stall has ended, or the slot has changed hands.
 */
static struct task_struct *stalled_task(const struct kutap_thread *thread, const u64 *since,
					u64 start_ticks)
{
	struct task_struct *task = kutap_find_task(READ_ONCE(thread->tid));
	bool is_its_slot = task == READ_ONCE(thread->task);

	/* Pairs with the releases of call and task: a newer one of those means a changed time. */
	smp_rmb();
	return is_its_slot && READ_ONCE(*since) == start_ticks ? task : NULL;
}

static void scan_cpu_time(struct kutap_recording *recording, struct kutap_stall *stall,
			  struct kutap_thread_times *times, u64 cpu_clock, u64 now)
{
	if (cpu_clock & RUNNING && !kutap_task_is_on_cpu(stall->task))
		return;
	count_cpu_time(stall, times, cpu_clock, now);
	kutap_triggers_check(recording, stall, now, KUTAP_FIRING_UNFINISHED);
	WRITE_ONCE(times->scanned_cpu_ticks, stall->counted_ticks);
	/* Pairs with count_cpu_time(). */
	smp_store_release(&times->scanned_awake_ticks, stall->start_ticks);
}

static void scan_stall(struct kutap_recording *recording, u32 watch,
		       const struct kutap_thread *thread, const u64 *since, u64 now)
{
	struct kutap_thread_times *times = times_of(recording, thread);
	/* Pairs with the releases of call_ticks and awake_ticks. */
	u64 start_ticks = smp_load_acquire(since), cpu_clock;
	struct kutap_stall stall;
	struct task_struct *task;
	u32 slot;

	if (!kutap_may_be_stall(&recording->triggers, watch, start_ticks, now))
		return;
	slot = READ_ONCE(thread->call);
	cpu_clock = times ? READ_ONCE(times->cpu_clock) : 0;
	rcu_read_lock();
	task = stalled_task(thread, since, start_ticks);
	stall = thread_stall(recording, watch, task, start_ticks, now);
	if (task && watch == KUTAP_WATCH_SYSCALL)
		check_call(recording, thread, task, slot, start_ticks, now,
			   KUTAP_FIRING_UNFINISHED);
	else if (task && watch == KUTAP_WATCH_ONCPU)
		scan_cpu_time(recording, &stall, times, cpu_clock, now);
	else if (task)
		kutap_triggers_check(recording, &stall, now, KUTAP_FIRING_UNFINISHED);
	rcu_read_unlock();
}

void kutap_thread_stalls_scan(struct kutap_recording *recording, u64 now)
{
	u32 i;

	for (i = 0; i < kutap_threads_count(&recording->threads); i++) {
		const struct kutap_thread *thread = &recording->threads.slots[i];
		const struct kutap_thread_times *times;

		if (!READ_ONCE(thread->task))
			continue;
		scan_stall(recording, KUTAP_WATCH_SYSCALL, thread, &thread->call_ticks, now);
		scan_stall(recording, KUTAP_WATCH_RUNQUEUE, thread, &thread->ready_ticks, now);
		times = times_of(recording, thread);
		if (times) {
			scan_stall(recording, KUTAP_WATCH_BLOCKED, thread, &times->blocked_ticks,
				   now);
			scan_stall(recording, KUTAP_WATCH_ONCPU, thread, &times->awake_ticks, now);
		}
		cond_resched();
	}
}
