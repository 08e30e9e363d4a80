// SPDX-License-Identifier: MIT
/*
 * Drains the rings into a file as they fill. Each pass takes all there is, then a watermark. If a
 * nonblocking descriptor's reader falls behind, the pass is suspended until the next dispatch.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/error.h"
#include "base/util.h"
#include "record/recorder.h"

/* Room for the names, and for something to name. */
#define MIN_FILE_BYTES (256 << 10)
/* A disk is nearly full when it has less than the smaller of these left. */
#define SPARE_PERCENT 5
#define SPARE_BYTES (UINT64_C(1) << 30)
/* Of a file's limit, this much is kept for the names that are found at its end. */
#define NAMES_SHARE 16
#define NAMES_BYTES (UINT64_C(8) << 20)
/* Space for each ring's stop record, in case the file has to end early. */
#define STOP_RECORD_BYTES (KT_CHUNK_HEADER_BYTES + KT_INDEX_ENTRY_BYTES + 16)
/* A dispatch waits this long for the reader: until the next one is due. */
#define PASS_WAIT_MS (KT_DRAIN_PERIOD_NS / NS_PER_MS)
/* Finishing gives up on a reader that has taken nothing for this long. */
#define STALL_TIMEOUT_MS 5000

/* Why put_fragment() leaves a fragment for later. No write fails with these. */
#define READER_IS_BEHIND (-EAGAIN)
#define AFTER_THE_PASS (-ERANGE)

struct kt_stream_out {
	struct kutap_recorder *recorder;
	struct kt_writer *writer;
	int fd;
	bool has_begun; /* with the first pass */
	bool is_on_disk;
	uint64_t max_bytes;
	uint64_t disk_bytes; /* how large the disk lets the file get */
	uint64_t watermark_ticks;
	struct kt_clock_sample pass_end; /* the watermark that this pass ends with */
	bool is_suspended;
	size_t next_ring; /* of a suspended pass */
	struct kutap_error limit; /* the size or disk limit that was reached, if any */
};

static int check_disk(struct kt_stream_out *stream, uint64_t file_bytes)
{
	uint64_t free_bytes, spare_bytes;
	struct statvfs disk;

	stream->disk_bytes = UINT64_MAX;
	if (!stream->is_on_disk || fstatvfs(stream->fd, &disk) || !disk.f_blocks)
		return 0;
	free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
	spare_bytes =
		MIN((uint64_t)disk.f_blocks * disk.f_frsize / 100 * SPARE_PERCENT, SPARE_BYTES);
	stream->disk_bytes = file_bytes + free_bytes - MIN(spare_bytes, free_bytes);
	return stream->disk_bytes < MIN_FILE_BYTES ? -ENOSPC : 0;
}

int kutap_recorder_stream(struct kutap_recorder *recorder, int fd, uint64_t max_bytes,
			  struct kutap_error *error)
{
	struct kt_stream_out stream = {
		.recorder = recorder,
		.fd = fd,
		.max_bytes = max_bytes ?: UINT64_MAX,
	};
	struct stat status;
	int err;

	if (recorder->starts || recorder->stream || recorder->live ||
	    recorder->options.given.flags & KUTAP_RECORDER_SNAPSHOTS)
		return kt_fail(
			error, -EINVAL,
			"a stream must be set once, before the start, and goes with neither a "
			"cursor nor KUTAP_RECORDER_SNAPSHOTS");
	if (stream.max_bytes < MIN_FILE_BYTES)
		return kt_fail(error, -EINVAL, "the size limit is too small: give 256k or more");
	if (fstat(fd, &status))
		return kt_fail_errno(error, "cannot write the trace");
	stream.is_on_disk = S_ISREG(status.st_mode);
	if (check_disk(&stream, 0))
		return kt_fail(error, -ENOSPC,
			       "the disk is nearly full: make room, or record to another");
	/* Once it has started, the rings must reach the file without any more memory. */
	err = kt_writer_new(fd, recorder->options.given.flags & KUTAP_RECORDER_COMPRESS,
			    &stream.writer, error);
	if (err)
		return err;
	recorder->stream = malloc(sizeof(stream));
	if (!recorder->stream) {
		kt_writer_close(stream.writer);
		return kt_no_memory(error);
	}
	*recorder->stream = stream;
	recorder->max_stream_bytes = MIN(stream.max_bytes, stream.disk_bytes);
	return 0;
}

void kt_stream_free(struct kt_stream_out *stream)
{
	if (stream)
		kt_writer_close(stream->writer);
	free(stream);
}

static uint64_t final_bytes_with(const struct kt_stream_out *stream, size_t bytes)
{
	return kt_writer_bound_bytes(stream->writer, bytes) +
	       kt_stack_stream_pending_bytes(stream->recorder->stack_stream) +
	       stream->recorder->rings.count * STOP_RECORD_BYTES;
}

