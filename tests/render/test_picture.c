// SPDX-License-Identifier: MIT
/* What only a caller of the library can see. tests/cli/test_render.py looks at the pictures. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cairo.h>
#include <cmocka.h>
#include <errno.h>
#include <kutap/render.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "script.h"

static int open_trace(void **state)
{
	int fd = memfd_create("trace", 0), result;

	script_write("thread api 100\n"
		     "0 0 run api\n"
		     "200us 0 gap\n"
		     "600us 0 lost syscall 3\n"
		     "600us 0 run api\n"
		     "end 1ms\n",
		     fd, false);
	lseek(fd, 0, SEEK_SET);
	result = kutap_trace_open_fd(fd, (struct kutap_trace **)state, NULL);
	close(fd);
	return result;
}

static int close_trace(void **state)
{
	kutap_trace_close(*state);
	return 0;
}

static int open_picture(void **state, const void *options, struct kutap_picture **picture)
{
	return kutap_picture_open((struct kutap_trace **)state, 1, options, picture, NULL);
}

static void no_options_give_the_default_and_notes_tell_of_losses(void **state)
{
	struct kutap_picture *picture;
	uint32_t width, height;

	assert_int_equal(open_picture(state, NULL, &picture), 0);
	kutap_picture_size(picture, &width, &height);
	assert_int_equal(width, 1600);
	assert_non_null(strstr(kutap_picture_note(picture, 0), "lost over 400 µs"));
	assert_null(kutap_picture_note(picture, 1));
	kutap_picture_close(picture);
}

static void options_may_be_older_or_newer_than_the_library(void **state)
{
	struct {
		struct kutap_picture_options known;
		uint64_t newer;
	} options = { { .size = sizeof(options) } };
	struct kutap_picture *picture;

	assert_int_equal(open_picture(state, &options, &picture), 0);
	kutap_picture_close(picture);
	options.newer = 1;
	assert_int_equal(open_picture(state, &options, &picture), -EOPNOTSUPP);
	assert_null(picture);
	options.newer = 0;
	options.known.reserved = 1;
	assert_int_equal(open_picture(state, &options, &picture), -EOPNOTSUPP);

	options.known.width = 1;
	options.known.size = offsetof(struct kutap_picture_options, width);
	assert_int_equal(open_picture(state, &options, &picture), 0);
	kutap_picture_close(picture);
	options.known.size = 0;
	assert_int_equal(open_picture(state, &options, &picture), -EINVAL);
}

static void bad_arguments_are_refused(void **state)
{
	struct kutap_selection late = { .size = sizeof(late), .from_ns = INT64_MAX };
	struct kutap_picture_options options = { .size = sizeof(options), .selection = &late };
	struct kutap_picture *picture;

	assert_int_equal(open_picture(state, &options, &picture), -ERANGE);
	options = (struct kutap_picture_options){ .size = sizeof(options), .theme = 99 };
	assert_int_equal(open_picture(state, &options, &picture), -EOPNOTSUPP);
	assert_int_equal(kutap_picture_open(NULL, 0, NULL, &picture, NULL), -EINVAL);

	assert_int_equal(open_picture(state, NULL, &picture), 0);
	assert_int_equal(kutap_picture_write(picture, 99, -1, NULL), -EOPNOTSUPP);
	for (uint32_t format = 0; format <= KUTAP_PICTURE_PDF; format++)
		assert_int_equal(kutap_picture_write(picture, format, -1, NULL), -EBADF);
	kutap_picture_close(picture);
}

static void drawing_fills_the_stated_size_and_leaves_the_context_as_it_was(void **state)
{
	cairo_surface_t *surface = cairo_recording_surface_create(CAIRO_CONTENT_COLOR_ALPHA, NULL);
	cairo_t *cairo = cairo_create(surface);
	struct kutap_picture *picture;
	double x, y, inked_width, inked_height;
	uint32_t width, height;

	assert_int_equal(open_picture(state, NULL, &picture), 0);
	kutap_picture_size(picture, &width, &height);
	cairo_translate(cairo, 30, 40);
	cairo_set_line_width(cairo, 9);
	assert_int_equal(kutap_picture_draw(picture, cairo, NULL), 0);
	assert_true(cairo_get_line_width(cairo) == 9);
	cairo_recording_surface_ink_extents(surface, &x, &y, &inked_width, &inked_height);
	assert_true(x == 30 && y == 40 && inked_width == width && inked_height == height);
	cairo_destroy(cairo);
	cairo_surface_destroy(surface);
	kutap_picture_close(picture);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_options_give_the_default_and_notes_tell_of_losses),
		cmocka_unit_test(options_may_be_older_or_newer_than_the_library),
		cmocka_unit_test(bad_arguments_are_refused),
		cmocka_unit_test(drawing_fills_the_stated_size_and_leaves_the_context_as_it_was),
	};

	return cmocka_run_group_tests(tests, open_trace, close_trace);
}
