// SPDX-License-Identifier: MIT
/*
 * A tracefs instance outlives the process that made it, and its probes slow every system call. So a
 * helper process waits for EOF on a pipe from the recorder, and then removes the instance.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>

#include "base/util.h"
#include "record/helper_process.h"
#include "record/tracefs/instance.h"

#define STACK_BYTES 32768
/* A dying process closes its descriptors in no fixed order, and slowly. */
#define ATTEMPTS 3000
#define PAUSE_NS (10 * NS_PER_MS)
#define NR_CLOSE_RANGE 436

struct kt_cleanup_helper {
	const struct kt_cleanup *cleanup;
	long fd_limit;
	pid_t pid;
	int pipe[2];
	_Alignas(16) char stack[STACK_BYTES];
};

KT_UNINSTRUMENTED int kt_cleanup_run(const struct kt_cleanup *cleanup)
{
	long fd, result = kt_raw_syscall(SYS_unlinkat, AT_FDCWD, (long)cleanup->directory,
					 AT_REMOVEDIR);

	if (result == -EBUSY || !*cleanup->probe_removals[0])
		return result == -ENOENT ? 0 : result;
	fd = kt_raw_syscall(SYS_openat, AT_FDCWD, (long)cleanup->probe_file,
			    O_WRONLY | O_APPEND | O_CLOEXEC);
	if (fd < 0)
		return fd;
	for (size_t i = 0; i < KT_MAX_PROBES && *cleanup->probe_removals[i]; i++) {
		const volatile char *command = cleanup->probe_removals[i];
		long length = 0;

		while (command[length])
			length++;
		kt_raw_syscall(SYS_write, fd, (long)command, length);
	}
	return kt_raw_syscall(SYS_close, fd, 0, 0);
}

static KT_UNINSTRUMENTED void close_between(long first, long last)
{
	if (first <= last && kt_raw_syscall(NR_CLOSE_RANGE, first, last, 0) < 0)
		for (; first <= last; first++)
			kt_raw_syscall(SYS_close, first, 0, 0);
}

static KT_UNINSTRUMENTED int run_helper(void *argument)
{
	static const struct timespec pause = { .tv_nsec = PAUSE_NS };
	const struct kt_cleanup_helper *helper = argument;
	char byte;

	kt_raw_syscall(SYS_setsid, 0, 0, 0);
	kt_raw_syscall(SYS_prctl, PR_SET_NAME, (long)"tracefs-janitor", 0);
	kt_raw_syscall(SYS_chdir, (long)"/", 0, 0);
	close_between(0, helper->pipe[0] - 1);
	close_between(helper->pipe[0] + 1, helper->fd_limit);
	while (kt_raw_syscall(SYS_read, helper->pipe[0], (long)&byte, 1) == -EINTR)
		;
	for (int i = 0; i < ATTEMPTS && kt_cleanup_run(helper->cleanup) == -EBUSY; i++)
		kt_raw_syscall(SYS_nanosleep, (long)&pause, 0, 0);
	return 0;
}

struct kt_cleanup_helper *kt_cleanup_helper_start(const struct kt_cleanup *cleanup)
{
	struct kt_cleanup_helper *helper = malloc(sizeof(*helper));

	if (!helper || pipe2(helper->pipe, O_CLOEXEC)) {
		free(helper);
		return NULL;
	}
	helper->cleanup = cleanup;
	helper->fd_limit = sysconf(_SC_OPEN_MAX);
	helper->pid = kt_helper_clone(run_helper, helper, helper->stack + STACK_BYTES, 0, NULL);
	close(helper->pipe[0]);
	if (helper->pid > 0)
		return helper;
	close(helper->pipe[1]);
	free(helper);
	return NULL;
}

void kt_cleanup_helper_stop(struct kt_cleanup_helper *helper)
{
	if (!helper)
		return;
	/* Its id is ours to signal only for as long as it is our child. */
	if (waitpid(helper->pid, NULL, __WCLONE | WNOHANG) == 0) {
		kill(helper->pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(helper->pid, NULL, __WCLONE));
	}
	close(helper->pipe[1]);
	free(helper);
}
