// SPDX-License-Identifier: MIT
/* The .trace file as a whole: its CPUs, its names, and notes on what the format cannot hold. */
#include "interop/kutrace/trace_export.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* eventtospan3 overruns a buffer with longer names of events. */
#define NAME_BYTES 28
#define FACT_BYTES 56
#define MAX_ERRNO 200
/* Shared by the interrupts for which no slot is left. */
#define SHARED_IRQ_SLOT (KUTRACE_FIRST_SYSTEM_VECTOR - 1)

static void put_text(struct kt_trace_writer *writer, struct kt_open_block *block, uint32_t kind,
		     uint32_t id, const char *text, size_t max_bytes)
{
	char safe[FACT_BYTES];

	kt_safe_name(&writer->ids, text, safe, max_bytes);
	kt_block_put_long(block, kind, id, safe, strlen(safe));
}

void kt_trace_writer_name(struct kt_trace_writer *writer, struct kt_open_block *block,
			  uint32_t kind, uint32_t id, const char *name)
{
	put_text(writer, block, kind, id, name, NAME_BYTES);
}

/* An interrupt keeps its number if that is free, and otherwise takes the highest that is. */
static uint32_t irq_slot(struct kt_trace_writer *writer, const struct kutap_event *event)
{
	const char *const *taken = writer->call_names + KUTAP_ENTRY_IRQ;
	bool vector = event->flags & KUTAP_FLAG_VECTOR;
	size_t known = writer->irqs.table.count;
	uint32_t slot = event->code;
	int number;

	if (vector && slot >= KUTRACE_FIRST_SYSTEM_VECTOR && slot < KT_KUTRACE_IRQ_SLOTS)
		return slot;
	number = kt_number(&writer->irqs, 2 * (uint64_t)slot + vector, &writer->export->failure);
	if (number < 0 || number > SHARED_IRQ_SLOT) {
		writer->shared_irq_slot = true;
		return SHARED_IRQ_SLOT;
	}
	if ((size_t)number > known) {
		if (slot >= SHARED_IRQ_SLOT || taken[slot])
			for (slot = SHARED_IRQ_SLOT - 1; taken[slot];)
				slot--;
		writer->irq_slots[number] = slot;
	}
	return writer->irq_slots[number];
}

uint64_t kt_trace_writer_frame(struct kt_trace_writer *writer, const struct kutap_event *event)
{
	uint64_t frame = kt_event_frame(event);
	const char *name = event->name;

	switch (event->type & ~1) {
	case KUTAP_EVENT_SCHED_ENTER:
		return KUTAP_ENTRY(KT_ENTRY_SCHED, 0);
	case KUTAP_EVENT_IRQ_ENTER:
		frame = KUTAP_ENTRY(KUTAP_ENTRY_IRQ + irq_slot(writer, event),
				    event->flags & KUTAP_FLAG_VECTOR ? 0 : (uint16_t)event->code);
		if (writer->shared_irq_slot &&
		    kt_entry_event(frame) == KUTAP_ENTRY_IRQ + SHARED_IRQ_SLOT)
			name = "irq_other";
		/* By this name upstream knows that a thread waited for a timer. */
		else if (strcmp(name, "local_timer") == 0)
			name = "local_timer_vector";
		break;
	case KUTAP_EVENT_SYSCALL_ENTER:
		if (kt_entry_event(frame) == KUTRACE_OLD_SCHED)
			frame = KUTAP_ENTRY(kutap_slot_event(KUTAP_SLOT_OTHER), frame);
		if (kutap_event_slot(kt_entry_event(frame)) == KUTAP_SLOT_OTHER)
			name = writer->export->trace->names.slots[KUTAP_SLOT_OTHER];
		break;
	case KUTAP_EVENT_SOFTIRQ_ENTER:
		name = "BH";
		break;
	}
	writer->call_names[kt_entry_event(frame)] = name;
	return frame;
}

