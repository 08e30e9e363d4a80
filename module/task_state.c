// SPDX-License-Identifier: GPL-2.0-only
/* Lists the threads that are on no CPU, since one that never runs makes no event. */
#include <linux/pid_namespace.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "task_state.h"
#include "writer.h"

#ifdef KUTAP_HAVE_PID_IDR

/* Bounds the time under RCU where most ids are not listed, such as those of zombies. */
#define IDS_PER_BATCH 256

static u32 slot_of(struct task_struct *task)
{
	struct pt_regs regs;

	/* RCU keeps the task but not its stack, which is freed if it wakes now and exits. */
	if (copy_from_kernel_nofault(&regs, task_pt_regs(task), sizeof(regs)))
		return KUTAP_SLOT_NONE;
	return kutap_syscall_from_regs(task, &regs, false);
}

/* False for a thread that is dead, or ran meanwhile. */
static bool describe(struct task_struct *task, struct kutap_thread_state_entry *entry)
{
	unsigned long switches = kutap_switch_count(task);

	if (READ_ONCE(task->exit_state) || kutap_task_is_on_cpu(task))
		return false;
	/* This barrier and the next keep the reads between the two on_cpu checks. */
	smp_rmb();
	entry->tid = task->pid;
	entry->cpu = task_cpu(task);
	entry->state = kutap_off_cpu_state(task, false, TASK_INTERRUPTIBLE);
	entry->frozen = entry->state == KUTAP_TASK_STOPPED &&
			kutap_task_is_frozen(task, kutap_task_state(task));
	entry->slot = slot_of(task);
	kutap_describe_task(task, task->comm, &entry->thread);
	smp_rmb();
	return !kutap_task_is_on_cpu(task) && kutap_switch_count(task) == switches &&
	       !(kutap_task_state(task) & (TASK_NEW | TASK_WAKING | TASK_DEAD));
}

static void fill(struct kutap_ioc_thread_states *batch)
{
	int id = min_t(u32, batch->next_tid, PID_MAX_LIMIT), i;
	struct pid *pid = NULL;

	rcu_read_lock();
	for (i = 0; i < IDS_PER_BATCH && batch->count < KUTAP_THREAD_STATES_BATCH; i++, id++) {
		struct kutap_thread_state_entry entry = {};
		struct task_struct *task;

		pid = idr_get_next(&init_pid_ns.idr, &id);
		if (!pid)
			break;
		task = pid_task(pid, PIDTYPE_PID);
		if (task && describe(task, &entry))
			batch->entries[batch->count++] = entry;
	}
	rcu_read_unlock();
	batch->next_tid = pid ? id : 0;
}

int kutap_list_thread_states(struct kutap_ioc_thread_states __user *user)
{
	struct kutap_ioc_thread_states *batch = kzalloc(sizeof(*batch), GFP_KERNEL);
	int err = 0;

	if (!batch)
		return -ENOMEM;
	if (copy_from_user(batch, user, offsetof(typeof(*batch), entries))) {
		err = -EFAULT;
	} else if (memchr_inv(batch->reserved, 0, sizeof(batch->reserved))) {
		err = -EINVAL;
	} else {
		batch->count = 0;
		fill(batch);
		if (copy_to_user(user, batch, sizeof(*batch)))
			err = -EFAULT;
	}
	kfree(batch);
	return err;
}

#else

int kutap_list_thread_states(struct kutap_ioc_thread_states __user *user)
{
	return -ENOTTY;
}

#endif
