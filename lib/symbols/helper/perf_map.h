/* SPDX-License-Identifier: MIT */
/* A JIT's /tmp/perf-PID.map: lines of a start, a size and a name. The last for an address wins. */
#ifndef KT_HELPER_PERF_MAP_H
#define KT_HELPER_PERF_MAP_H

#include <sys/stat.h>

#include "symbols/symbolizer.h"

/* Of a larger file, only the end is read. */
#define KT_PERF_MAP_WINDOW_BYTES (32 << 20)

/* Starts zeroed. It holds no names, only where their lines are. */
struct kt_perf_map {
	struct kt_perf_map_block *blocks;
	size_t capacity;
	size_t count; /* of entries */
	struct stat status;
	uint64_t read_bytes;
	uint64_t tail_hash; /* of the bytes before read_bytes */
};

/* Reads what was appended, or everything if the file was rewritten. */
void kt_perf_map_update(struct kt_perf_map *map, int fd);
bool kt_perf_map_find(const struct kt_perf_map *map, int fd, uint64_t address,
		      char name[KT_MAX_NAME_BYTES]);
void kt_perf_map_free(struct kt_perf_map *map);

#endif
