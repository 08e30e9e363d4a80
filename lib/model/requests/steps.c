// SPDX-License-Identifier: MIT
/* Applies each step of a socket to its connection, and to the thread that took it. */
#include "model/requests/tracker.h"

void kt_requests_set_limit(struct kt_requests *requests, size_t max_connections)
{
	requests->max_connections = max_connections;
}

/* A write may be preempted long after its client has the data, so its return says nothing. */
static int64_t last_send_ns(const struct kt_actor *actor, const struct kt_connection *connection,
			    int64_t call_ns)
{
	int64_t time_ns = MAX(call_ns, actor->woken_ns);

	if (connection->peer && actor->delivered_to == connection->peer)
		return MAX(time_ns, actor->delivered_ns);
	return time_ns;
}

void kt_end_write(struct kt_requests *requests, struct kt_actor *actor, bool has_result,
		  int64_t result)
{
	struct kt_connection *connection = actor->writing;
	/* After a gap, the return may be a later call's. */
	bool is_sure = has_result && !kt_gap_since(requests, actor->call_ns);

	actor->writing = NULL;
	if (!connection->in_use)
		return;
	result = has_result ? MIN(result, INT32_MAX) : 0;
	if (connection->peer)
		kt_unread_wrote(requests, connection->peer, actor->writer,
				is_sure ? MAX(result, 0) : -1);
	connection->wrote_unpaired &= result > 0 || !has_result;
	if (connection->turn.id != actor->write_turn_id)
		return;
	/* Another thread may have written since. */
	if (has_result && actor->write_sequence && connection->turn.last_thread == actor->writer)
		connection->next_write = actor->write_sequence + MAX(result, 0);
	kt_turn_wrote(connection, result, is_sure ? last_send_ns(actor, connection, 0) : 0);
}

static enum kt_pause pause_before_write(const struct kt_actor *actor,
					const struct kt_connection *connection,
					const struct kutap_thread *thread)
{
	const struct kt_turn *turn = &connection->turn;
	bool stayed = actor->works_for_id == turn->id;

	if (turn->phase != KT_PHASE_REPLYING)
		return KT_PAUSE_NONE;
	if (!stayed || !turn->last_thread || turn->last_thread->index != thread->index ||
	    actor->idle_ns > MAX(turn->tail_ns, actor->held_ns))
		return KT_PAUSE_IDLE;
	return actor->held_ns > turn->tail_ns ? KT_PAUSE_HELD : KT_PAUSE_NONE;
}

static void check_sequence(struct kt_step *step, uint32_t *next)
{
	int32_t jump = step->sequence - *next;

	if (step->sequence && *next) {
		step->follows = !jump;
		step->jumps = jump > 0 || jump < -KT_MAX_REORDERING;
	}
	*next = step->sequence && step->bytes ? step->sequence + step->bytes : 0;
}

static void take_write(struct kt_requests *requests, struct kt_connection *connection,
		       struct kt_actor *actor, struct kt_step *step)
{
	const struct kt_unread *unread = kt_unread_oldest(connection);
	int64_t event_ns = step->time_ns;
	/* A WRITE that comes late, in a call of unknown age, may be of data that was read long ago. */
	bool is_stale = step->bytes && step->call_ns == event_ns && actor->call_ns &&
			kt_gap_since(requests, actor->call_ns);

