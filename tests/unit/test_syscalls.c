/* SPDX-License-Identifier: MIT */
/* System calls that do not come as a plain entry and exit. */
#include "scene.h"

static void a_32_bit_call_has_its_own_name(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"0 0 run a\n"
						"1us 0 syscall_enter 292 4 +compat\n"
						"2us 0 syscall_exit 292 1 +compat\n"
						"3us 0 syscall_enter 292 5\n"
						"4us 0 syscall_exit 292 6\n"
						"end 5us\n");

	assert_cpu_spans(&scene->reading, 0,
			 "0-1 user a, 1-2 syscall inotify_add_watch(4)=1, 2-3 user a, "
			 "3-4 syscall dup3(5)=6, 4-5 user a");
	assert_int_equal(nth_event(scene, KUTAP_EVENT_SYSCALL_EXIT, 0)->flags, KUTAP_FLAG_COMPAT);
	assert_int_equal(nth_event(scene, KUTAP_EVENT_SYSCALL_EXIT, 1)->flags, 0);
}

static void names_come_from_the_file_and_not_from_this_machine(void **state)
{
	const struct scene *scene = play(state, "fact architecture aarch64\n"
						"name syscall 167 prctl\n"
						"name errno 11 EWHATEVER\n"
						"thread a 10\n"
						"0 0 run a\n"
						"1us 0 syscall_enter 167\n"
						"2us 0 syscall_exit 167 -11\n");

	assert_cpu_spans(&scene->reading, 0, "0-1 user a, 1-2 syscall prctl(0)=-11");
	assert_string_equal(kutap_trace_errno_name(scene->trace, 11), "EWHATEVER");
}

static void x32_negative_and_huge_numbers_are_kept(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"0 0 run a\n"
						"1us 0 syscall_enter 0x40000208\n"
						"2us 0 syscall_exit 0x40000208 -38\n"
						"3us 0 syscall_enter -1\n"
						"+5ns 0 syscall_exit -1 -38\n"
						"5us 0 syscall_enter 512\n"
						"6us 0 syscall_exit 512 -38\n"
						"7us 0 syscall_enter 510 +compat\n"
						"8us 0 syscall_exit 510 -38 +compat\n");
	static const uint32_t numbers[] = { 0x40000208, UINT32_MAX, 512, 510 };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		const struct kutap_event *enter = nth_event(scene, KUTAP_EVENT_SYSCALL_ENTER, i);
		const struct kutap_event *leave = nth_event(scene, KUTAP_EVENT_SYSCALL_EXIT, i);

		assert_int_equal(enter->code, numbers[i]);
		assert_int_equal(leave->code, numbers[i]);
		assert_int_equal(leave->value, -38);
		assert_string_equal(leave->name, enter->name);
	}
	assert_int_equal(kind_ns(scene, KUTAP_SPAN_SYSCALL), 3005);
}

static void the_exit_of_rt_sigreturn_has_no_number(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"0 0 run a\n"
						"1us 0 syscall_enter rt_sigreturn\n"
						"2us 0 syscall_exit -1 -4\n"
						"end 3us\n");

	assert_cpu_spans(&scene->reading, 0, "0-1 user a, 1-2 syscall rt_sigreturn(0), 2-3 user a");
	assert_string_equal(nth_event(scene, KUTAP_EVENT_SYSCALL_EXIT, 0)->name, "rt_sigreturn");
}

static void a_child_returns_from_clone_without_entering(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"thread child 11\n"
						"0 0 run a\n"
						"0 1 run idle\n"
						"1us 0 syscall_enter clone\n"
						"2us 0 fork child\n"
						"3us 0 wakeup child\n"
						"4us 0 syscall_exit clone 11\n"
						"5us 1 switch child in=clone\n"
						"6us 1 syscall_exit clone 0\n"
						"end 7us\n");

	assert_cpu_spans(&scene->reading, 1, "0-5 idle, 5-6 syscall clone=0, 6-7 user child");
	assert_int_equal(count_events(scene, KUTAP_EVENT_SYSCALL_ENTER), 1);
	assert_int_equal(nth_event(scene, KUTAP_EVENT_FORK, 0)->other->tid, 11);
}

static void a_child_that_never_returns_from_clone_is_in_user_code(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"thread child 11\n"
						"0 0 run a\n"
						"1us 0 syscall_enter clone\n"
						"2us 0 fork child\n"
						"2us 0 wakeup child\n"
						"3us 0 switch child\n"
						"4us 0 syscall_enter getpid\n"
						"5us 0 syscall_exit getpid 11\n");

	assert_cpu_spans(
		&scene->reading, 0,
		"0-1 user a, 1-3 syscall clone(0), 3-4 user child, 4-5 syscall getpid(0)=11");
}

static void execveat_returns_as_execve(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"0 0 run a\n"
						"1us 0 syscall_enter execveat 3\n"
						"2us 0 exec\n"
						"3us 0 syscall_exit execve 0 +compat\n"
						"end 4us\n");

	assert_cpu_spans(&scene->reading, 0, "0-1 user a, 1-3 syscall execveat(3)=0, 3-4 user a");
	assert_string_equal(nth_event(scene, KUTAP_EVENT_SYSCALL_EXIT, 0)->name, "execveat");
}

