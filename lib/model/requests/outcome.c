// SPDX-License-Identifier: MIT
/* Makes a request of a turn that is over: where it ended, and what could not be told. */
#include "model/requests/tracker.h"

/* A last word before a close, such as a notice that the stream ends, is no longer than this. */
#define FAREWELL_BYTES 64
/* A reply that pauses this often, or a request in this many messages, is a stream. */
#define STREAM_PAUSES 3
/* After this many turns with unprompted data, a connection is a stream for good. */
#define STREAM_TURNS 3
#define CLEAN_TURNS 8

#define UNSURE                                                                      \
	(KUTAP_REQUEST_UNFINISHED | KUTAP_REQUEST_LOST | KUTAP_REQUEST_OVERLAPPED | \
	 KUTAP_REQUEST_STREAM)

/* A turn that is being judged, which leaves its connection as it is. */
struct ending {
	const struct kt_requests *requests;
	const struct kt_connection *connection;
	struct kt_turn turn;
	enum kt_ending kind;
	int64_t time_ns;
	/* When each end stopped sending, or INT64_MAX. Only the last turn has these. */
	int64_t client_done_ns;
	int64_t server_done_ns;
	bool client_left_at_once; /* after its request, so it gave up on nothing */
};

static int64_t or_never(int64_t time_ns)
{
	return time_ns == KT_UNSEEN ? INT64_MAX : time_ns;
}

/* A Unix socket has no step when its process exits. */
static int64_t exit_ns(const struct ending *ending, const struct kutap_thread *thread)
{
	const struct kt_requests *requests = ending->requests;

	if (ending->connection->socket.family != KUTAP_FAMILY_UNIX || !thread ||
	    thread->tid != thread->pid || thread->index >= requests->actor_capacity ||
	    ending->turn.phase != KT_PHASE_ASKING ||
	    requests->actors[thread->index].dead_ns <= MAX(ending->turn.start_ns, 0))
		return INT64_MAX;
	return requests->actors[thread->index].dead_ns;
}

static void find_closes(struct ending *ending)
{
	const struct kt_connection *connection = ending->connection;
	bool is_server = kt_is_server(connection);
	int64_t own_ns, other_ns;
	int64_t sent_ns = is_server ? connection->arrived_ns : ending->turn.asked_ns;

	ending->client_done_ns = ending->server_done_ns = INT64_MAX;
	if (ending->kind != KT_ENDING_LAST)
		return;
	own_ns = MIN(or_never(connection->shutdown_ns), exit_ns(ending, ending->turn.thread));
	other_ns = MIN(or_never(connection->hangup_ns), exit_ns(ending, ending->turn.peer_thread));
	ending->client_done_ns = is_server ? other_ns : own_ns;
	ending->server_done_ns = is_server ? own_ns : other_ns;
	ending->client_left_at_once =
		ending->client_done_ns <= MAX(sent_ns, ending->turn.start_ns) + KT_PROMPT_NS;
}

/* Whether requests went before this one, or may have. */
static bool is_later(const struct ending *ending)
{
	return !ending->turn.is_first;
}

/* The local client's last read, if it has gone on without reading more; else KT_UNSEEN. */
static int64_t client_last_read_ns(const struct ending *ending)
{
	const struct kt_connection *client = ending->connection->peer;

	if (!client || !kt_is_server(ending->connection) || ending->connection->overlapped ||
	    client->last_read_ns < ending->turn.written_ns ||
	    kt_gap_since(ending->requests, client->last_read_ns))
		return KT_UNSEEN;
	return ending->kind == KT_ENDING_NEXT || client->closed ? client->last_read_ns : KT_UNSEEN;
}

static bool closes_after_tail(const struct ending *ending)
{
	return ending->server_done_ns <= ending->turn.tail_ns + KT_PROMPT_NS;
}

/* Whether a tail is the server's last word as the connection ends. */
static bool is_farewell(const struct ending *ending)
{
	const struct kt_turn *turn = &ending->turn;

	if (turn->long_pauses > 1)
		return false;
	if (ending->client_done_ns < turn->tail_ns && !ending->client_left_at_once &&
	    turn->tail_bytes <= FAREWELL_BYTES)
		return true;
	if (!closes_after_tail(ending))
		return false;
	return turn->tail_bytes <= FAREWELL_BYTES ||
	       (is_later(ending) && turn->pause == KT_PAUSE_IDLE && !turn->cut_at_buffer);
}

