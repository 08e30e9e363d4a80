/* SPDX-License-Identifier: MIT */
#include "text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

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

void append_text(char line[LINE_BYTES], const char *format, ...)
{
	size_t used = strlen(line);
	va_list values;

	va_start(values, format);
	vsnprintf(line + used, LINE_BYTES - used, format, values);
	va_end(values);
}
