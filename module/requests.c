// SPDX-License-Identifier: GPL-2.0-only
#include "connections.h"
#include "recording.h"

void kutap_requests_clear(struct kutap_area *area)
{
	if (area->address)
		kutap_connections_clear(area->address);
}

#ifdef KUTAP_HAVE_DESCRIPTORS

#include <linux/cred.h>

#include "resources.h"

/* After carrying data that got no reply, a connection must give this many prompt ones. */
#define REPLIES_AFTER_ONE_WAY 3

/* Reads a member of a socket, which may have been freed unless it `is_held`. */
#define PEEK(member, is_held)                                 \
	((is_held) ? (__force unsigned long)READ_ONCE(member) \
		   : peek((const void *)&(member), sizeof(member)))

/* One step of a connection, whose bucket is locked. */
struct step {
	struct kutap_recording *recording;
	const struct sock *sk;
	struct kutap_connection *connection;
	u64 now;
	bool is_done; /* a write that is reported after its data was sent */
};

static struct kutap_connections *table_of(const struct kutap_recording *recording)
{
	return recording->triggers.connections.address;
}

/* Whether each write is reported after its data was sent. */
static __always_inline bool writes_are_late(const struct kutap_recording *recording)
{
	return recording->hooks & KUTAP_HOOK_BIT(TRANSFER);
}

int kutap_requests_alloc(struct kutap_area *area)
{
	return kutap_area_alloc(area, sizeof(struct kutap_connections), NUMA_NO_NODE);
}

/* A wrong value only keeps a rule from firing. */
static u64 peek(const void *member, size_t bytes)
{
	u64 value = 0;

	return kutap_read_kernel(&value, member, bytes) ? 0 : value;
}

/* tcp_sk() and unix_sk() keep or drop a const, by the kernel's version. */
static const struct tcp_sock *as_tcp(const struct sock *sk)
{
	return (const struct tcp_sock *)sk;
}

static const struct unix_sock *as_unix(const struct sock *sk)
{
	return (const struct unix_sock *)sk;
}

/*
 * A Unix socket may come and go unseen, and its successor soon has all the same addresses. The inode
 * of its client's socket is from a counter. Gives 0 once the client has closed.
 */
static u32 unix_identity(const struct sock *sk)
{
	const struct sock *peer = (const struct sock *)(uintptr_t)PEEK(as_unix(sk)->peer, false);
	struct socket *client;

	/* A freed socket holds garbage, and some kernels warn of a read at a wild address. */
	if (!virt_addr_valid(peer))
		return 0;
	client = (void *)(uintptr_t)PEEK(peer->sk_socket, false);
	return virt_addr_valid(client) ? PEEK(SOCK_INODE(client)->i_ino, false) : 0;
}

static __always_inline bool is_unread(const struct kutap_connection *connection,
				      const struct sock *sk, bool is_held)
{
	if (!connection->port)
		return PEEK(sk->sk_receive_queue.qlen, is_held);
	return PEEK(as_tcp(sk)->copied_seq, is_held) == connection->sequence &&
	       PEEK(as_tcp(sk)->rcv_nxt, is_held) != connection->sequence;
}

/*
 * Whether the socket bears out that the request is where the table has it. Transfers can pass
 * unseen, as io_uring's do.
 */
static __always_inline bool is_unserved(const struct kutap_connection *connection,
					const struct sock *sk, bool is_held)
{
	switch (connection->state) {
	case KUTAP_REQUEST_QUEUED:
		/* Without the `syscall` hook accept() is not seen. */
		return !PEEK(sk->sk_socket, is_held) ||
		       (connection->unread_ticks && is_unread(connection, sk, is_held));
	case KUTAP_REQUEST_UNREAD:
		return is_unread(connection, sk, is_held);
	case KUTAP_REQUEST_READ:
		return !connection->port ||
		       PEEK(as_tcp(sk)->write_seq, is_held) == connection->sequence;
	}
	return false;
}

/* A Unix socket is closed unseen when its process exits. */
static bool is_open(const struct kutap_connection *connection, const struct sock *sk)
{
	u32 identity = connection->port ? PEEK(sk->sk_dport, false) : unix_identity(sk);

	return identity == connection->identity && PEEK(sk->sk_state, false) == TCP_ESTABLISHED &&
	       !PEEK(sk->sk_shutdown, false);
}