static void exec_in_a_second_thread_takes_the_leaders_id(void **state)
{
	const struct scene *scene = play(state, "thread second 11 pid=10\n"
						"thread program 10\n"
						"0 0 run second\n"
						"1us 0 syscall_enter execve\n"
						"2us 0 exec program\n"
						"3us 0 syscall_exit execve 0\n"
						"end 4us\n");

	assert_int_equal(nth_event(scene, KUTAP_EVENT_EXEC, 0)->value, 11);
	assert_int_equal(nth_event(scene, KUTAP_EVENT_SYSCALL_EXIT, 0)->thread->tid, 10);
	assert_int_equal(kind_ns(scene, KUTAP_SPAN_SYSCALL), 2000);
	assert_waits(&scene->reading, 11, "");
	assert_waits(&scene->reading, 10, "");
}

static void a_denied_call_has_an_exit_and_takes_no_time(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"0 0 run a\n"
						"1us 0 syscall_enter getpid\n"
						"2us 0 syscall_exit getpid 10\n"
						"500us 0 syscall_exit openat -1\n"
						"900us 0 syscall_exit openat -1\n"
						"end 1ms\n");

	assert_int_equal(count_events(scene, KUTAP_EVENT_SYSCALL_ENTER), 1);
	assert_int_equal(count_events(scene, KUTAP_EVENT_SYSCALL_EXIT), 3);
	assert_string_equal(nth_event(scene, KUTAP_EVENT_SYSCALL_EXIT, 2)->name, "openat");
	assert_int_equal(kind_ns(scene, KUTAP_SPAN_SYSCALL), 1000);
}

static void exit_group_never_returns(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"thread b 20\n"
						"0 0 run a\n"
						"1us 0 syscall_enter exit_group 7\n"
						"2us 0 exit\n"
						"3us 0 switch b dead\n"
						"end 9us\n");

	assert_cpu_spans(&scene->reading, 0, "0-1 user a, 1-3 syscall exit_group(7), 3-9 user b");
	assert_waits(&scene->reading, 10, "");
}

static void a_call_under_way_at_the_start_is_known_by_its_exit(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"thread b 20\n"
						"0 0 run a +unsure\n"
						"2us 0 syscall_exit read 9\n"
						"4us 0 switch b +unsure\n"
						"5us 0 syscall_exit poll 1\n"
						"end 6us\n");

	assert_cpu_spans(&scene->reading, 0,
			 "0-2 syscall read=9~, 2-4 user a, 4-5 syscall poll=1~, 5-6 user b");
}

static void an_entry_ends_a_call_whose_exit_is_missing(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"0 0 run a\n"
						"1us 0 syscall_enter read 3\n"
						"3us 0 syscall_enter write 4\n"
						"4us 0 syscall_exit write 1\n"
						"end 5us\n");

	assert_int_equal(kind_ns(scene, KUTAP_SPAN_USER), 2000);
	assert_int_equal(scene->reading.spans[scene->reading.span_count - 1].kind, KUTAP_SPAN_USER);
}

static void restart_codes_and_wide_results_are_exact(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"0 0 run a\n"
						"1us 0 syscall_enter read\n"
						"+9ns 0 syscall_exit read -512\n"
						"+1us 0 syscall_enter read\n"
						"+9ns 0 syscall_exit read -516\n"
						"+1us 0 syscall_enter mmap\n"
						"+9ns 0 syscall_exit mmap 0x7f3a5c001000\n"
						"+1us 0 syscall_enter lseek\n"
						"+9ns 0 syscall_exit lseek 0x80000000\n"
						"+1us 0 syscall_enter read\n"
						"+9ns 0 syscall_exit read -117\n");
	static const int64_t results[] = { -512, -516, 0x7f3a5c001000, 0x80000000, -117 };

	for (size_t i = 0; i < ARRAY_SIZE(results); i++)
		assert_int_equal(nth_event(scene, KUTAP_EVENT_SYSCALL_EXIT, i)->value, results[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(a_32_bit_call_has_its_own_name),
		SCENE_TEST(names_come_from_the_file_and_not_from_this_machine),
		SCENE_TEST(x32_negative_and_huge_numbers_are_kept),
		SCENE_TEST(the_exit_of_rt_sigreturn_has_no_number),
		SCENE_TEST(a_child_returns_from_clone_without_entering),
		SCENE_TEST(a_child_that_never_returns_from_clone_is_in_user_code),
		SCENE_TEST(execveat_returns_as_execve),
		SCENE_TEST(exec_in_a_second_thread_takes_the_leaders_id),
		SCENE_TEST(a_denied_call_has_an_exit_and_takes_no_time),
		SCENE_TEST(exit_group_never_returns),
		SCENE_TEST(a_call_under_way_at_the_start_is_known_by_its_exit),
		SCENE_TEST(an_entry_ends_a_call_whose_exit_is_missing),
		SCENE_TEST(restart_codes_and_wide_results_are_exact),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
