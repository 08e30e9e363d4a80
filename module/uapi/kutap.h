/* SPDX-License-Identifier: MIT */
/*
 * The whole contract between kutap.ko and user space: entries, blocks, rings and ioctls.
 * Only raw stacks are apart, in kutap_stacks.h.
 *
 * Each open descriptor of /dev/kutap is a recording of its own:
 *
 *	QUERY, CONFIGURE, [ADD_TRIGGER]..., mmap the status area, START, mmap each ring,
 *	then poll, copy and RELEASE. STOP and START may alternate.
 *
 * The recording ends when its last descriptor and mapping are gone. Nothing can be mapped
 * writable. Structs never change; new things get a feature bit and take reserved fields, which
 * must be zero until then.
 */
#ifndef KUTAP_UAPI_H
#define KUTAP_UAPI_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define KUTAP_DEVICE_PATH "/dev/kutap"
#define KUTAP_MAX_RECORDINGS 4

/*
 * Entries. As in KUtrace, an entry is a 64-bit word:
 *
 *	63    44 43   32 31   24 23    16 15     0
 *	| stamp | event | delta | result |  arg  |	a call
 *	| stamp | event |          arg           |	anything else
 *
 * The stamp is the low 20 bits of the time in ticks. It lies at most KUTAP_STAMP_MAX_STEP after
 * the previous stamp of its block; a larger difference is a small step back.
 */
#define KUTAP_STAMP_SHIFT 44
#define KUTAP_STAMP_BITS 20
#define KUTAP_STAMP_MASK 0xfffffULL
#define KUTAP_STAMP_MAX_STEP 0xe0000
#define KUTAP_ENTRY_SHIFT 32
#define KUTAP_ENTRY(event, arg) ((__u64)(event) << KUTAP_ENTRY_SHIFT | (__u32)(arg))

/*
 * Calls. The return is the call's event plus KUTAP_ENTRY_RETURN, with a signed 32-bit result.
 * A call with a nonzero delta includes its return, that many ticks later.
 */
#define KUTAP_ENTRY_RETURN 0x200
#define KUTAP_ENTRY_FAULT 0x40e /* arg: KUTAP_FAULT_ARG_*; result: KUTAP_FAULT_END_* */
#define KUTAP_ENTRY_IRQ 0x500 /* + bits 20-16 of a device's irq, or + a CPU vector from 32 up */
#define KUTAP_ENTRY_SOFTIRQ 0x5ff /* arg: its number */
#define KUTAP_ENTRY_SYSCALL 0x800 /* + a slot below 512; arg: the first argument */
#define KUTAP_ENTRY_SYSCALL32 0xc00 /* + a slot from 512 up, less 512 */

#define KUTAP_FIRST_VECTOR 32
#define KUTAP_SPURIOUS_VECTOR 32 /* stands for 255, whose entry is the softirq's */
#define KUTAP_FAULT_ARG_USER 1
#define KUTAP_FAULT_ARG_WRITE 2
#define KUTAP_FAULT_END_MINOR 0
#define KUTAP_FAULT_END_MAJOR 1
#define KUTAP_FAULT_END_UNSEEN 2 /* it failed or was not observed, so the time is an estimate */

/* A system call's slot is its number, or KUTAP_SLOT_COMPAT plus its 32-bit number. */
#define KUTAP_SLOT_COMPAT 512
#define KUTAP_SLOT_OTHER 1022 /* any number without a slot: a WIDE entry gives it at the call */
#define KUTAP_SLOT_NONE 1023

/*
 * A merged result is a signed byte from KUTAP_MERGED_MIN up. The twelve values below that stand
 * for 128, 256, ... 262144, so that reads and writes of whole buffers merge too.
 */
#define KUTAP_MERGED_MIN (-116)
#define KUTAP_MERGED_MAX 127
#define KUTAP_MERGED_POWER_BASE 128
#define KUTAP_MERGED_POWER_MAX 262144
#define KUTAP_MERGED_MAX_TICKS 255

/* One-word entries. Several hold a thread id in bits 21-0 of the arg, and a tag above it. */
#define KUTAP_TID_BITS 22
#define KUTAP_TID_MASK 0x3fffffU
#define KUTAP_TAG_WIDE 1023 /* as a CPU tag: a WIDE entry gives the CPU */

