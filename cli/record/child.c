// SPDX-License-Identifier: MIT
/* Child processes: the command that sets how long a recording lasts, --on-snapshot and --report. */
#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "record.h"

#define EXIT_TIMEOUT_MS 5000
#define POLL_PERIOD_MS 10

/* The statuses that a shell gives. */
#define STATUS_NOT_RUNNABLE 126
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNALLED 128

static bool is_program(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK);
}

bool is_runnable(const char *program)
{
	const char *folders = getenv("PATH") ?: "/bin:/usr/bin";

	if (strchr(program, '/'))
		return is_program(program);
	for (;; folders++) {
		int length = strcspn(folders, ":");
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "%.*s%s%s", length, folders, length ? "/" : "",
			 program);
		if (is_program(path))
			return true;
		folders += length;
		if (!*folders)
			return false;
	}
}

int child_start(struct child *child, char **command, const sigset_t *signal_mask, int stdout_fd)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int err;

	posix_spawn_file_actions_init(&actions);
	if (stdout_fd != STDOUT_FILENO)
		posix_spawn_file_actions_adddup2(&actions, stdout_fd, STDOUT_FILENO);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, signal_mask);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	err = posix_spawnp(&child->pid, command[0], &actions, &attributes, command, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	if (!err)
		return STATUS_OK;
	child->pid = 0;
	fail("cannot run '%s': %s", command[0], strerror(err));
	return err == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_RUNNABLE;
}

bool child_reap(struct child *child)
{
	int status;

	if (child->pid && waitpid(child->pid, &status, WNOHANG) == child->pid) {
		child->status = WIFEXITED(status) ? WEXITSTATUS(status)
						  : STATUS_SIGNALLED + WTERMSIG(status);
		child->pid = 0;
	}
	return !child->pid;
}

void child_end(struct child *child, int signal)
{
	if (child_reap(child))
		return;
	kill(child->pid, signal);
	for (int waited_ms = 0; waited_ms < EXIT_TIMEOUT_MS; waited_ms += POLL_PERIOD_MS) {
		if (child_reap(child))
			return;
		usleep(POLL_PERIOD_MS * 1000);
	}
	warning("process %d has not ended, and is left running", child->pid);
}
