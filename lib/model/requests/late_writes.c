// SPDX-License-Identifier: MIT
/*
 * In a trace without system calls, a WRITE comes as its send ends. A local peer may by then have
 * got the data, read it and answered. This dates each WRITE back to when the send was first seen.
 */
#include "model/requests/tracker.h"

/* A send that has woken its reader goes on for no longer than this on a CPU. */
#define SEND_NS NS_PER_MS

static bool is_unix(const struct kt_connection *connection)
{
	return connection->socket.family == KUTAP_FAMILY_UNIX;
}

/* The traits of the call that the thread's latest CALL gave, if that was at this very time. */
static uint32_t traits_at(struct kt_requests *requests, const struct kt_actor *actor,
			  int64_t time_ns)
{
	return actor->seen_in_call_ns == time_ns
		       ? kt_syscall_cached_traits(&requests->syscalls, actor->call_name)
		       : 0;
}

bool kt_late_switch_out(struct kt_requests *requests, struct kt_actor *actor,
			const struct kutap_event *event)
{
	struct kt_send *send = &actor->send;
	bool sends = traits_at(requests, actor, event->time_ns) & KT_SYSCALL_SENDS;

	if (!sends || event->time_ns - send->resumed_ns > SEND_NS)
		send->woken = NULL;
	send->left_ns = sends ? event->time_ns : 0;
	send->was_preempted = event->code == KUTAP_STATE_RUNNABLE;
	if (!sends)
		send->blocked_on = NULL;
	/* Other calls may send too, as splice() and io_uring_enter() do. */
	if (!sends && (!send->was_preempted || actor->seen_in_call_ns != event->time_ns))
		actor->call_ns = event->time_ns;
	return sends;
}

void kt_late_wakeup(struct kt_requests *requests, struct kt_actor *waker, struct kt_actor *woken,
		    const struct kutap_event *event)
{
	bool sends = !(event->flags & KUTAP_FLAG_INTERRUPT) &&
		     traits_at(requests, waker, event->time_ns) & KT_SYSCALL_SENDS;

	woken->send.waker = sends ? event->thread : NULL;
	if (!sends)
		return;
	waker->send.woken = event->other;
	waker->send.woke_ns = waker->send.resumed_ns = event->time_ns;
}

/* Only the resource that follows a sleep in write() shows that it was for room in a socket. */
void kt_late_use(struct kt_requests *requests, struct kt_actor *actor,
		 const struct kutap_event *event)
{
	struct kt_send *send = &actor->send;
	const struct kt_connection *connection;

	if (!event->data || !send->left_ns)
		return;
	connection = kt_connection_find(requests, event->data);
	if (send->blocked_on != connection)
		send->blocked_ns = send->left_ns;
	send->blocked_on = connection;
}

static void add_ahead(struct kt_ahead *ahead, const struct kutap_thread *sender, uint32_t sequence,
		      uint32_t bytes, int64_t time_ns)
{
	if (!ahead->bytes)
		*ahead = (struct kt_ahead){ .first_ns = time_ns, .sequence = sequence };
	if (sequence && ahead->sequence)
		ahead->bytes = sequence + bytes - ahead->sequence;
	else
		ahead->bytes += bytes;
	ahead->last_ns = time_ns;
	ahead->sender = sender ?: ahead->sender;
}

/* Notes the numbered bytes that go beyond those of the peer's WRITEs, and those already noted. */
static void add_numbered(struct kt_connection *connection, const struct kutap_thread *sender,
			 const struct kutap_event *event)
{
	struct kt_ahead *ahead = &connection->ahead;
	uint32_t known = ahead->bytes && ahead->sequence ? ahead->sequence + ahead->bytes
			 : connection->peer		 ? connection->peer->next_write
							 : 0;
	uint32_t sequence = event->detail, old = known - sequence;

	if (!known || old > KT_MAX_REORDERING)
		old = 0;
	if (old < event->value)
		add_ahead(ahead, sender, sequence + old, event->value - old, event->time_ns);
}

void kt_late_arrival(struct kt_connection *connection, const struct kutap_event *event,
		     const struct kutap_thread *sender)
{
	if (event->detail)
		add_numbered(connection, sender, event);
}

/* The thread that woke this one from within a send that has yet to end, or NULL. */
static const struct kutap_thread *sending_waker(const struct kt_requests *requests,
						const struct kt_actor *actor,
						const struct kutap_thread *thread)
{
	const struct kutap_thread *waker = actor->send.waker;
	const struct kutap_thread *woken = waker ? requests->actors[waker->index].send.woken : NULL;

	return woken && woken->index == thread->index ? waker : NULL;
}

void kt_late_read(struct kt_requests *requests, struct kt_connection *connection,
		  const struct kt_actor *actor, const struct kutap_event *event)
{
	const struct kutap_thread *sender;
	struct kutap_event arrival = *event;
	uint32_t known;

	if (!is_unix(connection))
		return kt_late_arrival(connection, event, NULL);
	known = kt_unread_bytes(connection);
	if (known >= event->value)
		return;
	arrival.value -= known;
	sender = sending_waker(requests, actor, event->thread);
	if (sender)
		arrival.time_ns = requests->actors[sender->index].send.woke_ns;
	else if (connection->peer && !kt_gap_since(requests, connection->peer->last_ns))
		sender = connection->peer->turn.last_thread;
	add_ahead(&connection->ahead, sender, 0, arrival.value, arrival.time_ns);
	/* Without a sender, it may be from before the trace. */
	if (sender && !connection->unread)
		kt_unread_add(requests, connection, &arrival, sender);
}

