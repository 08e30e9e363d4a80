/* SPDX-License-Identifier: MIT */
/* Finds and loads the chunks of a .kutap file, stepping over damage. */
#ifndef KT_CHUNKS_H
#define KT_CHUNKS_H

#include "decode/trace.h"
#include "format/codec.h"

struct kt_chunks {
	struct kutap_trace *trace;
	struct kt_findings *findings; /* takes the damage in place of the trace; or NULL */
	uint64_t offset; /* of the next chunk */
	uint64_t damage_offset; /* of the last unreadable header, or 0 */
	struct kt_codec_state codec;
	uint8_t *stored;
	size_t stored_capacity;
};

void kt_chunks_free(struct kt_chunks *chunks);

__attribute__((format(printf, 3, 4))) void
kt_chunks_damaged(const struct kt_chunks *chunks, uint64_t offset, const char *format, ...);

/* Returns 1 with the header at that offset, or 0 if there is no sound one. */
int kt_chunks_at(const struct kt_chunks *chunks, uint64_t offset, struct kt_ref *ref,
		 struct kutap_error *error);

/* Returns 1 with the next sound header, or 0 at the end of the file. */
int kt_chunks_next(struct kt_chunks *chunks, struct kt_ref *ref, struct kutap_error *error);

/*
 * Returns the payload's size. Damage is noted in the trace, and gives -EBADMSG. Of entries that
 * the end of the file cuts through, it gives those before the cut.
 */
int kt_chunks_load(struct kt_chunks *chunks, const struct kt_ref *ref, void *buffer,
		   size_t capacity, struct kutap_error *error);

#endif
