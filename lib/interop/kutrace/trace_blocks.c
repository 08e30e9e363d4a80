// SPDX-License-Identifier: MIT
#include "interop/kutrace/trace_blocks.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* Well short of the step at which upstream's reader loses track of the time. */
#define MAX_STEP_TICKS 0xc0000

void kt_block_put_word(struct kt_open_block *block, uint64_t word)
{
	block->content.words[block->words++] = word;
}

void kt_block_put(struct kt_open_block *block, uint32_t event, uint32_t arg)
{
	if (event >= KUTRACE_TRAP) {
		block->content.counts[block->words][0] = block->pending_counts;
		block->pending_counts = 0;
	}
	block->stamped = block->now;
	kt_block_put_word(block, block->now << KUTAP_STAMP_SHIFT | KUTAP_ENTRY(event, arg));
}

void kt_block_note_delay(struct kt_open_block *block)
{
	if (block->now > block->due)
		kt_block_put(block, KUTRACE_LATE, block->now - block->due);
}

void kt_block_put_long(struct kt_open_block *block, uint32_t kind, uint32_t arg,
		       const void *payload, size_t bytes)
{
	uint64_t words[KUTAP_RECORD_MAX_PAYLOAD] = { 0 };
	size_t count = ARRAY_SIZE(words);

	memcpy(words, payload, MIN(bytes, sizeof(words)));
	while (count && !words[count - 1])
		count--;
	if (!count)
		return;
	kt_block_note_delay(block);
	kt_block_put(block, kind | (count + 1) << 4, arg);
	for (size_t i = 0; i < count; i++)
		kt_block_put_word(block, words[i]);
}

void kt_block_take_tick(struct kt_open_block *block)
{
	block->now = MAX(block->now, block->busy + 1);
	/* With this stamp, upstream takes the scheduler's return for the end of the block. */
	block->now += (block->now & KUTAP_STAMP_MASK) == KUTAP_STAMP_MASK;
	block->busy = block->now;
}

bool kt_block_merge(struct kt_open_block *block, uint32_t call, uint64_t ticks, int64_t result)
{
	uint64_t *word = &block->content.words[block->words - 1];

	/* Upstream reads a delta of 1 as 350 ns. */
	if (block->call_words != block->words || kt_entry_event(*word) != call ||
	    block->now != block->due || block->now != block->stamped || ticks < block->now + 2 ||
	    ticks > block->now + KUTAP_MERGED_MAX_TICKS || result != (int8_t)result)
		return false;
	*word |= (ticks - block->now) << 24 | (uint64_t)(uint8_t)result << 16;
	block->content.counts[block->words - 1][1] = block->pending_counts;
	block->pending_counts = 0;
	block->call_words = 0;
	block->busy = ticks;
	return true;
}

void kt_block_close(struct kt_blocks *blocks, struct kt_open_block *block)
{
	struct kutap_error *error = &blocks->export->failure;

	if (!block->words || error->code)
		return;
	if (!kt_reserve(blocks->places, blocks->capacity, blocks->count + 1)) {
		(void)kt_no_memory(error);
		return;
	}
	if (!blocks->count && kt_input_create(&blocks->waiting, error))
		return;
	blocks->places[blocks->count++] = (struct kt_block_place){
		.ticks = block->content.words[0] & KUTRACE_COUNTER_MASK,
		.offset = blocks->waiting.bytes,
		.cpu = block->cpu,
	};
	kt_input_append(&blocks->waiting, &block->content, sizeof(block->content), error);
}

static uint64_t microseconds_at(const struct kt_blocks *blocks, uint64_t ticks)
{
	return blocks->start_us + (ticks - KT_BLOCKS_START_TICKS) / KT_BLOCKS_TICKS_PER_US;
}

static void open_block(const struct kt_blocks *blocks, struct kt_open_block *block,
		       uint32_t header_words, uint16_t tid)
{
	uint64_t *header = block->content.words;

	memset(&block->content, 0, sizeof(block->content));
	header[0] = (uint64_t)block->cpu << 56 | block->now;
	header[1] = microseconds_at(blocks, block->now);
	header[header_words - 4] = tid;
	block->words = header_words;
	block->call_words = 0;
	/* The first entry must have the header's time, so put one that does nothing. */
	kt_block_put(block, KUTRACE_HIDE, 0);
}

void kt_block_advance(struct kt_blocks *blocks, struct kt_open_block *block, uint64_t ticks,
		      uint16_t tid)
{
	block->due = ticks;
	block->now = MAX(MAX(ticks, block->now), block->busy);
	/* A CPU's first header acts as a switch. */
	if (!block->words)
		block->busy = block->now;
	if (!block->words || block->words + 1 + KT_BLOCK_STEP_WORDS > KUTRACE_BLOCK_WORDS) {
		kt_block_close(blocks, block);
		open_block(blocks, block, KUTRACE_HEADER_WORDS, tid);
	} else if (block->now - block->stamped >= MAX_STEP_TICKS) {
		kt_block_put(block, KUTRACE_TIME_DELTA, block->now - block->stamped);
	}
}

static int compare_places(const void *left, const void *right)
{
	const struct kt_block_place *a = left, *b = right;

	if (a->ticks != b->ticks)
		return a->ticks < b->ticks ? -1 : 1;
	return a->offset < b->offset ? -1 : 1;
}

void kt_blocks_open_first(struct kt_blocks *blocks)
{
	qsort(blocks->places, blocks->count, sizeof(*blocks->places), compare_places);
	blocks->first.cpu = blocks->places->cpu;
	blocks->first.now = blocks->first.due = blocks->places->ticks;
	open_block(blocks, &blocks->first, KUTRACE_FIRST_HEADER_WORDS, 0);
}

static void write_block(struct kt_blocks *blocks, struct kt_open_block *block)
{
	uint32_t flags = blocks->side_flags;
	uint8_t side[KUTRACE_SIDE_BYTES];

	block->content.words[1] |= (uint64_t)flags << 56;
	kt_export_write(blocks->export, block->content.words, KUTRACE_BLOCK_BYTES);
	if (!flags)
		return;
	for (size_t i = 0; i < sizeof(side); i++)
		side[i] = kt_kutrace_side_nibble(flags, block->content.counts[i][0]) |
			  kt_kutrace_side_nibble(flags, block->content.counts[i][1]) << 4;
	kt_export_write(blocks->export, side, sizeof(side));
}

void kt_blocks_write(struct kt_blocks *blocks, uint64_t end_ticks)
{
	struct kutap_error *error = &blocks->export->failure;
	struct kt_open_block *block = &blocks->first;
	uint64_t *header = block->content.words;

	/* Readers work the rate out from these pairs, so both lie on whole microseconds. */
	header[1] |= (uint64_t)KUTRACE_VERSION << 56;
	header[2] = KT_BLOCKS_START_TICKS;
	header[3] = blocks->start_us;
	header[5] = microseconds_at(blocks, end_ticks) + 1;
	header[4] = header[2] + (header[5] - header[3]) * KT_BLOCKS_TICKS_PER_US;
	write_block(blocks, block);
	for (size_t i = 0; i < blocks->count && !error->code; i++)
		if (!kt_input_read(&blocks->waiting, blocks->places[i].offset, &block->content,
				   sizeof(block->content), error))
			write_block(blocks, block);
}

void kt_blocks_free(struct kt_blocks *blocks)
{
	if (blocks->count)
		kt_input_close(&blocks->waiting);
	free(blocks->places);
}
