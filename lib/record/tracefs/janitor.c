// SPDX-License-Identifier: MIT
/*
 * An instance outlives the process that made it, and its probes slow every system call. So a
 * second process waits for the end of a pipe, and then removes it.
 *
 * That process shares our memory, so that it costs none, and signals nobody when it ends, so that
 * the application's own wait() never sees it. It has no thread-local storage of its own, and so
 * cannot call the C library.
 */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/util.h"
#include "record/raw_syscall.h"
#include "record/tracefs/instance.h"

#define STACK_BYTES 32768
/* A dying process closes its descriptors in no fixed order, and slowly. */
#define ATTEMPTS 3000
#define PAUSE_NS (10 * NS_PER_MS)
#define NR_CLOSE_RANGE 436

struct kt_janitor {
	const struct kt_leavings *leavings;
	long fd_limit;
	pid_t pid;
	int pipe[2];
	_Alignas(16) char stack[STACK_BYTES];
};

KT_UNINSTRUMENTED int kt_leavings_remove(const struct kt_leavings *leavings)
{
	long fd, result = kt_raw_syscall(SYS_unlinkat, AT_FDCWD, (long)leavings->directory,
					 AT_REMOVEDIR);

	if (result == -EBUSY || !*leavings->probe_removals[0])
		return result == -ENOENT ? 0 : result;
	fd = kt_raw_syscall(SYS_openat, AT_FDCWD, (long)leavings->probe_file,
			    O_WRONLY | O_APPEND | O_CLOEXEC);
	if (fd < 0)
		return fd;
	for (size_t i = 0; i < KT_MAX_PROBES && *leavings->probe_removals[i]; i++) {
		const volatile char *command = leavings->probe_removals[i];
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

static KT_UNINSTRUMENTED int serve(void *argument)
{
	static const struct timespec pause = { .tv_nsec = PAUSE_NS };
	const struct kt_janitor *janitor = argument;
	char byte;

	kt_raw_syscall(SYS_setsid, 0, 0, 0);
	kt_raw_syscall(SYS_prctl, PR_SET_NAME, (long)"tracefs-janitor", 0);
	kt_raw_syscall(SYS_chdir, (long)"/", 0, 0);
	close_between(0, janitor->pipe[0] - 1);
	close_between(janitor->pipe[0] + 1, janitor->fd_limit);
	while (kt_raw_syscall(SYS_read, janitor->pipe[0], (long)&byte, 1) == -EINTR)
		;
	for (int i = 0; i < ATTEMPTS && kt_leavings_remove(janitor->leavings) == -EBUSY; i++)
		kt_raw_syscall(SYS_nanosleep, (long)&pause, 0, 0);
	return 0;
}

struct kt_janitor *kt_janitor_hire(const struct kt_leavings *leavings)
{
	struct kt_janitor *janitor = malloc(sizeof(*janitor));
	sigset_t all, before;

	if (!janitor || pipe2(janitor->pipe, O_CLOEXEC)) {
		free(janitor);
		return NULL;
	}
	janitor->leavings = leavings;
	janitor->fd_limit = sysconf(_SC_OPEN_MAX);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	janitor->pid = clone(serve, janitor->stack + STACK_BYTES, CLONE_VM, janitor);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	close(janitor->pipe[0]);
	if (janitor->pid > 0)
		return janitor;
	close(janitor->pipe[1]);
	free(janitor);
	return NULL;
}

void kt_janitor_dismiss(struct kt_janitor *janitor)
{
	if (!janitor)
		return;
	/* Its id is ours to signal only for as long as it is our child. */
	if (waitpid(janitor->pid, NULL, __WCLONE | WNOHANG) == 0) {
		kill(janitor->pid, SIGKILL);
		while (waitpid(janitor->pid, NULL, __WCLONE) < 0 && errno == EINTR)
			;
	}
	close(janitor->pipe[1]);
	free(janitor);
}
