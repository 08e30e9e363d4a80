/* SPDX-License-Identifier: MIT */
/* Text from a trace is untrusted bytes. It is escaped ("made plain") here, for every output. */
#ifndef KT_TEXT_H
#define KT_TEXT_H

#include <pthread.h>

#include <kutap/base.h>

#include "base/table.h"

/* Bounds what a hostile file can make a pool of strings allocate. */
#define KT_MAX_TEXT_BYTES (256 << 20)
#define KT_PLAIN_BYTES(raw_bytes) (4 * (raw_bytes) + 1)

/* The length of the UTF-8 character at the start, or 0 if there is no valid one. */
static inline size_t kt_utf8_decode(const uint8_t *text, size_t left, uint32_t *code)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t length = text[0] < 0x80 ? 1 : text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;

	*code = length == 1 ? text[0] : text[0] & (0x7f >> length);
	if ((text[0] & 0xc0) == 0x80 || text[0] >= 0xf8 || length > left)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (text[i] & 0x3f);
	}
	if (*code < least[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return length;
}

/*
 * Copies up to raw_bytes, or to a NUL, writing \xNN for each byte that is not part of a printable
 * UTF-8 character. Returns the length.
 */
size_t kt_text_plain(char *plain, const void *raw, size_t raw_bytes);

/* The reverse, into a field that it pads with NULs and may fill to the last byte. */
void kt_text_raw(char *field, size_t field_bytes, const char *plain);

/* Holds each distinct string once, so that equal strings are the same pointer. */
struct kt_strings {
	struct kt_table table;
	size_t bytes;
	pthread_mutex_t *lock; /* if threads share the pool, or NULL */
	struct kt_strings *parent; /* if set, this is one thread's lock-free cache of that pool */
};

/* Takes the text as it is, up to `length` bytes or a NUL. */
int kt_strings_add_raw(struct kt_strings *strings, const char *text, size_t length,
		       const char **interned, struct kutap_error *error);
/* Makes it plain first. */
int kt_strings_add(struct kt_strings *strings, const void *raw, size_t raw_bytes,
		   const char **interned, struct kutap_error *error);
void kt_strings_free(struct kt_strings *strings);

#endif
