// SPDX-License-Identifier: MIT
/* In every stage, each allocation fails in turn. tests/unit/test_memory.c does this to opening. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "failing.h"
#include "reading.h"
#include "record/options.h"
#include "scene.h"
#include "stages.h"

/* Beyond this many in a stage, allocations are sampled, unless the program is given --all. */
static long most_library_runs = 400, most_drawing_runs = 12;

static int run_stage(const struct stage *stage, struct input file, long failure, struct pass *pass)
{
	int err;

	*pass = (struct pass){ .selection.size = sizeof(pass->selection) };
	assert_int_equal(kutap_trace_open_memory(file.data, file.bytes, &pass->trace, NULL), 0);
	fail_allocation(failure);
	err = stage->run(pass, stage->variant);
	stop_failing();
	kutap_trace_close(pass->trace);
	return err;
}

static void assert_failures_are_errors(const struct stage *stage, struct input file, long most_runs)
{
	struct pass whole, pass;
	long allocations;

	assert_int_equal(run_stage(stage, file, -1, &whole), 0);
	allocations = allocations_seen();
	assert_true(allocations > 3);
	for (long failure = 0; failure < allocations; failure += 1 + allocations / most_runs) {
		int err = run_stage(stage, file, failure, &pass);

		if (err ? err != -ENOMEM || pass.error.code != err : pass.digest != whole.digest)
			fail_msg("%s, allocation %ld of %ld: %d, %s", stage->name, failure,
				 allocations, err, err ? pass.error.message : "another result");
	}
	free(file.data);
}

static void the_library_fails_or_gives_the_whole_result(void **state)
{
	for (const struct stage *stage = library_stages; stage->name; stage++)
		assert_failures_are_errors(stage, make_scene(true), most_library_runs);
}

static void so_does_reading_the_edges_of_a_trimmed_trace(void **state)
{
	for (const struct stage *stage = library_stages; stage->name; stage++)
		if (!strcmp(stage->name, "perfetto"))
			assert_failures_are_errors(stage, make_trimmed_scene(), most_library_runs);
}

static void so_does_drawing(void **state)
{
	for (const struct stage *stage = drawing_stages; stage->name; stage++)
		assert_failures_are_errors(stage, make_scene(true), most_drawing_runs);
}

static void so_do_trigger_rules(void **state)
{
	const char *rules[] = { "runqueue>1ms", "mark:late" };
	struct kutap_recorder_options given = { sizeof(given), .triggers = rules,
						.trigger_count = ARRAY_SIZE(rules) };
	int err = -ENOMEM;
	long failure;

	for (failure = 0; err; failure++) {
		struct kt_options options = { 0 };

		fail_allocation(failure);
		err = kt_options_read(&options, &given, NULL);
		stop_failing();
		assert_int_equal(err, allocations_seen() > failure ? -ENOMEM : 0);
		kt_options_free(&options);
	}
	assert_true(failure > 2);
}

int main(int count, char **words)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_library_fails_or_gives_the_whole_result),
		cmocka_unit_test(so_does_reading_the_edges_of_a_trimmed_trace),
		cmocka_unit_test(so_does_drawing),
		cmocka_unit_test(so_do_trigger_rules),
	};

	if (count > 1 && strcmp(words[1], "--all") == 0)
		most_library_runs = most_drawing_runs = LONG_MAX;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
