// SPDX-License-Identifier: MIT
/*
 * Counters and tracepoints. They are slipped into the reading of a small trace by wrapping
 * kutap_cursor_visit(), so that the test does not depend on any tracepoint's format.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <kutap/render.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "script.h"

#define GIB (INT64_C(1) << 30)
#define BYTES(time_us, track, bytes)                                                     \
	{                                                                                \
		.time_ns = (time_us)*1000, .type = KUTAP_EVENT_COUNTER, .name = (track), \
		.value = (bytes), .detail = 1                                            \
	}

static const struct kutap_event extra_events[] = {
	BYTES(0, "GPU 0 memory", 5 * GIB),
	BYTES(100, "GPU 1 memory of process 4312 (a long name)", 6 * GIB + GIB / 2),
	{ .time_ns = 250000, .type = KUTAP_EVENT_TRACEPOINT, .name = "sched:sched_process_fork" },
	BYTES(400, "GPU 0 memory", 70 * GIB),
	BYTES(400, "GPU 0 memory", 24 * GIB),
	{ .time_ns = 500000, .type = KUTAP_EVENT_COUNTER, .name = "balance", .value = -12345 },
	{ .time_ns = 700000, .type = KUTAP_EVENT_COUNTER, .name = "balance", .value = 500 },
	{ .time_ns = 750000, .type = KUTAP_EVENT_TRACEPOINT, .name = "a:b" },
	{ .time_ns = 750001, .type = KUTAP_EVENT_TRACEPOINT, .name = "a:b" },
	BYTES(800, "GPU 0 memory", 8 * GIB),
};

static struct kutap_trace *trace;
static char svg[1 << 20];

__typeof__(kutap_cursor_visit) __real_kutap_cursor_visit, __wrap_kutap_cursor_visit;

int __wrap_kutap_cursor_visit(struct kutap_cursor *cursor, kutap_event_fn *on_event,
			      kutap_span_fn *on_span, void *context, struct kutap_error *error)
{
	int result = __real_kutap_cursor_visit(cursor, on_event, on_span, context, error);

	for (size_t i = 0; on_event && i < sizeof(extra_events) / sizeof(*extra_events); i++) {
		struct kutap_event event = extra_events[i];

		event.thread = kutap_trace_thread(trace, 1);
		assert_int_equal(on_event(&event, context), 0);
	}
	return result;
}

static void draw(int64_t from_ns, int64_t to_ns)
{
	struct kutap_selection window = { sizeof(window), from_ns, to_ns };
	struct kutap_picture_options options = { sizeof(options), &window };
	int input = memfd_create("trace", 0), output = memfd_create("svg", 0);
	struct kutap_picture *picture;

	script_write("thread api 100\n0 0 run api\nend 1ms\n", input, false);
	lseek(input, 0, SEEK_SET);
	assert_int_equal(kutap_trace_open_fd(input, &trace, NULL), 0);
	assert_int_equal(kutap_picture_open(&trace, 1, &options, &picture, NULL), 0);
	assert_int_equal(kutap_picture_write(picture, KUTAP_PICTURE_SVG, output, NULL), 0);
	memset(svg, 0, sizeof(svg));
	assert_in_range(pread(output, svg, sizeof(svg) - 1, 0), 1, sizeof(svg) - 2);
	kutap_picture_close(picture);
	kutap_trace_close(trace);
	close(input);
	close(output);
}

/* Where the SVG has a text of exactly these words, or -1. */
static long x_of(const char *words)
{
	char element[128];
	const char *found;

	snprintf(element, sizeof(element), ">%s</text>", words);
	found = strstr(svg, element);
	if (!found)
		return -1;
	while (*found != '<')
		found--;
	return strtol(found + strlen("<text x=\""), NULL, 10);
}

/* Within a pixel of where a time falls in a default picture of the whole trace. */
#define assert_at(x, time_us) \
	assert_in_range(x, 199 + (time_us)*1272 / 1000, 201 + (time_us)*1272 / 1000)

static void counters_show_levels_peaks_and_final_values(void **state)
{
	draw(0, 0);
	assert_at(x_of("5 GiB"), 200);
	assert_at(x_of("24 GiB"), 600);
	assert_at(x_of("8 GiB"), 900);
	assert_at(x_of("-12,345"), 600);
	assert_true(x_of("peak 70 GiB") > 0 && x_of("final 8 GiB") > 0);
	assert_true(x_of("GPU 1 memory of process") > 0 && x_of("4312 (a long name)") > 0);
	assert_true(x_of("peak 6.5 GiB") > 0 && x_of("peak 500") > 0);
}

static void a_window_has_its_own_peak_and_the_value_from_before_it(void **state)
{
	draw(450000, 480000);
	assert_true(x_of("peak 24 GiB") > 0 && x_of("final 24 GiB") > 0);
	assert_int_equal(x_of("balance"), -1);
}

static void tracepoints_are_named_where_they_fired(void **state)
{
	draw(0, 0);
	assert_at(x_of("sched:sched_process_fork") - 7, 250);
	assert_at(x_of("a:b ×2") - 7, 750);
	assert_true(x_of("tracepoint") > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(counters_show_levels_peaks_and_final_values),
		cmocka_unit_test(a_window_has_its_own_peak_and_the_value_from_before_it),
		cmocka_unit_test(tracepoints_are_named_where_they_fired),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
