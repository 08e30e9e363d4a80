// SPDX-License-Identifier: MIT
/*
 * Follows a request back from its reply, and a call into the local service that answered it.
 *
 * A thread that serves one request at a time spends all of it on that request, so its own history
 * is the path. An event loop's is the path only while it is away from its poll.
 */
#include "analyze/explain/walk.h"

static int64_t clamp_ns(int64_t time_ns, int64_t from_ns, int64_t to_ns)
{
	return MAX(MIN(time_ns, to_ns), from_ns);
}

static struct kt_cause_key stage_key(enum kutap_stage stage, const struct kutap_thread *thread,
				     const struct kt_connection *connection, int64_t began_ns)
{
	bool is_queued = stage <= KUTAP_STAGE_REPLY_UNREAD || stage == KUTAP_STAGE_SET_ASIDE;
	bool is_unix = connection && connection->socket.family == KUTAP_FAMILY_UNIX;

	return (struct kt_cause_key){
		.thread = thread,
		.connection = connection,
		.began_ns = began_ns,
		.cpu = KT_SEGMENT_NO_CPU,
		.cause = is_queued ? KUTAP_CAUSE_QUEUED
			 : is_unix ? KUTAP_CAUSE_PIPE
				   : KUTAP_CAUSE_NETWORK,
		.stage = stage,
		.flags = KT_SEGMENT_ASLEEP |
			 (stage <= KUTAP_STAGE_REPLY_UNREAD ? KT_SEGMENT_DELAY : 0),
	};
}

/* Data that waits for its reader is explained by what that did instead. */
static void walk_queue(const struct kt_walk *walk, enum kutap_stage stage,
		       const struct kutap_thread *reader, const struct kt_connection *connection,
		       int64_t from_ns, int64_t to_ns)
{
	struct kt_cause_key key =
		stage_key(stage, reader ?: walk->wait->thread, connection, from_ns);
	struct kt_walk inner;

	if (kt_walk_enter(walk, &key, from_ns, to_ns, &inner))
		kt_walk_thread(&inner, reader, from_ns, to_ns);
}

static void walk_answered(const struct kt_walk *walk, const struct kt_socket_io *read,
			  int64_t from_ns, int64_t to_ns)
{
	const struct kt_task *sender =
		read->sender ? kt_timeline_task(&walk->pass->timeline, read->sender) : NULL;
	const struct kt_socket_io *write =
		sender ? kt_io_at(sender, kt_io_after(sender, read->sent_ns) - 1) : NULL;
	int64_t start_ns, sent_ns;

	if (!write || !kt_io_is(write, KUTAP_STEP_WRITE, true) || !write->request_id)
		return kt_walk_unseen(walk, from_ns, to_ns);
	sent_ns = clamp_ns(write->time_ns, from_ns, to_ns);
	start_ns = clamp_ns(write->request_start_ns, from_ns, sent_ns);
	/* Until the data arrives, the sender is in its write. */
	kt_walk_thread(walk, read->sender, sent_ns, to_ns);
	kt_walk_request(walk,
			&(struct kt_turn){ write->connection, write->request_thread,
					   write->request_start_ns, KT_UNSEEN, KT_UNSEEN,
					   .is_answered = true },
			read->sender, start_ns, sent_ns);
	kt_walk_unseen(walk, from_ns, start_ns);
}

static void walk_unanswered(const struct kt_walk *walk, const struct kt_socket_io *call,
			    int64_t from_ns, int64_t to_ns)
{
	struct kt_turn turn = {
		.start_ns = call->request_id ? call->request_start_ns : call->time_ns,
		.accepted_ns = KT_UNSEEN,
		.read_ns = KT_UNSEEN,
	};

	turn.reader = kt_connections_reader(walk->pass->timeline.connections, call->connection,
					    &turn.connection);
	if (turn.reader)
		kt_walk_request(walk, &turn, turn.reader, from_ns, to_ns);
	else
		kt_walk_unseen(walk, from_ns, to_ns);
}

/* `io` is the read of the reply or, if none came, what began the call. */
static void walk_call(const struct kt_walk *walk, const struct kt_task *task,
		      const struct kt_socket_io *io, int64_t from_ns, int64_t to_ns)
{
	struct kt_cause_key key =
		stage_key(io->step == KUTAP_STEP_CONNECT ? KUTAP_STAGE_CONNECT : KUTAP_STAGE_REPLY,
			  task->thread, io->connection, io->time_ns);
	struct kt_walk inner;

	if (!kt_walk_enter(walk, &key, from_ns, to_ns, &inner))
		return;
	if (io->step == KUTAP_STEP_READ)
		walk_answered(&inner, io, from_ns, to_ns);
	else
		walk_unanswered(&inner, io, from_ns, to_ns);
}

