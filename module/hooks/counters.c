// SPDX-License-Identifier: GPL-2.0-only
/*
 * Hooks built on perf events: the ends of page faults, their starts where there is no tracepoint,
 * and hardware counters. Going through perf shares the PMU safely with its other users.
 */
#include <linux/perf_event.h>

#include "recording.h"

#ifdef KUTAP_HAVE_PERF

static void on_fault(struct perf_event *event, struct perf_sample_data *sample,
		     struct pt_regs *regs)
{
	void *data = event->overflow_handler_context;

	if (unlikely(kutap_this_writer(data)->misses_faults) && !in_nmi()) {
		struct kutap_writer_ctx ctx = kutap_writer_begin(data);

		kutap_count_missed_faults(ctx.writer);
		kutap_writer_end(ctx);
	}
	kutap_begin_fault(data, user_mode(regs) ? KUTAP_FAULT_ARG_USER : 0);
}

static __always_inline void end_fault(struct perf_event *event, u32 how)
{
	struct kutap_writer_ctx ctx = kutap_writer_begin(event->overflow_handler_context);

	if (likely(ctx.writer->frames[KUTAP_LEVEL_FAULT]))
		kutap_frame_exit(ctx.writer, ctx.now, KUTAP_LEVEL_FAULT, KUTAP_CLASS_FAULT,
				 KUTAP_ENTRY_FAULT, how, how);
	kutap_writer_end(ctx);
}

static void on_minor(struct perf_event *event, struct perf_sample_data *sample,
		     struct pt_regs *regs)
{
	end_fault(event, KUTAP_FAULT_END_MINOR);
}

static void on_major(struct perf_event *event, struct perf_sample_data *sample,
		     struct pt_regs *regs)
{
	end_fault(event, KUTAP_FAULT_END_MAJOR);
}

/* Counters with a handler are software events, which call it on every event. */
static const struct {
	enum kutap_hook_bit hook;
	u64 config;
	perf_overflow_handler_t handler;
} kinds[KUTAP_COUNTERS] = {
	[KUTAP_COUNTER_FAULTS] = { KUTAP_HOOK_FAULT, PERF_COUNT_SW_PAGE_FAULTS, on_fault },
	[KUTAP_COUNTER_MINOR_FAULTS] = { KUTAP_HOOK_FAULT_END, PERF_COUNT_SW_PAGE_FAULTS_MIN,
					 on_minor },
	[KUTAP_COUNTER_MAJOR_FAULTS] = { KUTAP_HOOK_FAULT_END, PERF_COUNT_SW_PAGE_FAULTS_MAJ,
					 on_major },
	[KUTAP_COUNTER_CYCLES] = { KUTAP_HOOK_IPC, PERF_COUNT_HW_CPU_CYCLES },
	[KUTAP_COUNTER_INSTRUCTIONS] = { KUTAP_HOOK_IPC, PERF_COUNT_HW_INSTRUCTIONS },
	[KUTAP_COUNTER_CACHE_MISSES] = { KUTAP_HOOK_LLC, PERF_COUNT_HW_CACHE_MISSES },
};

static void update_flags(struct kutap_writer *writer)
{
	struct perf_event **counters = writer->counters;

	WRITE_ONCE(writer->sees_fault_ends,
		   counters[KUTAP_COUNTER_MINOR_FAULTS] && counters[KUTAP_COUNTER_MAJOR_FAULTS]);
	WRITE_ONCE(writer->counts,
		   counters[KUTAP_COUNTER_CYCLES] || counters[KUTAP_COUNTER_CACHE_MISSES]);
}

/* A probe still using the event has interrupts off, so perf's IPI and RCU wait for it. */
static void close_counters(struct kutap_recording *recording, unsigned int cpu, u64 hooks)
{
	struct kutap_writer *writer = per_cpu_ptr(recording->writers, cpu);
	int i;

	for (i = 0; i < KUTAP_COUNTERS; i++) {
		struct perf_event *event = writer->counters[i];

		if (!event || !(hooks & BIT_ULL(kinds[i].hook)))
			continue;
		WRITE_ONCE(writer->counters[i], NULL);
		update_flags(writer);
		perf_event_release_kernel(event);
	}
}

