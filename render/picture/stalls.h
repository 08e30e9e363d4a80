/* SPDX-License-Identifier: MIT */
/* A stall's parts, cut down to the few lines that the report and the page show. */
#ifndef KR_STALLS_H
#define KR_STALLS_H

#include <kutap/analysis.h>

#include "picture/picture.h"

#define KR_MAX_STALL_LINES 32

struct kr_stall_line {
	int64_t dur_ns;
	char text[KR_TEXT_BYTES];
	enum kr_ink ink;
	bool is_root; /* it is a share of the last line that is not */
};

/* Returns how many. Those that are not roots add up to the stall. */
size_t kr_stall_lines(const struct kutap_stall *stall,
		      struct kr_stall_line lines[KR_MAX_STALL_LINES]);

#endif
