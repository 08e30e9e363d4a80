/* SPDX-License-Identifier: MIT */
/* What must hold for any trace, tried on seeded random ones. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "format/events.h"
#include "reading.h"

#define WINDOWS 12
#define RT_SIGRETURN 15

static const struct workload workloads[] = {
	{ .seed = 1, .events = 60000, .cpus = 2, .threads = 16 },
	/* Long enough for watermarks, and for blocks that go on in another chunk. */
	{ .seed = 2, .events = 200000, .cpus = 2, .threads = 5, .wild = true },
	{ .seed = 3, .events = 60000, .cpus = 4, .threads = 40, .wild = true, .compress = true },
	{ .seed = 4,
	  .events = 60000,
	  .cpus = 3,
	  .cpu_stride = 1500,
	  .threads = 3000,
	  .wild = true },
	{ .seed = 5, .events = 40000, .cpus = 512, .threads = 1000, .compress = true },
	{ .seed = 6, .events = 20000, .cpus = 64, .cpu_stride = 3, .threads = 200, .wild = true },
	{ .seed = 7, .events = 30, .cpus = 8, .threads = 4, .wild = true },
};

/* KUTAP_SEED moves the search to other traces. */
static struct workload workload_at(size_t index)
{
	struct workload workload = workloads[index];
	const char *seed = getenv("KUTAP_SEED");

	workload.seed += seed ? strtoull(seed, NULL, 0) * ARRAY_SIZE(workloads) : 0;
	print_message("# seed %" PRIu64 "\n", workload.seed);
	return workload;
}

static int print_thread(char *text, size_t bytes, const struct kutap_thread *thread)
{
	if (!thread || !thread->tid)
		return snprintf(text, bytes, thread ? " idle" : " none");
	return snprintf(text, bytes, " %s/%u of %s/%u start %" PRIu64 " cgroup %" PRIu64 " %d %#x",
			thread->name, thread->tid, thread->process_name, thread->pid,
			thread->start_monotonic_ns, thread->cgroup_id, thread->priority,
			thread->flags);
}

/* Keeps an event with a name that spells out all that must survive the file. */
static int keep_as_text(const struct kutap_event *event, void *context)
{
	bool is_irq = event->type == KUTAP_EVENT_IRQ_ENTER || event->type == KUTAP_EVENT_IRQ_EXIT;
	bool named = (event->type >= KUTAP_EVENT_MARK && event->type <= KUTAP_EVENT_QUEUE) ||
		     event->type == KUTAP_EVENT_KERNEL_LOCK ||
		     KUTAP_BIT(event->type) & KT_RESOURCE_EVENTS ||
		     (is_irq && !(event->flags & KUTAP_FLAG_VECTOR));
	uint32_t implied =
		event->type == KUTAP_EVENT_FAULT_EXIT ? KUTAP_FLAG_USER | KUTAP_FLAG_WRITE : 0;
	struct kutap_event kept = *event;
	char text[1024];
	int used;

	if (event->type >= KT_EVENT_STATE)
		return 0;
	used = snprintf(text, sizeof(text),
			"CPU %u at %" PRId64 " %s '%s' code %u value %" PRId64 " detail %#" PRIx64
			" flags %#x",
			event->cpu, event->time_ns, kutap_event_type_name(event->type),
			named ? event->name : "", event->code, event->value,
			event->type == KUTAP_EVENT_SWITCH ? 0 : event->detail,
			event->flags & ~implied);
	used += print_thread(text + used, sizeof(text) - used, event->thread);
	used += print_thread(text + used, sizeof(text) - used, event->other);
	for (uint32_t i = 0; i < event->data_bytes; i++)
		used += snprintf(text + used, sizeof(text) - used, "%02x",
				 ((const uint8_t *)event->data)[i]);
	kept.name = text;
	kept.detail = ((struct reading *)context)->event_count;
	return keep_event(&kept, context);
}

