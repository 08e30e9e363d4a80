/* SPDX-License-Identifier: MIT */
/* Offsets within the running kernel's structs, for kprobes, from its own description of them. */
#ifndef KT_TRACEFS_BTF_H
#define KT_TRACEFS_BTF_H

#include <stdbool.h>
#include <stddef.h>

struct kt_member {
	const char *type;
	const char *name;
	long offset; /* out */
};

/* False unless all were found. */
bool kt_btf_find_members(struct kt_member *members, size_t count);

#endif
