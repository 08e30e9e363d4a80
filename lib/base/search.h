/* SPDX-License-Identifier: MIT */
#ifndef KT_SEARCH_H
#define KT_SEARCH_H

#include <stddef.h>

/*
 * A binary search for the first `index` below `count` at which `is_before` is false, or else
 * `count`. That expression must be true of some first indices, and of no later one.
 */
#define kt_partition_point(count, index, is_before)              \
	({                                                       \
		size_t low_ = 0, high_ = (count);                \
                                                                 \
		while (low_ < high_) {                           \
			const size_t index = (low_ + high_) / 2; \
                                                                 \
			if (is_before)                           \
				low_ = (index) + 1;              \
			else                                     \
				high_ = (index);                 \
		}                                                \
		low_;                                            \
	})

#endif
