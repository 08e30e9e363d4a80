/* SPDX-License-Identifier: MIT */
/* Names in the files of container runtimes and the kubelet. All else in them is passed over. */
#ifndef KT_RUNTIME_FILES_H
#define KT_RUNTIME_FILES_H

#include "base/input.h"
#include "format/cgroup_path.h"

/* Untrusted bytes, cut to fit. */
struct kt_container_names {
	char fields[KT_CONTAINER_FIELDS][KT_CONTAINER_NAME_BYTES];
};

/* A bundle's config.json, or Docker's config.v2.json. False if it is malformed or has no name. */
bool kt_parse_container_config(const struct kt_input *input, struct kt_container_names *names);

/* Returns where that container's names are to go, or NULL if they are not wanted. */
typedef struct kt_container_names *kt_wanted_fn(const char *id, void *context);

/* Podman's and CRI-O's containers.json. If it is malformed, discard the names that it gave. */
bool kt_parse_container_list(const struct kt_input *input, kt_wanted_fn *wanted, void *context);

/* An entry of /var/log/containers, if it is of that container: POD_NAMESPACE_CONTAINER-ID.log */
bool kt_parse_container_log(const char *file, const char *id, struct kt_container_names *names);

/* An entry of /var/log/pods, if it is of that pod: NAMESPACE_POD_UID */
bool kt_parse_pod_log(const char *folder, const char *uid, struct kt_container_names *names);

#endif
