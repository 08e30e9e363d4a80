// SPDX-License-Identifier: MIT
#include "record/containers/lookup.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/files.h"
#include "record/system.h"

#define MAX_FILE_BYTES (16 << 20)
/* Less, since any user could otherwise keep the search from everybody else's names. */
#define MAX_USER_FILE_BYTES (1 << 20)
#define MAX_FOLDER_ENTRIES 65536
#define MAX_CONTAINERD_NAMESPACES 64
#define STACK_BYTES (256 << 10)

struct search {
	struct kt_lookup_batch *batch;
	enum kt_name_store store;
	uint32_t owner_uid; /* only that user's containers are wanted; 0 for anyone's */
};

static bool is_wanted(const struct search *search, const struct kt_lookup *lookup,
		      enum kt_lookup_kind kind)
{
	return lookup->kind == kind && !lookup->is_found && !search->batch->is_cancelled &&
	       !(lookup->skipped_stores & 1U << search->store) &&
	       (!search->owner_uid || lookup->owner_uid == search->owner_uid);
}

/* The next after that one, or with NULL the first, that this store may still name. */
static struct kt_lookup *next_wanted(const struct search *search, enum kt_lookup_kind kind,
				     struct kt_lookup *after)
{
	struct kt_lookup_batch *batch = search->batch;

	for (size_t i = after ? after + 1 - batch->lookups : 0; i < batch->count; i++)
		if (is_wanted(search, &batch->lookups[i], kind))
			return &batch->lookups[i];
	return NULL;
}

static bool wants_any(const struct search *search, enum kt_lookup_kind kind)
{
	return next_wanted(search, kind, NULL);
}

/* A user's link may lead to one of the kernel's own files, which take up no blocks. */
static bool may_read(const struct search *search, const struct stat *status)
{
	if (!search->owner_uid)
		return status->st_size <= MAX_FILE_BYTES;
	return status->st_size <= MAX_USER_FILE_BYTES &&
	       (status->st_uid == search->owner_uid || status->st_blocks);
}

/*
 * Opens a folder, or a regular file that is not too large; -1 for anything else. The lookup is
 * NULL for what all of them share.
 */
__attribute__((format(printf, 4, 5))) static int open_path(const struct search *search,
							   const struct kt_lookup *lookup,
							   mode_t type, const char *format, ...)
{
	struct kt_lookup_batch *batch = search->batch;
	char path[PATH_MAX];
	size_t length = snprintf(path, sizeof(path), "%.256s", batch->root);
	struct stat status;
	va_list arguments;
	int handle, fd = -1;

	va_start(arguments, format);
	length += vsnprintf(path + length, sizeof(path) - length, format, arguments);
	va_end(arguments);
	if (length >= sizeof(path) || batch->is_cancelled)
		return -1;
	batch->store = search->store;
	batch->lookup = lookup ? (uint32_t)(lookup - batch->lookups) : KT_NO_LOOKUP;
	batch->step++;
	/* A user's file may be a link to a device, on which even an open has effects. */
	handle = open(path, O_PATH | O_CLOEXEC);
	if (handle >= 0 && !fstat(handle, &status) && (status.st_mode & S_IFMT) == type &&
	    (type == S_IFDIR || may_read(search, &status)))
		fd = open(FD_PATH(handle), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	kt_close_if_open(handle);
	return fd;
}

static struct kt_input input_of(int fd)
{
	off_t bytes = lseek(fd, 0, SEEK_END);

	return (struct kt_input){ .fd = fd, .bytes = bytes > 0 ? MIN(bytes, MAX_FILE_BYTES) : 0 };
}

/* These take the descriptor, which may be -1. */

static DIR *list_folder(int fd)
{
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);

	if (!folder)
		kt_close_if_open(fd);
	return folder;
}

static void read_config(struct kt_lookup *lookup, int fd)
{
	struct kt_container_names names;
	struct kt_input input;

	if (fd < 0)
		return;
	input = input_of(fd);
	if (kt_parse_container_config(&input, &names)) {
		lookup->names = names;
		lookup->is_found = true;
	}
	close(fd);
}

