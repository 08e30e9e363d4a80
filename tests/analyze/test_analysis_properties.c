// SPDX-License-Identifier: MIT
/* Invariants of stats, explanations and causes, checked on random traces. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analyze/distribution.h"
#undef ARRAY_SIZE
#include "reading.h"

#define SEEDS 24
#define TANGLES 150
#define TANGLED_THREADS 4
#define TANGLED_CPUS 3
#define MAX_STEPS 40

static const char *const any_name[] = { "*" };

static void check_part(const struct kutap_stall *stall, const struct kutap_part *part)
{
	assert_true(part->dur_ns > 0);
	assert_non_null(kutap_cause_name(part->cause));
	assert_true(*part->text);
	assert_null(strstr(part->text, "(null)"));
	assert_non_null(part->thread);
	assert_in_range(part->longest_ns, 0, part->dur_ns);
	if (part->count)
		assert_in_range(part->longest_start_ns, stall->start_ns,
				stall->start_ns + stall->dur_ns - part->longest_ns);
}

/* Returns how many of its parts have roots. */
static size_t check_stall(const struct kutap_trace *trace, const struct kutap_stall *stall)
{
	int64_t sum_ns = 0, delay_ns = 0;
	size_t followed = 0;

	for (size_t i = 0; i < stall->part_count; i++) {
		const struct kutap_part *part = stall->parts[i];
		int64_t roots_ns = 0;

		check_part(stall, part);
		assert_true(!i || part->dur_ns <= stall->parts[i - 1]->dur_ns);
		sum_ns += part->dur_ns;
		delay_ns += part->flags & KUTAP_PART_DELAY ? part->dur_ns : 0;
		for (size_t j = 0; j < part->root_count; j++) {
			check_part(stall, part->roots[j]);
			roots_ns += part->roots[j]->dur_ns;
		}
		for (size_t j = 0; j < part->hop_count; j++)
			check_part(stall, part->hops[j]);
		assert_int_equal(roots_ns, part->root_count ? part->dur_ns : 0);
		followed += part->root_count > 0;
	}
	assert_int_equal(sum_ns, stall->dur_ns);
	assert_int_equal(delay_ns, stall->delay_ns);
	assert_int_equal(stall->root_cause != NULL, stall->dur_ns > 0);
	assert_true(*stall->title && *stall->verdict);
	assert_in_range(stall->shade_from_ns, stall->view_from_ns, stall->shade_to_ns);
	assert_in_range(stall->view_to_ns, stall->shade_to_ns,
			kutap_trace_info(trace)->duration_ns);
	return followed;
}

static int64_t end_of(const struct kutap_path_step *step)
{
	return step->start_ns + step->dur_ns;
}

static void check_path(const struct kutap_path *path, size_t max_steps)
{
	const struct kutap_path_step *open[MAX_STEPS] = { 0 };
	int64_t done_ns = path->stall->start_ns;

	assert_in_range(path->step_count, !!path->stall->dur_ns, max_steps);
	for (size_t i = 0; i < path->step_count; i++) {
		const struct kutap_path_step *step = path->steps[i];
		uint32_t last_depth = i ? path->steps[i - 1]->depth : 0;

		assert_true(step->dur_ns > 0 && *step->text && !strstr(step->text, "(null)"));
		assert_in_range(step->depth, 0, last_depth + !!i);
		if (i && step->depth <= last_depth)
			assert_true(step->start_ns >= end_of(open[step->depth]));
		if (step->depth) {
			assert_true(step->start_ns >= open[step->depth - 1]->start_ns);
			assert_true(end_of(step) <= end_of(open[step->depth - 1]));
		} else {
			assert_int_equal(step->start_ns, done_ns);
			done_ns = end_of(step);
		}
		open[step->depth] = step;
	}
	assert_int_equal(done_ns, path->stall->start_ns + path->stall->dur_ns);
}

struct seen {
	size_t stalls;
	size_t followed;
};

