/* SPDX-License-Identifier: MIT */
/* Connections on loopback, for the workloads of the socket hook. */
#ifndef GUEST_STREAMS_H
#define GUEST_STREAMS_H

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "device.h"

enum stream_kind {
	TCP4,
	TCP6,
	MAPPED,
	UNIX_PATH,
	UNIX_ABSTRACT,
	STREAM_KINDS
};

union address {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
	struct sockaddr_un un;
};

/*
 * Each has a listener of its own, so that a Unix socket's name tells which it is. A negative backlog
 * is the largest, and leaves no listener open.
 */
static inline void connect_stream(enum stream_kind kind, int backlog, int *client, int *server)
{
	static unsigned int count;
	union address address = { .in = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } } };
	socklen_t bytes = sizeof(address.in);
	int listener, on = 1;

	if (kind == TCP6 || kind == MAPPED) {
		address = (union address){ .in6 = { AF_INET6 } };
		inet_pton(AF_INET6, kind == TCP6 ? "::1" : "::ffff:127.0.0.1",
			  &address.in6.sin6_addr);
		bytes = sizeof(address.in6);
	} else if (kind >= UNIX_PATH) {
		address = (union address){ .un = { AF_UNIX } };
		bytes = offsetof(struct sockaddr_un, sun_path) +
			snprintf(address.un.sun_path, sizeof(address.un.sun_path),
				 "/tmp/stream-%d-%u", getpid(),
				 __atomic_fetch_add(&count, 1, __ATOMIC_RELAXED));
		unlink(address.un.sun_path);
		if (kind == UNIX_ABSTRACT)
			address.un.sun_path[0] = '\0';
	}
	listener = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	CHECK(bind(listener, &address.any, bytes) == 0 && listen(listener, backlog) == 0);
	CHECK(kind >= UNIX_PATH || getsockname(listener, &address.any, &bytes) == 0);
	*client = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	/* Then both ends have an address. */
	if (kind == UNIX_ABSTRACT)
		CHECK(bind(*client, &address.any, sizeof(sa_family_t)) == 0);
	CHECK(connect(*client, &address.any, bytes) == 0);
	*server = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	CHECK(*server >= 0);
	if (kind < UNIX_PATH) {
		setsockopt(*client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
		setsockopt(*server, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	}
	if (kind == UNIX_PATH)
		unlink(address.un.sun_path);
	/* A Unix listener stays, as a server's does: with two addresses, it tells the ends apart. */
	if (kind != UNIX_ABSTRACT || backlog < 0)
		close(listener);
}

#endif
