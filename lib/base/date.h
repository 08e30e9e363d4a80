/* SPDX-License-Identifier: MIT */
/* Dates and times of day as people type them, whatever the locale. */
#ifndef KT_DATE_H
#define KT_DATE_H

#include "base/util.h"

#define NS_PER_DAY (86400 * NS_PER_S)

struct kt_date {
	bool has_day;
	int64_t unix_ns; /* without a day, on 1 January 1970 */
};

/*
 * Reads [YYYY-MM-DD(T| )]HH:MM[:SS[.FRACTION]][ ][Z|UTC|(+|-)HH[[:]MM]]. `utc_offset_s` is for a
 * text that names no zone.
 */
bool kt_date_parse(const char *text, int32_t utc_offset_s, struct kt_date *date);

#endif
