/* SPDX-License-Identifier: MIT */
/* A request's picture: its path as a waterfall, above that of a usual request. */
#ifndef KR_REQUEST_H
#define KR_REQUEST_H

#include "picture/picture.h"

#define KR_REQUEST_WIDTH 900

struct kr_request_figure {
	struct kr_figure figure; /* first, so that the pointers convert */
	struct kt_waterfall own;
	struct kt_waterfall usual; /* without rows if there is none */
	bool is_open_ended; /* it lasted at least so long */
	/* These are NULL in a report, whose own text says them. */
	char *reason;
	char *advice;
};

static inline const struct kr_request_figure *kr_request_of(const struct kutap_picture *picture)
{
	return (const struct kr_request_figure *)picture->figure;
}

/*
 * request.c. Makes a picture that has only been begun into that of the stall with this index, which
 * is a request's. Returns -ENOENT if it has no path, and -ENOMEM without filling in the error.
 */
int kr_picture_build_request(struct kutap_picture *picture, struct kutap_explanation *explanation,
			     size_t index, bool stands_alone, struct kutap_error *error);

/* draw_request.c */
void kr_draw_request(const struct kutap_picture *picture, const struct kr_painter *painter);
int kr_measure_request(const struct kutap_picture *picture);

#endif
