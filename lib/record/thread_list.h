/* SPDX-License-Identifier: MIT */
/*
 * The threads that are on no CPU at one time, each with its state, call and wait channel. A thread
 * that hangs makes no event, so without this list a trace would not show that it exists.
 */
#ifndef KT_THREAD_LIST_H
#define KT_THREAD_LIST_H

#include <kutap/base.h>
#include <stdbool.h>

#include "uapi/kutap.h"

struct kutap_recorder;
struct kt_name_sink;

struct kt_thread_list {
	/* A source leaves the state UNKNOWN, and start_ns 0, where /proc is to tell them. */
	struct kutap_thread_state_entry *entries;
	size_t count;
	size_t capacity;
	size_t max_count; /* that there is memory for */
	int64_t boot_minus_monotonic_ns; /* for start times from /proc */

	bool is_from_proc;
	char **wait_channels; /* by entry; each may be NULL */
	size_t left_out; /* for want of memory or time */
	uint64_t begin_ticks;
	uint64_t end_ticks; /* 0 if no list was made */
};

/* For sources. Returns 0 or -ENOMEM. */
int kt_thread_list_add(struct kt_thread_list *list, const struct kutap_thread_state_entry *entry);

/*
 * The first takes a zeroed list, and finds the states, which hold only if the trace goes on past
 * that. The second adds wait channels, and can wait. Both bring recorder->latest up to date.
 */
int kt_thread_list_make(struct kutap_recorder *recorder, struct kt_thread_list *list,
			uint64_t max_file_bytes, struct kutap_error *error);
int kt_thread_list_describe(struct kutap_recorder *recorder, struct kt_thread_list *list,
			    struct kutap_error *error);
int kt_thread_list_put(const struct kt_thread_list *list, const struct kt_name_sink *sink,
		       struct kutap_error *error);
void kt_thread_list_free(struct kt_thread_list *list);

#endif
