// SPDX-License-Identifier: MIT
/*
 * The paths and CPU quotas of cgroups.
 *
 * Each directory is watched, so that a cgroup is known even if it is gone by the time of a
 * snapshot, and nothing is polled. One that cannot be read, or is past the limit, goes unnamed. So
 * does a hierarchy of which only a container's part is mounted, since its paths would be wrong.
 */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "record/containers/containers.h"
#include "record/system.h"

#define MAX_CGROUPS 65536
#define MAX_DELETED 4096
/* inotify watches come out of a budget that all of root's programs share. */
#define MAX_WATCHES 4096
#define QUOTA_BYTES 48
#define STAT_BYTES 1024

struct cgroup {
	uint64_t id;
	const struct kt_hierarchy *hierarchy;
	char *path;
	char *stats[2]; /* cpu.stat when first and last seen; only with a quota */
	char quota[QUOTA_BYTES];
	uint64_t deletion; /* counts from 1; 0 while it exists */
	int watch;
	bool is_dirty;
	bool seen;
};

struct cgroups {
	struct kt_name_provider provider;
	const struct kt_cgroup_layout *layout;
	struct kt_containers *containers;
	struct cgroup *all; /* by id */
	size_t count;
	size_t capacity;
	size_t watches;
	uint64_t deletions;
	bool has_put_root;
};

static bool read_file(const struct cgroup *cgroup, const char *name, char *text, size_t capacity)
{
	return kt_read_textf(text, capacity, "%s%s/%s", cgroup->hierarchy->mount, cgroup->path,
			     name);
}

/* In the form of cpu.max, for both versions. False if it has none. */
static bool read_limit(const struct cgroup *cgroup, char text[QUOTA_BYTES])
{
	char quota[QUOTA_BYTES / 2], period[QUOTA_BYTES / 2];

	if (!cgroup->hierarchy->number)
		return read_file(cgroup, "cpu.max", text, QUOTA_BYTES) &&
		       strncmp(text, "max", 3) != 0;
	if (!cgroup->hierarchy->has_cpu ||
	    !read_file(cgroup, "cpu.cfs_quota_us", quota, sizeof(quota)) || *quota == '-' ||
	    !read_file(cgroup, "cpu.cfs_period_us", period, sizeof(period)))
		return false;
	snprintf(text, QUOTA_BYTES, "%s %s", quota, period);
	return true;
}

/* v1 counts nanoseconds under another key, so it gets v2's key as well. */
static bool read_stat(const struct cgroup *cgroup, char text[STAT_BYTES])
{
	const char *time;

	if (!read_file(cgroup, "cpu.stat", text, STAT_BYTES))
		return false;
	time = kt_text_after(text, "\nthrottled_time ");
	if (time)
		snprintf(text + strlen(text), STAT_BYTES - strlen(text),
			 "\nthrottled_usec %" PRIu64,
			 (uint64_t)strtoull(time, NULL, 10) / NS_PER_US);
	return true;
}

static void keep_stat(struct cgroups *cgroups, struct cgroup *cgroup, const char *text)
{
	char *copy = strdup(text), **slot = &cgroup->stats[cgroup->stats[0] ? 1 : 0];

	cgroups->provider.out_of_memory |= !copy;
	if (!copy)
		return;
	free(*slot);
	*slot = copy;
	cgroup->is_dirty = true;
}

static void read_quota(struct cgroups *cgroups, struct cgroup *cgroup)
{
	char text[STAT_BYTES];

	/* A quota that has been lifted still explains what happened under it. */
	if (read_limit(cgroup, text))
		memcpy(cgroup->quota, text, sizeof(cgroup->quota));
	if (*cgroup->quota && read_stat(cgroup, text))
		keep_stat(cgroups, cgroup, text);
}

static struct cgroup *find_or_add(struct cgroups *cgroups, const struct kt_hierarchy *hierarchy,
				  uint64_t id, const char *path)
{
	size_t low = 0, high = cgroups->count;
	struct cgroup *at;
	char *copy;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (cgroups->all[middle].id == id)
			return &cgroups->all[middle];
		if (cgroups->all[middle].id < id)
			low = middle + 1;
		else
			high = middle;
	}
	if (cgroups->count == MAX_CGROUPS)
		return NULL;
	if (!kt_reserve(cgroups->all, cgroups->capacity, cgroups->count + 1) ||
	    !(copy = strdup(*path ? path : "/"))) {
		cgroups->provider.out_of_memory = true;
		return NULL;
	}
	at = &cgroups->all[low];
	memmove(at + 1, at, (cgroups->count++ - low) * sizeof(*at));
	*at = (struct cgroup){
		.id = id, .hierarchy = hierarchy, .path = copy, .watch = -1, .is_dirty = true
	};
	kt_containers_add_cgroup(cgroups->containers, id, copy);
	return at;
}

