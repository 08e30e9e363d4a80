/* SPDX-License-Identifier: MIT */
/* The tracepoints and counters that a recorder's options ask for, as this kernel has them. */
#ifndef KT_TRACEFS_CHOICE_H
#define KT_TRACEFS_CHOICE_H

#include "decode/tracepoint_format.h"
#include "record/source.h"

struct kt_chosen {
	char *name;
	char *format;
	char *filter; /* or NULL */
	size_t counter_count;
};

struct kt_choice {
	struct kt_chosen *all;
	size_t count;
	size_t capacity;
	char *counters[KT_MAX_COUNTERS];
	size_t counter_count;
};

/* Finds what is wrong on any machine, without looking at this one. */
int kt_choice_check(const struct kutap_recorder_options *given, struct kutap_error *error);

/* Takes a zeroed choice, and options that were checked. Free it also after a failure. */
int kt_choice_make(struct kt_choice *choice, const struct kutap_recorder_options *given,
		   struct kutap_error *error);
void kt_choice_free(struct kt_choice *choice);

int kt_choice_put_names(const struct kt_choice *choice, const struct kt_name_sink *sink,
			struct kutap_error *error);

#endif
