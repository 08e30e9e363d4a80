/* SPDX-License-Identifier: MIT */
/*
 * Reads JSON of any size a token at a time, in bounded memory. json-c decodes the values. It can
 * only build whole trees, so the nesting around them is followed here.
 */
#ifndef KT_JSON_READER_H
#define KT_JSON_READER_H

#include <stddef.h>
#include <stdint.h>

#include "base/input.h"

#define KT_JSON_MAX_DEPTH 64

enum kt_json_kind {
	KT_JSON_END, /* of the input, which is cut short unless the depth is 0 */
	KT_JSON_OBJECT,
	KT_JSON_OBJECT_END,
	KT_JSON_ARRAY,
	KT_JSON_ARRAY_END,
	KT_JSON_KEY,
	KT_JSON_STRING,
	KT_JSON_NUMBER,
	KT_JSON_LITERAL, /* true, false or null */
};

struct kt_json_token {
	enum kt_json_kind kind;
	unsigned int depth; /* the objects and arrays around it; brackets are outside their own */
	/* Until the next token. Strings end in NUL, and may not be UTF-8. Numbers are as written. */
	const char *text;
	size_t bytes;
	const char *problem; /* after -EBADMSG */
};

struct kt_json_reader;

/* NULL without memory. `error`, which may be NULL, gets all failures but -EBADMSG. */
struct kt_json_reader *kt_json_reader_new(const struct kt_input *input, uint64_t offset,
					  struct kutap_error *error);
void kt_json_reader_free(struct kt_json_reader *reader);

int kt_json_next(struct kt_json_reader *reader, struct kt_json_token *token);
/* Just past the last token, or past the byte that was wrong. */
uint64_t kt_json_offset(const struct kt_json_reader *reader);

/* `path` is a JSON Pointer, such as "/3/names/0". A result other than 0 ends the reading. */
typedef int kt_json_string_fn(const char *path, const char *text, size_t bytes, void *context);

/* Passes over strings whose path is longer than 511 bytes. JSON that is cut short is -EBADMSG. */
int kt_json_each_string(const struct kt_input *input, kt_json_string_fn *take, void *context);

#endif
