/* SPDX-License-Identifier: MIT */
/* A log of all that a walk adds to a breakdown, which is then condensed into steps in time order. */
#ifndef KT_STEPS_H
#define KT_STEPS_H

#include "analyze/explain/breakdown.h"

struct kt_step {
	struct kt_breakdown_entry entry; /* its largest share; without a count, none is known */
	int64_t from_ns;
	int64_t to_ns;
	uint32_t depth;
};

struct kt_steps {
	int64_t from_ns;
	int64_t to_ns;
	size_t max_count;
	struct kt_logged *log;
	size_t log_count;
	size_t log_capacity;
	struct kt_step *items; /* each before those within it */
	size_t count;
	bool is_condensed;
};

/* Logs into budget->steps, if there are any. A wait must come before what lies within it. */
void kt_steps_log(struct kt_budget *budget, const struct kt_cause_key *key, int64_t from_ns,
		  int64_t to_ns);
/* Replaces the items with those of the log, which it empties. */
void kt_steps_condense(struct kt_steps *steps, struct kt_budget *budget);
void kt_steps_free(struct kt_steps *steps);

#endif
