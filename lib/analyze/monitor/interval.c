// SPDX-License-Identifier: MIT
/* Sums the breakdowns of one interval by service, and by victim, cause and culprit. */
#include "analyze/monitor/interval.h"

#include <stdlib.h>

#define EXACT_COUNT 256
#define IDLE_SERVICE_NS (60 * NS_PER_S)
/* Past the first, small sums lose their pids. Past the second, they keep only their cause. */
#define MAX_DELAYS_BY_PID 256
#define MAX_SMALL_DELAYS 1024
#define MAX_DELAYS 2048
#define MAX_PROCESSES_BY_PID 4096
#define MAX_PROCESSES 8192
#define LARGE_DELAY_NS (10 * NS_PER_MS)

/* Following a request costs far more than counting it, so a service gets about this many. */
#define FOLLOWED_PER_S 200
/* A request of this length is always followed. It may have been given before, while open. */
#define MAX_SAMPLE_STEP_NS (50 * NS_PER_MS)

#define MIN_DESCRIBED_NS (100 * NS_PER_US)
#define MAX_SMALL_DESCRIPTIONS 128

int64_t kutap_latency_bound_ns(size_t bucket)
{
	static const int32_t bounds_us[KUTAP_LATENCY_BUCKETS - 1] = {
		100,   250,    500,    1000,   2500,	5000,	 10000,	  25000,
		50000, 100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000,
	};

	return bucket < ARRAY_SIZE(bounds_us) ? bounds_us[bucket] * NS_PER_US : INT64_MAX;
}

static struct kt_service_sum *service_of(struct kt_interval_sums *sums,
					 const struct kutap_breakdown *breakdown)
{
	size_t index = breakdown->service_index;

	return kt_reserve(sums->services, sums->service_capacity, index + 1)
		       ? &sums->services[index]
		       : NULL;
}

static uint64_t followed_budget(const struct kt_interval_sums *sums)
{
	return FOLLOWED_PER_S * MAX(sums->options->interval_ns / NS_PER_S, 1);
}

/* A request shorter than the step is followed with a chance in proportion to its length. */
int kt_interval_wants_shares(const struct kutap_breakdown *breakdown, void *context)
{
	struct kt_service_sum *service = service_of(context, breakdown);

	if (!service || breakdown->dur_ns >= service->sample_step_ns)
		return true;
	service->unsampled_ns += MAX(breakdown->dur_ns, 0);
	if (service->unsampled_ns < service->sample_step_ns)
		return false;
	service->unsampled_ns %= service->sample_step_ns;
	return true;
}

/* The load may have risen since the step was chosen. */
static void note_followed(const struct kt_interval_sums *sums, struct kt_service_sum *service)
{
	int64_t mean_ns = service->now.times.total_ns / MAX((int64_t)service->now.times.count, 1);

	if (++service->now.followed % (2 * followed_budget(sums)) == 0)
		service->sample_step_ns =
			4 * MIN(MAX(service->sample_step_ns, mean_ns), MAX_SAMPLE_STEP_NS / 4);
}

static struct kt_process_key key_of(const struct kutap_thread *thread)
{
	if (!thread || !thread->tid)
		return (struct kt_process_key){ 0 };
	return (struct kt_process_key){ thread->process_name, thread->cgroup_id, thread->pid };
}

/* Leaves out what is new with every connection or process, such as a socket or a futex. */
static const char *resource_of(const struct kutap_share *share)
{
	const struct kutap_resource *resource = share->resource;

	if (share->cause == KUTAP_CAUSE_IRQ || share->cause == KUTAP_CAUSE_SOFTIRQ)
		return share->name;
	if (resource && resource->kind == KUTAP_RESOURCE_FILE)
		return *resource->device ? resource->device : resource->name;
	if (resource &&
	    (resource->kind == KUTAP_RESOURCE_DEVICE || resource->kind == KUTAP_RESOURCE_CGROUP ||
	     resource->kind == KUTAP_RESOURCE_KERNEL_LOCK))
		return resource->name;
	if (share->culprit)
		return "";
	if (share->cause != KUTAP_CAUSE_CPU_WAIT)
		return share->service;
	/* An interrupt held the CPU, or it was only slow to wake. */
	return strcmp(share->name, "idle") ? share->name : "";
}

