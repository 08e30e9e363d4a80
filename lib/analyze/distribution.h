/* SPDX-License-Identifier: MIT */
/* Durations, kept one by one while they are few and then in buckets, 16 to a power of two. */
#ifndef KT_DISTRIBUTION_H
#define KT_DISTRIBUTION_H

#include "analyze/common.h"

/* Zero-initialized is empty. Each of 100,000 threads may have two, so counters start at a byte. */
struct kt_distribution {
	uint64_t count;
	int64_t total_ns;
	int64_t max_ns;
	int64_t max_start_ns;
	const struct kutap_thread *max_thread;
	void *data; /* the durations if counter_bytes is 0, else the buckets from first_bucket */
	uint16_t capacity;
	uint16_t first_bucket;
	uint8_t counter_bytes;
};

#define KT_BUCKET_BITS 4

static inline unsigned int kt_bucket_of(int64_t dur_ns)
{
	unsigned int shift = 63 - KT_BUCKET_BITS - __builtin_clzll(dur_ns | 1 << KT_BUCKET_BITS);

	return (shift << KT_BUCKET_BITS) + (dur_ns >> shift);
}

bool kt_distribution_add_slow(struct kt_distribution *distribution, size_t exact_count,
			      int64_t start_ns, int64_t dur_ns, const struct kutap_thread *thread);

/* Percentiles are exact up to exact_count durations. Both return false when memory runs out. */
static inline bool kt_distribution_add(struct kt_distribution *distribution, size_t exact_count,
				       int64_t start_ns, int64_t dur_ns,
				       const struct kutap_thread *thread)
{
	unsigned int index = kt_bucket_of(dur_ns) - distribution->first_bucket;

	if (unlikely(distribution->counter_bytes != sizeof(uint64_t) ||
		     (uint64_t)dur_ns > (uint64_t)distribution->max_ns ||
		     index >= distribution->capacity))
		return kt_distribution_add_slow(distribution, exact_count, start_ns, dur_ns,
						thread);
	distribution->count++;
	kt_add(&distribution->total_ns, dur_ns);
	((uint64_t *)distribution->data)[index]++;
	return true;
}

bool kt_distribution_merge(struct kt_distribution *into, size_t exact_count,
			   const struct kt_distribution *from);

/* By nearest rank. */
int64_t kt_distribution_percentile(struct kt_distribution *distribution, unsigned int percent);
/* Fills in the row's count, times and histogram. */
void kt_distribution_describe(struct kt_distribution *distribution, struct kutap_row *row);
void kt_distribution_free(struct kt_distribution *distribution);

#endif
