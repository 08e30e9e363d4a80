// SPDX-License-Identifier: GPL-2.0-only
/*
 * Names the file of a long sleep. That cannot be done at the switch, where the run queue is locked
 * and another thread is current, so it waits for a callback as the sleeper resumes.
 */
#include "wait_calls.h"

#include "tracepoints.h"

/* An interruptible sleep must last this long for its file to be named. */
#define LONG_SLEEP_US 1000

bool kutap_records_wait_calls(const struct kutap_recording *recording)
{
	return recording->hooks & KUTAP_HOOK_BIT(WAIT_CALL);
}

static void emit_call(struct kutap_writer *writer, u64 now, u32 slot)
{
	if (slot != KUTAP_SLOT_NONE && kutap_reserve(writer, now, KUTAP_CLASS_SYSCALL))
		kutap_put_call_record(writer, now, slot);
}

u32 kutap_emit_call(struct kutap_writer *writer, u64 now)
{
	u32 slot = kutap_current_syscall();

	emit_call(writer, now, slot);
	return slot;
}

/* Work is left for the way out of a call, such as freeing a deleted file, or a killed thread's exit. */
void kutap_emit_finished_call(struct kutap_writer *writer, u64 now)
{
	struct pt_regs *regs = task_pt_regs(current);

	if (current->flags & KUTAP_PF_KERNEL_ONLY)
		return;
	if (current->flags & (PF_EXITING | PF_SIGNALED))
		emit_call(writer, now, __NR_exit);
	else if (user_mode(regs) && kutap_entered_by_syscall(regs))
		emit_call(writer, now,
			  kutap_syscall_slot(syscall_get_nr(current, regs),
					     kutap_in_compat_syscall(current)));
}

#if defined(KUTAP_HAVE_DESCRIPTORS) && defined(KUTAP_HAVE_PREEMPT_NOTIFIERS)

void kutap_sleep_on_descriptor(struct kutap_writer *writer, u64 now, u32 slot, u32 state)
{
	struct kutap_thread *thread = writer->thread;

	if (state == KUTAP_TASK_RUNNABLE || state > KUTAP_TASK_IO ||
	    !(writer->hooks & KUTAP_HOOK_BIT(FILE)))
		return;
	thread->file_cookie = kutap_call_cookie(writer, slot);
	thread->slow_ticks = state == KUTAP_TASK_SLEEPING ? now + writer->slow_call_ticks : 0;
}

void kutap_resume_on_descriptor(struct kutap_writer *writer, struct task_struct *next)
{
	if (writer->hooks & KUTAP_HOOK_BIT(FILE) && !(next->flags & KUTAP_PF_KERNEL_ONLY))
		kutap_await_resumption(&writer->resumption, next);
}

static void on_resumption(struct preempt_notifier *notifier, int cpu)
{
	struct kutap_writer *writer = container_of(notifier, struct kutap_writer, resumption);
	unsigned long flags;
	u32 slot;

	kutap_end_resumption(notifier);
	local_irq_save(flags);
	slot = kutap_current_syscall();
	if (kutap_sleep_is_on_file(writer, slot)) {
		u64 now = kutap_ticks(writer);

		kutap_emit_call(writer, now);
		kutap_record_sleep_use(writer, now, slot);
	}
	local_irq_restore(flags);
}

static struct preempt_ops resumption_operations = {
	.sched_in = on_resumption,
	.sched_out = kutap_ignore_departure,
};

static void init_resumption(struct kutap_writer *writer)
{
	preempt_notifier_init(&writer->resumption, &resumption_operations);
}

#else

void kutap_sleep_on_descriptor(struct kutap_writer *writer, u64 now, u32 slot, u32 state)
{
}

void kutap_resume_on_descriptor(struct kutap_writer *writer, struct task_struct *next)
{
}

static void init_resumption(struct kutap_writer *writer)
{
}

#endif

static int attach(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
	unsigned int cpu;

	kutap_classify_calls(recording, LONG_SLEEP_US);
	for_each_possible_cpu(cpu)
		init_resumption(per_cpu_ptr(recording->writers, cpu));
	return 0;
}

/* Only a wakeup needs to know which softirq runs, so nothing is written here. */
static void on_softirq(void *data, unsigned int number)
{
	kutap_this_writer(data)->softirq_plus_one = number + 1;
}

/* With PREEMPT_RT another softirq may run before this one has ended. */
static bool lacks_softirqs(const struct kutap_recording *recording)
{
	return !(recording->hooks & KUTAP_HOOK_BIT(SOFTIRQ)) && !IS_ENABLED(CONFIG_PREEMPT_RT);
}

static const struct kutap_probe probes[] = {
	KUTAP_PROBE(softirq_entry, on_softirq, .applies = lacks_softirqs),
	{},
};

/* The switch and wakeup hooks have its other probes. */
const struct kutap_hook kutap_wait_call_hook = { .probes = probes, .attach = attach };
