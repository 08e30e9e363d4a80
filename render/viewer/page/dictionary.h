/* SPDX-License-Identifier: MIT */
/* Numbers distinct keys from 0, in the order in which they are first seen. */
#ifndef KR_DICTIONARY_H
#define KR_DICTIONARY_H

#include "base/table.h"

/* It stays where it is until the dictionary is freed. */
struct kr_entry {
	uint32_t number;
	uint32_t key_bytes;
	const void *value; /* the caller's; NULL at first */
	char key[];
};

/* Zero is an empty one. */
struct kr_dictionary {
	struct kt_table table;
	struct kr_entry **entries; /* by number */
	size_t count;
	size_t capacity;
};

/* Keys are compared as bytes, so a struct must have no padding. NULL if there is no such key. */
struct kr_entry *kr_dictionary_find(const struct kr_dictionary *dictionary, const void *key,
				    size_t bytes);
/* Adds the key if it is new. NULL if memory ran out. */
struct kr_entry *kr_dictionary_enter(struct kr_dictionary *dictionary, const void *key,
				     size_t bytes);
void kr_dictionary_free(struct kr_dictionary *dictionary);

#endif