/* The thread, or its process if it has exited. */
static struct task_struct *find_reader(u32 tid, u32 pid)
{
	struct task_struct *task = kutap_find_task(tid);

	return task && task->tgid == pid ? task : kutap_find_task(pid);
}

static struct task_struct *likely_reader(const struct kutap_recording *recording,
					 const struct kutap_connection *connection)
{
	struct task_struct *task = find_reader(connection->tid, connection->pid);
	u32 tid, pid;

	if (!task && kutap_service_get(table_of(recording), connection->service, &tid, &pid))
		task = find_reader(tid, pid);
	return task;
}

static void check(struct kutap_recording *recording, const struct kutap_connection *connection,
		  const struct sock *sk, u64 now, u32 flags)
{
	struct kutap_stall stall = kutap_make_stall(&recording->triggers, KUTAP_WATCH_REQUEST,
						    (uintptr_t)sk, connection->start_ticks, now);

	stall.port = connection->port;
	stall.is_idle = connection->one_way;
	rcu_read_lock();
	stall.task = likely_reader(recording, connection);
	kutap_triggers_check(recording, &stall, now, flags);
	rcu_read_unlock();
}

/* The least threshold of the rules that watch this port, or -1. */
static noinline s64 threshold_for(const struct kutap_triggers *triggers, u16 port)
{
	u64 least = U64_MAX;
	u32 i;

	for (i = 0; i < triggers->count; i++) {
		const struct kutap_ioc_trigger *rule = &triggers->all[i].rule;

		if (rule->watch == KUTAP_WATCH_REQUEST && kutap_trigger_has_port(rule, port))
			least = min(least, rule->threshold_ticks);
	}
	return least;
}

static __always_inline bool is_slow_since(const struct step *step, u64 ticks)
{
	const struct kutap_triggers *triggers = &step->recording->triggers;
	s64 elapsed = step->now - ticks;

	return unlikely(elapsed > (s64)triggers->shortest_ticks[KUTAP_WATCH_REQUEST]) &&
	       elapsed > threshold_for(triggers, step->connection->port);
}

static __always_inline void end_request(const struct step *step)
{
	if (is_slow_since(step, step->connection->start_ticks))
		check(step->recording, step->connection, step->sk, step->now, 0);
	step->connection->state = KUTAP_REQUEST_NONE;
}

static __always_inline bool has_unread_data(const struct step *step)
{
	const struct tcp_sock *tcp = as_tcp(step->sk);

	return step->connection->port ? READ_ONCE(tcp->rcv_nxt) != READ_ONCE(tcp->copied_seq)
				      : READ_ONCE(step->sk->sk_receive_queue.qlen);
}

/* Nobody waits on a connection that either end has shut down. */
static __always_inline void set_request(const struct step *step, u8 state, u64 start_ticks)
{
	struct kutap_connection *connection = step->connection;
	const struct tcp_sock *tcp = as_tcp(step->sk);

	connection->state = step->sk->sk_shutdown ? KUTAP_REQUEST_NONE : state;
	connection->start_ticks = start_ticks;
	connection->unread_ticks = 0;
	if (connection->port)
		connection->sequence = state == KUTAP_REQUEST_READ ? READ_ONCE(tcp->write_seq)
								   : READ_ONCE(tcp->copied_seq);
}

/* Other users' services must not push out the accepter that a rule's filters name. */
static noinline void set_accepter(struct kutap_recording *recording, u32 service)
{
	u32 rival = kutap_service_rival(table_of(recording), service);
	const struct kutap_triggers *triggers = &recording->triggers;

	rcu_read_lock();
	if (!rival || !kutap_triggers_name_reader(triggers, kutap_find_task(rival)) ||
	    kutap_triggers_name_reader(triggers, current))
		kutap_service_set(table_of(recording), service, current->pid, current->tgid);
	rcu_read_unlock();
}

