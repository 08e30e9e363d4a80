/* SPDX-License-Identifier: MIT */
/*
 * libkutap-render: a trace summed up for an incident ticket. A report says in three sentences what
 * was slow, why, and what to do. Then come an overview, the worst stalls in words and pictures, where
 * the time went, and what was lost or estimated.
 */
#ifndef KUTAP_REPORT_H
#define KUTAP_REPORT_H

#include <kutap/diff.h>
#include <kutap/render.h>

struct kutap_report;

enum kutap_report_format {
	KUTAP_REPORT_HTML, /* one file, with its pictures and without scripts */
	KUTAP_REPORT_PDF,
	KUTAP_REPORT_MARKDOWN, /* refers to PNG files beside it: see kutap_report_picture() */
};

/* Nothing here need outlive kutap_report_open(). */
struct kutap_report_options {
	size_t size;
	/* These three choose the stalls, as in struct kutap_explanation_options. */
	const struct kutap_selection *selection;
	const char *label;
	int64_t min_delay_ns;
	const char *title;
	const char *trace_name; /* the file's, for the commands that the report suggests */
	uint32_t max_stalls; /* up to 100; 5 by default */
	uint32_t theme; /* enum kutap_theme */
};

/* Reads the trace, which must stay open until the report is closed. */
KUTAP_API int kutap_report_open(struct kutap_trace *trace,
				const struct kutap_report_options *options,
				struct kutap_report **report, struct kutap_error *error);

/* Nothing here need outlive kutap_diff_report_open(). Each string may be NULL. */
struct kutap_diff_report_options {
	size_t size;
	const char *title;
	const char *before_name; /* of the two files */
	const char *after_name;
	uint32_t theme; /* enum kutap_theme */
	uint32_t reserved;
};

/* What changed, with differential flame graphs. Close the report before the comparison's traces. */
KUTAP_API int kutap_diff_report_open(const struct kutap_diff *diff,
				     const struct kutap_diff_report_options *options,
				     struct kutap_report **report, struct kutap_error *error);

KUTAP_API void kutap_report_close(struct kutap_report *report);

/* Writes a whole file in an enum kutap_report_format. The descriptor stays the caller's. */
KUTAP_API int kutap_report_write(struct kutap_report *report, uint32_t format, int fd,
				 struct kutap_error *error);

/*
 * A picture, and the name by which the Markdown refers to it, such as "stall-1.png". Both belong to
 * the report. NULL past the last.
 */
KUTAP_API struct kutap_picture *kutap_report_picture(struct kutap_report *report, size_t index,
						     const char **file_name);

#endif
