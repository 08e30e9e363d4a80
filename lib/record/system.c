// SPDX-License-Identifier: MIT
#include "record/system.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "record/cgroup_layout.h"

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

bool kt_linux_is_before(const char *version)
{
	struct utsname system = { 0 };

	uname(&system);
	return strverscmp(system.release, version) < 0;
}

int64_t kt_monotonic_offset_ns(void)
{
	char text[256], *next;
	int64_t seconds;

	if (!kt_read_text("/proc/self/timens_offsets", text, sizeof(text)))
		return 0;
	seconds = strtoll(text + strcspn(text, " "), &next, 10);
	return seconds * NS_PER_S + strtoll(next, NULL, 10);
}

bool kt_read_textf(char *text, size_t capacity, const char *format, ...)
{
	char path[PATH_MAX + NAME_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	return kt_read_text(path, text, capacity);
}

const char *kt_text_after(const char *text, const char *key)
{
	const char *found = strstr(text, key);

	return found ? found + strlen(key) + strspn(found + strlen(key), " \t") : NULL;
}

int kt_is_subfolder(const struct dirent *entry)
{
	return entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
	       strcmp(entry->d_name, "..") != 0;
}

static uint64_t number_after(const char *text, const char *key)
{
	return strtoull(kt_text_after(text, key) ?: "0", NULL, 10);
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

static void apply_hierarchy(struct kt_spare_memory *spare, const struct kt_hierarchy *hierarchy,
			    const char *own_cgroups)
{
	char root[PATH_MAX], path[PATH_MAX];

	if (*hierarchy->mount && (!hierarchy->number || hierarchy->has_memory) &&
	    kt_hierarchy_path_in(hierarchy, own_cgroups, path) &&
	    kt_hierarchy_namespace_root(hierarchy, root) && kt_cgroup_path_resolve(root, path))
		apply_ancestors(spare, hierarchy->mount, path,
				hierarchy->number ? &v1_files : &v2_files);
}

void kt_spare_memory_read(struct kt_spare_memory *spare)
{
	static const char available[] = "\nMemAvailable:";
	char text[KT_PROC_CGROUP_BYTES];
	struct kt_cgroup_layout layout;

	*spare = (struct kt_spare_memory){ .bytes = UINT64_MAX, .limit = "the machine" };
	if (kt_read_text("/proc/meminfo", text, sizeof(text)) && strstr(text, available))
		spare->bytes = number_after(text, available) << 10;
	kt_read_text("/proc/self/cgroup", text, sizeof(text));
	kt_cgroup_layout_read(&layout, "");
	for (size_t i = 0; i < layout.count; i++)
		apply_hierarchy(spare, &layout.all[i], text);
}
