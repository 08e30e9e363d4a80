// SPDX-License-Identifier: MIT
#include "format/writer.h"

#include <poll.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/util.h"
#include "format/compressors.h"

/* Names and the index go out in chunks of this size, so memory stays flat however long it runs. */
#define GATHER_BYTES (128 * 1024)
#define BUFFER_BYTES (2 * GATHER_BYTES)
/* From this size, copying a chunk costs more than a system call of its own. */
#define UNBUFFERED_BYTES (32 * 1024)
/* A smaller fragment is not worth waking a thread for. */
#define THREADED_BYTES (8 * 1024)
#define NAME_HEADER_BYTES 20

struct kt_writer {
	int fd;
	bool compress;
	struct kutap_error failure;
	struct kt_file_header header;
	struct kt_codec_state codec;
	struct kt_compressors *compressors; /* or NULL */
	uint64_t bytes; /* buffered ones included */
	uint64_t last_index_offset;
	int64_t queue_at_ms; /* on the monotonic clock; 0 for never */
	int stall_ms; /* 0 for no limit */
	uint8_t *queue;
	size_t queued;
	size_t queue_capacity;
	size_t buffered;
	size_t names_bytes;
	size_t index_bytes;
	uint32_t serials[KT_STREAMS][KT_MAX_CPUS];
	uint8_t buffer[BUFFER_BYTES];
	uint8_t names[GATHER_BYTES];
	uint8_t index[GATHER_BYTES];
};

/* Returns false if the time is up. */
static bool wait_for_room(struct kt_writer *writer)
{
	int64_t end_ms = writer->stall_ms ? kt_monotonic_ns() / NS_PER_MS + writer->stall_ms
					  : writer->queue_at_ms;
	int ready;

	do
		ready = poll(&(struct pollfd){ .fd = writer->fd, .events = POLLOUT }, 1,
			     end_ms ? MAX(end_ms - kt_monotonic_ns() / NS_PER_MS, 0) : -1);
	while (ready < 0 && errno == EINTR);
	if (!ready && writer->stall_ms)
		(void)kt_fail(&writer->failure, -ETIMEDOUT,
			      "cannot finish the trace: its reader has taken nothing for %d s",
			      writer->stall_ms / 1000);
	return ready;
}

/* Returns how many bytes the descriptor took. */
static size_t write_some(struct kt_writer *writer, const uint8_t *data, size_t bytes)
{
	size_t done = 0;

	while (done < bytes && !writer->failure.code) {
		ssize_t written = write(writer->fd, data + done, bytes - done);

		if (written >= 0)
			done += written;
		else if (errno != EAGAIN && errno != EINTR)
			(void)kt_fail_errno(&writer->failure, "cannot write the trace");
		else if (errno == EAGAIN && !wait_for_room(writer))
			break;
	}
	return done;
}

bool kt_writer_is_behind(struct kt_writer *writer)
{
	size_t done = write_some(writer, writer->queue, writer->queued);

	writer->queued -= done;
	if (done)
		memmove(writer->queue, writer->queue + done, writer->queued);
	return writer->queued && !writer->failure.code;
}

static void write_out(struct kt_writer *writer, const uint8_t *data, size_t bytes)
{
	size_t done = kt_writer_is_behind(writer) ? 0 : write_some(writer, data, bytes);

	if (done == bytes || writer->failure.code)
		return;
	if (!kt_reserve(writer->queue, writer->queue_capacity, writer->queued + bytes - done)) {
		(void)kt_no_memory(&writer->failure);
		return;
	}
	memcpy(writer->queue + writer->queued, data + done, bytes - done);
	writer->queued += bytes - done;
}

static void flush(struct kt_writer *writer)
{
	write_out(writer, writer->buffer, writer->buffered);
	writer->buffered = 0;
}

/* Returns where in the buffer the next chunk's payload goes. */
static uint8_t *make_room(struct kt_writer *writer, size_t bytes)
{
	if (writer->buffered + KT_CHUNK_HEADER_BYTES + bytes > BUFFER_BYTES)
		flush(writer);
	return writer->buffer + writer->buffered + KT_CHUNK_HEADER_BYTES;
}

static void put_encoded(struct kt_writer *writer, const struct kt_chunk *chunk, const void *payload)
{
	uint8_t *place = make_room(writer, chunk->stored_bytes);

	kt_chunk_pack(chunk, writer->buffer + writer->buffered);
	writer->buffered += KT_CHUNK_HEADER_BYTES;
	writer->bytes += KT_CHUNK_HEADER_BYTES + chunk->stored_bytes;
	if (payload != place && chunk->stored_bytes >= UNBUFFERED_BYTES) {
		flush(writer);
		write_out(writer, payload, chunk->stored_bytes);
		return;
	}
	if (payload != place)
		memcpy(place, payload, chunk->stored_bytes);
	writer->buffered += chunk->stored_bytes;
}

