// SPDX-License-Identifier: MIT
/* Writes a captured snapshot. The file's own pages count as memory that the snapshot takes. */
#include "record/snapshot.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/abi.h"
#include "base/error.h"
#include "format/codec.h"
#include "format/firing.h"
#include "record/system.h"

/* Bounds how many blocks a reader of the file must keep track of. */
#define BLOCKS_PER_WATERMARK 256
#define BLOCKS_PER_COLLECT 32
/* Of the spare memory, dirty pages take an eighth at most, and a file that stays in it half. */
#define DIRTY_SHARE 8
#define MIN_DIRTY_BYTES (UINT64_C(256) << 10)
#define RESIDENT_SHARE 2

struct output {
	struct kutap_snapshot *snapshot;
	struct kt_writer *writer;
	int fd;
	bool compresses;
	bool collects; /* the source depends on this thread to fill the rings */
	uint64_t flush_at_bytes;
	uint64_t most_dirty_bytes;
};

/* Extrapolates back from the last sample, which is near the stall and after any clock step. */
static struct kt_clock_sample sample_at(const struct kutap_snapshot *snapshot, uint64_t ticks)
{
	const struct kutap_recorder *recorder = snapshot->recorder;
	struct kt_clock_sample sample = snapshot->end;
	int64_t before_ns;

	ticks = MIN(MAX(ticks, recorder->start.ticks), snapshot->cut_ticks);
	before_ns = kt_source_ns(recorder->source, sample.ticks - ticks);
	return (struct kt_clock_sample){ ticks, sample.unix_ns - before_ns,
					 sample.monotonic_ns - before_ns };
}

static int measure_compressed(struct kutap_snapshot *snapshot, struct kutap_error *error)
{
	struct kt_codec_state codec = { 0 };
	void *packed = malloc(KUTAP_BLOCK_BYTES);
	int bytes = packed ? 0 : -ENOMEM;

	for (size_t i = 0; i < snapshot->block_count && bytes >= 0; i++) {
		struct kt_snapshot_block *block = &snapshot->blocks[i];
		struct kt_fragment fragment;

		kt_snapshot_fragment(snapshot, block, &fragment);
		bytes = kt_compress(&codec,
				    fragment.stream == KT_STREAM_ENTRIES ? KT_CODEC_ZSTD_WORDS
									 : KT_CODEC_ZSTD,
				    packed, fragment.data, fragment.bytes);
		block->cost_bytes =
			KT_CHUNK_HEADER_BYTES + (bytes > 0 ? (size_t)bytes : fragment.bytes);
	}
	kt_codec_free(&codec);
	free(packed);
	return bytes < 0 ? kt_no_memory(error) : 0;
}

/* Copies are freed as they are written, so their memory counts as spare. */
static int fit_in_memory(struct output *output, const struct kt_spare_memory *spare,
			 struct kutap_error *error)
{
	struct kutap_snapshot *snapshot = output->snapshot;
	uint64_t room_bytes =
		spare->bytes / RESIDENT_SHARE + snapshot->copies_bytes / RESIDENT_SHARE;
	int err;

	if ((uint64_t)snapshot->block_count * KUTAP_BLOCK_BYTES <= room_bytes)
		return 0;
	output->compresses = true;
	err = measure_compressed(snapshot, error);
	if (err || kt_snapshot_cut(snapshot, room_bytes))
		return err;
	return kt_fail(error, -ENOMEM,
		       "the file would stay in memory, of which %s leaves too little: write "
		       "snapshots to a disk",
		       spare->limit);
}

static bool stays_in_memory(int fd)
{
	struct fiemap extents = { .fm_length = 1 };
	struct statfs system;

	if (fstatfs(fd, &system))
		return false;
	/* An overlay hides the type of its upper layer, but tmpfs is the one without extents. */
	if (system.f_type == OVERLAYFS_SUPER_MAGIC)
		return ioctl(fd, FS_IOC_FIEMAP, &extents) && errno == EOPNOTSUPP;
	return system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC;
}

