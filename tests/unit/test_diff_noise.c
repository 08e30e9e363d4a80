// SPDX-License-Identifier: MIT
/* The verdicts of a comparison, on made-up latencies that are skewed and correlated in time. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "analyze/diff/noise.h"
#include "base/util.h"

#define PAIRS 200
#define MAX_REQUESTS 1500

struct load {
	int count;
	double factor; /* of every latency */
	int memory; /* for about this many requests, the level of latency stays alike */
	double rare_share; /* of requests that take 30 times as long */
	/* These requests take `slow_factor` times as long. */
	int slow_from;
	int slow_to;
	double slow_factor;
	double disk_share; /* of requests that also wait for a disk, for 20 times the usual */
};

static unsigned short seed[3];

static double normal(void)
{
	return sqrt(-2 * log(1 - erand48(seed))) * cos(2 * M_PI * erand48(seed));
}

static int ascending(const void *left, const void *right)
{
	return KT_ASCENDING(*(const int64_t *)left, *(const int64_t *)right);
}

static struct kutap_diff_latency make(struct kt_stretches *stretches, const struct load *load)
{
	int64_t all_ns[MAX_REQUESTS], total_ns = 0;
	double kept = load->memory ? 1 - 1.0 / load->memory : 0, level = normal();

	for (int i = 0; i < load->count; i++) {
		double ns = 1e5 * load->factor * exp(0.4 * level) * (0.5 + erand48(seed));
		int64_t disk_ns = erand48(seed) < load->disk_share ? 2 * NS_PER_MS : 0;
		struct kt_stretch *stretch;

		ns *= erand48(seed) < load->rare_share ? 30 : 1;
		ns *= i >= load->slow_from && i < load->slow_to ? load->slow_factor : 1;
		total_ns += all_ns[i] = (int64_t)ns + disk_ns;
		stretch = kt_stretches_add(stretches, i * NS_PER_MS, all_ns[i]);
		assert_non_null(stretch);
		stretch->cause_ns[KUTAP_CAUSE_RUNNING] += (int64_t)ns;
		stretch->cause_ns[KUTAP_CAUSE_DISK] += disk_ns;
		level = kept * level + sqrt(1 - kept * kept) * normal();
	}
	qsort(all_ns, load->count, sizeof(*all_ns), ascending);
	return (struct kutap_diff_latency){ .mean_ns = total_ns / load->count,
					    .p50_ns = all_ns[load->count / 2] };
}

static struct kutap_diff_service judge(struct load before, struct load after)
{
	struct kt_stretches sides[2] = { { 0 } };
	struct kt_diff_test test = { { &sides[0], &sides[1] }, 1, 0.1 };
	struct kutap_diff_latency latencies[2];
	struct kutap_diff_service service = { .before = &latencies[0], .after = &latencies[1] };

	latencies[0] = make(&sides[0], &before);
	latencies[1] = make(&sides[1], &after);
	kt_diff_judge(&test, &service);
	service.before = service.after = NULL;
	free(sides[0].all);
	free(sides[1].all);
	return service;
}

static int count_outcomes(struct load before, struct load after, uint64_t outcomes)
{
	int count = 0;

	for (int i = 0; i < PAIRS; i++)
		count += !!(outcomes & KUTAP_BIT(judge(before, after).outcome));
	return count;
}