static uint64_t last_names_bytes(const struct kt_stream_out *stream)
{
	return MIN(MIN(stream->max_bytes, stream->disk_bytes) / NAMES_SHARE, NAMES_BYTES);
}

static bool fits(const struct kt_stream_out *stream, uint64_t final_bytes)
{
	return final_bytes <= MIN(stream->max_bytes, stream->disk_bytes);
}

/* Stacks never end the file, and leave half of the room that is kept for names. */
static bool has_room_for_stacks(void *context, size_t bytes)
{
	const struct kt_stream_out *stream = context;

	return fits(stream, final_bytes_with(stream, bytes) + last_names_bytes(stream) / 2);
}

static int check_room(struct kt_stream_out *stream, size_t bytes)
{
	uint64_t final_bytes;

	if (fits(stream, final_bytes_with(stream, bytes)))
		return 0;
	kt_writer_join(stream->writer);
	final_bytes = final_bytes_with(stream, bytes);
	if (final_bytes > stream->max_bytes)
		return kt_fail(&stream->limit, -EFBIG, "the file has reached its size limit");
	if (final_bytes > stream->disk_bytes)
		return kt_fail(&stream->limit, -ENOSPC, "the disk is nearly full");
	return 0;
}

static int put_name(void *context, enum kt_name_kind kind, uint32_t scope, uint64_t id,
		    const char *text, struct kutap_error *error)
{
	struct kt_stream_out *stream = context;

	return check_room(stream, 2 * KT_CHUNK_HEADER_BYTES + strlen(text))
		       ?: kt_writer_name(stream->writer, kind, scope, id, text, error);
}

static int put_fragment(struct kt_ring *ring, const struct kt_fragment *fragment, bool after_gap,
			void *context, struct kutap_error *error)
{
	struct kt_stream_out *stream = context;
	int err = check_room(stream, fragment->bytes + last_names_bytes(stream));

	if (err)
		return err;
	if (stream->is_suspended && fragment->ticks > stream->pass_end.ticks)
		return AFTER_THE_PASS;
	if (kt_writer_is_behind(stream->writer))
		return READER_IS_BEHIND;
	kt_recorder_scan_fragment(stream->recorder, fragment);
	return kt_writer_fragment(stream->writer, fragment, error);
}

static void set_write_timeout(struct kt_stream_out *stream, enum kt_name_set which)
{
	if (which == KT_NAMES_LAST)
		kt_writer_fail_after(stream->writer, STALL_TIMEOUT_MS);
	else
		kt_writer_queue_after(stream->writer, PASS_WAIT_MS);
}

static int begin(struct kt_stream_out *stream, struct kutap_error *error)
{
	struct kutap_recorder *recorder = stream->recorder;
	struct kt_file_header header = kt_recorder_header(recorder, recorder->start);
	struct kt_name_sink sink = { put_name, stream };
	int err;

	stream->has_begun = true;
	kt_writer_begin(stream->writer, &header);
	kt_writer_use_threads(stream->writer, kt_recorder_threads(recorder));
	stream->watermark_ticks = recorder->start.ticks;
	err = kt_recorder_put_facts(recorder, &sink, error)
		      ?: kt_thread_list_put(&recorder->first_threads, &sink, error);
	kt_thread_list_free(&recorder->first_threads);
	if (err)
		return err;
	err = kt_stack_stream_open(recorder, stream->writer, has_room_for_stacks, &sink,
				   &recorder->stack_stream, error);
	return kt_recorder_defer_no_memory(recorder, err);
}

/* A suspended pass goes on ring by ring, so that it ends however fast the first ones fill. */
static int drain_rings(struct kt_stream_out *stream, struct kutap_error *error)
{
	struct kutap_recorder *recorder = stream->recorder;

	if (!stream->is_suspended) {
		stream->pass_end = recorder->latest;
		stream->next_ring = 0;
		return kt_rings_drain(&recorder->rings, recorder->words, put_fragment, stream,
				      error);
	}
	for (; stream->next_ring < recorder->rings.count; stream->next_ring++) {
		struct kt_rings one = { .all = &recorder->rings.all[stream->next_ring],
					.count = 1 };
		int err = kt_rings_drain(&one, recorder->words, put_fragment, stream, error);

		if (err && err != AFTER_THE_PASS)
			return err;
	}
	return 0;
}

static int put_stacks_and_names(struct kt_stream_out *stream, enum kt_name_set which,
				struct kutap_error *error)
{
	struct kutap_recorder *recorder = stream->recorder;
	struct kt_name_sink sink = { put_name, stream };
	int err = which == KT_NAMES_LAST ? kt_stack_stream_finish(recorder->stack_stream, error)
					 : kt_stack_stream_drain(recorder->stack_stream, error);

	err = kt_recorder_defer_no_memory(recorder, err)
		      ?: kt_recorder_put_names(recorder, which, &sink, error);
	return kt_recorder_defer_no_memory(recorder, err);
}