static bool expects_reply(const struct kt_socket_io *call)
{
	return kt_io_is_call(call) && !call->connection->is_one_way &&
	       (call->step == KUTAP_STEP_CONNECT || call->request_id);
}

/* Whether the sleep was for room in the socket of a reply, which `last` had begun to write. */
static bool waits_to_send(const struct kt_task *task, const struct kt_socket_io *last,
			  const struct kt_segment *sleep, uint32_t traits)
{
	const struct kt_socket_io *next = kt_io_at(task, kt_io_after(task, sleep->start_ns));
	bool is_on_socket = sleep->resource && sleep->resource->kind == KUTAP_RESOURCE_SOCKET;

	if (!kt_io_is(last, KUTAP_STEP_WRITE, true) ||
	    (sleep->cause != KUTAP_CAUSE_NETWORK && !is_on_socket))
		return false;
	return traits & KT_SYSCALL_SENDS ||
	       (next && next->step == KUTAP_STEP_WRITE && next->request_id == last->request_id);
}

bool kt_walk_socket_sleep(const struct kt_walk *walk, const struct kt_task *task,
			  const struct kt_segment *sleep, int64_t from_ns, int64_t to_ns)
{
	const struct kt_timeline *timeline = &walk->pass->timeline;
	const struct kt_socket_io *woke = kt_io_that_woke(timeline, task, sleep), *last;
	const struct kt_connection *connection = woke ? woke->connection : NULL;
	bool is_by_thread = sleep->other && !(sleep->flags & KT_SEGMENT_BY_IRQ_THREAD);
	enum kutap_stage stage = KUTAP_STAGE_NEXT_REQUEST;
	struct kt_cause_key key;

	if (woke && !connection->is_server) {
		walk_call(walk, task, woke, from_ns, to_ns);
		return true;
	}
	if (!task->transfers.end || sleep->cause == KUTAP_CAUSE_DISK ||
	    sleep->cause == KUTAP_CAUSE_STOPPED || sleep->flags & KT_SEGMENT_DELAY ||
	    !(kt_call_traits(timeline, sleep->call_name) & (KT_SYSCALL_FD_IO | KT_SYSCALL_SOCKET)))
		return false;
	last = kt_io_at(task, kt_io_after(task, sleep->start_ns) - 1);
	if (task->is_event_loop && kt_is_poll_sleep(timeline, sleep) && (woke || !is_by_thread)) {
		stage = KUTAP_STAGE_IDLE;
		connection = NULL;
	} else if (woke) {
		if (last && woke->request_id && last->request_id == woke->request_id)
			stage = KUTAP_STAGE_SLOW_CLIENT;
	} else if (last && expects_reply(last) && !is_by_thread) {
		walk_call(walk, task, last, from_ns, to_ns);
		return true;
	} else if (last &&
		   waits_to_send(task, last, sleep, kt_call_traits(timeline, sleep->call_name))) {
		stage = KUTAP_STAGE_SLOW_CLIENT;
		connection = last->connection;
	} else {
		return false;
	}
	key = stage_key(stage, task->thread, connection, sleep->began_ns);
	key.call_name = sleep->call_name;
	if (stage == KUTAP_STAGE_IDLE)
		key.cause = sleep->cause;
	kt_walk_add(walk, &key, from_ns, to_ns);
	return true;
}

/* When an event loop had put a request aside: it slept in its poll, or answered later ones. */
struct aside {
	int64_t from_ns;
	int64_t to_ns;
	const struct kt_segment *last_sleep; /* or NULL */
};

