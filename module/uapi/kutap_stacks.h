/* SPDX-License-Identifier: MIT */
/*
 * Raw stacks, from KUTAP_HOOK_STACK. They hold bytes of every process's memory, so they have rings
 * of their own, and configuring, mapping or asking for them takes CAP_SYS_PTRACE.
 *
 * These rings are made of struct kutap_block, and are read, released and held as the others are.
 * Their words are records, each of which counts as one event and is final once it is committed.
 */
#ifndef KUTAP_UAPI_STACKS_H
#define KUTAP_UAPI_STACKS_H

#include "kutap.h"

/* Each CPU has three, so that a flood in one cannot overwrite what the others hold. */
#define KUTAP_STACK_RING_SAMPLES 0
#define KUTAP_STACK_RING_COMMON 1 /* waits that are short or usual for their thread; their wakers */
#define KUTAP_STACK_RING_RARE 2 /* the other waits, and their wakers */
#define KUTAP_STACK_RINGS 3

/* Takes the place of a CPU in KUTAP_RING_OFFSET(), RELEASE and HOLD. */
#define KUTAP_STACK_RING_SHIFT 16
#define KUTAP_STACK_RING_ID(cpu, ring) ((cpu) | ((ring) + 1) << KUTAP_STACK_RING_SHIFT)

/* The limits of kutap_ioc_configure's stack_* fields. */
#define KUTAP_STACK_MAX_BYTES 32768
#define KUTAP_STACK_MAX_HZ 1000
#define KUTAP_STACK_MAX_BUDGET 100000
#define KUTAP_STACK_MIN_WAIT_NS 1000ULL
#define KUTAP_STACK_MAX_WAIT_NS 3600000000000ULL

#define KUTAP_RAW_WAIT 0 /* from the switch that took the thread off a CPU to the one back */
#define KUTAP_RAW_WAKER 1 /* from the woken thread's switch off a CPU to this wakeup */
#define KUTAP_RAW_SAMPLE 2 /* both times are the sample's */
#define KUTAP_RAW_KINDS 3

/* An area at this offset holds one of these for each CPU id below cpu_ids. */
#define KUTAP_STACK_STATUS_OFFSET (1ULL << 35)

struct kutap_stack_status {
	struct kutap_ring_status rings[KUTAP_STACK_RINGS]; /* their `lost` stays 0 */
	/* By kind, since CONFIGURE: what was over the budget, or found its ring full. */
	__u64 skipped[KUTAP_RAW_KINDS];
	__u64 skipped_ticks[KUTAP_RAW_KINDS]; /* the waits' lengths, or the samples' periods */
	__u64 pac_mask; /* arm64: the bits of a user return address that authenticate it */
	__u64 reserved[9];
};

#define KUTAP_RAW_REPEAT 0x1 /* only the header: the frames are those of the `original` */
#define KUTAP_RAW_USER 0x2 /* it has a user part */
#define KUTAP_RAW_NO_USER 0x4 /* the thread has user code, but is 32-bit, in an exec, or exiting */
#define KUTAP_RAW_USER_CUT 0x8 /* the copy is not known to reach the top of the stack */
#define KUTAP_RAW_KERNEL_CUT 0x10 /* outer frames are missing */
#define KUTAP_RAW_KERNEL_HIDDEN 0x20 /* by lockdown or kptr_restrict */
#define KUTAP_RAW_BEGAN_EARLIER 0x40 /* the wait began unseen, at or before start_ticks */
#define KUTAP_RAW_UNFINISHED 0x80 /* from KUTAP_IOC_THREAD_STACKS: it goes on after end_ticks */

#define KUTAP_RAW_MAX_KERNEL 80
#define KUTAP_RAW_MAX_CHAIN 128