#define KUTAP_ENTRY_WAKEUP 0x206 /* the woken thread; tag: the CPU it was last on */
#define KUTAP_ENTRY_IPI 0x207 /* the target CPU */
#define KUTAP_ENTRY_IDLE_ENTER 0x208 /* the idle driver's state */
#define KUTAP_ENTRY_PACKET_RX 0x214 /* XOR of the payload's first eight 32-bit words */
#define KUTAP_ENTRY_PACKET_TX 0x215
#define KUTAP_ENTRY_IDLE_EXIT 0x21f
#define KUTAP_ENTRY_SWITCH 0x220 /* + KUTAP_TASK_*; the incoming thread; tag: its syscall slot */
#define KUTAP_ENTRY_SWITCH_UNSURE 0x228 /* the same, but its system call is not known */
#define KUTAP_ENTRY_TIME 0x230 /* bits 51-20 of the time, when a stamp alone would wrap */
#define KUTAP_ENTRY_WIDE 0x231 /* more for the next entry; before a return, its high half */
#define KUTAP_ENTRY_GAP 0x232 /* events are being lost, until the next STATE or STOP */
#define KUTAP_ENTRY_STOP 0x233 /* this CPU is not recorded, until the next STATE */
#define KUTAP_ENTRY_MIGRATE 0x234 /* the thread; tag: its new CPU */
#define KUTAP_ENTRY_FORK 0x235 /* the new thread */
#define KUTAP_ENTRY_RENAME 0x236 /* the thread, after a THREAD record with its new name */
#define KUTAP_ENTRY_EXEC 0x237 /* the running thread's id before the exec */
#define KUTAP_ENTRY_EXIT 0x238
#define KUTAP_ENTRY_RECLAIM_BEGIN 0x239 /* KUTAP_RECLAIM_ARG_* */
#define KUTAP_ENTRY_RECLAIM_END 0x23a
#define KUTAP_ENTRY_STEAL 0x23b /* nanoseconds that the hypervisor took since the last one */

/* Two words: the second is the interrupted address, or 0 where that is withheld. */
#define KUTAP_ENTRY_SAMPLE_USER 0x280
#define KUTAP_ENTRY_SAMPLE_KERNEL 0x281

/* The state in which a thread left the CPU, like sched_switch's prev_state. */
#define KUTAP_LEFT_RUNNABLE 0
#define KUTAP_LEFT_SLEEPING 1
#define KUTAP_LEFT_BLOCKED 2
#define KUTAP_LEFT_IO 3
#define KUTAP_LEFT_STOPPED 4
#define KUTAP_LEFT_DEAD 5
#define KUTAP_LEFT_PARKED 6
#define KUTAP_LEFT_UNKNOWN 7

#define KUTAP_RECLAIM_ARG_DIRECT 0
#define KUTAP_RECLAIM_ARG_CGROUP 1
#define KUTAP_RECLAIM_ARG_COMPACTION 2

/*
 * Records are entries of one to eight words. Like KUtrace's names they give their length in the
 * event's middle digit. Bits 31-24 of the arg are the type. Payload words that a record leaves
 * out count as zero, and readers skip types that they do not know.
 */
#define KUTAP_ENTRY_RECORD 0x10f
#define KUTAP_RECORD_MAX_PAYLOAD 7
#define KUTAP_RECORD_ARG_MASK 0xffffffU
#define KUTAP_RECORD(type, arg, payload_words)                       \
	KUTAP_ENTRY(KUTAP_ENTRY_RECORD | ((payload_words) + 1) << 4, \
		    (__u32)(type) << 24 | (KUTAP_RECORD_ARG_MASK & (arg)))

