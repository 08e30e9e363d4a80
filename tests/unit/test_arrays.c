/* SPDX-License-Identifier: MIT */
/* The arrays that grow with kt_reserve(). */
#include <stdlib.h>

#include "base/util.h"
#include "reading.h"

struct element {
	size_t number;
	char rest[120];
};

static void a_large_array_grows_seldom_and_has_little_to_spare(void **state)
{
	const size_t count = 70000;
	struct element *array = NULL;
	size_t capacity = 0, growths = 0;

	for (size_t i = 0; i < count; i++) {
		growths += i == capacity;
		assert_true(kt_reserve(array, capacity, i + 1));
		assert_int_equal(array[i].number, 0);
		array[i].number = i + 1;
	}
	for (size_t i = 0; i < capacity; i++)
		assert_int_equal(array[i].number, i < count ? i + 1 : 0);
	assert_in_range(capacity, count, count + count / 8);
	assert_in_range(growths, 1, 40);
	free(array);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_large_array_grows_seldom_and_has_little_to_spare),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
