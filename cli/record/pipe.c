// SPDX-License-Identifier: MIT
/* Recording into a pipe or a socket, whose reader must not be able to keep the recorder running. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "run.h"

/* Past --duration, a FIFO gets this long to find a reader. */
#define READER_TIMEOUT_NS (5 * NS_PER_S)
#define RETRY_NS (50 * NS_PER_MS)
#define NOTE_AFTER_TRIES 20
/* timeout(1) and sudo may deliver one signal twice, which must not truncate a healthy stream. */
#define SIGNAL_GRACE_S 2

static int shared_fd = -1; /* a descriptor that we made nonblocking, and others may have too */
static int stream_fd, unwritable_fd;
static volatile sig_atomic_t first_signal, has_given_up;

/* Holds a FIFO open once it has a reader. Gives -1 in `fd` for any other file. */
static int wait_for_reader(const struct plan *plan, int *fd)
{
	int64_t start_ns = kt_monotonic_ns();
	struct stat status;

	*fd = -1;
	for (uint64_t tries = 0; !lstat(plan->path, &status) && S_ISFIFO(status.st_mode); tries++) {
		*fd = open(plan->path, O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
		if (*fd >= 0 || errno != ENXIO)
			break;
		if (plan->duration_ns &&
		    kt_monotonic_ns() - start_ns > plan->duration_ns + READER_TIMEOUT_NS)
			return fail("the FIFO %s has no reader, so nothing was recorded",
				    plan->path);
		if (tries == NOTE_AFTER_TRIES)
			note("waiting for a reader to open %s", plan->path);
		usleep(RETRY_NS / 1000);
	}
	return STATUS_OK;
}

static void restore_blocking(void)
{
	fcntl(shared_fd, F_SETFL, fcntl(shared_fd, F_GETFL) & ~O_NONBLOCK);
}

/* Other processes share an inherited descriptor's flags, so it is opened anew where it can be. */
static void make_nonblocking(struct output *output)
{
	int flags = fcntl(output->fd, F_GETFL), fd;
	struct stat status;

	if (flags & O_NONBLOCK || (flags & O_ACCMODE) == O_RDONLY || fstat(output->fd, &status) ||
	    !(S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
		return;
	fd = open(FD_PATH(output->fd), O_WRONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd >= 0) {
		close(output->fd);
		output->fd = fd;
		return;
	}
	shared_fd = fcntl(output->fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	fcntl(output->fd, F_SETFL, flags | O_NONBLOCK);
	atexit(restore_blocking);
}

int pipe_open_output(struct output *output, const struct plan *plan)
{
	int fifo_fd;
	int status = wait_for_reader(plan, &fifo_fd)
			     ?: output_open_growing(output, plan->path, PRIVATE_FILE_MODE);

	if (fifo_fd >= 0)
		close(fifo_fd);
	if (!status)
		make_nonblocking(output);
	return status;
}

/* The library retries a write that is interrupted, so the alarm makes the retry fail. */
static void on_signal(int number)
{
	int saved_errno = errno;

	if (number == SIGALRM) {
		dup2(unwritable_fd, stream_fd);
		has_given_up = true;
	} else if (!first_signal) {
		first_signal = number;
		alarm(SIGNAL_GRACE_S);
	}
	errno = saved_errno;
}

int pipe_finish(struct kutap_recorder *recorder, int fd, struct kutap_error *error)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGALRM };
	const struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
	sigset_t set, old_mask;
	int err;

	stream_fd = fd;
	unwritable_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		sigaddset(&set, signals[i]);
		sigaction(signals[i], &action, NULL);
	}
	sigprocmask(SIG_UNBLOCK, &set, &old_mask);
	err = kutap_recorder_finish(recorder, error);
	sigprocmask(SIG_SETMASK, &old_mask, NULL);
	alarm(0);
	if (unwritable_fd >= 0)
		close(unwritable_fd);
	/* The wait for the child command, which comes next, must see the signal too. */
	if (first_signal)
		raise(first_signal);
	if (err && has_given_up)
		snprintf(error->message, sizeof(error->message),
			 "stopped waiting for the reader, so its trace is incomplete");
	return err;
}
