// SPDX-License-Identifier: MIT
#include "present/times.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/util.h"

char *kt_format_offset(int64_t time_ns, char text[KT_TIME_BYTES])
{
	snprintf(text, KT_TIME_BYTES, "%" PRId64 ".%06" PRId64 "s", time_ns / NS_PER_S,
		 time_ns % NS_PER_S / 1000);
	return text;
}

char *kt_format_wall_clock(const struct kutap_trace *trace, int64_t time_ns,
			   char text[KT_TIME_BYTES])
{
	int64_t unix_ns = kutap_trace_unix_ns(trace, time_ns);
	int64_t offset_min = kutap_trace_info(trace)->utc_offset_s / 60;
	int64_t fraction_ns = unix_ns % NS_PER_S;
	time_t seconds = unix_ns / NS_PER_S - (fraction_ns < 0) + offset_min * 60;
	struct tm parts = { 0 };
	size_t used;

	gmtime_r(&seconds, &parts);
	used = strftime(text, KT_TIME_BYTES, "%Y-%m-%dT%H:%M:%S", &parts);
	snprintf(text + used, KT_TIME_BYTES - used, ".%09" PRId64 "%c%02lld:%02lld",
		 (fraction_ns + NS_PER_S) % NS_PER_S, offset_min < 0 ? '-' : '+',
		 llabs(offset_min) / 60, llabs(offset_min) % 60);
	return text;
}
