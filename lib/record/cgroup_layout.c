// SPDX-License-Identifier: MIT
#include "record/cgroup_layout.h"

#include <dirent.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "record/host.h"
#include "record/system.h"
#include "uapi/kutap.h"

#define USUAL_MOUNT "/sys/fs/cgroup"

static bool is_of_type(const char *path, long type)
{
	struct statfs system;

	return !statfs(path, &system) && system.f_type == type;
}

/* Takes the mount if it is better than the one that the hierarchy has. */
static void try_mount(struct kt_hierarchy *hierarchy, const char *root, const char *folder)
{
	char mount[sizeof(hierarchy->mount)];
	struct stat status;
	bool is_whole;

	if (hierarchy->is_whole ||
	    snprintf(mount, sizeof(mount), "%s" USUAL_MOUNT "%s%s", root, *folder ? "/" : "",
		     folder) >= (int)sizeof(mount) ||
	    !is_of_type(mount, hierarchy->number ? CGROUP_SUPER_MAGIC : CGROUP2_SUPER_MAGIC) ||
	    stat(mount, &status))
		return;
	is_whole = status.st_ino == KUTAP_ROOT_CGROUP;
	if (*hierarchy->mount && !is_whole)
		return;
	memcpy(hierarchy->mount, mount, sizeof(mount));
	hierarchy->device = status.st_dev;
	hierarchy->is_whole = is_whole;
}

static struct kt_hierarchy *add(struct kt_cgroup_layout *layout, uint32_t number,
				const char *host_root, const char *folder, const char *other_folder)
{
	const struct kt_hierarchy *known = kt_hierarchy_find(layout, number);
	struct kt_hierarchy *hierarchy =
		&layout->all[known ? (size_t)(known - layout->all) : layout->count++];

	hierarchy->number = number;
	try_mount(hierarchy, "", folder);
	try_mount(hierarchy, "", other_folder);
	try_mount(hierarchy, host_root, folder);
	try_mount(hierarchy, host_root, other_folder);
	return hierarchy;
}

static const char *next_line(const char *line)
{
	line += strcspn(line, "\n");
	return line + (*line == '\n');
}

/* A line is NUMBER:CONTROLLERS:PATH. Gives NULL if the controller is on no v1 hierarchy. */
static struct kt_hierarchy *add_v1(struct kt_cgroup_layout *layout, const char *text,
				   const char *host_root, const char *controller)
{
	for (const char *line = text; *line; line = next_line(line)) {
		char list[128], names[sizeof(list)], *rest = names, *colon;
		uint32_t number = strtoul(line, &colon, 10);

		if (!number || *colon != ':')
			continue;
		snprintf(list, sizeof(list), "%.*s", (int)strcspn(colon + 1, ":"), colon + 1);
		memcpy(names, list, sizeof(list));
		while (rest)
			if (!strcmp(strsep(&rest, ","), controller))
				return add(layout, number, host_root, controller, list);
	}
	return NULL;
}

void kt_cgroup_layout_read(struct kt_cgroup_layout *layout, const char *host_root)
{
	char text[KT_PROC_CGROUP_BYTES];
	struct kt_hierarchy *hierarchy;

	*layout = (struct kt_cgroup_layout){ 0 };
	kt_read_text("/proc/self/cgroup", text, sizeof(text));
	if ((hierarchy = add_v1(layout, text, host_root, "cpu")))
		hierarchy->has_cpu = true;
	add(layout, 0, host_root, "", "unified");
	add_v1(layout, text, host_root, "pids");
	if ((hierarchy = add_v1(layout, text, host_root, "memory")))
		hierarchy->has_memory = true;
}

const struct kt_hierarchy *kt_hierarchy_find(const struct kt_cgroup_layout *layout, uint32_t number)
{
	for (size_t i = 0; i < layout->count; i++)
		if (layout->all[i].number == number)
			return &layout->all[i];
	return NULL;
}

uint64_t kt_hierarchy_cgroup_id(const struct kt_hierarchy *hierarchy, const char *path)
{
	char full[sizeof(hierarchy->mount) + PATH_MAX];
	struct stat status;

	snprintf(full, sizeof(full), "%s/%s", hierarchy->mount, path);
	if (!*hierarchy->mount || stat(full, &status) || !S_ISDIR(status.st_mode) ||
	    status.st_dev != hierarchy->device)
		return 0;
	return KUTAP_CGROUP_ID(hierarchy->number, status.st_ino);
}

