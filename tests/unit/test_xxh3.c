// SPDX-License-Identifier: MIT
/* The stand-in for libxxhash must give its results, or files would not open on other hosts. */
#include "base/fallback/xxhash.h"
#include "base/table.h"
#include "format/file.h"
#include "reading.h"

static void every_length_hashes_as_in_the_library(void **state)
{
	static uint8_t data[3300];
	uint64_t random = 1;

	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = next_random(&random);
	for (size_t bytes = 0; bytes < sizeof(data); bytes++) {
		uint64_t seed = next_random(&random);

		assert_int_equal(kt_xxh3(data + 1, bytes, 0), kt_checksum(data + 1, bytes));
		assert_int_equal(kt_xxh3(data, bytes, seed), kt_hash(data, bytes, seed));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_length_hashes_as_in_the_library),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