static struct aside find_aside(const struct kt_walk *walk, const struct kt_task *task,
			       int64_t from_ns, int64_t to_ns)
{
	const struct kt_history *history = &task->history;
	struct aside aside = { to_ns, from_ns };
	const struct kt_socket_io *io;

	kt_walk_reach(walk, task, to_ns);
	for (uint64_t i = kt_history_find(history, from_ns); i < history->end; i++) {
		const struct kt_segment *segment = kt_history_at(history, i);

		if (segment->start_ns >= to_ns || !kt_attribution_spend(walk->pass, 1))
			break;
		if (!kt_is_poll_sleep(&walk->pass->timeline, segment))
			continue;
		aside.from_ns = MIN(aside.from_ns, MAX(segment->start_ns, from_ns));
		aside.to_ns = MIN(segment->end_ns, to_ns);
		aside.last_sleep = segment;
	}
	for (uint64_t i = kt_io_after(task, from_ns);
	     (io = kt_io_at(task, i)) && io->time_ns < to_ns && kt_attribution_spend(walk->pass, 1);
	     i++) {
		if (!kt_io_is(io, KUTAP_STEP_WRITE, true) || !io->request_id ||
		    io->request_start_ns <= from_ns)
			continue;
		aside.from_ns = MIN(aside.from_ns, io->request_start_ns);
		/* Replies that go out together at the end of a long turn overtook nothing. */
		aside.to_ns = MAX(aside.to_ns, io->request_start_ns);
	}
	/* With the start of the range forgotten, nothing says that the loop was busy with it. */
	if (history->first && kt_history_at(history, history->first)->start_ns > from_ns) {
		aside.from_ns = from_ns;
		aside.to_ns = MAX(aside.to_ns,
				  MIN(kt_history_at(history, history->first)->start_ns, to_ns));
	}
	if (aside.from_ns >= aside.to_ns)
		aside.from_ns = aside.to_ns = from_ns;
	return aside;
}

/* The time between two of a request's steps. `call` is one that was under way, or NULL. */
static void walk_loop(const struct kt_walk *walk, const struct kt_turn *turn,
		      const struct kt_task *task, const struct kt_socket_io *call, int64_t from_ns,
		      int64_t to_ns)
{
	struct aside aside = find_aside(walk, task, from_ns, to_ns);
	const struct kt_segment *sleep = aside.last_sleep;
	struct kt_cause_key key =
		stage_key(KUTAP_STAGE_SET_ASIDE, task->thread, turn->connection, aside.from_ns);
	struct kt_walk inner;

	kt_walk_thread(walk, task->thread, aside.to_ns, to_ns);
	kt_walk_thread(walk, task->thread, from_ns, aside.from_ns);
	if (call)
		return walk_call(walk, task, call, aside.from_ns, aside.to_ns);
	/* A thread that wakes the loop just before the reply has likely done the request's work. */
	if (!sleep || sleep->end_ns != aside.to_ns || !kt_segment_waker(sleep) ||
	    sleep->flags & KT_SEGMENT_BY_IRQ_THREAD ||
	    kt_io_that_woke(&walk->pass->timeline, task, sleep))
		return kt_walk_add(walk, &key, aside.from_ns, aside.to_ns);
	key.culprit = sleep->other;
	key.flags |= KT_SEGMENT_INFERRED;
	if (kt_walk_enter(walk, &key, aside.from_ns, aside.to_ns, &inner))
		kt_walk_waker(&inner, sleep, aside.from_ns, aside.to_ns);
}

/* A call that an event loop made for a request. */
struct call {
	const struct kt_socket_io *read; /* of its reply, or NULL if none came */
	const struct kt_socket_io *write; /* or NULL, if another thread made it */
	int64_t start_ns;
};

/* Finds when the call that a read answers was made. False if that was before the range. */
static bool find_write(const struct kt_walk *walk, const struct kt_task *task, uint64_t number,
		       uint64_t request_id, int64_t from_ns, struct call *call)
{
	const struct kt_socket_io *read = kt_io_at(task, number), *io;

	*call = (struct call){ read, NULL, read->request_id ? read->request_start_ns : KT_NEVER };
	/* Several requests' calls may share a connection, and look like one call. */
	while ((io = kt_io_at(task, --number)) && io->time_ns >= from_ns &&
	       kt_attribution_spend(walk->pass, 1)) {
		if (io->connection != read->connection || io->step != KUTAP_STEP_WRITE)
			continue;
		if (call->write && io->request_id != call->write->request_id)
			break;
		call->write = io;
		call->start_ns = io->time_ns;
		if (io->works_for_id == request_id || io->time_ns <= io->request_start_ns)
			break;
	}
	return call->start_ns >= from_ns && call->start_ns < read->time_ns;
}

static const struct kt_socket_io *next_read(const struct kt_walk *walk, const struct kt_task *task,
					    uint64_t number, int64_t to_ns)
{
	const struct kt_socket_io *write = kt_io_at(task, number), *io;

	while ((io = kt_io_at(task, ++number)) && io->time_ns < to_ns &&
	       kt_attribution_spend(walk->pass, 1))
		if (io->connection == write->connection && io->step == KUTAP_STEP_READ)
			return io;
	return NULL;
}

