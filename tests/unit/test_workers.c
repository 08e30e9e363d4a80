// SPDX-License-Identifier: MIT
/* A reader sees the same with any number of threads. test_concurrency.c looks for races. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/table.h"
#include "failing.h"
#include "reading.h"

#define CPUS 5
#define STOPPED 7

static const uint32_t more_threads[] = { 2, 3, 8 };

static int started_threads, threads_left = INT32_MAX;
static bool signals_were_blocked;

/* The linker's --wrap sends the library's calls here. A thread inherits its creator's mask. */
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __wrap_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
			  void *context)
{
	sigset_t mask;

	if (threads_left-- <= 0)
		return EAGAIN;
	started_threads++;
	pthread_sigmask(SIG_BLOCK, NULL, &mask);
	signals_were_blocked = sigismember(&mask, SIGINT) && sigismember(&mask, SIGCHLD);
	return __real_pthread_create(thread, attributes, run, context);
}

struct reader {
	int fd;
	bool windowed;
	bool in_batches;
	uint64_t flags;
	uint64_t stop_after; /* calls, or 0 */

	struct kutap_trace *trace;
	struct kutap_selection selection;
	uint64_t calls;
	uint32_t threads; /* that the trace was last seen to have */
	uint32_t problems;
	uint64_t digest; /* of everything, in order */
	uint64_t cpu_digests[CPUS];
};

#define ADD(digest, text, ...)                                                        \
	do {                                                                          \
		const uint64_t numbers[] = { *(digest), __VA_ARGS__ };                \
		*(digest) = kt_hash(numbers, sizeof(numbers), hash_of((text) ?: "")); \
	} while (0)

static uint64_t hash_of(const char *text)
{
	return kt_hash(text, strlen(text), 0);
}

static int make_file(struct workload workload, int damages)
{
	int fd = memfd_create("trace", 0);
	uint64_t random = workload.seed;
	off_t bytes;

	assert_int_equal(workload_write(&workload, fd, NULL), 0);
	bytes = lseek(fd, 0, SEEK_END);
	while (damages--)
		assert_int_equal(
			pwrite(fd, "damage", 6, bytes / 8 + next_random(&random) % (bytes * 3 / 4)),
			6);
	return fd;
}

static int make_varied_file(uint64_t seed)
{
	struct workload workload = { seed,
				     60000,
				     CPUS,
				     .threads = seed % 2 ? 30 : 3000,
				     .wild = seed % 3,
				     .compress = seed % 4 == 1 };

	if (seed % 6 == 0)
		workload.connections = 200;
	return make_file(workload, seed % 5 < 3 ? seed % 5 * 2 : 0);
}

static void open_reader(struct reader *reader, uint32_t threads)
{
	struct kutap_read_options options = { sizeof(options), threads };
	int64_t duration_ns;

	assert_int_equal(kutap_trace_open_fd(reader->fd, &reader->trace, NULL), 0);
	assert_int_equal(kutap_trace_set_read_options(reader->trace, &options, NULL), 0);
	duration_ns = reader->windowed ? kutap_trace_info(reader->trace)->duration_ns : 0;
	reader->selection = (struct kutap_selection){ sizeof(reader->selection), duration_ns / 4,
						      duration_ns / 3 * 2 };
}

static void add_thread(struct reader *reader, const struct kutap_thread *thread)
{
	if (thread)
		ADD(&reader->digest, thread->name, thread->index, thread->tid, thread->priority,
		    hash_of(kutap_trace_thread(reader->trace, thread->index)->name));
}

/* The trace must never show what only a worker has seen so far. */
static int add_trace(struct reader *reader)
{
	const struct kutap_thread *thread;
	const char *problem;

	for (; (thread = kutap_trace_thread(reader->trace, reader->threads)); reader->threads++)
		add_thread(reader, thread);
	for (; (problem = kutap_trace_problem(reader->trace, reader->problems)); reader->problems++)
		ADD(&reader->digest, problem, kutap_trace_info(reader->trace)->complete);
	return ++reader->calls == reader->stop_after ? STOPPED : 0;
}

static int add_event(const struct kutap_event *event, void *context)
{
	struct reader *reader = context;

	ADD(&reader->digest, event->name, event->time_ns, event->type, event->cpu, event->code,
	    event->flags, event->value, event->detail, event->reserved,
	    event->data ? kt_hash(event->data, event->data_bytes, 0) : 0);
	add_thread(reader, event->thread);
	add_thread(reader, event->other);
	return add_trace(reader);
}

static void hash_span(uint64_t *digest, const struct kutap_span *span)
{
	ADD(digest, span->name, span->start_ns, span->dur_ns, span->cpu, span->kind, span->code,
	    span->flags, span->result, span->thread->tid, hash_of(span->thread->name));
}

