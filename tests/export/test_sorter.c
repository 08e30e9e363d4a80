/* SPDX-License-Identifier: MIT */
#include "base/sorter.h"

#include "reading.h"

struct tally {
	uint64_t last;
	uint64_t sum;
	size_t count;
};

static int compare(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

static int take(const void *record, void *context, struct kutap_error *error)
{
	struct tally *tally = context;
	uint64_t value = *(const uint64_t *)record;

	assert_true(value >= tally->last);
	*tally = (struct tally){ value, tally->sum + value, tally->count + 1 };
	return 0;
}

static void every_record_comes_back_in_order(void **state)
{
	static const size_t counts[] = { 0, 1, 255, 256, 257, 512, 640, 20000 };

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		struct kt_sorter sorter = { sizeof(uint64_t), 256, compare };
		struct tally tally = { 0 };
		uint64_t random = i, sum = 0;

		for (size_t n = 0; n < counts[i]; n++) {
			uint64_t value = next_random(&random) % 5000;

			sum += value;
			assert_int_equal(kt_sorter_add(&sorter, &value, NULL), 0);
		}
		assert_int_equal(kt_sorter_drain(&sorter, take, &tally, NULL), 0);
		assert_int_equal(tally.count, counts[i]);
		assert_int_equal(tally.sum, sum);
		kt_sorter_free(&sorter);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(every_record_comes_back_in_order) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
