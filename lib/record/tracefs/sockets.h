/* SPDX-License-Identifier: MIT */
/*
 * The steps of stream sockets, from kprobes. Every record carries its socket's whole identity, so a
 * connection that is older than the recording, or than a loss, needs nothing else.
 */
#ifndef KT_TRACEFS_SOCKETS_H
#define KT_TRACEFS_SOCKETS_H

#include <stdbool.h>

#include <kutap/resources.h>

/* sun_path, and a final zero. */
#define KT_UNIX_PATH_BYTES 109
#define KT_TCP_FLOWS 16384

/* The fields of a TCP probe, in the order of its binding. */
enum {
	KT_TCP_ADDRESSES, /* the remote IPv4 address, then the local one */
	KT_TCP_PORTS, /* the remote port, the local one, the family and the state */
	KT_TCP_ADDRESSES6, /* likewise remote, then local */
	KT_TCP_NAMESPACE,
	KT_TCP_BACKLOG,
	KT_TCP_IS_KERNELS,
	KT_TCP_USER_DATA,
	KT_TCP_UPPER_LAYER,
	/* Only some probes have these. */
	KT_TCP_NUMBER, /* a count of bytes, or a new state */
	KT_TCP_SEQUENCE, /* of the next byte to arrive or to be written */
	KT_TCP_UNREAD, /* the sequence number of the next byte to be read */
	KT_TCP_PORT_REUSE, /* negative if connect() chose the local port */
};

/* A Unix socket's address. What lies behind a NULL pointer is garbage. */
enum {
	KT_ADDRESS_POINTER,
	KT_ADDRESS_USERS,
	KT_ADDRESS_LENGTH,
	KT_ADDRESS_FIRST, /* the path's first byte, which is 0 in an abstract one */
	KT_ADDRESS_REST,
	KT_ADDRESS_FIELDS
};

enum {
	KT_UNIX_SOCK,
	KT_UNIX_PEER,
	KT_UNIX_PEER_PID,
	KT_UNIX_ADDRESS,
	KT_UNIX_PEER_ADDRESS = KT_UNIX_ADDRESS + KT_ADDRESS_FIELDS,
	/* Only some probes have these. */
	KT_UNIX_BYTES = KT_UNIX_PEER_ADDRESS + KT_ADDRESS_FIELDS,
	KT_UNIX_FLAGS, /* MSG_* */
};

struct kt_socket_step {
	enum kutap_socket_step step;
	uint32_t sequence;
	uint32_t bytes;
	struct kutap_socket socket;
	char path[KT_UNIX_PATH_BYTES];
};

/* What earlier records said of a TCP connection. Another connection may take its place. */
struct kt_tcp_flow {
	uint64_t key;
	uint32_t unread;
	bool knows_unread;
	uint8_t side; /* KUTAP_SOCKET_ACCEPTED or _CONNECTED, or 0 if it is not known */
};

struct kt_sockets {
	uint64_t secret[2]; /* hides the kernel's addresses in the ids of Unix sockets */
	struct kt_tcp_flow flows[KT_TCP_FLOWS];
};

/* Takes it zeroed. False if the kernel has no random numbers yet. */
bool kt_sockets_init(struct kt_sockets *sockets);

#endif
