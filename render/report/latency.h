/* SPDX-License-Identifier: MIT */
/* The report's overview of a server: how long each request took, by service, and the CPUs' load. */
#ifndef KR_LATENCY_H
#define KR_LATENCY_H

#include "report/document.h"
#include "report/load.h"

#define KR_LATENCY_SERVICES 6
#define KR_LATENCY_MARKS 8
/* Requests are kept as a grid of starts and durations, so that memory does not follow their count. */
#define KR_LATENCY_COLUMNS 320
#define KR_LEVELS_IN_A_DECADE 16
#define KR_LATENCY_LEVELS (13 * KR_LEVELS_IN_A_DECADE) /* from a nanosecond to some hours */

struct kr_latency_series {
	char name[KR_TEXT_BYTES];
	uint64_t count;
	int64_t usual_ns; /* 0 if none could be measured */
	uint8_t cells[KR_LATENCY_COLUMNS]
		     [KR_LATENCY_LEVELS]; /* a bit for each enum kutap_outcome */
};

/* A finding, and the request that stands for it. */
struct kr_latency_mark {
	size_t number;
	int64_t from_ns;
	int64_t to_ns;
	const struct kr_latency_series *series; /* NULL if it is no request's */
	int64_t start_ns;
	int64_t dur_ns;
};

struct kr_latency_figure {
	struct kr_figure figure; /* first, so that the pointers convert */
	struct kr_load load; /* which also gives the window */
	struct kr_latency_series series[KR_LATENCY_SERVICES];
	size_t series_count;
	struct kr_latency_mark marks[KR_LATENCY_MARKS];
	size_t mark_count;
	int first_decade; /* the scale that all series share, as powers of ten of a nanosecond */
	int last_decade;
	bool has_uncertain; /* some request's length is not known */
};

/*
 * latency.c. Adds the chart, with the first `marked` findings marked. The statistics must have a
 * service.
 */
int kr_add_latency_chart(struct kutap_report *report, const struct kr_load *load,
			 struct kutap_stats *stats, struct kutap_explanation *explanation,
			 size_t marked, struct kutap_error *error);

/* draw_latency.c */
void kr_draw_latency(const struct kutap_picture *picture, const struct kr_painter *painter);
int kr_measure_latency(const struct kutap_picture *picture);

#endif
