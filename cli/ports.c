/* SPDX-License-Identifier: MIT */
/* Checks --port against the traces, and finds the threads that it stands for. */
#include <string.h>

#include <kutap/requests.h>

#include "input.h"
#include "text.h"

#define PORTS (UINT16_MAX + 1)

struct search {
	bool wants_threads;
	size_t missing; /* ports that were asked for and are not yet seen */
	bool is_wanted[PORTS];
	bool is_seen[PORTS];
	struct id_list tids[KUTAP_SIDE_CLIENT + 1]; /* by side */
	uint8_t *listed; /* a bit for each side, by thread index in the current trace */
	size_t listed_capacity;
};

static void add_id(struct id_list *list, uint32_t id)
{
	list->ids = resize_array(list->ids, list->count + 1, sizeof(id));
	list->ids[list->count++] = id;
}

static void add_thread(struct search *search, uint32_t side, const struct kutap_thread *thread)
{
	if (!thread || !thread->tid)
		return;
	if (!kt_reserve(search->listed, search->listed_capacity, (size_t)thread->index + 1))
		exit(fail("out of memory"));
	if (!(search->listed[thread->index] & 1 << side))
		add_id(&search->tids[side], thread->tid);
	search->listed[thread->index] |= 1 << side;
}

static int take_request(const struct kutap_request *request, void *context)
{
	struct search *search = context;
	uint16_t port = request->port;

	search->missing -= search->is_wanted[port] && !search->is_seen[port];
	search->is_seen[port] = true;
	if (!search->wants_threads)
		return !search->missing;
	if (search->is_wanted[port]) {
		add_thread(search, request->side, request->thread);
		add_thread(search, request->side, request->last_thread);
	}
	return 0;
}

static int stop_at_event(const struct kutap_event *event, void *context)
{
	return 1;
}

const char *why_no_requests(const struct input *input)
{
	struct kutap_cursor_options options = { .size = sizeof(options),
						.event_types = KUTAP_BIT(KUTAP_EVENT_SOCKET),
						.flags = KUTAP_CURSOR_ANY_ORDER };
	struct kutap_cursor *cursor = NULL;
	int found = kutap_cursor_open(input->trace, &options, &cursor, NULL)
			    ?: kutap_cursor_visit(cursor, stop_at_event, NULL, NULL, NULL);

	kutap_cursor_close(cursor);
	if (found)
		return "";
	if (is_listed(kutap_trace_info(input->trace)->hooks, "socket"))
		return ": no stream socket was used while it was recorded";
	return kutap_trace_limitation(input->trace, 0)
		       ? ": it was recorded without socket events; 'kutap info' says why, and what would help"
		       : ": it has no socket events";
}

static int report_missing(const struct search *search, const struct id_list *ports,
			  const struct input *inputs, size_t count)
{
	const char *name = count > 1 ? "these files" : inputs->name;
	char missing[LINE_BYTES] = "", present[256];
	struct id_list seen = { 0 };
	bool any_seen = false;

	for (size_t i = 0; i < ports->count; i++) {
		any_seen |= search->is_seen[ports->ids[i]];
		if (!search->is_seen[ports->ids[i]])
			append_text(missing, "%s%u", *missing ? "," : "", ports->ids[i]);
	}
	for (uint32_t port = 1; port < PORTS; port++)
		if (search->is_seen[port])
			add_id(&seen, port);
	format_id_ranges(seen.ids, seen.count, present, sizeof(present));
	if (!seen.count)
		note("no such port: there are no requests over TCP in %s%s", name,
		     count > 1 ? "" : why_no_requests(inputs));
	else
		(any_seen ? warning
			  : note)("%s--port %s matches no request in %s; there are some on %s",
				  any_seen ? "" : "no such port: ", missing, name, present);
	free(seen.ids);
	return any_seen ? STATUS_OK : STATUS_FAILURE;
}

/* The threads that served those ports; or if the services are elsewhere, those that called them. */
static int select_threads(const struct search *search, const struct selectors *selectors,
			  struct input *inputs, size_t count)
{
	const struct id_list *found =
		&search->tids[search->tids[KUTAP_SIDE_SERVER].count ? KUTAP_SIDE_SERVER
								    : KUTAP_SIDE_CLIENT];
	struct id_list *tids = &inputs->port_tids;

	if (!found->count)
		return fail("no thread read a request on that port; 'kutap requests' lists them");
	for (size_t i = 0; i < selectors->tids.count; i++)
		add_id(tids, selectors->tids.ids[i]);
	for (size_t i = 0; i < found->count; i++)
		add_id(tids, found->ids[i]);
	for (size_t i = 0; i < count; i++) {
		inputs[i].selection.tids = tids->ids;
		inputs[i].selection.tid_count = tids->count;
	}
	return STATUS_OK;
}

int resolve_ports(const struct selectors *selectors, struct input *inputs, size_t count)
{
	const struct kutap_request_options options = { .size = sizeof(options),
						       .flags = KUTAP_REQUESTS_ANY_ORDER };
	const struct id_list *ports = &selectors->ports;
	struct kutap_error error;
	struct search *search;
	int status = STATUS_OK;

	if (!ports->count)
		return STATUS_OK;
	search = check_allocation(calloc(1, sizeof(*search)));
	search->wants_threads = !selectors->keeps_ports;
	for (size_t i = 0; i < ports->count; i++) {
		search->missing += !search->is_wanted[ports->ids[i]];
		search->is_wanted[ports->ids[i]] = true;
	}
	for (size_t i = 0; i < count && !status; i++) {
		if (kutap_requests_visit(inputs[i].trace, &options, take_request, search, &error) <
		    0)
			status = fail("%s: %s", inputs[i].name, error.message);
		if (search->listed)
			memset(search->listed, 0, search->listed_capacity);
	}
	if (!status && search->missing)
		status = report_missing(search, ports, inputs, count);
	if (!status && search->wants_threads)
		status = select_threads(search, selectors, inputs, count);
	free(search->tids[KUTAP_SIDE_SERVER].ids);
	free(search->tids[KUTAP_SIDE_CLIENT].ids);
	free(search->listed);
	free(search);
	return status;
}
