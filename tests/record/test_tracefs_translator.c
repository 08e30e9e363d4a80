// SPDX-License-Identifier: MIT
/* The translator, given records that a kernel would be hard to talk into. tracefs is not used. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "reading.h"
#undef ARRAY_SIZE
#include "record/tracefs/translator.h"

/* So that a tick is a microsecond, as assert_cpu_spans() has them. */
#define CLOCK_HZ 1000000
#define NAME 'a'

enum {
	SWITCH = 1,
	CALL,
	RETURN,
	NEW_TASK,
	WAKEUP,
	RENAME,
	EXEC,
	FAULT,
	FAULT_RESULT,
	CALL_32,
	FORMATS
};

static const struct {
	kt_handler_fn *handle;
	const char *fields[KT_BINDING_FIELDS];
} kinds[FORMATS] = {
	[SWITCH] = { kt_on_switch, { "first", "text", "third", "second", "third" } },
	[CALL] = { kt_on_sys_enter, { "first", "args" } },
	[RETURN] = { kt_on_sys_exit, { "first", "second" } },
	[NEW_TASK] = { kt_on_new_task, { "first", "text", "second" } },
	[WAKEUP] = { kt_on_wakeup, { "first", "text", "third", "second" } },
	[RENAME] = { kt_on_rename, { "text", "text", "first" } },
	[EXEC] = { kt_on_exec, { "first" } },
	[FAULT] = { kt_on_fault, { "second" } },
	[FAULT_RESULT] = { kt_on_fault_result, { "second" } },
	[CALL_32] = { kt_on_compat_syscall },
};

struct bench {
	struct kt_options options;
	struct kt_rings rings;
	struct kt_source source;
	struct kt_translator translator;
	struct kutap_trace *trace;
	struct reading reading;
	char name; /* in the next records, if not NAME */
};

static int set_up(void **state)
{
	static const struct kt_source_operations operations = { .release = kt_memory_ring_release };
	struct bench *bench = *state = calloc(1, sizeof(*bench));

	bench->options.ring_blocks = KUTAP_RING_MIN_BLOCKS;
	bench->source = (struct kt_source){ &operations, &bench->rings, .hooks = UINT64_MAX,
					    .clock_hz = CLOCK_HZ };
	assert_int_equal(kt_translator_init(&bench->translator, &bench->source, &bench->options),
			 0);
	bench->translator.tasks.can_read_proc = false;
	bench->translator.triggers.gap_until_ticks = 1;
	for (int id = SWITCH; id < FORMATS; id++) {
		char format[512];

		snprintf(format, sizeof(format),
			 "\nID: %d\nfield:long first; offset:8; size:8; signed:1;\n"
			 "field:long second; offset:16; size:8; signed:1;\n"
			 "field:long third; offset:24; size:8; signed:1;\n"
			 "field:long args[6]; offset:16; size:48; signed:0;\n"
			 "field:char text[16]; offset:64; size:16; signed:0;\n",
			 id);
		assert_true(kt_translator_bind(&bench->translator, format, kinds[id].handle, 0,
					       kinds[id].fields));
	}
	return 0;
}

static int tear_down(void **state)
{
	struct bench *bench = *state;

	reading_free(&bench->reading);
	kutap_trace_close(bench->trace);
	kt_translator_free(&bench->translator);
	free(bench->rings.all);
	free(bench);
	return 0;
}

static void feed(struct bench *bench, uint64_t ticks, uint32_t cpu, uint32_t tid, uint16_t format,
		 int64_t first, int64_t second)
{
	int64_t data[10] = { 0, first, second, [8] = bench->name ?: NAME };
	struct kt_record record = { ticks, data, tid, sizeof(data), format };

	assert_int_equal(kt_translate_record(&bench->translator, cpu, &record), 0);
}

static int write_fragment(struct kt_ring *ring, const struct kt_fragment *fragment, bool after_gap,
			  void *writer, struct kutap_error *error)
{
	return kt_writer_fragment(writer, fragment, error);
}

static void stop_and_read(struct bench *bench, uint64_t ticks)
{
	static uint64_t words[KT_FRAGMENT_WORDS];
	struct kt_file_header header = { KUTAP_SOURCE_TRACEFS, 0, CLOCK_HZ };
	int fd = memfd_create("trace", 0);
	struct kt_writer *writer;

	for (uint32_t cpu = 0; cpu < bench->translator.cpu_end; cpu++)
		kt_translator_stop_cpu(&bench->translator, cpu, ticks);
	assert_int_equal(kt_writer_open(fd, &header, false, &writer, NULL), 0);
	kt_writer_name(writer, KT_NAME_SYSCALL, 0, SYS_read, "read", NULL);
	assert_int_equal(kt_rings_drain(&bench->rings, words, write_fragment, writer, NULL), 0);
	assert_int_equal(kt_writer_finish(writer, &(struct kt_clock_sample){ ticks }, NULL), 0);
	kt_writer_close(writer);
	lseek(fd, 0, SEEK_SET);
	assert_int_equal(kutap_trace_open_fd(fd, &bench->trace, NULL), 0);
	bench->reading = read_trace(bench->trace, NULL, 0);
	assert_tiled(bench->trace, &bench->reading, 0, kutap_trace_info(bench->trace)->duration_ns);
	close(fd);
}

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
#define BENCH_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		BENCH_TEST(a_call_follows_its_thread_until_a_loss_puts_it_in_doubt),
		BENCH_TEST(a_switch_inside_a_rename_does_not_undo_it),
		BENCH_TEST(a_ring_that_nobody_reads_counts_all_that_it_refuses),
		BENCH_TEST(records_that_contradict_each_other_do_no_harm),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
