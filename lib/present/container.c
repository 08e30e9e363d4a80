// SPDX-License-Identifier: MIT
#include "present/container.h"

static void add_text(struct json *json, const char *key, const char *text)
{
	if (text && *text)
		kt_json_string(json, key, text);
}

void kt_json_container_members(struct json *json, const struct kutap_cgroup_names *names)
{
	add_text(json, "container", names->container);
	add_text(json, "pod", names->pod);
	add_text(json, "namespace", names->pod_namespace);
}

void kt_json_identity_members(struct json *json, const struct kutap_trace *trace,
			      const struct kutap_thread *thread, int64_t time_ns)
{
	const struct kutap_cgroup_names *names = kutap_trace_cgroup_names(trace, thread->cgroup_id);
	uint32_t inner_pid = kutap_trace_inner_pid(trace, thread);

	kt_json_container_members(json, names);
	add_text(json, "container_id", names->container_id);
	add_text(json, "unit", names->unit);
	add_text(json, "process_title", kutap_trace_thread_title(trace, thread, time_ns));
	if (inner_pid)
		kt_json_uint(json, "inner_pid", inner_pid);
}
