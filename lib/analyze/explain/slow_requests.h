/* SPDX-License-Identifier: MIT */
/* The slow requests of a trace, what is usual for their services, and the incidents that they form. */
#ifndef KT_SLOW_REQUESTS_H
#define KT_SLOW_REQUESTS_H

#include "analyze/distribution.h"
#include "analyze/explain/transfers.h"

struct kt_output;
struct kt_target;

/* With these flags a request's length says little, as it may be several or none. */
#define KT_SHARED_CONNECTION (KUTAP_REQUEST_OVERLAPPED | KUTAP_REQUEST_STREAM)
#define KT_DOUBTFUL_LENGTH (KT_SHARED_CONNECTION | KUTAP_REQUEST_LOST)

/* A disk or a limit that holds a request for this many times the least delay is always news. */
#define KT_HELD_UP_FACTOR 3

enum kt_judgement {
	KT_UNEXAMINED,
	KT_ORDINARY, /* not slow for its service */
	KT_STALLED,
	KT_DOUBTFUL, /* it waited just as a long poll would, so only others can show a stall */
	KT_PARKED, /* its server had nothing to do for it */
	KT_SATURATED, /* it waited for CPUs that its own service's load kept busy */
	KT_BEHIND_RECORDER, /* it is slow only for having waited for a CPU that kutap had */
	KT_UNTRACED, /* most of its time is missing from the trace */
};

struct kt_slow_request {
	struct kt_request request; /* its endpoint points into `connection` */
	const struct kt_connection *connection;
	struct kt_incident *incident; /* or NULL */
	enum kt_judgement judgement;
	bool is_chosen; /* by its id, or by a trigger */
	bool was_set_aside; /* it is parked, and an event loop put it there */
	bool is_habitual; /* its connection is mostly in requests as slow */
	int64_t earlier_held_ns; /* before its target's range, in periods that are over */
};

/* A request that outlasts its callback. */
struct kt_kept_request {
	struct kt_request request; /* its endpoint has no socket until kt_kept_request_get() */
	struct kutap_socket socket;
};

static inline const struct kt_request *kt_kept_request_get(struct kt_kept_request *kept)
{
	kept->request.endpoint.socket = &kept->socket;
	return &kept->request;
}

struct kt_service_times {
	struct kt_distribution durations; /* of the requests that were seen whole */
	uint64_t count; /* of all */
	int64_t usual_ns; /* 0 if too few show it */
	uint32_t flags; /* of all its requests together */
	uint32_t reader_pid;
	bool has_many_processes;
	struct kt_kept_request *samples; /* a random few of `durations` */
	size_t sample_count;
	size_t sample_capacity;
	struct kt_slow_request *usual_request; /* these two are NULL until they are needed */
	struct kt_target *usual;
};

/* Zero-initialized is empty. */
struct kt_victims {
	struct kutap_victim *items;
	size_t count;
	size_t capacity;
};

/* What tells one cause from another. */
struct kt_signature {
	const struct kutap_thread *culprit;
	const struct kt_connection *connection; /* that the culprit was serving, or NULL */
	uint64_t hash;
};

#define KT_INCIDENT_SERVICES 8

/* The requests that one cause delayed. */
struct kt_incident {
	struct kt_incident *next;
	struct kt_signature signature;
	struct kt_target *lead; /* whose breakdown stands for them all */
	size_t lead_calls; /* how many services deep its path goes */
	int64_t from_ns;
	int64_t to_ns;
	int64_t delay_ns;
	uint64_t count;
	uint64_t queued_count; /* of those, the ones that were set aside until it ended */
	struct kt_victims victims;
	struct kt_incident_service {
		const struct kt_service *service;
		uint64_t count;
		int64_t max_ns;
	} services[KT_INCIDENT_SERVICES];
	const struct kt_slow_request *own; /* the culprit's request, which is no victim; or NULL */
	uint32_t usually_fast; /* how many came on connections that had been answered fast */
	bool needs_one; /* one such request shows that it was a stall; otherwise it takes two */
	bool is_stall;
	bool is_chosen; /* one of its requests is */
};

/* Zero-initialized is empty. */
struct kt_slow_requests {
	struct kt_slow_request *items;
	size_t count;
	size_t capacity;
	int64_t floor_ns; /* of the score that gets a request into `items` */
	struct kt_slow_request chosen; /* valid if is_chosen, until it joins `items` */
	struct kt_service_times *services; /* by index */
	size_t service_capacity;
	uint64_t total; /* of the selected requests */
	struct kt_incident *incidents;
	struct kt_slow_request
		*listed; /* by the caller; one that was not found has no connection */
};

/* slow_requests.c. The first takes each request of the scan, and the second then adds targets. */
int kt_slow_requests_add(struct kutap_explanation *explanation, const struct kt_request *request);
bool kt_slow_requests_choose(struct kutap_explanation *explanation);
/* Only counts it, and keeps its service's usual time up to date. False when memory runs out. */
bool kt_slow_requests_count_running(struct kt_slow_requests *requests,
				    const struct kt_request *request);
void kt_slow_requests_find_usual(struct kt_slow_requests *requests);
/* The nearest to the usual time among the samples of the request's service, or NULL. */
struct kt_slow_request *kt_usual_request(struct kutap_explanation *explanation,
					 const struct kt_slow_request *slow);
/* False if there are too many connections, or memory runs out. */
bool kt_slow_request_init(struct kutap_explanation *explanation, struct kt_slow_request *slow,
			  const struct kt_request *request);
void kt_slow_requests_free(struct kt_slow_requests *requests);
const struct kt_service_times *kt_service_times(const struct kutap_explanation *explanation,
						const struct kt_slow_request *slow);
/* Whether that much time would make the request slow for its service. */
bool kt_is_outlier(const struct kutap_explanation *explanation, const struct kt_slow_request *slow,
		   int64_t dur_ns);

/* Whether the earlier requests of its connection were about as slow. */
bool kt_repeats_itself(const struct kt_request *request);
/* Whether its connection has had several requests, and some far faster ones. */
bool kt_was_usually_fast(const struct kt_slow_request *slow);

/* judgement.c. `out` holds the target's stall. */
enum kt_judgement kt_judge_request(const struct kutap_explanation *explanation,
				   const struct kt_target *target, const struct kt_output *out);

/* The time in which its request's server had nothing to do for it. */
int64_t kt_stall_parked_ns(const struct kutap_stall *stall);

/* incidents.c. Leaves one request target for each incident, and frees the others. */
int kt_incidents_build(struct kutap_explanation *explanation, struct kutap_error *error);
/* Whether an incident already tells of this thread's stall. It may gain the thread as a victim. */
bool kt_incidents_absorb(struct kutap_explanation *explanation, const struct kt_output *out);
/* False when memory runs out. Past a few hundred threads, more are left out. */
bool kt_victims_add(struct kt_victims *victims, const struct kutap_thread *thread,
		    int64_t delay_ns);

#endif
