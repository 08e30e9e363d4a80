// SPDX-License-Identifier: MIT
#include "analyze/distribution.h"

#include <stdlib.h>

#define STEPS (1U << KT_BUCKET_BITS)

static int64_t middle_of(unsigned int bucket)
{
	unsigned int shift = bucket < STEPS ? 0 : (bucket >> KT_BUCKET_BITS) - 1;

	return ((int64_t)(bucket - (shift << KT_BUCKET_BITS)) << shift) + (INT64_C(1) << shift) / 2;
}

static inline uint64_t counter(const struct kt_distribution *distribution, size_t index)
{
	if (distribution->counter_bytes == 1)
		return ((const uint8_t *)distribution->data)[index];
	return ((const uint64_t *)distribution->data)[index];
}

static inline void set_counter(struct kt_distribution *distribution, size_t index, uint64_t count)
{
	if (distribution->counter_bytes == 1)
		((uint8_t *)distribution->data)[index] = count;
	else
		((uint64_t *)distribution->data)[index] = count;
}

/* Extends the range to include `bucket`, with counters wide enough for `count`. */
static bool widen(struct kt_distribution *distribution, unsigned int bucket, uint64_t count)
{
	struct kt_distribution old = *distribution;
	unsigned int first = bucket & ~(STEPS - 1), end = first + STEPS;
	size_t bytes = count > UINT8_MAX ? sizeof(uint64_t) : old.counter_bytes;
	void *data;

	if (old.capacity) {
		first = MIN(first, old.first_bucket);
		end = MAX(end, (unsigned int)old.first_bucket + old.capacity);
	}
	data = calloc(end - first, bytes);
	if (!data)
		return false;
	distribution->data = data;
	distribution->first_bucket = first;
	distribution->capacity = end - first;
	distribution->counter_bytes = bytes;
	for (size_t i = 0; i < old.capacity; i++)
		set_counter(distribution, old.first_bucket - first + i, counter(&old, i));
	free(old.data);
	return true;
}

static inline bool add_to_bucket(struct kt_distribution *distribution, unsigned int bucket,
				 uint64_t count)
{
	bool reached = bucket - distribution->first_bucket < distribution->capacity;

	if (likely(reached))
		count += counter(distribution, bucket - distribution->first_bucket);
	if (unlikely(!reached || (distribution->counter_bytes == 1 && count > UINT8_MAX)) &&
	    !widen(distribution, bucket, count))
		return false;
	set_counter(distribution, bucket - distribution->first_bucket, count);
	return true;
}

static bool convert_to_buckets(struct kt_distribution *distribution)
{
	int64_t *durations = distribution->data;
	bool done = true;

	distribution->data = NULL;
	distribution->capacity = 0;
	distribution->counter_bytes = 1;
	for (size_t i = 0; i < distribution->count && done; i++)
		done = add_to_bucket(distribution, kt_bucket_of(durations[i]), 1);
	free(durations);
	return done;
}

static inline bool store(struct kt_distribution *distribution, size_t exact_count, int64_t dur_ns)
{
	if (unlikely(!distribution->counter_bytes) && distribution->count < exact_count) {
		size_t capacity = distribution->capacity;
		int64_t *durations = distribution->data;

		if (!kt_reserve(durations, capacity, distribution->count + 1))
			return false;
		distribution->data = durations;
		distribution->capacity = capacity;
		durations[distribution->count++] = dur_ns;
		return true;
	}
	if (unlikely(!distribution->counter_bytes) && !convert_to_buckets(distribution))
		return false;
	distribution->count++;
	return add_to_bucket(distribution, kt_bucket_of(dur_ns), 1);
}

bool kt_distribution_add_slow(struct kt_distribution *distribution, size_t exact_count,
			      int64_t start_ns, int64_t dur_ns, const struct kutap_thread *thread)
{
	dur_ns = MAX(dur_ns, 0);
	kt_add(&distribution->total_ns, dur_ns);
	if (dur_ns > distribution->max_ns || !distribution->count) {
		distribution->max_ns = dur_ns;
		distribution->max_start_ns = start_ns;
		distribution->max_thread = thread;
	}
	return store(distribution, exact_count, dur_ns);
}

bool kt_distribution_merge(struct kt_distribution *into, size_t exact_count,
			   const struct kt_distribution *from)
{
	bool done = true;

	kt_add(&into->total_ns, from->total_ns);
	if (from->max_ns > into->max_ns || !into->count) {
		into->max_ns = from->max_ns;
		into->max_start_ns = from->max_start_ns;
		into->max_thread = from->max_thread;
	}
	if (!from->counter_bytes) {
		for (size_t i = 0; i < from->count && done; i++)
			done = store(into, exact_count, ((const int64_t *)from->data)[i]);
		return done;
	}
	done = into->counter_bytes || convert_to_buckets(into);
	for (size_t i = 0; i < from->capacity && done; i++)
		done = add_to_bucket(into, from->first_bucket + i, counter(from, i));
	into->count += from->count;
	return done;
}

static int ascending(const void *a, const void *b)
{
	return KT_ASCENDING(*(const int64_t *)a, *(const int64_t *)b);
}

int64_t kt_distribution_percentile(struct kt_distribution *distribution, unsigned int percent)
{
	uint64_t rank = (distribution->count * percent + 99) / 100, seen = 0;

	if (rank >= distribution->count)
		return distribution->max_ns;
	if (!distribution->counter_bytes) {
		qsort(distribution->data, distribution->count, sizeof(int64_t), ascending);
		return ((const int64_t *)distribution->data)[rank - 1];
	}
	for (size_t i = 0; i < distribution->capacity; i++) {
		seen += counter(distribution, i);
		if (seen >= rank)
			return MIN(middle_of(distribution->first_bucket + i), distribution->max_ns);
	}
	return distribution->max_ns;
}

static unsigned int power_of(int64_t dur_ns)
{
	return 63 - __builtin_clzll(dur_ns | 1);
}

void kt_distribution_describe(struct kt_distribution *distribution, struct kutap_row *row)
{
	row->count = distribution->count;
	row->total_ns = distribution->total_ns;
	row->p50_ns = kt_distribution_percentile(distribution, 50);
	row->p99_ns = kt_distribution_percentile(distribution, 99);
	row->max_ns = distribution->max_ns;
	row->max_start_ns = distribution->max_start_ns;
	row->max_thread = distribution->max_thread;
	if (distribution->counter_bytes)
		for (size_t i = 0; i < distribution->capacity; i++)
			row->histogram[power_of(middle_of(distribution->first_bucket + i))] +=
				counter(distribution, i);
	else
		for (size_t i = 0; i < distribution->count; i++)
			row->histogram[power_of(((const int64_t *)distribution->data)[i])]++;
}

void kt_distribution_free(struct kt_distribution *distribution)
{
	free(distribution->data);
}
