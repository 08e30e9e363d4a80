// SPDX-License-Identifier: MIT
/* With threads, the recorder writes the very file that it writes without, and loses nothing. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "reading.h"
#include "simulated_cpus.h"

#define CPUS 40
#define THREADS 3
/* So that whole blocks, parts of blocks and tiny fragments come in turn. */
#define BUSY_STRIDE 3
#define PASS_NS (SIMULATED_BLOCK_NS * 5 / 2)
#define PASSES 3
#define RING_BLOCKS 10

struct file {
	void *data;
	size_t bytes;
	uint64_t reads[CPUS]; /* that were made */
	int more_threads; /* at the end of the last pass */
	int result; /* of that pass */
};

static int count_threads(void)
{
	DIR *list = opendir("/proc/self/task");
	int count = 0;

	assert_non_null(list);
	while (readdir(list))
		count++;
	closedir(list);
	return count;
}

static void keep_file(struct file *file, struct kutap_recorder *recorder, int fd)
{
	assert_int_equal(kutap_recorder_status(recorder)->lost_events, 0);
	for (uint32_t cpu = 0; cpu < CPUS; cpu++)
		file->reads[cpu] = simulated_reads(recorder, cpu);
	kutap_recorder_close(recorder);
	file->bytes = lseek(fd, 0, SEEK_END);
	file->data = malloc(file->bytes);
	assert_int_equal(pread(fd, file->data, file->bytes, 0), file->bytes);
	close(fd);
}

static struct file stream(uint32_t flags, uint64_t max_bytes)
{
	struct kutap_recorder *recorder = simulated_recorder(CPUS, RING_BLOCKS, flags);
	int fd = memfd_create("trace", 0), threads = count_threads();
	struct file file = { 0 };

	assert_int_equal(kutap_recorder_stream(recorder, fd, max_bytes, NULL), 0);
	assert_int_equal(kutap_recorder_start(recorder, NULL), 0);
	for (int pass = 0; pass < PASSES && !file.result; pass++) {
		simulate(recorder, PASS_NS, BUSY_STRIDE);
		file.result =
			kt_recorder_collect(recorder, NULL) ?: kt_stream_drain(recorder, NULL);
	}
	file.more_threads = count_threads() - threads;
	assert_int_equal(kutap_recorder_finish(recorder, NULL), 0);
	keep_file(&file, recorder, fd);
	return file;
}

static struct file snapshot(uint32_t flags)
{
	struct kutap_recorder *recorder =
		simulated_recorder(CPUS, RING_BLOCKS, flags | KUTAP_RECORDER_SNAPSHOTS);
	int fd = memfd_create("trace", 0);
	struct file file = { 0 };

	assert_int_equal(kutap_recorder_start(recorder, NULL), 0);
	simulate(recorder, PASS_NS, BUSY_STRIDE);
	assert_int_equal(kutap_recorder_snapshot(recorder, fd, NULL, NULL, NULL), 0);
	keep_file(&file, recorder, fd);
	return file;
}

static int count_read(const struct kutap_event *event, void *context)
{
	uint64_t *reads = context;

	if (event->type == KUTAP_EVENT_SYSCALL_ENTER && event->code == SYS_read)
		assert_int_equal((uint16_t)event->value, (uint16_t)reads[event->cpu]++);
	return 0;
}

/* Each CPU's reads must be there in order, from the first. Returns whether that is all of them. */
static bool has_every_read(const struct file *file)
{
	uint64_t reads[CPUS] = { 0 };
	struct kutap_cursor *cursor;
	struct kutap_trace *trace;
	bool has_all = true;

	assert_int_equal(kutap_trace_open_memory(file->data, file->bytes, &trace, NULL), 0);
	assert_int_equal(kutap_cursor_open(trace, NULL, &cursor, NULL), 0);
	assert_int_equal(kutap_cursor_visit(cursor, count_read, NULL, reads, NULL), 0);
	assert_true(kutap_trace_info(trace)->complete);
	assert_null(kutap_trace_problem(trace, 0));
	kutap_cursor_close(cursor);
	kutap_trace_close(trace);
	for (uint32_t cpu = 0; cpu < CPUS; cpu++)
		has_all &= reads[cpu] == file->reads[cpu];
	return has_all;
}

