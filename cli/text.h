/* SPDX-License-Identifier: MIT */
/* Formats text, and fits it to the terminal. The macros' results last to the end of the block. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include "base/count.h"
#include "base/files.h"
#include "base/json.h"
#include "message.h"
#include "present/times.h"

#define TEXT_BYTES 64
#define LINE_BYTES 1024

#define PHRASE(...) format_phrase((char[LINE_BYTES]){ 0 }, __VA_ARGS__)
#define PERCENT_TEXT(part, whole) format_percent(part, whole, (char[TEXT_BYTES]){ 0 })

PRINTF_LIKE(2) char *format_phrase(char text[LINE_BYTES], const char *format, ...);
/* Adds to the end of a string, as far as there is room. */
PRINTF_LIKE(2) void append_text(char line[LINE_BYTES], const char *format, ...);
/* "12%", "3.4%", "<0.1%" */
char *format_percent(double part, double whole, char text[TEXT_BYTES]);

/* The width of the terminal that standard output is, up to `most`; or `most` if it is none. */
int page_columns(int most);
/* Prints a line. If the terminal is too narrow, it wraps, with that indent. */
PRINTF_LIKE(2) void print_line(int indent, const char *format, ...);

/* For prose, which these two wrap. */
#define PROSE_COLUMNS page_columns(100)
/* Starts at *column, which it updates. Further lines begin at `indent`. */
void print_words(const char *text, int *column, int indent);
void print_paragraph(const char *text, int indent);

/* Counts characters, not bytes. */
int count_columns(const char *text, size_t bytes);
int text_columns(const char *text);
void print_left(const char *text, int columns);
/* With at least one space before it. */
void print_right(const char *text, int columns);

/* For lists with commas, such as that of the hooks. */
bool is_listed(const char *list, const char *name);
void add_json_list(struct json *json, const char *key, const char *list);

#endif
