// SPDX-License-Identifier: MIT
/* The snapshot folder: what its limits evict, and what it does to a real directory. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "reading.h"
#include "record/retention/eviction.h"

#define MAX_SNAPSHOTS 16

/*
 * A character is a snapshot of 10 bytes, oldest first: '!' was asked for, a letter was caused by
 * that user's mark, and '.' by another trigger. In the result '_' is one that is evicted.
 */
static void assert_evicts(struct kt_limits limits, const char *before, const char *after)
{
	struct kt_stored_snapshot list[MAX_SNAPSHOTS] = { 0 };
	char result[MAX_SNAPSHOTS] = "";
	size_t count = strlen(before);
	bool stays;

	for (size_t i = 0; i < count; i++) {
		list[i].trace.bytes = 10;
		list[i].origin = before[i] == '.'   ? KT_ORIGIN_TRIGGER
				 : before[i] == '!' ? KT_ORIGIN_REQUEST
						    : before[i];
	}
	stays = kt_choose_evictions(&limits, list, count);
	for (size_t i = 0; i < count; i++)
		result[i] = list[i].evicted ? '_' : before[i];
	assert_string_equal(stays ? result : "refused", after);
}

static void the_oldest_go(void **state)
{
	assert_evicts((struct kt_limits){ 0 }, ".....", ".....");
	assert_evicts((struct kt_limits){ .count = 2 }, "....", "__..");
	assert_evicts((struct kt_limits){ .bytes = 39 }, "....", "_...");
	assert_evicts((struct kt_limits){ .bytes = 9 }, "..", "refused");
	assert_evicts((struct kt_limits){ .count = 2 }, "a..", "_..");
}

static void marks_replace_only_their_users_own(void **state)
{
	static const struct kt_limits same[] = { { 8, 0, true }, { 0, 80, true } };

	for (size_t i = 0; i < 2; i++) {
		assert_evicts(same[i], "....abbb", "....a_bb");
		assert_evicts(same[i], "....abcda", "...._bcda");
		assert_evicts(same[i], "....aabbc", "refused");
		assert_evicts(same[i], "aa.....", "aa_....");
		assert_evicts(same[i], "........a", "refused");
	}
	assert_evicts((struct kt_limits){ 2, 0, true }, ".aa", "._a");
}

static void triggers_replace_none_that_was_asked_for(void **state)
{
	static const struct kt_limits same[] = { { 4, 0, false, true }, { 0, 40, false, true } };

	for (size_t i = 0; i < 2; i++) {
		assert_evicts(same[i], "!!...", "!!_..");
		assert_evicts(same[i], "!!..!", "!!_.!");
		assert_evicts(same[i], "!!!.!", "_!!.!");
		assert_evicts(same[i], "!!!!.", "refused");
	}
	assert_evicts((struct kt_limits){ .count = 2 }, "!!!", "_!!");
	assert_evicts((struct kt_limits){ 1, 0, false, true }, ".!", "_!");
	assert_evicts((struct kt_limits){ 4, 0, true }, "!!a!", "_!a!");
}

static char sandbox[PATH_MAX];
static struct kutap_error error;

