/* SPDX-License-Identifier: MIT */
/* Each allocation fails in turn. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "failing.h"
#include "reading.h"

/* Returns the number of spans, or the error. */
static int count_spans(const void *data, size_t bytes, struct kutap_error *error)
{
	static const char *const comms[] = { "api*" };
	static const uint32_t tids[] = { 1004 };
	const struct kutap_selection selection = {
		.size = sizeof(selection),
		.from_ns = 1000,
		.tids = tids,
		.tid_count = 1,
		.comms = comms,
		.comm_count = 1,
	};
	const struct kutap_cursor_options options = { .size = sizeof(options),
						      .selection = &selection };
	struct kutap_totals totals = { .size = sizeof(totals) };
	struct kutap_cursor *cursor = NULL;
	struct kutap_trace *trace = NULL;
	struct kutap_span span;
	int spans = 0, result = kutap_trace_open_memory(data, bytes, &trace, error);

	if (!result)
		result = kutap_trace_count(trace, NULL, &totals, error);
	if (!result)
		result = kutap_cursor_open(trace, &options, &cursor, error);
	while (cursor &&
	       (result = kutap_cursor_read_spans(cursor, &span, 1, sizeof(span), error)) > 0)
		spans++;
	kutap_cursor_close(cursor);
	kutap_trace_close(trace);
	return result ? result : spans;
}

static void assert_each_failure_is_reported(const void *data, size_t bytes)
{
	int whole = count_spans(data, bytes, NULL);

	assert_true(whole > 0);
	for (long allocation = 0;; allocation++) {
		struct kutap_error error = { 0 };
		int result;
		bool reached;

		fail_allocation(allocation);
		result = count_spans(data, bytes, &error);
		stop_failing();
		reached = allocations_seen() > allocation;
		if (result != whole && (result != -ENOMEM || error.code != -ENOMEM))
			fail_msg("allocation %ld: %d, %s", allocation, result, error.message);
		if (!reached) {
			assert_true(allocation > 20);
			return;
		}
	}
}

static void a_failed_allocation_is_an_error_and_never_a_wrong_result(void **state)
{
	struct workload workload = {
		.seed = 1, .events = 300, .cpus = 2, .threads = 8, .compress = true
	};
	int fd = memfd_create("trace", 0);
	size_t bytes;
	void *data;

	assert_int_equal(workload_write(&workload, fd, NULL), 0);
	bytes = lseek(fd, 0, SEEK_END);
	data = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, fd, 0);
	assert_true(data != MAP_FAILED);
	assert_each_failure_is_reported(data, bytes);
	assert_each_failure_is_reported(data, bytes - 1);
	munmap(data, bytes);
	close(fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_failed_allocation_is_an_error_and_never_a_wrong_result),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
