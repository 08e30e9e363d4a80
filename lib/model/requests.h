/* SPDX-License-Identifier: MIT */
/* Turns the steps of stream sockets into requests, as <kutap/requests.h> defines them. */
#ifndef KT_REQUESTS_H
#define KT_REQUESTS_H

#include "base/address.h"
#include "model/services.h"

/* One end of a connection. It is valid only during a callback. */
struct kt_endpoint {
	uint64_t key; /* the same in every pass; a later connection may have it again */
	uint64_t peer_key; /* the key that the other end has, if that is local */
	const struct kutap_socket *socket;
	const char *path; /* of a Unix socket, or empty */
	const struct kt_service *service; /* NULL if neither end accepted, as with socketpair() */
	enum kutap_side side;
};

/* The `key`, or `peer_key`, that a socket's endpoint has. */
uint64_t kt_socket_key(const struct kutap_socket *socket, bool of_peer);

#define KT_UNSEEN INT64_MIN

struct kt_request {
	struct kutap_request public; /* without its strings; kt_request_publish() adds them */
	struct kt_endpoint endpoint;
	/* Each of these times is KT_UNSEEN if it did not happen, or was not seen. */
	int64_t accepted_ns; /* if this request brought its connection */
	int64_t read_ns; /* the first read: of the request, or of a call's reply */
	int64_t written_ns; /* the first write: of the reply, or of a call's request */
	const struct kutap_thread
		*last_thread; /* that wrote the reply's end, or read it; or NULL */
	/* The earlier requests of this connection that were seen whole, and the shortest of them. */
	uint32_t earlier_count;
	int64_t earlier_min_ns;
	bool is_first; /* of a connection whose start was seen */
};

/* False for a reply whose request came before the trace, or was lost. */
static inline bool kt_request_was_asked(const struct kt_request *request)
{
	int64_t asked_ns =
		request->public.side == KUTAP_SIDE_SERVER ? request->read_ns : request->written_ns;

	return asked_ns != KT_UNSEEN || !(request->public.flags & KUTAP_REQUEST_START_UNSEEN);
}

struct kt_request_text {
	char local[KT_ADDRESS_BYTES];
	char peer[KT_ADDRESS_BYTES];
};

/* The result's strings last as long as `text` and the services do. */
struct kutap_request kt_request_publish(const struct kt_request *request,
					struct kt_request_text *text);

/* Whether it overlaps the window, is on one of the ports, and a selected thread took part. */
struct kt_selection;
bool kt_request_is_selected(const struct kt_request *request, struct kt_selection *selection);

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
	const struct kutap_thread
		*request_thread; /* that first read that request, or made the call */
	/* In a READ or ACCEPT: when the oldest of what it took arrived, or KT_UNSEEN. */
	int64_t arrived_ns;
	/* In those too: the local thread that sent it, or NULL, and the time of its own transfer. */
	const struct kutap_thread *sender;
	int64_t sent_ns; /* never after arrived_ns */
	uint32_t request_flags; /* of request_id, as far as they are known */
	/*
	 * If it ends the wait of a client that is still there: when that began. Else KT_UNSEEN. Those
	 * steps are the first WRITE of a reply, and the ACCEPT of a connection that has sent nothing.
	 */
	int64_t awaited_since_ns;
	bool is_new; /* its connection is: this is an ACCEPT or, where there are none, its first step */
};

/* Gets each at once, so in order of time, and before it is known whether a write succeeds. */
typedef int kt_transfer_fn(const struct kt_transfer *transfer, void *context);

/*
 * Follows connections, in bounded memory. It needs no trace or cursor: a struct kt_pass feeds it,
 * and so can a recorder. Threads need only an index, ids and names, and must outlast it.
 */
struct kt_requests;

/* Of the events that are not a socket's, it needs only these, to know when a write happened. */
#define KT_REQUEST_EVENTS                                                       \
	(KUTAP_BIT(KUTAP_EVENT_SOCKET) | KUTAP_BIT(KUTAP_EVENT_SYSCALL_ENTER) | \
	 KUTAP_BIT(KUTAP_EVENT_SYSCALL_EXIT) | KUTAP_BIT(KUTAP_EVENT_SWITCH) |  \
	 KUTAP_BIT(KUTAP_EVENT_WAKEUP) | KUTAP_BIT(KUTAP_EVENT_CALL) |          \
	 KUTAP_BIT(KUTAP_EVENT_RESOURCE))

/* Either function may be NULL. Returns NULL when memory runs out. */
struct kt_requests *kt_requests_new(struct kt_services *services, kt_request_fn *on_request,
				    kt_transfer_fn *on_transfer, void *context);
void kt_requests_free(struct kt_requests *requests);
/* Lowers how many ends of connections it follows at once. Call it before the first event. */
void kt_requests_set_limit(struct kt_requests *requests, size_t max_connections);

/*
 * Takes events in order of time. A system call's name must be interned, or NULL. This and the
 * functions below return 0, -ENOMEM or a callback's result.
 */
int kt_requests_take(struct kt_requests *requests, const struct kutap_event *event);
/* Only for speed: events that will soon be taken. */
void kt_requests_prefetch(const struct kt_requests *requests, const struct kutap_event *events,
			  const struct kutap_event *end);
/* Says that an ARRIVE comes only if all earlier data has been read, as the module's does. */
void kt_requests_trust_arrivals(struct kt_requests *requests);
/* Says whether there are no system calls, ACCEPT or CONNECT, and each WRITE follows its send. */
void kt_requests_set_late_writes(struct kt_requests *requests, bool are_late);
/* Says whether events of some CPU are missing from now on. */
void kt_requests_set_gap(struct kt_requests *requests, bool in_gap, int64_t time_ns);

/*
 * Gives each accepted request that has no reply yet and has lasted min_dur_ns, as it would be if
 * the trace ended now. So is a connection that has sent nothing, and is yet to be accepted. They
 * stay open. It looks at every connection.
 */
int kt_requests_visit_overdue(struct kt_requests *requests, int64_t now_ns, int64_t min_dur_ns,
			      kt_request_fn *on_request, void *context);
/* The socket's request, if its reply has begun and is not blocked, as if the trace ended now. */
bool kt_requests_peek(const struct kt_requests *requests, const struct kutap_socket *socket,
		      int64_t now_ns, struct kt_request *request);
/* Says that what was just peeked at is taken for the whole request, which is then never given. */
void kt_requests_take_early(struct kt_requests *requests, const struct kutap_socket *socket);
/* Gives on_request all that remain. */
int kt_requests_finish(struct kt_requests *requests, int64_t end_ns);

#endif
