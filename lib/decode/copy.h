/* SPDX-License-Identifier: MIT */
/* Copies a .kutap file chunk by chunk, so that names can be added at its end. */
#ifndef KT_COPY_H
#define KT_COPY_H

#include "decode/trace.h"
#include "format/writer.h"

typedef int kt_append_fn(struct kt_writer *writer, void *context, struct kutap_error *error);

/*
 * Calls `append` after the last chunk. Ids of objects and locations stay the same. Damaged chunks
 * are left out, and the copy of an incomplete trace is incomplete. -EINVAL for another kind of file.
 */
int kt_trace_copy(struct kutap_trace *trace, int fd, kt_append_fn *append, void *context,
		  struct kutap_error *error);

#endif
