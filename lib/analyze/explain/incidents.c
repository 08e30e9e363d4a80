// SPDX-License-Identifier: MIT
/* Groups stalled requests by their cause, and chooses one to stand for each group. */
#include <stdlib.h>

#include "analyze/explain/explanation.h"

#define MAX_VICTIMS 256
/* A queue drains within this fraction of the time that it stood still. */
#define DRAIN_FRACTION 8
/* With a connection for each request, this many and half of the service's usual load. */
#define MIN_SIMULTANEOUS 3

bool kt_victims_add(struct kt_victims *victims, const struct kutap_thread *thread, int64_t delay_ns)
{
	size_t i = 0;

	while (i < victims->count && victims->items[i].thread->index != thread->index)
		i++;
	if (i == MAX_VICTIMS)
		return true;
	if (!kt_reserve(victims->items, victims->capacity, i + 1))
		return false;
	victims->count = MAX(victims->count, i + 1);
	victims->items[i].thread = thread;
	kt_add(&victims->items[i].delay_ns, delay_ns);
	return true;
}

static uint64_t hash_of_text(const char *text)
{
	return kt_hash(text, strlen(text), 0);
}

static struct kt_signature signature_of(const struct kt_output *out, bool is_own_wait)
{
	const struct kutap_stall *stall = &out->stall;
	const struct kutap_part *root = stall->root_cause;
	const struct kt_breakdown_entry *entry = kt_part_entry(root);
	const struct kutap_resource *resource = root->resource;
	struct kt_signature signature = { stall->culprit };
	uint32_t cause = root->cause == KUTAP_CAUSE_RECLAIM ? KUTAP_CAUSE_MEMORY : root->cause;
	uint64_t object = 0;

	if (is_own_wait)
		return (struct kt_signature){ .hash = kt_mix(hash_of_text(stall->request->service),
							     cause) };
	if (kt_is_own_timeout(root, out->root_part))
		signature.culprit = root->thread;
	if ((*stall->culprit_peer || signature.culprit != stall->culprit) && entry)
		signature.connection = entry->key.connection;
	if (cause == KUTAP_CAUSE_CPU_WAIT)
		object = stall->culprit ? hash_of_text(stall->culprit->process_name) : 0;
	else if (cause == KUTAP_CAUSE_DISK && resource)
		object = hash_of_text(*resource->device ? resource->device : resource->name);
	else if (cause == KUTAP_CAUSE_THROTTLED || cause == KUTAP_CAUSE_MEMORY)
		object = resource ? hash_of_text(resource->name) : 0;
	else if (signature.culprit)
		object = cause == KUTAP_CAUSE_RUNNING || cause == KUTAP_CAUSE_STOPPED
				 ? signature.culprit->pid
				 : signature.culprit->tid;
	else if (entry && entry->key.stage && entry->key.connection)
		object = (uintptr_t)entry->key.connection->service;
	signature.hash = kt_mix(object, cause);
	return signature;
}

static bool overlaps(const struct kt_incident *incident, const struct kutap_stall *stall)
{
	return stall->start_ns < incident->to_ns &&
	       incident->from_ns < stall->start_ns + stall->dur_ns;
}

static bool is_same_cause(const struct kt_incident *incident, const struct kt_signature *signature,
			  const struct kutap_stall *stall)
{
	const struct kt_signature *known = &incident->signature;

	if (!overlaps(incident, stall))
		return incident->is_stall && known->hash == signature->hash &&
		       known->connection == signature->connection;
	if (known->connection && signature->connection &&
	    known->connection != signature->connection)
		return false;
	return known->hash == signature->hash ||
	       (known->culprit && signature->culprit &&
		known->culprit->index == signature->culprit->index);
}

static struct kt_incident *find_incident(struct kt_slow_requests *requests,
					 const struct kt_signature *signature,
					 const struct kutap_stall *stall)
{
	for (struct kt_incident *incident = requests->incidents; incident;
	     incident = incident->next)
		if (is_same_cause(incident, signature, stall))
			return incident;
	return NULL;
}

