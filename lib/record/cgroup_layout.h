/* SPDX-License-Identifier: MIT */
/* The cgroup hierarchies whose ids a recording holds, and where they are mounted. */
#ifndef KT_RECORD_CGROUP_LAYOUT_H
#define KT_RECORD_CGROUP_LAYOUT_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define KT_MAX_HIERARCHIES 4
#define KT_PROC_CGROUP_BYTES 8192

struct kt_hierarchy {
	uint32_t number; /* as in /proc/PID/cgroup: 0 for v2 */
	bool has_cpu; /* these two are of v1 only */
	bool has_memory;
	bool is_whole; /* its root is mounted, and not only a container's part */
	dev_t device;
	char mount[96]; /* empty if none was found */
};

struct kt_cgroup_layout {
	/* In the order of KUTAP_FEATURE_CGROUP_V1. v2 is always one of them. */
	struct kt_hierarchy all[KT_MAX_HIERARCHIES];
	size_t count;
};

/* Prefers our own mounts, unless only those below host_root are whole. */
void kt_cgroup_layout_read(struct kt_cgroup_layout *layout, const char *host_root);

static inline bool kt_cgroup_layout_has_v1(const struct kt_cgroup_layout *layout)
{
	return layout->count > 1;
}

/* NULL if a recording has no use for the hierarchy of that number. */
const struct kt_hierarchy *kt_hierarchy_find(const struct kt_cgroup_layout *layout,
					     uint32_t number);

/* The path is from its mount. 0 if there is no such cgroup. */
uint64_t kt_hierarchy_cgroup_id(const struct kt_hierarchy *hierarchy, const char *path);

/* Copies the hierarchy's path from the text of a /proc/PID/cgroup. False if it has none. */
bool kt_hierarchy_path_in(const struct kt_hierarchy *hierarchy, const char *text,
			  char path[PATH_MAX]);

/*
 * /proc gives paths from the root of the reader's cgroup namespace. The first finds that root below
 * the mount, and may search the hierarchy for it; it is empty where the two are the same. The
 * second makes a path from /proc into one from the mount. Both return false if they cannot.
 */
bool kt_hierarchy_namespace_root(const struct kt_hierarchy *hierarchy, char root[PATH_MAX]);
bool kt_cgroup_path_resolve(const char *root, char path[PATH_MAX]);

/* For paths that people give. Of v2 if that has such a cgroup, and 0 if no hierarchy has. */
uint64_t kt_cgroup_id(const char *path);
/* Skips a mount point, such as /sys/fs/cgroup or /sys/fs/cgroup/cpu, if the path begins with one. */
const char *kt_cgroup_skip_mount(const char *path);

#endif
