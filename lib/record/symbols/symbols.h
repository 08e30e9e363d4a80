/* SPDX-License-Identifier: MIT */
/*
 * Names for sampled addresses. An address is traced to a place in a file as soon as it is seen,
 * and files are read when the trace ends. An address whose file cannot be read goes unnamed.
 */
#ifndef KT_SYMBOLS_H
#define KT_SYMBOLS_H

#include <time.h>

#include "base/util.h"
#include "record/source.h"

#define KT_SYMBOL_BYTES 256

int kt_symbols_open(struct kt_namer **namer, struct kutap_error *error);

/* Is told the name at places[index]. A nonzero result ends the search, which returns it. */
typedef int kt_symbol_fn(size_t index, const char *name, void *context);

/* Each takes places in ascending order: the kernel's addresses, or offsets into the file. */
int kt_kernel_symbols(const uint64_t *places, size_t count, kt_symbol_fn *found, void *context,
		      struct kutap_error *error);
/* Any user can write such a file, so it is parsed in another process, without privileges. */
int kt_elf_symbols(int path_fd, const uint64_t *places, size_t count, kt_symbol_fn *found,
		   void *context);

static inline int64_t kt_monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* The first that is not below the value, or count. */
static inline size_t kt_first_place_from(const uint64_t *places, size_t count, uint64_t value)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = (low + count) / 2;

		if (places[middle] < value)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

#endif
