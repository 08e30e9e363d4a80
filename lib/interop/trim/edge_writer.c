// SPDX-License-Identifier: MIT
#include "interop/trim/edge_writer.h"

#include "base/error.h"
#include "format/edges.h"
#include "format/encoder.h"
#include "interop/window.h"

/* Past this many, an idle connection begins the window without its past. */
#define MAX_OLD_CONNECTIONS (1 << 18)
#define MAX_BLOCKED_WAITS 4096
#define CONNECTION_FLAGS (KUTAP_REQUEST_OVERLAPPED | KUTAP_REQUEST_STREAM)

struct edges {
	const struct kt_selection *window;
	struct kt_redactor *redactor;
	struct kt_writer *writer;
	struct kutap_error *error;
	uint64_t counts[KT_EDGE_LISTS];
	uint64_t *works_for; /* by thread index: the request, as the window begins */
	size_t thread_capacity;
	/* The keys of those that had requests before the window, and none in it so far. */
	struct kt_table old_connections;
	size_t blocked_count;
	bool past_window;
};

static int put_name(const struct edges *edges, enum kt_name_kind kind, uint32_t scope, uint64_t id,
		    const char *text)
{
	if (edges->error->code || !text || !*text)
		return edges->error->code;
	return kt_writer_name(edges->writer, kind, scope, id, text, edges->error);
}

static struct kt_edge_thread stored_thread(const struct edges *edges,
					   const struct kutap_thread *thread)
{
	if (!thread)
		return (struct kt_edge_thread){ 0 };
	if (edges->redactor)
		thread = kt_redact_thread(edges->redactor, thread);
	return (struct kt_edge_thread){ .tid = thread->tid, .payload = kt_thread_payload(thread) };
}

/* In a trace that was trimmed before, what preceded it is dated 0. */
static bool is_before(const struct edges *edges, int64_t time_ns)
{
	return time_ns != KT_UNSEEN && time_ns < MAX(edges->window->from_ns, 1);
}

static enum kt_edge_state state_at_start(const struct edges *edges,
					 const struct kt_request *request)
{
	if (request->public.side == KUTAP_SIDE_CLIENT)
		return is_before(edges, request->read_ns) ? KT_EDGE_REPLYING : KT_EDGE_ASKING;
	if (is_before(edges, request->written_ns))
		return KT_EDGE_REPLYING;
	if (is_before(edges, request->read_ns))
		return KT_EDGE_ASKING;
	/* A server that speaks first has nothing to read. */
	return request->read_ns == KT_UNSEEN && request->written_ns != KT_UNSEEN ? KT_EDGE_IDLE
										 : KT_EDGE_UNREAD;
}

static uint8_t flags_at_start(const struct edges *edges, const struct kt_request *request)
{
	const struct kutap_request *public = &request->public;
	const struct kutap_thread *thread = public->thread;
	uint64_t served_id = public->side == KUTAP_SIDE_SERVER ? public->id : public->parent_id;
	uint8_t flags = is_before(edges, request->accepted_ns) ? KT_EDGE_ACCEPTED : 0;

	if (request->accepted_ns != KT_UNSEEN ||
	    (public->accept_queue_ns && request->read_ns == KT_UNSEEN))
		flags |= KT_EDGE_FIRST;
	if (thread && thread->index < edges->thread_capacity &&
	    edges->works_for[thread->index] == served_id)
		flags |= KT_EDGE_CURRENT;
	return flags;
}

static int put_request(struct edges *edges, enum kt_edge_list list,
		       const struct kt_request *request, bool had_begun)
{
	const struct kutap_request *public = &request->public;
	struct kutap_event socket = { .name = request->endpoint.path,
				      .data = request->endpoint.socket };
	struct kt_edge_request edge = {
		.start_ns = MAX(public->start_ns - edges->window->from_ns, 0),
		.earlier_min_ns = request->earlier_min_ns,
		.earlier_count = request->earlier_count,
		.request_flags = public->flags,
	};
	uint64_t index = edges->counts[list]++;
	char text[KT_EDGE_TEXT_BYTES];

	if (had_begun) {
		edge.thread = stored_thread(edges, public->thread);
		edge.peer_thread = stored_thread(edges, public->peer_thread);
		edge.id = public->id;
		edge.parent_id = public->parent_id;
		edge.request_sequence = public->request_sequence;
		edge.reply_sequence = public->reply_sequence;
		edge.state = state_at_start(edges, request);
		edge.flags = flags_at_start(edges, request);
	}
	if (edges->redactor)
		kt_redact_resource(edges->redactor, &socket, socket.name);
	edge.socket = *(const struct kutap_socket *)socket.data;
	edge.socket.flags =
		public->side == KUTAP_SIDE_SERVER ? KUTAP_SOCKET_ACCEPTED : KUTAP_SOCKET_CONNECTED;
	return put_name(edges, KT_NAME_EDGE_REQUEST, KT_EDGE_REQUEST_SCOPE(list), index,
			kt_edge_pack(&edge, sizeof(edge), text))
		       ?: put_name(edges, KT_NAME_EDGE_REQUEST, KT_EDGE_PATH_SCOPE(list), index,
				   socket.name);
}

