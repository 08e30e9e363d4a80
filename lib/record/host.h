/* SPDX-License-Identifier: MIT */
/* Which of the host's namespaces the recorder is in, and where it finds the host's files. */
#ifndef KT_RECORD_HOST_H
#define KT_RECORD_HOST_H

#include <stdbool.h>

/* The kernel gives its first namespaces fixed inode numbers. */
enum kt_namespace {
	KT_NAMESPACE_CGROUP,
	KT_NAMESPACE_PID,
	KT_NAMESPACE_USER,
	KT_NAMESPACE_UTS,
};

/* Also true if /proc does not tell. */
bool kt_in_host_namespace(enum kt_namespace which);

/*
 * What to put before a path of the host's: "/proc/1/root", "/host", or "" on the host itself and
 * where its files are out of reach. An absolute symbolic link below it leads back to our own root.
 */
const char *kt_host_root(void);

#endif
