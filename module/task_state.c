// SPDX-License-Identifier: GPL-2.0-only
/* Lists the threads that are on no CPU, since one that never runs makes no event. */
#include <linux/pid_namespace.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "hooks/descriptors.h"
#include "task_state.h"

#ifdef KUTAP_HAVE_PID_IDR

/* Bounds the time under RCU where most ids are not listed, such as those of zombies. */
#define IDS_PER_BATCH 256

/* Both kinds of batch begin alike. */
union batch {
	struct kutap_ioc_thread_states states;
	struct kutap_ioc_thread_resources resources;
};

static u32 slot_of(struct task_struct *task, struct pt_regs *regs)
{
	/* RCU keeps the task but not its stack, which is freed if it wakes now and exits. */
	if (kutap_read_kernel(regs, task_pt_regs(task), sizeof(*regs)))
		return KUTAP_SLOT_NONE;
	return kutap_syscall_from_regs(task, regs, false);
}

static bool add_state(struct task_struct *task, bool v1_ids, struct kutap_thread_state_entry *entry)
{
	struct pt_regs regs;

	entry->tid = task->pid;
	entry->cpu = task_cpu(task);
	entry->state = kutap_off_cpu_state(task, false, TASK_INTERRUPTIBLE);
	entry->frozen = entry->state == KUTAP_TASK_STOPPED &&
			kutap_task_is_frozen(task, kutap_task_state(task));
	entry->slot = slot_of(task, &regs);
	kutap_describe_task(task, task->comm, &entry->thread);
	if (v1_ids)
		entry->thread.cgroup_id = kutap_task_main_cgroup_id(task);
	return true;
}

static bool add_resource(struct kutap_recording *recording, struct task_struct *task,
			 struct kutap_description *entry)
{
	u32 state = kutap_off_cpu_state(task, false, TASK_INTERRUPTIBLE), slot;
	struct pt_regs regs;

	if (state < KUTAP_TASK_SLEEPING || state > KUTAP_TASK_IO ||
	    !(recording->hooks & KUTAP_HOOK_BIT(FILE)))
		return false;
	slot = slot_of(task, &regs);
	if (!kutap_describe_call(recording, task, &regs, slot, state != KUTAP_TASK_SLEEPING, entry))
		return false;
	entry->tid = task->pid;
	memset(entry->name + entry->name_bytes, 0, sizeof(entry->name) - entry->name_bytes);
	return true;
}

/* Leaves out a thread that is dead, or ran meanwhile. Without a recording it lists states. */
static void add(struct kutap_recording *recording, bool v1_ids, struct task_struct *task,
		union batch *batch)
{
	unsigned long switches = kutap_switch_count(task);
	u32 index = batch->states.count;

	if (READ_ONCE(task->exit_state) || kutap_task_is_on_cpu(task))
		return;
	/* This barrier and the next keep the reads between the two on_cpu checks. */
	smp_rmb();
	if (recording ? !add_resource(recording, task, &batch->resources.entries[index])
		      : !add_state(task, v1_ids, &batch->states.entries[index]))
		return;
	smp_rmb();
	if (!kutap_task_is_on_cpu(task) && kutap_switch_count(task) == switches &&
	    !(kutap_task_state(task) & (TASK_NEW | TASK_WAKING | TASK_DEAD)))
		batch->states.count++;
}

static void fill(struct kutap_recording *recording, bool v1_ids, union batch *batch)
{
	int id = min_t(u32, batch->states.next_tid, PID_MAX_LIMIT), i;
	struct pid *pid = NULL;

	BUILD_BUG_ON(KUTAP_THREAD_STATES_BATCH != KUTAP_THREAD_RESOURCES_BATCH);
	batch->states.count = 0;
	rcu_read_lock();
	for (i = 0; i < IDS_PER_BATCH && batch->states.count < KUTAP_THREAD_STATES_BATCH;
	     i++, id++) {
		struct task_struct *task;

		pid = idr_get_next(&init_pid_ns.idr, &id);
		if (!pid)
			break;
		task = pid_task(pid, PIDTYPE_PID);
		if (task)
			add(recording, v1_ids, task, batch);
	}
	rcu_read_unlock();
	batch->states.next_tid = pid ? id : 0;
}

static int list(struct kutap_recording *recording, bool v1_ids, void __user *user, size_t bytes)
{
	union batch *batch = kvzalloc(sizeof(*batch), GFP_KERNEL);
	int err = 0;

	if (!batch)
		return -ENOMEM;
	if (copy_from_user(batch, user, offsetof(typeof(batch->states), entries))) {
		err = -EFAULT;
	} else if (memchr_inv(batch->states.reserved, 0, sizeof(batch->states.reserved))) {
		err = -EINVAL;
	} else {
		fill(recording, v1_ids, batch);
		if (copy_to_user(user, batch, bytes))
			err = -EFAULT;
	}
	kvfree(batch);
	return err;
}

#else

#define list(recording, v1_ids, user, bytes) (-ENOTTY)

#endif

int kutap_list_thread_states(bool v1_ids, struct kutap_ioc_thread_states __user *user)
{
	return list(NULL, v1_ids, user, sizeof(*user));
}

int kutap_list_thread_resources(struct kutap_recording *recording,
				struct kutap_ioc_thread_resources __user *user)
{
	return list(recording, false, user, sizeof(*user));
}
