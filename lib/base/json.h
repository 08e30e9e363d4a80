/* SPDX-License-Identifier: MIT */
/*
 * The JSON writer, fast enough for millions of lines. Each outermost value is one line, and is
 * flushed to the stream when it ends. Start from a zeroed struct. Keys must need no escaping, and
 * are NULL inside an array and for the outermost value.
 */
#ifndef KT_JSON_H
#define KT_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

struct json {
	FILE *file; /* NULL for standard output */
	bool in_html; /* also escapes <, > and &, so that no string can end a <script> */
	size_t used;
	unsigned int depth;
	bool after_value;
	char buffer[4096];
};

void kt_json_begin_object(struct json *json, const char *key);
void kt_json_end_object(struct json *json);
void kt_json_begin_array(struct json *json, const char *key);
void kt_json_end_array(struct json *json);

void kt_json_null(struct json *json, const char *key);
void kt_json_bool(struct json *json, const char *key, bool value);
void kt_json_int(struct json *json, const char *key, int64_t value);
void kt_json_uint(struct json *json, const char *key, uint64_t value);
/* Infinities and NaN become null. */
void kt_json_double(struct json *json, const char *key, double value);

/* NULL becomes null. Bytes that are not UTF-8 read as \xNN, as in the library's strings. */
void kt_json_string(struct json *json, const char *key, const char *text);
void kt_json_text(struct json *json, const char *key, const char *text, size_t bytes);

/* As strings, "123" and "0x7b": most readers round numbers above 2^53. */
void kt_json_id(struct json *json, const char *key, uint64_t id);
void kt_json_hex(struct json *json, const char *key, uint64_t address);

#endif
