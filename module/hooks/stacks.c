// SPDX-License-Identifier: GPL-2.0-only
/*
 * When stacks are taken: after a long wait, at the wakeup that ends one, and by a timer.
 *
 * A switch knows how long its incoming thread waited, but runs in the outgoing thread's context.
 * So it asks for a callback as the incoming one resumes, still inside the scheduler. There that
 * thread's kernel stack and memory are current, whatever it waited in.
 */
#include <linux/random.h>
#include <linux/tick.h>
#include <asm/irq_regs.h>

#include "hooks/wait_calls.h"
#include "stack_arch.h"
#include "task_state.h"

/* From 16 times the threshold. */
#define FIRST_RARE_CLASS 2
#define REPLAYED_INTERVALS 8

static bool records_waits(const struct kutap_recording *recording)
{
	return recording->config.stacks.budget;
}

static void set_threshold(struct kutap_stack_writer *stacks)
{
	const struct kutap_recording *recording = stacks->writer->recording;
	s64 threshold = KUTAP_NO_STACKS;

	/* A paused sampler is resumed by the next switch to any thread. */
	if (stacks->is_on && stacks->sampler_is_paused)
		threshold = 0;
	else if (stacks->is_on && records_waits(recording))
		threshold = kutap_off_cpu(recording->stacks.wait_ticks - 1, 0);
	stacks->writer->stack_threshold = threshold;
}

static u32 sample_period_ns(const struct kutap_stack_writer *stacks)
{
	return NSEC_PER_SEC / stacks->writer->recording->config.stacks.sample_hz;
}

/* Up to a period. The generator is Knuth's, for MMIX. */
static u64 random_delay_ns(struct kutap_stack_writer *stacks)
{
	stacks->random = stacks->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return (stacks->random >> 32) * sample_period_ns(stacks) >> 32;
}

static u64 next_interval_ns(struct kutap_stack_writer *stacks)
{
	return sample_period_ns(stacks) / 2 + random_delay_ns(stacks);
}

/*
 * As if the timer had run on while the CPU was idle. A fresh start after each short pause would
 * sample work between sleeps too often. After a long pause, any phase is as likely as another.
 */
static void resume_sampler(struct kutap_stack_writer *stacks)
{
	s64 delay_ns = ktime_to_ns(ktime_sub(hrtimer_get_expires(&stacks->sampler), ktime_get()));
	int i;

	for (i = 0; i < REPLAYED_INTERVALS && delay_ns < 0; i++)
		delay_ns += next_interval_ns(stacks);
	if (delay_ns < 0)
		delay_ns = random_delay_ns(stacks);
	stacks->sampler_is_paused = false;
	set_threshold(stacks);
	hrtimer_start(&stacks->sampler, delay_ns, HRTIMER_MODE_REL_PINNED_HARD);
}

static enum hrtimer_restart on_sample(struct hrtimer *timer)
{
	struct kutap_stack_writer *stacks = container_of(timer, typeof(*stacks), sampler);
	struct kutap_stack_request request = { .kind = KUTAP_RAW_SAMPLE };
	struct pt_regs *regs = get_irq_regs();

	/* A dead CPU's timers move to another. */
	if (stacks != this_cpu_ptr(stacks->writer->recording->stacks.writers) || !stacks->is_on)
		return HRTIMER_NORESTART;
	if (!current->pid) {
		stacks->sampler_is_paused = true;
		set_threshold(stacks);
		return HRTIMER_NORESTART;
	}
	if (regs) {
		request.wait.start_ticks = kutap_ticks(stacks->writer);
		request.wait.end_ticks = request.wait.start_ticks;
		request.wait.ring = KUTAP_STACK_RING_SAMPLES;
		request.from = user_mode(regs) ? 0 : instruction_pointer(regs);
		if (kutap_records_wait_calls(stacks->writer->recording))
			kutap_emit_call(stacks->writer, request.wait.start_ticks);
		kutap_stacks_write(stacks, &request);
	}
	hrtimer_forward_now(timer, next_interval_ns(stacks));
	return HRTIMER_RESTART;
}

