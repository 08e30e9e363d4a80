/* SPDX-License-Identifier: MIT */
/* Asking the machine's files and programs. */
#ifndef CLI_DOCTOR_SYSTEM_H
#define CLI_DOCTOR_SYSTEM_H

#include <stdbool.h>

#include "findings.h"

bool path_exists(const char *path);

/* These results last until the end of the enclosing block, and are empty on failure. */
#define FILE_TEXT(path) read_file_text(path, (char[PHRASE_BYTES]){ 0 })
#define MODULE_FIELD(release, field) read_module_field(release, field, (char[PHRASE_BYTES]){ 0 })
char *read_file_text(const char *path, char text[PHRASE_BYTES]);
/* What modinfo says of the kutap.ko that is installed for a kernel. */
char *read_module_field(const char *release, const char *field, char text[PHRASE_BYTES]);

/*
 * Runs a system program, and stores the start of what it prints. The words end with NULL.
 * Returns its exit status, or NO_SUCH_PROGRAM.
 */
#define NO_SUCH_PROGRAM 127
int run_tool(const char *const *words, char output[PHRASE_BYTES]);

#endif
