/* SPDX-License-Identifier: MIT */
/* The kernel's clocks, and small files in /proc and /sys. */
#ifndef KT_RECORD_SYSTEM_H
#define KT_RECORD_SYSTEM_H

#include <time.h>

#include "base/util.h"

static inline int64_t kt_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* How far our time namespace has moved CLOCK_MONOTONIC from the kernel's. */
int64_t kt_monotonic_offset_ns(void);

/* kt_read_text(), with a printf format for the path. */
bool kt_read_textf(char *text, size_t capacity, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

#endif
