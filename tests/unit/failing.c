// SPDX-License-Identifier: MIT
#include "failing.h"

#include <errno.h>
#include <execinfo.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PLACES 1024
/* Enough to see past this file, and past a helper that grows arrays or tables. */
#define PLACE_FRAMES 6

static void *places[MAX_PLACES][PLACE_FRAMES];
static bool counting, by_place, keeps_failing;
static _Atomic long seen; /* the library's workers allocate too */
static long to_fail;

void fail_allocation(long number)
{
	counting = true;
	by_place = keeps_failing = false;
	seen = 0;
	to_fail = number;
}

void fail_allocation_at_place(long number)
{
	fail_allocation(number);
	by_place = true;
}

void fail_allocations_from_place(long number)
{
	fail_allocation_at_place(number);
	keeps_failing = true;
}

void stop_failing(void)
{
	counting = false;
}

long allocations_seen(void)
{
	return seen;
}

static bool is_new_place(void)
{
	void *place[PLACE_FRAMES] = { 0 };

	backtrace(place, PLACE_FRAMES);
	for (long i = 0; i < seen; i++)
		if (memcmp(places[i], place, sizeof(place)) == 0)
			return false;
	if (seen == MAX_PLACES)
		abort();
	memcpy(places[seen], place, sizeof(place));
	return true;
}

static bool fails(void)
{
	bool is_exhausted = keeps_failing && seen > to_fail;

	if (!counting || (!is_exhausted && ((by_place && !is_new_place()) || seen++ != to_fail)))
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