bool kt_hierarchy_path_in(const struct kt_hierarchy *hierarchy, const char *text,
			  char path[PATH_MAX])
{
	for (const char *line = text; *line; line = next_line(line)) {
		char *colon;

		if (strtoul(line, &colon, 10) != hierarchy->number || *colon != ':')
			continue;
		colon += 1 + strcspn(colon + 1, ":\n");
		if (*colon != ':' || colon[1] != '/')
			return false;
		return snprintf(path, PATH_MAX, "%.*s", (int)strcspn(colon + 1, "\n"), colon + 1) <
		       PATH_MAX;
	}
	return false;
}

/* Not inlined, since its buffers would be in each level of search(). */
static __attribute__((noinline)) bool holds_us(const char *folder, const char *own_path)
{
	char path[2 * PATH_MAX + 16], line[16];
	bool found = false;
	pid_t us = getpid();
	FILE *members;

	snprintf(path, sizeof(path), "%s%s/cgroup.procs", folder, own_path);
	members = fopen(path, "re");
	if (!members)
		return false;
	while (!found && fgets(line, sizeof(line), members))
		found = strtol(line, NULL, 10) == us;
	fclose(members);
	return found;
}

/* Extends `folder` to the one from which own_path leads to our cgroup. */
static bool search(char folder[PATH_MAX], const char *own_path)
{
	size_t length = strlen(folder), room = PATH_MAX - length;
	bool found = holds_us(folder, own_path);
	DIR *children = found ? NULL : opendir(folder);
	const struct dirent *child;

	while (children && !found && (child = readdir(children)))
		found = kt_is_subfolder(child) &&
			(size_t)snprintf(folder + length, room, "/%s", child->d_name) < room &&
			search(folder, own_path);
	if (children)
		closedir(children);
	if (!found)
		folder[length] = '\0';
	return found;
}

static bool leads_up(const char *path)
{
	return !strncmp(path, "/..", 3) && (!path[3] || path[3] == '/');
}

bool kt_hierarchy_namespace_root(const struct kt_hierarchy *hierarchy, char root[PATH_MAX])
{
	char text[KT_PROC_CGROUP_BYTES], own_path[PATH_MAX];
	size_t mount_length = strlen(hierarchy->mount);

	*root = '\0';
	if (!hierarchy->is_whole || kt_in_host_namespace(KT_NAMESPACE_CGROUP))
		return true;
	kt_read_text("/proc/self/cgroup", text, sizeof(text));
	if (!kt_hierarchy_path_in(hierarchy, text, own_path) || leads_up(own_path))
		return false;
	memcpy(root, hierarchy->mount, mount_length + 1);
	if (!search(root, own_path))
		return false;
	memmove(root, root + mount_length, strlen(root) - mount_length + 1);
	return true;
}

bool kt_cgroup_path_resolve(const char *root, char path[PATH_MAX])
{
	size_t kept = strlen(root);
	char joined[PATH_MAX];
	const char *rest = path;

	for (; leads_up(rest); rest += 3) {
		const char *slash = memrchr(root, '/', kept);

		if (!slash)
			return false;
		kept = slash - root;
	}
	if (kept && !strcmp(rest, "/"))
		rest = "";
	if (!kept && !*rest)
		rest = "/";
	if (snprintf(joined, sizeof(joined), "%.*s%s", (int)kept, root, rest) >= PATH_MAX)
		return false;
	memcpy(path, joined, strlen(joined) + 1);
	return true;
}

uint64_t kt_cgroup_id(const char *path)
{
	struct kt_cgroup_layout layout;
	uint64_t id;

	kt_cgroup_layout_read(&layout, kt_host_root());
	id = kt_hierarchy_cgroup_id(kt_hierarchy_find(&layout, 0), path);
	for (size_t i = 0; i < layout.count && !id; i++)
		if (layout.all[i].is_whole)
			id = kt_hierarchy_cgroup_id(&layout.all[i], path);
	return id;
}

const char *kt_cgroup_skip_mount(const char *path)
{
	const char *rest = path + strlen(USUAL_MOUNT);

	if (strncmp(path, USUAL_MOUNT, strlen(USUAL_MOUNT)) != 0 || (*rest && *rest != '/'))
		return path;
	if (is_of_type(USUAL_MOUNT, TMPFS_MAGIC)) {
		rest += strspn(rest, "/");
		rest += strcspn(rest, "/");
	}
	return rest;
}
