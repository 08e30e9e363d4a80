/* SPDX-License-Identifier: MIT */
/*
 * Works out a struct kt_wait for each sleep. The cursor feeds this itself, since the evidence may
 * lie in events that its window or its selection hides.
 */
#ifndef KT_SLEEPS_H
#define KT_SLEEPS_H

#include "model/cursor.h"
#include "model/resources.h"

struct kt_sleep_options {
	struct kt_resources *resources;
	int64_t min_named_ns;
	kt_wait_fn *on_wait; /* or NULL */
	void *context;
};

/* NULL when memory runs out. Later failures, and on_wait's result, go to the cursor. */
struct kt_sleeps *kt_sleeps_new(struct kutap_cursor *cursor,
				const struct kt_sleep_options *options);
void kt_sleeps_free(struct kt_sleeps *sleeps);

/* Takes the events from KUTAP_EVENT_SOCKET on, and the ends of reclaim. */
void kt_sleeps_take_event(struct kt_sleeps *sleeps, const struct kt_cpu *cpu,
			  const struct kutap_event *event);
void kt_sleeps_end_call(struct kt_sleeps *sleeps, const struct kutap_thread *thread);
void kt_sleeps_begin(struct kt_sleeps *sleeps, const struct kutap_thread *thread, int64_t time_ns);
/* Names any wait, and has the cursor emit its span. */
void kt_sleeps_emit(struct kt_sleeps *sleeps, struct kutap_span *span, int64_t start_ns,
		    int64_t end_ns);
/* Gives the sleeps whose calls have not ended. */
void kt_sleeps_finish(struct kt_sleeps *sleeps);

/* That of the span being emitted. */
const struct kt_wait *kt_sleeps_current(const struct kt_sleeps *sleeps);

#endif
