/* SPDX-License-Identifier: MIT */
/*
 * The internals of struct kt_requests.
 *
 * threads.c takes the events, and gives a socket's to steps.c. connections.c finds a socket's state,
 * and pairs local ends. unread.c queues what was sent to a socket until it is read. turns.c splits
 * reads and writes into turns, and outcome.c makes a request of each. late_writes.c makes up for
 * the system calls that a light trace lacks.
 *
 * A server's turn opens when it reads, and is dated back to when that data arrived. So data that
 * arrives early never disturbs the turn before, and a request that is still unread has no turn.
 */
#ifndef KT_REQUESTS_TRACKER_H
#define KT_REQUESTS_TRACKER_H

#include <errno.h>

#include "base/table.h"
#include "model/requests.h"
#include "model/syscalls.h"

/* One step that follows another within this is taken to be prompted by it. */
#define KT_PROMPT_NS (10 * NS_PER_MS)
/* One message does not fall silent for longer than this, unless something is wrong. */
#define KT_SILENCE_NS (100 * NS_PER_MS)
/* A transfer this large may have been cut short by a buffer's size. */
#define KT_BUFFER_BYTES 4096

/* Enough for both ends of 100,000 connections. Past it, those least recently used are dropped. */
#define KT_MAX_CONNECTIONS 210000
/* Further back than this, a sequence number is another connection's. */
#define KT_MAX_REORDERING (1 << 24)
#define KT_LINGERING 1024

/* What a writer did since the previous write of the same reply. Later ones are more doubtful. */
enum kt_pause {
	KT_PAUSE_NONE, /* it ran, or waited for a CPU or a disk */
	KT_PAUSE_HELD, /* it slept on a lock or timer, or waited for a call of this request */
	KT_PAUSE_IDLE, /* it waited for descriptors, served others, or is not known */
};

/* One write or arrival that has not been read in full. */
struct kt_unread {
	struct kt_unread *next;
	const struct kutap_thread *sender;
	int64_t sent_ns;
	int64_t arrived_ns; /* the time of the write, until an ARRIVE is seen */
	uint64_t id; /* for the request that it may open; 0 once some of it is read */
	uint32_t sequence;
	uint32_t bytes; /* that are left, or 0 if not known; while `writing`, those read so far */
	bool written; /* it is known from the local peer's WRITE */
	bool writing; /* that call has not returned, so its size is not known */
	bool arrived;
	bool is_early; /* as in struct kt_step */
	uint8_t pause; /* enum kt_pause */
};

enum kt_phase {
	KT_PHASE_NONE,
	KT_PHASE_ASKING, /* the request is being sent, or awaits its reply */
	KT_PHASE_REPLYING,
};

/* "Asking" is a server's read or a client's write, and "replying" the reverse. */
struct kt_turn {
	uint64_t id;
	int64_t start_ns;
	int64_t read_ns;
	int64_t written_ns;
	int64_t asked_ns; /* the last asking step */
	int64_t end_ns; /* the last step that is surely part of the reply */
	int64_t tail_ns; /* the reply's last step; those after end_ns may be unprompted */
	const struct kutap_thread *thread;
	const struct kutap_thread *last_thread;
	const struct kutap_thread *peer_thread;
	uint64_t request_bytes;
	uint64_t reply_bytes;
	uint32_t tail_bytes; /* of reply_bytes, those after end_ns */
	uint32_t last_bytes; /* of the last step */
	uint32_t request_sequence;
	uint32_t reply_sequence;
	uint32_t last_step_ns; /* how long the reply's last step came after the one before */
	uint32_t unsure_ns; /* for how long steps may have been missed */
	uint8_t messages; /* separate arrivals of the request; these counts saturate */
	uint8_t replies; /* steps up to end_ns */
	uint8_t pauses; /* in the tail */
	uint8_t long_pauses;
	uint8_t pause; /* enum kt_pause: the most doubtful of those */
	uint8_t phase; /* enum kt_phase */
	uint8_t flags; /* KUTAP_REQUEST_* */
	bool is_first : 1; /* of a connection whose start was seen */
	bool reply_dated : 1; /* a call's asked_ns is when its reply arrived */
	bool blocked : 1; /* the last write found no room */
	bool was_taken : 1; /* by kt_requests_take_early(), so it is not given as it ends */
	bool cut_at_buffer : 1; /* the step before the tail was of a buffer's size */
};

