/* SPDX-License-Identifier: MIT */
/* stats.c fills the tables in one pass; tables.c stores and sorts them, and makes the rows. */
#ifndef KT_STATS_H
#define KT_STATS_H

#include "analyze/distribution.h"
#include "model/pass.h"

#define KT_TABLES (KUTAP_TABLE_POD + 1)
#define KT_CPU_KINDS KUTAP_SPAN_WAIT

/* How many durations are stored exactly. Fewer per thread, as threads can be very many. */
#define KT_EXACT_FOR_THREADS 16
#define KT_EXACT 512

/* The sums behind one row. Names are interned, and compared by pointer. */
struct kt_aggregate {
	const char *name;
	const char *detail;
	uint64_t id;
	const struct kutap_thread *thread;
	struct kt_distribution times;
	int64_t cpu_ns;
	uint64_t errors;
	const struct kutap_resource *resource;
	int64_t queued_ns;
	int64_t device_ns;
	uint64_t unfinished;
	uint64_t unsure;
	uint64_t cgroup_id; /* one of a container's or pod's, which is keyed by name alone */
	const char *container;
	int64_t rank;
	/* Allocated only in the tables of time slices. */
	struct kt_cpu_use {
		int64_t kind_ns[KT_CPU_KINDS];
		int64_t runqueue_ns;
		int64_t throttled_ns;
		int64_t steal_ns;
	} use[];
};

struct kt_stats_table {
	struct kt_aggregate **aggs;
	size_t count;
	size_t capacity;
	struct kt_table by_key;
	struct kt_aggregate *recent[256];
	struct kt_aggregate *sum;
};

struct kutap_stats {
	struct kutap_trace *trace;
	struct kt_intervals *intervals; /* owns the labels */
	struct kt_services *services;
	struct kt_resources *resources; /* NULL unless a table of sleeps is wanted */
	struct kt_stats_table tables[KT_TABLES];
	struct kutap_row row;
	bool out_of_memory;
};

/* When memory runs out these set stats->out_of_memory and return NULL. */
struct kt_aggregate *kt_aggregate_add(struct kutap_stats *stats, enum kutap_table table);
struct kt_aggregate *kt_aggregate_lookup(struct kutap_stats *stats, enum kutap_table table,
					 const char *name, const char *detail, uint64_t id);

/* Finds or adds the aggregate, through a cache of recent ones. */
static inline struct kt_aggregate *kt_aggregate_get(struct kutap_stats *stats,
						    enum kutap_table table, const char *name,
						    const char *detail, uint64_t id)
{
	struct kt_aggregate **recent =
		&stats->tables[table].recent[kt_mix((uintptr_t)name, id) >> 56];

	if (unlikely(!*recent || (*recent)->name != name || (*recent)->detail != detail ||
		     (*recent)->id != id))
		*recent = kt_aggregate_lookup(stats, table, name, detail, id);
	return *recent;
}

void kt_stats_drop_unnamed(struct kutap_stats *stats, enum kutap_table table);

int kt_stats_add_services(struct kutap_stats *stats, struct kt_selection *selection,
			  struct kutap_error *error);

/* Returns 0 or -ENOMEM. */
int kt_stats_add_wait(struct kutap_stats *stats, struct kt_selection *selection,
		      const struct kt_wait *wait);

/* Gathers threads into processes and cgroups into containers and pods, then sums and sorts. */
void kt_stats_finish(struct kutap_stats *stats, uint64_t wanted_tables, enum kutap_order order);

#endif
