/* SPDX-License-Identifier: MIT */
/* The .trace files of upstream KUtrace, format version 3. */
#ifndef KT_KUTRACE_H
#define KT_KUTRACE_H

#include "decode/decoder.h"

#define KUTRACE_BLOCK_WORDS 8192
#define KUTRACE_BLOCK_BYTES 65536
#define KUTRACE_SIDE_BYTES 8192
#define KUTRACE_COUNTER_MASK ((UINT64_C(1) << 56) - 1)
#define KUTRACE_HEADER_WORDS 6
#define KUTRACE_FIRST_HEADER_WORDS 12
#define KUTRACE_VERSION 3
#define KUTRACE_EVENTS 0x1000
#define KUTRACE_THREAD_IDS 65536
#define KUTRACE_LABEL_BYTES 8
/* Devices are numbered as vectors too. From here up they are the kernel's own. */
#define KUTRACE_FIRST_SYSTEM_VECTOR 0xec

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
	KUTRACE_TRAP = 0x400,
	KUTRACE_OLD_SCHED = 0x9ff,
};

/*
 * What kutap adds to the files that it exports, in room that upstream's tools pass over. A reader
 * heeds these only in a file whose first block has a KUTRACE_EXTRA_ORIGIN.
 */
enum {
	KUTRACE_LATE = 0x10b, /* the next entry is stamped `arg` ticks after its true time */
	KUTRACE_WIDE = 0x10c, /* like KUTAP_ENTRY_WIDE */
	KUTRACE_HIDE = 0x10d, /* the next `arg` words are only for upstream's tools */
	KUTRACE_EXTRA = 0x10f, /* with a length digit; arg: a thread; struct kutrace_extra */
};

/* A switch has 1 + enum kutap_thread_state from this bit up. */
#define KUTRACE_STATE_SHIFT 28

/* Types beyond those of events. */
enum {
	KUTRACE_EXTRA_ORIGIN = 0xf0, /* value: utc_offset_s; name: the architecture */
	/* code: the true tid; detail: start time; value: pid | priority << 32; name: its process */
	KUTRACE_EXTRA_THREAD,
};

#define KUTRACE_EXTRA_SLASH 0x8000 /* a flag: the name has a '/' in front */

/* An event that KUtrace has no entry for, or only a narrower one. Zero words at its end are cut. */
struct kutrace_extra {
	uint8_t zero; /* to upstream's tools this is then an empty name */
	uint8_t type;
	uint16_t flags;
	uint32_t code;
	uint64_t detail;
	int64_t value;
	union {
		char name[KUTAP_MARK_LABEL_BYTES];
		struct kutap_frames frames; /* of a KT_EVENT_STATE */
	};
};

#define KUTRACE_SOFTIRQS 10

extern const struct kutrace_softirq {
	const char *name;
	const char *short_name; /* upstream's */
} kt_kutrace_softirqs[KUTRACE_SOFTIRQS];

/* Results are cut to 16 bits; take the highest for errors. */
static inline int64_t kutrace_result(int32_t result)
{
	return result >= 0x10000 - 4095 && result < 0x10000 ? result - 0x10000 : result;
}

static inline uint32_t kutrace_side_flags(uint32_t flags)
{
	return (flags & KUTAP_FLAG_HAS_IPC ? KUTRACE_FLAG_IPC : 0) |
	       (flags & KUTAP_FLAG_HAS_LLC ? KUTRACE_FLAG_LLC : 0);
}

/* Takes a KUTRACE_LATE in the reader's own copy of a block, and corrects the entry after it. */
static inline void kutrace_restamp(uint64_t *entry)
{
	entry[1] -= (uint64_t)(uint32_t)*entry << KUTAP_STAMP_SHIFT;
}

static inline bool kutrace_is_name(uint32_t event)
{
	return event < KUTRACE_SWITCH && event != KUTRACE_OLD_SAMPLE;
}

static inline size_t kutrace_header_words(const uint64_t *block)
{
	return (block[1] >> 56) & KUTRACE_VERSION_MASK ? KUTRACE_FIRST_HEADER_WORDS
						       : KUTRACE_HEADER_WORDS;
}

/* The thread that had this id at the decoder's time. Names go by the id's low 16 bits. */
int kt_kutrace_thread(struct kt_decoder *decoder, uint32_t id, const struct kutap_thread **thread,
		      struct kutap_error *error);
uint32_t kt_kutrace_tid(const struct kutap_trace *trace, uint32_t id);
/* What a method, lock or queue was called at that time, or "". */
const char *kt_kutrace_name(const struct kutap_trace *trace, uint32_t kind, uint16_t id,
			    uint64_t ticks);
bool kt_kutrace_is_export(const struct kutap_trace *trace);

/* False if the entry is not one. */
bool kt_kutrace_extra(const uint64_t *entry, size_t words, struct kutrace_extra *extra);

/* The names that upstream's tools know without being told, where the trace has no others. */
int kt_kutrace_add_fixed_names(struct kutap_trace *trace, const char *kernel,
			       struct kutap_error *error);

/* A mark's label, to and from base 40. */
const char *kt_kutrace_label(uint32_t packed, char label[KUTRACE_LABEL_BYTES]);
uint32_t kt_kutrace_pack_label(const char *label);

/* Between the nibble of a side block with those KUTRACE_FLAG_*, and a KT_EVENT_COUNTS. */
void kt_kutrace_side_code(uint32_t side_flags, uint8_t code, struct kutap_event *counts);
/* Gives the nibble for IPC, and above it that for cache misses. */
uint8_t kt_kutrace_pack_counts(uint32_t ipc_milli, uint32_t llc_misses);
uint8_t kt_kutrace_side_nibble(uint32_t side_flags, uint8_t packed_counts);

#endif
