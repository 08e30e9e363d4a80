// SPDX-License-Identifier: MIT
/* Gives a trace's requests to a program, in order of their start. */
#include "base/abi.h"
#include "base/error.h"
#include "base/sorter.h"
#include "model/pass.h"

#define RECORDS_IN_MEMORY 131072

/* What is kept of a request until all are known, and its service has its final name. */
struct record {
	struct kutap_request public;
	struct kutap_socket socket;
	const char *path;
	const struct kt_service *service;
};

struct visit {
	struct kt_selection selection;
	int64_t min_dur_ns;
	bool any_order;
	struct kt_sorter sorter;
	kutap_request_fn *on_request;
	void *context;
	struct kutap_error *error;
};

const char *kutap_side_name(uint32_t side)
{
	static const char *const names[] = { "server", "client" };

	return side < ARRAY_SIZE(names) ? names[side] : NULL;
}

const char *kutap_request_flag_name(uint32_t flag)
{
	static const char *const names[] = { "unfinished", "start_unseen", "lost", "overlapped",
					     "stream" };

	for (size_t bit = 0; bit < ARRAY_SIZE(names); bit++)
		if (flag == 1U << bit)
			return names[bit];
	return NULL;
}

bool kt_request_is_selected(const struct kt_request *request, struct kt_selection *selection)
{
	const struct kutap_request *public = &request->public;
	int64_t end_ns = public->start_ns + MAX(public->dur_ns, 1);

	if (public->start_ns >= selection->to_ns || end_ns <= selection->from_ns ||
	    !kt_selection_has_port(selection, request->endpoint.service->port))
		return false;
	return !selection->by_thread ||
	       (public->thread && kt_selection_has_thread(selection, public->thread)) ||
	       (request->last_thread && kt_selection_has_thread(selection, request->last_thread));
}

struct kutap_request kt_request_publish(const struct kt_request *request,
					struct kt_request_text *text)
{
	const struct kt_endpoint *endpoint = &request->endpoint;
	struct kutap_request public = request->public;

	public.service = endpoint->service->name;
	public.local = public.peer = "";
	if (!text)
		return public;
	public.local = kt_socket_address(endpoint->socket, endpoint->path, false, text->local);
	public.peer = kt_socket_address(endpoint->socket, endpoint->path, true, text->peer);
	return public;
}

static int by_start(const void *left, const void *right)
{
	const struct kutap_request *a = left, *b = right;

	return KT_ASCENDING(a->start_ns, b->start_ns) ?: KT_ASCENDING(a->id, b->id);
}

static int give(const struct visit *visit, const struct kt_request *request)
{
	struct kt_request_text text;
	struct kutap_request public = kt_request_publish(request, &text);

	return visit->on_request(&public, visit->context);
}

static int keep(const struct kt_request *request, void *context)
{
	const struct kt_endpoint *endpoint = &request->endpoint;
	struct visit *visit = context;

	if (request->public.dur_ns < visit->min_dur_ns ||
	    !kt_request_is_selected(request, &visit->selection))
		return 0;
	if (visit->any_order)
		return give(visit, request);
	return kt_sorter_add(&visit->sorter,
			     &(struct record){ request->public, *endpoint->socket, endpoint->path,
					       endpoint->service },
			     visit->error);
}

static int give_kept(const void *kept, void *context, struct kutap_error *error)
{
	const struct record *record = kept;
	struct kt_request request = {
		.public = record->public,
		.endpoint = { .socket = &record->socket,
			      .path = record->path,
			      .service = record->service },
	};

	return give(context, &request);
}

int kutap_requests_visit(struct kutap_trace *trace, const struct kutap_request_options *theirs,
			 kutap_request_fn *on_request, void *context, struct kutap_error *error)
{
	struct kutap_request_options options;
	struct visit visit = {
		.sorter = { sizeof(struct record), RECORDS_IN_MEMORY, by_start },
		.on_request = on_request,
		.context = context,
		.error = error,
	};
	/* A request may begin long before the window, so all of the trace is read. */
	struct kt_pass pass = { .on_request = keep, .context = &visit };
	int result =
		kt_struct_import(&options, sizeof(options), theirs, error)
			?: kt_selection_init(&visit.selection, trace, options.selection, error);

	if (!result && options.flags & ~KUTAP_REQUESTS_ANY_ORDER)
		result = kt_too_new(error, "flag");
	if (!result) {
		visit.any_order = options.flags & KUTAP_REQUESTS_ANY_ORDER;
		visit.min_dur_ns = options.min_dur_ns;
		pass.services = kt_services_new();
		result = pass.services ? kt_pass_run(&pass, trace, error) : kt_no_memory(error);
	}
	kt_pass_close(&pass);
	result = result ?: kt_sorter_drain(&visit.sorter, give_kept, &visit, error);
	kt_sorter_free(&visit.sorter);
	kt_services_free(pass.services);
	kt_selection_free(&visit.selection);
	return result;
}
