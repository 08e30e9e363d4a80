// SPDX-License-Identifier: MIT
/*
 * Reads the rings live, and counts the prctl calls of a child. Run it as root.
 *
 *	cc count_calls.c $(pkg-config --cflags --libs kutap)
 */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <kutap/recorder.h>

#define CALLS 100
#define BATCH 256

static pid_t start_child(void)
{
	pid_t child = fork();

	if (child)
		return child;
	for (int i = 0; i < CALLS; i++)
		prctl(PR_GET_DUMPABLE);
	_exit(0);
}

/* Returns 0 at the end of the recording, and -EAGAIN on having caught up with it. */
static int read_events(struct kutap_cursor *cursor, int *calls, struct kutap_error *error)
{
	struct kutap_event events[BATCH];
	int count;

	do {
		count = kutap_cursor_read_events(cursor, events, BATCH, sizeof(*events), error);
		for (int i = 0; i < count; i++)
			*calls += strcmp(events[i].name, "prctl") == 0;
	} while (count > 0);
	return count;
}

static int follow(struct kutap_recorder *recorder, pid_t child, struct kutap_error *error)
{
	uint32_t tid = child;
	struct kutap_selection selection = { .size = sizeof(selection),
					     .tids = &tid,
					     .tid_count = 1 };
	struct kutap_cursor_options options = {
		.size = sizeof(options),
		.selection = &selection,
		.event_types = KUTAP_BIT(KUTAP_EVENT_SYSCALL_ENTER),
	};
	struct pollfd due = { .fd = kutap_recorder_fd(recorder), .events = POLLIN };
	struct kutap_cursor *cursor;
	int calls = 0;
	int err = kutap_recorder_open_cursor(recorder, &options, &cursor, error);

	while (!err && (err = read_events(cursor, &calls, error)) == -EAGAIN) {
		poll(&due, 1, -1);
		err = kutap_recorder_dispatch(recorder, error);
		if (!err && waitpid(child, NULL, WNOHANG) == child)
			err = kutap_recorder_finish(recorder, error);
	}
	if (!err)
		printf("%d prctl calls\n", calls);
	kutap_cursor_close(cursor);
	return err;
}

int main(void)
{
	struct kutap_recorder *recorder;
	struct kutap_error error;
	int err = kutap_recorder_open(NULL, &recorder, &error);

	if (!err)
		err = kutap_recorder_start(recorder, &error);
	if (!err) {
		pid_t child = start_child();

		err = child < 0 ? -errno : follow(recorder, child, &error);
		if (child < 0)
			snprintf(error.message, sizeof(error.message), "fork: %s", strerror(-err));
	}
	if (err)
		fprintf(stderr, "%s\n", error.message);
	kutap_recorder_close(recorder);
	return err != 0;
}