/*
 * A record is this header and, unless it is a REPEAT:
 *
 *	__u64 kernel[kernel_count];	innermost first
 *	struct kutap_raw_user user;	this and the rest only with KUTAP_RAW_USER
 *	__u64 stack[user.stack_words];
 *	__u64 chain[user.chain_count];
 *
 * Kernel addresses are return addresses, except that a SAMPLE's first is the interrupted one. A
 * sample of user code has none.
 */
struct kutap_raw_stack {
	__u16 words; /* of the whole record */
	__u16 flags;
	__u16 original; /* of a REPEAT: the index of a full record's first word, in the same block */
	__u8 kind;
	__u8 kernel_count;
	__u32 tid;
	__u32 woken_tid; /* by a WAKER */
	__u64 start_ticks;
	__u64 end_ticks;
	__u64 woken_start_ns; /* as kutap_thread_payload's start_ns */
	__u64 process_start_ns; /* likewise, of the process's leader */
	__u64 exec_id; /* goes up at each exec; a child begins with its parent's */
	struct kutap_thread_payload thread;
};

#ifdef __aarch64__
#define KUTAP_RAW_REGISTERS 32 /* x0 to x30, sp */
#define KUTAP_RAW_FP 29
#define KUTAP_RAW_SP 31
#else
#define KUTAP_RAW_REGISTERS 16 /* rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15 */
#define KUTAP_RAW_FP 6
#define KUTAP_RAW_SP 7
#endif

/*
 * With USER_CUT, `chain` has the return addresses that frame pointers lead to, beginning at the
 * register's frame record. They are without authentication bits; the registers and the stack's
 * words are as they were. In code that keeps no frame pointer the chain is empty or meaningless.
 */
struct kutap_raw_user {
	__u64 pc;
	__u64 registers[KUTAP_RAW_REGISTERS]; /* by DWARF number */
	__u64 stack_address; /* of stack[0]: aligned, and at or a little below the stack pointer */
	__u32 stack_words;
	__u32 chain_count;
};

#define KUTAP_THREAD_STACKS_BATCH 64

/*
 * Gives an UNFINISHED WAIT for each of these threads that has been on no CPU for stacks.wait_ns. It
 * waits for no lock or page of theirs. It stops early when `words` is full, so repeat it with the
 * threads that are not done. ENODATA: the hook is not attached, as after STOP.
 */
struct kutap_ioc_thread_stacks {
	__u64 words; /* the address of KUTAP_BLOCK_WORDS words, for records */
	__u32 count;
	__u32 done; /* out: how many of the threads were looked at */
	__u32 used_words; /* out */
	__u32 padding;
	__u64 reserved[3];
	__u32 tids[KUTAP_THREAD_STACKS_BATCH];
};

#define KUTAP_IOC_THREAD_STACKS _IOWR(KUTAP_IOC_TYPE, 0x72, struct kutap_ioc_thread_stacks)

/* ENOENT: it has no name. EPERM: kernel frames are hidden. It needs no CONFIGURE. */
struct kutap_ioc_name_address {
	__u64 address;
	char name[248]; /* out: "FUNCTION" or "FUNCTION [MODULE]", and a zero */
};

#define KUTAP_IOC_NAME_ADDRESS _IOWR(KUTAP_IOC_TYPE, 0x72, struct kutap_ioc_name_address)

/* The parts of a record that is not a REPEAT. All but the first need KUTAP_RAW_USER. */
static inline const __u64 *kutap_raw_kernel(const struct kutap_raw_stack *record)
{
	return (const __u64 *)(record + 1);
}

static inline const struct kutap_raw_user *kutap_raw_user(const struct kutap_raw_stack *record)
{
	return (const struct kutap_raw_user *)(kutap_raw_kernel(record) + record->kernel_count);
}

static inline const __u64 *kutap_raw_user_stack(const struct kutap_raw_user *user)
{
	return (const __u64 *)(user + 1);
}

static inline const __u64 *kutap_raw_user_chain(const struct kutap_raw_user *user)
{
	return kutap_raw_user_stack(user) + user->stack_words;
}

#endif