static void search_containerd_tasks(const struct search *search, const char *tasks)
{
	DIR *namespaces = list_folder(open_path(search, NULL, S_IFDIR, "%s", tasks));
	const struct dirent *entry;

	if (!namespaces)
		return;
	for (struct kt_lookup *lookup = NULL;
	     (lookup = next_wanted(search, KT_LOOKUP_TASK, lookup));) {

		int fd = open_path(search, lookup, S_IFDIR, "%s/%s", tasks, lookup->id);

		if (fd < 0)
			continue;
		close(fd);
		snprintf(lookup->names.fields[KT_FIELD_CONTAINER], KT_CONTAINER_NAME_BYTES, "%s",
			 strchr(lookup->id, '/') + 1);
		lookup->is_found = true;
	}
	for (int i = 0; i < MAX_CONTAINERD_NAMESPACES && (entry = readdir(namespaces)); i++) {
		if (*entry->d_name == '.')
			continue;
		for (struct kt_lookup *lookup = NULL;
		     (lookup = next_wanted(search, KT_LOOKUP_CONTAINER, lookup));)
			read_config(lookup,
				    open_path(search, lookup, S_IFREG, "%s/%s/%s/config.json",
					      tasks, entry->d_name, lookup->id));
	}
	closedir(namespaces);
}

static void search_containerd(struct search *search)
{
	static const char *const folders[] = {
		"/run/containerd/io.containerd.runtime.v2.task",
		"/run/k3s/containerd/io.containerd.runtime.v2.task",
	};

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		if (wants_any(search, KT_LOOKUP_CONTAINER) || wants_any(search, KT_LOOKUP_TASK))
			search_containerd_tasks(search, folders[i]);
}

static void search_cri_o(struct search *search)
{
	for (struct kt_lookup *lookup = NULL;
	     (lookup = next_wanted(search, KT_LOOKUP_CONTAINER, lookup));)
		read_config(lookup,
			    open_path(search, lookup, S_IFREG,
				      "/run/containers/storage/overlay-containers/%s/userdata/"
				      "config.json",
				      lookup->id));
}

static void search_docker(struct search *search)
{
	for (struct kt_lookup *lookup = NULL;
	     (lookup = next_wanted(search, KT_LOOKUP_CONTAINER, lookup));)
		read_config(lookup,
			    open_path(search, lookup, S_IFREG,
				      "/var/lib/docker/containers/%s/config.v2.json", lookup->id));
}

static struct kt_container_names *names_for(const char *id, void *context)
{
	const struct search *search = context;

	search->batch->step++;
	for (struct kt_lookup *lookup = NULL;
	     (lookup = next_wanted(search, KT_LOOKUP_CONTAINER, lookup));)
		if (!strcmp(lookup->id, id))
			return &lookup->names;
	return NULL;
}

static void read_list(struct search *search, int fd)
{
	struct kt_input input;
	bool is_sound;

	if (fd < 0)
		return;
	input = input_of(fd);
	is_sound = kt_parse_container_list(&input, names_for, search);
	close(fd);
	for (struct kt_lookup *lookup = NULL;
	     (lookup = next_wanted(search, KT_LOOKUP_CONTAINER, lookup));) {

		if (is_sound && *lookup->names.fields[KT_FIELD_CONTAINER])
			lookup->is_found = true;
		else
			lookup->names = (struct kt_container_names){ 0 };
	}
}

static void search_storage(struct search *search, const char *parent, const char *folder)
{
	static const char *const drivers[] = { "overlay", "vfs", "btrfs", "zfs" };
	/* The second has those that were run with --rm. */
	static const char *const lists[] = { "containers.json", "volatile-containers.json" };

	for (size_t i = 0; i < ARRAY_SIZE(drivers); i++)
		for (size_t j = 0; j < ARRAY_SIZE(lists) && wants_any(search, KT_LOOKUP_CONTAINER);
		     j++)
			read_list(search, open_path(search, NULL, S_IFREG,
						    "%s/%s/containers/storage/%s-containers/%s",
						    parent, folder, drivers[i], lists[j]));
}

static void search_podman(struct search *search)
{
	search_storage(search, "/var", "lib");
	search_storage(search, "", "run");
}

