/* SPDX-License-Identifier: MIT */
/* How a duration changed, as people read it. The macros' results last to the end of the block. */
#ifndef KT_CHANGE_H
#define KT_CHANGE_H

#include <stdio.h>

#include "base/count.h"

#define KT_CHANGE_BYTES 48

#define DELTA_TEXT(ns) kt_format_delta(ns, (char[KT_CHANGE_BYTES]){ 0 })
#define RATIO_TEXT(before, after) kt_format_ratio(before, after, (char[KT_CHANGE_BYTES]){ 0 })

/* "+1.25 ms" */
static inline char *kt_format_delta(int64_t delta_ns, char text[KT_CHANGE_BYTES])
{
	snprintf(text, KT_CHANGE_BYTES, "%s%s", delta_ns > 0 ? "+" : "", DURATION_TEXT(delta_ns));
	return text;
}

/* "-12%", "+250%", "38 times" or "new". Neither is negative. */
static inline char *kt_format_ratio(int64_t before, int64_t after, char text[KT_CHANGE_BYTES])
{
	double ratio = before ? (double)after / (double)before : 1;

	if (!before && after)
		snprintf(text, KT_CHANGE_BYTES, "new");
	else if (ratio >= 10)
		snprintf(text, KT_CHANGE_BYTES, "%s times", COUNT_TEXT((uint64_t)(ratio + 0.5)));
	else
		snprintf(text, KT_CHANGE_BYTES, "%+d%%", (int)(100 * ratio + 0.5) - 100);
	return text;
}

#endif
