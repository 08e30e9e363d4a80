/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The accepted connections that request triggers watch. Any user can make connections, so the table
 * has a fixed size. It is keyed by the socket's address, and holds no reference: a socket may be
 * freed unseen. A bucket's lock is taken with interrupts off, and no other lock is taken inside it.
 */
#ifndef KUTAP_CONNECTIONS_H
#define KUTAP_CONNECTIONS_H

#include <linux/hash.h>
#include <linux/spinlock.h>

#define KUTAP_CONNECTION_WAYS 7 /* so that a search reads one cache line */
#define KUTAP_CONNECTION_BUCKET_BITS 11
#define KUTAP_SERVICE_BITS 10

struct sock;

enum kutap_request_state {
	KUTAP_REQUEST_NONE,
	KUTAP_REQUEST_QUEUED, /* the connection is yet to be accepted */
	KUTAP_REQUEST_UNREAD,
	KUTAP_REQUEST_READ, /* and not answered */
};

struct kutap_connection {
	u64 start_ticks; /* of its request, or of its last */
	u64 unread_ticks; /* since when more data has lain behind a request that is read, or 0 */
	u32 identity; /* with the port, tells it from other sockets at the same address */
	u32 service; /* a hash of its listener's address */
	u32 owner; /* the uid that is answerable for it */
	u32 sequence; /* TCP's copied_seq while the request is unread, and then its write_seq */
	u32 tid; /* these two of its last reader or accepter, or 0 */
	u32 pid;
	u16 port; /* 0 for a Unix socket */
	u8 state;
	u8 one_way; /* prompt replies that it must still give to count as a conversation again */
};

struct kutap_connection_bucket {
	raw_spinlock_t lock;
	u8 waiting; /* a bit for each connection that has a request */
	const struct sock *sockets[KUTAP_CONNECTION_WAYS];
	struct kutap_connection connections[KUTAP_CONNECTION_WAYS];
} ____cacheline_aligned;

struct kutap_connections {
	struct kutap_connection_bucket buckets[1 << KUTAP_CONNECTION_BUCKET_BITS];
	u64 services[1 << KUTAP_SERVICE_BITS]; /* each one's last accepter, packed into a word */
};

void kutap_connections_clear(struct kutap_connections *table);

static inline struct kutap_connection_bucket *
kutap_connections_bucket(struct kutap_connections *table, const struct sock *sk)
{
	return &table->buckets[hash_ptr(sk, KUTAP_CONNECTION_BUCKET_BITS)];
}

/* The socket's way, or -1. */
static inline int kutap_connections_find(const struct kutap_connection_bucket *bucket,
					 const struct sock *sk)
{
	int way = KUTAP_CONNECTION_WAYS;

	while (--way >= 0 && bucket->sockets[way] != sk)
		;
	return way;
}

/* The way to give to a new connection. Requests from before stale_ticks can fire no more. */
int kutap_connections_choose_way(const struct kutap_connection_bucket *bucket,
				 const struct kutap_connection *new, u64 stale_ticks);

/* Sets the tid and pid of the service's last accepter, or gives false. */
bool kutap_service_get(const struct kutap_connections *table, u32 service, u32 *tid, u32 *pid);
/* The tid of the other service's accepter that kutap_service_set() would displace, or 0. */
u32 kutap_service_rival(const struct kutap_connections *table, u32 service);
void kutap_service_set(struct kutap_connections *table, u32 service, u32 tid, u32 pid);

#endif