/* Data that a socket has got, though the local peer's WRITE of it has yet to come. */
struct kt_ahead {
	int64_t first_ns;
	int64_t last_ns;
	const struct kutap_thread *sender; /* a guess, or NULL */
	uint32_t sequence;
	uint32_t bytes; /* 0 if there is none */
};

/* One end of a connection. Its memory is reused but never freed, so check ids after a pointer. */
struct kt_connection {
	struct kutap_socket socket;
	uint64_t key;
	uint64_t peer_key;
	struct kt_connection *peer; /* or, while it is unused, the next such */
	const struct kt_service *service; /* NULL while the side is not known */
	const char *path;
	struct kt_unread *unread; /* the newest, in a ring: its `next` is the oldest */
	struct kt_turn turn;

	int64_t last_ns; /* of its last READ or WRITE, or else of its first event */
	int64_t last_read_ns;
	int64_t arrived_ns; /* when data last came */
	union {
		struct {
			int64_t established_ns;
			int64_t accepted_ns;
		};
		/* A client's: the request that its call, or the connection itself, was made for. */
		struct {
			struct kt_connection *parent;
			uint64_t parent_id;
		};
	};
	int64_t shutdown_ns;
	int64_t hangup_ns;
	int64_t earlier_min_ns;
	uint32_t earlier_count;
	uint32_t next_read; /* sequence numbers, or 0 */
	uint32_t next_write;
	uint8_t unread_count;
	uint8_t turns; /* saturates */
	uint8_t fewest_replies; /* in the earlier turns */
	uint8_t most_replies;
	uint8_t streams; /* how many turns had data that nothing asked for */
	uint8_t clean_turns; /* since then */
	uint8_t side; /* enum kutap_side */
	uint8_t resumed_flags; /* in a trimmed trace: for the request that is dated 0 */
	bool in_use : 1;
	bool saw_start : 1;
	bool has_transfers : 1;
	bool has_arrivals : 1;
	bool greeted : 1; /* the server spoke first, last at turn.tail_ns */
	bool overlapped : 1;
	bool skipped_handshake : 1;
	bool abandoned : 1; /* the local client closed while it had no reply */
	bool closed : 1;
	bool wrote_unpaired : 1; /* its last step was a write, before its peer was known */
	uint32_t early_bytes; /* that were taken as written before their WRITE came */
	struct kt_ahead ahead;
};

#define KT_SLAB_BYTES (2 << 20)
#define KT_SLAB_CONNECTIONS (KT_SLAB_BYTES / sizeof(struct kt_connection))

/* What this pass has seen of a service. */
struct kt_service_state {
	const struct kutap_thread *reader;
	const struct kutap_thread *acceptor;
	bool listens;
	bool speaks_first;
	bool reads_unseen; /* it takes data with no READ, as through io_uring */
};

/* What was seen of the send that a thread may be in, where only its end has a step. */
struct kt_send {
	const struct kutap_thread *woken; /* whom it has woken, or NULL */
	int64_t woke_ns;
	int64_t resumed_ns; /* that time, or when it last got a CPU */
	int64_t left_ns; /* when it last left a CPU within the call, or 0 */
	bool was_preempted;
	const struct kt_connection *blocked_on; /* that it slept for room in, or NULL */
	int64_t blocked_ns;
	const struct kutap_thread *waker; /* whose own send last woke this thread, or NULL */
};

/* A thread. Zero is one that has done nothing, so its times are only compared with later ones. */
struct kt_actor {
	int64_t call_ns; /* with late writes, the earliest at which a send can have begun */
	const char *call_name;
	struct kt_connection *writing; /* in a write whose count the call's result will give */
	bool in_call;
	bool asleep;
	bool handed_over; /* it has woken another to work for its request */
	uint32_t write_sequence;
	uint64_t write_turn_id;
	const struct kutap_thread *writer; /* the thread itself */
	int64_t woken_ns;
	int64_t first_woken_ns; /* from a sleep that began before the trace */
	int64_t dead_ns;
	int64_t idle_ns; /* when it last slept on descriptors */
	int64_t held_ns; /* when it last slept on anything else, or read a call's reply */
	/* The socket at which data last arrived while it ran, and when. */
	const struct kt_connection *delivered_to;
	int64_t delivered_ns;
	struct kt_connection *works_for;
	uint64_t works_for_id;
	int64_t seen_in_call_ns; /* of its latest CALL event, which gave call_name */
	struct kt_send send;
};