static uint32_t name_kind(uint32_t call)
{
	if (call < KUTAP_ENTRY_SYSCALL)
		return call < KUTAP_ENTRY_IRQ ? KUTRACE_NAME_TRAP : KUTRACE_NAME_IRQ;
	return call < KUTAP_ENTRY_SYSCALL32 ? KUTRACE_NAME_SYSCALL : KUTRACE_NAME_SYSCALL32;
}

/* All of these fit in one block, since no call's name takes more than five words. */
static void put_fixed_names(struct kt_trace_writer *writer)
{
	const struct kutap_trace *trace = writer->export->trace;
	struct kt_open_block *block = &writer->blocks.first;
	struct kutrace_extra origin = { .type = KUTRACE_EXTRA_ORIGIN,
					.value = trace->info.utc_offset_s };

	kt_text_raw(origin.name, sizeof(origin.name), trace->info.architecture);
	kt_block_put_long(block, KUTRACE_EXTRA, 0, &origin, sizeof(origin));
	put_text(writer, block, KUTRACE_NAME_KERNEL, 0, trace->info.kernel, FACT_BYTES);
	put_text(writer, block, KUTRACE_NAME_MODEL, 0, trace->info.cpu_model, FACT_BYTES);
	put_text(writer, block, KUTRACE_NAME_HOST, 0, trace->info.host, FACT_BYTES);
	kt_trace_writer_name(writer, block, KUTRACE_NAME_THREAD, 0, "-idle-");
	kt_trace_writer_name(writer, block, KUTRACE_NAME_SYSCALL,
			     KT_ENTRY_SCHED - KUTAP_ENTRY_SYSCALL, "-sched-");
	for (uint32_t call = KUTRACE_TRAP; call < KT_ENTRY_SCHED; call++)
		if (writer->call_names[call])
			kt_trace_writer_name(writer, block, name_kind(call),
					     call & (call < KUTAP_ENTRY_SYSCALL ? 0xff : 0x1ff),
					     writer->call_names[call]);
	for (int number = 1; number < MAX_ERRNO; number++) {
		const char *name = kutap_trace_errno_name(trace, number);

		if (name && block->words + KT_BLOCK_STEP_WORDS < KUTRACE_BLOCK_WORDS)
			kt_trace_writer_name(writer, block, KUTRACE_NAME_ERRNO, number, name);
	}
}

static int open_cpus(struct kt_trace_writer *writer)
{
	struct kt_export *export = writer->export;
	const struct kutap_info *info = &export->trace->info;
	uint32_t ids[KT_KUTRACE_CPUS], count = 0;

	for (size_t i = 0; i < info->cpu_count; i++) {
		if (!kt_selection_has_cpu(&export->selection, info->cpus[i]))
			continue;
		if (count == KT_KUTRACE_CPUS)
			return kt_fail(
				&export->failure, -E2BIG,
				"KUtrace's tools take %d CPUs, and this has more: select some, "
				"such as with --cpu %u-%u, or export kutrace-json",
				KT_KUTRACE_CPUS, ids[0], ids[count - 1]);
		ids[count++] = info->cpus[i];
	}
	for (uint32_t i = 0; i < count; i++) {
		struct kt_written_cpu *cpu = writer->cpus[ids[i]] = calloc(1, sizeof(*cpu));

		if (!cpu)
			return kt_no_memory(&export->failure);
		cpu->block.cpu = ids[count - 1] < KT_KUTRACE_CPUS ? ids[i] : i;
		if (cpu->block.cpu != ids[i])
			kt_export_note(export, "CPU %u is CPU %u, since KUtrace's tools stop at %d",
				       ids[i], i, KT_KUTRACE_CPUS - 1);
	}
	return 0;
}

static uint64_t ticks_at(const struct kt_trace_writer *writer, int64_t time_ns)
{
	int64_t ns = MAX(time_ns - writer->export->selection.from_ns, 0);

	return KT_BLOCKS_START_TICKS + (ns * KT_BLOCKS_TICKS_PER_US + NS_PER_US / 2) / NS_PER_US;
}

