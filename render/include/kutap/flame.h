/* SPDX-License-Identifier: MIT */
/*
 * libkutap-render: flame graphs of a profile, as pictures or as a page that zooms and searches.
 *
 * A box is a function, above its caller, and as wide as the time spent in it and its callees. The
 * lowest boxes are processes.
 */
#ifndef KUTAP_FLAME_H
#define KUTAP_FLAME_H

#include <kutap/diff.h>
#include <kutap/profile.h>
#include <kutap/render.h>

#define KUTAP_FLAME_THREADS 0x1 /* a box for each process and thread, not for each process name */
#define KUTAP_FLAME_WITH_IDLE 0x2 /* keeps KUTAP_ACTIVITY_IDLE */

/* Nothing here need outlive the call that takes it. */
struct kutap_flame_options {
	size_t size;
	/* These two and `kind` choose the time, as in struct kutap_profile_options. */
	const struct kutap_selection *selection;
	uint64_t request_id;
	uint64_t flags;
	const char *title;
	double scale; /* these three are as in struct kutap_picture_options */
	uint32_t width;
	uint32_t theme;
	uint32_t kind; /* enum kutap_profile_kind */
	/* A deeper stack loses its middle. 8 to 1000; by default 80, or 1000 in a page. */
	uint32_t max_frames;
};

/*
 * Reads the trace, and lays out a picture for the kutap_picture_ functions. The trace must stay open
 * until that is closed. -ENODATA if the trace lacks the stacks for this kind, and -ENOENT if the
 * selection has no such time.
 */
KUTAP_API int kutap_flame_open(struct kutap_trace *trace, const struct kutap_flame_options *options,
			       struct kutap_picture **picture, struct kutap_error *error);

/*
 * Writes the graph as one HTML file that works offline, and fails likewise. It needs no font, and
 * width and scale do not apply. The descriptor stays the caller's.
 */
KUTAP_API int kutap_flame_page_write(struct kutap_trace *trace,
				     const struct kutap_flame_options *options, int fd,
				     struct kutap_error *error);

/*
 * A differential graph of the two profiles that kutap_diff_profile_open() gives for the service, or
 * for NULL. Widths are the slower trace's, and colours show the change for each request or second.
 * Of the options, those that choose the time and the flags do not apply. It fails as the above do.
 */
KUTAP_API int kutap_diff_flame_open(const struct kutap_diff *diff,
				    const struct kutap_diff_service *service,
				    const struct kutap_flame_options *options,
				    struct kutap_picture **picture, struct kutap_error *error);

#endif
