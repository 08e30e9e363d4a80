/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Per-thread state. A module cannot add to task_struct, so this is a table of fixed size, keyed by
 * the task's address. That address is only ever compared.
 *
 * A slot is changed by the CPU that runs its thread or, while none does, under its run queue's
 * lock. Only claiming one, once in a thread's life, takes an atomic operation.
 */
#ifndef KUTAP_THREADS_H
#define KUTAP_THREADS_H

#include <linux/hash.h>

#include "area.h"
#include "stack_budget.h"
#include "uapi/kutap.h"

#define KUTAP_THREAD_WAYS 8
#define KUTAP_STATE_BITS 3
#define KUTAP_ON_CPU S64_MAX /* later than any time */

struct kutap_thread {
	struct task_struct *task;
	u64 call_ticks; /* for triggers: when its system call began, or 0 */
	u64 ready_ticks; /* likewise, its wait for a CPU */
	/*
	 * These two are set as it first leaves the CPU in a call on a descriptor. With `wait_call` they
	 * are set for each sleep, and slow_ticks is U64_MAX after any other switch.
	 */
	u64 slow_ticks; /* from when the call counts as slow; 0 once it has been in state D */
	unsigned long file_cookie; /* stands for the call's files; 0 if they are not known */
	u64 off_cpu; /* kutap_off_cpu() of its last switch, KUTAP_ON_CPU, or 0 before its first */
	struct kutap_wait_habits habits;
	u32 tid;
	u16 call; /* the system call's slot */
	/* Frames that were open when it was switched out: each one's argument plus one, or 0. */
	union {
		struct {
			u8 fault : 3;
			u8 softirq : 5;
		};
		u8 has_inner_frames;
	};
	bool saved : 1; /* call, fault and softirq are known */
	bool connects_again : 1; /* its connect() only asks whether an earlier one has finished */
};

struct kutap_threads {
	struct kutap_thread *slots;
	u32 bucket_mask; /* of a bucket's first index */
};

int kutap_threads_alloc(struct kutap_threads *threads, struct kutap_area *area, u32 wanted_slots);
void kutap_threads_clear(struct kutap_threads *threads);

/* Finds or inserts the task's slot. NULL if the bucket is full. */
struct kutap_thread *kutap_threads_claim(struct kutap_thread *bucket, struct task_struct *task);
void kutap_threads_release(struct kutap_thread *thread);

static inline u32 kutap_threads_count(const struct kutap_threads *threads)
{
	return threads->bucket_mask + KUTAP_THREAD_WAYS;
}

/* A time and a KUTAP_TASK_* in one word, which other CPUs can read. */
static __always_inline u64 kutap_off_cpu(u64 ticks, u32 state)
{
	return (ticks << KUTAP_STATE_BITS) + state;
}

static inline u64 kutap_off_cpu_ticks(u64 off_cpu)
{
	return off_cpu >> KUTAP_STATE_BITS;
}

static inline u32 kutap_off_cpu_task_state(u64 off_cpu)
{
	return off_cpu % (1 << KUTAP_STATE_BITS);
}

static inline bool kutap_was_preempted(u64 off_cpu)
{
	return off_cpu && kutap_off_cpu_task_state(off_cpu) == KUTAP_TASK_RUNNABLE;
}

static __always_inline struct kutap_thread *
kutap_threads_bucket(const struct kutap_threads *threads, const struct task_struct *task)
{
	return &threads->slots[hash_ptr(task, 32) & threads->bucket_mask];
}

/* NULL if the task has no slot. Any CPU may call this, but only to read. */
static __always_inline const struct kutap_thread *
kutap_threads_find(const struct kutap_threads *threads, const struct task_struct *task)
{
	const struct kutap_thread *bucket = kutap_threads_bucket(threads, task);
	int way;

	for (way = 0; way < KUTAP_THREAD_WAYS; way++)
		if (likely(READ_ONCE(bucket[way].task) == task))
			return &bucket[way];
	return NULL;
}

static __always_inline struct kutap_thread *kutap_threads_get(const struct kutap_threads *threads,
							      struct task_struct *task)
{
	struct kutap_thread *bucket = kutap_threads_bucket(threads, task);

	return likely(READ_ONCE(bucket->task) == task) ? bucket : kutap_threads_claim(bucket, task);
}

#endif