static void put_chunk(struct kt_writer *writer, struct kt_chunk chunk, const void *data,
		      size_t bytes)
{
	const void *payload = kt_chunk_encode(writer->compress ? &writer->codec : NULL, &chunk,
					      make_room(writer, bytes), data, bytes);

	put_encoded(writer, &chunk, payload);
}

static void put_index(struct kt_writer *writer)
{
	kt_put_uint(writer->index, writer->last_index_offset, 8);
	writer->last_index_offset = writer->bytes;
	put_chunk(writer, (struct kt_chunk){ .type = KT_CHUNK_INDEX, .codec = KT_CODEC_ZSTD },
		  writer->index, writer->index_bytes);
	writer->index_bytes = 8;
}

static void add_to_index(struct kt_writer *writer, const struct kt_chunk *chunk, uint64_t offset)
{
	struct kt_index_entry entry = {
		.offset = offset,
		.ticks = chunk->ticks,
		.cpu = chunk->cpu,
		.type = chunk->type,
		.stream = chunk->stream,
	};

	if (chunk->type == KT_CHUNK_WATERMARK || chunk->flags & KT_CHUNK_CONTINUES)
		return;
	memcpy(writer->index + writer->index_bytes, &entry, sizeof(entry));
	writer->index_bytes += KT_INDEX_ENTRY_BYTES;
	if (writer->index_bytes + KT_INDEX_ENTRY_BYTES > GATHER_BYTES)
		put_index(writer);
}

static void put_indexed_chunk(struct kt_writer *writer, struct kt_chunk chunk, const void *data,
			      size_t bytes)
{
	uint64_t offset = writer->bytes;

	put_chunk(writer, chunk, data, bytes);
	add_to_index(writer, &chunk, offset);
}

static void put_oldest_pending(struct kt_writer *writer)
{
	uint64_t offset = writer->bytes;
	struct kt_chunk chunk;
	const void *payload = kt_compressors_take(writer->compressors, &chunk);

	put_encoded(writer, &chunk, payload);
	add_to_index(writer, &chunk, offset);
}

void kt_writer_join(struct kt_writer *writer)
{
	while (kt_compressors_pending(writer->compressors))
		put_oldest_pending(writer);
}

/* Puts all that must come before the next chunk: pending fragments, and then gathered names. */
static void put_names(struct kt_writer *writer)
{
	struct kt_chunk chunk = { .type = KT_CHUNK_NAMES, .codec = KT_CODEC_ZSTD };

	kt_writer_join(writer);
	if (writer->names_bytes)
		put_indexed_chunk(writer, chunk, writer->names, writer->names_bytes);
	writer->names_bytes = 0;
}

int kt_writer_new(int fd, bool compress, struct kt_writer **result, struct kutap_error *error)
{
	struct kt_writer *writer = calloc(1, sizeof(*writer));

	if (!writer)
		return kt_no_memory(error);
	writer->fd = fd;
	writer->compress = compress;
	*result = writer;
	return 0;
}

void kt_writer_begin(struct kt_writer *writer, const struct kt_file_header *header)
{
	writer->header = *header;
	writer->header.reserved = 0;
	writer->index_bytes = 8;
	kt_put_uint(mempcpy(writer->buffer, KT_FILE_MAGIC, KT_FILE_MAGIC_BYTES), KT_FILE_VERSION,
		    4);
	writer->buffered = writer->bytes = KT_FILE_PREAMBLE_BYTES;
	put_chunk(writer, (struct kt_chunk){ .type = KT_CHUNK_HEADER }, &writer->header,
		  sizeof(*header));
}

int kt_writer_open(int fd, const struct kt_file_header *header, bool compress,
		   struct kt_writer **result, struct kutap_error *error)
{
	int err = kt_writer_new(fd, compress, result, error);

	if (!err)
		kt_writer_begin(*result, header);
	return err;
}

void kt_writer_use_threads(struct kt_writer *writer, size_t threads)
{
	if (writer->compress && threads)
		writer->compressors = kt_compressors_open(threads);
}

void kt_writer_close(struct kt_writer *writer)
{
	if (!writer)
		return;
	kt_compressors_close(writer->compressors);
	kt_codec_free(&writer->codec);
	free(writer->queue);
	free(writer);
}

void kt_writer_queue_after(struct kt_writer *writer, int wait_ms)
{
	writer->queue_at_ms = kt_monotonic_ns() / NS_PER_MS + wait_ms;
	writer->stall_ms = 0;
}

