// SPDX-License-Identifier: MIT
#include "record/retention/manifest.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEADING "kutap snapshots, up to number "

int kt_manifest_add(struct kt_manifest *manifest, struct kt_stored_snapshot snapshot)
{
	if (!kt_reserve(manifest->list, manifest->capacity, manifest->count + 1))
		return -ENOMEM;
	manifest->list[manifest->count++] = snapshot;
	return 0;
}

bool kt_is_attachment_suffix(const char *text)
{
	size_t length = strlen(text);

	return length > 1 && length < KT_SUFFIX_BYTES && *text == '.' &&
	       strspn(text + 1, "abcdefghijklmnopqrstuvwxyz0123456789") == length - 1 &&
	       strcmp(text, KT_SNAPSHOT_SUFFIX) != 0;
}

static struct kt_stored_file parse_file(char **rest)
{
	struct kt_stored_file file;

	file.bytes = strtoull(*rest, rest, 10);
	file.inode = strtoull(*rest, rest, 10);
	file.modified_ns = strtoll(*rest, rest, 10);
	return file;
}

static void print_file(FILE *out, const struct kt_stored_file *file)
{
	fprintf(out, " %" PRIu64 " %" PRIu64 " %" PRId64, file->bytes, file->inode,
		file->modified_ns);
}

/* A line that a crash has corrupted describes no file, so its snapshot is merely forgotten. */
static int read_lines(struct kt_manifest *manifest)
{
	char line[256];

	if (!fgets(line, sizeof(line), manifest->file))
		return ferror(manifest->file) ? -EIO : 0;
	if (strncmp(line, HEADING, strlen(HEADING)) != 0)
		return -EPERM;
	manifest->last_number = strtoull(line + strlen(HEADING), NULL, 10);
	while (fgets(line, sizeof(line), manifest->file)) {
		struct kt_stored_snapshot snapshot = { 0 };
		char *rest = line;

		snapshot.number = strtoull(rest, &rest, 10);
		snapshot.origin = strtoll(rest, &rest, 10);
		snapshot.trace = parse_file(&rest);
		snapshot.attachment = parse_file(&rest);
		rest += strspn(rest, " ");
		rest[strcspn(rest, " \n")] = '\0';
		if (kt_is_attachment_suffix(rest))
			memcpy(snapshot.suffix, rest, strlen(rest));
		if (manifest->count &&
		    snapshot.number <= manifest->list[manifest->count - 1].number)
			continue;
		if (kt_manifest_add(manifest, snapshot))
			return -ENOMEM;
	}
	return ferror(manifest->file) ? -EIO : 0;
}

int kt_manifest_open(struct kt_manifest *manifest, int folder_fd, const char *name, uid_t owner,
		     bool create)
{
	int flags = O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	int fd = openat(folder_fd, name, flags | (create ? O_CREAT : 0), 0600);
	struct stat status;

	if (fd < 0)
		return errno == ELOOP || errno == EISDIR || errno == EACCES ? -EPERM : -errno;
	manifest->file = fdopen(fd, "r+");
	if (!manifest->file) {
		close(fd);
		return -ENOMEM;
	}
	if (fstat(fd, &status))
		return -errno;
	if (!S_ISREG(status.st_mode) || status.st_uid != owner || status.st_nlink != 1)
		return -EPERM;
	/* Where there are no locks, one recorder alone still works. */
	flock(fd, LOCK_EX);
	return read_lines(manifest);
}

/* Writes in place, which keeps the lock, and seldom needs room on the disk. */
int kt_manifest_save(struct kt_manifest *manifest)
{
	FILE *file = manifest->file;

	rewind(file);
	fprintf(file, HEADING "%" PRIu64 "\n", manifest->last_number);
	for (size_t i = 0; i < manifest->count; i++) {
		const struct kt_stored_snapshot *kept = &manifest->list[i];

		fprintf(file, "%" PRIu64 " %" PRId64, kept->number, kept->origin);
		print_file(file, &kept->trace);
		if (*kept->suffix) {
			print_file(file, &kept->attachment);
			fprintf(file, " %s", kept->suffix);
		}
		fputc('\n', file);
	}
	if (fflush(file) || ferror(file) || ftruncate(fileno(file), ftell(file)))
		return -errno;
	return 0;
}

void kt_manifest_close(struct kt_manifest *manifest)
{
	if (manifest->file)
		fclose(manifest->file);
	free(manifest->list);
}
