/* SPDX-License-Identifier: MIT */
/* A trace's cgroups, their quotas, and when each was throttled on each CPU. */
#ifndef KT_CGROUPS_H
#define KT_CGROUPS_H

#include "analyze/history.h"

#define KT_THROTTLE_EVENTS (KUTAP_BIT(KUTAP_EVENT_THROTTLE) | KUTAP_BIT(KUTAP_EVENT_UNTHROTTLE))

struct kt_cgroup {
	uint64_t id;
	uint32_t index; /* small and dense */
	const char *path; /* empty if the trace does not name it */
	struct kt_cgroup *parent; /* its nearest ancestor that the trace names */
	int64_t quota_ns; /* 0 for none */
	int64_t period_ns;
	int64_t cpu_stat_ns; /* throttled during the recording, by cpu.stat; -1 if not known */
	int64_t throttled_ns; /* within the window, summed over CPUs */
	bool seen_throttled;
};

struct kt_cgroups {
	const struct kutap_trace *trace;
	struct kt_table by_id;
	struct kt_table queues; /* the cfs_rq of each cgroup and CPU, by the kernel's id */
	struct kt_table queues_by_cgroup;
	size_t free_bytes;
	bool has_hook; /* every throttling is in the trace */

	/* Its window and CPUs limit throttled_ns. */
	struct kt_selection *selection;
};

/* These return 0 or -ENOMEM; free `cgroups` either way. `selection` must outlive it. */
int kt_cgroups_init(struct kt_cgroups *cgroups, const struct kutap_trace *trace,
		    struct kt_selection *selection);
/* Takes in the cgroups and quotas that a live trace has gained. */
int kt_cgroups_update(struct kt_cgroups *cgroups);
int kt_cgroups_add_event(struct kt_cgroups *cgroups, const struct kutap_event *event);
/* Ends a pass: counts the throttlings that are still open, and drops the histories. */
void kt_cgroups_finish(struct kt_cgroups *cgroups, int64_t end_ns);
void kt_cgroups_free(struct kt_cgroups *cgroups);

struct kt_cgroup *kt_cgroup_find(const struct kt_cgroups *cgroups, uint64_t id);
/* The cgroup itself or its nearest ancestor with a quota, or NULL. Takes NULL. */
struct kt_cgroup *kt_cgroup_quota_owner(struct kt_cgroup *cgroup);
bool kt_cgroup_contains(const struct kt_cgroups *cgroups, const struct kt_cgroup *cgroup,
			const struct kutap_thread *thread);

/* The file that holds its quota. */
const char *kt_cgroup_quota_file(const struct kt_cgroup *cgroup);

/* NULL if never throttled on that CPU. An open throttling ends at INT64_MAX. */
const struct kt_history *kt_cgroup_throttlings(const struct kt_cgroups *cgroups,
					       const struct kt_cgroup *cgroup, uint32_t cpu);

#endif
