/* SPDX-License-Identifier: MIT */
/* The paths and CPU quotas of cgroups. Only the cgroup v2 hierarchy has ids that entries hold. */
#ifndef KT_CGROUPS_H
#define KT_CGROUPS_H

#include "record/source.h"

/* Gives NULL, and no error, where that hierarchy is not mounted. */
int kt_cgroups_open(struct kt_name_provider **provider, struct kutap_error *error);

/* The path is from the hierarchy's root, or includes its mount point. 0 if there is none such. */
uint64_t kt_cgroup_id(const char *path);

/* Where the hierarchy is mounted, or NULL. */
const char *kt_cgroup_mount(void);

#endif
