/* SPDX-License-Identifier: MIT */
/*
 * The reading side of rings, by the protocol in uapi/kutap.h. Every source fills rings of that
 * layout, in the kernel or in our own memory. A reader copies, then checks for an overwrite.
 */
#ifndef KT_RINGS_H
#define KT_RINGS_H

#include "format/writer.h"
#include "uapi/kutap.h"

/* A whole block, and a return that was merged after its call had been taken. */
#define KT_FRAGMENT_WORDS (KUTAP_BLOCK_WORDS + 1)

/* The `stream` of a ring of raw stacks. No file has such a stream. */
#define KT_STREAM_RAW_STACKS UINT16_MAX

struct kt_source;

/* Where the stream, or the live cursor, has got to. Zero is the beginning. */
struct kt_position {
	uint64_t done; /* blocks that have been taken whole, or missed */
	uint32_t commit; /* of the next block, as far as it has been taken */
	uint64_t last_word;
	uint64_t events; /* that have been taken */
};

struct kt_ring {
	struct kt_source *source;
	const struct kutap_block *blocks;
	const struct kutap_ring_status *status;
	uint32_t length;
	uint32_t cpu;
	uint32_t id; /* in the module: the CPU, or a KUTAP_STACK_RING_ID() */
	uint16_t stream; /* enum kt_stream; only in ENTRIES do the words mean anything here */
	bool waits_for_release; /* its writer never reuses a block unasked */
	bool is_our_memory; /* so pages are allocated as the ring first fills */
	bool is_shared; /* one reader's copy, so draining it releases nothing */
	/* As KUTAP_IOC_HOLD, from any thread. NULL if the ring cannot be held. */
	void (*hold)(const struct kt_ring *ring, uint64_t sequence);

	struct kt_position position;
	uint64_t goal; /* the last block that this pass takes */
	uint64_t released;
	bool missed; /* blocks were overwritten since the last fragment */
};

/* It only grows, but may move when it does. */
struct kt_rings {
	struct kt_ring *all;
	size_t count;
	size_t capacity;
};

int kt_rings_add(struct kt_rings *rings, const struct kt_ring *ring, struct kutap_error *error);

/* The memory that we will be charged for as the rings fill. */
uint64_t kt_rings_growth_bytes(const struct kt_rings *rings);

uint64_t kt_ring_head(const struct kt_ring *ring);
/* The oldest block in the ring while `head` is being written. */
uint64_t kt_ring_oldest(const struct kt_ring *ring, uint64_t head);

/* A block, as far as it had been written when it was looked at. */
struct kt_block_info {
	uint64_t sequence;
	uint64_t start_ticks;
	uint64_t end_ticks; /* UINT64_MAX for the head */
	uint32_t bytes;
};

/* Both return false if the block has been overwritten. */
bool kt_ring_describe(const struct kt_ring *ring, uint64_t sequence, uint64_t head,
		      struct kt_block_info *info);
bool kt_ring_copy(const struct kt_ring *ring, const struct kt_block_info *info, uint64_t *words);

/* A nonzero result ends the pass. The function must leave the ring's position alone. */
typedef int kt_fragment_fn(struct kt_ring *ring, const struct kt_fragment *fragment, bool after_gap,
			   void *context, struct kutap_error *error);

/*
 * Takes all that the rings hold now, a block from each in turn, so that a busy one cannot starve
 * the others. A fragment that the function refuses stays untaken. Taken blocks are released.
 */
int kt_rings_drain(struct kt_rings *rings, uint64_t *words, kt_fragment_fn *on_fragment,
		   void *context, struct kutap_error *error);

/* Lets the writer reuse the blocks up to that one. */
void kt_ring_release(struct kt_ring *ring, uint64_t sequence);

/* The earliest time that an untaken entry may have, or 0 if that is not known. */
uint64_t kt_ring_untaken_ticks(const struct kt_ring *ring);

/* About how long the ring takes to wrap, at its recent rate; 0 if that is not known. */
uint64_t kt_ring_span_ticks(const struct kt_ring *ring, uint64_t now_ticks);

uint64_t kt_ring_events(const struct kt_ring *ring);
uint64_t kt_ring_lost_events(const struct kt_ring *ring);
/* Counts events in [from, to). It reads in place, so it suits only the newest blocks. */
uint64_t kt_ring_events_between(const struct kt_ring *ring, uint64_t from, uint64_t to);

#endif
