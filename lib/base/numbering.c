// SPDX-License-Identifier: MIT
#include "base/numbering.h"

#include <string.h>

#include "base/error.h"

#define MAX_KEYS (1 << 22)

/* No two keys have the same hash, so the table needs to keep nothing else of them. */
static uint64_t scramble(uint64_t key)
{
	key = (key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15);
	return key ^ key >> 32;
}

int kt_number_find(const struct kt_numbering *numbering, uint64_t key)
{
	return (uintptr_t)kt_table_find(&numbering->table, scramble(key), NULL, NULL);
}

int kt_number(struct kt_numbering *numbering, uint64_t key, struct kutap_error *error)
{
	struct kt_table *table = &numbering->table;
	uintptr_t number = kt_number_find(numbering, key);

	if (number)
		return number;
	if (table->count >= MAX_KEYS)
		return kt_fail(error, -E2BIG,
			       "the trace has more than %d different names or ids, the limit: "
			       "select a shorter window",
			       MAX_KEYS);
	number = table->count + 1;
	return kt_table_add(table, scramble(key), (void *)number) ? (int)number
								  : kt_no_memory(error);
}

int kt_number_text(struct kt_numbering *numbering, const char *text, struct kutap_error *error)
{
	return kt_number(numbering, kt_hash(text, strlen(text), 0), error);
}

void kt_numbering_free(struct kt_numbering *numbering)
{
	kt_table_free(&numbering->table, NULL);
}
