/* SPDX-License-Identifier: MIT */
/* Turns the steps of stream sockets into requests, as <kutap/requests.h> defines them. */
#ifndef KT_REQUESTS_H
#define KT_REQUESTS_H

#include <stdbool.h>

#include <kutap/requests.h>

/* A listening address and its program. Both sides of a local connection have the same service. */
struct kt_service {
	const char *name; /* it may improve until the pass ends, once its program is seen */
	uint32_t index; /* small and dense */
	uint16_t port; /* 0 for a Unix socket */
};

/* Owns the services, so that they outlast a pass and are the same in the next. */
struct kt_services;

/* NULL when memory runs out. */
struct kt_services *kt_services_new(void);
void kt_services_free(struct kt_services *services);

/* One end of a connection. It is valid only during a callback. */
struct kt_endpoint {
	uint64_t key; /* the same in every pass; a later connection may have it again */
	uint64_t peer_key; /* the key that the other end has, if that is local */
	const struct kutap_socket *socket;
	const char *path; /* of a Unix socket, or empty */
	const struct kt_service *service; /* NULL if neither end accepted, as with socketpair() */
	enum kutap_side side;
};

#define KT_ADDRESS_BYTES 512
/* Writes "127.0.0.1:80", "[::1]:80" or "unix:/path", and returns `text`. */
char *kt_socket_address(const struct kutap_socket *socket, const char *path, bool remote,
			char text[KT_ADDRESS_BYTES]);

#define KT_UNSEEN INT64_MIN

struct kt_request {
	struct kutap_request public; /* without its strings; kt_request_publish() adds them */
	struct kt_endpoint endpoint;
	/* Each of these times is KT_UNSEEN if it did not happen, or was not seen. */
	int64_t accepted_ns; /* if this request brought its connection */
	int64_t read_ns; /* the first read: of the request, or of a call's reply */
	int64_t written_ns; /* the first write: of the reply, or of a call's request */
	const struct kutap_thread *last_thread; /* that wrote the reply's end, or read it; or NULL */
	/* The earlier requests of this connection that were seen whole, and the shortest of them. */
	uint32_t earlier_count;
	int64_t earlier_min_ns;
};

struct kt_request_text {
	char local[KT_ADDRESS_BYTES];
	char peer[KT_ADDRESS_BYTES];
};

/* The result's strings last as long as `text` and the services do. */
struct kutap_request kt_request_publish(const struct kt_request *request,
					struct kt_request_text *text);

/* Gets each request once its end is known, which may be long after. A nonzero result is returned. */
typedef int kt_request_fn(const struct kt_request *request, void *context);

/* A thread's CONNECT, ACCEPT, READ or WRITE, on any stream socket. */
struct kt_transfer {
	enum kutap_socket_step step;
	const struct kutap_thread *thread;
	int64_t time_ns;
	struct kt_endpoint endpoint;
	uint64_t request_id; /* of the request or call that it is part of, or 0 */
	uint64_t works_for_id; /* the accepted request that the thread works for after it, or 0 */
	int64_t request_start_ns; /* of request_id */
	const struct kutap_thread *request_thread; /* that first read that request, or made the call */
	/* In a READ or ACCEPT: when the oldest of what it took arrived, or KT_UNSEEN. */
	int64_t arrived_ns;
	/* In those too: the local thread that sent it, or NULL, and the time of its own transfer. */
	const struct kutap_thread *sender;
	int64_t sent_ns;
};

/* Gets each at once, so in order of time, and before it is known whether a write succeeds. */
typedef int kt_transfer_fn(const struct kt_transfer *transfer, void *context);

#endif