/* Whether a tail is the rest of a reply that stalled, for which the client was waiting. */
static bool was_awaited(const struct ending *ending)
{
	const struct kt_connection *connection = ending->connection;
	const struct kt_turn *turn = &ending->turn;
	int64_t read_ns = client_last_read_ns(ending);
	int64_t next_ns = ending->kind == KT_ENDING_NEXT
				  ? ending->time_ns
				  : MIN(ending->client_done_ns, ending->server_done_ns);

	if (turn->long_pauses >= STREAM_PAUSES || !turn->long_pauses || connection->streams ||
	    !turn->messages || next_ns < turn->tail_ns ||
	    (read_ns != KT_UNSEEN && read_ns < turn->tail_ns - KT_PROMPT_NS))
		return false;
	if (turn->pause == KT_PAUSE_HELD)
		return true;
	if (next_ns - turn->tail_ns > (turn->tail_ns - turn->end_ns) / 4)
		return false;
	/* A client also acts at once on a notice, so the reply must not have looked complete. */
	return turn->cut_at_buffer || turn->replies < connection->most_replies ||
	       (!connection->earlier_count && ending->kind == KT_ENDING_LAST);
}

static void judge_tail(struct ending *ending)
{
	struct kt_turn *turn = &ending->turn;
	bool farewell = is_farewell(ending);

	if (!farewell && (kt_tail_is_brief(turn) || was_awaited(ending)))
		return kt_tail_accept(turn);
	turn->reply_bytes -= turn->tail_bytes;
	if (!farewell)
		turn->flags |= KUTAP_REQUEST_STREAM;
}

/* Each of these returns false if the turn is no request. */
static bool judge_answered(struct ending *ending)
{
	const struct kt_connection *connection = ending->connection;
	struct kt_turn *turn = &ending->turn;
	bool is_server = kt_is_server(connection);
	int64_t read_ns = client_last_read_ns(ending);

	if (is_server && ending->client_done_ns < turn->written_ns && turn->messages) {
		if (!ending->client_left_at_once) {
			turn->flags |= KUTAP_REQUEST_UNFINISHED;
			turn->end_ns = ending->client_done_ns;
			return true;
		}
		/* The two ends said goodbye. On a new connection, the client only shut its half. */
		if (is_later(ending) && turn->reply_bytes <= FAREWELL_BYTES)
			return false;
	}
	if (!turn->messages && closes_after_tail(ending) && !turn->pauses &&
	    turn->reply_bytes <= FAREWELL_BYTES)
		return false;
	if (turn->pauses)
		judge_tail(ending);
	else if (turn->last_step_ns <= KT_PROMPT_NS && turn->last_bytes <= FAREWELL_BYTES &&
		 closes_after_tail(ending))
		turn->end_ns -= turn->last_step_ns;
	if (!is_server)
		return true;
	if (ending->client_done_ns < turn->end_ns && !ending->client_left_at_once)
		turn->end_ns = MAX(ending->client_done_ns, turn->written_ns);
	if (read_ns != KT_UNSEEN && read_ns < turn->end_ns &&
	    turn->end_ns - read_ns <= KT_PROMPT_NS)
		turn->end_ns = read_ns;
	return true;
}

/* Until when it is sure that a connection had no steps after that time. */
static int64_t seen_until_ns(const struct kt_requests *requests, int64_t time_ns)
{
	if (!kt_gap_since(requests, time_ns))
		return INT64_MAX;
	return requests->earlier_gap_end_ns > time_ns ? time_ns
						      : MAX(requests->gap_start_ns, time_ns);
}

/* With late writes a Unix socket has no CLOSE. Its reader may have closed it, and gone on. */
static bool may_have_closed(const struct ending *ending)
{
	const struct kt_requests *requests = ending->requests;
	const struct kt_turn *turn = &ending->turn;
	const struct kt_actor *actor;

	if (!requests->has_late_writes || ending->connection->socket.family != KUTAP_FAMILY_UNIX ||
	    !turn->thread || turn->thread->index >= requests->actor_capacity)
		return false;
	actor = &requests->actors[turn->thread->index];
	if (actor->dead_ns > turn->start_ns)
		return true;
	if (kt_is_server(ending->connection))
		return actor->works_for_id != turn->id;
	return ending->connection->peer && ending->connection->peer->turn.phase == KT_PHASE_NONE &&
	       ending->connection->peer->has_transfers && !ending->connection->peer->unread;
}

