/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A callback that a switch asks for, and that runs once as its incoming thread resumes, still inside
 * the scheduler. Preemption is off from the switch until then, so RCU waits for it.
 */
#ifndef KUTAP_RESUMPTION_H
#define KUTAP_RESUMPTION_H

#include <linux/rculist.h>

#include "compat.h"

#ifdef KUTAP_HAVE_PREEMPT_NOTIFIERS

/* As preempt_notifier_register() does for `current`. Only a running task touches its own list. */
static inline void kutap_await_resumption(struct preempt_notifier *notifier,
					  struct task_struct *next)
{
	hlist_add_head(&notifier->link, &next->preempt_notifiers);
}

/* The callback's first step. This variant keeps the link that the kernel's loop goes on by. */
static inline void kutap_end_resumption(struct preempt_notifier *notifier)
{
	hlist_del_rcu(&notifier->link);
}

/* For sched_out: the notifier is gone before its thread can be switched out. */
static inline void kutap_ignore_departure(struct preempt_notifier *notifier,
					  struct task_struct *next)
{
}

#endif

#endif
