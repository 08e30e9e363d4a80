// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <stdlib.h>

#include <kutap/containers.h>

#include "analyze/stats/stats.h"
#include "format/cgroup_path.h"

#define MAX_KEYS 131072

static bool has_cpu_use(enum kutap_table table)
{
	return table <= KUTAP_TABLE_CGROUP || table == KUTAP_TABLE_CONTAINER ||
	       table == KUTAP_TABLE_POD;
}

static struct kt_aggregate *new_agg(struct kutap_stats *stats, enum kutap_table table)
{
	struct kt_aggregate *agg =
		calloc(1, sizeof(*agg) + (has_cpu_use(table) ? sizeof(struct kt_cpu_use) : 0));

	stats->out_of_memory |= !agg;
	return agg;
}

static void free_agg(struct kt_aggregate *agg)
{
	if (agg)
		kt_distribution_free(&agg->times);
	free(agg);
}

struct kt_aggregate *kt_aggregate_add(struct kutap_stats *stats, enum kutap_table id)
{
	struct kt_stats_table *table = &stats->tables[id];
	struct kt_aggregate *agg;

	if (!kt_reserve(table->aggs, table->capacity, table->count + 1)) {
		stats->out_of_memory = true;
		return NULL;
	}
	agg = new_agg(stats, id);
	if (agg)
		table->aggs[table->count++] = agg;
	return agg;
}

static bool has_key(const void *item, const void *key)
{
	const struct kt_aggregate *agg = item, *wanted = key;

	return agg->name == wanted->name && agg->detail == wanted->detail && agg->id == wanted->id;
}

static uint64_t hash_of(const struct kt_aggregate *key)
{
	return kt_mix(kt_mix(kt_mix(0, (uintptr_t)key->name), (uintptr_t)key->detail), key->id);
}

struct kt_aggregate *kt_aggregate_lookup(struct kutap_stats *stats, enum kutap_table table,
					 const char *name, const char *detail, uint64_t id)
{
	static const char others[] = "(others)";
	struct kt_table *by_key = &stats->tables[table].by_key;
	struct kt_aggregate key = { name, detail, id };
	struct kt_aggregate *agg = kt_table_find(by_key, hash_of(&key), has_key, &key);

	if (!agg && by_key->count >= MAX_KEYS) {
		key = (struct kt_aggregate){ others };
		agg = kt_table_find(by_key, hash_of(&key), has_key, &key);
	}
	if (agg)
		return agg;
	agg = kt_aggregate_add(stats, table);
	if (!agg)
		return NULL;
	*agg = key;
	stats->out_of_memory |= !kt_table_add(by_key, hash_of(&key), agg);
	return agg;
}

static void merge(struct kutap_stats *stats, enum kutap_table table, struct kt_aggregate *into,
		  const struct kt_aggregate *from, size_t exact_count)
{
	if (!into)
		return;
	stats->out_of_memory |= !kt_distribution_merge(&into->times, exact_count, &from->times);
	kt_add(&into->cpu_ns, from->cpu_ns);
	into->errors += from->errors;
	kt_add(&into->queued_ns, from->queued_ns);
	kt_add(&into->device_ns, from->device_ns);
	into->unfinished += from->unfinished;
	into->unsure += from->unsure;
	if (!has_cpu_use(table))
		return;
	for (size_t i = 0; i < KT_CPU_KINDS; i++)
		kt_add(&into->use->kind_ns[i], from->use->kind_ns[i]);
	kt_add(&into->use->runqueue_ns, from->use->runqueue_ns);
	kt_add(&into->use->throttled_ns, from->use->throttled_ns);
	kt_add(&into->use->steal_ns, from->use->steal_ns);
}

static int by_process(const void *left, const void *right)
{
	const struct kutap_thread *a = (*(struct kt_aggregate *const *)left)->thread;
	const struct kutap_thread *b = (*(struct kt_aggregate *const *)right)->thread;

	return KT_ASCENDING(a->pid, b->pid)
		       ?: KT_ASCENDING(a->start_monotonic_ns, b->start_monotonic_ns)
		       ?: KT_DESCENDING(a->tid == a->pid, b->tid == b->pid)
		       ?: KT_ASCENDING(a->index, b->index);
}

