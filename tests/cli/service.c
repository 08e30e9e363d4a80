/* SPDX-License-Identifier: MIT */
/*
 * A made-up server with an event loop on each CPU, and remote clients. A request takes about ten
 * events. Now and then a loop computes for a long time, while other requests lie unread.
 */
#include <stdlib.h>

#include "standard_names.h"
#include "workload.h"

#define BATCH 4 /* the most requests that one wakeup brings */
#define STALL_VICTIMS 8
#define STALL_NS 300000000
#define BATCHES_BETWEEN_STALLS 100000
#define FIRST_STALL_BATCH 1000
#define MAX_PLANNED (16 + 10 * (1 + STALL_VICTIMS))
#define REQUEST_BYTES 120
#define REPLY_BYTES 900
#define NET_RX 3

enum call {
	READ = 0,
	WRITE = 1,
	EPOLL_WAIT = 232
};

struct planned {
	struct kutap_event event;
	uint32_t connection;
};

/* A CPU plans a batch ahead, since all CPUs' events must be written in order of time. */
struct loop {
	struct kutap_thread thread;
	const struct kutap_thread *running;
	int64_t time_ns;
	struct planned plan[MAX_PLANNED];
	size_t count;
	size_t next;
};

struct server {
	const struct workload *options;
	struct loop *loops;
	uint32_t *turns; /* by connection */
	uint64_t random;
	uint64_t batches;
};

static const struct kutap_thread idle = { .name = "idle", .process_name = "idle" };

static uint32_t below(struct server *server, uint32_t limit)
{
	return next_random(&server->random) % limit;
}

static struct planned *plan(struct loop *loop, int64_t after_ns, uint32_t type, uint32_t code,
			    int64_t value)
{
	struct planned *planned = &loop->plan[loop->count++];

	loop->time_ns += after_ns;
	planned->event = (struct kutap_event){
		.time_ns = loop->time_ns,
		.name = "",
		.thread = loop->running,
		.value = value,
		.type = type,
		.code = code,
	};
	return planned;
}

static void plan_step(struct server *server, struct loop *loop, uint32_t step, uint32_t connection)
{
	bool writes = step == KUTAP_STEP_WRITE;
	struct planned *planned =
		plan(loop, 400, KUTAP_EVENT_SOCKET, step, writes ? 0 : REQUEST_BYTES);

	planned->connection = connection;
	planned->event.detail =
		1 + server->turns[connection] * (writes ? REPLY_BYTES : REQUEST_BYTES);
	server->turns[connection] += writes;
}

static void plan_switch(struct loop *loop, const struct kutap_thread *next)
{
	bool sleeps = next == &idle;
	struct kutap_event *event = &plan(loop, 1500, KUTAP_EVENT_SWITCH,
					  sleeps ? KUTAP_STATE_SLEEPING : KUTAP_STATE_RUNNABLE, 0)
					     ->event;

	event->other = next;
	event->detail = sleeps ? 0 : kt_resumed_frame(EPOLL_WAIT);
	loop->running = next;
}

static void plan_read(struct server *server, struct loop *loop, uint32_t connection)
{
	plan(loop, 300, KUTAP_EVENT_SYSCALL_ENTER, READ, 7);
	plan_step(server, loop, KUTAP_STEP_READ, connection);
	plan(loop, 50, KUTAP_EVENT_SYSCALL_EXIT, READ, REQUEST_BYTES);
}

static void plan_write(struct server *server, struct loop *loop, uint32_t connection)
{
	plan(loop, 2000 + below(server, 8000), KUTAP_EVENT_SYSCALL_ENTER, WRITE, 7);
	plan_step(server, loop, KUTAP_STEP_WRITE, connection);
	plan(loop, 3000, KUTAP_EVENT_SYSCALL_EXIT, WRITE, REPLY_BYTES);
}

