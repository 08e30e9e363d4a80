/* SPDX-License-Identifier: MIT */
/* The kernel's own tracepoints: which this machine has, and the fields of recorded ones. */
#ifndef KUTAP_TRACEPOINTS_H
#define KUTAP_TRACEPOINTS_H

#include <kutap/cursor.h>

/* Valid until the callback returns. */
struct kutap_tracepoint {
	const char *name; /* "system:event" */
	const char *fields; /* their names, separated by commas */
};

/* A nonzero result ends the visit, which returns it. */
typedef int kutap_tracepoint_fn(const struct kutap_tracepoint *tracepoint, void *context);

/*
 * Visits the running kernel's tracepoints in order of name, which takes root. The pattern is as
 * in the recorder's options, without a filter, or NULL for all. One that matches none is -EINVAL.
 */
KUTAP_API int kutap_tracepoints_visit(const char *pattern, kutap_tracepoint_fn *on_tracepoint,
				      void *context, struct kutap_error *error);

enum kutap_field_kind {
	KUTAP_FIELD_SIGNED, /* numbers, to be cast to int64_t */
	KUTAP_FIELD_UNSIGNED, /* numbers */
	KUTAP_FIELD_ADDRESS, /* numbers */
	KUTAP_FIELD_TEXT, /* text */
	KUTAP_FIELD_BYTES, /* only data */
};

#define KUTAP_FIELD_ARRAY 0x1 /* without it, there is one number */

/* Valid until the callback returns. */
struct kutap_field {
	const char *name; /* only letters, digits and underscores */
	uint32_t kind; /* enum kutap_field_kind */
	uint32_t flags;
	const uint64_t *numbers;
	size_t number_count;
	const char *text;
	const void *data; /* as it was recorded */
	size_t data_bytes;
};

typedef int kutap_field_fn(const struct kutap_field *field, void *context);

/*
 * Visits the fields of a TRACEPOINT event, apart from those that all tracepoints share. A field
 * that the trace describes wrongly is left out. Returns 0, or the callback's nonzero result.
 */
KUTAP_API int kutap_event_visit_fields(const struct kutap_trace *trace,
				       const struct kutap_event *event, kutap_field_fn *on_field,
				       void *context);

#endif