/*
 * The last call in the range that the request waited for. What a loop read last is a weak sign of
 * whom it works for, so a reply that it has read since it last slept beats an older call.
 */
static bool find_call(const struct kt_walk *walk, const struct kt_task *task, uint64_t request_id,
		      int64_t from_ns, int64_t to_ns, struct call *call)
{
	const struct kt_socket_io *io;
	bool is_last_read = true, has_fresh = false;

	for (uint64_t i = kt_io_after(task, to_ns - 1) - 1;
	     (io = kt_io_at(task, i)) && io->time_ns >= from_ns &&
	     kt_attribution_spend(walk->pass, 1);
	     i--) {
		bool is_for_it = request_id && io->works_for_id == request_id;
		struct call found;

		if (io->polled_ns < to_ns && has_fresh)
			break;
		is_last_read &= io->polled_ns >= to_ns;
		if (kt_io_is(io, KUTAP_STEP_READ, false) && (is_for_it || is_last_read) &&
		    find_write(walk, task, i, request_id, from_ns, &found)) {
			*call = found;
			if (is_for_it)
				return true;
			has_fresh = true;
		} else if (is_for_it && expects_reply(io) && !has_fresh) {
			*call = (struct call){ next_read(walk, task, i, to_ns), io, io->time_ns };
			return true;
		}
		is_last_read &= io->step != KUTAP_STEP_READ;
	}
	return has_fresh;
}

static void walk_event_loop(const struct kt_walk *walk, const struct kt_turn *turn,
			    const struct kt_task *task, uint64_t request_id, int64_t from_ns,
			    int64_t to_ns)
{
	struct call call = { 0 };

	while (from_ns < to_ns && find_call(walk, task, request_id, from_ns, to_ns, &call)) {
		const struct kt_socket_io *read = call.read;

		if (read) {
			int64_t arrived_ns =
				read->arrived_ns == KT_UNSEEN
					? read->time_ns
					: clamp_ns(read->arrived_ns, call.start_ns, read->time_ns);

			walk_loop(walk, turn, task, NULL, read->time_ns, to_ns);
			walk_queue(walk, KUTAP_STAGE_REPLY_UNREAD, task->thread, read->connection,
				   arrived_ns, read->time_ns);
			walk_call(walk, task, read, call.start_ns, arrived_ns);
		} else {
			walk_loop(walk, turn, task, call.write, call.start_ns, to_ns);
		}
		to_ns = call.start_ns;
	}
	if (from_ns < to_ns)
		walk_loop(walk, turn, task, NULL, from_ns, to_ns);
}

static const struct kt_socket_io *first_read(const struct kt_walk *walk, const struct kt_task *task,
					     const struct kt_turn *turn, int64_t to_ns)
{
	const struct kt_socket_io *io;

	for (uint64_t i = kt_io_after(task, turn->start_ns - 1);
	     (io = kt_io_at(task, i)) && io->time_ns <= to_ns &&
	     kt_attribution_spend(walk->pass, 1);
	     i++)
		if (io->connection == turn->connection && io->step == KUTAP_STEP_READ)
			return io;
	return NULL;
}

void kt_walk_request(const struct kt_walk *walk, const struct kt_turn *turn,
		     const struct kutap_thread *last_thread, int64_t from_ns, int64_t to_ns)
{
	const struct kt_timeline *timeline = &walk->pass->timeline;
	const struct kt_task *reader =
		turn->reader ? kt_timeline_task(timeline, turn->reader) : NULL;
	const struct kt_task *last = last_thread ? kt_timeline_task(timeline, last_thread) : NULL;
	const struct kt_socket_io *read = reader ? first_read(walk, reader, turn, to_ns) : NULL;
	int64_t read_ns = clamp_ns(read				? read->time_ns
				   : turn->read_ns != KT_UNSEEN ? turn->read_ns
				   : turn->is_answered		? from_ns
								: to_ns,
				   from_ns, to_ns);
	int64_t accepted_ns = clamp_ns(turn->accepted_ns, from_ns, read_ns);

	if (last && (last->is_event_loop || turn->is_shared))
		walk_event_loop(walk, turn, last, read ? read->request_id : 0, read_ns, to_ns);
	else
		kt_walk_thread(walk, last_thread, read_ns, to_ns);
	walk_queue(walk, KUTAP_STAGE_UNREAD, turn->reader, turn->connection, accepted_ns, read_ns);
	walk_queue(walk, KUTAP_STAGE_ACCEPT_QUEUE, turn->reader, turn->connection, from_ns,
		   accepted_ns);
}
