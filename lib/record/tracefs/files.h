/* SPDX-License-Identifier: MIT */
/*
 * Names the files and pipes of calls that slept, from /proc. A probe would cost every read and write.
 *
 * Records are translated late, and /proc tells only of the present. So a name is used only for a
 * call that ends after it was read: by then every close that could have falsified it has been seen.
 */
#ifndef KT_TRACEFS_FILES_H
#define KT_TRACEFS_FILES_H

#include "record/tracefs/descriptors.h"

#define KT_FILE_NAMES 4096
#define KT_CLOSE_TIMES 16384

/* One thread's descriptor. Another may take its place. */
struct kt_file_name {
	uint32_t tid;
	uint32_t pid;
	uint32_t fd;
	uint64_t thread_start_ns;
	uint64_t since_ticks; /* the start of the call that first asked; a later close voids it */
	uint64_t read_ticks; /* when /proc first gave this answer, or 0 */
	uint64_t checked_ticks; /* when it last did */
	struct kt_proc_file file;
};

struct kt_files {
	uint64_t wanted[KT_FILE_NAMES / 64]; /* a bit for each name that is to be read */
	size_t next_wanted;
	struct kt_proc_mounts mounts;
	/* By a hash of pid and descriptor. A collision only voids a name needlessly. */
	uint64_t close_ticks[KT_CLOSE_TIMES];
	struct kt_file_name names[KT_FILE_NAMES];
};

#endif
