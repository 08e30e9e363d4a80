/* SPDX-License-Identifier: MIT */
/* A layout is the executable mappings of one process at one time. A finished one never changes. */
#ifndef KT_LAYOUT_H
#define KT_LAYOUT_H

#include "base/table.h"
#include "symbols/symbolizer.h"

/* What is mapped: a file, the vDSO or anonymous memory. Equal ones are the same pointer. */
struct kt_file {
	uint64_t device;
	uint64_t inode;
	uint64_t generation; /* of the inode; 0 from /proc */
	uint64_t hash;
	size_t references;
	char path[];
};

struct kt_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	int64_t time_ns; /* when it was made, or listed */
	struct kt_file *file;
};

struct kt_layout {
	struct kt_mapping *mappings; /* ascending, without overlaps */
	size_t count;
	size_t capacity;
	size_t references;
	uint64_t hash; /* of the ranges and their files */
	bool is_whole; /* otherwise some mappings may be missing; those that it has are right */
};

/* What layouts share. Zero is empty. */
struct kt_layouts {
	struct kt_table files;
	size_t mapping_count; /* in all finished layouts */
};

/* Takes a reference. NULL for want of memory. */
struct kt_file *kt_file_get(struct kt_layouts *layouts, uint64_t device, uint64_t inode,
			    uint64_t generation, const char *path);
void kt_file_put(struct kt_layouts *layouts, struct kt_file *file);

/* An unfinished copy of the base, which may be NULL. NULL for want of memory. */
struct kt_layout *kt_layout_begin(const struct kt_layout *base);
/* Replaces whatever is in the mapping's range: with nothing, if it has no file. */
bool kt_layout_map(struct kt_layout *layout, const struct kt_mapping *mapping);
/* Until now the layout only borrowed its files. It has one reference. */
void kt_layout_finish(struct kt_layouts *layouts, struct kt_layout *layout);
/* Takes NULL. */
void kt_layout_put(struct kt_layouts *layouts, struct kt_layout *layout);

/* From the text of /proc/PID/maps, which it changes. NULL for want of memory. */
struct kt_layout *kt_layout_parse(struct kt_layouts *layouts, char *text, int64_t time_ns);

const struct kt_mapping *kt_layout_find(const struct kt_layout *layout, uint64_t address);

/* Fills in all but the process and the time. False if the mapping's code can have no names. */
bool kt_mapping_source(const struct kt_mapping *mapping, struct kt_object_source *source);

#endif
