/* SPDX-License-Identifier: GPL-2.0-only */
/* The state of a thread that is off its CPU, or is leaving it. */
#ifndef KUTAP_TASK_STATE_H
#define KUTAP_TASK_STATE_H

#include "compat.h"
#include "uapi/kutap.h"

/*
 * The state that the tracepoint gives is stale if a signal kept the thread from sleeping. The
 * thread's own is, once another CPU has begun to wake it.
 */
static __always_inline u32 kutap_how_it_left(const struct task_struct *task, bool preempted,
					     unsigned int given_state)
{
	unsigned int state = kutap_task_state(task);

	if (preempted || state == TASK_RUNNING)
		return KUTAP_LEFT_RUNNABLE;
	if (unlikely(state == TASK_WAKING))
		state = given_state;
	if (unlikely(kutap_task_is_frozen(task, state)))
		return KUTAP_LEFT_STOPPED;
	if (likely(state & TASK_INTERRUPTIBLE))
		return KUTAP_LEFT_SLEEPING;
	if (state & TASK_DEAD)
		return KUTAP_LEFT_DEAD;
	if (state & (__TASK_STOPPED | __TASK_TRACED))
		return KUTAP_LEFT_STOPPED;
	if (state & (TASK_NOLOAD | TASK_PARKED))
		return KUTAP_LEFT_PARKED;
	return task->in_iowait ? KUTAP_LEFT_IO : KUTAP_LEFT_BLOCKED;
}

/* KUTAP_IOC_THREAD_STATES. It takes no lock of any thread's, so a hung one cannot hold it up. */
int kutap_list_thread_states(struct kutap_ioc_thread_states __user *user);

#endif
