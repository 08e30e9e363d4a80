/* SPDX-License-Identifier: MIT */
/*
 * Gives a window's events, internal ones included, as if they were a recording of their own:
 *
 * - Each selected CPU begins with a STATE or a GAP, 1 ns before the window, unless it is
 *   unrecorded then. Its open scheduler call and RPC follow at the same time.
 * - While a CPU is lost or unrecorded it has only LOST events and those of other streams.
 * - What ends a CPU's last span comes 1 ns after the window, for the sake of that span's result.
 */
#ifndef KT_WINDOW_H
#define KT_WINDOW_H

#include "model/pass.h"

/* `cpu` is as the event leaves it. A nonzero result ends the visit, which returns it. */
typedef int kt_window_event_fn(const struct kutap_event *event, const struct kt_cpu *cpu,
			       void *context);

/* Only the window and the CPUs of the selection count. */
int kt_window_visit(struct kutap_trace *trace, const struct kt_selection *selection,
		    kt_window_event_fn *take, void *context, struct kutap_error *error);

/* The first time after the window. One that ends with the trace includes its last instant. */
static inline int64_t kt_window_limit_ns(const struct kt_selection *selection)
{
	return selection->to_ns + (selection->to_ns == selection->trace->info.duration_ns);
}

/* The ENTER event of the call that is open at that level. */
struct kutap_event kt_cpu_call(const struct kt_cpu *cpu, enum kt_level level);
/* A STATE event that says what the CPU is in. It points to `frames`. */
struct kutap_event kt_cpu_state(const struct kt_cpu *cpu, int64_t time_ns,
				struct kutap_frames *frames);

#endif