static void check_explanation(struct kutap_trace *trace, struct kutap_explanation_options options,
			      struct seen *seen)
{
	struct kutap_explanation *explanation;
	const struct kutap_stall *stall;
	const struct kutap_path *path;
	int result;

	options.size = sizeof(options);
	options.max_steps = 4 + seen->stalls % (MAX_STEPS - 3);
	result = kutap_explanation_open(trace, &options, &explanation, NULL);
	if (result == -ENOENT)
		return;
	assert_int_equal(result, 0);
	for (size_t i = 0; (result = kutap_explanation_stall(explanation, i, &stall, NULL)) > 0;
	     i++) {
		seen->followed += check_stall(trace, stall);
		seen->stalls++;
		if (options.max_steps % 3)
			continue;
		assert_int_equal(kutap_explanation_path(explanation, i, &path, NULL), 1);
		check_path(path, options.max_steps);
		if (kutap_explanation_usual_path(explanation, i, &path, NULL))
			check_path(path, options.max_steps);
	}
	assert_int_equal(result, 0);
	if (kutap_explanation_median(explanation, &stall, NULL) > 0)
		check_stall(trace, stall);
	kutap_explanation_close(explanation);
}

struct tally {
	uint64_t digest; /* of their ids and times, in any order */
	int64_t periods_ns;
	struct kt_table ids;
};

static int tally_request(const struct kutap_request *request, void *context)
{
	struct tally *tally = context;

	assert_null(kt_table_find(&tally->ids, kt_mix(0, request->id), NULL, NULL));
	assert_true(kt_table_add(&tally->ids, kt_mix(0, request->id), tally));
	tally->digest += kt_mix(kt_mix(request->id, request->start_ns), request->dur_ns);
	return 0;
}

static int check_breakdown(const struct kutap_breakdown *breakdown, void *context)
{
	int64_t sum_ns = 0, delay_ns = 0;
	bool has_root = false;

	for (size_t i = 0; i < breakdown->share_count; i++) {
		const struct kutap_share *share = breakdown->shares[i];

		assert_in_range(share->dur_ns, 1, breakdown->shares[i ? i - 1 : 0]->dur_ns);
		assert_null(strstr(kutap_share_text(share), "(null)"));
		sum_ns += share->dur_ns;
		delay_ns += share->flags & KUTAP_SHARE_DELAY ? share->dur_ns : 0;
		has_root |= share == breakdown->root_cause;
	}
	assert_int_equal(delay_ns, breakdown->delay_ns);
	assert_int_equal(has_root, sum_ns > 0);
	assert_int_equal(!!kutap_breakdown_stall(breakdown), has_root);
	if (breakdown->kind == KUTAP_BREAKDOWN_THREAD)
		assert_true(sum_ns == delay_ns && sum_ns <= breakdown->dur_ns);
	else
		assert_int_equal(breakdown->shares_from_ns + sum_ns,
				 breakdown->start_ns + breakdown->dur_ns);
	return breakdown->kind <= KUTAP_BREAKDOWN_CALL ? tally_request(breakdown->request, context)
						       : 0;
}

static int check_period(const struct kutap_period *period, void *context)
{
	struct tally *tally = context;

	assert_int_equal(period->start_ns, tally->periods_ns);
	tally->periods_ns += period->dur_ns;
	for (size_t i = 0; i < period->cpu_count; i++) {
		const struct kutap_cpu_use *cpu = period->cpus[i];

		assert_true(cpu->busy_ns >= 0 && cpu->idle_ns >= 0 && cpu->lost_ns >= 0);
		assert_int_equal(cpu->busy_ns + cpu->idle_ns + cpu->lost_ns, period->dur_ns);
	}
	return 1;
}

