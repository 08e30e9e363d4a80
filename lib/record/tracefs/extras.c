// SPDX-License-Identifier: MIT
/*
 * Records the tracepoints that were asked for by name, around either source and on its clock.
 * They have an instance of their own, so that their filters and floods cannot harm the rest.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/error.h"
#include "decode/tracepoints.h"
#include "record/tracefs/choice.h"
#include "record/tracefs/memory_ring.h"
#include "record/procfs.h"
#include "record/tracefs/tap.h"

#define CLOCK_PAIR_ATTEMPTS 8

struct extras_cpu {
	struct kt_memory_ring ring;
	struct kutap_block *block;
	uint64_t untold_losses;
};

struct extras {
	struct kt_source source;
	struct kt_source *inner;
	const struct kt_options *options;
	struct kt_choice choice;
	struct kt_tap tap;
	/* What lies outside these is dropped. */
	uint64_t start_ticks;
	uint64_t stop_ticks;
	struct extras_cpu *cpus[KT_MAX_CPUS];
	uint8_t counter_counts[UINT16_MAX + 1]; /* by format */
};

#ifdef __aarch64__
/* tracefs has no clock for arm64's counter, but its raw clock is that counter, scaled. */
static void tie_clocks(struct extras *extras)
{
	struct kt_tap_clock *clock = &extras->tap.clock;
	uint64_t tightest = UINT64_MAX;

	for (int i = 0; clock->rate && i < CLOCK_PAIR_ATTEMPTS; i++) {
		uint64_t before, after;
		struct timespec raw;

		__asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(before) : : "memory");
		clock_gettime(CLOCK_MONOTONIC_RAW, &raw);
		__asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(after) : : "memory");
		if (after - before >= tightest)
			continue;
		tightest = after - before;
		clock->stamp_base = raw.tv_sec * NS_PER_S + raw.tv_nsec - kt_monotonic_offset_ns();
		clock->tick_base = (before + tightest / 2) >> extras->source.clock_shift;
	}
}
#else
static void tie_clocks(struct extras *extras)
{
}
#endif

static struct kt_tap_clock clock_of(const struct kt_source *source)
{
	if (strcmp(source->clock_name, "cntvct") == 0)
		return (struct kt_tap_clock){
			.name = "mono_raw",
			.rate = kt_source_ticks(source, INT64_C(1) << 32),
		};
	return (struct kt_tap_clock){
		.name = strcmp(source->clock_name, "tsc") == 0 ? "x86-tsc" : "mono",
		.shift = source->clock_shift,
	};
}

static struct extras_cpu *cpu_of(struct extras *extras, uint32_t id)
{
	struct extras_cpu *cpu = extras->cpus[id];

	if (cpu)
		return cpu;
	cpu = calloc(1, sizeof(*cpu));
	if (cpu && kt_memory_ring_open(&cpu->ring, &extras->source, extras->options, id,
				       KT_STREAM_TRACEPOINTS)) {
		kt_memory_ring_close(&cpu->ring);
		free(cpu);
		return NULL;
	}
	return extras->cpus[id] = cpu;
}

static bool append(struct extras_cpu *cpu, const struct kt_record *record, uint32_t events)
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

static bool tell_losses(struct extras_cpu *cpu, uint64_t ticks)
{
	struct kt_record record = {
		.ticks = ticks,
		.data = &cpu->untold_losses,
		.bytes = sizeof(cpu->untold_losses),
		.kind = KT_RECORD_LOST,
	};

	if (cpu->untold_losses && append(cpu, &record, 0))
		cpu->untold_losses = 0;
	return !cpu->untold_losses;
}

static int take_loss(void *context, uint32_t id, uint64_t until_ticks, uint64_t count)
{
	struct extras *extras = context;
	struct extras_cpu *cpu;

	if (until_ticks < extras->start_ticks)
		return 0;
	cpu = cpu_of(extras, id);
	if (!cpu)
		return -ENOMEM;
	cpu->untold_losses += count;
	cpu->ring.status.lost[KUTAP_CLASS_OTHER] += count;
	return 0;
}

static int take_record(void *context, uint32_t id, const struct kt_record *record)
{
	struct extras *extras = context;
	struct extras_cpu *cpu;

	if (record->ticks < extras->start_ticks || record->ticks > extras->stop_ticks)
		return 0;
	cpu = cpu_of(extras, id);
	if (!cpu)
		return -ENOMEM;
	if (record->bytes > KT_RECORD_MAX_BYTES || !tell_losses(cpu, record->ticks) ||
	    !append(cpu, record, 1 + extras->counter_counts[record->format]))
		return take_loss(extras, id, record->ticks, 1);
	return 0;
}

static int read_until(struct extras *extras, uint64_t ticks, struct kutap_error *error)
{
	struct kt_tap_reader reader = { take_record, take_loss, extras };

	extras->source.hooks = extras->inner->hooks;
	extras->source.troubles |= extras->inner->troubles;
	tie_clocks(extras);
	return kt_tap_read(&extras->tap, ticks, &reader, error);
}

