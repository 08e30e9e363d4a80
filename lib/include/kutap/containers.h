/* SPDX-License-Identifier: MIT */
/* The names that operators know: containers, pods, systemd units and the titles of processes. */
#ifndef KUTAP_CONTAINERS_H
#define KUTAP_CONTAINERS_H

#include <kutap/trace.h>

/* What a cgroup belongs to. Each string is empty where it does not apply, or is not known. */
struct kutap_cgroup_names {
	const char *kind; /* the first that applies of "container", "pod", "unit" and "cgroup" */
	/* Of that kind: "NAMESPACE/POD/CONTAINER", "CONTAINER", "NAMESPACE/POD", a unit or a path. */
	const char *name;
	const char
		*stable_name; /* the same with `workload` for the pod, so it outlasts a restart */
	const char *container; /* its name, or else the start of its id; "POD" for a sandbox */
	const char *container_id;
	const char *pod; /* its name, or else the start of its UID */
	const char *pod_namespace;
	const char *pod_uid;
	const char *
		workload; /* the pod without a generated suffix: "cart" for "cart-7d9f8b6c54-x2x4z" */
	const char
		*unit; /* systemd's innermost service or scope, or else slice; not in a container */
	const char *
		label; /* for a sentence: "container redis", "pod shop/db-0", "cron.service", "/a" */
};

/*
 * Never NULL, and valid until the trace is closed. A live trace may learn a name after a cgroup's
 * first events, so ask again.
 */
KUTAP_API const struct kutap_cgroup_names *kutap_trace_cgroup_names(const struct kutap_trace *trace,
								    uint64_t cgroup_id);

/*
 * What says more than the thread's name, or NULL: its process's title, as "postgres: walwriter", or
 * a kworker's name with the workqueue that it was next seen to serve, as "kworker/0:1-events". A
 * negative time gives a process's last title, and a kworker's if it had only one.
 */
KUTAP_API const char *kutap_trace_thread_title(const struct kutap_trace *trace,
					       const struct kutap_thread *thread, int64_t time_ns);

/* The pid of the thread's process in its own pid namespace. 0 if that is the host's, or not known. */
KUTAP_API uint32_t kutap_trace_inner_pid(const struct kutap_trace *trace,
					 const struct kutap_thread *thread);

#endif
