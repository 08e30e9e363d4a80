// SPDX-License-Identifier: MIT
/* Readers, and their workers, share one trace. test_concurrency_tsan adds ThreadSanitizer. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/table.h"
#include "reading.h"
#include "sampler.h"

struct job {
	int (*run)(struct job *job);
	uint64_t cursor_flags;
	bool first_half;
	bool second_half;

	int err;
	struct kutap_trace *trace;
	struct kutap_selection selection;
	_Atomic uint64_t
		digest; /* a sum, because thread indexes may order the results differently */
};

#define ADD(job, text, ...)                                                        \
	do {                                                                       \
		const uint64_t numbers[] = { __VA_ARGS__ };                        \
		(job)->digest += kt_hash(numbers, sizeof(numbers), hash_of(text)); \
	} while (0)

static uint64_t hash_of(const char *text)
{
	return kt_hash(text, strlen(text), 0);
}

static uint64_t identity(const struct kutap_thread *thread)
{
	return thread ? hash_of(thread->name) + thread->tid + thread->start_monotonic_ns : 0;
}

static int add_event(const struct kutap_event *event, void *context)
{
	struct job *job = context;

	ADD(job, event->name, event->time_ns, event->type, event->cpu, event->value,
	    identity(event->thread), identity(event->other));
	return kutap_trace_thread(job->trace, event->thread->index)->tid != event->thread->tid;
}

static int add_span(const struct kutap_span *span, void *job)
{
	ADD((struct job *)job, span->name, span->start_ns, span->dur_ns, span->cpu, span->flags,
	    identity(span->thread), identity(span->waker));
	return 0;
}

static int visit(struct job *job)
{
	struct kutap_cursor_options options = { sizeof(options), &job->selection,
						.flags = job->cursor_flags };
	struct kutap_cursor *cursor;
	int err = kutap_cursor_open(job->trace, &options, &cursor, NULL);

	err = err ?: kutap_cursor_visit(cursor, add_event, add_span, job, NULL);
	kutap_cursor_close(cursor);
	return err;
}

static int visit_cpus(struct job *job)
{
	return kutap_trace_visit_cpus(job->trace, &job->selection, add_span, job, NULL);
}

/* Closes the cursor while its worker is still ahead. */
static int read_a_few(struct job *job)
{
	struct kutap_event events[100] = { 0 };
	struct kutap_cursor *cursor;
	int count;

	if (kutap_cursor_open(job->trace, NULL, &cursor, NULL))
		return 1;
	count = kutap_cursor_read_events(cursor, events, ARRAY_SIZE(events), sizeof(events[0]),
					 NULL);
	for (int i = 0; i < count; i++)
		add_event(&events[i], job);
	kutap_cursor_close(cursor);
	return count != ARRAY_SIZE(events);
}

static int list_problems(struct job *job)
{
	int err = kutap_trace_count(job->trace, NULL, NULL, NULL);
	const char *problem;

	for (size_t i = 0; (problem = kutap_trace_problem(job->trace, i)); i++)
		ADD(job, problem, 0);
	ADD(job, "", __atomic_load_n(&kutap_trace_info(job->trace)->complete, __ATOMIC_ACQUIRE));
	return err;
}

static int find_threads(struct job *job)
{
	job->selection.tid_count = 1;
	for (uint32_t tid = 990; tid < 1030; tid++) {
		const struct kutap_thread *thread;

		job->selection.tids = &tid;
		ADD(job, "", tid,
		    kutap_trace_find_thread(job->trace, &job->selection, &thread, NULL));
	}
	return 0;
}

static int make_stats(struct job *job)
{
	struct kutap_stats_options options = { sizeof(options), &job->selection };
	struct kutap_stats *stats = NULL;
	int err = kutap_stats_open(job->trace, &options, &stats, NULL);
	const struct kutap_row *row;

	for (uint32_t table = 0; !err && kutap_table_name(table); table++)
		for (size_t i = 0; (row = kutap_stats_row(stats, table, i)); i++)
			ADD(job, row->name, table, row->id, row->count, row->total_ns, row->max_ns);
	kutap_stats_close(stats);
	return err;
}

static int explain(struct job *job)
{
	struct kutap_explanation_options options = { sizeof(options), .max_stalls = 1000,
						     .min_delay_ns = 10000 };
	struct kutap_explanation *explanation = NULL;
	int result = kutap_explanation_open(job->trace, &options, &explanation, NULL);
	const struct kutap_stall *stall = NULL;

	for (size_t i = 0; result >= 0; i++) {
		result = kutap_explanation_stall(explanation, i, &stall, NULL);
		if (result <= 0)
			break;
		ADD(job, stall->title, stall->start_ns, stall->delay_ns, stall->part_count);
	}
	kutap_explanation_close(explanation);
	return result;
}

