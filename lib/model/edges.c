// SPDX-License-Identifier: MIT
#include "model/edges.h"

#include "format/edges.h"
#include "model/requests/tracker.h"

/* What the whole trace showed of a request, and still holds for a part of it. */
#define LASTING_FLAGS (KUTAP_REQUEST_LOST | KUTAP_REQUEST_OVERLAPPED | KUTAP_REQUEST_STREAM)

struct stored_request {
	struct kt_edge_request edge;
	const char *path;
	const struct kutap_thread *thread; /* these two may be NULL */
	const struct kutap_thread *peer_thread;
};

static int find_thread(struct kutap_cursor *cursor, const struct kt_edge_thread *stored,
		       const struct kutap_thread **thread, struct kutap_error *error)
{
	uint32_t tid = stored->tid & KUTAP_TID_MASK;

	*thread = NULL;
	return tid ? kt_threads_add_record(cursor->merge.cache, tid, &stored->payload, thread,
					   error)
		   : 0;
}

/* False past the end of the list, or at one that makes no sense. */
static bool read_request(const struct kutap_trace *trace, enum kt_edge_list list, uint64_t index,
			 struct stored_request *stored)
{
	const struct kt_names *names = &trace->names;
	struct kt_edge_request *edge = &stored->edge;

	if (!kt_edge_unpack(
		    kt_names_get(names, KT_NAME_EDGE_REQUEST, KT_EDGE_REQUEST_SCOPE(list), index),
		    edge, sizeof(*edge)))
		return false;
	stored->path =
		kt_names_get(names, KT_NAME_EDGE_REQUEST, KT_EDGE_PATH_SCOPE(list), index) ?: "";
	return edge->socket.family <= KUTAP_FAMILY_UNIX && edge->state <= KT_EDGE_REPLYING &&
	       edge->earlier_min_ns >= 0 && edge->earlier_min_ns < KT_TIME_LIMIT_NS;
}

/* NULL without memory, or if its side is not known. */
static struct kt_connection *find_connection(struct kt_requests *requests,
					     const struct stored_request *stored, int64_t time_ns)
{
	struct kutap_event event = {
		.time_ns = time_ns,
		.name = stored->path,
		.data = &stored->edge.socket,
		.code = KUTAP_STEP_ARRIVE,
	};
	struct kt_connection *connection = kt_connection_of(requests, &event, time_ns);

	if (!connection || !connection->service)
		return NULL;
	connection->overlapped |= !!(stored->edge.request_flags & KUTAP_REQUEST_OVERLAPPED);
	if (stored->edge.request_flags & KUTAP_REQUEST_STREAM)
		connection->streams = MAX(connection->streams, 1);
	return connection;
}

static void resume_turn(struct kt_requests *requests, struct kt_connection *connection,
			const struct stored_request *stored)
{
	bool replying = stored->edge.state == KT_EDGE_REPLYING, serves = kt_is_server(connection);
	struct kt_turn *turn = &connection->turn;

	kt_turn_open(requests, connection, turn, kt_new_id(requests, 0), 0);
	turn->phase = replying ? KT_PHASE_REPLYING : KT_PHASE_ASKING;
	turn->flags = connection->resumed_flags;
	turn->read_ns = replying || serves ? 0 : KT_UNSEEN;
	turn->written_ns = replying || !serves ? 0 : KT_UNSEEN;
	turn->thread = turn->last_thread = stored->thread;
	turn->peer_thread = stored->peer_thread;
	turn->request_sequence = stored->edge.request_sequence;
	turn->reply_sequence = replying ? stored->edge.reply_sequence : 0;
	turn->messages = 1;
	/* The request is known to go on, so its next step belongs to it after any pause. */
	turn->blocked = replying;
	connection->turns = 1;
	connection->has_transfers = true;
}

static void resume(struct kt_requests *requests, struct kt_connection *connection,
		   const struct stored_request *stored)
{
	const struct kt_edge_request *edge = &stored->edge;

	if (!connection->earlier_count) {
		connection->earlier_count = edge->earlier_count;
		connection->earlier_min_ns = edge->earlier_min_ns;
	}
	if (edge->state == KT_EDGE_IDLE && !(edge->flags & KT_EDGE_FIRST))
		return;
	connection->resumed_flags =
		KUTAP_REQUEST_START_UNSEEN | (edge->request_flags & LASTING_FLAGS);
	if (edge->flags & KT_EDGE_FIRST && kt_is_server(connection)) {
		connection->saw_start = true;
		connection->established_ns = 0;
		connection->accepted_ns = edge->flags & KT_EDGE_ACCEPTED ? 0 : KT_UNSEEN;
	}
	if (edge->state >= KT_EDGE_ASKING)
		return resume_turn(requests, connection, stored);
	/* Its likely reader. */
	connection->turn.thread = connection->turn.thread ?: stored->thread;
	if (edge->state == KT_EDGE_UNREAD)
		kt_unread_arrive(requests, connection,
				 &(struct kutap_event){ .detail = edge->request_sequence },
				 stored->peer_thread);
}

/* `servers` has the connections of the accepted requests, by their original ids. */
static int resume_stored(struct kt_requests *requests, const struct stored_request *stored,
			 struct kt_table *servers)
{
	const struct kt_edge_request *edge = &stored->edge;
	struct kt_connection *connection = find_connection(requests, stored, 0);
	struct kt_connection *served = connection;

