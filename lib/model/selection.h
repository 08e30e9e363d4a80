/* SPDX-License-Identifier: MIT */
/* A struct kutap_selection, copied and made quick to test against. */
#ifndef KT_SELECTION_H
#define KT_SELECTION_H

#include "decode/trace.h"

struct kt_selection {
	const struct kutap_trace *trace;
	int64_t from_ns;
	int64_t to_ns; /* KT_TIME_LIMIT_NS for the end */
	bool by_cpu;
	bool by_thread;
	uint8_t cpus[KT_MAX_CPUS / 8];
	uint32_t *tids;
	size_t tid_count;
	uint32_t *pids;
	size_t pid_count;
	char **comms;
	size_t comm_count;
	char **cgroups;
	size_t cgroup_count;
	char **pods;
	size_t pod_count;
	char **containers;
	size_t container_count;
	uint32_t *ports;
	size_t port_count;
	uint8_t *matches; /* by thread version: 0 untested, 1 out, 2 in */
	size_t match_capacity;
};

/* Free it even if this fails. `given` may be NULL. */
int kt_selection_init(struct kt_selection *selection, const struct kutap_trace *trace,
		      const struct kutap_selection *given, struct kutap_error *error);
void kt_selection_free(struct kt_selection *selection);

/* True for every thread if the selection lists none. */
bool kt_selection_has_thread(struct kt_selection *selection, const struct kutap_thread *thread);

/* True for every service if it lists no port. A Unix socket's, whose port is 0, has none. */
bool kt_selection_has_port(const struct kt_selection *selection, uint16_t port);

/* Whether it lists pods or containers, and no threads in any other way. */
static inline bool kt_selection_is_of_containers(const struct kt_selection *selection)
{
	return selection->by_thread && !selection->tid_count && !selection->pid_count &&
	       !selection->comm_count && !selection->cgroup_count;
}

static inline bool kt_selection_has_cpu(const struct kt_selection *selection, uint32_t cpu)
{
	if (!selection->by_cpu)
		return true;
	return cpu < KT_MAX_CPUS ? selection->cpus[cpu / 8] >> cpu % 8 & 1 : selection->by_thread;
}

#endif
