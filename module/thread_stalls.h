/* SPDX-License-Identifier: GPL-2.0-only */
/* Times what threads do, for triggers: system calls, waits for a CPU, sleeps and CPU time. */
#ifndef KUTAP_THREAD_STALLS_H
#define KUTAP_THREAD_STALLS_H

#include <linux/types.h>

struct kutap_recording;
struct kutap_thread;
struct kutap_writer;
struct task_struct;

/*
 * What only some rules need, in a table beside the threads' own and under the same rules. Each
 * time is 0 if there is no such thing now.
 */
struct kutap_thread_times {
	u64 blocked_ticks; /* when its uninterruptible sleep began */
	u64 idle_call_ticks; /* the start of its last call that waited for work */
	u64 awake_ticks; /* when it first ran after its last sleep */
	u64 cpu_clock; /* its CPU time since then; see cpu_ticks() */
	/* Written only by the scan: what it last found those two to be. */
	u64 scanned_awake_ticks;
	u64 scanned_cpu_ticks;
};

/* These run in probes, with interrupts off. The writer's thread is already the incoming one. */
void kutap_time_switch(struct kutap_writer *writer, struct kutap_thread *out, u32 state,
		       struct task_struct *next, u64 now);
/* Before the current thread's slot is released, at its last switch. */
void kutap_time_death(struct kutap_writer *writer, u64 now);
void kutap_time_wakeup(struct kutap_writer *writer, struct task_struct *task, u64 now);
/* The end of the current thread's call, which may have been too long. */
void kutap_time_slow_call(struct kutap_writer *writer, u32 slot, u64 now);

/* Begins to count the CPU time of the threads that are running now. */
void kutap_thread_stalls_start(struct kutap_recording *recording);
void kutap_thread_stalls_scan(struct kutap_recording *recording, u64 now);

#endif
