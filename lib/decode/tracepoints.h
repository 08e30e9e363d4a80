/* SPDX-License-Identifier: MIT */
/* Decodes KT_STREAM_TRACEPOINTS into TRACEPOINT events, and the COUNTER events that they imply. */
#ifndef KT_DECODE_TRACEPOINTS_H
#define KT_DECODE_TRACEPOINTS_H

#include "decode/trace.h"
#include "format/tracepoint_format.h"

struct kt_decoder;

/* As kt_decoder_run(). The table keeps what has been worked out about each format. */
int kt_tracepoints_decode(struct kt_table *formats, struct kt_decoder *decoder,
			  struct kutap_error *error);
void kt_tracepoints_free(struct kt_table *formats);

/*
 * A record gives only its thread's id. This finds the thread, best from the one that the CPU's
 * entries show running at that time.
 */
int kt_tracepoints_place(struct kt_thread_cache *cache, const struct kutap_thread *running,
			 struct kutap_event *event, struct kutap_error *error);

bool kt_trace_has_tracepoints(const struct kutap_trace *trace);

#endif
