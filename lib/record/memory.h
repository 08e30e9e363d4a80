/* SPDX-License-Identifier: MIT */
/* How much more memory this process can take before something is throttled, swapped or killed. */
#ifndef KT_MEMORY_H
#define KT_MEMORY_H

#include <stdbool.h>
#include <stdint.h>

struct kt_spare_memory {
	uint64_t bytes; /* UINT64_MAX if no limit can be read */
	bool is_cgroup;
	char limit[256]; /* names the tightest limit, for error messages */
};

/* Looks at the machine, and at our cgroup of either version with its ancestors. */
void kt_spare_memory_read(struct kt_spare_memory *spare);

#endif
