/* SPDX-License-Identifier: MIT */
/* Sorts records of one size. What does not fit in memory waits in a temporary file. */
#ifndef KT_SORTER_H
#define KT_SORTER_H

#include "base/input.h"

/* Set the first three members, and zero the rest. */
struct kt_sorter {
	size_t record_bytes;
	size_t run_records; /* how many to keep in memory */
	int (*compare)(const void *a, const void *b);

	uint8_t *run;
	size_t run_capacity;
	size_t count;
	struct kt_input spilled; /* sorted runs; not open while it has no bytes */
};

typedef int kt_record_fn(const void *record, void *context, struct kutap_error *error);

int kt_sorter_add(struct kt_sorter *sorter, const void *record, struct kutap_error *error);
/* Gives every record in order. Call it once. */
int kt_sorter_drain(struct kt_sorter *sorter, kt_record_fn *take, void *context,
		    struct kutap_error *error);
void kt_sorter_free(struct kt_sorter *sorter);

#endif
