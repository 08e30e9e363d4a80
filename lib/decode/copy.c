// SPDX-License-Identifier: MIT
#include "decode/copy.h"

#include <stdlib.h>

#include "base/error.h"
#include "decode/kutap_file.h"

/* Returns 1 if the file has its END chunk. */
static int copy_chunks(struct kt_chunks *chunks, struct kt_writer *writer, uint8_t *payload,
		       struct kutap_error *error)
{
	struct kt_ref ref;
	int result;

	while ((result = kt_chunks_next(chunks, &ref, error)) > 0) {
		if (ref.chunk.type == KT_CHUNK_HEADER || ref.chunk.type == KT_CHUNK_INDEX)
			continue;
		result = kt_chunks_load(chunks, &ref, payload, KT_MAX_CHUNK_BYTES, error);
		if (result > 0 && ref.chunk.type == KT_CHUNK_END)
			return 1;
		if (result > 0)
			result = kt_writer_chunk(writer, &ref.chunk, payload, result, error);
		if (result && result != -EBADMSG)
			break;
	}
	return result;
}

static int finish(struct kutap_trace *trace, struct kt_writer *writer, bool has_end,
		  struct kutap_error *error)
{
	int err = 0;

	if (!__atomic_load_n(&trace->info.complete, __ATOMIC_ACQUIRE))
		err = kt_writer_name(writer, KT_NAME_FACT, 0, KT_FACT_INCOMPLETE, "1", error);
	if (err)
		return err;
	/* An end would claim that nothing happened after the last watermark. */
	return has_end ? kt_writer_finish(writer, &trace->end, error)
		       : kt_writer_watermark(writer, &trace->end, error);
}

int kt_trace_copy(struct kutap_trace *trace, int fd, kt_append_fn *append, void *context,
		  struct kutap_error *error)
{
	struct kt_chunks chunks = { .trace = trace, .offset = KT_FILE_PREAMBLE_BYTES };
	struct kt_writer *writer = NULL;
	uint8_t *payload;
	int result;

	if (trace->open_feed != kt_kutap_feed_open)
		return kt_fail(error, -EINVAL, "this is not a .kutap file");
	payload = malloc(KT_MAX_CHUNK_BYTES);
	result = payload ? kt_writer_open(fd, &trace->header, true, &writer, error)
			 : kt_no_memory(error);
	result = result ?: copy_chunks(&chunks, writer, payload, error);
	if (result >= 0)
		result = append(writer, context, error) ?: finish(trace, writer, result, error);
	kt_writer_close(writer);
	kt_chunks_free(&chunks);
	free(payload);
	return result;
}
