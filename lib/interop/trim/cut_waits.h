/* SPDX-License-Identifier: MIT */
/*
 * The waits that cross the edges of a window. A wait's reason comes from the switch that began it
 * and the wakeup that ended it, so a copy of the window needs those few events from outside it.
 * They are moved to within nanoseconds of the edge, in order. Readers clip spans to the trace and
 * list no event outside it, so the events show only in the waits.
 */
#ifndef KT_CUT_WAITS_H
#define KT_CUT_WAITS_H

#include "interop/window.h"

struct kt_cut_waits;

/* Reads the whole trace. The selection must outlast the result. `put` is for the next two. */
int kt_cut_waits_find(struct kutap_trace *trace, const struct kt_selection *selection,
		      kutap_event_fn *put, void *context, struct kt_cut_waits **cut,
		      struct kutap_error *error);
void kt_cut_waits_free(struct kt_cut_waits *cut);

/* Gives the events to put before those of kt_window_visit(). Each selected CPU has at least one. */
int kt_cut_waits_put_before(const struct kt_cut_waits *cut);
int kt_cut_waits_put_after(const struct kt_cut_waits *cut);

/* Whether what the recorder's list of threads says of this one holds in the window. */
bool kt_cut_waits_is_listed(const struct kt_cut_waits *cut, const struct kutap_thread *thread);

/* Events that were counted as lost after the window, with no gap to say when they were. */
uint64_t kt_cut_waits_later_losses(const struct kt_cut_waits *cut);

#endif
