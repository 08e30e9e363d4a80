/* SPDX-License-Identifier: MIT */
#include "text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NS_PER_S 1000000000

char *format_bytes(uint64_t bytes, char text[TEXT_BYTES])
{
	const char *unit = "KMGTPE";
	double amount = (double)bytes / 1024;

	for (; amount >= 1023.95; unit++)
		amount /= 1024;
	if (bytes < 1024)
		snprintf(text, TEXT_BYTES, "%" PRIu64 " bytes", bytes);
	else
		snprintf(text, TEXT_BYTES, "%.1f %ciB", amount, *unit);
	return text;
}

char *format_wall_clock(const struct kutap_trace *trace, int64_t time_ns, char text[TEXT_BYTES])
{
	int64_t unix_ns = kutap_trace_unix_ns(trace, time_ns);
	int64_t offset_min = kutap_trace_info(trace)->utc_offset_s / 60;
	int64_t fraction_ns = unix_ns % NS_PER_S;
	time_t seconds = unix_ns / NS_PER_S - (fraction_ns < 0) + offset_min * 60;
	struct tm parts = { 0 };
	size_t used;

	gmtime_r(&seconds, &parts);
	used = strftime(text, TEXT_BYTES, "%Y-%m-%dT%H:%M:%S", &parts);
	snprintf(text + used, TEXT_BYTES - used, ".%09" PRId64 "%c%02lld:%02lld",
		 (fraction_ns + NS_PER_S) % NS_PER_S, offset_min < 0 ? '-' : '+',
		 llabs(offset_min) / 60, llabs(offset_min) % 60);
	return text;
}

void append_text(char line[LINE_BYTES], const char *format, ...)
{
	size_t used = strlen(line);
	va_list values;

	va_start(values, format);
	vsnprintf(line + used, LINE_BYTES - used, format, values);
	va_end(values);
}