static int take_request(const struct kt_request *request, void *context)
{
	struct edges *edges = context;
	const struct kt_selection *window = edges->window;
	const struct kutap_request *public = &request->public;
	int64_t end_ns = public->start_ns + public->dur_ns;
	uintptr_t key = kt_mix(0, request->endpoint.key) ?: 1;
	bool is_old = kt_table_find(&edges->old_connections, key, NULL, NULL);
	bool has_past = request->earlier_count || public->flags & CONNECTION_FLAGS;
	bool had_begun = public->start_ns < window->from_ns ||
			 (!public->start_ns && public->flags & KUTAP_REQUEST_START_UNSEEN);
	int err = 0;

	if (public->start_ns >= kt_window_limit_ns(window))
		return 0;
	if (end_ns < window->from_ns) {
		if (is_old || !has_past || edges->old_connections.count >= MAX_OLD_CONNECTIONS)
			return 0;
		return kt_table_add(&edges->old_connections, key, (void *)key) ? 0 : -ENOMEM;
	}
	if (is_old)
		kt_table_remove(&edges->old_connections, key, (void *)key);
	if (had_begun || (is_old && has_past))
		err = put_request(edges,
				  public->side == KUTAP_SIDE_SERVER ? KT_EDGE_SERVERS
								    : KT_EDGE_CLIENTS,
				  request, had_begun);
	if (end_ns >= kt_window_limit_ns(window) ||
	    (end_ns >= window->to_ns && public->flags & KUTAP_REQUEST_UNFINISHED))
		err = err ?: put_request(edges, KT_EDGE_UNFINISHED, request, false);
	return err;
}

static int take_transfer(const struct kt_transfer *transfer, void *context)
{
	struct edges *edges = context;
	size_t index = transfer->thread->index;

	if (transfer->time_ns >= edges->window->from_ns)
		return 0;
	if (!kt_reserve(edges->works_for, edges->thread_capacity, index + 1))
		return -ENOMEM;
	edges->works_for[index] = transfer->works_for_id;
	return 0;
}

/* Other names have addresses or paths spelled into them, and are left to the window's events. */
static const char *redacted_name(struct kt_redactor *redactor,
				 const struct kutap_resource *resource)
{
	struct kutap_event file = { 0 };

	if (resource->kind == KUTAP_RESOURCE_DEVICE)
		return resource->name;
	if (resource->kind == KUTAP_RESOURCE_FILE)
		kt_redact_resource(redactor, &file, resource->name);
	return file.name;
}

static int put_wait(const struct edges *edges, const struct kt_wait *wait)
{
	const struct kutap_resource *resource = wait->resource;
	int64_t from_ns = edges->window->from_ns;
	struct kt_edge_wait edge = {
		.blocker = stored_thread(edges, wait->blocker),
		.peer = stored_thread(edges, resource ? resource->peer : NULL),
		.queued_ns = MAX(wait->queued_ns - MAX(from_ns - wait->start_ns, 0), 0),
		.kind = resource ? resource->kind : 0,
		.detail = wait->detail,
	};
	char text[KT_EDGE_TEXT_BYTES];
	const char *parts[KT_EDGE_PARTS] = {
		[KT_EDGE_WAIT] = kt_edge_pack(&edge, sizeof(edge), text),
		[KT_EDGE_DISK] = wait->device ? wait->device->name : NULL,
	};
	int err = 0;

	if (resource) {
		parts[KT_EDGE_RESOURCE_NAME] =
			edges->redactor ? redacted_name(edges->redactor, resource) : resource->name;
		parts[KT_EDGE_RESOURCE_DEVICE] = resource->device;
		parts[KT_EDGE_RESOURCE_LIMIT] = resource->limit;
	}
	for (enum kt_edge_part part = 0; part < KT_EDGE_PARTS && !err; part++)
		err = put_name(edges, KT_NAME_EDGE_WAIT,
			       KT_EDGE_WAIT_SCOPE(part, wait->thread->tid),
			       MAX(wait->start_ns - from_ns, 0), parts[part]);
	return err;
}

static bool needs_outside(struct edges *edges, const struct kt_wait *wait)
{
	const struct kt_selection *window = edges->window;

	/* One within the window may still be named only after it, as its call ends. */
	if (wait->start_ns <= window->from_ns || wait->end_ns >= window->to_ns ||
	    edges->past_window)
		return true;
	if (kt_names_get(&window->trace->names, KT_NAME_EDGE_WAIT,
			 KT_EDGE_WAIT_SCOPE(KT_EDGE_WAIT, wait->thread->tid), wait->start_ns))
		return true;
	/* What its blocker did may have been earlier. */
	return window->from_ns && wait->blocker && wait->end_ns - wait->start_ns >= NS_PER_MS &&
	       edges->blocked_count++ < MAX_BLOCKED_WAITS;
}

static int take_wait(const struct kt_wait *wait, void *context)
{
	struct edges *edges = context;

	if (wait->start_ns >= edges->window->to_ns || wait->end_ns <= edges->window->from_ns ||
	    (!wait->resource && !wait->blocker && wait->detail == KT_DETAIL_NONE))
		return 0;
	return needs_outside(edges, wait) ? put_wait(edges, wait) : 0;
}

static int take_event(const struct kutap_event *event, void *context)
{
	struct edges *edges = context;

	edges->past_window = event->time_ns >= kt_window_limit_ns(edges->window);
	return 0;
}

int kt_edges_write(struct kutap_trace *trace, const struct kt_selection *window,
		   struct kt_redactor *redactor, struct kt_writer *writer,
		   struct kutap_error *error)
{
	struct edges edges = { window, redactor, writer, error };
	struct kt_pass pass = {
		.event_types = KT_RESOURCE_EVENTS,
		.all_idle_threads = true,
		.on_event = take_event,
		.on_request = take_request,
		.on_transfer = take_transfer,
		.services = kt_services_new(),
		.on_wait = take_wait,
		.resources = kt_resources_new(),
		.context = &edges,
	};
	int err = pass.services && pass.resources ? kt_pass_run(&pass, trace, error)
						  : kt_no_memory(error);

	kt_pass_close(&pass);
	kt_services_free(pass.services);
	kt_resources_free(pass.resources);
	kt_table_free(&edges.old_connections, NULL);
	free(edges.works_for);
	return err;
}