static bool is_same_delay(const void *item, const void *key)
{
	return !memcmp(item, key, sizeof(struct kt_delay_key));
}

static bool is_same_process(const void *item, const void *key)
{
	return !memcmp(item, key, sizeof(struct kt_process_key));
}

/* A sum begins with its key. NULL if it would be one too many, or if *failed is set. */
static void *find_or_add(struct kt_table *table, kt_table_match_fn *matches, const void *key,
			 size_t key_bytes, size_t sum_bytes, size_t max_count, bool *failed)
{
	uint64_t hash = kt_hash(key, key_bytes, 0);
	void *sum = kt_table_find(table, hash, matches, key);

	if (sum || table->count >= max_count)
		return sum;
	sum = kt_table_add_new(table, hash, sum_bytes);
	*failed |= !sum;
	return sum ? memcpy(sum, key, key_bytes) : NULL;
}

/* NULL when memory runs out. */
static struct kt_delay_sum *find_delay(struct kt_interval_sums *sums, struct kt_delay_key key,
				       bool is_large)
{
	const size_t limits[] = { is_large ? MAX_DELAYS : MAX_DELAYS_BY_PID, MAX_SMALL_DELAYS,
				  SIZE_MAX };
	struct kt_delay_sum *sum = NULL;
	bool failed = false;

	for (size_t i = 0; i < ARRAY_SIZE(limits) && !sum && !failed; i++) {
		if (i == 1)
			key.victim.pid = key.culprit.pid = 0;
		else if (i == 2)
			key = (struct kt_delay_key){ .service = KT_NO_SERVICE,
						     .cause = key.cause,
						     .is_provisional = key.is_provisional,
						     .is_doubtful = key.is_doubtful };
		sum = find_or_add(&sums->delays, is_same_delay, &key, sizeof(key), sizeof(*sum),
				  limits[i], &failed);
	}
	return sum;
}

/* Only a far worse case is worth new words. */
static bool is_worse(const struct kt_worst_case *worst, int64_t weight_ns)
{
	return weight_ns > worst->weight_ns + worst->weight_ns / 8;
}

static void describe(struct kt_interval_sums *sums, struct kt_worst_case *worst,
		     const struct kutap_breakdown *breakdown, int64_t weight_ns)
{
	const struct kutap_monitor_options *options = sums->options;

	worst->weight_ns = weight_ns;
	if (!options->describe ||
	    (weight_ns < LARGE_DELAY_NS && sums->descriptions++ >= MAX_SMALL_DESCRIPTIONS))
		return;
	free(worst->description);
	worst->description = options->describe(breakdown, sums->trace, options->context);
}

static int add_verdict(struct kt_delay_sum *sum, const struct kutap_breakdown *breakdown)
{
	const struct kutap_stall *stall = kutap_breakdown_stall(breakdown);

	free(sum->verdict);
	sum->verdict = stall ? strdup(stall->verdict) : NULL;
	sum->flags |= KUTAP_DELAY_STALL;
	return sum->verdict ? 0 : -ENOMEM;
}

static bool is_delay(const struct kutap_breakdown *breakdown, const struct kutap_share *share)
{
	const uint32_t unsure =
		KUTAP_REQUEST_LOST | KUTAP_REQUEST_OVERLAPPED | KUTAP_REQUEST_STREAM;
	const uint64_t may_be_chosen =
		KUTAP_BIT(KUTAP_CAUSE_UNKNOWN) | KUTAP_BIT(KUTAP_CAUSE_LOCK) |
		KUTAP_BIT(KUTAP_CAUSE_NETWORK) | KUTAP_BIT(KUTAP_CAUSE_PIPE) |
		KUTAP_BIT(KUTAP_CAUSE_TIMER) | KUTAP_BIT(KUTAP_CAUSE_QUEUED);

	/* A stream's "request" spans the sleeps between its messages. */
	if (breakdown->request && breakdown->request->flags & unsure &&
	    KUTAP_BIT(share->cause) & may_be_chosen)
		return false;
	return (share->flags & (KUTAP_SHARE_DELAY | KUTAP_SHARE_PARKED)) == KUTAP_SHARE_DELAY &&
	       share->cause != KUTAP_CAUSE_LOST;
}