static int add_span(const struct kutap_span *span, void *context)
{
	struct reader *reader = context;

	hash_span(&reader->digest, span);
	add_thread(reader, span->thread);
	add_thread(reader, span->waker);
	return add_trace(reader);
}

static int read_batches(struct reader *reader, struct kutap_cursor *cursor,
			struct kutap_error *error)
{
	struct kutap_event events[37];
	int count;

	while ((count = kutap_cursor_read_events(cursor, events, ARRAY_SIZE(events),
						 sizeof(events[0]), error)) > 0)
		for (int i = 0; i < count; i++)
			if (add_event(&events[i], reader))
				return STOPPED;
	return count;
}

static int read_cursor(struct reader *reader, struct kutap_error *error)
{
	struct kutap_cursor_options options = { sizeof(options), &reader->selection,
						.flags = reader->flags };
	struct kutap_cursor *cursor;
	int result = kutap_cursor_open(reader->trace, &options, &cursor, error);

	if (!result)
		result = reader->in_batches
				 ? read_batches(reader, cursor, error)
				 : kutap_cursor_visit(cursor, add_event, add_span, reader, error);
	kutap_cursor_close(cursor);
	add_trace(reader);
	return result;
}

/* After a stop, a short pass from later on shows whether the first left anything in the trace. */
static uint64_t digest_of(struct reader reader, uint32_t threads)
{
	open_reader(&reader, threads);
	assert_int_equal(read_cursor(&reader, NULL), reader.stop_after ? STOPPED : 0);
	if (reader.stop_after) {
		reader.selection.from_ns = kutap_trace_info(reader.trace)->duration_ns / 2;
		reader.stop_after = reader.calls + 2000;
		assert_true(read_cursor(&reader, NULL) >= 0);
	}
	kutap_trace_close(reader.trace);
	return reader.digest;
}

static void a_cursor_gives_the_same_even_if_it_stops_early(void **state)
{
	static const struct reader readers[] = {
		{ 0 },
		{ .flags = KUTAP_CURSOR_ANY_ORDER },
		{ .windowed = true },
		{ .windowed = true, .flags = KUTAP_CURSOR_ANY_ORDER },
		{ .windowed = true, .in_batches = true },
		{ .stop_after = 1 },
		{ .stop_after = 9000 },
		{ .stop_after = 500, .in_batches = true },
	};

	for (uint64_t seed = 1; seed <= 6; seed++) {
		int fd = make_varied_file(seed);

		for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
			struct reader reader = readers[i];
			uint64_t alone;

			reader.fd = fd;
			started_threads = 0;
			alone = digest_of(reader, 1);
			assert_int_equal(started_threads, 0);
			if (digest_of(reader, more_threads[i % ARRAY_SIZE(more_threads)]) != alone)
				fail_msg("seed %ju, reader %zu", (uintmax_t)seed, i);
			assert_true(started_threads && signals_were_blocked);
		}
		close(fd);
	}
}

static int add_to_cpu(const struct kutap_span *span, void *context)
{
	struct reader *reader = context;

	hash_span(&reader->cpu_digests[span->cpu], span);
	return reader->stop_after && span->cpu == CPUS - 1 ? STOPPED : 0;
}

static int read_cpus(struct reader *reader, struct kutap_error *error)
{
	int result = kutap_trace_visit_cpus(reader->trace, &reader->selection, add_to_cpu, reader,
					    error);

	add_trace(reader);
	ADD(&reader->digest, "", kt_hash(reader->cpu_digests, sizeof(reader->cpu_digests), 0));
	return result;
}

static struct reader visit_cpus(struct reader reader, uint32_t threads)
{
	open_reader(&reader, threads);
	assert_int_equal(read_cpus(&reader, NULL), reader.stop_after ? STOPPED : 0);
	kutap_trace_close(reader.trace);
	return reader;
}

static struct reader visit_in_any_order(struct reader reader)
{
	struct kutap_cursor_options options = { sizeof(options), &reader.selection,
						KUTAP_BIT(KUTAP_EVENT_EXIT),
						.flags = KUTAP_CURSOR_ANY_ORDER };
	struct kutap_cursor *cursor;

	open_reader(&reader, 1);
	assert_int_equal(kutap_cursor_open(reader.trace, &options, &cursor, NULL), 0);
	assert_int_equal(kutap_cursor_visit(cursor, NULL, add_to_cpu, &reader, NULL), 0);
	kutap_cursor_close(cursor);
	add_trace(&reader);
	kutap_trace_close(reader.trace);
	return reader;
}

