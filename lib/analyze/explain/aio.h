/* SPDX-License-Identifier: MIT */
/*
 * Counts the requests in flight in each Linux AIO context. A sleep in io_getevents() is a wait for
 * the disk only while there are some: a database's I/O threads spend their idle time in it too.
 */
#ifndef KT_AIO_H
#define KT_AIO_H

#include "analyze/explain/timeline.h"

/* Cheap enough for every span. It also lets through calls that kt_aio_take_call() ignores. */
static inline bool kt_aio_may_be_call(const char *name)
{
	return name[0] == 'i' && name[1] == 'o' && name[2] == '_';
}

void kt_aio_add_call(struct kt_timeline *timeline, struct kt_task *task,
		     const struct kutap_span *span);

bool kt_aio_is_wait(const struct kt_segment *sleep);
/* When a request was first in flight during the sleep; sleep->end_ns if none was. */
int64_t kt_aio_busy_from_ns(struct kt_timeline *timeline, const struct kt_task *task,
			    const struct kt_segment *sleep);

#endif
