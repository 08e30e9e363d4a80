/* SPDX-License-Identifier: MIT */
/* The call stacks within an explanation's targets, and which of them belongs to a part. */
#ifndef KT_STACK_INDEX_H
#define KT_STACK_INDEX_H

#include <kutap/stacks.h>

#include "analyze/explain/breakdown.h"

struct kt_output;
struct kt_target;

/* Zero-initialized is empty. */
struct kt_stack_index {
	struct kt_indexed_stack *items; /* by thread, kind and start */
	size_t count;
	size_t capacity;
	int64_t period_ns;
};

/* Innermost first. */
struct kt_frames {
	const struct kutap_frame *const *frames;
	size_t count;
};

/* stack_index.c. Replaces its stacks with those that overlap a target. */
int kt_stack_index_load(struct kt_stack_index *index, struct kutap_trace *trace,
			struct kt_target *const *targets, size_t count, struct kutap_error *error);
/* Of the entry's longest wait, or what most samples of its run share. Empty if not known. */
struct kt_frames kt_entry_frames(const struct kt_stack_index *index,
				 const struct kt_breakdown_entry *entry);
/* Of the thread that ended its longest sleep. */
struct kt_frames kt_entry_waker_frames(const struct kt_stack_index *index,
				       const struct kt_breakdown_entry *entry);

/* kernel_causes.c. Confirms or corrects inferred causes by the kernel function slept in. */
void kt_observe_cause(const struct kt_stack_index *index, struct kt_breakdown_entry *entry);
void kt_observe_causes(const struct kt_stack_index *index, struct kt_breakdown *breakdown);

/* text.c. The few frames that matter, as "inner < outer"; may be empty. */
const char *kt_frames_text(struct kt_output *out, struct kt_frames frames, bool with_kernel);

#endif