static void assert_same_and_free(struct file alone, struct file helped)
{
	assert_int_equal(helped.bytes, alone.bytes);
	assert_memory_equal(helped.data, alone.data, alone.bytes);
	free(alone.data);
	free(helped.data);
}

static void test_a_snapshot_is_the_same_with_threads(void **state)
{
	struct file helped = snapshot(KUTAP_RECORDER_COMPRESS | KUTAP_RECORDER_THREADS);

	assert_true(has_every_read(&helped));
	assert_same_and_free(snapshot(KUTAP_RECORDER_COMPRESS), helped);
}

static void test_a_stream_is_the_same_with_threads(void **state)
{
	struct file alone = stream(KUTAP_RECORDER_COMPRESS, 0);
	struct file helped = stream(KUTAP_RECORDER_COMPRESS | KUTAP_RECORDER_THREADS, 0);

	assert_true(alone.more_threads <= 0);
	assert_int_equal(helped.more_threads, THREADS);
	assert_int_equal(helped.result, 0);
	assert_true(has_every_read(&helped));
	assert_same_and_free(alone, helped);
}

static void test_a_size_limit_cuts_a_stream_at_the_same_place(void **state)
{
	const uint64_t max_bytes = 700 << 10;
	struct file helped = stream(KUTAP_RECORDER_COMPRESS | KUTAP_RECORDER_THREADS, max_bytes);

	assert_int_equal(helped.result, -EFBIG);
	assert_in_range(helped.bytes, max_bytes * 3 / 4, max_bytes);
	assert_false(has_every_read(&helped));
	assert_same_and_free(stream(KUTAP_RECORDER_COMPRESS, max_bytes), helped);
}

static void test_a_plain_stream_starts_no_thread(void **state)
{
	struct file file = stream(KUTAP_RECORDER_THREADS, 0);

	assert_true(file.more_threads <= 0);
	assert_true(has_every_read(&file));
	free(file.data);
}

static int count_event(const struct kutap_event *event, void *context)
{
	++*(uint64_t *)context;
	return 0;
}

static void test_the_status_counts_no_delayed_event_from_before_the_start(void **state)
{
	struct kutap_recorder *recorder = simulated_recorder(CPUS, RING_BLOCKS, 0);
	int fd = memfd_create("trace", 0);
	struct kutap_cursor *cursor;
	struct kutap_trace *trace;
	uint64_t said, events = 0;
	struct file file;

	assert_int_equal(kutap_recorder_stream(recorder, fd, 0, NULL), 0);
	assert_int_equal(kutap_recorder_start(recorder, NULL), 0);
	simulate_delayed_event(recorder, 1);
	simulate(recorder, PASS_NS, BUSY_STRIDE);
	assert_int_equal(kutap_recorder_finish(recorder, NULL), 0);
	said = kutap_recorder_status(recorder)->events;
	keep_file(&file, recorder, fd);

	assert_int_equal(kutap_trace_open_memory(file.data, file.bytes, &trace, NULL), 0);
	assert_int_equal(kutap_cursor_open(trace, NULL, &cursor, NULL), 0);
	assert_int_equal(kutap_cursor_visit(cursor, count_event, NULL, &events, NULL), 0);
	assert_int_equal(said, events);
	kutap_cursor_close(cursor);
	kutap_trace_close(trace);
	free(file.data);
}

int main(void)
{
	/* The snapshot is first, since a sanitizer starts a thread of its own with our first. */
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_snapshot_is_the_same_with_threads),
		cmocka_unit_test(test_a_stream_is_the_same_with_threads),
		cmocka_unit_test(test_a_size_limit_cuts_a_stream_at_the_same_place),
		cmocka_unit_test(test_a_plain_stream_starts_no_thread),
		cmocka_unit_test(test_the_status_counts_no_delayed_event_from_before_the_start),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
