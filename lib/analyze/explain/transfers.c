// SPDX-License-Identifier: MIT
#include "analyze/explain/timeline.h"

#define MAX_CONNECTIONS 262144
/* How many transfers may lie between a wakeup and the read of its data; a read and its request. */
#define MAX_READS_AHEAD 4
#define MAX_READS_BACK 32
#define AT_ONCE_NS (10 * NS_PER_MS)

static uint64_t hash_of(uint64_t key, const struct kt_service *service, bool is_server)
{
	return kt_mix(key, (uint64_t)service->index << 1 | is_server);
}

struct kt_connection *kt_connections_get(struct kt_connections *connections,
					 const struct kt_endpoint *endpoint)
{
	bool is_server = endpoint->side == KUTAP_SIDE_SERVER;
	uint64_t hash = hash_of(endpoint->key, endpoint->service, is_server);
	struct kt_connection *connection = kt_table_find(&connections->by_key, hash, NULL, NULL);
	size_t path_bytes;

	if (connection || connections->by_key.count == MAX_CONNECTIONS)
		return connection;
	path_bytes = strlen(endpoint->path) + 1;
	connection = kt_table_add_new(&connections->by_key, hash, sizeof(*connection) + path_bytes);
	if (!connection) {
		connections->out_of_memory = true;
		return NULL;
	}
	connection->socket = *endpoint->socket;
	connection->key = endpoint->key;
	connection->peer_key = endpoint->peer_key;
	connection->service = endpoint->service;
	connection->is_server = is_server;
	memcpy(connection->path, endpoint->path, path_bytes);
	return connection;
}

static const struct kt_connection *other_end(const struct kt_connections *connections,
					     const struct kt_connection *connection)
{
	return kt_table_find(
		&connections->by_key,
		hash_of(connection->peer_key, connection->service, !connection->is_server), NULL,
		NULL);
}

const struct kutap_thread *kt_connections_peer(const struct kt_connections *connections,
					       const struct kt_connection *connection)
{
	const struct kt_connection *other = other_end(connections, connection);

	return other ? other->last_thread : NULL;
}

const struct kutap_thread *kt_connections_reader(const struct kt_connections *connections,
						 const struct kt_connection *client,
						 const struct kt_connection **server)
{
	uint32_t index = client->service->index;

	*server = other_end(connections, client);
	if (*server && (*server)->last_thread)
		return (*server)->last_thread;
	return index < connections->reader_capacity ? connections->readers[index] : NULL;
}

void kt_connections_free(struct kt_connections *connections)
{
	kt_table_free(&connections->by_key, free);
	free(connections->readers);
	kt_services_free(connections->services);
}

static struct kt_socket_io *io_at(const struct kt_task *task, uint64_t number)
{
	if (number < task->transfers.first || number >= task->transfers.end)
		return NULL;
	return kt_history_item(&task->transfers, number, sizeof(struct kt_socket_io));
}

const struct kt_socket_io *kt_io_at(const struct kt_task *task, uint64_t number)
{
	return io_at(task, number);
}

uint64_t kt_io_after(const struct kt_task *task, int64_t time_ns)
{
	return kt_history_find_item(&task->transfers, time_ns, sizeof(struct kt_socket_io));
}

static bool note_server(struct kt_connections *connections, struct kt_task *task,
			const struct kt_connection *connection)
{
	uint32_t index = connection->service->index;

	if (task->served && task->served != connection && connection->last_thread &&
	    connection->last_thread->index == task->thread->index)
		task->is_event_loop = true;
	task->served = connection;
	if (!kt_reserve(connections->readers, connections->reader_capacity, index + 1))
		return false;
	connections->readers[index] = task->thread;
	return true;
}

/* A stream of logs or metrics looks like a call that is never answered. */
static void note_direction(struct kt_connection *connection, const struct kt_transfer *transfer,
			   const struct kt_socket_io *last)
{
	if (transfer->step == KUTAP_STEP_READ) {
		connection->was_read = true;
		connection->is_one_way = false;
	} else if (transfer->step == KUTAP_STEP_WRITE && connection->is_server && last &&
		   kt_io_is(last, KUTAP_STEP_WRITE, false) && !last->connection->was_read &&
		   transfer->request_id && last->works_for_id == transfer->request_id &&
		   last->polled_ns == INT64_MAX && transfer->time_ns - last->time_ns < AT_ONCE_NS) {
		((struct kt_connection *)last->connection)->is_one_way = true;
	}
}

