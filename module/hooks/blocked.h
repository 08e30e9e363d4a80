/* SPDX-License-Identifier: GPL-2.0-only */
/* The causes of an uninterruptible sleep that are recorded at the switch, with interrupts off. */
#ifndef KUTAP_HOOKS_BLOCKED_H
#define KUTAP_HOOKS_BLOCKED_H

#include <linux/types.h>

struct kutap_writer;

#define KUTAP_LOCK_WAITER_BITS 9

/* A task that contends for a sleeping lock claims a slot, and alone writes it until it is done. */
struct kutap_lock_waiter {
	struct task_struct *task; /* only compared */
	unsigned long lock; /* with its KUTAP_LOCK_ARG_* in the low bits */
};

void kutap_emit_if_on_lock(struct kutap_writer *writer, u64 now);
void kutap_emit_if_over_high(struct kutap_writer *writer, u64 now);

/* A whole event, for the start of a cgroup's reclaim. */
void kutap_record_reclaim_limit(void *data);

#endif