static bool judge_unanswered(struct ending *ending)
{
	const struct kt_connection *connection = ending->connection;
	const struct kt_unread *reply =
		kt_is_server(connection) ? NULL : kt_unread_oldest(connection);
	struct kt_turn *turn = &ending->turn;
	int64_t end_ns = MIN(ending->time_ns, ending->server_done_ns);
	int64_t seen_ns = seen_until_ns(ending->requests, turn->asked_ns);
	bool closed = ending->server_done_ns != INT64_MAX || connection->abandoned;

	turn->end_ns = turn->asked_ns;
	if (turn->flags & KUTAP_REQUEST_STREAM ||
	    (turn->messages >= STREAM_PAUSES && turn->read_ns != KT_UNSEEN &&
	     turn->asked_ns - turn->read_ns > KT_SILENCE_NS)) {
		turn->flags |= KUTAP_REQUEST_STREAM;
		return true;
	}
	if (ending->server_done_ns < turn->start_ns)
		return false;
	if (is_later(ending) &&
	    (ending->client_left_at_once || (closed && end_ns - turn->start_ns <= KT_PROMPT_NS)))
		return false;
	if (reply && reply->arrived_ns >= turn->start_ns) {
		turn->end_ns = reply->arrived_ns;
	} else if (ending->client_left_at_once && closed) {
		turn->flags |= KUTAP_REQUEST_STREAM;
	} else {
		turn->flags |= KUTAP_REQUEST_UNFINISHED;
		/* It has shut its half and waits, or it has gone. */
		if (ending->client_left_at_once || (!closed && may_have_closed(ending)))
			turn->flags |= KUTAP_REQUEST_STREAM;
		turn->end_ns =
			ending->client_left_at_once ? end_ns : MIN(end_ns, ending->client_done_ns);
	}
	if (ending->kind == KT_ENDING_LOST && seen_ns == INT64_MAX)
		seen_ns = turn->asked_ns;
	/* Its local client got a reply whose write was not seen. */
	if (turn->read_ns != KT_UNSEEN && connection->peer &&
	    connection->peer->arrived_ns > turn->asked_ns)
		seen_ns = turn->asked_ns;
	if (seen_ns < turn->end_ns) {
		turn->flags |= KUTAP_REQUEST_LOST;
		turn->end_ns = seen_ns;
	}
	return true;
}

uint32_t kt_connection_flags(const struct kt_connection *connection, bool is_long)
{
	return (connection->overlapped ? KUTAP_REQUEST_OVERLAPPED : 0) |
	       (connection->streams > !is_long ? KUTAP_REQUEST_STREAM : 0);
}

static const struct kutap_thread *likely_reader(const struct ending *ending)
{
	const struct kt_connection *connection = ending->connection;
	const struct kt_service_state *service =
		&ending->requests->service_states[connection->service->index];

	if (connection->turn.thread)
		return connection->turn.thread;
	if (connection->saw_start && connection->accepted_ns == KT_UNSEEN)
		return service->acceptor ?: service->reader;
	return service->reader ?: service->acceptor;
}

static void describe_server(const struct ending *ending, struct kt_request *request)
{
	const struct kt_connection *connection = ending->connection;
	const struct kt_turn *turn = &ending->turn;
	struct kutap_request *result = &request->public;
	int64_t end_ns = result->start_ns + result->dur_ns;
	int64_t taken_ns = turn->read_ns != KT_UNSEEN ? turn->read_ns : or_never(turn->written_ns);

	result->thread = turn->thread ?: likely_reader(ending);
	result->bytes_in = turn->request_bytes;
	result->bytes_out = turn->reply_bytes;
	result->queued_ns = MAX(MIN(taken_ns, end_ns) - turn->start_ns, 0);
	if (!turn->is_first)
		return;
	if (connection->accepted_ns >= turn->start_ns)
		request->accepted_ns = connection->accepted_ns;
	if (connection->established_ns != KT_UNSEEN && !ending->requests->has_late_writes)
		result->accept_queue_ns = MAX(MIN(or_never(connection->accepted_ns), end_ns) -
						      connection->established_ns,
					      0);
}