static struct kt_incident *new_incident(struct kt_slow_requests *requests,
					const struct kt_signature *signature)
{
	struct kt_incident **link = &requests->incidents;

	while (*link)
		link = &(*link)->next;
	*link = malloc(sizeof(**link));
	if (*link)
		**link = (struct kt_incident){ .signature = *signature, .from_ns = INT64_MAX };
	return *link;
}

/* The service's slot, which is empty if it has none yet. NULL if all are taken. */
static struct kt_incident_service *service_slot(struct kt_incident *incident,
						const struct kt_service *service)
{
	for (size_t i = 0; i < KT_INCIDENT_SERVICES; i++)
		if (!incident->services[i].service || incident->services[i].service == service)
			return &incident->services[i];
	return NULL;
}

static bool count_victim(const struct kutap_explanation *explanation, struct kt_incident *incident,
			 const struct kt_slow_request *slow, int64_t held_ns)
{
	const struct kt_request *request = &slow->request;
	struct kt_incident_service *slot = service_slot(incident, slow->connection->service);
	int64_t delay_ns = MAX(held_ns - kt_service_times(explanation, slow)->usual_ns, 0);

	incident->count++;
	kt_add(&incident->delay_ns, delay_ns);
	incident->usually_fast += kt_was_usually_fast(slow);
	if (slot) {
		slot->service = slow->connection->service;
		slot->count++;
		slot->max_ns = MAX(slot->max_ns, request->public.dur_ns);
	}
	return !request->public.thread ||
	       kt_victims_add(&incident->victims, request->public.thread, delay_ns);
}

/* How many services the request waited for, one through another. */
static size_t count_calls(const struct kutap_part *part)
{
	size_t count = kt_part_stage(part) == KUTAP_STAGE_REPLY;

	for (size_t i = 0; i < part->hop_count; i++)
		count += kt_part_stage(part->hops[i]) == KUTAP_STAGE_REPLY;
	return count;
}

/* The outermost service is the one that users noticed, and its request shows the whole chain. */
static bool leads_better(const struct kt_incident *incident, const struct kt_target *target,
			 size_t calls)
{
	const struct kt_target *lead = incident->lead;
	int64_t dur_ns = target->to_ns - target->from_ns;

	if (!lead || lead->request == incident->own)
		return true;
	if (calls == incident->lead_calls)
		return dur_ns > lead->to_ns - lead->from_ns;
	return calls > incident->lead_calls ? dur_ns > (lead->to_ns - lead->from_ns) / 2
					    : dur_ns / 2 > lead->to_ns - lead->from_ns;
}

static bool is_sure(const struct kt_slow_request *slow, const struct kt_output *out)
{
	return slow->judgement == KT_STALLED &&
	       !kt_is_own_timeout(out->stall.root_cause, out->root_part);
}

static bool add_member(struct kutap_explanation *explanation, struct kt_target *target,
		       const struct kt_output *out)
{
	const struct kutap_stall *stall = &out->stall;
	struct kt_slow_request *slow = target->request;
	const struct kt_breakdown_entry *entry = kt_part_entry(stall->root_cause);
	bool is_own = stall->root_cause == out->root_part && entry && !entry->key.stage &&
		      entry->key.connection == slow->connection;
	bool is_candidate = slow->judgement == KT_STALLED || slow->judgement == KT_DOUBTFUL;
	struct kt_signature signature = signature_of(out, false);
	struct kt_incident *incident =
		is_candidate ? find_incident(&explanation->requests, &signature, stall) : NULL;
	size_t calls = count_calls(out->root_part);

	/* Requests that each wait by themselves, for nobody that can be seen, are judged together. */
	if (!incident && !is_sure(slow, out) && is_candidate &&
	    stall->root_cause == out->root_part &&
	    kt_part_stage(stall->root_cause) != KUTAP_STAGE_NEXT_REQUEST) {
		signature = signature_of(out, true);
		incident = find_incident(&explanation->requests, &signature, stall);
	}
	if (!is_candidate)
		signature = (struct kt_signature){ .hash = target->id };
	incident = incident ?: new_incident(&explanation->requests, &signature);
	if (!incident)
		return false;
	slow->incident = incident;
	incident->from_ns = MIN(incident->from_ns, target->from_ns);
	incident->to_ns = MAX(incident->to_ns, target->to_ns);
	incident->is_stall |= slow->judgement == KT_STALLED;
	incident->needs_one |= kt_part_stage(stall->root_cause) == KUTAP_STAGE_NEXT_REQUEST;
	incident->is_chosen |= slow->is_chosen;
	if (is_own && !incident->own && signature.connection) {
		incident->own = slow;
		incident->lead = incident->lead ?: target;
		return true;
	}
	if (leads_better(incident, target, calls)) {
		incident->lead = target;
		incident->lead_calls = calls;
	}
	return count_victim(explanation, incident, slow, stall->dur_ns - kt_stall_parked_ns(stall));
}