/* A leader starts before its other threads, so one that comes later has a reused id. */
static void gather_processes(struct kutap_stats *stats)
{
	const struct kt_stats_table *threads = &stats->tables[KUTAP_TABLE_THREAD];
	struct kt_aggregate *process = NULL;

	kt_sort(threads->aggs, threads->count, by_process);
	for (size_t i = 0; i < threads->count; i++) {
		const struct kutap_thread *thread = threads->aggs[i]->thread;

		if (!process || process->id != thread->pid || thread->tid == thread->pid) {
			process = kt_aggregate_add(stats, KUTAP_TABLE_PROCESS);
			if (!process)
				return;
			process->name =
				thread->tid == thread->pid ? thread->name : thread->process_name;
			process->id = thread->pid;
			process->thread = thread;
		}
		merge(stats, KUTAP_TABLE_PROCESS, process, threads->aggs[i], KT_EXACT_FOR_THREADS);
	}
}

/* The row of that table in which the cgroup counts, or NULL. */
static struct kt_aggregate *row_of_cgroup(struct kutap_stats *stats, enum kutap_table table,
					  uint64_t cgroup_id)
{
	const struct kutap_cgroup_names *names = kutap_trace_cgroup_names(stats->trace, cgroup_id);
	char text[2 * KT_CONTAINER_NAME_BYTES];
	const char *name = names->name;

	if (!*(table == KUTAP_TABLE_POD ? names->pod : names->container))
		return NULL;
	if (table == KUTAP_TABLE_POD) {
		snprintf(text, sizeof(text), "%s%s%s", names->pod_namespace,
			 *names->pod_namespace ? "/" : "", names->pod);
		stats->out_of_memory |= kt_strings_add_raw(&stats->trace->names.strings, text,
							   sizeof(text), &name, NULL) != 0;
	}
	return stats->out_of_memory ? NULL : kt_aggregate_lookup(stats, table, name, NULL, 0);
}

static void gather_cgroups(struct kutap_stats *stats, enum kutap_table table)
{
	const struct kt_stats_table *cgroups = &stats->tables[KUTAP_TABLE_CGROUP];

	for (size_t i = 0; i < cgroups->count; i++) {
		struct kt_aggregate *row = row_of_cgroup(stats, table, cgroups->aggs[i]->id);

		merge(stats, table, row, cgroups->aggs[i], KT_EXACT);
		if (row)
			row->cgroup_id = cgroups->aggs[i]->id;
	}
}

static int64_t total_of(const struct kt_aggregate *agg, enum kutap_table table)
{
	int64_t busy_ns = 0;

	if (table != KUTAP_TABLE_CPU)
		return agg->times.total_ns;
	for (size_t i = 0; i < KUTAP_SPAN_IDLE; i++)
		kt_add(&busy_ns, agg->use->kind_ns[i]);
	return busy_ns;
}

static int64_t cpu_time_of(const struct kt_aggregate *agg, enum kutap_table table)
{
	return has_cpu_use(table) || table == KUTAP_TABLE_INTERRUPT ? total_of(agg, table)
								    : agg->cpu_ns;
}

static int64_t rank_of(struct kt_aggregate *agg, enum kutap_table table, enum kutap_order order)
{
	if (order == KUTAP_ORDER_DEFAULT)
		order = table == KUTAP_TABLE_SYSCALL ? KUTAP_ORDER_CPU
			: table == KUTAP_TABLE_ERRNO ? KUTAP_ORDER_COUNT
						     : KUTAP_ORDER_TOTAL;
	switch (order) {
	case KUTAP_ORDER_CPU:
		return cpu_time_of(agg, table);
	case KUTAP_ORDER_COUNT:
		return (int64_t)agg->times.count;
	case KUTAP_ORDER_P99:
		return kt_distribution_percentile(&agg->times, 99);
	case KUTAP_ORDER_MAX:
		return agg->times.max_ns;
	default:
		return total_of(agg, table);
	}
}

static int by_rank(const void *left, const void *right)
{
	const struct kt_aggregate *a = *(struct kt_aggregate *const *)left;
	const struct kt_aggregate *b = *(struct kt_aggregate *const *)right;

	return KT_DESCENDING(a->rank, b->rank)
		       ?: KT_DESCENDING(a->times.count, b->times.count)
		       ?: KT_ASCENDING(a->id, b->id)
		       ?: strcmp(a->name ?: "", b->name ?: "")
		       ?: strcmp(a->detail ?: "", b->detail ?: "");
}

