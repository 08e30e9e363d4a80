/* SPDX-License-Identifier: MIT */
/*
 * Keeps the history of mappings up to date, from perf and /proc. It is one of the recorder's name
 * providers, though it puts no names. It opens no mapped file. Any thread may ask it.
 */
#ifndef KT_TRACKER_H
#define KT_TRACKER_H

#include "record/source.h"
#include "record/symbols/layout.h"

struct kt_tracker;

/* The provider closes the tracker. */
int kt_tracker_open(struct kt_tracker **tracker, struct kt_name_provider **provider,
		    struct kutap_error *error);
/* Why it cannot tell when mappings change, as the end of a sentence; or NULL. */
const char *kt_tracker_limit(struct kt_tracker *tracker);
void kt_tracker_update(struct kt_tracker *tracker);

/* A thread's code at one time. */
struct kt_process_code {
	struct kt_layout *layout;
	uint32_t pid;
	uint32_t living_pid; /* through which its files may be found */
	int64_t clock_offset_ns; /* of our time namespace */
};

/* The time is the kernel's CLOCK_MONOTONIC. False if nothing is known; otherwise put it. */
bool kt_tracker_get(struct kt_tracker *tracker, uint32_t pid, uint32_t tid, int64_t time_ns,
		    struct kt_process_code *code);
void kt_tracker_put(struct kt_tracker *tracker, struct kt_process_code *code);

/*
 * Gives one of its mappings with a reference to its object, which is NULL if it can have no names.
 * `image` tells apart the programs that have had the pid. Returns kt_object_get()'s result.
 */
int kt_code_range_get(struct kt_symbolizer *symbolizer, const struct kt_process_code *code,
		      const struct kt_mapping *mapping, uint64_t image,
		      struct kt_code_range *range);

#endif
