/* SPDX-License-Identifier: MIT */
/* Gives frames their locations in one file, and has each new location named. */
#ifndef KT_LOCATIONS_H
#define KT_LOCATIONS_H

#include "format/stack_writer.h"
#include "record/source.h"
#include "symbols/symbolizer.h"

/* Whether the file may grow by this much more. */
typedef bool kt_room_fn(void *context, size_t bytes);

struct kt_unnamed;

struct kt_unnamed_list {
	struct kt_unnamed *first;
	struct kt_unnamed *last;
};

/* The user sets the first five. */
struct kt_locations {
	struct kt_source *source;
	struct kt_symbolizer *symbolizer;
	struct kt_stack_writer *writer;
	kt_room_fn *has_room; /* or NULL */
	void *context;

	int kernel; /* its object in the file */
	struct kt_object *kallsyms; /* once it is needed */
	struct kt_unnamed_list due;
	struct kt_unnamed_list deferred; /* in JIT code, whose perf map may be written later */
	size_t unnamed_count;
};

bool kt_locations_have_room(const struct kt_locations *locations, size_t bytes);

/* Both return a location, or a negative errno. */
int kt_locations_kernel(struct kt_locations *locations, uint64_t address);
int kt_locations_user(struct kt_locations *locations, const struct kt_user_frame *frame);

/* Asks for the names that are due, as far as there is room. Returns false if some are left. */
bool kt_locations_ask(struct kt_locations *locations);
/* Makes the names of JIT code due: all, or those of processes that have exited. */
void kt_locations_undefer(struct kt_locations *locations, bool all);
/* Gives up on the names that have not been asked for. */
void kt_locations_clear(struct kt_locations *locations);

#endif