/* What the kernel gives as the result of rt_sigreturn is a restored register. */
static int keep_as_expected(const struct kutap_event *event, void *context)
{
	struct kutap_event expected = *event;

	if (event->type == KUTAP_EVENT_SYSCALL_EXIT && event->code == RT_SIGRETURN &&
	    !(event->flags & KUTAP_FLAG_COMPAT)) {
		expected.value = MAX(event->value, 0);
		expected.flags |= KUTAP_FLAG_NO_RESULT;
	}
	return keep_as_text(&expected, context);
}

static int by_cpu_then_arrival(const void *a, const void *b)
{
	const struct kutap_event *left = a, *right = b;

	if (left->cpu != right->cpu)
		return left->cpu < right->cpu ? -1 : 1;
	return left->detail < right->detail ? -1 : 1;
}

static void assert_events_survive(struct workload workload)
{
	struct reading written = { 0 }, read = { 0 };
	struct kutap_cursor *cursor;
	struct kutap_trace *trace;

	workload.watch = keep_as_expected;
	workload.context = &written;
	trace = open_workload(&workload);
	assert_int_equal(kutap_cursor_open(trace, NULL, &cursor, NULL), 0);
	assert_int_equal(kutap_cursor_visit(cursor, keep_as_text, NULL, &read, NULL), 0);
	kutap_cursor_close(cursor);
	assert_null(kutap_trace_problem(trace, 0));
	assert_true(kutap_trace_info(trace)->complete);

	for (size_t i = 1; i < read.event_count; i++)
		assert_true(read.events[i - 1].time_ns <= read.events[i].time_ns);
	qsort(written.events, written.event_count, sizeof(*written.events), by_cpu_then_arrival);
	qsort(read.events, read.event_count, sizeof(*read.events), by_cpu_then_arrival);
	for (size_t i = 0; i < MIN(read.event_count, written.event_count); i++)
		assert_string_equal(read.events[i].name, written.events[i].name);
	assert_int_equal(read.event_count, written.event_count);
	reading_free(&written);
	reading_free(&read);
	kutap_trace_close(trace);
}

static void events_come_back_the_same_raw_and_compressed(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(workloads); i++) {
		struct workload workload = workload_at(i);

		assert_events_survive(workload);
		workload.compress = !workload.compress;
		assert_events_survive(workload);
	}
}

typedef void property_fn(struct kutap_trace *trace, const struct reading *whole,
			 const struct workload *workload);

static void check_each_workload(property_fn *property)
{
	for (size_t i = 0; i < ARRAY_SIZE(workloads); i++) {
		struct workload workload = workload_at(i);
		struct kutap_trace *trace = open_workload(&workload);
		struct reading whole = read_trace(trace, NULL, 0);

		property(trace, &whole, &workload);
		reading_free(&whole);
		kutap_trace_close(trace);
	}
}

#define PROPERTY(name)                                                                   \
	static property_fn check_##name;                                                 \
	static void name(void **state)                                                   \
	{                                                                                \
		check_each_workload(check_##name);                                       \
	}                                                                                \
	static void check_##name(struct kutap_trace *trace, const struct reading *whole, \
				 const struct workload *workload)

PROPERTY(spans_tile_each_cpu)
{
	const struct kutap_info *info = kutap_trace_info(trace);

	assert_int_equal(info->cpu_count, workload->cpus);
	for (uint32_t i = 0; i < info->cpu_count; i++)
		assert_int_equal(info->cpus[i], i * MAX(workload->cpu_stride, 1));
	assert_tiled(trace, whole, 0, info->duration_ns);
}

PROPERTY(spans_and_waits_of_a_thread_never_overlap)
{
	assert_threads_never_overlap(whole);
}

