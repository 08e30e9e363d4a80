/* SPDX-License-Identifier: MIT */
#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "message.h"
#include "progress.h"

#define TEMP_SUFFIX_BYTES sizeof(".partial-XXXXXXXX")
#define COPY_BYTES (1 << 30)

static int cannot_write(const struct output *output, int number)
{
	return fail("cannot write %s: %s%s", output->name, strerror(number),
		    kt_write_advice(number));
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
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		if (strncmp(path, folders[i], strlen(folders[i])) == 0)
			return read_id(path + strlen(folders[i]));
	return -1;
}

bool output_is_stdout(const char *path)
{
	return named_descriptor(path) == STDOUT_FILENO;
}

/* Whether the descriptor's file is at the path itself, and not behind a link. */
static bool is_at(int fd, const char *path)
{
	struct stat opened, named;

	return !fstat(fd, &opened) && !lstat(path, &named) && kt_same_file(&opened, &named);
}

static int stat_folder(const char *path, struct stat *status)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);
	return stat(dirname(copy), status);
}

/* For files that are yet to be made. */
static bool is_same_name(const char *a, const char *b)
{
	const char *a_slash = strrchr(a, '/'), *b_slash = strrchr(b, '/');
	struct stat a_folder, b_folder;

	return strcmp(a_slash ? a_slash + 1 : a, b_slash ? b_slash + 1 : b) == 0 &&
	       !stat_folder(a, &a_folder) && !stat_folder(b, &b_folder) &&
	       kt_same_file(&a_folder, &b_folder);
}

int output_check_input(const char *path, const char *input_path)
{
	struct stat output, input;
	long long descriptor;
	bool from_stdin, same;

	if (!path || !input_path)
		return STATUS_OK;
	descriptor = named_descriptor(path);
	from_stdin = strcmp(input_path, "-") == 0;
	if (descriptor >= 0 ? fstat(MIN(descriptor, INT_MAX), &output) : stat(path, &output))
		same = !from_stdin && is_same_name(path, input_path);
	else
		/* One socket or terminal may well be both. */
		same = (S_ISREG(output.st_mode) || S_ISBLK(output.st_mode)) &&
		       !(from_stdin ? fstat(STDIN_FILENO, &input) : stat(input_path, &input)) &&
		       kt_same_file(&output, &input);
	if (!same)
		return STATUS_OK;
	return misuse("%s is the same file as %s; write to another",
		      descriptor == STDOUT_FILENO ? "standard output" : path,
		      from_stdin ? "standard input" : input_path);
}

