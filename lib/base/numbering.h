/* SPDX-License-Identifier: MIT */
/* Numbers keys from 1, in the order in which they first come. */
#ifndef KT_NUMBERING_H
#define KT_NUMBERING_H

#include <kutap/base.h>

#include "base/table.h"

/* Start with it zeroed. */
struct kt_numbering {
	struct kt_table table;
};

/* Returns the key's number, or -ENOMEM, or -E2BIG if there are too many. */
int kt_number(struct kt_numbering *numbering, uint64_t key, struct kutap_error *error);
/* Returns 0 if the key has no number yet. */
int kt_number_find(const struct kt_numbering *numbering, uint64_t key);
/* Texts count as equal if their 64-bit hashes are. */
int kt_number_text(struct kt_numbering *numbering, const char *text, struct kutap_error *error);
void kt_numbering_free(struct kt_numbering *numbering);

#endif
