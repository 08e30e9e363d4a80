/* SPDX-License-Identifier: MIT */
/* Where a thread runs, as every output gives it. */
#ifndef KT_PRESENT_CONTAINER_H
#define KT_PRESENT_CONTAINER_H

#include <kutap/containers.h>

#include "base/json.h"

/* Adds `container`, `pod` and `namespace` to the object that is open, where they apply. */
void kt_json_container_members(struct json *json, const struct kutap_cgroup_names *names);

/* The same for the thread's cgroup, and `container_id`, `unit`, `process_title` and `inner_pid`. */
void kt_json_identity_members(struct json *json, const struct kutap_trace *trace,
			      const struct kutap_thread *thread, int64_t time_ns);

#endif
