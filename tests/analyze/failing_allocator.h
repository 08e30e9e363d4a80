/* SPDX-License-Identifier: MIT */
/* For one file of a program that is linked with wrap_allocators. */
#ifndef TESTS_FAILING_ALLOCATOR_H
#define TESTS_FAILING_ALLOCATOR_H

#include <stddef.h>

/* Counts down to the allocation that fails. Negative while none is to. */
static long countdown = -1;

#define WRAP(name, parameters, arguments)                                               \
	void *__real_##name parameters;                                                 \
	void *__wrap_##name parameters;                                                 \
	void *__wrap_##name parameters                                                  \
	{                                                                               \
		return countdown >= 0 && !countdown-- ? NULL : __real_##name arguments; \
	}

WRAP(malloc, (size_t bytes), (bytes))
WRAP(calloc, (size_t count, size_t bytes), (count, bytes))
WRAP(realloc, (void *old, size_t bytes), (old, bytes))
WRAP(reallocarray, (void *old, size_t count, size_t bytes), (old, count, bytes))
WRAP(strdup, (const char *text), (text))
WRAP(strndup, (const char *text, size_t bytes), (text, bytes))

#endif