#define KUTAP_RECORD_THREAD 1 /* arg: its id; struct kutap_thread_payload */
#define KUTAP_RECORD_STATE 2 /* arg: the running thread, KUTAP_STATE_UNSURE; struct kutap_frames */
#define KUTAP_RECORD_LOST 3 /* a count for each KUTAP_CLASS_* */
#define KUTAP_RECORD_IRQ_NAME 4 /* arg: a device's irq; up to 32 bytes of text */
#define KUTAP_RECORD_MARK 5 /* arg: bits 15-0 of the mark's first register; id, label */
#define KUTAP_RECORD_FUTEX 6 /* arg: the operation; the address the thread is about to sleep on */
#define KUTAP_RECORD_FREQUENCY 7 /* arg: a CPU; kHz */
#define KUTAP_RECORD_COUNTS 8 /* arg: KUTAP_COUNTS_*; cycles | instructions << 32, cache misses */
#define KUTAP_RECORD_THROTTLE 9 /* arg: a CPU; the id of a cgroup or 0, an id for the pair */
#define KUTAP_RECORD_UNTHROTTLE 10
/* For the WAKEUP that follows. arg: KUTAP_WAKER_*; a softirq's number plus one, if it is known */
#define KUTAP_RECORD_WAKER 11
#define KUTAP_RECORD_TEXT 12 /* the next 56 bytes of the name of the RESOURCE that follows */
#define KUTAP_RECORD_RESOURCE 13 /* arg: KUTAP_RESOURCE_ARG(); union kutap_resource_payload */
#define KUTAP_RECORD_USE 14 /* arg: a resource's slot; the running thread's call is on it */
#define KUTAP_RECORD_SOCKET 15 /* arg: a resource's slot | KUTAP_OP_* << 8; KUTAP_SOCKET_WORD() */
#define KUTAP_RECORD_FREEZE 16 /* the id of a cgroup, which the running thread freezes */
#define KUTAP_RECORD_FROZEN 17 /* the running thread is about to be stopped by a freezer */
/* <kutap/cursor.h> describes the events of these. A device is major << 20 | minor. */
#define KUTAP_RECORD_BLOCK_QUEUE 18 /* arg: sectors, or 0; the first, its device, 1 for a write */
#define KUTAP_RECORD_BLOCK_ISSUE 19 /* arg: likewise; the first sector, its device */
#define KUTAP_RECORD_BLOCK_COMPLETE 20
#define KUTAP_RECORD_DIRTY 21 /* arg: KiB; a device */
#define KUTAP_RECORD_DIRTY_THROTTLE 22 /* a device */
#define KUTAP_RECORD_MEMORY_HIGH 23 /* arg: KUTAP_LIMIT_ARG_*; the id of a cgroup */
#define KUTAP_RECORD_RECLAIM_LIMIT 24 /* likewise */
#define KUTAP_RECORD_KERNEL_LOCK 25 /* arg: KUTAP_LOCK_ARG_*; struct kutap_lock_payload */
#define KUTAP_RECORD_SIGNAL 26 /* arg: its number; the process that it is sent to */
/*
 * arg: a slot. The running thread is in this system call, whose start and end are not recorded. It
 * comes before the thread's switch out, before a WAKEUP by it, before a USE, and at a stack sample.
 * A switch out or a wakeup without one is in no call. An uninterruptible sleep on the way out of a
 * call still has that call's, and one of a killed thread has that of exit().
 */
#define KUTAP_RECORD_CALL 27

#define KUTAP_LIMIT_ARG_HIGH 0
#define KUTAP_LIMIT_ARG_MAX 1
#define KUTAP_LIMIT_ARG_SWAP_HIGH 2
#define KUTAP_LIMIT_ARG_V1_MAX 3 /* memory.limit_in_bytes */
#define KUTAP_LIMIT_ARG_V1_MEMSW 4

/* A cgroup's id is its directory's inode, with its hierarchy's number from /proc/PID/cgroup. */
#define KUTAP_CGROUP_ID(hierarchy, inode) ((__u64)(hierarchy) << 40 | (inode))
#define KUTAP_CGROUP_HIERARCHY(id) ((id) >> 40) /* 0 for v2 */
#define KUTAP_ROOT_CGROUP 1
#define KUTAP_CGROUP_MAX_DEPTH 12 /* to which paths in different hierarchies are compared */

#define KUTAP_LOCK_ARG_SEMAPHORE 0
#define KUTAP_LOCK_ARG_MUTEX 1
#define KUTAP_LOCK_ARG_RWSEM 2
#define KUTAP_LOCK_ARG_PERCPU_RWSEM 3
#define KUTAP_LOCK_ARG_RT_MUTEX 4

struct kutap_lock_payload {
	__u64 hash; /* of its address, with a secret key */
	char symbol[48]; /* empty unless it is static */
};

/* A wakeup comes from an interrupt whose start was not recorded. */
#define KUTAP_WAKER_IRQ 1
#define KUTAP_WAKER_SOFTIRQ 2
#define KUTAP_WAKER_HRTIMER 3

#define KUTAP_STATE_UNSURE 0x800000
#define KUTAP_COUNTS_IPC 1
#define KUTAP_COUNTS_LLC 2
#define KUTAP_IRQ_NAME_BYTES 32

/*
 * A block has a THREAD or IRQ_NAME record before it first refers to a thread or device interrupt.
 * Readers keep these in direct-mapped caches of this many slots, indexed by id, which are emptied
 * at the end of each block. Thread 0, the idle thread, has no record.
 */
#define KUTAP_THREAD_SEATS 256
#define KUTAP_IRQ_SEATS 64

#define KUTAP_COMM_BYTES 16
#define KUTAP_PAYLOAD_KERNEL_THREAD 1

