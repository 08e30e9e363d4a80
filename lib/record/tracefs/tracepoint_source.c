// SPDX-License-Identifier: MIT
/*
 * Wraps either source, and adds the tracepoints that were asked for by name, on its clock. They
 * have a tracefs instance of their own, so that their filters and floods cannot harm the rest.
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "format/tracepoint_format.h"
#include "record/system.h"
#include "record/tracefs/memory_ring.h"
#include "record/tracefs/reader.h"

#define CLOCK_PAIR_ATTEMPTS 8
#define BLANKS " \t\r\n"
#define PATTERN_BYTES 256
/* The "print fmt" after the fields is not needed, and can be huge. */
#define MAX_FORMAT_BYTES 32768

struct tp_entry {
	char *name;
	char *format;
	char *filter; /* or NULL */
	size_t counter_count;
};

struct tp_list {
	struct tp_entry *all;
	size_t count;
	size_t capacity;
	char *counters[KT_MAX_COUNTERS];
	size_t counter_count;
};

struct tp_cpu {
	struct kt_memory_ring ring;
	struct kutap_block *block;
	uint64_t pending_losses;
};

struct tp_source {
	struct kt_source source;
	struct kt_source *inner;
	const struct kt_options *options;
	struct tp_list list;
	struct kt_tracefs_reader reader;
	/* Records outside this range are dropped. */
	uint64_t start_ticks;
	uint64_t stop_ticks;
	struct tp_cpu *cpus[KT_MAX_CPUS];
	uint8_t counter_counts[UINT16_MAX + 1]; /* by format */
};

/* "PATTERN[ if FILTER]". The filter is NULL if there is none. */
static int split(const char *text, char pattern[PATTERN_BYTES], const char **filter,
		 struct kutap_error *error)
{
	const char *word = text + strspn(text, BLANKS);
	size_t length = strcspn(word, BLANKS);
	const char *rest = word + length + strspn(word + length, BLANKS);
	bool has_if = strncmp(rest, "if", 2) == 0 && rest[2] && strchr(BLANKS "(!", rest[2]);

	*filter = has_if ? rest + 2 + strspn(rest + 2, BLANKS) : NULL;
	if (!length || length >= PATTERN_BYTES || (has_if ? !**filter : *rest))
		return kt_fail(error, -EINVAL,
			       "'%.120s' is no tracepoint: write it like sched:sched_process_fork, "
			       "'block:*' or 'signal:signal_generate if sig == 9'",
			       text);
	*(char *)mempcpy(pattern, word, length) = '\0';
	return 0;
}

int kt_tracepoints_check(const struct kutap_recorder_options *given, struct kutap_error *error)
{
	char pattern[PATTERN_BYTES];
	struct kt_counter_spec spec;
	const char *filter;
	int err = 0;

	if (given->counter_count > KT_MAX_COUNTERS)
		return kt_fail(error, -E2BIG, "there are %zu counters, and the limit is %d",
			       given->counter_count, KT_MAX_COUNTERS);
	for (size_t i = 0; i < given->counter_count; i++)
		if (!kt_counter_spec_parse(given->counters[i], &spec))
			return kt_fail(
				error, -EINVAL,
				"'%.120s' is no counter: write SYSTEM:EVENT.FIELD, with up to "
				"%d keys after a slash, like kmem:rss_stat.size/mm_id,member",
				given->counters[i], KT_MAX_COUNTER_KEYS);
	for (size_t i = 0; i < given->tracepoint_count && !err; i++)
		err = split(given->tracepoints[i], pattern, &filter, error);
	return err;
}

static struct tp_entry *find(const struct tp_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(list->all[i].name, name) == 0)
			return &list->all[i];
	return NULL;
}

/* A tracepoint that is asked for twice gets the OR of both filters. */
static int widen_filter(struct tp_entry *entry, const char *filter, struct kutap_error *error)
{
	char *either = NULL;

	if (filter && entry->filter && asprintf(&either, "(%s) || (%s)", entry->filter, filter) < 0)
		return kt_no_memory(error);
	free(entry->filter);
	entry->filter = either;
	return 0;
}

