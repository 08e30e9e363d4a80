/* SPDX-License-Identifier: MIT */
/*
 * The table of public event types. A plain event is stored as one record, whose argument and
 * payload words are members of struct kutap_event. Its row is all that the encoder, the decoder
 * and the recorder's counts need; other events have code of their own in each.
 */
#ifndef KT_EVENT_TABLE_H
#define KT_EVENT_TABLE_H

#include "format/events.h"

enum kt_member {
	KT_MEMBER_NONE,
	KT_MEMBER_CODE,
	KT_MEMBER_DETAIL,
	KT_MEMBER_VALUE,
	KT_MEMBER_VALUE32, /* read back as 32 unsigned bits */
	KT_MEMBER_WRITE, /* 1 for KUTAP_FLAG_WRITE */
};

struct kt_event_type {
	const char *name; /* it appears in JSON, so it never changes */
	uint8_t record; /* the KUTAP_RECORD_* of a plain event, or 0 */
	uint8_t arg; /* enum kt_member */
	uint8_t payload[3]; /* likewise, for each word */
};

/* Indexed by enum kutap_event_type. */
extern const struct kt_event_type kt_event_types[];

/* The row of a plain event; NULL for any other. */
const struct kt_event_type *kt_plain_event(uint32_t type);
const struct kt_event_type *kt_plain_event_of_record(uint8_t record);

#endif