struct kutap_thread_payload {
	__u32 pid;
	__u16 flags;
	__s16 priority; /* the kernel's: 0-99 real time, 120 for nice 0 */
	__u64 start_ns; /* CLOCK_MONOTONIC; tells threads with the same id apart */
	__u64 cgroup_id;
	char name[KUTAP_COMM_BYTES];
	char process_name[KUTAP_COMM_BYTES];
};

/*
 * A block has a RESOURCE record, after the TEXT records of its name, before a USE or SOCKET record
 * refers to its slot. The writer chooses the slot, and may define it again. Slots are emptied at
 * the end of each block.
 */
#define KUTAP_RESOURCE_SLOTS 256
#define KUTAP_RESOURCE_NAME_BYTES 224 /* at most; a name of this length has no final zero */
#define KUTAP_RESOURCE_ARG(slot, type, flags) ((slot) | (type) << 8 | (flags) << 16)

#define KUTAP_TYPE_FILE 1 /* named by its path, as the thread sees it */
#define KUTAP_TYPE_PIPE 2
#define KUTAP_TYPE_TCP4 3 /* also an IPv6 socket with IPv4-mapped addresses */
#define KUTAP_TYPE_TCP6 4
#define KUTAP_TYPE_UNIX 5 /* a stream socket, named by its listener's path, or "@abstract" */

#define KUTAP_RESOURCE_ACCEPTED 1 /* the socket came from a listener */
#define KUTAP_RESOURCE_CONNECTED 2 /* it connected to one; with neither, that is not known */
#define KUTAP_RESOURCE_LISTENING 4
#define KUTAP_RESOURCE_NAME_CUT 8 /* the name is only the end of a longer one */

union kutap_resource_payload {
	struct {
		__u64 inode;
		__u32 device; /* major << 20 | minor: of its file system, or the block device it is */
	} file; /* or a pipe */
	struct {
		__u16 local_port; /* these two in the host's byte order */
		__u16 remote_port;
		__u32 network_namespace; /* its inode, or 0 if not known */
		__u8 addresses[32]; /* the local and then the remote one, of 4 or 16 bytes each */
	} tcp;
	struct {
		__u64 id; /* never 0 or an address; another socket may have it after this one */
		__u64 peer_id; /* or 0 */
		__u32 peer_pid; /* that connected or listened, or 0 */
	} local;
};

/* The steps of a stream socket. enum kutap_socket_step in <kutap/resources.h> describes them. */
#define KUTAP_OP_CONNECT 0
#define KUTAP_OP_ESTABLISH 1
#define KUTAP_OP_ACCEPT 2
#define KUTAP_OP_ARRIVE 3
#define KUTAP_OP_READ 4
#define KUTAP_OP_WRITE 5
#define KUTAP_OP_SHUTDOWN 6
#define KUTAP_OP_HANGUP 7
#define KUTAP_OP_CLOSE 8

/* The sequence number is TCP's, of the first byte. Either half is 0 where it is not known. */
#define KUTAP_SOCKET_WORD(sequence, bytes) ((__u32)(sequence) | (__u64)(bytes) << 32)

/* The calls that are open on a CPU, outermost first. Each is 0 or its entry without the stamp. */
struct kutap_frames {
	__u64 syscall;
	__u64 fault;
	__u64 softirq;
	__u64 irq;
};

#define KUTAP_FRAME_RESUMED 0x10000 /* in a syscall frame: the argument is no longer known */

/* Losses are counted in events, by class. */
#define KUTAP_CLASS_SYSCALL 0
#define KUTAP_CLASS_FAULT 1
#define KUTAP_CLASS_IRQ 2
#define KUTAP_CLASS_SCHED 3
#define KUTAP_CLASS_MARK 4
#define KUTAP_CLASS_OTHER 5
#define KUTAP_CLASS_NMI 6 /* fired inside an NMI, where the ring cannot be written */
#define KUTAP_CLASSES 7

/*
 * Blocks. Each begins with a STATE record, after the THREAD and IRQ_NAME records for it, so it
 * decodes without the blocks before it. A CPU's blocks are numbered from 1, and block n lies at
 * index (n - 1) modulo the ring's length.
 *
 * To read block n, where n <= head: load commit with acquire order, copy that many words, issue
 * a read barrier, and check that sequence is still n. Blocks before head are final. In block
 * head the last word may still change, once, from a call to a merged call.
 */
#define KUTAP_BLOCK_BYTES 65536
#define KUTAP_BLOCK_WORDS 8189
#define KUTAP_COMMIT_WORDS(commit) ((__u16)(commit))
#define KUTAP_COMMIT_EVENTS(commit) ((__u32)(commit) >> 16)
#define KUTAP_COMMIT_ONE_EVENT 0x10000U

