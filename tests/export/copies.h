/* SPDX-License-Identifier: MIT */
/* Trimmed and exported copies of a trace, in memory. A failure fails the test. */
#ifndef TESTS_COPIES_H
#define TESTS_COPIES_H

#include <kutap/export.h>

#include "reading.h"

/* These return a descriptor. The selection may be NULL. */
int trimmed(struct kutap_trace *trace, const struct kutap_selection *selection, uint64_t flags);
int exported(struct kutap_trace *trace, const struct kutap_selection *selection, uint32_t format);

/* Also closes the descriptor. */
struct kutap_trace *open_copy(int fd);

#endif
