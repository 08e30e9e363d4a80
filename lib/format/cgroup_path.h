/* SPDX-License-Identifier: MIT */
/* What a cgroup's path says of its container, pod and unit, and how their names are stored. */
#ifndef KT_CGROUP_PATH_H
#define KT_CGROUP_PATH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KT_CONTAINER_ID_DIGITS 64
#define KT_SHORT_ID_DIGITS 12
#define KT_POD_UID_BYTES 37
/* Kubernetes allows 253 bytes for a pod's name. Longer names are cut. */
#define KT_CONTAINER_NAME_BYTES 256
#define KT_CONTAINER_ID_BYTES KT_CONTAINER_NAME_BYTES

/* The scopes of KT_NAME_CONTAINER and KT_NAME_POD. */
enum kt_container_field {
	KT_FIELD_CONTAINER,
	KT_FIELD_POD,
	KT_FIELD_NAMESPACE,
	KT_CONTAINER_FIELDS,
};

struct kt_cgroup_path {
	/* The innermost container's, or empty. */
	char id[KT_CONTAINER_ID_BYTES];
	/* The id is the path's "NAMESPACE/ID", and is one only if containerd has such a task. */
	bool id_is_guess;
	char pod_uid[KT_POD_UID_BYTES]; /* or empty */
	/* Where in the path systemd's innermost unit is; 0 for none, and in a container or pod. */
	size_t unit_start;
	size_t unit_end;
};

void kt_cgroup_path_parse(const char *path, struct kt_cgroup_path *parsed);

/* The id under which the names of a container, or of a pod's UID, are stored. */
uint64_t kt_container_key(const char *id);

/* How much of a pod's name is left without the suffixes that controllers generate. */
size_t kt_pod_workload_length(const char *pod);

/* Whether a shell pattern, or a name as it is, selects the pod: by NAME or NAMESPACE/NAME. */
bool kt_pod_matches(const char *pattern, const char *namespace, const char *pod);
/* Likewise by [[NAMESPACE/]POD/]NAME, or by the start of the id. */
bool kt_container_matches(const char *pattern, const char *namespace, const char *pod,
			  const char *container, const char *id);

#endif
