// SPDX-License-Identifier: MIT
/* Pages of ftrace's ring buffer, laid out by hand. */
#include <string.h>

#include "reading.h"
#include "record/tracefs/page.h"

#define HEAD(type, delta) ((type) | (delta) << 5)
#define START 1000

static uint32_t memory[64];

static struct kt_page open_page(const uint32_t *entries, size_t bytes, uint32_t flags)
{
	memset(memory, 0, sizeof(memory));
	memory[0] = START;
	memory[2] = bytes | flags;
	memcpy(&memory[4], entries, bytes);
	return kt_page_open((const uint8_t *)memory, sizeof(memory));
}

static void assert_next(struct kt_page *page, uint64_t stamp, uint32_t first_word, uint32_t bytes)
{
	uint32_t length = 0;
	const uint8_t *data = kt_page_next(page, &length);

	assert_non_null(data);
	assert_int_equal(page->stamp, stamp);
	assert_int_equal(kt_read_number(data, 4, false), first_word);
	assert_int_equal(length, bytes);
}

static void each_kind_of_entry(void **state)
{
	/* clang-format off */
	static const uint32_t entries[] = {
		HEAD(2, 5), 11, 0,
		HEAD(KT_PAGE_LONG_RECORD, 1), 4 + 8, 22, 0,
		HEAD(KT_PAGE_PADDING, 2), 8, 99,
		HEAD(KT_PAGE_TIME_EXTEND, 3), 1,
		HEAD(1, 0), 33,
		HEAD(KT_PAGE_TIME_STAMP, 7), 2,
		HEAD(1, 1), 44,
		HEAD(KT_PAGE_PADDING, 0), 4,
		HEAD(1, 1), 99,
	};
	/* clang-format on */
	struct kt_page page = open_page(entries, sizeof(entries), 0);
	uint32_t bytes;

	assert_false(page.follows_loss);
	assert_next(&page, START + 5, 11, 8);
	assert_next(&page, START + 6, 22, 8);
	assert_next(&page, START + 11 + (1 << 27), 33, 4);
	assert_next(&page, 8 + (2 << 27), 44, 4);
	assert_null(kt_page_next(&page, &bytes));
}

static void a_record_that_overruns_its_page_ends_it(void **state)
{
	static const uint32_t overruns[][2] = { { HEAD(2, 0), 0 },
						{ HEAD(KT_PAGE_LONG_RECORD, 0), 0 },
						{ HEAD(KT_PAGE_LONG_RECORD, 0), UINT32_MAX } };
	uint32_t bytes;

	for (size_t i = 0; i < ARRAY_SIZE(overruns); i++) {
		struct kt_page page = open_page(overruns[i], sizeof(overruns[i]), 0);

		assert_null(kt_page_next(&page, &bytes));
	}
}

static void the_count_of_a_loss_follows_the_records(void **state)
{
	static const uint32_t entries[] = { HEAD(1, 0), 11 };
	struct kt_page page = open_page(entries, sizeof(entries), KT_PAGE_FOLLOWS_LOSS);

	assert_true(page.follows_loss && !page.lost_records);
	memory[2] |= KT_PAGE_COUNTS_LOSS;
	memory[6] = 1234;
	page = kt_page_open((const uint8_t *)memory, sizeof(memory));
	assert_int_equal(page.lost_records, 1234);
	assert_next(&page, START, 11, 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_kind_of_entry),
		cmocka_unit_test(a_record_that_overruns_its_page_ends_it),
		cmocka_unit_test(the_count_of_a_loss_follows_the_records),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