struct kutap_block {
	__u32 commit;
	__u32 cpu;
	__u64 sequence;
	__u64 start_ticks;
	__u64 words[KUTAP_BLOCK_WORDS];
};

/* The status area, at offset 0, holds one of these for each CPU id below cpu_ids. */
struct kutap_ring_status {
	__u64 head; /* the block being written; the ring can be mapped once this is nonzero */
	__u64 closed_events; /* in the blocks before head */
	__u64 lost[KUTAP_CLASSES];
	__u64 reserved[7];
};

/* A CPU's ring is mapped whole, at this offset. */
#define KUTAP_RING_OFFSET(cpu) (((__u64)(cpu) + 1) << 36)
#define KUTAP_RING_MIN_BLOCKS 2
#define KUTAP_RING_MAX_BLOCKS (1U << 20)

/* Hooks, as bit numbers. SWITCH cannot be left out. */
enum kutap_hook_bit {
	KUTAP_HOOK_SWITCH,
	KUTAP_HOOK_SYSCALL,
	KUTAP_HOOK_IRQ,
	KUTAP_HOOK_VECTOR,
	KUTAP_HOOK_SOFTIRQ,
	KUTAP_HOOK_WAKEUP,
	KUTAP_HOOK_FAULT,
	KUTAP_HOOK_FAULT_END,
	KUTAP_HOOK_IDLE,
	KUTAP_HOOK_TASK,
	KUTAP_HOOK_MIGRATE,
	KUTAP_HOOK_MARK,
	KUTAP_HOOK_SAMPLE,
	KUTAP_HOOK_IPC,
	KUTAP_HOOK_LLC,
	KUTAP_HOOK_IPI,
	KUTAP_HOOK_FREQUENCY,
	KUTAP_HOOK_PACKET,
	KUTAP_HOOK_FUTEX,
	KUTAP_HOOK_RECLAIM,
	KUTAP_HOOK_THROTTLE,
	KUTAP_HOOK_STEAL,
	KUTAP_HOOK_SOCKET,
	KUTAP_HOOK_FILE,
	KUTAP_HOOK_BLOCK,
	KUTAP_HOOK_DIRTY,
	KUTAP_HOOK_MEMORY_HIGH,
	KUTAP_HOOK_KERNEL_LOCK,
	KUTAP_HOOK_SIGNAL,
	KUTAP_HOOK_STACK, /* see kutap_stacks.h */
	/* These two stand in for SYSCALL, and are left out beside it. */
	KUTAP_HOOK_WAIT_CALL, /* CALL records, with which FUTEX and FILE work for sleeps */
	KUTAP_HOOK_TRANSFER, /* for SOCKET: READ and WRITE as each ends, but no ACCEPT or CONNECT */
	KUTAP_HOOK_COUNT
};

#define KUTAP_HOOK_BIT(name) (1ULL << KUTAP_HOOK_##name)

#define KUTAP_FEATURE_OVERWRITE 1 /* full rings overwrite their oldest block */
#define KUTAP_FEATURE_TRIGGERS 2
#define KUTAP_FEATURE_HOLD 4 /* KUTAP_IOC_HOLD is there; CONFIGURE need not ask for it */
#define KUTAP_FEATURE_THREAD_STATES 8 /* likewise KUTAP_IOC_THREAD_STATES */
#define KUTAP_FEATURE_COMM_PATTERNS 0x10 /* a trigger's comm also matches as a glob(7) pattern */
#define KUTAP_FEATURE_CGROUP_PATHS 0x20 /* a trigger may have a cgroup_path */
#define KUTAP_FEATURE_STALL_ENDS 0x40 /* TAKE_FIRING also gives KUTAP_FIRING_STALL_END */
/* The watches from BLOCKED to REQUEST, and waiting_calls, are there; CONFIGURE need not ask. */
#define KUTAP_FEATURE_STALL_WATCHES 0x80
/* No trigger fires on the process that added it, or on one named kutap-symbols. */
#define KUTAP_FEATURE_IGNORE_SELF 0x100
#define KUTAP_FEATURE_THREAD_RESOURCES 0x200 /* KUTAP_IOC_THREAD_RESOURCES is there */
/*
 * Ids may be of v1 cgroups; without this they never are. A thread's cgroup is found by trying the
 * cpu, v2, pids and memory hierarchies in turn: the first that is no root, and then each whose path
 * lies below the one so far. Otherwise it is KUTAP_ROOT_CGROUP, which in a trigger stands for the
 * roots of all four. Raw stacks keep the v2 id.
 */