static bool is_corroborated(const struct kutap_explanation *explanation,
			    const struct kt_incident *incident)
{
	const struct kt_service_times *times =
		kt_service_times(explanation, incident->lead->request);
	const struct kt_selection *selection = &explanation->selection;
	double expected = (double)times->count * (double)(incident->to_ns - incident->from_ns) /
			  (double)MAX(selection->to_ns - selection->from_ns, 1);

	if (incident->lead->request->judgement != KT_DOUBTFUL || !times->usual_ns)
		return false;
	return incident->usually_fast >= (incident->needs_one ? 1 : 2) ||
	       (incident->count >= MIN_SIMULTANEOUS && (double)incident->count >= expected / 2);
}

/* A request that was not followed counts with those like it that were. */
static bool add_unexamined(struct kutap_explanation *explanation, struct kt_slow_request *slow)
{
	const struct kutap_request *request = &slow->request.public;

	if (!kt_is_outlier(explanation, slow, request->dur_ns)) {
		slow->judgement = KT_ORDINARY;
		return true;
	}
	for (struct kt_incident *incident = explanation->requests.incidents; incident;
	     incident = incident->next) {
		const struct kt_target *lead = incident->lead;
		const struct kt_incident_service *slot =
			service_slot(incident, slow->connection->service);
		int64_t overlap_ns = MIN(lead->to_ns, request->start_ns + request->dur_ns) -
				     MAX(lead->from_ns, request->start_ns);

		if (incident->is_stall && incident->count && slot && slot->service &&
		    !slow->is_habitual && !(request->flags & KT_DOUBTFUL_LENGTH) &&
		    overlap_ns > request->dur_ns / 2) {
			slow->judgement = KT_STALLED;
			slow->incident = incident;
			return count_victim(explanation, incident, slow, request->dur_ns);
		}
	}
	return true;
}

/* Whether `ahead` was a request to the same process or a call of it, and ended about as it did. */
static bool was_behind(const struct kt_target *target, const struct kt_target *ahead)
{
	const struct kutap_thread *caller = ahead->request->request.public.peer_thread;

	return ahead->from_ns <= target->from_ns &&
	       llabs(target->to_ns - ahead->to_ns) <
		       (target->to_ns - target->from_ns) / DRAIN_FRACTION &&
	       (ahead->thread->pid == target->thread->pid ||
		(caller && caller->pid == target->thread->pid));
}

/*
 * No thread waits for a connection pool, or for a lock among coroutines, so their queues leave only
 * this sign: requests are set aside during a stall, and answered as it ends.
 */
static bool add_queued(struct kutap_explanation *explanation, const struct kt_target *target)
{
	struct kt_slow_request *slow = target->request;

	if (!slow || !slow->was_set_aside || slow->incident)
		return true;
	for (size_t i = 0; i < explanation->target_count; i++) {
		const struct kt_slow_request *ahead = explanation->targets[i]->request;

		if (!ahead || ahead->was_set_aside || !ahead->incident ||
		    !ahead->incident->is_stall || !was_behind(target, explanation->targets[i]))
			continue;
		slow->judgement = KT_STALLED;
		slow->incident = ahead->incident;
		slow->incident->queued_count++;
		return count_victim(explanation, slow->incident, slow,
				    target->to_ns - target->from_ns);
	}
	return true;
}

