// SPDX-License-Identifier: MIT
#include "folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "../message.h"
#include "../output.h"
#include "../text.h"

#define SUFFIX ".kutap"
#define MAX_NUMBER_DIGITS 9

/* As for a stream, a disk is nearly full when it has less than the smaller of these left. */
#define SPARE_PERCENT 5
#define SPARE_BYTES (UINT64_C(1) << 30)

static PRINTF_LIKE(3) int refuse(struct kutap_error *error, int number, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	vsnprintf(error->message, sizeof(error->message), format, values);
	va_end(values);
	return error->code = -number;
}

static int cannot_write(const struct folder *folder, int number, struct kutap_error *error)
{
	return refuse(error, number, "cannot write in %s/: %s%s", folder->path, strerror(number),
		      output_advice(number));
}

static char *name_of(const struct folder *folder, uint64_t number, char name[NAME_MAX])
{
	snprintf(name, NAME_MAX, "%s.%06" PRIu64 SUFFIX, folder->stem, number);
	return name;
}

/* Describes what now has the snapshot's name, if that is a file. */
static bool look_at(const struct folder *folder, struct kept_snapshot *snapshot)
{
	char name[NAME_MAX];
	struct stat status;

	if (fstatat(folder->fd, name_of(folder, snapshot->number, name), &status,
		    AT_SYMLINK_NOFOLLOW) ||
	    !S_ISREG(status.st_mode))
		return false;
	snapshot->bytes = status.st_size;
	snapshot->inode = status.st_ino;
	snapshot->modified_ns =
		status.st_mtim.tv_sec * UINT64_C(1000000000) + status.st_mtim.tv_nsec;
	return true;
}

static bool is_as_we_left_it(const struct folder *folder, const struct kept_snapshot *kept)
{
	struct kept_snapshot now = *kept;

	return look_at(folder, &now) && now.bytes == kept->bytes && now.inode == kept->inode &&
	       now.modified_ns == kept->modified_ns;
}