struct kt_requests {
	struct kt_actor *actors; /* by thread index */
	size_t actor_capacity;
	int result; /* once it is nonzero, there are no more callbacks */
	bool trusts_arrivals;
	bool has_late_writes;
	uint64_t last_id;
	int64_t gap_start_ns; /* of the latest gap */
	int64_t gap_end_ns; /* INT64_MAX while it lasts */
	int64_t earlier_gap_end_ns;

	kt_request_fn *on_request;
	kt_transfer_fn *on_transfer;
	void *context;
	struct kt_services *services;

	struct kt_table table;
	struct kt_connection *
		*connections; /* in slabs, so every KT_SLAB_CONNECTIONS-th begins one */
	size_t connection_count;
	size_t connection_capacity;
	size_t max_connections;
	struct kt_connection *unused;
	size_t eviction_hand;
	/* Closed connections are kept a little longer, since some of their steps come late. */
	struct kt_connection *lingering[KT_LINGERING];
	size_t closed_count;

	struct kt_unread *spare_unread;
	size_t unread_count; /* allocated */

	struct kt_syscall_cache syscalls;
	struct kt_service_state service_states[KT_MAX_SERVICES + 1];
};

/* A READ or WRITE, as a turn sees it. */
struct kt_step {
	const struct kutap_thread *thread;
	int64_t time_ns; /* a write's is the earliest at which it can have sent its last byte */
	int64_t call_ns; /* when a write's call began */
	uint32_t bytes;
	uint32_t seen_bytes; /* of a late write: those that the peer has already got */
	uint32_t sequence;
	bool is_write;
	bool is_early; /* a client writes again, though it has read none of a reply that has come */
	bool follows; /* its sequence number shows that none was missed in its direction */
	bool jumps; /* it shows that some were */
	enum kt_pause pause;
	struct kt_unread data; /* the oldest that a read took; arrived_ns is KT_UNSEEN if none */
	struct kt_connection *parent; /* what a client's writer works for */
	uint64_t parent_id;
};

/* Ids come from times, so that they do not depend on where a pass began. */
static inline uint64_t kt_new_id(struct kt_requests *requests, int64_t time_ns)
{
	return requests->last_id = MAX(requests->last_id, (uint64_t)MAX(time_ns, 0)) + 1;
}

static inline bool kt_gap_since(const struct kt_requests *requests, int64_t time_ns)
{
	return requests->gap_end_ns > time_ns;
}

static inline void kt_requests_no_memory(struct kt_requests *requests)
{
	requests->result = requests->result ?: -ENOMEM;
}

static inline bool kt_is_server(const struct kt_connection *connection)
{
	return connection->service && connection->side == KUTAP_SIDE_SERVER;
}

static inline void kt_count_up(uint8_t *count)
{
	*count += *count < UINT8_MAX;
}

/* Whether the request that it works for still needs work. */
static inline bool kt_owes_reply(const struct kt_actor *actor)
{
	const struct kt_turn *turn = actor->works_for ? &actor->works_for->turn : NULL;

	if (!turn || turn->id != actor->works_for_id)
		return false;
	return turn->phase == KT_PHASE_ASKING ||
	       (turn->phase == KT_PHASE_REPLYING && actor->idle_ns < turn->tail_ns);
}

static inline void kt_work_for(struct kt_actor *actor, struct kt_connection *connection,
			       uint64_t id)
{
	actor->works_for = connection;
	actor->works_for_id = id;
	actor->handed_over = false;
}

void kt_take_step(struct kt_requests *requests, struct kt_actor *actor,
		  const struct kutap_event *event);
/* Ends actor->writing. Its call's result is missing if that call's return was not seen. */
void kt_end_write(struct kt_requests *requests, struct kt_actor *actor, bool has_result,
		  int64_t result);

struct kt_connection *kt_connection_find(const struct kt_requests *requests,
					 const struct kutap_socket *socket);
/* The event's connection, begun anew if its step or socket shows that. NULL without memory. */
struct kt_connection *kt_connection_of(struct kt_requests *requests,
				       const struct kutap_event *event, int64_t call_ns);
void kt_connection_close(struct kt_requests *requests, struct kt_connection *connection,
			 int64_t time_ns);
struct kt_endpoint kt_connection_endpoint(const struct kt_connection *connection);

/* For the requests that are under way as a trimmed trace begins. */
void kt_note_server_thread(struct kt_requests *requests, const struct kt_connection *connection,
			   const struct kutap_thread *thread, bool accepts);
void kt_thread_works_for(struct kt_requests *requests, const struct kutap_thread *thread,
			 struct kt_connection *connection);
/*
 * Gives, at time 0, the transfer that opened the turn, or with no turn an ACCEPT by its likely
 * reader. It was made for the request of `served`, which may be NULL.
 */
