/* SPDX-License-Identifier: MIT */
#ifndef TESTS_SCRIPT_H
#define TESTS_SCRIPT_H

#include <stdbool.h>

/*
 * Writes the trace that a script describes; mktrace.c explains the language. A mistake in the
 * script ends the program with a message.
 */
void script_write(const char *text, int fd, bool compress);

#endif
