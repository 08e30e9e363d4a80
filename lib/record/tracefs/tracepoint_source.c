// SPDX-License-Identifier: MIT
/*
 * Wraps either source, and adds the tracepoints that were asked for by name, on its clock. They
 * have a tracefs instance of their own, so that their filters and floods cannot harm the rest.
 */
#include <stdlib.h>

#include "base/error.h"
#include "format/tracepoint_format.h"
#include "record/system.h"
#include "record/tracefs/memory_ring.h"
#include "record/tracefs/reader.h"
#include "record/tracefs/tracepoint_list.h"

#define CLOCK_PAIR_ATTEMPTS 8

struct tp_cpu {
	struct kt_memory_ring ring;
	struct kutap_block *block;
	uint64_t pending_losses;
};

struct tp_source {
	struct kt_source source;
	struct kt_source *inner;
	const struct kt_options *options;
	struct kt_tp_list list;
	struct kt_tracefs_reader reader;
	/* Records outside this range are dropped. */
	uint64_t start_ticks;
	uint64_t stop_ticks;
	struct tp_cpu *cpus[KT_MAX_CPUS];
	uint8_t counter_counts[UINT16_MAX + 1]; /* by format */
};

#ifdef __aarch64__
/* tracefs has no clock for arm64's counter, but its raw clock is that counter, scaled. */
static void sync_clocks(struct tp_source *tp)
{
	struct kt_tracefs_clock *clock = &tp->reader.clock;
	uint64_t tightest = UINT64_MAX;

	for (int i = 0; clock->rate && i < CLOCK_PAIR_ATTEMPTS; i++) {
		uint64_t before, after;
		int64_t raw_ns;

		__asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(before) : : "memory");
		raw_ns = kt_clock_ns(CLOCK_MONOTONIC_RAW);
		__asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(after) : : "memory");
		if (after - before >= tightest)
			continue;
		tightest = after - before;
		clock->stamp_base = raw_ns - kt_monotonic_offset_ns();
		clock->tick_base = (before + tightest / 2) >> tp->source.clock_shift;
	}
}
#else
static void sync_clocks(struct tp_source *tp)
{
}
#endif

static struct kt_tracefs_clock clock_of(const struct kt_source *source)
{
	if (strcmp(source->clock_name, "cntvct") == 0)
		return (struct kt_tracefs_clock){
			.name = "mono_raw",
			.rate = kt_source_ticks(source, INT64_C(1) << 32),
		};
	return (struct kt_tracefs_clock){
		.name = strcmp(source->clock_name, "tsc") == 0 ? "x86-tsc" : "mono",
		.shift = source->clock_shift,
	};
}

static struct tp_cpu *cpu_of(struct tp_source *tp, uint32_t id)
{
	struct tp_cpu *cpu = tp->cpus[id];

	if (cpu)
		return cpu;
	cpu = calloc(1, sizeof(*cpu));
	if (cpu &&
	    kt_memory_ring_open(&cpu->ring, &tp->source, tp->options, id, KT_STREAM_TRACEPOINTS)) {
		kt_memory_ring_close(&cpu->ring);
		free(cpu);
		return NULL;
	}
	return tp->cpus[id] = cpu;
}

static bool append(struct tp_cpu *cpu, const struct kt_record *record, uint32_t events)
{
	if (!cpu->block || !kt_record_fits(cpu->block, record)) {
		struct kutap_block *next = kt_memory_ring_advance(&cpu->ring);

		if (!next)
			return false;
		cpu->block = next;
		next->start_ticks = record->ticks;
	}
	kt_record_append(cpu->block, record, events);
	return true;
}

static bool flush_losses(struct tp_cpu *cpu, uint64_t ticks)
{
	struct kt_record record = {
		.ticks = ticks,
		.data = &cpu->pending_losses,
		.bytes = sizeof(cpu->pending_losses),
		.kind = KT_RECORD_LOST,
	};

	if (cpu->pending_losses && append(cpu, &record, 0))
		cpu->pending_losses = 0;
	return !cpu->pending_losses;
}

static int take_loss(void *context, uint32_t id, uint64_t until_ticks, uint64_t count)
{
	struct tp_source *tp = context;
	struct tp_cpu *cpu;

	if (until_ticks < tp->start_ticks)
		return 0;
	cpu = cpu_of(tp, id);
	if (!cpu)
		return -ENOMEM;
	cpu->pending_losses += count;
	cpu->ring.status.lost[KUTAP_CLASS_OTHER] += count;
	return 0;
}

static int take_record(void *context, uint32_t id, const struct kt_record *record)
{
	struct tp_source *tp = context;
	struct tp_cpu *cpu;

	if (record->ticks < tp->start_ticks || record->ticks > tp->stop_ticks)
		return 0;
	cpu = cpu_of(tp, id);
	if (!cpu)
		return -ENOMEM;
	if (record->bytes > KT_RECORD_MAX_BYTES || !flush_losses(cpu, record->ticks) ||
	    !append(cpu, record, 1 + tp->counter_counts[record->format]))
		return take_loss(tp, id, record->ticks, 1);
	return 0;
}

