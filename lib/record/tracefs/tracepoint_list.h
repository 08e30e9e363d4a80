/* SPDX-License-Identifier: MIT */
/* The tracepoints and counters that a recorder's options ask for, as this kernel has them. */
#ifndef KT_TRACEFS_TRACEPOINT_LIST_H
#define KT_TRACEFS_TRACEPOINT_LIST_H

#include "format/tracepoint_format.h"
#include "record/source.h"

struct kt_tp_entry {
	char *name;
	char *format;
	char *filter; /* or NULL */
	size_t counter_count;
};

struct kt_tp_list {
	struct kt_tp_entry *all;
	size_t count;
	size_t capacity;
	char *counters[KT_MAX_COUNTERS];
	size_t counter_count;
};

/* Checks the syntax only, without looking at this kernel. */
int kt_tp_list_check(const struct kutap_recorder_options *given, struct kutap_error *error);

/* Takes a zeroed list, and options that were checked. Free it also after a failure. */
int kt_tp_list_make(struct kt_tp_list *list, const struct kutap_recorder_options *given,
		    struct kutap_error *error);
void kt_tp_list_free(struct kt_tp_list *list);

int kt_tp_list_put_names(const struct kt_tp_list *list, const struct kt_name_sink *sink,
			 struct kutap_error *error);

#endif
