/* SPDX-License-Identifier: MIT */
/* Numbers as people read them. Results last until the end of the enclosing block. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include <kutap/trace.h>

#include "base/count.h"
#include "message.h"

#define TEXT_BYTES 64
#define LINE_BYTES 1024

#define BYTES_TEXT(bytes) format_bytes(bytes, (char[TEXT_BYTES]){ 0 })
#define WALL_CLOCK_TEXT(trace, ns) format_wall_clock(trace, ns, (char[TEXT_BYTES]){ 0 })

/* "812 bytes", "1.5 MiB" */
char *format_bytes(uint64_t bytes, char text[TEXT_BYTES]);
/* "2025-03-01T14:03:07.113000000+01:00", in the recording machine's time zone. */
char *format_wall_clock(const struct kutap_trace *trace, int64_t time_ns, char text[TEXT_BYTES]);

/* Adds to the end of a string, as far as there is room. */
PRINTF_LIKE(2) void append_text(char line[LINE_BYTES], const char *format, ...);

#endif
