// SPDX-License-Identifier: MIT
/* Opens a .kutap file: from its two ends and its index if they are sound, else by scanning it. */
#include "decode/kutap_file.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/util.h"
#include "decode/merge.h"

struct opening {
	struct kutap_trace *trace;
	struct kt_chunks chunks;
	struct kt_file_header header;
	struct kt_clock_sample end; /* or the last watermark */
	uint64_t index_offset;
	bool has_header;
	bool has_watermark;
	bool has_end;
	struct kt_clock_sample previous; /* in the search for steps of the wall clock */
	uint32_t step_count;
	uint64_t *name_offsets;
	size_t name_count;
	size_t name_capacity;
	uint8_t *payload;
};

static int walk_index(struct kt_chunks *chunks, uint64_t offset, uint8_t *payload,
		      kt_index_fn *visit, void *context, struct kutap_error *error)
{
	while (offset) {
		struct kt_bytes in = { payload };
		struct kt_index_entry entry;
		struct kt_ref ref;
		int result = kt_chunks_at(chunks, offset, &ref, error);

		if (result > 0 && ref.chunk.type == KT_CHUNK_INDEX)
			result = kt_chunks_load(chunks, &ref, payload, KT_MAX_CHUNK_BYTES, error);
		if (result < 8)
			return result < 0 ? result : -EBADMSG;
		in.left = result;
		offset = kt_take_uint(&in, 8);
		if (offset >= ref.offset)
			return -EBADMSG;
		while (kt_take_copy(&in, &entry, sizeof(entry))) {
			result = visit(&entry, context, error);
			if (result)
				return result;
		}
	}
	return 0;
}

static int walk_headers(struct kt_chunks *chunks, kt_index_fn *visit, void *context,
			struct kutap_error *error)
{
	struct kt_ref ref;
	int result;

	chunks->offset = KT_FILE_PREAMBLE_BYTES;
	while ((result = kt_chunks_next(chunks, &ref, error)) > 0) {
		struct kt_index_entry entry = { ref.offset, ref.chunk.ticks, ref.chunk.cpu,
						ref.chunk.type, ref.chunk.stream };

		if (ref.chunk.flags & KT_CHUNK_CONTINUES)
			entry.type = ref.chunk.type == KT_CHUNK_STREAM ? KT_CHUNK_CONTINUATION : 0;
		result = visit(&entry, context, error);
		if (result || ref.chunk.type == KT_CHUNK_END)
			break;
	}
	return result;
}

int kt_kutap_file_walk(struct kutap_trace *trace, kt_index_fn *visit, void *context,
		       struct kutap_error *error)
{
	struct kt_chunks chunks = { .trace = trace };
	int err = -EBADMSG;

	if (trace->index_offset) {
		uint8_t *payload = malloc(KT_MAX_CHUNK_BYTES);

		err = payload ? walk_index(&chunks, trace->index_offset, payload, visit, context,
					   error)
			      : kt_no_memory(error);
		free(payload);
	}
	if (err == -EBADMSG) {
		trace->index_offset = 0;
		err = walk_headers(&chunks, visit, context, error);
	}
	kt_chunks_free(&chunks);
	return err;
}

/* Leaves `in` empty if the chunk is damaged, or is not of that type. */
static int load_at(struct opening *opening, uint64_t offset, uint32_t type, struct kt_bytes *in,
		   struct kutap_error *error)
{
	struct kt_ref ref;
	int result = kt_chunks_at(&opening->chunks, offset, &ref, error);

	*in = (struct kt_bytes){ opening->payload };
	if (result <= 0 || ref.chunk.type != type)
		return MIN(result, 0);
	result =
		kt_chunks_load(&opening->chunks, &ref, opening->payload, KT_MAX_CHUNK_BYTES, error);
	in->left = MAX(result, 0);
	return result == -EBADMSG ? 0 : MIN(result, 0);
}

static int read_header(struct opening *opening, struct kutap_error *error)
{
	struct kt_bytes in;
	int err = load_at(opening, KT_FILE_PREAMBLE_BYTES, KT_CHUNK_HEADER, &in, error);

	opening->has_header = kt_take_copy(&in, &opening->header, sizeof(opening->header));
	return err;
}

