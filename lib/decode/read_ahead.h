/* SPDX-License-Identifier: MIT */
/*
 * Runs a merge in a worker thread, which loads, decodes and orders events while the reader deals
 * with earlier ones.
 *
 * The reader sees exactly what it would without the worker, even if it stops early. So the worker
 * changes nothing that a reader can see in the trace: it queues each thread and each piece of
 * damage that it finds as a note among the events, which takes effect when the reader gets there.
 * Past the end of a window, what is read depends on the reader, so there the worker gives the merge
 * back.
 */
#ifndef KT_READ_AHEAD_H
#define KT_READ_AHEAD_H

#include "decode/merge.h"

/* Added to the type of an event from a tracepoint stream. Greater types are notes. */
#define KT_AHEAD_TRACEPOINT 0x100
#define KT_AHEAD_FIRST_NOTE 0x200

struct kt_read_ahead;

/* NULL if the feed cannot be read that way, or there is no memory or thread for it. */
struct kt_read_ahead *kt_read_ahead_start(struct kt_merge *merge);
/* Stops the worker. If it had not ended, the merge can only be closed. Accepts NULL. */
void kt_read_ahead_free(struct kt_read_ahead *ahead);

/*
 * Returns 1 with the next events, which last until the next call; 0 once the worker has given the
 * merge back; or the error that it met.
 */
int kt_read_ahead_next(struct kt_read_ahead *ahead, struct kutap_event **events,
		       struct kutap_event **end, struct kutap_error *error);

/* For each of those events in turn. It starts to move later ones from the worker's core. */
static inline void kt_read_ahead_prefetch(const struct kutap_event *event,
					  const struct kutap_event *end, bool with_data)
{
	const size_t events_ahead = 64, data_ahead = 40;

	/* A batch has more room after its events than this. */
	__builtin_prefetch((const char *)(event + events_ahead));
	__builtin_prefetch((const char *)(event + events_ahead) + 64);
	if (with_data && event + data_ahead < end)
		__builtin_prefetch(event[data_ahead].data ?: event);
}

int kt_read_ahead_take_note(struct kt_merge *merge, const struct kutap_event *note,
			    struct kutap_error *error);

#endif