	if (!connection)
		return requests->result;
	resume(requests, connection, stored);
	if (!kt_is_server(connection)) {
		served = kt_table_find(servers, kt_mix(0, edge->parent_id), NULL, NULL);
		connection->parent = served;
		connection->parent_id = served ? served->turn.id : 0;
	} else if (stored->thread) {
		kt_note_server_thread(requests, connection, stored->thread, false);
	}
	if (edge->state < KT_EDGE_ASKING) {
		if (connection->turn.thread && connection->turn.phase == KT_PHASE_NONE)
			kt_give_resumed_transfer(requests, connection, NULL);
		return requests->result;
	}
	if (stored->thread)
		kt_give_resumed_transfer(requests, connection, served);
	if (stored->thread && served && edge->flags & KT_EDGE_CURRENT)
		kt_thread_works_for(requests, stored->thread, served);
	if (served == connection && !kt_table_find(servers, kt_mix(0, edge->id), NULL, NULL) &&
	    !kt_table_add(servers, kt_mix(0, edge->id), connection))
		return -ENOMEM;
	return requests->result;
}

int kt_edges_resume_requests(struct kutap_cursor *cursor, struct kt_requests *requests,
			     struct kutap_error *error)
{
	struct stored_request stored;
	struct kt_table servers = { 0 };
	int err = 0;

	if (cursor->selection.from_ns > 0)
		return 0;
	for (enum kt_edge_list list = KT_EDGE_SERVERS; list <= KT_EDGE_CLIENTS; list++)
		for (uint64_t i = 0; !err && read_request(cursor->trace, list, i, &stored); i++)
			err = find_thread(cursor, &stored.edge.thread, &stored.thread, error)
				?: find_thread(cursor, &stored.edge.peer_thread, &stored.peer_thread, error)
				?: resume_stored(requests, &stored, &servers);
	kt_table_free(&servers, NULL);
	return err;
}

int kt_edges_cut_requests(struct kutap_cursor *cursor, struct kt_requests *requests)
{
	const struct kutap_trace *trace = cursor->trace;
	int64_t end_ns = trace->info.duration_ns;
	struct stored_request stored;

	if (cursor->to_ns < end_ns)
		return 0;
	for (uint64_t i = 0;
	     !requests->result && read_request(trace, KT_EDGE_UNFINISHED, i, &stored); i++) {
		struct kt_connection *connection = find_connection(requests, &stored, end_ns);
		struct kt_turn *turn = connection ? &connection->turn : NULL;

		/* An unread request has no turn, and comes out unfinished as it is. */
		if (!turn || turn->phase == KT_PHASE_NONE || turn->start_ns < stored.edge.start_ns)
			continue;
		turn->flags |=
			KUTAP_REQUEST_UNFINISHED | (stored.edge.request_flags & LASTING_FLAGS);
		/* A reply that has arrived would end the call. */
		if (!kt_is_server(connection))
			kt_unread_clear(requests, connection);
		if (turn->phase != KT_PHASE_REPLYING)
			continue;
		turn->tail_ns = MAX(turn->tail_ns, end_ns);
		turn->last_step_ns = UINT32_MAX;
		kt_tail_accept(turn);
	}
	return requests->result;
}

static const struct kutap_resource *add_resource(struct kutap_cursor *cursor,
						 struct kt_resources *resources,
						 const struct kutap_resource *resource)
{
	const struct kutap_resource *added =
		resource->name ? kt_resources_add(resources, resource) : NULL;

	if (kt_resources_out_of_memory(resources))
		kt_cursor_out_of_memory(cursor);
	return added;
}

bool kt_edges_name_wait(struct kutap_cursor *cursor, struct kt_resources *resources,
			int64_t start_ns, struct kt_wait *wait)
{
	struct kutap_resource disk = { .kind = KUTAP_RESOURCE_DEVICE }, resource = { 0 };
	const char *parts[KT_EDGE_PARTS];
	struct kt_edge_wait edge;

	/* In a later window, a sleep whose start was not read may be any. */
	if (start_ns < 0 && cursor->waits.start_ns)
		return false;
	for (enum kt_edge_part part = 0; part < KT_EDGE_PARTS; part++) {
		parts[part] =
			kt_names_get(&cursor->trace->names, KT_NAME_EDGE_WAIT,
				     KT_EDGE_WAIT_SCOPE(part, wait->thread->tid), MAX(start_ns, 0));
		if (!parts[KT_EDGE_WAIT])
			return false;
	}
	if (!kt_edge_unpack(parts[KT_EDGE_WAIT], &edge, sizeof(edge)) ||
	    edge.detail > KT_DETAIL_KERNEL_LOCK || edge.queued_ns < 0 ||
	    edge.queued_ns > KT_TIME_LIMIT_NS)
		return false;
	if (find_thread(cursor, &edge.blocker, &wait->blocker, &cursor->failure) ||
	    find_thread(cursor, &edge.peer, &resource.peer, &cursor->failure)) {
		cursor->interruption = cursor->failure.code;
		return false;
	}
	disk.name = parts[KT_EDGE_DISK];
	wait->device = add_resource(cursor, resources, &disk);
	wait->detail = edge.detail;
	wait->queued_ns = edge.queued_ns - MIN(start_ns, 0);
	resource.name = parts[KT_EDGE_RESOURCE_NAME];
	resource.device = parts[KT_EDGE_RESOURCE_DEVICE];
	resource.limit = parts[KT_EDGE_RESOURCE_LIMIT];
	resource.kind = edge.kind;
	if (resource.name)
		wait->resource = add_resource(cursor, resources, &resource);
	return resource.name;
}
