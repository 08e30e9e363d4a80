/* SPDX-License-Identifier: MIT */
/*
 * The history of each process's executable mappings, also after it has gone. It is made of changes,
 * which may be added out of order, and of listings from /proc. A listing also tells of earlier
 * times, apart from what changed in between. Nothing is carried across a loss of changes, and old
 * changes are summed up, so memory is bounded. Times are on the kernel's CLOCK_MONOTONIC.
 */
#ifndef KT_MAPPINGS_H
#define KT_MAPPINGS_H

#include "record/symbols/layout.h"

#define KT_MAX_LOSSES 32
/* With this many mappings in layouts, all history is dropped. */
#define KT_MAX_LAYOUT_MAPPINGS (1 << 19)

enum kt_change_type {
	KT_CHANGE_MAP,
	KT_CHANGE_FORK,
	KT_CHANGE_EXEC,
	KT_CHANGE_LISTING
};

struct kt_change {
	enum kt_change_type type;
	uint32_t parent; /* FORK */
	int64_t time_ns;
	union {
		struct kt_mapping mapping;
		struct {
			struct kt_layout *layout;
			int64_t until_ns; /* it was read between the two times */
		} listing;
	};
};

struct kt_time_range {
	int64_t from_ns;
	int64_t to_ns;
};

/* Zero is empty. */
struct kt_mappings {
	struct kt_layouts layouts;
	struct kt_table processes;
	struct kt_time_range losses[KT_MAX_LOSSES]; /* ascending */
	size_t loss_count;
	int64_t horizon_ns; /* nothing is known of earlier times */
	int64_t next_horizon_ns;
	size_t added_count; /* since the horizon last moved */
	size_t checked_count; /* what that was at the last trim */
	bool out_of_memory;
};

/* Takes over the change's reference to a file or layout. */
void kt_mappings_add(struct kt_mappings *mappings, uint32_t pid, const struct kt_change *change);
void kt_mappings_exit(struct kt_mappings *mappings, uint32_t pid, int64_t time_ns);
void kt_mappings_lose(struct kt_mappings *mappings, int64_t from_ns, int64_t to_ns);
/* Drops old history if there is too much. All changes until that time must have been added. */
void kt_mappings_trim(struct kt_mappings *mappings, int64_t now_ns);

/* Gives a reference, or NULL if nothing is known. */
struct kt_layout *kt_mappings_at(struct kt_mappings *mappings, uint32_t pid, int64_t time_ns);

/* Whether a listing made now could tell of that time. It says so at most once a second. */
bool kt_mappings_wants_listing(struct kt_mappings *mappings, uint32_t pid, int64_t time_ns,
			       int64_t now_ns);
/* The process, or if it has exited its nearest living ancestor, which may have the same root. */
uint32_t kt_mappings_living_relative(const struct kt_mappings *mappings, uint32_t pid);

void kt_mappings_free(struct kt_mappings *mappings);

#endif
