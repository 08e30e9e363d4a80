// SPDX-License-Identifier: MIT
#include "base/input.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/util.h"

int kt_input_create(struct kt_input *input, struct kutap_error *error)
{
	const char *folder = secure_getenv("TMPDIR") ?: "/tmp";
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/kutap-XXXXXX", folder);
	*input = (struct kt_input){ .fd = mkostemp(path, O_CLOEXEC) };
	if (input->fd < 0)
		return kt_fail_errno(error, "cannot make a temporary file in %s (TMPDIR)", folder);
	unlink(path);
	return 0;
}

int kt_input_append(struct kt_input *input, const void *data, size_t bytes,
		    struct kutap_error *error)
{
	input->bytes += bytes;
	if (kt_write_all(input->fd, data, bytes))
		return kt_fail_errno(error, "cannot write a temporary file in TMPDIR");
	return 0;
}

static int spool(struct kt_input *input, int fd, struct kutap_error *error)
{
	char buffer[16384];
	int err = kt_input_create(input, error);

	while (!err) {
		ssize_t got = read(fd, buffer, sizeof(buffer));

		if (!got)
			return 0;
		if (got < 0 && errno == EINTR)
			continue;
		if (got < 0)
			return kt_fail_errno(error, "cannot read the trace");
		err = kt_input_append(input, buffer, got, error);
	}
	return err;
}

int kt_input_open(struct kt_input *input, int fd, struct kutap_error *error)
{
	struct stat status;

	*input = (struct kt_input){ .fd = -1 };
	if (fstat(fd, &status))
		return kt_fail_errno(error, "cannot read the trace");
	if (S_ISDIR(status.st_mode))
		return kt_fail(error, -EISDIR, "this is a folder: name a .kutap file in it");
	if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))
		return spool(input, fd, error);
	if (!S_ISREG(status.st_mode))
		return kt_fail(error, -EINVAL, "this is a device or terminal: name a .kutap file");
	input->bytes = status.st_size;
	input->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return input->fd < 0 ? kt_fail_errno(error, "cannot keep the trace open") : 0;
}

void kt_input_close(struct kt_input *input)
{
	if (input->fd >= 0)
		close(input->fd);
	input->fd = -1;
}

int kt_input_read(const struct kt_input *input, uint64_t offset, void *data, size_t bytes,
		  struct kutap_error *error)
{
	if (offset > input->bytes || bytes > input->bytes - offset)
		return kt_fail(error, -EBADMSG, "the trace ends before offset %" PRIu64,
			       offset + bytes);
	if (input->memory) {
		memcpy(data, input->memory + offset, bytes);
		return 0;
	}
	while (bytes) {
		ssize_t got = pread(input->fd, data, bytes, offset);

		if (got < 0 && errno == EINTR)
			continue;
		if (got < 0)
			return kt_fail_errno(error, "cannot read the trace at offset %" PRIu64,
					     offset);
		if (!got)
			return kt_fail(error, -EIO, "the trace shrank while it was being read");
		data = (char *)data + got;
		offset += got;
		bytes -= got;
	}
	return 0;
}
