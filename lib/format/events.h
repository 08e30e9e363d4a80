/* SPDX-License-Identifier: MIT */
/* What the encoder and the decoder exchange beyond the public events. */
#ifndef KT_EVENTS_H
#define KT_EVENTS_H

#include <stdbool.h>

#include <kutap/cursor.h>

#include "uapi/kutap.h"

/* These steer the building of spans, and reach only cursors opened with KT_CURSOR_INTERNAL. */
enum {
	KT_EVENT_STATE = 60, /* thread runs; data: struct kutap_frames; name: the frame's irq */
	KT_EVENT_GAP, /* lost time begins */
	KT_EVENT_STOP, /* unrecorded time begins */
	KT_EVENT_COUNTS, /* for the span that ends next: value is ipc_milli, detail llc_misses */
};

/* On a STATE or SWITCH: the thread's open calls are not known. */
#define KT_FLAG_UNSURE 0x80000000U
/* On a GAP: the file is damaged, so the loss goes back to the CPU's previous event. */
#define KT_FLAG_DAMAGE 0x40000000U
/* On a WAKEUP: a KUTAP_WAKER_*, if it came from an interrupt whose start was not recorded. */
#define KT_FLAG_WAKER(waker) ((uint32_t)((waker)&3) << 28)
#define KT_WAKER_OF(flags) ((flags) >> 28 & 3)

/* These have a stream of their own. All others are entries of blocks. */
#define KT_TRACEPOINT_EVENTS (KUTAP_BIT(KUTAP_EVENT_TRACEPOINT) | KUTAP_BIT(KUTAP_EVENT_COUNTER))

/* These refer to a resource's slot, and their name and data do not outlast it. */
#define KT_RESOURCE_EVENTS (KUTAP_BIT(KUTAP_EVENT_SOCKET) | KUTAP_BIT(KUTAP_EVENT_RESOURCE))
#define KT_SOCKET_FLAGS (KUTAP_SOCKET_ACCEPTED | KUTAP_SOCKET_CONNECTED | KUTAP_SOCKET_LISTENING)
#define KT_TEXT_RECORD_BYTES (KUTAP_RECORD_MAX_PAYLOAD * sizeof(uint64_t))
/* Begins the name of a resource with KUTAP_RESOURCE_NAME_CUT. */
#define KT_CUT_PREFIX "..."
/* Room for the longest decoded name: that prefix, and every byte escaped. */
#define KT_RESOURCE_TEXT_BYTES (sizeof(KT_CUT_PREFIX) + 4 * (size_t)KUTAP_RESOURCE_NAME_BYTES)

/*
 * In a SWITCH, `detail` is the syscall frame of the incoming thread: 0, or kt_resumed_frame().
 * In a LOST, `code` is the KUTAP_CLASS_*. In a RECLAIM_*, it is the KUTAP_RECLAIM_ARG_*.
 */
static inline uint64_t kt_resumed_frame(uint32_t slot)
{
	return slot == KUTAP_SLOT_NONE ? 0
				       : KUTAP_ENTRY(kutap_slot_event(slot), KUTAP_FRAME_RESUMED);
}

/* The scheduler is stored as the system call with this event, as in KUtrace. */
#define KT_ENTRY_SCHED 0xdff

/* ENTER and EXIT alternate, from SYSCALL to SCHED. */
static inline bool kt_event_is_enter(const struct kutap_event *event)
{
	return event->type <= KUTAP_EVENT_SCHED_EXIT && !(event->type & 1);
}

/* The slot of a SYSCALL_ENTER or SYSCALL_EXIT. */
static inline uint32_t kt_syscall_slot(uint32_t number, uint32_t flags)
{
	if (flags & KUTAP_FLAG_COMPAT)
		return number < KUTAP_SLOT_OTHER - KUTAP_SLOT_COMPAT ? KUTAP_SLOT_COMPAT + number
								     : KUTAP_SLOT_OTHER;
	return number < KUTAP_SLOT_COMPAT ? number : KUTAP_SLOT_OTHER;
}

/* The frame that an ENTER event of a system call, fault, softirq or irq opens. */
static inline uint64_t kt_event_frame(const struct kutap_event *event)
{
	switch (event->type) {
	case KUTAP_EVENT_SYSCALL_ENTER:
	case KUTAP_EVENT_SYSCALL_EXIT:
		return KUTAP_ENTRY(kutap_slot_event(kt_syscall_slot(event->code, event->flags)),
				   (uint16_t)event->value);
	case KUTAP_EVENT_FAULT_ENTER:
	case KUTAP_EVENT_FAULT_EXIT:
		return KUTAP_ENTRY(
			0x400 + (event->code & 0xff),
			(event->flags & KUTAP_FLAG_USER ? KUTAP_FAULT_ARG_USER : 0) |
				(event->flags & KUTAP_FLAG_WRITE ? KUTAP_FAULT_ARG_WRITE : 0));
	case KUTAP_EVENT_SOFTIRQ_ENTER:
	case KUTAP_EVENT_SOFTIRQ_EXIT:
		return KUTAP_ENTRY(KUTAP_ENTRY_SOFTIRQ, (uint16_t)event->code);
	default:
		if (event->flags & KUTAP_FLAG_VECTOR)
			return KUTAP_ENTRY(KUTAP_ENTRY_IRQ + (event->code & 0xff), 0);
		return KUTAP_ENTRY(KUTAP_ENTRY_IRQ + (event->code >> 16) % KUTAP_FIRST_VECTOR,
				   (uint16_t)event->code);
	}
}

/* The kinds of mark beyond BEGIN and END. <kutap/mark.h> compiles them into applications. */
enum {
	KT_MARK_NUMBER = 2,
	KT_MARK_RPC = 3, /* + enum kutap_rpc_step */
	KT_MARK_LOCK = 7, /* + enum kutap_lock_step */
	KT_MARK_QUEUE = 10, /* + enum kutap_direction */
	KT_MARK_MESSAGE = 12, /* + enum kutap_direction; the id is hash | bytes << 32 */
	KT_MARK_KINDS = 14,
};

#endif
