// SPDX-License-Identifier: MIT
#include "record/memory.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "record/cgroups.h"
#include "record/system.h"

#define V1_MOUNT "/sys/fs/cgroup/memory"
/* Version 1 shows no limit as a number near 2^63. */
#define NO_LIMIT_BYTES (UINT64_C(1) << 62)

/* The file and key names of one cgroup version. */
struct memory_files {
	struct {
		const char *limit;
		const char *usage;
	} pairs[2];
	/* In memory.stat. */
	const char *inactive, *active, *mapped, *dirty, *writeback;
};

static const struct memory_files v1_files = {
	{ { "memory.limit_in_bytes", "memory.usage_in_bytes" },
	  { "memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes" } },
	"\ntotal_inactive_file ",
	"\ntotal_active_file ",
	"\ntotal_mapped_file ",
	"\ntotal_dirty ",
	"\ntotal_writeback ",
};

static const struct memory_files v2_files = {
	{ { "memory.max", "memory.current" }, { "memory.high", "memory.current" } },
	"\ninactive_file ",
	"\nactive_file ",
	"\nfile_mapped ",
	"\nfile_dirty ",
	"\nfile_writeback ",
};

static uint64_t number_after(const char *text, const char *key)
{
	const char *found = strstr(text, key);

	return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

static uint64_t read_bytes(const char *folder, const char *name, uint64_t otherwise)
{
	char text[32];

	if (!kt_read_textf(text, sizeof(text), "%s/%s", folder, name) || strcmp(text, "max") == 0)
		return otherwise;
	return strtoull(text, NULL, 10);
}

/* The page cache that can be dropped without a disk, and that no program is running from. */
static uint64_t reclaimable_bytes(const char *folder, const struct memory_files *files)
{
	char stat[4096];
	uint64_t active, clean;

	kt_read_textf(stat, sizeof(stat), "%s/memory.stat", folder);
	active = number_after(stat, files->active);
	clean = number_after(stat, files->inactive) + active -
		MIN(active, number_after(stat, files->mapped));
	return clean -
	       MIN(clean, number_after(stat, files->dirty) + number_after(stat, files->writeback));
}

static void apply_limits(struct kt_spare_memory *spare, const char *folder,
			 const struct memory_files *files)
{
	for (size_t i = 0; i < ARRAY_SIZE(files->pairs); i++) {
		uint64_t bytes = read_bytes(folder, files->pairs[i].limit, NO_LIMIT_BYTES);

		if (bytes >= NO_LIMIT_BYTES)
			continue;
		bytes += reclaimable_bytes(folder, files);
		bytes -= MIN(bytes, read_bytes(folder, files->pairs[i].usage, 0));
		if (bytes >= spare->bytes)
			continue;
		spare->bytes = bytes;
		spare->is_cgroup = true;
		snprintf(spare->limit, sizeof(spare->limit), "%.200s/%s", folder,
			 files->pairs[i].limit);
	}
}

/* In a container the path may lead nowhere, and the mount itself is then the container's cgroup. */
static void apply_ancestors(struct kt_spare_memory *spare, const char *mount, const char *path,
			    const struct memory_files *files)
{
	char folder[PATH_MAX], *slash;

	snprintf(folder, sizeof(folder), "%s%s", mount, path[1] ? path : "");
	apply_limits(spare, folder, files);
	while ((slash = strrchr(folder + strlen(mount), '/'))) {
		*slash = '\0';
		apply_limits(spare, folder, files);
	}
}

/* A line of /proc/self/cgroup is ID:CONTROLLERS:PATH, without controllers for version 2. */
static void apply_hierarchy(struct kt_spare_memory *spare, char *line)
{
	const char *mount;
	char *controllers;

	strsep(&line, ":");
	controllers = strsep(&line, ":");
	if (!line || *line != '/')
		return;
	if (!*controllers && (mount = kt_cgroup_mount()))
		apply_ancestors(spare, mount, line, &v2_files);
	while (controllers)
		if (strcmp(strsep(&controllers, ","), "memory") == 0)
			apply_ancestors(spare, V1_MOUNT, line, &v1_files);
}

void kt_spare_memory_read(struct kt_spare_memory *spare)
{
	static const char available[] = "\nMemAvailable:";
	char text[8192], *lines = text;

	*spare = (struct kt_spare_memory){ .bytes = UINT64_MAX, .limit = "the machine" };
	if (kt_read_text("/proc/meminfo", text, sizeof(text)) && strstr(text, available))
		spare->bytes = number_after(text, available) << 10;
	kt_read_text("/proc/self/cgroup", text, sizeof(text));
	while (lines)
		apply_hierarchy(spare, strsep(&lines, "\n"));
}