/* How many of the write's bytes the peer has already got. They are no longer ahead. */
static uint32_t take_ahead(struct kt_connection *peer, int64_t earliest_ns, struct kt_step *step)
{
	struct kt_ahead *ahead = &peer->ahead;
	int64_t bytes = ahead->bytes;

	if (step->sequence && ahead->sequence)
		bytes = (int32_t)(ahead->sequence + ahead->bytes - step->sequence);
	else if (ahead->sequence)
		bytes = step->bytes; /* with kernel TLS, the two counts differ */
	/* What came before this call can have begun may be from a write that the trace lacks. */
	if (!ahead->bytes || bytes <= 0 || (ahead->last_ns < earliest_ns && !step->sequence)) {
		ahead->bytes = 0;
		return 0;
	}
	if (ahead->last_ns >= earliest_ns) {
		step->call_ns = ahead->first_ns >= earliest_ns ? ahead->first_ns : ahead->last_ns;
		step->time_ns = bytes >= step->bytes ? ahead->last_ns : step->time_ns;
	}
	ahead->bytes = MAX(bytes - step->bytes, 0);
	ahead->sequence = step->sequence ? step->sequence + step->bytes : 0;
	return MIN(bytes, step->bytes);
}

/* A Unix socket has no ARRIVE, but its sender wakes the reader as the data is queued. */
static bool woke_reader(const struct kt_connection *peer, const struct kt_send *send,
			int64_t time_ns)
{
	const struct kutap_thread *reader = peer->turn.last_thread;

	return is_unix(peer) && send->woken && time_ns - send->resumed_ns <= SEND_NS &&
	       (!reader || reader->pid == send->woken->pid);
}

/* A remote client that asked again while the sender was preempted had its reply by then. */
static bool was_overtaken(const struct kt_connection *connection, const struct kt_send *send)
{
	const struct kt_unread *next = kt_unread_oldest(connection);

	return !connection->peer && send->left_ns && send->was_preempted && next &&
	       next->arrived_ns >= send->left_ns;
}

void kt_late_date_write(const struct kt_requests *requests, struct kt_connection *connection,
			const struct kt_actor *actor, struct kt_step *step)
{
	const struct kt_send *send = &actor->send;
	struct kt_connection *peer = connection->peer;
	int64_t event_ns = step->time_ns;
	/* An earlier send's WRITE may be among the missing events. */
	int64_t earliest_ns =
		MAX(actor->call_ns, MIN(requests->gap_end_ns, event_ns - KT_PROMPT_NS));

	step->seen_bytes = peer ? take_ahead(peer, earliest_ns, step) : 0;
	if (peer && woke_reader(peer, send, event_ns) && send->woke_ns >= earliest_ns)
		step->time_ns = MIN(step->time_ns, send->woke_ns);
	else if (was_overtaken(connection, send) && send->left_ns >= earliest_ns)
		step->time_ns = send->left_ns;
	if (send->blocked_on == connection && send->blocked_ns >= earliest_ns)
		step->call_ns = MIN(step->call_ns, send->blocked_ns);
	step->call_ns = MIN(step->call_ns, step->time_ns);
}

void kt_late_queue_write(struct kt_requests *requests, struct kt_connection *peer,
			 const struct kt_step *step)
{
	struct kt_turn *turn = &peer->turn;
	struct kt_step rest = *step;

	if (step->seen_bytes) {
		kt_unread_claim(peer, step);
		if (turn->phase != KT_PHASE_NONE && turn->read_ns >= step->call_ns) {
			turn->peer_thread = step->thread;
			if (kt_is_server(peer) && turn->start_ns >= step->call_ns)
				turn->flags &= ~KUTAP_REQUEST_START_UNSEEN;
		}
	}
	rest.bytes -= step->seen_bytes;
	rest.sequence += step->sequence ? step->seen_bytes : 0;
	if (rest.bytes)
		kt_unread_append_write(requests, peer, &rest, step->time_ns);
}

bool kt_late_overtaken_write(const struct kt_connection *connection, const struct kutap_event *read,
			     struct kutap_event *write)
{
	const struct kt_ahead *ahead = connection->peer ? &connection->peer->ahead : NULL;

	if (!ahead || !ahead->bytes || !ahead->sender ||
	    ahead->sender->index == read->thread->index || ahead->first_ns < connection->last_ns)
		return false;
	*write = *read;
	write->thread = ahead->sender;
	write->code = KUTAP_STEP_WRITE;
	write->value = ahead->bytes;
	write->detail = ahead->sequence;
	return true;
}

bool kt_late_is_reused(const struct kt_connection *connection, enum kutap_socket_step step)
{
	bool has_shut = connection->shutdown_ns != KT_UNSEEN;
	bool has_hangup = connection->hangup_ns != KT_UNSEEN;

	if (!is_unix(connection))
		return connection->closed && !kt_is_server(connection) &&
		       (step == KUTAP_STEP_WRITE || step == KUTAP_STEP_ARRIVE);
	/* A client may shut its half, and then be answered. */
	if (step == KUTAP_STEP_WRITE)
		return has_shut || (has_hangup && !kt_is_server(connection));
	return step == KUTAP_STEP_READ && (has_hangup || (has_shut && kt_is_server(connection)));
}
