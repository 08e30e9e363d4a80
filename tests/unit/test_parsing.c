/* SPDX-License-Identifier: MIT */
/* Durations, sizes and times as people type and read them. */
#include <errno.h>
#include <string.h>

#include "reading.h"

#define S INT64_C(1000000000)

struct example {
	const char *text;
	int64_t value;
};

static void assert_refused(const char *text, int result, const struct kutap_error *error)
{
	if (result >= 0)
		fail_msg("'%s' was accepted", text);
	assert_int_equal(error->code, result);
	if (!strstr(error->message, text))
		fail_msg("the message for '%s' is: %s", text, error->message);
}

static void durations(void **state)
{
	static const struct example good[] = {
		{ "0", 0 },
		{ "2", 2 * S },
		{ "1.5s", 1500000000 },
		{ ".5s", 500000000 },
		{ "250ms", 250000000 },
		{ "80us", 80000 },
		{ "80\u00b5s", 80000 },
		{ "80\u03bcs", 80000 },
		{ "20ns", 20 },
		{ "2m", 120 * S },
		{ "1h", 3600 * S },
		{ "0.29s", 290000000 },
		{ "1.25 ms", 1250000 },
		{ "0.000000001", 1 },
		{ "100000000.000000001s", 100000000 * S + 1 },
	};
	static const char *const bad[] = {
		"",
		"s",
		".",
		"1x",
		"1sx",
		"1.2.3s",
		"1,5s",
		"-1s",
		"nan",
		"inf",
		"0x10",
		"9999999999s",
		"99999999999999999999999ns",
	};
	struct kutap_error error;
	int64_t ns;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		if (kutap_parse_duration(good[i].text, &ns, &error))
			fail_msg("%s", error.message);
		assert_int_equal(ns, good[i].value);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_refused(bad[i], kutap_parse_duration(bad[i], &ns, &error), &error);
	assert_int_equal(kutap_parse_duration("soon", &ns, NULL), -EINVAL);
}

static void sizes(void **state)
{
	static const struct example good[] = {
		{ "4096", 4096 },      { "812 bytes", 812 }, { "64k", 65536 },
		{ "64K", 65536 },      { "64M", 64 << 20 },  { "64MB", 64 << 20 },
		{ "64MiB", 64 << 20 }, { "1.5G", 3 << 29 },  { "2T", INT64_C(1) << 41 },
	};
	static const char *const bad[] = {
		"", "M", "-1", "64Q", "64MiBs", "1.2.3M", "99999999999G", "18446744073709551616",
	};
	struct kutap_error error;
	uint64_t bytes;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		if (kutap_parse_size(good[i].text, &bytes, &error))
			fail_msg("%s", error.message);
		assert_int_equal(bytes, good[i].value);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_refused(bad[i], kutap_parse_size(bad[i], &bytes, &error), &error);
}

static void durations_are_written_with_three_digits(void **state)
{
	static const struct example examples[] = {
		{ "0 ns", 0 },		 { "999 ns", 999 },	   { "1.25 ms", 1250000 },
		{ "87.2 ms", 87240000 }, { "123 ms", 123456789 },  { "1.00 s", 999999999 },
		{ "10.0 ms", 9999999 },	 { "-1.25 ms", -1250000 },
	};
	char text[KUTAP_DURATION_TEXT_BYTES];

	for (size_t i = 0; i < ARRAY_SIZE(examples); i++)
		assert_string_equal(kutap_format_duration(examples[i].value, text),
				    examples[i].text);
	assert_int_equal(kutap_format_duration(INT64_MIN, text)[0], '-');
	assert_in_range(kutap_format_duration(INT64_MAX, text)[0], '1', '9');
}

static void times_in_a_trace_that_crosses_midnight(void **state)
{
	static const struct example good[] = {
		{ "1.5s", 1500000000 }, { "-1s", 7199 * S },
		{ "23:13:20", 0 },	{ "23:13:27.113", 7113000000 },
		{ "23:14", 40 * S },	{ "00:13:20.000000001", 3600 * S + 1 },
	};
	static const char *const bad[] = { "", "-", "24:00:00", "23:61:00", "23:14:", "23:14:00x" };
	struct kutap_trace *trace = open_script("header utc_offset_s=3600\n0 0 run idle\nend 2h");
	struct kutap_error error;
	int64_t ns;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		if (kutap_trace_parse_time(trace, good[i].text, &ns, &error))
			fail_msg("%s", error.message);
		assert_int_equal(ns, good[i].value);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_refused(bad[i], kutap_trace_parse_time(trace, bad[i], &ns, &error), &error);
	assert_int_equal(kutap_trace_unix_ns(trace, 5), 1700000000 * S + 5);
	kutap_trace_close(trace);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(durations),
		cmocka_unit_test(sizes),
		cmocka_unit_test(durations_are_written_with_three_digits),
		cmocka_unit_test(times_in_a_trace_that_crosses_midnight),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
