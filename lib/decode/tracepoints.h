/* SPDX-License-Identifier: MIT */
/* Decodes KT_STREAM_TRACEPOINTS into TRACEPOINT events, and the COUNTER events that they imply. */
#ifndef KT_DECODE_TRACEPOINTS_H
#define KT_DECODE_TRACEPOINTS_H

#include "decode/lane.h"

/* As kt_lane_decode(). The table keeps what has been worked out about each format. */
int kt_tracepoints_decode(struct kt_table *formats, struct kt_lane *lane,
			  struct kutap_error *error);
void kt_tracepoints_free(struct kt_table *formats);

/*
 * A record gives only its thread's id. This finds the thread, best from the one that the CPU's
 * entries show running at that time.
 */
int kt_tracepoints_place(struct kutap_trace *trace, const struct kutap_thread *running,
			 struct kutap_event *event, struct kutap_error *error);

/* How many tracks it has without being asked. */
size_t kt_built_in_counter_count(const char *tracepoint);
bool kt_trace_has_tracepoints(const struct kutap_trace *trace);

#endif
