// SPDX-License-Identifier: MIT
/* Paths of cgroups as /proc gives them, and a thread's cgroup among several hierarchies. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/util.h"
#include "record/tracefs/membership.h"

static void each_hierarchy_has_its_own_line(void **state)
{
	static const char text[] = "12:pids:/a:b\n1:name=systemd:/unit\n2:cpu,cpuacct:/\n0::/two";
	static const char *const paths[] = {
		[0] = "/two", [1] = "/unit", [2] = "/", [12] = "/a:b"
	};
	char path[PATH_MAX];

	for (uint32_t number = 0; number < ARRAY_SIZE(paths); number++) {
		bool found = kt_hierarchy_path_in(&(struct kt_hierarchy){ number }, text, path);

		assert_string_equal(found ? path : "none", paths[number] ?: "none");
	}
}

static void a_namespace_is_undone(void **state)
{
	static const char *const cases[][3] = {
		{ "", "/", "/" },
		{ "", "/a", "/a" },
		{ "", "/../a", "none" },
		{ "/pods/one", "/", "/pods/one" },
		{ "/pods/one", "/inner", "/pods/one/inner" },
		{ "/pods/one", "/..", "/pods" },
		{ "/pods/one", "/../..", "/" },
		{ "/pods/one", "/../two/..x", "/pods/two/..x" },
		{ "/pods/one", "/../../..x", "/..x" },
		{ "/pods/one", "/../../../a", "none" },
	};
	char path[PATH_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		snprintf(path, sizeof(path), "%s", cases[i][1]);
		assert_string_equal(kt_cgroup_path_resolve(cases[i][0], path) ? path : "none",
				    cases[i][2]);
	}
	snprintf(path, sizeof(path), "/%0*d", PATH_MAX - 4, 0);
	assert_false(kt_cgroup_path_resolve("/pods", path));
}

static void only_a_longer_path_replaces_the_cpu_hierarchys(void **state)
{
	static const struct {
		const char *paths[3];
		uint64_t id;
	} cases[] = {
		{ { "/", "/", "/" }, KUTAP_ROOT_CGROUP },
		{ { "/a", "/a", "/a" }, KUTAP_CGROUP_ID(1, 9) },
		{ { "/a", "/b/c", "/ab/c" }, KUTAP_CGROUP_ID(1, 9) },
		{ { "/", "/b", "/c/d" }, KUTAP_CGROUP_ID(2, 9) },
		{ { "/a", "/a/b", "/a/c/d" }, KUTAP_CGROUP_ID(2, 9) },
		{ { "/a", "/a/b", "/a/b/c" }, KUTAP_CGROUP_ID(3, 9) },
		{ { "/a", "/a/2/3/4/5/6/7/8/9/10/11/12/13", "/" }, KUTAP_CGROUP_ID(1, 9) },
	};
	static const struct kt_options options;
	struct kt_cgroup_position positions[3];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(positions); j++)
			positions[j] = kt_cgroup_position_of(&options, KUTAP_CGROUP_ID(j + 1, 9),
							     cases[i].paths[j]);
		assert_int_equal(kt_membership_choose(positions, ARRAY_SIZE(positions)).cgroup_id,
				 cases[i].id);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_hierarchy_has_its_own_line),
		cmocka_unit_test(a_namespace_is_undone),
		cmocka_unit_test(only_a_longer_path_replaces_the_cpu_hierarchys),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
