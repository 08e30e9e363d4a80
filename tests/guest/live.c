// SPDX-License-Identifier: MIT
/* Reads its own numbered marks live, through small rings, a CPU filter, and a stop and start. */
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <kutap/mark.h>
#include <kutap/recorder.h>

#define ROUNDS 60
#define MARKS_A_ROUND 500
#define BATCH 64

static struct kutap_error error;
static long in_order, out_of_order, strays;

static void check(int err)
{
	if (err) {
		fprintf(stderr, "%s\n", error.message);
		exit(EXIT_FAILURE);
	}
}

static void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	sched_setaffinity(0, sizeof(set), &set);
}

static int catch_up(struct kutap_cursor *cursor)
{
	struct kutap_event events[BATCH];
	int count;

	do {
		count = kutap_cursor_read_events(cursor, events, BATCH, sizeof(*events), &error);
		for (int i = 0; i < count; i++) {
			strays += events[i].cpu != 1;
			if (events[i].type == KUTAP_EVENT_MARK)
				++*(events[i].value == in_order ? &in_order : &out_of_order);
		}
	} while (count > 0);
	return count;
}

static const char *try_snapshot(struct kutap_recorder *recorder)
{
	int fd = memfd_create("snapshot", 0);
	struct kutap_totals totals = { .size = sizeof(totals) };
	struct kutap_trace *trace;
	int is_whole;

	check(kutap_recorder_snapshot(recorder, fd, NULL, NULL, &error));
	lseek(fd, 0, SEEK_SET);
	check(kutap_trace_open_fd(fd, &trace, &error));
	check(kutap_trace_count(trace, NULL, &totals, &error));
	is_whole = kutap_trace_info(trace)->complete && totals.events > MARKS_A_ROUND;
	kutap_trace_close(trace);
	return is_whole ? "whole" : "broken";
}

int main(void)
{
	struct kutap_recorder_options options = { sizeof(options), .buffer_bytes = 512 << 10 };
	struct kutap_selection selection = { sizeof(selection), .cpus = (uint32_t[]){ 1 },
					     .cpu_count = 1 };
	struct kutap_cursor_options filter = { sizeof(filter), &selection };
	struct kutap_cursor *cursor, *second;
	struct kutap_recorder *recorder;
	const char *snapshot = NULL;
	int refusal;

	check(kutap_recorder_open(&options, &recorder, &error));
	check(kutap_recorder_open_cursor(recorder, &filter, &cursor, &error));
	refusal = kutap_recorder_open_cursor(recorder, NULL, &second, NULL);
	check(catch_up(cursor) != -EAGAIN);
	for (int round = 0; round < ROUNDS; round++) {
		check(kutap_recorder_start(recorder, &error));
		pin(0);
		kutap_mark_number("elsewhere", -1);
		pin(1);
		for (int i = 0; i < MARKS_A_ROUND; i++)
			kutap_mark_number("count", round * MARKS_A_ROUND + i);
		if (round == ROUNDS / 3)
			snapshot = try_snapshot(recorder);
		if (round == ROUNDS / 2) {
			check(kutap_recorder_stop(recorder, &error));
			kutap_mark_number("stopped", -1);
		}
		check(kutap_recorder_dispatch(recorder, &error));
		check(catch_up(cursor) != -EAGAIN);
	}
	check(kutap_recorder_finish(recorder, &error));
	check(catch_up(cursor));
	printf("%ld in order, %ld out of order\n%ld from other CPUs\n", in_order, out_of_order,
	       strays);
	printf("second cursor: %s\nsnapshot: %s\n", refusal == -EBUSY ? "busy" : "open", snapshot);
	kutap_cursor_close(cursor);
	kutap_recorder_close(recorder);
	return 0;
}
