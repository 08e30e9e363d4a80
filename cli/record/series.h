/* SPDX-License-Identifier: MIT */
/* Prometheus's series for latency and delay: running sums of summaries, of a bounded number. */
#ifndef CLI_RECORD_SERIES_H
#define CLI_RECORD_SERIES_H

#include <stdio.h>

#include <kutap/monitor.h>

#define MIN_SERIES 200

struct series {
	char *labels; /* as they are printed, without the braces */
	double score; /* its recent seconds of delay, or its requests */
	int64_t seen_ns;
	int64_t hidden_until_ns; /* it reads 0 until then; negative before it is first printed */
	double seconds;
	uint64_t buckets[KUTAP_LATENCY_BUCKETS];
	uint64_t open_count;
};

struct series_list {
	struct series *all; /* by labels */
	size_t count;
	size_t capacity;
};

struct series_set {
	struct series_list services;
	struct series_list delays;
	struct series other_services;
	double other_delays[KUTAP_CAUSE_QUEUED + 1]; /* seconds, by cause */
	double lost_seconds;
};

/* It prints at most that many series, which is at least MIN_SERIES. */
void series_init(struct series_set *set, size_t max_series);
void series_free(struct series_set *set);
void series_add(struct series_set *set, const struct kutap_summary *summary);
/* The time is on any steady clock; INT64_MAX for the last time. */
void series_print(struct series_set *set, FILE *out, int64_t now_ns);

#endif
