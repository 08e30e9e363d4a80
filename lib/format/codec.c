// SPDX-License-Identifier: MIT
#include "format/codec.h"

#include <errno.h>
#include <stdlib.h>
#include <zstd_errors.h>

#include "uapi/kutap.h"

#define ZSTD_LEVEL 1
#define STAMP_BITS (KUTAP_STAMP_MASK << KUTAP_STAMP_SHIFT)

/* Stamps are the only noise in an entry. As differences, in planes of their own, they pack well. */
static void split_planes(uint8_t *planes, const uint64_t *words, size_t count)
{
	uint64_t previous = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t word = words[i] - previous;

		previous = words[i] & STAMP_BITS;
		for (int byte = 0; byte < 8; byte++)
			planes[byte * count + i] = word >> 8 * byte;
	}
}

static void join_planes(uint64_t *words, const uint8_t *planes, size_t count)
{
	uint64_t previous = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t word = 0;

#pragma GCC unroll 8
		for (int byte = 0; byte < 8; byte++)
			word |= (uint64_t)planes[byte * count + i] << 8 * byte;
		words[i] = word + previous;
		previous = words[i] & STAMP_BITS;
	}
}

static bool have_planes(struct kt_codec_state *state)
{
	if (!state->planes)
		state->planes = malloc(KT_MAX_STREAM_CHUNK_BYTES);
	return state->planes;
}

int kt_compress(struct kt_codec_state *state, enum kt_codec codec, void *out, const void *in,
		size_t bytes)
{
	size_t stored;

	if (!bytes)
		return 0;
	if (!state->compressor)
		state->compressor = ZSTD_createCCtx();
	if (!state->compressor || !have_planes(state))
		return -ENOMEM;
	if (codec == KT_CODEC_ZSTD_WORDS) {
		split_planes(state->planes, in, bytes / 8);
		in = state->planes;
	}
	stored = ZSTD_compressCCtx(state->compressor, out, bytes - 1, in, bytes, ZSTD_LEVEL);
	if (ZSTD_getErrorCode(stored) == ZSTD_error_memory_allocation)
		return -ENOMEM;
	return ZSTD_isError(stored) ? 0 : (int)stored;
}

int kt_decompress(struct kt_codec_state *state, enum kt_codec codec, void *out, size_t raw_bytes,
		  const void *in, size_t stored_bytes)
{
	bool words = codec == KT_CODEC_ZSTD_WORDS;

	if (words ? raw_bytes % 8 || raw_bytes > KT_MAX_STREAM_CHUNK_BYTES : codec != KT_CODEC_ZSTD)
		return -EBADMSG;
	if (!state->decompressor)
		state->decompressor = ZSTD_createDCtx();
	if (!state->decompressor || !have_planes(state))
		return -ENOMEM;
	if (ZSTD_decompressDCtx(state->decompressor, words ? state->planes : out, raw_bytes, in,
				stored_bytes) != raw_bytes)
		return -EBADMSG;
	if (words)
		join_planes(out, state->planes, raw_bytes / 8);
	return 0;
}

void kt_codec_free(struct kt_codec_state *state)
{
	ZSTD_freeCCtx(state->compressor);
	ZSTD_freeDCtx(state->decompressor);
	free(state->planes);
}
