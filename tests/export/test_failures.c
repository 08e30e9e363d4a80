/* SPDX-License-Identifier: MIT */
/* Failed allocations, damaged input, and options from a later release. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "copies.h"
#include "failing.h"

#define TRIM UINT32_MAX
#define MUTATIONS 150

static int make_trace(void **state)
{
	*state = open_workload(&(struct workload){
		.seed = 3, .events = 150, .cpus = 2, .threads = 3, .wild = true });
	return 0;
}

static int close_trace(void **state)
{
	kutap_trace_close(*state);
	return 0;
}

static int write_as(struct kutap_trace *trace, uint32_t format, int fd, struct kutap_error *error)
{
	struct kutap_export_options export = { sizeof(export), .format = format };
	struct kutap_trim_options trim = { sizeof(trim), .flags = KUTAP_TRIM_REDACT };

	return format == TRIM ? kutap_trace_trim(trace, &trim, fd, NULL, error)
			      : kutap_trace_export(trace, &export, fd, error);
}

/* Returns the size of what it wrote, or the error. */
static int convert(int from, uint32_t format, struct kutap_error *error)
{
	struct kutap_trace *trace;
	int fd = memfd_create("output", 0);
	int result = kutap_trace_open_fd(from, &trace, error);

	result = result ?: write_as(trace, format, fd, error);
	result = result ?: lseek(fd, 0, SEEK_END);
	kutap_trace_close(trace);
	close(fd);
	return result;
}

static void assert_each_failure_is_reported(int from, uint32_t format)
{
	int whole = convert(from, format, NULL);
	bool reached = true;

	assert_true(whole > 0);
	/* Opening any trace interns about 1,600 names, all in the same way. */
	for (long allocation = 0; reached;
	     allocation += allocation > 120 && allocation < 1500 ? 97 : 1) {
		struct kutap_error error = { 0 };
		int result;

		fail_allocation(allocation);
		result = convert(from, format, &error);
		stop_failing();
		reached = allocations_seen() > allocation;
		/* Without memory to compress it, a chunk is stored as it is. */
		if (result == -ENOMEM ? error.code != -ENOMEM
				      : result < whole || (result > whole && format != TRIM))
			fail_msg("format %u, allocation %ld: %d, %s", format, allocation, result,
				 error.message);
	}
	close(from);
}

static void a_failed_allocation_is_an_error(void **state)
{
	assert_each_failure_is_reported(exported(*state, NULL, KUTAP_EXPORT_KUTRACE), TRIM);
	assert_each_failure_is_reported(exported(*state, NULL, KUTAP_EXPORT_KUTRACE_JSON),
					KUTAP_EXPORT_PERFETTO);
	assert_each_failure_is_reported(trimmed(*state, NULL, 0), KUTAP_EXPORT_KUTRACE);
	assert_each_failure_is_reported(trimmed(*state, NULL, 0), KUTAP_EXPORT_KUTRACE_JSON);
}

static void a_full_disk_is_an_error(void **state)
{
	int fd = open("/dev/full", O_WRONLY);
	struct kutap_error error;

	for (uint32_t format = 0; format <= KUTAP_EXPORT_KUTRACE_JSON; format++)
		assert_int_equal(write_as(*state, format, fd, &error), -ENOSPC);
	assert_int_equal(write_as(*state, TRIM, fd, &error), -ENOSPC);
	close(fd);
}

/* Changes a few of the bytes that are in use. In text, digits become other digits. */
static void mutate(int fd, uint64_t *random)
{
	off_t bytes = lseek(fd, 0, SEEK_END);
	uint8_t *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	bool text = data[2] == '{';

	for (int changed = 0; changed < 12;) {
		uint8_t *byte = data + next_random(random) % bytes;

		if (text ? *byte < '1' || *byte > '9' : !*byte)
			continue;
		*byte = text ? '1' + next_random(random) % 9 : next_random(random);
		changed++;
	}
	munmap(data, bytes);
}

static void damaged_kutrace_files_are_read_or_refused(void **state)
{
	uint64_t random = 1;
	int converted = 0;

	for (int i = 0; i < MUTATIONS; i++) {
		int fd = exported(*state, NULL, KUTAP_EXPORT_KUTRACE + i % 2);
		struct kutap_error error = { 0 };
		int result;

		mutate(fd, &random);
		result = convert(fd, i % 5 == 4 ? TRIM : (uint32_t)i % 5, &error);
		if (result < 0)
			assert_true(error.code == result && *error.message);
		converted += result > 0;
		close(fd);
	}
	assert_true(converted > MUTATIONS / 2);
}

static void unknown_options_are_refused(void **state)
{
	struct kutap_export_options export = { sizeof(export), .format = 99 };
	struct kutap_trim_options trim = { sizeof(trim), .flags = 1 << 20 };

	assert_int_equal(kutap_trace_export(*state, &export, -1, NULL), -EOPNOTSUPP);
	assert_int_equal(kutap_trace_trim(*state, &trim, -1, NULL, NULL), -EOPNOTSUPP);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_failed_allocation_is_an_error),
		cmocka_unit_test(a_full_disk_is_an_error),
		cmocka_unit_test(damaged_kutrace_files_are_read_or_refused),
		cmocka_unit_test(unknown_options_are_refused),
	};

	return cmocka_run_group_tests(tests, make_trace, close_trace);
}
