// SPDX-License-Identifier: MIT
#include "analyze/diff/noise.h"

#include "base/util.h"

#define MAX_STRETCHES 120
/* Few batches allow for long correlations, and many give a steadier estimate. The worst counts. */
#define FEWEST_BATCHES 5
#define MOST_BATCHES 20
/* Student's t for 99% with 9 degrees of freedom, and what halving the other 1% adds to it. */
#define T_QUANTILE 3.25
#define T_FOR_HALVING 0.5
#define USUAL_CAUSES 4 /* that have enough of a service's time to raise a false alarm */
/* An uneven difference is worth telling of if one mean is this many times the other. */
#define STALL_RATIO 2
#define LARGE_CHANGE 5 /* times the least that counts */

/* One cause's time in some of the stretches. */
struct sample {
	struct {
		double count;
		double ns;
	} points[MAX_STRETCHES];
	size_t point_count;
	double count;
	double mean_ns;
	double variance; /* of the mean, times the count */
};

/* Indexes of stretches. */
struct range {
	size_t first;
	size_t end;
};

static void merge_stretches(struct kt_stretches *stretches)
{
	struct kt_stretch *kept = stretches->all;

	stretches->full_count *= 2;
	for (size_t i = 1; i < stretches->count; i++) {
		const struct kt_stretch *next = &stretches->all[i];

		if (kept->count + next->count > stretches->full_count) {
			*++kept = *next;
			continue;
		}
		kept->last_ns = next->last_ns;
		kept->end_ns = MAX(kept->end_ns, next->end_ns);
		kept->count += next->count;
		for (int cause = 0; cause < KT_CAUSES; cause++)
			kt_add(&kept->cause_ns[cause], next->cause_ns[cause]);
	}
	stretches->count = kept - stretches->all + 1;
}

struct kt_stretch *kt_stretches_add(struct kt_stretches *stretches, int64_t start_ns,
				    int64_t dur_ns)
{
	struct kt_stretch *stretch;
	int64_t end_ns = start_ns;
	size_t at;

	stretches->full_count = stretches->full_count ?: 1;
	while (stretches->count == MAX_STRETCHES)
		merge_stretches(stretches);
	if (!kt_reserve(stretches->all, stretches->capacity, stretches->count + 1))
		return NULL;
	for (at = stretches->count; at && stretches->all[at - 1].first_ns > start_ns; at--)
		;
	stretch = &stretches->all[at ? at - 1 : 0];
	if (!stretches->count ||
	    (stretch->count >= stretches->full_count && (!at || start_ns > stretch->last_ns))) {
		stretch = &stretches->all[at];
		memmove(stretch + 1, stretch, (stretches->count++ - at) * sizeof(*stretch));
		*stretch = (struct kt_stretch){ start_ns, start_ns, start_ns };
	}
	kt_add(&end_ns, dur_ns);
	stretch->first_ns = MIN(stretch->first_ns, start_ns);
	stretch->last_ns = MAX(stretch->last_ns, start_ns);
	stretch->end_ns = MAX(stretch->end_ns, end_ns);
	stretch->count++;
	return stretch;
}

/* By Newton's method, so that libkutap needs no libm. */
double kt_square_root(double value)
{
	double root = value + 1, next;

	if (!(value > 0))
		return 0;
	while ((next = (root + value / root) / 2) < root)
		root = next;
	return root;
}

static double batch_variance(const struct sample *sample, int batches)
{
	double passed = 0, count = 0, excess_ns = 0, squares = 0;
	int made = 0;

	for (size_t i = 0; i < sample->point_count; i++) {
		passed += sample->points[i].count;
		count += sample->points[i].count;
		excess_ns += sample->points[i].ns - sample->mean_ns * sample->points[i].count;
		if (passed * batches < sample->count * (made + 1) && i + 1 < sample->point_count)
			continue;
		squares += excess_ns * excess_ns / count;
		count = excess_ns = 0;
		made++;
	}
	return made > 1 ? squares / (made - 1) : 0;
}

/* Of the stretches within the range, or else of those outside it. */
static void take_sample(struct sample *sample, const struct kt_stretches *stretches, uint32_t cause,
			struct range range, bool within)
{
	double total_ns = 0;

