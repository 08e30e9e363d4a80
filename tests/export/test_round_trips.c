/* SPDX-License-Identifier: MIT */
/* Random machines, trimmed or exported and then read again. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "copies.h"
#include "format/events.h"

#define SEEDS 6
#define WINDOWS 4
#define MAX_KUTRACE_NS INT64_C(900000000000)

static struct kutap_trace *open_machine(uint64_t seed, bool wild)
{
	print_message("# seed %" PRIu64 "\n", seed);
	return open_workload(&(struct workload){
		.seed = seed, .events = 25000, .cpus = 1 + seed % 3, .threads = 12, .wild = wild });
}

static int compare_spans(const void *left, const void *right)
{
	const struct kutap_span *a = left, *b = right;

	if (a->cpu != b->cpu)
		return a->cpu < b->cpu ? -1 : 1;
	if (a->start_ns != b->start_ns)
		return a->start_ns < b->start_ns ? -1 : 1;
	if (a->thread->tid != b->thread->tid)
		return a->thread->tid < b->thread->tid ? -1 : 1;
	return a->thread->start_monotonic_ns < b->thread->start_monotonic_ns ? -1 : 1;
}

/* In an order that does not depend on the threads' indexes, which differ between copies. */
static struct reading read_sorted(struct kutap_trace *trace, const struct kutap_selection *window)
{
	struct reading reading = read_trace(trace, window, KUTAP_CURSOR_WHOLE_TRACE);

	qsort(reading.spans, reading.span_count, sizeof(*reading.spans), compare_spans);
	return reading;
}

/* From one event to another, or just past them, since that is where mistakes would be. */
static struct kutap_selection random_window(const struct reading *whole, uint64_t *random)
{
	size_t first = next_random(random) % (whole->event_count - 1000);
	size_t last = first + 500 + next_random(random) % (whole->event_count - first - 500);

	return (struct kutap_selection){
		.size = sizeof(struct kutap_selection),
		.from_ns = whole->events[first].time_ns + next_random(random) % 2,
		.to_ns = whole->events[last].time_ns + next_random(random) % 2,
	};
}

/* Two traces have different pointers for one name. */
static void adopt_name(const char **name, const char *wanted)
{
	if (*name && wanted && strcmp(*name, wanted) == 0)
		*name = wanted;
}

static void adopt_thread(const struct kutap_thread **thread, const struct kutap_thread *wanted)
{
	const struct kutap_thread *got = *thread;

	if (got && wanted && got->tid == wanted->tid && got->pid == wanted->pid &&
	    got->start_monotonic_ns == wanted->start_monotonic_ns && got->flags == wanted->flags &&
	    got->cgroup_id == wanted->cgroup_id && strcmp(got->name, wanted->name) == 0)
		*thread = wanted;
}

static void assert_same_spans(const struct reading *got, const struct reading *wanted,
			      int64_t shift_ns)
{
	for (size_t i = 0; i < MIN(got->span_count, wanted->span_count); i++) {
		const struct kutap_span *original = &wanted->spans[i];
		struct kutap_span span = got->spans[i];

		/* A wait that begins before its trace is an estimate, even if the original's is not. */
		if (span.kind == KUTAP_SPAN_WAIT && !span.start_ns && shift_ns &&
		    !(original->flags & KUTAP_FLAG_ESTIMATED))
			span.flags &= ~KUTAP_FLAG_ESTIMATED;
		span.start_ns += shift_ns;
		adopt_name(&span.name, original->name);
		adopt_name(&span.waker_name, original->waker_name);
		adopt_name(&span.call_name, original->call_name);
		adopt_thread(&span.thread, original->thread);
		adopt_thread(&span.waker, original->waker);
		assert_same_span(&span, original);
	}
	assert_int_equal(got->span_count, wanted->span_count);
}

static void assert_trim_keeps_spans(struct kutap_trace *trace, const struct kutap_selection *window)
{
	struct kutap_trace *copy = open_copy(trimmed(trace, window, 0));
	struct reading wanted = read_sorted(trace, window), got = read_sorted(copy, NULL);

	assert_true(kutap_trace_info(copy)->complete);
	assert_same_spans(&got, &wanted, window ? window->from_ns : 0);
	assert_int_equal(count_trace(copy, NULL).events, count_trace(trace, window).events);
	reading_free(&got);
	reading_free(&wanted);
	kutap_trace_close(copy);
}

static void a_trimmed_trace_has_the_spans_of_its_window(void **state)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		struct kutap_trace *trace = open_machine(seed, seed > 1);
		struct reading whole = read_trace(trace, NULL, 0);
		uint64_t random = seed;

		assert_trim_keeps_spans(trace, NULL);
		for (int i = 0; i < WINDOWS; i++) {
			struct kutap_selection window = random_window(&whole, &random);

			assert_trim_keeps_spans(trace, &window);
		}
		reading_free(&whole);
		kutap_trace_close(trace);
	}
}

static void redacting_moves_no_span(void **state)
{
	struct kutap_trace *trace = open_machine(2, true);
	struct kutap_trace *copy = open_copy(trimmed(trace, NULL, KUTAP_TRIM_REDACT));
	struct reading wanted = read_sorted(trace, NULL), got = read_sorted(copy, NULL);

	assert_int_equal(got.span_count, wanted.span_count);
	for (size_t i = 0; i < got.span_count; i++) {
		assert_int_equal(got.spans[i].start_ns, wanted.spans[i].start_ns);
		assert_int_equal(got.spans[i].kind, wanted.spans[i].kind);
		assert_int_equal(got.spans[i].thread->tid, wanted.spans[i].thread->tid);
		assert_int_equal(got.spans[i].arg, 0);
	}
	reading_free(&got);
	reading_free(&wanted);
	kutap_trace_close(copy);
	kutap_trace_close(trace);
}

