// SPDX-License-Identifier: MIT
#include "record/tracefs/memory_ring.h"

#include <errno.h>
#include <sys/mman.h>

/* Room for a full kernel buffer beside the block being filled and the one kept for stopping. */
#define SPARE_BLOCKS 3

static void hold(const struct kt_ring *ring, uint64_t sequence)
{
	__atomic_store_n(&((struct kt_memory_ring *)ring->status)->held, sequence,
			 __ATOMIC_RELEASE);
}

int kt_memory_ring_open(struct kt_memory_ring *ring, struct kt_source *source,
			const struct kt_options *options, uint32_t cpu, uint16_t stream)
{
	bool overwrites = options->given.flags & KUTAP_RECORDER_SNAPSHOTS;
	bool is_for_stacks = stream == KT_STREAM_RAW_STACKS;
	struct kt_ring reading = {
		.source = source,
		.status = &ring->status,
		.length = (is_for_stacks ? options->stacks.ring_blocks : options->ring_blocks) +
			  (overwrites ? 0 : SPARE_BLOCKS),
		.cpu = cpu,
		.stream = stream,
		.is_our_memory = true,
		.hold = overwrites ? hold : NULL,
	};
	void *blocks = mmap(NULL, (size_t)reading.length * KUTAP_BLOCK_BYTES,
			    PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (blocks == MAP_FAILED)
		return -ENOMEM;
	*ring = (struct kt_memory_ring){
		.blocks = blocks,
		.length = reading.length,
		.overwrites = overwrites,
	};
	reading.blocks = blocks;
	if (!kt_rings_add(is_for_stacks ? source->stack_rings : source->rings, &reading, NULL))
		return 0;
	kt_memory_ring_close(ring);
	return -ENOMEM;
}

void kt_memory_ring_close(struct kt_memory_ring *ring)
{
	munmap(ring->blocks, (size_t)ring->length * KUTAP_BLOCK_BYTES);
}

static bool has_free_block(const struct kt_memory_ring *ring)
{
	uint64_t held = __atomic_load_n(&ring->held, __ATOMIC_ACQUIRE);

	if (ring->overwrites)
		return !held || ring->status.head + 1 < held + ring->length;
	return ring->status.head - ring->released + !ring->is_stopping < ring->length;
}

struct kutap_block *kt_memory_ring_advance(struct kt_memory_ring *ring)
{
	uint64_t head = ring->status.head;
	struct kutap_block *block = &ring->blocks[head % ring->length];

	if (!has_free_block(ring))
		return NULL;
	if (head)
		ring->status.closed_events +=
			KUTAP_COMMIT_EVENTS(ring->blocks[(head - 1) % ring->length].commit);
	block->commit = 0;
	block->sequence = ring->status.head = head + 1;
	return block;
}

void kt_memory_ring_release(struct kt_source *source, const struct kt_ring *ring, uint64_t sequence)
{
	((struct kt_memory_ring *)ring->status)->released = sequence;
}
