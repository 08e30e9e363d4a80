// SPDX-License-Identifier: MIT
/* Keeps the slowest requests of the scan, and chooses those to follow. */
#include <stdlib.h>

#include "analyze/explain/explanation.h"

#define MAX_KEPT 16384
#define MAX_TARGETS 512
/* So that one service's requests cannot crowd out the others', each first gets this many. */
#define FIRST_TARGETS_PER_SERVICE 8
#define WORST_TARGETS 16
#define EXACT_COUNT 256
#define MAX_SAMPLES 32
#define MIN_USUAL_COUNT 3
#define USUAL_FACTOR 3
#define USUAL_EVERY 1024
/* A request is slow at 10 times the usual and 10 times the least delay, or at 100 times the usual. */
#define OUTLIER_FACTOR 10
#define USUALLY_FAST_COUNT 3
#define FIRING_SLACK_NS (20 * NS_PER_MS)

bool kt_repeats_itself(const struct kt_request *request)
{
	return request->earlier_count && request->earlier_min_ns >= request->public.dur_ns / 2;
}

/* Long polls and streams are long by nature, but nothing leaves a request unread by choice. */
static int64_t score_of(const struct kt_request *request)
{
	const struct kutap_request *public = &request->public;

	if (kt_repeats_itself(request) || public->flags & KT_DOUBTFUL_LENGTH)
		return MAX(public->queued_ns, public->dur_ns / 64);
	return public->dur_ns;
}

static int by_score(const void *left, const void *right)
{
	const struct kt_slow_request *a = left, *b = right;

	return KT_DESCENDING(a->is_chosen, b->is_chosen)
		       ?: KT_DESCENDING(score_of(&a->request), score_of(&b->request))
		       ?: KT_ASCENDING(a->request.public.id, b->request.public.id);
}

bool kt_slow_request_init(struct kutap_explanation *explanation, struct kt_slow_request *slow,
			  const struct kt_request *request)
{
	const struct kt_connection *connection =
		kt_connections_get(&explanation->connections, &request->endpoint);

	if (!connection)
		return false;
	*slow = (struct kt_slow_request){ *request, connection };
	slow->request.endpoint.socket = &connection->socket;
	slow->request.endpoint.path = connection->path;
	return true;
}

static int64_t distance_ns(const struct kutap_firing *firing, const struct kt_request *request)
{
	return llabs(request->public.start_ns - MAX(firing->start_ns, 0));
}

static bool is_asked_for(const struct kutap_explanation *explanation,
			 const struct kt_request *request)
{
	const struct kutap_firing *firing = explanation->trace->info.firing;
	const struct kt_slow_request *chosen = &explanation->requests.chosen;

	if (explanation->request_id)
		return request->public.id == explanation->request_id;
	return firing && firing->kind == KUTAP_TRIGGER_REQUEST &&
	       request->public.side == KUTAP_SIDE_SERVER &&
	       request->endpoint.service->port == firing->port &&
	       request->public.start_ns + request->public.dur_ns >=
		       firing->start_ns + firing->dur_ns - firing->dur_ns / 4 &&
	       distance_ns(firing, request) < (chosen->is_chosen
						       ? distance_ns(firing, &chosen->request)
						       : FIRING_SLACK_NS);
}

static bool add_sample(struct kt_service_times *times, const struct kt_request *request)
{
	uint64_t count = times->durations.count, slot = times->sample_count;

	if (slot == MAX_SAMPLES)
		slot = kt_mix(kt_mix(0, count), 0) % count;
	if (slot >= MAX_SAMPLES)
		return true;
	if (!kt_reserve(times->samples, times->sample_capacity, slot + 1))
		return false;
	times->samples[slot] = (struct kt_kept_request){ *request, *request->endpoint.socket };
	times->sample_count = MAX(times->sample_count, slot + 1);
	return true;
}

