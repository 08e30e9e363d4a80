/* SPDX-License-Identifier: MIT */
/* The names that every made-up trace starts with: a few of x86-64's. */
#ifndef TESTS_STANDARD_NAMES_H
#define TESTS_STANDARD_NAMES_H

#include "format/builder.h"

struct standard_name {
	enum kt_name_kind kind;
	uint32_t scope;
	uint64_t id;
	const char *text;
};

/* Ends with an empty element. */
extern const struct standard_name standard_names[];

/* A tick is a nanosecond, and the trace starts at 2023-11-14 22:13:20 UTC. */
extern const struct kt_file_header standard_header;

int put_standard_names(struct kt_builder *builder, struct kutap_error *error);

#endif
