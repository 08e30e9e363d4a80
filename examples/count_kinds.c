// SPDX-License-Identifier: MIT
/*
 * Prints how a trace's CPU time divides between user code, system calls, idle and so on.
 *
 *	cc count_kinds.c $(pkg-config --cflags --libs kutap) -o count_kinds
 */
#include <inttypes.h>
#include <stdio.h>

#include <kutap/kutap.h>

static int add_span(const struct kutap_span *span, void *context)
{
	int64_t *total_ns = (int64_t *)context;

	if (span->kind < KUTAP_SPAN_WAIT)
		total_ns[span->kind] += span->dur_ns;
	return 0;
}

int main(int argc, char **argv)
{
	int64_t total_ns[KUTAP_SPAN_WAIT] = { 0 };
	struct kutap_trace *trace = NULL;
	struct kutap_cursor *cursor = NULL;
	struct kutap_error error;
	int failed;

	if (argc != 2) {
		fprintf(stderr, "usage: count_kinds FILE\n");
		return 2;
	}
	failed = kutap_trace_open(argv[1], &trace, &error) ||
		 kutap_cursor_open(trace, NULL, &cursor, &error) ||
		 kutap_cursor_visit(cursor, NULL, add_span, total_ns, &error);
	if (failed)
		fprintf(stderr, "%s\n", error.message);
	for (uint32_t kind = 0; !failed && kind < KUTAP_SPAN_WAIT; kind++)
		printf("%-12s %" PRId64 " ns\n", kutap_span_kind_name(kind), total_ns[kind]);
	kutap_cursor_close(cursor);
	kutap_trace_close(trace);
	return failed;
}
