// SPDX-License-Identifier: MIT
/*
 * firings SOURCE RULE... -- COMMAND...
 *
 * Prints each firing and each stall's end as a line of JSON, through the library and with no
 * snapshots, until the command has ended. There is no cool-down, which would hide a second firing.
 * The source "light" is the module with the light hooks.
 */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <kutap/recorder.h>

static struct kutap_error error;

static void check(int err)
{
	if (err) {
		fprintf(stderr, "%s\n", error.message);
		exit(EXIT_FAILURE);
	}
}

static void print(const char *event, const struct kutap_firing *firing)
{
	printf("{\"event\": \"%s\", \"rule\": \"%s\", \"kind\": \"%s\", \"comm\": \"%s\", "
	       "\"tid\": %u, \"port\": %u, \"unfinished\": %u, \"start_ns\": %" PRId64
	       ", \"dur_ns\": %" PRId64 ", \"total_ns\": %" PRId64 "}\n",
	       event, firing->rule, kutap_trigger_kind_name(firing->kind), firing->thread_name,
	       firing->tid, firing->port, firing->unfinished, firing->start_ns, firing->dur_ns,
	       firing->total_ns);
}

static void dispatch(struct kutap_recorder *recorder)
{
	const struct kutap_firing *firing;

	poll(&(struct pollfd){ kutap_recorder_fd(recorder), POLLIN }, 1, 250);
	check(kutap_recorder_dispatch(recorder, &error));
	while ((firing = kutap_recorder_next_firing(recorder)))
		print("firing", firing);
	while ((firing = kutap_recorder_next_stall_end(recorder)))
		print("end", firing);
}

int main(int argc, char **argv)
{
	struct kutap_recorder_options options = {
		.size = sizeof(options),
		.flags = KUTAP_RECORDER_SNAPSHOTS,
		.buffer_bytes = 1 << 20,
		.triggers = (const char **)argv + 2,
		.cooldown_ns = 1,
	};
	struct kutap_recorder *recorder;
	int separator = 2, status = -1;
	pid_t child;

	while (separator < argc && strcmp(argv[separator], "--") != 0)
		separator++;
	if (separator + 1 >= argc)
		return 2;
	options.trigger_count = separator - 2;
	options.source = strcmp(argv[1], "tracefs") ? KUTAP_SOURCE_MODULE : KUTAP_SOURCE_TRACEFS;
	options.flags |= strcmp(argv[1], "light") ? 0 : KUTAP_RECORDER_LIGHT;
	check(kutap_recorder_open(&options, &recorder, &error));
	check(kutap_recorder_start(recorder, &error));
	child = fork();
	if (!child) {
		execvp(argv[separator + 1], argv + separator + 1);
		_exit(127);
	}
	while (!waitpid(child, &status, WNOHANG))
		dispatch(recorder);
	check(kutap_recorder_stop(recorder, &error));
	dispatch(recorder);
	printf("{\"event\": \"stop\", \"suppressed\": %" PRIu64 "}\n",
	       kutap_recorder_status(recorder)->suppressed_firings);
	kutap_recorder_close(recorder);
	return status != 0;
}
