// SPDX-License-Identifier: MIT
/*
 * Reaches recorders whose SERVICE_FOLDER is a container's own, through /proc/PID/root. Any container
 * can run a program named kutap, so only one that the kernel would let record is asked.
 */
#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../system.h"
#include "ask.h"

#define PERFMON_BIT 38 /* older headers lack CAP_PERFMON */

static bool are_same(const char *path, const char *other_path)
{
	struct stat one, other;

	return !stat(path, &one) && !stat(other_path, &other) && kt_same_file(&one, &other);
}

static bool may_record(pid_t pid)
{
	char status[4096];
	const char *line;

	kt_read_text(PHRASE("/proc/%d/status", pid), status, sizeof(status));
	line = strstr(status, "\nCapEff:");
	return line &&
	       strtoull(line + strlen("\nCapEff:"), NULL, 16) &
		       (KUTAP_BIT(PERFMON_BIT) | KUTAP_BIT(CAP_SYS_ADMIN)) &&
	       are_same(PHRASE("/proc/%d/ns/user", pid), "/proc/self/ns/user");
}

/* A symbolic link would lead into our own root. */
static DIR *open_folder(pid_t pid)
{
	int fd = open(PHRASE("/proc/%d/root", pid), O_PATH | O_CLOEXEC);
	char path[] = SERVICE_FOLDER, *rest = path + 1;
	DIR *folder;

	while (fd >= 0 && rest) {
		int parent = fd;

		fd = openat(parent, strsep(&rest, "/"), O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		close(parent);
	}
	folder = fd < 0 ? NULL : fdopendir(fd);
	if (!folder && fd >= 0)
		close(fd);
	return folder;
}

static bool connect_to_process(pid_t pid, struct recorder *recorder)
{
	DIR *folder = open_folder(pid);
	const struct dirent *entry;
	bool found = false;

	while (folder && !found && (entry = readdir(folder))) {
		struct stat status;

		if (fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) ||
		    !S_ISSOCK(status.st_mode) ||
		    connect_to(PHRASE("/proc/self/fd/%d/%s", dirfd(folder), entry->d_name),
			       recorder))
			continue;
		found = recorder->pid == pid;
		if (!found)
			close(recorder->fd);
	}
	if (folder)
		closedir(folder);
	return found;
}

void find_contained_recorders(struct recorders *recorders, pid_t only_pid)
{
	DIR *processes = opendir("/proc");
	const struct dirent *entry;

	while (processes && recorders->count < MAX_RECORDERS && (entry = readdir(processes))) {
		pid_t pid = strtol(entry->d_name, NULL, 10);
		struct recorder *recorder = &recorders->all[recorders->count];

		if (pid && (!only_pid || pid == only_pid) &&
		    !strcmp(FILE_TEXT(PHRASE("/proc/%d/comm", pid)), "kutap") && may_record(pid) &&
		    !are_same(PHRASE("/proc/%d/root" SERVICE_FOLDER, pid), SERVICE_FOLDER) &&
		    connect_to_process(pid, recorder)) {
			recorder->is_service = false;
			recorders->count++;
		}
	}
	if (processes)
		closedir(processes);
}

static bool is_path(const char *item)
{
	static const char *const keys[] = { "path=/", "folder=/", "last_snapshot=/" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (!strncmp(item, keys[i], strlen(keys[i])))
			return true;
	return false;
}

void translate_answer(const struct recorder *recorder, struct answer *answer)
{
	struct answer theirs = *answer;
	char through[PATH_MAX + 32];

	/* It is 0 for a recorder outside our pid namespace. */
	if (!recorder->pid)
		return;
	answer->bytes = 0;
	for (char *item = theirs.text, *next; item < theirs.text + theirs.bytes; item = next) {
		bool has_path = is_path(item);
		char *value = item;

		next = strchr(item, '\0') + 1;
		strsep(&value, "=");
		if (!value)
			continue;
		snprintf(through, sizeof(through), "/proc/%d/root%.*s", recorder->pid, PATH_MAX,
			 value);
		if (!strcmp(item, "pid"))
			answer_number(answer, item, recorder->pid);
		else if (has_path && path_exists(through) && !are_same(through, value))
			answer_text(answer, item, through);
		else
			answer_text(answer, item, value);
	}
}
