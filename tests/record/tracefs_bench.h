/* SPDX-License-Identifier: MIT */
/* A translator that is fed made-up records, and the trace that it makes of them. */
#ifndef TRACEFS_BENCH_H
#define TRACEFS_BENCH_H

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

static inline int set_up(void **state)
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

static inline int tear_down(void **state)
{
	struct bench *bench = *state;

	reading_free(&bench->reading);
	kutap_trace_close(bench->trace);
	kt_translator_free(&bench->translator);
	free(bench->rings.all);
	free(bench);
	return 0;
}

static inline void feed(struct bench *bench, uint64_t ticks, uint32_t cpu, uint32_t tid,
			uint16_t format, int64_t first, int64_t second)
{
	int64_t data[10] = { 0, first, second, [8] = bench->name ?: NAME };
	struct kt_record record = { ticks, data, tid, sizeof(data), format };

	assert_int_equal(kt_translate_record(&bench->translator, cpu, &record), 0);
}

static inline int write_fragment(struct kt_ring *ring, const struct kt_fragment *fragment,
				 bool after_gap, void *writer, struct kutap_error *error)
{
	return kt_writer_fragment(writer, fragment, error);
}

static inline void stop_and_read(struct bench *bench, uint64_t ticks)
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

#define BENCH_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

#endif
