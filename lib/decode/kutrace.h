/* SPDX-License-Identifier: MIT */
/* The .trace files of upstream KUtrace, format version 3. */
#ifndef KT_KUTRACE_H
#define KT_KUTRACE_H

#include "decode/lane.h"

#define KUTRACE_BLOCK_WORDS 8192
#define KUTRACE_BLOCK_BYTES 65536
#define KUTRACE_SIDE_BYTES 8192
#define KUTRACE_COUNTER_MASK ((UINT64_C(1) << 56) - 1)
#define KUTRACE_HEADER_WORDS 6
#define KUTRACE_FIRST_HEADER_WORDS 12

/* In the top byte of a block's second word. */
#define KUTRACE_FLAG_IPC 0x80
#define KUTRACE_FLAG_WRAPPED 0x40
#define KUTRACE_FLAG_LLC 0x20
#define KUTRACE_VERSION_MASK 0x0f

/* A name's event, with the length digit cleared. */
enum kutrace_name_kind {
	KUTRACE_NAME_THREAD = 0x002,
	KUTRACE_NAME_METHOD = 0x003,
	KUTRACE_NAME_TRAP = 0x004,
	KUTRACE_NAME_IRQ = 0x005,
	KUTRACE_NAME_LOCK = 0x007,
	KUTRACE_NAME_SYSCALL = 0x008,
	KUTRACE_NAME_SYSCALL32 = 0x00c,
	KUTRACE_NAME_ERRNO = 0x00e,
	KUTRACE_NAME_KERNEL = 0x102,
	KUTRACE_NAME_MODEL = 0x103,
	KUTRACE_NAME_HOST = 0x104,
	KUTRACE_NAME_QUEUE = 0x105,
};

/* Those that module/uapi/kutap.h does not share. */
enum kutrace_event {
	KUTRACE_OLD_SAMPLE = 0x101,
	KUTRACE_SWITCH = 0x200,
	KUTRACE_RPC_REQUEST = 0x201,
	KUTRACE_RPC_RESPONSE = 0x202,
	KUTRACE_RPC_RESUME = 0x203,
	KUTRACE_FREQUENCY_BEFORE = 0x209,
	KUTRACE_MARK_A = 0x20a,
	KUTRACE_MARK_C = 0x20c,
	KUTRACE_MARK_NUMBER = 0x20d,
	KUTRACE_LOCK_CONTENDED = 0x210,
	KUTRACE_LOCK_RELEASED = 0x212,
	KUTRACE_MESSAGE_RX = 0x216,
	KUTRACE_MESSAGE_TX = 0x217,
	KUTRACE_ENQUEUE = 0x21a,
	KUTRACE_DEQUEUE = 0x21b,
	KUTRACE_FREQUENCY = 0x21c,
	KUTRACE_TIME_DELTA = 0x21d,
	KUTRACE_MONITOR_STORE = 0x21e,
};

static inline size_t kutrace_header_words(const uint64_t *block)
{
	return (block[1] >> 56) & KUTRACE_VERSION_MASK ? KUTRACE_FIRST_HEADER_WORDS
						       : KUTRACE_HEADER_WORDS;
}

/* The thread that had this id at that time. Names go by the id's low 16 bits. */
int kt_kutrace_thread(struct kutap_trace *trace, uint32_t id, uint64_t ticks,
		      const struct kutap_thread **thread, struct kutap_error *error);

#endif
