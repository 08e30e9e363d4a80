/* SPDX-License-Identifier: MIT */
#ifndef KR_PNG_FILE_H
#define KR_PNG_FILE_H

#include <cairo.h>

/* The image is in CAIRO_FORMAT_RGB24. */
cairo_status_t kr_encode_png(cairo_surface_t *image, cairo_write_func_t write, void *context);

#endif
