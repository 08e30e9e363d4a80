/* SPDX-License-Identifier: MIT */
/* The machine's memory and cgroups, and small files in /proc and /sys. */
#ifndef KT_RECORD_SYSTEM_H
#define KT_RECORD_SYSTEM_H

#include <unistd.h>

#include "base/util.h"

static inline void kt_close_if_open(int fd)
{
	if (fd >= 0)
		close(fd);
}

/* How far our time namespace has moved CLOCK_MONOTONIC from the kernel's. */
int64_t kt_monotonic_offset_ns(void);

/* kt_read_text(), with a printf format for the path. */
bool kt_read_textf(char *text, size_t capacity, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* What follows the key and any blanks after it, or NULL. */
const char *kt_text_after(const char *text, const char *key);

/* Where the cgroup v2 hierarchy is mounted, or NULL. Only it has the ids that entries hold. */
const char *kt_cgroup_mount(void);
/* The path is from the hierarchy's root, or includes its mount point. 0 if there is none such. */
uint64_t kt_cgroup_id(const char *path);

/* How much more memory this process can take before something is throttled, swapped or killed. */
struct kt_spare_memory {
	uint64_t bytes; /* UINT64_MAX if no limit can be read */
	bool is_cgroup;
	char limit[256]; /* names the tightest limit, for error messages */
};

/* Looks at the machine, and at our cgroup of either version with its ancestors. */
void kt_spare_memory_read(struct kt_spare_memory *spare);

#endif
