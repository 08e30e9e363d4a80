/* SPDX-License-Identifier: MIT */
/* The recent past of one thread, CPU or quota: segments in order of time, which never overlap. */
#ifndef KT_RING_H
#define KT_RING_H

#include "analyze/common.h"

#define KT_SEGMENT_INFERRED 0x1
#define KT_SEGMENT_DELAY 0x2
#define KT_SEGMENT_ASLEEP 0x4
#define KT_SEGMENT_WOKEN 0x8 /* a wait for a CPU that a wakeup began */
#define KT_SEGMENT_CUT 0x10 /* a wait for a CPU that did not end by getting that CPU */
#define KT_SEGMENT_MOVED_IN 0x20 /* a wait for a CPU that began on another */
#define KT_SEGMENT_BY_HELPER 0x40 /* the waker only ran the interrupt that ended the sleep */
#define KT_SEGMENT_BLIND 0x80 /* some CPU's events were missing during this sleep */
#define KT_SEGMENT_ROUTINE 0x100 /* a delay that is no finding */
#define KT_SEGMENT_UNFINISHED 0x200 /* a sleep that outlasts what was read */
#define KT_SEGMENT_LISTED 0x400 /* a sleep that the recorder's list of threads describes */
#define KT_SEGMENT_FROZEN 0x800 /* a sleep in a freezer; `other` is who froze it, not who woke it */

/* Stands for an address of which only the low 16 bits, below it, are known. */
#define KT_FUTEX_PARTIAL (UINT64_C(1) << 63)

/* The names of page faults. */
extern const char kt_major_fault[], kt_minor_fault[];

struct kt_segment {
	int64_t start_ns;
	int64_t end_ns;
	int64_t began_ns; /* of the fault, wait or interrupt that this is a piece of */
	const char *name; /* as in struct kutap_part */
	const char *call_name;
	const struct kutap_thread *other; /* the waker; in a CPU's ring, who held it */
	union {
		uint64_t futex; /* asleep */
		const struct kutap_thread *self; /* waiting for a CPU: as it was then */
		int64_t stolen_ns; /* on a CPU: how much of its end the hypervisor took */
	};
	uint16_t cpu;
	uint8_t cause;
	uint16_t flags;
};

#define KT_SEGMENT_NO_CPU UINT16_MAX

/* The thread whose own time explains a sleep, or NULL. */
static inline const struct kutap_thread *kt_segment_waker(const struct kt_segment *segment)
{
	bool is_woken =
		(segment->flags & (KT_SEGMENT_ASLEEP | KT_SEGMENT_FROZEN)) == KT_SEGMENT_ASLEEP;

	return is_woken ? segment->other : NULL;
}

/* Zero is empty. Segments are numbered from 0 for good; the ring holds `first` up to `end`. */
struct kt_ring {
	struct kt_segment *segments;
	uint64_t first;
	uint64_t end;
	size_t capacity; /* a power of two */
};

static inline struct kt_segment *kt_ring_at(const struct kt_ring *ring, uint64_t number)
{
	return &ring->segments[number & (ring->capacity - 1)];
}

static inline struct kt_segment *kt_ring_last(const struct kt_ring *ring)
{
	return ring->end > ring->first ? kt_ring_at(ring, ring->end - 1) : NULL;
}

static inline bool kt_ring_is_full(const struct kt_ring *ring)
{
	return ring->end - ring->first == ring->capacity;
}

/* Doubles it if that takes only a fair share of the spare bytes. False when memory runs out. */
bool kt_ring_grow(struct kt_ring *ring, size_t *spare_bytes);

/* Room for one more, at the cost of the oldest if it is full. It must have grown once. */
static inline struct kt_segment *kt_ring_push(struct kt_ring *ring)
{
	ring->first += kt_ring_is_full(ring);
	return kt_ring_at(ring, ring->end++);
}

/* The number of the first segment that ends after this time, or the ring's end. */
uint64_t kt_ring_find(const struct kt_ring *ring, int64_t time_ns);

#endif