static int read_end(struct opening *opening, uint64_t offset, struct kutap_error *error)
{
	struct kt_file_end end;
	struct kt_bytes in;
	int err = load_at(opening, offset, KT_CHUNK_END, &in, error);

	if (err || !kt_take_copy(&in, &end, sizeof(end)))
		return err;
	if (!opening->has_header)
		opening->header = end.header;
	opening->end = end.sample;
	opening->index_offset = end.index_offset;
	opening->has_header = opening->has_end = true;
	return 0;
}

static int read_watermark(struct opening *opening, uint64_t offset, struct kutap_error *error)
{
	struct kt_bytes in;
	int err = load_at(opening, offset, KT_CHUNK_WATERMARK, &in, error);

	opening->has_watermark |= kt_take_copy(&in, &opening->end, sizeof(opening->end));
	return err;
}

static int scan_entry(const struct kt_index_entry *entry, void *context, struct kutap_error *error)
{
	struct opening *opening = context;

	switch (entry->type) {
	case KT_CHUNK_STREAM:
	case KT_CHUNK_CONTINUATION:
		if (entry->stream >= KT_STREAMS)
			return 0;
		return kt_trace_add_cpu(opening->trace, entry->cpu, error);
	case KT_CHUNK_NAMES:
		if (opening->name_count >= KT_MAX_NAMES)
			return kt_too_many_names(error);
		if (!kt_reserve(opening->name_offsets, opening->name_capacity,
				opening->name_count + 1))
			return kt_no_memory(error);
		opening->name_offsets[opening->name_count++] = entry->offset;
		return 0;
	case KT_CHUNK_FRAMES:
	case KT_CHUNK_SAMPLES:
		return kt_stack_table_add_chunk(&opening->trace->stacks, entry, error);
	case KT_CHUNK_WATERMARK:
		return opening->has_end ? 0 : read_watermark(opening, entry->offset, error);
	case KT_CHUNK_END:
		if (entry->offset + KT_CHUNK_HEADER_BYTES + KT_END_BYTES <
		    opening->trace->input.bytes)
			kt_trace_damaged(opening->trace,
					 "the trace ends at offset %" PRIu64
					 ", and what follows in the file is not read",
					 entry->offset + KT_CHUNK_HEADER_BYTES + KT_END_BYTES);
		return read_end(opening, entry->offset, error);
	default:
		return 0;
	}
}

