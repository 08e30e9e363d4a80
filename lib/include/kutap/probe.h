/* SPDX-License-Identifier: MIT */
/* Asking the loaded module about itself, and looking at the host, without recording. */
#ifndef KUTAP_PROBE_H
#define KUTAP_PROBE_H

#include <kutap/base.h>

/* In a set of hooks, bit i stands for kutap_recorder_hook(i). */
struct kutap_module_info {
	size_t size;
	char version[32];
	uint64_t known_hooks; /* that the module has code for on this architecture */
	uint64_t usable_hooks; /* that also fit this kernel */
	uint64_t memory_cap_bytes; /* for all recordings together */
	uint64_t memory_used_bytes;
	uint32_t recordings; /* by any program */
	uint32_t max_recordings;
	uint32_t knows_cgroup_v1;
	uint32_t padding;
};

/* Takes root. -ENODEV says that the module is not loaded, or its device is not here. */
KUTAP_API int kutap_module_probe(struct kutap_module_info *info, struct kutap_error *error);

enum kutap_cgroups {
	KUTAP_CGROUPS_NONE, /* none is mounted where this process can see it */
	KUTAP_CGROUPS_V2,
	KUTAP_CGROUPS_V1,
	KUTAP_CGROUPS_HYBRID,
};

#define KUTAP_HOST_IN_CONTAINER 0x1 /* the pids or the root file system are not the host's */
#define KUTAP_HOST_OWN_PIDS 0x2 /* these two are namespaces */
#define KUTAP_HOST_OWN_USERS 0x4
#define KUTAP_HOST_FILES_HIDDEN 0x8 /* such as those that name containers */
#define KUTAP_HOST_CGROUPS_HIDDEN 0x10

/* What a recorder in this process would see of the host. */
struct kutap_host_info {
	size_t size;
	uint32_t flags;
	uint32_t cgroups; /* enum kutap_cgroups */
	const char *root; /* a constant: where the host's files are, such as "/host"; or empty */
};

KUTAP_API int kutap_host_probe(struct kutap_host_info *info, struct kutap_error *error);

#endif