void kt_give_resumed_transfer(struct kt_requests *requests, const struct kt_connection *connection,
			      const struct kt_connection *served);

/* The oldest of which something is known to be unread, or NULL. */
struct kt_unread *kt_unread_oldest(const struct kt_connection *connection);
/* `sender` is the thread whose call seems to have caused it, or NULL. */
void kt_unread_arrive(struct kt_requests *requests, struct kt_connection *connection,
		      const struct kutap_event *event, const struct kutap_thread *sender);
/* The peer's write. Without a count, kt_unread_wrote() must follow; -1 bytes is not known. */
void kt_unread_write(struct kt_requests *requests, struct kt_connection *connection,
		     const struct kt_step *step, int64_t event_ns);
void kt_unread_wrote(struct kt_requests *requests, struct kt_connection *connection,
		     const struct kutap_thread *thread, int64_t bytes);
/* For late writes. These queue an arrival or a write, without looking for the other. */
void kt_unread_add(struct kt_requests *requests, struct kt_connection *connection,
		   const struct kutap_event *arrival, const struct kutap_thread *sender);
void kt_unread_append_write(struct kt_requests *requests, struct kt_connection *connection,
			    const struct kt_step *step, int64_t time_ns);
/* Makes what has arrived since the write's call began that write's. */
void kt_unread_claim(struct kt_connection *connection, const struct kt_step *step);
uint32_t kt_unread_bytes(const struct kt_connection *connection);
/* Sets step->data. */
void kt_unread_read(struct kt_requests *requests, struct kt_connection *connection,
		    struct kt_step *step);
void kt_unread_clear(struct kt_requests *requests, struct kt_connection *connection);

/* These take the events of a trace with late writes. The first returns whether it is in a send. */
bool kt_late_switch_out(struct kt_requests *requests, struct kt_actor *actor,
			const struct kutap_event *event);
void kt_late_wakeup(struct kt_requests *requests, struct kt_actor *waker, struct kt_actor *woken,
		    const struct kutap_event *event);
void kt_late_use(struct kt_requests *requests, struct kt_actor *actor,
		 const struct kutap_event *event);
void kt_late_arrival(struct kt_connection *connection, const struct kutap_event *event,
		     const struct kutap_thread *sender);
void kt_late_read(struct kt_requests *requests, struct kt_connection *connection,
		  const struct kt_actor *actor, const struct kutap_event *event);
/* Sets the step's times and seen_bytes. */
void kt_late_date_write(const struct kt_requests *requests, struct kt_connection *connection,
			const struct kt_actor *actor, struct kt_step *step);
void kt_late_queue_write(struct kt_requests *requests, struct kt_connection *peer,
			 const struct kt_step *step);
/* Whether another thread's WRITE to this socket is still to come. If so, makes it up. */
bool kt_late_overtaken_write(const struct kt_connection *connection, const struct kutap_event *read,
			     struct kutap_event *write);
/* Whether the step shows a later connection with the same addresses or id. */
bool kt_late_is_reused(const struct kt_connection *connection, enum kutap_socket_step step);

void kt_turn_step(struct kt_requests *requests, struct kt_connection *connection,
		  const struct kt_step *step);
/* A write of the current turn has returned, with a count or a negative errno. */
void kt_turn_wrote(struct kt_connection *connection, int64_t result, int64_t time_ns);
/* Opens a server's turn on data that arrived then. It does not change the connection. */
void kt_turn_open(const struct kt_requests *requests, const struct kt_connection *connection,
		  struct kt_turn *turn, uint64_t id, int64_t arrived_ns);
/* Whether a tail is too brief to be anything but the rest of the reply. */
bool kt_tail_is_brief(const struct kt_turn *turn);
void kt_tail_accept(struct kt_turn *turn);

enum kt_ending {
	KT_ENDING_NEXT, /* the next request began */
	KT_ENDING_LOST, /* steps were missed */
	KT_ENDING_LAST, /* the connection or the trace ended */
};

/* Gives the turn to on_request, if it is a request, and leaves the connection with none. */
void kt_turn_end(struct kt_requests *requests, struct kt_connection *connection,
		 enum kt_ending ending, int64_t time_ns);
/* The same for all that the connection has left, read or not. */
void kt_turns_finish(struct kt_requests *requests, struct kt_connection *connection,
		     int64_t time_ns);
/* The flags that a turn has from its connection's past. */
uint32_t kt_connection_flags(const struct kt_connection *connection, bool is_long);

#endif