/* A sampled request stands for `scale` times its own time. */
static int add_share(struct kt_interval_sums *sums, const struct kutap_breakdown *breakdown,
		     const struct kutap_share *share, struct kt_service_sum *service, double scale)
{
	bool is_stall = breakdown->flags & (KUTAP_BREAKDOWN_STALLED | KUTAP_BREAKDOWN_DOUBTFUL) &&
			share == breakdown->root_cause;
	int64_t delay_ns = scale > 1 ? (int64_t)((double)share->dur_ns * scale) : share->dur_ns;
	const char *resource = resource_of(share);
	struct kt_delay_key key = {
		.victim = service ? service->process : key_of(breakdown->thread),
		.culprit = key_of(share->culprit),
		.service = service ? breakdown->service_index : KT_NO_SERVICE,
		.cause = share->cause,
		.is_provisional = breakdown->flags & KUTAP_BREAKDOWN_PROVISIONAL,
		.is_doubtful = breakdown->flags & KUTAP_BREAKDOWN_DOUBTFUL,
	};
	struct kt_delay_sum *sum;
	int64_t weight_ns;

	if (!is_stall && (key.is_provisional || !is_delay(breakdown, share)))
		return 0;
	/* A timeout within a wait says nothing of what it is for. */
	if (key.is_provisional && key.cause == KUTAP_CAUSE_TIMER)
		key.cause = KUTAP_CAUSE_UNKNOWN;
	if (key.is_provisional)
		delay_ns = MIN(breakdown->dur_ns, sums->options->interval_ns);
	if (*resource &&
	    kt_strings_add_raw(&sums->strings, resource, strlen(resource), &key.resource, NULL))
		return -ENOMEM;
	if (service)
		key.victim.pid = 0;
	sum = find_delay(sums, key, is_stall || delay_ns >= LARGE_DELAY_NS);
	if (!sum)
		return -ENOMEM;
	kt_add(&sum->delay_ns, delay_ns);
	sum->flags |= scale > 1 ? KUTAP_DELAY_SAMPLED : 0;
	sum->flags |= key.is_provisional ? KUTAP_DELAY_PROVISIONAL : 0;
	weight_ns = is_stall ? breakdown->dur_ns : share->dur_ns;
	/* The culprit's own request is the longest, but a victim's shows more of the story. */
	if (!(share->flags & KUTAP_SHARE_DELAY))
		weight_ns /= 4;
	if (is_stall && (!sum->verdict || is_worse(&sum->worst, weight_ns)) &&
	    add_verdict(sum, breakdown))
		return -ENOMEM;
	if (weight_ns >= MIN_DESCRIBED_NS && is_worse(&sum->worst, weight_ns))
		describe(sums, &sum->worst, breakdown, weight_ns);
	return 0;
}

static int add_shares(struct kt_interval_sums *sums, const struct kutap_breakdown *breakdown,
		      struct kt_service_sum *service, double scale)
{
	int err = 0;

	for (size_t i = 0; i < breakdown->share_count && !err; i++)
		err = add_share(sums, breakdown, breakdown->shares[i], service, scale);
	return err;
}

static int add_thread(struct kt_interval_sums *sums, const struct kutap_breakdown *breakdown)
{
	struct kt_process_key key = key_of(breakdown->thread);
	struct kt_process_sum *sum;
	bool failed = false;

	if (!key.name)
		return 0;
	sum = find_or_add(&sums->processes, is_same_process, &key, sizeof(key), sizeof(*sum),
			  MAX_PROCESSES_BY_PID, &failed);
	key.pid = 0;
	sum = sum
		      ?: find_or_add(&sums->processes, is_same_process, &key, sizeof(key),
				     sizeof(*sum), MAX_PROCESSES, &failed);
	if (failed)
		return -ENOMEM;
	if (sum)
		kt_add(&sum->cpu_ns, breakdown->cpu_ns);
	if (breakdown->flags & KUTAP_BREAKDOWN_SERVES || breakdown->thread->pid == sums->own_pid)
		return 0;
	return add_shares(sums, breakdown, NULL, 1);
}

