/* SPDX-License-Identifier: MIT */
/* The writing side of a ring in our own memory, in the layout that the module gives its own. */
#ifndef KT_TRACEFS_MEMORY_RING_H
#define KT_TRACEFS_MEMORY_RING_H

#include "record/source.h"

struct kt_memory_ring {
	struct kutap_ring_status status;
	struct kutap_block *blocks;
	uint32_t length;
	bool overwrites;
	bool is_stopping; /* lets the STOP and LOST records use the last free block */
	uint64_t released;
	uint64_t held; /* the first block that must not be overwritten, or 0 */
};

/* Adds it to the source's rings, or stack rings. It must then stay where it is. Returns 0 or -ENOMEM. */
int kt_memory_ring_open(struct kt_memory_ring *ring, struct kt_source *source,
			const struct kt_options *options, uint32_t cpu, uint16_t stream);
void kt_memory_ring_close(struct kt_memory_ring *ring);

/* Begins the next block, or gives NULL if that would overwrite one which is still wanted. */
struct kutap_block *kt_memory_ring_advance(struct kt_memory_ring *ring);

/* A source's `release`. */
void kt_memory_ring_release(struct kt_source *source, const struct kt_ring *ring,
			    uint64_t sequence);

#endif
