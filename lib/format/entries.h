/* SPDX-License-Identifier: MIT */
/* The one iterator over a block's entries (uapi/kutap.h). KUtrace's blocks are laid out alike. */
#ifndef KT_ENTRIES_H
#define KT_ENTRIES_H

#include "base/util.h"
#include "uapi/kutap.h"

/* Events from here up are calls and returns. */
#define KT_ENTRY_FIRST_CALL 0x400

struct kt_entry_iter {
	const uint64_t *next;
	const uint64_t *end;
};

struct kt_block_entry {
	const uint64_t *words;
	uint64_t head; /* words[0], loaded once: in a ring, a return may be merged into it */
	uint32_t event;
	uint32_t word_count;
};

static inline uint32_t kt_entry_event(uint64_t head)
{
	return (head >> KUTAP_ENTRY_SHIFT) & 0xfff;
}

static inline size_t kt_entry_words(uint32_t event)
{
	if (event == 0x101 || event == KUTAP_ENTRY_SAMPLE_USER ||
	    event == KUTAP_ENTRY_SAMPLE_KERNEL)
		return 2;
	return event < 0x200 ? MAX((event >> 4) & 0xf, 1) : 1;
}

/* False at the end. An entry that the end cuts through is dropped. */
static inline bool kt_entry_next(struct kt_entry_iter *iter, struct kt_block_entry *entry)
{
	if (iter->next >= iter->end)
		return false;
	entry->words = iter->next++;
	entry->head = __atomic_load_n(entry->words, __ATOMIC_RELAXED);
	entry->event = kt_entry_event(entry->head);
	entry->word_count = 1;
	if (likely(entry->event >= KT_ENTRY_FIRST_CALL))
		return true;
	entry->word_count = kt_entry_words(entry->event);
	iter->next = entry->words + MIN(entry->word_count, iter->end - entry->words);
	return iter->next - entry->words == entry->word_count;
}

/* The KUTAP_RECORD_* type, or 0 if the entry is not a record. */
static inline uint8_t kt_entry_record_type(uint64_t head)
{
	return (kt_entry_event(head) & ~0xf0) == KUTAP_ENTRY_RECORD ? head >> 24 : 0;
}

/* The signed distance from the previous entry's time to this one's stamp. */
static inline int64_t kt_stamp_step(uint64_t ticks, uint64_t head)
{
	int64_t step = ((head >> KUTAP_STAMP_SHIFT) - ticks) & KUTAP_STAMP_MASK;

	return step > KUTAP_STAMP_MAX_STEP ? step - (1 << KUTAP_STAMP_BITS) : step;
}

/* An entry's time, given the previous one's. Not for KUtrace's blocks. */
static inline uint64_t kt_entry_ticks(uint64_t ticks, uint64_t head)
{
	uint64_t low = (uint64_t)(uint32_t)head << KUTAP_STAMP_BITS | head >> KUTAP_STAMP_SHIFT;

	if (kt_entry_event(head) != KUTAP_ENTRY_TIME)
		return ticks + kt_stamp_step(ticks, head);
	/* It holds 52 bits of the time; the rest are those that put it nearest the previous. */
	return ticks + ((int64_t)((low - ticks) << 12) >> 12);
}

#endif
