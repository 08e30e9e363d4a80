// SPDX-License-Identifier: MIT
/* Each allocation of each analysis fails in turn. */
#include <errno.h>
#include <string.h>

#include "failing.h"
#include "reading.h"

static const char script[] = "name cgroup 7 /a\n"
			     "name quota 7 \"10000 100000\"\n"
			     "thread api 10 cgroup=7\n"
			     "thread holder 11 pid=10 cgroup=7\n"
			     "thread hog 20\n"
			     "0 0 run api\n"
			     "0 1 run holder\n"
			     "1ms 0 mark job 1\n"
			     "1ms 0 sample 0x10\n"
			     "2ms 0 syscall_enter futex 0x1000\n"
			     "3ms 0 futex 0x1000 9\n"
			     "3ms 0 switch idle sleeping\n"
			     "4ms 1 switch hog runnable\n"
			     "20ms 1 switch holder runnable\n"
			     "21ms 1 throttle 1 7 1\n"
			     "21ms 1 switch idle runnable\n"
			     "60ms 1 unthrottle 1 7 1\n"
			     "61ms 1 switch holder\n"
			     "62ms 1 wakeup api 0\n"
			     "63ms 0 switch api\n"
			     "64ms 0 syscall_exit futex -11\n"
			     "65ms 0 syscall_enter futex 0x1000\n"
			     "66ms 0 syscall_exit futex 0\n"
			     "67ms 0 mark /job 1\n";

/* Each returns a checksum of its result, or the error. */
static int64_t try_stats(struct kutap_trace *trace, struct kutap_error *error)
{
	const struct kutap_row *row;
	struct kutap_stats *stats;
	int64_t sum = kutap_stats_open(trace, NULL, &stats, error);

	for (uint32_t table = 0; stats && kutap_table_name(table); table++)
		for (size_t i = 0; (row = kutap_stats_row(stats, table, i)); i++)
			sum += (int64_t)row->count + row->p50_ns + row->throttled_ns;
	kutap_stats_close(stats);
	return sum;
}

static int64_t try_explaining(struct kutap_trace *trace, struct kutap_explanation_options options,
			      struct kutap_error *error)
{
	struct kutap_explanation *explanation;
	const struct kutap_stall *stall;
	int result = kutap_explanation_open(trace, &options, &explanation, error);
	size_t sum = result ? 0 : strlen(kutap_explanation_summary(explanation));

	for (size_t i = 0;
	     explanation && (result = kutap_explanation_stall(explanation, i, &stall, error)) > 0;
	     i++) {
		sum += strlen(stall->title) + strlen(stall->verdict) + strlen(stall->note);
		for (size_t j = 0; j < stall->part_count; j++)
			sum += strlen(stall->parts[j]->note) + stall->parts[j]->root_count;
	}
	kutap_explanation_close(explanation);
	return result < 0 ? result : (int64_t)sum;
}

static int64_t try_findings(struct kutap_trace *trace, struct kutap_error *error)
{
	return try_explaining(
		trace,
		(struct kutap_explanation_options){ sizeof(struct kutap_explanation_options) },
		error);
}

static int64_t try_intervals(struct kutap_trace *trace, struct kutap_error *error)
{
	return try_explaining(trace,
			      (struct kutap_explanation_options){
				      sizeof(struct kutap_explanation_options), NULL, "job" },
			      error);
}

static int64_t try_threads(struct kutap_trace *trace, struct kutap_error *error)
{
	struct kutap_selection selection = { sizeof(selection), .pids = &(uint32_t){ 10 },
					     .pid_count = 1 };

	return try_explaining(trace,
			      (struct kutap_explanation_options){
				      sizeof(struct kutap_explanation_options), &selection },
			      error);
}

static int64_t try_replay(struct kutap_trace *trace, struct kutap_error *error)
{
	struct kutap_replay *replay;
	int64_t result = kutap_replay_open(trace, NULL, &replay, error)
				 ?: kutap_replay_total(replay)->recorded.cpu_ns;

	kutap_replay_close(replay);
	return result;
}

static void a_failed_allocation_is_an_error_and_never_a_wrong_result(void **state)
{
	int64_t (*const tries[])(struct kutap_trace *, struct kutap_error *) = {
		try_stats, try_findings, try_intervals, try_threads, try_replay,
	};
	struct kutap_trace *trace = open_script(script);

	for (size_t i = 0; i < ARRAY_SIZE(tries); i++) {
		int64_t whole = tries[i](trace, NULL);
		bool reached = true;
		long allocation;

		assert_true(whole > 0);
		for (allocation = 0; reached; allocation++) {
			struct kutap_error error = { 0 };
			int64_t result;

			fail_allocation(allocation);
			result = tries[i](trace, &error);
			stop_failing();
			reached = allocations_seen() > allocation;
			if (result != whole && (result != -ENOMEM || error.code != -ENOMEM))
				fail_msg("analysis %zu, allocation %ld: %s", i, allocation,
					 error.message);
		}
		assert_true(allocation > 10);
	}
	kutap_trace_close(trace);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_failed_allocation_is_an_error_and_never_a_wrong_result),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
