// SPDX-License-Identifier: MIT
#include "ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../message.h"

#define HEADING "kutap snapshots, up to number "

struct kept_snapshot *ledger_add(struct ledger *ledger, struct kept_snapshot snapshot)
{
	ledger->list = resize_array(ledger->list, ledger->count + 1, sizeof(snapshot));
	ledger->list[ledger->count] = snapshot;
	return &ledger->list[ledger->count++];
}

/* A line that a crash has spoilt describes no file, so its snapshot is merely forgotten. */
static int read_lines(struct ledger *ledger)
{
	char line[256];

	if (!fgets(line, sizeof(line), ledger->file))
		return ferror(ledger->file) ? -EIO : 0;
	if (strncmp(line, HEADING, strlen(HEADING)) != 0)
		return -EPERM;
	ledger->last_number = strtoull(line + strlen(HEADING), NULL, 10);
	while (fgets(line, sizeof(line), ledger->file)) {
		struct kept_snapshot snapshot = { 0 };
		char *rest = line;

		snapshot.number = strtoull(rest, &rest, 10);
		snapshot.marker = strtoll(rest, &rest, 10);
		snapshot.bytes = strtoull(rest, &rest, 10);
		snapshot.inode = strtoull(rest, &rest, 10);
		snapshot.modified_ns = strtoll(rest, &rest, 10);
		if (!ledger->count || snapshot.number > ledger->list[ledger->count - 1].number)
			ledger_add(ledger, snapshot);
	}
	return ferror(ledger->file) ? -EIO : 0;
}

int ledger_open(struct ledger *ledger, int folder_fd, const char *name, uid_t owner, bool create)
{
	int flags = O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	int fd = openat(folder_fd, name, flags | (create ? O_CREAT : 0), 0600);
	struct stat status;

	*ledger = (struct ledger){ 0 };
	if (fd < 0)
		return errno == ELOOP || errno == EISDIR || errno == EACCES ? -EPERM : -errno;
	ledger->file = fdopen(fd, "r+");
	if (!ledger->file) {
		close(fd);
		return -ENOMEM;
	}
	if (fstat(fd, &status))
		return -errno;
	if (!S_ISREG(status.st_mode) || status.st_uid != owner || status.st_nlink != 1)
		return -EPERM;
	/* Where there are no locks, one recorder alone still works. */
	flock(fd, LOCK_EX);
	return read_lines(ledger);
}

/* In place, which keeps the lock, and seldom needs room on the disk. */
int ledger_save(struct ledger *ledger)
{
	FILE *file = ledger->file;

	rewind(file);
	fprintf(file, HEADING "%" PRIu64 "\n", ledger->last_number);
	for (const struct kept_snapshot *kept = ledger->list; kept < ledger->list + ledger->count;
	     kept++)
		fprintf(file, "%" PRIu64 " %" PRId64 " %" PRIu64 " %" PRIu64 " %" PRId64 "\n",
			kept->number, kept->marker, kept->bytes, kept->inode, kept->modified_ns);
	if (fflush(file) || ferror(file) || ftruncate(fileno(file), ftell(file)))
		return -errno;
	return 0;
}

void ledger_close(struct ledger *ledger)
{
	if (ledger->file)
		fclose(ledger->file);
	free(ledger->list);
	*ledger = (struct ledger){ 0 };
}
