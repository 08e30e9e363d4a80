// SPDX-License-Identifier: MIT
#include "record/host.h"

#include <sys/stat.h>
#include <unistd.h>

#define FIRST_PROCESS_ROOT "/proc/1/root"
#define MOUNTED_ROOT "/host"

bool kt_in_host_namespace(enum kt_namespace which)
{
	static const struct {
		const char *path;
		ino_t hosts_inode;
	} namespaces[] = {
		[KT_NAMESPACE_CGROUP] = { "/proc/self/ns/cgroup", 0xeffffffb },
		[KT_NAMESPACE_PID] = { "/proc/self/ns/pid", 0xeffffffc },
		[KT_NAMESPACE_USER] = { "/proc/self/ns/user", 0xeffffffd },
		[KT_NAMESPACE_UTS] = { "/proc/self/ns/uts", 0xeffffffe },
	};
	struct stat status;

	return stat(namespaces[which].path, &status) ||
	       status.st_ino == namespaces[which].hosts_inode;
}

/* False if either cannot be reached. */
static bool differ(const char *path, const char *other_path)
{
	struct stat one, other;

	return !stat(path, &one) && !stat(other_path, &other) &&
	       (one.st_dev != other.st_dev || one.st_ino != other.st_ino);
}

const char *kt_host_root(void)
{
	if (kt_in_host_namespace(KT_NAMESPACE_PID) && !access(FIRST_PROCESS_ROOT, X_OK))
		return differ("/proc/1/ns/mnt", "/proc/self/ns/mnt") ||
				       differ(FIRST_PROCESS_ROOT, "/")
			       ? FIRST_PROCESS_ROOT
			       : "";
	return access(MOUNTED_ROOT "/sys/fs/cgroup", X_OK) ? "" : MOUNTED_ROOT;
}
