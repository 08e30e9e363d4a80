/* SPDX-License-Identifier: MIT */
/*
 * The machine's threads, as they were at the time of the record being translated. That is a little
 * in the past, so /proc is asked only for those that were there at the start, and records say the rest.
 */
#ifndef KT_TRACEFS_TASKS_H
#define KT_TRACEFS_TASKS_H

#include <sys/queue.h>

#include "record/source.h"
#include "record/tracefs/membership.h"

#define KT_TASKS_PER_PAGE 1024

/* A system call, a wait or a time awake, which a trigger may find too long. */
struct kt_stall {
	uint64_t since_ticks; /* 0 if there is none */
	uint16_t fired; /* a bit for each trigger */
};

/* What a system call does, as far as sockets.c and files.c care. */
enum {
	KT_CALL_READS = 0x01, /* its result is a count of the bytes that it read */
	KT_CALL_WRITES = 0x02, /* or wrote */
	KT_CALL_CONNECTS = 0x04,
	KT_CALL_ACCEPTS = 0x08,
	KT_CALL_ON_FILE = 0x10, /* it works on one descriptor */
	KT_CALL_CLOSES = 0x20, /* it may close or replace descriptors */
	/* What has happened since it began. */
	KT_CALL_HAS_SOCKET = 0x100, /* the task's socket_step is this call's */
	KT_CALL_SLEPT = 0x200,
	KT_CALL_SLEPT_ON_FILE = 0x400,
};

struct kt_task {
	struct kutap_thread public;
	char name[KUTAP_COMM_BYTES];
	/* A rename is traced before it is made, so records may show this for a moment more. */
	char former_name[KUTAP_COMM_BYTES];
	char process_name[KUTAP_COMM_BYTES];
	struct kt_membership membership;
	struct kt_cgroup_position *positions; /* in each hierarchy; NULL without cgroup v1 */
	uint32_t uid;
	bool has_own_cgroup; /* rather than its process's */
	bool is_unread; /* not yet read from /proc; it has its leader's values */
	bool is_32_bit;
	bool width_is_known;
	bool is_stale; /* from before a restart, and not found in /proc since */

	/* The system call that it is in. */
	bool in_call;
	bool in_mark;
	uint32_t number;
	uint32_t call_flags;
	uint64_t arguments[4];
	uint16_t call_use; /* KT_CALL_* */
	struct kt_socket_step *socket_step; /* NULL until a call first uses a socket */
	uint64_t known_ticks; /* when that was last seen; 0 if never */

	/* The sleeping kernel lock that it contends for, or 0. */
	uint64_t lock;
	uint64_t lock_ticks;
	uint32_t lock_type;
	/* The cgroup that was over memory.high at its last reclaim, or 0. */
	uint64_t over_high_cgroup_id;
	uint64_t over_high_ticks;

	uint64_t left_ticks; /* when it last left a CPU */
	struct kt_sleep_stack *sleep_stack; /* NULL until it first has one */

	bool awaits_io;
	bool left_blocked; /* when it last left a CPU */
	uint8_t frozen_state; /* the prev_state that would mean that it is frozen */
	bool fault_is_major;
	bool fault_is_retried;
	uint64_t fault_frame; /* these two while it is off the CPU */
	uint64_t softirq_frame;
	struct kt_stall call;
	struct kt_stall wait;
	struct kt_stall blocked; /* its uninterruptible sleep */
	struct kt_stall awake; /* since it first ran after its last sleep */
	uint64_t preempted_ticks; /* within that, before its present wait */
	uint32_t request_thread; /* its index in the model of requests, or 0 */

	struct kt_task **running_on; /* its CPU's `task` field while it runs, or NULL */
	LIST_ENTRY(kt_task) link;
};

struct kt_tasks {
	const struct kt_options *options;
	bool can_read_proc;
	struct kt_namespace_roots cgroup_roots;
	int64_t boot_minus_monotonic_ns;
	LIST_HEAD(, kt_task) all;
	struct kt_task **pages[(KUTAP_TID_MASK + 1) / KT_TASKS_PER_PAGE];
};

void kt_tasks_init(struct kt_tasks *tasks, const struct kt_options *options);
void kt_tasks_free(struct kt_tasks *tasks);

/* Rebuilds the table from /proc, keeping known start times. Returns 0 or -ENOMEM. */
int kt_tasks_scan(struct kt_tasks *tasks);

static inline struct kt_task *kt_tasks_find(const struct kt_tasks *tasks, uint32_t tid)
{
	struct kt_task **page = tasks->pages[(tid & KUTAP_TID_MASK) / KT_TASKS_PER_PAGE];

	return page ? page[tid % KT_TASKS_PER_PAGE] : NULL;
}

/* These three give NULL for want of memory. The id is not 0. */

/* Finds or adds a task, and refreshes its process name and cgroup from its leader. */
struct kt_task *kt_tasks_get(struct kt_tasks *tasks, uint32_t tid);
struct kt_task *kt_tasks_fork(struct kt_tasks *tasks, const struct kt_task *parent, uint32_t tid,
			      uint64_t clone_flags, uint64_t start_ns);
/* In an exec, a thread takes the id and the start time of its leader. */
struct kt_task *kt_tasks_make_leader(struct kt_tasks *tasks, struct kt_task *task);

/* Adds those that are on no CPU, with their states left for /proc to tell. 0 or -ENOMEM. */
int kt_tasks_list(const struct kt_tasks *tasks, struct kt_thread_list *list);

void kt_tasks_forget(struct kt_tasks *tasks, struct kt_task *task);
void kt_task_rename(struct kt_task *task, const void *name, size_t bytes);
/* Moving a leader moves its whole process. The path is from the root of the id's hierarchy. */
void kt_tasks_move(struct kt_tasks *tasks, struct kt_task *task, uint64_t cgroup_id,
		   const char *path);

#endif
