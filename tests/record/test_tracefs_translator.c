// SPDX-License-Identifier: MIT
/* The translator, given records that a kernel would be hard to talk into. tracefs is not used. */
#include "tracefs_bench.h"

static void a_call_follows_its_thread_until_a_loss_puts_it_in_doubt(void **state)
{
	struct bench *bench = *state;

	feed(bench, 10, 0, 7, CALL, SYS_read, 3);
	feed(bench, 20, 0, 7, SWITCH, 0, 1);
	feed(bench, 30, 1, 0, SWITCH, 7, 0);
	feed(bench, 40, 1, 7, SWITCH, 0, 1);
	assert_int_equal(kt_translate_loss(&bench->translator, 0, 50, 9), 0);
	feed(bench, 50, 0, 0, SWITCH, 7, 0);
	stop_and_read(bench, 60);
	assert_cpu_spans(&bench->reading, 1, "0-30 unrecorded, 30-40 syscall read, 40-60 idle");
	assert_cpu_spans(&bench->reading, 0,
			 "0-10 unrecorded, 10-20 syscall read(3), 20-50 lost=9, 50-60 user a~");
}

static void a_switch_inside_a_rename_does_not_undo_it(void **state)
{
	struct bench *bench = *state;

	feed(bench, 10, 0, 0, SWITCH, 7, 0);
	bench->name = 'b';
	feed(bench, 20, 0, 7, RENAME, 7, 0);
	bench->name = NAME;
	feed(bench, 30, 0, 7, SWITCH, 0, 0);
	feed(bench, 40, 0, 0, SWITCH, 7, 0);
	stop_and_read(bench, 50);
	assert_cpu_spans(
		&bench->reading, 0,
		"0-10 unrecorded, 10-20 user a~, 20-30 user b~, 30-40 idle, 40-50 user b~");
}

static void a_ring_that_nobody_reads_counts_all_that_it_refuses(void **state)
{
	struct bench *bench = *state;
	const uint64_t calls = 100000;
	struct kutap_totals totals;

	for (uint64_t i = 1; i <= calls; i++) {
		feed(bench, 2 * i, 0, 7, CALL, SYS_read, 0);
		feed(bench, 2 * i + 1, 0, 7, RETURN, SYS_read, 0);
	}
	stop_and_read(bench, 3 * calls);
	totals = count_trace(bench->trace, NULL);
	assert_true(totals.lost_events > calls);
	assert_int_equal(totals.events + totals.lost_events, 2 * calls);
	assert_int_equal(kt_ring_lost_events(bench->rings.all), totals.lost_events);
}

/* Ids are few, so that threads keep dying, being reborn and running in two places at once. */
static void records_that_contradict_each_other_do_no_harm(void **state)
{
	static const int64_t seconds[] = { 0, 1, 2, 0x20, 0x404, 0x10000 };
	struct bench *bench = *state;
	unsigned int seed = 1;
	uint64_t ticks = 2;

	for (; ticks < 20000; ticks++) {
		uint32_t cpu = rand_r(&seed) % 3, tid = rand_r(&seed) % 5;
		uint16_t format = rand_r(&seed) % (FORMATS + 1);
		int64_t first = rand_r(&seed) % 5;

		if (!format)
			kt_translate_loss(&bench->translator, cpu, ticks, 1);
		feed(bench, ticks, cpu, tid, format, first,
		     seconds[rand_r(&seed) % ARRAY_SIZE(seconds)]);
	}
	stop_and_read(bench, ticks);
	assert_true(bench->reading.event_count > 10000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		BENCH_TEST(a_call_follows_its_thread_until_a_loss_puts_it_in_doubt),
		BENCH_TEST(a_switch_inside_a_rename_does_not_undo_it),
		BENCH_TEST(a_ring_that_nobody_reads_counts_all_that_it_refuses),
		BENCH_TEST(records_that_contradict_each_other_do_no_harm),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