static int enter_sandbox(void **state)
{
	snprintf(sandbox, sizeof(sandbox), "%s/kutap-retention-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	return !mkdtemp(sandbox) || chdir(sandbox) || mkdir("d", 0750);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

static int remove_sandbox(void **state)
{
	return chdir("..") || nftw(basename(sandbox), remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static struct kutap_folder *open_folder(struct kutap_folder_options options)
{
	struct kutap_folder *folder;

	options.size = sizeof(options);
	assert_int_equal(kutap_folder_open("d/t.kutap", &options, &folder, &error), 0);
	return folder;
}

/* Without a text, it fails halfway. */
static int write_text(int fd, void *text, struct kutap_error *unused)
{
	assert_true(dprintf(fd, "%s", (char *)text ?: "half") > 0);
	return text ? 0 : -EPIPE;
}

/* A snapshot of 10 bytes. Without a rule, it was asked for. */
static int add(struct kutap_folder *folder, const char *rule, uint32_t uid)
{
	struct kutap_firing firing = { .rule = rule, .uid = uid };
	struct kutap_folder_add_options options = { sizeof(options), rule ? &firing : NULL };

	return kutap_folder_add(folder, &options, write_text, "0123456789", &error);
}

/* Lists the folder, with "3" for t.000003.kutap, and without the manifest. */
static void assert_files(const char *wanted)
{
	char text[256] = "";
	glob_t found;

	assert_int_equal(glob("d/*", GLOB_PERIOD, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *name = basename(found.gl_pathv[i]);
		char digit[2];

		if (sscanf(name, "t.00000%1[0-9]", digit) == 1)
			name = strstr(name, ".kutap") ? digit : name + strlen("t.00000");
		if (name[strspn(name, ".")] && strcmp(name, ".t.snapshots") != 0)
			snprintf(strchr(text, '\0'), 64, "%s%s", *text ? " " : "", name);
	}
	globfree(&found);
	assert_string_equal(text, wanted);
}

static void put_file(const char *path)
{
	int fd = creat(path, 0600);

	write_text(fd, "foreign", NULL);
	close(fd);
}

static mode_t mode_of(const char *path)
{
	struct stat status;

	assert_int_equal(lstat(path, &status), 0);
	return status.st_mode;
}

static void limits_outlast_the_handle_and_spare_other_files(void **state)
{
	struct kutap_folder_options options = { .max_snapshots = 2 };
	struct kutap_folder *folder = open_folder(options);

	assert_int_equal(access("d/.t.snapshots", F_OK), -1);
	assert_files("");
	put_file("d/t.000002.kutap");
	for (int i = 0; i < 3; i++)
		assert_int_equal(add(folder, NULL, 0), 0);
	assert_files("2 4 5");
	assert_string_equal(strstr(kutap_folder_status(folder)->last_path, "/d/t."),
			    "/d/t.000005.kutap");
	assert_int_equal(mode_of("d/t.000005.kutap"), S_IFREG | 0600);
	kutap_folder_close(folder);

	put_file("d/t.000004.kutap");
	assert_int_equal(symlink("absent", "d/t.000006.kutap"), 0);
	folder = open_folder(options);
	assert_int_equal(add(folder, NULL, 0) ?: add(folder, NULL, 0), 0);
	assert_files("2 4 6 7 8");
	kutap_folder_close(folder);
}

static void a_failure_adds_nothing_and_evicts_nothing(void **state)
{
	struct kutap_folder *folder = open_folder((struct kutap_folder_options){ .max_bytes = 10 });
	struct kutap_firing firing = { .rule = "runqueue>1ms" };
	struct kutap_folder_add_options huge = { sizeof(huge), &firing, UINT64_MAX };

	assert_int_equal(add(folder, NULL, 0), 0);
	assert_int_equal(kutap_folder_add(folder, NULL, write_text, NULL, NULL), -EPIPE);
	assert_int_equal(kutap_folder_add(folder, NULL, write_text, "eleven long", &error), -EFBIG);
	assert_non_null(strstr(error.message, "at 11 bytes it is larger than --max-size"));
	assert_int_equal(kutap_folder_add(folder, &huge, write_text, "x", NULL), -ENOSPC);
	assert_int_equal(add(folder, firing.rule, 0), -EDQUOT);
	assert_int_equal(add(folder, "mark:x", 1000), -EINVAL);
	assert_files("1");
	huge.firing = NULL;
	assert_int_equal(kutap_folder_add(folder, &huge, write_text, "x", NULL), 0);
	assert_files("2");
	kutap_folder_close(folder);
}

static void the_rule_and_the_user_choose_the_share(void **state)
{
	const char *triggers[] = { " interval:x>1ms", "runqueue>1ms" };
	struct kutap_folder_options options = { sizeof(options), 0, 40, triggers, 2 };
	struct kutap_folder *folder = open_folder((struct kutap_folder_options){ 0 });

	assert_true(kutap_folder_status(folder)->max_snapshot_bytes == UINT64_MAX);
	assert_int_equal(kutap_folder_set_options(folder, &options, NULL), 0);
	options.max_snapshots = 1;
	assert_int_equal(kutap_folder_set_options(folder, &options, NULL), -EINVAL);
	assert_int_equal(kutap_folder_status(folder)->max_snapshot_bytes, 20);
	assert_int_equal(add(folder, triggers[1], 7) ?: add(folder, triggers[0], 0), 0);
	assert_int_equal(add(folder, triggers[0], 7) ?: add(folder, triggers[0], 7), 0);
	assert_int_equal(add(folder, triggers[0], 8), -EDQUOT);
	assert_non_null(strstr(error.message, "a mark of user 8 may not"));
	assert_files("1 2 4");
	kutap_folder_close(folder);
}

static void a_moved_folder_is_made_again_but_no_link_is_followed(void **state)
{
	struct kutap_folder *folder = open_folder(
		(struct kutap_folder_options){ .flags = KUTAP_FOLDER_SET_GID, .gid = getegid() });

	assert_int_equal(add(folder, NULL, 0) ?: rename("d", "old") ?: add(folder, NULL, 0), 0);
	assert_files("2");
	assert_int_equal(mode_of("d"), mode_of("old"));
	assert_int_equal(mode_of("d/t.000002.kutap"), S_IFREG | 0640);
	assert_int_equal(rename("d", "moved") ?: symlink("old", "d") ?: add(folder, NULL, 0), 0);
	assert_files("1");
	assert_string_equal(basename(kutap_folder_status(folder)->path), "moved");
	assert_int_equal(access("moved/t.000003.kutap", F_OK), 0);
	kutap_folder_close(folder);
}

static int attach(struct kutap_folder *folder, int number, const char *text)
{
	char path[32];

	snprintf(path, sizeof(path), "d/t.%06d.kutap", number);
	return kutap_folder_attach(folder, path, ".html", write_text, (void *)text, &error);
}

static void an_attachment_counts_and_is_evicted_with_its_snapshot(void **state)
{
	struct kutap_folder_options options = { .max_bytes = 35 };
	struct kutap_folder *folder = open_folder(options);

	assert_int_equal(add(folder, NULL, 0) ?: attach(folder, 1, "12345"), 0);
	assert_int_equal(attach(folder, 1, "again"), -EEXIST);
	assert_int_equal(add(folder, NULL, 0) ?: add(folder, NULL, 0), 0);
	assert_files("1.html 1 2 3");
	kutap_folder_close(folder);

	folder = open_folder(options);
	assert_int_equal(attach(folder, 2, NULL), -EPIPE);
	assert_int_equal(attach(folder, 2, "only without the third"), -EDQUOT);
	assert_files("1.html 1 2 3");
	assert_int_equal(attach(folder, 2, "1"), 0);
	assert_files("2.html 2 3");
	assert_int_equal(attach(folder, 1, "1"), -ENOENT);
	assert_int_equal(
		kutap_folder_attach(folder, "t.000003.kutap", "./x", write_text, "1", NULL),
		-EINVAL);
	kutap_folder_close(folder);
}

static void an_attachment_outlives_no_limit_and_replaces_no_file(void **state)
{
	struct kutap_folder *folder =
		open_folder((struct kutap_folder_options){ .max_snapshots = 2 });

	assert_int_equal(add(folder, NULL, 0) ?: attach(folder, 1, "report"), 0);
	assert_int_equal(rename("d/t.000001.kutap", "uploaded") ?: add(folder, NULL, 0), 0);
	put_file("d/t.000002.html");
	assert_int_equal(attach(folder, 2, "report"), -EEXIST);
	assert_int_equal(add(folder, NULL, 0) ?: attach(folder, 3, "report"), 0);
	assert_files("2.html 2 3.html 3");
	put_file("d/t.000003.html");
	assert_int_equal(add(folder, NULL, 0) ?: add(folder, NULL, 0), 0);
	assert_files("2.html 3.html 4 5");
	kutap_folder_close(folder);
}

static void opening_refuses_what_cannot_work(void **state)
{
	struct kutap_folder_options later = { .size = sizeof(later), .flags = KUTAP_BIT(40) };
	struct kutap_folder *folder;

	assert_int_equal(kutap_folder_open("d", NULL, &folder, NULL), -EINVAL);
	assert_int_equal(kutap_folder_open("absent/t", NULL, &folder, NULL), -ENOENT);
	assert_int_equal(kutap_folder_open("d/t", &later, &folder, NULL), -EOPNOTSUPP);
	put_file("d/.t.snapshots");
	assert_int_equal(kutap_folder_open("d/t", NULL, &folder, NULL), -EPERM);
	assert_null(folder);
}

#define in_sandbox(test) cmocka_unit_test_setup_teardown(test, enter_sandbox, remove_sandbox)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_oldest_go),
		cmocka_unit_test(marks_replace_only_their_users_own),
		cmocka_unit_test(triggers_replace_none_that_was_asked_for),
		in_sandbox(limits_outlast_the_handle_and_spare_other_files),
		in_sandbox(a_failure_adds_nothing_and_evicts_nothing),
		in_sandbox(the_rule_and_the_user_choose_the_share),
		in_sandbox(a_moved_folder_is_made_again_but_no_link_is_followed),
		in_sandbox(an_attachment_counts_and_is_evicted_with_its_snapshot),
		in_sandbox(an_attachment_outlives_no_limit_and_replaces_no_file),
		in_sandbox(opening_refuses_what_cannot_work),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
