/* SPDX-License-Identifier: MIT */
/*
 * libkutap-render, loaded only by the commands that draw. A production host can then record
 * without Cairo, Pango and fonts installed.
 */
#ifndef CLI_DRAWING_H
#define CLI_DRAWING_H

#include <kutap/flame.h>
#include <kutap/report.h>

#include "output.h"

/* After the library's formats of pictures, in picture_formats[]. */
#define FORMAT_HTML (KUTAP_PICTURE_PDF + 1)

/* Each member is the library's function of that name, less "kutap_". */
#define DRAWING_FUNCTIONS(X)    \
	X(diff_report_open)     \
	X(flame_open)           \
	X(flame_page_write)     \
	X(layer_name)           \
	X(picture_close)        \
	X(picture_open)         \
	X(picture_write)        \
	X(report_close)         \
	X(report_open)          \
	X(report_picture)       \
	X(report_write)         \
	X(request_picture_open) \
	X(viewer_write)

struct drawing {
#define DECLARE(name) __typeof__(kutap_##name) *(name);
	DRAWING_FUNCTIONS(DECLARE)
#undef DECLARE
};

extern struct drawing drawing;
extern const char *const theme_names[], *const picture_formats[];

/* These two end the program on misuse. */
int picture_format_of_path(const char *path);
double parse_scale(const char *text);

/* These return an exit status, having said what is wrong. The first fills in `drawing`. */
int drawing_load(void);
int drawing_check_destination(const char *path);

#endif
