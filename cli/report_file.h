/* SPDX-License-Identifier: MIT */
/* Where a report goes: one HTML or PDF file, or a folder of Markdown and pictures. */
#ifndef CLI_REPORT_FILE_H
#define CLI_REPORT_FILE_H

#include "drawing.h"

struct report_file {
	const char *path;
	const char *input_paths[2]; /* which it must not replace; the second may be NULL */
	int format; /* negative until it is known */
	struct kutap_report *report;
	bool made_folder;
};

extern const char *const report_formats[];

/* Both return an exit status. The first checks the path, and loads `drawing`. */
int report_file_prepare(struct report_file *file);
/* Also closes the report. */
int report_file_write(struct report_file *file);

#endif
