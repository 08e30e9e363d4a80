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
			     "tcp s 10.0.0.1:80 10.0.0.2:5000 +accepted\n"
			     "0 0 run api\n"
			     "0 1 run holder\n"
			     "100us 0 socket arrive s 5\n"
			     "+1us 0 socket read s 5\n"
			     "+9us 0 socket write s 5\n"
			     "200us 0 socket arrive s 5\n"
			     "+1us 0 socket read s 5\n"
			     "+9us 0 socket write s 5\n"
			     "300us 0 socket arrive s 5\n"
			     "+1us 0 socket read s 5\n"
			     "+9us 0 socket write s 5\n"
			     "900us 0 socket arrive s 5\n"
			     "+1us 0 socket read s 5\n"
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
			     "67ms 0 mark /job 1\n"
			     "68ms 0 socket write s 5\n"
			     "90ms 0 switch hog runnable\n";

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
	const struct kutap_path *path;
	int result = kutap_explanation_open(trace, &options, &explanation, error);
	size_t sum = result ? 0 : strlen(kutap_explanation_summary(explanation));

	for (size_t i = 0;
	     explanation && (result = kutap_explanation_stall(explanation, i, &stall, error)) > 0;
	     i++) {
		sum += strlen(stall->title) + strlen(stall->verdict) + strlen(stall->note);
		for (size_t j = 0; j < stall->part_count; j++)
			sum += strlen(stall->parts[j]->note) + stall->parts[j]->root_count;
		result = kutap_explanation_path(explanation, i, &path, error);
		if (result > 0) {
			sum += path->step_count;
			result = kutap_explanation_usual_path(explanation, i, &path, error);
		}
		if (result < 0)
			break;
		sum += result ? path->step_count : 0;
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

static int add_row(uint32_t table, const struct kutap_cell *cells, size_t count, void *sum)
{
	for (size_t i = 0; i < count; i++)
		*(int64_t *)sum +=
			cells[i].text ? (int64_t)strlen(cells[i].text) : cells[i].number & 255;
	return 0;
}

static int64_t try_tables(struct kutap_trace *trace, struct kutap_error *error)
{
	int64_t sum = 0;

	return kutap_rows_visit(trace, NULL, 0, add_row, &sum, error) ?: sum;
}

static int add_breakdown(const struct kutap_breakdown *breakdown, void *sum)
{
	for (size_t i = 0; i < breakdown->share_count; i++)
		*(int64_t *)sum += (int64_t)strlen(kutap_share_text(breakdown->shares[i]));
	return 0;
}

static int64_t try_causes(struct kutap_trace *trace, struct kutap_error *error)
{
	int64_t sum = 0;
	struct kutap_causes_options options = {
		.size = sizeof(options),
		.kinds = KUTAP_BIT(KUTAP_BREAKDOWN_THREAD + 1) - 1,
		.on_breakdown = add_breakdown,
		.context = &sum,
		.period_ns = 20000000,
		.min_open_ns = 1,
	};
	struct kutap_causes *causes;
	int err = kutap_causes_open(trace, &options, &causes, error)
			  ?: kutap_causes_read(causes, error);

	kutap_causes_close(causes);
	return err ?: sum;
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
		try_stats,  try_findings, try_intervals, try_threads,
		try_tables, try_causes,	  try_replay,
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
