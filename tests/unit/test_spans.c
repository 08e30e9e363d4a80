/* SPDX-License-Identifier: MIT */
/* Spans and waits of traces whose events are scripted. */
#include "scene.h"

static void nested_time_is_charged_once(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"0 0 run a\n"
						"1us 0 syscall_enter read 3\n"
						"2us 0 fault_enter\n"
						"3us 0 irq_enter 24 eth0\n"
						"4us 0 irq_exit 24 eth0\n"
						"4us 0 softirq_enter 3\n"
						"5us 0 irq_enter 236 +vector\n"
						"6us 0 irq_exit 236 +vector\n"
						"7us 0 softirq_exit 3\n"
						"8us 0 fault_exit\n"
						"9us 0 syscall_exit read 100\n"
						"end 10us\n");

	assert_cpu_spans(&scene->reading, 0,
			 "0-1 user a, 1-2 syscall read(3), 2-3 fault page_fault, 3-4 irq eth0, "
			 "4-5 softirq NET_RX, 5-6 irq local_timer, 6-7 softirq NET_RX, "
			 "7-8 fault page_fault, 8-9 syscall read(3)=100, 9-10 user a");
}

static void a_sleeping_call_goes_on_on_another_cpu(void **state)
{
	const struct scene *scene = play(state, "thread reader 10\n"
						"thread writer 20\n"
						"0 0 run reader\n"
						"0 1 run writer\n"
						"1us 0 syscall_enter read 3\n"
						"2us 0 switch idle sleeping\n"
						"4us 1 syscall_enter write 4\n"
						"5us 1 wakeup reader\n"
						"6us 1 syscall_exit write 8\n"
						"7us 1 switch reader\n"
						"8us 1 syscall_exit read 8\n"
						"end 9us\n");

	assert_cpu_spans(&scene->reading, 0, "0-1 user reader, 1-2 syscall read(3), 2-9 idle");
	assert_cpu_spans(&scene->reading, 1,
			 "0-4 user writer, 4-6 syscall write(4)=8, 6-7 user writer, "
			 "7-8 syscall read=8, 8-9 user reader");
	assert_waits(&scene->reading, 10, "2-5 pipe in read by writer, 5-7 cpu in read by writer");
	assert_waits(&scene->reading, 20, "7-9 cpu");
}

static void a_wakeup_in_an_interrupt_belongs_to_the_interrupt(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"thread bystander 20\n"
						"0 0 run a\n"
						"1us 0 syscall_enter nanosleep\n"
						"2us 0 switch bystander sleeping\n"
						"5us 0 irq_enter 236 +vector\n"
						"6us 0 wakeup a\n"
						"7us 0 irq_exit 236 +vector\n"
						"8us 0 switch a\n"
						"end 9us\n");

	assert_waits(&scene->reading, 10,
		     "2-6 timer in nanosleep by local_timer, 6-8 cpu in nanosleep by local_timer");
	assert_int_equal(nth_event(scene, KUTAP_EVENT_WAKEUP, 0)->flags, KUTAP_FLAG_INTERRUPT);
}

static void a_wakeup_before_the_switch_out_leaves_the_thread_runnable(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"thread waker 20\n"
						"0 0 run a\n"
						"0 1 run waker\n"
						"1us 0 syscall_enter futex\n"
						"2us 1 wakeup a\n"
						"3us 0 switch idle sleeping\n"
						"8us 0 switch a\n"
						"end 9us\n");

	assert_waits(&scene->reading, 10, "3-8 cpu in futex by waker");
}

static void a_wakeup_that_a_running_thread_used_up_is_not_kept_for_a_later_call(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"thread waker 20\n"
						"0 0 run a\n"
						"0 1 run waker\n"
						"1us 0 syscall_enter futex\n"
						"2us 1 wakeup a\n"
						"3us 0 syscall_exit futex\n"
						"4us 0 syscall_enter futex\n"
						"5us 0 switch idle sleeping\n"
						"7us 1 wakeup a\n"
						"8us 0 switch a\n"
						"end 9us\n");

	assert_waits(&scene->reading, 10, "5-7 lock in futex by waker, 7-8 cpu in futex by waker");
}

static void a_major_fault_waits_for_the_disk(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"0 0 run a\n"
						"1us 0 fault_enter +user\n"
						"2us 0 switch idle io\n"
						"5us 0 irq_enter 30 nvme0q1\n"
						"6us 0 wakeup a\n"
						"7us 0 irq_exit 30 nvme0q1\n"
						"8us 0 switch a\n"
						"9us 0 fault_exit +major\n"
						"end 10us\n");

	assert_waits(&scene->reading, 10,
		     "2-6 disk in page_fault by nvme0q1, 6-8 cpu in page_fault by nvme0q1");
	assert_cpu_spans(&scene->reading, 0,
			 "0-1 user a, 1-2 fault page_fault, 2-5 idle, 5-7 irq nvme0q1, "
			 "7-8 idle, 8-9 fault page_fault~, 9-10 user a");
	assert_true(scene->reading.spans[5].flags & KUTAP_FLAG_MAJOR);
}

static void without_wakeups_a_thread_is_not_said_to_have_been_runnable(void **state)
{
	const struct scene *scene = play(state, "fact hooks switch,syscall\n"
						"thread a 10\n"
						"0 0 run idle\n"
						"5us 0 switch a in=read\n"
						"6us 0 switch idle sleeping\n"
						"8us 0 switch a\n");

	assert_waits(&scene->reading, 10, "6-8 unknown in read");
}

