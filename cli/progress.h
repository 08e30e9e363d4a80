/* SPDX-License-Identifier: MIT */
/* A line on standard error that says how far reading has got. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include <kutap/trace.h>

/* For struct kutap_read_options. NULL unless there is a terminal to show it on. */
kutap_progress_fn *progress_begin(void);

/* Call it before anything else is printed while a trace is being read. */
void progress_erase(void);
/* For a command that will write to this descriptor as it reads: a terminal then has no line. */
void progress_yield_to(int fd);

#endif