#define KUTAP_FEATURE_CGROUP_V1 0x400
#define KUTAP_FEATURE_CGROUP_LISTS 0x800 /* KUTAP_LISTED_CGROUPS and KUTAP_IOC_LIST_CGROUP */

struct kutap_ioc_query {
	char version[32];
	__u64 features;
	__u64 known_hooks; /* that this module has code for on this architecture */
	__u64 usable_hooks; /* that also fit this kernel */
	__u64 memory_cap_bytes; /* for all recordings together */
	__u64 memory_used_bytes;
	__u32 cpu_ids;
	__u32 recordings;
	__u64 reserved[6];
};

#define KUTAP_CLOCK_COUNTER 0 /* the TSC, or arm64's virtual counter */
#define KUTAP_CLOCK_MONOTONIC 1 /* where the counter cannot be trusted */

#define KUTAP_PACKET_FILTER_BYTES 24

/*
 * For KUTAP_HOOK_STACK, which is left out if all of these are 0. Without it they must be.
 * EPERM: the caller lacks CAP_SYS_PTRACE.
 */
struct kutap_stack_config {
	__u32 ring_blocks; /* of each of a CPU's stack rings */
	__u32 bytes; /* the most to copy of a user stack; a multiple of 8 */
	__u64 wait_ns; /* shorter waits get no stack */
	__u32 sample_hz; /* or 0 for no samples */
	__u32 budget; /* waits a second on each CPU, or 0 for none; wakers get half as many */
	__u64 reserved[2];
};

/*
 * Once for each descriptor. EBUSY: too many recordings. E2BIG: over the memory cap.
 * EOPNOTSUPP: a feature or hook that this module does not know.
 */
struct kutap_ioc_configure {
	__u64 features;
	__u64 hooks; /* unusable ones are left out; START says which were attached */
	__u32 ring_blocks;
	__u32 thread_slots; /* threads whose calls are followed across switches; 0: the default */
	/* A packet is recorded if the XOR of its payload's masked 32-bit words equals the match. */
	__u8 packet_mask[KUTAP_PACKET_FILTER_BYTES];
	__u32 packet_match;
	__u32 padding;
	struct kutap_stack_config stacks;
	/* Out: a tick is 2^clock_shift counts of a clock that runs at clock_hz. */
	__u64 clock_hz;
	__u32 clock_shift;
	__u32 clock;
};

#define KUTAP_MOMENT_CLOCK_UNSTABLE 1 /* the kernel has stopped trusting the clock in use */
#define KUTAP_MOMENT_CPU_LEFT_OUT 2 /* a CPU came online, and there was no memory for its ring */

/* The clocks, read together: by START just after every CPU began, by STOP just before any ended. */
struct kutap_ioc_moment {
	__u64 ticks;
	__u64 unix_ns;
	__u64 monotonic_ns;
	__u64 hooks; /* attached now */
	__u64 flags;
	__u64 reserved[3];
};

/* Lets the writer reuse a CPU's blocks up to this one. The descriptor polls readable when a
 * quarter of some ring has not been released, or a trigger has fired.
 */
struct kutap_ioc_release {
	__u32 cpu;
	__u32 padding;
	__u64 sequence;
};

/*
 * Keeps an overwriting ring from reusing a CPU's blocks from this one on; 0 ends the hold. A writer
 * that reaches the block loses its new events instead, and counts them. It may already be opening
 * block head + 1, where head is read after the call, so the block in that place is not protected.
 */
struct kutap_ioc_hold {
	__u32 cpu;
	__u32 padding;
	__u64 sequence;
};

/*
 * Marks: gettid with KUTAP_MARK_MAGIC in bits 63-16 of its first argument, a kind in bits 7-0
 * and flags between. The second argument is an id, the other four are the label.
 */
#define KUTAP_MARK_MAGIC 0x6b7574617001ULL
#define KUTAP_MARK_LABEL_BYTES 32
#define KUTAP_MARK_KIND_BEGIN 0
#define KUTAP_MARK_KIND_END 1

#define KUTAP_MAX_TRIGGERS 16

#define KUTAP_WATCH_RUNQUEUE 1
#define KUTAP_WATCH_SYSCALL 2
#define KUTAP_WATCH_INTERVAL 3
#define KUTAP_WATCH_MARK 4
#define KUTAP_WATCH_BLOCKED 5 /* one uninterruptible sleep of a user thread */
#define KUTAP_WATCH_ONCPU 6 /* a thread's CPU time since it last slept */
#define KUTAP_WATCH_REQUEST 7 /* on an accepted stream socket; it needs KUTAP_HOOK_SOCKET */