static bool count_request(struct kt_slow_requests *requests, const struct kt_request *request)
{
	const struct kutap_request *public = &request->public;
	uint32_t index = request->endpoint.service->index;
	struct kt_service_times *times;

	if (!kt_reserve(requests->services, requests->service_capacity, index + 1))
		return false;
	if (public->side != KUTAP_SIDE_SERVER)
		return true;
	times = &requests->services[index];
	requests->total++;
	times->count++;
	times->flags |= public->flags;
	if (public->thread) {
		times->has_many_processes |=
			times->reader_pid && times->reader_pid != public->thread->pid;
		times->reader_pid = public->thread->pid;
	}
	if (public->flags & (KT_DOUBTFUL_LENGTH | KUTAP_REQUEST_UNFINISHED) ||
	    request->read_ns == KT_UNSEEN)
		return true;
	return kt_distribution_add(&times->durations, EXACT_COUNT, public->start_ns, public->dur_ns,
				   NULL) &&
	       add_sample(times, request);
}

int kt_slow_requests_add(struct kutap_explanation *explanation, const struct kt_request *request)
{
	struct kt_slow_requests *requests = &explanation->requests;

	if (!request->endpoint.service || !kt_request_is_selected(request, &explanation->selection))
		return 0;
	if (!count_request(requests, request))
		return -ENOMEM;
	if (is_asked_for(explanation, request) &&
	    kt_slow_request_init(explanation, &requests->chosen, request))
		requests->chosen.is_chosen = true;
	if (request->public.side == KUTAP_SIDE_SERVER &&
	    request->public.dur_ns >= explanation->min_delay_ns &&
	    score_of(request) >= requests->floor_ns) {
		if (!kt_reserve(requests->items, requests->capacity, requests->count + 1))
			return -ENOMEM;
		requests->count += kt_slow_request_init(explanation,
							&requests->items[requests->count], request);
	}
	if (requests->count == 2 * MAX_KEPT) {
		kt_sort(requests->items, requests->count, by_score);
		requests->count = MAX_KEPT;
		requests->floor_ns = score_of(&requests->items[MAX_KEPT - 1].request) + 1;
	}
	return explanation->connections.out_of_memory ? -ENOMEM : 0;
}

const struct kt_service_times *kt_service_times(const struct kutap_explanation *explanation,
						const struct kt_slow_request *slow)
{
	return &explanation->requests.services[slow->connection->service->index];
}

bool kt_is_outlier(const struct kutap_explanation *explanation, const struct kt_slow_request *slow,
		   int64_t dur_ns)
{
	int64_t usual_ns = kt_service_times(explanation, slow)->usual_ns;
	int64_t excess_ns = dur_ns - usual_ns;

	if (excess_ns < explanation->min_delay_ns || dur_ns / OUTLIER_FACTOR < usual_ns)
		return false;
	return excess_ns / OUTLIER_FACTOR >= explanation->min_delay_ns ||
	       explanation->has_min_delay ||
	       (usual_ns && dur_ns / OUTLIER_FACTOR / OUTLIER_FACTOR >= usual_ns);
}

bool kt_was_usually_fast(const struct kt_slow_request *slow)
{
	return slow->request.earlier_count >= USUALLY_FAST_COUNT &&
	       slow->request.earlier_min_ns < slow->request.public.dur_ns / OUTLIER_FACTOR;
}

static int64_t end_of(const struct kt_slow_request *slow)
{
	return slow->request.public.start_ns + slow->request.public.dur_ns;
}

/* A stall may delay most of a short trace's requests, so those beside the slowest do not count. */
static void find_usual(struct kt_slow_requests *requests, uint32_t index)
{
	struct kt_service_times *times = &requests->services[index];
	int64_t from_ns = times->durations.max_start_ns, to_ns = from_ns + times->durations.max_ns;
	uint64_t count = times->durations.count;

	for (size_t i = 0; count && i < requests->count; i++) {
		const struct kt_slow_request *slow = &requests->items[i];

		count -= slow->connection->service->index == index &&
			 !(slow->request.public.flags &
			   (KT_DOUBTFUL_LENGTH | KUTAP_REQUEST_UNFINISHED)) &&
			 slow->request.public.start_ns < to_ns && end_of(slow) > from_ns;
	}
	if (count >= MIN_USUAL_COUNT)
		times->usual_ns =
			MAX(kt_distribution_percentile(&times->durations,
						       MAX(50 * count / times->durations.count, 1)),
			    1);
}

