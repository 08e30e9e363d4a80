// SPDX-License-Identifier: MIT
/*
 * Prints the requests that took a server 100 ms or more, and how much of that they lay unread.
 *
 *	cc slow_requests.c $(pkg-config --cflags --libs kutap) -o slow_requests
 */
#include <stdio.h>

#include <kutap/kutap.h>

static int print_request(const struct kutap_request *request, void *context)
{
	/* The durations of these may be no one request's. */
	const uint32_t doubts = KUTAP_REQUEST_OVERLAPPED | KUTAP_REQUEST_STREAM;

	if (request->side == KUTAP_SIDE_SERVER && !(request->flags & doubts))
		printf("%s from %s: %.1f ms, %.1f ms of it queued%s\n", request->service,
		       request->peer, (double)request->dur_ns / 1e6,
		       (double)request->queued_ns / 1e6,
		       request->flags & KUTAP_REQUEST_UNFINISHED ? ", with no reply" : "");
	return 0;
}

int main(int argc, char **argv)
{
	struct kutap_request_options options = { .size = sizeof(options), .min_dur_ns = 100000000 };
	struct kutap_trace *trace = NULL;
	struct kutap_error error;
	int failed;

	if (argc != 2) {
		fprintf(stderr, "usage: slow_requests FILE\n");
		return 2;
	}
	failed = kutap_trace_open(argv[1], &trace, &error) ||
		 kutap_requests_visit(trace, &options, print_request, NULL, &error);
	if (failed)
		fprintf(stderr, "%s\n", error.message);
	kutap_trace_close(trace);
	return failed;
}
