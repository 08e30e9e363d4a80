// SPDX-License-Identifier: GPL-2.0-only
#include <linux/log2.h>
#include <linux/sched.h>

#include "threads.h"

#define DEFAULT_SLOTS 32768
#define MAX_SLOTS (1U << 22)

int kutap_threads_alloc(struct kutap_threads *threads, struct kutap_area *area, u32 wanted_slots)
{
	u32 count = clamp_t(u32, wanted_slots ?: DEFAULT_SLOTS, KUTAP_THREAD_WAYS, MAX_SLOTS);
	int err;

	count = roundup_pow_of_two(count);
	err = kutap_area_alloc(area, count * sizeof(*threads->slots), NUMA_NO_NODE);
	threads->slots = area->address;
	threads->bucket_mask = count - KUTAP_THREAD_WAYS;
	return err;
}

void kutap_threads_clear(struct kutap_threads *threads)
{
	memset(threads->slots, 0, kutap_threads_count(threads) * sizeof(*threads->slots));
}

static struct kutap_thread *search(struct kutap_thread *bucket, struct task_struct *task)
{
	int way;

	for (way = 0; way < KUTAP_THREAD_WAYS; way++)
		if (READ_ONCE(bucket[way].task) == task)
			return &bucket[way];
	return NULL;
}

struct kutap_thread *kutap_threads_claim(struct kutap_thread *bucket, struct task_struct *task)
{
	struct kutap_thread *found = search(bucket, task);
	int way;

	if (found)
		return found;
	for (way = 0; way < KUTAP_THREAD_WAYS; way++) {
		struct task_struct *owner = READ_ONCE(bucket[way].task);

		owner = owner ?: cmpxchg(&bucket[way].task, NULL, task);
		if (!owner)
			bucket[way].tid = task->pid;
		/* Another CPU may have claimed it for the same thread since the search above. */
		if (!owner || owner == task)
			return &bucket[way];
	}
	return NULL;
}

void kutap_threads_release(struct kutap_thread *thread)
{
	WRITE_ONCE(thread->call_ticks, 0);
	WRITE_ONCE(thread->ready_ticks, 0);
	thread->file_cookie = 0;
	thread->slow_ticks = 0;
	thread->connects_again = false;
	WRITE_ONCE(thread->off_cpu, 0);
	thread->habits = (struct kutap_wait_habits){};
	thread->saved = false;
	/* Pairs with the cmpxchg() of its next owner, which must find it blank. */
	smp_store_release(&thread->task, NULL);
}
