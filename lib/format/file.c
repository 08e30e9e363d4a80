// SPDX-License-Identifier: MIT
#include "format/file.h"

/*
 * Every recorded byte is hashed, and unrolled that takes half the instructions. The pragma would
 * also turn strict aliasing back on, which xxHash's loads on arm64 do not obey.
 */
#ifndef __clang__
#pragma GCC optimize("O3", "no-strict-aliasing")
#endif
#define XXH_INLINE_ALL
#include <string.h>
#include <xxhash.h>

#include "uapi/kutap.h"

/* Entries go to the file as the module wrote them, and the structs of file.h as they are. */
_Static_assert(__BYTE_ORDER == __LITTLE_ENDIAN, "kutap needs a little-endian machine");
_Static_assert(sizeof(struct kutap_block) == KUTAP_BLOCK_BYTES, "a block's size is fixed");
_Static_assert(sizeof(struct kutap_thread_payload) == 8 * KUTAP_RECORD_MAX_PAYLOAD, "likewise");
_Static_assert(sizeof(struct kt_chunk) == KT_CHUNK_HEADER_BYTES, "likewise");
_Static_assert(sizeof(struct kt_file_header) == KT_FILE_HEADER_BYTES, "likewise");
_Static_assert(sizeof(struct kt_index_entry) == KT_INDEX_ENTRY_BYTES, "likewise");
_Static_assert(sizeof(struct kt_file_end) == KT_END_BYTES, "likewise");

uint64_t kt_checksum(const void *data, size_t bytes)
{
	return XXH3_64bits(data, bytes);
}

void kt_chunk_pack(const struct kt_chunk *chunk, uint8_t bytes[KT_CHUNK_HEADER_BYTES])
{
	struct kt_chunk sealed = *chunk;

	memcpy(sealed.magic, KT_CHUNK_MAGIC, sizeof(sealed.magic));
	sealed.header_checksum = kt_checksum(&sealed, offsetof(struct kt_chunk, header_checksum));
	memcpy(bytes, &sealed, sizeof(sealed));
}

bool kt_chunk_unpack(const uint8_t bytes[KT_CHUNK_HEADER_BYTES], struct kt_chunk *chunk)
{
	memcpy(chunk, bytes, sizeof(*chunk));
	return !memcmp(chunk->magic, KT_CHUNK_MAGIC, sizeof(chunk->magic)) &&
	       chunk->header_checksum ==
		       (uint32_t)kt_checksum(bytes, offsetof(struct kt_chunk, header_checksum));
}