/* A connection from before the recording has no accepter, so its first reader stands in. */
static __always_inline void set_reader(const struct step *step)
{
	if (!step->connection->tid)
		set_accepter(step->recording, step->connection->service);
	step->connection->tid = current->pid;
	step->connection->pid = current->tgid;
}

static void on_accept(const struct step *step)
{
	struct kutap_connection *connection = step->connection;
	bool was_queued = connection->state == KUTAP_REQUEST_QUEUED;

	connection->tid = 0;
	connection->one_way = 0;
	set_reader(step);
	if (has_unread_data(step))
		set_request(step, KUTAP_REQUEST_UNREAD,
			    was_queued ? connection->start_ticks : step->now);
	else if (was_queued)
		end_request(step);
	else
		connection->state = KUTAP_REQUEST_NONE;
}

/* A write that is reported as it ends may be overtaken by the client's next step. */
static __always_inline bool seems_unserved(const struct step *step)
{
	return is_unserved(step->connection, step->sk, true) ||
	       (step->connection->state == KUTAP_REQUEST_READ && writes_are_late(step->recording));
}

static __always_inline void on_arrive(const struct step *step)
{
	struct kutap_connection *connection = step->connection;

	if (step->is_done && !has_unread_data(step))
		return;
	if (!seems_unserved(step))
		set_request(step, KUTAP_REQUEST_UNREAD, step->now);
	else if (connection->state != KUTAP_REQUEST_UNREAD && !connection->unread_ticks)
		connection->unread_ticks = step->now;
}

static __always_inline void on_read(const struct step *step)
{
	struct kutap_connection *connection = step->connection;
	bool goes_on = connection->state == KUTAP_REQUEST_UNREAD ||
		       (connection->state == KUTAP_REQUEST_QUEUED && connection->unread_ticks) ||
		       (connection->state == KUTAP_REQUEST_READ &&
			is_unserved(connection, step->sk, true));

	set_reader(step);
	/* The client sends on without a reply, and the server keeps up: nobody is waiting. */
	if (goes_on && connection->state == KUTAP_REQUEST_READ &&
	    is_slow_since(step, connection->start_ticks) &&
	    !is_slow_since(step, connection->unread_ticks ?: step->now)) {
		connection->one_way = REPLIES_AFTER_ONE_WAY;
		end_request(step);
		goes_on = false;
	}
	set_request(step, KUTAP_REQUEST_READ, goes_on ? connection->start_ticks : step->now);
	if (has_unread_data(step))
		connection->unread_ticks = step->now;
}

/* Only a write after a read is a reply. */
static __always_inline void on_write(const struct step *step)
{
	struct kutap_connection *connection = step->connection;

	if (connection->state != KUTAP_REQUEST_READ)
		return;
	if (is_slow_since(step, connection->start_ticks) &&
	    (step->is_done || is_unserved(connection, step->sk, true)))
		end_request(step);
	else if (connection->one_way)
		connection->one_way--;
	connection->state = KUTAP_REQUEST_NONE;
	if (connection->unread_ticks)
		set_request(step, KUTAP_REQUEST_UNREAD, connection->unread_ticks);
}

static __always_inline void take_step(const struct step *step, u32 op)
{
	struct kutap_connection *connection = step->connection;

	/* Its client exited unseen, and when is not known; but a reply that was sent found it there. */
	if (!connection->port && step->sk->sk_shutdown && !(op == KUTAP_OP_WRITE && step->is_done))
		connection->state = KUTAP_REQUEST_NONE;
	switch (op) {
	case KUTAP_OP_ESTABLISH:
		/* A Unix client's connect() may return after the server's accept(). */
		if (!READ_ONCE(step->sk->sk_socket)) {
			connection->tid = connection->pid = connection->one_way = 0;
			set_request(step, KUTAP_REQUEST_QUEUED, step->now);
		}
		return;
	case KUTAP_OP_ACCEPT:
		return on_accept(step);
	case KUTAP_OP_ARRIVE:
		return on_arrive(step);
	case KUTAP_OP_READ:
		return on_read(step);
	case KUTAP_OP_WRITE:
		return on_write(step);
	}
	/* One end has given up, perhaps after a long wait. */
	if (seems_unserved(step))
		end_request(step);
	connection->state = KUTAP_REQUEST_NONE;
}

