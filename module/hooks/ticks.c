// SPDX-License-Identifier: GPL-2.0-only
/* Hooks on the timer interrupt: samples of the instruction pointer, and steal time. */
#include <asm/irq_regs.h>

#include "recording.h"
#include "tracepoints.h"

static void take_sample(void *data)
{
	struct pt_regs *regs = get_irq_regs();
	u32 event = KUTAP_ENTRY_SAMPLE_USER;
	struct kutap_writer_ctx ctx;
	u64 address;

	if (!regs || !current->pid)
		return;
	ctx = kutap_writer_begin(data);
	address = instruction_pointer(regs);
	if (!user_mode(regs)) {
		event = KUTAP_ENTRY_SAMPLE_KERNEL;
		if (ctx.writer->recording->hides_kernel_addresses)
			address = 0;
	}
	if (kutap_reserve(ctx.writer, ctx.now, KUTAP_CLASS_OTHER))
		kutap_ring_put_words(&ctx.writer->ring, ctx.now, KUTAP_ENTRY(event, 0), &address, 1,
				     1);
	kutap_writer_end(ctx);
}

/* Runs just after the kernel has updated its total of steal time. */
static void note_steal(void *data)
{
#ifdef KUTAP_HAVE_CPUSTAT
	struct kutap_writer *writer = kutap_this_writer(data);
	u64 total_ns = kcpustat_this_cpu->cpustat[CPUTIME_STEAL];

	if (total_ns > writer->steal_ns)
		kutap_record_word(data, KUTAP_ENTRY_STEAL,
				  min_t(u64, total_ns - writer->steal_ns, U32_MAX));
	writer->steal_ns = total_ns;
#endif
}

#ifdef CONFIG_X86
static void on_tick_entry(void *data, int vector)
{
	kutap_this_writer(data)->in_local_timer = true;
	take_sample(data);
}

static void on_sampled_tick_exit(void *data, int vector)
{
	kutap_this_writer(data)->in_local_timer = false;
}

/* Hyper-V's and Xen's timer interrupts have no tracepoint, so the timers that they run stand in. */
static void on_sampled_hrtimer(void *data, struct hrtimer *timer)
{
	if (hardirq_count() && !kutap_this_writer(data)->in_local_timer)
		take_sample(data);
}

static void on_tick_exit(void *data, int vector)
{
	note_steal(data);
}

static void on_hrtimer_exit(void *data, struct hrtimer *timer)
{
	if (hardirq_count())
		note_steal(data);
}

static const struct kutap_probe sample_probes[] = {
	KUTAP_PROBE(local_timer_exit, on_sampled_tick_exit),
	KUTAP_PROBE(local_timer_entry, on_tick_entry),
	KUTAP_PROBE(hrtimer_expire_exit, on_sampled_hrtimer, .optional = true),
	{},
};

static const struct kutap_probe steal_probes[] = {
	KUTAP_PROBE(local_timer_exit, on_tick_exit),
	KUTAP_PROBE(hrtimer_expire_exit, on_hrtimer_exit, .optional = true),
	{},
};
#else
static void on_tick_entry(void *data, int irq, struct irqaction *action)
{
	if (action->name && !strcmp(action->name, "arch_timer") && !in_nmi())
		take_sample(data);
}

static void on_tick_exit(void *data, int irq, struct irqaction *action, int result)
{
	if (action->flags & IRQF_PERCPU && !in_nmi())
		note_steal(data);
}

static const struct kutap_probe sample_probes[] = {
	KUTAP_PROBE(irq_handler_entry, on_tick_entry),
	{},
};

static const struct kutap_probe steal_probes[] = {
	KUTAP_PROBE(irq_handler_exit, on_tick_exit),
	{},
};
#endif

static int attach_sample(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
	recording->hides_kernel_addresses = kutap_is_locked_down();
	return 0;
}

const struct kutap_hook kutap_sample_hook = { .probes = sample_probes, .attach = attach_sample };
const struct kutap_hook kutap_steal_hook = {
	.probes = __is_defined(KUTAP_HAVE_CPUSTAT) ? steal_probes : NULL,
};
