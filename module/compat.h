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
#include <linux/uaccess.h>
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

/* A task frozen by cgroup v2 sleeps interruptibly; one frozen by v1 or a suspend does not. */
static __always_inline bool kutap_task_is_frozen(const struct task_struct *task, unsigned int state)
{
#ifdef CONFIG_CGROUPS
	if (state & TASK_INTERRUPTIBLE)
		return task->frozen;
#endif
#ifdef TASK_FROZEN
	return state & TASK_FROZEN;
#else
	return task->flags & PF_FROZEN;
#endif
}

/* The result is stable under the task's run queue lock. */
static inline bool kutap_task_is_on_cpu(const struct task_struct *task)
{
#ifdef CONFIG_SMP
	return READ_ONCE(task->on_cpu);
#else
	return task == current;
#endif
}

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

#ifndef __uninitialized
#define __uninitialized
#endif

/* Nonzero if the memory cannot be read. */
static inline long kutap_read_kernel(void *to, const void *from, size_t bytes)
{
#ifdef KUTAP_HAVE_COPY_NOFAULT
	return copy_from_kernel_nofault(to, from, bytes);
#else
	return probe_kernel_read(to, from, bytes);
#endif
}

/* False if the page is not in memory. The attempt may be recorded as a fault. */
static inline bool kutap_read_user(u32 *to, const u32 __user *from)
{
	int err;

	pagefault_disable();
	err = get_user(*to, from);
	pagefault_enable();
	return !err;
}

static inline bool kutap_may_record(void)
{
#ifdef CAP_PERFMON
	if (capable(CAP_PERFMON))
		return true;
#endif
	return capable(CAP_SYS_ADMIN);
}

static inline bool kutap_is_locked_down(void)
{
#if defined(KUTAP_HAVE_LOCKDOWN)
	return security_locked_down(LOCKDOWN_PERF);
#elif defined(KUTAP_HAVE_OLD_LOCKDOWN)
	/* Distributions' own, from before Linux 5.4, has one level. NULL keeps it from logging. */
	return __kernel_is_locked_down(NULL, false);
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

static inline unsigned int kutap_task_state(const struct task_struct *task)
{
#ifdef KUTAP_HAVE_UNDERSCORE_STATE
	return READ_ONCE(task->__state);
#else
	return READ_ONCE(task->state);
#endif
}

/* RHEL 8 keeps members that grew in a struct of their own, to leave its ABI as it was. */
static inline u64 kutap_exec_id(const struct task_struct *task)
{
#ifdef KUTAP_HAVE_RH_EXEC_ID
	return READ_ONCE(task->task_struct_rh->self_exec_id);
#else
	return READ_ONCE(task->self_exec_id);
#endif
}

#ifdef KUTAP_HAVE_STACKS
#define kutap_save_kernel_stack(addresses, limit) stack_trace_save(addresses, limit, 0)
#define kutap_borrow_mm(mm) kthread_use_mm(mm)
#define kutap_return_mm(mm) kthread_unuse_mm(mm)
#else
#define kutap_save_kernel_stack(addresses, limit) 0
#define kutap_borrow_mm(mm)
#define kutap_return_mm(mm)
#endif

/* The last put closes the process's mapped files, which can wait for a server. */
#ifdef KUTAP_HAVE_MMPUT_ASYNC
#define kutap_put_mm(mm) mmput_async(mm)
#else
#define kutap_put_mm(mm) mmput(mm)
#endif

/* During an emulated vsyscall, older x86 kernels answer even a no-fault read with SIGSEGV. */
#ifdef KUTAP_HAVE_SIG_ON_UACCESS_ERR
#define kutap_faults_are_fatal(task) ((task)->thread.sig_on_uaccess_err)
#else
#define kutap_faults_are_fatal(task) false
#endif

#ifdef KUTAP_HAVE_PREEMPT_NOTIFIERS
#define kutap_preempt_notifiers_get() preempt_notifier_inc()
#define kutap_preempt_notifiers_put() preempt_notifier_dec()
#else
#define kutap_preempt_notifiers_get() ((void)0)
#define kutap_preempt_notifiers_put() ((void)0)
#endif

#ifdef KUTAP_HAVE_NOHZ_FULL
#define kutap_is_tickless(cpu) tick_nohz_full_cpu(cpu)
#else
#define kutap_is_tickless(cpu) false
#endif

#endif
