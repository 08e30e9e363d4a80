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

/* A varint has seven bits in each byte, low ones first. The eighth says that more follow. */
#define KT_VARINT_BYTES 10

static inline uint64_t kt_take_varint(struct kt_bytes *in)
{
	uint64_t value = 0;

	for (int shift = 0; shift < 64; shift += 7) {
		uint64_t byte = kt_take_uint(in, 1);

		value |= (byte & 0x7f) << shift;
		if (byte < 0x80)
			return in->overrun ? 0 : value;
	}
	kt_take(in, SIZE_MAX);
	return 0;
}

static inline uint8_t *kt_put_varint(uint8_t *out, uint64_t value)
{
	for (; value > 0x7f; value >>= 7)
		*out++ = value | 0x80;
	*out++ = value;
	return out;
}

/* Moves a difference's sign to its lowest bit, so that a small one makes a short varint. */
static inline uint64_t kt_zigzag(uint64_t difference)
{
	return difference << 1 ^ -(difference >> 63);
}

static inline uint64_t kt_unzigzag(uint64_t value)
{
	return value >> 1 ^ -(value & 1);
}

#endif
