/* SPDX-License-Identifier: GPL-2.0-only */
/* System calls on descriptors, which the `socket` and `file` hooks follow. */
#ifndef KUTAP_DESCRIPTORS_H
#define KUTAP_DESCRIPTORS_H

#include "recording.h"

/* What a system call does. Unless noted, it is on the descriptor in its first argument. */
enum kutap_call_class {
	KUTAP_CALL_PLAIN, /* on none */
	KUTAP_CALL_USE, /* named only if it is slow */
	KUTAP_CALL_OPEN, /* likewise, but on its result */
	/* These may have a step, or a name, as they begin. */
	KUTAP_CALL_WRITE,
	KUTAP_CALL_CLOSE,
	KUTAP_CALL_SHUTDOWN,
	KUTAP_CALL_SYNC,
	KUTAP_CALL_MARK, /* gettid, which may be a mark */
	/* From here on they may have a step as they end. */
	KUTAP_CALL_READ,
	KUTAP_CALL_RECV, /* with flags in its fourth argument */
	KUTAP_CALL_RECVMSG, /* in its third */
	KUTAP_CALL_RECVMMSG,
	KUTAP_CALL_SENDMMSG,
	KUTAP_CALL_ACCEPT,
	KUTAP_CALL_CONNECT,
	KUTAP_CALL_SENDFILE, /* from its second argument to its first */
	KUTAP_CALL_SPLICE, /* from its first to its third */
	KUTAP_CALL_SOCKETCALL, /* i386's, which stands for one of the above */
};

static __always_inline bool kutap_call_reads(u32 class)
{
	return class >= KUTAP_CALL_READ && class <= KUTAP_CALL_RECVMSG;
}

static __always_inline u32 kutap_call_class(const struct kutap_writer *writer, u64 event)
{
	return writer->call_classes[event - KUTAP_ENTRY_SYSCALL];
}

static __always_inline bool kutap_may_end_with_step(u32 class)
{
	return class >= KUTAP_CALL_READ;
}

/* Whether the running thread has been off the CPU in its call, or began it unseen. */
static __always_inline bool kutap_call_was_resumed(const struct kutap_writer *writer)
{
	return writer->frames[KUTAP_LEVEL_SYSCALL] & KUTAP_FRAME_RESUMED;
}

/* For the running thread's call, which has a class. */
static __always_inline bool kutap_call_is_slow(const struct kutap_writer *writer, u64 now)
{
	if (unlikely(kutap_call_was_resumed(writer)))
		return now >= writer->thread->slow_ticks;
	return now - writer->ring.call_ticks[KUTAP_LEVEL_SYSCALL] >= writer->slow_call_ticks;
}

/* Fills in each writer's call_classes, and the time from which a call's file is named. */
void kutap_classify_calls(struct kutap_recording *recording, u32 slow_us);
/* Puts the arguments of a 32-bit call where a native one has them, and gives its true class. */
u32 kutap_translate_call(u32 class, const struct pt_regs *regs, struct pt_regs *native);

#ifdef KUTAP_HAVE_DESCRIPTORS
int kutap_descriptors_init(void);
/* After the call's entry is written. It turns interrupts on, so that a probe can tail-call it. */
void kutap_descriptor_enter(struct kutap_writer *writer, const struct pt_regs *regs, u32 class,
			    u64 now);
/* Before the return is written. It may turn interrupts on for a while, so it returns the time. */
u64 kutap_descriptor_exit(struct kutap_writer *writer, const struct pt_regs *regs, long result,
			  u32 class, u64 now);
/* What a sleeping task's call is on. `regs` is a copy of its registers. False if nothing named. */
bool kutap_describe_call(struct kutap_recording *recording, struct task_struct *task,
			 const struct pt_regs *regs, u32 slot, bool is_blocked,
			 struct kutap_description *description);
/* Stands for the files of the call with this slot, which the running thread is in. 0 for none. */
unsigned long kutap_call_cookie(const struct kutap_writer *writer, u32 slot);
/* For the `wait_call` hook: the running thread has just slept in the call with this slot. */
bool kutap_sleep_is_on_file(const struct kutap_writer *writer, u32 slot);
/* It may turn interrupts on for a while. */
void kutap_record_sleep_use(struct kutap_writer *writer, u64 now, u32 slot);
#else
#define kutap_describe_call(recording, task, regs, slot, is_blocked, description) \
	((void)(slot), false)
#define kutap_descriptors_init() 0
#define kutap_call_cookie(writer, slot) 0
#define kutap_descriptor_exit(writer, regs, result, class, now) (now)

static inline void kutap_descriptor_enter(struct kutap_writer *writer, const struct pt_regs *regs,
					  u32 class, u64 now)
{
	local_irq_enable();
}
#endif

#endif