	*sample = (struct sample){ 0 };
	for (size_t i = 0; i < stretches->count; i++) {
		const struct kt_stretch *stretch = &stretches->all[i];
		double ns = 0;

		if ((i >= range.first && i < range.end) != within)
			continue;
		for (uint32_t each = 0; each < KT_CAUSES; each++)
			if (cause == each || cause == KT_ALL_CAUSES)
				ns += (double)stretch->cause_ns[each];
		sample->points[sample->point_count].count = (double)stretch->count;
		sample->points[sample->point_count++].ns = ns;
		sample->count += (double)stretch->count;
		total_ns += ns;
	}
	sample->mean_ns = sample->count > 0 ? total_ns / sample->count : 0;
	for (int batches = FEWEST_BATCHES; batches <= MOST_BATCHES; batches *= 2) {
		double variance = batch_variance(sample, batches);

		sample->variance = MAX(sample->variance, variance);
	}
}

static void take_samples(struct sample samples[2], const struct kt_diff_test *test, uint32_t cause)
{
	for (int side = 0; side < 2; side++)
		take_sample(&samples[side], test->sides[side], cause, (struct range){ 0 }, false);
}

static bool is_enough(double requests, size_t stretches)
{
	return requests >= KT_DIFF_MIN_REQUESTS && stretches >= FEWEST_BATCHES;
}

bool kt_has_enough_requests(const struct kt_stretches *stretches)
{
	uint64_t requests = 0;

	for (size_t i = 0; i < stretches->count; i++)
		requests += stretches->all[i].count;
	return is_enough((double)requests, stretches->count);
}

static double margin_ns(const struct kt_diff_test *test, double variance)
{
	double quantile = T_QUANTILE;

	for (size_t covered = 1; covered < test->comparisons; covered *= 2)
		quantile += T_FOR_HALVING;
	return quantile * kt_square_root(variance);
}

/*
 * A short trace may lack the rare slow requests that a long one has, and then looks both fast and
 * steady. The pooled variance allows for that, and Welch's for a short trace that is the wilder.
 */
static double noise_ns(const struct kt_diff_test *test, const struct sample *a,
		       const struct sample *b)
{
	double welch = a->variance / a->count + b->variance / b->count;
	double pooled = a->variance / b->count + b->variance / a->count;

	return margin_ns(test, MAX(welch, pooled));
}

static int64_t whole_ns(double ns)
{
	return ns < (double)(INT64_MAX / 2) ? (int64_t)(ns + 0.5) : INT64_MAX / 2;
}

int64_t kt_diff_noise_ns(const struct kt_diff_test *test, uint32_t cause)
{
	struct sample samples[2];

	take_samples(samples, test, cause);
	return whole_ns(noise_ns(test, &samples[0], &samples[1]));
}

static double least_change_ns(const struct kt_diff_test *test, const struct sample *from)
{
	return MAX(test->min_change * from->mean_ns, (double)test->min_change_ns);
}

static bool is_slower(const struct kt_diff_test *test, const struct sample *slow,
		      const struct sample *fast, double least_ns)
{
	double growth_ns = slow->mean_ns - fast->mean_ns;

	/* Drift between runs, which the least change allows for, explains little of a large one. */
	return is_enough(slow->count, slow->point_count) &&
	       growth_ns > noise_ns(test, slow, fast) +
				   (growth_ns > LARGE_CHANGE * least_ns ? 0 : least_ns);
}

/* The run of stretches, with at most that many requests, that lifts the mean the most. */
static struct range find_slowest(const struct sample *sample, double most_requests)
{
	struct range best = { 0 };
	double best_ns = 0;

	for (size_t first = 0; first < sample->point_count; first++) {
		double count = 0, excess_ns = 0;

		for (size_t i = first; i < sample->point_count; i++) {
			count += sample->points[i].count;
			excess_ns +=
				sample->points[i].ns - sample->mean_ns * sample->points[i].count;
			if (count > most_requests)
				break;
			if (excess_ns > best_ns) {
				best = (struct range){ first, i + 1 };
				best_ns = excess_ns;
			}
		}
	}
	return best;
}

/* Whether the slower side is far slower, by more than the other side's own noise explains. */
static bool is_far_slower(const struct kt_diff_test *test, const struct sample *slow,
			  const struct sample *fast, double least_ns)
{
	double variance = fast->variance / fast->count + fast->variance / slow->count;

	return slow->mean_ns >= STALL_RATIO * fast->mean_ns &&
	       slow->mean_ns - fast->mean_ns > margin_ns(test, variance) + least_ns;
}

