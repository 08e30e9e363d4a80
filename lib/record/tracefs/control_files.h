/* SPDX-License-Identifier: MIT */
/* The files in a directory of tracefs: its top, or an instance. Failures set errno. */
#ifndef KT_TRACEFS_CONTROL_FILES_H
#define KT_TRACEFS_CONTROL_FILES_H

#include <stdbool.h>

/* A descriptor that is closed on exec, or -1. */
int kt_tracefs_file_open(const char *directory, const char *file, int flags);
/* All of its text, to be freed. NULL also if it is empty. */
char *kt_tracefs_file_read(const char *directory, const char *file);
bool kt_tracefs_file_write(const char *directory, const char *file, const char *text);
/* For files such as kprobe_events and trigger, where truncating removes all that they hold. */
bool kt_tracefs_file_append(const char *directory, const char *file, const char *text);

#endif
