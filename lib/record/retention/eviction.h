/* SPDX-License-Identifier: MIT */
/* Which snapshots a new one evicts. <kutap/folder.h> states the policy. Nothing here does I/O. */
#ifndef KT_EVICTION_H
#define KT_EVICTION_H

#include "base/util.h"

/* A snapshot's origin is the uid whose mark caused it, or one of these. The manifest stores them. */
#define KT_ORIGIN_TRIGGER INT64_C(-1) /* one that is not on marks */
#define KT_ORIGIN_REQUEST INT64_C(-2)

struct kt_limits {
	uint64_t count; /* 0 for none */
	uint64_t bytes; /* likewise */
	bool has_mark_triggers;
	bool has_other_triggers;
};

#define KT_SUFFIX_BYTES 10

/* What tells our file from another of its name. All are zero if there is none. */
struct kt_stored_file {
	uint64_t bytes;
	uint64_t inode;
	int64_t modified_ns;
};

struct kt_stored_snapshot {
	uint64_t number;
	int64_t origin;
	struct kt_stored_file trace;
	struct kt_stored_file attachment;
	char suffix[KT_SUFFIX_BYTES]; /* of the attachment; empty without one */
	bool evicted;
};

/*
 * The list is oldest first, and ends with the new snapshot. Sets `evicted` on those that have to go
 * for it, or returns false if it cannot stay.
 */
bool kt_choose_evictions(const struct kt_limits *limits, struct kt_stored_snapshot *list,
			 size_t count);

#endif