static void check_causes(struct kutap_trace *trace, uint64_t *random)
{
	int64_t duration_ns = kutap_trace_info(trace)->duration_ns;
	struct tally given = { 0 }, listed = { 0 };
	struct kutap_causes_options options = {
		.size = sizeof(options),
		.kinds = KUTAP_BIT(KUTAP_BREAKDOWN_THREAD + 1) - 1,
		.on_breakdown = check_breakdown,
		.on_period = check_period,
		.context = &given,
		.period_ns = duration_ns / 7 + 1,
		.min_open_ns = 1,
		.history_bytes = next_random(random) % 2 ? 0 : 4096,
		.flags = next_random(random) % 2 ? 0 : KUTAP_CAUSES_ONCE,
	};
	struct kutap_causes *causes;
	int result;

	assert_int_equal(kutap_causes_open(trace, &options, &causes, NULL), 0);
	while ((result = kutap_causes_read(causes, NULL)) == 1)
		;
	assert_int_equal(result, 0);
	kutap_causes_close(causes);
	assert_int_equal(kutap_requests_visit(trace, NULL, tally_request, &listed, NULL), 0);
	for (size_t i = 0; i < listed.ids.capacity; i++)
		if (listed.ids.slots[i].item)
			assert_non_null(
				kt_table_find(&given.ids, listed.ids.slots[i].hash, NULL, NULL));
	/* With the flag, silence ends a turn that later events might lengthen, or show to be none. */
	if (!(options.flags & KUTAP_CAUSES_ONCE))
		assert_int_equal(given.digest, listed.digest);
	assert_int_equal(given.periods_ns, duration_ns);
	kt_table_free(&given.ids, NULL);
	kt_table_free(&listed.ids, NULL);
}

/* `seen` has a counter each for threads, findings and intervals. */
static void check_every_way(struct kutap_trace *trace, uint64_t *random, struct seen seen[3])
{
	int64_t duration_ns = kutap_trace_info(trace)->duration_ns;
	struct kutap_selection window = { sizeof(window) }, threads;
	const struct kutap_row *row;
	struct kutap_stats *stats;

	if (next_random(random) % 2) {
		window.from_ns = (int64_t)(next_random(random) % (duration_ns / 2 + 1));
		window.to_ns = window.from_ns + 1 + (int64_t)(next_random(random) % duration_ns);
	}
	check_causes(trace, random);
	threads = window;
	threads.comms = any_name;
	threads.comm_count = 1;
	check_explanation(trace, (struct kutap_explanation_options){ .selection = &threads },
			  &seen[0]);
	check_explanation(
		trace,
		(struct kutap_explanation_options){ .selection = &window, .min_delay_ns = 1 },
		&seen[1]);
	assert_int_equal(kutap_stats_open(trace, NULL, &stats, NULL), 0);
	row = kutap_stats_row(stats, KUTAP_TABLE_MARK, 0)
		      ?: kutap_stats_row(stats, KUTAP_TABLE_RPC, 0);
	if (row)
		check_explanation(trace, (struct kutap_explanation_options){ .label = row->name },
				  &seen[2]);
	kutap_stats_close(stats);
}

static struct kutap_trace *open_seed(uint64_t seed)
{
	return open_workload(&(struct workload){
		.seed = seed,
		.events = 6000,
		.cpus = 1 + seed % 5,
		.threads = 3 + seed % 17,
		.wild = seed % 3,
	});
}

static void parts_add_up_on_random_machines(void **state)
{
	struct seen seen[3] = { 0 };

	for (uint64_t seed = 1, random = 1; seed <= SEEDS; seed++) {
		struct kutap_trace *trace = open_seed(seed);

		check_every_way(trace, &random, seen);
		kutap_trace_close(trace);
	}
	assert_true(seen[0].stalls > SEEDS && seen[0].followed > SEEDS);
	assert_true(seen[1].stalls > SEEDS);
}

