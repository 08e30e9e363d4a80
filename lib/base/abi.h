/* SPDX-License-Identifier: MIT */
/* Structs that begin with their size, to and from callers built against other releases. */
#ifndef KT_ABI_H
#define KT_ABI_H

#include <kutap/base.h>

/* `theirs`, the caller's, may be NULL. Members it lacks become zero; extra ones must be zero. */
int kt_struct_import(void *ours, size_t our_size, const void *theirs, struct kutap_error *error);

/* Theirs may be NULL, and keeps its size. */
int kt_struct_export(void *theirs, const void *ours, size_t our_size, struct kutap_error *error);

/* For array elements, which have no size member. */
void kt_struct_copy(void *to, size_t to_size, const void *from, size_t from_size);

#endif
