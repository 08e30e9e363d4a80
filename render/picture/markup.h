/* SPDX-License-Identifier: MIT */
/* Output to a caller's descriptor, and escaping of untrusted text for each format. */
#ifndef KR_MARKUP_H
#define KR_MARKUP_H

#include <cairo.h>
#include <kutap/base.h>
#include <stdio.h>

#include "picture/painter.h"

/* The start of <head>. The empty icon keeps a browser from looking for one. */
#define KR_HTML_START                                                                \
	"<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"    \
	"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n" \
	"<meta name=\"generator\" content=\"kutap\">\n"                              \
	"<link rel=\"icon\" href=\"data:,\">\n"

/* Keeps the first failure to write, so that a writer checks once, at its end. */
struct kr_sink {
	int fd;
	int error;
};

/* NULL if memory ran out. Closing the stream leaves the descriptor open. */
FILE *kr_sink_stream(struct kr_sink *sink);
/* Returns 0, or describes the failure to write `what`. */
int kr_sink_check(const struct kr_sink *sink, const char *what, struct kutap_error *error);
/* The same for what Cairo says. */
int kr_check_cairo(cairo_status_t status, struct kutap_error *error);
/* A cairo_write_func_t for a FILE, which keeps any failure for its owner to check. */
cairo_status_t kr_cairo_write(void *file, const unsigned char *data, unsigned int bytes);
/* png_file.c. The image is in CAIRO_FORMAT_RGB24. */
cairo_status_t kr_encode_png(cairo_surface_t *image, FILE *file);

/* Room for KR_TEXT_BYTES in which every byte had to be replaced. */
#define KR_CLEAN_BYTES (3 * KR_TEXT_BYTES + 8)

/* These two only replace invalid and control characters by U+FFFD. The others also escape. */
void kr_clean_text(const char *text, char cleaned[KR_CLEAN_BYTES]);
void kr_write_plain(FILE *file, const char *text);
/* For an element's content or a quoted attribute, in HTML or XML. */
void kr_write_html(FILE *file, const char *text);
/* Only so many bytes, which must end with a whole character. */
void kr_write_html_bytes(FILE *file, const char *text, size_t bytes);
/* For running text and table cells, in CommonMark and its common extensions. */
void kr_write_markdown(FILE *file, const char *text);
void kr_write_base64(FILE *file, const void *data, size_t bytes);

#endif
