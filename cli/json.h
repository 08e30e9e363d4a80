/* SPDX-License-Identifier: MIT */
/*
 * Writes JSON to standard output, fast enough for millions of lines: each outermost value is one
 * line. Start from a zeroed struct. Keys must need no escaping, and are NULL inside an array and
 * for the outermost value.
 */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct json {
	size_t used;
	unsigned int depth;
	bool after_value;
	char buffer[4096];
};

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

void json_null(struct json *json, const char *key);
void json_bool(struct json *json, const char *key, bool value);
void json_int(struct json *json, const char *key, int64_t value);
void json_uint(struct json *json, const char *key, uint64_t value);
/* Infinities and NaN become null. */
void json_double(struct json *json, const char *key, double value);

/* NULL becomes null. Bytes that are not UTF-8 read as \xNN, as in the library's strings. */
void json_string(struct json *json, const char *key, const char *text);
void json_text(struct json *json, const char *key, const char *text, size_t bytes);

/* As strings, "123" and "0x7b": most readers round numbers above 2^53. */
void json_id(struct json *json, const char *key, uint64_t id);
void json_hex(struct json *json, const char *key, uint64_t address);

#endif
