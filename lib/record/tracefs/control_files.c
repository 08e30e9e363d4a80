// SPDX-License-Identifier: MIT
#include "record/tracefs/control_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"

#define READ_BYTES 4096

int kt_tracefs_file_open(const char *directory, const char *file, int flags)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", directory, file);
	return open(path, flags | O_CLOEXEC);
}

char *kt_tracefs_file_read(const char *directory, const char *file)
{
	int fd = kt_tracefs_file_open(directory, file, O_RDONLY);
	size_t bytes = 0, capacity = 0;
	char *text = NULL;
	ssize_t got;

	if (fd < 0)
		return NULL;
	do {
		got = kt_reserve(text, capacity, bytes + READ_BYTES + 1)
			      ? TEMP_FAILURE_RETRY(read(fd, text + bytes, READ_BYTES))
			      : -1;
		bytes += MAX(got, 0);
	} while (got > 0);
	close(fd);
	if (!got && bytes) {
		text[bytes] = '\0';
		return text;
	}
	if (!got)
		errno = ENODATA;
	free(text);
	return NULL;
}

/* The kernel takes each write as one command, so a short one is not continued. */
static bool write_once(int fd, const char *text)
{
	ssize_t written;

	if (fd < 0)
		return false;
	written = TEMP_FAILURE_RETRY(write(fd, text, strlen(text)));
	close(fd);
	return written >= 0;
}

bool kt_tracefs_file_write(const char *directory, const char *file, const char *text)
{
	return write_once(kt_tracefs_file_open(directory, file, O_WRONLY | O_TRUNC), text);
}

bool kt_tracefs_file_append(const char *directory, const char *file, const char *text)
{
	return write_once(kt_tracefs_file_open(directory, file, O_WRONLY | O_APPEND), text);
}
