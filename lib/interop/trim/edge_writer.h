/* SPDX-License-Identifier: MIT */
/* Stores what the whole trace says of the requests and sleeps at a window's edges. */
#ifndef KT_EDGE_WRITER_H
#define KT_EDGE_WRITER_H

#include "format/writer.h"
#include "interop/trim/redact.h"
#include "model/selection.h"

/* Reads the whole trace, and writes the names of format/edges.h. The redactor may be NULL. */
int kt_edges_write(struct kutap_trace *trace, const struct kt_selection *window,
		   struct kt_redactor *redactor, struct kt_writer *writer,
		   struct kutap_error *error);

#endif
