// SPDX-License-Identifier: MIT
/* Undoes gzip and zstd. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/error.h"
#include "base/util.h"
#include "interop/import.h"

#define BUFFER_BYTES 65536
#define GZIP_MAGIC "\x1f\x8b"
#define ZSTD_MAGIC "\x28\xb5\x2f\xfd"
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
/* No real trace shrinks so much, and a file that does could fill TMPDIR. */
#define MAX_RATIO 200
#define ALWAYS_ALLOWED_BYTES (256 << 20)

struct unpacking {
	uint64_t max_bytes;
	z_stream gzip;
	ZSTD_DCtx *zstd; /* NULL for gzip */
	bool whole; /* all the data so far has passed its checks */
	ZSTD_inBuffer in;
	ZSTD_outBuffer out;
	uint8_t packed[BUFFER_BYTES];
	uint8_t plain[BUFFER_BYTES];
};

static bool starts_with(const uint8_t *start, size_t bytes, const char *magic)
{
	return bytes >= strlen(magic) && memcmp(start, magic, strlen(magic)) == 0;
}

bool kt_packed_file_matches(const uint8_t *start, size_t bytes)
{
	return starts_with(start, bytes, GZIP_MAGIC) || starts_with(start, bytes, ZSTD_MAGIC);
}

static int step_gzip(struct unpacking *unpacking)
{
	z_stream *gzip = &unpacking->gzip;
	int result;

	gzip->next_in = unpacking->packed + unpacking->in.pos;
	gzip->avail_in = unpacking->in.size - unpacking->in.pos;
	gzip->next_out = unpacking->plain;
	gzip->avail_out = BUFFER_BYTES;
	result = inflate(gzip, Z_NO_FLUSH);
	unpacking->in.pos = unpacking->in.size - gzip->avail_in;
	unpacking->out.pos = BUFFER_BYTES - gzip->avail_out;
	unpacking->whole = result == Z_STREAM_END;
	/* Another member may follow. */
	if (result == Z_STREAM_END)
		result = inflateReset(gzip);
	if (result == Z_OK || result == Z_BUF_ERROR)
		return 0;
	return result == Z_MEM_ERROR ? -ENOMEM : -EBADMSG;
}

static int step_zstd(struct unpacking *unpacking)
{
	size_t result = ZSTD_decompressStream(unpacking->zstd, &unpacking->out, &unpacking->in);

	unpacking->whole = !result;
	if (!ZSTD_isError(result))
		return 0;
	return ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation ? -ENOMEM : -EBADMSG;
}

static int unpack_buffer(struct unpacking *unpacking, uint64_t offset, struct kt_input *plain,
			 struct kutap_error *error)
{
	int err;

	do {
		unpacking->out = (ZSTD_outBuffer){ unpacking->plain, BUFFER_BYTES };
		err = unpacking->zstd ? step_zstd(unpacking) : step_gzip(unpacking);
		if (err == -ENOMEM)
			return kt_no_memory(error);
		if (err)
			return kt_fail(error, err,
				       "the compressed data is damaged before offset %" PRIu64
				       ": copy the file again",
				       offset + unpacking->in.pos);
		if (plain->bytes + unpacking->out.pos > unpacking->max_bytes)
			return kt_fail(error, -E2BIG,
				       "the file unpacks to more than %d times its size: if it is "
				       "a trace, unpack it first",
				       MAX_RATIO);
		err = kt_input_append(plain, unpacking->plain, unpacking->out.pos, error);
	} while (!err && (unpacking->in.pos < unpacking->in.size ||
			  (unpacking->out.pos == BUFFER_BYTES && !unpacking->whole)));
	return err;
}

static int unpack(struct unpacking *unpacking, const struct kt_input *packed,
		  struct kt_input *plain, struct kutap_error *error)
{
	int err = 0;

	for (uint64_t offset = 0; offset < packed->bytes && !err; offset += BUFFER_BYTES) {
		size_t bytes = MIN(packed->bytes - offset, BUFFER_BYTES);

		unpacking->in = (ZSTD_inBuffer){ unpacking->packed, bytes };
		err = kt_input_read(packed, offset, unpacking->packed, bytes, error);
		if (!err && !offset && starts_with(unpacking->packed, bytes, ZSTD_MAGIC)) {
			unpacking->zstd = ZSTD_createDCtx();
			err = unpacking->zstd ? 0 : kt_no_memory(error);
		}
		err = err ?: unpack_buffer(unpacking, offset, plain, error);
	}
	return err;
}

int kt_packed_file_unpack(struct kutap_trace *trace, struct kutap_error *error)
{
	struct unpacking *unpacking = calloc(1, sizeof(*unpacking));
	struct kt_input plain;
	int err;

	if (!unpacking || inflateInit2(&unpacking->gzip, GZIP_WINDOW_BITS) != Z_OK) {
		free(unpacking);
		return kt_no_memory(error);
	}
	unpacking->max_bytes = MAX(ALWAYS_ALLOWED_BYTES, MAX_RATIO * trace->input.bytes);
	err = kt_input_create(&plain, error) ?: unpack(unpacking, &trace->input, &plain, error);
	if (!err && !unpacking->whole && !plain.bytes)
		err = kt_fail(error, -EBADMSG,
			      "the compressed file is cut short at offset %" PRIu64
			      ", before any event: copy it again",
			      trace->input.bytes);
	if (!unpacking->whole)
		kt_trace_damaged(trace, "the compressed file is cut short at offset %" PRIu64,
				 trace->input.bytes);
	kt_input_close(&trace->input);
	trace->input = plain;
	inflateEnd(&unpacking->gzip);
	ZSTD_freeDCtx(unpacking->zstd);
	free(unpacking);
	return err;
}
