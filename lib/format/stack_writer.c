// SPDX-License-Identifier: MIT
#include "format/stack_writer.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/numbering.h"
#include "base/util.h"

#define FRAMES_BYTES (128 * 1024)
/* Small, since a reader loads a whole chunk for any window that it touches. */
#define SAMPLES_BYTES (32 * 1024)
#define RECORD_HEAD_BYTES (1 + KT_VARINT_BYTES)
#define FUNCTION_BYTES (2 * KT_MAX_STACK_TEXT_BYTES + 3 * KT_VARINT_BYTES)
#define RECORD_BYTES (3 * KT_VARINT_BYTES + KT_MAX_STACK_FUNCTIONS * FUNCTION_BYTES)
/* A sample's record, and those of its two threads. */
#define SAMPLE_BYTES \
	(3 * RECORD_HEAD_BYTES + 9 * KT_VARINT_BYTES + 2 * sizeof(struct kutap_thread_payload))
/* After this many the writer forgets its nodes, which bounds its memory, and defines them anew. */
#define REMEMBERED_NODES (1 << 18)

struct kt_stack_writer {
	struct kt_writer *file;
	struct kutap_error failure; /* of the file */
	struct kt_numbering objects, locations, nodes;
	uint32_t forgotten_nodes;
	uint8_t *object_flags; /* by id */
	size_t object_capacity;

	/* Of the SAMPLES chunk that is being gathered. */
	struct kt_numbering threads;
	uint64_t previous_ticks;
	uint64_t first_ticks;
	uint64_t last_ticks;

	size_t frames_bytes;
	size_t samples_bytes;
	uint8_t record[RECORD_BYTES];
	uint8_t frames[FRAMES_BYTES];
	uint8_t samples[SAMPLES_BYTES];
};

int kt_stack_writer_open(struct kt_writer *file, struct kt_stack_writer **writer,
			 struct kutap_error *error)
{
	*writer = calloc(1, sizeof(**writer));
	if (!*writer)
		return kt_no_memory(error);
	(*writer)->file = file;
	return 0;
}

void kt_stack_writer_close(struct kt_stack_writer *writer)
{
	if (!writer)
		return;
	kt_numbering_free(&writer->objects);
	kt_numbering_free(&writer->locations);
	kt_numbering_free(&writer->nodes);
	kt_numbering_free(&writer->threads);
	free(writer->object_flags);
	free(writer);
}

static void flush_frames(struct kt_stack_writer *writer)
{
	struct kt_chunk chunk = { .type = KT_CHUNK_FRAMES, .codec = KT_CODEC_ZSTD };

	if (writer->frames_bytes)
		kt_writer_chunk(writer->file, &chunk, writer->frames, writer->frames_bytes,
				&writer->failure);
	writer->frames_bytes = 0;
}

/* Frames go first, so that a file that is cut anywhere has those of all its samples. */
int kt_stack_writer_flush(struct kt_stack_writer *writer, struct kutap_error *error)
{
	uint64_t units = (writer->last_ticks - writer->first_ticks) / KT_SAMPLES_UNIT_TICKS + 1;
	struct kt_chunk chunk = {
		.type = KT_CHUNK_SAMPLES,
		.codec = KT_CODEC_ZSTD,
		.cpu = MIN(units, UINT32_MAX),
		.ticks = writer->first_ticks,
	};

	flush_frames(writer);
	if (writer->samples_bytes)
		kt_writer_chunk(writer->file, &chunk, writer->samples, writer->samples_bytes,
				&writer->failure);
	writer->samples_bytes = 0;
	writer->previous_ticks = 0;
	kt_numbering_free(&writer->threads);
	return kt_error_copy(error, &writer->failure);
}

size_t kt_stack_writer_pending_bytes(const struct kt_stack_writer *writer)
{
	/* Two chunks, and the names and the part of the index that they may push out. */
	return writer->frames_bytes + writer->samples_bytes + 4 * KT_CHUNK_HEADER_BYTES +
	       3 * KT_INDEX_ENTRY_BYTES + 8;
}

/* Appends writer->record, which ends at `end`. Returns how many bytes that took. */
static size_t copy_record(const struct kt_stack_writer *writer, uint8_t *to,
			  enum kt_stack_record type, const uint8_t *end)
{
	size_t bytes = end - writer->record;
	uint8_t *body = kt_put_varint(kt_put_varint(to, type), bytes);

	return (uint8_t *)mempcpy(body, writer->record, bytes) - to;
}

static int define(struct kt_stack_writer *writer, enum kt_stack_record type, const uint8_t *end,
		  struct kutap_error *error)
{
	if (writer->frames_bytes + RECORD_HEAD_BYTES + (end - writer->record) > FRAMES_BYTES)
		flush_frames(writer);
	writer->frames_bytes +=
		copy_record(writer, writer->frames + writer->frames_bytes, type, end);
	return kt_error_copy(error, &writer->failure);
}

