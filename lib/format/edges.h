/* SPDX-License-Identifier: MIT */
/*
 * What a trimmed trace keeps of the requests and sleeps that cross its edges. Their evidence may
 * lie any distance outside it, so trim stores what the model made of the whole trace. Each is a
 * name that holds one of these structs in hexadecimal, with its texts in names beside it.
 */
#ifndef KT_EDGES_H
#define KT_EDGES_H

#include "format/events.h"

struct kt_edge_thread {
	uint32_t tid; /* 0 for none */
	uint32_t reserved;
	struct kutap_thread_payload payload;
};

/* KT_NAME_EDGE_REQUEST has these lists, each with ids from 0. */
enum kt_edge_list {
	KT_EDGE_SERVERS, /* at the start */
	KT_EDGE_CLIENTS,
	KT_EDGE_UNFINISHED, /* at the end */
	KT_EDGE_LISTS,
};

#define KT_EDGE_REQUEST_SCOPE(list) (2 * (list))
#define KT_EDGE_PATH_SCOPE(list) (2 * (list) + 1)

/* How far a request had come at the start. */
enum kt_edge_state {
	KT_EDGE_IDLE, /* it had not begun, but its connection has a past */
	KT_EDGE_UNREAD,
	KT_EDGE_ASKING,
	KT_EDGE_REPLYING,
};

#define KT_EDGE_FIRST 0x1 /* it brought its connection */
#define KT_EDGE_ACCEPTED 0x2 /* and that had been accepted */
#define KT_EDGE_CURRENT 0x4 /* its thread was working for it, or for its parent */

struct kt_edge_request {
	struct kutap_socket socket; /* its flags give the side */
	struct kt_edge_thread thread;
	struct kt_edge_thread peer_thread;
	uint64_t id; /* these two are the original's */
	uint64_t parent_id;
	int64_t start_ns; /* not below 0 */
	int64_t earlier_min_ns;
	uint32_t earlier_count;
	uint32_t request_sequence;
	uint32_t reply_sequence;
	uint8_t state; /* enum kt_edge_state */
	uint8_t flags; /* KT_EDGE_* */
	uint8_t request_flags; /* KUTAP_REQUEST_* */
	uint8_t reserved;
};

/* KT_NAME_EDGE_WAIT has these parts. The id is the sleep's start, not below 0. */
enum kt_edge_part {
	KT_EDGE_WAIT,
	KT_EDGE_DISK,
	KT_EDGE_RESOURCE_NAME, /* absent if the resource is not stored */
	KT_EDGE_RESOURCE_DEVICE,
	KT_EDGE_RESOURCE_LIMIT,
	KT_EDGE_PARTS,
};

#define KT_EDGE_WAIT_SCOPE(part, tid) ((uint32_t)(part) << 24 | ((tid)&KUTAP_TID_MASK))

struct kt_edge_wait {
	struct kt_edge_thread blocker;
	struct kt_edge_thread peer;
	int64_t queued_ns; /* from that start */
	uint32_t kind; /* enum kutap_resource_kind */
	uint32_t detail; /* enum kt_wait_detail */
};

#define KT_EDGE_TEXT_BYTES (2 * sizeof(struct kt_edge_request) + 1)

/* Returns `text`. */
char *kt_edge_pack(const void *edge, size_t bytes, char text[KT_EDGE_TEXT_BYTES]);
/* False if the text is NULL, or does not begin with that many bytes. */
bool kt_edge_unpack(const char *text, void *edge, size_t bytes);

#endif
