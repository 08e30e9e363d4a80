/* SPDX-License-Identifier: MIT */
/* Metadata about the recording machine, so that the trace can be read on any other. */
#ifndef KT_MACHINE_H
#define KT_MACHINE_H

#include "record/source.h"

/* Facts, and the names of system calls, vectors, softirqs and errors. */
int kt_machine_put_names(const struct kt_name_sink *sink, struct kutap_error *error);
int32_t kt_machine_utc_offset_s(int64_t unix_ns);

int kt_syscalls_put_names(const struct kt_name_sink *sink, struct kutap_error *error);
/* KUTAP_SLOT_NONE if there is no such call. */
uint32_t kt_syscall_slot_named(const char *name, bool compat);

#endif
