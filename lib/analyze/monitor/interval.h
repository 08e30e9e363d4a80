/* SPDX-License-Identifier: MIT */
/* The sums of the interval that is being read (interval.c), and their summary (summary.c). */
#ifndef KT_MONITOR_INTERVAL_H
#define KT_MONITOR_INTERVAL_H

#include <kutap/monitor.h>

#include "analyze/distribution.h"

#define KT_NO_SERVICE UINT32_MAX

/* Zero stands for nobody. Like the other keys it has no padding, and its strings are interned. */
struct kt_process_key {
	const char *name;
	uint64_t cgroup_id;
	uint64_t pid;
};

struct kt_process_sum {
	struct kt_process_key key;
	int64_t cpu_ns;
};

struct kt_worst_case {
	char *description;
	int64_t weight_ns;
};

struct kt_delay_key {
	struct kt_process_key victim;
	struct kt_process_key culprit;
	const char *resource;
	uint32_t service;
	uint16_t cause;
	bool is_provisional;
	bool is_doubtful; /* it counts only if its service's requests corroborate each other */
};

struct kt_delay_sum {
	struct kt_delay_key key;
	int64_t delay_ns;
	struct kt_worst_case worst;
	char *verdict;
	uint32_t flags;
};

struct kt_service_sum {
	/* These last from one interval to the next. */
	struct kt_process_key process;
	int64_t active_until_ns; /* 0 if it has had no request */
	int64_t sample_step_ns; /* one request is followed in this much request time; 0 for all */
	int64_t unsampled_ns;
	bool was_corroborated; /* in the interval before */

	struct kt_service_interval {
		struct kutap_service_summary counts;
		struct kt_distribution times;
		struct kt_worst_case worst;
		uint32_t followed;
		uint32_t usually_fast; /* doubtful requests with that flag */
	} now;
};

static inline bool kt_is_corroborated(const struct kt_service_interval *now)
{
	return now->usually_fast >= 2;
}

/* Zero it, and set the first two. */
struct kt_interval_sums {
	const struct kutap_trace *trace;
	const struct kutap_monitor_options *options;
	uint32_t own_pid; /* which is no victim, or 0 */

	struct kt_service_sum *services; /* by index */
	size_t service_capacity;
	struct kt_table delays;
	struct kt_table processes;
	struct kt_strings strings;
	size_t descriptions;
	int64_t oldest_wait_ns; /* of the open requests that are not known to be long polls */
	uint64_t new_connections; /* in all intervals */
};

/* The callbacks for struct kutap_causes_options. */
int kt_interval_wants_shares(const struct kutap_breakdown *breakdown, void *sums);
int kt_interval_add(const struct kutap_breakdown *breakdown, void *sums);
/* Begins the next interval. */
void kt_interval_reset(struct kt_interval_sums *sums);
void kt_interval_free(struct kt_interval_sums *sums);

/* NULL when memory runs out. */
struct kutap_summary *kt_summary_make(struct kt_interval_sums *sums,
				      const struct kutap_causes *causes,
				      const struct kutap_period *period);

#endif
