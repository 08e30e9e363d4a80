/* SPDX-License-Identifier: MIT */
#include "columns.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

char *format_percent(double part, double whole, char text[TEXT_BYTES])
{
	double percent = whole > 0 ? 100 * part / whole : 0;

	if (percent > 0 && percent < 0.05)
		snprintf(text, TEXT_BYTES, "<0.1%%");
	else
		snprintf(text, TEXT_BYTES, "%.*f%%", percent > 0 && percent < 9.95, percent);
	return text;
}

char *format_moment(int64_t time_ns, char text[TEXT_BYTES])
{
	snprintf(text, TEXT_BYTES, "%" PRId64 ".%06" PRId64 "s", time_ns / 1000000000,
		 time_ns % 1000000000 / 1000);
	return text;
}

int text_columns(const char *text)
{
	int columns = 0;

	for (; *text; text++)
		columns += (*text & 0xc0) != 0x80;
	return columns;
}

void print_left(const char *text, int columns)
{
	printf("%s%*s", text, MAX(columns - text_columns(text), 0), "");
}

void print_right(const char *text, int columns)
{
	printf("%*s%s", MAX(columns - text_columns(text), 1), "", text);
}
