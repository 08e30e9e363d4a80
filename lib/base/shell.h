/* SPDX-License-Identifier: MIT */
#ifndef KT_SHELL_H
#define KT_SHELL_H

#include <stdio.h>

/* Writes a path as one word of a shell command, so that it cannot be taken for an option. */
void kt_shell_quote_path(FILE *out, const char *path);

#endif
