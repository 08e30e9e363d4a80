// SPDX-License-Identifier: MIT
#include "base/json.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"

static void flush(struct json *json)
{
	fwrite_unlocked(json->buffer, 1, json->used, json->file ?: stdout);
	json->used = 0;
}

/* Only for fragments that are far smaller than the buffer. */
static inline void put(struct json *json, const char *text, size_t bytes)
{
	if (json->used + bytes > sizeof(json->buffer))
		flush(json);
	memcpy(json->buffer + json->used, text, bytes);
	json->used += bytes;
}

static void put_digits(struct json *json, uint64_t value)
{
	char digits[20], *end = digits + sizeof(digits), *first = end;

	do
		*--first = '0' + value % 10;
	while (value /= 10);
	put(json, first, end - first);
}

static void begin_value(struct json *json, const char *key)
{
	if (json->after_value)
		put(json, ",", 1);
	json->after_value = true;
	if (key) {
		put(json, "\"", 1);
		put(json, key, strlen(key));
		put(json, "\":", 2);
	}
}

static void begin_group(struct json *json, const char *key, char bracket)
{
	begin_value(json, key);
	put(json, &bracket, 1);
	json->after_value = false;
	json->depth++;
}

static void end_group(struct json *json, char bracket)
{
	put(json, &bracket, 1);
	json->after_value = --json->depth;
	if (!json->depth) {
		put(json, "\n", 1);
		flush(json);
	}
}

void kt_json_begin_object(struct json *json, const char *key)
{
	begin_group(json, key, '{');
}

void kt_json_end_object(struct json *json)
{
	end_group(json, '}');
}

void kt_json_begin_array(struct json *json, const char *key)
{
	begin_group(json, key, '[');
}

void kt_json_end_array(struct json *json)
{
	end_group(json, ']');
}

static void put_literal(struct json *json, const char *key, const char *literal)
{
	begin_value(json, key);
	put(json, literal, strlen(literal));
}

void kt_json_null(struct json *json, const char *key)
{
	put_literal(json, key, "null");
}

void kt_json_bool(struct json *json, const char *key, bool value)
{
	put_literal(json, key, value ? "true" : "false");
}

void kt_json_int(struct json *json, const char *key, int64_t value)
{
	begin_value(json, key);
	if (value < 0)
		put(json, "-", 1);
	put_digits(json, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void kt_json_uint(struct json *json, const char *key, uint64_t value)
{
	begin_value(json, key);
	put_digits(json, value);
}

void kt_json_double(struct json *json, const char *key, double value)
{
	char text[32];

	snprintf(text, sizeof(text), "%.15g", value);
	put_literal(json, key, isfinite(value) ? text : "null");
}

/* Writes what starts with a byte other than plain ASCII, and returns how many bytes that took. */
static size_t put_special(struct json *json, const char *text, size_t left)
{
	unsigned char first = text[0];
	uint32_t code;
	size_t bytes = kt_utf8_decode((const uint8_t *)text, left, &code);
	char escape[8];

	if (bytes > 1) {
		put(json, text, bytes);
		return bytes;
	}
	if (first == '"' || first == '\\')
		bytes = snprintf(escape, sizeof(escape), "\\%c", first);
	else
		bytes = snprintf(escape, sizeof(escape), first < 0x80 ? "\\u%04x" : "\\\\x%02x",
				 first);
	put(json, escape, bytes);
	return 1;
}

void kt_json_text(struct json *json, const char *key, const char *text, size_t bytes)
{
	begin_value(json, key);
	put(json, "\"", 1);
	for (size_t i = 0; i < bytes;) {
		unsigned char byte = text[i];

		if (byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\' &&
		    !(json->in_html && strchr("<>&", byte)))
			put(json, text + i++, 1);
		else
			i += put_special(json, text + i, bytes - i);
	}
	put(json, "\"", 1);
}

void kt_json_string(struct json *json, const char *key, const char *text)
{
	if (text)
		kt_json_text(json, key, text, strlen(text));
	else
		kt_json_null(json, key);
}

void kt_json_id(struct json *json, const char *key, uint64_t id)
{
	begin_value(json, key);
	put(json, "\"", 1);
	put_digits(json, id);
	put(json, "\"", 1);
}

void kt_json_hex(struct json *json, const char *key, uint64_t address)
{
	char text[24];

	snprintf(text, sizeof(text), "\"0x%" PRIx64 "\"", address);
	put_literal(json, key, text);
}
