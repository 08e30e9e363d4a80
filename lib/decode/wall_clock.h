/* SPDX-License-Identifier: MIT */
/*
 * The recording machine's wall clock is its monotonic clock plus an offset. Time services slew
 * both alike, so the offset changes only at a step: when the clock is set, or after a suspend.
 */
#ifndef KT_WALL_CLOCK_H
#define KT_WALL_CLOCK_H

#include <kutap/trace.h>

#include "format/file.h"

struct kt_clock_step {
	struct kutap_clock_step public;
	int64_t total_ns; /* of this step and those before it */
};

struct kt_wall_clock {
	struct kt_clock_step *steps; /* those within the trace, in order of time */
	size_t count;
	size_t capacity;
	uint32_t facts_read;
	int64_t start_offset_ns;
};

/* Reads the steps' facts that are new since the last call, and notes each as a problem. */
int kt_wall_clock_update(struct kutap_trace *trace, struct kutap_error *error);

/* For a file without such facts: whether two samples show a step, and adding a fact that it did. */
bool kt_clock_samples_show_step(const struct kt_clock_sample *before,
				const struct kt_clock_sample *after);
int kt_wall_clock_add_fact(struct kutap_trace *trace, uint32_t scope,
			   const struct kt_clock_sample *before,
			   const struct kt_clock_sample *after, struct kutap_error *error);

#endif