	if (requests->has_late_writes)
		kt_late_date_write(requests, connection, actor, step);
	else
		step->time_ns = MIN(last_send_ns(actor, connection, step->call_ns), event_ns);
	step->pause = kt_is_server(connection) ? pause_before_write(actor, connection, step->thread)
					       : KT_PAUSE_IDLE;
	check_sequence(step, &connection->next_write);
	step->follows &= !is_stale;
	if (kt_owes_reply(actor)) {
		step->parent = actor->works_for;
		step->parent_id = actor->works_for_id;
	}
	step->is_early = !kt_is_server(connection) && connection->turn.phase == KT_PHASE_ASKING &&
			 unread && unread->arrived_ns < step->call_ns &&
			 unread->arrived_ns > connection->turn.start_ns &&
			 !kt_gap_since(requests, connection->turn.start_ns);
	if (connection->service)
		kt_turn_step(requests, connection, step);
	/* A local client's reads are then part of the reply too. */
	if (kt_is_server(connection) && !connection->turn.pauses)
		step->pause = KT_PAUSE_NONE;
	if (kt_is_server(connection))
		kt_work_for(actor, connection, connection->turn.phase ? connection->turn.id : 0);
	else if (connection->service && !connection->overlapped)
		kt_work_for(actor, connection->parent, connection->parent_id);
	connection->wrote_unpaired = !connection->peer;
	if (connection->peer && !connection->peer->closed && !is_stale) {
		if (requests->has_late_writes)
			kt_late_queue_write(requests, connection->peer, step);
		else
			kt_unread_write(requests, connection->peer, step, event_ns);
	}
	if (!step->bytes) {
		actor->writing = connection;
		actor->writer = step->thread;
		actor->write_turn_id = connection->turn.id;
		actor->write_sequence = step->sequence;
	}
}

void kt_note_server_thread(struct kt_requests *requests, const struct kt_connection *connection,
			   const struct kutap_thread *thread, bool accepts)
{
	struct kt_service_state *state = &requests->service_states[connection->service->index];
	const struct kutap_thread **known = accepts ? &state->acceptor : &state->reader;

	if (*known != thread &&
	    !kt_services_name(requests->services, connection->service, thread, accepts))
		kt_requests_no_memory(requests);
	*known = thread;
}

static void take_read(struct kt_requests *requests, struct kt_connection *connection,
		      struct kt_actor *actor, struct kt_step *step)
{
	check_sequence(step, &connection->next_read);
	kt_unread_read(requests, connection, step);
	/* What was already there when the last read ended is part of the same reply. */
	step->pause = step->data.arrived_ns != KT_UNSEEN &&
				      step->data.arrived_ns <= connection->last_read_ns &&
				      step->time_ns - connection->last_read_ns <= KT_SILENCE_NS
			      ? KT_PAUSE_NONE
			      : step->data.pause;
	if (connection->service)
		kt_turn_step(requests, connection, step);
	connection->last_read_ns = step->time_ns;
	connection->wrote_unpaired = false;
	if (kt_is_server(connection)) {
		kt_note_server_thread(requests, connection, step->thread, false);
		kt_work_for(actor, connection, connection->turn.id);
	} else if (connection->service) {
		kt_work_for(actor, connection->parent, connection->parent_id);
		actor->held_ns = step->time_ns;
	}
}

static void give_transfer(struct kt_requests *requests, const struct kt_connection *connection,
			  const struct kt_actor *actor, const struct kutap_event *event,
			  const struct kt_unread *data, int64_t awaited_since_ns)
{
	const struct kt_turn *turn = &connection->turn;
	struct kt_transfer transfer = {
		.step = event->code,
		.thread = event->thread,
		.time_ns = event->time_ns,
		.endpoint = kt_connection_endpoint(connection),
		.works_for_id = actor->works_for_id,
		.arrived_ns = data ? data->arrived_ns : KT_UNSEEN,
		.sender = data ? data->sender : NULL,
		.sent_ns = data ? data->sent_ns : KT_UNSEEN,
		.awaited_since_ns =
			connection->hangup_ns == KT_UNSEEN ? awaited_since_ns : KT_UNSEEN,
		.is_new = event->code == KUTAP_STEP_ACCEPT ||
			  (requests->has_late_writes && !connection->has_transfers),
	};

	if (turn->phase != KT_PHASE_NONE) {
		transfer.request_id = turn->id;
		transfer.request_start_ns = turn->start_ns;
		transfer.request_thread = turn->thread;
		transfer.request_flags = turn->flags | kt_connection_flags(connection, true) |
					 (turn->long_pauses ? KUTAP_REQUEST_STREAM : 0);
	}
	if (!requests->result)
		requests->result = requests->on_transfer(&transfer, requests->context);
}