static bool same_activity(const struct kutap_span *a, const struct kutap_span *b, bool by_json)
{
	if (by_json && (a->kind == KUTAP_SPAN_LOST || a->kind == KUTAP_SPAN_KERNEL))
		return b->kind ==
		       (a->kind == KUTAP_SPAN_LOST ? KUTAP_SPAN_UNRECORDED : KUTAP_SPAN_USER);
	if (a->kind != b->kind || (!by_json && a->thread->tid != b->thread->tid))
		return false;
	return (a->kind != KUTAP_SPAN_SYSCALL && a->kind != KUTAP_SPAN_SOFTIRQ) ||
	       strcmp(a->name, b->name) == 0 || strcmp(b->name, "syscall_other") == 0;
}

/* Whatever a CPU did in the middle of a span, it does at that time in the copy. */
static void assert_same_activity(const struct reading *got, const struct reading *wanted,
				 int64_t shift_ns, int64_t slack_ns, bool by_json)
{
	const struct kutap_span *found = got->spans, *last = got->spans + got->span_count - 1;
	size_t compared = 0;

	for (size_t i = 0; i < wanted->span_count; i++) {
		const struct kutap_span *span = &wanted->spans[i];
		int64_t middle_ns = span->start_ns + span->dur_ns / 2 - shift_ns;

		if (span->kind == KUTAP_SPAN_WAIT || span->dur_ns < 2 * slack_ns ||
		    span->flags & KUTAP_FLAG_ESTIMATED)
			continue;
		while (found < last &&
		       (found->cpu < span->cpu ||
			(found->cpu == span->cpu && found->start_ns + found->dur_ns <= middle_ns)))
			found++;
		if (found->cpu != span->cpu || !same_activity(span, found, by_json))
			fail_msg("CPU %u at %" PRId64 ": %s %s of %u became %s %s of %u", span->cpu,
				 middle_ns, kutap_span_kind_name(span->kind), span->name,
				 span->thread->tid, kutap_span_kind_name(found->kind), found->name,
				 found->thread->tid);
		compared++;
	}
	assert_true(compared > 10);
}

static size_t count_type(const struct reading *reading, uint32_t type)
{
	size_t count = 0;

	for (size_t i = 0; i < reading->event_count; i++)
		count += reading->events[i].type == type;
	return count;
}

static void assert_kutrace_keeps(struct kutap_trace *trace, struct kutap_selection window)
{
	struct kutap_trace *copy;
	struct reading wanted, got;

	window.to_ns = MIN(window.to_ns, window.from_ns + MAX_KUTRACE_NS);
	copy = open_copy(exported(trace, &window, KUTAP_EXPORT_KUTRACE));
	wanted = read_trace(trace, &window, 0);
	got = read_trace(copy, NULL, 0);
	assert_same_activity(&got, &wanted, window.from_ns, 8, false);
	for (uint32_t type = 0; kutap_event_type_name(type); type++) {
		size_t got_count = count_type(&got, type);
		size_t count = KUTAP_BIT(type) & KT_RESOURCE_EVENTS ? 0 : count_type(&wanted, type);

		/* A window may add the RPCs that it begins in. */
		if (got_count != count && type != KUTAP_EVENT_RENAME && type != KUTAP_EVENT_LOST &&
		    !(type == KUTAP_EVENT_RPC && window.from_ns && got_count > count))
			fail_msg("%zu events of type %s became %zu", count,
				 kutap_event_type_name(type), got_count);
	}
	reading_free(&got);
	reading_free(&wanted);

	assert_trim_keeps_spans(copy, NULL);
	kutap_trace_close(copy);
}

static void a_kutrace_export_reads_back(void **state)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		struct kutap_trace *trace = open_machine(seed, seed > 1);
		struct reading whole = read_trace(trace, NULL, 0);
		struct kutap_selection all = { sizeof(all), 0,
					       kutap_trace_info(trace)->duration_ns };
		uint64_t random = seed;

		assert_kutrace_keeps(trace, all);
		assert_kutrace_keeps(trace, random_window(&whole, &random));
		reading_free(&whole);
		kutap_trace_close(trace);
	}
}

static void a_json_export_reads_back(void **state)
{
	for (uint64_t seed = 1; seed <= SEEDS / 2; seed++) {
		struct kutap_trace *trace = open_machine(seed, seed > 1);
		struct kutap_selection start = { sizeof(start), 0, MAX_KUTRACE_NS };
		struct kutap_trace *copy =
			open_copy(exported(trace, &start, KUTAP_EXPORT_KUTRACE_JSON));
		struct reading wanted = read_trace(trace, &start, 0),
			       got = read_trace(copy, NULL, 0);

		assert_same_activity(&got, &wanted,
				     kutap_trace_info(copy)->start_unix_ns -
					     kutap_trace_info(trace)->start_unix_ns,
				     150, true);
		reading_free(&got);
		reading_free(&wanted);
		kutap_trace_close(copy);
		kutap_trace_close(trace);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_trimmed_trace_has_the_spans_of_its_window),
		cmocka_unit_test(redacting_moves_no_span),
		cmocka_unit_test(a_kutrace_export_reads_back),
		cmocka_unit_test(a_json_export_reads_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
