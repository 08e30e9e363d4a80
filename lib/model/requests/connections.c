// SPDX-License-Identifier: MIT
/* Finds the state of each socket, tells its side and service, and pairs the ends of local ones. */
#include <string.h>
#include <sys/mman.h>

#include "model/requests/tracker.h"

#define EVICTION_CHOICES 16
#define CACHED_CONNECTIONS 2048
#define MAX_PREFETCHES 16
#define CACHE_LINE 64
#define FIRST_EPHEMERAL_PORT 32768
#define SIDE_FLAGS (KUTAP_SOCKET_ACCEPTED | KUTAP_SOCKET_CONNECTED)

static bool is_unix(const struct kutap_socket *socket)
{
	return socket->family == KUTAP_FAMILY_UNIX;
}

static inline uint64_t hash_address(const uint8_t address[16], uint16_t port)
{
	uint64_t words[2];

	memcpy(words, address, sizeof(words));
	return kt_mix(words[0], words[1] * 65599 + ((uint64_t)port << 32));
}

/* Of this end, or of the other. Namespaces are left out, since the other's is not known. */
static inline uint64_t hash_of(const struct kutap_socket *socket, bool of_peer)
{
	uint64_t local, remote;

	if (is_unix(socket))
		return kt_mix(0, of_peer ? socket->peer_id : socket->id);
	local = hash_address(socket->local_address, socket->local_port);
	remote = hash_address(socket->remote_address, socket->remote_port);
	return of_peer ? kt_mix(remote * 3, local) : kt_mix(local * 3, remote);
}

uint64_t kt_socket_key(const struct kutap_socket *socket, bool of_peer)
{
	return hash_of(socket, of_peer) +
	       (kt_socket_is_loopback(socket) ? socket->network_namespace : 0);
}

struct kt_endpoint kt_connection_endpoint(const struct kt_connection *connection)
{
	return (struct kt_endpoint){
		.key = connection->key,
		.peer_key = connection->peer_key,
		.socket = &connection->socket,
		.path = connection->path,
		.service = connection->service,
		.side = connection->side,
	};
}

static bool is_same(const void *item, const void *key)
{
	const struct kutap_socket *a = &((const struct kt_connection *)item)->socket, *b = key;

	return a->family == b->family && a->id == b->id && a->local_port == b->local_port &&
	       a->remote_port == b->remote_port &&
	       !memcmp(a->local_address, b->local_address, sizeof(a->local_address)) &&
	       !memcmp(a->remote_address, b->remote_address, sizeof(a->remote_address)) &&
	       kt_namespaces_match(a->network_namespace, b->network_namespace);
}

static struct kutap_socket other_end(const struct kutap_socket *socket)
{
	struct kutap_socket other = {
		.id = socket->peer_id,
		.peer_id = socket->id,
		.network_namespace = kt_socket_is_loopback(socket) ? socket->network_namespace : 0,
		.local_port = socket->remote_port,
		.remote_port = socket->local_port,
		.family = socket->family,
		.flags = socket->flags & SIDE_FLAGS ? ~socket->flags & SIDE_FLAGS : 0,
	};

	memcpy(other.local_address, socket->remote_address, sizeof(other.local_address));
	memcpy(other.remote_address, socket->local_address, sizeof(other.remote_address));
	return other;
}

struct kt_connection *kt_connection_find(const struct kt_requests *requests,
					 const struct kutap_socket *socket)
{
	return kt_table_find(&requests->table, hash_of(socket, false), is_same, socket);
}

/* With many connections, waiting for each one's memory in turn would take most of a pass. */
void kt_requests_prefetch(const struct kt_requests *requests, const struct kutap_event *events,
			  const struct kutap_event *end)
{
	uint64_t hashes[MAX_PREFETCHES];
	const void *previous = NULL;
	size_t count = 0;

	if (requests->table.count < CACHED_CONNECTIONS)
		return;
	for (; events < end && count < MAX_PREFETCHES; events++) {
		if (events->type != KUTAP_EVENT_SOCKET || events->data == previous)
			continue;
		previous = events->data;
		hashes[count] = hash_of(events->data, false);
		kt_table_prefetch(&requests->table, hashes[count++]);
	}
	while (count--) {
		const char *connection = kt_table_find(&requests->table, hashes[count], NULL, NULL);

		for (size_t at = 0;
		     connection && at < sizeof(struct kt_connection) + CACHE_LINE - 1;
		     at += CACHE_LINE)
			__builtin_prefetch(connection + MIN(at, sizeof(struct kt_connection) - 1));
	}
}

