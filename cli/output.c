/* SPDX-License-Identifier: MIT */
#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "message.h"

#define DRAFT_SUFFIX_BYTES sizeof(".partial-XXXXXXXX")

const char *output_advice(int number)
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

static int cannot_write(const struct output *output, int number)
{
	return fail("cannot write %s: %s%s", output->name, strerror(number), output_advice(number));
}

static int give_up(struct output *output, int number)
{
	output_discard(output);
	return cannot_write(output, number);
}

/* A number without a sign, or -1. */
static long long read_id(const char *text)
{
	if (!text || !*text || text[strspn(text, "0123456789")] || strlen(text) > 10)
		return -1;
	return strtoll(text, NULL, 10);
}

/* These paths are links, but to descriptors that the caller gave us. Others give -1. */
static long long named_descriptor(const char *path)
{
	static const char *const folders[] = { "/dev/fd/", "/proc/self/fd/" };

	if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
		return STDOUT_FILENO;
	if (strcmp(path, "/dev/stderr") == 0)
		return STDERR_FILENO;
	for (size_t i = 0; i < sizeof(folders) / sizeof(folders[0]); i++)
		if (strncmp(path, folders[i], strlen(folders[i])) == 0)
			return read_id(path + strlen(folders[i]));
	return -1;
}

static int open_special(struct output *output, const struct stat *seen)
{
	struct stat opened;

	output->direct = true;
	output->fd = open(output->path, O_WRONLY | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
	if (output->fd < 0 || fstat(output->fd, &opened))
		return give_up(output, errno);
	if (opened.st_dev == seen->st_dev && opened.st_ino == seen->st_ino &&
	    !S_ISREG(opened.st_mode))
		return STATUS_OK;
	output_discard(output);
	return fail("%s was replaced while it was being opened; try again", output->name);
}

bool output_is_file(const char *path)
{
	struct stat seen;

	return named_descriptor(path) < 0 &&
	       (lstat(path, &seen) || S_ISREG(seen.st_mode) || S_ISLNK(seen.st_mode));
}

uint32_t output_random_tag(void)
{
	uint32_t tag;

	if (getrandom(&tag, sizeof(tag), GRND_NONBLOCK) != sizeof(tag))
		tag = (uint32_t)getpid() << 10 ^ (uint32_t)clock();
	return tag;
}

static void choose_draft_name(struct output *output)
{
	const char *slash = strrchr(output->path, '/');
	size_t folder_bytes = slash ? slash + 1 - output->path : 0;
	size_t kept = MIN(strlen(output->path), folder_bytes + NAME_MAX - DRAFT_SUFFIX_BYTES);

	snprintf(output->draft, sizeof(output->draft), "%.*s.partial-%08" PRIx32, (int)kept,
		 output->path, output_random_tag());
}

/* A file without a name leaves nothing behind, however the program ends. */
static int open_nameless(const char *path, mode_t mode)
{
	char copy[PATH_MAX];

	if (access("/proc/self/fd", X_OK))
		return -1;
	snprintf(copy, sizeof(copy), "%s", path);
	return open(dirname(copy), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
}

uid_t invoking_user(void)
{
	return geteuid() == 0 ? (uid_t)read_id(getenv("SUDO_UID")) : NO_USER;
}

static void give_to_invoking_user(const struct output *output)
{
	if (invoking_user() != NO_USER &&
	    fchown(output->fd, invoking_user(), read_id(getenv("SUDO_GID"))))
		warning("%s stays root's: %s", output->name, strerror(errno));
}

static int open_output(struct output *output, const char *path, mode_t mode, bool growing)
{
	long long descriptor = named_descriptor(path);
	struct stat seen;
	bool exists;

	*output = (struct output){ .fd = -1, .path = path };
	output->name = strcmp(path, "-") == 0 ? "standard output" : path;
	if (!*path)
		return misuse("the name of the output file is empty");
	if (descriptor >= 0) {
		output->direct = true;
		output->fd = fcntl(MIN(descriptor, INT_MAX), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		return output->fd < 0 ? cannot_write(output, errno) : STATUS_OK;
	}
	if (strlen(path) + DRAFT_SUFFIX_BYTES > sizeof(output->draft))
		return cannot_write(output, ENAMETOOLONG);

	exists = lstat(path, &seen) == 0;
	if (!exists && (errno != ENOENT || path[strlen(path) - 1] == '/'))
		return cannot_write(output, errno);
	if (exists && S_ISLNK(seen.st_mode) && strncmp(path, "/dev/", 5) == 0 &&
	    strncmp(path, "/dev/shm/", 9) != 0)
		return fail("%s is a symbolic link; name the device itself", path);
	if (exists && !S_ISREG(seen.st_mode) && !S_ISLNK(seen.st_mode))
		return open_special(output, &seen);

	if (!growing)
		output->fd = open_nameless(path, mode);
	if (output->fd < 0) {
		if (growing && !exists)
			snprintf(output->draft, sizeof(output->draft), "%s", path);
		else
			choose_draft_name(output);
		output->fd = open(output->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	}
	if (output->fd < 0) {
		output->draft[0] = '\0';
		return cannot_write(output, errno);
	}
	give_to_invoking_user(output);
	return STATUS_OK;
}

int output_open(struct output *output, const char *path, mode_t mode)
{
	return open_output(output, path, mode, false);
}

int output_open_growing(struct output *output, const char *path, mode_t mode)
{
	return open_output(output, path, mode, true);
}

int output_write(struct output *output, const void *data, size_t bytes)
{
	for (size_t done = 0; done < bytes;) {
		ssize_t written = write(output->fd, (const char *)data + done, bytes - done);

		if (written >= 0)
			done += written;
		else if (errno == EPIPE)
			return STATUS_FAILURE;
		else if (errno != EINTR)
			return cannot_write(output, errno);
	}
	return STATUS_OK;
}

static int name_the_draft(struct output *output)
{
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", output->fd);
	choose_draft_name(output);
	if (linkat(AT_FDCWD, link, AT_FDCWD, output->draft, AT_SYMLINK_FOLLOW) == 0)
		return 0;
	output->draft[0] = '\0';
	return -1;
}

int output_commit(struct output *output)
{
	int closed;

	/* Without the sync, a crash could leave an empty file in place of the old one. */
	if (!output->direct && fdatasync(output->fd) && errno != EINVAL)
		return give_up(output, errno);
	if (!output->direct && !output->draft[0] && name_the_draft(output))
		return give_up(output, errno);
	closed = close(output->fd);
	output->fd = -1;
	if (closed || (!output->direct && rename(output->draft, output->path)))
		return give_up(output, errno);
	output->draft[0] = '\0';
	return STATUS_OK;
}

const char *output_keep_draft(struct output *output)
{
	if (output->fd >= 0)
		close(output->fd);
	output->fd = -1;
	return output->direct ? output->name : output->draft;
}

void output_discard(struct output *output)
{
	output_keep_draft(output);
	if (output->draft[0])
		unlink(output->draft);
	output->draft[0] = '\0';
}