int output_check_copy(const char *path, const char *input_path)
{
	if (!path)
		return misuse("missing -o and the file to write");
	if (strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
		return misuse("standard output is a terminal; name a file with -o, or use a pipe");
	if (strcmp(path, input_path) == 0 && output_is_file(path))
		return STATUS_OK;
	return output_check_input(path, input_path);
}

/* A recording locks this byte of the file at its path. No reader gets that far, to be blocked. */
static struct flock recording_lock(short type)
{
	return (struct flock){ .l_type = type, .l_start = INT64_MAX - 1, .l_len = 1 };
}

static bool is_locked(int fd)
{
	struct flock lock = recording_lock(F_WRLCK);

	return !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

/* Returns false if another recording has it. A shared lock needs no permission to write. */
static bool take_lock(int fd)
{
	struct flock lock = recording_lock(F_RDLCK);

	fcntl(fd, F_OFD_SETLK, &lock);
	return !is_locked(fd);
}

/* What cannot be read, and so cannot be locked, can still be told from a later file. */
static int open_old(const char *path)
{
	int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	return fd < 0 ? open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC) : fd;
}

static bool is_in_use(const char *path)
{
	int fd = open_old(path);
	bool in_use = fd >= 0 && is_locked(fd);

	if (fd >= 0)
		close(fd);
	return in_use;
}

static int refuse_in_use(struct output *output)
{
	output_discard(output);
	return fail("%s is in use by a recording; stop that, or choose another name", output->name);
}

static int open_special(struct output *output, const struct stat *seen)
{
	struct stat opened;

	output->direct = true;
	output->fd = open(output->path, O_WRONLY | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
	if (output->fd < 0 || fstat(output->fd, &opened))
		return give_up(output, errno);
	if (kt_same_file(&opened, seen) && !S_ISREG(opened.st_mode))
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

static void choose_temp_name(struct output *output)
{
	const char *slash = strrchr(output->path, '/');
	size_t folder_bytes = slash ? slash + 1 - output->path : 0;
	size_t kept = MIN(strlen(output->path), folder_bytes + NAME_MAX - TEMP_SUFFIX_BYTES);

	snprintf(output->temp, sizeof(output->temp), "%.*s.partial-%08" PRIx32, (int)kept,
		 output->path, kt_random_tag());
}

/* A file without a name leaves nothing behind, however the program ends. */
static int open_tmpfile(const char *path, mode_t mode)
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

/* It can be read too, so that it can be locked, and copied if it is deleted. */
static int create_temp(struct output *output, bool at_path, mode_t mode)
{
	int fd;

	if (at_path)
		snprintf(output->temp, sizeof(output->temp), "%s", output->path);
	else
		choose_temp_name(output);
	fd = open(output->temp, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0)
		output->temp[0] = '\0';
	return fd;
}

static int open_output(struct output *output, const char *path, mode_t mode, bool growing)
{
	long long descriptor = named_descriptor(path);
	struct stat seen;
	bool exists;

	*output = (struct output){ .fd = -1, .path = path, .growing = growing, .old_fd = -1 };
	output->name = strcmp(path, "-") == 0 ? "standard output" : path;
	if (!*path)
		return misuse("the name of the output file is empty");
	if (descriptor >= 0) {
		output->direct = true;
		output->fd = fcntl(MIN(descriptor, INT_MAX), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		return output->fd < 0 ? cannot_write(output, errno) : STATUS_OK;
	}
	if (strlen(path) + TEMP_SUFFIX_BYTES > sizeof(output->temp))
		return cannot_write(output, ENAMETOOLONG);

	exists = lstat(path, &seen) == 0;
	if (!exists && (errno != ENOENT || path[strlen(path) - 1] == '/'))
		return cannot_write(output, errno);
	if (exists && S_ISLNK(seen.st_mode) && strncmp(path, "/dev/", 5) == 0 &&
	    strncmp(path, "/dev/shm/", 9) != 0)
		return fail("%s is a symbolic link; name the device itself", path);
	if (exists && !S_ISREG(seen.st_mode) && !S_ISLNK(seen.st_mode))
		return open_special(output, &seen);

	if (exists && growing)
		output->old_fd = open_old(path);
	if (exists && (growing ? !take_lock(output->old_fd) : is_in_use(path)))
		return refuse_in_use(output);
	if (!growing)
		output->fd = open_tmpfile(path, mode);
	if (output->fd < 0)
		output->fd = create_temp(output, growing && !exists, mode);
	if (output->fd < 0)
		return errno == EEXIST ? refuse_in_use(output) : give_up(output, errno);
	if (growing && !take_lock(output->fd))
		return refuse_in_use(output);
	give_to_invoking_user(output);
	return STATUS_OK;
}

int output_open(struct output *output, const char *path, mode_t mode)
{
	int status = open_output(output, path, mode, false);

	if (!status)
		progress_yield_to(output->fd);
	return status;
}

int output_open_growing(struct output *output, const char *path, mode_t mode)
{
	return open_output(output, path, mode, true);
}

int output_write(struct output *output, const void *data, size_t bytes)
{
	if (!kt_write_all(output->fd, data, bytes))
		return STATUS_OK;
	return errno == EPIPE ? STATUS_FAILURE : cannot_write(output, errno);
}

static int link_temp(struct output *output)
{
	choose_temp_name(output);
	if (linkat(AT_FDCWD, FD_PATH(output->fd), AT_FDCWD, output->temp, AT_SYMLINK_FOLLOW) == 0)
		return 0;
	output->temp[0] = '\0';
	return -1;
}

/* Points `temp` at the file's present name. Returns false if it has none. */
static bool find_temp(struct output *output)
{
	char path[PATH_MAX];
	ssize_t bytes;

	if (is_at(output->fd, output->temp))
		return true;
	bytes = readlink(FD_PATH(output->fd), path, sizeof(path) - 1);
	path[MAX(bytes, 0)] = '\0';
	/* NFS gives a deleted file such a name for as long as it is open. */
	if (!is_at(output->fd, path) || strncmp(strrchr(path, '/'), "/.nfs", 5) == 0)
		return false;
	memcpy(output->temp, path, sizeof(path));
	return true;
}

/* The kernel cannot give a deleted file a name again, so this copies it to a new temporary file. */
static int restore_temp(struct output *output)
{
	int deleted_fd = output->fd, number;
	ssize_t copied = -1;
	struct stat deleted;
	off_t offset = 0;

	output->fd = create_temp(output, false, PRIVATE_FILE_MODE);
	if (output->fd >= 0 && !fstat(deleted_fd, &deleted)) {
		if (!fchown(output->fd, deleted.st_uid, deleted.st_gid))
			fchmod(output->fd, deleted.st_mode & ACCESSPERMS);
		while ((copied = sendfile(output->fd, deleted_fd, &offset, COPY_BYTES)) > 0)
			;
	}
	number = errno;
	close(deleted_fd);
	if (copied < 0) {
		output_discard(output);
		return fail("%s was deleted during the recording, and cannot be written again: %s",
			    output->name, strerror(number));
	}
	warning("%s was deleted during the recording, and has been written again", output->name);
	return STATUS_OK;
}

static bool path_is_taken(const struct output *output)
{
	struct stat seen;

	return !lstat(output->path, &seen) && !is_at(output->fd, output->path) &&
	       !is_at(output->old_fd, output->path);
}

static void close_files(struct output *output)
{
	if (output->fd >= 0)
		close(output->fd);
	if (output->growing && output->old_fd >= 0)
		close(output->old_fd);
	output->fd = output->old_fd = -1;
}

/* A recording cannot be made again, so no failure here removes it. */
static int commit_growing(struct output *output)
{
	bool has_moved = !is_at(output->fd, output->temp);
	int status = STATUS_OK;

	if (!find_temp(output)) {
		if (restore_temp(output))
			return STATUS_FAILURE;
		has_moved = false;
	}
	if (fdatasync(output->fd) && errno != EINVAL) {
		status = fail("cannot write %s: %s; the file may be damaged", output->temp,
			      strerror(errno));
	} else if (has_moved) {
		warning("%s was moved during the recording", output->name);
		output->name = output->temp;
	} else if (path_is_taken(output)) {
		status = fail("another file has taken the name %s, so the recording is in %s",
			      output->name, output->temp);
	} else if (rename(output->temp, output->path)) {
		status = fail("cannot write %s: %s; the recording is in %s", output->name,
			      strerror(errno), output->temp);
	}
	close_files(output);
	return status;
}

int output_commit(struct output *output)
{
	int closed;

	if (output->growing && !output->direct)
		return commit_growing(output);
	/* Without the sync, a crash could leave an empty file in place of the old one. */
	if (!output->direct && fdatasync(output->fd) && errno != EINVAL)
		return give_up(output, errno);
	if (!output->direct && is_in_use(output->path))
		return refuse_in_use(output);
	if (!output->direct && !output->temp[0] && link_temp(output))
		return give_up(output, errno);
	closed = close(output->fd);
	output->fd = -1;
	if (closed || (!output->direct && rename(output->temp, output->path)))
		return give_up(output, errno);
	output->temp[0] = '\0';
	return STATUS_OK;
}

int output_finish(struct output *output, int result, const struct kutap_error *error)
{
	if (!result)
		return output_commit(output);
	output_discard(output);
	return fail_with(error);
}

const char *output_keep_temp(struct output *output)
{
	bool exists = find_temp(output);

	close_files(output);
	return exists ? output->temp : NULL;
}

void output_discard(struct output *output)
{
	/* The name may be another file's by now. */
	if (output->temp[0] && (output->fd < 0 || is_at(output->fd, output->temp)))
		unlink(output->temp);
	close_files(output);
	output->temp[0] = '\0';
}