static void unpair(struct kt_connection *connection)
{
	if (connection->peer)
		connection->peer->peer = NULL;
	connection->peer = NULL;
}

static void drop(struct kt_requests *requests, struct kt_connection *connection, int64_t time_ns)
{
	kt_turns_finish(requests, connection, time_ns);
	unpair(connection);
	kt_table_remove(&requests->table, hash_of(&connection->socket, false), connection);
	connection->in_use = connection->closed = false;
	connection->turn.id = 0;
	connection->peer = requests->unused;
	requests->unused = connection;
}

static void evict(struct kt_requests *requests, const struct kt_connection *spared, int64_t time_ns)
{
	struct kt_connection *oldest = NULL;

	for (size_t i = 0; i < EVICTION_CHOICES; i++) {
		struct kt_connection *connection = requests->connections[requests->eviction_hand++ %
									 requests->max_connections];

		if (connection != spared && (!oldest || connection->last_ns < oldest->last_ns))
			oldest = connection;
	}
	if (oldest->turn.phase == KT_PHASE_ASKING)
		oldest->turn.flags |= KUTAP_REQUEST_LOST;
	kt_unread_clear(requests, oldest);
	drop(requests, oldest, time_ns);
}

/* Huge pages spare the TLB, but a small trace should not pay for one. */
static struct kt_connection *new_slab(bool is_first)
{
	void *slab = is_first ? malloc(KT_SLAB_BYTES) : aligned_alloc(KT_SLAB_BYTES, KT_SLAB_BYTES);

	if (slab && !is_first)
		madvise(slab, KT_SLAB_BYTES, MADV_HUGEPAGE);
	return slab;
}

static struct kt_connection *allocate(struct kt_requests *requests,
				      const struct kt_connection *spared, int64_t time_ns)
{
	struct kt_connection *connection;

	if (!requests->unused && requests->connection_count == requests->max_connections)
		evict(requests, spared, time_ns);
	connection = requests->unused;
	if (connection) {
		requests->unused = connection->peer;
		return connection;
	}
	if (!kt_reserve(requests->connections, requests->connection_capacity,
			requests->connection_count + 1))
		return NULL;
	if (requests->connection_count % KT_SLAB_CONNECTIONS)
		connection = requests->connections[requests->connection_count - 1] + 1;
	else
		connection = new_slab(!requests->connection_count);
	if (connection)
		requests->connections[requests->connection_count++] = connection;
	return connection;
}

static struct kt_connection *add(struct kt_requests *requests, const struct kutap_socket *socket,
				 const char *path, const struct kt_connection *spared,
				 int64_t time_ns)
{
	struct kt_connection *connection = path ? allocate(requests, spared, time_ns) : NULL;

	if (connection) {
		*connection = (struct kt_connection){
			.socket = *socket,
			.key = kt_socket_key(socket, false),
			.peer_key = kt_socket_key(socket, true),
			.path = path,
			.last_ns = time_ns,
			.last_read_ns = KT_UNSEEN,
			.arrived_ns = KT_UNSEEN,
			.shutdown_ns = KT_UNSEEN,
			.hangup_ns = KT_UNSEEN,
			.side = KUTAP_SIDE_CLIENT,
		};
		connection->in_use =
			kt_table_add(&requests->table, hash_of(socket, false), connection);
	}
	if (connection && connection->in_use)
		return connection;
	kt_requests_no_memory(requests);
	return NULL;
}

static void set_service(struct kt_requests *requests, struct kt_connection *connection)
{
	const struct kt_service *service = kt_services_add(requests->services, &connection->socket,
							   connection->path, connection->side);

	if (!service)
		return kt_requests_no_memory(requests);
	connection->service = service;
	if (connection->side == KUTAP_SIDE_CLIENT)
		return;
	requests->service_states[service->index].listens = true;
	if (connection->peer && !kt_is_server(connection->peer))
		connection->peer->service = service;
}

