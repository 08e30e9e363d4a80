/* SPDX-License-Identifier: MIT */
/* What the TEXT and RESOURCE records hold of a SOCKET or RESOURCE event. */
#ifndef KT_RESOURCE_RECORD_H
#define KT_RESOURCE_RECORD_H

#include "format/events.h"

struct kt_resource_record {
	union kutap_resource_payload payload;
	uint32_t arg; /* for slot 0 */
	uint32_t name_bytes;
	char name[KUTAP_RESOURCE_NAME_BYTES];
};

/* Whether records can hold the event. */
bool kt_resource_event_is_valid(const struct kutap_event *event);

/*
 * Takes a valid event, and returns a hash of the record, which is never 0. A name that is too long
 * loses its start.
 */
uint64_t kt_resource_record_init(struct kt_resource_record *record,
				 const struct kutap_event *event);

#endif
