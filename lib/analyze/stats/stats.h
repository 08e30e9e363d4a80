/* SPDX-License-Identifier: MIT */
/* Stats inside. stats.c fills the tables in one pass; stats_tables.c keeps them, and makes rows. */
#ifndef KT_STATS_H
#define KT_STATS_H

#include "analyze/stats/distribution.h"
#include "model/intervals.h"

#define KT_TABLES (KUTAP_TABLE_SYMBOL + 1)
#define KT_CPU_KINDS KUTAP_SPAN_WAIT

/* How many durations stay exact. There may be many more threads than anything else. */
#define KT_EXACT_FOR_THREADS 16
#define KT_EXACT 512

/* A row in the making. The names are interned, so their pointers tell tallies apart. */
struct kt_tally {
	const char *name;
	const char *detail;
	uint64_t id;
	const struct kutap_thread *thread;
	struct kt_distribution times;
	int64_t cpu_ns;
	uint64_t errors;
	int64_t rank;
	/* Only those of the first four tables have what follows. */
	struct kt_cpu_use {
		int64_t kind_ns[KT_CPU_KINDS];
		int64_t runqueue_ns;
		int64_t throttled_ns;
		int64_t steal_ns;
	} use[];
};

struct kt_stats_table {
	struct kt_tally **tallies;
	size_t count;
	size_t capacity;
	struct kt_table by_key;
	struct kt_tally *recent[256];
	struct kt_tally *sum;
};

struct kutap_stats {
	struct kutap_trace *trace;
	struct kt_intervals *intervals; /* owns the labels */
	struct kt_stats_table tables[KT_TABLES];
	struct kutap_row row;
	bool out_of_memory;
};

/* These give NULL when memory runs out, and note that in the stats. */
struct kt_tally *kt_tally_add(struct kutap_stats *stats, enum kutap_table table);
struct kt_tally *kt_tally_search(struct kutap_stats *stats, enum kutap_table table,
				 const char *name, const char *detail, uint64_t id);

/* Adds it if it is new. */
static inline struct kt_tally *kt_tally_find(struct kutap_stats *stats, enum kutap_table table,
					     const char *name, const char *detail, uint64_t id)
{
	struct kt_tally **recent = &stats->tables[table].recent[kt_mix((uintptr_t)name, id) >> 56];

	if (unlikely(!*recent || (*recent)->name != name || (*recent)->detail != detail ||
		     (*recent)->id != id))
		*recent = kt_tally_search(stats, table, name, detail, id);
	return *recent;
}

/* Gathers threads into processes, sums each table and sorts it. */
void kt_stats_finish(struct kutap_stats *stats, uint64_t wanted_tables, enum kutap_order order);

#endif
