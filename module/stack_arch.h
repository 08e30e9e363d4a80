/* SPDX-License-Identifier: GPL-2.0-only */
/* Differences between CPUs that only stacks need. */
#ifndef KUTAP_STACK_ARCH_H
#define KUTAP_STACK_ARCH_H

#include <linux/nospec.h>

#include "arch.h"

#ifdef CONFIG_X86_64

#include <asm/unwind.h>

#define KUTAP_USER_LIMIT TASK_SIZE_MAX
#define KUTAP_RED_ZONE_BYTES 128
#define kutap_user_access_barrier() barrier_nospec()

static inline bool kutap_regs_are_64bit(struct pt_regs *regs)
{
	return user_64bit_mode(regs);
}

static inline void kutap_dwarf_registers(const struct pt_regs *regs, u64 *registers)
{
	const u64 ordered[] = {
		regs->ax,  regs->dx,  regs->cx,	 regs->bx,  regs->si,  regs->di,
		regs->bp,  regs->sp,  regs->r8,	 regs->r9,  regs->r10, regs->r11,
		regs->r12, regs->r13, regs->r14, regs->r15,
	};

	memcpy(registers, ordered, sizeof(ordered));
}

static inline unsigned long kutap_thread_pointer(const struct task_struct *task)
{
	return task->thread.fsbase;
}

/* Of a task that is on no CPU. */
static inline unsigned long kutap_saved_kernel_sp(const struct task_struct *task)
{
	return task->thread.sp;
}

static inline u64 kutap_strip_pac(u64 address)
{
	return address;
}

/* The caller keeps the task's stack from being freed. If the task runs, the result is garbage. */
static inline u32 kutap_unwind_sleeper(struct task_struct *task, u64 *addresses, u32 limit)
{
	struct unwind_state state;
	u32 count = 0;

	for (unwind_start(&state, task, NULL, NULL); count < limit && !unwind_done(&state);
	     unwind_next_frame(&state)) {
		addresses[count] = unwind_get_return_address(&state);
		if (!addresses[count])
			break;
		count++;
	}
	return count;
}

#else

#define KUTAP_USER_LIMIT TASK_SIZE_64
#define KUTAP_RED_ZONE_BYTES 0
/* raw_copy_from_user() masks the address instead. */
#define kutap_user_access_barrier()

static inline bool kutap_regs_are_64bit(struct pt_regs *regs)
{
	return !compat_user_mode(regs);
}

static inline void kutap_dwarf_registers(const struct pt_regs *regs, u64 *registers)
{
	memcpy(registers, regs->regs, sizeof(regs->regs));
	registers[ARRAY_SIZE(regs->regs)] = regs->sp;
}

static inline unsigned long kutap_thread_pointer(const struct task_struct *task)
{
	return task->thread.uw.tp_value;
}

static inline unsigned long kutap_saved_kernel_sp(const struct task_struct *task)
{
	return thread_saved_sp(task);
}

/* XPACLRI, which suits user and kernel addresses, and is a no-op on older CPUs. */
static inline u64 kutap_strip_pac(u64 address)
{
	register u64 link asm("x30") = address;

	asm("hint #7" : "+r"(link));
	return link;
}

/* The kernel's own unwinder is not exported, but it always keeps frame records. */
static inline u32 kutap_unwind_sleeper(struct task_struct *task, u64 *addresses, u32 limit)
{
	unsigned long low = (unsigned long)task_stack_page(task);
	unsigned long high = (unsigned long)task_pt_regs(task);
	unsigned long frame = thread_saved_fp(task);
	u32 count = 0;

	while (count < limit && frame >= low && frame <= high - 16 && IS_ALIGNED(frame, 8)) {
		unsigned long *record = (unsigned long *)frame;
		u64 address = kutap_strip_pac(READ_ONCE_NOCHECK(record[1]));

		/* Newer kernels mark an exception with an empty record. */
		if (!address)
			break;
		addresses[count++] = address;
		low = frame + 16;
		frame = READ_ONCE_NOCHECK(record[0]);
	}
	return count;
}

#endif

#endif
