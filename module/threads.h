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

#define KUTAP_THREAD_WAYS 8

struct kutap_thread {
	struct task_struct *task;
	u64 call_ticks; /* for triggers: when its system call began, or 0 */
	u64 ready_ticks; /* likewise, its wait for a CPU */
	/* These two are set as a call on a descriptor begins. */
	u64 slow_ticks; /* from when it counts as slow; 0 once it has been in state D */
	unsigned long file_cookie; /* stands for its files; 0 until such a call is seen */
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
	bool saved; /* call, fault and softirq are known */
};

struct kutap_threads {
	struct kutap_thread *slots;
	u32 bucket_mask; /* of a bucket's first index */
};

int kutap_threads_alloc(struct kutap_threads *threads, struct kutap_area *area, u32 wanted_slots);
void kutap_threads_clear(struct kutap_threads *threads);

/* Finds or inserts the task's slot. NULL if the bucket is full. */
struct kutap_thread *kutap_threads_claim(struct kutap_thread *bucket, struct task_struct *task);
/* NULL if the task has no slot. */
struct kutap_thread *kutap_threads_find(const struct kutap_threads *threads,
					struct task_struct *task);
void kutap_threads_release(struct kutap_thread *thread);

static inline u32 kutap_threads_count(const struct kutap_threads *threads)
{
	return threads->bucket_mask + KUTAP_THREAD_WAYS;
}

static __always_inline struct kutap_thread *
kutap_threads_bucket(const struct kutap_threads *threads, struct task_struct *task)
{
	return &threads->slots[hash_ptr(task, 32) & threads->bucket_mask];
}

static __always_inline struct kutap_thread *kutap_threads_get(const struct kutap_threads *threads,
							      struct task_struct *task)
{
	struct kutap_thread *bucket = kutap_threads_bucket(threads, task);

	return likely(READ_ONCE(bucket->task) == task) ? bucket : kutap_threads_claim(bucket, task);
}

#endif