static bool judge(struct ending *ending, struct kt_request *request)
{
	const struct kt_connection *connection = ending->connection;
	const struct kt_turn *turn = &ending->turn;
	bool is_answered = turn->phase == KT_PHASE_REPLYING;
	struct kutap_request *result = &request->public;

	find_closes(ending);
	if (!(is_answered ? judge_answered(ending) : judge_unanswered(ending)))
		return false;
	*request = (struct kt_request){
		.public = {
			.id = turn->id,
			.start_ns = turn->start_ns,
			.dur_ns = MAX(turn->end_ns - turn->start_ns, 0),
			.thread = turn->thread,
			.peer_thread = turn->peer_thread,
			.request_sequence = turn->request_sequence,
			.reply_sequence = turn->reply_sequence,
			.side = connection->side,
			.last_thread = is_answered ? turn->last_thread : NULL,
			.port = connection->service->port,
		},
		.endpoint = kt_connection_endpoint(connection),
		.accepted_ns = KT_UNSEEN,
		.read_ns = turn->read_ns,
		.written_ns = turn->written_ns,
		.last_thread = is_answered ? turn->last_thread : NULL,
		.earlier_count = connection->earlier_count,
		.earlier_min_ns = connection->earlier_min_ns,
		.is_first = turn->is_first,
	};
	result->flags =
		turn->flags | kt_connection_flags(connection, result->dur_ns > KT_SILENCE_NS);
	if (!turn->start_ns)
		result->flags |= connection->resumed_flags;
	if (kt_is_server(connection)) {
		describe_server(ending, request);
	} else {
		result->parent_id = turn->messages ? connection->parent_id : 0;
		result->bytes_in = turn->reply_bytes;
		result->bytes_out = turn->request_bytes;
		if (turn->reply_dated)
			result->queued_ns = MIN(turn->read_ns - turn->asked_ns, result->dur_ns);
	}
	return true;
}

/* Small messages that each got a write, where one message and one write is the rule. */
static bool looks_pipelined(const struct kt_connection *connection)
{
	const struct kt_turn *turn = &connection->turn;

	return turn->messages > 1 && turn->replies + turn->pauses == turn->messages &&
	       kt_is_server(connection) && connection->earlier_count >= CLEAN_TURNS &&
	       connection->most_replies == 1 && turn->request_bytes < KT_BUFFER_BYTES &&
	       turn->reply_bytes < KT_BUFFER_BYTES;
}

static void remember(struct kt_connection *connection, const struct kt_turn *turn, int64_t dur_ns)
{
	bool is_first = !connection->earlier_count;

	if (turn->flags & KUTAP_REQUEST_STREAM) {
		connection->streams =
			MIN(connection->streams + MAX(turn->long_pauses, 1), STREAM_TURNS);
		connection->clean_turns = 0;
	} else if (connection->streams && connection->streams < STREAM_TURNS &&
		   dur_ns <= KT_SILENCE_NS && ++connection->clean_turns == CLEAN_TURNS) {
		connection->streams = 0;
	}
	if (turn->flags & UNSURE || !turn->messages ||
	    (!turn->start_ns && connection->resumed_flags))
		return;
	connection->earlier_count += connection->earlier_count < UINT32_MAX;
	connection->earlier_min_ns = is_first ? dur_ns : MIN(connection->earlier_min_ns, dur_ns);
	connection->fewest_replies =
		is_first ? turn->replies : MIN(connection->fewest_replies, turn->replies);
	connection->most_replies = MAX(connection->most_replies, turn->replies);
}

static enum kutap_outcome outcome_of(const struct kt_request *request)
{
	uint32_t flags = request->public.flags;

	if (flags & (KUTAP_REQUEST_LOST | KUTAP_REQUEST_OVERLAPPED | KUTAP_REQUEST_STREAM) ||
	    !kt_request_was_asked(request))
		return KUTAP_OUTCOME_UNSURE;
	return flags & KUTAP_REQUEST_UNFINISHED ? KUTAP_OUTCOME_UNFINISHED : KUTAP_OUTCOME_MEASURED;
}

static void give(struct kt_requests *requests, struct kt_request *request)
{
	request->public.outcome = outcome_of(request);
	if (requests->on_request && !requests->result)
		requests->result = requests->on_request(request, requests->context);
}

void kt_turn_end(struct kt_requests *requests, struct kt_connection *connection,
		 enum kt_ending kind, int64_t time_ns)
{
	struct ending ending;
	struct kt_request request;

	if (connection->turn.phase == KT_PHASE_NONE)
		return;
	connection->overlapped |= looks_pipelined(connection);
	ending = (struct ending){ requests, connection, connection->turn, kind, time_ns };
	connection->turn.phase = KT_PHASE_NONE;
	if (judge(&ending, &request)) {
		remember(connection, &ending.turn, request.public.dur_ns);
		if (!ending.turn.was_taken)
			give(requests, &request);
	}
}

