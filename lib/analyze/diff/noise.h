/* SPDX-License-Identifier: MIT */
/*
 * Whether two means differ by more than chance. Requests that are close in time are alike, so their
 * number overstates what they show. The noise is therefore taken from how the mean varies between
 * batches of consecutive requests: the method of batch means.
 */
#ifndef KT_DIFF_NOISE_H
#define KT_DIFF_NOISE_H

#include <kutap/diff.h>

#include "analyze/common.h"

#define KT_DIFF_MIN_REQUESTS 20
#define KT_ALL_CAUSES KT_CAUSES

/* The requests that began in a stretch of time. */
struct kt_stretch {
	int64_t first_ns;
	int64_t last_ns; /* the last start */
	int64_t end_ns;
	uint64_t count;
	int64_t cause_ns[KT_CAUSES];
};

/* A bounded number, in order of time, with about equally many requests. Zero is empty. */
struct kt_stretches {
	struct kt_stretch *all;
	size_t count;
	size_t capacity;
	uint64_t full_count; /* of one that takes no later request */
};

/* Counts a request, in any order, and returns where to add its causes. NULL without memory. */
struct kt_stretch *kt_stretches_add(struct kt_stretches *stretches, int64_t start_ns,
				    int64_t dur_ns);

struct kt_diff_test {
	const struct kt_stretches *sides[2];
	size_t comparisons; /* that are made in all, each of which is a chance of a false alarm */
	double min_change;
	int64_t min_change_ns;
};

bool kt_has_enough_requests(const struct kt_stretches *stretches);
/* These two need enough requests on both sides. The cause may be KT_ALL_CAUSES. */
int64_t kt_diff_noise_ns(const struct kt_diff_test *test, uint32_t cause);
/*
 * Given its latencies, sets the service's outcome, noise and slow stretch. Returns whether a stall in the slower trace
 * hides that the other is the slower one otherwise.
 */
bool kt_diff_judge(const struct kt_diff_test *test, struct kutap_diff_service *service);

double kt_square_root(double value);

#endif