static int add(struct tp_list *list, const struct kt_catalog *catalog, const char *name,
	       const char *filter, struct kutap_error *error)
{
	struct tp_entry *entry = find(list, name);

	if (entry)
		return widen_filter(entry, filter, error);
	if (!kt_reserve(list->all, list->capacity, list->count + 1))
		return kt_no_memory(error);
	entry = &list->all[list->count++];
	entry->name = strdup(name);
	entry->filter = filter ? strdup(filter) : NULL;
	if (!entry->name || (filter && !entry->filter))
		return kt_no_memory(error);
	entry->format = kt_tracefs_format(catalog->top, name);
	if (!entry->format)
		return kt_fail_errno(error, "cannot read the format of %s", name);
	entry->format[strnlen(entry->format, MAX_FORMAT_BYTES)] = '\0';
	return 0;
}

static int add_matches(struct tp_list *list, const struct kt_catalog *catalog, const char *text,
		       struct kutap_error *error)
{
	char pattern[PATTERN_BYTES];
	const char *filter;
	int err =
		split(text, pattern, &filter, error) ?: kt_catalog_expect(catalog, pattern, error);

	for (size_t i = 0; i < catalog->count && !err; i++)
		if (kt_tracepoint_matches(pattern, catalog->names[i]))
			err = add(list, catalog, catalog->names[i], filter, error);
	return err;
}

static int check_field(const struct tp_entry *entry, const char *name, bool is_key,
		       struct kutap_error *error)
{
	struct kt_field field;
	char fields[256];

	if (!kt_format_find(entry->format, name, &field))
		return kt_fail(error, -EINVAL, "%s has no field '%s'; its fields are %s",
			       entry->name, name,
			       kt_format_list(entry->format, fields, sizeof(fields)));
	if (kt_field_is_number(&field) || (is_key && field.kind == KUTAP_FIELD_TEXT))
		return 0;
	return kt_fail(error, -EINVAL, "the field '%s' of %s is not a number%s", name, entry->name,
		       is_key ? " or text, so it cannot be a key" : ", so it cannot be a counter");
}

/* A counter also enables its tracepoint, and keeps any filter on it. */
static int add_counter(struct tp_list *list, const struct kt_catalog *catalog, const char *text,
		       struct kutap_error *error)
{
	struct kt_counter_spec spec;
	struct tp_entry *entry;
	int err = 0;

	for (size_t i = 0; i < list->counter_count; i++)
		if (strcmp(list->counters[i], text) == 0)
			return 0;
	kt_counter_spec_parse(text, &spec);
	if (!find(list, spec.tracepoint))
		err = add_matches(list, catalog, spec.tracepoint, error);
	if (err)
		return err;
	entry = find(list, spec.tracepoint);
	if (!entry)
		return kt_fail(error, -EINVAL, "give the counter's tracepoint by its plain name");
	if (++entry->counter_count > KT_COUNTERS_PER_TRACEPOINT)
		return kt_fail(error, -E2BIG, "%s has more than %d counters, the limit",
			       entry->name, KT_COUNTERS_PER_TRACEPOINT);
	list->counters[list->counter_count] = strdup(text);
	if (!list->counters[list->counter_count++])
		return kt_no_memory(error);
	err = check_field(entry, spec.field, false, error);
	for (size_t i = 0; i < spec.key_count && !err; i++)
		err = check_field(entry, spec.keys[i], true, error);
	return err;
}

static int make_list(struct tp_list *list, const struct kutap_recorder_options *given,
		     struct kutap_error *error)
{
	struct kt_catalog catalog;
	int err = kt_catalog_open(&catalog, error);

	for (size_t i = 0; i < given->tracepoint_count && !err; i++)
		err = add_matches(list, &catalog, given->tracepoints[i], error);
	for (size_t i = 0; i < given->counter_count && !err; i++)
		err = add_counter(list, &catalog, given->counters[i], error);
	kt_catalog_close(&catalog);
	return err;
}

static void free_list(struct tp_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		free(list->all[i].name);
		free(list->all[i].format);
		free(list->all[i].filter);
	}
	for (size_t i = 0; i < list->counter_count; i++)
		free(list->counters[i]);
	free(list->all);
}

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

/* Catches up with the wrapped source, before records are read. */
static void follow_inner(struct tp_source *tp)
{
	tp->source.hooks = tp->inner->hooks;
	tp->source.warnings |= tp->inner->warnings;
	sync_clocks(tp);
}