static void set_slow_stretch(struct kutap_diff_service *service,
			     const struct kt_stretches *stretches, struct range range)
{
	service->slow_from_ns = MAX(stretches->all[range.first].first_ns, 0);
	for (size_t i = range.first; i < range.end; i++)
		service->slow_to_ns = MAX(service->slow_to_ns, stretches->all[i].end_ns);
}

/*
 * The noise of one cause, such as a disk that few requests need, can hide a clear change in another.
 * That counts if the whole mean follows it, and no other cause clearly makes up for it.
 */
static bool has_slower_cause(const struct kt_diff_test *whole, bool grew, double delta_ns,
			     double least_ns)
{
	struct kt_diff_test test = *whole;
	struct sample samples[2];
	bool found = false;

	test.comparisons *= USUAL_CAUSES;
	for (uint32_t cause = 0; cause < KT_CAUSES; cause++) {
		const struct sample *slow = &samples[grew], *fast = &samples[!grew];

		take_samples(samples, &test, cause);
		if (is_slower(whole, fast, slow, least_ns / 2))
			return false;
		found |= is_slower(&test, slow, fast, least_ns) &&
			 delta_ns > MAX(least_ns, (slow->mean_ns - fast->mean_ns) / 2);
	}
	return found;
}

/* However wildly the slow ones vary, no single stall moves the median. */
static bool most_are_far_slower(const struct kutap_diff_latency *slow,
				const struct kutap_diff_latency *fast, double least_ns)
{
	return slow->p50_ns / STALL_RATIO > MAX(fast->p50_ns, fast->mean_ns) &&
	       (double)(slow->p50_ns - fast->mean_ns) > least_ns;
}

bool kt_diff_judge(const struct kt_diff_test *test, struct kutap_diff_service *service)
{
	const struct kutap_diff_latency *latencies[] = { service->before, service->after };
	struct sample samples[2], some;
	const struct kt_stretches *stretches;
	const struct sample *slow, *fast;
	struct range range;
	double least_ns;
	bool grew, hides;

	take_samples(samples, test, KT_ALL_CAUSES);
	grew = samples[KUTAP_DIFF_AFTER].mean_ns > samples[KUTAP_DIFF_BEFORE].mean_ns;
	slow = &samples[grew];
	fast = &samples[!grew];
	stretches = test->sides[grew];
	least_ns = least_change_ns(test, &samples[KUTAP_DIFF_BEFORE]);
	service->noise_ns = whole_ns(noise_ns(test, slow, fast));
	service->outcome = grew ? KUTAP_DIFF_SLOWER : KUTAP_DIFF_FASTER;
	if (is_slower(test, slow, fast, least_ns) ||
	    has_slower_cause(test, grew, slow->mean_ns - fast->mean_ns, least_ns))
		return false;

	/* One stall adds more to the noise than to the mean, and so can hide a lasting change. */
	take_sample(&some, stretches, KT_ALL_CAUSES, find_slowest(slow, slow->count / 4), false);
	if (slow->variance > 4 * some.variance && is_slower(test, &some, fast, least_ns))
		return false;
	hides = is_enough(some.count, some.point_count) &&
		is_slower(test, fast, &some, least_change_ns(test, &some)) &&
		slow->variance > 4 * some.variance;

	if (!is_far_slower(test, slow, fast, least_ns)) {
		service->outcome =
			is_slower(test, slow, fast, 0) ? KUTAP_DIFF_SMALL : KUTAP_DIFF_WITHIN_NOISE;
		return hides;
	}
	if (most_are_far_slower(latencies[grew], latencies[!grew], least_ns))
		return false;
	/* A change that began or ended within the trace counts if it lasted for a third of it. */
	range = find_slowest(slow, slow->count);
	take_sample(&some, stretches, KT_ALL_CAUSES, range, true);
	if (range.end)
		set_slow_stretch(service, stretches, range);
	if (some.count < slow->count / 3 || !is_slower(test, &some, fast, least_ns))
		service->outcome = grew ? KUTAP_DIFF_STALLED_AFTER : KUTAP_DIFF_STALLED_BEFORE;
	return hides;
}
