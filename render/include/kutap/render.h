/* SPDX-License-Identifier: MIT */
/*
 * libkutap-render: timelines of traces and pictures of requests, as PNG, SVG, PDF or an interactive
 * page, or on a Cairo context of your own.
 *
 * The rules in base.h hold here too, except that Pango and GLib, which set the text, abort when
 * memory runs out. This header does not need Cairo's.
 *
 * Lengths are in pixels at a scale of 1, which are user units on a Cairo context.
 */
#ifndef KUTAP_RENDER_H
#define KUTAP_RENDER_H

#include <kutap/cursor.h>

struct _cairo; /* cairo_t */
struct kutap_picture;

enum kutap_theme {
	KUTAP_THEME_LIGHT,
	KUTAP_THEME_DARK,
};

enum kutap_picture_format {
	KUTAP_PICTURE_PNG,
	KUTAP_PICTURE_SVG,
	KUTAP_PICTURE_PDF,
};

/* What a picture can hold. Unasked, it has each that is in the trace and can be made out. */
enum kutap_layer {
	KUTAP_LAYER_CPUS,
	KUTAP_LAYER_THREADS,
	KUTAP_LAYER_RPCS,
	KUTAP_LAYER_WAKEUPS,
	KUTAP_LAYER_MARKS,
	KUTAP_LAYER_LOCKS,
	KUTAP_LAYER_QUEUES,
	KUTAP_LAYER_THROTTLING,
	KUTAP_LAYER_COUNTERS,
	KUTAP_LAYER_FREQUENCY,
	KUTAP_LAYER_IPC, /* only when asked for */
	KUTAP_LAYER_IDLE_STATES, /* likewise */
	KUTAP_LAYER_SAMPLES,
	KUTAP_LAYER_PACKETS,
	KUTAP_LAYER_TRACEPOINTS,
};

/* Times are those of the first trace. Nothing here need outlive kutap_picture_open(). */
struct kutap_picture_options {
	size_t size;
	/* Threads that it leaves out get no row, and are grey on the CPUs' rows. */
	const struct kutap_selection *selection;
	/* Exactly these threads get rows, in this order. The CPUs' rows stay whole. */
	const uint32_t *row_tids;
	size_t row_tid_count;
	/* With several traces, either may have an item for each. */
	const int64_t *offsets_ns; /* added to its wall clock */
	const char *const *trace_names;
	const char *title;
	/* A POSIX extended regular expression. A span is grey unless it or its thread matches. */
	const char *highlight;
	/* A stretch to point out. By default, the stall that triggered a snapshot. */
	const char *shade_label;
	int64_t shade_from_ns;
	int64_t shade_to_ns;
	uint64_t show_layers; /* KUTAP_BIT() of each to draw however dense or slow it is */
	uint64_t hide_layers;
	double scale; /* 0.25 to 8, for kutap_picture_write(); 1 by default */
	uint32_t width; /* 640 to 16000; 1600 by default */
	uint32_t theme; /* enum kutap_theme */
	uint32_t max_rows; /* of threads, and of each other kind but CPUs; up to 1000 */
	uint32_t reserved;
};

/*
 * Reads the traces and lays out their picture, on one wall-clock axis if there are several.
 * They must stay open until it is closed. Its memory follows its size, not theirs.
 */
KUTAP_API int kutap_picture_open(struct kutap_trace *const *traces, size_t trace_count,
				 const struct kutap_picture_options *options,
				 struct kutap_picture **picture, struct kutap_error *error);

/* Nothing here need outlive kutap_request_picture_open(). */
struct kutap_request_picture_options {
	size_t size;
	uint64_t request_id; /* as in struct kutap_request */
	/* Where to look for it and for a usual request. A window saves reading a long trace. */
	const struct kutap_selection *selection;
	const char *title;
	double scale; /* these three as for a timeline, but 900 pixels wide by default */
	uint32_t width;
	uint32_t theme;
};

/*
 * Lays out a request's path through services and threads as a waterfall, with its cause marked,
 * above that of a usual request to the same service. -ENOENT if no request has the id.
 */
KUTAP_API int kutap_request_picture_open(struct kutap_trace *trace,
					 const struct kutap_request_picture_options *options,
					 struct kutap_picture **picture, struct kutap_error *error);

KUTAP_API void kutap_picture_close(struct kutap_picture *picture);

KUTAP_API void kutap_picture_size(const struct kutap_picture *picture, uint32_t *width,
				  uint32_t *height);

/* What it says at its foot of losses, estimates and omissions, or NULL past the last. */
KUTAP_API const char *kutap_picture_note(const struct kutap_picture *picture, size_t index);

/* Draws from (0, 0), within the context's transformation and clip. Clears its current path. */
KUTAP_API int kutap_picture_draw(struct kutap_picture *picture, struct _cairo *cairo,
				 struct kutap_error *error);

/* Writes a whole file in an enum kutap_picture_format. The descriptor stays the caller's. */
KUTAP_API int kutap_picture_write(struct kutap_picture *picture, uint32_t format, int fd,
				  struct kutap_error *error);

/*
 * Writes one HTML file in which a browser can explore the traces, offline. The options give its
 * content and its first view: row_tids are pinned at the top, and width, scale and max_rows do not
 * apply. -E2BIG, with nothing written, if the selection holds too much.
 */
KUTAP_API int kutap_viewer_write(struct kutap_trace *const *traces, size_t trace_count,
				 const struct kutap_picture_options *options, int fd,
				 struct kutap_error *error);

/*
 * Whether this machine can draw pictures and reports: -ENOENT if it has no font, as opening one
 * would say. The viewer needs none.
 */
KUTAP_API int kutap_render_probe(struct kutap_error *error);

/* Such as "wakeups" or "idle-states"; NULL past the last. */
KUTAP_API const char *kutap_layer_name(uint32_t layer);

#endif
