/* SPDX-License-Identifier: MIT */
/* Copies the stacks of a window, and only the frames that they have. */
#ifndef KT_TRIM_STACKS_H
#define KT_TRIM_STACKS_H

#include "base/util.h"
#include "format/writer.h"
#include "interop/trim/redact.h"
#include "model/selection.h"

/* How many ticks pass until the first that reads back as that time. A tick's length is times 2^32. */
static inline uint64_t kt_first_tick_after(uint64_t elapsed_ns, uint64_t ns_per_tick)
{
	return howmany((unsigned __int128)elapsed_ns << 32, ns_per_tick);
}

struct kt_stack_copy {
	struct kutap_trace *trace;
	const struct kt_selection *selection; /* only its window and CPUs count */
	struct kt_redactor *redactor; /* or NULL */
	struct kt_writer *file;
	uint64_t start_ticks; /* of the window, in the new file */
	uint64_t ns_per_tick; /* of the new file, times 2^32 */
};

int kt_stacks_copy(const struct kt_stack_copy *copy, struct kutap_error *error);

#endif