static void a_kernel_thread_is_not_user_time(void **state)
{
	const struct scene *scene = play(state, "thread kworker 5 +kernel\n"
						"0 0 run kworker\n"
						"2us 0 switch idle parked\n"
						"end 3us\n");

	assert_cpu_spans(&scene->reading, 0, "0-2 kernel kworker, 2-3 idle");
	assert_waits(&scene->reading, 5, "2-3 work");
}

static void time_that_a_ring_does_not_reach_is_unrecorded_and_not_idle(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"0 0 run a\n"
						"9.99s 1 run idle\n"
						"end 10s\n");

	assert_int_equal(kind_ns(scene, KUTAP_SPAN_UNRECORDED), 9990000000);
	assert_int_equal(kind_ns(scene, KUTAP_SPAN_IDLE), 10000000);
	assert_int_equal(kind_ns(scene, KUTAP_SPAN_USER), 10000000000);
}

static void a_cpu_that_goes_offline_is_unrecorded(void **state)
{
	const struct scene *scene = play(state, "0 3 run idle\n"
						"2us 3 stop\n"
						"5us 3 run idle\n"
						"8us 3 stop\n"
						"end 9us\n");

	assert_cpu_spans(&scene->reading, 3, "0-2 idle, 2-5 unrecorded, 5-8 idle, 8-9 unrecorded");
}

static void a_loss_is_a_span_with_its_count(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"thread b 20\n"
						"0 0 run a\n"
						"2us 0 gap\n"
						"5us 0 lost syscall 40\n"
						"5us 0 lost irq 2\n"
						"5us 0 run b in=read\n"
						"6us 0 syscall_exit read 1\n"
						"7us 0 switch a\n"
						"end 8us\n");

	assert_cpu_spans(&scene->reading, 0,
			 "0-2 user a, 2-5 lost=42, 5-6 syscall read=1, 6-7 user b, 7-8 user a");
	assert_waits(&scene->reading, 10, "2-7 lost");
	assert_int_equal(count_trace(scene->trace, NULL).lost_events, 42);
}

static void a_day_of_silence_keeps_nanoseconds(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"0 0 run a\n"
						"1ns 0 syscall_enter poll\n"
						"86400000000003ns 0 syscall_exit poll\n");

	assert_int_equal(kind_ns(scene, KUTAP_SPAN_SYSCALL), 86400000000002);
}

static void clocks_that_disagree_leave_one_thread_and_are_reported(void **state)
{
	const struct scene *scene =
		play(state, "thread a 10\n"
			    "0 0 run a\n"
			    "0 1 run idle\n"
			    "100us 0 switch idle\n"
			    "52us 1 switch a # at 102 us by the clock of CPU 0\n"
			    "200us 1 switch idle\n"
			    "252us 0 switch a\n"
			    "end 300us\n");
	struct kutap_totals totals = count_trace(scene->trace, NULL);

	assert_int_equal(totals.threads, 1);
	assert_in_range(totals.clock_skew_ns, 48000, 50000);
	assert_waits(&scene->reading, 10, "200-252 cpu");
}

static void a_reused_id_is_another_thread(void **state)
{
	const struct scene *scene = play(state, "thread old 10 pid=7\n"
						"thread new 10 pid=8\n"
						"0 0 run old\n"
						"1us 0 syscall_enter exit\n"
						"2us 0 switch idle dead\n"
						"5us 0 switch new\n"
						"end 6us\n");
	const struct kutap_span *spans = scene->reading.spans;

	assert_cpu_spans(&scene->reading, 0,
			 "0-1 user old, 1-2 syscall exit(0), 2-5 idle, 5-6 user new");
	assert_int_not_equal(spans[0].thread->index, spans[3].thread->index);
	assert_int_equal(spans[0].thread->pid, 7);
	assert_int_equal(spans[3].thread->pid, 8);
	assert_int_equal(count_trace(scene->trace, NULL).threads, 2);
}

static void a_renamed_thread_stays_the_same_thread(void **state)
{
	const struct scene *scene = play(state, "thread a 10\n"
						"0 0 run a\n"
						"1us 0 syscall_enter prctl 15\n"
						"2us 0 rename a worker\n"
						"3us 0 syscall_exit prctl\n"
						"end 4us\n");

	assert_cpu_spans(&scene->reading, 0,
			 "0-1 user a, 1-2 syscall prctl(15), 2-3 syscall prctl(15)=0, "
			 "3-4 user worker");
	assert_int_equal(count_trace(scene->trace, NULL).threads, 1);
	assert_string_equal(kutap_trace_thread(scene->trace, 1)->name, "worker");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(nested_time_is_charged_once),
		SCENE_TEST(a_sleeping_call_goes_on_on_another_cpu),
		SCENE_TEST(a_wakeup_in_an_interrupt_belongs_to_the_interrupt),
		SCENE_TEST(a_wakeup_before_the_switch_out_leaves_the_thread_runnable),
		SCENE_TEST(a_wakeup_that_a_running_thread_used_up_is_not_kept_for_a_later_call),
		SCENE_TEST(a_major_fault_waits_for_the_disk),
		SCENE_TEST(without_wakeups_a_thread_is_not_said_to_have_been_runnable),
		SCENE_TEST(a_kernel_thread_is_not_user_time),
		SCENE_TEST(time_that_a_ring_does_not_reach_is_unrecorded_and_not_idle),
		SCENE_TEST(a_cpu_that_goes_offline_is_unrecorded),
		SCENE_TEST(a_loss_is_a_span_with_its_count),
		SCENE_TEST(a_day_of_silence_keeps_nanoseconds),
		SCENE_TEST(clocks_that_disagree_leave_one_thread_and_are_reported),
		SCENE_TEST(a_reused_id_is_another_thread),
		SCENE_TEST(a_renamed_thread_stays_the_same_thread),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