static int take_event(const struct kutap_event *event, const struct kt_cpu *state, void *context)
{
	struct kt_trace_writer *writer = context;

	if (event->type == KUTAP_EVENT_TRACEPOINT || event->type == KUTAP_EVENT_COUNTER)
		writer->left_out_tracepoints = true;
	else if (KUTAP_BIT(event->type) & KT_RESOURCE_EVENTS)
		writer->ids.left_out_resources = true;
	else if (event->time_ns <= writer->export->selection.to_ns ||
		 event->type > KUTAP_EVENT_SCHED_EXIT)
		kt_trace_writer_put(writer, event, state, ticks_at(writer, event->time_ns));
	return writer->export->failure.code;
}

static bool has_call(const struct kt_trace_writer *writer, uint32_t first, uint32_t count)
{
	while (count--)
		if (writer->call_names[first + count])
			return true;
	return false;
}

static void note_changes(const struct kt_trace_writer *writer)
{
	const struct kt_export *export = writer->export;

	if (writer->cut_labels)
		kt_export_note(export, "KUtrace's tools show six characters of a mark's label, "
				       "from a-z, 0-9, '-', '.' and '/'");
	if (writer->shared_irq_slot)
		kt_export_note(
			export,
			"device interrupts after the first %d are all called irq_other, with "
			"their number as the argument",
			SHARED_IRQ_SLOT);
	if (writer->gap_tids[0] || writer->gap_tids[1])
		kt_export_note(export, "KUtrace's tools show lost and unrecorded time as threads "
				       "called -lost- and -unrecorded-");
	if (writer->left_out_tracepoints)
		kt_export_note(export, "extra tracepoints and their counters are left out");
	if (!has_call(writer, KUTRACE_TRAP, 256) || !has_call(writer, KUTAP_ENTRY_IRQ, 256))
		kt_export_note(export, "checktrace will fail this for having no page fault or no "
				       "interrupt, but KUtrace's other tools read it");
	if (writer->blocks.side_flags == KUTRACE_FLAG_LLC)
		kt_export_note(export, "checktrace fails any file with cache misses but no IPC, "
				       "but KUtrace's other tools read it");
}

static int finish(struct kt_trace_writer *writer)
{
	struct kt_export *export = writer->export;
	const struct kutap_info *info = &export->trace->info;
	uint64_t end_ticks = ticks_at(writer, export->selection.to_ns), last_ticks = end_ticks;

	for (size_t i = 0; i < info->cpu_count; i++) {
		struct kt_written_cpu *cpu = writer->cpus[info->cpus[i]];

		if (!cpu || !cpu->block.words)
			continue;
		kt_trace_writer_end(writer, cpu, end_ticks);
		kt_block_close(&writer->blocks, &cpu->block);
		last_ticks = MAX(last_ticks, cpu->block.busy);
	}
	if (export->failure.code)
		return export->failure.code;
	if (!writer->blocks.count)
		return kt_fail(&export->failure, -EINVAL,
			       "nothing was recorded in the selection: choose other times or CPUs");
	kt_blocks_open_first(&writer->blocks);
	put_fixed_names(writer);
	kt_blocks_write(&writer->blocks, last_ticks);
	note_changes(writer);
	return 0;
}

int kt_export_kutrace(struct kt_export *export)
{
	struct kt_trace_writer *writer;

	if (export->selection.by_thread)
		return kt_fail(
			&export->failure, -EINVAL,
			"a KUtrace .trace file holds all that its CPUs ran: select by time or "
			"CPU, or export kutrace-json");
	writer = calloc(1, sizeof(*writer));
	if (!writer)
		return kt_no_memory(&export->failure);
	writer->export = writer->ids.export = writer->blocks.export = export;
	writer->blocks.start_us = kt_kutrace_start_unix_ns(export) / NS_PER_US;
	if (!export->failure.code && !open_cpus(writer) &&
	    !kt_window_visit(export->trace, &export->selection, take_event, writer,
			     &export->failure))
		finish(writer);
	kt_short_ids_finish(&writer->ids);
	kt_blocks_free(&writer->blocks);
	kt_numbering_free(&writer->irqs);
	for (size_t i = 0; i < KT_MAX_CPUS; i++)
		free(writer->cpus[i]);
	free(writer);
	return export->failure.code;
}
