/* SPDX-License-Identifier: MIT */
/* The stretches of time in which each thread was concerned with requests. */
#ifndef KT_PROFILE_RANGES_H
#define KT_PROFILE_RANGES_H

#include "model/selection.h"

struct kt_range {
	int64_t from_ns;
	int64_t to_ns;
	uint32_t thread; /* its index */
};

/* Zero is empty. Once filled, they are in order of thread and time, and do not overlap. */
struct kt_ranges {
	struct kt_range *all;
	size_t count;
	size_t capacity;
};

/*
 * From the arrival of each request to its end, for the threads that read and answered it; and each
 * call, for the threads that made it. If the selection has ports, only the requests to them, or the
 * calls if there are no such requests. An address, unless NULL, leaves only the requests to it.
 */
int kt_ranges_of_services(struct kt_ranges *ranges, struct kutap_trace *trace,
			  const struct kt_selection *selection, const char *address,
			  struct kutap_error *error);
/* Each interval with the label, for the thread that ended it. */
int kt_ranges_of_label(struct kt_ranges *ranges, struct kutap_trace *trace, const char *label,
		       struct kutap_error *error);
/* Those of the parts, roots and hops of a request's explanation. */
int kt_ranges_of_request(struct kt_ranges *ranges, struct kutap_trace *trace, uint64_t id,
			 struct kutap_error *error);

/* The thread's first range that ends after that time, or NULL. */
const struct kt_range *kt_ranges_next(const struct kt_ranges *ranges, uint32_t thread,
				      int64_t time_ns);

#endif
