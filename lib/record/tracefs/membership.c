// SPDX-License-Identifier: MIT
#include "record/tracefs/membership.h"

#include <string.h>

#include "base/table.h"
#include "record/procfs.h"

void kt_namespace_roots_find(struct kt_namespace_roots *roots,
			     const struct kt_cgroup_layout *layout)
{
	for (size_t i = 0; i < layout->count; i++)
		roots->is_known[i] = kt_hierarchy_namespace_root(&layout->all[i], roots->paths[i]);
}

struct kt_cgroup_position kt_cgroup_position_of(const struct kt_options *options,
						uint64_t cgroup_id, const char *path)
{
	struct kt_cgroup_position position = { .membership.cgroup_id = cgroup_id };

	/* Where only a container's part is mounted, a rule's path begins there, but its id holds. */
	for (size_t i = 0; i < options->rule_count; i++)
		if (kt_rule_covers_cgroup(&options->rules[i], path) ||
		    (cgroup_id && cgroup_id == options->rules[i].trigger.cgroup_id))
			position.membership.triggers |= 1 << i;
	while (cgroup_id && *(path += strspn(path, "/"))) {
		size_t length = strcspn(path, "/");

		if (position.depth < KUTAP_CGROUP_MAX_DEPTH)
			position.names[position.depth] = (uint32_t)kt_hash(path, length, 0);
		position.depth++;
		path += length;
	}
	return position;
}

bool kt_cgroup_positions_read(const struct kt_options *options,
			      const struct kt_namespace_roots *roots, uint32_t tid,
			      struct kt_cgroup_position *positions)
{
	char text[KT_PROC_CGROUP_BYTES], path[PATH_MAX];

	if (!kt_proc_cgroup(tid, text, sizeof(text)))
		return false;
	for (size_t i = 0; i < options->cgroups.count; i++) {
		const struct kt_hierarchy *hierarchy = &options->cgroups.all[i];

		/* A v1 container's part is mounted without a namespace, so /proc's paths miss it. */
		if (roots->is_known[i] && (hierarchy->is_whole || !hierarchy->number) &&
		    kt_hierarchy_path_in(hierarchy, text, path) &&
		    kt_cgroup_path_resolve(roots->paths[i], path))
			positions[i] = kt_cgroup_position_of(
				options, kt_hierarchy_cgroup_id(hierarchy, path), path);
		else
			positions[i] = (struct kt_cgroup_position){ 0 };
	}
	return true;
}

static bool is_below(const struct kt_cgroup_position *position,
		     const struct kt_cgroup_position *other)
{
	return position->depth > other->depth && position->depth <= KUTAP_CGROUP_MAX_DEPTH &&
	       !memcmp(position->names, other->names, other->depth * sizeof(*other->names));
}

struct kt_membership kt_membership_choose(const struct kt_cgroup_position *positions, size_t count)
{
	const struct kt_cgroup_position *chosen = NULL;
	struct kt_membership membership = { 0 };

	for (const struct kt_cgroup_position *at = positions; at < positions + count; at++) {
		uint64_t id = at->membership.cgroup_id;

		membership.triggers |= at->membership.triggers;
		if (id && !membership.cgroup_id)
			membership.cgroup_id = KUTAP_CGROUP_HIERARCHY(id) ? KUTAP_ROOT_CGROUP : id;
		if (at->depth && (!chosen || is_below(at, chosen)))
			chosen = at;
	}
	if (chosen)
		membership.cgroup_id = chosen->membership.cgroup_id;
	return membership;
}