static uint8_t *put_text(uint8_t *out, const char *text)
{
	size_t length = strnlen(text ?: "", KT_MAX_STACK_TEXT_BYTES);

	return mempcpy(kt_put_varint(out, length), text ?: "", length);
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
	return kt_hash(text ?: "", strlen(text ?: ""), seed);
}

/* Numbers a key, but gives no new number that is as high as the limit. */
static int number(struct kt_numbering *numbering, uint64_t key, size_t limit, bool *is_new,
		  struct kutap_error *error)
{
	int id = kt_number_find(numbering, key);

	*is_new = !id;
	if (id)
		return id;
	if (numbering->table.count + 1 >= limit)
		return kt_fail(error, -E2BIG,
			       "the file has as many different stacks as it can hold");
	return kt_number(numbering, key, error);
}

int kt_stack_writer_object(struct kt_stack_writer *writer, const struct kt_stack_object *object,
			   uint64_t key, struct kutap_error *error)
{
	uint64_t hash = hash_text(object->path, hash_text(object->build_id, key));
	uint8_t *out;
	bool is_new;
	int id;

	if (!kt_reserve(writer->object_flags, writer->object_capacity,
			writer->objects.table.count + 2))
		return kt_no_memory(error);
	id = number(&writer->objects, kt_mix(hash, object->flags), KT_MAX_STACK_OBJECTS, &is_new,
		    error);
	if (id < 0 || !is_new)
		return id;
	writer->object_flags[id] = object->flags & KT_STACK_OBJECT_FLAGS;
	out = kt_put_varint(kt_put_varint(writer->record, id), writer->object_flags[id]);
	out = put_text(put_text(out, object->path), object->build_id);
	return define(writer, KT_STACK_OBJECT, out, error) ?: id;
}

int kt_stack_writer_build_id(struct kt_stack_writer *writer, uint32_t object, const char *build_id,
			     struct kutap_error *error)
{
	return define(writer, KT_STACK_BUILD_ID,
		      put_text(kt_put_varint(writer->record, object), build_id), error);
}

static int add_location(struct kt_stack_writer *writer, uint32_t object, uint64_t offset,
			uint64_t key, bool *is_new, struct kutap_error *error)
{
	bool is_in_file =
		object && object <= writer->objects.table.count && !writer->object_flags[object];
	int id = number(&writer->locations,
			kt_hash((uint64_t[]){ object, offset, key }, 3 * sizeof(uint64_t), 0),
			KT_MAX_STACK_LOCATIONS, is_new, error);
	uint8_t *out;

	if (id < 0 || !*is_new)
		return id;
	out = kt_put_varint(kt_put_varint(writer->record, id), object);
	out = kt_put_varint(out, is_in_file ? offset : 0);
	return define(writer, KT_STACK_LOCATION, out, error) ?: id;
}

int kt_stack_writer_location(struct kt_stack_writer *writer, uint32_t object, uint64_t offset,
			     bool *is_new, struct kutap_error *error)
{
	return add_location(writer, object, offset, 0, is_new ?: &(bool){ false }, error);
}

int kt_stack_writer_name(struct kt_stack_writer *writer, uint32_t location, uint32_t object,
			 const struct kt_stack_function *functions, size_t count,
			 struct kutap_error *error)
{
	size_t kept = MIN(count, KT_MAX_STACK_FUNCTIONS);
	uint8_t *out = kt_put_varint(kt_put_varint(writer->record, location), object);

	out = kt_put_varint(out, kept);
	/* The last is the function that the others are inlined into, so it stays. */
	for (size_t i = count - kept; i < count; i++) {
		out = put_text(put_text(out, functions[i].name), functions[i].source_file);
		out = kt_put_varint(out, functions[i].line);
	}
	return define(writer, KT_STACK_NAME, out, error);
}

static int add_node(struct kt_stack_writer *writer, uint32_t caller, uint32_t location,
		    struct kutap_error *error)
{
	bool is_new;
	int id = number(&writer->nodes, (uint64_t)caller << 32 | location,
			KT_MAX_STACK_NODES - writer->forgotten_nodes, &is_new, error);
	uint8_t *out;

	if (id < 0)
		return id;
	id += writer->forgotten_nodes;
	if (!is_new)
		return id;
	out = kt_put_varint(kt_put_varint(writer->record, id), id - caller);
	return define(writer, KT_STACK_NODE, kt_put_varint(out, location), error) ?: id;
}

