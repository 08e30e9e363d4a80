// SPDX-License-Identifier: MIT
#include "record/tracefs/descriptors.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "record/procfs.h"
#include "record/system.h"

#define MINOR_BITS 20

/* From "MAJOR:MINOR". */
static uint32_t parse_device(const char *text)
{
	char *rest;
	uint32_t major = strtoul(text, &rest, 10);

	return *rest == ':' ? major << MINOR_BITS | strtoul(rest + 1, NULL, 10) : 0;
}

/* Each line of mountinfo begins with the mount's id, its parent's, and its device. */
static uint32_t read_mount_device(const char *directory, uint32_t id)
{
	char path[96], *line = NULL, *rest;
	uint32_t device = 0;
	size_t capacity = 0;
	FILE *file;

	snprintf(path, sizeof(path), "%s/mountinfo", directory);
	file = fopen(path, "re");
	if (!file)
		return 0;
	while (!device && getline(&line, &capacity, file) > 0)
		if (strtoul(line, &rest, 10) == id && *rest && (rest = strchr(rest + 1, ' ')))
			device = parse_device(rest);
	free(line);
	fclose(file);
	return device;
}

/* fdinfo has the inode since Linux 5.14. */
static void read_inode(const char *directory, uint32_t fd, struct kt_proc_mounts *mounts,
		       struct kt_proc_file *file)
{
	const char *inode, *mount;
	char text[256];
	uint32_t id;
	size_t slot;

	if (!kt_read_textf(text, sizeof(text), "%s/fdinfo/%u", directory, fd))
		return;
	inode = kt_text_after(text, "\nino:");
	mount = kt_text_after(text, "\nmnt_id:");
	file->inode = inode ? strtoull(inode, NULL, 10) : 0;
	id = mount ? strtoul(mount, NULL, 10) : 0;
	slot = id % KT_REMEMBERED_MOUNTS;
	if (mounts->all[slot].id != id) {
		mounts->all[slot].id = id;
		mounts->all[slot].device = read_mount_device(directory, id);
	}
	file->device = mounts->all[slot].device;
}

bool kt_proc_file(uint32_t pid, uint32_t tid, uint32_t fd, struct kt_proc_mounts *mounts,
		  struct kt_proc_file *file)
{
	char directory[48], link[64], target[PATH_MAX + 1], device[32];
	struct kt_proc_status status;
	const char *pipe_inode;
	ssize_t bytes, skipped;

	memset(file, 0, sizeof(*file));
	/* It may have begun an exec since its last event was read, and its links would wait for that. */
	if (!kt_proc_status(tid, &status) || status.is_without_code)
		return false;
	snprintf(directory, sizeof(directory), "/proc/%u/task/%u", pid, tid);
	snprintf(link, sizeof(link), "%s/fd/%u", directory, fd);
	bytes = readlink(link, target, sizeof(target) - 1);
	if (bytes <= 0)
		return false;
	target[bytes] = '\0';
	if (*target != '/') {
		pipe_inode = kt_text_after(target, "pipe:[");
		if (!pipe_inode)
			return false;
		file->kind = KUTAP_RESOURCE_PIPE;
		file->inode = strtoull(pipe_inode, NULL, 10);
		return true;
	}
	file->kind = KUTAP_RESOURCE_FILE;
	skipped = MAX(bytes - KUTAP_RESOURCE_NAME_BYTES, 0);
	snprintf(file->path, sizeof(file->path), "%s%s", skipped ? KT_CUT_PREFIX : "",
		 target + skipped);
	/* A driver may take its own locks for fdinfo. */
	if (strncmp(target, "/dev/", strlen("/dev/")) != 0)
		read_inode(directory, fd, mounts, file);
	else if (kt_read_textf(device, sizeof(device), "/sys/class/block/%s/dev",
			       target + strlen("/dev/")))
		file->device = parse_device(device);
	return true;
}
