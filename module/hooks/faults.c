// SPDX-License-Identifier: GPL-2.0-only
/*
 * Page faults. No tracepoint marks their end. counters.c ends those that succeed; a failed one gets
 * an estimated end at the next event which proves that it is over.
 */
#include <linux/mm.h>
#include <linux/uaccess.h>

#include "raw_stack.h"
#include "recording.h"
#include "tracepoints.h"

void kutap_end_fault(struct kutap_writer *writer, u64 now, u32 how)
{
	kutap_frame_exit(writer, now, KUTAP_LEVEL_FAULT, KUTAP_CLASS_FAULT, KUTAP_ENTRY_FAULT, how,
			 how);
}

static noinline void begin_fault_slow(struct kutap_writer *writer, u64 now, u64 frame, bool ends)
{
	if (writer->frames[KUTAP_LEVEL_FAULT])
		kutap_end_fault(writer, now, KUTAP_FAULT_END_UNSEEN);
	kutap_frame_enter(writer, now, KUTAP_LEVEL_FAULT, KUTAP_CLASS_FAULT, frame);
	if (!ends)
		kutap_end_fault(writer, now, KUTAP_FAULT_END_UNSEEN);
}

/* A fault whose end will not be seen is recorded as an instant, so it absorbs no later time. */
static __always_inline void begin_fault(void *data, u32 arg, bool may_succeed)
{
	const u64 instant = 1 << 24 | KUTAP_FAULT_END_UNSEEN << 16;
	u64 frame = KUTAP_ENTRY(KUTAP_ENTRY_FAULT, arg);
	struct kutap_writer_ctx ctx = kutap_writer_begin(data);
	struct kutap_writer *writer = ctx.writer;
	bool ends = may_succeed && writer->sees_fault_ends;

	if (unlikely(writer->frames[KUTAP_LEVEL_FAULT] || writer->counts ||
		     !kutap_ring_ready(&writer->ring, ctx.now))) {
		begin_fault_slow(writer, ctx.now, frame, ends);
	} else if (ends) {
		writer->frames[KUTAP_LEVEL_FAULT] = frame;
		kutap_ring_put_call(&writer->ring, ctx.now, KUTAP_LEVEL_FAULT, frame);
	} else {
		kutap_ring_put(&writer->ring, ctx.now, frame | instant, 2);
	}
	kutap_writer_end(ctx);
}

void kutap_begin_fault(void *data, u32 arg)
{
	/* In an interrupt or another fault, this is a nofault access, and counts as their time. */
	if (kutap_dropped_in_nmi(data) || !in_task() ||
	    (pagefault_disabled() && (kutap_this_writer(data)->frames[KUTAP_LEVEL_FAULT] ||
				      raw_cpu_read(kutap_reads_user_stack))))
		return;
	begin_fault(data, arg, !pagefault_disabled());
}

static unsigned long faults_on_this_cpu(void)
{
#ifdef KUTAP_HAVE_VM_EVENTS
	return this_cpu_read(vm_event_states.event[PGFAULT]);
#else
	return 0;
#endif
}

/* Counts faults missed before perf is set up on a new CPU; x86 misses none. Interrupts are off. */
void kutap_begin_missing_faults(struct kutap_writer *writer)
{
	writer->misses_faults = !IS_ENABLED(CONFIG_X86) && writer->hooks & KUTAP_HOOK_BIT(FAULT);
	writer->faults_before = faults_on_this_cpu();
}

void kutap_count_missed_faults(struct kutap_writer *writer)
{
	/* Each would have been two events. */
	if (writer->misses_faults)
		kutap_ring_count_losses(&writer->ring, KUTAP_CLASS_FAULT,
					2 * (faults_on_this_cpu() - writer->faults_before));
	writer->misses_faults = false;
}

static void on_signal(void *data, int signal, struct kernel_siginfo *info, struct task_struct *task,
		      int group, int result)
{
	struct kutap_writer_ctx ctx;

	if (task != current || !in_task() || (signal != SIGSEGV && signal != SIGBUS))
		return;
	ctx = kutap_writer_begin(data);
	if (ctx.writer->frames[KUTAP_LEVEL_FAULT])
		kutap_end_fault(ctx.writer, ctx.now, KUTAP_FAULT_END_UNSEEN);
	kutap_writer_end(ctx);
}

#ifdef CONFIG_X86
/* X86_PF_WRITE equals KUTAP_FAULT_ARG_WRITE. */
static void on_user_fault(void *data, unsigned long address, struct pt_regs *regs,
			  unsigned long error_code)
{
	begin_fault(data, KUTAP_FAULT_ARG_USER | (error_code & KUTAP_FAULT_ARG_WRITE), true);
}

static void on_kernel_fault(void *data, unsigned long address, struct pt_regs *regs,
			    unsigned long error_code)
{
	kutap_begin_fault(data, error_code & KUTAP_FAULT_ARG_WRITE);
}

static const struct kutap_probe probes[] = {
	KUTAP_PROBE(signal_generate, on_signal, .optional = true),
	KUTAP_PROBE(page_fault_user, on_user_fault),
	KUTAP_PROBE(page_fault_kernel, on_kernel_fault),
	{},
};

const struct kutap_hook kutap_fault_hook = { .probes = probes };
#else
static const struct kutap_probe probes[] = {
	KUTAP_PROBE(signal_generate, on_signal),
	{},
};

const struct kutap_hook kutap_fault_hook = {
	.probes = probes,
	.attach = kutap_counters_attach,
	.detach = kutap_counters_detach,
};
#endif
