/* SPDX-License-Identifier: MIT */
/* A trace's cgroups, their quotas, and when each was throttled on each CPU. */
#ifndef KT_CGROUPS_H
#define KT_CGROUPS_H

#include "analyze/ring.h"

#define KT_THROTTLE_EVENTS (KUTAP_BIT(KUTAP_EVENT_THROTTLE) | KUTAP_BIT(KUTAP_EVENT_UNTHROTTLE))

struct kt_cgroup {
	uint64_t id;
	const char *path;
	struct kt_cgroup *parent; /* its nearest ancestor that the trace names */
	int64_t quota_ns; /* 0 for none */
	int64_t period_ns;
	int64_t counted_ns; /* throttled during the recording, by cpu.stat; -1 if not known */
	int64_t throttled_ns; /* within the window, summed over CPUs */
	bool seen_throttled;
};

struct kt_cgroups {
	struct kt_table by_id;
	struct kt_table queues; /* each cgroup's on each CPU, by the kernel's id for it */
	struct kt_table queues_by_place;
	size_t spare_bytes;
	bool has_hook; /* so that no throttling goes unrecorded */

	/* What counts towards throttled_ns. */
	struct kt_selection *selection;
};

/* These return 0 or KT_OUT_OF_MEMORY. Free it even then. The selection must outlive it. */
int kt_cgroups_init(struct kt_cgroups *cgroups, const struct kutap_trace *trace,
		    struct kt_selection *selection);
int kt_cgroups_take(struct kt_cgroups *cgroups, const struct kutap_event *event);
/* Ends a pass, counting what is still throttled, and forgets when anything was. */
void kt_cgroups_finish(struct kt_cgroups *cgroups, int64_t end_ns);
void kt_cgroups_free(struct kt_cgroups *cgroups);

struct kt_cgroup *kt_cgroup_find(const struct kt_cgroups *cgroups, uint64_t id);
/* The cgroup itself or its nearest ancestor with a quota, or NULL. Takes NULL. */
struct kt_cgroup *kt_cgroup_limiter(struct kt_cgroup *cgroup);
bool kt_cgroup_holds(const struct kt_cgroups *cgroups, const struct kt_cgroup *cgroup,
		     const struct kutap_thread *thread);

/* NULL if it never was throttled there. A throttling that has not ended ends at INT64_MAX. */
const struct kt_ring *kt_cgroup_throttlings(const struct kt_cgroups *cgroups,
					    const struct kt_cgroup *cgroup, uint32_t cpu);

#endif
