/* SPDX-License-Identifier: MIT */
/* Asking the loaded module about itself, without recording. It takes root. */
#ifndef KUTAP_PROBE_H
#define KUTAP_PROBE_H

#include <kutap/base.h>

/* In a set of hooks, bit i stands for kutap_recorder_hook(i). */
struct kutap_module_info {
	size_t size;
	char version[32];
	uint64_t known_hooks; /* that the module has code for on this architecture */
	uint64_t usable_hooks; /* that also fit this kernel */
	uint64_t memory_cap_bytes; /* for all recordings together */
	uint64_t memory_used_bytes;
	uint32_t recordings; /* by any program */
	uint32_t max_recordings;
};

/* -ENODEV says that the module is not loaded, or its device is not here. Nothing loads it. */
KUTAP_API int kutap_module_probe(struct kutap_module_info *info, struct kutap_error *error);

#endif