static void set_side(struct kt_requests *requests, struct kt_connection *connection,
		     enum kutap_side side)
{
	if (side == KUTAP_SIDE_SERVER) {
		connection->side = side;
		connection->established_ns = connection->accepted_ns = KT_UNSEEN;
	} else if (connection->peer && kt_is_server(connection->peer)) {
		connection->service = connection->peer->service;
		return;
	}
	set_service(requests, connection);
}

static bool has_listener(const struct kt_requests *requests, const struct kutap_socket *socket)
{
	const struct kt_service *service = kt_services_find_listener(requests->services, socket);

	return service && requests->service_states[service->index].listens;
}

/* For a connection older than the recording, the flags may be missing. */
static void find_side(struct kt_requests *requests, struct kt_connection *connection)
{
	const struct kutap_socket *socket = &connection->socket;
	const struct kt_connection *peer = connection->peer;
	bool is_server;

	if (socket->flags & SIDE_FLAGS)
		is_server = socket->flags & KUTAP_SOCKET_ACCEPTED;
	else if (peer && peer->service)
		is_server = !kt_is_server(peer);
	else if (!is_unix(socket) && has_listener(requests, socket))
		is_server = true;
	else if ((socket->local_port < FIRST_EPHEMERAL_PORT) !=
		 (socket->remote_port < FIRST_EPHEMERAL_PORT))
		is_server = socket->local_port < FIRST_EPHEMERAL_PORT;
	else
		return;
	set_side(requests, connection, is_server ? KUTAP_SIDE_SERVER : KUTAP_SIDE_CLIENT);
}

/* Whether a Unix socket that has the right id is an earlier one, whose close was not seen. */
static bool is_stale(const struct kt_connection *connection, const struct kutap_socket *socket)
{
	const struct kutap_socket *known = &connection->socket;

	return (known->peer_id && socket->peer_id && known->peer_id != socket->peer_id) ||
	       ((known->flags | socket->flags) & SIDE_FLAGS) == SIDE_FLAGS;
}

/* With no CLOSE in the trace: whether the peer of a socket that is new to it is an earlier one. */
static bool has_ended_unseen(const struct kt_requests *requests, const struct kt_connection *peer,
			     const struct kutap_event *event)
{
	return requests->has_late_writes && event->code != KUTAP_STEP_HANGUP &&
	       (peer->hangup_ns != KT_UNSEEN || peer->shutdown_ns != KT_UNSEEN);
}

/* A Unix socket's peer is always local, so it is made if need be, to queue what is sent to it. */
static struct kt_connection *unix_peer(struct kt_requests *requests,
				       struct kt_connection *connection,
				       const struct kutap_event *event, int64_t call_ns)
{
	struct kutap_socket other = other_end(&connection->socket);
	struct kt_connection *peer = other.id ? kt_connection_find(requests, &other) : connection;

	if (peer == connection)
		return NULL;
	/* Its ACCEPT may come before the CONNECT, but not before that call began. */
	if (peer && (is_stale(peer, &other) || has_ended_unseen(requests, peer, event) ||
		     (event->code == KUTAP_STEP_CONNECT &&
		      (!kt_is_server(peer) || peer->accepted_ns < call_ns)))) {
		drop(requests, peer, event->time_ns);
		peer = NULL;
	}
	return peer ?: add(requests, &other, connection->path, connection, event->time_ns);
}

static void pair(struct kt_requests *requests, struct kt_connection *connection,
		 const struct kutap_event *event, int64_t call_ns)
{
	struct kutap_socket other = other_end(&connection->socket);
	struct kt_connection *peer = is_unix(&other)
					     ? unix_peer(requests, connection, event, call_ns)
					     : kt_connection_find(requests, &other);

	if (!peer || peer == connection)
		return;
	/* No CONNECT will show that a client with these addresses is a later one. */
	if (requests->has_late_writes && event->code == KUTAP_STEP_ESTABLISH && peer->has_transfers)
		return drop(requests, peer, event->time_ns);
	unpair(peer);
	peer->peer = connection;
	connection->peer = peer;
	if (kt_is_server(connection) && !kt_is_server(peer))
		peer->service = connection->service;
	if (!kt_is_server(connection))
		find_side(requests, connection);
	if (!peer->service)
		find_side(requests, peer);
	/* With no CONNECT, a client is new if the end that it connected to is. */
	if (requests->has_late_writes && kt_is_server(peer) && peer->saw_start && peer->turns <= 1)
		connection->saw_start = true;
	if (peer->wrote_unpaired && event->code != KUTAP_STEP_ESTABLISH &&
	    event->code != KUTAP_STEP_CONNECT) {
		struct kt_step write = { .thread = peer->turn.last_thread,
					 .time_ns = peer->last_ns };

		kt_unread_write(requests, connection, &write, peer->last_ns);
		kt_unread_wrote(requests, connection, write.thread, -1);
	}
	peer->wrote_unpaired = false;
}

