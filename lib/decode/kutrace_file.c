// SPDX-License-Identifier: MIT
/* Opens a KUtrace .trace file. Its names may stand anywhere, so opening reads all of it once. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "decode/kutrace.h"

#define FIRST_US_2010 INT64_C(1262304000000000)
#define FIRST_US_2100 INT64_C(4102444800000000)

/* FreeBSD's idle threads have ids of their own. */
#define IDLE_PREFIX "idle:"

/* The ids of threads, RPCs and locks have 16 bits and are reused, so their names go by time. */
struct timed_name {
	uint64_t ticks;
	const char *name;
	uint32_t id; /* with the name's kind above it */
};

/* Only kutap's exports give more than the tid. */
struct thread_facts {
	uint64_t start_ns;
	uint32_t tid;
	uint32_t pid;
	uint16_t flags;
	int16_t priority;
};

struct kutrace_file {
	struct kt_ref *blocks;
	size_t block_count;
	size_t block_capacity;
	struct timed_name *names; /* by id, then time */
	size_t name_count;
	size_t name_capacity;
	struct thread_facts threads[KUTRACE_THREAD_IDS];
	uint64_t last_ticks;
	bool is_export;
	int32_t utc_offset_s;
};

struct kutrace_feed {
	struct kt_feed feed;
	struct kutap_trace *trace;
};

bool kt_kutrace_file_matches(const uint8_t *start, size_t bytes)
{
	uint64_t words[6];

	if (bytes < 8 * KUTRACE_FIRST_HEADER_WORDS)
		return false;
	memcpy(words, start, sizeof(words));
	return (words[1] >> 56 & KUTRACE_VERSION_MASK) && words[3] > FIRST_US_2010 &&
	       words[3] < words[5] && words[5] < FIRST_US_2100 && words[2] < words[4];
}

static int compare_names(const void *left, const void *right)
{
	const struct timed_name *a = left, *b = right;

	if (a->id != b->id)
		return KT_ASCENDING(a->id, b->id);
	return KT_ASCENDING(a->ticks, b->ticks) ?: strcmp(a->name, b->name);
}

const char *kt_kutrace_name(const struct kutap_trace *trace, uint32_t kind, uint16_t short_id,
			    uint64_t ticks)
{
	const struct kutrace_file *file = trace->reader;
	uint32_t id = kind << 16 | short_id;
	size_t low = 0, high = file->name_count;

	while (low < high) {
		const struct timed_name *middle = &file->names[(low + high) / 2];

		if (middle->id < id || (middle->id == id && middle->ticks <= ticks))
			low = middle - file->names + 1;
		else
			high = middle - file->names;
	}
	if (low && file->names[low - 1].id == id)
		return file->names[low - 1].name;
	if (low < file->name_count && file->names[low].id == id)
		return file->names[low].name;
	return trace->names.empty;
}

bool kt_kutrace_is_export(const struct kutap_trace *trace)
{
	return ((const struct kutrace_file *)trace->reader)->is_export;
}

uint32_t kt_kutrace_tid(const struct kutap_trace *trace, uint32_t id)
{
	const struct kutrace_file *file = trace->reader;

	id &= KUTAP_TID_MASK;
	return id && id < KUTRACE_THREAD_IDS ? file->threads[id].tid ?: id : id;
}

int kt_kutrace_thread(struct kt_decoder *decoder, uint32_t id, const struct kutap_thread **thread,
		      struct kutap_error *error)
{
	const struct kutap_trace *trace = decoder->trace;
	const struct kutrace_file *file = trace->reader;
	const struct thread_facts *facts = &file->threads[(uint16_t)id];
	struct kutap_thread wanted = {
		.tid = kt_kutrace_tid(trace, id),
		.flags = facts->flags,
		.start_monotonic_ns = facts->start_ns,
		.name = kt_kutrace_name(trace, KUTRACE_NAME_THREAD, id, decoder->ticks),
		.priority = facts->pid ? facts->priority : KT_NICE_0_PRIORITY,
	};

	wanted.process_name = facts->pid ? kt_kutrace_name(trace, KUTRACE_EXTRA, id, decoder->ticks)
					 : wanted.name;
	if (!file->is_export && strncmp(wanted.name, IDLE_PREFIX, strlen(IDLE_PREFIX)) == 0)
		wanted.tid = 0;
	wanted.pid = facts->pid ?: wanted.tid;
	return kt_threads_add(decoder->cache, wanted, thread, error);
}

