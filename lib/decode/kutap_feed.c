// SPDX-License-Identifier: MIT
/* Hands a .kutap file's chunks to the merge, up to one watermark at a time. */
#include <stdlib.h>

#include "base/error.h"
#include "base/util.h"
#include "decode/kutap_file.h"
#include "decode/merge.h"

/* A merged return may be stamped this far past the start of the next block. */
#define SEEK_MARGIN_TICKS 2

struct stream_position {
	uint64_t first_offset;
	uint64_t start_offset; /* of the block to begin with; 0 for the stream's first */
	uint32_t next_serial;
	bool started;
};

struct file_feed {
	struct kt_feed feed;
	struct kt_chunks chunks;
	int64_t from_ns;
	int64_t last_watermark_ns;
	struct stream_position positions[KT_STREAMS][KT_MAX_CPUS];
};

static int queue_chunk(struct file_feed *file, struct kt_merge *merge, struct kt_ref *ref,
		       struct kutap_error *error)
{
	const struct kt_chunk *chunk = &ref->chunk;
	struct stream_position *position;

	if (chunk->stream >= KT_STREAMS || chunk->cpu >= KT_MAX_CPUS || chunk->clock)
		return 0;
	if (!merge->decoders[KT_STREAM_ENTRIES][chunk->cpu]) {
		kt_chunks_damaged(&file->chunks, ref->offset,
				  "skipped CPU %u, which the index lacks", chunk->cpu);
		return 0;
	}
	position = &file->positions[chunk->stream][chunk->cpu];
	if (ref->offset < position->start_offset)
		return 0;
	if (position->start_offset && !position->started)
		ref->after_damage = ref->offset != position->start_offset;
	else
		ref->after_damage = chunk->serial != position->next_serial;
	if (ref->after_damage && !file->chunks.damage_offset)
		kt_chunks_damaged(&file->chunks, ref->offset,
				  "chunks of CPU %u are missing before offset %llu", chunk->cpu,
				  (unsigned long long)ref->offset);
	position->started = true;
	position->next_serial = chunk->serial + 1;
	return kt_merge_queue(merge, ref, error);
}

/* Nothing depends on these payloads here, but a full pass must find all the damage in a file. */
static int check_chunk(struct file_feed *file, const struct kt_ref *ref, struct kutap_error *error)
{
	uint8_t payload[KT_CLOCK_SAMPLE_BYTES];
	int bytes;

	if (ref->chunk.raw_bytes > sizeof(payload))
		return 0;
	bytes = kt_chunks_load(&file->chunks, ref, payload, sizeof(payload), error);
	return bytes == -EBADMSG ? 0 : MIN(bytes, 0);
}

static int scan(struct kt_feed *feed, struct kt_merge *merge, struct kutap_error *error)
{
	struct file_feed *file = (struct file_feed *)feed;
	struct kt_ref ref;
	int result;

	while ((result = kt_chunks_next(&file->chunks, &ref, error)) > 0) {
		feed->damage_offset = file->chunks.damage_offset;
		if (ref.chunk.type == KT_CHUNK_END)
			return 0;
		if (ref.chunk.type == KT_CHUNK_WATERMARK) {
			/* One watermark behind, as a CPU may commit an entry after its time. */
			feed->horizon_ns = MAX(feed->horizon_ns, file->last_watermark_ns);
			file->last_watermark_ns =
				kt_trace_clamped_ns(file->chunks.trace, ref.chunk.ticks);
			return check_chunk(file, &ref, error) ?: 1;
		}
		result = ref.chunk.type == KT_CHUNK_STREAM ? queue_chunk(file, merge, &ref, error)
							   : 0;
		if (result)
			return result;
	}
	feed->damage_offset = file->chunks.damage_offset;
	return result;
}

static int load(struct kt_feed *feed, const struct kt_ref *ref, void *buffer,
		struct kutap_error *error)
{
	struct file_feed *file = (struct file_feed *)feed;

	return kt_chunks_load(&file->chunks, ref, buffer, KT_MAX_STREAM_CHUNK_BYTES, error);
}

static void redirect(struct kt_feed *feed, struct kt_findings *findings)
{
	((struct file_feed *)feed)->chunks.findings = findings;
}

static void close_feed(struct kt_feed *feed)
{
	struct file_feed *file = (struct file_feed *)feed;

	kt_chunks_free(&file->chunks);
	free(file);
}

static int note_block(const struct kt_index_entry *entry, void *context, struct kutap_error *error)
{
	struct file_feed *file = context;
	struct stream_position *position;

	if (entry->type != KT_CHUNK_STREAM || entry->stream >= KT_STREAMS ||
	    entry->cpu >= KT_MAX_CPUS)
		return 0;
	position = &file->positions[entry->stream][entry->cpu];
	if (!position->first_offset || entry->offset < position->first_offset)
		position->first_offset = entry->offset;
	if (kt_trace_clamped_ns(file->chunks.trace, entry->ticks + SEEK_MARGIN_TICKS) <
	    file->from_ns)
		position->start_offset = MAX(position->start_offset, entry->offset);
	return 0;
}

/* Begins each stream with its last block that starts before the window. */
static int seek(struct file_feed *file, struct kutap_error *error)
{
	struct kutap_trace *trace = file->chunks.trace;
	uint64_t offset = trace->input.bytes;
	int err = kt_kutap_file_walk(trace, note_block, file, error);

	for (size_t stream = 0; stream < KT_STREAMS; stream++) {
		for (size_t i = 0; i < trace->info.cpu_count; i++) {
			const struct stream_position *position =
				&file->positions[stream][trace->cpus[i]];

			if (position->first_offset)
				offset = MIN(offset,
					     position->start_offset ?: position->first_offset);
		}
	}
	file->chunks.offset = offset;
	return err;
}

int kt_kutap_feed_open(struct kutap_trace *trace, int64_t from_ns, struct kt_feed **feed,
		       struct kutap_error *error)
{
	struct file_feed *file = calloc(1, sizeof(*file));
	int err;

	if (!file)
		return kt_no_memory(error);
	file->feed = (struct kt_feed){
		.horizon_ns = -KT_TIME_LIMIT_NS,
		.scan = scan,
		.load = load,
		.close = close_feed,
		.redirect = redirect,
	};
	file->chunks = (struct kt_chunks){ .trace = trace, .offset = KT_FILE_PREAMBLE_BYTES };
	file->from_ns = from_ns;
	file->last_watermark_ns = -KT_TIME_LIMIT_NS;
	err = from_ns > 0 ? seek(file, error) : 0;
	if (err)
		close_feed(&file->feed);
	else
		*feed = &file->feed;
	return err;
}
