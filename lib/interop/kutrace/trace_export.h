/* SPDX-License-Identifier: MIT */
/*
 * Writes a .trace file for two readers. Upstream's tools need entries that never happened: a
 * scheduler call around each switch, and calls that restate what a CPU is in. Those are hidden from
 * kutap's reader, which instead gets extras that upstream passes over (decode/kutrace.h).
 */
#ifndef KT_KUTRACE_TRACE_H
#define KT_KUTRACE_TRACE_H

#include "interop/kutrace/trace_blocks.h"
#include "interop/kutrace/ids.h"
#include "interop/window.h"

#define KT_KUTRACE_CPUS 80
#define KT_KUTRACE_IRQ_SLOTS 255

/* What a thread is in, as both readers of the file have it. */
struct kt_written_calls {
	uint64_t frames[KT_LEVEL_GAP]; /* each 0, or the call's entry without its stamp */
	bool unsure;
	bool in_sync; /* false if kutap's reader may disagree with upstream's */
};

struct kt_written_thread {
	const char *name;
	const char *process_name;
	struct kt_written_calls calls; /* while it is on no CPU */
};

struct kt_written_cpu {
	uint16_t tid;
	bool switching; /* a hidden call of the scheduler is open */
	struct kt_written_calls calls;
	uint64_t span_start; /* in ticks */
	struct kt_open_block block;
};

struct kt_trace_writer {
	struct kt_export *export;
	struct kt_short_ids ids;
	struct kt_blocks blocks;
	struct kt_written_cpu *cpus[KT_MAX_CPUS];
	struct kt_written_thread threads[KUTRACE_THREAD_IDS];
	uint16_t gap_tids[2]; /* stand-ins for lost and for unrecorded time */

	const char *call_names[KUTRACE_EVENTS]; /* of those that were written */
	struct kt_numbering irqs;
	uint8_t irq_slots[KT_KUTRACE_IRQ_SLOTS + 1]; /* by number */
	bool shared_irq_slot;
	bool cut_labels;
	bool left_out_tracepoints;
};

/* trace_events.c takes the window's events, with times in ticks. */
void kt_trace_writer_put(struct kt_trace_writer *writer, const struct kutap_event *event,
			 const struct kt_cpu *state, uint64_t ticks);
void kt_trace_writer_end(struct kt_trace_writer *writer, struct kt_written_cpu *cpu,
			 uint64_t ticks);

/* trace_export.c: the entry of the call that an ENTER or EXIT belongs to, without its stamp. */
uint64_t kt_trace_writer_frame(struct kt_trace_writer *writer, const struct kutap_event *event);
void kt_trace_writer_name(struct kt_trace_writer *writer, struct kt_open_block *block,
			  uint32_t kind, uint32_t id, const char *name);

#endif