/* Events in no sane order: threads run on two CPUs at once, and wake each other while asleep. */
static char *write_tangle(uint64_t *random, bool has_sockets)
{
	/* Even sockets are the callers of the odd ones after them. */
	static const char *const socket_verbs[] = {
		"socket arrive s%d 10",	     "socket read s%d 10", "socket write s%d 10",
		"socket arrive s%d 10",	     "socket read s%d 10", "socket write s%d 10",
		"socket accept s%d",	     "socket connect s%d", "syscall_enter epoll_wait 3",
		"syscall_exit epoll_wait 1",
	};
	static const char *const verbs[] = {
		"switch t%d sleeping",
		"switch t%d sleeping",
		"switch t%d blocked",
		"switch t%d runnable",
		"switch idle io",
		"wakeup t%d",
		"wakeup t%d",
		"wakeup t%d",
		"run t%d",
		"migrate t%d 1",
		"futex 0x1000 0",
		"syscall_enter futex 4096",
		"syscall_exit futex 0",
		"fault_enter",
		"fault_exit +major",
		"softirq_enter 3",
		"softirq_exit 3",
		"reclaim_enter",
		"steal %d000000",
		"throttle 1 7 1",
		"unthrottle 1 7 1",
		"mark job",
		"mark /job",
		"gap",
		"fork t%d",
	};
	size_t bytes;
	char *script;
	FILE *out = open_memstream(&script, &bytes);

	fputs("name cgroup 7 /a\nname quota 7 \"1000 10000\"\nname cgroup 8 /a/b\n", out);
	for (int i = 0; i < TANGLED_THREADS; i++)
		fprintf(out, "thread t%d %d pid=10 cgroup=%d\n", i, 10 + i, 6 + i);
	for (int i = 0; i < TANGLED_THREADS; i += 2)
		fprintf(out,
			"tcp s%d 127.0.0.1:500%d 127.0.0.1:80 +connected\ntcp s%d 127.0.0.1:80 127.0.0.1:500%d +accepted\n",
			i, i, i + 1, i);
	for (int i = 0; i < 300; i++) {
		const char *verb;

		fprintf(out, "+%dus %d ",
			next_random(random) % 3 ? (int)(next_random(random) % 3000) : 0,
			(int)(next_random(random) % TANGLED_CPUS));
		do
			verb = has_sockets && next_random(random) % 2
				       ? socket_verbs[next_random(random) %
						      ARRAY_SIZE(socket_verbs)]
				       : verbs[next_random(random) % ARRAY_SIZE(verbs)];
		while (has_sockets && !strcmp(verb, "gap") && next_random(random) % 8);
		fprintf(out, verb, (int)(next_random(random) % TANGLED_THREADS));
		fputc('\n', out);
	}
	fclose(out);
	return script;
}

static void parts_add_up_and_cycles_of_wakers_end_in_tangles(void **state)
{
	struct seen seen[3] = { 0 };
	uint64_t random = 7;

	for (int i = 0; i < TANGLES; i++) {
		char *script = write_tangle(&random, false);
		struct kutap_trace *trace = open_script(script);

		check_every_way(trace, &random, seen);
		kutap_trace_close(trace);
		free(script);
	}
	for (size_t i = 0; i < ARRAY_SIZE(seen); i++)
		assert_true(seen[i].stalls > TANGLES && seen[i].followed > 10);
}

struct request_check {
	struct kutap_trace *trace;
	struct seen seen;
	size_t count;
};

static int explain_request(const struct kutap_request *request, void *context)
{
	struct request_check *check = context;

	if (check->count++ % 4 == 0)
		check_explanation(check->trace,
				  (struct kutap_explanation_options){ .request_id = request->id },
				  &check->seen);
	return 0;
}

static void requests_add_up_and_cycles_of_calls_end_in_tangles(void **state)
{
	struct request_check check = { 0 };
	struct seen seen[3] = { 0 };
	uint64_t random = 11;

	for (int i = 0; i < TANGLES / 2; i++) {
		char *script = write_tangle(&random, true);

		check.trace = open_script(script);
		check_every_way(check.trace, &random, seen);
		assert_int_equal(
			kutap_requests_visit(check.trace, NULL, explain_request, &check, NULL), 0);
		kutap_trace_close(check.trace);
		free(script);
	}
	assert_true(check.seen.stalls > TANGLES && check.seen.followed > 10);
}