/* `from` and `skip` lead to the frame of __schedule(). */
static void after_switch(struct kutap_stack_writer *stacks, unsigned long from, int skip)
{
	struct kutap_stack_request request = {
		.wait = stacks->wait, .from = from, .skip = skip, .kind = KUTAP_RAW_WAIT
	};
	struct task_struct *waiter = stacks->waiter;

	stacks->waiter = NULL;
	if (!stacks->is_on)
		return;
	if (waiter == current && from)
		kutap_stacks_write(stacks, &request);
	else if (waiter)
		kutap_stacks_count_skipped(stacks, KUTAP_RAW_WAIT, &stacks->wait);
	if (stacks->sampler_is_paused && current->pid)
		resume_sampler(stacks);
}

#ifdef KUTAP_HAVE_PREEMPT_NOTIFIERS

static void on_resumption(struct preempt_notifier *notifier, int cpu)
{
	unsigned long flags;

	kutap_end_resumption(notifier);
	local_irq_save(flags);
	after_switch(container_of(notifier, struct kutap_stack_writer, resumption), _RET_IP_, 1);
	local_irq_restore(flags);
}

static struct preempt_ops resumption_operations = {
	.sched_in = on_resumption,
	.sched_out = kutap_ignore_departure,
};

static void init_resumption(struct kutap_stack_writer *stacks)
{
	preempt_notifier_init(&stacks->resumption, &resumption_operations);
}

static void await_resumption(struct kutap_stack_writer *stacks, struct task_struct *next)
{
	kutap_await_resumption(&stacks->resumption, next);
}

static void sync_resumption(struct kutap_stack_writer *stacks)
{
}

#else

/*
 * Without KVM there are no such notifiers, and an interrupt stands in. It is in time if the address
 * that __schedule() returns to is still on the stack.
 */
static void on_resumption(struct irq_work *work)
{
	struct kutap_stack_writer *stacks = container_of(work, typeof(*stacks), resumption);

	after_switch(stacks, stacks->scheduler_return, -1);
}

static void init_resumption(struct kutap_stack_writer *stacks)
{
	kutap_init_hard_irq_work(&stacks->resumption, on_resumption);
}

static void await_resumption(struct kutap_stack_writer *stacks, struct task_struct *next)
{
	u64 addresses[2];

	stacks->scheduler_return = kutap_unwind_sleeper(next, addresses, 2) == 2 ? addresses[1] : 0;
	irq_work_queue(&stacks->resumption);
}

static void sync_resumption(struct kutap_stack_writer *stacks)
{
	irq_work_sync(&stacks->resumption);
}

#endif

bool kutap_long_wait(const struct kutap_recording *recording, const struct task_struct *task,
		     u64 off_cpu, u64 now, struct kutap_wait *wait)
{
	*wait = (struct kutap_wait){ .start_ticks = kutap_off_cpu_ticks(off_cpu),
				     .end_ticks = now };
	if (!off_cpu) {
		/* It has not run since the start, unless it is new, or ran without a slot. */
		if (!kutap_switch_count(task) || READ_ONCE(recording->thread_lacked_slot))
			return false;
		wait->start_ticks = recording->stacks.start_ticks;
		wait->flags = KUTAP_RAW_BEGAN_EARLIER;
	}
	return (s64)(now - wait->start_ticks) >= (s64)recording->stacks.wait_ticks;
}

/* A kernel thread with nothing to do. Those are half of all long waits, and say nothing. */
static bool is_idle_kernel_thread(const struct task_struct *task, u64 off_cpu)
{
	u32 state = kutap_off_cpu_task_state(off_cpu);

	return task->flags & PF_KTHREAD && off_cpu &&
	       (state == KUTAP_TASK_SLEEPING || state == KUTAP_TASK_PARKED);
}

/* Stands for where a task waits. It only ranks waits, so it need not tell all stacks apart. */
static u64 place_of(struct task_struct *task, u64 off_cpu)
{
	struct pt_regs *regs = task_pt_regs(task);

	/* A thread is preempted anywhere, and that makes no such wait unusual. */
	if (kutap_was_preempted(off_cpu))
		return 1;
	return regs->sp * 3 + instruction_pointer(regs) + (kutap_saved_kernel_sp(task) << 20);
}

