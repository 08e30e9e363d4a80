/* SPDX-License-Identifier: MIT */
/* Little-endian numbers, read through a bounds-checked cursor. */
#ifndef KT_BYTES_H
#define KT_BYTES_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Reading past the end gives zeros and sets `overrun`, so a caller checks once, afterwards. */
struct kt_bytes {
	const uint8_t *next;
	size_t left;
	bool overrun;
};

static inline const void *kt_take(struct kt_bytes *in, size_t bytes)
{
	const uint8_t *taken = in->next;

	if (bytes > in->left) {
		in->left = 0;
		in->overrun = true;
		return NULL;
	}
	in->next += bytes;
	in->left -= bytes;
	return taken;
}

/* Leaves `to` as it is if there are too few bytes. */
static inline bool kt_take_copy(struct kt_bytes *in, void *to, size_t bytes)
{
	const void *taken = kt_take(in, bytes);

	if (taken)
		memcpy(to, taken, bytes);
	return taken;
}

static inline uint64_t kt_take_uint(struct kt_bytes *in, size_t bytes)
{
	uint64_t value = 0;

	kt_take_copy(in, &value, bytes);
	return le64toh(value);
}

static inline uint8_t *kt_put_uint(uint8_t *out, uint64_t value, size_t bytes)
{
	value = htole64(value);
	memcpy(out, &value, bytes);
	return out + bytes;
}

#endif
