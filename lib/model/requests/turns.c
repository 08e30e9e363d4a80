// SPDX-License-Identifier: MIT
/*
 * Splits a connection's reads and writes into turns.
 *
 * A step of the reply that follows a pause may be the rest of it, or data that nothing asked for.
 * Such steps are the turn's tail, and outcome.c judges that once it is known what came next.
 */
#include "model/requests/tracker.h"

/* A connection whose first data comes later than this after it was accepted has sat idle. */
#define IDLE_NS NS_PER_MS
/* A handshake is over within this many turns. */
#define HANDSHAKE_TURNS 3
#define MANY_PAUSES 8

void kt_turn_open(const struct kt_requests *requests, const struct kt_connection *connection,
		  struct kt_turn *turn, uint64_t id, int64_t arrived_ns)
{
	int64_t ready_ns = connection->greeted ? connection->turn.tail_ns : connection->accepted_ns;
	bool is_first = connection->saw_start && !connection->turns;

	*turn = (struct kt_turn){
		.id = id,
		.start_ns = arrived_ns,
		.read_ns = KT_UNSEEN,
		.written_ns = KT_UNSEEN,
		.asked_ns = arrived_ns,
		.phase = KT_PHASE_ASKING,
		.is_first = is_first,
	};
	if (!is_first || !kt_is_server(connection))
		return;
	/* With no ACCEPT, time in the accept queue cannot be told from the client's silence. */
	if (ready_ns == KT_UNSEEN && requests->has_late_writes)
		ready_ns = connection->established_ns;
	if (ready_ns != KT_UNSEEN && arrived_ns - ready_ns > IDLE_NS)
		return;
	if (connection->established_ns != KT_UNSEEN)
		turn->start_ns = MIN(arrived_ns, connection->established_ns);
	else if (connection->accepted_ns != KT_UNSEEN)
		turn->start_ns = MIN(arrived_ns, connection->accepted_ns);
}

bool kt_tail_is_brief(const struct kt_turn *turn)
{
	int64_t tail_ns = turn->tail_ns - turn->end_ns;

	if (turn->long_pauses)
		return tail_ns <= (turn->end_ns - turn->asked_ns) / 2;
	return tail_ns <= KT_SILENCE_NS || turn->pauses < MANY_PAUSES;
}

void kt_tail_accept(struct kt_turn *turn)
{
	turn->end_ns = turn->tail_ns;
	turn->replies = MIN(turn->replies + turn->pauses, UINT8_MAX);
	turn->tail_bytes = turn->pauses = turn->long_pauses = turn->pause = 0;
}

static bool is_opening(const struct kt_connection *connection)
{
	return connection->saw_start && connection->turns <= HANDSHAKE_TURNS + 1;
}

/*
 * The last message of a handshake often needs no reply, or gets one that the client does not wait
 * for. That is no request, nor a sign of pipelining. Drops the turn if it may be such a one.
 */
static bool skip_handshake(struct kt_connection *connection)
{
	if (!connection->saw_start || connection->skipped_handshake || connection->turns < 2 ||
	    connection->turns > HANDSHAKE_TURNS)
		return false;
	connection->skipped_handshake = true;
	connection->turn.phase = KT_PHASE_NONE;
	return true;
}

static void begin(struct kt_requests *requests, struct kt_connection *connection,
		  const struct kt_step *step, int64_t start_ns, uint32_t flags)
{
	struct kt_turn *turn = &connection->turn;

	kt_turn_open(requests, connection, turn,
		     step->data.id ?: kt_new_id(requests, step->time_ns), start_ns);
	turn->flags = flags;
	turn->thread = step->thread;
	kt_count_up(&connection->turns);
}

static void add_to_request(struct kt_turn *turn, const struct kt_step *step)
{
	turn->request_sequence = turn->request_sequence ?: step->sequence;
	turn->request_bytes += step->bytes;
	turn->last_bytes = step->bytes;
	turn->asked_ns = step->time_ns;
	turn->blocked = false;
}

