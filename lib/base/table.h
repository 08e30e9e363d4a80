/* SPDX-License-Identifier: MIT */
/* A hash set of pointers. Unlike GLib's, it survives ENOMEM. */
#ifndef KT_TABLE_H
#define KT_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct kt_table_slot {
	uint64_t hash;
	void *item;
};

/* Zero is an empty table. To visit the items, go through the slots and skip the NULL ones. */
struct kt_table {
	struct kt_table_slot *slots;
	size_t capacity;
	size_t count;
};

typedef bool kt_table_match_fn(const void *item, const void *key);

uint64_t kt_hash(const void *data, size_t bytes, uint64_t seed);

/* A cheaper hash, of words. kt_mix(0, key) is one to one. */
static inline uint64_t kt_mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 29;
}

/* The table must not be empty. */
static inline void kt_table_prefetch(const struct kt_table *table, uint64_t hash)
{
	__builtin_prefetch(&table->slots[hash & (table->capacity - 1)]);
}

/* `matches` may be NULL if no two keys have the same hash. */
void *kt_table_find(const struct kt_table *table, uint64_t hash, kt_table_match_fn *matches,
		    const void *key);
bool kt_table_add(struct kt_table *table, uint64_t hash, void *item);
/* Adds a zeroed item of that size, and returns it. NULL when memory runs out. */
void *kt_table_add_new(struct kt_table *table, uint64_t hash, size_t bytes);
/* The item must be in the table, under that hash. */
void kt_table_remove(struct kt_table *table, uint64_t hash, const void *item);

/* Passes each item to free_item, unless that is NULL. */
void kt_table_free(struct kt_table *table, void (*free_item)(void *));

#endif
