// SPDX-License-Identifier: MIT
/*
 * A user can point any path anywhere. So each is first opened with O_PATH, which has no effect on a
 * FIFO or a device, and is opened for reading only if it turns out to be the right kind of file.
 */
#include "symbols/helper/files.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/util.h"

#define DEBUG_DIR "/usr/lib/debug"
/* overlayfs can put a layer's number above these bits of an inode's. */
#define OVERLAY_INODE_MASK (UINT64_MAX >> 16)

__attribute__((format(printf, 3, 4))) static int open_at(int dir, int flags, const char *format,
							 ...)
{
	char path[2 * PATH_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	return openat(dir, path, flags | O_CLOEXEC);
}

static void close_if_open(int fd)
{
	if (fd >= 0)
		close(fd);
}

static int64_t ns_of(struct timespec time)
{
	return MAX(MIN(time.tv_sec, INT64_MAX / NS_PER_S - 1), 0) * NS_PER_S + time.tv_nsec;
}

/* Opening or reading the kernel's own files can have effects. Returns the type, or 0. */
static unsigned long regular_file_system(int fd, struct stat *status)
{
	static const unsigned long kernel_types[] = { PROC_SUPER_MAGIC, SYSFS_MAGIC, DEBUGFS_MAGIC,
						      TRACEFS_MAGIC };
	struct statfs system;

	if (fd < 0 || fstat(fd, status) || !S_ISREG(status->st_mode) || !status->st_size ||
	    fstatfs(fd, &system))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(kernel_types); i++)
		if ((unsigned long)system.f_type == kernel_types[i])
			return 0;
	return system.f_type ?: 1;
}

static int reopen(int path_fd)
{
	return open_at(AT_FDCWD, O_RDONLY | O_NONBLOCK, "/proc/self/fd/%d", path_fd);
}

/* The inode number that a mapping of the file shows, or 0. */
static uint64_t mapped_inode(int path_fd)
{
	int fd = reopen(path_fd);
	void *address = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	uintptr_t start = 0;
	uint64_t inode = 0;
	FILE *maps;

	close_if_open(fd);
	if (address == MAP_FAILED)
		return 0;
	maps = fopen("/proc/self/maps", "re");
	while (maps && start != (uintptr_t)address &&
	       fscanf(maps, "%" SCNxPTR "-%*s %*s %*s %*s %" SCNu64 "%*[^\n]", &start, &inode) == 2)
		;
	if (maps)
		fclose(maps);
	munmap(address, 1);
	return start == (uintptr_t)address ? inode : 0;
}

/* Once a file is copied up, stat() and a mapping may give it different numbers. */
static bool has_overlay_inode(int fd, const struct stat *status, uint64_t inode)
{
	return !((status->st_ino ^ inode) & OVERLAY_INODE_MASK) ||
	       (inode && mapped_inode(fd) == inode);
}

/* overlayfs and btrfs give stat() another device than they give a mapping. */
static bool keep_if_mapped(struct kt_pin *pin, int fd, const struct kt_control *source)
{
	unsigned long type = regular_file_system(fd, &pin->status);

	if (type == OVERLAYFS_SUPER_MAGIC
		    ? has_overlay_inode(fd, &pin->status, source->inode)
		    : type && pin->status.st_ino == source->inode &&
			      (pin->status.st_dev == source->device || type == BTRFS_SUPER_MAGIC)) {
		pin->fd = fd;
		return true;
	}
	close_if_open(fd);
	return false;
}

static bool pin_file(struct kt_pin *pin, int process, const struct kt_control *source)
{
	const char *path = source->path;
	int64_t age_ns;
	bool is_by_mapping =
		keep_if_mapped(pin,
			       open_at(process, O_PATH, "map_files/%" PRIx64 "-%" PRIx64,
				       source->start, source->end),
			       source);

	if (!is_by_mapping &&
	    (path[0] != '/' ||
	     (!keep_if_mapped(pin, open_at(pin->root_fd, O_PATH, ".%s", path), source) &&
	      !keep_if_mapped(pin, open(path, O_PATH | O_CLOEXEC), source))))
		return false;
	/* By its path, it may be a new file that has the old inode number and a copied mtime. */
	age_ns = kt_clock_ns(CLOCK_REALTIME) -
		 ns_of(is_by_mapping ? pin->status.st_mtim : pin->status.st_ctim);
	/* A time in the future is from another machine's clock. */
	pin->changed_ns = age_ns < 0 ? 0 : kt_monotonic_ns() - age_ns;
	pin->user = pin->status.st_uid;
	return true;
}

static bool read_proc(int process, const char *name, char *text, size_t capacity)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/self/fd/%d/%s", process, name);
	return kt_read_text(path, text, capacity);
}

