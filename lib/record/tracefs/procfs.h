/* SPDX-License-Identifier: MIT */
/* What /proc says of threads, which tracefs's records leave out. Each call fails for a dead one. */
#ifndef KT_TRACEFS_PROCFS_H
#define KT_TRACEFS_PROCFS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "uapi/kutap.h"

struct kt_proc_stat {
	char name[KUTAP_COMM_BYTES];
	char state;
	bool is_kernel;
	int32_t priority;
	uint32_t cpu;
	int64_t start_boot_ns;
};

/* False in a container, where /proc numbers threads differently from tracefs. */
bool kt_proc_is_the_hosts(void);
/* How far our time namespace has moved CLOCK_MONOTONIC from the kernel's. */
int64_t kt_monotonic_offset_ns(void);

bool kt_proc_stat(uint32_t tid, struct kt_proc_stat *stat);
bool kt_proc_owner(uint32_t tid, uint32_t *pid, uint32_t *uid);
bool kt_proc_cgroup(uint32_t tid, char *path, size_t capacity);
bool kt_proc_is_32_bit(uint32_t tid);

/* A process's first thread comes before its others. A nonzero result ends the walk. */
typedef int kt_proc_fn(uint32_t pid, uint32_t tid, void *context);
int kt_proc_walk(kt_proc_fn *on_thread, void *context);

#endif