static int detach(struct tp_source *tp, struct kutap_error *error)
{
	int err;

	follow_inner(tp);
	err = kt_tracefs_stop(&tp->reader, error);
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
	int err = tp->inner->operations->collect(tp->inner, sample, error);

	if (err)
		return err;
	follow_inner(tp);
	return kt_tracefs_read(&tp->reader, sample->ticks, error);
}

static int list_threads(struct kt_source *source, struct kt_thread_list *list,
			struct kutap_error *error)
{
	struct kt_source *inner = ((struct tp_source *)source)->inner;

	return inner->operations->list_threads(inner, list, error);
}

static int thread_stacks(struct kt_source *source, struct kutap_ioc_thread_stacks *batch)
{
	struct kt_source *inner = ((struct tp_source *)source)->inner;

	return inner->operations->thread_stacks(inner, batch);
}

static int list_resources(struct kt_source *source, struct kt_resource_list *list,
			  struct kutap_error *error)
{
	struct kt_source *inner = ((struct tp_source *)source)->inner;

	return inner->operations->list_resources
		       ? inner->operations->list_resources(inner, list, error)
		       : 0;
}

static int name_address(struct kt_source *source, struct kutap_ioc_name_address *request)
{
	struct kt_source *inner = ((struct tp_source *)source)->inner;

	return inner->operations->name_address ? inner->operations->name_address(inner, request)
					       : -ENOTTY;
}

static int list_cgroup(struct kt_source *source, uint32_t rule, uint64_t id, bool is_listed)
{
	struct kt_source *inner = ((struct tp_source *)source)->inner;

	return inner->operations->list_cgroup(inner, rule, id, is_listed);
}

static bool take_firing(struct kt_source *source, struct kutap_ioc_firing *firing)
{
	struct kt_source *inner = ((struct tp_source *)source)->inner;

	return inner->operations->take_firing(inner, firing);
}

static int put_names(struct kt_source *source, const struct kt_name_sink *sink,
		     struct kutap_error *error)
{
	const struct tp_list *list = &((struct tp_source *)source)->list;
	struct kt_source *inner = ((struct tp_source *)source)->inner;
	int err =
		inner->operations->put_names ? inner->operations->put_names(inner, sink, error) : 0;

	for (size_t i = 0; i < list->count && !err; i++) {
		const struct tp_entry *entry = &list->all[i];
		int id = kt_format_id(entry->format);

		err = kt_put_name(sink, KT_NAME_TRACEPOINT, 0, id, entry->name, error)
			      ?: kt_put_name(sink, KT_NAME_TRACEPOINT, 1, id, entry->format, error);
	}
	for (size_t i = 0; i < list->counter_count && !err; i++)
		err = kt_put_name(sink, KT_NAME_COUNTER, 0, i, list->counters[i], error);
	return err;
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
	free_list(&tp->list);
	free(tp);
}

static const struct kt_source_operations operations = {
	.start = start,
	.stop = stop,
	.collect = collect,
	.release = kt_memory_ring_release,
	.take_firing = take_firing,
	.list_cgroup = list_cgroup,
	.list_threads = list_threads,
	.thread_stacks = thread_stacks,
	.list_resources = list_resources,
	.name_address = name_address,
	.put_names = put_names,
	.close = close_source,
};

int kt_tracepoints_wrap(const struct kt_options *options, struct kt_source **source,
			struct kutap_error *error)
{
	struct tp_source *tp = calloc(1, sizeof(*tp));
	struct kt_tracefs_callbacks callbacks = { take_record, take_loss, tp };
	int err;

	if (!tp)
		return kt_no_memory(error);
	tp->options = options;
	tp->inner = *source;
	tp->source = **source;
	tp->source.operations = &operations;
	tp->source.is_timed = true;
	*source = &tp->source;
	err = make_list(&tp->list, &options->given, error)
		?: kt_tracefs_reader_open(&tp->reader, options, clock_of(*source), callbacks, error)
		?: kt_tracefs_watch(&tp->reader, tp->inner->fd, error);
	for (size_t i = 0; i < tp->list.count && !err; i++) {
		const struct tp_entry *entry = &tp->list.all[i];

		tp->counter_counts[(uint16_t)kt_format_id(entry->format)] =
			entry->counter_count + kt_built_in_counter_count(entry->name);
		if (entry->filter)
			err = kt_instance_filter(&tp->reader.instance, entry->name, entry->filter,
						 error);
	}
	tp->source.fd = tp->reader.fd;
	return err;
}
