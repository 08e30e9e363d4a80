/* SPDX-License-Identifier: MIT */
/*
 * The files and sockets that a block has defined (module/uapi/kutap.h). A trace may have millions,
 * so none outlasts its slot: an event points into the slot, and a batch ends before a record that
 * would change a slot that it points into.
 */
#ifndef KT_RESOURCE_SLOTS_H
#define KT_RESOURCE_SLOTS_H

#include "decode/decoder.h"

/* These take a record's payload, padded with zeros. The second may return KT_END_BATCH. */
int kt_decode_text(struct kt_decoder *decoder, const void *payload, struct kutap_error *error);
int kt_decode_resource(struct kt_decoder *decoder, uint32_t arg,
		       const union kutap_resource_payload *payload, struct kutap_error *error);
void kt_decode_use(struct kt_decoder *decoder, uint32_t arg);
void kt_decode_socket(struct kt_decoder *decoder, uint32_t arg, uint64_t word);

/* A RESOURCE event with no thread, and what it points to. */
struct kt_listed_resource {
	struct kutap_event event;
	struct kutap_socket socket;
	char name[KT_RESOURCE_TEXT_BYTES];
};

/* What the recorder found this thread asleep on at the end, and when. False if nothing. */
bool kt_decode_listed_resource(const struct kutap_trace *trace, uint32_t tid,
			       struct kt_listed_resource *resource);

/* For the start of a block. Both accept NULL. */
void kt_resource_slots_clear(struct kt_resource_slots *slots);
void kt_resource_slots_free(struct kt_resource_slots *slots);

#endif
