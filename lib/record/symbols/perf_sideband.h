/* SPDX-License-Identifier: MIT */
/* perf's sideband records of forks, execs, exits and executable mappings, from every online CPU. */
#ifndef KT_PERF_SIDEBAND_H
#define KT_PERF_SIDEBAND_H

#include "record/symbols/mappings.h"

struct kt_perf_sideband {
	int fd; /* an epoll descriptor, readable when a ring is filling */
	struct kt_sideband_ring *rings; /* by CPU */
	size_t count;
	bool is_refused; /* on an online CPU, so changes go unseen */
	int64_t checked_ns; /* when CPUs last were seen not to have come or gone */
};

/* Returns 0 or a negative errno. Close it in either case. */
int kt_perf_sideband_open(struct kt_perf_sideband *sideband, int64_t now_ns);
/* Adds all changes until now. Returns false if some were lost, which it also tells the mappings. */
bool kt_perf_sideband_read(struct kt_perf_sideband *sideband, struct kt_mappings *mappings,
			   int64_t now_ns);
void kt_perf_sideband_close(struct kt_perf_sideband *sideband);

#endif
