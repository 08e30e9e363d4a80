/* SPDX-License-Identifier: MIT */
/* Numbers as people read them. Results last until the end of the enclosing block. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include "base/count.h"
#include "message.h"
#include "present/times.h"

#define TEXT_BYTES 64
#define LINE_BYTES 1024

#define BYTES_TEXT(bytes) format_bytes(bytes, (char[TEXT_BYTES]){ 0 })

/* "812 bytes", "1.5 MiB" */
char *format_bytes(uint64_t bytes, char text[TEXT_BYTES]);

/* Adds to the end of a string, as far as there is room. */
PRINTF_LIKE(2) void append_text(char line[LINE_BYTES], const char *format, ...);

#endif
