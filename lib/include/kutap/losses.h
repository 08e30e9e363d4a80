/* SPDX-License-Identifier: MIT */
/*
 * What a trace is missing: which events were lost, on which CPUs, when, and who filled the ring.
 *
 * Opening reads the trace, in memory that does not grow with its length. All results are valid
 * until the losses are closed, which must be before the trace.
 */
#ifndef KUTAP_LOSSES_H
#define KUTAP_LOSSES_H

#include <kutap/cursor.h>

struct kutap_losses;

struct kutap_losses_options {
	size_t size;
	const struct kutap_selection *selection;
};

KUTAP_API int kutap_losses_open(struct kutap_trace *trace,
				const struct kutap_losses_options *options,
				struct kutap_losses **losses, struct kutap_error *error);
KUTAP_API void kutap_losses_close(struct kutap_losses *losses);

struct kutap_loss_summary {
	const struct kutap_totals *totals; /* as kutap_trace_count() gives for the selection */
	uint64_t gap_count; /* including those that kutap_losses_gap() leaves out */
};

KUTAP_API const struct kutap_loss_summary *kutap_losses_summary(const struct kutap_losses *losses);

struct kutap_cpu_losses {
	uint64_t lost_events;
	int64_t lost_ns;
	int64_t unrecorded_ns;
	uint32_t cpu;
	uint32_t reserved;
};

/* Each of the trace's CPUs, in the order of its info, or NULL past the last. */
KUTAP_API const struct kutap_cpu_losses *kutap_losses_cpu(const struct kutap_losses *losses,
							  size_t index);

struct kutap_class_losses {
	const char *name; /* such as "syscall" or "irq" */
	uint64_t lost_events;
};

/* The classes of which events were lost, at least the first 32, or NULL past the last. */
KUTAP_API const struct kutap_class_losses *kutap_losses_class(const struct kutap_losses *losses,
							      size_t index);

/* The sampled events follow the gap: ftrace overwrites the oldest, so it keeps a flood's end. */
#define KUTAP_GAP_SAMPLED_AFTER 0x1

/* A span of kind LOST, and who made the most of a sample of its CPU's events next to it. */
struct kutap_gap {
	int64_t start_ns;
	int64_t dur_ns;
	uint64_t lost_events; /* 0 if not known */
	const struct kutap_thread *busiest; /* a thread of that process, or NULL for interrupts */
	uint64_t busiest_events;
	uint64_t sampled_events; /* if 0, nobody is named */
	uint32_t cpu;
	uint32_t flags;
};

/* The gaps, longest first and at least the first 100, or NULL past the last. */
KUTAP_API const struct kutap_gap *kutap_losses_gap(const struct kutap_losses *losses, size_t index);

#endif