static int detach(struct extras *extras, struct kutap_error *error)
{
	int err = kt_instance_switch(&extras->tap.instance, false, error);

	kt_instance_disable_all(&extras->tap.instance);
	err = err ?: read_until(extras, UINT64_MAX, error);
	kt_tap_set_timer(&extras->tap, false);
	return err;
}

static int start(struct kt_source *source, struct kt_moment *moment, struct kutap_error *error)
{
	struct extras *extras = (struct extras *)source;
	struct kt_instance *instance = &extras->tap.instance;
	int err = 0;

	/* One whose module has been unloaded since can no longer fire. */
	for (size_t i = 0; i < extras->choice.count && !err; i++)
		if (!kt_instance_enable(instance, extras->choice.all[i].name) && errno != ENOENT)
			err = kt_fail_errno(error, "cannot switch %s on",
					    extras->choice.all[i].name);
	err = err ?: kt_instance_switch(instance, true, error)
		  ?: extras->inner->operations->start(extras->inner, moment, error);
	if (err) {
		detach(extras, NULL);
		return err;
	}
	source->hooks = extras->inner->hooks;
	extras->start_ticks = moment->ticks;
	extras->stop_ticks = UINT64_MAX;
	kt_tap_set_timer(&extras->tap, true);
	return 0;
}

static int stop(struct kt_source *source, struct kt_moment *moment, struct kutap_error *error)
{
	struct extras *extras = (struct extras *)source;
	int err;

	/* First, or what fires while the other source stops could overwrite what came before. */
	err = kt_instance_switch(&extras->tap.instance, false, error)
		      ?: extras->inner->operations->stop(extras->inner, moment, error);
	if (err)
		return err;
	extras->stop_ticks = moment->ticks;
	err = detach(extras, error);
	for (uint32_t id = 0; id < KT_MAX_CPUS; id++) {
		struct extras_cpu *cpu = extras->cpus[id];

		if (!cpu)
			continue;
		cpu->ring.is_stopping = true;
		tell_losses(cpu, moment->ticks);
		cpu->ring.is_stopping = false;
	}
	return err;
}

static int collect(struct kt_source *source, struct kt_moment *moment, struct kutap_error *error)
{
	struct extras *extras = (struct extras *)source;

	return extras->inner->operations->collect(extras->inner, moment, error)
		       ?: read_until(extras, moment->ticks, error);
}

static int list_threads(struct kt_source *source, struct kt_thread_list *list,
			struct kutap_error *error)
{
	struct kt_source *inner = ((struct extras *)source)->inner;

	return inner->operations->list_threads(inner, list, error);
}

static bool take_firing(struct kt_source *source, struct kutap_ioc_firing *firing)
{
	struct kt_source *inner = ((struct extras *)source)->inner;

	return inner->operations->take_firing(inner, firing);
}

static int put_names(struct kt_source *source, const struct kt_name_sink *sink,
		     struct kutap_error *error)
{
	return kt_choice_put_names(&((struct extras *)source)->choice, sink, error);
}

static void close_extras(struct kt_source *source)
{
	struct extras *extras = (struct extras *)source;

	kt_tap_close(&extras->tap);
	extras->inner->operations->close(extras->inner);
	for (uint32_t id = 0; id < KT_MAX_CPUS; id++) {
		if (extras->cpus[id])
			kt_memory_ring_close(&extras->cpus[id]->ring);
		free(extras->cpus[id]);
	}
	kt_choice_free(&extras->choice);
	free(extras);
}

static const struct kt_source_operations operations = {
	.start = start,
	.stop = stop,
	.collect = collect,
	.release = kt_memory_ring_release,
	.take_firing = take_firing,
	.list_threads = list_threads,
	.put_names = put_names,
	.close = close_extras,
};

int kt_extras_wrap(const struct kt_options *options, struct kt_source **source,
		   struct kutap_error *error)
{
	struct extras *extras = calloc(1, sizeof(*extras));
	int err;

	if (!extras)
		return kt_no_memory(error);
	extras->options = options;
	extras->inner = *source;
	extras->source = **source;
	extras->source.operations = &operations;
	extras->source.is_timed = true;
	*source = &extras->source;
	err = kt_choice_make(&extras->choice, &options->given, error)
		?: kt_tap_open(&extras->tap, options, clock_of(*source), error)
		?: kt_tap_watch(&extras->tap, extras->inner->fd, error);
	for (size_t i = 0; i < extras->choice.count && !err; i++) {
		const struct kt_chosen *chosen = &extras->choice.all[i];

		extras->counter_counts[(uint16_t)kt_format_id(chosen->format)] =
			chosen->counter_count + kt_built_in_counter_count(chosen->name);
		if (chosen->filter)
			err = kt_instance_filter(&extras->tap.instance, chosen->name,
						 chosen->filter, error);
	}
	extras->source.fd = extras->tap.fd;
	return err;
}
