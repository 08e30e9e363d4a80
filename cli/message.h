/* SPDX-License-Identifier: MIT */
/* Messages, which go to standard error, and exit statuses. Formats need no newline. */
#ifndef CLI_MESSAGE_H
#define CLI_MESSAGE_H

#include <kutap/base.h>

#include "base/util.h"

enum {
	STATUS_OK,
	STATUS_FAILURE,
	STATUS_MISUSE
};

#define PRINTF_LIKE(n) __attribute__((format(printf, n, (n) + 1)))

PRINTF_LIKE(1) void note(const char *format, ...);
PRINTF_LIKE(1) void warning(const char *format, ...);

/* These return STATUS_FAILURE. */
PRINTF_LIKE(1) int fail(const char *format, ...);
int fail_with(const struct kutap_error *error);

/* These point to the help. The first returns STATUS_MISUSE, the second exits with it. */
PRINTF_LIKE(1) int misuse(const char *format, ...);
PRINTF_LIKE(1) _Noreturn void exit_misuse(const char *format, ...);

/* For a library call that checks the user's options, where -EINVAL is misuse. */
int fail_or_misuse(const struct kutap_error *error);

/* Says whose help to point to. */
void message_set_command(const char *name);

/* These end the program when memory has run out. The second is like reallocarray(). */
void *check_allocation(void *memory);
void *resize_array(void *array, size_t count, size_t element_bytes);

/* Finds what a mistyped word was meant to be. Zero it, set `typed`, and offer each name. */
struct guess {
	const char *typed;
	const char *nearest; /* NULL if none is close */
	size_t distance;
};

void guess_offer(struct guess *guess, const char *name);

/* Whether a write to standard output has failed. Long listings ask, so as to stop early. */
bool stdout_failed(void);
/* Flushes, and returns the status to exit with. A closed pipe is no failure. */
int finish_stdout(int status);

#endif
