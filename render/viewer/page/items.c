// SPDX-License-Identifier: MIT
/*
 * Packs items into numbers of seven bits a byte, and deflates those. An item is:
 *
 *   its shape's number
 *   its place, times 8, plus a bit for each of the three optional numbers below
 *   its end, less that of the item before, signed
 *   its length, its thread and its RPC, each unless it follows from the place's last span
 *   the fields that its shape lists, signed
 */
#include <errno.h>
#include <stdlib.h>

#include "viewer/page/page.h"

#define HAS_LENGTH 1
#define HAS_THREAD 2
#define HAS_RPC 4
#define MAX_ITEM_BYTES (10 * (6 + FIELD_COUNT))
/* Higher levels take several times as long, to save a few percent. */
#define DEFLATE_LEVEL 2

/* The last span on a CPU. The next mostly starts at its end, in the same thread. */
struct kr_last_span {
	int64_t end_ns;
	uint32_t thread;
	uint32_t rpc;
};

int kr_items_begin(struct kr_items *items)
{
	return deflateInit(&items->deflater, DEFLATE_LEVEL) == Z_OK ? 0 : -ENOMEM;
}

static int deflate_pending(struct kr_items *items, int flush)
{
	z_stream *deflater = &items->deflater;

	deflater->next_in = items->pending;
	deflater->avail_in = items->pending_bytes;
	items->pending_bytes = 0;
	do {
		if (!kt_reserve(items->packed, items->packed_capacity,
				deflater->total_out + sizeof(items->pending)))
			return -ENOMEM;
		deflater->next_out = items->packed + deflater->total_out;
		deflater->avail_out = sizeof(items->pending);
		deflate(deflater, flush);
	} while (!deflater->avail_out);
	return 0;
}

static void put(struct kr_items *items, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		items->pending[items->pending_bytes++] = number | 0x80;
	items->pending[items->pending_bytes++] = number;
}

static void put_signed(struct kr_items *items, int64_t number)
{
	put(items, number < 0 ? ~((uint64_t)number << 1) : (uint64_t)number << 1);
}

int kr_items_add(struct kr_page *page, const struct kr_item *item)
{
	const struct kr_entry *shape =
		kr_dictionary_enter(&page->shapes, &item->shape, sizeof(item->shape));
	struct kr_items *items = &page->items;
	struct kr_last_span *last;
	unsigned int has;

	if (!shape || page->out_of_memory ||
	    !kt_reserve(items->last_spans, items->last_span_capacity, (size_t)item->place + 1))
		return -ENOMEM;
	last = &items->last_spans[item->place];
	has = (item->start_ns != last->end_ns ? HAS_LENGTH : 0) |
	      (item->thread != last->thread ? HAS_THREAD : 0) |
	      (item->rpc != last->rpc ? HAS_RPC : 0);
	put(items, shape->number);
	put(items, (uint64_t)item->place * 8 + has);
	put_signed(items, item->end_ns - items->now_ns);
	if (has & HAS_LENGTH)
		put(items, item->end_ns - item->start_ns);
	if (has & HAS_THREAD)
		put(items, item->thread);
	if (has & HAS_RPC)
		put(items, item->rpc);
	for (int field = 0; item->shape.fields >> field; field++)
		if (item->shape.fields & 1U << field)
			put_signed(items, item->fields[field]);
	if (item->shape.role == ROLE_RUN)
		*last = (struct kr_last_span){ item->end_ns, item->thread, item->rpc };
	items->now_ns = item->end_ns;
	items->counts[item->shape.role]++;
	items->count++;
	if (items->pending_bytes + MAX_ITEM_BYTES <= sizeof(items->pending))
		return 0;
	return deflate_pending(items, Z_NO_FLUSH);
}

int kr_items_finish(struct kr_items *items)
{
	return deflate_pending(items, Z_FINISH);
}

void kr_items_free(struct kr_items *items)
{
	deflateEnd(&items->deflater);
	free(items->packed);
	free(items->last_spans);
}
