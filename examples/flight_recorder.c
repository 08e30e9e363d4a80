// SPDX-License-Identifier: MIT
/*
 * Records in memory until a rule fires, and then writes a snapshot. Run it as root.
 *
 *	flight_recorder 'runqueue>20ms' >stall.kutap
 */
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include <kutap/recorder.h>

static int await_snapshot(struct kutap_recorder *recorder, struct kutap_error *error)
{
	struct pollfd due = { .fd = kutap_recorder_fd(recorder), .events = POLLIN };
	const struct kutap_firing *firing;
	int err = kutap_recorder_start(recorder, error);

	if (err)
		return err;
	fprintf(stderr, "recording\n");
	while (!(firing = kutap_recorder_next_firing(recorder))) {
		poll(&due, 1, -1);
		err = kutap_recorder_dispatch(recorder, error);
		if (err)
			return err;
	}
	fprintf(stderr, "fired on %s/%u\n", firing->thread_name, firing->tid);
	return kutap_recorder_snapshot(recorder, STDOUT_FILENO, firing, NULL, error);
}

int main(int argc, char **argv)
{
	struct kutap_recorder_options options = {
		.size = sizeof(options),
		.flags = KUTAP_RECORDER_SNAPSHOTS,
		.triggers = (const char *const *)argv + 1,
		.trigger_count = argc - 1,
	};
	struct kutap_recorder *recorder;
	struct kutap_error error;
	int err;

	if (argc < 2 || isatty(STDOUT_FILENO)) {
		fprintf(stderr, "usage: flight_recorder RULE... >FILE\n");
		return 2;
	}
	err = kutap_recorder_open(&options, &recorder, &error);
	if (!err)
		err = await_snapshot(recorder, &error);
	if (err)
		fprintf(stderr, "%s\n", error.message);
	kutap_recorder_close(recorder);
	return err != 0;
}