static DIR *open_entries(int folder_fd)
{
	int fd = openat(folder_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *entries = fd < 0 ? NULL : fdopendir(fd);

	if (!entries && fd >= 0)
		close(fd);
	return entries;
}

static uint64_t highest_number(const struct folder *folder)
{
	DIR *entries = open_entries(folder->fd);
	size_t length = strlen(folder->stem);
	uint64_t highest = 0;

	if (!entries)
		return 0;
	for (const struct dirent *entry; (entry = readdir(entries));) {
		const char *digits = entry->d_name + length + 1;
		size_t count;

		if (strncmp(entry->d_name, folder->stem, length) != 0 || digits[-1] != '.')
			continue;
		count = strspn(digits, "0123456789");
		if (count <= MAX_NUMBER_DIGITS && strcmp(digits + count, SUFFIX) == 0)
			highest = MAX(highest, strtoull(digits, NULL, 10));
	}
	closedir(entries);
	return highest;
}

static int read_ledger(const struct folder *folder, struct ledger *ledger, bool create,
		       struct kutap_error *error)
{
	int err = ledger_open(ledger, folder->fd, folder->ledger_name, folder->owner, create);
	size_t count = 0;

	if (err == -EPERM)
		return refuse(error, EPERM,
			      "%s/%s is not kutap's list of snapshots: remove it, or give -o "
			      "another path",
			      folder->path, folder->ledger_name);
	if (err && (create || err != -ENOENT))
		return cannot_write(folder, -err, error);
	for (size_t i = 0; i < ledger->count; i++)
		if (is_as_we_left_it(folder, &ledger->list[i]))
			ledger->list[count++] = ledger->list[i];
	ledger->count = count;
	if (!ledger->last_number)
		ledger->last_number = highest_number(folder);
	ledger->last_number = MAX(ledger->last_number, folder->last_number);
	return 0;
}

static int create_file(const struct folder *folder, struct draft *draft, struct kutap_error *error)
{
	*draft = (struct draft){ .fd = -1, .folder_fd = -1 };
	if (!access("/proc/self/fd", X_OK))
		draft->fd = openat(folder->fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	if (draft->fd >= 0)
		return 0;
	snprintf(draft->name, sizeof(draft->name), ".%s.partial-%08" PRIx32, folder->stem,
		 output_random_tag());
	draft->folder_fd = fcntl(folder->fd, F_DUPFD_CLOEXEC, 0);
	if (draft->folder_fd >= 0)
		draft->fd = openat(folder->fd, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				   0600);
	if (draft->fd >= 0)
		return 0;
	draft->name[0] = '\0';
	return cannot_write(folder, errno, error);
}

static int let_group_read(const struct folder *folder, int fd, struct kutap_error *error)
{
	if (folder->group != NO_GROUP && (fchown(fd, -1, folder->group) || fchmod(fd, 0640)))
		return refuse(error, errno, "cannot give files in %s/ to the --group: %s",
			      folder->path, strerror(errno));
	return 0;
}

static int try_writing(struct folder *folder, struct kutap_error *error)
{
	struct ledger ledger = { 0 };
	struct draft draft;
	struct stat status;
	int err = create_file(folder, &draft, error);

	if (!err) {
		folder->owner = fstat(draft.fd, &status) ? geteuid() : status.st_uid;
		err = let_group_read(folder, draft.fd, error)
			      ?: read_ledger(folder, &ledger, false, error);
	}
	ledger_close(&ledger);
	folder_end_draft(&draft);
	return err;
}

int folder_open(struct folder *folder, const char *output_path, gid_t group)
{
	const char *name = basename(output_path);
	size_t length = strlen(name);
	char typed[PATH_MAX], path[PATH_MAX];
	struct kutap_error error;
	struct stat status;

	*folder = (struct folder){ .fd = -1, .group = group };
	if (!length || (!lstat(output_path, &status) && S_ISDIR(status.st_mode)))
		return misuse("snapshots are named after -o: give it a file in the folder, such as "
			      "%s%strace.kutap",
			      output_path, length ? "/" : "");
	if (length > strlen(SUFFIX) && strcmp(name + length - strlen(SUFFIX), SUFFIX) == 0)
		length -= strlen(SUFFIX);
	snprintf(typed, sizeof(typed), "%.*s.", (int)(name - output_path), output_path);
	if (realpath(typed, path))
		folder->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder->fd < 0 || fstat(folder->fd, &folder->status))
		return fail("cannot write snapshots beside %s: %s%s", output_path, strerror(errno),
			    output_advice(errno));
	if (length >= sizeof(folder->stem) || strlen(path) >= sizeof(folder->path))
		return misuse("the path of -o is too long to add a number to: shorten it");
	snprintf(folder->path, sizeof(folder->path), "%s", path[1] ? path : "");
	memcpy(folder->given_path, folder->path, sizeof(folder->path));
	memcpy(folder->stem, name, length);
	snprintf(folder->ledger_name, sizeof(folder->ledger_name), ".%s.snapshots", folder->stem);
	return try_writing(folder, &error) ? fail_with(&error) : STATUS_OK;
}

static bool is_empty(int fd)
{
	DIR *entries = open_entries(fd);
	int count = 0;

	if (!entries)
		return false;
	while (count < 3 && readdir(entries))
		count++;
	closedir(entries);
	return count < 3;
}

/* Whoever may write to the parent can swap the new folder for another, which must not be given away. */
static int open_or_make(int parent_fd, const char *name, const struct stat *like)
{
	int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	int fd = openat(parent_fd, name, flags);

	if (fd >= 0 || errno != ENOENT || (mkdirat(parent_fd, name, 0700) && errno != EEXIST))
		return fd;
	fd = openat(parent_fd, name, flags);
	if (fd >= 0 && is_empty(fd) &&
	    (fchmod(fd, like->st_mode & ALLPERMS) || fchown(fd, like->st_uid, like->st_gid)))
		warning("cannot give the new folder %s its old owner and mode: %s", name,
			strerror(errno));
	return fd;
}

/* The path had no symbolic links at the start, and one that is put there later is not followed. */
static int open_given_path(const struct folder *folder)
{
	char path[FOLDER_PATH_BYTES], *rest = path;
	int fd = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	memcpy(path, folder->given_path, sizeof(path));
	strsep(&rest, "/");
	while (fd >= 0 && rest) {
		const char *name = strsep(&rest, "/");
		int parent_fd = fd, number;

		fd = rest ? openat(parent_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
			  : open_or_make(parent_fd, name, &folder->status);
		number = errno;
		close(parent_fd);
		errno = number;
	}
	return fd;
}

static bool find_moved_folder(struct folder *folder)
{
	char link[32], path[PATH_MAX];
	struct stat ours, named;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", folder->fd);
	if (!realpath(link, path) || strlen(path) >= sizeof(folder->path) ||
	    fstat(folder->fd, &ours) || stat(path, &named) || ours.st_dev != named.st_dev ||
	    ours.st_ino != named.st_ino)
		return false;
	memcpy(folder->path, path, strlen(path) + 1);
	return true;
}

int folder_reopen(struct folder *folder, struct kutap_error *error)
{
	int fd = open_given_path(folder), number = errno;

	if (fd >= 0) {
		close(folder->fd);
		folder->fd = fd;
		fstat(fd, &folder->status);
		memcpy(folder->path, folder->given_path, sizeof(folder->path));
		return 0;
	}
	if (find_moved_folder(folder))
		return 0;
	if (number == ENOTDIR || number == ELOOP)
		return refuse(error, number,
			      "%s/ now leads through a symbolic link or a file: put the folder "
			      "back, or restart the recorder",
			      folder->given_path);
	return refuse(error, number, "%s/ is gone, and cannot be made again: %s",
		      folder->given_path, strerror(number));
}

bool folder_lacks_room(const struct folder *folder, uint64_t bytes)
{
	struct statvfs disk;

	if (fstatvfs(folder->fd, &disk) || !disk.f_blocks)
		return false;
	return (uint64_t)disk.f_bavail * disk.f_frsize <
	       bytes + MIN((uint64_t)disk.f_blocks * disk.f_frsize / 100 * SPARE_PERCENT,
			   SPARE_BYTES);
}

static int find_room(const struct folder *folder, struct ledger *ledger, struct kutap_error *error)
{
	const struct kept_snapshot *newcomer = &ledger->list[ledger->count - 1];
	struct kept_snapshot alone = *newcomer;

	if (make_room(&folder->limits, ledger->list, ledger->count))
		return 0;
	if (!make_room(&folder->limits, &alone, 1))
		return refuse(error, EFBIG,
			      "at %s it is larger than %s--max-size: raise that, or lower --buffer",
			      BYTES_TEXT(newcomer->bytes),
			      folder->limits.shared_with_marks ? "half of " : "");
	if (newcomer->marker < 0)
		return refuse(error, EDQUOT,
			      "a trigger may not push out snapshots that were asked for: remove "
			      "some from %s/, or raise --max-snapshots and --max-size",
			      folder->path);
	return refuse(error, EDQUOT,
		      "a mark of user %" PRId64 " may not push out other snapshots: remove some "
		      "from %s/, or raise --max-snapshots and --max-size",
		      newcomer->marker, folder->path);
}

/* Reads the list, and adds the draft as far as it has been written. */
static int plan_room(const struct folder *folder, const struct draft *draft, struct ledger *ledger,
		     struct kutap_error *error)
{
	int err = read_ledger(folder, ledger, true, error);

	if (err)
		return err;
	ledger_add(ledger, (struct kept_snapshot){ .marker = draft->marker,
						   .bytes = lseek(draft->fd, 0, SEEK_END) });
	return find_room(folder, ledger, error);
}

int folder_begin_draft(const struct folder *folder, int64_t marker, struct draft *draft,
		       struct kutap_error *error)
{
	struct ledger ledger = { 0 };
	int err = create_file(folder, draft, error) ?: let_group_read(folder, draft->fd, error);

	draft->marker = marker;
	err = err ?: plan_room(folder, draft, &ledger, error);
	ledger_close(&ledger);
	return err;
}

/* None of these follows or replaces what has the name already. */
static int give_name(const struct folder *folder, struct draft *draft, const char *name)
{
	char link[32];

	if (!draft->name[0]) {
		snprintf(link, sizeof(link), "/proc/self/fd/%d", draft->fd);
		return linkat(AT_FDCWD, link, folder->fd, name, AT_SYMLINK_FOLLOW);
	}
	if (renameat2(draft->folder_fd, draft->name, folder->fd, name, RENAME_NOREPLACE))
		return errno == EEXIST ? -1
				       : linkat(draft->folder_fd, draft->name, folder->fd, name, 0);
	draft->name[0] = '\0';
	return 0;
}

static void remove_doomed(const struct folder *folder, const struct ledger *ledger)
{
	char name[NAME_MAX];

	for (const struct kept_snapshot *kept = ledger->list; kept < ledger->list + ledger->count;
	     kept++)
		if (kept->doomed && is_as_we_left_it(folder, kept) &&
		    unlinkat(folder->fd, name_of(folder, kept->number, name), 0))
			warning("cannot remove %s/%s: %s", folder->path, name, strerror(errno));
}

/* Old snapshots go last, so that a failure costs none. The ledger forgets them when next read. */
static int name_draft(struct folder *folder, struct draft *draft, struct ledger *ledger,
		      char path[PATH_MAX], struct kutap_error *error)
{
	struct kept_snapshot *newcomer = &ledger->list[ledger->count - 1];
	char name[NAME_MAX];
	int err;

	while (give_name(folder, draft, name_of(folder, ++ledger->last_number, name)))
		if (errno != EEXIST)
			return cannot_write(folder, errno, error);
	if (invoking_user() != NO_USER && fchown(draft->fd, invoking_user(), -1))
		warning("%s/%s stays root's: %s", folder->path, name, strerror(errno));
	newcomer->number = ledger->last_number;
	look_at(folder, newcomer);
	err = ledger_save(ledger);
	if (err) {
		unlinkat(folder->fd, name, 0);
		return cannot_write(folder, -err, error);
	}
	folder->last_number = ledger->last_number;
	remove_doomed(folder, ledger);
	snprintf(path, PATH_MAX, "%s/%s", folder->path, name);
	return 0;
}

int folder_keep_draft(struct folder *folder, struct draft *draft, char path[PATH_MAX],
		      struct kutap_error *error)
{
	struct ledger ledger = { 0 };
	int err;

	if (fdatasync(draft->fd) && errno != EINVAL)
		return cannot_write(folder, errno, error);
	/* Writing may have taken long enough for the folder to change. */
	err = folder_reopen(folder, error)
		?: plan_room(folder, draft, &ledger, error)
		?: name_draft(folder, draft, &ledger, path, error);
	ledger_close(&ledger);
	return err;
}

void folder_end_draft(struct draft *draft)
{
	if (draft->fd >= 0)
		close(draft->fd);
	if (draft->name[0])
		unlinkat(draft->folder_fd, draft->name, 0);
	if (draft->folder_fd >= 0)
		close(draft->folder_fd);
}
