/* SPDX-License-Identifier: MIT */
/*
 * Lays entries out as a KUtrace .trace file. Its blocks must stand in the order in which they were
 * opened, behind the names of all that they use, so they wait in a temporary file.
 */
#ifndef KT_KUTRACE_BLOCKS_H
#define KT_KUTRACE_BLOCKS_H

#include "decode/kutrace.h"
#include "interop/export.h"

/* Upstream takes up to 100 MHz, but must be able to tell ticks apart in steps of 10 ns. */
#define KT_BLOCKS_TICKS_PER_US 80
/* Upstream takes counters that fit in 32 bits for ones that wrap. */
#define KT_BLOCKS_START_TICKS (UINT64_C(1) << 40)
/* How many words may be put after each kt_block_advance(). */
#define KT_BLOCK_STEP_WORDS 96

/* Zero it and set `cpu`. */
struct kt_open_block {
	uint32_t cpu;
	uint32_t words;
	uint32_t call_words; /* equals words while the last word is an open call */
	uint64_t now;
	uint64_t due; /* the true time of what is being put */
	uint64_t stamped; /* the time of the latest word */
	uint64_t busy; /* the latest tick that an event has taken */
	uint8_t pending_counts; /* from kt_kutrace_pack_counts(), for the span that ends next */
	struct {
		uint64_t words[KUTRACE_BLOCK_WORDS];
		uint8_t counts[KUTRACE_BLOCK_WORDS][2]; /* before an entry, and in a merged call */
	} content;
};

struct kt_block_place {
	uint64_t ticks;
	uint64_t offset;
	uint32_t cpu;
};

/* Zero it and set `export` and `start_us`. Failures are left in the export. */
struct kt_blocks {
	struct kt_export *export;
	uint64_t start_us;
	uint32_t side_flags;
	struct kt_input waiting;
	struct kt_block_place *places;
	size_t count;
	size_t capacity;
	struct kt_open_block first; /* holds only names */
};

/* Moves on to that time, or to the first after it that is free. A new block names the thread. */
void kt_block_advance(struct kt_blocks *blocks, struct kt_open_block *block, uint64_t ticks,
		      uint16_t tid);
/* Upstream orders events by time alone, so each needs a tick of its own. */
void kt_block_take_tick(struct kt_open_block *block);
/* Lets kutap's reader know the true time of the next entry, if it has had to wait for a tick. */
void kt_block_note_delay(struct kt_open_block *block);
void kt_block_put(struct kt_open_block *block, uint32_t event, uint32_t arg);
void kt_block_put_word(struct kt_open_block *block, uint64_t word);
/* A name or an extra. Zero words at the payload's end are left out. */
void kt_block_put_long(struct kt_open_block *block, uint32_t kind, uint32_t arg,
		       const void *payload, size_t bytes);
/* Adds a return to the call just put, if it fits there. */
bool kt_block_merge(struct kt_open_block *block, uint32_t call, uint64_t ticks, int64_t result);
void kt_block_close(struct kt_blocks *blocks, struct kt_open_block *block);

/* Call these in turn once every block is closed, and put names in `first` between them. */
void kt_blocks_open_first(struct kt_blocks *blocks);
void kt_blocks_write(struct kt_blocks *blocks, uint64_t end_ticks);
void kt_blocks_free(struct kt_blocks *blocks);

#endif