PROPERTY(totals_agree_with_the_spans_and_with_the_machine)
{
	struct kutap_totals totals = count_trace(trace, NULL);
	int64_t kind_ns[KUTAP_SPAN_WAIT + 1] = { 0 };
	uint64_t events = 0, lost_events = 0, lost_in_spans = 0;

	for (size_t i = 0; i < whole->event_count; i++) {
		if (whole->events[i].type == KUTAP_EVENT_LOST)
			lost_events += whole->events[i].value;
		else
			events++;
	}
	for (size_t i = 0; i < whole->span_count; i++) {
		kind_ns[whole->spans[i].kind] += whole->spans[i].dur_ns;
		if (whole->spans[i].kind == KUTAP_SPAN_LOST)
			lost_in_spans += whole->spans[i].result;
	}
	assert_int_equal(totals.events, events);
	assert_int_equal(totals.lost_events, lost_events);
	/* A loss that took no time has no span. */
	assert_true(lost_in_spans <= lost_events);
	assert_int_equal(totals.lost_ns, kind_ns[KUTAP_SPAN_LOST]);
	assert_int_equal(totals.unrecorded_ns, kind_ns[KUTAP_SPAN_UNRECORDED]);
	assert_int_equal(totals.clock_skew_ns, 0);
	for (int kind = 0; kind < KUTAP_SPAN_WAIT && !workload->wild; kind++)
		assert_int_equal(kind_ns[kind], workload->kind_ns[kind]);
}

static void assert_window(struct kutap_trace *trace, const struct reading *whole,
			  const struct kutap_selection *window, uint64_t flags)
{
	struct reading part = read_trace(trace, window, flags);
	bool exact = flags & KUTAP_CURSOR_WHOLE_TRACE;
	size_t next = 0, events = 0;

	assert_tiled(trace, &part, window->from_ns, window->to_ns);
	for (size_t i = 0; i < whole->span_count; i++) {
		struct kutap_span span = whole->spans[i];
		int64_t end_ns = MIN(span.start_ns + span.dur_ns, window->to_ns);

		span.start_ns = MAX(span.start_ns, window->from_ns);
		span.dur_ns = end_ns - span.start_ns;
		if (span.dur_ns <= 0 || (span.kind == KUTAP_SPAN_WAIT && !exact))
			continue;
		assert_true(next < part.span_count);
		if (!exact)
			span.rpc_id = part.spans[next].rpc_id;
		assert_same_span(&part.spans[next++], &span);
	}
	if (exact)
		assert_int_equal(next, part.span_count);
	for (size_t i = 0; i < whole->event_count; i++)
		events += whole->events[i].time_ns >= window->from_ns &&
			  whole->events[i].time_ns < window->to_ns;
	assert_int_equal(part.event_count, events);
	assert_threads_never_overlap(&part);
	reading_free(&part);
}

/* At an event or just beside it, where the edge cases are. */
static int64_t any_time(const struct reading *whole, size_t index, uint64_t *random)
{
	int64_t time_ns = whole->events[MIN(index, whole->event_count - 1)].time_ns;

	time_ns += (int64_t)(next_random(random) % 3) - 1;
	return MAX(time_ns, 0);
}

PROPERTY(a_window_equals_the_whole_clipped)
{
	uint64_t random = workload->seed;

	for (int i = 0; i < WINDOWS; i++) {
		struct kutap_selection window = { .size = sizeof(window) };
		size_t first = next_random(&random) % whole->event_count;
		size_t length = next_random(&random) % (i % 3 ? 50 : 20000);
		int64_t to_ns = any_time(whole, first + length, &random);

		window.from_ns = any_time(whole, first, &random);
		window.to_ns = MAX(to_ns, window.from_ns + 1);
		assert_window(trace, whole, &window, i % 4 ? 0 : KUTAP_CURSOR_WHOLE_TRACE);
	}
}