/* The field of a line in /proc/PID/status, from 0, or its last if it has fewer. */
static bool read_status_field(const char *status, const char *key, int field, uint32_t *value)
{
	char *at = strstr(status, key);

	if (!at)
		return false;
	for (at += strlen(key); *at == '\t' && field-- >= 0;)
		*value = strtoul(at, &at, 10);
	return true;
}

static bool pin_jit(struct kt_pin *pin, int process)
{
	char text[16384], *field;

	if (!read_proc(process, "status", text, sizeof(text)) ||
	    !read_status_field(text, "\nUid:", 1, &pin->user) ||
	    !read_status_field(text, "\nNStgid:", INT_MAX, &pin->inner_pid) ||
	    !read_proc(process, "stat", text, sizeof(text)))
		return false;
	/* The start time, in ticks since the boot, is the 20th field after the command. */
	field = strrchr(text, ')');
	for (int i = 0; field && i < 20; i++)
		field = strchr(field + 1, ' ');
	if (!field)
		return false;
	pin->started_ns = kt_clock_ns(CLOCK_REALTIME) - kt_clock_ns(CLOCK_BOOTTIME) +
			  strtoll(field, NULL, 10) * (NS_PER_S / sysconf(_SC_CLK_TCK));
	pin->fd = open_at(pin->root_fd, O_PATH | O_DIRECTORY | O_NOFOLLOW, "tmp");
	return pin->fd >= 0;
}

bool kt_pin_open(struct kt_pin *pin, const struct kt_control *source)
{
	int process = open_at(AT_FDCWD, O_PATH, "/proc/%u", source->pid);
	bool is_open;

	*pin = (struct kt_pin){ .fd = -1, .root_fd = open_at(process, O_PATH, "root") };
	is_open = source->kind == KT_OBJECT_JIT ? pin_jit(pin, process)
						: pin_file(pin, process, source);
	close_if_open(process);
	if (!is_open)
		kt_pin_close(pin);
	return is_open;
}

void kt_pin_close(const struct kt_pin *pin)
{
	close_if_open(pin->fd);
	close_if_open(pin->root_fd);
}

static int open_pinned(const struct kt_pin *pin)
{
	struct stat now;

	if (fstat(pin->fd, &now) || now.st_size != pin->status.st_size ||
	    ns_of(now.st_mtim) != ns_of(pin->status.st_mtim))
		return -1;
	return reopen(pin->fd);
}

/* A map that is older than the process was left by another with its id. */
static int open_perf_map(const struct kt_pin *pin)
{
	/* A file's time comes from a clock that lags by up to a tick. */
	const int64_t lag_ns = 20 * NS_PER_MS;
	int path_fd = open_at(pin->fd, O_PATH | O_NOFOLLOW, "perf-%u.map", pin->inner_pid), fd = -1;
	struct stat status;

	if (regular_file_system(path_fd, &status) && status.st_nlink == 1 &&
	    (status.st_uid == pin->user || status.st_uid == 0) &&
	    ns_of(status.st_mtim) >= pin->started_ns - lag_ns)
		fd = reopen(path_fd);
	close_if_open(path_fd);
	return fd;
}

/* Every 64-bit process has the same one. Its section headers are last. */
static int copy_vdso(void)
{
	const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	int fd = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;

	if (fd < 0 ||
	    !kt_write_all(fd, image, image->e_shoff + (size_t)image->e_shnum * image->e_shentsize))
		return fd;
	close(fd);
	return -1;
}

static int ask_debuginfod(const char *function, const char *build_id)
{
	void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
	void *(*begin)(void) = library ? dlsym(library, "debuginfod_begin") : NULL;
	void (*end)(void *) = library ? dlsym(library, "debuginfod_end") : NULL;
	int (*find)(void *, const char *, int, char **) = library ? dlsym(library, function) : NULL;
	void *client = begin && end && find ? begin() : NULL;
	int fd = client ? find(client, build_id, 0, NULL) : -1;

	if (client)
		end(client);
	return MAX(fd, -1);
}

struct search {
	const struct kt_control *options;
	const struct kt_pin *pin;
	const char *path; /* of the object */
	const char *build_id, *link;
};

/* In the order of the search. */
enum place {
	PROGRAM_BY_PATH,
	PROGRAM_IN_CHOSEN_DIR,
	FIRST_DEBUG_PLACE,
	CHOSEN_DIR_BY_ID = FIRST_DEBUG_PLACE,
	HOST_BY_ID,
	ROOT_BY_ID,
	CHOSEN_DIR_BY_LINK,
	BESIDE_PROGRAM,
	BELOW_PROGRAM,
	ROOT_BY_LINK,
	HOST_BY_LINK,
	SERVER_PROGRAM,
	SERVER_DEBUG_FILE,
	PLACES,
};