static int add_timed_name(struct kutap_trace *trace, uint32_t kind, uint16_t id, uint64_t ticks,
			  const void *text, size_t bytes, struct kutap_error *error)
{
	struct kutrace_file *file = trace->reader;
	struct timed_name name = { .ticks = ticks, .id = kind << 16 | id };
	int err = kt_strings_add(&trace->names.strings, text, bytes, &name.name, error);

	if (err || !*name.name)
		return err;
	if (file->name_count >= KT_MAX_NAMES)
		return kt_too_many_names(error);
	if (!kt_reserve(file->names, file->name_capacity, file->name_count + 1))
		return kt_no_memory(error);
	file->names[file->name_count++] = name;
	return 0;
}

static int add_extra_facts(struct kutap_trace *trace, uint16_t id,
			   const struct kutrace_extra *extra, uint64_t ticks,
			   struct kutap_error *error)
{
	struct kutrace_file *file = trace->reader;

	if (extra->type == KUTRACE_EXTRA_ORIGIN) {
		file->is_export = true;
		file->utc_offset_s = extra->value;
		return kt_names_set(&trace->names, KT_NAME_FACT, 0, KT_FACT_ARCHITECTURE,
				    extra->name, sizeof(extra->name), error);
	}
	if (extra->type != KUTRACE_EXTRA_THREAD || !file->is_export)
		return 0;
	file->threads[id] = (struct thread_facts){
		.start_ns = extra->detail,
		.tid = extra->code & KUTAP_TID_MASK,
		.pid = extra->value,
		.flags = extra->flags & KUTAP_THREAD_KERNEL,
		.priority = extra->value >> 32,
	};
	return add_timed_name(trace, KUTRACE_EXTRA, id, ticks, extra->name, KUTAP_COMM_BYTES,
			      error);
}

static int add_name(struct kutap_trace *trace, const uint64_t *entry, size_t words, uint64_t ticks,
		    struct kutap_error *error)
{
	uint32_t kind = kt_entry_event(*entry) & ~0xf0, id = (uint16_t)*entry;
	struct kt_names *names = &trace->names;
	const void *text = entry + 1;
	struct kutrace_extra extra;
	size_t bytes = 8 * (words - 1);

	if (kt_kutrace_extra(entry, words, &extra))
		return add_extra_facts(trace, id, &extra, ticks, error);
	if (!bytes || !*(const char *)text)
		return 0;
	switch (kind) {
	case KUTRACE_NAME_THREAD:
	case KUTRACE_NAME_METHOD:
	case KUTRACE_NAME_LOCK:
	case KUTRACE_NAME_QUEUE:
		return add_timed_name(trace, kind, id, ticks, text, bytes, error);
	case KUTRACE_NAME_ERRNO:
		return kt_names_set(names, KT_NAME_ERRNO, 0, id, text, bytes, error);
	case KUTRACE_NAME_SYSCALL:
	case KUTRACE_NAME_SYSCALL32:
		return kt_names_set(names, KT_NAME_SYSCALL,
				    kind == KUTRACE_NAME_SYSCALL32 || id >= KUTAP_SLOT_COMPAT,
				    id % KUTAP_SLOT_COMPAT, text, bytes, error);
	case KUTRACE_NAME_TRAP:
		return kt_names_set(names, KT_NAME_TRAP, 0, id, text, bytes, error);
	case KUTRACE_NAME_IRQ:
		return kt_names_set(names, KT_NAME_VECTOR, 0, id, text, bytes, error);
	case KUTRACE_NAME_KERNEL:
		return kt_names_set(names, KT_NAME_FACT, 0, KT_FACT_KERNEL, text, bytes, error);
	case KUTRACE_NAME_MODEL:
		return kt_names_set(names, KT_NAME_FACT, 0, KT_FACT_CPU_MODEL, text, bytes, error);
	case KUTRACE_NAME_HOST:
		return kt_names_set(names, KT_NAME_FACT, 0, KT_FACT_HOST, text, bytes, error);
	default:
		return 0;
	}
}

