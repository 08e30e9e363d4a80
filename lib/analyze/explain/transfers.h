/* SPDX-License-Identifier: MIT */
/* Each thread's recent reads and writes of sockets, along which a wait leads to another process. */
#ifndef KT_TRANSFERS_H
#define KT_TRANSFERS_H

#include "analyze/history.h"
#include "model/requests.h"

struct kt_task;
struct kt_timeline;

/* A lasting copy of a struct kt_endpoint. */
struct kt_connection {
	struct kutap_socket socket;
	uint64_t key;
	uint64_t peer_key;
	const struct kt_service *service;
	const struct kutap_thread *last_thread; /* that used it, or NULL */
	/* These five are for the causes of every request. */
	int64_t used_ns;
	int64_t given_ns; /* up to which an open request's shares have been given */
	int64_t given_held_ns; /* how much of those was not parked */
	uint64_t ended_id; /* of the latest request that is known to be over */
	struct kt_early *early;
	bool is_server;
	bool was_read;
	bool is_one_way; /* a request was answered at once after a write to it, and no reply came */
	char path[];
};

struct kt_connections {
	struct kt_services *services;
	struct kt_table by_key;
	const struct kutap_thread **readers; /* who last read a request, by the service's index */
	size_t reader_capacity;
	bool out_of_memory;
};

/* Finds or adds it. NULL if there are too many, or memory runs out. */
struct kt_connection *kt_connections_get(struct kt_connections *connections,
					 const struct kt_endpoint *endpoint);
/* Who would read what is written to this client's end; NULL if remote or unknown. Sets *server. */
const struct kutap_thread *kt_connections_reader(const struct kt_connections *connections,
						 const struct kt_connection *client,
						 const struct kt_connection **server);
/* The thread that last used the other end, or NULL. */
const struct kutap_thread *kt_connections_peer(const struct kt_connections *connections,
					       const struct kt_connection *connection);
void kt_connections_free(struct kt_connections *connections);

/* An item of a task's `transfers`. The members are those of struct kt_transfer. */
struct kt_socket_io {
	int64_t arrived_ns;
	int64_t time_ns;
	int64_t sent_ns;
	int64_t request_start_ns;
	int64_t polled_ns; /* when the thread next slept in a poll; INT64_MAX if not before the next */
	uint64_t request_id;
	uint64_t works_for_id;
	const struct kt_connection *connection;
	const struct kutap_thread *sender;
	const struct kutap_thread *request_thread;
	enum kutap_socket_step step;
};

static inline bool kt_io_is(const struct kt_socket_io *io, enum kutap_socket_step step,
			    bool on_server)
{
	return io->step == step && io->connection->is_server == on_server;
}

/* Whether it begins a call to a service, or sends more of one. */
static inline bool kt_io_is_call(const struct kt_socket_io *io)
{
	return kt_io_is(io, KUTAP_STEP_WRITE, false) || kt_io_is(io, KUTAP_STEP_CONNECT, false);
}

/* The pass's on_transfer. */
int kt_transfers_add(const struct kt_transfer *transfer, void *timeline);
void kt_transfers_add_sleep(const struct kt_timeline *timeline, struct kt_task *task,
			    const struct kt_segment *sleep);

/* NULL if the task's history does not hold that number. */
const struct kt_socket_io *kt_io_at(const struct kt_task *task, uint64_t number);
/* The number of the task's first transfer after this time. */
uint64_t kt_io_after(const struct kt_task *task, int64_t time_ns);

/* The READ or ACCEPT of what ended the sleep, or NULL. */
const struct kt_socket_io *kt_io_that_woke(const struct kt_timeline *timeline,
					   const struct kt_task *task,
					   const struct kt_segment *sleep);
/* The accepted connection whose request the task was working for just after then, or NULL. */
const struct kt_connection *kt_io_serving(const struct kt_task *task, int64_t time_ns);

#endif
