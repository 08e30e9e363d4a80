// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../message.h"
#include "record.h"

/* Not from PATH, which under sudo or cron may lack these, or be the user's. */
static const char *find_modprobe(void)
{
	static const char *const places[] = { "/sbin/modprobe", "/usr/sbin/modprobe",
					      "/usr/bin/modprobe", NULL };
	const char *const *place = places;

	while (*place && access(*place, X_OK))
		place++;
	return *place;
}

/* Stores the first line of modprobe's output, or nothing if it succeeded. */
static void run_modprobe(char *output, size_t capacity)
{
	char *words[] = { (char *)find_modprobe(), "kutap", NULL };
	posix_spawn_file_actions_t actions;
	int ends[2], status = -1;
	FILE *messages;
	pid_t pid;

	if (!words[0] || pipe2(ends, O_CLOEXEC))
		return;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
	if (posix_spawn(&pid, words[0], &actions, NULL, words, (char *[]){ "LC_ALL=C", NULL }))
		pid = 0;
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	messages = fdopen(ends[0], "r");
	if (messages && fgets(output, capacity, messages))
		output[strcspn(output, "\n")] = '\0';
	if (messages)
		fclose(messages);
	if (pid && waitpid(pid, &status, 0) == pid && !status)
		*output = '\0';
}

/* Loads it if need be. Returns why that failed, with the fix, or NULL. */
static const char *load_module(struct kutap_recorder_options options)
{
	struct kutap_recorder *recorder;
	char output[256] = "";

	if (geteuid() || !access("/sys/module/kutap", F_OK))
		return NULL;
	/* Options that are going to be refused are no reason to load anything. */
	options.source = KUTAP_SOURCE_MODULE;
	if (kutap_recorder_open(&options, &recorder, NULL) != -ENODEV) {
		kutap_recorder_close(recorder);
		return NULL;
	}
	run_modprobe(output, sizeof(output));
	if (!*output)
		return NULL;
	if (strstr(output, "not found"))
		return "the kutap module is not installed for this kernel: install kutap-dkms and "
		       "the kernel's headers";
	if (strstr(output, "Key was rejected") || strstr(output, "key not available"))
		return "the kernel refuses the kutap module's signature: enrol its key, as 'kutap "
		       "doctor' shows";
	return "the kutap module would not load: 'kutap doctor' says why";
}

int open_recorder(const struct kutap_recorder_options *options, struct kutap_recorder **recorder)
{
	const char *cause = options->source == KUTAP_SOURCE_TRACEFS ? NULL : load_module(*options);
	struct kutap_error error;
	const char *fallback_reason;

	if (kutap_recorder_open(options, recorder, &error)) {
		if (error.code == -EINVAL)
			return misuse("%s", error.message);
		if (error.code == -ENODEV && geteuid())
			return fail("recording needs root: run it with sudo");
		return error.code == -ENODEV && cause ? fail("%s", cause) : fail_with(&error);
	}
	fallback_reason = kutap_recorder_status(*recorder)->fallback_reason;
	if (fallback_reason)
		note("recording through tracefs, which costs more, because %s",
		     cause ?: fallback_reason);
	return STATUS_OK;
}
