/* SPDX-License-Identifier: MIT */
/* Asking the machine's files, programs and package manager. */
#ifndef CLI_SYSTEM_H
#define CLI_SYSTEM_H

#include "text.h"

#define RENDER_LIBRARY "libkutap-render.so.1"

bool path_exists(const char *path);
bool module_is_loaded(void);

/* These results last until the end of the enclosing block, and are empty on failure. */
#define FILE_TEXT(path) read_file_text(path, (char[LINE_BYTES]){ 0 })
#define MODULE_FIELD(release, field) read_module_field(release, field, (char[LINE_BYTES]){ 0 })
char *read_file_text(const char *path, char text[LINE_BYTES]);
/* What modinfo says of the kutap.ko that is installed for a kernel. */
char *read_module_field(const char *release, const char *field, char text[LINE_BYTES]);

/*
 * Runs a system program, and stores the start of what it prints. The words end with NULL.
 * Returns its exit status, or NO_SUCH_PROGRAM.
 */
#define NO_SUCH_PROGRAM 127
int run_tool(const char *const *words, char output[LINE_BYTES]);

/* This distribution's package manager, and its names for the packages that kutap needs. */
struct packages {
	const char *install; /* a command, to be followed by names */
	const char *upgrade;
	const char *renderer;
	const char *fonts;
	const char *before_release; /* in the name of a kernel's headers */
	const char *after_release;
};

const struct packages *packages(void);
/* Writes the command that installs a kernel's headers. */
char *headers_fix(const char *release, char fix[LINE_BYTES]);

#endif