static void server_reads(struct kt_requests *requests, struct kt_connection *connection,
			 const struct kt_step *step, uint32_t flags)
{
	struct kt_turn *turn = &connection->turn;
	int64_t arrived_ns = step->data.arrived_ns;
	bool early;

	/* A server that has shut its half can answer nothing more. It only empties the socket. */
	if (turn->phase == KT_PHASE_REPLYING && connection->shutdown_ns != KT_UNSEEN &&
	    !kt_gap_since(requests, connection->shutdown_ns)) {
		turn->request_bytes += step->bytes;
		return;
	}
	if (arrived_ns == KT_UNSEEN) {
		flags |= KUTAP_REQUEST_START_UNSEEN;
		/* Only data that comes while older data is unread has no ARRIVE. */
		early = connection->has_arrivals && step->follows &&
			!kt_gap_since(requests, connection->last_read_ns);
		arrived_ns = step->time_ns;
	} else {
		early = arrived_ns < turn->end_ns || step->data.is_early;
	}
	if (turn->phase == KT_PHASE_REPLYING && !(early && skip_handshake(connection))) {
		connection->overlapped |= early && turn->read_ns != KT_UNSEEN;
		kt_turn_end(requests, connection, KT_ENDING_NEXT, arrived_ns);
	} else if (turn->phase == KT_PHASE_ASKING) {
		int64_t silence_ns = arrived_ns - turn->asked_ns;

		/* The client was slow to send the rest, or what it sent before needed no reply. */
		if (silence_ns > KT_SILENCE_NS && step->time_ns - arrived_ns < silence_ns / 2 &&
		    !skip_handshake(connection))
			turn->flags |= KUTAP_REQUEST_STREAM;
	}
	if (turn->phase == KT_PHASE_NONE) {
		begin(requests, connection, step, arrived_ns, flags);
		if (turn->start_ns == connection->established_ns)
			turn->flags &= ~KUTAP_REQUEST_START_UNSEEN;
		turn->read_ns = step->time_ns;
		turn->peer_thread = step->data.sender;
		turn->messages = 1;
	} else if (arrived_ns > turn->asked_ns) {
		kt_count_up(&turn->messages);
	}
	add_to_request(turn, step);
}

static void client_writes(struct kt_requests *requests, struct kt_connection *connection,
			  const struct kt_step *step, uint32_t flags)
{
	struct kt_turn *turn = &connection->turn;

	if (turn->phase == KT_PHASE_REPLYING) {
		kt_turn_end(requests, connection, KT_ENDING_NEXT, step->call_ns);
	} else if (turn->phase == KT_PHASE_ASKING && !turn->blocked) {
		bool for_another = step->parent_id && connection->parent_id &&
				   step->parent_id != connection->parent_id &&
				   turn->last_bytes < KT_BUFFER_BYTES;
		bool after_silence = step->call_ns - turn->asked_ns > KT_SILENCE_NS;

		if (for_another || (step->is_early && !is_opening(connection)))
			connection->overlapped = true;
		else if (after_silence && !skip_handshake(connection))
			turn->flags |= KUTAP_REQUEST_STREAM;
	}
	if (turn->phase == KT_PHASE_NONE) {
		const struct kt_connection *parent = connection->parent;
		/* An event loop serves others while it connects, and during the handshake. */
		bool keeps_parent = connection->saw_start && connection->turns <= HANDSHAKE_TURNS &&
				    parent && parent->turn.id == connection->parent_id &&
				    parent->turn.phase == KT_PHASE_ASKING &&
				    (!connection->turns || !step->parent_id);

		begin(requests, connection, step, step->call_ns, flags);
		turn->written_ns = step->call_ns;
		if (!keeps_parent) {
			connection->parent = step->parent;
			connection->parent_id = step->parent_id;
		}
	}
	kt_count_up(&turn->messages);
	add_to_request(turn, step);
}

/* Whether the reply must go on, whatever its writer did meanwhile. */
static bool is_due(const struct kt_connection *connection, int64_t pause_ns)
{
	const struct kt_turn *turn = &connection->turn;

	return turn->blocked || (turn->last_bytes >= KT_BUFFER_BYTES && pause_ns < KT_SILENCE_NS) ||
	       (!turn->pauses && connection->earlier_count >= 2 &&
		turn->replies < connection->fewest_replies);
}