static int find_by_id(int root, const char *dir, const char *build_id)
{
	if (!*dir || strlen(build_id) < 4)
		return -1;
	return open_at(root, O_PATH, "%s/.build-id/%.2s/%s.debug", dir, build_id, build_id + 2);
}

/* A file that dwz shares among programs is under no program's folder. */
static int find_by_link(int root, const char *above, const char *below, const struct search *search)
{
	int folder_bytes = strchr(search->link, '/') ? 0 : basename(search->path) - search->path;

	if (!*search->link)
		return -1;
	return open_at(root, O_PATH, "%s/%.*s%s%s", above, folder_bytes, search->path, below,
		       search->link);
}

static int find_in(enum place place, const struct search *search)
{
	int root = search->pin ? search->pin->root_fd : -1;
	const char *chosen = search->options->path;

	switch (place) {
	case PROGRAM_BY_PATH:
		return search->path[0] == '/' ? open(search->path, O_PATH | O_CLOEXEC) : -1;
	case PROGRAM_IN_CHOSEN_DIR:
		return *chosen ? open_at(AT_FDCWD, O_PATH, "%s/%s", chosen, basename(search->path))
			       : -1;
	case CHOSEN_DIR_BY_ID:
		return find_by_id(AT_FDCWD, chosen, search->build_id);
	case HOST_BY_ID:
		return find_by_id(AT_FDCWD, DEBUG_DIR, search->build_id);
	case ROOT_BY_ID:
		return find_by_id(root, "." DEBUG_DIR, search->build_id);
	case CHOSEN_DIR_BY_LINK:
		return *chosen ? open_at(AT_FDCWD, O_PATH, "%s/%s", chosen, search->link) : -1;
	case BESIDE_PROGRAM:
		return find_by_link(root, root < 0 ? "" : ".", "", search);
	case BELOW_PROGRAM:
		return find_by_link(root, root < 0 ? "" : ".", ".debug/", search);
	case ROOT_BY_LINK:
		return find_by_link(root, "." DEBUG_DIR, "", search);
	case HOST_BY_LINK:
		return find_by_link(AT_FDCWD, DEBUG_DIR, "", search);
	default:
		return -1;
	}
}

/* Through a link, a user could have the parser read what only root may. */
static int open_in(enum place place, const struct search *search)
{
	int path_fd, fd = -1;
	struct stat status;

	if (place >= SERVER_PROGRAM)
		return search->options->debuginfod && *search->build_id
			       ? ask_debuginfod(place == SERVER_PROGRAM
							? "debuginfod_find_executable"
							: "debuginfod_find_debuginfo",
						search->build_id)
			       : -1;
	path_fd = find_in(place, search);
	if (regular_file_system(path_fd, &status) &&
	    (!search->pin || status.st_mode & S_IROTH ||
	     (status.st_uid == search->pin->user && status.st_uid != 0)))
		fd = reopen(path_fd);
	close_if_open(path_fd);
	return fd;
}

static bool is_plain_link(const char *link)
{
	return !strchr(link, '/') || (strstr(link, ".dwz/") == link && !strstr(link, ".."));
}

static int search_places(const struct search *search, bool wants_program, uint32_t *place)
{
	int fd = -1;

	if (search->build_id[strspn(search->build_id, "0123456789abcdef")] ||
	    !is_plain_link(search->link))
		return -1;
	for (; *place < PLACES; ++*place) {
		if (!wants_program && (*place < FIRST_DEBUG_PLACE || *place == SERVER_PROGRAM))
			continue;
		fd = open_in(*place, search);
		if (fd >= 0)
			break;
	}
	return fd;
}

int kt_file_fetch(const struct kt_control *options, const struct kt_control *source,
		  const struct kt_pin *pin, const struct kt_fetch *fetch, uint32_t *place)
{
	struct search search = { options, pin, source->path, fetch->build_id, fetch->link };

	*place = fetch->first_place;
	if (fetch->type == KT_FETCH_DEBUG_FILE) {
		/* Without a pin, no owner limits the search. */
		if (!pin && source->kind != KT_OBJECT_STORED)
			search.link = "";
		return search_places(&search, false, place);
	}
	if (source->kind == KT_OBJECT_STORED) {
		search.build_id = source->build_id;
		search.link = "";
		return *source->build_id ? search_places(&search, true, place) : -1;
	}
	if (*place)
		return -1;
	if (source->kind == KT_OBJECT_KERNEL)
		return open(fetch->type == KT_FETCH_OBJECT ? "/proc/kallsyms" : "/proc/modules",
			    O_RDONLY | O_CLOEXEC);
	if (source->kind == KT_OBJECT_VDSO)
		return copy_vdso();
	if (!pin)
		return -1;
	return source->kind == KT_OBJECT_JIT ? open_perf_map(pin) : open_pinned(pin);
}
