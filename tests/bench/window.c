// SPDX-License-Identifier: MIT
/*
 * Usage: window FILE FROM_NS TO_NS seek|pass
 * Prints the number of CPU spans in a window, and a digest of them. "seek" selects the window;
 * "pass" reads the whole trace and clips the spans itself. scale.py compares the two.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <kutap/kutap.h>

struct digest {
	int64_t from_ns, to_ns;
	uint64_t spans, sum;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

/* A sum, so that the order of the CPUs does not matter. */
static int add_span(const struct kutap_span *span, void *context)
{
	struct digest *digest = context;
	int64_t start_ns = MAX(span->start_ns, digest->from_ns);
	int64_t end_ns = MIN(span->start_ns + span->dur_ns, digest->to_ns);
	uint64_t hash;

	if (start_ns >= end_ns || span->cpu == KUTAP_NO_CPU)
		return 0;
	hash = mix(mix(mix(mix(mix(0, start_ns), end_ns), span->cpu), span->kind),
		   span->thread->tid);
	for (const char *letter = span->name; *letter; letter++)
		hash = mix(hash, (unsigned char)*letter);
	digest->spans++;
	digest->sum += hash;
	return 0;
}

int main(int argc, char **argv)
{
	struct kutap_selection window = { .size = sizeof(window) };
	struct kutap_cursor_options options = { .size = sizeof(options) };
	struct kutap_cursor *cursor = NULL;
	struct kutap_trace *trace = NULL;
	struct digest digest = { 0 };
	struct kutap_error error;
	int err;

	if (argc != 5) {
		fputs("usage: window FILE FROM_NS TO_NS seek|pass\n", stderr);
		return 2;
	}
	window.from_ns = digest.from_ns = strtoll(argv[2], NULL, 10);
	window.to_ns = digest.to_ns = strtoll(argv[3], NULL, 10);
	if (strcmp(argv[4], "seek") == 0)
		options.selection = &window;
	err = kutap_trace_open(argv[1], &trace, &error);
	err = err ?: kutap_cursor_open(trace, &options, &cursor, &error);
	err = err ?: kutap_cursor_visit(cursor, NULL, add_span, &digest, &error);
	kutap_cursor_close(cursor);
	kutap_trace_close(trace);
	if (err) {
		fprintf(stderr, "%s\n", error.message);
		return 1;
	}
	printf("%" PRIu64 " %" PRIx64 "\n", digest.spans, digest.sum);
	return 0;
}
