// SPDX-License-Identifier: MIT
#include "record/retention/directory.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"

DIR *kt_directory_entries(int directory_fd)
{
	int fd = openat(directory_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *entries = fd < 0 ? NULL : fdopendir(fd);

	if (!entries && fd >= 0)
		close(fd);
	return entries;
}

static bool is_empty(int fd)
{
	DIR *entries = kt_directory_entries(fd);
	int count = 0;

	if (!entries)
		return false;
	while (count < 3 && readdir(entries))
		count++;
	closedir(entries);
	return count < 3;
}

/* Only an empty one gets the old owner: whoever may write to the parent can swap in another. */
static int open_or_make(const struct kt_directory *directory, int parent_fd, const char *name)
{
	const struct stat *like = &directory->status;
	int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	int fd = openat(parent_fd, name, flags);

	if (fd >= 0 || errno != ENOENT || (mkdirat(parent_fd, name, 0700) && errno != EEXIST))
		return fd;
	fd = openat(parent_fd, name, flags);
	if (fd >= 0 && is_empty(fd) &&
	    (fchmod(fd, like->st_mode & ALLPERMS) || fchown(fd, like->st_uid, like->st_gid)))
		kt_directory_warn(directory, "cannot give the new folder %s its old owner and mode",
				  name);
	return fd;
}

/* The path had no symbolic links at the start, and one that is put there later is not followed. */
static int open_given_path(const struct kt_directory *directory)
{
	char path[KT_DIRECTORY_PATH_BYTES], *rest = path;
	int fd = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	memcpy(path, directory->given_path, sizeof(path));
	strsep(&rest, "/");
	while (fd >= 0 && rest) {
		const char *name = strsep(&rest, "/");
		int parent_fd = fd, number;

		fd = rest ? openat(parent_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
			  : open_or_make(directory, parent_fd, name);
		number = errno;
		close(parent_fd);
		errno = number;
	}
	return fd;
}

static bool follow_move(struct kt_directory *directory)
{
	char path[PATH_MAX];
	struct stat ours, named;

	if (!realpath(FD_PATH(directory->fd), path) || strlen(path) >= sizeof(directory->path) ||
	    fstat(directory->fd, &ours) || stat(path, &named) || !kt_same_file(&ours, &named))
		return false;
	memcpy(directory->path, path, strlen(path) + 1);
	return true;
}

int kt_directory_reopen(struct kt_directory *directory, struct kutap_error *error)
{
	int fd = open_given_path(directory), number = errno;

	if (fd >= 0) {
		close(directory->fd);
		directory->fd = fd;
		fstat(fd, &directory->status);
		memcpy(directory->path, directory->given_path, sizeof(directory->path));
		return 0;
	}
	if (follow_move(directory))
		return 0;
	if (number == ENOTDIR || number == ELOOP)
		return kt_fail(error, -number,
			       "%s/ now leads through a symbolic link or a file: put the folder "
			       "back, or restart the recorder",
			       directory->given_path);
	errno = number;
	return kt_fail_errno(error, "%s/ is gone, and cannot be made again", directory->given_path);
}