void kt_give_resumed_transfer(struct kt_requests *requests, const struct kt_connection *connection,
			      const struct kt_connection *served)
{
	struct kt_actor actor = { .works_for_id = served ? served->turn.id : 0 };
	struct kutap_event event = {
		.thread = connection->turn.thread,
		.code = connection->turn.phase == KT_PHASE_NONE ? KUTAP_STEP_ACCEPT
			: kt_is_server(connection)		? KUTAP_STEP_READ
								: KUTAP_STEP_WRITE,
	};

	if (requests->on_transfer)
		give_transfer(requests, connection, &actor, &event, NULL, KT_UNSEEN);
}

/*
 * A read that was asleep as the recording began may have no step, but it took what came. If that
 * data woke the thread which now writes, the time of the read is known too.
 */
static void take_unseen_read(struct kt_requests *requests, struct kt_connection *connection,
			     struct kt_actor *actor, const struct kutap_thread *thread)
{
	const struct kt_unread *data = kt_unread_oldest(connection);
	struct kt_step step = { .thread = thread, .time_ns = actor->first_woken_ns };

	if (data && kt_is_server(connection) && step.time_ns && step.time_ns >= data->arrived_ns &&
	    step.time_ns - data->arrived_ns <= KT_PROMPT_NS &&
	    !kt_gap_since(requests, data->arrived_ns)) {
		step.call_ns = step.time_ns;
		step.bytes = data->bytes;
		step.sequence = data->sequence;
		take_read(requests, connection, actor, &step);
	}
	kt_unread_clear(requests, connection);
}

static void take_transfer(struct kt_requests *requests, struct kt_connection *connection,
			  struct kt_actor *actor, const struct kutap_event *event, int64_t call_ns)
{
	struct kt_step step = {
		.thread = event->thread,
		.time_ns = event->time_ns,
		.call_ns = call_ns,
		.bytes = event->value,
		.sequence = event->detail,
		.is_write = event->code == KUTAP_STEP_WRITE,
	};
	struct kutap_event dated = *event;
	bool replies;

	if (step.is_write && !connection->saw_start && !connection->has_transfers &&
	    !connection->resumed_flags && !requests->has_late_writes)
		take_unseen_read(requests, connection, actor, event->thread);
	replies = step.is_write && kt_is_server(connection) &&
		  connection->turn.phase == KT_PHASE_ASKING;
	(step.is_write ? take_write : take_read)(requests, connection, actor, &step);
	connection->turn.last_thread = event->thread;
	connection->last_ns = step.time_ns;
	if (requests->has_late_writes)
		dated.time_ns = step.call_ns;
	if (requests->on_transfer)
		give_transfer(
			requests, connection, actor, &dated, step.is_write ? NULL : &step.data,
			replies && connection->turn.phase ? connection->turn.start_ns : KT_UNSEEN);
	connection->has_transfers = true;
}

/* splice() takes data without a READ. What came after this send reached a local peer is newer. */
static bool answers_unseen_read(const struct kt_connection *connection)
{
	const struct kt_unread *data = kt_unread_oldest(connection);
	const struct kt_connection *peer = connection->peer;

	return data && kt_is_server(connection) && !connection->has_transfers &&
	       !(peer && peer->ahead.bytes && peer->ahead.first_ns <= data->arrived_ns);
}

static void end_send(struct kt_actor *actor, int64_t time_ns)
{
	actor->call_ns = time_ns;
	actor->send = (struct kt_send){ .waker = actor->send.waker };
}

static void take_late_transfer(struct kt_requests *requests, struct kt_connection *connection,
			       struct kt_actor *actor, struct kutap_event event)
{
	struct kutap_event write;