static void empty_table(struct kt_stats_table *table)
{
	while (table->count)
		free_agg(table->aggs[--table->count]);
}

void kt_stats_drop_unnamed(struct kutap_stats *stats, enum kutap_table id)
{
	struct kt_stats_table *table = &stats->tables[id];
	size_t kept = 0;

	for (size_t i = 0; i < table->count; i++) {
		if (table->aggs[i]->name)
			table->aggs[kept++] = table->aggs[i];
		else
			free_agg(table->aggs[i]);
	}
	table->count = kept;
}

void kt_stats_finish(struct kutap_stats *stats, uint64_t wanted_tables, enum kutap_order order)
{
	if (wanted_tables & KUTAP_BIT(KUTAP_TABLE_PROCESS))
		gather_processes(stats);
	for (enum kutap_table table = KUTAP_TABLE_CONTAINER; table <= KUTAP_TABLE_POD; table++)
		if (wanted_tables & KUTAP_BIT(table))
			gather_cgroups(stats, table);
	for (size_t id = 0; id < KT_TABLES; id++) {
		struct kt_stats_table *table = &stats->tables[id];

		if (!(wanted_tables & KUTAP_BIT(id)))
			empty_table(table);
		table->sum = new_agg(stats, id);
		for (size_t i = 0; i < table->count; i++) {
			merge(stats, id, table->sum, table->aggs[i], KT_EXACT);
			table->aggs[i]->rank = rank_of(table->aggs[i], id, order);
		}
		kt_sort(table->aggs, table->count, by_rank);
	}
}

void kutap_stats_close(struct kutap_stats *stats)
{
	if (!stats)
		return;
	for (size_t id = 0; id < KT_TABLES; id++) {
		empty_table(&stats->tables[id]);
		free(stats->tables[id].aggs);
		free_agg(stats->tables[id].sum);
		kt_table_free(&stats->tables[id].by_key, NULL);
	}
	kt_intervals_free(stats->intervals);
	kt_services_free(stats->services);
	kt_resources_free(stats->resources);
	free(stats);
}

size_t kutap_stats_row_count(const struct kutap_stats *stats, uint32_t table)
{
	return table < KT_TABLES ? stats->tables[table].count : 0;
}

static const struct kutap_row *make_row(struct kutap_stats *stats, enum kutap_table table,
					struct kt_aggregate *agg)
{
	struct kutap_row *row = &stats->row;

	*row = (struct kutap_row){
		.name = agg->name ?: "",
		.detail = agg->detail ?: "",
		.thread = agg->thread,
		.id = agg->cgroup_id ?: agg->id,
		.errors = agg->errors,
		.queued_ns = agg->queued_ns,
		.device_ns = agg->device_ns,
		.resource = agg->resource,
		.container = agg->container ?: "",
		.unfinished = agg->unfinished,
		.unsure = agg->unsure,
		.cpu_ns = cpu_time_of(agg, table),
	};
	if (agg->thread && (table == KUTAP_TABLE_PROCESS || agg->thread->tid == agg->thread->pid))
		row->detail = kutap_trace_thread_title(stats->trace, agg->thread, -1) ?: "";
	if (table == KUTAP_TABLE_SYMBOL) {
		row->count = agg->times.count;
		return row;
	}
	kt_distribution_describe(&agg->times, row);
	row->total_ns = total_of(agg, table);
	if (table == KUTAP_TABLE_RUNQUEUE)
		row->runqueue_ns = row->total_ns;
	if (has_cpu_use(table)) {
		memcpy(row->kind_ns, agg->use->kind_ns, sizeof(agg->use->kind_ns));
		row->runqueue_ns = agg->use->runqueue_ns;
		row->throttled_ns = agg->use->throttled_ns;
		row->steal_ns = agg->use->steal_ns;
	}
	return row;
}

const struct kutap_row *kutap_stats_row(struct kutap_stats *stats, uint32_t table, size_t index)
{
	if (index >= kutap_stats_row_count(stats, table))
		return NULL;
	return make_row(stats, table, stats->tables[table].aggs[index]);
}

const struct kutap_row *kutap_stats_sum(struct kutap_stats *stats, uint32_t table)
{
	return table < KT_TABLES ? make_row(stats, table, stats->tables[table].sum) : NULL;
}