/* A Unix socket has no arrivals of its own, so the client's steps stand for them. */
static const struct sock *unix_server_step(const struct sock *sk, u32 *op)
{
	if (*op == KUTAP_OP_READ || *op == KUTAP_OP_HANGUP)
		return NULL;
	*op = *op == KUTAP_OP_CONNECT ? KUTAP_OP_ESTABLISH
	      : *op == KUTAP_OP_WRITE ? KUTAP_OP_ARRIVE
				      : KUTAP_OP_HANGUP;
	return kutap_unix_peer(sk);
}

/* A Unix socket that is yet to be accepted is root's, so whoever uses it answers for it. */
static noinline int insert(const struct kutap_triggers *triggers,
			   struct kutap_connection_bucket *bucket, int way, const struct sock *sk,
			   u16 port, u32 identity)
{
	uintptr_t listener = port ? (uintptr_t)sock_net(sk) + port : (uintptr_t)as_unix(sk)->addr;
	s64 stale_ticks = READ_ONCE(triggers->scanned_ticks) - triggers->scan_period_ticks -
			  triggers->longest_request_ticks;
	struct kutap_connection new = {
		.identity = identity,
		.service = hash_64(listener, 32),
		.owner = __kuid_val(port ? sk->sk_uid : current_uid()),
		.port = port,
	};

	if (way < 0)
		way = kutap_connections_choose_way(bucket, &new, max_t(s64, stale_ticks, 0));
	bucket->sockets[way] = sk;
	bucket->connections[way] = new;
	return way;
}

static __always_inline bool holds(const struct kutap_connection_bucket *bucket, int way, u16 port,
				  u32 identity)
{
	return way >= 0 && bucket->connections[way].identity == identity &&
	       bucket->connections[way].port == port;
}

static __always_inline void take_step_in(struct kutap_connection_bucket *bucket, int way,
					 struct step *step, u32 op)
{
	step->connection = &bucket->connections[way];
	take_step(step, op);
	WRITE_ONCE(bucket->waiting, step->connection->state ? bucket->waiting | BIT(way)
							    : bucket->waiting & ~BIT(way));
	if (op == KUTAP_OP_CLOSE)
		bucket->sockets[way] = NULL;
}

static __always_inline u16 port_of(const struct sock *sk)
{
	return ntohs(inet_sk(sk)->inet_sport);
}

bool kutap_requests_watch_tcp(const struct kutap_recording *recording, const struct sock *sk,
			      u32 side)
{
	return side != KUTAP_RESOURCE_CONNECTED &&
	       threshold_for(&recording->triggers, port_of(sk)) >= 0;
}

static u32 side_of(const struct sock *sk, u32 op)
{
	if (op == KUTAP_OP_ESTABLISH || op == KUTAP_OP_ACCEPT)
		return KUTAP_RESOURCE_ACCEPTED;
	return op == KUTAP_OP_CONNECT ? KUTAP_RESOURCE_CONNECTED : kutap_socket_side(sk);
}

/* A socket whose side is not known, as when it closes, counts only if it is in the table. */
void kutap_requests_see(struct kutap_recording *recording, const struct sock *sk, u32 op,
			bool is_done, u64 now)
{
	u16 port = sk->sk_family == AF_UNIX ? 0 : port_of(sk);
	struct step step = {
		.recording = recording,
		.sk = sk,
		.now = now,
		.is_done = is_done,
	};
	struct kutap_connection_bucket *bucket;
	u32 identity, side;
	int way;

	if (threshold_for(&recording->triggers, port) < 0 || (!port && sk->sk_family != AF_UNIX))
		return;
	side = side_of(sk, op);
	if (side == KUTAP_RESOURCE_CONNECTED)
		step.sk = sk = port ? NULL : unix_server_step(sk, &op);
	if (!sk)
		return;
	identity = port ? (__force u16)sk->sk_dport : unix_identity(sk);
	bucket = kutap_connections_bucket(table_of(recording), sk);
	raw_spin_lock(&bucket->lock);
	way = kutap_connections_find(bucket, sk);
	/* A Unix client may read its reply and close before the write is reported. */
	if (way >= 0 && !identity && op == KUTAP_OP_WRITE && is_done)
		identity = bucket->connections[way].identity;
	if (!holds(bucket, way, port, identity))
		way = side && op < KUTAP_OP_WRITE
			      ? insert(&recording->triggers, bucket, way, sk, port, identity)
			      : -1;
	if (way >= 0)
		take_step_in(bucket, way, &step, op);
	raw_spin_unlock(&bucket->lock);
}