	if (event.code == KUTAP_STEP_WRITE) {
		uint32_t taken = MIN(connection->early_bytes, event.value);

		event.value -= taken;
		event.detail = (uint32_t)(event.detail + (event.detail ? taken : 0));
		connection->early_bytes = 0;
		if (answers_unseen_read(connection))
			kt_unread_clear(requests, connection);
	} else {
		/* Its writer may be preempted for so long that another thread reads the answer. */
		if (kt_late_overtaken_write(connection, &event, &write)) {
			take_transfer(requests, connection, &requests->actors[write.thread->index],
				      &write, write.time_ns);
			connection->early_bytes += write.value;
		}
		kt_late_read(requests, connection, actor, &event);
	}
	if (event.value)
		take_transfer(requests, connection, actor, &event, event.time_ns);
	end_send(actor, event.time_ns);
}

static void establish(struct kt_requests *requests, struct kt_connection *server, int64_t time_ns)
{
	if (!kt_is_server(server) || server->established_ns != KT_UNSEEN)
		return;
	server->established_ns =
		server->accepted_ns == KT_UNSEEN ? time_ns : MIN(time_ns, server->accepted_ns);
	server->saw_start = true;
	if (!server->has_transfers)
		server->turn.id = kt_new_id(requests, time_ns);
}

static void take_connect(struct kt_requests *requests, struct kt_connection *connection,
			 struct kt_actor *actor, const struct kutap_event *event, int64_t call_ns)
{
	struct kt_connection *server = connection->peer;

	connection->saw_start = true;
	connection->turn.last_thread = event->thread;
	if (kt_owes_reply(actor)) {
		connection->parent = actor->works_for;
		connection->parent_id = actor->works_for_id;
	}
	if (server && server->socket.family == KUTAP_FAMILY_UNIX)
		establish(requests, server, MAX(call_ns, actor->woken_ns));
	if (requests->on_transfer)
		give_transfer(requests, connection, actor, event, NULL, KT_UNSEEN);
}

static void take_accept(struct kt_requests *requests, struct kt_connection *connection,
			struct kt_actor *actor, const struct kutap_event *event)
{
	const struct kt_connection *client = connection->peer;
	struct kt_unread data = { .arrived_ns = connection->established_ns, .sent_ns = KT_UNSEEN };

	if (!kt_is_server(connection))
		return;
	/* After a gap, the ESTABLISH may have been an earlier connection's. */
	if (kt_gap_since(requests, data.arrived_ns) && data.arrived_ns != KT_UNSEEN &&
	    event->time_ns - data.arrived_ns > KT_PROMPT_NS)
		data.arrived_ns = connection->established_ns = connection->hangup_ns = KT_UNSEEN;
	connection->accepted_ns = connection->last_ns = event->time_ns;
	connection->saw_start = true;
	kt_note_server_thread(requests, connection, event->thread, true);
	kt_work_for(actor, NULL, 0);
	if (client && client->saw_start && !client->closed && data.arrived_ns != KT_UNSEEN) {
		data.sender = client->turn.last_thread;
		data.sent_ns = data.arrived_ns;
	}
	if (requests->on_transfer)
		give_transfer(requests, connection, actor, event, &data,
			      connection->unread ? KT_UNSEEN : data.arrived_ns);
}

/* Whether data that a server was never seen to read is gone, since later data has its ARRIVE. */
static bool was_read_unseen(const struct kt_requests *requests,
			    const struct kt_connection *connection, uint32_t sequence)
{
	const struct kt_unread *last = connection->unread;

	return last && requests->trusts_arrivals && kt_is_server(connection) &&
	       !requests->service_states[connection->service->index].reader && last->arrived &&
	       !last->written && sequence && last->sequence &&
	       (int32_t)(sequence - last->sequence) > 0 &&
	       !kt_gap_since(requests, last->arrived_ns);
}

