/* SPDX-License-Identifier: MIT */
/*
 * The hidden file, beside the snapshots, that lists those which kutap wrote. No other is ever
 * removed. It is locked while open, so recorders may share it. Calls return a negative errno.
 */
#ifndef KT_MANIFEST_H
#define KT_MANIFEST_H

#include <stdio.h>

#include "record/retention/eviction.h"

#define KT_SNAPSHOT_SUFFIX ".kutap"

struct kt_manifest {
	FILE *file;
	uint64_t last_number; /* that was ever used */
	struct kt_stored_snapshot *list;
	size_t count;
	size_t capacity;
};

/* Start from zero, and close it either way. -EPERM: it is no manifest that only `owner` wrote. */
int kt_manifest_open(struct kt_manifest *manifest, int folder_fd, const char *name, uid_t owner,
		     bool create);
int kt_manifest_add(struct kt_manifest *manifest, struct kt_stored_snapshot snapshot);
int kt_manifest_save(struct kt_manifest *manifest);
void kt_manifest_close(struct kt_manifest *manifest);

bool kt_is_attachment_suffix(const char *text);

#endif
