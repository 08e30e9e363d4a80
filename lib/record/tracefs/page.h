/* SPDX-License-Identifier: MIT */
/*
 * Walks a page of ftrace's ring buffer, as events/header_page and events/header_event describe it
 * on a 64-bit little-endian kernel. libtraceevent's kbuffer does the same, but at a cost for each
 * record that is more than that of translating it.
 */
#ifndef KT_TRACEFS_PAGE_H
#define KT_TRACEFS_PAGE_H

#include "base/util.h"
#include "format/tracepoint_format.h"

#define KT_PAGE_HEADER_BYTES 16
/* In the page's second word, above its length. */
#define KT_PAGE_FOLLOWS_LOSS (1U << 31)
#define KT_PAGE_COUNTS_LOSS (1U << 30)
#define KT_PAGE_DELTA_BITS 27

/* An entry's low five bits. Any other value is the length of its record, in words of four bytes. */
enum {
	KT_PAGE_LONG_RECORD = 0,
	KT_PAGE_PADDING = 29,
	KT_PAGE_TIME_EXTEND,
	KT_PAGE_TIME_STAMP,
};

struct kt_page {
	const uint8_t *next;
	const uint8_t *end;
	uint64_t stamp; /* of the last record */
	bool follows_loss;
	uint64_t lost_records; /* 0 if the page had no room to say */
};

static inline struct kt_page kt_page_open(const uint8_t *memory, size_t capacity)
{
	uint32_t commit = kt_read_number(memory + 8, 4, false);
	size_t room = capacity - KT_PAGE_HEADER_BYTES;
	size_t bytes = MIN(commit & ~(KT_PAGE_FOLLOWS_LOSS | KT_PAGE_COUNTS_LOSS), room);
	struct kt_page page = {
		.next = memory + KT_PAGE_HEADER_BYTES,
		.end = memory + KT_PAGE_HEADER_BYTES + bytes,
		.stamp = kt_read_number(memory, 8, false),
		.follows_loss = commit & KT_PAGE_FOLLOWS_LOSS,
	};

	if (commit & KT_PAGE_COUNTS_LOSS && bytes + 8 <= room)
		page.lost_records = kt_read_number(page.end, 8, false);
	return page;
}

/* The next record, or NULL at the page's end. */
static inline const uint8_t *kt_page_next(struct kt_page *page, uint32_t *bytes)
{
	while (page->end - page->next >= 8) {
		uint32_t head = kt_read_number(page->next, 4, false), type = head & 31;
		const uint8_t *data = page->next + 4;
		uint64_t delta = head >> 5, length = 4 * type;

		if (unlikely(type == KT_PAGE_LONG_RECORD || type >= KT_PAGE_PADDING)) {
			uint64_t word = kt_read_number(data, 4, false);

			data += 4;
			length = type <= KT_PAGE_PADDING ? roundup(word, 4) - 4 : 0;
			if (type > KT_PAGE_PADDING)
				delta |= word << KT_PAGE_DELTA_BITS;
			if (type == KT_PAGE_TIME_STAMP)
				page->stamp &= ~UINT64_C(0) << (32 + KT_PAGE_DELTA_BITS);
			/* Padding without a time fills the rest of the page. */
			if (type == KT_PAGE_PADDING && !delta)
				break;
		}
		if (unlikely(length > (uint64_t)(page->end - data)))
			break;
		page->stamp += delta;
		page->next = data + length;
		if (likely(type < KT_PAGE_PADDING)) {
			*bytes = length;
			return data;
		}
	}
	return NULL;
}

#endif