static void extend_reply(struct kt_connection *connection, const struct kt_step *step)
{
	struct kt_turn *turn = &connection->turn;
	int64_t pause_ns = MAX(step->time_ns - turn->tail_ns, 0);

	if (step->pause != KT_PAUSE_NONE && !is_due(connection, pause_ns)) {
		if (pause_ns > KT_PROMPT_NS && kt_tail_is_brief(turn))
			kt_tail_accept(turn);
		if (!turn->pauses)
			turn->cut_at_buffer = turn->last_bytes >= KT_BUFFER_BYTES;
		kt_count_up(&turn->pauses);
		if (pause_ns > KT_PROMPT_NS) {
			kt_count_up(&turn->long_pauses);
			turn->pause = MAX(turn->pause, step->pause);
		}
	}
	turn->last_step_ns = MIN(pause_ns, UINT32_MAX);
	turn->tail_ns += pause_ns;
}

static void count_reply_bytes(struct kt_turn *turn, uint32_t bytes)
{
	turn->reply_bytes += bytes;
	turn->last_bytes = bytes;
	if (turn->pauses)
		turn->tail_bytes += MIN(bytes, UINT32_MAX - turn->tail_bytes);
}

static void begin_reply(struct kt_connection *connection, const struct kt_step *step)
{
	struct kt_turn *turn = &connection->turn;

	turn->phase = KT_PHASE_REPLYING;
	turn->reply_sequence = step->sequence;
	turn->tail_ns = MAX(step->time_ns, turn->asked_ns);
	if (step->is_write) {
		turn->written_ns = MAX(step->call_ns, turn->asked_ns);
		return;
	}
	turn->read_ns = step->time_ns;
	turn->peer_thread = step->data.sender;
	if (step->data.arrived_ns == KT_UNSEEN)
		return;
	/* What came before the call was made is not its reply. */
	if (step->data.arrived_ns < turn->start_ns && turn->messages && !is_opening(connection))
		connection->overlapped = true;
	/* The call has no more use for this time, so it keeps when the reply came. */
	turn->asked_ns = MIN(MAX(step->data.arrived_ns, turn->start_ns), step->time_ns);
	turn->reply_dated = true;
}

/* A server that speaks first. Its client waited for that, which is a request only if it is long. */
static void greet(struct kt_requests *requests, struct kt_connection *connection,
		  const struct kt_step *step)
{
	struct kt_turn *turn = &connection->turn;
	int64_t established_ns = connection->established_ns;
	struct kt_service_state *service = &requests->service_states[connection->service->index];
	/* A service that has greeted others does so as soon as it has accepted. */
	int64_t accepted_ns = requests->has_late_writes && service->speaks_first
				      ? step->time_ns
				      : connection->accepted_ns;
	bool was_slow = kt_is_server(connection) && !connection->greeted &&
			established_ns != KT_UNSEEN && accepted_ns != KT_UNSEEN &&
			accepted_ns - established_ns > KT_SILENCE_NS &&
			!kt_gap_since(requests, established_ns);

	if (was_slow) {
		begin(requests, connection, step, established_ns, 0);
		begin_reply(connection, step);
		turn->end_ns = turn->tail_ns;
		turn->last_thread = step->thread;
		kt_turn_end(requests, connection, KT_ENDING_NEXT, step->time_ns);
	}
	connection->greeted = true;
	turn->tail_ns = step->time_ns;
	if (kt_is_server(connection))
		service->speaks_first = true;
}

