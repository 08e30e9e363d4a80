/* SPDX-License-Identifier: MIT */
/*
 * The records of KT_STREAM_TRACEPOINTS. Each is its ticks in one word, then this word, then its
 * data, padded with zeros to whole words. None crosses the end of a chunk.
 *
 *	63   56 55  32 31    16 15     0
 *	| kind | tid  | format | bytes |
 */
#ifndef KT_RECORDS_H
#define KT_RECORDS_H

#include <string.h>

#include "base/util.h"
#include "uapi/kutap.h"

#define KT_RECORD_HEADER_WORDS 2
#define KT_RECORD_MAX_BYTES ((KUTAP_BLOCK_WORDS - KT_RECORD_HEADER_WORDS) * 8)

/* Readers skip kinds that they do not know. */
enum kt_record_kind {
	KT_RECORD_TRACEPOINT, /* data: as the kernel wrote it */
	KT_RECORD_LOST, /* data: how many were lost up to now, in 8 bytes */
};

struct kt_record {
	uint64_t ticks;
	const void *data;
	uint32_t tid;
	uint16_t bytes;
	uint16_t format;
	uint8_t kind;
};

static inline uint32_t kt_record_words(const struct kt_record *record)
{
	return KT_RECORD_HEADER_WORDS + howmany(record->bytes, 8);
}

static inline bool kt_record_fits(const struct kutap_block *block, const struct kt_record *record)
{
	return KUTAP_COMMIT_WORDS(block->commit) + kt_record_words(record) <= KUTAP_BLOCK_WORDS;
}

/* It counts as the number of events that a reader will make of it. */
static inline void kt_record_append(struct kutap_block *block, const struct kt_record *record,
				    uint32_t events)
{
	__u64 *words = block->words + KUTAP_COMMIT_WORDS(block->commit);

	words[kt_record_words(record) - 1] = 0;
	words[0] = record->ticks;
	words[1] = (uint64_t)record->kind << 56 | (uint64_t)(record->tid & KUTAP_TID_MASK) << 32 |
		   (uint32_t)record->format << 16 | record->bytes;
	if (record->bytes)
		memcpy(words + KT_RECORD_HEADER_WORDS, record->data, record->bytes);
	block->commit += kt_record_words(record) + events * KUTAP_COMMIT_ONE_EVENT;
}

/* False if the words before `end` do not hold a whole one. */
static inline bool kt_record_read(const uint64_t *words, const uint64_t *end,
				  struct kt_record *record)
{
	if (end - words < KT_RECORD_HEADER_WORDS)
		return false;
	*record = (struct kt_record){
		.ticks = words[0],
		.data = words + KT_RECORD_HEADER_WORDS,
		.tid = (words[1] >> 32) & KUTAP_TID_MASK,
		.bytes = words[1],
		.format = words[1] >> 16,
		.kind = words[1] >> 56,
	};
	return end - words >= kt_record_words(record);
}

#endif
