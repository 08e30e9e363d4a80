// SPDX-License-Identifier: MIT
/* Copies the rings to memory, oldest first so as to outrun the writers, and only then writes. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/abi.h"
#include "base/error.h"
#include "base/util.h"
#include "record/recorder.h"

/* Readers hold this many pieces' worth of bookkeeping. */
#define PIECES_A_WATERMARK 256
#define PIECES_A_COLLECTION 32
/* At copying, if a writer laps a whole ring meanwhile. */
#define ATTEMPTS 3

struct ring_copy {
	struct kt_position position;
	uint64_t goal;
	size_t first_piece; /* those before it are cut off by a block that was overwritten */
	size_t piece_count; /* from that one on */
};

struct copied_piece {
	struct kt_piece piece;
	size_t ring;
	size_t serial;
};

struct snapshot {
	struct kutap_recorder *recorder;
	struct ring_copy *rings;
	size_t ring_count;
	struct copied_piece *pieces;
	size_t piece_count;
	uint64_t *words;
	size_t word_bytes;
	struct kt_moment start;
	struct kt_moment end;
	struct kutap_snapshot_result result;
};

static void free_copy(struct snapshot *snapshot)
{
	free(snapshot->rings);
	free(snapshot->pieces);
	if (snapshot->word_bytes)
		munmap(snapshot->words, snapshot->word_bytes);
	*snapshot = (struct snapshot){ .recorder = snapshot->recorder, .result = snapshot->result };
}

static int plan(struct snapshot *snapshot, struct kutap_error *error)
{
	const struct kt_rings *rings = &snapshot->recorder->rings;
	size_t blocks = 1 + rings->count, bytes;

	snapshot->end = snapshot->recorder->latest;
	snapshot->ring_count = rings->count;
	snapshot->rings = calloc(rings->count + 1, sizeof(*snapshot->rings));
	if (!snapshot->rings)
		return kt_no_memory(error);
	for (size_t i = 0; i < rings->count; i++) {
		struct ring_copy *copy = &snapshot->rings[i];

		copy->goal = kt_ring_head(&rings->all[i]);
		copy->position.done = kt_ring_oldest(&rings->all[i], copy->goal) - 1;
		blocks += copy->goal - copy->position.done;
	}
	snapshot->pieces = calloc(blocks, sizeof(*snapshot->pieces));
	/* Not from the heap, which might keep it. */
	bytes = blocks * KT_PIECE_WORDS * sizeof(*snapshot->words);
	snapshot->words =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	snapshot->word_bytes = snapshot->words == MAP_FAILED ? 0 : bytes;
	if (!snapshot->pieces || !snapshot->word_bytes)
		return kt_fail(error, -ENOMEM, "out of memory for a snapshot of %zu MiB",
			       blocks * KUTAP_BLOCK_BYTES >> 20);
	return 0;
}

/* Returns whether the ring has more. */
static bool copy_block(struct snapshot *snapshot, size_t index)
{
	struct copied_piece *copied = &snapshot->pieces[snapshot->piece_count];
	struct ring_copy *copy = &snapshot->rings[index];
	uint64_t done = copy->position.done;

	/* The head is taken as far as it has got, once. */
	if (copy->position.commit)
		return false;
	switch (kt_ring_take(&snapshot->recorder->rings.all[index], &copy->position, copy->goal,
			     snapshot->words + snapshot->piece_count * KT_PIECE_WORDS,
			     &copied->piece)) {
	case KT_TOOK_PIECE:
		copied->ring = index;
		copied->serial = snapshot->piece_count++;
		copy->piece_count++;
		return true;
	case KT_TOOK_TOO_LONG:
		snapshot->result.overwritten_bytes +=
			(MIN(copy->position.done, copy->goal) - done) * KUTAP_BLOCK_BYTES;
		copy->first_piece = snapshot->piece_count;
		copy->piece_count = 0;
		return true;
	default:
		return false;
	}
}

static int compare_pieces(const void *left, const void *right)
{
	const struct copied_piece *a = left, *b = right;

	if (a->piece.ticks != b->piece.ticks)
		return a->piece.ticks < b->piece.ticks ? -1 : 1;
	return a->serial < b->serial ? -1 : 1;
}

/* A CPU of which nothing is left still has its lane, which shows as unrecorded. */
static void add_empty_lane(struct snapshot *snapshot, size_t index)
{
	uint64_t *words = snapshot->words + snapshot->piece_count * KT_PIECE_WORDS;
	uint64_t ticks = snapshot->end.ticks;

	words[0] = ticks << KUTAP_STAMP_SHIFT | KUTAP_ENTRY(KUTAP_ENTRY_STOP, 0);
	snapshot->pieces[snapshot->piece_count] = (struct copied_piece){
		.piece = { .cpu = snapshot->recorder->rings.all[index].cpu,
			   .ticks = ticks,
			   .data = words,
			   .bytes = sizeof(*words) },
		.ring = index,
		.serial = snapshot->piece_count,
	};
	snapshot->piece_count++;
}