#define KUTAP_TRIGGER_PORTS 4

/* Before the first START. Triggers are numbered from 0 in the order of adding. */
struct kutap_ioc_trigger {
	__u32 watch;
	__u16 slots[2]; /* the system call, native and 32-bit; KUTAP_SLOT_NONE for neither */
	__u64 threshold_ticks;
	__u64 cooldown_ticks;
	__u64 cgroup_id; /* with its descendants; 0 for any */
	char comm[KUTAP_COMM_BYTES]; /* of the thread or its process; empty for any */
	char label[KUTAP_MARK_LABEL_BYTES];
	/* 0, or the address of a string such as "a/b": whichever cgroup is there, below cgroup_id. */
	__u64 cgroup_path;
	/*
	 * 0, or the address of 16 words with a bit for each slot. The trigger then watches every
	 * system call, except one of these that has slept interruptibly. All triggers share the set.
	 */
	__u64 waiting_calls;
	__u16 ports[KUTAP_TRIGGER_PORTS]; /* a request's local TCP port, or all 0 for any request */
	__u64 reserved[1];
};

/*
 * A trigger with this cgroup_id, and no cgroup_path, watches the threads whose own cgroup id is in
 * its list. The list starts empty, and may be changed at any time.
 */
#define KUTAP_LISTED_CGROUPS (~0ULL)
#define KUTAP_MAX_LISTED_CGROUPS 4096

/* ENOSPC when the list is full. */
struct kutap_ioc_list_cgroup {
	__u32 trigger;
	__u32 is_listed; /* 1 adds the id, and 0 removes it */
	__u64 cgroup_id;
};

#define KUTAP_FIRING_UNFINISHED 1 /* the stall was still going on */
/*
 * No firing, but the end of the stall of an earlier, unfinished one. With UNFINISHED the end was
 * not seen, and end_ticks is when the stall last was. A trigger follows only its latest stalls.
 */
#define KUTAP_FIRING_STALL_END 2
#define KUTAP_FOLLOWED_STALLS 8

/* EAGAIN when no trigger has fired. Each trigger holds one firing until it is taken. */
struct kutap_ioc_firing {
	__u32 trigger;
	__u32 flags;
	__u32 tid;
	__u32 pid;
	__u32 uid;
	__u32 padding;
	__u64 start_ticks;
	__u64 end_ticks;
	__u64 suppressed; /* firings of this trigger since its last, during the cool-down */
	char comm[KUTAP_COMM_BYTES];
	__u64 port; /* of a request over TCP, whose tid is 0 if its reader is not known */
	__u64 reserved[3];
};

/* A thread that is on no CPU. */
struct kutap_thread_state_entry {
	__u32 tid;
	__u32 cpu; /* that it was last on, or is queued for */
	__u16 slot; /* of the system call that it is in */
	__u8 state; /* KUTAP_TASK_* */
	__u8 frozen; /* it is STOPPED by a freezer */
	__u8 padding[4];
	struct kutap_thread_payload thread;
};

#define KUTAP_THREAD_STATES_BATCH 56

/* Needs no CONFIGURE. Begin with next_tid 1, and repeat until it comes back as 0. */
struct kutap_ioc_thread_states {
	__u32 next_tid;
	__u32 count; /* out */
	__u64 reserved[7];
	struct kutap_thread_state_entry entries[KUTAP_THREAD_STATES_BATCH]; /* out */
};

/* What a RESOURCE record and its TEXT records hold. */
struct kutap_description {
	__u32 tid; /* of the thread whose call is on it */
	__u8 type; /* KUTAP_TYPE_* */
	__u8 flags;
	__u16 name_bytes;
	union kutap_resource_payload payload;
	char name[KUTAP_RESOURCE_NAME_BYTES];
};

#define KUTAP_THREAD_RESOURCES_BATCH 56

/*
 * The file, pipe or socket of each thread that is asleep in a call on one. It is used like
 * THREAD_STATES, but lists nothing until a recording with the `file` hook has been started.
 */
struct kutap_ioc_thread_resources {
	__u32 next_tid;
	__u32 count; /* out */
	__u64 reserved[7];
	struct kutap_description entries[KUTAP_THREAD_RESOURCES_BATCH]; /* out */
};

