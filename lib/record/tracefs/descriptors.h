/* SPDX-License-Identifier: MIT */
/* What /proc says of a thread's descriptor. It never asks the file system, which may hang. */
#ifndef KT_TRACEFS_DESCRIPTORS_H
#define KT_TRACEFS_DESCRIPTORS_H

#include <kutap/resources.h>

#include "format/events.h"

#define KT_REMEMBERED_MOUNTS 16

struct kt_proc_file {
	uint64_t inode; /* these two are 0 if they are not known */
	uint32_t device; /* major << 20 | minor */
	uint32_t kind; /* KUTAP_RESOURCE_FILE or _PIPE */
	char path[sizeof(KT_CUT_PREFIX) + KUTAP_RESOURCE_NAME_BYTES];
};

/* The devices of recent mounts. Zero it now and then, since their ids are reused. */
struct kt_proc_mounts {
	struct {
		uint32_t id;
		uint32_t device;
	} all[KT_REMEMBERED_MOUNTS];
};

/*
 * False, with `file` zeroed, unless it is a file or a pipe. It may wait for a thread that is in an
 * exec.
 */
bool kt_proc_file(uint32_t pid, uint32_t tid, uint32_t fd, struct kt_proc_mounts *mounts,
		  struct kt_proc_file *file);

#endif