/* The host's passwd file is read directly, since NSS would answer for our own container. */
static void search_rootless_podman(struct search *search)
{
	struct passwd user, *found;
	bool has_owner = false;
	char line[4096];
	FILE *users;
	int fd;

	for (struct kt_lookup *lookup = NULL;
	     (lookup = next_wanted(search, KT_LOOKUP_CONTAINER, lookup));)
		has_owner |= lookup->owner_uid != 0;
	fd = has_owner ? open_path(search, NULL, S_IFREG, "/etc/passwd") : -1;
	users = fd < 0 ? NULL : fdopen(fd, "r");
	if (!users) {
		kt_close_if_open(fd);
		return;
	}
	while (!fgetpwent_r(users, &user, line, sizeof(line), &found)) {
		search->owner_uid = user.pw_uid;
		if (user.pw_uid && user.pw_dir)
			search_storage(search, user.pw_dir, ".local/share");
	}
	fclose(users);
}

static void search_logs(const struct search *search, const char *path, enum kt_lookup_kind kind,
			bool (*parse)(const char *, const char *, struct kt_container_names *))
{
	DIR *logs = wants_any(search, kind)
			    ? list_folder(open_path(search, NULL, S_IFDIR, "%s", path))
			    : NULL;
	const struct dirent *entry;

	if (!logs)
		return;
	for (int i = 0; i < MAX_FOLDER_ENTRIES && (entry = readdir(logs)); i++) {
		search->batch->step++;
		for (struct kt_lookup *lookup = NULL; (lookup = next_wanted(search, kind, lookup));)
			lookup->is_found = parse(entry->d_name, lookup->id, &lookup->names);
	}
	closedir(logs);
}

static void search_container_logs(struct search *search)
{
	search_logs(search, "/var/log/containers", KT_LOOKUP_CONTAINER, kt_parse_container_log);
}

static void search_pod_logs(struct search *search)
{
	search_logs(search, "/var/log/pods", KT_LOOKUP_POD, kt_parse_pod_log);
}

static void put_batch(struct kt_lookup_batch *batch)
{
	if (--batch->users)
		return;
	free(batch->root);
	free(batch);
}

static void *search_stores(void *argument)
{
	static void (*const searches[KT_NAME_STORES])(struct search *) = {
		[KT_STORE_CONTAINERD] = search_containerd,
		[KT_STORE_CRI_O] = search_cri_o,
		[KT_STORE_DOCKER] = search_docker,
		[KT_STORE_PODMAN] = search_podman,
		[KT_STORE_CONTAINER_LOGS] = search_container_logs,
		[KT_STORE_POD_LOGS] = search_pod_logs,
		[KT_STORE_ROOTLESS_PODMAN] = search_rootless_podman,
	};
	struct kt_lookup_batch *batch = argument;

	for (enum kt_name_store store = 0; store < KT_NAME_STORES; store++)
		searches[store](&(struct search){ batch, store });
	batch->is_done = true;
	put_batch(batch);
	return NULL;
}

struct kt_lookup_batch *kt_lookup_batch_new(const char *root, size_t capacity)
{
	struct kt_lookup_batch *batch =
		calloc(1, sizeof(*batch) + capacity * sizeof(*batch->lookups));

	if (!batch || !(batch->root = strdup(root))) {
		free(batch);
		return NULL;
	}
	batch->users = 1;
	batch->lookup = KT_NO_LOOKUP;
	return batch;
}

bool kt_lookup_batch_start(struct kt_lookup_batch *batch)
{
	pthread_attr_t attributes;
	sigset_t all, before;
	int err;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	batch->users++;
	err = pthread_create(&batch->thread, &attributes, search_stores, batch);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	batch->is_started = !err;
	if (err)
		batch->users--;
	return !err;
}

void kt_lookup_batch_free(struct kt_lookup_batch *batch)
{
	if (!batch)
		return;
	batch->is_cancelled = true;
	if (batch->is_done)
		pthread_join(batch->thread, NULL);
	else if (batch->is_started)
		pthread_detach(batch->thread);
	put_batch(batch);
}