static int scan_block(struct kutap_trace *trace, uint64_t *block, size_t words,
		      struct kutap_error *error)
{
	struct kutrace_file *file = trace->reader;
	uint64_t ticks = block[0] & KUTRACE_COUNTER_MASK;
	size_t header = kutrace_header_words(block);
	struct kt_entry_iter iter = { block + header, block + words };
	struct kt_block_entry entry;
	bool first_entry = true;
	int err = file->is_export
			  ? 0
			  : add_timed_name(trace, KUTRACE_NAME_THREAD, block[header - 4], ticks,
					   block + header - 2, KUTAP_COMM_BYTES, error);

	while (!err && kt_entry_next(&iter, &entry) && entry.head != UINT64_MAX) {
		uint64_t head = entry.head;

		if (kt_kutrace_time(head, &ticks, &first_entry))
			continue;
		if (entry.event == KUTRACE_LATE && file->is_export && iter.next < iter.end)
			kutrace_restamp(block + (entry.words - block));
		else if (kutrace_is_name(entry.event))
			err = add_name(trace, entry.words, entry.word_count, ticks, error);
		else
			file->last_ticks = MAX(file->last_ticks, ticks);
		if (entry.event >= KT_ENTRY_FIRST_CALL && !(entry.event & KUTAP_ENTRY_RETURN))
			file->last_ticks = MAX(file->last_ticks, ticks + (uint8_t)(head >> 24));
		if (entry.event == KUTRACE_SWITCH && !file->threads[(uint16_t)head].tid)
			file->threads[(uint16_t)head].tid = head & KUTAP_TID_MASK;
	}
	return err;
}

static int compare_blocks(const void *left, const void *right)
{
	const struct kt_ref *a = left, *b = right;

	return KT_ASCENDING(a->chunk.ticks, b->chunk.ticks) ?: KT_ASCENDING(a->offset, b->offset);
}

static int add_block(struct kutap_trace *trace, const uint64_t *block, uint64_t offset,
		     size_t bytes, struct kutap_error *error)
{
	struct kutrace_file *file = trace->reader;

	if (!kt_reserve(file->blocks, file->block_capacity, file->block_count + 1))
		return kt_no_memory(error);
	file->blocks[file->block_count++] = (struct kt_ref){
		.chunk = { .cpu = block[0] >> 56,
			   .ticks = block[0] & KUTRACE_COUNTER_MASK,
			   .raw_bytes = bytes },
		.offset = offset,
	};
	return kt_trace_add_cpu(trace, block[0] >> 56, error);
}

static int scan_file(struct kutap_trace *trace, uint64_t *block, struct kutap_error *error)
{
	uint64_t offset = 0;

	while (offset < trace->input.bytes) {
		size_t left = MIN(trace->input.bytes - offset, KT_LOAD_BYTES);
		size_t bytes = KUTRACE_BLOCK_BYTES;
		int err = kt_input_read(&trace->input, offset, block, left, error);
		uint8_t flags = left >= 16 ? block[1] >> 56 : 0;

		if (err)
			return err;
		if (flags & (KUTRACE_FLAG_IPC | KUTRACE_FLAG_LLC))
			bytes += KUTRACE_SIDE_BYTES;
		if (left < bytes)
			kt_trace_damaged(trace, "the file is cut short at offset %" PRIu64,
					 trace->input.bytes);
		if (left < 8 * KUTRACE_FIRST_HEADER_WORDS)
			break;
		bytes = MIN(bytes, left);
		err = scan_block(trace, block, MIN(bytes / 8, KUTRACE_BLOCK_WORDS), error);
		/* Once the buffer has wrapped, the first block is long past and gives only names. */
		if (!err && (offset || !(flags & KUTRACE_FLAG_WRAPPED)))
			err = add_block(trace, block, offset, bytes, error);
		if (err)
			return err;
		offset += bytes;
	}
	return 0;
}

