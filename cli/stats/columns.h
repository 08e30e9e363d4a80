/* SPDX-License-Identifier: MIT */
/* Lining text up in columns, and fitting it to the terminal. */
#ifndef CLI_STATS_COLUMNS_H
#define CLI_STATS_COLUMNS_H

#include "../text.h"

#define PERCENT_TEXT(part, whole) format_percent(part, whole, (char[TEXT_BYTES]){ 0 })

/* "12%", "3.4%", "<0.1%" */
char *format_percent(double part, double whole, char text[TEXT_BYTES]);

/* The width of the terminal that standard output is, up to `most`; or `most` if it is none. */
int page_columns(int most);
/* Prints a line. If the terminal is too narrow, it wraps, with that indent. */
PRINTF_LIKE(2) void print_line(int indent, const char *format, ...);

/* Counts characters, not bytes. */
int text_columns(const char *text);
void print_left(const char *text, int columns);
/* With at least one space before it. */
void print_right(const char *text, int columns);

#endif
