/* SPDX-License-Identifier: MIT */
/* Which resource each sleep and system call was for, where the trace names one. */
#ifndef KUTAP_RESOURCE_USES_H
#define KUTAP_RESOURCE_USES_H

#include <kutap/cursor.h>

struct kutap_resource_use {
	/* Those of a sleep's span. With a dur_ns of 0, it is a moment in a system call. */
	int64_t start_ns;
	int64_t dur_ns;
	const struct kutap_thread *thread;
	const struct kutap_resource *resource;
	/* Who was in a sleep's way, such as by filling a disk's queue; or NULL. */
	const struct kutap_thread *blocker;
};

struct kutap_resource_use_options {
	size_t size;
	const struct kutap_selection *selection; /* its window and threads */
};

/* The use and its resource are valid until this returns. A nonzero result ends the visit. */
typedef int kutap_resource_use_fn(const struct kutap_resource_use *use, void *context);

/* Gives them in no particular order. Returns 0, or the callback's result. */
KUTAP_API int kutap_resource_uses_visit(struct kutap_trace *trace,
					const struct kutap_resource_use_options *options,
					kutap_resource_use_fn *on_use, void *context,
					struct kutap_error *error);

#endif