/* The same for a TCP socket that is usually in the table, with `op` known to the compiler. */
static __always_inline void see_tcp(struct kutap_recording *recording, const struct sock *sk,
				    u32 op, u64 now)
{
	struct kutap_connection_bucket *bucket = kutap_connections_bucket(table_of(recording), sk);
	struct step step = {
		.recording = recording,
		.sk = sk,
		.now = now,
		.is_done = op == KUTAP_OP_WRITE && writes_are_late(recording),
	};
	bool is_known;
	int way;

	raw_spin_lock(&bucket->lock);
	way = kutap_connections_find(bucket, sk);
	is_known = holds(bucket, way, port_of(sk), (__force u16)sk->sk_dport);
	if (likely(is_known))
		take_step_in(bucket, way, &step, op);
	raw_spin_unlock(&bucket->lock);
	if (unlikely(!is_known) && op != KUTAP_OP_WRITE)
		kutap_requests_see(recording, sk, op, false, now);
	local_irq_enable();
}

void kutap_requests_see_arrival(struct kutap_recording *recording, const struct sock *sk, u64 now)
{
	see_tcp(recording, sk, KUTAP_OP_ARRIVE, now);
}

void kutap_requests_see_read(struct kutap_recording *recording, const struct sock *sk, u64 now)
{
	see_tcp(recording, sk, KUTAP_OP_READ, now);
}

void kutap_requests_see_write(struct kutap_recording *recording, const struct sock *sk, u64 now)
{
	see_tcp(recording, sk, KUTAP_OP_WRITE, now);
}

static void scan_request(struct kutap_recording *recording, struct kutap_connection *connection,
			 const struct sock *sk, u64 now)
{
	if (!is_open(connection, sk)) {
		/* TCP reports its own end. */
		if (!connection->port)
			connection->state = KUTAP_REQUEST_NONE;
		return;
	}
	if (is_unserved(connection, sk, false))
		check(recording, connection, sk, now, KUTAP_FIRING_UNFINISHED);
	/* Its reply has begun. A write that is reported as it ends may wait long for the client. */
	else if (connection->state == KUTAP_REQUEST_READ)
		connection->state = KUTAP_REQUEST_NONE;
}

static void scan_bucket(struct kutap_recording *recording, struct kutap_connection_bucket *bucket,
			u64 now)
{
	int way;

	for (way = 0; way < KUTAP_CONNECTION_WAYS; way++) {
		struct kutap_connection *connection = &bucket->connections[way];

		if (!(READ_ONCE(bucket->waiting) & BIT(way)))
			continue;
		raw_spin_lock_irq(&bucket->lock);
		if (connection->state &&
		    kutap_may_be_stall(&recording->triggers, KUTAP_WATCH_REQUEST,
				       connection->start_ticks, now))
			scan_request(recording, connection, bucket->sockets[way], now);
		raw_spin_unlock_irq(&bucket->lock);
	}
}

void kutap_requests_scan(struct kutap_recording *recording, u64 now)
{
	struct kutap_connections *table = table_of(recording);
	size_t i;

	for (i = 0; i < ARRAY_SIZE(table->buckets); i++) {
		if (!READ_ONCE(table->buckets[i].waiting))
			continue;
		scan_bucket(recording, &table->buckets[i], now);
		cond_resched();
	}
}

#else

int kutap_requests_alloc(struct kutap_area *area)
{
	return -EOPNOTSUPP;
}

void kutap_requests_see(struct kutap_recording *recording, const struct sock *sk, u32 op,
			bool is_done, u64 now)
{
}

void kutap_requests_scan(struct kutap_recording *recording, u64 now)
{
}

#endif