static void chance_is_seldom_a_change(void **state)
{
	static const struct {
		int counts[2];
		int memory;
		double rare_share;
	} cases[] = {
		{ { 20, 20 } },
		{ { 400, 400 }, 20 },
		{ { 400, 800 }, 80 },
		{ { 100, 1500 }, 0, 0.01 },
		{ { 1500, 100 }, 20, 0.01 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct load before = { cases[i].counts[0], 1, cases[i].memory,
				       cases[i].rare_share };
		struct load after = before;

		after.count = cases[i].counts[1];
		assert_in_range(
			count_outcomes(before, after,
				       KUTAP_BIT(KUTAP_DIFF_SLOWER) | KUTAP_BIT(KUTAP_DIFF_FASTER)),
			0, PAIRS / 20);
	}
}

static void a_lasting_change_is_found(void **state)
{
	struct load usual = { 500, 1 }, slow = { 300, 1.5 };
	struct load drifting = { 500, 1, 20 }, drifting_slow = { 500, 3, 20 };

	assert_in_range(count_outcomes(usual, slow, KUTAP_BIT(KUTAP_DIFF_SLOWER)), 190, PAIRS);
	assert_in_range(count_outcomes(slow, usual, KUTAP_BIT(KUTAP_DIFF_FASTER)), 190, PAIRS);
	assert_in_range(count_outcomes(drifting, drifting_slow, KUTAP_BIT(KUTAP_DIFF_SLOWER)), 170,
			PAIRS);
}

static void a_stall_is_no_change_and_hides_none(void **state)
{
	struct load usual = { 1000, 1 }, stalled = { 1000, 1, 0, 0, 400, 500, 200 };
	struct kutap_diff_service service = judge(usual, stalled);

	assert_int_equal(service.outcome, KUTAP_DIFF_STALLED_AFTER);
	assert_in_range(service.slow_from_ns, 380 * NS_PER_MS, 410 * NS_PER_MS);
	assert_in_range(service.slow_to_ns, 490 * NS_PER_MS, 580 * NS_PER_MS);
	assert_int_equal(judge(stalled, usual).outcome, KUTAP_DIFF_STALLED_BEFORE);
	stalled.factor = 2;
	assert_int_equal(judge(usual, stalled).outcome, KUTAP_DIFF_SLOWER);
}

static void a_change_that_begins_halfway_is_found(void **state)
{
	struct kutap_diff_service service =
		judge((struct load){ 1000, 1 }, (struct load){ 1000, 1, 0, 0, 550, 1000, 20 });

	assert_int_equal(service.outcome, KUTAP_DIFF_SLOWER);
	assert_in_range(service.slow_from_ns, 530 * NS_PER_MS, 570 * NS_PER_MS);
}

static void a_noisy_cause_hides_no_change_in_another(void **state)
{
	struct load usual = { 300, 1, .disk_share = 0.1 }, slow = { 300, 2.2, .disk_share = 0.1 };

	assert_in_range(count_outcomes(usual, slow, KUTAP_BIT(KUTAP_DIFF_SLOWER)), 160, PAIRS);
	assert_in_range(count_outcomes(usual, usual, KUTAP_BIT(KUTAP_DIFF_SLOWER)), 0, PAIRS / 40);
}

static void most_being_far_slower_is_a_change_however_they_vary(void **state)
{
	struct load wild = { 1500, 10, 0, 0, 0, 600, 30 };

	assert_int_equal(judge((struct load){ 30, 1 }, wild).outcome, KUTAP_DIFF_SLOWER);
}

static void stretches_stay_few_and_in_order(void **state)
{
	for (int order = 0; order < 3; order++) {
		struct kt_stretches stretches = { 0 };
		uint64_t count = 0;

		for (int i = 0; i < 20000; i++)
			assert_non_null(kt_stretches_add(
				&stretches, order ? order == 1 ? -i : nrand48(seed) : i, 1));
		assert_in_range(stretches.count, 20, 120);
		for (size_t i = 0; i < stretches.count; i++) {
			assert_true(!i || stretches.all[i - 1].last_ns < stretches.all[i].first_ns);
			count += stretches.all[i].count;
		}
		assert_int_equal(count, 20000);
		free(stretches.all);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(chance_is_seldom_a_change),
		cmocka_unit_test(a_lasting_change_is_found),
		cmocka_unit_test(a_stall_is_no_change_and_hides_none),
		cmocka_unit_test(a_change_that_begins_halfway_is_found),
		cmocka_unit_test(a_noisy_cause_hides_no_change_in_another),
		cmocka_unit_test(most_being_far_slower_is_a_change_however_they_vary),
		cmocka_unit_test(stretches_stay_few_and_in_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
