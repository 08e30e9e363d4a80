/* SPDX-License-Identifier: MIT */
/* Call stacks: of long waits, of the threads that ended them, and samples of running threads. */
#ifndef KUTAP_STACKS_H
#define KUTAP_STACKS_H

#include <kutap/trace.h>

#define KUTAP_FRAME_IN_KERNEL 0x1
#define KUTAP_FRAME_INLINED 0x2 /* into the next frame */
#define KUTAP_FRAME_JIT 0x4 /* named by the program's perf map */
#define KUTAP_FRAME_SYNTHETIC 0x8 /* in a profile: no code, but a `function` in brackets */

/* Equal frames are the same pointer. Valid until the trace is closed. */
struct kutap_frame {
	const char *function; /* demangled; empty if it is not known */
	const char
		*object; /* the file's path, "[kernel]", "[vdso]", a module's "[ext4]", or empty */
	const char *build_id; /* the object's, in hexadecimal, or empty */
	const char *source_file; /* or empty */
	uint64_t offset; /* of an instruction in the object's file; 0 in the kernel or JIT code */
	uint32_t line; /* or 0 */
	uint32_t index; /* small and dense */
	uint32_t flags;
	uint32_t reserved;
};

#define KUTAP_STACK_TRUNCATED 0x1 /* it does not reach the start of its thread */
#define KUTAP_STACK_NO_USER 0x2 /* the thread has user code, but that part was not taken */

/* Equal stacks are the same pointer. Valid until the trace is closed. */
struct kutap_stack {
	const struct kutap_frame *const *frames; /* innermost first, so the kernel's come first */
	size_t frame_count;
	uint32_t index; /* small and dense */
	uint32_t flags;
};

enum kutap_stack_kind {
	KUTAP_STACK_WAIT, /* of a thread, throughout a time on no CPU */
	KUTAP_STACK_WAKER, /* of the thread that ended such a wait, as it did so */
	KUTAP_STACK_SAMPLE, /* of a running thread */
};

struct kutap_stack_sample {
	const struct kutap_stack *stack;
	const struct kutap_thread *thread; /* whose stack it is */
	const struct kutap_thread *woken; /* by a WAKER; otherwise NULL */
	/*
	 * A WAIT lasts from when the thread left its CPU until it got one again, or the trace ended. A
	 * WAKER has the wait until its wakeup. A SAMPLE is taken at its start, and stands for a period.
	 */
	int64_t start_ns;
	int64_t dur_ns;
	uint32_t kind; /* enum kutap_stack_kind */
	uint32_t cpu; /* that it was taken on, or KUTAP_NO_CPU */
};

/*
 * A WAIT is clipped to the selection's window, and like a wait's span is left out by a list of CPUs
 * alone. A WAKER is in the window if its wait ends there, also at the window's very end, and is kept
 * if either thread is selected. A SAMPLE is in the window if its start is.
 */
struct kutap_stack_options {
	size_t size;
	const struct kutap_selection *selection;
	uint64_t kinds; /* a bit for each that is wanted; 0 for all */
};

/* The sample is valid until this returns. A nonzero result ends the visit, which returns it. */
typedef int kutap_stack_fn(const struct kutap_stack_sample *sample, void *context);

/* Gives them in no particular order. It costs much less than reading the trace's events. */
KUTAP_API int kutap_stacks_visit(struct kutap_trace *trace,
				 const struct kutap_stack_options *options,
				 kutap_stack_fn *on_stack, void *context,
				 struct kutap_error *error);

/*
 * Sets counts[kind] for the first kind_count kinds. It makes no stack, so it works on a trace with
 * too many to visit. With NULL for the selection, it finds any damage to them.
 */
KUTAP_API int kutap_stacks_count(struct kutap_trace *trace, const struct kutap_selection *selection,
				 uint64_t *counts, size_t kind_count, struct kutap_error *error);

#define KUTAP_STACKS_KERNEL_ONLY 0x1 /* the recorder could not take the stacks of user code */

/*
 * How stacks were taken, and how many are missing. Members are zero where the file does not say.
 * The counts are the whole recording's, also in a snapshot or a trimmed copy. Owned by the trace.
 */
struct kutap_stack_info {
	uint64_t flags;
	int64_t min_wait_ns; /* a shorter wait has no stack */
	int64_t sample_period_ns; /* 0 if running threads were not sampled */
	uint64_t skipped; /* to keep within the budget */
	int64_t skipped_wait_ns; /* how long the waits among those lasted, in all */
	uint64_t overwritten; /* before the recorder had read them */
	uint64_t not_unwound; /* stored without their user code's callers */
};

/* NULL if the trace was recorded without stacks. */
KUTAP_API const struct kutap_stack_info *kutap_trace_stack_info(const struct kutap_trace *trace);

/* "wait", "waker" or "sample"; NULL past the last. */
KUTAP_API const char *kutap_stack_kind_name(uint32_t kind);

#endif