/* Returns whether it is a cgroup. Not inlined, since its buffers would be in each level of scan(). */
static __attribute__((noinline)) bool visit(struct cgroups *cgroups,
					    const struct kt_hierarchy *hierarchy, const char *path)
{
	struct cgroup *cgroup;
	struct stat status;

	if (stat(path, &status) || status.st_dev != hierarchy->device)
		return false;
	cgroup = find_or_add(cgroups, hierarchy, KUTAP_CGROUP_ID(hierarchy->number, status.st_ino),
			     path + strlen(hierarchy->mount));
	if (!cgroup)
		return true;
	cgroup->seen = true;
	/* Before the directory is listed, so that no child can slip between the two. */
	if (cgroup->watch < 0 && cgroups->watches < MAX_WATCHES) {
		cgroup->watch = inotify_add_watch(cgroups->provider.fd, path,
						  IN_CREATE | IN_DELETE | IN_MODIFY);
		cgroups->watches += cgroup->watch >= 0;
	}
	read_quota(cgroups, cgroup);
	return true;
}

/* Not with fts, since glibc's fts_open() crashes if its second allocation fails. */
static void scan(struct cgroups *cgroups, const struct kt_hierarchy *hierarchy, char path[PATH_MAX])
{
	size_t length = strlen(path), room = PATH_MAX - length;
	struct dirent **children;
	int count;

	if (!visit(cgroups, hierarchy, path))
		return;
	count = scandir(path, &children, kt_is_subfolder, NULL);
	if (count < 0) {
		cgroups->provider.out_of_memory |= errno == ENOMEM;
		return;
	}
	for (int i = 0; i < count; i++) {
		if ((size_t)snprintf(path + length, room, "/%s", children[i]->d_name) < room)
			scan(cgroups, hierarchy, path);
		free(children[i]);
	}
	free(children);
	path[length] = '\0';
}

static void note_deletion(struct cgroups *cgroups, struct cgroup *cgroup)
{
	cgroup->deletion = ++cgroups->deletions;
	kt_containers_remove_cgroup(cgroups->containers, cgroup->id);
	/* v1 does not tell when the last thread leaves, so the final counts were never read. */
	if (cgroup->hierarchy->number && cgroup->stats[0])
		keep_stat(cgroups, cgroup, "");
	if (cgroup->watch >= 0) {
		inotify_rm_watch(cgroups->provider.fd, cgroup->watch);
		cgroups->watches--;
	}
	cgroup->watch = -1;
}

static void free_cgroup(struct cgroup *cgroup)
{
	free(cgroup->path);
	free(cgroup->stats[0]);
	free(cgroup->stats[1]);
}

static void forget_long_deleted(struct cgroups *cgroups)
{
	size_t kept = 0;

	for (size_t i = 0; i < cgroups->count; i++) {
		struct cgroup *cgroup = &cgroups->all[i];

		if (cgroup->deletion && cgroup->deletion + MAX_DELETED <= cgroups->deletions)
			free_cgroup(cgroup);
		else
			cgroups->all[kept++] = *cgroup;
	}
	cgroups->count = kept;
}

/* Catches up with whatever the watches missed. */
static void scan_all(struct cgroups *cgroups)
{
	char path[PATH_MAX];

	for (size_t i = 0; i < cgroups->count; i++)
		cgroups->all[i].seen = false;
	for (size_t i = 0; i < cgroups->layout->count; i++) {
		const struct kt_hierarchy *hierarchy = &cgroups->layout->all[i];

		snprintf(path, sizeof(path), "%s", hierarchy->mount);
		if (hierarchy->is_whole)
			scan(cgroups, hierarchy, path);
	}
	/* After a failed allocation, a cgroup that the scan missed may still exist. */
	if (cgroups->provider.out_of_memory)
		return;
	for (size_t i = 0; i < cgroups->count; i++)
		if (!cgroups->all[i].seen && !cgroups->all[i].deletion)
			note_deletion(cgroups, &cgroups->all[i]);
	forget_long_deleted(cgroups);
}

static void on_directory_change(struct cgroups *cgroups, const struct cgroup *parent,
				const struct inotify_event *event)
{
	const char *parent_path = parent->path[1] ? parent->path : "";
	const struct kt_hierarchy *hierarchy = parent->hierarchy;
	char path[PATH_MAX];
	const char *within = path + strlen(hierarchy->mount);

	snprintf(path, sizeof(path), "%s%s/%s", hierarchy->mount, parent_path, event->name);
	if (event->mask & IN_CREATE) {
		scan(cgroups, hierarchy, path);
		return;
	}
	for (size_t i = 0; i < cgroups->count; i++) {
		struct cgroup *cgroup = &cgroups->all[i];

		/* By now the name may be a new cgroup's. */
		if (!cgroup->deletion && cgroup->hierarchy == hierarchy &&
		    strcmp(cgroup->path, within) == 0 &&
		    kt_hierarchy_cgroup_id(hierarchy, within) != cgroup->id)
			note_deletion(cgroups, cgroup);
	}
	forget_long_deleted(cgroups);
}

