/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The `wait_call` hook. With no probe on system calls, a thread's call is read from its registers
 * as it leaves the CPU or wakes another. All of this needs interrupts off.
 */
#ifndef KUTAP_WAIT_CALLS_H
#define KUTAP_WAIT_CALLS_H

#include "descriptors.h"

bool kutap_records_wait_calls(const struct kutap_recording *recording);

static __always_inline u32 kutap_current_syscall(void)
{
	return kutap_syscall_from_regs(current, task_pt_regs(current), false);
}

/* Needs room to have been reserved. */
static __always_inline void kutap_put_call_record(struct kutap_writer *writer, u64 now, u32 slot)
{
	if (slot != KUTAP_SLOT_NONE)
		kutap_ring_put(&writer->ring, now, KUTAP_RECORD(KUTAP_RECORD_CALL, 0, 0) + slot, 1);
}

/* Writes a CALL record if the running thread is in a system call, and returns its slot. */
u32 kutap_emit_call(struct kutap_writer *writer, u64 now);
/* For an uninterruptible sleep in no call, which readers would take for a page fault. */
void kutap_emit_finished_call(struct kutap_writer *writer, u64 now);

/* The running thread leaves the CPU in a call that has a class. */
void kutap_sleep_on_descriptor(struct kutap_writer *writer, u64 now, u32 slot, u32 state);
/* For an incoming thread whose slow_ticks have passed. Its file is named as it resumes. */
void kutap_resume_on_descriptor(struct kutap_writer *writer, struct task_struct *next);

#endif