int kt_stack_writer_stack(struct kt_stack_writer *writer, const uint32_t *locations, size_t count,
			  uint32_t flags, struct kutap_error *error)
{
	int node = 0;

	if (count > KT_MAX_STACK_FRAMES) {
		count = KT_MAX_STACK_FRAMES;
		flags |= KUTAP_STACK_TRUNCATED;
	}
	if (writer->nodes.table.count >= REMEMBERED_NODES) {
		writer->forgotten_nodes += writer->nodes.table.count;
		kt_numbering_free(&writer->nodes);
	}
	while (count-- && node >= 0)
		node = add_node(writer, node, locations[count], error);
	return node < 0 ? node : node << KT_STACK_FLAG_BITS | (int)(flags & KT_STACK_FLAGS);
}

/* Takes the frames of one instruction. Their names are part of what tells locations apart. */
static int add_named_location(struct kt_stack_writer *writer, const struct kutap_frame *frames,
			      size_t count, struct kutap_error *error)
{
	const struct kutap_frame *outer = &frames[count - 1];
	struct kt_stack_object described = { outer->object, outer->build_id,
					     outer->flags & KT_STACK_OBJECT_FLAGS };
	struct kt_stack_function functions[KT_MAX_STACK_FUNCTIONS];
	int object = kt_stack_writer_object(writer, &described, 0, error), id;
	uint64_t key = 0;
	bool is_new;

	if (object < 0)
		return object;
	for (size_t i = 0; i < count; i++) {
		functions[i] = (struct kt_stack_function){ frames[i].function,
							   frames[i].source_file, frames[i].line };
		key = hash_text(frames[i].function, hash_text(frames[i].source_file, key));
		key = kt_mix(key, frames[i].line);
	}
	id = add_location(writer, object, outer->offset, key, &is_new, error);
	if (id < 0 || !is_new)
		return id;
	return kt_stack_writer_name(writer, id, 0, functions, count, error) ?: id;
}

int kt_stack_writer_frames(struct kt_stack_writer *writer, const struct kutap_frame *frames,
			   size_t count, uint32_t flags, struct kutap_error *error)
{
	uint32_t locations[KT_MAX_STACK_FRAMES + 1];
	size_t used = 0;

	for (size_t first = 0, i = 0; i < count && used < ARRAY_SIZE(locations); i++) {
		int id;

		if (frames[i].flags & KUTAP_FRAME_INLINED && i + 1 < count) {
			first += i - first + 1 == KT_MAX_STACK_FUNCTIONS;
			continue;
		}
		id = add_named_location(writer, frames + first, i + 1 - first, error);
		if (id < 0)
			return id;
		locations[used++] = id;
		first = i + 1;
	}
	return kt_stack_writer_stack(writer, locations, used, flags, error);
}

static void gather(struct kt_stack_writer *writer, enum kt_stack_record type, const uint8_t *end)
{
	writer->samples_bytes +=
		copy_record(writer, writer->samples + writer->samples_bytes, type, end);
}

static int add_thread(struct kt_stack_writer *writer, const struct kt_stack_thread *thread,
		      struct kutap_error *error)
{
	const struct kutap_thread_payload *payload = &thread->payload;
	bool is_new;
	int id = number(&writer->threads, kt_hash(payload, sizeof(*payload), thread->tid), SIZE_MAX,
			&is_new, error);

	if (id > 0 && is_new)
		gather(writer, KT_STACK_THREAD,
		       mempcpy(kt_put_varint(writer->record, thread->tid), payload,
			       sizeof(*payload)));
	return id;
}

int kt_stack_writer_sample(struct kt_stack_writer *writer, const struct kt_stack_sample *sample,
			   struct kutap_error *error)
{
	uint64_t start = sample->start_ticks;
	uint64_t ticks = MAX((int64_t)(sample->end_ticks - start), 0);
	int thread, woken = 0;
	uint8_t *out;

	if (writer->samples_bytes + SAMPLE_BYTES > SAMPLES_BYTES)
		kt_stack_writer_flush(writer, NULL);
	/* By differences, since a start before the clock's zero has wrapped around. */
	if (!writer->samples_bytes || (int64_t)(start - writer->first_ticks) < 0)
		writer->first_ticks = start;
	if (!writer->samples_bytes || (int64_t)(start + ticks - writer->last_ticks) > 0)
		writer->last_ticks = start + ticks;
	thread = add_thread(writer, &sample->thread, error);
	if (thread > 0 && sample->kind == KUTAP_STACK_WAKER)
		woken = add_thread(writer, &sample->woken, error);
	if (thread < 0 || woken < 0)
		return MIN(thread, woken);
	out = kt_put_varint(kt_put_varint(writer->record, sample->kind), sample->cpu + 1);
	out = kt_put_varint(kt_put_varint(out, thread), woken);
	out = kt_put_varint(out, sample->stack);
	out = kt_put_varint(out, kt_zigzag(start - writer->previous_ticks));
	gather(writer, KT_STACK_SAMPLE, kt_put_varint(out, ticks));
	writer->previous_ticks = start;
	return kt_error_copy(error, &writer->failure);
}
