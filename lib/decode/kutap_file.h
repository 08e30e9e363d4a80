/* SPDX-License-Identifier: MIT */
/* Shared by the two halves of the .kutap reader: opening a file, and feeding a cursor from it. */
#ifndef KT_KUTAP_FILE_H
#define KT_KUTAP_FILE_H

#include "decode/chunks.h"

/* As an entry's type: a STREAM chunk that continues a block. Only a walk of the headers has them. */
#define KT_CHUNK_CONTINUATION UINT16_MAX

typedef int kt_index_fn(const struct kt_index_entry *entry, void *context,
			struct kutap_error *error);

/* Gives every entry of the index, in no order; without an index, from the chunks' headers. */
int kt_kutap_file_walk(struct kutap_trace *trace, kt_index_fn *visit, void *context,
		       struct kutap_error *error);

int kt_kutap_feed_open(struct kutap_trace *trace, int64_t from_ns, struct kt_feed **feed,
		       struct kutap_error *error);

#endif