static int plan_output(struct output *output, struct kutap_error *error)
{
	struct kt_spare_memory spare;
	struct stat status;

	output->flush_at_bytes = UINT64_MAX;
	if (fstat(output->fd, &status) || !(S_ISREG(status.st_mode) || S_ISBLK(status.st_mode)))
		return 0;
	kt_spare_memory_read(&spare);
	spare.bytes -= MIN(spare.bytes, output->snapshot->reserved_bytes);
	if (S_ISREG(status.st_mode) && stays_in_memory(output->fd))
		return fit_in_memory(output, &spare, error);
	output->most_dirty_bytes = MAX(spare.bytes / DIRTY_SHARE, MIN_DIRTY_BYTES);
	output->flush_at_bytes = output->most_dirty_bytes;
	return 0;
}

/* Not with sync_file_range(), which does nothing on overlayfs and leaves NFS's pages pinned. */
static int flush(struct output *output, struct kutap_error *error)
{
	output->flush_at_bytes = kt_writer_bytes(output->writer) + output->most_dirty_bytes;
	if (fdatasync(output->fd) && errno != EINVAL)
		return kt_fail_errno(error, "cannot write the trace");
	posix_fadvise(output->fd, 0, 0, POSIX_FADV_DONTNEED);
	return 0;
}

static int put_names(const struct kutap_snapshot *snapshot, struct kt_writer *writer,
		     const struct kt_clock_sample *start, struct kutap_error *error)
{
	const struct kutap_recorder *recorder = snapshot->recorder;
	const struct kutap_firing *firing = &snapshot->firing;
	int64_t offset_ns = kt_source_ns(recorder->source, start->ticks - recorder->start.ticks);
	char text[KT_FIRING_FACT_BYTES];
	int err = 0;

	for (size_t i = 0; i < snapshot->name_count && !err; i++) {
		const struct kt_snapshot_name *name = &snapshot->names[i];

		err = kt_writer_name(writer, name->kind, name->scope, name->id, name->text, error);
	}
	if (!err && snapshot->has_firing)
		err = kt_writer_name(writer, KT_NAME_FACT, 0, KT_FACT_FIRING,
				     kt_firing_fact(firing, offset_ns, text), error);
	if (!err && snapshot->result.left_out_bytes) {
		snprintf(
			text, sizeof(text),
			"memory was short, so %.1f MiB of the rings were left out of this snapshot",
			snapshot->result.left_out_bytes / (double)(1 << 20));
		err = kt_writer_name(writer, KT_NAME_FACT, KT_WARNING_RINGS_LEFT_OUT,
				     KT_FACT_WARNING, text, error);
	}
	return err;
}

static int put_block(struct output *output, struct kt_snapshot_block *block,
		     struct kutap_error *error)
{
	struct kutap_snapshot *snapshot = output->snapshot;
	struct kt_snapshot_ring *ring = block->ring;
	uint64_t sequence = block->info.sequence;
	struct kt_fragment fragment;
	int err;

	if (!kt_snapshot_fragment(snapshot, block, &fragment))
		return kt_fail(error, -ESTALE, "a ring was overwritten although it was held");
	if (!block->copy)
		kt_snapshot_hold(snapshot, ring, sequence < ring->head ? sequence + 1 : 0);
	if (!ring->is_in_file && sequence > 1 && fragment.stream == KT_STREAM_ENTRIES)
		snapshot->result.late_cpus +=
			snapshot->has_firing && fragment.ticks > snapshot->stall_start_ticks;
	ring->is_in_file = true;
	err = kt_writer_fragment(output->writer, &fragment, error);
	kt_snapshot_free_copy(block);
	if (!err && kt_writer_bytes(output->writer) >= output->flush_at_bytes)
		err = flush(output, error);
	return err;
}

static int put_blocks(struct output *output, struct kutap_error *error)
{
	struct kutap_snapshot *snapshot = output->snapshot;
	int err = 0;

	for (size_t i = 0; i < snapshot->block_count && !err; i++) {
		if (i && i % BLOCKS_PER_WATERMARK == 0) {
			struct kt_clock_sample sample =
				sample_at(snapshot, snapshot->blocks[i].info.start_ticks);

			err = kt_writer_watermark(output->writer, &sample, error);
		}
		if (!err && output->collects && i % BLOCKS_PER_COLLECT == 0)
			err = kt_recorder_collect(snapshot->recorder, error);
		err = err ?: put_block(output, &snapshot->blocks[i], error);
	}
	return err;
}