bool kt_slow_requests_count_running(struct kt_slow_requests *requests,
				    const struct kt_request *request)
{
	uint32_t index = request->endpoint.service->index;
	uint64_t count;

	if (!count_request(requests, request))
		return false;
	count = requests->services[index].count;
	if (!(count & (count - 1)) || !(count % USUAL_EVERY))
		find_usual(requests, index);
	return true;
}

void kt_slow_requests_find_usual(struct kt_slow_requests *requests)
{
	for (uint32_t i = 0; i < requests->service_capacity; i++)
		find_usual(requests, i);
}

struct kt_slow_request *kt_usual_request(struct kutap_explanation *explanation,
					 const struct kt_slow_request *slow)
{
	struct kt_service_times *times =
		&explanation->requests.services[slow->connection->service->index];
	struct kt_kept_request *best = times->samples;

	if (!times->usual_ns || !times->sample_count)
		return NULL;
	for (size_t i = 1; i < times->sample_count; i++)
		if (llabs(times->samples[i].request.public.dur_ns - times->usual_ns) <
		    llabs(best->request.public.dur_ns - times->usual_ns))
			best = &times->samples[i];
	/* Where a stall delayed most requests, all samples may be of those. */
	if (best->request.public.dur_ns / USUAL_FACTOR > times->usual_ns)
		return NULL;
	times->usual_request = times->usual_request ?: malloc(sizeof(*times->usual_request));
	explanation->connections.out_of_memory |= !times->usual_request;
	return times->usual_request && kt_slow_request_init(explanation, times->usual_request,
							    kt_kept_request_get(best))
		       ? times->usual_request
		       : NULL;
}

static int by_connection(const void *left, const void *right)
{
	const struct kt_slow_request *a = left, *b = right;

	return KT_ASCENDING((uintptr_t)a->connection, (uintptr_t)b->connection);
}

/* A client that polls asks again as soon as it is answered. */
static void find_habitual(struct kutap_explanation *explanation)
{
	struct kt_slow_requests *requests = &explanation->requests;

	kt_sort(requests->items, requests->count, by_connection);
	for (size_t first = 0, end; first < requests->count; first = end) {
		int64_t sum_ns = 0, max_ns = 0;

		for (end = first;
		     end < requests->count &&
		     requests->items[end].connection == requests->items[first].connection;
		     end++) {
			kt_add(&sum_ns, requests->items[end].request.public.dur_ns);
			max_ns = MAX(max_ns, requests->items[end].request.public.dur_ns);
		}
		for (size_t i = first; i < end; i++)
			requests->items[i].is_habitual =
				kt_repeats_itself(&requests->items[i].request) ||
				(sum_ns - max_ns > max_ns / 2 &&
				 sum_ns / 2 > (explanation->selection.to_ns -
					       explanation->selection.from_ns) /
						      3);
	}
}

static bool join_chosen(struct kt_slow_requests *requests)
{
	if (!requests->chosen.is_chosen)
		return true;
	for (size_t i = 0; i < requests->count; i++)
		if (requests->items[i].request.public.id == requests->chosen.request.public.id)
			return requests->items[i].is_chosen = true;
	if (!kt_reserve(requests->items, requests->capacity, requests->count + 1))
		return false;
	requests->items[requests->count++] = requests->chosen;
	return true;
}

struct choice {
	struct kutap_explanation *explanation;
	size_t count;
	int64_t free_ns; /* of the trace's time, that may still be read again */
	uint32_t *per_service;
	bool *is_target;
};

