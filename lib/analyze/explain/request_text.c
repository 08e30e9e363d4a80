// SPDX-License-Identifier: MIT
/* The words about requests: an incident's title and note, and what could not be told of the rest. */
#include <inttypes.h>

#include "analyze/explain/text.h"

static const char *requests_text(struct kt_output *out, uint64_t count, const char *one)
{
	return count == 1 ? kt_sprintf(out, "%s request", one)
			  : kt_sprintf(out, "%s requests", COUNT_TEXT(count));
}

uint64_t kt_incident_count_in(const struct kt_incident *incident, const struct kt_service *service)
{
	for (size_t i = 0; incident && i < KT_INCIDENT_SERVICES; i++)
		if (incident->services[i].service == service)
			return incident->services[i].count;
	return 0;
}

const char *kt_request_title(struct kt_output *out, const struct kt_target *target)
{
	const struct kutap_stall *stall = &out->stall;
	const struct kutap_request *request = stall->request;
	uint64_t count = MAX(
		kt_incident_count_in(target->incident, target->request->connection->service), 1);
	bool is_cut = request->flags & (KUTAP_REQUEST_UNFINISHED | KUTAP_REQUEST_START_UNSEEN);
	const char *usual = "";

	if (stall->usual_ns && stall->usual_ns < request->dur_ns / 2)
		usual = kt_sprintf(out, "; the usual is %s", DURATION_TEXT(stall->usual_ns));
	else if (stall->usual_ns)
		usual = kt_sprintf(out, ", and %s is usual", DURATION_TEXT(stall->usual_ns));
	return kt_sprintf(
		out, "%s to %s %s %s%s%s%s",
		request->side == KUTAP_SIDE_CLIENT ? "A call" : requests_text(out, count, "A"),
		request->service,
		request->flags & KUTAP_REQUEST_UNFINISHED ? "went unanswered for" : "took",
		count > 1 ? "up to " : "", DURATION_TEXT(request->dur_ns),
		is_cut && !(request->flags & KUTAP_REQUEST_UNFINISHED) ? " or more" : "", usual);
}

static const char *other_services_text(struct kt_output *out, const struct kt_target *target)
{
	const char *text = "";

	for (size_t i = 0; i < KT_INCIDENT_SERVICES; i++) {
		const struct kt_incident_service *other = &target->incident->services[i];

		if (other->service && other->service != target->request->connection->service)
			text = kt_sprintf(out, "%s%s%s to %s", text, *text ? ", " : "",
					  requests_text(out, other->count, "one"),
					  other->service->name);
	}
	return *text ? kt_sprintf(out, "It also delayed %s.", text) : "";
}

const char *kt_request_note(struct kt_output *out, const struct kt_target *target)
{
	const struct kutap_request *request = out->stall.request;
	const struct kt_incident *incident = target->incident;
	const char *text = "";

	if (!incident)
		return "";
	if (*out->stall.label)
		text = kt_sprintf(out, "This fired the trigger '%s'.", out->stall.label);
	text = kt_add_sentence(out, text, other_services_text(out, target));
	if (incident->queued_count)
		text = kt_add_sentence(
			out, text,
			kt_sprintf(
				out,
				"%s had been set aside until it ended, as in the queue for a pool or a lock (inferred).",
				requests_text(out, incident->queued_count, "One")));
	if (incident->to_ns - incident->from_ns > 2 * out->stall.dur_ns)
		text = kt_add_sentence(
			out, text,
			kt_sprintf(out, "They were spread over %s.",
				   DURATION_TEXT(incident->to_ns - incident->from_ns)));
	if (request->flags & KT_SHARED_CONNECTION)
		text = kt_add_sentence(
			out, text,
			"Its connection carries several requests at once, or a stream, so this may be several.");
	if (!incident->is_stall && target->request->judgement == KT_PARKED)
		text = kt_add_sentence(
			out, text,
			"That is how a long poll or a slow client looks, so it is not counted as a stall.");
	else if (!incident->is_stall && target->request->judgement == KT_DOUBTFUL)
		text = kt_add_sentence(
			out, text,
			"A long poll would look the same, so it is not counted as a stall.");
	return text;
}

/* The slow requests that got one judgement and are in no finding. */
struct unreported {
	uint64_t count;
	const struct kt_slow_request *worst;
	bool has_other_services;
};

static struct unreported find_unreported(const struct kt_slow_requests *requests,
					 enum kt_judgement judgement)
{
	struct unreported found = { 0 };

	for (size_t i = 0; i < requests->count; i++) {
		const struct kt_slow_request *slow = &requests->items[i];

		if (slow->judgement != judgement || (slow->incident && slow->incident->is_stall) ||
		    (judgement == KT_PARKED && slow->request.public.flags & KT_SHARED_CONNECTION))
			continue;
		found.count++;
		found.has_other_services |= found.worst && found.worst->connection->service !=
								   slow->connection->service;
		if (!found.worst ||
		    slow->request.public.dur_ns > found.worst->request.public.dur_ns)
			found.worst = slow;
	}
	return found;
}

uint64_t kt_count_unreported(const struct kt_slow_requests *requests, enum kt_judgement judgement)
{
	return find_unreported(requests, judgement).count;
}

