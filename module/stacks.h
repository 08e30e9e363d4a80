/* SPDX-License-Identifier: GPL-2.0-only */
/* The stack hook's part of a recording. uapi/kutap_stacks.h describes what it writes. */
#ifndef KUTAP_STACKS_H
#define KUTAP_STACKS_H

#include <linux/hrtimer.h>
#include <linux/irq_work.h>
#include <linux/preempt.h>

#include "stack_budget.h"
#include "uapi/kutap_stacks.h"
#include "writer.h"

#define KUTAP_REPEAT_BITS 8

struct kutap_stack_ring {
	struct kutap_ring ring;
	/* By the hash of kutap_raw_key(): a full record in the head block, as its index plus one. */
	u16 originals[1 << KUTAP_REPEAT_BITS];
};

struct kutap_wait {
	u64 start_ticks;
	u64 end_ticks;
	u16 flags; /* KUTAP_RAW_* */
	u8 ring;
};

/* One CPU's. Only that CPU changes it, with interrupts off. */
struct kutap_stack_writer {
	struct kutap_writer *writer;
	struct kutap_stack_status *status;
	bool is_on;
	bool samples; /* on this CPU */
	bool sampler_is_paused; /* since the CPU was found idle */
	u64 random;
	struct hrtimer sampler;

	/* From a switch until its incoming thread resumes: whose wait is to be recorded, or NULL. */
	struct task_struct *waiter;
	struct kutap_wait wait;
#ifdef KUTAP_HAVE_PREEMPT_NOTIFIERS
	struct preempt_notifier resumption;
#else
	struct irq_work resumption;
	unsigned long scheduler_return;
#endif

	struct kutap_stack_budget waits;
	struct kutap_stack_budget wakers;
	struct kutap_stack_ring rings[KUTAP_STACK_RINGS];
};

struct kutap_stacks {
	struct kutap_stack_writer __percpu *writers; /* NULL in a recording without stacks */
	struct kutap_area *rings; /* KUTAP_STACK_RINGS for each CPU id */
	struct kutap_area status;
	u64 wait_ticks;
	u64 sample_ticks;
	u64 start_ticks; /* from when every switch is seen */
	bool hides_kernel;
};

/* stacks.c. These do nothing for a recording without stacks, or else refuse. */
int kutap_stacks_check(const struct kutap_ioc_configure *config);
u64 kutap_stacks_bytes_per_cpu(const struct kutap_recording *recording);
int kutap_stacks_alloc(struct kutap_recording *recording);
/* With cpus_read_lock() held, or from a hotplug callback. */
int kutap_stacks_alloc_rings(struct kutap_recording *recording, unsigned int cpu);
/* Also after a failure. No probe may be running. */
void kutap_stacks_free(struct kutap_recording *recording);
/* NULL if there is none with this KUTAP_STACK_RING_ID(). */
struct kutap_ring *kutap_stacks_ring(struct kutap_recording *recording, u64 id);
int kutap_stacks_map_ring(struct kutap_recording *recording, u64 id, struct vm_area_struct *vma);

/* The running thread's stack, with interrupts off. For `from` and `skip`, see kutap_raw_add_kernel(). */
struct kutap_stack_request {
	struct kutap_wait wait;
	struct task_struct *woken;
	unsigned long from; /* 0 for no kernel part */
	s8 skip;
	u8 kind;
};

void kutap_stacks_write(struct kutap_stack_writer *stacks,
			const struct kutap_stack_request *request);
void kutap_stacks_count_skipped(struct kutap_stack_writer *stacks, u32 kind,
				const struct kutap_wait *wait);

/* hooks/stacks.c */
void kutap_stack_writer_init(struct kutap_stack_writer *stacks, unsigned int cpu);
/* These two run on the writer's CPU, with interrupts off. */
void kutap_stacks_enable(struct kutap_writer *writer);
void kutap_stacks_disable(struct kutap_writer *writer);
/* False unless the task, whose slot had this off_cpu, is known to have waited long enough. */
bool kutap_long_wait(const struct kutap_recording *recording, const struct task_struct *task,
		     u64 off_cpu, u64 now, struct kutap_wait *wait);
void kutap_stack_switch(struct kutap_writer *writer, struct task_struct *next, u64 now);
void kutap_stack_waking(struct kutap_writer *writer, struct task_struct *task,
			const struct kutap_thread *thread, u64 now, unsigned long from);

/* kernel_names.c */
bool kutap_kernel_is_hidden(void);
int kutap_name_address(struct kutap_ioc_name_address __user *user);

/* thread_stacks.c: KUTAP_IOC_THREAD_STACKS. It takes the recording's lock. */
int kutap_get_thread_stacks(struct kutap_recording *recording,
			    struct kutap_ioc_thread_stacks __user *user);

/* All that a switch or wakeup pays for stacks, unless it ends a long wait. */
static __always_inline bool kutap_may_want_stack(const struct kutap_writer *writer, u64 off_cpu,
						 u64 now)
{
	return (s64)(kutap_off_cpu(now, 0) - off_cpu) >= writer->stack_threshold;
}

#endif
