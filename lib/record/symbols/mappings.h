/* SPDX-License-Identifier: MIT */
/*
 * Which file each process has mapped where, also for processes that have gone. Only the most
 * recent mappings are kept, so memory is bounded; a living process can always be asked again.
 */
#ifndef KT_MAPPINGS_H
#define KT_MAPPINGS_H

#include <stdbool.h>

#include "base/table.h"
#include "symbols/symbolizer.h"

#define KT_PID_BUCKETS 16384

struct kt_file_id {
	uint64_t device, inode;
};

struct kt_file {
	struct kt_file_id id;
	uint32_t references;
	char path[];
};

/* A mapping without a file records a fork, with the parent's pid in `start`. */
struct kt_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t time_ns; /* CLOCK_MONOTONIC */
	struct kt_file *file;
	uint64_t older; /* the serial of the one before it in its bucket */
	uint32_t pid;
};

/* Starts zeroed, apart from out_of_memory. */
struct kt_mappings {
	struct kt_mapping *recent; /* a ring, by serial */
	uint64_t last_serial;
	uint64_t buckets[KT_PID_BUCKETS];
	struct kt_file *last_files[KT_PID_BUCKETS]; /* so that mappings of one file share it */
	bool *out_of_memory; /* set when a mapping is dropped */
};

/* The path is NULL for a fork. */
void kt_mappings_add(struct kt_mappings *mappings, struct kt_mapping mapping, struct kt_file_id id,
		     const char *path);
void kt_mappings_read_process(struct kt_mappings *mappings, uint32_t pid);
void kt_mappings_read_all(struct kt_mappings *mappings);
const struct kt_mapping *kt_mappings_find(const struct kt_mappings *mappings, uint32_t pid,
					  uint64_t address);
void kt_mappings_free(struct kt_mappings *mappings);

/* Says what the symbolizer is to open. False for code that it cannot read. */
bool kt_mapping_source(const struct kt_mapping *mapping, uint32_t pid,
		       struct kt_object_source *source);
void kt_file_put(struct kt_file *file);

/* perf's sideband records of forks and executable mappings, from every online CPU. */
struct kt_perf_sideband {
	int fd; /* readable when a ring is filling */
	struct kt_sideband_ring *rings;
	size_t count;
};

/* Returns 0 or -ENOMEM. Close it in either case. */
int kt_perf_sideband_open(struct kt_perf_sideband *sideband);
void kt_perf_sideband_read(struct kt_perf_sideband *sideband, struct kt_mappings *mappings);
void kt_perf_sideband_close(struct kt_perf_sideband *sideband);

#endif
