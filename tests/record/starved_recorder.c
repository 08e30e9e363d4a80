// SPDX-License-Identifier: MIT
/*
 * starved_recorder module|tracefs stream|exhausted|snapshot|live [extras|samples|stacks]
 *
 * Records again and again, failing the allocation at one more place each time. Each must come back
 * as -ENOMEM, and leave no descriptor open. Prints the number of places. It runs only in a guest.
 * A call stack that cannot be stored is left out instead, so with stacks a recording may succeed.
 * An exhausted recording is a stream in which every later allocation fails as well. Once the module
 * has started, a stream must come out whole, with its mark.
 */
#include <dirent.h>
#include <poll.h>
#include <sys/stat.h>

#include <kutap/mark.h>
#include <kutap/recorder.h>

#include "../guest/device.h"
#include "../unit/failing.h"

#define NEW_CGROUP "/sys/fs/cgroup/starved"

static struct kutap_error error;
static bool has_started;

static int make_events(struct kutap_recorder *recorder)
{
	struct pollfd due = { kutap_recorder_fd(recorder), POLLIN };
	int err = kutap_recorder_start(recorder, &error);

	if (err)
		return err;
	has_started = true;
	kutap_mark("job");
	CHECK(mkdir(NEW_CGROUP, 0755) == 0);
	CHECK(poll(&due, 1, -1) == 1);
	err = kutap_recorder_dispatch(recorder, &error);
	CHECK(rmdir(NEW_CGROUP) == 0);
	return err;
}

static int stream(struct kutap_recorder *recorder, int fd)
{
	int err = kutap_recorder_stream(recorder, fd, 0, &error) ?: make_events(recorder);

	return has_started ? kutap_recorder_finish(recorder, err ? NULL : &error) ?: err : err;
}

static int snapshot(struct kutap_recorder *recorder, int fd)
{
	return make_events(recorder) ?: kutap_recorder_snapshot(recorder, fd, NULL, NULL, &error);
}

static int live(struct kutap_recorder *recorder, int fd)
{
	struct kutap_cursor *cursor = NULL;
	struct kutap_span spans[64];
	int result = kutap_recorder_open_cursor(recorder, NULL, &cursor, &error)
		?: make_events(recorder)
		?: kutap_recorder_finish(recorder, &error);

	for (bool more = !result; more; more = result > 0)
		result = kutap_cursor_read_spans(cursor, spans, COUNT_OF(spans), sizeof(*spans),
						 &error);
	kutap_cursor_close(cursor);
	return result;
}

static int open_descriptors(void)
{
	DIR *list = opendir("/proc/self/fd");
	int count = 0;

	CHECK(list);
	while (readdir(list))
		count++;
	closedir(list);
	return count;
}

static bool has_whole_trace(int fd)
{
	struct kutap_trace *trace;
	bool is_whole;

	if (lseek(fd, 0, SEEK_SET) || kutap_trace_open_fd(fd, &trace, NULL))
		return false;
	is_whole = kutap_trace_info(trace)->complete;
	kutap_trace_close(trace);
	return is_whole;
}

static int stop_at_mark(const struct kutap_event *event, void *context)
{
	return event->type == KUTAP_EVENT_MARK;
}

static void check_kept_stream(int fd, bool lacked_memory)
{
	struct kutap_cursor *cursor;
	struct kutap_trace *trace;
	bool says_so = false;
	const char *problem;

	CHECK(!lseek(fd, 0, SEEK_SET) && !kutap_trace_open_fd(fd, &trace, NULL));
	CHECK(kutap_trace_info(trace)->complete);
	CHECK(!kutap_cursor_open(trace, NULL, &cursor, NULL));
	CHECK(kutap_cursor_visit(cursor, stop_at_mark, NULL, NULL, NULL) == 1);
	for (size_t i = 0; (problem = kutap_trace_problem(trace, i)); i++)
		says_so |= !!strstr(problem, "ran out of memory");
	CHECK(says_so == lacked_memory);
	kutap_cursor_close(cursor);
	kutap_trace_close(trace);
}

/* Returns whether there was such a place. */
static bool fail_one(const struct kutap_recorder_options *options, const char *way, long place)
{
	int descriptors = open_descriptors(), fd = memfd_create("trace", 0), err;
	struct kutap_recorder *recorder;
	bool is_exhausted = !strcmp(way, "exhausted");
	bool is_stream = is_exhausted || !strcmp(way, "stream");
	bool has_failed, is_complete;

	error = (struct kutap_error){ 0 };
	has_started = false;
	(is_exhausted ? fail_allocations_from_place : fail_allocation_at_place)(place);
	err = kutap_recorder_open(options, &recorder, &error);
	if (!err)
		err = (is_stream ? stream : !strcmp(way, "live") ? live : snapshot)(recorder, fd);
	stop_failing();
	has_failed = allocations_seen() > place;
	kutap_recorder_close(recorder);
	is_complete = !err && has_whole_trace(fd);
	/* What tracefs holds takes memory to translate. */
	if (is_stream && has_started && options->source == KUTAP_SOURCE_MODULE &&
	    !options->counter_count)
		check_kept_stream(fd, err);
	close(fd);
	if (!err && !options->without_hooks)
		CHECK(is_complete);
	else if (has_failed ? err != -ENOMEM || error.code != err || !*error.message : err) {
		fprintf(stderr, "place %ld gave %d: %s\n", place, err, error.message);
		exit(EXIT_FAILURE);
	}
	CHECK(open_descriptors() == descriptors);
	return has_failed;
}

int main(int count, char **words)
{
	const char *trigger = "interval:job>1h", *counter = "sched:sched_waking.prio";
	struct kutap_recorder_options options = {
		.size = sizeof(options),
		.buffer_bytes = 512 << 10,
		.triggers = &trigger,
		.trigger_count = 1,
		.without_hooks = "stack",
	};
	long place = 0;

	require_guest();
	CHECK(count >= 3);
	options.source = strcmp(words[1], "module") ? KUTAP_SOURCE_TRACEFS : KUTAP_SOURCE_MODULE;
	if (strcmp(words[2], "snapshot") == 0)
		options.flags = KUTAP_RECORDER_SNAPSHOTS;
	if (count > 3 && strcmp(words[3], "stacks") == 0) {
		options.without_hooks = NULL;
	} else if (count > 3 && strcmp(words[3], "samples") == 0) {
		options.with_hooks = "sample";
	} else if (count > 3) {
		options.with_hooks = "sample";
		options.counters = &counter;
		options.counter_count = 1;
	}
	while (fail_one(&options, words[2], place))
		place++;
	printf("%ld\n", place);
	return 0;
}