/* A CPU with no block left still appears, and shows as unrecorded. */
static int put_empty_cpus(struct output *output, struct kutap_error *error)
{
	struct kutap_snapshot *snapshot = output->snapshot;
	uint64_t stop = snapshot->cut_ticks << KUTAP_STAMP_SHIFT | KUTAP_ENTRY(KUTAP_ENTRY_STOP, 0);
	struct kt_fragment fragment = { .ticks = snapshot->cut_ticks,
					.data = &stop,
					.bytes = sizeof(stop) };
	int err = 0;

	for (size_t i = 0; i < snapshot->ring_count && !err; i++) {
		const struct kt_snapshot_ring *ring = &snapshot->rings[i];

		if (ring->is_in_file || !ring->head || ring->ring.stream != KT_STREAM_ENTRIES)
			continue;
		snapshot->result.late_cpus += snapshot->has_firing;
		fragment.cpu = ring->ring.cpu;
		err = kt_writer_fragment(output->writer, &fragment, error);
	}
	return err;
}

static int write_file(struct output *output, struct kutap_error *error)
{
	struct kutap_snapshot *snapshot = output->snapshot;
	struct kt_clock_sample start =
		sample_at(snapshot, snapshot->block_count ? snapshot->blocks[0].info.start_ticks
							  : UINT64_MAX);
	struct kt_clock_sample end = sample_at(snapshot, UINT64_MAX);
	struct kt_file_header header = kt_recorder_header(snapshot->recorder, start);
	int err = kt_writer_open(output->fd, &header, output->compresses, &output->writer, error);

	if (err)
		return err;
	kt_writer_use_threads(output->writer, snapshot->threads);
	err = put_names(snapshot, output->writer, &start, error)
		?: put_blocks(output, error)
		?: put_empty_cpus(output, error)
		?: kt_snapshot_stacks_write(snapshot, output->writer, start.ticks, output->collects, error)
		?: kt_writer_finish(output->writer, &end, error);
	snapshot->result.bytes = kt_writer_bytes(output->writer);
	snapshot->result.duration_ns =
		kt_source_ns(snapshot->recorder->source, end.ticks - start.ticks);
	kt_writer_close(output->writer);
	return err;
}

static int write_snapshot(struct kutap_snapshot *snapshot, int fd, bool collects,
			  struct kutap_snapshot_result *result, struct kutap_error *error)
{
	struct output output = {
		.snapshot = snapshot,
		.fd = fd,
		.compresses = snapshot->recorder->options.given.flags & KUTAP_RECORDER_COMPRESS,
		.collects = collects,
	};
	int err;

	if (snapshot->is_written)
		return kt_fail(error, -EINVAL, "a snapshot is written only once: capture another");
	snapshot->is_written = true;
	err = plan_output(&output, error) ?: write_file(&output, error);
	for (size_t i = 0; i < snapshot->ring_count; i++)
		kt_snapshot_hold(snapshot, &snapshot->rings[i], 0);
	return err ?: kt_struct_export(result, &snapshot->result, sizeof(snapshot->result), error);
}

int kutap_snapshot_write(struct kutap_snapshot *snapshot, int fd,
			 struct kutap_snapshot_result *result, struct kutap_error *error)
{
	return write_snapshot(snapshot, fd, false, result, error);
}

int kutap_recorder_snapshot(struct kutap_recorder *recorder, int fd,
			    const struct kutap_firing *firing, struct kutap_snapshot_result *result,
			    struct kutap_error *error)
{
	struct kutap_snapshot *snapshot;
	int err =
		kutap_recorder_capture(recorder, firing, &snapshot, error)
			?: write_snapshot(snapshot, fd, recorder->source->is_timed, result, error);

	kutap_snapshot_close(snapshot);
	return err;
}
