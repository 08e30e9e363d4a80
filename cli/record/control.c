// SPDX-License-Identifier: MIT
#include "control.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../message.h"
#include "base/files.h"

static int bad_control_option(const char *form)
{
	return misuse("--control takes fifo:CTL[,ACK] or fd:N[,M], not '%s'", form);
}

static int take_descriptor(long number, int wrong_mode, int *fd)
{
	int flags = number > INT_MAX ? -1 : fcntl(number, F_GETFL);

	if (flags < 0 || (flags & O_ACCMODE) == wrong_mode)
		return fail("--control: descriptor %ld is not open for %s; have the caller open it",
			    number, wrong_mode == O_WRONLY ? "reading" : "writing");
	*fd = number;
	return STATUS_OK;
}

static int take_descriptors(struct control *control, const char *form)
{
	char *end = strchr(form, ':');
	long numbers[2] = { -1, -1 };

	for (int i = 0; i < 2 && *end == ":,"[i] && isdigit((unsigned char)end[1]); i++)
		numbers[i] = strtol(end + 1, &end, 0);
	if (*end)
		return bad_control_option(form);
	return take_descriptor(numbers[0], O_WRONLY, &control->fd)
		       ?: numbers[1] < 0 ? STATUS_OK
					 : take_descriptor(numbers[1], O_RDONLY, &control->ack_fd);
}

/* For both reading and writing, so that it waits for no peer, and peers may come and go. */
static int open_fifo(const char *path, int *fd, struct stat *status)
{
	/* Merely opening a device can act on it. */
	bool failed = stat(path, status);

	if (!failed && S_ISFIFO(status->st_mode)) {
		*fd = open(path, O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
		failed = *fd < 0 || fstat(*fd, status);
	}
	if (failed)
		return fail("cannot open the FIFO %s: %s%s", path, strerror(errno),
			    errno == ENOENT ? "; make it first, with mkfifo" : "");
	if (!S_ISFIFO(status->st_mode))
		return fail("%s is not a FIFO: remove it, and make one with mkfifo", path);
	return STATUS_OK;
}

static int open_fifos(struct control *control, const char *form)
{
	const char *paths = strncmp(form, "fifo:", 5) == 0 ? form + 5 : form;
	size_t length = strcspn(paths, ",");
	struct stat commands, acks;
	char path[PATH_MAX];
	int status;

	if (!length || length >= sizeof(path))
		return bad_control_option(form);
	snprintf(path, sizeof(path), "%.*s", (int)length, paths);
	status = open_fifo(path, &control->fd, &commands);
	if (status || !paths[length] || !paths[length + 1])
		return status;
	status = open_fifo(paths + length + 1, &control->ack_fd, &acks);
	if (!status && kt_same_file(&commands, &acks))
		return misuse("--control needs two different FIFOs, or only the first");
	return status;
}

int control_open(struct control *control, const char *form)
{
	*control = (struct control){ .fd = -1, .ack_fd = -1 };
	if (!form)
		return STATUS_OK;
	return strncmp(form, "fd:", 3) == 0 ? take_descriptors(control, form)
					    : open_fifos(control, form);
}

bool control_uses(const struct control *control, const char *path)
{
	const int fds[] = { control->fd, control->ack_fd };
	struct stat named, opened;

	if (stat(path, &named) || !S_ISFIFO(named.st_mode))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (!fstat(fds[i], &opened) && kt_same_file(&opened, &named))
			return true;
	return false;
}

/* An inherited descriptor may be a blocking one, and its flags are not ours to change. */
static bool is_ready(int fd, short events)
{
	return poll(&(struct pollfd){ fd, events }, 1, 0) > 0;
}

static bool refill(struct control *control)
{
	ssize_t count;

	if (!is_ready(control->fd, POLLIN))
		return false;
	count = read(control->fd, control->bytes, sizeof(control->bytes));
	if (count > 0) {
		control->taken = 0;
		control->count = count;
	} else if (!count || (errno != EAGAIN && errno != EINTR)) {
		note("the control descriptor was closed; recording goes on");
		control->fd = -1;
	}
	return count > 0;
}

void control_next(struct control *control, struct control_command *command)
{
	control->has_backlog = control->taken < control->count || refill(control);
	if (control->has_backlog)
		control->taken += control_parse(&control->parser, control->bytes + control->taken,
						control->count - control->taken, command);
	else
		control_pause(&control->parser, command);
}

void control_acknowledge(struct control *control)
{
	bool dropped;

	if (control->ack_fd < 0)
		return;
	dropped = !is_ready(control->ack_fd, POLLOUT) ||
		  write(control->ack_fd, CONTROL_ACK, CONTROL_ACK_BYTES) != CONTROL_ACK_BYTES;
	if (dropped && !control->drops_acks)
		warning("nobody reads the acknowledgements, so they are dropped");
	control->drops_acks = dropped;
}
