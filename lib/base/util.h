/* SPDX-License-Identifier: MIT */
#ifndef KT_UTIL_H
#define KT_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

/* Results for qsort(). */
#define KT_ASCENDING(a, b) (((a) > (b)) - ((a) < (b)))
#define KT_DESCENDING(a, b) KT_ASCENDING(b, a)

/* qsort(), for an array that is NULL while it is empty. */
#define kt_sort(array, count, compare) \
	((count) ? qsort(array, count, sizeof(__typeof__((array)[0])), compare) : (void)0)

/* Saturates, since a damaged trace can have absurd times. */
static inline void kt_add(int64_t *sum, int64_t amount)
{
	if (unlikely(__builtin_add_overflow(*sum, amount, sum)))
		*sum = INT64_MAX;
}

bool kt_array_grow(void *array_pointer, size_t *capacity, size_t needed, size_t element_size);

/* Makes room for `needed` elements; new ones are zero. On failure the array is unchanged. */
#define kt_reserve(array, capacity, needed) \
	(likely((needed) <= (capacity)) ||  \
	 kt_array_grow(&(array), &(capacity), (needed), sizeof(__typeof__((array)[0]))))

static inline int64_t kt_clock_ns(clockid_t clock)
{
	struct timespec now = { 0 };

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline int64_t kt_monotonic_ns(void)
{
	return kt_clock_ns(CLOCK_MONOTONIC);
}

/* Writes all of it. Returns 0, or -1 with errno set. */
int kt_write_all(int fd, const void *data, size_t bytes);

/* Reads a small text file, such as one in /proc, without its final newline. */
bool kt_read_text(const char *path, char *text, size_t capacity);

#endif