static void stats_account_for_every_nanosecond_and_call(void **state)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		struct kutap_trace *trace = open_seed(seed);
		struct reading reading = read_trace(trace, NULL, 0);
		int64_t kind_ns[KUTAP_ROW_KINDS] = { 0 }, thread_ns;
		uint64_t calls = 0, in_histogram = 0;
		const struct kutap_row *sum;
		struct kutap_stats *stats;

		for (size_t i = 0; i < reading.span_count; i++)
			if (reading.spans[i].kind != KUTAP_SPAN_WAIT)
				kind_ns[reading.spans[i].kind] += reading.spans[i].dur_ns;
		for (size_t i = 0; i < reading.event_count; i++)
			calls += reading.events[i].type == KUTAP_EVENT_SYSCALL_ENTER ||
				 reading.events[i].flags & KUTAP_FLAG_REFUSED;
		assert_int_equal(kutap_stats_open(trace, NULL, &stats, NULL), 0);
		assert_memory_equal(kutap_stats_sum(stats, KUTAP_TABLE_CPU)->kind_ns, kind_ns,
				    sizeof(kind_ns));
		assert_int_equal(kutap_stats_sum(stats, KUTAP_TABLE_INTERRUPT)->total_ns,
				 kind_ns[KUTAP_SPAN_IRQ] + kind_ns[KUTAP_SPAN_SOFTIRQ]);
		thread_ns = kutap_stats_sum(stats, KUTAP_TABLE_THREAD)->total_ns;
		assert_int_equal(kutap_stats_sum(stats, KUTAP_TABLE_PROCESS)->total_ns, thread_ns);
		sum = kutap_stats_sum(stats, KUTAP_TABLE_SYSCALL);
		for (size_t i = 0; i < KUTAP_ROW_BUCKETS; i++)
			in_histogram += sum->histogram[i];
		assert_int_equal(sum->count, calls);
		assert_int_equal(in_histogram, calls);
		kutap_stats_close(stats);
		reading_free(&reading);
		kutap_trace_close(trace);
	}
}

static int ascending(const void *a, const void *b)
{
	return KT_DESCENDING(*(const int64_t *)b, *(const int64_t *)a);
}

static void percentiles_are_exact_for_few_and_close_for_many(void **state)
{
	static int64_t durations[20000];
	static const size_t counts[] = { 1, 2, 99, 512, 513, ARRAY_SIZE(durations) };
	uint64_t random = 3;

	for (size_t c = 0; c < ARRAY_SIZE(counts); c++) {
		struct kt_distribution halves[2] = { 0 };

		for (size_t i = 0; i < counts[c]; i++) {
			durations[i] =
				i % 4 ? 700 : (int64_t)(next_random(&random) >> (10 + i % 53));
			assert_true(
				kt_distribution_add(&halves[i % 2], 512, 0, durations[i], NULL));
		}
		assert_true(kt_distribution_merge(&halves[0], 512, &halves[1]));
		qsort(durations, counts[c], sizeof(*durations), ascending);
		for (unsigned int percent = 1; percent <= 100; percent++) {
			int64_t exact_ns = durations[(counts[c] * percent + 99) / 100 - 1];
			int64_t slack_ns = counts[c] <= 512 ? 0 : exact_ns / 32;

			assert_in_range(kt_distribution_percentile(&halves[0], percent),
					exact_ns - slack_ns, exact_ns + slack_ns);
		}
		kt_distribution_free(&halves[0]);
		kt_distribution_free(&halves[1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(parts_add_up_on_random_machines),
		cmocka_unit_test(parts_add_up_and_cycles_of_wakers_end_in_tangles),
		cmocka_unit_test(requests_add_up_and_cycles_of_calls_end_in_tangles),
		cmocka_unit_test(stats_account_for_every_nanosecond_and_call),
		cmocka_unit_test(percentiles_are_exact_for_few_and_close_for_many),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
