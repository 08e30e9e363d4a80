/* SPDX-License-Identifier: MIT */
/* Compression of chunk payloads. */
#ifndef KT_CODEC_H
#define KT_CODEC_H

#include <zstd.h>

#include "format/file.h"

/* Start with it zeroed; it allocates at first use. */
struct kt_codec_state {
	ZSTD_CCtx *compressor;
	ZSTD_DCtx *decompressor;
	uint8_t *planes;
};

/* Returns the stored size, 0 if that would be no less than `bytes`, or -ENOMEM. */
int kt_compress(struct kt_codec_state *state, enum kt_codec codec, void *out, const void *in,
		size_t bytes);

/* Fills exactly raw_bytes, or returns -EBADMSG or -ENOMEM. */
int kt_decompress(struct kt_codec_state *state, enum kt_codec codec, void *out, size_t raw_bytes,
		  const void *in, size_t stored_bytes);

void kt_codec_free(struct kt_codec_state *state);

#endif