void kt_writer_fail_after(struct kt_writer *writer, int stall_ms)
{
	writer->queue_at_ms = 0;
	writer->stall_ms = stall_ms;
}

int kt_writer_name(struct kt_writer *writer, enum kt_name_kind kind, uint32_t scope, uint64_t id,
		   const char *text, struct kutap_error *error)
{
	size_t length = strlen(text);
	uint8_t *out;

	if (NAME_HEADER_BYTES + length > GATHER_BYTES)
		return kt_fail(error, -E2BIG, "a name of %zu bytes is too long to store", length);
	if (writer->names_bytes + NAME_HEADER_BYTES + length > GATHER_BYTES)
		put_names(writer);
	out = kt_put_uint(writer->names + writer->names_bytes, kind, 4);
	out = kt_put_uint(out, scope, 4);
	out = kt_put_uint(out, id, 8);
	out = kt_put_uint(out, length, 4);
	writer->names_bytes = (uint8_t *)mempcpy(out, text, length) - writer->names;
	return kt_error_copy(error, &writer->failure);
}

int kt_writer_fragment(struct kt_writer *writer, const struct kt_fragment *fragment,
		       struct kutap_error *error)
{
	struct kt_chunk chunk = {
		.type = KT_CHUNK_STREAM,
		.flags = fragment->continues ? KT_CHUNK_CONTINUES : 0,
		.codec =
			fragment->stream == KT_STREAM_ENTRIES ? KT_CODEC_ZSTD_WORDS : KT_CODEC_ZSTD,
		.cpu = fragment->cpu,
		.stream = fragment->stream,
		.ticks = fragment->ticks,
	};

	if (fragment->cpu >= KT_MAX_CPUS || fragment->stream >= KT_STREAMS ||
	    fragment->bytes > KT_MAX_STREAM_CHUNK_BYTES)
		return kt_fail(error, -E2BIG, "CPU %u's chunk is beyond the limits of the format",
			       fragment->cpu);
	chunk.serial = writer->serials[fragment->stream][fragment->cpu]++;
	if (writer->names_bytes)
		put_names(writer);
	if (kt_compressors_pending(writer->compressors) ||
	    (writer->compressors && fragment->bytes >= THREADED_BYTES)) {
		if (kt_compressors_are_full(writer->compressors))
			put_oldest_pending(writer);
		kt_compressors_add(writer->compressors, &chunk, fragment->data, fragment->bytes);
	} else {
		put_indexed_chunk(writer, chunk, fragment->data, fragment->bytes);
	}
	return kt_error_copy(error, &writer->failure);
}

int kt_writer_chunk(struct kt_writer *writer, const struct kt_chunk *chunk, const void *data,
		    size_t bytes, struct kutap_error *error)
{
	if (bytes > GATHER_BYTES)
		return kt_fail(error, -E2BIG, "a chunk of %zu bytes is too long to store", bytes);
	put_names(writer);
	put_indexed_chunk(writer, *chunk, data, bytes);
	return kt_error_copy(error, &writer->failure);
}

int kt_writer_watermark(struct kt_writer *writer, const struct kt_clock_sample *sample,
			struct kutap_error *error)
{
	put_names(writer);
	put_chunk(writer, (struct kt_chunk){ .type = KT_CHUNK_WATERMARK, .ticks = sample->ticks },
		  sample, sizeof(*sample));
	flush(writer);
	return kt_error_copy(error, &writer->failure);
}

int kt_writer_finish(struct kt_writer *writer, const struct kt_clock_sample *end,
		     struct kutap_error *error)
{
	put_names(writer);
	put_index(writer);
	put_chunk(writer, (struct kt_chunk){ .type = KT_CHUNK_END, .ticks = end->ticks },
		  &(struct kt_file_end){ writer->header, *end, writer->last_index_offset },
		  KT_END_BYTES);
	flush(writer);
	return kt_error_copy(error, &writer->failure);
}

uint64_t kt_writer_bytes(const struct kt_writer *writer)
{
	return writer->bytes;
}

uint64_t kt_writer_bound_bytes(const struct kt_writer *writer, size_t fragment_bytes)
{
	uint64_t pending_bytes =
		kt_compressors_pending(writer->compressors) *
		(2 * KT_CHUNK_HEADER_BYTES + KT_MAX_STREAM_CHUNK_BYTES + KT_INDEX_ENTRY_BYTES);

	/* Names, the fragment, a watermark, two parts of the index, and the end. */
	return writer->bytes + pending_bytes + writer->names_bytes + fragment_bytes +
	       KT_CLOCK_SAMPLE_BYTES + writer->index_bytes + 2 * KT_INDEX_ENTRY_BYTES + 8 +
	       KT_END_BYTES + 6 * KT_CHUNK_HEADER_BYTES;
}
