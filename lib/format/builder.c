// SPDX-License-Identifier: MIT
#include "format/builder.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/util.h"
#include "format/encoder.h"
#include "format/records.h"

/* A watermark cuts every CPU's block short, so there is one only after this many blocks a CPU. */
#define BLOCKS_PER_WATERMARK 8

struct builder_cpu {
	struct kt_encoder encoder;
	struct kutap_block block;
	uint32_t written_words;
	struct kutap_block *records; /* of tracepoints, once it has had one */
};

struct kt_builder {
	struct kt_writer *writer;
	struct kt_file_header header;
	struct kutap_error failure;
	uint32_t cpu_ids;
	uint32_t cpu_count;
	uint32_t blocks_since_watermark;
	struct builder_cpu *cpus[KT_MAX_CPUS];
};

static void write_fragment(struct kt_builder *builder, struct builder_cpu *cpu)
{
	uint32_t words = KUTAP_COMMIT_WORDS(cpu->block.commit);
	struct kt_fragment fragment = {
		.cpu = cpu->encoder.cpu,
		.continues = cpu->written_words,
		.ticks = cpu->block.start_ticks,
		.data = cpu->block.words + cpu->written_words,
		.bytes = (words - cpu->written_words) * sizeof(uint64_t),
	};

	if (fragment.bytes)
		kt_writer_fragment(builder->writer, &fragment, &builder->failure);
	cpu->written_words = words;
	cpu->encoder.merge_words = UINT32_MAX;
}

static void write_records(struct kt_builder *builder, struct builder_cpu *cpu)
{
	struct kt_fragment fragment = { .cpu = cpu->encoder.cpu, .stream = KT_STREAM_TRACEPOINTS };

	if (!cpu->records || !cpu->records->commit)
		return;
	fragment.ticks = cpu->records->words[0];
	fragment.data = cpu->records->words;
	fragment.bytes = KUTAP_COMMIT_WORDS(cpu->records->commit) * sizeof(uint64_t);
	kt_writer_fragment(builder->writer, &fragment, &builder->failure);
	cpu->records->commit = 0;
	builder->blocks_since_watermark++;
}

static struct kutap_block *next_block(struct kt_encoder *encoder, void *context)
{
	struct kt_builder *builder = context;
	struct builder_cpu *cpu = builder->cpus[encoder->cpu];

	write_fragment(builder, cpu);
	builder->blocks_since_watermark++;
	cpu->written_words = 0;
	cpu->block.sequence++;
	return &cpu->block;
}

static struct kt_clock_sample flush_until(struct kt_builder *builder, uint64_t ticks)
{
	const struct kt_file_header *header = &builder->header;
	__int128 counts =
		(__int128)(int64_t)(ticks - header->start.ticks) * (1 << header->clock_shift);
	uint64_t elapsed_ns = counts * NS_PER_S / MAX(header->clock_hz, 1);

	for (uint32_t i = 0; i < builder->cpu_ids; i++) {
		if (builder->cpus[i]) {
			write_fragment(builder, builder->cpus[i]);
			write_records(builder, builder->cpus[i]);
		}
	}
	builder->blocks_since_watermark = 0;
	return (struct kt_clock_sample){ ticks, header->start.unix_ns + elapsed_ns,
					 header->start.monotonic_ns + elapsed_ns };
}

int kt_builder_open(int fd, const struct kt_file_header *header, bool compress,
		    struct kt_builder **result, struct kutap_error *error)
{
	struct kt_builder *builder = calloc(1, sizeof(*builder));
	int err;

	if (!builder)
		return kt_no_memory(error);
	builder->header = *header;
	err = kt_writer_open(fd, header, compress, &builder->writer, error);
	if (err) {
		free(builder);
		return err;
	}
	*result = builder;
	return 0;
}

void kt_builder_close(struct kt_builder *builder)
{
	if (!builder)
		return;
	for (uint32_t i = 0; i < builder->cpu_ids; i++) {
		if (builder->cpus[i])
			free(builder->cpus[i]->records);
		free(builder->cpus[i]);
	}
	kt_writer_close(builder->writer);
	free(builder);
}

struct kt_writer *kt_builder_writer(struct kt_builder *builder)
{
	return builder->writer;
}

static int put_tracepoint(struct kt_builder *builder, struct builder_cpu *cpu, uint64_t ticks,
			  const struct kutap_event *event, struct kutap_error *error)
{
	struct kt_record record = {
		.ticks = ticks,
		.data = event->data,
		.tid = event->thread ? event->thread->tid : cpu->encoder.tid,
		.bytes = MIN(event->data_bytes, KT_RECORD_MAX_BYTES),
		.format = event->code,
	};

	if (!cpu->records)
		cpu->records = calloc(1, sizeof(*cpu->records));
	if (!cpu->records)
		return kt_no_memory(error);
	if (!kt_record_fits(cpu->records, &record))
		write_records(builder, cpu);
	kt_record_append(cpu->records, &record, 1);
	return kt_error_copy(error, &builder->failure);
}

int kt_builder_put(struct kt_builder *builder, uint64_t ticks, const struct kutap_event *event,
		   struct kutap_error *error)
{
	struct builder_cpu *cpu;

	if (event->type == KUTAP_EVENT_COUNTER)
		return 0;
	if (event->cpu >= KT_MAX_CPUS)
		return kt_fail(error, -E2BIG, "CPU %u is beyond the limit of %d", event->cpu,
			       KT_MAX_CPUS);
	cpu = builder->cpus[event->cpu];
	if (!cpu) {
		cpu = builder->cpus[event->cpu] = calloc(1, sizeof(*cpu));
		if (!cpu)
			return kt_no_memory(error);
		kt_encoder_init(&cpu->encoder, event->cpu, next_block, builder);
		builder->cpu_ids = MAX(builder->cpu_ids, event->cpu + 1);
		builder->cpu_count++;
	}
	if (builder->blocks_since_watermark >= BLOCKS_PER_WATERMARK * builder->cpu_count) {
		struct kt_clock_sample sample = flush_until(builder, ticks);

		kt_writer_watermark(builder->writer, &sample, &builder->failure);
	}
	if (event->type == KUTAP_EVENT_TRACEPOINT)
		return put_tracepoint(builder, cpu, ticks, event, error);
	if (kt_encoder_put(&cpu->encoder, ticks, event))
		return kt_fail(error, -EINVAL, "a block cannot hold an event of type %u",
			       event->type);
	return kt_error_copy(error, &builder->failure);
}

int kt_builder_finish(struct kt_builder *builder, uint64_t end_ticks, struct kutap_error *error)
{
	struct kt_clock_sample end = flush_until(builder, end_ticks);

	kt_writer_finish(builder->writer, &end, &builder->failure);
	return kt_error_copy(error, &builder->failure);
}