static void cpus_read_at_once_give_what_a_cursor_does(void **state)
{
	for (uint64_t seed = 1; seed <= 8; seed++) {
		struct reader reader = { make_varied_file(seed), .windowed = seed > 5 };
		struct reader wanted = visit_in_any_order(reader), alone = visit_cpus(reader, 1);

		assert_memory_equal(alone.cpu_digests, wanted.cpu_digests,
				    sizeof(wanted.cpu_digests));
		assert_int_equal(alone.threads, wanted.threads);
		assert_int_equal(alone.problems, wanted.problems);
		for (size_t i = 0; i < ARRAY_SIZE(more_threads); i++) {
			started_threads = 0;
			assert_int_equal(visit_cpus(reader, more_threads[i]).digest, alone.digest);
			assert_int_equal(started_threads + 1,
					 more_threads[i] < CPUS ? more_threads[i] : CPUS);
		}
		reader.stop_after = UINT64_MAX;
		visit_cpus(reader, 3);
		close(reader.fd);
	}
}

static void threads_cannot_be_selected_for_that(void **state)
{
	struct reader reader = { make_file((struct workload){ 1, 100, CPUS, .threads = 8 }, 0) };

	open_reader(&reader, 2);
	reader.selection.tids = (const uint32_t[]){ 1001 };
	reader.selection.tid_count = 1;
	assert_int_equal(read_cpus(&reader, NULL), -EINVAL);
	kutap_trace_close(reader.trace);
	close(reader.fd);
}

static void it_does_without_threads_that_cannot_start(void **state)
{
	struct reader reader = { make_varied_file(2) };

	threads_left = 0;
	assert_int_equal(digest_of(reader, 2), digest_of(reader, 1));
	assert_true(threads_left < 0);
	threads_left = 1;
	assert_int_equal(visit_cpus(reader, 4).digest, visit_cpus(reader, 1).digest);
	assert_true(threads_left < 0);
	threads_left = INT32_MAX;
	close(reader.fd);
}

static void assert_failures_are_errors(int fd, int (*run)(struct reader *, struct kutap_error *))
{
	uint64_t whole = 0;

	for (long failure = -1; failure < 20 || failure <= allocations_seen(); failure++) {
		struct reader reader = { fd };
		struct kutap_error error = { 0 };
		int err;

		open_reader(&reader, 3);
		fail_allocation(failure);
		err = run(&reader, &error);
		stop_failing();
		kutap_trace_close(reader.trace);
		whole = failure < 0 ? reader.digest : whole;
		if (err ? err != -ENOMEM || error.code != err || failure < 0
			: reader.digest != whole)
			fail_msg("allocation %ld: %d, %s", failure, err, error.message);
	}
}

static void a_failed_allocation_is_an_error_or_changes_nothing(void **state)
{
	int fd = make_file((struct workload){ 3, 1500, CPUS, .threads = 10, .compress = true }, 0);

	assert_failures_are_errors(fd, read_cursor);
	assert_failures_are_errors(fd, read_cpus);
	close(fd);
}

struct progress {
	pthread_t thread;
	double share;
	double last_unfinished;
	bool is_wrong;
};

static void note_progress(double share, void *context)
{
	struct progress *progress = context;

	progress->is_wrong |= share < progress->share || progress->share == 1 ||
			      !pthread_equal(progress->thread, pthread_self());
	progress->last_unfinished = progress->share;
	progress->share = share;
}

static void progress_rises_and_ends_once_in_the_callers_thread(void **state)
{
	int fd = make_file((struct workload){ 1, 100000, CPUS, .threads = 20 }, 0);

	for (int i = 0; i < 8; i++) {
		struct reader reader = { fd, .windowed = i & 2, .stop_after = i & 4 ? 40000 : 0 };
		struct progress progress = { pthread_self() };
		struct kutap_read_options options = { sizeof(options), 1 + i % 2, 0, note_progress,
						      &progress };

		open_reader(&reader, 1);
		assert_int_equal(kutap_trace_set_read_options(reader.trace, &options, NULL), 0);
		assert_true(read_cursor(&reader, NULL) >= 0);
		assert_true(!progress.is_wrong && progress.share == 1);
		assert_true(reader.stop_after ? progress.last_unfinished < 0.6
					      : progress.last_unfinished > 0.6);
		kutap_trace_close(reader.trace);
	}
	close(fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cursor_gives_the_same_even_if_it_stops_early),
		cmocka_unit_test(cpus_read_at_once_give_what_a_cursor_does),
		cmocka_unit_test(threads_cannot_be_selected_for_that),
		cmocka_unit_test(it_does_without_threads_that_cannot_start),
		cmocka_unit_test(a_failed_allocation_is_an_error_or_changes_nothing),
		cmocka_unit_test(progress_rises_and_ends_once_in_the_callers_thread),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