static int make_profile(struct job *job)
{
	struct kutap_profile_options options = { sizeof(options), &job->selection,
						 .kind = KUTAP_PROFILE_WALL };
	struct kutap_profile *profile;
	int err = kutap_profile_open(job->trace, &options, &profile, NULL);
	const struct kutap_profile_row *row;

	for (size_t i = 0; !err && (row = kutap_profile_row(profile, i)); i++)
		ADD(job, row->stack->frames[0]->function, identity(row->thread), row->dur_ns,
		    row->count, row->stack->frame_count);
	kutap_profile_close(profile);
	return err;
}

static int export_csv(struct job *job)
{
	struct kutap_export_options options = { sizeof(options), .format = KUTAP_EXPORT_CSV };
	FILE *file = fdopen(memfd_create("csv", 0), "r");
	int err = kutap_trace_export(job->trace, &options, fileno(file), NULL);
	char line[1024];

	fseek(file, 0, SEEK_SET);
	while (fgets(line, sizeof(line), file))
		ADD(job, line, 0);
	fclose(file);
	return err;
}

static const struct job jobs[] = {
	{ visit },
	{ visit, .cursor_flags = KUTAP_CURSOR_ANY_ORDER },
	{ visit, .second_half = true },
	{ visit, .first_half = true },
	{ visit_cpus },
	{ visit_cpus, .second_half = true },
	{ read_a_few },
	{ list_problems },
	{ find_threads },
	{ make_stats },
	{ make_stats, .second_half = true },
	{ explain },
	{ explain },
	{ export_csv },
	{ make_profile },
	{ make_profile, .second_half = true },
};

static pthread_barrier_t start;

static void *run_job(void *context)
{
	struct job *job = context;

	job->selection.size = sizeof(job->selection);
	if (job->first_half)
		job->selection.to_ns = kutap_trace_info(job->trace)->duration_ns / 2;
	if (job->second_half)
		job->selection.from_ns = kutap_trace_info(job->trace)->duration_ns / 2;
	pthread_barrier_wait(&start);
	job->err = job->run(job);
	return NULL;
}

/* Runs them at once on a newly opened trace, with workers unless alone. True if it is complete. */
static bool run_jobs(int fd, struct job *running, size_t count)
{
	struct kutap_read_options options = { sizeof(options), .threads = count > 1 ? 3 : 1 };
	pthread_t threads[ARRAY_SIZE(jobs)];
	struct kutap_trace *trace;
	bool complete;

	assert_int_equal(kutap_trace_open_fd(fd, &trace, NULL), 0);
	assert_int_equal(kutap_trace_set_read_options(trace, &options, NULL), 0);
	assert_true(kutap_trace_info(trace)->complete);
	pthread_barrier_init(&start, NULL, count);
	for (size_t i = 0; i < count; i++) {
		running[i].trace = trace;
		assert_int_equal(pthread_create(&threads[i], NULL, run_job, &running[i]), 0);
	}
	for (size_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	pthread_barrier_destroy(&start);
	complete = kutap_trace_info(trace)->complete;
	kutap_trace_close(trace);
	return complete;
}

static void assert_same_as_alone(int fd, bool complete)
{
	struct job together[ARRAY_SIZE(jobs)];

	memcpy(together, jobs, sizeof(jobs));
	assert_int_equal(run_jobs(fd, together, ARRAY_SIZE(jobs)), complete);
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
		struct job alone = jobs[i];

		run_jobs(fd, &alone, 1);
		if (alone.err || together[i].err || !alone.digest ||
		    alone.digest != together[i].digest)
			fail_msg("job %zu: results %d and %d, digests %jx and %jx", i, alone.err,
				 together[i].err, (uintmax_t)alone.digest,
				 (uintmax_t)together[i].digest);
	}
	close(fd);
}

static void readers_share_a_damaged_file(void **state)
{
	struct workload workload = { 1, .events = 30000, .cpus = 4, .threads = 40, .wild = true };
	int fd = memfd_create("trace", 0);
	off_t bytes;

	assert_int_equal(workload_write_with_stacks(&workload, fd, NULL), 0);
	bytes = lseek(fd, 0, SEEK_END);
	assert_int_equal(pwrite(fd, "damage", 6, bytes / 3), 6);
	assert_int_equal(pwrite(fd, "damage", 6, bytes / 4 * 3), 6);
	assert_same_as_alone(fd, false);
}

static void readers_share_a_kutrace_file(void **state)
{
	struct workload workload = { 2, .events = 20000, .cpus = 4, .threads = 20 };
	struct kutap_export_options options = { sizeof(options), .format = KUTAP_EXPORT_KUTRACE };
	struct kutap_trace *trace = open_workload(&workload);
	int fd = memfd_create("trace", 0);

	assert_int_equal(kutap_trace_export(trace, &options, fd, NULL), 0);
	kutap_trace_close(trace);
	assert_same_as_alone(fd, true);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(readers_share_a_damaged_file),
		cmocka_unit_test(readers_share_a_kutrace_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