int kt_transfers_add(const struct kt_transfer *transfer, void *context)
{
	struct kt_timeline *timeline = context;
	struct kt_task *task = kt_timeline_get_task(timeline, transfer->thread);
	const struct kt_socket_io *last;
	struct kt_connection *connection;
	struct kt_history *history;
	int64_t time_ns;

	/* Without a service it is like a pipe, whose wakeups already name the writer. */
	if (!task || !transfer->endpoint.service)
		return timeline->out_of_memory;
	connection = kt_connections_get(timeline->connections, &transfer->endpoint);
	if (!connection)
		return timeline->out_of_memory |= timeline->connections->out_of_memory;
	/* A new connection may have the key of an old one. */
	if (transfer->is_new)
		connection->last_thread = NULL;
	connection->peer_key = transfer->endpoint.peer_key;
	history = &task->transfers;
	last = io_at(task, history->end - 1);
	time_ns = MAX(transfer->time_ns, last ? last->time_ns : KT_NEVER);
	note_direction(connection, transfer, last);
	if ((connection->is_server && !note_server(timeline->connections, task, connection)) ||
	    (kt_history_is_full(history) &&
	     !kt_history_grow_items(history, &timeline->free_transfer_bytes, sizeof(*last))))
		return timeline->out_of_memory = true;
	connection->last_thread = transfer->thread;
	history->first += kt_history_is_full(history);
	*io_at(task, history->end++) = (struct kt_socket_io){
		.arrived_ns = transfer->arrived_ns,
		.time_ns = time_ns,
		.sent_ns = transfer->sent_ns,
		.request_start_ns = transfer->request_start_ns,
		.polled_ns = INT64_MAX,
		.request_id = transfer->request_id,
		.works_for_id = transfer->works_for_id,
		.connection = connection,
		.sender = transfer->sender,
		.request_thread = transfer->request_thread,
		.step = transfer->step,
	};
	if (timeline->on_transfer)
		timeline->on_transfer(timeline, connection, transfer);
	return 0;
}

void kt_transfers_add_sleep(const struct kt_timeline *timeline, struct kt_task *task,
			    const struct kt_segment *sleep)
{
	struct kt_socket_io *last = io_at(task, task->transfers.end - 1);

	if (last && kt_is_poll_sleep(timeline, sleep))
		last->polled_ns = MIN(last->polled_ns, sleep->start_ns);
}

static bool ended_sleep(const struct kt_socket_io *io, const struct kt_segment *sleep)
{
	const struct kutap_thread *waker =
		sleep->flags & KT_SEGMENT_BY_IRQ_THREAD ? NULL : sleep->other;

	if (io->step != KUTAP_STEP_READ && io->step != KUTAP_STEP_ACCEPT)
		return false;
	if (waker && (!io->sender || io->sender->index != waker->index))
		return false;
	if (io->arrived_ns == KT_UNSEEN)
		return waker || sleep->cause == KUTAP_CAUSE_NETWORK;
	return io->arrived_ns >= sleep->began_ns &&
	       (io->arrived_ns <= sleep->end_ns || sleep->flags & KT_SEGMENT_RETRIED);
}

const struct kt_socket_io *kt_io_that_woke(const struct kt_timeline *timeline,
					   const struct kt_task *task,
					   const struct kt_segment *sleep)
{
	uint64_t first;

	if (!task->transfers.end || sleep->flags & KT_SEGMENT_UNFINISHED ||
	    (sleep->cause != KUTAP_CAUSE_NETWORK && sleep->cause != KUTAP_CAUSE_PIPE &&
	     sleep->cause != KUTAP_CAUSE_UNKNOWN) ||
	    !(kt_call_traits(timeline, sleep->call_name) & (KT_SYSCALL_FD_IO | KT_SYSCALL_SOCKET)))
		return NULL;
	first = kt_io_after(task, sleep->end_ns - 1);
	for (uint64_t i = first; i < first + MAX_READS_AHEAD; i++) {
		const struct kt_socket_io *io = io_at(task, i);

		if (!io || ended_sleep(io, sleep))
			return io;
		if (io->arrived_ns == KT_UNSEEN || io->polled_ns != INT64_MAX)
			break;
	}
	return NULL;
}

const struct kt_connection *kt_io_serving(const struct kt_task *task, int64_t time_ns)
{
	uint64_t end = kt_io_after(task, time_ns);
	const struct kt_socket_io *last = io_at(task, end - 1), *io = last;

	if (!last || kt_io_is(last, KUTAP_STEP_WRITE, true) ||
	    (task->is_event_loop && last->polled_ns <= time_ns))
		return NULL;
	if (kt_io_is(last, KUTAP_STEP_READ, true))
		return last->connection;
	for (uint64_t i = 1; io && last->works_for_id && i <= MAX_READS_BACK;
	     io = io_at(task, end - ++i))
		if (io->connection->is_server && io->request_id == last->works_for_id)
			return io->connection;
	return NULL;
}
