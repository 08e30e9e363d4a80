// SPDX-License-Identifier: MIT
#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* Controls, line separators, marks that reorder the text around them, and what XML forbids. */
static bool is_printable(uint32_t code)
{
	return !(code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
		 code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
		 (code >= 0x2066 && code <= 0x2069) || (code >= 0xfdd0 && code <= 0xfdef) ||
		 (code & 0xfffe) == 0xfffe);
}

size_t kt_text_plain(char *plain, const void *raw, size_t raw_bytes)
{
	const uint8_t *in = raw;
	size_t left = strnlen(raw, raw_bytes);
	char *out = plain;

	while (left) {
		uint32_t code;
		size_t length = kt_utf8_decode(in, left, &code);

		if (length && is_printable(code)) {
			out = mempcpy(out, in, length);
		} else {
			out += sprintf(out, "\\x%02x", *in);
			length = 1;
		}
		in += length;
		left -= length;
	}
	*out = '\0';
	return out - plain;
}

/* The byte that an escape at the start stands for, or 0 if kt_text_plain() would not write it. */
static uint8_t escaped_byte(const char *text)
{
	unsigned long byte;

	if (text[0] != '\\' || text[1] != 'x' || !isxdigit((uint8_t)text[2]) ||
	    !isxdigit((uint8_t)text[3]))
		return 0;
	byte = strtoul((char[]){ text[2], text[3], '\0' }, NULL, 16);
	return byte < 0x20 || byte >= 0x7f ? byte : 0;
}

void kt_text_raw(char *field, size_t field_bytes, const char *plain)
{
	memset(field, 0, field_bytes);
	for (size_t i = 0; plain && *plain && i < field_bytes; i++) {
		uint8_t byte = escaped_byte(plain);

		field[i] = byte ? (char)byte : *plain;
		plain += byte ? 4 : 1;
	}
}

struct text_key {
	const char *text;
	size_t length;
};

static bool text_matches(const void *item, const void *key)
{
	const struct text_key *wanted = key;

	return !strncmp(item, wanted->text, wanted->length) &&
	       !((const char *)item)[wanted->length];
}

static int intern(struct kt_strings *strings, const char *text, size_t length,
		  const char **interned, struct kutap_error *error)
{
	struct text_key key = { text, strnlen(text, length) };
	uint64_t hash = kt_hash(text, key.length, 0);
	char *copy;

	*interned = kt_table_find(&strings->table, hash, text_matches, &key);
	if (*interned)
		return 0;
	if (strings->parent) {
		int err = kt_strings_add_raw(strings->parent, text, length, interned, error);

		if (!err && !kt_table_add(&strings->table, hash, (void *)*interned))
			return kt_no_memory(error);
		return err;
	}
	if (strings->bytes + key.length > KT_MAX_TEXT_BYTES)
		return kt_fail(error, -E2BIG,
			       "the trace holds more than %d MiB of names, the limit",
			       KT_MAX_TEXT_BYTES >> 20);
	copy = strndup(text, key.length);
	if (!copy || !kt_table_add(&strings->table, hash, copy)) {
		free(copy);
		return kt_no_memory(error);
	}
	strings->bytes += key.length + 1;
	*interned = copy;
	return 0;
}

int kt_strings_add_raw(struct kt_strings *strings, const char *text, size_t length,
		       const char **interned, struct kutap_error *error)
{
	int err;

	if (strings->lock)
		pthread_mutex_lock(strings->lock);
	err = intern(strings, text, length, interned, error);
	if (strings->lock)
		pthread_mutex_unlock(strings->lock);
	return err;
}

int kt_strings_add(struct kt_strings *strings, const void *raw, size_t raw_bytes,
		   const char **interned, struct kutap_error *error)
{
	size_t length = strnlen(raw, raw_bytes);
	char short_text[256];
	char *plain = short_text;
	int err;

	if (KT_PLAIN_BYTES(length) > sizeof(short_text))
		plain = malloc(KT_PLAIN_BYTES(length));
	if (!plain)
		return kt_no_memory(error);
	err = kt_strings_add_raw(strings, plain, kt_text_plain(plain, raw, length), interned,
				 error);
	if (plain != short_text)
		free(plain);
	return err;
}

void kt_strings_free(struct kt_strings *strings)
{
	kt_table_free(&strings->table, strings->parent ? NULL : free);
}
