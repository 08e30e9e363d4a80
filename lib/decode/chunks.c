// SPDX-License-Identifier: MIT
#include "decode/chunks.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/util.h"

#define SEARCH_BYTES 4096

void kt_chunks_free(struct kt_chunks *chunks)
{
	kt_codec_free(&chunks->codec);
	free(chunks->stored);
}

void kt_chunks_damaged(const struct kt_chunks *chunks, uint64_t offset, const char *format, ...)
{
	char text[KT_PROBLEM_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (chunks->findings)
		chunks->findings->on_damage(chunks->findings, offset, text);
	else
		kt_trace_damaged(chunks->trace, "%s", text);
}

static bool header_fits(const struct kt_input *input, uint64_t offset)
{
	return offset <= input->bytes && input->bytes - offset >= KT_CHUNK_HEADER_BYTES;
}

int kt_chunks_at(const struct kt_chunks *chunks, uint64_t offset, struct kt_ref *ref,
		 struct kutap_error *error)
{
	const struct kt_input *input = &chunks->trace->input;
	uint8_t bytes[KT_CHUNK_HEADER_BYTES];
	int err;

	*ref = (struct kt_ref){ .offset = offset };
	if (!header_fits(input, offset))
		return 0;
	err = kt_input_read(input, offset, bytes, sizeof(bytes), error);
	return err ?: kt_chunk_unpack(bytes, &ref->chunk);
}

/* Returns 1 with the first sound header after that offset, or 0. */
static int search(const struct kt_chunks *chunks, uint64_t offset, struct kt_ref *ref,
		  struct kutap_error *error)
{
	const struct kt_input *input = &chunks->trace->input;
	uint8_t window[SEARCH_BYTES + KT_CHUNK_HEADER_BYTES];

	for (offset++; header_fits(input, offset); offset += SEARCH_BYTES) {
		size_t bytes = MIN(sizeof(window), input->bytes - offset);
		int err = kt_input_read(input, offset, window, bytes, error);

		if (err)
			return err;
		for (size_t i = 0; i + KT_CHUNK_HEADER_BYTES <= bytes; i++) {
			if (window[i] == (uint8_t)KT_CHUNK_MAGIC[0] &&
			    kt_chunk_unpack(window + i, &ref->chunk)) {
				ref->offset = offset + i;
				return 1;
			}
		}
	}
	return 0;
}

int kt_chunks_next(struct kt_chunks *chunks, struct kt_ref *ref, struct kutap_error *error)
{
	struct kutap_trace *trace = chunks->trace;
	int found = kt_chunks_at(chunks, chunks->offset, ref, error);

	if (!found && header_fits(&trace->input, chunks->offset)) {
		found = search(chunks, chunks->offset, ref, error);
		if (found < 0)
			return found;
		chunks->damage_offset = chunks->offset;
		kt_chunks_damaged(chunks, chunks->offset,
				  "damaged chunk at offset %" PRIu64 ": skipped %" PRIu64 " bytes",
				  chunks->offset,
				  (found ? ref->offset : trace->input.bytes) - chunks->offset);
	}
	if (found > 0)
		chunks->offset = ref->offset + KT_CHUNK_HEADER_BYTES + ref->chunk.stored_bytes;
	else if (!found)
		chunks->offset = trace->input.bytes;
	return found;
}

static int load_cut(struct kt_chunks *chunks, const struct kt_ref *ref, void *buffer,
		    struct kutap_error *error)
{
	const struct kt_input *input = &chunks->trace->input;
	uint64_t start = ref->offset + KT_CHUNK_HEADER_BYTES;
	size_t bytes = (input->bytes - start) & ~UINT64_C(7);

	if (ref->chunk.type != KT_CHUNK_STREAM || ref->chunk.stream != KT_STREAM_ENTRIES ||
	    ref->chunk.codec != KT_CODEC_NONE)
		return 0;
	return kt_input_read(input, start, buffer, bytes, error) ?: (int)bytes;
}

static int load(struct kt_chunks *chunks, const struct kt_ref *ref, void *buffer, size_t capacity,
		struct kutap_error *error)
{
	const struct kt_input *input = &chunks->trace->input;
	const struct kt_chunk *chunk = &ref->chunk;
	uint64_t start = ref->offset + KT_CHUNK_HEADER_BYTES;
	void *stored = buffer;
	int err;

	if (chunk->raw_bytes > capacity || chunk->stored_bytes > capacity ||
	    (chunk->codec == KT_CODEC_NONE && chunk->raw_bytes != chunk->stored_bytes))
		return -EBADMSG;
	if (chunk->stored_bytes > input->bytes - start)
		return load_cut(chunks, ref, buffer, error);
	if (chunk->codec != KT_CODEC_NONE) {
		if (!kt_reserve(chunks->stored, chunks->stored_capacity, chunk->stored_bytes + 1))
			return kt_no_memory(error);
		stored = chunks->stored;
	}
	err = kt_input_read(input, start, stored, chunk->stored_bytes, error);
	if (err)
		return err;
	if (kt_checksum(stored, chunk->stored_bytes) != chunk->checksum)
		return -EBADMSG;
	if (chunk->codec != KT_CODEC_NONE)
		err = kt_decompress(&chunks->codec, chunk->codec, buffer, chunk->raw_bytes, stored,
				    chunk->stored_bytes);
	if (err == -ENOMEM)
		return kt_no_memory(error);
	return err ?: (int)chunk->raw_bytes;
}

int kt_chunks_load(struct kt_chunks *chunks, const struct kt_ref *ref, void *buffer,
		   size_t capacity, struct kutap_error *error)
{
	int bytes = load(chunks, ref, buffer, capacity, error);

	if (bytes == -EBADMSG)
		kt_chunks_damaged(chunks, ref->offset,
				  "damaged chunk at offset %" PRIu64 ": skipped %" PRIu64 " bytes",
				  ref->offset,
				  (uint64_t)KT_CHUNK_HEADER_BYTES + ref->chunk.stored_bytes);
	return bytes;
}