static bool finish_incidents(struct kutap_explanation *explanation)
{
	struct kt_slow_requests *requests = &explanation->requests;
	struct kt_incident *incident;
	bool done = true;

	for (incident = requests->incidents; incident; incident = incident->next)
		incident->is_stall |= is_corroborated(explanation, incident);
	for (size_t i = 0; done && i < explanation->target_count; i++)
		done = add_queued(explanation, explanation->targets[i]);
	for (size_t i = 0; done && !explanation->request_id && i < requests->count; i++)
		if (requests->items[i].judgement == KT_UNEXAMINED)
			done = add_unexamined(explanation, &requests->items[i]);
	for (incident = requests->incidents; done && incident; incident = incident->next) {
		const struct kt_slow_request *own = incident->own;

		if (!incident->count) {
			incident->own = NULL;
			done = count_victim(explanation, incident, own, own->request.public.dur_ns);
		}
		if (incident->is_stall || incident->is_chosen)
			incident->lead->incident = incident;
		else
			incident->lead = NULL;
	}
	return done;
}

int kt_incidents_build(struct kutap_explanation *explanation, struct kutap_error *error)
{
	struct kt_output *out = &explanation->stall_output;
	size_t kept = 0;

	/* What is sure comes first, so that doubtful requests can join it. */
	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < explanation->target_count; i++) {
			struct kt_target *target = explanation->targets[i];
			struct kt_slow_request *slow = target->request;
			int err;

			if (!slow || slow->incident ||
			    (round && slow->judgement != KT_DOUBTFUL &&
			     slow->judgement != KT_STALLED && !slow->is_chosen))
				continue;
			err = kt_stall_build(out, explanation, target, error);
			if (err)
				return err;
			slow->judgement = kt_judge_request(explanation, target, out);
			slow->was_set_aside =
				out->stall.root_cause && slow->judgement == KT_PARKED &&
				!slow->is_habitual &&
				!(slow->request.public.flags & KT_DOUBTFUL_LENGTH) &&
				kt_part_stage(out->stall.root_cause) >= KUTAP_STAGE_SET_ASIDE;
			if (out->stall.root_cause && (round || is_sure(slow, out)) &&
			    !add_member(explanation, target, out))
				return kt_no_memory(error);
		}
	}
	if (!finish_incidents(explanation))
		return kt_no_memory(error);
	for (size_t i = 0; i < explanation->target_count; i++) {
		struct kt_target *target = explanation->targets[i];

		if (target->request && !target->incident && !explanation->request_id)
			kt_target_free(target);
		else
			explanation->targets[kept++] = target;
	}
	explanation->target_count = kept;
	return 0;
}

static bool has_victim(const struct kt_incident *incident, uint32_t pid)
{
	for (size_t i = 0; i < incident->victims.count; i++)
		if (incident->victims.items[i].thread->pid == pid)
			return true;
	return false;
}

bool kt_incidents_absorb(struct kutap_explanation *explanation, const struct kt_output *out)
{
	const struct kutap_stall *stall = &out->stall;
	struct kt_signature signature;

	if (!stall->root_cause || !explanation->requests.incidents)
		return false;
	signature = signature_of(out, false);
	for (struct kt_incident *incident = explanation->requests.incidents; incident;
	     incident = incident->next) {
		const struct kutap_thread *culprit = incident->signature.culprit;

		if (!incident->is_stall)
			continue;
		if ((culprit && culprit->pid == stall->thread->pid) ||
		    has_victim(incident, stall->thread->pid)) {
			if (overlaps(incident, stall) || incident->signature.hash == signature.hash)
				return true;
		} else if (overlaps(incident, stall) &&
			   is_same_cause(incident, &signature, stall)) {
			explanation->summary_output.out_of_memory |=
				!kt_victims_add(&incident->victims, stall->thread, stall->delay_ns);
			return true;
		}
	}
	return false;
}
