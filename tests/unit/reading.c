/* SPDX-License-Identifier: MIT */
#include "reading.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "script.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static struct kutap_trace *open_written(int fd)
{
	struct kutap_trace *trace = NULL;
	struct kutap_error error;

	assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
	if (kutap_trace_open_fd(fd, &trace, &error))
		fail_msg("%s", error.message);
	close(fd);
	return trace;
}

struct kutap_trace *open_script(const char *script)
{
	int fd = memfd_create("script", 0);

	script_write(script, fd, false);
	return open_written(fd);
}

struct kutap_trace *open_workload(struct workload *workload)
{
	int fd = memfd_create("workload", 0);
	struct kutap_error error;

	if (workload_write(workload, fd, &error))
		fail_msg("%s", error.message);
	return open_written(fd);
}

static void *with_room(void *array, size_t count, size_t element_bytes)
{
	if ((count & (count - 1)) == 0)
		array = reallocarray(array, count ? 2 * count : 1, element_bytes);
	if (!array)
		abort();
	return array;
}

int keep_event(const struct kutap_event *event, void *context)
{
	struct reading *reading = context;

	reading->events = with_room(reading->events, reading->event_count, sizeof(*event));
	reading->events[reading->event_count] = *event;
	if (event->data)
		reading->events[reading->event_count].data = memcpy(
			with_room(NULL, 0, event->data_bytes + 1), event->data, event->data_bytes);
	reading->events[reading->event_count++].name = strdup(event->name);
	return 0;
}

int keep_span(const struct kutap_span *span, void *context)
{
	struct reading *reading = context;

	reading->spans = with_room(reading->spans, reading->span_count, sizeof(*span));
	reading->spans[reading->span_count++] = *span;
	return 0;
}

static int by_thread(const void *a, const void *b)
{
	const struct kutap_span *left = a, *right = b;

	if (left->thread->index != right->thread->index)
		return COMPARE(left->thread->index, right->thread->index);
	return COMPARE(left->start_ns, right->start_ns);
}

static int by_cpu(const void *a, const void *b)
{
	const struct kutap_span *left = a, *right = b;

	if (left->cpu != right->cpu)
		return COMPARE(left->cpu, right->cpu);
	return left->cpu == KUTAP_NO_CPU ? by_thread(a, b)
					 : COMPARE(left->start_ns, right->start_ns);
}

void sort_spans(struct reading *reading)
{
	if (reading->span_count)
		qsort(reading->spans, reading->span_count, sizeof(*reading->spans), by_cpu);
}

struct reading read_trace(struct kutap_trace *trace, const struct kutap_selection *selection,
			  uint64_t flags)
{
	const struct kutap_cursor_options options = {
		.size = sizeof(options),
		.selection = selection,
		.flags = flags,
	};
	struct reading reading = { 0 };
	struct kutap_cursor *cursor = NULL;
	struct kutap_error error;

	if (kutap_cursor_open(trace, &options, &cursor, &error) ||
	    kutap_cursor_visit(cursor, keep_event, keep_span, &reading, &error))
		fail_msg("%s", error.message);
	kutap_cursor_close(cursor);
	sort_spans(&reading);
	return reading;
}

void reading_free(struct reading *reading)
{
	for (size_t i = 0; i < reading->event_count; i++) {
		free((char *)reading->events[i].name);
		free((void *)reading->events[i].data);
	}
	free(reading->events);
	free(reading->spans);
}

struct kutap_totals count_trace(struct kutap_trace *trace, const struct kutap_selection *selection)
{
	struct kutap_totals totals = { .size = sizeof(totals) };

	assert_int_equal(kutap_trace_count(trace, selection, &totals, NULL), 0);
	return totals;
}

static void print_span(const char *label, const struct kutap_span *span)
{
	print_error("%s: CPU %d, %" PRId64 " + %" PRId64
		    " ns, %s '%s' of %s/%u, code %u, flags %#x, "
		    "arg %u, result %" PRId64 ", rpc %" PRIu64 ", ipc %u, llc %u\n",
		    label, (int)span->cpu, span->start_ns, span->dur_ns,
		    kutap_span_kind_name(span->kind), span->name, span->thread->name,
		    span->thread->tid, span->code, span->flags, span->arg, span->result,
		    span->rpc_id, span->ipc_milli, span->llc_misses);
}

