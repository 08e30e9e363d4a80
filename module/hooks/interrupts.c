// SPDX-License-Identifier: GPL-2.0-only
/* Device interrupts, x86's vectors and softirqs. */
#include <asm/irq_regs.h>

#include "recording.h"
#include "tracepoints.h"

#define IRQ_MASK (KUTAP_FIRST_VECTOR * 0x10000 - 1)

/* If user code was interrupted, a fault that is still open must have ended unseen. */
static __always_inline void end_stale_fault(struct kutap_writer *writer, u64 now)
{
	if (unlikely(writer->frames[KUTAP_LEVEL_FAULT]) && get_irq_regs() &&
	    user_mode(get_irq_regs()))
		kutap_end_fault(writer, now, KUTAP_FAULT_END_UNSEEN);
}

static __always_inline void irq_frame_exit(void *data, enum kutap_level level, u32 event, u16 arg)
{
	struct kutap_writer_ctx ctx;

	if (kutap_dropped_in_nmi(data))
		return;
	ctx = kutap_writer_begin(data);
	kutap_frame_exit(ctx.writer, ctx.now, level, KUTAP_CLASS_IRQ, event,
			 ctx.writer->frames[level] == KUTAP_ENTRY(event, arg) ? 0 : -1, arg);
	kutap_writer_end(ctx);
}

static u32 irq_event(int irq)
{
	return KUTAP_ENTRY_IRQ + ((irq & IRQ_MASK) >> 16);
}

static void on_irq_entry(void *data, int irq, struct irqaction *action)
{
	u64 frame = KUTAP_ENTRY(irq_event(irq), (u16)irq);
	struct kutap_writer *writer;
	struct kutap_writer_ctx ctx;

	if (kutap_dropped_in_nmi(data))
		return;
	ctx = kutap_writer_begin(data);
	writer = ctx.writer;
	end_stale_fault(writer, ctx.now);
	if (kutap_reserve_span(writer, ctx.now, KUTAP_CLASS_IRQ)) {
		kutap_emit_irq_name_once(writer, ctx.now, irq & IRQ_MASK, action->name);
		kutap_ring_put_call(&writer->ring, ctx.now, KUTAP_LEVEL_IRQ, frame);
	}
	writer->frames[KUTAP_LEVEL_IRQ] = frame;
	writer->irq_name = action->name;
	kutap_writer_end(ctx);
}

static void on_irq_exit(void *data, int irq, struct irqaction *action, int result)
{
	irq_frame_exit(data, KUTAP_LEVEL_IRQ, irq_event(irq), irq);
}

static noinline void on_slow_softirq_entry(void *data, unsigned int number)
{
	struct kutap_writer_ctx ctx = kutap_writer_begin(data);

	kutap_frame_enter(ctx.writer, ctx.now, KUTAP_LEVEL_SOFTIRQ, KUTAP_CLASS_IRQ,
			  KUTAP_ENTRY(KUTAP_ENTRY_SOFTIRQ, (u16)number));
	kutap_writer_end(ctx);
}

static noinline void on_slow_softirq_exit(void *data, unsigned int number)
{
	irq_frame_exit(data, KUTAP_LEVEL_SOFTIRQ, KUTAP_ENTRY_SOFTIRQ, number);
}

/* Each packet has a softirq, so these get fast paths too. Both fire with interrupts on. */
static void on_softirq_entry(void *data, unsigned int number)
{
	u64 now, frame = KUTAP_ENTRY(KUTAP_ENTRY_SOFTIRQ, (u16)number);
	struct kutap_writer *writer;

	kutap_fast_irq_disable();
	writer = kutap_this_writer(data);
	now = kutap_counter_ticks(writer->clock_shift);
	if (unlikely(!kutap_ring_has_room(&writer->ring, now))) {
		kutap_fast_irq_enable();
		return on_slow_softirq_entry(data, number);
	}
	kutap_ring_put_call(&writer->ring, now, KUTAP_LEVEL_SOFTIRQ, frame);
	writer->frames[KUTAP_LEVEL_SOFTIRQ] = frame;
	kutap_fast_irq_enable();
}

