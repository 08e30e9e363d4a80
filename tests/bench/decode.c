/* SPDX-License-Identifier: MIT */
/*
 * Usage: decode FILE [any-order]
 * Opens a trace and reads all its spans. Prints their number, the CPU time in seconds, and the
 * peak resident memory in KiB. decode.py runs it.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <kutap/kutap.h>

#define BATCH 256

/* Not getrusage(), whose peak includes that of the program that started this one. */
static long peak_kib(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];
	long kib = -1;

	while (status && fgets(line, sizeof(line), status))
		if (strncmp(line, "VmHWM:", 6) == 0)
			kib = strtol(line + 6, NULL, 10);
	if (status)
		fclose(status);
	return kib;
}

int main(int argc, char **argv)
{
	const struct kutap_cursor_options options = {
		.size = sizeof(options),
		.flags = argc > 2 ? KUTAP_CURSOR_ANY_ORDER : 0,
	};
	struct kutap_error error = { .message = "usage: decode FILE [any-order]" };
	static struct kutap_span spans[BATCH];
	struct kutap_cursor *cursor = NULL;
	struct kutap_trace *trace = NULL;
	uint64_t total = 0;
	int count = -1;

	if (argc > 1 && !kutap_trace_open(argv[1], &trace, &error) &&
	    !kutap_cursor_open(trace, &options, &cursor, &error)) {
		while ((count = kutap_cursor_read_spans(cursor, spans, BATCH, sizeof(spans[0]),
							&error)) > 0)
			total += count;
		kutap_cursor_close(cursor);
	}
	kutap_trace_close(trace);
	if (count < 0) {
		fprintf(stderr, "%s\n", error.message);
		return 1;
	}
	printf("%" PRIu64 " %f %ld\n", total, (double)clock() / CLOCKS_PER_SEC, peak_kib());
	return 0;
}