bool kt_has_doubts(const struct kt_slow_requests *requests)
{
	size_t queued = 0;

	/* Several that are seldom slow may have queued for something that the trace does not show. */
	for (size_t i = 0; i < requests->count; i++)
		queued += requests->items[i].was_set_aside &&
			  kt_was_usually_fast(&requests->items[i]);
	return queued > 1 || kt_count_unreported(requests, KT_DOUBTFUL) ||
	       kt_count_unreported(requests, KT_UNTRACED) ||
	       kt_count_unreported(requests, KT_UNEXAMINED);
}

static void note_unreported(struct kutap_explanation *explanation, enum kt_judgement judgement,
			    const char *why)
{
	struct unreported found = find_unreported(&explanation->requests, judgement);
	struct kt_output *out = &explanation->summary_output;

	if (found.count)
		kt_explanation_add_note(
			explanation,
			kt_sprintf(out, "%s to %s%s took %s%s, %s. %s request %" PRIu64 ".",
				   requests_text(out, found.count, "One"),
				   found.worst->connection->service->name,
				   found.has_other_services ? " and others" : "",
				   found.count > 1 ? "up to " : "",
				   DURATION_TEXT(found.worst->request.public.dur_ns), why,
				   found.count > 1 ? "The longest is" : "It is",
				   found.worst->request.public.id));
}

/* The busiest service among those that have some request with this flag, or of all with 0. */
static const struct kt_service *busiest(const struct kutap_explanation *explanation, uint32_t flag,
					size_t *count)
{
	const struct kt_slow_requests *requests = &explanation->requests;
	size_t best = 0;

	*count = 0;
	for (size_t i = 0; i < requests->service_capacity; i++) {
		if (!requests->services[i].count || (flag && !(requests->services[i].flags & flag)))
			continue;
		if (!(*count)++ || requests->services[i].count > requests->services[best].count)
			best = i;
	}
	return *count ? kt_services_get(explanation->connections.services, best) : NULL;
}

static bool was_stalled(const struct kutap_explanation *explanation,
			const struct kt_service *service)
{
	for (const struct kt_incident *at = explanation->requests.incidents; at; at = at->next)
		if (at->is_stall && kt_incident_count_in(at, service))
			return true;
	return false;
}

static void note_flag(struct kutap_explanation *explanation, uint32_t flag, const char *what)
{
	struct kt_output *out = &explanation->summary_output;
	size_t count;
	const struct kt_service *service = busiest(explanation, flag, &count);

	/* A stall makes requests pile up on a shared connection, and its finding has said so. */
	if (service &&
	    !(count == 1 && flag == KUTAP_REQUEST_OVERLAPPED && was_stalled(explanation, service)))
		kt_explanation_add_note(
			explanation, kt_sprintf(out, "Some connections to %s%s %s.", service->name,
						count > 1 ? " and others" : "", what));
}

void kt_note_requests(struct kutap_explanation *explanation)
{
	note_unreported(
		explanation, KT_PARKED,
		"with nothing for the server to do meanwhile. A long poll, a slow client or a queue inside the server looks like that, so it is not counted as a stall");
	note_unreported(
		explanation, KT_DOUBTFUL,
		"in a wait that cannot be told from a long poll, so it is not counted as a stall");
	note_unreported(explanation, KT_SATURATED, "mostly waiting for a CPU");
	note_unreported(
		explanation, KT_BEHIND_RECORDER,
		"mostly waiting for a CPU behind kutap itself, so it is not counted as a stall");
	note_unreported(explanation, KT_UNTRACED,
			"but too many events are missing to tell whether that was a stall");
	note_unreported(explanation, KT_UNEXAMINED, "but there were too many to follow them all");
	note_flag(
		explanation, KUTAP_REQUEST_OVERLAPPED,
		"carry several requests at once, as with HTTP/2 or pipelining. Those cannot be told apart, so only time in which the server was kept from its poll counts");
	note_flag(
		explanation, KUTAP_REQUEST_STREAM,
		"carry a stream that nothing asked for, as replication does. Whether that was late cannot be told");
	note_flag(explanation, KUTAP_REQUEST_LOST,
		  "were in use while events were lost, so requests may be missing");
	note_flag(explanation, KUTAP_REQUEST_START_UNSEEN,
		  "had a request whose start was not seen, so its true length cannot be told");
}

const char *kt_services_text(struct kutap_explanation *explanation)
{
	struct kt_output *out = &explanation->summary_output;
	size_t count;
	const struct kt_service *service = busiest(explanation, 0, &count);
	const struct kt_service_times *times = &explanation->requests.services[service->index];
	const char *text = kt_sprintf(out, "%s had %s", service->name,
				      requests_text(out, times->count, "one"));

	if (times->usual_ns)
		text = kt_sprintf(out, "%s, which usually took %s", text,
				  DURATION_TEXT(times->usual_ns));
	/* Beside "nothing stalled", the length of a long poll would only confuse. */
	if (times->usual_ns &&
	    times->durations.max_ns / KT_HELD_UP_FACTOR < explanation->min_delay_ns)
		text = kt_sprintf(out, "%s and at most %s", text,
				  DURATION_TEXT(times->durations.max_ns));
	if (count == 1)
		return kt_sprintf(out, "%s.", text);
	return kt_sprintf(out, "%s; %zu other service%s had %s.", text, count - 1,
			  count == 2 ? "" : "s",
			  COUNT_TEXT(explanation->requests.total - times->count));
}
