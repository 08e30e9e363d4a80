/* SPDX-License-Identifier: MIT */
/*
 * Names for sampled addresses. An address is resolved to a file offset as soon as it is seen, and
 * files are read when the trace ends. An address whose file cannot be read goes unnamed.
 */
#ifndef KT_SYMBOLS_H
#define KT_SYMBOLS_H

#include "record/source.h"
#include "record/system.h"

#define KT_SYMBOL_BYTES 256

/* Receives the name of the address or offset at `index`. A nonzero result ends the search. */
typedef int kt_symbol_fn(size_t index, const char *name, void *context);

/* The offsets must ascend. Any user can write the file, so an unprivileged process parses it. */
int kt_elf_symbols(int path_fd, const uint64_t *offsets, size_t count, kt_symbol_fn *found,
		   void *context);

/* The index of the first element that is not below the value, or count. */
static inline size_t kt_lower_bound(const uint64_t *sorted, size_t count, uint64_t value)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = (low + count) / 2;

		if (sorted[middle] < value)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

#endif
