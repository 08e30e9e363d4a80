/* SPDX-License-Identifier: MIT */
/* How commands write files. Each test runs in an empty folder. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "message.h"
#include "output.h"
#include "reading.h"

#define OUTPUT_TEST(test) cmocka_unit_test_setup_teardown(test, enter_folder, remove_folder)

static char folder[PATH_MAX];

static int enter_folder(void **state)
{
	snprintf(folder, sizeof(folder), "%s/kutap-output-XXXXXX", P_tmpdir);
	return !mkdtemp(folder) || chdir(folder);
}

static size_t count_files(bool and_remove)
{
	glob_t files = { 0 };
	size_t count;

	glob("*", 0, NULL, &files);
	for (count = 0; count < files.gl_pathc; count++)
		if (and_remove)
			remove(files.gl_pathv[count]);
	globfree(&files);
	return count;
}

static int remove_folder(void **state)
{
	count_files(true);
	return chdir("/") || rmdir(folder);
}

static void write_whole(const char *path, const char *text)
{
	struct output output;

	assert_int_equal(output_open(&output, path, 0600), STATUS_OK);
	assert_int_equal(output_write(&output, text, strlen(text)), STATUS_OK);
	assert_int_equal(output_commit(&output), STATUS_OK);
}

static void assert_reads(int fd, const char *wanted)
{
	char text[16] = "";

	assert_int_equal(read(fd, text, sizeof(text) - 1), strlen(wanted));
	assert_string_equal(text, wanted);
	close(fd);
}

static struct stat status_of(const char *path)
{
	struct stat status;

	assert_int_equal(lstat(path, &status), 0);
	return status;
}

static void an_old_file_is_replaced_only_by_a_whole_one(void **state)
{
	struct output output;

	write_whole("out", "old");
	assert_int_equal(output_open(&output, "out", 0600), STATUS_OK);
	assert_int_equal(output_write(&output, "half", 4), STATUS_OK);
	output_discard(&output);
	assert_reads(open("out", O_RDONLY), "old");

	assert_int_equal(chmod("out", 0666), 0);
	write_whole("out", "new");
	assert_reads(open("out", O_RDONLY), "new");
	assert_int_equal(status_of("out").st_mode, S_IFREG | 0600);
	assert_int_equal(count_files(false), 1);
}

static void a_planted_link_is_not_followed(void **state)
{
	struct output output;

	write_whole("precious", "old");
	assert_int_equal(symlink("precious", "soft") || link("precious", "hard"), 0);
	assert_int_equal(symlink("absent", "dangling"), 0);
	write_whole("soft", "new");
	write_whole("hard", "new");
	assert_int_equal(output_open_growing(&output, "dangling", 0600), STATUS_OK);
	assert_int_equal(output_commit(&output), STATUS_OK);
	assert_reads(open("precious", O_RDONLY), "old");
	assert_reads(open("soft", O_RDONLY | O_NOFOLLOW), "new");
	assert_int_equal(count_files(false), 4);
}

static void fifos_and_descriptors_are_written_directly(void **state)
{
	char path[32];
	int ends[2], reader;

	assert_int_equal(mkfifo("fifo", 0600), 0);
	reader = open("fifo", O_RDONLY | O_NONBLOCK);
	write_whole("fifo", "one");
	assert_reads(reader, "one");
	assert_true(S_ISFIFO(status_of("fifo").st_mode));

	assert_int_equal(pipe(ends), 0);
	snprintf(path, sizeof(path), "/dev/fd/%d", ends[1]);
	write_whole(path, "two");
	assert_int_equal(close(ends[1]), 0);
	assert_reads(ends[0], "two");
}

static void a_growing_file_can_be_found_before_it_is_whole(void **state)
{
	struct output output;

	assert_int_equal(output_open_growing(&output, "out", 0600), STATUS_OK);
	assert_int_equal(output_write(&output, "first", 5), STATUS_OK);
	assert_reads(open("out", O_RDONLY), "first");
	assert_int_equal(output_commit(&output), STATUS_OK);

	assert_int_equal(output_open_growing(&output, "out", 0600), STATUS_OK);
	assert_int_equal(output_write(&output, "second", 6), STATUS_OK);
	assert_reads(open(output_keep_temp(&output), O_RDONLY), "second");
	assert_reads(open("out", O_RDONLY), "first");
}

static void impossible_paths_fail_at_once_and_long_ones_work(void **state)
{
	char longest[NAME_MAX + 1] = "";
	struct output output;

	assert_int_equal(output_open(&output, ".", 0600), STATUS_FAILURE);
	assert_int_equal(output_open(&output, "absent/", 0600), STATUS_FAILURE);
	assert_int_equal(output_open(&output, "absent/out", 0600), STATUS_FAILURE);
	assert_int_equal(output_open(&output, "", 0600), STATUS_MISUSE);
	assert_int_equal(count_files(false), 0);
	write_whole(memset(longest, 'x', NAME_MAX), "new");
	assert_reads(open(longest, O_RDONLY), "new");
}

static void under_sudo_the_file_is_the_users(void **state)
{
	setenv("SUDO_UID", "1234", 1);
	setenv("SUDO_GID", "5678", 1);
	write_whole("out", "new");
	unsetenv("SUDO_UID");
	assert_int_equal(status_of("out").st_uid, geteuid() ? geteuid() : 1234);
	assert_int_equal(status_of("out").st_gid, geteuid() ? getegid() : 5678);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		OUTPUT_TEST(an_old_file_is_replaced_only_by_a_whole_one),
		OUTPUT_TEST(a_planted_link_is_not_followed),
		OUTPUT_TEST(fifos_and_descriptors_are_written_directly),
		OUTPUT_TEST(a_growing_file_can_be_found_before_it_is_whole),
		OUTPUT_TEST(impossible_paths_fail_at_once_and_long_ones_work),
		OUTPUT_TEST(under_sudo_the_file_is_the_users),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
