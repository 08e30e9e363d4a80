/* SPDX-License-Identifier: MIT */
/* Offsets within the running kernel's structs, for kprobes, from its own description of them. */
#ifndef KT_TRACEFS_BTF_H
#define KT_TRACEFS_BTF_H

#include <stddef.h>

struct kt_member {
	const char *type;
	const char *name;
	long offset; /* out */
};

/* Returns 0 if all were found, and otherwise -ENOENT or -ENOMEM. */
int kt_btf_find_members(struct kt_member *members, size_t count);

#endif