static int compare_offsets(const void *a, const void *b)
{
	return KT_ASCENDING(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int read_names(struct opening *opening, struct kutap_error *error)
{
	struct kutap_trace *trace = opening->trace;

	kt_sort(opening->name_offsets, opening->name_count, compare_offsets);
	for (size_t i = 0; i < opening->name_count; i++) {
		uint64_t offset = opening->name_offsets[i];
		struct kt_bytes in;
		int err;

		if (i && offset == opening->name_offsets[i - 1])
			continue;
		err = load_at(opening, offset, KT_CHUNK_NAMES, &in, error);
		if (!err)
			err = kt_names_parse(&trace->names, in.next, in.left, error);
		if (err == -EBADMSG)
			kt_trace_damaged(trace, "malformed names at offset %" PRIu64, offset);
		else if (err)
			return err;
	}
	return 0;
}

/* A file that was cut short lasts until its last event, which may lie past its last watermark. */
static int find_last_event(struct kutap_trace *trace, struct kutap_error *error)
{
	struct kt_merge *merge = calloc(1, sizeof(*merge));
	int64_t *last_ns = &trace->info.duration_ns, limit_ns;
	struct kt_decoder *decoder;
	int result;

	if (!merge)
		return kt_no_memory(error);
	merge->any_order = true;
	merge->wanted_until_ns = INT64_MAX;
	result = kt_merge_open(merge, trace, trace->covered_ns, error);
	while (result >= 0 && (result = kt_merge_next(merge, &decoder, &limit_ns, error)) > 0)
		for (; decoder->next < decoder->last; decoder->next++)
			if (decoder->next->type < KT_EVENT_STATE)
				*last_ns = MAX(*last_ns, decoder->next->time_ns);
	kt_merge_close(merge);
	free(merge);
	return result;
}

static int compare_with_previous(struct opening *opening, const struct kt_clock_sample *sample,
				 struct kutap_error *error)
{
	struct kt_clock_sample previous = opening->previous;

	opening->previous = *sample;
	if (!kt_clock_samples_show_step(&previous, sample))
		return 0;
	return kt_wall_clock_add_fact(opening->trace, opening->step_count++, &previous, sample,
				      error);
}

static int look_for_step(const struct kt_index_entry *entry, void *context,
			 struct kutap_error *error)
{
	struct opening *opening = context;
	int err;

	if (entry->type != KT_CHUNK_WATERMARK)
		return 0;
	opening->has_watermark = false;
	err = read_watermark(opening, entry->offset, error);
	if (err || !opening->has_watermark)
		return err;
	return compare_with_previous(opening, &opening->end, error);
}

/* If the two ends show a step of the wall clock that no fact records, watermarks say when. */
static int infer_clock_steps(struct opening *opening, struct kutap_error *error)
{
	struct kutap_trace *trace = opening->trace;

	if (kt_names_get(&trace->names, KT_NAME_FACT, 0, KT_FACT_CLOCK_STEP) ||
	    !kt_clock_samples_show_step(&trace->header.start, &trace->end))
		return 0;
	opening->previous = trace->header.start;
	return walk_headers(&opening->chunks, look_for_step, opening, error)
		       ?: compare_with_previous(opening, &trace->end, error);
}

static int check_version(struct kutap_trace *trace, struct kutap_error *error)
{
	uint8_t preamble[KT_FILE_PREAMBLE_BYTES];
	struct kt_bytes in = { preamble + KT_FILE_MAGIC_BYTES, 4 };
	uint32_t version;
	int err;

	if (trace->input.bytes <
	    KT_FILE_PREAMBLE_BYTES + KT_CHUNK_HEADER_BYTES + KT_FILE_HEADER_BYTES)
		return kt_fail(error, -EBADMSG,
			       "the file is cut short within its header, before any event: "
			       "copy or record it again");
	err = kt_input_read(&trace->input, 0, preamble, sizeof(preamble), error);
	if (err)
		return err;
	version = kt_take_uint(&in, 4);
	if (version != KT_FILE_VERSION)
		return kt_fail(error, -EOPNOTSUPP,
			       "the file has format version %u, and kutap " KUTAP_VERSION
			       " reads version %d: upgrade kutap",
			       version, KT_FILE_VERSION);
	return 0;
}

static int read_file(struct opening *opening, struct kutap_error *error)
{
	struct kutap_trace *trace = opening->trace;
	uint64_t end_offset = trace->input.bytes - KT_CHUNK_HEADER_BYTES - KT_END_BYTES;
	int err = check_version(trace, error);

	err = err ?: read_header(opening, error);
	err = err ?: read_end(opening, end_offset, error);
	trace->index_offset = opening->index_offset;
	err = err ?: kt_kutap_file_walk(trace, scan_entry, opening, error);
	if (err)
		return err;
	if (!opening->has_header)
		return kt_fail(
			error, -EBADMSG,
			"the header at offset %d is damaged, so no time in the file can be read: "
			"copy or record it again",
			KT_FILE_PREAMBLE_BYTES);
	err = kt_trace_set_header(trace, &opening->header, error);
	err = err ?: read_names(opening, error);
	if (err)
		return err;
	kt_trace_set_end(trace, opening->has_end || opening->has_watermark
					? &opening->end
					: &opening->header.start);
	err = kt_trace_ready(trace, error);
	if (err || opening->has_end)
		return err;
	kt_trace_damaged(
		trace,
		"the file is cut short at offset %" PRIu64
		": it is still being written, or its recorder was killed or ran out of space",
		trace->input.bytes);
	return find_last_event(trace, error);
}

int kt_kutap_file_open(struct kutap_trace *trace, struct kutap_error *error)
{
	struct opening opening = { .trace = trace, .chunks.trace = trace };
	int err;

	trace->open_feed = kt_kutap_feed_open;
	opening.payload = malloc(KT_MAX_CHUNK_BYTES);
	err = opening.payload ? read_file(&opening, error) : kt_no_memory(error);
	err = err ?: infer_clock_steps(&opening, error) ?: kt_wall_clock_update(trace, error);
	kt_chunks_free(&opening.chunks);
	free(opening.name_offsets);
	free(opening.payload);
	return err;
}
