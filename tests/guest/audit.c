// SPDX-License-Identifier: MIT
/* Reads every span and event of each trace, and prints a JSON line about how sound it is. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <kutap/cursor.h>

#define MAX_CPUS 64
#define MAX_LOADERS 8

/* A thread of `stalls load`, whose marks count up. */
struct loader {
	uint32_t tid;
	int64_t round;
};

struct audit {
	int64_t end_ns[MAX_CPUS];
	int64_t covered_from_ns; /* on every CPU */
	int64_t lost_ns;
	uint64_t events;
	uint64_t seams; /* gaps and overlaps */
	uint64_t nameless;
	uint64_t holes; /* unrecorded time after recorded time */
	uint64_t skipped_rounds;
	struct loader loaders[MAX_LOADERS];
};

static int is_nameless(const struct kutap_thread *thread)
{
	return thread && thread->tid && (!*thread->name || !*thread->process_name);
}

static int see_span(const struct kutap_span *span, void *context)
{
	struct audit *audit = context;

	audit->nameless += is_nameless(span->thread);
	if (span->cpu >= MAX_CPUS)
		return 0;
	audit->seams += span->start_ns != audit->end_ns[span->cpu];
	audit->end_ns[span->cpu] = span->start_ns + span->dur_ns;
	if (span->kind == KUTAP_SPAN_LOST)
		audit->lost_ns += span->dur_ns;
	if (span->kind == KUTAP_SPAN_UNRECORDED) {
		audit->holes += span->start_ns > 0;
		audit->covered_from_ns = audit->end_ns[span->cpu];
	}
	return 0;
}

static int see_event(const struct kutap_event *event, void *context)
{
	struct audit *audit = context;
	struct loader *loader = audit->loaders;

	audit->events++;
	audit->nameless += is_nameless(event->thread) + is_nameless(event->other);
	if (event->type != KUTAP_EVENT_MARK || strcmp(event->name, "round") != 0)
		return 0;
	while (loader < audit->loaders + MAX_LOADERS - 1 && loader->tid &&
	       loader->tid != event->thread->tid)
		loader++;
	audit->skipped_rounds += loader->tid && event->value != loader->round + 1;
	*loader = (struct loader){ event->thread->tid, event->value };
	return 0;
}

static void print(const struct kutap_trace *trace, struct audit *audit)
{
	const struct kutap_info *info = kutap_trace_info(trace);

	for (uint32_t i = 0; i < info->cpu_count; i++)
		audit->seams += audit->end_ns[info->cpus[i] % MAX_CPUS] != info->duration_ns;
	printf("{\"sound\":%s,\"cpus\":%u,\"events\":%" PRIu64 ",\"seams\":%" PRIu64
	       ",\"nameless\":%" PRIu64 ",\"holes\":%" PRIu64 ",\"skipped_rounds\":%" PRIu64
	       ",\"lost_ns\":%" PRId64 ",\"covered_from_unix_ns\":%" PRId64
	       ",\"end_unix_ns\":%" PRId64 "}\n",
	       info->complete && !kutap_trace_problem(trace, 0) ? "true" : "false", info->cpu_count,
	       audit->events, audit->seams, audit->nameless, audit->holes, audit->skipped_rounds,
	       audit->lost_ns, kutap_trace_unix_ns(trace, audit->covered_from_ns),
	       kutap_trace_unix_ns(trace, info->duration_ns));
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		struct audit audit = { 0 };
		struct kutap_cursor *cursor;
		struct kutap_trace *trace;
		struct kutap_error error;

		if (kutap_trace_open(argv[i], &trace, &error) ||
		    kutap_cursor_open(trace, NULL, &cursor, &error) ||
		    kutap_cursor_visit(cursor, see_event, see_span, &audit, &error)) {
			fprintf(stderr, "%s: %s\n", argv[i], error.message);
			return 1;
		}
		print(trace, &audit);
		kutap_cursor_close(cursor);
		kutap_trace_close(trace);
	}
	return 0;
}