/* Local data mostly arrives within its sender's call, but a softirq may land on any thread. */
static void take_arrival(struct kt_requests *requests, struct kt_connection *connection,
			 struct kt_actor *actor, const struct kutap_event *event)
{
	const struct kt_connection *peer = connection->peer;
	const struct kutap_thread *known = peer ? peer->turn.last_thread : NULL;
	bool is_sender = known && (actor->in_call || requests->has_late_writes) &&
			 known->pid == event->thread->pid;

	if (was_read_unseen(requests, connection, event->detail))
		requests->service_states[connection->service->index].reads_unseen = true;
	actor->delivered_to = connection;
	actor->delivered_ns = event->time_ns;
	if (requests->has_late_writes)
		kt_late_arrival(connection, event, is_sender ? event->thread : NULL);
	kt_unread_arrive(requests, connection, event, is_sender ? event->thread : NULL);
}

static void take_ending(struct kt_requests *requests, struct kt_connection *connection,
			const struct kutap_event *event)
{
	struct kt_connection *peer = connection->peer;
	bool closes = event->code == KUTAP_STEP_CLOSE;
	bool is_unix = connection->socket.family == KUTAP_FAMILY_UNIX;
	int64_t *since_ns = event->code == KUTAP_STEP_HANGUP ? &connection->hangup_ns
							     : &connection->shutdown_ns;

	if (*since_ns == KT_UNSEEN)
		*since_ns = event->time_ns;
	if (peer && event->code != KUTAP_STEP_HANGUP) {
		if (peer->hangup_ns == KT_UNSEEN)
			peer->hangup_ns = event->time_ns;
		peer->abandoned |= closes;
	}
	/* With late writes, a read of nothing is the only sign that a Unix socket's peer has shut. */
	if (peer && is_unix && requests->has_late_writes && peer->shutdown_ns == KT_UNSEEN)
		peer->shutdown_ns = event->time_ns;
	if (closes && !kt_is_server(connection))
		connection->abandoned = true;
	if (closes || (!is_unix && connection->shutdown_ns != KT_UNSEEN &&
		       connection->hangup_ns != KT_UNSEEN))
		kt_connection_close(requests, connection, event->time_ns);
}

void kt_take_step(struct kt_requests *requests, struct kt_actor *actor,
		  const struct kutap_event *event)
{
	const struct kutap_socket *socket = event->data;
	bool is_own = event->code != KUTAP_STEP_ESTABLISH && event->code != KUTAP_STEP_ARRIVE &&
		      event->code <= KUTAP_STEP_WRITE;
	int64_t call_ns = event->time_ns;
	struct kt_connection *connection;

	if (!socket || socket->flags & KUTAP_SOCKET_LISTENING || event->code > KUTAP_STEP_CLOSE)
		return;
	/* After a gap, the entry that was seen may be an earlier call's. */
	if (actor->in_call &&
	    (!kt_gap_since(requests, actor->call_ns) || call_ns - actor->call_ns <= KT_PROMPT_NS))
		call_ns = MIN(actor->call_ns, call_ns);
	if (is_own && actor->writing)
		kt_end_write(requests, actor, false, 0);
	connection = kt_connection_of(requests, event, call_ns);
	if (!connection)
		return;
	switch (event->code) {
	case KUTAP_STEP_READ:
	case KUTAP_STEP_WRITE:
		if (requests->has_late_writes)
			return take_late_transfer(requests, connection, actor, *event);
		return take_transfer(requests, connection, actor, event, call_ns);
	case KUTAP_STEP_ARRIVE:
		return take_arrival(requests, connection, actor, event);
	case KUTAP_STEP_CONNECT:
		return take_connect(requests, connection, actor, event, call_ns);
	case KUTAP_STEP_ESTABLISH:
		return establish(requests, connection, event->time_ns);
	case KUTAP_STEP_ACCEPT:
		return take_accept(requests, connection, actor, event);
	default:
		return take_ending(requests, connection, event);
	}
}
