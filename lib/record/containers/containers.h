/* SPDX-License-Identifier: MIT */
/* The name providers for containers and pods, and for the titles and inner pids of processes. */
#ifndef KT_RECORD_CONTAINERS_H
#define KT_RECORD_CONTAINERS_H

#include "record/source.h"

/*
 * Reads the node's files below `root`, which outlives it. It tells the source, if that is not NULL,
 * which cgroups pass each rule's pod= and container=. Closing the provider frees it.
 */
int kt_containers_open(const char *root, const struct kt_options *options, struct kt_source *source,
		       struct kt_containers **containers, struct kt_name_provider **provider,
		       struct kutap_error *error);

/* The names are looked for at the provider's next update, while the container still exists. */
void kt_containers_add_cgroup(struct kt_containers *containers, uint64_t id, const char *path);
void kt_containers_remove_cgroup(struct kt_containers *containers, uint64_t id);

/* A bit for each rule whose pod= and container= nothing passes now. It may wait up to a second. */
uint32_t kt_containers_unmatched_rules(struct kt_containers *containers);

int kt_processes_open(struct kt_name_provider **provider, struct kutap_error *error);

#endif
