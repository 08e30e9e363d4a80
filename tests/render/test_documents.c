// SPDX-License-Identifier: MIT
/* Pages and reports through the library, with each of its allocations failing in turn. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <kutap/flame.h>
#include <kutap/report.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "failing.h"
#include "script.h"

#define OUTPUT_BYTES (1 << 20)
#define FINDING "api/100 was held up for 28.0 ms"

static const char script[] = "thread api 100\n"
			     "thread batch 200\n"
			     "stacks period=10ms\n"
			     "stack s parse serve main\n"
			     "2ms 0 stack wait api s 28ms\n"
			     "0 0 run api\n"
			     "0 0 frequency 0 800000\n"
			     "1ms 0 mark request 1\n"
			     "1ms 0 rpc begin 5 Get\n"
			     "2ms 0 switch batch runnable\n"
			     "30ms 0 switch api sleeping\n"
			     "31ms 0 wakeup batch\n"
			     "32ms 0 mark /request 1\n"
			     "end 40ms\n";

/* Five fast requests, and one that lies unread while its server sleeps. */
#define TURN(ms)                                                                              \
#ms "ms 0 socket arrive a 10\n+1us 0 syscall_enter read 3\n+1us 0 socket read a 10\n" \
	    "+1us 0 syscall_exit read 10\n" REPLY
#define REPLY "+9us 0 syscall_enter write 3\n+1us 0 socket write a\n+1us 0 syscall_exit write 10\n"
static const char server_script[] =
	"fact hooks switch,syscall,wakeup,socket\n"
	"thread cache 100\n"
	"tcp a 10.0.0.1:6000 10.0.0.9:50001 +accepted\n"
	"0 0 run cache\n" TURN(1) TURN(2) TURN(3) TURN(4)
		TURN(5) "9ms 0 syscall_enter nanosleep\n"
			"+1us 0 switch idle sleeping\n"
			"10ms 0 socket arrive a 10\n"
			"200ms 0 wakeup cache 0 +hrtimer\n"
			"+1us 0 switch cache\n"
			"+1us 0 syscall_exit nanosleep 0\n"
			"+1us 0 syscall_enter read 3\n"
			"+1us 0 socket read a 10\n"
			"+1us 0 syscall_exit read 10\n" REPLY "end 210ms\n";

static int input, output;
static bool tries_all;

static int write_page(struct kutap_trace *trace, struct kutap_error *error)
{
	struct kutap_selection window = { sizeof(window), .from_ns = 1000 };
	struct kutap_picture_options options = { sizeof(options), &window };

	return kutap_viewer_write(&trace, 1, &options, output, error);
}

static int write_flame_page(struct kutap_trace *trace, struct kutap_error *error)
{
	struct kutap_flame_options options = { sizeof(options), .kind = KUTAP_PROFILE_WALL };

	return kutap_flame_page_write(trace, &options, output, error);
}

static int write_report(struct kutap_trace *trace, struct kutap_error *error)
{
	struct kutap_report *report;
	int result = kutap_report_open(trace, NULL, &report, error);

	if (!result)
		result = kutap_report_write(report, KUTAP_REPORT_MARKDOWN, output, error);
	kutap_report_close(report);
	return result;
}

typedef int writer_fn(struct kutap_trace *trace, struct kutap_error *error);

/* Leaves what was written in `text`. */
static int attempt(writer_fn *write, long allowed, char *text, struct kutap_error *error)
{
	struct kutap_trace *trace;
	int result;

	assert_int_equal(lseek(input, 0, SEEK_SET) | lseek(output, 0, SEEK_SET), 0);
	assert_int_equal(ftruncate(output, 0), 0);
	assert_int_equal(kutap_trace_open_fd(input, &trace, NULL), 0);
	fail_allocation(allowed);
	result = write(trace, error);
	stop_failing();
	kutap_trace_close(trace);
	memset(text, 0, OUTPUT_BYTES);
	assert_in_range(pread(output, text, OUTPUT_BYTES, 0), 0, OUTPUT_BYTES - 1);
	return result;
}

static void assert_all_or_nothing(writer_fn *write, const char *words, long stride)
{
	static char whole[OUTPUT_BYTES], text[OUTPUT_BYTES];
	long failures = 0, count;

	assert_int_equal(attempt(write, -1, whole, NULL), 0);
	assert_non_null(strstr(whole, words));
	count = allocations_seen();
	for (long allowed = 0; allowed <= count; allowed += tries_all ? 1 : stride) {
		struct kutap_error error = { 0 };
		int result = attempt(write, allowed, text, &error);

		failures += result != 0;
		if (result ? result != -ENOMEM || error.code != -ENOMEM || *text
			   : strcmp(text, whole) != 0)
			fail_msg("allocation %ld: %d, %s", allowed, result, error.message);
	}
	assert_true(failures > 10);
}

static void a_page_is_whole_or_an_error(void **state)
{
	assert_all_or_nothing(write_page, FINDING, 1);
}

static void a_flame_page_is_whole_or_an_error(void **state)
{
	assert_all_or_nothing(write_flame_page, "\"parse\"", 1);
}

static void a_report_is_whole_or_an_error(void **state)
{
	assert_all_or_nothing(write_report, FINDING, 1);
}

static void a_servers_report_is_whole_or_an_error(void **state)
{
	int usual_input = input;

	input = memfd_create("server", 0);
	script_write(server_script, input, false);
	assert_all_or_nothing(write_report, "(stall-1.png)", 7);
	close(input);
	input = usual_input;
}

static int misuse_a_report(struct kutap_trace *trace, struct kutap_error *error)
{
	struct kutap_report_options options = { sizeof(options), .max_stalls = 101 };
	struct kutap_report *report;
	struct kutap_picture *picture;
	const char *name;

	assert_int_equal(kutap_request_picture_open(trace, NULL, &picture, error), -EINVAL);
	assert_null(picture);
	assert_int_equal(kutap_report_open(trace, &options, &report, error), -EINVAL);
	assert_null(report);
	options = (struct kutap_report_options){ sizeof(options), .theme = 2 };
	assert_int_equal(kutap_report_open(trace, &options, &report, error), -EOPNOTSUPP);
	options.size = offsetof(struct kutap_report_options, theme);
	assert_int_equal(kutap_report_open(trace, &options, &report, error), 0);
	assert_non_null(kutap_report_picture(report, 1, &name));
	assert_string_equal(name, "stall-1.png");
	assert_null(kutap_report_picture(report, 2, &name));
	assert_int_equal(kutap_report_write(report, 3, output, error), -EOPNOTSUPP);
	assert_int_equal(kutap_report_write(report, KUTAP_REPORT_PDF, -1, error), -EBADF);
	kutap_report_close(report);
	return kutap_viewer_write(&trace, 0, NULL, output, error);
}

static void bad_options_are_errors_and_older_callers_are_served(void **state)
{
	static char text[OUTPUT_BYTES];

	assert_int_equal(attempt(misuse_a_report, -1, text, NULL), -EINVAL);
	assert_string_equal(text, "");
}

/* With --all, the longest test also fails every allocation. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_page_is_whole_or_an_error),
		cmocka_unit_test(a_flame_page_is_whole_or_an_error),
		cmocka_unit_test(a_report_is_whole_or_an_error),
		cmocka_unit_test(a_servers_report_is_whole_or_an_error),
		cmocka_unit_test(bad_options_are_errors_and_older_callers_are_served),
	};

	tries_all = argc > 1 && !strcmp(argv[1], "--all");
	input = memfd_create("trace", 0);
	output = memfd_create("document", 0);
	script_write(script, input, false);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