#define KUTAP_IOC_TYPE 0xbb
#define KUTAP_IOC_QUERY _IOR(KUTAP_IOC_TYPE, 0x60, struct kutap_ioc_query)
#define KUTAP_IOC_CONFIGURE _IOWR(KUTAP_IOC_TYPE, 0x61, struct kutap_ioc_configure)
#define KUTAP_IOC_START _IOR(KUTAP_IOC_TYPE, 0x62, struct kutap_ioc_moment)
#define KUTAP_IOC_STOP _IOR(KUTAP_IOC_TYPE, 0x63, struct kutap_ioc_moment)
#define KUTAP_IOC_NOW _IOR(KUTAP_IOC_TYPE, 0x64, struct kutap_ioc_moment)
#define KUTAP_IOC_RELEASE _IOW(KUTAP_IOC_TYPE, 0x65, struct kutap_ioc_release)
#define KUTAP_IOC_ADD_TRIGGER _IOW(KUTAP_IOC_TYPE, 0x66, struct kutap_ioc_trigger)
#define KUTAP_IOC_TAKE_FIRING _IOR(KUTAP_IOC_TYPE, 0x67, struct kutap_ioc_firing)
#define KUTAP_IOC_HOLD _IOW(KUTAP_IOC_TYPE, 0x68, struct kutap_ioc_hold)
#define KUTAP_IOC_LIST_CGROUP _IOW(KUTAP_IOC_TYPE, 0x69, struct kutap_ioc_list_cgroup)
#define KUTAP_IOC_THREAD_STATES _IOWR(KUTAP_IOC_TYPE, 0x70, struct kutap_ioc_thread_states)
#define KUTAP_IOC_THREAD_RESOURCES _IOWR(KUTAP_IOC_TYPE, 0x71, struct kutap_ioc_thread_resources)

/* Plainer names for some of the above. Both spellings are part of the interface. */
#define KUTAP_TASK_RUNNABLE KUTAP_LEFT_RUNNABLE
#define KUTAP_TASK_SLEEPING KUTAP_LEFT_SLEEPING
#define KUTAP_TASK_BLOCKED KUTAP_LEFT_BLOCKED
#define KUTAP_TASK_IO KUTAP_LEFT_IO
#define KUTAP_TASK_STOPPED KUTAP_LEFT_STOPPED
#define KUTAP_TASK_DEAD KUTAP_LEFT_DEAD
#define KUTAP_TASK_PARKED KUTAP_LEFT_PARKED
#define KUTAP_TASK_UNKNOWN KUTAP_LEFT_UNKNOWN
#define KUTAP_THREAD_CACHE_SLOTS KUTAP_THREAD_SEATS
#define KUTAP_IRQ_CACHE_SLOTS KUTAP_IRQ_SEATS
#define KUTAP_WARNING_CLOCK_UNSTABLE KUTAP_MOMENT_CLOCK_UNSTABLE
#define KUTAP_WARNING_CPU_LEFT_OUT KUTAP_MOMENT_CPU_LEFT_OUT
#define kutap_ioc_clock_sample kutap_ioc_moment

static inline __u32 kutap_slot_event(__u32 slot)
{
	return slot < KUTAP_SLOT_COMPAT ? KUTAP_ENTRY_SYSCALL + slot
					: KUTAP_ENTRY_SYSCALL32 + slot - KUTAP_SLOT_COMPAT;
}

/* Takes the event of a system call or of its return. */
static inline __u32 kutap_event_slot(__u32 event)
{
	return (event & 0x1ff) | (event & 0x400) >> 1;
}

/* The port is 0 for anything other than a request over TCP. */
static inline int kutap_trigger_has_port(const struct kutap_ioc_trigger *trigger, __u16 port)
{
	int i;

	for (i = 0; i < KUTAP_TRIGGER_PORTS && trigger->ports[i]; i++)
		if (trigger->ports[i] == port)
			return 1;
	return !i;
}

static inline int kutap_result_merges(__s64 result)
{
	return (result >= KUTAP_MERGED_MIN && result <= KUTAP_MERGED_MAX) ||
	       (!((__u64)result & ((__u64)result - 1)) && (__u64)result <= KUTAP_MERGED_POWER_MAX);
}

/* The result byte of a merged entry, or -1 if the result does not fit in one. */
static inline int kutap_merged_byte(__s64 result)
{
	if (!kutap_result_merges(result))
		return -1;
	if (result <= KUTAP_MERGED_MAX)
		return (__u8)result;
	return 0x80 + __builtin_ctz((__u32)result / KUTAP_MERGED_POWER_BASE);
}

static inline __s32 kutap_merged_result(__u8 byte)
{
	return (__s8)byte >= KUTAP_MERGED_MIN ? (__s8)byte
					      : KUTAP_MERGED_POWER_BASE << (byte - 0x80);
}

#endif
