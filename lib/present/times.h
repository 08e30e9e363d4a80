/* SPDX-License-Identifier: MIT */
/* Points in time as people read them. The macros' results last to the end of the block. */
#ifndef KT_PRESENT_TIMES_H
#define KT_PRESENT_TIMES_H

#include <kutap/trace.h>

#define KT_TIME_BYTES 64

#define OFFSET_TEXT(ns) kt_format_offset(ns, (char[KT_TIME_BYTES]){ 0 })
#define WALL_CLOCK_TEXT(trace, ns) kt_format_wall_clock(trace, ns, (char[KT_TIME_BYTES]){ 0 })

/* From the trace's start, as --from takes it, rounded down to a microsecond: "1.250113s". */
char *kt_format_offset(int64_t time_ns, char text[KT_TIME_BYTES]);
/* "2025-03-01T14:03:07.113000000+01:00", in the recording machine's time zone. */
char *kt_format_wall_clock(const struct kutap_trace *trace, int64_t time_ns,
			   char text[KT_TIME_BYTES]);

#endif
