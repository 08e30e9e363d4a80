// SPDX-License-Identifier: MIT
#include "failing.h"

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

static bool counting;
static long seen, doomed;

void fail_allocation(long number)
{
	counting = true;
	seen = 0;
	doomed = number;
}

void stop_failing(void)
{
	counting = false;
}

long allocations_seen(void)
{
	return seen;
}

static bool fails(void)
{
	if (!counting || seen++ != doomed)
		return false;
	errno = ENOMEM;
	return true;
}

/* The linker's --wrap sends the calls here. */
#define WRAP(name, parameters, arguments)                        \
	void *__real_##name parameters;                          \
	void *__wrap_##name parameters;                          \
	void *__wrap_##name parameters                           \
	{                                                        \
		return fails() ? NULL : __real_##name arguments; \
	}

WRAP(malloc, (size_t bytes), (bytes))
WRAP(calloc, (size_t count, size_t bytes), (count, bytes))
WRAP(realloc, (void *old, size_t bytes), (old, bytes))
WRAP(reallocarray, (void *old, size_t count, size_t bytes), (old, count, bytes))
WRAP(strdup, (const char *text), (text))
WRAP(strndup, (const char *text, size_t bytes), (text, bytes))
