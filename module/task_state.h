/* SPDX-License-Identifier: GPL-2.0-only */
/* The state of a thread that is off its CPU, or is leaving it. */
#ifndef KUTAP_TASK_STATE_H
#define KUTAP_TASK_STATE_H

#include "compat.h"
#include "uapi/kutap.h"

struct kutap_recording;

/*
 * Returns a KUTAP_TASK_*. The tracepoint's prev_state is stale if a signal kept the thread from
 * sleeping, and the task's own state is stale once another CPU has begun to wake it.
 */
static __always_inline u32 kutap_off_cpu_state(const struct task_struct *task, bool preempted,
					       unsigned int reported_state)
{
	unsigned int state = kutap_task_state(task);

	if (preempted || state == TASK_RUNNING)
		return KUTAP_TASK_RUNNABLE;
	if (unlikely(state == TASK_WAKING))
		state = reported_state;
	if (unlikely(kutap_task_is_frozen(task, state)))
		return KUTAP_TASK_STOPPED;
	if (likely(state & TASK_INTERRUPTIBLE))
		return KUTAP_TASK_SLEEPING;
	if (state & TASK_DEAD)
		return KUTAP_TASK_DEAD;
	if (state & (__TASK_STOPPED | __TASK_TRACED))
		return KUTAP_TASK_STOPPED;
	if (state & (TASK_NOLOAD | TASK_PARKED))
		return KUTAP_TASK_PARKED;
	return task->in_iowait ? KUTAP_TASK_IO : KUTAP_TASK_BLOCKED;
}

static inline unsigned long kutap_switch_count(const struct task_struct *task)
{
	return READ_ONCE(task->nvcsw) + READ_ONCE(task->nivcsw);
}

/* KUTAP_IOC_THREAD_STATES. It takes no lock of any thread's, so a hung one cannot hold it up. */
int kutap_list_thread_states(bool v1_ids, struct kutap_ioc_thread_states __user *user);
/* KUTAP_IOC_THREAD_RESOURCES, for a configured recording. It takes only spinlocks. */
int kutap_list_thread_resources(struct kutap_recording *recording,
				struct kutap_ioc_thread_resources __user *user);

#endif