/* cgroup.events changes as the last thread leaves, which is the last chance to read cpu.stat. */
static bool is_about_quota(const char *file)
{
	return !strcmp(file, "cpu.max") || !strcmp(file, "cgroup.events") ||
	       !strcmp(file, "cpu.cfs_quota_us") || !strcmp(file, "cpu.cfs_period_us");
}

static void on_event(struct cgroups *cgroups, const struct inotify_event *event)
{
	bool of_directory = event->mask & IN_ISDIR;

	if (event->mask & IN_Q_OVERFLOW)
		scan_all(cgroups);
	if (!event->len || (!of_directory && !is_about_quota(event->name)))
		return;
	for (size_t i = 0; i < cgroups->count; i++) {
		if (cgroups->all[i].watch != event->wd)
			continue;
		if (of_directory)
			on_directory_change(cgroups, &cgroups->all[i], event);
		else
			read_quota(cgroups, &cgroups->all[i]);
		return;
	}
}

/* One read at a time, so that a user who makes cgroups cannot keep the recorder from its rings. */
static void update(struct kt_name_provider *provider)
{
	_Alignas(struct inotify_event) char events[4096];
	ssize_t bytes = read(provider->fd, events, sizeof(events));

	for (ssize_t offset = 0; offset < bytes;) {
		const struct inotify_event *event = (void *)(events + offset);

		on_event((struct cgroups *)provider, event);
		offset += sizeof(*event) + event->len;
	}
}

static int put_cgroup(const struct cgroup *cgroup, bool with_first_stat,
		      const struct kt_name_sink *sink, struct kutap_error *error)
{
	const char *last_stat = cgroup->stats[1] ?: cgroup->stats[0];
	int err = kt_put_name(sink, KT_NAME_CGROUP, 0, cgroup->id, cgroup->path, error);

	if (!err && *cgroup->quota)
		err = kt_put_name(sink, KT_NAME_CGROUP_QUOTA, 0, cgroup->id, cgroup->quota, error);
	if (!err && cgroup->stats[0] && with_first_stat)
		err = kt_put_name(sink, KT_NAME_CGROUP_STAT, 0, cgroup->id, cgroup->stats[0],
				  error);
	if (!err && last_stat)
		err = kt_put_name(sink, KT_NAME_CGROUP_STAT, 1, cgroup->id, last_stat, error);
	return err;
}

static int put_names(struct kt_name_provider *provider, enum kt_name_set which,
		     const struct kt_name_sink *sink, struct kutap_error *error)
{
	struct cgroups *cgroups = (struct cgroups *)provider;
	int err = 0;

	if (which != KT_NAMES_NEW)
		scan_all(cgroups);
	/* Threads that are in the root of every hierarchy have this id, even if v2 is not mounted. */
	if (kt_cgroup_layout_has_v1(cgroups->layout) &&
	    (which == KT_NAMES_ALL || !cgroups->has_put_root))
		err = kt_put_name(sink, KT_NAME_CGROUP, 0, KUTAP_ROOT_CGROUP, "/", error);
	cgroups->has_put_root |= !err && which != KT_NAMES_ALL;
	for (size_t i = 0; i < cgroups->count && !err; i++) {
		struct cgroup *cgroup = &cgroups->all[i];

		/* A snapshot omits the first cpu.stat, which was read long before its start. */
		if (which == KT_NAMES_ALL) {
			err = put_cgroup(cgroup, false, sink, error);
		} else if (cgroup->is_dirty) {
			err = put_cgroup(cgroup, true, sink, error);
			cgroup->is_dirty = err;
		}
	}
	return err;
}

static void close_cgroups(struct kt_name_provider *provider)
{
	struct cgroups *cgroups = (struct cgroups *)provider;

	for (size_t i = 0; i < cgroups->count; i++)
		free_cgroup(&cgroups->all[i]);
	kt_close_if_open(provider->fd);
	free(cgroups->all);
	free(cgroups);
}

int kt_cgroups_open(const struct kt_cgroup_layout *layout, struct kt_containers *containers,
		    struct kt_name_provider **provider, struct kutap_error *error)
{
	struct cgroups *cgroups = calloc(1, sizeof(*cgroups));

	if (!cgroups)
		return kt_no_memory(error);
	cgroups->layout = layout;
	cgroups->containers = containers;
	cgroups->provider = (struct kt_name_provider){
		.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
		.update = update,
		.put_names = put_names,
		.close = close_cgroups,
	};
	scan_all(cgroups);
	*provider = &cgroups->provider;
	return 0;
}
