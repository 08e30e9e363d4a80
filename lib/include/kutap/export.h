/* SPDX-License-Identifier: MIT */
/*
 * Writing a trace, or part of it, for other tools or as a smaller .kutap file.
 *
 * The descriptor stays the caller's, and may be a pipe. After a failure it may hold part of the
 * output. KUtrace's formats are put in order in a temporary file, in TMPDIR.
 */
#ifndef KUTAP_EXPORT_H
#define KUTAP_EXPORT_H

#include <kutap/cursor.h>
#include <kutap/profile.h>

enum kutap_export_format {
	KUTAP_EXPORT_CSV,
	KUTAP_EXPORT_PERFETTO, /* a selection of threads leaves the CPUs' own tracks whole */
	KUTAP_EXPORT_KUTRACE, /* a .trace file; it takes no selection of threads */
	KUTAP_EXPORT_KUTRACE_JSON,
	KUTAP_EXPORT_REQUESTS_CSV, /* a row for each that kutap_requests_visit() gives */
	KUTAP_EXPORT_WAITS_CSV, /* a row for each sleep, with what it was for */
	KUTAP_EXPORT_PPROF, /* these two hold a profile; this one is gzipped */
	KUTAP_EXPORT_FOLDED,
	/* The other tables of tables.h. */
	KUTAP_EXPORT_THREADS_CSV,
	KUTAP_EXPORT_CALLS_CSV,
	KUTAP_EXPORT_CAUSES_CSV,
	KUTAP_EXPORT_RESOURCES_CSV,
	KUTAP_EXPORT_SAMPLES_CSV,
	KUTAP_EXPORT_STACKS_CSV,
};

/* Takes a sentence, which is valid until it returns. */
typedef void kutap_note_fn(const char *text, void *context);

struct kutap_export_options {
	size_t size;
	const struct kutap_selection *selection;
	kutap_note_fn *on_note; /* is told what had to be changed to fit the format */
	void *context;
	const char *title; /* for formats that have one; by default the host's name */
	uint32_t format; /* enum kutap_export_format */
	uint32_t reserved;
	/*
	 * For a profile: KUTAP_BIT() of each enum kutap_profile_kind. They are pprof's sample types, and
	 * are summed in folded stacks. 0 is all for pprof, and CPU time for folded stacks.
	 */
	uint64_t profile_kinds;
	uint64_t profile_flags; /* these two as in struct kutap_profile_options */
	uint64_t request_id;
};

/* -E2BIG says that the format cannot hold so much, and how to select less. */
KUTAP_API int kutap_trace_export(struct kutap_trace *trace,
				 const struct kutap_export_options *options, int fd,
				 struct kutap_error *error);

/* Replaces names, labels, paths, frames and addresses, and drops arguments and extra tracepoints. */
#define KUTAP_TRIM_REDACT 0x1

struct kutap_trim_options {
	size_t size;
	/* Every thread on the selected CPUs is kept. Lists of threads say whose marks count. */
	const struct kutap_selection *selection;
	const char *from_mark; /* start at the first mark in the selection with this label */
	const char *to_mark; /* end with the next one with this label, or the "/LABEL" that pairs */
	uint64_t flags;
};

struct kutap_trim_result {
	size_t size;
	int64_t from_ns; /* the window that was kept; the new trace's times count from here */
	int64_t to_ns;
	uint64_t bytes;
};

/*
 * Writes a compressed .kutap file with the spans that a cursor gives for the same window under
 * KUTAP_CURSOR_WHOLE_TRACE, and with the trace's problems. Requests that cross an edge are cut to
 * it, and are START_UNSEEN or UNFINISHED. It reads the whole trace.
 * -ENOENT says that a mark was not found. The result may be NULL.
 */
KUTAP_API int kutap_trace_trim(struct kutap_trace *trace, const struct kutap_trim_options *options,
			       int fd, struct kutap_trim_result *result, struct kutap_error *error);

#endif
