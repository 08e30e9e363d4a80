/* SPDX-License-Identifier: MIT */
/* The machine's memory, and small files in /proc and /sys. */
#ifndef KT_RECORD_SYSTEM_H
#define KT_RECORD_SYSTEM_H

#include <dirent.h>
#include <unistd.h>

#include "base/util.h"

static inline void kt_close_if_open(int fd)
{
	if (fd >= 0)
		close(fd);
}

/* Whether the running kernel is older than a version such as "5.19". */
bool kt_linux_is_before(const char *version);

/* How far our time namespace has moved CLOCK_MONOTONIC from the kernel's. */
int64_t kt_monotonic_offset_ns(void);

/* kt_read_text(), with a printf format for the path. */
bool kt_read_textf(char *text, size_t capacity, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* What follows the key and any blanks after it, or NULL. */
const char *kt_text_after(const char *text, const char *key);

/* For file systems that give each entry's type, as the kernel's own do. */
int kt_is_subfolder(const struct dirent *entry);

/* How much more memory this process can take before something is throttled, swapped or killed. */
struct kt_spare_memory {
	uint64_t bytes; /* UINT64_MAX if no limit can be read */
	bool is_cgroup;
	char limit[256]; /* names the tightest limit, for error messages */
};

/* Looks at the machine, and at our cgroup of either version with its ancestors. */
void kt_spare_memory_read(struct kt_spare_memory *spare);

#endif
