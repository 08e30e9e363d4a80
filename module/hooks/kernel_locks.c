// SPDX-License-Identifier: GPL-2.0-only
/*
 * The kernel lock that a task sleeps on. Most contention ends in spinning, so the probes only note
 * the lock, and the switch records it. They also fire for spinlocks, in any context and within the
 * other probes, so they take no lock and write no event.
 */
#include <linux/random.h>

#include "recording.h"

#if defined(KUTAP_HAVE_TRACE_EVENTS_LOCK_H) && defined(KUTAP_HAVE_CONTENTION)
#include <trace/events/lock.h>

#define TYPE_MASK 7UL

static __always_inline struct kutap_lock_waiter *slot_of(struct kutap_writer *writer)
{
	return &writer->recording->lock_waiters[hash_ptr(current, KUTAP_LOCK_WAITER_BITS)];
}

static unsigned long type_of(unsigned int flags)
{
	if (flags & LCB_F_MUTEX)
		return KUTAP_LOCK_ARG_MUTEX;
	if (flags & LCB_F_RT)
		return KUTAP_LOCK_ARG_RT_MUTEX;
	if (flags & LCB_F_PERCPU)
		return KUTAP_LOCK_ARG_PERCPU_RWSEM;
	return flags & (LCB_F_READ | LCB_F_WRITE) ? KUTAP_LOCK_ARG_RWSEM : KUTAP_LOCK_ARG_SEMAPHORE;
}

/* If another waiter has the slot, this one's sleep goes unnamed. */
static void on_begin(void *data, void *lock, unsigned int flags)
{
	struct kutap_lock_waiter *slot;

	if (flags & LCB_F_SPIN || (unsigned long)lock & TYPE_MASK)
		return;
	slot = slot_of(kutap_this_writer(data));
	if (READ_ONCE(slot->task) == current || !cmpxchg(&slot->task, NULL, current))
		WRITE_ONCE(slot->lock, (unsigned long)lock | type_of(flags));
}

static void on_end(void *data, void *lock, int result)
{
	struct kutap_lock_waiter *slot = slot_of(kutap_this_writer(data));

	if (READ_ONCE(slot->task) != current ||
	    (READ_ONCE(slot->lock) & ~TYPE_MASK) != (unsigned long)lock)
		return;
	WRITE_ONCE(slot->lock, 0);
	/* Pairs with the cmpxchg(), so that the next waiter's lock is not cleared. */
	smp_store_release(&slot->task, NULL);
}

static noinline void emit_lock(struct kutap_writer *writer, u64 now, void *lock, u32 type)
{
	union {
		struct kutap_lock_payload lock;
		u64 words[KUTAP_RECORD_MAX_PAYLOAD];
	} payload = {};
	char symbol[sizeof(payload.lock.symbol)] = "mmap_lock";

	BUILD_BUG_ON(sizeof(payload.lock) != sizeof(payload.words));
	if (!current->mm || lock != &current->mm->mmap_lock)
		snprintf(symbol, sizeof(symbol), "%ps", lock);
	/* Without a symbol that gives the address, which must not be shown. */
	if (symbol[0] != '0')
		kutap_copy_text(payload.lock.symbol, sizeof(symbol), symbol);
	payload.lock.hash = (u32)siphash_1u64((unsigned long)lock, &writer->recording->lock_key);
	kutap_ring_put_record(&writer->ring, now, KUTAP_RECORD_KERNEL_LOCK, type, payload.words,
			      ARRAY_SIZE(payload.words), 1);
}

void kutap_emit_if_on_lock(struct kutap_writer *writer, u64 now)
{
	struct kutap_lock_waiter *slot = slot_of(writer);
	unsigned long lock = READ_ONCE(slot->task) == current ? slot->lock : 0;

	if (lock && kutap_reserve(writer, now, KUTAP_CLASS_OTHER))
		emit_lock(writer, now, (void *)(lock & ~TYPE_MASK), lock & TYPE_MASK);
}

/* A wait that ended while the recording was stopped has left its slot behind. */
static int attach(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
	if (!recording->has_started)
		get_random_bytes(&recording->lock_key, sizeof(recording->lock_key));
	memset(recording->lock_waiters, 0, sizeof(recording->lock_waiters));
	return 0;
}

static const struct kutap_probe probes[] = {
	KUTAP_PROBE(contention_end, on_end),
	KUTAP_PROBE(contention_begin, on_begin),
	{},
};

const struct kutap_hook kutap_kernel_lock_hook = { .probes = probes, .attach = attach };

#else

void kutap_emit_if_on_lock(struct kutap_writer *writer, u64 now)
{
}

const struct kutap_hook kutap_kernel_lock_hook;

#endif
