// SPDX-License-Identifier: GPL-2.0-only
/* Which cgroups a task is in, where there may be several hierarchies. */
#include "cgroups.h"

#ifdef KUTAP_HAVE_CGROUP_ID

/* In the order of KUTAP_FEATURE_CGROUP_V1. A negative one stands for the v2 hierarchy. */
static const int controllers[] = {
#ifdef CONFIG_CGROUP_SCHED
	cpu_cgrp_id,
#endif
	-1,
#ifdef CONFIG_CGROUP_PIDS
	pids_cgrp_id,
#endif
#ifdef CONFIG_MEMCG
	memory_cgrp_id,
#endif
};

/* NULL for a root, since RCU does not keep that of a v1 hierarchy which is being unmounted. */
static struct cgroup *cgroup_in(struct css_set *set, int controller)
{
	struct cgroup_subsys_state *css =
		controller < 0 ? &set->dfl_cgrp->self : READ_ONCE(set->subsys[controller]);

	return css && css->parent ? css->cgroup : NULL;
}

/* Whether the first one's path is the second's and more. Both hold the same task. */
static bool is_below(struct cgroup *cgroup, struct cgroup *other)
{
	if (cgroup->level <= other->level)
		return false;
	if (cgroup->root == other->root)
		return true;
	if (cgroup->level > KUTAP_CGROUP_MAX_DEPTH)
		return false;
	while (cgroup->level > other->level)
		cgroup = cgroup_parent(cgroup);
	/* kernfs keeps a hash of each name. */
	for (; cgroup->level; cgroup = cgroup_parent(cgroup), other = cgroup_parent(other))
		if (READ_ONCE(cgroup->kn->hash) != READ_ONCE(other->kn->hash))
			return false;
	return true;
}

u64 kutap_task_main_cgroup_id(const struct task_struct *task)
{
	struct css_set *set = rcu_dereference_raw(task->cgroups);
	struct cgroup *chosen = NULL;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(controllers); i++) {
		struct cgroup *cgroup = cgroup_in(set, controllers[i]);

		if (cgroup && (!chosen || is_below(cgroup, chosen)))
			chosen = cgroup;
	}
	return chosen ? kutap_cgroup_id(chosen) : KUTAP_ROOT_CGROUP;
}

static bool has_name(const struct cgroup *cgroup, const char *wanted, size_t length)
{
	const char *name = (__force const char *)READ_ONCE(cgroup->kn->name);
	size_t i;
	char byte;

	if (!cgroup->root->hierarchy_id)
		return !strncmp(name, wanted, length) && !name[length];
	/* A v1 cgroup can be renamed, and older kernels then free its name at once. */
	for (i = 0; i <= length; i++)
		if (kutap_read_kernel(&byte, name + i, 1) || byte != (i < length ? wanted[i] : 0))
			return false;
	return true;
}

static bool is_at(struct cgroup *cgroup, u64 base_id, const char *path)
{
	size_t end = strlen(path);

	for (; cgroup && end; cgroup = cgroup_parent(cgroup)) {
		size_t start = end;

		while (start && path[start - 1] != '/')
			start--;
		if (!has_name(cgroup, path + start, end - start))
			return false;
		end = start ? start - 1 : 0;
	}
	return cgroup && (kutap_cgroup_id(cgroup) == base_id ||
			  (!cgroup->level && base_id == KUTAP_ROOT_CGROUP));
}

static bool is_under(struct cgroup *cgroup, u64 base_id, const char *path)
{
	while (cgroup && !is_at(cgroup, base_id, path))
		cgroup = cgroup_parent(cgroup);
	return cgroup;
}

bool kutap_task_is_under(const struct task_struct *task, u64 base_id, const char *path,
			 bool with_v1)
{
	struct css_set *set = rcu_dereference_raw(task->cgroups);
	size_t i;

	for (i = 0; with_v1 && i < ARRAY_SIZE(controllers); i++)
		if (controllers[i] >= 0 && is_under(cgroup_in(set, controllers[i]), base_id, path))
			return true;
	return is_under(set->dfl_cgrp, base_id, path);
}

#endif
