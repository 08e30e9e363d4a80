// SPDX-License-Identifier: MIT
#include "record/system.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int64_t kt_monotonic_offset_ns(void)
{
	char text[256], *next;
	int64_t seconds;

	if (!kt_read_text("/proc/self/timens_offsets", text, sizeof(text)))
		return 0;
	seconds = strtoll(text + strcspn(text, " "), &next, 10);
	return seconds * NS_PER_S + strtoll(next, NULL, 10);
}

bool kt_read_textf(char *text, size_t capacity, const char *format, ...)
{
	char path[PATH_MAX + NAME_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	return kt_read_text(path, text, capacity);
}
