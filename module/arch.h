/* SPDX-License-Identifier: GPL-2.0-only */
/* Differences between CPUs: the counter, and where a system call keeps its registers. */
#ifndef KUTAP_ARCH_H
#define KUTAP_ARCH_H

#include <linux/ptrace.h>
#include <linux/sched/task_stack.h>
#include <linux/timex.h>
#include <asm/syscall.h>
#include <asm/unistd.h>

/* The most arguments of a call on a descriptor that are looked at. */
#define KUTAP_CALL_ARGUMENTS 4

#if defined(CONFIG_X86_64)

#include <asm/tsc.h>

#define KUTAP_TSC_SHIFT 6

/* 0 if the counter cannot be trusted. */
static inline u64 kutap_counter_hz(void)
{
	return check_tsc_unstable() ? 0 : tsc_khz * 1000ULL;
}

static inline u32 kutap_counter_shift(u64 hz)
{
	return KUTAP_TSC_SHIFT;
}

/* Not through rdtsc(), whose halves the compiler joins in a third register, and then moves back. */
static __always_inline u64 kutap_counter_ticks(u32 shift)
{
	u64 ticks;

	asm volatile("rdtsc; shl $32, %0; or %%rax, %0; shr %1, %0"
		     : "=d"(ticks)
		     : "i"(KUTAP_TSC_SHIFT)
		     : "rax", "cc");
	return ticks;
}

/* Checked on each system call, since a 64-bit program can use int 0x80. */
static __always_inline bool kutap_in_compat_syscall(struct task_struct *task)
{
	return task_thread_info(task)->status & TS_COMPAT;
}

static __always_inline u64 kutap_syscall_arg(const struct pt_regs *regs, bool compat, int index)
{
	switch (index) {
	case 0:
		return compat ? (u32)regs->bx : regs->di;
	case 1:
		return compat ? (u32)regs->cx : regs->si;
	case 2:
		return compat ? (u32)regs->dx : regs->dx;
	case 3:
		return compat ? (u32)regs->si : regs->r10;
	case 4:
		return compat ? (u32)regs->di : regs->r8;
	default:
		return compat ? (u32)regs->bp : regs->r9;
	}
}

static inline void kutap_set_syscall_args(struct pt_regs *regs, const u32 *arguments)
{
	regs->di = arguments[0];
	regs->si = arguments[1];
	regs->dx = arguments[2];
	regs->r10 = arguments[3];
}

/* The first or second, at a function's entry. regs_get_kernel_argument() needs Linux 4.20. */
static inline unsigned long kutap_kernel_argument(const struct pt_regs *regs, int index)
{
	return index ? regs->si : regs->di;
}

/* Until the return to user code, so also once the call has its result. */
static inline bool kutap_entered_by_syscall(struct pt_regs *regs)
{
	return (int)regs->orig_ax >= 0;
}

/* Until a call has its result, ax holds -ENOSYS. A new child returns from its clone. */
static inline bool kutap_regs_in_syscall(struct pt_regs *regs, bool is_new)
{
	return kutap_entered_by_syscall(regs) && (is_new || regs->ax == (unsigned long)-ENOSYS);
}

#elif defined(CONFIG_ARM64)

#include <asm/arch_timer.h>

#define KUTAP_MAX_TICK_HZ 62500000

static inline u64 kutap_counter_hz(void)
{
	return arch_timer_get_cntfrq();
}

/* Counters run at anything from 19 MHz to 1 GHz, and stamps must not wrap too soon. */
static inline u32 kutap_counter_shift(u64 hz)
{
	return order_base_2(DIV_ROUND_UP(hz, KUTAP_MAX_TICK_HZ));
}

static __always_inline u64 kutap_counter_ticks(u32 shift)
{
	return get_cycles() >> shift;
}

static __always_inline bool kutap_in_compat_syscall(struct task_struct *task)
{
	return test_tsk_thread_flag(task, TIF_32BIT);
}

static __always_inline u64 kutap_syscall_arg(const struct pt_regs *regs, bool compat, int index)
{
	return index ? regs->regs[index] : regs->orig_x0;
}

static inline void kutap_set_syscall_args(struct pt_regs *regs, const u32 *arguments)
{
	regs->orig_x0 = arguments[0];
	regs->regs[1] = arguments[1];
	regs->regs[2] = arguments[2];
	regs->regs[3] = arguments[3];
}

static inline unsigned long kutap_kernel_argument(const struct pt_regs *regs, int index)
{
	return regs->regs[index];
}

#define kutap_entered_by_syscall(regs) in_syscall(regs)

/* The result replaces the first argument. A new child shows no return from its clone. */
static inline bool kutap_regs_in_syscall(struct pt_regs *regs, bool is_new)
{
	return !is_new && in_syscall(regs) && regs->regs[0] == regs->orig_x0;
}

#else
#error "kutap supports x86-64 and arm64"
#endif

/*
 * Paravirt x86 kernels mask interrupts through a patched call, which leaves no-ops to run. The
 * native instructions will do, except in a Xen PV guest or with irq-flags tracing.
 */
#if defined(CONFIG_X86_64) && !defined(CONFIG_TRACE_IRQFLAGS)
#define kutap_has_fast_irq_masking() (!boot_cpu_has(X86_FEATURE_XENPV))
#define kutap_fast_irq_disable() native_irq_disable()
#define kutap_fast_irq_enable() native_irq_enable()
#define kutap_fast_irq_save(flags) ((flags) = native_save_fl(), native_irq_disable())
#define kutap_fast_irq_restore(flags) \
	(unlikely((flags)&X86_EFLAGS_IF) ? native_irq_enable() : (void)0)
#else
#define kutap_has_fast_irq_masking() true
#define kutap_fast_irq_disable() local_irq_disable()
#define kutap_fast_irq_enable() local_irq_enable()
#define kutap_fast_irq_save(flags) local_irq_save(flags)
#define kutap_fast_irq_restore(flags) local_irq_restore(flags)
#endif

/* The same on i386 and arm. */
#define KUTAP_NR_COMPAT_FUTEX 240
#define KUTAP_NR_COMPAT_FUTEX_TIME64 422

#endif
