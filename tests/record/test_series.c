// SPDX-License-Identifier: MIT
/* The flight recorder's Prometheus series: their bound, and that no delay is dropped for it. */
#include <stdlib.h>
#include <string.h>

#include "../../cli/record/series.h"
#include "base/util.h"
#include "reading.h"

static const struct kutap_cgroup_names no_cgroup = { .stable_name = "" };
static struct series_set set;
static int64_t now_ns;

static void add(const char *service, const char *culprit, int64_t delay_ns)
{
	struct kutap_process process = { culprit, &no_cgroup };
	struct kutap_delay delay = { delay_ns, service, NULL,
				     &process, "",	.cause = KUTAP_CAUSE_CPU_WAIT };
	struct kutap_service_summary served = { service, .count = 1, .buckets[3] = 1 };

	series_add(&set, &(struct kutap_summary){
				 .start_ns = now_ns += NS_PER_S,
				 .dur_ns = NS_PER_S,
				 .services = (const struct kutap_service_summary *[]){ &served },
				 .service_count = 1,
				 .delays = (const struct kutap_delay *[]){ &delay },
				 .delay_count = 1,
			 });
}

/* The sum of the samples with that text in their line. */
static double sum_of(const char *wanted, int64_t time_ns, size_t *count)
{
	char *text, *rest;
	double sum = 0;
	size_t bytes;
	FILE *out = open_memstream(&text, &bytes);

	series_print(&set, out, time_ns);
	fclose(out);
	*count = 0;
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		if (*line != '#' && strstr(line, wanted)) {
			sum += strtod(strrchr(line, ' '), NULL);
			++*count;
		}
	}
	free(text);
	return sum;
}

static void the_bound_holds_and_a_new_culprit_gets_a_series(void **state)
{
	size_t count;

	for (size_t max_series = MIN_SERIES; max_series < 500; max_series += 97) {
		series_init(&set, max_series);
		srandom(max_series);
		for (int i = 0; i < 1000; i++) {
			char service[32], culprit[32];

			snprintf(service, sizeof(service), "api :%ld", random() % 100);
			snprintf(culprit, sizeof(culprit), "job-%d", i);
			add(service, culprit, (2 + random() % 20) * NS_PER_MS);
		}
		add("db :5432", "backup", 3 * NS_PER_S);
		sum_of("kutap_", INT64_MAX, &count);
		assert_int_equal(count, max_series);
		assert_true(sum_of("culprit=\"backup\"", INT64_MAX, &count) == 3);
		series_free(&set);
	}
}

static void what_gets_no_series_is_counted_as_other(void **state)
{
	size_t count;

	series_init(&set, MIN_SERIES);
	for (int i = 0; i < 4; i++)
		add("api :80", "cron", NS_PER_MS / 4);
	add("(other)", "", NS_PER_S);
	assert_float_equal(
		sum_of("victim=\"(other)\",victim_workload=\"\",cause=\"cpu_wait\"", 0, &count),
		1.001, 1e-6);
	assert_int_equal(count, 1);
	series_free(&set);
}

static void a_new_delay_begins_at_zero_and_an_idle_one_goes(void **state)
{
	const char *escaped = "culprit=\"a\\\"b\\\\x0a\"";
	size_t count;

	series_init(&set, MIN_SERIES);
	add("api :80", "a\"b\\x0a", 2 * NS_PER_S);
	assert_true(sum_of(escaped, NS_PER_S, &count) == 0 && count == 1);
	assert_true(sum_of(escaped, 16 * NS_PER_S, &count) == 2);
	assert_true(sum_of("le=\"0.0005\"", 0, &count) == 0);
	assert_true(sum_of("le=\"0.001\"", 0, &count) == 1);
	now_ns += 3600 * NS_PER_S;
	add("api :80", "cron", NS_PER_S);
	sum_of(escaped, INT64_MAX, &count);
	assert_int_equal(count, 0);
	series_free(&set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_bound_holds_and_a_new_culprit_gets_a_series),
		cmocka_unit_test(what_gets_no_series_is_counted_as_other),
		cmocka_unit_test(a_new_delay_begins_at_zero_and_an_idle_one_goes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
