/* SPDX-License-Identifier: MIT */
/*
 * A snapshot between its capture (capture.c) and its file (snapshot.c). Each of its blocks is
 * either copied, or held in its ring. Writing uses nothing of the recorder that can change, apart
 * from the holds, so it may run in another thread.
 */
#ifndef KT_SNAPSHOT_H
#define KT_SNAPSHOT_H

#include "record/recorder.h"

struct kt_snapshot_ring {
	struct kt_ring ring;
	uint64_t head; /* at the capture */
	uint64_t first; /* the blocks before it were overwritten */
	uint64_t first_uncopied;
	uint64_t held; /* our hold on the ring, or 0 */
	uint64_t lost_events; /* when the hold began */
	bool is_in_file;
};

struct kt_snapshot_block {
	struct kt_block_info info;
	struct kt_snapshot_ring *ring;
	uint64_t *copy; /* NULL while it is held in the ring */
	uint32_t cost_bytes; /* for kt_snapshot_cut() */
	bool is_torn; /* it was overwritten before its copy was complete */
};

struct kt_snapshot_name {
	enum kt_name_kind kind;
	uint32_t scope;
	uint64_t id;
	char *text;
};

struct kutap_snapshot {
	struct kutap_recorder *recorder;
	struct kutap_snapshot *next;
	struct kt_snapshot_block *blocks; /* by their start, once captured */
	size_t block_count;
	size_t threads; /* that may help to copy and to compress */
	void *copies;
	size_t copies_bytes;
	uint64_t reserved_bytes; /* of the spare memory, for the writer and for rings that grow */
	struct kt_snapshot_name *names;
	size_t name_count;
	size_t name_capacity;
	struct kt_snapshot_stacks *stacks; /* or NULL */

	bool has_firing;
	bool is_written;
	struct kutap_firing firing; /* without its texts, which are among the names */
	/* Without a firing, both are the end. */
	uint64_t stall_start_ticks;
	uint64_t stall_end_ticks;
	struct kt_clock_sample end;
	uint64_t cut_ticks; /* what comes after this is left out */
	struct kutap_snapshot_result result;
	uint64_t words[KUTAP_BLOCK_WORDS];
	size_t ring_count;
	struct kt_snapshot_ring rings[];
};

/* Moves our hold on a ring to that block, or with 0 ends it. */
void kt_snapshot_hold(struct kutap_snapshot *snapshot, struct kt_snapshot_ring *ring,
		      uint64_t sequence);

/* The data is valid until the next call. False if a held block was overwritten anyway. */
bool kt_snapshot_fragment(struct kutap_snapshot *snapshot, const struct kt_snapshot_block *block,
			  struct kt_fragment *fragment);
/* Gives back the memory of a block's copy. */
void kt_snapshot_free_copy(struct kt_snapshot_block *block);

/*
 * Leaves out the blocks that are furthest in time from the stall, until the rest fit in most_bytes.
 * Returns false if even those that hold the stall's end cost more.
 */
bool kt_snapshot_cut(struct kutap_snapshot *snapshot, uint64_t most_bytes);

#endif