void assert_tiled(const struct kutap_trace *trace, const struct reading *reading, int64_t from_ns,
		  int64_t to_ns)
{
	const struct kutap_info *info = kutap_trace_info(trace);
	size_t next = 0;

	for (uint32_t i = 0; i < info->cpu_count; i++) {
		int64_t reached_ns = from_ns;

		for (; next < reading->span_count; next++) {
			const struct kutap_span *span = &reading->spans[next];

			if (span->cpu != info->cpus[i])
				break;
			if (span->start_ns != reached_ns || span->dur_ns <= 0) {
				print_span("misplaced", span);
				fail_msg("the span before it ends at %" PRId64, reached_ns);
			}
			reached_ns += span->dur_ns;
		}
		assert_int_equal(reached_ns, to_ns);
	}
	for (; next < reading->span_count; next++)
		assert_int_equal(reading->spans[next].kind, KUTAP_SPAN_WAIT);
}

void assert_threads_never_overlap(const struct reading *reading)
{
	struct reading copy = { 0 };

	for (size_t i = 0; i < reading->span_count; i++)
		if (reading->spans[i].thread->tid)
			keep_span(&reading->spans[i], &copy);
	if (copy.span_count)
		qsort(copy.spans, copy.span_count, sizeof(*copy.spans), by_thread);
	for (size_t i = 1; i < copy.span_count; i++) {
		const struct kutap_span *before = &copy.spans[i - 1], *span = &copy.spans[i];

		if (span->dur_ns > 0 && (before->thread->index != span->thread->index ||
					 before->start_ns + before->dur_ns <= span->start_ns))
			continue;
		print_span("first", before);
		print_span("second", span);
		fail_msg("a thread's spans overlap");
	}
	reading_free(&copy);
}

static bool same_thread(const struct kutap_thread *a, const struct kutap_thread *b)
{
	return a == b || (a && b && a->index == b->index && strcmp(a->name, b->name) == 0);
}

void assert_same_span(const struct kutap_span *got, const struct kutap_span *wanted)
{
#define SAME(member) (got->member == wanted->member)
	if (SAME(start_ns) && SAME(dur_ns) && SAME(name) && SAME(result) && SAME(rpc_id) &&
	    SAME(kind) && SAME(cpu) && SAME(code) && SAME(flags) && SAME(arg) && SAME(ipc_milli) &&
	    SAME(llc_misses) && SAME(waker_cpu) && SAME(waker_name) && SAME(call_name) &&
	    same_thread(got->thread, wanted->thread) && same_thread(got->waker, wanted->waker))
		return;
	print_span("got", got);
	print_span("wanted", wanted);
	fail_msg("the spans differ");
}

static void describe_span(FILE *out, const struct kutap_span *span)
{
	fprintf(out, "%s%g-%g ", ftell(out) ? ", " : "", (double)span->start_ns / 1000,
		(double)(span->start_ns + span->dur_ns) / 1000);
	if (span->kind == KUTAP_SPAN_WAIT) {
		fputs(span->name, out);
		if (span->call_name)
			fprintf(out, " in %s", span->call_name);
		if (span->waker || span->waker_name)
			fprintf(out, " by %s", span->waker ? span->waker->name : span->waker_name);
		return;
	}
	fputs(kutap_span_kind_name(span->kind), out);
	if (span->kind < KUTAP_SPAN_IDLE)
		fprintf(out, " %s", span->name);
	if (span->kind == KUTAP_SPAN_SYSCALL && span->flags & KUTAP_FLAG_HAS_ARG)
		fprintf(out, "(%u)", span->arg);
	if ((span->kind == KUTAP_SPAN_SYSCALL && span->flags & KUTAP_FLAG_HAS_RESULT) ||
	    (span->kind == KUTAP_SPAN_LOST && span->result))
		fprintf(out, "=%" PRId64, span->result);
	if (span->flags & KUTAP_FLAG_ESTIMATED)
		fputc('~', out);
}

static void assert_described(const struct reading *reading, uint32_t cpu, uint32_t tid,
			     const char *wanted)
{
	char text[2048] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");

	for (size_t i = 0; i < reading->span_count; i++) {
		const struct kutap_span *span = &reading->spans[i];

		if (span->cpu == cpu && (cpu != KUTAP_NO_CPU || span->thread->tid == tid))
			describe_span(out, span);
	}
	fclose(out);
	assert_string_equal(text, wanted);
}

void assert_cpu_spans(const struct reading *reading, uint32_t cpu, const char *wanted)
{
	assert_described(reading, cpu, 0, wanted);
}

void assert_waits(const struct reading *reading, uint32_t tid, const char *wanted)
{
	assert_described(reading, KUTAP_NO_CPU, tid, wanted);
}
