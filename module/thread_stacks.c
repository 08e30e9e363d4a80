// SPDX-License-Identifier: GPL-2.0-only
/*
 * The stacks of threads that are still waiting. access_process_vm() would wait for a hung thread's
 * mmap lock, or for swap. So a worker borrows each address space, and reads it as a probe does.
 */
#include <linux/kthread.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>
#include <linux/slab.h>

#include "raw_stack.h"
#include "recording.h"
#include "task_state.h"

struct batch {
	struct work_struct work;
	struct kutap_recording *recording;
	struct kutap_ioc_thread_stacks request;
	bool hides_kernel;
	u64 words[KUTAP_BLOCK_WORDS];
};

/* Writes all but the user part, and gives the registers for that. */
static bool begin_record(const struct batch *batch, struct task_struct *task,
			 struct kutap_raw_stack *record, struct pt_regs *regs)
{
	const struct kutap_recording *recording = batch->recording;
	const struct kutap_thread *thread = kutap_threads_find(&recording->threads, task);
	struct kutap_wait wait;
	bool waits;

	/* A task takes this lock to die, after it has an exit_state, so its stack stays. */
	raw_spin_lock_irq(&task->pi_lock);
	waits = !READ_ONCE(task->exit_state) &&
		kutap_long_wait(recording, task, thread ? READ_ONCE(thread->off_cpu) : 0,
				kutap_recording_ticks(recording), &wait);
	if (waits) {
		kutap_raw_begin(record, task, KUTAP_RAW_WAIT, wait.start_ticks, wait.end_ticks);
		record->flags |= wait.flags | KUTAP_RAW_UNFINISHED;
		if (batch->hides_kernel)
			record->flags |= KUTAP_RAW_KERNEL_HIDDEN;
		else
			kutap_raw_add_sleeper_kernel(record, task);
		*regs = *task_pt_regs(task);
	}
	raw_spin_unlock_irq(&task->pi_lock);
	return waits;
}

static void add_user_part(struct task_struct *task, struct kutap_raw_stack *record,
			  struct pt_regs *regs, u32 max_bytes)
{
	struct mm_struct *mm = get_task_mm(task);
	struct kutap_user_span span = kutap_raw_plan(task, mm, regs, max_bytes);

	if (!mm)
		return;
	kutap_borrow_mm(mm);
	local_irq_disable();
	kutap_raw_add_user(record, &span);
	local_irq_enable();
	kutap_return_mm(mm);
	kutap_put_mm(mm);
}

static void add_thread(struct batch *batch, struct task_struct *task)
{
	struct kutap_raw_stack *record = (void *)&batch->words[batch->request.used_words];
	unsigned long switches = kutap_switch_count(task);
	struct pt_regs regs;

	/* These barriers keep the reads between two checks that the task has not run. */
	smp_rmb();
	if (kutap_task_is_on_cpu(task))
		return;
	smp_rmb(); /* as above */
	if (!begin_record(batch, task, record, &regs))
		return;
	add_user_part(task, record, &regs, batch->recording->config.stacks.bytes);
	smp_rmb(); /* as above */
	if (kutap_task_is_on_cpu(task))
		return;
	smp_rmb(); /* as above */
	if (kutap_switch_count(task) == switches)
		batch->request.used_words += record->words;
}

static void fill(struct work_struct *work)
{
	struct batch *batch = container_of(work, typeof(*batch), work);
	struct kutap_ioc_thread_stacks *request = &batch->request;
	const struct kutap_user_span largest = { .bytes = batch->recording->config.stacks.bytes };

	while (request->done < request->count &&
	       request->used_words + kutap_raw_max_words(&largest) <= KUTAP_BLOCK_WORDS) {
		struct task_struct *task;

		rcu_read_lock();
		task = kutap_find_task(min_t(u32, request->tids[request->done++], PID_MAX_LIMIT));
		if (task)
			get_task_struct(task);
		rcu_read_unlock();
		if (task) {
			add_thread(batch, task);
			put_task_struct(task);
		}
		cond_resched();
	}
}

static int run(struct batch *batch)
{
	struct kutap_ioc_thread_stacks *request = &batch->request;
	struct kutap_recording *recording = batch->recording;
	int err = 0;

	if (request->count > KUTAP_THREAD_STACKS_BATCH || request->padding ||
	    memchr_inv(request->reserved, 0, sizeof(request->reserved)))
		return -EINVAL;
	request->done = 0;
	request->used_words = 0;
	if (mutex_lock_killable(&recording->lock))
		return -EINTR;
	if (recording->attached.hooks & KUTAP_HOOK_BIT(STACK)) {
		batch->hides_kernel = recording->stacks.hides_kernel || kutap_kernel_is_hidden();
		INIT_WORK(&batch->work, fill);
		queue_work(KUTAP_UNBOUND_WORKQUEUE, &batch->work);
		flush_work(&batch->work);
	} else {
		err = -ENODATA;
	}
	mutex_unlock(&recording->lock);
	return err;
}

int kutap_get_thread_stacks(struct kutap_recording *recording,
			    struct kutap_ioc_thread_stacks __user *user)
{
	struct kutap_ioc_thread_stacks *request;
	struct batch *batch;
	int err;

	if (!capable(CAP_SYS_PTRACE))
		return -EPERM;
	batch = kvzalloc(sizeof(*batch), GFP_KERNEL);
	if (!batch)
		return -ENOMEM;
	batch->recording = recording;
	request = &batch->request;
	err = copy_from_user(request, user, sizeof(*request)) ? -EFAULT : run(batch);
	if (!err &&
	    (copy_to_user(u64_to_user_ptr(request->words), batch->words, request->used_words * 8) ||
	     copy_to_user(user, request, sizeof(*request))))
		err = -EFAULT;
	kvfree(batch);
	return err;
}
