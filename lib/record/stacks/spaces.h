/* SPDX-License-Identifier: MIT */
/* The address spaces of recent stacks. They keep their objects open, and so their mounts busy. */
#ifndef KT_SPACES_H
#define KT_SPACES_H

#include "record/symbols/tracker.h"
#include "uapi/kutap_stacks.h"

struct kt_space {
	uint64_t key;
	uint64_t last_use;
	size_t count;
	struct kt_code_range ranges[];
};

/* The user sets the first two, and frees the table and its items after the symbolizer. */
struct kt_spaces {
	struct kt_tracker *tracker;
	struct kt_symbolizer *symbolizer;
	struct kt_table table;
	size_t range_count;
	uint64_t uses;
};

/* That of the record's thread at that time, or NULL. It is valid until the next call. */
const struct kt_space *kt_spaces_find(struct kt_spaces *spaces,
				      const struct kutap_raw_stack *record, int64_t time_ns);
/* Drops those that have not been found since `uses` had that value. */
void kt_spaces_drop(struct kt_spaces *spaces, uint64_t uses);

#endif