static void reply(struct kt_requests *requests, struct kt_connection *connection,
		  const struct kt_step *step, uint32_t flags)
{
	struct kt_turn *turn = &connection->turn;

	if (turn->phase == KT_PHASE_NONE) {
		if (connection->closed)
			return;
		/* Where a connection's start has no step, whatever comes first may be a greeting. */
		if (requests->has_late_writes && !connection->has_transfers &&
		    (connection->socket.family == KUTAP_FAMILY_UNIX || !kt_is_server(connection)))
			connection->saw_start = true;
		/* A greeting may take several writes, but much later ones are a stream. */
		if (connection->saw_start && !flags && connection->turns <= connection->greeted &&
		    (!connection->greeted || step->time_ns - turn->tail_ns <= KT_SILENCE_NS))
			return greet(requests, connection, step);
		begin(requests, connection, step, step->time_ns,
		      flags | KUTAP_REQUEST_START_UNSEEN);
		turn->start_ns = step->time_ns;
	}
	if (turn->phase == KT_PHASE_ASKING)
		begin_reply(connection, step);
	else
		extend_reply(connection, step);
	if (!turn->pauses) {
		turn->end_ns = turn->tail_ns;
		kt_count_up(&turn->replies);
	}
	turn->blocked = false;
	count_reply_bytes(turn, step->bytes);
}

void kt_turn_wrote(struct kt_connection *connection, int64_t result, int64_t time_ns)
{
	struct kt_turn *turn = &connection->turn;
	uint32_t bytes = MIN(MAX(result, 0), UINT32_MAX);

	turn->blocked = result == -EAGAIN;
	if (turn->phase == KT_PHASE_ASKING && !kt_is_server(connection)) {
		turn->request_bytes += bytes;
		turn->last_bytes = bytes;
		turn->asked_ns = MAX(turn->asked_ns, time_ns);
	} else if (turn->phase == KT_PHASE_REPLYING && kt_is_server(connection)) {
		count_reply_bytes(turn, bytes);
		turn->tail_ns = MAX(turn->tail_ns, time_ns);
		if (!turn->pauses)
			turn->end_ns = turn->tail_ns;
	}
}

/* Ends the turn if steps that were missed could make it look long. Returns a new turn's flags. */
static uint32_t allow_for_loss(struct kt_requests *requests, struct kt_connection *connection,
			       const struct kt_step *step, bool asks)
{
	struct kt_turn *turn = &connection->turn;
	int64_t unsure_ns = turn->unsure_ns + MAX(step->time_ns - connection->last_ns, 0);
	bool is_dated = !step->is_write && step->data.arrived_ns != KT_UNSEEN;

	if (turn->phase == KT_PHASE_NONE || (asks && turn->phase == KT_PHASE_REPLYING)) {
		bool is_server = kt_is_server(connection);
		int64_t began_ns = is_server && connection->established_ns != KT_UNSEEN
					   ? connection->established_ns
					   : connection->last_ns;

		/* The connection's start was seen, but its first turns may not have been. */
		if (!connection->turns && step->time_ns - began_ns > KT_PROMPT_NS &&
		    !(is_dated && step->data.arrived_ns < requests->gap_start_ns))
			connection->saw_start = false;
		if (step->jumps || !asks)
			return connection->saw_start && !connection->turns ? 0 : KUTAP_REQUEST_LOST;
		return is_dated || step->is_write ? 0 : KUTAP_REQUEST_LOST;
	}
	if (!asks && turn->phase == KT_PHASE_ASKING && step->follows)
		return 0;
	turn->flags |= KUTAP_REQUEST_LOST;
	if (unsure_ns <= KT_PROMPT_NS)
		turn->unsure_ns = unsure_ns;
	else
		kt_turn_end(requests, connection, KT_ENDING_LOST, step->time_ns);
	return KUTAP_REQUEST_LOST;
}

void kt_turn_step(struct kt_requests *requests, struct kt_connection *connection,
		  const struct kt_step *step)
{
	const struct kt_turn *turn = &connection->turn;
	bool asks = step->is_write != kt_is_server(connection);
	uint32_t flags = 0;

	/* Once a whole turn may have been missed, the next silence is in doubt too. */
	if (unlikely(step->jumps || kt_gap_since(requests, connection->last_ns) ||
		     (turn->unsure_ns && (turn->phase == KT_PHASE_ASKING ||
					  (turn->phase == KT_PHASE_REPLYING && !asks)))))
		flags = allow_for_loss(requests, connection, step, asks);
	if (!asks)
		reply(requests, connection, step, flags);
	else if (step->is_write)
		client_writes(requests, connection, step, flags);
	else
		server_reads(requests, connection, step, flags);
}