static int make_pass(struct kt_stream_out *stream, enum kt_name_set which,
		     struct kutap_error *error)
{
	int err;

	set_write_timeout(stream, which);
	err = stream->has_begun ? stream->limit.code : begin(stream, error);
	if (!err && kt_writer_is_behind(stream->writer))
		return READER_IS_BEHIND;
	if (!err) {
		check_disk(stream, kt_writer_bytes(stream->writer));
		err = drain_rings(stream, error);
		kt_writer_join(stream->writer);
		stream->is_suspended = err == READER_IS_BEHIND;
		err = err ?: put_stacks_and_names(stream, which, error)
			?: check_room(stream, KT_CHUNK_HEADER_BYTES + KT_CLOCK_SAMPLE_BYTES)
			?: kt_writer_watermark(stream->writer, &stream->pass_end, error);
	}
	if (!err)
		stream->watermark_ticks = stream->pass_end.ticks;
	else if (stream->limit.code && error)
		*error = stream->limit;
	return err;
}

int kt_stream_drain(struct kutap_recorder *recorder, struct kutap_error *error)
{
	struct kt_stream_out *stream = recorder->stream;
	int err;

	if (!stream || !recorder->starts || recorder->finished)
		return 0;
	err = make_pass(stream, KT_NAMES_NEW, error);
	if (err && err != READER_IS_BEHIND)
		return err;
	/* A stopped recorder needs its timer until the reader has caught up. */
	if (!recorder->running) {
		bool is_done = !err && stream->watermark_ticks == recorder->latest.ticks &&
			       !kt_writer_is_behind(stream->writer) &&
			       !kt_stack_stream_is_busy(recorder->stack_stream);

		kt_timer_repeat(recorder->timer_fd, is_done ? 0 : KT_DRAIN_PERIOD_NS);
	}
	return 0;
}

/* A STOP entry makes what is left in the ring show as unrecorded, not as one long span. */
static int put_stop_record(struct kt_stream_out *stream, const struct kt_ring *ring,
			   struct kutap_error *error)
{
	uint64_t ticks = kt_ring_untaken_ticks(ring) ?: stream->watermark_ticks;
	uint64_t words[] = {
		ticks << KUTAP_STAMP_SHIFT |
			KUTAP_ENTRY(KUTAP_ENTRY_TIME, ticks >> KUTAP_STAMP_BITS),
		ticks << KUTAP_STAMP_SHIFT | KUTAP_ENTRY(KUTAP_ENTRY_STOP, 0),
	};
	struct kt_fragment fragment = {
		.cpu = ring->cpu,
		.continues = ring->position.done || ring->position.commit,
		.ticks = ticks,
		.data = words,
		.bytes = sizeof(words),
	};

	return ring->stream == KT_STREAM_ENTRIES
		       ? kt_writer_fragment(stream->writer, &fragment, error)
		       : 0;
}

int kt_stream_finish(struct kutap_recorder *recorder, struct kutap_error *error)
{
	struct kt_stream_out *stream = recorder->stream;
	struct kt_name_sink sink = { put_name, stream };
	int err;

	if (!stream)
		return 0;
	if (!recorder->starts)
		return kt_fail(error, -ENODATA,
			       "nothing was recorded: the recording never started");
	kt_recorder_set_timer(recorder);
	stream->is_suspended = false;
	err = make_pass(stream, KT_NAMES_LAST, error)
		      ?: kt_resource_list_put(&recorder->last_resources, &sink, error);
	if (stream->limit.code) {
		/* As many as fit. A failure to write them stays with the writer. */
		kt_recorder_defer_no_memory(recorder,
					    kt_stack_stream_finish(recorder->stack_stream, NULL));
		kt_recorder_defer_no_memory(
			recorder, kt_recorder_put_names(recorder, KT_NAMES_LAST, &sink, NULL));
		err = 0;
		for (size_t i = 0; i < recorder->rings.count && !err; i++)
			err = put_stop_record(stream, &recorder->rings.all[i], error);
	}
	return err ?: kt_writer_finish(stream->writer, &recorder->latest, error);
}

void kt_stream_status(const struct kutap_recorder *recorder, struct kutap_status *status)
{
	const struct kt_stream_out *stream = recorder->stream;
	uint64_t events = 0;

	if (!stream || !stream->has_begun)
		return;
	status->written_bytes = kt_writer_bytes(stream->writer);
	status->limit = stream->limit.code;
	if (!stream->limit.code)
		return;
	for (size_t i = 0; i < recorder->rings.count; i++) {
		const struct kt_ring *ring = &recorder->rings.all[i];

		events += ring->position.events;
		/* If the limit came in the very last pass, some rings were taken to their end. */
		if (!recorder->running && ring->position.events == kt_ring_events(ring))
			events -= kt_ring_events_between(ring, recorder->latest.ticks + 1,
							 UINT64_MAX);
	}
	status->events = MIN(status->events, events - MIN(recorder->early_events, events));
}
