/* SPDX-License-Identifier: MIT */
/* Programs built against an older or a newer release pass structs of other sizes. */
#include <stdlib.h>
#include <string.h>

#include <kutap/replay.h>

#include "scene.h"
#include "uapi/kutap.h"

#define GARBAGE 0xa5

static const char script[] = "thread a 10\n"
			     "0 0 run a\n"
			     "1us 0 syscall_enter read 3\n"
			     "2us 0 syscall_exit read 8\n"
			     "end 3us\n";

static struct kutap_cursor *open_cursor(const struct scene *scene, const void *options)
{
	struct kutap_cursor *cursor = NULL;

	assert_int_equal(kutap_cursor_open(scene->trace, options, &cursor, NULL), 0);
	return cursor;
}

static int count_spans(const struct scene *scene, const void *options)
{
	struct kutap_cursor *cursor = open_cursor(scene, options);
	struct reading reading = { 0 };

	assert_int_equal(kutap_cursor_visit(cursor, NULL, keep_span, &reading, NULL), 0);
	kutap_cursor_close(cursor);
	reading_free(&reading);
	return reading.span_count;
}

static void members_beyond_the_size_are_not_read(void **state)
{
	const struct scene *scene = play(state, script);
	struct kutap_cursor_options options;
	struct kutap_selection selection;

	memset(&options, GARBAGE, sizeof(options));
	memset(&selection, GARBAGE, sizeof(selection));
	options.size = offsetof(struct kutap_cursor_options, event_types);
	options.selection = &selection;
	selection.size = offsetof(struct kutap_selection, to_ns);
	selection.from_ns = 1500;
	assert_int_equal(count_spans(scene, &options), 2);
}

static void unknown_members_must_be_zero(void **state)
{
	const struct scene *scene = play(state, script);
	struct {
		struct kutap_selection known;
		uint64_t unknown;
	} selection = { .known.size = sizeof(selection) };
	struct {
		struct kutap_cursor_options known;
		uint64_t unknown;
	} options = { .known = { .size = sizeof(options), .selection = &selection.known } };
	struct kutap_cursor *cursor;

	assert_int_equal(count_spans(scene, &options), 3);
	options.unknown = 1;
	assert_true(kutap_cursor_open(scene->trace, &options.known, &cursor, NULL) < 0);
	options.unknown = 0;
	selection.unknown = 1;
	assert_true(kutap_cursor_open(scene->trace, &options.known, &cursor, NULL) < 0);
}

static void shorter_totals_are_not_overrun(void **state)
{
	const struct scene *scene = play(state, script);
	struct kutap_totals totals = { .size = offsetof(struct kutap_totals, threads),
				       .threads = 99 };

	assert_int_equal(kutap_trace_count(scene->trace, NULL, &totals, NULL), 0);
	assert_int_equal(totals.size, offsetof(struct kutap_totals, threads));
	assert_int_equal(totals.events, 2);
	assert_int_equal(totals.threads, 99);
}

static void shorter_elements_are_packed_at_their_size(void **state)
{
	const struct scene *scene = play(state, script);
	struct kutap_cursor *cursor = open_cursor(scene, NULL);
	struct {
		int64_t start_ns, dur_ns;
	} spans[4] = { [3] = { 77, 77 } };

	assert_int_equal(kutap_cursor_read_spans(cursor, (void *)spans, 3, sizeof(spans[0]), NULL),
			 3);
	assert_int_equal(spans[2].start_ns, 2000);
	assert_int_equal(spans[2].dur_ns, 1000);
	assert_int_equal(spans[3].start_ns, 77);
	kutap_cursor_close(cursor);
}

static void longer_elements_end_in_zeros(void **state)
{
	const struct scene *scene = play(state, script);
	struct kutap_cursor *cursor = open_cursor(scene, NULL);
	struct {
		struct kutap_event known;
		uint64_t unknown;
	} events[2];

	memset(events, GARBAGE, sizeof(events));
	assert_int_equal(
		kutap_cursor_read_events(cursor, &events[0].known, 2, sizeof(events[0]), NULL), 2);
	assert_int_equal(events[1].known.value, 8);
	assert_int_equal(events[0].unknown | events[1].unknown, 0);
	kutap_cursor_close(cursor);
}

/* These have reserved members instead. tests/cli/interface.txt holds every other promise. */
static void some_structs_never_grow(void **state)
{
	assert_int_equal(sizeof(struct kutap_error), 512);
	assert_int_equal(sizeof(struct kutap_firing), 80);
	assert_int_equal(sizeof(struct kutap_replay_times), 64);
	assert_int_equal(sizeof(struct kutap_ring_status), 128);
	assert_int_equal(KUTAP_IOC_QUERY, 0x8080bb60);
	assert_int_equal(KUTAP_IOC_CONFIGURE, 0xc070bb61);
	assert_int_equal(KUTAP_IOC_START, 0x8040bb62);
	assert_int_equal(KUTAP_IOC_RELEASE, 0x4010bb65);
	assert_int_equal(KUTAP_IOC_ADD_TRIGGER, 0x4070bb66);
	assert_int_equal(KUTAP_IOC_TAKE_FIRING, 0x8060bb67);
}

static void layouts_and_names_stay(void **state)
{
	assert_int_equal(offsetof(struct kutap_thread, priority), 48);
	assert_int_equal(offsetof(struct kutap_event, flags), 72);
	assert_int_equal(offsetof(struct kutap_span, call_name), 96);
	assert_int_equal(offsetof(struct kutap_selection, cgroup_count), 96);
	assert_string_equal(kutap_event_type_name(10), "switch");
	assert_string_equal(kutap_event_type_name(36), "counter");
	assert_string_equal(kutap_span_kind_name(10), "wait");
	assert_string_equal(kutap_thread_state_name(7), "unknown");
	assert_string_equal(kutap_wait_reason_name(11), "lost");
	assert_null(kutap_event_type_name(UINT32_MAX));
}

static int stop_at_once(const struct kutap_span *span, void *context)
{
	return ++*(int *)context + 41;
}

static void a_callback_ends_the_visit(void **state)
{
	struct kutap_cursor *cursor = open_cursor(play(state, script), NULL);
	int calls = 0;

	assert_int_equal(kutap_cursor_visit(cursor, NULL, stop_at_once, &calls, NULL), 42);
	assert_int_equal(calls, 1);
	kutap_cursor_close(cursor);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(members_beyond_the_size_are_not_read),
		SCENE_TEST(unknown_members_must_be_zero),
		SCENE_TEST(shorter_totals_are_not_overrun),
		SCENE_TEST(shorter_elements_are_packed_at_their_size),
		SCENE_TEST(longer_elements_end_in_zeros),
		cmocka_unit_test(some_structs_never_grow),
		cmocka_unit_test(layouts_and_names_stay),
		SCENE_TEST(a_callback_ends_the_visit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
