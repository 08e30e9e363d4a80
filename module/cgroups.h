/* SPDX-License-Identifier: GPL-2.0-only */
/* The ids of cgroups of both versions. All of this needs RCU, or interrupts off. */
#ifndef KUTAP_CGROUPS_H
#define KUTAP_CGROUPS_H

#include "compat.h"
#include "uapi/kutap.h"

#ifdef KUTAP_HAVE_CGROUP_ID

#define KUTAP_CGROUP_FEATURES KUTAP_FEATURE_CGROUP_V1

static inline u64 kutap_cgroup_id(const struct cgroup *cgroup)
{
	return KUTAP_CGROUP_ID(cgroup->root->hierarchy_id, cgroup->kn->id);
}

/* Changes when the task moves in any hierarchy. */
static inline unsigned long kutap_task_cgroup_cookie(const struct task_struct *task)
{
	return (unsigned long)rcu_access_pointer(task->cgroups);
}

/* In the v2 hierarchy. */
static inline u64 kutap_task_cgroup_id(const struct task_struct *task)
{
	return rcu_dereference_raw(task->cgroups)->dfl_cgrp->kn->id;
}

/* As KUTAP_FEATURE_CGROUP_V1 defines it. */
u64 kutap_task_main_cgroup_id(const struct task_struct *task);

/* Whether the task is in or below the cgroup at this path, which may be empty, from base_id. */
bool kutap_task_is_under(const struct task_struct *task, u64 base_id, const char *path,
			 bool with_v1);

#else

#define KUTAP_CGROUP_FEATURES 0
#define kutap_cgroup_id(cgroup) 0
#define kutap_task_cgroup_cookie(task) 0
#define kutap_task_cgroup_id(task) 0
#define kutap_task_main_cgroup_id(task) 0
#define kutap_task_is_under(task, base_id, path, with_v1) false

#endif

#endif
