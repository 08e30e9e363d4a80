/* SPDX-License-Identifier: MIT */
/* Works out a thread's cgroup from /proc and from its moves, as the module does from the kernel. */
#ifndef KT_TRACEFS_MEMBERSHIP_H
#define KT_TRACEFS_MEMBERSHIP_H

#include "record/options.h"

struct kt_membership {
	uint64_t cgroup_id;
	uint16_t triggers; /* a bit for each whose cgroup this is, or lies below */
};

/* A thread's cgroup in one hierarchy. */
struct kt_cgroup_position {
	struct kt_membership membership;
	uint16_t depth; /* 0 for the root, and if it is not known */
	uint32_t names[KUTAP_CGROUP_MAX_DEPTH]; /* hashes of its path's first parts */
};

/* Where our cgroup namespace begins in each hierarchy of the layout. */
struct kt_namespace_roots {
	bool is_known[KT_MAX_HIERARCHIES];
	char paths[KT_MAX_HIERARCHIES][PATH_MAX];
};

void kt_namespace_roots_find(struct kt_namespace_roots *roots,
			     const struct kt_cgroup_layout *layout);

/* The path is from the hierarchy's root. A cgroup_id of 0 means that it is not known. */
struct kt_cgroup_position kt_cgroup_position_of(const struct kt_options *options,
						uint64_t cgroup_id, const char *path);

/* Fills in a position for each hierarchy of the layout. False if the thread is gone. */
bool kt_cgroup_positions_read(const struct kt_options *options,
			      const struct kt_namespace_roots *roots, uint32_t tid,
			      struct kt_cgroup_position *positions);

/* As KUTAP_FEATURE_CGROUP_V1 chooses. */
struct kt_membership kt_membership_choose(const struct kt_cgroup_position *positions, size_t count);

#endif
