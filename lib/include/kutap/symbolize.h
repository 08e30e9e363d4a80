/* SPDX-License-Identifier: MIT */
/* Naming a stored trace's frames later, perhaps on another machine, by build id and offset. */
#ifndef KUTAP_SYMBOLIZE_H
#define KUTAP_SYMBOLIZE_H

#include <kutap/trace.h>

/* Also ask the servers of $DEBUGINFOD_URLS, which learn the build ids. Needs libdebuginfod. */
#define KUTAP_SYMBOLIZE_DEBUGINFOD 0x1

struct kutap_symbolize_options {
	size_t size;
	/* Has .build-id/XX/REST.debug, or programs under their own names. Tried before the system's. */
	const char *debug_dir;
	uint64_t flags;
};

/* Counts of distinct instructions in programs' files. The kernel's and JITs' cannot be named later. */
struct kutap_symbolize_result {
	size_t size;
	uint64_t frames;
	uint64_t named; /* that had no name */
	uint64_t located; /* that gained a source line */
	uint64_t unnamed; /* that still have no name */
};

/*
 * Writes a copy of a .kutap file, with what this machine's files add. Only a file with the recorded
 * build id is used, and no name is lost. It runs the program kutap-symbols as a child process. The
 * descriptor stays the caller's. The options and the result may be NULL.
 */
KUTAP_API int kutap_trace_symbolize(struct kutap_trace *trace,
				    const struct kutap_symbolize_options *options, int fd,
				    struct kutap_symbolize_result *result,
				    struct kutap_error *error);

#endif
