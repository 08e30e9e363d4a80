/* SPDX-License-Identifier: GPL-2.0-only */
/* Builds a struct kutap_raw_stack in place: its header, then its kernel part, then its user part. */
#ifndef KUTAP_RAW_STACK_H
#define KUTAP_RAW_STACK_H

#include <linux/percpu.h>
#include <linux/ptrace.h>

#include "uapi/kutap_stacks.h"

#define KUTAP_RAW_HEADER_WORDS (sizeof(struct kutap_raw_stack) / 8)

/* What to copy of a user stack. */
struct kutap_user_span {
	struct pt_regs *regs; /* NULL if there is to be no user part */
	unsigned long start;
	u32 bytes;
	bool reaches_top;
};

/* Set while this CPU reads a user stack. A fault meanwhile is not the running thread's. */
DECLARE_PER_CPU(bool, kutap_reads_user_stack);

/* `regs` are the task's user registers, and `mm` is its own or NULL. */
struct kutap_user_span kutap_raw_plan(struct task_struct *task, const struct mm_struct *mm,
				      struct pt_regs *regs, u32 max_bytes);
u32 kutap_raw_max_words(const struct kutap_user_span *span);

/* Needs RCU, or interrupts off. */
void kutap_raw_begin(struct kutap_raw_stack *record, struct task_struct *task, u32 kind,
		     u64 start_ticks, u64 end_ticks);

/*
 * The running code's stack, from `skip` frames after the one with this address. False if there
 * is none: then that address is all of it.
 */
bool kutap_raw_add_kernel(struct kutap_raw_stack *record, unsigned long address, int skip);
void kutap_raw_add_sleeper_kernel(struct kutap_raw_stack *record, struct task_struct *task);

/* Reads the current address space, with interrupts off. It never waits for a page. */
void kutap_raw_add_user(struct kutap_raw_stack *record, const struct kutap_user_span *span);

/* Equal for records that may be repeats of each other. */
u64 kutap_raw_key(const struct kutap_raw_stack *record);
/* Whether two full records unwind to the same frames. `mm` is that of the first one's thread. */
bool kutap_raw_repeats(const struct kutap_raw_stack *record, const struct kutap_raw_stack *earlier,
		       const struct mm_struct *mm);

#endif