static int count_request(struct kt_interval_sums *sums, struct kt_service_interval *now,
			 const struct kutap_breakdown *breakdown)
{
	size_t bucket = 0;

	if (breakdown->kind == KUTAP_BREAKDOWN_OPEN_REQUEST) {
		now->counts.open_count++;
		now->counts.oldest_open_ns = MAX(now->counts.oldest_open_ns, breakdown->dur_ns);
		if (!(breakdown->flags & KUTAP_BREAKDOWN_PARKED))
			sums->oldest_wait_ns = MAX(sums->oldest_wait_ns, breakdown->dur_ns);
		return 0;
	}
	sums->new_connections += !!(breakdown->flags & KUTAP_BREAKDOWN_FIRST);
	if (!(breakdown->flags & KUTAP_BREAKDOWN_COUNTED)) {
		now->counts.unsure++;
		return 0;
	}
	while (breakdown->dur_ns > kutap_latency_bound_ns(bucket))
		bucket++;
	now->counts.buckets[bucket]++;
	return kt_distribution_add(&now->times, EXACT_COUNT, breakdown->start_ns, breakdown->dur_ns,
				   NULL)
		       ? 0
		       : -ENOMEM;
}

static int add_request(struct kt_interval_sums *sums, const struct kutap_breakdown *breakdown)
{
	struct kt_service_sum *service = service_of(sums, breakdown);
	bool is_parked = breakdown->flags & KUTAP_BREAKDOWN_PARKED;
	int64_t weight_ns = is_parked ? 1 : breakdown->dur_ns;
	double scale;

	if (!service || count_request(sums, &service->now, breakdown))
		return -ENOMEM;
	service->active_until_ns = MAX(service->active_until_ns,
				       breakdown->start_ns + breakdown->dur_ns + IDLE_SERVICE_NS);
	if (breakdown->thread->tid)
		service->process = key_of(breakdown->thread);
	if (!breakdown->share_count)
		return 0;
	scale = (double)service->sample_step_ns / (double)MAX(breakdown->dur_ns, 1);
	note_followed(sums, service);
	if (is_worse(&service->now.worst, weight_ns))
		describe(sums, &service->now.worst, breakdown, weight_ns);
	if (breakdown->flags & KUTAP_BREAKDOWN_USUALLY_FAST)
		service->now.usually_fast++;
	else if (is_parked || breakdown->flags & KUTAP_BREAKDOWN_DOUBTFUL)
		return 0;
	return add_shares(sums, breakdown, service, scale);
}

int kt_interval_add(const struct kutap_breakdown *breakdown, void *sums)
{
	return breakdown->request ? add_request(sums, breakdown) : add_thread(sums, breakdown);
}

static void free_delay(void *item)
{
	struct kt_delay_sum *sum = item;

	free(sum->worst.description);
	free(sum->verdict);
	free(sum);
}

void kt_interval_reset(struct kt_interval_sums *sums)
{
	uint64_t budget = followed_budget(sums);

	for (size_t i = 0; i < sums->service_capacity; i++) {
		struct kt_service_sum *service = &sums->services[i];
		struct kt_service_interval *now = &service->now;

		service->sample_step_ns =
			now->times.count + now->counts.unsure > budget
				? MIN(now->times.total_ns / (int64_t)budget, MAX_SAMPLE_STEP_NS)
				: 0;
		service->unsampled_ns = 0;
		service->was_corroborated = kt_is_corroborated(now);
		kt_distribution_free(&now->times);
		free(now->worst.description);
		*now = (struct kt_service_interval){ 0 };
	}
	kt_table_free(&sums->delays, free_delay);
	kt_table_free(&sums->processes, free);
	kt_strings_free(&sums->strings);
	sums->delays = sums->processes = (struct kt_table){ 0 };
	sums->strings = (struct kt_strings){ 0 };
	sums->descriptions = 0;
	sums->oldest_wait_ns = 0;
}

void kt_interval_free(struct kt_interval_sums *sums)
{
	kt_interval_reset(sums);
	free(sums->services);
}