/* Whether the event is of a later connection, with the same addresses or id. */
static inline bool is_reused(const struct kt_connection *connection,
			     const struct kutap_socket *socket, enum kutap_socket_step step)
{
	bool used = connection->has_transfers || connection->closed;

	if (is_unix(socket) && is_stale(connection, socket))
		return true;
	switch (step) {
	case KUTAP_STEP_ESTABLISH:
		return true;
	case KUTAP_STEP_CONNECT:
		return used || kt_is_server(connection);
	case KUTAP_STEP_ACCEPT:
		if (!kt_is_server(connection))
			return used || connection->service;
		/* A client may reset its connection before that is accepted. */
		return connection->has_transfers || connection->accepted_ns != KT_UNSEEN;
	case KUTAP_STEP_READ:
	case KUTAP_STEP_WRITE:
		return is_unix(socket) && connection->closed;
	default:
		return false;
	}
}

/* Takes in what only this event, or only a later one, says of the socket. */
static void learn(struct kt_requests *requests, struct kt_connection *connection,
		  const struct kutap_event *event, bool is_new, int64_t call_ns)
{
	const struct kutap_socket *socket = event->data;
	struct kutap_socket *known = &connection->socket;
	bool has_new_peer = socket->peer_id && !known->peer_id;

	known->peer_id = known->peer_id ?: socket->peer_id;
	connection->peer_key = kt_socket_key(known, true);
	known->peer_pid = known->peer_pid ?: socket->peer_pid;
	if (event->code == KUTAP_STEP_CONNECT)
		known->flags = KUTAP_SOCKET_CONNECTED;
	else if (event->code <= KUTAP_STEP_ACCEPT)
		known->flags = KUTAP_SOCKET_ACCEPTED;
	else if (!(known->flags & SIDE_FLAGS))
		known->flags = socket->flags;
	/* The end that was made for a peer has that one's path, which may have been empty. */
	if (event->name && *event->name && !*connection->path && !connection->has_transfers) {
		connection->path = kt_services_keep_path(requests->services, event->name) ?: "";
		if (kt_is_server(connection))
			set_service(requests, connection);
	}
	if (!connection->peer && (is_new || has_new_peer))
		pair(requests, connection, event, call_ns);
	if (!connection->service)
		find_side(requests, connection);
}

struct kt_connection *kt_connection_of(struct kt_requests *requests,
				       const struct kutap_event *event, int64_t call_ns)
{
	const struct kutap_socket *socket = event->data;
	struct kt_connection *connection = kt_connection_find(requests, socket);

	if (likely(connection && !is_reused(connection, socket, event->code) &&
		   !(requests->has_late_writes && kt_late_is_reused(connection, event->code)))) {
		if (unlikely(!connection->service || !connection->has_transfers ||
			     (socket->peer_id && !connection->peer)))
			learn(requests, connection, event, false, call_ns);
		return connection;
	}
	if (connection)
		drop(requests, connection, event->time_ns);
	connection =
		add(requests, socket, kt_services_keep_path(requests->services, event->name ?: ""),
		    NULL, event->time_ns);
	if (connection)
		learn(requests, connection, event, true, call_ns);
	return connection;
}

void kt_connection_close(struct kt_requests *requests, struct kt_connection *connection,
			 int64_t time_ns)
{
	struct kt_connection **slot, *oldest;

	if (connection->closed)
		return;
	connection->closed = true;
	/* TCP may reach its last state while the program has yet to read. */
	if (!connection->unread || is_unix(&connection->socket))
		kt_turns_finish(requests, connection, time_ns);
	slot = &requests->lingering[requests->closed_count++ % KT_LINGERING];
	oldest = *slot;
	*slot = connection;
	if (oldest && oldest != connection && oldest->closed)
		drop(requests, oldest, time_ns);
}
