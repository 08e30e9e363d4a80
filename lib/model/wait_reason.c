// SPDX-License-Identifier: MIT
/* Infers why a thread slept, from the call that it was in and from what woke it. */
#include <string.h>

#include "model/cursor.h"
#include "model/syscalls.h"

/* A hint is a wait reason, or one of these where the reason also depends on the waker. */
enum {
	HINT_SOCKET = 64,
	HINT_DESCRIPTOR,
	HINT_AIO,
	HINT_NO_IO, /* wakes a thread that waits for AIO, though no device has answered */
};

static const struct {
	uint32_t hint;
	uint32_t syscall_traits;
	const char *interrupts; /* each between spaces */
} hints[] = {
	{ KUTAP_WAIT_LOCK, KT_SYSCALL_LOCK },
	{ KUTAP_WAIT_TIMER, KT_SYSCALL_SLEEP,
	  " TIMER HRTIMER hrtimer local_timer local_timer_vector arch_timer riscv-timer " },
	{ KUTAP_WAIT_CHILD, KT_SYSCALL_CHILD },
	{ KUTAP_WAIT_DISK, KT_SYSCALL_SYNC, " BLOCK IRQ_POLL " },
	{ KUTAP_WAIT_MEMORY, KT_SYSCALL_MEMORY },
	{ KUTAP_WAIT_NETWORK, 0, " NET_RX NET_TX " },
	{ KUTAP_WAIT_PIPE, KT_SYSCALL_MESSAGE_QUEUE },
	{ HINT_SOCKET, KT_SYSCALL_SOCKET },
	{ HINT_DESCRIPTOR, KT_SYSCALL_FD_IO },
	{ HINT_AIO, KT_SYSCALL_AIO_COLLECT },
	{ HINT_NO_IO, KT_SYSCALL_AIO_SUBMIT | KT_SYSCALL_AIO_CANCEL | KT_SYSCALL_AIO_DESTROY |
			      KT_SYSCALL_SIGNAL | KT_SYSCALL_EXIT | KT_SYSCALL_EXEC },
};

static uint32_t search_hints(const char *name)
{
	uint32_t traits = kt_syscall_traits(name);

	for (size_t i = 0; i < ARRAY_SIZE(hints); i++)
		if (traits & hints[i].syscall_traits ||
		    (hints[i].interrupts && kt_list_has_word(hints[i].interrupts, name)))
			return hints[i].hint;
	return KUTAP_WAIT_UNKNOWN;
}

/* Names are interned, so the cache compares only pointers. */
static uint32_t hint_of(struct kt_waits *waits, const char *name)
{
	size_t slot = ((uintptr_t)name >> 4) % ARRAY_SIZE(waits->hints);

	if (!name)
		return KUTAP_WAIT_UNKNOWN;
	if (waits->hints[slot].name != name) {
		waits->hints[slot].name = name;
		waits->hints[slot].hint = search_hints(name);
	}
	return waits->hints[slot].hint;
}

bool kt_is_interrupt_thread(const char *name)
{
	return !strncmp(name, "ksoftirqd/", 10) || !strncmp(name, "ktimers/", 8) ||
	       !strncmp(name, "irq/", 4) || !strncmp(name, "rcuc/", 5);
}

static bool is_descriptor_call(uint32_t hint)
{
	return hint == HINT_SOCKET || hint == HINT_DESCRIPTOR;
}

/* An idle thread waits for AIO too, so only a completion shows that it was for the disk. */
static enum kutap_wait_reason aio_reason(const struct kt_sleep *sleep, uint32_t waker)
{
	if (is_descriptor_call(waker))
		return KUTAP_WAIT_PIPE;
	return sleep->waker_name && waker != HINT_NO_IO ? KUTAP_WAIT_DISK : KUTAP_WAIT_UNKNOWN;
}

enum kutap_wait_reason kt_wait_reason(struct kt_waits *waits, const struct kt_sleep *sleep)
{
	uint32_t call = hint_of(waits, sleep->call_name);
	uint32_t waker = hint_of(waits, sleep->waker_name);
	/* With PREEMPT_RT, threads do what interrupts otherwise would. */
	bool woken_by_thread = sleep->waker_name && !sleep->woken_by_interrupt &&
			       !kt_is_interrupt_thread(sleep->waker_name);
	bool blocked = sleep->state == KUTAP_STATE_BLOCKED;

	if (sleep->state == KUTAP_STATE_STOPPED)
		return KUTAP_WAIT_STOPPED;
	if (sleep->cause.type == KUTAP_EVENT_MEMORY_HIGH)
		return KUTAP_WAIT_MEMORY;
	if (sleep->state == KUTAP_STATE_IO)
		return KUTAP_WAIT_DISK;
	if (sleep->state == KUTAP_STATE_PARKED || (sleep->kernel_thread && !blocked))
		return KUTAP_WAIT_WORK;
	if (sleep->woken_by_interrupt && waker != KUTAP_WAIT_UNKNOWN && waker < HINT_SOCKET)
		return waker;
	if (sleep->in_fault)
		return KUTAP_WAIT_MEMORY;
	if (call != KUTAP_WAIT_UNKNOWN && call < HINT_SOCKET)
		return call;
	/* An uninterruptible sleep that another thread ends is mostly for a lock in the kernel. */
	if (blocked)
		return woken_by_thread ? KUTAP_WAIT_LOCK : KUTAP_WAIT_UNKNOWN;
	if (call == HINT_AIO)
		return aio_reason(sleep, waker);
	if (call == HINT_SOCKET)
		return woken_by_thread ? KUTAP_WAIT_PIPE : KUTAP_WAIT_NETWORK;
	if (woken_by_thread && (call == HINT_DESCRIPTOR || is_descriptor_call(waker)))
		return KUTAP_WAIT_PIPE;
	return woken_by_thread && waker == KUTAP_WAIT_LOCK ? KUTAP_WAIT_LOCK : KUTAP_WAIT_UNKNOWN;
}
