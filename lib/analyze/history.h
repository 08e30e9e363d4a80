/* SPDX-License-Identifier: MIT */
/* A ring buffer of the latest segments of one thread, CPU or quota, in order and disjoint. */
#ifndef KT_HISTORY_H
#define KT_HISTORY_H

#include "analyze/common.h"

#define KT_SEGMENT_INFERRED 0x1
#define KT_SEGMENT_DELAY 0x2
#define KT_SEGMENT_ASLEEP 0x4
#define KT_SEGMENT_WOKEN 0x8 /* a wait for a CPU that a wakeup began */
#define KT_SEGMENT_NOT_RUN 0x10 /* a wait for a CPU that ended without running there */
#define KT_SEGMENT_MIGRATED 0x20 /* a wait for a CPU that began on another */
#define KT_SEGMENT_BY_IRQ_THREAD 0x40 /* the waker only ran the waking interrupt */
#define KT_SEGMENT_GAP 0x80 /* some CPU's events were missing during this sleep */
#define KT_SEGMENT_BENIGN 0x100 /* a delay that is normal, and starts no stall */
#define KT_SEGMENT_UNFINISHED 0x200 /* a sleep that outlasts what was read */
#define KT_SEGMENT_LISTED 0x400 /* a sleep described by the recorder's thread list */
#define KT_SEGMENT_FROZEN 0x800 /* a sleep in a freezer */
#define KT_SEGMENT_BLOCKER 0x1000 /* `other` did not end this sleep: it caused it, or is NULL */
#define KT_SEGMENT_QUEUED 0x2000 /* a sleep for block I/O that its device did not have yet */
#define KT_SEGMENT_RETRIED 0x4000 /* a sleep that timed out, and was part of a longer wait */
#define KT_SEGMENT_WAITED_FOR 0x8000 /* in a key: another thread slept until this one woke it */

/* Set in a futex address of which only the low 16 bits are known. */
#define KT_FUTEX_PARTIAL (UINT64_C(1) << 63)

/*
 * The C library's condition variables alternate between the halves of an aligned 64-bit word. The
 * next word is often their mutex, which is another lock.
 */
static inline bool kt_is_same_futex(uint64_t a, uint64_t b)
{
	return a / sizeof(uint64_t) == b / sizeof(uint64_t);
}

/* The names of page faults. */
extern const char kt_major_fault[], kt_minor_fault[];

struct kt_segment {
	int64_t start_ns;
	int64_t end_ns;
	int64_t began_ns; /* start of the whole fault, wait or interrupt that this is part of */
	const char *name; /* as in struct kutap_part */
	const char *call_name;
	const struct kutap_thread *other; /* the waker; in a CPU's history, the running thread */
	const struct kutap_resource *resource; /* of a sleep, or NULL */
	union {
		uint64_t futex; /* asleep */
		const struct kutap_thread *self; /* waiting for a CPU: the thread as it was then */
		int64_t stolen_ns; /* on a CPU: steal time, placed at the segment's end */
	};
	uint16_t cpu;
	uint8_t cause;
	uint8_t detail; /* enum kt_wait_detail */
	uint16_t flags;
};

#define KT_SEGMENT_NO_CPU UINT16_MAX

/* The thread whose own time explains a sleep, or NULL. */
static inline const struct kutap_thread *kt_segment_waker(const struct kt_segment *segment)
{
	bool is_woken =
		(segment->flags & (KT_SEGMENT_ASLEEP | KT_SEGMENT_BLOCKER)) == KT_SEGMENT_ASLEEP;

	return is_woken ? segment->other : NULL;
}

/* A waker that itself waited for the same lock did not cause the earlier part of the wait. */
static inline bool kt_is_handoff(const struct kt_segment *sleep,
				 const struct kt_segment *wakers_sleep)
{
	return sleep->futex && kt_segment_waker(wakers_sleep) &&
	       kt_is_same_futex(wakers_sleep->futex, sleep->futex);
}

/*
 * Zero-initialized is empty. Segment numbers only grow; it holds [first, end). It may hold items of
 * another type instead, which begin with two times as a segment does.
 */
struct kt_history {
	void *items;
	uint64_t first;
	uint64_t end;
	size_t capacity; /* a power of two */
};

static inline void *kt_history_item(const struct kt_history *history, uint64_t number,
				    size_t item_bytes)
{
	return (char *)history->items + (number & (history->capacity - 1)) * item_bytes;
}

static inline struct kt_segment *kt_history_at(const struct kt_history *history, uint64_t number)
{
	return kt_history_item(history, number, sizeof(struct kt_segment));
}

static inline struct kt_segment *kt_history_last(const struct kt_history *history)
{
	return history->end > history->first ? kt_history_at(history, history->end - 1) : NULL;
}

static inline bool kt_history_is_full(const struct kt_history *history)
{
	return history->end - history->first == history->capacity;
}

/* Doubles the capacity if *free_bytes allows. False when memory runs out. */
bool kt_history_grow_items(struct kt_history *history, size_t *free_bytes, size_t item_bytes);

static inline bool kt_history_grow(struct kt_history *history, size_t *free_bytes)
{
	return kt_history_grow_items(history, free_bytes, sizeof(struct kt_segment));
}

/* Returns a new segment, evicting the oldest if full. Call kt_history_grow() first. */
static inline struct kt_segment *kt_history_push(struct kt_history *history)
{
	history->first += kt_history_is_full(history);
	return kt_history_at(history, history->end++);
}

/* The number of the first segment that ends after time_ns, or history->end. */
uint64_t kt_history_find_item(const struct kt_history *history, int64_t time_ns, size_t item_bytes);

static inline uint64_t kt_history_find(const struct kt_history *history, int64_t time_ns)
{
	return kt_history_find_item(history, time_ns, sizeof(struct kt_segment));
}

/* The number of the last segment that begins before time_ns, plus one. */
static inline uint64_t kt_history_end_before(const struct kt_history *history, int64_t time_ns)
{
	uint64_t number = kt_history_find(history, time_ns);

	return number +
	       (number < history->end && kt_history_at(history, number)->start_ns < time_ns);
}

#endif
