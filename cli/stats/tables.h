/* SPDX-License-Identifier: MIT */
/* The tables of `kutap stats`, as text. */
#ifndef CLI_STATS_TABLES_H
#define CLI_STATS_TABLES_H

#include <stdbool.h>

#include <kutap/analysis.h>

struct report {
	struct kutap_stats *stats;
	const struct kutap_info *info;
	int64_t window_ns;
	uint64_t tables; /* of --by */
	size_t top; /* 0 if not given */
	bool histograms;
};

/* The lines that say how the CPUs' time divides. */
void print_overall(const struct report *report);
void print_table(const struct report *report, enum kutap_table table, size_t top);

#endif
