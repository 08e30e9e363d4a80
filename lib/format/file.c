// SPDX-License-Identifier: MIT
#include "format/file.h"

/* Every recorded byte is hashed, and unrolled that takes half the instructions. */
#ifndef __clang__
#pragma GCC optimize("O3")
#endif
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/bytes.h"
#include "uapi/kutap.h"

#define CHECKED_HEADER_BYTES (KT_CHUNK_HEADER_BYTES - 4)

/* Entries go to the file as the module wrote them. */
_Static_assert(__BYTE_ORDER == __LITTLE_ENDIAN, "kutap needs a little-endian machine");
_Static_assert(sizeof(struct kutap_block) == KUTAP_BLOCK_BYTES, "a block's size is fixed");
_Static_assert(sizeof(struct kutap_thread_payload) == 8 * KUTAP_RECORD_MAX_PAYLOAD, "likewise");

uint64_t kt_checksum(const void *data, size_t bytes)
{
	return XXH3_64bits(data, bytes);
}

void kt_chunk_pack(const struct kt_chunk *chunk, uint8_t bytes[KT_CHUNK_HEADER_BYTES])
{
	uint8_t *out = mempcpy(bytes, KT_CHUNK_MAGIC, KT_CHUNK_MAGIC_BYTES);

	out = kt_put_uint(out, chunk->type, 2);
	out = kt_put_uint(out, chunk->flags, 1);
	out = kt_put_uint(out, chunk->codec, 1);
	out = kt_put_uint(out, chunk->stored_bytes, 4);
	out = kt_put_uint(out, chunk->raw_bytes, 4);
	out = kt_put_uint(out, chunk->cpu, 4);
	out = kt_put_uint(out, chunk->serial, 4);
	out = kt_put_uint(out, chunk->ticks, 8);
	out = kt_put_uint(out, chunk->checksum, 8);
	out = kt_put_uint(out, chunk->stream, 2);
	out = kt_put_uint(out, chunk->clock, 2);
	kt_put_uint(out, kt_checksum(bytes, CHECKED_HEADER_BYTES), 4);
}

bool kt_chunk_unpack(const uint8_t bytes[KT_CHUNK_HEADER_BYTES], struct kt_chunk *chunk)
{
	struct kt_bytes in = { bytes + KT_CHUNK_MAGIC_BYTES,
			       KT_CHUNK_HEADER_BYTES - KT_CHUNK_MAGIC_BYTES };

	if (memcmp(bytes, KT_CHUNK_MAGIC, KT_CHUNK_MAGIC_BYTES) != 0)
		return false;
	chunk->type = kt_take_uint(&in, 2);
	chunk->flags = kt_take_uint(&in, 1);
	chunk->codec = kt_take_uint(&in, 1);
	chunk->stored_bytes = kt_take_uint(&in, 4);
	chunk->raw_bytes = kt_take_uint(&in, 4);
	chunk->cpu = kt_take_uint(&in, 4);
	chunk->serial = kt_take_uint(&in, 4);
	chunk->ticks = kt_take_uint(&in, 8);
	chunk->checksum = kt_take_uint(&in, 8);
	chunk->stream = kt_take_uint(&in, 2);
	chunk->clock = kt_take_uint(&in, 2);
	return kt_take_uint(&in, 4) == (uint32_t)kt_checksum(bytes, CHECKED_HEADER_BYTES);
}

uint8_t *kt_clock_sample_pack(const struct kt_clock_sample *sample, uint8_t *out)
{
	out = kt_put_uint(out, sample->ticks, 8);
	out = kt_put_uint(out, sample->unix_ns, 8);
	return kt_put_uint(out, sample->monotonic_ns, 8);
}

struct kt_clock_sample kt_clock_sample_unpack(struct kt_bytes *in)
{
	struct kt_clock_sample sample;

	sample.ticks = kt_take_uint(in, 8);
	sample.unix_ns = kt_take_uint(in, 8);
	sample.monotonic_ns = kt_take_uint(in, 8);
	return sample;
}

uint8_t *kt_file_header_pack(const struct kt_file_header *header, uint8_t *out)
{
	out = kt_put_uint(out, header->source, 4);
	out = kt_put_uint(out, header->clock_shift, 4);
	out = kt_put_uint(out, header->clock_hz, 8);
	out = kt_clock_sample_pack(&header->start, out);
	out = kt_put_uint(out, header->utc_offset_s, 4);
	return kt_put_uint(out, 0, 4);
}

struct kt_file_header kt_file_header_unpack(struct kt_bytes *in)
{
	struct kt_file_header header;

	header.source = kt_take_uint(in, 4);
	header.clock_shift = kt_take_uint(in, 4);
	header.clock_hz = kt_take_uint(in, 8);
	header.start = kt_clock_sample_unpack(in);
	header.utc_offset_s = kt_take_uint(in, 4);
	kt_take(in, 4);
	return header;
}

uint8_t *kt_index_entry_pack(const struct kt_index_entry *entry, uint8_t *out)
{
	out = kt_put_uint(out, entry->offset, 8);
	out = kt_put_uint(out, entry->ticks, 8);
	out = kt_put_uint(out, entry->cpu, 4);
	out = kt_put_uint(out, entry->type, 2);
	return kt_put_uint(out, entry->stream, 2);
}

struct kt_index_entry kt_index_entry_unpack(struct kt_bytes *in)
{
	struct kt_index_entry entry;

	entry.offset = kt_take_uint(in, 8);
	entry.ticks = kt_take_uint(in, 8);
	entry.cpu = kt_take_uint(in, 4);
	entry.type = kt_take_uint(in, 2);
	entry.stream = kt_take_uint(in, 2);
	return entry;
}