/* Returns false if all of some CPU's ring was overwritten. */
static bool copy_rings(struct snapshot *snapshot)
{
	bool more = true, has_all = true;
	size_t kept = 0;

	while (more) {
		more = false;
		for (size_t i = 0; i < snapshot->ring_count; i++)
			more |= copy_block(snapshot, i);
	}
	for (size_t i = 0; i < snapshot->ring_count; i++) {
		if (snapshot->rings[i].goal && !snapshot->rings[i].piece_count &&
		    snapshot->recorder->rings.all[i].stream == KT_STREAM_ENTRIES) {
			add_empty_lane(snapshot, i);
			has_all = false;
		}
	}
	for (size_t i = 0; i < snapshot->piece_count; i++) {
		const struct copied_piece *copied = &snapshot->pieces[i];

		if (i >= snapshot->rings[copied->ring].first_piece)
			snapshot->pieces[kept++] = *copied;
		else
			snapshot->result.overwritten_bytes += copied->piece.bytes;
	}
	snapshot->piece_count = kept;
	qsort(snapshot->pieces, kept, sizeof(*snapshot->pieces), compare_pieces);
	return has_all;
}

static int make_copy(struct snapshot *snapshot, struct kutap_error *error)
{
	for (int attempt = 1;; attempt++) {
		int err = kt_recorder_collect(snapshot->recorder, error) ?: plan(snapshot, error);

		if (err || copy_rings(snapshot) || attempt == ATTEMPTS)
			return err;
		free_copy(snapshot);
	}
}

/* From the end, which is nearest to what matters, and after any step of the wall clock. */
static struct kt_moment moment_at(const struct snapshot *snapshot, uint64_t ticks)
{
	const struct kutap_recorder *recorder = snapshot->recorder;
	struct kt_moment moment = snapshot->end;
	int64_t before_ns;

	ticks = MIN(MAX(ticks, recorder->start.ticks), moment.ticks);
	before_ns = kt_source_ns(recorder->source, moment.ticks - ticks);
	return (struct kt_moment){ ticks, moment.unix_ns - before_ns,
				   moment.monotonic_ns - before_ns };
}

static int put_firing(const struct snapshot *snapshot, const struct kutap_firing *firing,
		      const struct kt_name_sink *sink, struct kutap_error *error)
{
	const struct kutap_recorder *recorder = snapshot->recorder;
	int64_t offset_ns =
		kt_source_ns(recorder->source, snapshot->start.ticks - recorder->start.ticks);
	char numbers[128];

	snprintf(numbers, sizeof(numbers), "%" PRId64 " %" PRId64 " %u %u %u %u",
		 firing->start_ns - offset_ns, firing->dur_ns, firing->tid, firing->pid,
		 firing->uid, firing->unfinished);
	return kt_put_name(sink, KT_NAME_FACT, 0, KT_FACT_FIRING, numbers, error)
		?: kt_put_name(sink, KT_NAME_FACT, 0, KT_FACT_FIRING_RULE, firing->rule ?: "", error)
		?: kt_put_name(sink, KT_NAME_FACT, 0, KT_FACT_FIRING_THREAD,
			       firing->thread_name ?: "", error);
}

static int put_pieces(const struct snapshot *snapshot, struct kt_writer *writer,
		      struct kutap_error *error)
{
	int err = 0;

	for (size_t i = 0; i < snapshot->piece_count && !err; i++) {
		const struct kt_piece *piece = &snapshot->pieces[i].piece;

		if (i && i % PIECES_A_WATERMARK == 0) {
			struct kt_moment moment = moment_at(snapshot, piece->ticks);

			err = kt_writer_watermark(writer, &moment, error);
		}
		/* Only the module fills its rings without our help. */
		if (!err && i % PIECES_A_COLLECTION == 0 &&
		    snapshot->recorder->source->kind != KUTAP_SOURCE_MODULE)
			err = kt_recorder_collect(snapshot->recorder, error);
		err = err ?: kt_writer_piece(writer, piece, error);
	}
	return err;
}

static int write_file(struct snapshot *snapshot, int fd, const struct kutap_firing *firing,
		      struct kutap_error *error)
{
	struct kutap_recorder *recorder = snapshot->recorder;
	struct kt_file_header header = kt_recorder_header(recorder, snapshot->start);
	struct kt_name_sink sink;
	struct kt_writer *writer;
	int err =
		kt_writer_open(fd, &header, recorder->options.given.flags & KUTAP_RECORDER_COMPRESS,
			       &writer, error);

	if (err)
		return err;
	sink = kt_writer_sink(writer);
	for (size_t i = 0; i < snapshot->piece_count; i++)
		kt_recorder_show_piece(recorder, &snapshot->pieces[i].piece);
	err = kt_recorder_put_facts(recorder, &sink, error)
		?: kt_recorder_put_names(recorder, KT_NAMING_ALL, &sink, error)
		?: (firing ? put_firing(snapshot, firing, &sink, error) : 0)
		?: put_pieces(snapshot, writer, error)
		?: kt_writer_finish(writer, &snapshot->end, error);
	snapshot->result.bytes = kt_writer_bytes(writer);
	kt_writer_close(writer);
	return err;
}

int kutap_recorder_snapshot(struct kutap_recorder *recorder, int fd,
			    const struct kutap_firing *firing, struct kutap_snapshot_result *result,
			    struct kutap_error *error)
{
	struct snapshot snapshot = { .recorder = recorder };
	int err;

	if (!recorder->starts)
		return kt_fail(error, -ENODATA, "nothing has been recorded yet: start first");
	err = make_copy(&snapshot, error);
	if (!err) {
		snapshot.start =
			moment_at(&snapshot, snapshot.piece_count ? snapshot.pieces[0].piece.ticks
								  : UINT64_MAX);
		snapshot.result.duration_ns =
			kt_source_ns(recorder->source, snapshot.end.ticks - snapshot.start.ticks);
		err = write_file(&snapshot, fd, firing, error);
	}
	free_copy(&snapshot);
	return err ?: kt_struct_export(result, &snapshot.result, sizeof(snapshot.result), error);
}
