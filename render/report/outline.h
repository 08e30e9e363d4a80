/* SPDX-License-Identifier: MIT */
/* What the report of one trace is made from, and the parts that write its sections. */
#ifndef KR_OUTLINE_H
#define KR_OUTLINE_H

#include <kutap/analysis.h>

#include "report/document.h"
#include "report/load.h"

struct kr_outline {
	struct kutap_explanation *explanation;
	struct kutap_stats *stats;
	struct kutap_totals totals;
	struct kutap_picture *timeline; /* of the whole window; NULL once the report owns it */
	struct kr_load load;
	bool selects_threads;
	bool is_incomplete; /* events were lost, or the file is damaged */
	size_t stall_count;
	/* The first stalls are what the report is about. The rest held up threads, but no request. */
	size_t main_count;
};

/* lead.c. Whether a thread's stall is news even on a server whose requests it did not delay. */
bool kr_is_serious(const struct kutap_report *report, const struct kutap_stall *stall);
/* Adds the first screen's three sentences, and sets stall_count and main_count. */
int kr_sum_up(struct kutap_report *report, struct kr_outline *outline, struct kutap_error *error);

/* findings.c */
int kr_list_findings(struct kutap_report *report, const struct kr_outline *outline,
		     struct kutap_error *error);
int kr_add_findings(struct kutap_report *report, const struct kr_outline *outline,
		    struct kutap_error *error);

/* stall_picture.c. Returns the picture through `added`, or NULL if there is nothing to draw. */
int kr_add_stall_picture(struct kutap_report *report, struct kutap_explanation *explanation,
			 size_t index, const struct kutap_stall *stall,
			 const struct kutap_picture **added, struct kutap_error *error);

/* The processes that have one name. A server may have one for each connection. */
struct kr_program {
	const char *name;
	int64_t cpu_ns;
};

/* tables.c. The first fills in the busiest, and returns how many there were, up to `wanted`. */
size_t kr_busiest_programs(struct kutap_stats *stats, struct kr_program *busiest, size_t wanted);
void kr_add_load(struct kutap_report *report, const struct kr_outline *outline);
void kr_add_tables(struct kutap_report *report, struct kutap_stats *stats);

#endif
