/* SPDX-License-Identifier: MIT */
/* Shared by the halves of a profile: the scan that divides time, and the rows that sum it. */
#ifndef KT_PROFILE_H
#define KT_PROFILE_H

#include <kutap/profile.h>

#include "analyze/profile/ranges.h"

/* The synthetic frame that a row has innermost. */
enum kt_profile_label {
	KT_LABEL_NONE,
	KT_LABEL_NOT_SAMPLED,
	KT_LABEL_IRQ, /* these two have the interrupt's name */
	KT_LABEL_SOFTIRQ,
	KT_LABEL_CPU_WAIT,
	KT_LABEL_SHORT_WAIT, /* these two have the call's name, if there is one */
	KT_LABEL_LONG_WAIT,
	KT_LABEL_NOT_RECORDED,
};

/* It has no padding. */
struct kt_profile_key {
	const struct kutap_thread *thread;
	const struct kutap_stack *stack; /* or NULL */
	const char *name; /* interned, or NULL */
	uint32_t label;
	uint32_t activity;
};

struct kutap_profile {
	struct kutap_trace *trace;
	struct kutap_profile_options options;
	struct kutap_profile_totals totals;
	struct kt_table sums;
	struct kutap_profile_row **rows;
};

int kt_profile_add(struct kutap_profile *profile, const struct kt_profile_key *key, int64_t dur_ns,
		   uint64_t count, struct kutap_error *error);

/* Adds the selected time that lies in `scope`, or all if that is NULL. No sleep in `owed` is idle. */
int kt_profile_scan(struct kutap_profile *profile, struct kt_selection *selection,
		    const struct kt_ranges *scope, const struct kt_ranges *owed,
		    struct kutap_error *error);

#endif