static int read_until(struct tp_source *tp, uint64_t ticks, struct kutap_error *error)
{
	struct kt_tracefs_callbacks callbacks = { take_record, take_loss, tp };

	tp->source.hooks = tp->inner->hooks;
	tp->source.warnings |= tp->inner->warnings;
	sync_clocks(tp);
	return kt_tracefs_read(&tp->reader, ticks, &callbacks, error);
}

static int detach(struct tp_source *tp, struct kutap_error *error)
{
	int err = kt_instance_switch(&tp->reader.instance, false, error);

	kt_instance_disable_all(&tp->reader.instance);
	err = err ?: read_until(tp, UINT64_MAX, error);
	kt_tracefs_set_timer(&tp->reader, false);
	return err;
}

static int start(struct kt_source *source, struct kt_clock_sample *sample,
		 struct kutap_error *error)
{
	struct tp_source *tp = (struct tp_source *)source;
	struct kt_instance *instance = &tp->reader.instance;
	int err = 0;

	/* ENOENT is no error: the tracepoint's module has been unloaded. */
	for (size_t i = 0; i < tp->list.count && !err; i++)
		if (!kt_instance_enable(instance, tp->list.all[i].name) && errno != ENOENT)
			err = kt_fail_errno(error, "cannot switch %s on", tp->list.all[i].name);
	err = err ?: kt_instance_switch(instance, true, error)
		  ?: tp->inner->operations->start(tp->inner, sample, error);
	if (err) {
		detach(tp, NULL);
		return err;
	}
	source->hooks = tp->inner->hooks;
	tp->start_ticks = sample->ticks;
	tp->stop_ticks = UINT64_MAX;
	kt_tracefs_set_timer(&tp->reader, true);
	return 0;
}

static int stop(struct kt_source *source, struct kt_clock_sample *sample, struct kutap_error *error)
{
	struct tp_source *tp = (struct tp_source *)source;
	int err;

	/* First, or what fires while the other source stops could overwrite what came before. */
	err = kt_instance_switch(&tp->reader.instance, false, error)
		      ?: tp->inner->operations->stop(tp->inner, sample, error);
	if (err)
		return err;
	tp->stop_ticks = sample->ticks;
	err = detach(tp, error);
	for (uint32_t id = 0; id < KT_MAX_CPUS; id++) {
		struct tp_cpu *cpu = tp->cpus[id];

		if (!cpu)
			continue;
		cpu->ring.is_stopping = true;
		flush_losses(cpu, sample->ticks);
		cpu->ring.is_stopping = false;
	}
	return err;
}

static int collect(struct kt_source *source, struct kt_clock_sample *sample,
		   struct kutap_error *error)
{
	struct tp_source *tp = (struct tp_source *)source;

	return tp->inner->operations->collect(tp->inner, sample, error)
		       ?: read_until(tp, sample->ticks, error);
}

static int list_threads(struct kt_source *source, struct kt_thread_list *list,
			struct kutap_error *error)
{
	struct kt_source *inner = ((struct tp_source *)source)->inner;

	return inner->operations->list_threads(inner, list, error);
}

static bool take_firing(struct kt_source *source, struct kutap_ioc_firing *firing)
{
	struct kt_source *inner = ((struct tp_source *)source)->inner;

	return inner->operations->take_firing(inner, firing);
}

static int put_names(struct kt_source *source, const struct kt_name_sink *sink,
		     struct kutap_error *error)
{
	return kt_tp_list_put_names(&((struct tp_source *)source)->list, sink, error);
}

static void close_source(struct kt_source *source)
{
	struct tp_source *tp = (struct tp_source *)source;

	kt_tracefs_reader_close(&tp->reader);
	tp->inner->operations->close(tp->inner);
	for (uint32_t id = 0; id < KT_MAX_CPUS; id++) {
		if (tp->cpus[id])
			kt_memory_ring_close(&tp->cpus[id]->ring);
		free(tp->cpus[id]);
	}
	kt_tp_list_free(&tp->list);
	free(tp);
}

static const struct kt_source_operations operations = {
	.start = start,
	.stop = stop,
	.collect = collect,
	.release = kt_memory_ring_release,
	.take_firing = take_firing,
	.list_threads = list_threads,
	.put_names = put_names,
	.close = close_source,
};

int kt_tracepoints_wrap(const struct kt_options *options, struct kt_source **source,
			struct kutap_error *error)
{
	struct tp_source *tp = calloc(1, sizeof(*tp));
	int err;

	if (!tp)
		return kt_no_memory(error);
	tp->options = options;
	tp->inner = *source;
	tp->source = **source;
	tp->source.operations = &operations;
	tp->source.is_timed = true;
	*source = &tp->source;
	err = kt_tp_list_make(&tp->list, &options->given, error)
		?: kt_tracefs_reader_open(&tp->reader, options, clock_of(*source), error)
		?: kt_tracefs_watch(&tp->reader, tp->inner->fd, error);
	for (size_t i = 0; i < tp->list.count && !err; i++) {
		const struct kt_tp_entry *entry = &tp->list.all[i];

		tp->counter_counts[(uint16_t)kt_format_id(entry->format)] =
			entry->counter_count + kt_built_in_counter_count(entry->name);
		if (entry->filter)
			err = kt_instance_filter(&tp->reader.instance, entry->name, entry->filter,
						 error);
	}
	tp->source.fd = tp->reader.fd;
	return err;
}