static int open_counters(struct kutap_recording *recording, unsigned int cpu, u64 hooks)
{
	struct kutap_writer *writer = per_cpu_ptr(recording->writers, cpu);
	int i;

	for (i = 0; i < KUTAP_COUNTERS; i++) {
		struct perf_event_attr attr = {
			.type = kinds[i].handler ? PERF_TYPE_SOFTWARE : PERF_TYPE_HARDWARE,
			.size = sizeof(attr),
			.config = kinds[i].config,
			.sample_period = kinds[i].handler ? 1 : 0,
			.pinned = true,
		};
		struct perf_event *event;

		if (!(hooks & BIT_ULL(kinds[i].hook)))
			continue;
		event = perf_event_create_kernel_counter(&attr, cpu, NULL, kinds[i].handler,
							 kutap_recording_probe_data(recording));
		if (IS_ERR(event))
			return PTR_ERR(event);
		writer->last_counts[i] = 0;
		/* Pairs with count_since_last(). */
		smp_store_release(&writer->counters[i], event);
		update_flags(writer);
	}
	return 0;
}

void kutap_counters_detach(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu)
		close_counters(recording, cpu, BIT_ULL(bit));
}

/* The hotplug lock cannot be held here. A CPU that changes state has its counters reopened. */
int kutap_counters_attach(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
	unsigned int cpu;

	if (bit == KUTAP_HOOK_FAULT_END && !(recording->hooks & KUTAP_HOOK_BIT(FAULT)))
		return -ENODEV;
	for_each_online_cpu(cpu) {
		int err = open_counters(recording, cpu, BIT_ULL(bit));

		if (err && err != -ENODEV) {
			kutap_counters_detach(recording, bit);
			return err;
		}
	}
	return 0;
}

void kutap_counters_reopen(struct kutap_recording *recording, unsigned int cpu)
{
	u64 hooks = recording->attached.hooks;

	if (IS_ENABLED(CONFIG_X86))
		hooks &= ~KUTAP_HOOK_BIT(FAULT);
	close_counters(recording, cpu, hooks);
	open_counters(recording, cpu, hooks);
}

/* As perf_event_read_local() does, which is not exported. */
static bool count_since_last(struct kutap_writer *writer, enum kutap_counter which, u64 *count)
{
	/* Pairs with open_counters(). */
	struct perf_event *event = smp_load_acquire(&writer->counters[which]);
	u64 total;

	if (!event || READ_ONCE(event->state) != PERF_EVENT_STATE_ACTIVE)
		return false;
	event->pmu->read(event);
	total = local64_read(&event->count);
	*count = total - writer->last_counts[which];
	writer->last_counts[which] = total;
	return true;
}

void kutap_emit_counts(struct kutap_writer *writer, u64 now)
{
	u64 cycles, instructions, payload[2] = {};
	u32 present = 0;

	if (count_since_last(writer, KUTAP_COUNTER_CYCLES, &cycles) &&
	    count_since_last(writer, KUTAP_COUNTER_INSTRUCTIONS, &instructions)) {
		/* Only the ratio is used, so scale both counts down to 32 bits. */
		int excess_bits = fls((cycles | instructions) >> 32);

		payload[0] = cycles >> excess_bits | instructions >> excess_bits << 32;
		present |= KUTAP_COUNTS_IPC;
	}
	if (count_since_last(writer, KUTAP_COUNTER_CACHE_MISSES, &payload[1]))
		present |= KUTAP_COUNTS_LLC;
	if (present)
		kutap_ring_put_record(&writer->ring, now, KUTAP_RECORD_COUNTS, present, payload,
				      ARRAY_SIZE(payload), 0);
}

const struct kutap_hook kutap_counter_hook = {
	.attach = kutap_counters_attach,
	.detach = kutap_counters_detach,
};

#else

int kutap_counters_attach(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
	return -ENODEV;
}

void kutap_counters_detach(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
}

void kutap_counters_reopen(struct kutap_recording *recording, unsigned int cpu)
{
}

void kutap_emit_counts(struct kutap_writer *writer, u64 now)
{
}

const struct kutap_hook kutap_counter_hook;

#endif
