// SPDX-License-Identifier: MIT
/* Drains raw stacks at each pass of a stream. They reach its file a pass or so later. */
#include <string.h>
#include <sys/epoll.h>

#include "base/error.h"
#include "record/recorder.h"
#include "record/stacks/stacks.h"
#include "record/system.h"

/* A file that no stack has needed for one to two of these is closed. */
#define SWEEP_PERIOD_NS (10 * NS_PER_S)
/* With fewer requests pending, their answers wait for the next pass and wake nobody. */
#define WATCHED_REQUESTS 16
#define SLEEPERS_SHARE 8

struct original {
	uint32_t word;
	struct kt_unwinding *unwinding;
};

/* The full records so far of the block that a ring is at. */
struct block {
	struct original *originals; /* ascending */
	size_t count;
	size_t capacity;
	uint32_t words;
};

struct kt_stack_stream {
	struct kutap_recorder *recorder;
	struct kt_name_sink sink;
	struct kt_unwinder *unwinder; /* NULL once finished */
	struct kt_raw_memory copy;
	struct block *blocks; /* by ring */
	size_t block_capacity;
	struct kt_sleepers sleepers; /* of the last stop */
	size_t next_sleeper; /* a word of those */
	size_t pending;
	bool is_watched;
	int64_t sweep_ns;
	uint64_t taken;
	uint64_t dropped; /* of those */
	struct kt_stacks_report planned;
	struct kt_stacks_report report;
	struct kt_stacks_report written;
};

static void update_report(struct kt_stack_stream *stream)
{
	stream->report = stream->planned;
	stream->dropped = kt_unwinder_counts(stream->unwinder).dropped;
	kt_stacks_add_skipped(stream->recorder->source, &stream->report);
	kt_stacks_add_counts(stream->recorder->source, stream->unwinder, &stream->report);
}

static int put_report(struct kt_stack_stream *stream, struct kutap_error *error)
{
	struct kt_stacks_report news;

	update_report(stream);
	news = stream->report;
	if (!memcmp(&stream->report.info, &stream->written.info, sizeof(stream->report.info)))
		return 0;
	if (strcmp(stream->written.limit, stream->report.limit) == 0)
		*news.limit = '\0';
	stream->written = stream->report;
	return kt_stacks_put_report(&news, &stream->sink, error);
}

int kt_stack_stream_open(struct kutap_recorder *recorder, struct kt_writer *file,
			 kt_room_fn *has_room, const struct kt_name_sink *sink,
			 struct kt_stack_stream **result, struct kutap_error *error)
{
	struct kt_unwinder_setup setup;
	struct kt_stack_stream *stream;
	struct kt_spare_memory spare;
	int err;

	if (!kt_stacks_are_recorded(recorder))
		return 0;
	stream = calloc(1, sizeof(*stream));
	if (!stream)
		return kt_no_memory(error);
	stream->recorder = recorder;
	stream->sink = *sink;
	stream->sweep_ns = kt_monotonic_ns() + SWEEP_PERIOD_NS;
	kt_spare_memory_read(&spare);
	kt_stacks_plan(recorder, spare.bytes, &setup, &stream->planned);
	setup.has_room = has_room;
	setup.context = sink->context;
	err = kt_raw_memory_map(&stream->copy, KT_FRAGMENT_WORDS * sizeof(uint64_t))
		      ? kt_unwinder_open(&setup, file, &stream->unwinder, error)
		      : kt_no_memory(error);
	if (err) {
		kt_stack_stream_close(stream);
		return err;
	}
	*result = stream;
	return put_report(stream, error);
}

static void end_block(struct block *block)
{
	while (block->count)
		kt_unwinding_put(block->originals[--block->count].unwinding);
	block->words = 0;
}

static void close_unwinder(struct kt_stack_stream *stream)
{
	for (size_t i = 0; i < stream->block_capacity; i++)
		end_block(&stream->blocks[i]);
	if (stream->is_watched)
		epoll_ctl(stream->recorder->epoll_fd, EPOLL_CTL_DEL,
			  kt_unwinder_fd(stream->unwinder), NULL);
	kt_unwinder_close(stream->unwinder);
	stream->unwinder = NULL;
	stream->is_watched = false;
	stream->pending = 0;
}