/* How much more of a large trace the range makes the next pass read. */
static int64_t cost_ns(const struct kutap_explanation *explanation, int64_t from_ns, int64_t to_ns)
{
	int64_t cost_ns = to_ns - from_ns + 2 * kt_stall_margin_ns(explanation->trace);

	for (size_t i = 0; i < explanation->target_count; i++) {
		const struct kt_target *other = explanation->targets[i];

		cost_ns = MIN(cost_ns,
			      MAX(other->from_ns - from_ns, 0) + MAX(to_ns - other->to_ns, 0));
	}
	return cost_ns;
}

static bool add_target(struct choice *choice, size_t index)
{
	struct kutap_explanation *explanation = choice->explanation;
	struct kt_slow_request *slow = &explanation->requests.items[index];
	const struct kt_target range = kt_request_target(explanation, slow);
	int64_t from_ns = range.from_ns, to_ns = range.to_ns;
	struct kt_target *target;

	if (!kt_trace_is_small(explanation->trace)) {
		int64_t needed_ns = cost_ns(explanation, from_ns, to_ns);

		if (choice->count && needed_ns > MAX(choice->free_ns, (to_ns - from_ns) / 64))
			return true;
		/* The worst is followed whatever its length, and leaves some for the next. */
		choice->free_ns -= choice->count ? needed_ns : MIN(needed_ns, choice->free_ns / 2);
	}
	target = kt_explanation_add_request(explanation, slow);
	if (!target)
		return false;
	target->is_among_worst = choice->count++ < WORST_TARGETS;
	choice->per_service[slow->connection->service->index]++;
	choice->is_target[index] = true;
	return true;
}

static bool add_targets(struct choice *choice, bool only_outliers, uint32_t per_service)
{
	struct kutap_explanation *explanation = choice->explanation;
	const struct kt_slow_requests *requests = &explanation->requests;

	for (size_t i = 0; i < requests->count && choice->count < MAX_TARGETS; i++) {
		const struct kt_slow_request *slow = &requests->items[i];
		int64_t dur_ns = slow->request.public.dur_ns;
		bool is_wanted =
			kt_is_outlier(explanation, slow, dur_ns) ||
			(!only_outliers && dur_ns / KT_HELD_UP_FACTOR >= explanation->min_delay_ns);

		if (choice->is_target[i] ||
		    (!slow->is_chosen &&
		     (explanation->request_id || !is_wanted ||
		      choice->per_service[slow->connection->service->index] >= per_service)))
			continue;
		if (!add_target(choice, i))
			return false;
	}
	return true;
}

bool kt_slow_requests_choose(struct kutap_explanation *explanation)
{
	struct kt_slow_requests *requests = &explanation->requests;
	struct choice choice = { explanation,
				 .free_ns = 2 * kt_trace_sample_ns(explanation->trace) };
	bool done;

	kt_slow_requests_find_usual(requests);
	find_habitual(explanation);
	if (!join_chosen(requests))
		return false;
	kt_sort(requests->items, requests->count, by_score);
	choice.per_service = calloc(requests->service_capacity + 1, sizeof(*choice.per_service));
	choice.is_target = calloc(requests->count + 1, sizeof(*choice.is_target));
	done = choice.per_service && choice.is_target &&
	       add_targets(&choice, false, FIRST_TARGETS_PER_SERVICE) &&
	       add_targets(&choice, true, MAX_TARGETS) && add_targets(&choice, false, MAX_TARGETS);
	free(choice.per_service);
	free(choice.is_target);
	return done;
}

void kt_slow_requests_free(struct kt_slow_requests *requests)
{
	for (struct kt_incident *incident = requests->incidents, *next; incident; incident = next) {
		next = incident->next;
		free(incident->victims.items);
		free(incident);
	}
	for (size_t i = 0; i < requests->service_capacity; i++) {
		kt_distribution_free(&requests->services[i].durations);
		kt_target_free(requests->services[i].usual);
		free(requests->services[i].usual_request);
		free(requests->services[i].samples);
	}
	free(requests->listed);
	free(requests->services);
	free(requests->items);
}
