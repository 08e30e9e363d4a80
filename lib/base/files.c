// SPDX-License-Identifier: MIT
#include "base/files.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

char *kt_format_size(uint64_t bytes, char text[KT_SIZE_BYTES])
{
	const char *unit = "KMGTPE";
	double amount = (double)bytes / 1024;

	for (; amount >= 1023.95; unit++)
		amount /= 1024;
	if (bytes < 1024)
		snprintf(text, KT_SIZE_BYTES, "%" PRIu64 " bytes", bytes);
	else
		snprintf(text, KT_SIZE_BYTES, "%.1f %ciB", amount, *unit);
	return text;
}

char *kt_fd_path(int fd, char path[KT_FD_PATH_BYTES])
{
	snprintf(path, KT_FD_PATH_BYTES, "/proc/self/fd/%d", fd);
	return path;
}

bool kt_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

const char *kt_write_advice(int number)
{
	switch (number) {
	case ENOENT:
		return "; create its folder first";
	case EACCES:
	case EPERM:
	case EROFS:
		return "; choose a folder that you may write to";
	case ENOSPC:
	case EDQUOT:
		return "; free some space, or choose another disk";
	case EISDIR:
		return "; name a file in it";
	default:
		return "";
	}
}

uint32_t kt_random_tag(void)
{
	uint32_t tag;

	if (getrandom(&tag, sizeof(tag), GRND_NONBLOCK) != sizeof(tag))
		tag = (uint32_t)getpid() << 10 ^ (uint32_t)clock();
	return tag;
}