void kt_stack_stream_close(struct kt_stack_stream *stream)
{
	if (!stream)
		return;
	close_unwinder(stream);
	for (size_t i = 0; i < stream->block_capacity; i++)
		free(stream->blocks[i].originals);
	free(stream->blocks);
	kt_sleepers_free(&stream->sleepers);
	kt_raw_memory_unmap(&stream->copy);
	free(stream);
}

void kt_stack_stream_take_sleepers(struct kutap_recorder *recorder)
{
	struct kt_source *source = recorder->source;
	struct kt_thread_list threads = { 0 };
	struct kt_spare_memory spare;

	if (!kt_stacks_are_recorded(recorder))
		return;
	kt_sleepers_free(&recorder->sleepers);
	kt_spare_memory_read(&spare);
	/* The source's own list will do, without what /proc would add. */
	threads.max_count = spare.bytes / SLEEPERS_SHARE / sizeof(*threads.entries);
	if (!kt_recorder_collect(recorder, NULL) &&
	    !source->operations->list_threads(source, &threads, NULL))
		kt_sleepers_take(&recorder->sleepers, recorder, &threads,
				 spare.bytes / SLEEPERS_SHARE);
	kt_thread_list_free(&threads);
}

static int compare_words(const void *left, const void *right)
{
	return KT_ASCENDING(((const struct original *)left)->word,
			    ((const struct original *)right)->word);
}

static struct kt_unwinding *unwinding_for(struct kt_stack_stream *stream, struct block *block,
					  const struct kutap_raw_stack *record)
{
	struct original *original, key = { record->original };

	if (record->flags & KUTAP_RAW_REPEAT) {
		original = block->count ? bsearch(&key, block->originals, block->count, sizeof(key),
						  compare_words)
					: NULL;
		return original ? original->unwinding : NULL;
	}
	if (!kt_reserve(block->originals, block->capacity, block->count + 1))
		return NULL;
	original = &block->originals[block->count++];
	*original = (struct original){ block->words,
				       kt_unwinding_begin(stream->unwinder, record, true) };
	return original->unwinding;
}

static int take_fragment(struct kt_ring *ring, const struct kt_fragment *fragment, bool after_gap,
			 void *context, struct kutap_error *error)
{
	struct kt_stack_stream *stream = context;
	size_t index = ring - stream->recorder->source->stack_rings->all;
	size_t count = fragment->bytes / sizeof(uint64_t);
	const struct kutap_raw_stack *record;
	struct block *block;

	if (!kt_reserve(stream->blocks, stream->block_capacity, index + 1))
		return kt_no_memory(error);
	block = &stream->blocks[index];
	if (!fragment->continues)
		end_block(block);
	for (size_t word = 0; (record = kt_raw_stack_at(fragment->data, count, word));
	     word += record->words, block->words += record->words) {
		if (kt_unwinder_ignores(stream->unwinder, record))
			continue;
		kt_sleepers_supersede(&stream->sleepers, record);
		kt_unwinder_add(stream->unwinder, unwinding_for(stream, block, record), record,
				ring->cpu);
		stream->taken++;
	}
	if (fragment->data == stream->copy.words)
		explicit_bzero(stream->copy.words, fragment->bytes);
	return 0;
}

/* Until that many requests are pending. */
static void add_sleepers(struct kt_stack_stream *stream, bool unwinds, size_t most_pending)
{
	struct kt_sleepers *sleepers = &stream->sleepers;
	const struct kutap_raw_stack *record;

	while (stream->next_sleeper < sleepers->count && stream->pending < most_pending) {
		struct kt_unwinding *unwinding;

		record = kt_raw_stack_at(sleepers->memory.words, sleepers->count,
					 stream->next_sleeper);
		stream->next_sleeper += record->words;
		if (kt_unwinder_ignores(stream->unwinder, record))
			continue;
		unwinding = kt_unwinding_begin(stream->unwinder, record, unwinds);
		kt_unwinder_add(stream->unwinder, unwinding, record, KUTAP_NO_CPU);
		kt_unwinding_put(unwinding);
		stream->pending += unwinds && record->flags & KUTAP_RAW_USER;
		stream->taken++;
	}
	if (stream->next_sleeper == sleepers->count) {
		kt_sleepers_free(sleepers);
		stream->next_sleeper = 0;
	}
}