static void on_softirq_exit(void *data, unsigned int number)
{
	struct kutap_writer *writer;
	u64 now;

	kutap_fast_irq_disable();
	writer = kutap_this_writer(data);
	now = kutap_counter_ticks(writer->clock_shift);
	if (unlikely(kutap_ring_may_merge(&writer->ring, now, KUTAP_LEVEL_SOFTIRQ) ||
		     !kutap_ring_has_room(&writer->ring, now))) {
		kutap_fast_irq_enable();
		return on_slow_softirq_exit(data, number);
	}
	kutap_ring_put(&writer->ring, now,
		       KUTAP_ENTRY(KUTAP_ENTRY_SOFTIRQ + KUTAP_ENTRY_RETURN, (u16)number), 1);
	writer->frames[KUTAP_LEVEL_SOFTIRQ] = 0;
	kutap_fast_irq_enable();
}

static const struct kutap_probe irq_probes[] = {
	KUTAP_PROBE(irq_handler_exit, on_irq_exit),
	KUTAP_PROBE(irq_handler_entry, on_irq_entry),
	{},
};

static const struct kutap_probe softirq_probes[] = {
	KUTAP_PROBE(softirq_exit, on_slow_softirq_exit, .applies = kutap_needs_slow_probes),
	KUTAP_PROBE(softirq_exit, on_softirq_exit),
	KUTAP_PROBE(softirq_entry, on_slow_softirq_entry, .applies = kutap_needs_slow_probes),
	KUTAP_PROBE(softirq_entry, on_softirq_entry),
	{},
};

const struct kutap_hook kutap_irq_hook = { .probes = irq_probes };
const struct kutap_hook kutap_softirq_hook = { .probes = softirq_probes };

#ifdef CONFIG_X86
/* A spurious interrupt can have any vector, but 0-31 and 255 encode other entries. */
static u32 vector_event(int vector)
{
	return KUTAP_ENTRY_IRQ +
	       (vector >= KUTAP_FIRST_VECTOR && vector < 0xff ? vector : KUTAP_SPURIOUS_VECTOR);
}

static void on_vector_entry(void *data, int vector)
{
	struct kutap_writer_ctx ctx = kutap_writer_begin(data);

	end_stale_fault(ctx.writer, ctx.now);
	kutap_frame_enter(ctx.writer, ctx.now, KUTAP_LEVEL_IRQ, KUTAP_CLASS_IRQ,
			  KUTAP_ENTRY(vector_event(vector), 0));
	kutap_writer_end(ctx);
}

static void on_vector_exit(void *data, int vector)
{
	irq_frame_exit(data, KUTAP_LEVEL_IRQ, vector_event(vector), 0);
}

/* Which of these a kernel has depends on its configuration. */
#define VECTOR_PROBES(name)                                         \
	KUTAP_PROBE(name##_exit, on_vector_exit, .optional = true), \
		KUTAP_PROBE(name##_entry, on_vector_entry, .optional = true)

static const struct kutap_probe vector_probes[] = {
	VECTOR_PROBES(local_timer),
	VECTOR_PROBES(reschedule),
	VECTOR_PROBES(call_function),
	VECTOR_PROBES(call_function_single),
	VECTOR_PROBES(irq_work),
	VECTOR_PROBES(x86_platform_ipi),
	VECTOR_PROBES(deferred_error_apic),
	VECTOR_PROBES(threshold_apic),
	VECTOR_PROBES(thermal_apic),
	VECTOR_PROBES(error_apic),
	VECTOR_PROBES(spurious_apic),
	{},
};

const struct kutap_hook kutap_vector_hook = { .probes = vector_probes };
#endif
