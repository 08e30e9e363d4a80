// SPDX-License-Identifier: MIT
/* Writes and names the files of a snapshot folder, and removes those that are evicted. */
#include <kutap/folder.h>

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/abi.h"
#include "base/error.h"
#include "base/files.h"
#include "record/retention/directory.h"
#include "record/retention/manifest.h"

#define SUFFIX KT_SNAPSHOT_SUFFIX
#define MAX_NUMBER_DIGITS 9

/* As for a stream, a disk is nearly full when it has less than the smaller of these left. */
#define SPARE_PERCENT 5
#define SPARE_BYTES (UINT64_C(1) << 30)

struct kutap_folder {
	struct kt_directory dir;
	struct kutap_folder_options options;
	struct kutap_folder_state status;
	struct kt_limits limits;
	uint64_t last_number; /* outlasts the directory and its manifest */
	uid_t creator; /* of the files that we create, which over NFS is not always us */
	char stem[NAME_MAX - 32]; /* leaves room for the number and the rest */
	char last_path[PATH_MAX];
};

/* A snapshot that has no number yet. */
struct draft {
	int fd;
	int dir_fd; /* that holds its temporary name */
	char name[NAME_MAX]; /* empty if O_TMPFILE made one unnecessary */
	int64_t origin;
};

static int add_advice(int err, struct kutap_error *error)
{
	if (error)
		strncat(error->message, kt_write_advice(-err),
			sizeof(error->message) - strlen(error->message) - 1);
	return err;
}

static int cannot_write(const struct kutap_folder *folder, int err, struct kutap_error *error)
{
	kt_error_set(error, err, -err, "cannot write in %s/", folder->dir.path);
	return add_advice(err, error);
}

static char *name_of(const struct kutap_folder *folder, uint64_t number, const char *suffix,
		     char name[NAME_MAX])
{
	snprintf(name, NAME_MAX, "%s.%06" PRIu64 "%.9s", folder->stem, number, suffix);
	return name;
}

/* Describes what now has that name, if it is a regular file. */
static bool stat_file(const struct kutap_folder *folder, const char *name,
		      struct kt_stored_file *file)
{
	struct stat status;

	if (fstatat(folder->dir.fd, name, &status, AT_SYMLINK_NOFOLLOW) || !S_ISREG(status.st_mode))
		return false;
	file->bytes = status.st_size;
	file->inode = status.st_ino;
	file->modified_ns = (uint64_t)status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec;
	return true;
}

static bool is_unchanged(const struct kutap_folder *folder, const char *name,
			 const struct kt_stored_file *listed)
{
	struct kt_stored_file now;

	return stat_file(folder, name, &now) && !memcmp(&now, listed, sizeof(now));
}

/* Returns whether either file is left. An attachment alone still counts, and is evicted in turn. */
static bool forget_changed(const struct kutap_folder *folder, struct kt_stored_snapshot *snapshot)
{
	char name[NAME_MAX];
	bool has_trace = is_unchanged(folder, name_of(folder, snapshot->number, SUFFIX, name),
				      &snapshot->trace);

	if (!has_trace)
		snapshot->trace = (struct kt_stored_file){ 0 };
	if (*snapshot->suffix &&
	    is_unchanged(folder, name_of(folder, snapshot->number, snapshot->suffix, name),
			 &snapshot->attachment))
		return true;
	snapshot->attachment = (struct kt_stored_file){ 0 };
	*snapshot->suffix = '\0';
	return has_trace;
}