static int drain_rings(struct kt_stack_stream *stream, struct kutap_error *error)
{
	struct kutap_recorder *recorder = stream->recorder;

	if (recorder->sleepers.count || recorder->sleepers.left_out) {
		add_sleepers(stream, false, SIZE_MAX);
		stream->sleepers = recorder->sleepers;
		stream->planned.info.skipped += recorder->sleepers.left_out;
		recorder->sleepers = (struct kt_sleepers){ 0 };
	}
	kt_unwinder_set_scale(stream->unwinder, kt_recorder_scale(recorder));
	return kt_rings_drain(recorder->source->stack_rings, stream->copy.words, take_fragment,
			      stream, error);
}

static void collect(struct kt_stack_stream *stream)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = stream };
	bool is_watched;

	stream->pending = kt_unwinder_collect(stream->unwinder);
	add_sleepers(stream, true, KT_PENDING_REQUESTS);
	is_watched = stream->pending >= WATCHED_REQUESTS;
	if (is_watched != stream->is_watched &&
	    !epoll_ctl(stream->recorder->epoll_fd, is_watched ? EPOLL_CTL_ADD : EPOLL_CTL_DEL,
		       kt_unwinder_fd(stream->unwinder), &event))
		stream->is_watched = is_watched;
}

void kt_stack_stream_collect(struct kt_stack_stream *stream)
{
	if (stream && stream->is_watched)
		collect(stream);
}

int kt_stack_stream_drain(struct kt_stack_stream *stream, struct kutap_error *error)
{
	int err;

	if (!stream || !stream->unwinder)
		return 0;
	err = drain_rings(stream, error);
	if (err)
		return err;
	collect(stream);
	if (!stream->recorder->running && !kt_stack_stream_is_busy(stream)) {
		kt_unwinder_sweep(stream->unwinder, true);
		collect(stream);
	} else if (kt_monotonic_ns() >= stream->sweep_ns) {
		kt_unwinder_sweep(stream->unwinder, false);
		stream->sweep_ns = kt_monotonic_ns() + SWEEP_PERIOD_NS;
	}
	return kt_unwinder_flush(stream->unwinder, error) ?: put_report(stream, error);
}

bool kt_stack_stream_is_busy(const struct kt_stack_stream *stream)
{
	return stream && (stream->pending || stream->sleepers.count);
}

int kt_stack_stream_finish(struct kt_stack_stream *stream, struct kutap_error *error)
{
	int64_t deadline_ns = kt_monotonic_ns() + KT_UNWINDING_NS;
	int err;

	if (!stream || !stream->unwinder)
		return 0;
	err = drain_rings(stream, error);
	while (!err && stream->sleepers.count &&
	       kt_unwinder_wait(stream->unwinder, KT_PENDING_REQUESTS / 2, deadline_ns))
		collect(stream);
	add_sleepers(stream, false, SIZE_MAX);
	if (err || !kt_unwinder_complete(stream->unwinder, deadline_ns + KT_NAMING_NS))
		kt_unwinder_cancel(stream->unwinder);
	err = err ?: kt_unwinder_flush(stream->unwinder, error) ?: put_report(stream, error);
	close_unwinder(stream);
	return err;
}

size_t kt_stack_stream_pending_bytes(const struct kt_stack_stream *stream)
{
	return stream && stream->unwinder ? kt_unwinder_pending_bytes(stream->unwinder) : 0;
}

void kt_stack_stream_status(struct kt_stack_stream *stream, struct kutap_status *status)
{
	if (!stream)
		return;
	if (stream->unwinder)
		update_report(stream);
	status->stacks = stream->taken - stream->dropped;
	status->skipped_stacks = stream->report.info.skipped;
	status->stacks_not_unwound = stream->report.info.not_unwound;
	status->stack_limit = *stream->report.limit ? stream->report.limit : NULL;
}