/* The request that a server has not begun to read or, if it may greet, the greeting that it owes. */
static bool judge_unread(struct kt_requests *requests, const struct kt_connection *connection,
			 bool may_greet, int64_t time_ns, struct kt_request *request)
{
	const struct kt_unread *data = kt_unread_oldest(connection);
	const struct kt_connection *client = connection->peer;
	struct ending ending = { requests, connection, .kind = KT_ENDING_LAST, .time_ns = time_ns };
	const struct kt_service_state *service =
		&requests->service_states[connection->service->index];
	int64_t established_ns = connection->established_ns;

	if (data) {
		/* The server's calls are not seen, as with io_uring: this may have had its reply. */
		if ((service->reads_unseen && !service->reader) ||
		    (!connection->has_transfers && client &&
		     client->last_read_ns > data->arrived_ns))
			ending.kind = KT_ENDING_LOST;
		kt_turn_open(requests, connection, &ending.turn, data->id ?: (uint64_t)time_ns + 1,
			     data->arrived_ns);
		ending.turn.peer_thread = data->sender;
		ending.turn.request_sequence = data->sequence;
	} else if (established_ns != KT_UNSEEN && connection->accepted_ns == KT_UNSEEN &&
		   !connection->has_transfers &&
		   (requests->has_late_writes ? service->speaks_first : may_greet)) {
		kt_turn_open(requests, connection, &ending.turn, connection->turn.id,
			     established_ns);
	} else {
		return false;
	}
	return judge(&ending, request);
}

void kt_turns_finish(struct kt_requests *requests, struct kt_connection *connection,
		     int64_t time_ns)
{
	struct kt_unread *data = kt_unread_oldest(connection);
	bool has_unread = kt_is_server(connection) && connection->turn.phase != KT_PHASE_ASKING;
	struct kt_request request;

	if (has_unread && data) {
		data->id = data->id ?: kt_new_id(requests, time_ns);
		if (connection->turn.phase == KT_PHASE_REPLYING)
			connection->overlapped |= data->arrived_ns < connection->turn.end_ns;
		kt_turn_end(requests, connection, KT_ENDING_NEXT, data->arrived_ns);
	}
	kt_turn_end(requests, connection, KT_ENDING_LAST, time_ns);
	if (has_unread &&
	    judge_unread(requests, connection,
			 requests->service_states[connection->service->index].speaks_first, time_ns,
			 &request))
		give(requests, &request);
	kt_unread_clear(requests, connection);
	/* Nothing of its start is left to be given again. */
	connection->has_transfers = true;
}

bool kt_requests_peek(const struct kt_requests *requests, const struct kutap_socket *socket,
		      int64_t now_ns, struct kt_request *request)
{
	const struct kt_connection *connection = kt_connection_find(requests, socket);
	const struct kt_turn *turn = connection ? &connection->turn : NULL;

	if (!turn || turn->phase != KT_PHASE_REPLYING || turn->blocked || turn->was_taken ||
	    (turn->last_thread && turn->last_thread->index < requests->actor_capacity &&
	     requests->actors[turn->last_thread->index].writing == connection))
		return false;
	return judge(&(struct ending){ requests, connection, *turn, KT_ENDING_LAST, now_ns },
		     request);
}

void kt_requests_take_early(struct kt_requests *requests, const struct kutap_socket *socket)
{
	kt_connection_find(requests, socket)->turn.was_taken = true;
}

int kt_requests_visit_overdue(struct kt_requests *requests, int64_t now_ns, int64_t min_dur_ns,
			      kt_request_fn *on_request, void *context)
{
	int result = 0;

	for (size_t i = 0; i < requests->connection_count && !result; i++) {
		const struct kt_connection *connection = requests->connections[i];
		struct kt_request request;
		bool found;

		if (!connection->in_use || connection->closed || !kt_is_server(connection))
			continue;
		if (connection->turn.phase == KT_PHASE_ASKING)
			found = judge(&(struct ending){ requests, connection, connection->turn,
							KT_ENDING_LAST, now_ns },
				      &request);
		else
			found = judge_unread(requests, connection, true, now_ns, &request);
		if (found && request.public.flags & KUTAP_REQUEST_UNFINISHED &&
		    request.public.dur_ns >= min_dur_ns) {
			request.public.outcome = outcome_of(&request);
			result = on_request(&request, context);
		}
	}
	return result;
}