PROPERTY(any_order_gives_the_same_cpu_spans)
{
	struct reading fast = read_trace(trace, NULL, KUTAP_CURSOR_ANY_ORDER);

	assert_int_equal(fast.event_count, whole->event_count);
	assert_tiled(trace, &fast, 0, kutap_trace_info(trace)->duration_ns);
	for (size_t i = 0; i < fast.span_count; i++) {
		struct kutap_span span = whole->spans[i];

		span.rpc_id = 0;
		assert_same_span(&fast.spans[i], &span);
	}
	reading_free(&fast);
}

PROPERTY(selecting_a_process_equals_filtering_the_whole)
{
	uint32_t pid = kutap_trace_thread(trace, 1) ? kutap_trace_thread(trace, 1)->pid : 1;
	struct kutap_selection selection = { .size = sizeof(selection),
					     .pids = &pid,
					     .pid_count = 1 };
	struct reading part = read_trace(trace, &selection, 0);
	size_t next = 0, events = 0;

	for (size_t i = 0; i < whole->span_count; i++) {
		if (whole->spans[i].thread->pid != pid)
			continue;
		assert_true(next < part.span_count);
		assert_same_span(&part.spans[next++], &whole->spans[i]);
	}
	assert_int_equal(next, part.span_count);
	for (size_t i = 0; i < whole->event_count; i++) {
		const struct kutap_event *event = &whole->events[i];

		/* A loss may have been any thread's. */
		events += event->type == KUTAP_EVENT_LOST || event->thread->pid == pid ||
			  (event->other && event->other->pid == pid);
	}
	assert_int_equal(part.event_count, events);
	reading_free(&part);
}

PROPERTY(batches_equal_a_visit)
{
	struct kutap_cursor *event_cursor, *span_cursor;
	struct reading batched = { 0 };
	struct kutap_event events[61];
	struct kutap_span spans[7];
	size_t seen = 0;
	int count;

	assert_int_equal(kutap_cursor_open(trace, NULL, &event_cursor, NULL), 0);
	assert_int_equal(kutap_cursor_open(trace, NULL, &span_cursor, NULL), 0);
	while ((count = kutap_cursor_read_events(event_cursor, events, ARRAY_SIZE(events),
						 sizeof(events[0]), NULL)) > 0) {
		for (int i = 0; i < count; i++, seen++) {
			assert_true(seen < whole->event_count);
			assert_int_equal(events[i].time_ns, whole->events[seen].time_ns);
			assert_int_equal(events[i].value, whole->events[seen].value);
			assert_string_equal(events[i].name, whole->events[seen].name);
			assert_int_equal(events[i].data_bytes, whole->events[seen].data_bytes);
			assert_memory_equal(events[i].data, whole->events[seen].data,
					    events[i].data_bytes);
		}
	}
	assert_int_equal(count, 0);
	assert_int_equal(seen, whole->event_count);

	while ((count = kutap_cursor_read_spans(span_cursor, spans, ARRAY_SIZE(spans),
						sizeof(spans[0]), NULL)) > 0)
		for (int i = 0; i < count; i++)
			keep_span(&spans[i], &batched);
	assert_int_equal(count, 0);
	assert_int_equal(batched.span_count, whole->span_count);
	sort_spans(&batched);
	for (size_t i = 0; i < batched.span_count; i++)
		assert_same_span(&batched.spans[i], &whole->spans[i]);
	reading_free(&batched);
	kutap_cursor_close(event_cursor);
	kutap_cursor_close(span_cursor);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(events_come_back_the_same_raw_and_compressed),
		cmocka_unit_test(spans_tile_each_cpu),
		cmocka_unit_test(spans_and_waits_of_a_thread_never_overlap),
		cmocka_unit_test(totals_agree_with_the_spans_and_with_the_machine),
		cmocka_unit_test(a_window_equals_the_whole_clipped),
		cmocka_unit_test(any_order_gives_the_same_cpu_spans),
		cmocka_unit_test(selecting_a_process_equals_filtering_the_whole),
		cmocka_unit_test(batches_equal_a_visit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
