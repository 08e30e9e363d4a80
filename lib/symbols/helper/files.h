/* SPDX-License-Identifier: MIT */
/* Finds and opens an object's files, with the caller's privileges. Each call can hang. */
#ifndef KT_HELPER_FILES_H
#define KT_HELPER_FILES_H

#include <sys/stat.h>

#include "symbols/helper/helper.h"

/* What keeps an object within reach after its process has gone. The descriptors are O_PATH. */
struct kt_pin {
	int fd; /* the file, or the /tmp of a JIT; or -1 */
	int root_fd; /* the process's root, or -1 */
	struct stat status; /* of the file, when it was pinned */
	int64_t changed_ns;
	uid_t user; /* the file's owner, or the JIT's user */
	uint32_t inner_pid;
	int64_t started_ns; /* the JIT's process, on CLOCK_REALTIME */
};

/* For a FILE or a JIT. Other kinds need no pin. */
bool kt_pin_open(struct kt_pin *pin, const struct kt_control *source);
void kt_pin_close(const struct kt_pin *pin);

/* Returns a descriptor for reading, or -1. The pin is NULL if there is none. */
int kt_file_fetch(const struct kt_control *options, const struct kt_control *source,
		  const struct kt_pin *pin, const struct kt_fetch *fetch, uint32_t *place);

#endif
