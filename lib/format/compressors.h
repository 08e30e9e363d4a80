/* SPDX-License-Identifier: MIT */
/* Compresses chunks in other threads, and gives them back in order. One thread adds and takes. */
#ifndef KT_COMPRESSORS_H
#define KT_COMPRESSORS_H

#include "format/codec.h"

struct kt_compressors;

/*
 * Sets a chunk's sizes and checksum, and returns its payload. That is `packed`, which has room for
 * `bytes`, if there is a state and the chunk's codec makes it smaller. Otherwise it is `data`.
 */
const void *kt_chunk_encode(struct kt_codec_state *state, struct kt_chunk *chunk, void *packed,
			    const void *data, size_t bytes);

/* Starts up to that many threads, of about a MiB each. NULL if not even one can start. */
struct kt_compressors *kt_compressors_open(size_t threads);
void kt_compressors_close(struct kt_compressors *compressors);

/* Chunks that have been added and not taken. */
size_t kt_compressors_pending(const struct kt_compressors *compressors);
bool kt_compressors_are_full(const struct kt_compressors *compressors);

/* Copies at most KT_MAX_STREAM_CHUNK_BYTES. They must not be full. */
void kt_compressors_add(struct kt_compressors *compressors, const struct kt_chunk *chunk,
			const void *data, size_t bytes);
/* Waits for the oldest pending chunk. Returns its payload, which lasts until the next add. */
const void *kt_compressors_take(struct kt_compressors *compressors, struct kt_chunk *chunk);

#endif