static void plan_batch(struct server *server, struct loop *loop)
{
	uint32_t cpus = server->options->cpus, cpu = loop - server->loops;
	uint32_t own = (server->options->connections - cpu + cpus - 1) / cpus;
	uint32_t first = below(server, own), connections[1 + STALL_VICTIMS];
	bool stalls = ++server->batches % BATCHES_BETWEEN_STALLS == FIRST_STALL_BATCH;
	uint32_t count = stalls ? 1 + STALL_VICTIMS : 1 + below(server, BATCH);
	struct kutap_event *wakeup;

	/* They are far apart, as a real server's are in memory. */
	for (uint32_t i = 0; i < count; i++)
		connections[i] = (first + i * (own / count)) % own * cpus + cpu;
	loop->count = loop->next = 0;
	plan(loop, 1000 + below(server, 50000), KUTAP_EVENT_SOFTIRQ_ENTER, NET_RX, 0);
	for (uint32_t i = 0; i < (stalls ? 1 : count); i++)
		plan_step(server, loop, KUTAP_STEP_ARRIVE, connections[i]);
	wakeup = &plan(loop, 200, KUTAP_EVENT_WAKEUP, 0, cpu)->event;
	wakeup->other = &loop->thread;
	wakeup->flags = KUTAP_FLAG_INTERRUPT;
	plan(loop, 500, KUTAP_EVENT_SOFTIRQ_EXIT, NET_RX, 0);
	plan_switch(loop, &loop->thread);
	plan(loop, 500, KUTAP_EVENT_SYSCALL_EXIT, EPOLL_WAIT, count);
	for (uint32_t i = 0; i < count; i++) {
		plan_read(server, loop, connections[i]);
		for (uint32_t victim = 1; stalls && !i && victim < count; victim++) {
			plan(loop, STALL_NS / STALL_VICTIMS, KUTAP_EVENT_SOFTIRQ_ENTER, NET_RX, 0);
			plan_step(server, loop, KUTAP_STEP_ARRIVE, connections[victim]);
			plan(loop, 500, KUTAP_EVENT_SOFTIRQ_EXIT, NET_RX, 0);
		}
		plan_write(server, loop, connections[i]);
	}
	plan(loop, 300, KUTAP_EVENT_SYSCALL_ENTER, EPOLL_WAIT, 3);
	plan_switch(loop, &idle);
}

static int put(struct kt_builder *builder, uint32_t cpu, struct planned *planned,
	       struct kutap_error *error)
{
	uint32_t host = planned->connection / 1000;
	struct kutap_socket socket = {
		.local_address = { 10, 0, 0, 1 },
		.remote_address = { 10, 1 + (host >> 16), host >> 8, host },
		.network_namespace = 1,
		.local_port = 8080,
		.remote_port = 40000 + planned->connection % 1000,
		.flags = KUTAP_SOCKET_ACCEPTED,
	};
	struct kutap_event event = planned->event;

	event.cpu = cpu;
	if (event.type == KUTAP_EVENT_SOCKET) {
		event.data = &socket;
		event.data_bytes = sizeof(socket);
	}
	return kt_builder_put(builder, event.time_ns / WORKLOAD_TICK_NS, &event, error);
}

/* The loop whose event is next, or NULL when all have finished their last batch. */
static struct loop *next_loop(struct server *server, bool plans_more)
{
	struct loop *next = NULL;

	for (struct loop *loop = server->loops; loop < server->loops + server->options->cpus;
	     loop++) {
		if (loop->next == loop->count && plans_more)
			plan_batch(server, loop);
		if (loop->next < loop->count &&
		    (!next ||
		     loop->plan[loop->next].event.time_ns < next->plan[next->next].event.time_ns))
			next = loop;
	}
	return next;
}

int service_write(const struct workload *workload, struct kt_builder *builder, uint64_t *end_ticks,
		  struct kutap_error *error)
{
	static const struct kutap_frames no_frames;
	struct server server = {
		.options = workload,
		.loops = calloc(workload->cpus, sizeof(struct loop)),
		.turns = calloc(workload->connections, sizeof(uint32_t)),
		.random = workload->seed,
	};
	struct loop *loop;
	int err = 0;

	if (!server.loops || !server.turns ||
	    workload->connections / workload->cpus <= STALL_VICTIMS)
		abort();
	for (uint32_t cpu = 0; cpu < workload->cpus; cpu++) {
		struct kutap_event *state;

		loop = &server.loops[cpu];
		loop->thread = (struct kutap_thread){
			.tid = 1000 + cpu,
			.pid = 1000,
			.start_monotonic_ns = 1 + cpu,
			.name = "api",
			.process_name = "api",
			.priority = 120,
		};
		loop->running = &idle;
		state = &plan(loop, 0, KT_EVENT_STATE, 0, 0)->event;
		state->data = &no_frames;
		state->data_bytes = sizeof(no_frames);
	}
	for (uint64_t events = 0; !err && (loop = next_loop(&server, events < workload->events));
	     events++) {
		*end_ticks = loop->plan[loop->next].event.time_ns / WORKLOAD_TICK_NS + 1;
		err = put(builder, loop - server.loops, &loop->plan[loop->next++], error);
	}
	free(server.loops);
	free(server.turns);
	return err;
}
