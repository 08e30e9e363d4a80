// SPDX-License-Identifier: MIT
/* The module's table of threads, compiled here, with another CPU cutting in at the worst moment. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

static void before_cmpxchg(void);

#define cmpxchg(place, old, new) (before_cmpxchg(), __sync_val_compare_and_swap(place, old, new))
#include "../../module/threads.c" /* NOLINT(bugprone-suspicious-include) */

static struct kutap_thread bucket[KUTAP_THREAD_WAYS];
static struct task_struct *rival; /* that the other CPU claims a slot for */

static void before_cmpxchg(void)
{
	struct task_struct *task = rival;

	rival = NULL;
	if (task)
		kutap_threads_claim(bucket, task);
}

int kutap_area_alloc(struct kutap_area *area, size_t bytes, int node)
{
	abort();
}

static void two_cpus_that_claim_one_thread_share_its_slot(void **state)
{
	static struct task_struct task = { 7 };

	memset(bucket, 0, sizeof(bucket));
	rival = &task;
	assert_ptr_equal(kutap_threads_claim(bucket, &task), &bucket[0]);
	assert_null(bucket[1].task);
}

static void a_slot_lost_to_another_thread_is_passed_over(void **state)
{
	static struct task_struct task = { 7 }, other = { 8 };

	memset(bucket, 0, sizeof(bucket));
	rival = &other;
	assert_ptr_equal(kutap_threads_claim(bucket, &task), &bucket[1]);
	assert_int_equal(bucket[0].tid, 8);
	assert_int_equal(bucket[1].tid, 7);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(two_cpus_that_claim_one_thread_share_its_slot),
		cmocka_unit_test(a_slot_lost_to_another_thread_is_passed_over),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
