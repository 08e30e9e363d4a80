// SPDX-License-Identifier: MIT
#include "base/table.h"

#include <stdlib.h>
#include <xxhash.h>

uint64_t kt_hash(const void *data, size_t bytes, uint64_t seed)
{
	return XXH3_64bits_withSeed(data, bytes, seed);
}

void *kt_table_find(const struct kt_table *table, uint64_t hash, kt_table_match_fn *matches,
		    const void *key)
{
	if (!table->count)
		return NULL;
	for (size_t i = hash;; i++) {
		const struct kt_table_slot *slot = &table->slots[i & (table->capacity - 1)];

		if (!slot->item || (slot->hash == hash && (!matches || matches(slot->item, key))))
			return slot->item;
	}
}

static void place(struct kt_table_slot *slots, size_t capacity, struct kt_table_slot slot)
{
	size_t i = slot.hash;

	while (slots[i & (capacity - 1)].item)
		i++;
	slots[i & (capacity - 1)] = slot;
}

bool kt_table_add(struct kt_table *table, uint64_t hash, void *item)
{
	if (table->count >= table->capacity / 4 * 3) {
		size_t capacity = table->capacity ? table->capacity * 2 : 64;
		struct kt_table_slot *slots = calloc(capacity, sizeof(*slots));

		if (!slots)
			return false;
		for (size_t i = 0; i < table->capacity; i++)
			if (table->slots[i].item)
				place(slots, capacity, table->slots[i]);
		free(table->slots);
		table->slots = slots;
		table->capacity = capacity;
	}
	place(table->slots, table->capacity, (struct kt_table_slot){ hash, item });
	table->count++;
	return true;
}

void *kt_table_add_new(struct kt_table *table, uint64_t hash, size_t bytes)
{
	void *item = calloc(1, bytes);

	if (item && kt_table_add(table, hash, item))
		return item;
	free(item);
	return NULL;
}

void kt_table_remove(struct kt_table *table, uint64_t hash, const void *item)
{
	struct kt_table_slot *slots = table->slots;
	size_t mask = table->capacity - 1, hole = hash & mask;

	while (slots[hole].item != item)
		hole = (hole + 1) & mask;
	/* Move back each later item whose search passes through the hole. */
	for (size_t i = (hole + 1) & mask; slots[i].item; i = (i + 1) & mask) {
		if (((i - slots[i].hash) & mask) >= ((i - hole) & mask)) {
			slots[hole] = slots[i];
			hole = i;
		}
	}
	slots[hole].item = NULL;
	table->count--;
}

void kt_table_free(struct kt_table *table, void (*free_item)(void *))
{
	for (size_t i = 0; free_item && i < table->capacity; i++)
		if (table->slots[i].item)
			free_item(table->slots[i].item);
	free(table->slots);
	*table = (struct kt_table){ 0 };
}