/* Chooses the wait's ring, or counts it as skipped. */
static bool admit(struct kutap_stack_writer *stacks, u32 kind, struct kutap_wait_habits *habits,
		  u64 place, struct kutap_wait *wait)
{
	struct kutap_wait_rank rank =
		kutap_rank_wait(habits, place, wait->end_ticks - wait->start_ticks,
				stacks->writer->recording->stacks.wait_ticks);

	wait->ring = rank.is_unusual && rank.class >= FIRST_RARE_CLASS ? KUTAP_STACK_RING_RARE
								       : KUTAP_STACK_RING_COMMON;
	if (kutap_budget_take(kind == KUTAP_RAW_WAIT ? &stacks->waits : &stacks->wakers, rank,
			      wait->end_ticks))
		return true;
	kutap_stacks_count_skipped(stacks, kind, wait);
	return false;
}

void kutap_stack_switch(struct kutap_writer *writer, struct task_struct *next, u64 now)
{
	struct kutap_stack_writer *stacks = writer->stacks;
	struct kutap_thread *thread = writer->thread;
	struct kutap_wait wait;

	if (records_waits(writer->recording) && !is_idle_kernel_thread(next, thread->off_cpu) &&
	    kutap_long_wait(writer->recording, next, thread->off_cpu, now, &wait) &&
	    admit(stacks, KUTAP_RAW_WAIT, &thread->habits, place_of(next, thread->off_cpu),
		  &wait)) {
		stacks->waiter = next;
		stacks->wait = wait;
	} else if (!stacks->sampler_is_paused) {
		return;
	}
	await_resumption(stacks, next);
}

void kutap_stack_waking(struct kutap_writer *writer, struct task_struct *task,
			const struct kutap_thread *thread, u64 now, unsigned long from)
{
	struct kutap_stack_request request = { .woken = task,
					       .from = from,
					       .kind = KUTAP_RAW_WAKER };
	u64 off_cpu = thread ? READ_ONCE(thread->off_cpu) : 0;
	/* A copy, since the switch will rank this wait again. */
	struct kutap_wait_habits habits = {};
	unsigned long flags;

	if (!records_waits(writer->recording) || !current->pid || kutap_task_is_on_cpu(task) ||
	    is_idle_kernel_thread(task, off_cpu) || kutap_was_preempted(off_cpu) ||
	    !kutap_long_wait(writer->recording, task, off_cpu, now, &request.wait))
		return;
	if (thread)
		habits = thread->habits;
	local_irq_save(flags);
	if (writer->stacks->is_on &&
	    admit(writer->stacks, KUTAP_RAW_WAKER, &habits, place_of(task, off_cpu), &request.wait))
		kutap_stacks_write(writer->stacks, &request);
	local_irq_restore(flags);
}

void kutap_stacks_enable(struct kutap_writer *writer)
{
	struct kutap_stack_writer *stacks = writer->stacks;

	if (!stacks)
		return;
	stacks->is_on = true;
	set_threshold(stacks);
	if (stacks->samples)
		resume_sampler(stacks);
}

void kutap_stacks_disable(struct kutap_writer *writer)
{
	struct kutap_stack_writer *stacks = writer->stacks;

	if (!stacks)
		return;
	stacks->is_on = false;
	set_threshold(stacks);
	hrtimer_try_to_cancel(&stacks->sampler);
}

void kutap_stack_writer_init(struct kutap_stack_writer *stacks, unsigned int cpu)
{
	/* A CPU that was set up to run without a tick must not get a timer from us. */
	stacks->samples =
		stacks->writer->recording->config.stacks.sample_hz && !kutap_is_tickless(cpu);
	stacks->random = get_random_u64();
	kutap_init_hard_timer(&stacks->sampler, on_sample);
	init_resumption(stacks);
}

static int attach(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
	recording->stacks.hides_kernel = kutap_kernel_is_hidden();
	return 0;
}

static void detach(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu) {
		struct kutap_stack_writer *stacks = per_cpu_ptr(recording->stacks.writers, cpu);

		sync_resumption(stacks);
		hrtimer_cancel(&stacks->sampler);
	}
}

/* The switch and wakeup hooks have its probes. */
const struct kutap_hook kutap_stack_hook = {
	.attach = __is_defined(KUTAP_HAVE_STACKS) ? attach : NULL,
	.detach = detach,
};
