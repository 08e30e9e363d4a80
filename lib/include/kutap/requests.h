/* SPDX-License-Identifier: MIT */
/*
 * Requests, found from when stream sockets were read and written, and never from their data.
 *
 * A request is one turn of a conversation. On the accepting side it begins when its first byte
 * arrives, or its connection does, and ends with the last write before the next request. On the
 * connecting side it is a call to a service, from the first write to the last read.
 */
#ifndef KUTAP_REQUESTS_H
#define KUTAP_REQUESTS_H

#include <kutap/cursor.h>

enum kutap_side {
	KUTAP_SIDE_SERVER,
	KUTAP_SIDE_CLIENT,
};

/* What could not be told. */
#define KUTAP_REQUEST_UNFINISHED 0x1 /* no reply began before the trace or connection ended */
#define KUTAP_REQUEST_START_UNSEEN 0x2 /* it may have begun earlier */
#define KUTAP_REQUEST_LOST 0x4 /* events were lost meanwhile, so it may be several */
#define KUTAP_REQUEST_OVERLAPPED 0x8 /* its connection carries several at once, as HTTP/2 does */
#define KUTAP_REQUEST_STREAM 0x10 /* its connection carries data that nothing asked for */

/* Whether a request's duration can be relied on. Statistics count only those that can. */
enum kutap_outcome {
	KUTAP_OUTCOME_MEASURED,
	KUTAP_OUTCOME_UNFINISHED, /* it lasted at least so long */
	KUTAP_OUTCOME_UNSURE, /* overlapped, in a stream, or not seen whole */
};

struct kutap_request {
	uint64_t id; /* the same whatever part of the trace is read; never 0 */
	uint64_t parent_id; /* of the request that a call was made for, or 0 */
	int64_t start_ns;
	int64_t dur_ns;
	/* How long a request lay in the accept queue and unread, or a call's reply lay unread. */
	int64_t queued_ns;
	uint64_t bytes_in; /* that this end read */
	uint64_t bytes_out;
	const char *service; /* "nginx :8080", "php-fpm unix:/run/php.sock", or "10.0.0.5:5432" */
	const char *local; /* "127.0.0.1:80", "[::1]:80" or "unix:/path" */
	const char *peer;
	/* That read the request, or made the call. If it is still unread: its likely reader, or NULL. */
	const struct kutap_thread *thread;
	const struct kutap_thread *peer_thread; /* at the other end if that is local, or NULL */
	/* TCP's numbers for the first byte of each, or 0. Both ends see the same. */
	uint32_t request_sequence;
	uint32_t reply_sequence;
	uint32_t side; /* enum kutap_side */
	uint32_t flags;
	/*
	 * In an accepted connection's first request: how long that waited to be accepted. It is part
	 * of dur_ns and queued_ns too, unless the connection then sat idle.
	 */
	int64_t accept_queue_ns;
	const struct kutap_thread
		*last_thread; /* that wrote the reply's end, or read it; or NULL */
	uint32_t port; /* the service's, or 0 on a Unix socket */
	uint32_t reserved;
	uint32_t outcome; /* enum kutap_outcome */
	uint32_t reserved2;
};

/*
 * Gives each as soon as its end is known, and so needs no temporary file for a large trace. Until a
 * service's program is seen, it is named by its address.
 */
#define KUTAP_REQUESTS_ANY_ORDER 0x1

struct kutap_request_options {
	size_t size;
	/* Those that overlap its window, on its ports, by `thread` or `last_thread`. No CPUs. */
	const struct kutap_selection *selection;
	int64_t min_dur_ns;
	uint64_t flags;
};

/* The request and its strings are valid until this returns. A nonzero result ends the visit. */
typedef int kutap_request_fn(const struct kutap_request *request, void *context);

/* Gives the requests of both sides in order of their start. Returns 0, or the callback's result. */
KUTAP_API int kutap_requests_visit(struct kutap_trace *trace,
				   const struct kutap_request_options *options,
				   kutap_request_fn *on_request, void *context,
				   struct kutap_error *error);

/* The names used in JSON, such as "server" and "start_unseen"; NULL past the last. */
KUTAP_API const char *kutap_side_name(uint32_t side);
KUTAP_API const char *kutap_request_flag_name(uint32_t flag);

#endif