static int set_clock(struct kutap_trace *trace, uint64_t *block, struct kutap_error *error)
{
	const struct kutrace_file *file = trace->reader;
	struct kt_file_header header = { .source = KUTAP_SOURCE_KUTRACE, .clock_shift = 10 };
	struct kt_clock_sample end = { 0 };
	int err = kt_input_read(&trace->input, 0, block, 8 * KUTRACE_FIRST_HEADER_WORDS, error);

	if (err)
		return err;
	/* The shift only makes room for the fraction of the rate. */
	header.clock_hz =
		((unsigned __int128)(block[4] - block[2]) * 1000000 << header.clock_shift) /
		(block[5] - block[3]);
	header.start =
		(struct kt_clock_sample){ .ticks = block[2], .unix_ns = block[3] * NS_PER_US };
	header.utc_offset_s = file->utc_offset_s;
	err = kt_trace_set_header(trace, &header, error);
	if (!err && block[1] >> 56 & KUTRACE_FLAG_WRAPPED && file->block_count) {
		header.start.ticks = file->blocks[0].chunk.ticks;
		header.start.unix_ns += kt_trace_clamped_ns(trace, header.start.ticks);
		err = kt_trace_set_header(trace, &header, error);
	}
	if (err)
		return err;
	/* Tracing stops when the buffer fills, which may be long before the closing time pair. */
	end.ticks = MAX(file->last_ticks, header.start.ticks);
	end.unix_ns = trace->header.start.unix_ns + kt_trace_clamped_ns(trace, end.ticks);
	kt_trace_set_end(trace, &end);
	if (!trace->info.complete)
		trace->covered_ns = 0;
	return 0;
}

static int scan(struct kt_feed *feed, struct kt_merge *merge, struct kutap_error *error)
{
	const struct kutrace_file *file = ((struct kutrace_feed *)feed)->trace->reader;
	int err = 0;

	for (size_t i = 0; i < file->block_count && !err; i++)
		err = kt_merge_queue(merge, &file->blocks[i], error);
	return err;
}

static int load(struct kt_feed *feed, const struct kt_ref *ref, void *buffer,
		struct kutap_error *error)
{
	const struct kt_input *input = &((struct kutrace_feed *)feed)->trace->input;

	return kt_input_read(input, ref->offset, buffer, ref->chunk.raw_bytes, error)
		       ?: (int)ref->chunk.raw_bytes;
}

static void close_feed(struct kt_feed *feed)
{
	free(feed);
}

static int open_feed(struct kutap_trace *trace, int64_t from_ns, struct kt_feed **result,
		     struct kutap_error *error)
{
	struct kutrace_feed *feed = calloc(1, sizeof(*feed));

	if (!feed)
		return kt_no_memory(error);
	feed->feed = (struct kt_feed){ .scan = scan, .load = load, .close = close_feed };
	feed->trace = trace;
	*result = &feed->feed;
	return 0;
}

static void free_file(void *reader)
{
	struct kutrace_file *file = reader;

	if (!file)
		return;
	free(file->blocks);
	free(file->names);
	free(file);
}

static int read_file(struct kutap_trace *trace, uint64_t *block, struct kutap_error *error)
{
	struct kutrace_file *file = trace->reader;
	int err = kt_input_read(&trace->input, 0, block, 16, error);
	const char *kernel;

	if (!err && (block[1] >> 56 & KUTRACE_VERSION_MASK) < KUTRACE_VERSION)
		return kt_fail(error, -EOPNOTSUPP,
			       "this KUtrace file is older than format version 3: "
			       "turn it into JSON with KUtrace's own tools");
	err = err ?: scan_file(trace, block, error);
	if (err)
		return err;
	kt_sort(file->blocks, file->block_count, compare_blocks);
	kt_sort(file->names, file->name_count, compare_names);
	kernel = kt_names_get(&trace->names, KT_NAME_FACT, 0, KT_FACT_KERNEL);
	err = set_clock(trace, block, error);
	err = err ?: kt_kutrace_add_fixed_names(trace, kernel ?: "", error);
	return err ?: kt_trace_ready(trace, error);
}

int kt_kutrace_file_open(struct kutap_trace *trace, struct kutap_error *error)
{
	uint64_t *block = malloc(KT_LOAD_BYTES);
	int err;

	trace->kutrace_entries = true;
	trace->open_feed = open_feed;
	trace->free_reader = free_file;
	trace->reader = calloc(1, sizeof(struct kutrace_file));
	err = block && trace->reader ? read_file(trace, block, error) : kt_no_memory(error);
	free(block);
	return err;
}