static uint64_t highest_number(const struct kutap_folder *folder)
{
	DIR *entries = kt_directory_entries(folder->dir.fd);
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

/* Leaves out the snapshots that have since been removed or changed. */
static int read_manifest(const struct kutap_folder *folder, struct kt_manifest *manifest,
			 bool create, struct kutap_error *error)
{
	char name[NAME_MAX];
	size_t count = 0;
	int err;

	snprintf(name, sizeof(name), ".%s.snapshots", folder->stem);
	err = kt_manifest_open(manifest, folder->dir.fd, name, folder->creator, create);
	if (err == -EPERM)
		return kt_fail(error, err,
			       "%s/%s is not kutap's list of snapshots: remove it, or give -o "
			       "another path",
			       folder->dir.path, name);
	if (err && (create || err != -ENOENT))
		return cannot_write(folder, err, error);
	for (size_t i = 0; i < manifest->count; i++)
		if (forget_changed(folder, &manifest->list[i]))
			manifest->list[count++] = manifest->list[i];
	manifest->count = count;
	if (!manifest->last_number)
		manifest->last_number = highest_number(folder);
	manifest->last_number = MAX(manifest->last_number, folder->last_number);
	return 0;
}

static int create_named_draft(const struct kutap_folder *folder, struct draft *draft)
{
	snprintf(draft->name, sizeof(draft->name), ".%s.partial-%08" PRIx32, folder->stem,
		 kt_random_tag());
	draft->dir_fd = fcntl(folder->dir.fd, F_DUPFD_CLOEXEC, 0);
	if (draft->dir_fd < 0)
		return -1;
	return openat(draft->dir_fd, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

/* Close it also after a failure. */
static int open_draft(const struct kutap_folder *folder, struct draft *draft, int64_t origin,
		      struct kutap_error *error)
{
	*draft = (struct draft){ .fd = -1, .dir_fd = -1, .origin = origin };
	if (!access("/proc/self/fd", X_OK))
		draft->fd = openat(folder->dir.fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	if (draft->fd < 0)
		draft->fd = create_named_draft(folder, draft);
	if (draft->fd < 0)
		return cannot_write(folder, -errno, error);
	if (folder->options.flags & KUTAP_FOLDER_SET_GID &&
	    (fchown(draft->fd, -1, folder->options.gid) || fchmod(draft->fd, 0640)))
		return kt_fail_errno(error, "cannot give files in %s/ to the --group",
				     folder->dir.path);
	return 0;
}

static void close_draft(const struct draft *draft)
{
	if (draft->fd >= 0)
		close(draft->fd);
	if (draft->fd >= 0 && draft->name[0])
		unlinkat(draft->dir_fd, draft->name, 0);
	if (draft->dir_fd >= 0)
		close(draft->dir_fd);
}

static int check_writable(struct kutap_folder *folder, struct kutap_error *error)
{
	struct kt_manifest manifest = { 0 };
	struct draft draft;
	struct stat status;
	int err = open_draft(folder, &draft, KT_ORIGIN_REQUEST, error);

	if (!err) {
		folder->creator = fstat(draft.fd, &status) ? geteuid() : status.st_uid;
		err = read_manifest(folder, &manifest, false, error);
	}
	kt_manifest_close(&manifest);
	close_draft(&draft);
	/* -EINVAL is kept for the caller's mistakes. */
	if (err == -EINVAL && error)
		error->code = -EIO;
	return err == -EINVAL ? -EIO : err;
}

static int open_directory(struct kutap_folder *folder, const char *path, struct kutap_error *error)
{
	struct kt_directory *dir = &folder->dir;
	const char *name = basename(path);
	size_t length = strlen(name);
	char typed[PATH_MAX], real[PATH_MAX];

	if (!length || (!lstat(path, &dir->status) && S_ISDIR(dir->status.st_mode)))
		return kt_fail(
			error, -EINVAL,
			"snapshots are named after -o: give it a file in the folder, such as "
			"%s%strace.kutap",
			path, length ? "/" : "");
	if (length > strlen(SUFFIX) && strcmp(name + length - strlen(SUFFIX), SUFFIX) == 0)
		length -= strlen(SUFFIX);
	snprintf(typed, sizeof(typed), "%.*s.", (int)(name - path), path);
	if (realpath(typed, real))
		dir->fd = open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir->fd < 0 || fstat(dir->fd, &dir->status))
		return add_advice(kt_fail_errno(error, "cannot write snapshots beside %s", path),
				  error);
	if (length >= sizeof(folder->stem) || strlen(real) >= sizeof(dir->path))
		return kt_fail(error, -EINVAL,
			       "the path of -o is too long to add a number to: shorten it");
	snprintf(dir->path, sizeof(dir->path), "%s", real[1] ? real : "");
	memcpy(dir->given_path, dir->path, sizeof(dir->path));
	memcpy(folder->stem, name, length);
	folder->status.path = real[1] ? dir->path : "/";
	folder->status.last_path = folder->last_path;
	return 0;
}

static bool is_on_marks(const char *rule)
{
	rule += strspn(rule, " \t\n\v\f\r");
	return strncmp(rule, "mark", 4) == 0 || strncmp(rule, "interval", 8) == 0;
}

int kutap_folder_set_options(struct kutap_folder *folder, const struct kutap_folder_options *theirs,
			     struct kutap_error *error)
{
	struct kutap_folder_options options;
	int err = kt_struct_import(&options, sizeof(options), theirs, error);
	struct kt_limits limits = { options.max_snapshots, options.max_bytes };

	if (err)
		return err;
	if (options.flags & ~(uint64_t)(KUTAP_FOLDER_SET_UID | KUTAP_FOLDER_SET_GID))
		return kt_too_new(error, "flag");
	for (size_t i = 0; i < options.trigger_count; i++) {
		limits.has_mark_triggers |= is_on_marks(options.triggers[i]);
		limits.has_other_triggers |= !is_on_marks(options.triggers[i]);
	}
	if (limits.has_mark_triggers && limits.count == 1)
		return kt_fail(error, -EINVAL,
			       "triggers on marks get half of --max-snapshots: give 2 or more");
	folder->options = options;
	folder->limits = limits;
	folder->dir.on_note = options.on_note;
	folder->dir.context = options.context;
	folder->status.max_snapshot_bytes =
		limits.bytes ? limits.bytes >> limits.has_mark_triggers : UINT64_MAX;
	return 0;
}

int kutap_folder_open(const char *path, const struct kutap_folder_options *options,
		      struct kutap_folder **opened, struct kutap_error *error)
{
	struct kutap_folder *folder = calloc(1, sizeof(*folder));
	int err;

	*opened = NULL;
	if (!folder)
		return kt_no_memory(error);
	folder->dir.fd = -1;
	err = kutap_folder_set_options(folder, options, error)
		?: open_directory(folder, path, error)
		?: check_writable(folder, error);
	if (err)
		kutap_folder_close(folder);
	else
		*opened = folder;
	return err;
}

void kutap_folder_close(struct kutap_folder *folder)
{
	if (folder && folder->dir.fd >= 0)
		close(folder->dir.fd);
	free(folder);
}

const struct kutap_folder_state *kutap_folder_status(const struct kutap_folder *folder)
{
	return &folder->status;
}

static bool would_fill_disk(const struct kutap_folder *folder, uint64_t bytes)
{
	uint64_t free_bytes, spare_bytes;
	struct statvfs disk;

	if (fstatvfs(folder->dir.fd, &disk) || !disk.f_blocks)
		return false;
	free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
	spare_bytes =
		MIN((uint64_t)disk.f_blocks * disk.f_frsize / 100 * SPARE_PERCENT, SPARE_BYTES);
	return free_bytes < spare_bytes || free_bytes - spare_bytes < bytes;
}

/* Reads the manifest, adds the draft as far as it has been written, and chooses what it evicts. */
static int plan_evictions(const struct kutap_folder *folder, const struct draft *draft,
			  struct kt_manifest *manifest, struct kutap_error *error)
{
	struct kt_stored_snapshot added = { .origin = draft->origin,
					    .trace.bytes = lseek(draft->fd, 0, SEEK_END) };
	int err = read_manifest(folder, manifest, true, error);
	char who[48] = "a trigger";

	if (err)
		return err;
	if (kt_manifest_add(manifest, added))
		return kt_no_memory(error);
	if (kt_choose_evictions(&folder->limits, manifest->list, manifest->count))
		return 0;
	if (!kt_choose_evictions(&folder->limits, &added, 1))
		return kt_fail(
			error, -EFBIG,
			"at %s it is larger than %s--max-size: raise that, or lower --buffer",
			BYTES_TEXT(added.trace.bytes),
			folder->limits.has_mark_triggers ? "half of " : "");
	if (added.origin >= 0)
		snprintf(who, sizeof(who), "a mark of user %" PRId64, added.origin);
	return kt_fail(error, -EDQUOT,
		       "%s may not push out %s: remove some from %s/, or raise --max-snapshots and "
		       "--max-size",
		       who, added.origin >= 0 ? "other snapshots" : "snapshots that were asked for",
		       folder->dir.path);
}

/* Refuses a snapshot that could not stay however small it is, before it is written. */
static int check_limits(const struct kutap_folder *folder, const struct draft *draft,
			struct kutap_error *error)
{
	struct kt_manifest manifest = { 0 };
	int err = plan_evictions(folder, draft, &manifest, error);

	kt_manifest_close(&manifest);
	return err;
}

/* None of these calls follows or replaces what has the name already. */
static int link_draft(const struct kutap_folder *folder, struct draft *draft, const char *name)
{
	int dir_fd = folder->dir.fd;

	if (!draft->name[0])
		return linkat(AT_FDCWD, FD_PATH(draft->fd), dir_fd, name, AT_SYMLINK_FOLLOW);
	if (renameat2(draft->dir_fd, draft->name, dir_fd, name, RENAME_NOREPLACE))
		return errno == EEXIST ? -1 : linkat(draft->dir_fd, draft->name, dir_fd, name, 0);
	draft->name[0] = '\0';
	return 0;
}

static void remove_file(const struct kutap_folder *folder, uint64_t number, const char *suffix,
			const struct kt_stored_file *file)
{
	const struct kt_directory *dir = &folder->dir;
	char name[NAME_MAX];

	if (*suffix && is_unchanged(folder, name_of(folder, number, suffix, name), file) &&
	    unlinkat(dir->fd, name, 0))
		kt_directory_warn(dir, "cannot remove %s/%s", dir->path, name);
}

/* Evicting comes last, so that a failure costs no snapshot. The next read_manifest() drops them. */
static int list_and_evict(const struct kutap_folder *folder, const struct draft *draft,
			  const char *name, struct kt_stored_file *file,
			  struct kt_manifest *manifest, struct kutap_error *error)
{
	const struct kt_directory *dir = &folder->dir;
	int err;

	if (folder->options.flags & KUTAP_FOLDER_SET_UID &&
	    fchown(draft->fd, folder->options.uid, -1))
		kt_directory_warn(dir, "%s/%s stays %s", dir->path, name,
				  geteuid() ? "this user's" : "root's");
	stat_file(folder, name, file);
	err = kt_manifest_save(manifest);
	if (err) {
		unlinkat(dir->fd, name, 0);
		return cannot_write(folder, err, error);
	}
	for (const struct kt_stored_snapshot *old = manifest->list;
	     old < manifest->list + manifest->count; old++) {
		if (old->evicted) {
			remove_file(folder, old->number, old->suffix, &old->attachment);
			remove_file(folder, old->number, SUFFIX, &old->trace);
		}
	}
	return 0;
}

static int name_and_evict(struct kutap_folder *folder, struct draft *draft,
			  struct kt_manifest *manifest, struct kutap_error *error)
{
	struct kt_stored_snapshot *added = &manifest->list[manifest->count - 1];
	char name[NAME_MAX];
	int err;

	while (link_draft(folder, draft, name_of(folder, ++manifest->last_number, SUFFIX, name)))
		if (errno != EEXIST)
			return cannot_write(folder, -errno, error);
	added->number = manifest->last_number;
	err = list_and_evict(folder, draft, name, &added->trace, manifest, error);
	if (err)
		return err;
	folder->last_number = manifest->last_number;
	snprintf(folder->last_path, sizeof(folder->last_path), "%s/%s", folder->dir.path, name);
	return 0;
}

static int sync_draft(struct kutap_folder *folder, const struct draft *draft,
		      struct kutap_error *error)
{
	if (fdatasync(draft->fd) && errno != EINVAL)
		return cannot_write(folder, -errno, error);
	/* Writing may have taken long enough for the directory to change. */
	return kt_directory_reopen(&folder->dir, error);
}

static int commit_draft(struct kutap_folder *folder, struct draft *draft, struct kutap_error *error)
{
	struct kt_manifest manifest = { 0 };
	int err = sync_draft(folder, draft, error)
		?: plan_evictions(folder, draft, &manifest, error)
		?: name_and_evict(folder, draft, &manifest, error);

	kt_manifest_close(&manifest);
	return err;
}

int kutap_folder_add(struct kutap_folder *folder, const struct kutap_folder_add_options *theirs,
		     kutap_write_fn *write_file, void *context, struct kutap_error *error)
{
	struct kutap_folder_add_options options;
	int64_t origin = KT_ORIGIN_REQUEST;
	struct draft draft;
	int err = kt_struct_import(&options, sizeof(options), theirs, error)
			  ?: kt_directory_reopen(&folder->dir, error);

	if (err)
		return err;
	if (options.firing)
		origin =
			is_on_marks(options.firing->rule) ? options.firing->uid : KT_ORIGIN_TRIGGER;
	if (origin >= 0 && !folder->limits.has_mark_triggers)
		return kt_fail(error, -EINVAL, "'%s' has no share: add it to the folder's triggers",
			       options.firing->rule);
	/* Only a snapshot that was asked for may take the last of the disk. */
	if (options.firing && would_fill_disk(folder, options.expected_bytes))
		return kt_fail(error, -ENOSPC, "the disk is nearly full: make room");
	err = open_draft(folder, &draft, origin, error)
		?: check_limits(folder, &draft, error)
		?: write_file(draft.fd, context, error)
		?: commit_draft(folder, &draft, error);
	close_draft(&draft);
	return err;
}

/* Chooses as if that snapshot were the newest, but fails rather than evict a newer one. */
static bool make_room_for_attachment(const struct kutap_folder *folder,
				     struct kt_manifest *manifest, size_t index)
{
	struct kt_stored_snapshot *list = manifest->list, own = list[index];
	size_t newer = manifest->count - 1 - index;
	bool fits;

	memmove(list + index, list + index + 1, newer * sizeof(*list));
	list[manifest->count - 1] = own;
	fits = kt_choose_evictions(&folder->limits, list, manifest->count);
	memmove(list + index + 1, list + index, newer * sizeof(*list));
	list[index] = own;
	while (++index < manifest->count)
		fits &= !list[index].evicted;
	return fits;
}

static int commit_attachment(struct kutap_folder *folder, struct draft *draft,
			     struct kt_manifest *manifest, const char *snapshot_name,
			     const char *suffix, struct kutap_error *error)
{
	struct kt_stored_snapshot *own = NULL;
	char name[NAME_MAX];

	for (size_t i = 0; i < manifest->count && !own; i++)
		if (!strcmp(name_of(folder, manifest->list[i].number, SUFFIX, name), snapshot_name))
			own = &manifest->list[i];
	if (!own)
		return kt_fail(error, -ENOENT, "%s is no longer among the snapshots",
			       snapshot_name);
	if (*own->suffix)
		return kt_fail(error, -EEXIST, "%s has a file beside it already", snapshot_name);
	own->attachment.bytes = lseek(draft->fd, 0, SEEK_END);
	memcpy(own->suffix, suffix, strlen(suffix) + 1);
	if (!make_room_for_attachment(folder, manifest, own - manifest->list))
		return kt_fail(error, -EDQUOT,
			       "--max-size leaves no room for another %s: raise that",
			       BYTES_TEXT(own->attachment.bytes));
	if (link_draft(folder, draft, name_of(folder, own->number, suffix, name)))
		return kt_fail_errno(error, "cannot write %s/%s", folder->dir.path, name);
	return list_and_evict(folder, draft, name, &own->attachment, manifest, error);
}

int kutap_folder_attach(struct kutap_folder *folder, const char *snapshot_path, const char *suffix,
			kutap_write_fn *write_file, void *context, struct kutap_error *error)
{
	struct kt_manifest manifest = { 0 };
	struct draft draft;
	int err;

	if (!kt_is_attachment_suffix(suffix))
		return kt_fail(error, -EINVAL, "'%.40s' is no suffix such as .html", suffix);
	err = kt_directory_reopen(&folder->dir, error);
	if (err)
		return err;
	if (would_fill_disk(folder, 0))
		return kt_fail(error, -ENOSPC, "the disk is nearly full: make room");
	err = open_draft(folder, &draft, KT_ORIGIN_TRIGGER, error)
		?: write_file(draft.fd, context, error)
		?: sync_draft(folder, &draft, error)
		?: read_manifest(folder, &manifest, true, error)
		?: commit_attachment(folder, &draft, &manifest, basename(snapshot_path), suffix, error);
	kt_manifest_close(&manifest);
	close_draft(&draft);
	return err;
}
