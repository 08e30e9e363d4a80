/* SPDX-License-Identifier: GPL-2.0-only */
/* Differences between kernels, as features.sh found them. arch.h has those between CPUs. */
#ifndef KUTAP_COMPAT_H
#define KUTAP_COMPAT_H

#include <linux/capability.h>
#include <linux/cgroup.h>
#include <linux/hrtimer.h>
#include <linux/irq_work.h>
#include <linux/mm.h>
#include <linux/sched.h>
#include <linux/security.h>
#include <linux/vmalloc.h>

#include "features.h"

#ifndef CONFIG_TRACEPOINTS
#error "kutap needs a kernel with CONFIG_TRACEPOINTS"
#endif

/* io_uring's and vhost's workers belong to a process, but never run its code. */
#if defined(PF_USER_WORKER)
#define KUTAP_PF_KERNEL_ONLY (PF_KTHREAD | PF_IO_WORKER | PF_USER_WORKER)
#elif defined(PF_IO_WORKER)
#define KUTAP_PF_KERNEL_ONLY (PF_KTHREAD | PF_IO_WORKER)
#else
#define KUTAP_PF_KERNEL_ONLY PF_KTHREAD
#endif

#ifdef TASK_FROZEN
#define KUTAP_TASK_HALTED (__TASK_STOPPED | __TASK_TRACED | TASK_FROZEN)
#else
#define KUTAP_TASK_HALTED (__TASK_STOPPED | __TASK_TRACED)
#endif

#ifdef KUTAP_HAVE_SYSTEM_DFL_WQ
#define KUTAP_UNBOUND_WORKQUEUE system_dfl_wq
#else
#define KUTAP_UNBOUND_WORKQUEUE system_unbound_wq
#endif

static inline void kutap_init_hard_irq_work(struct irq_work *work, void (*run)(struct irq_work *))
{
#ifdef IRQ_WORK_INIT_HARD
	*work = IRQ_WORK_INIT_HARD(run);
#else
	init_irq_work(work, run);
#endif
}

static inline void kutap_init_hard_timer(struct hrtimer *timer,
					 enum hrtimer_restart (*run)(struct hrtimer *))
{
#ifdef KUTAP_HAVE_HRTIMER_SETUP
	hrtimer_setup(timer, run, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
#else
	hrtimer_init(timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
	timer->function = run;
#endif
}

static inline bool kutap_may_record(void)
{
#ifdef CAP_PERFMON
	if (capable(CAP_PERFMON))
		return true;
#endif
	return capable(CAP_SYS_ADMIN);
}

static inline bool kutap_kernel_is_confidential(void)
{
#ifdef KUTAP_HAVE_LOCKDOWN
	return security_locked_down(LOCKDOWN_PERF);
#else
	return false;
#endif
}

static inline void kutap_change_vm_flags(struct vm_area_struct *vma, unsigned long set,
					 unsigned long clear)
{
#ifdef KUTAP_HAVE_VM_FLAGS_MOD
	vm_flags_mod(vma, set, clear);
#else
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
#endif
}

/* Old x86 kernels map new vmalloc memory on first touch, by a fault that would call the probe. */
static inline void kutap_sync_vmalloc(void)
{
#ifdef KUTAP_HAVE_VMALLOC_SYNC
	vmalloc_sync_mappings();
#endif
}

static inline unsigned int kutap_task_state(const struct task_struct *task)
{
#ifdef KUTAP_HAVE_UNDERSCORE_STATE
	return READ_ONCE(task->__state);
#else
	return READ_ONCE(task->state);
#endif
}

/* These three need RCU, or interrupts off. */
#ifdef KUTAP_HAVE_CGROUP_ID
static inline unsigned long kutap_task_cgroup_cookie(const struct task_struct *task)
{
	return (unsigned long)rcu_access_pointer(task->cgroups);
}

static inline u64 kutap_task_cgroup_id(const struct task_struct *task)
{
	return rcu_dereference_raw(task->cgroups)->dfl_cgrp->kn->id;
}

static inline bool kutap_task_is_under(const struct task_struct *task, u64 cgroup_id)
{
	struct cgroup *cgroup = rcu_dereference_raw(task->cgroups)->dfl_cgrp;

	while (cgroup && cgroup->kn->id != cgroup_id)
		cgroup = cgroup_parent(cgroup);
	return cgroup;
}
#else
#define kutap_task_cgroup_cookie(task) 0
#define kutap_task_cgroup_id(task) 0
#define kutap_task_is_under(task, cgroup_id) false
#endif

#endif
