// SPDX-License-Identifier: MIT
/* The request model, fed without a trace: simulated conversations against their clients' clocks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "model/requests/tracker.h"
#include "workload.h"

#define SEEDS 1000
#define LANES 3 /* each is a client and a server thread, whose connections all look the same */
#define TURNS 24
#define MAX_EVENTS 8192
#define FIRST_PORT 50000

enum {
	SERVER = KUTAP_SIDE_SERVER,
	CLIENT = KUTAP_SIDE_CLIENT
};

struct truth {
	int64_t sent_ns; /* by the client's clock */
	int64_t received_ns;
	int64_t read_ns; /* the server's first read, and the entry of its last write */
	int64_t written_ns;
	int64_t returned_ns; /* from that write */
	uint64_t bytes[2]; /* that each side wrote */
};

struct lane {
	struct kutap_thread threads[2];
	struct kutap_socket sockets[2];
	int64_t clocks_ns[2];
	uint32_t sequences[2];
	struct truth truths[TURNS];
	size_t found[2];
};

struct simulation {
	uint64_t seed;
	uint64_t random;
	bool is_unix, is_local, writes_late, has_sequences, has_closes, is_lossy, is_light;
	struct lane lanes[LANES];
	struct kutap_event events[MAX_EVENTS];
	size_t count;
};

#define EXPECT(simulation, condition) ((condition) ? (void)0 : mismatch(simulation, #condition))

static void mismatch(const struct simulation *simulation, const char *condition)
{
	fail_msg("seed %u: %s", (unsigned int)simulation->seed, condition);
}

static int64_t below(struct simulation *simulation, int64_t limit)
{
	return next_random(&simulation->random) % limit;
}

/* Mostly microseconds, but now and then a stall. */
static int64_t delay_ns(struct simulation *simulation)
{
	return below(simulation, 12) ? 1000 + below(simulation, 90000)
				     : below(simulation, 2 * NS_PER_S);
}

static bool is_in_light_trace(const struct simulation *simulation, const struct kutap_event *event)
{
	if (event->type != KUTAP_EVENT_SOCKET)
		return event->type > KUTAP_EVENT_SYSCALL_EXIT;
	return event->code != KUTAP_STEP_CONNECT && event->code != KUTAP_STEP_ACCEPT &&
	       !(simulation->is_unix && event->code == KUTAP_STEP_CLOSE);
}

static void add(struct simulation *simulation, int side, struct kutap_event event)
{
	if ((side == CLIENT && !simulation->is_local) ||
	    (simulation->is_light && !is_in_light_trace(simulation, &event)))
		return;
	assert_true(simulation->count < MAX_EVENTS);
	event.reserved = simulation->count;
	event.name = event.type == KUTAP_EVENT_SOCKET && simulation->is_unix ? "/run/s"
		     : event.type == KUTAP_EVENT_CALL			     ? "write"
									     : "";
	simulation->events[simulation->count++] = event;
}

/* Something that one side's thread does, a little after what it did last. */
static int64_t act(struct simulation *simulation, struct lane *lane, int side, uint32_t type,
		   uint32_t code, int64_t value, uint32_t sequence)
{
	lane->clocks_ns[side] += 100;
	add(simulation, side,
	    (struct kutap_event){ .time_ns = lane->clocks_ns[side],
				  .thread = &lane->threads[side],
				  .value = value,
				  .detail = simulation->has_sequences ? sequence : 0,
				  .data = &lane->sockets[side],
				  .type = type,
				  .code = code });
	return lane->clocks_ns[side];
}

static const struct kutap_thread idle = { .name = "idle", .process_name = "idle" };

/* As a light trace has it: the sender wakes its reader, and is preempted for a while. */
static void yield_in_send(struct simulation *simulation, struct lane *lane, int side,
			  int64_t dur_ns)
{
	const struct kutap_thread *thread = &lane->threads[side];
	struct kutap_event events[] = {
		{ .type = KUTAP_EVENT_CALL, .thread = thread },
		{ .type = KUTAP_EVENT_WAKEUP, .thread = thread, .other = &lane->threads[!side] },
		{ .type = KUTAP_EVENT_SWITCH, .thread = thread, .other = &idle },
		{ .type = KUTAP_EVENT_SWITCH, .thread = &idle, .other = thread, .time_ns = dur_ns },
	};

	for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
		events[i].time_ns += lane->clocks_ns[side];
		if (events[i].type != KUTAP_EVENT_WAKEUP || simulation->is_unix)
			add(simulation, side, events[i]);
	}
}

/* What TCP does to the other side's socket, within this side's call. */
static int64_t deliver(struct simulation *simulation, struct lane *lane, int side, uint32_t step,
		       int64_t bytes, uint32_t sequence)
{
	lane->clocks_ns[side] += 100;
	if (!simulation->is_unix)
		add(simulation, !side,
		    (struct kutap_event){ .time_ns = lane->clocks_ns[side],
					  .thread = side == SERVER || simulation->is_local
							    ? &lane->threads[side]
							    : &idle,
					  .value = bytes,
					  .detail = simulation->has_sequences ? sequence : 0,
					  .data = &lane->sockets[!side],
					  .type = KUTAP_EVENT_SOCKET,
					  .code = step });
	return lane->clocks_ns[side];
}

/* One side sends a message in a few writes, and the other reads it in a few reads. */
static void send_message(struct simulation *simulation, struct lane *lane, int side,
			 struct truth *truth)
{
	uint32_t *sequence = &lane->sequences[side], unread = *sequence;
	int64_t arrived_ns = 0;

	for (int64_t writes = 1 + below(simulation, 3); writes--;) {
		int64_t bytes = 100 + below(simulation, 3000);
		int64_t entry_ns = act(simulation, lane, side, KUTAP_EVENT_SYSCALL_ENTER, 1, 0, 0);
		int64_t preempted_ns;

		if (!simulation->writes_late)
			act(simulation, lane, side, KUTAP_EVENT_SOCKET, KUTAP_STEP_WRITE, 0,
			    *sequence);
		arrived_ns = deliver(simulation, lane, side, KUTAP_STEP_ARRIVE, bytes, *sequence);
		/* Its reader preempts it. */
		preempted_ns = writes ? 0 : delay_ns(simulation);
		if (simulation->is_light)
			yield_in_send(simulation, lane, side, preempted_ns);
		lane->clocks_ns[side] += preempted_ns;
		if (simulation->writes_late)
			act(simulation, lane, side, KUTAP_EVENT_SOCKET, KUTAP_STEP_WRITE, bytes,
			    *sequence);
		act(simulation, lane, side, KUTAP_EVENT_SYSCALL_EXIT, 1, bytes, 0);
		*sequence += bytes;
		truth->bytes[side] += bytes;
		if (side == SERVER) {
			truth->written_ns = entry_ns;
			truth->returned_ns = lane->clocks_ns[side];
		}
		if (side == SERVER && writes)
			lane->clocks_ns[side] += delay_ns(simulation);
	}
	lane->clocks_ns[!side] = MAX(lane->clocks_ns[!side], arrived_ns) + delay_ns(simulation);
	while (unread != *sequence) {
		uint32_t left = *sequence - unread;
		uint32_t bytes = below(simulation, 2) ? left : 1 + below(simulation, left);
		int64_t read_ns;

		act(simulation, lane, !side, KUTAP_EVENT_SYSCALL_ENTER, 0, 0, 0);
		read_ns = act(simulation, lane, !side, KUTAP_EVENT_SOCKET, KUTAP_STEP_READ, bytes,
			      unread);
		act(simulation, lane, !side, KUTAP_EVENT_SYSCALL_EXIT, 0, bytes, 0);
		truth->read_ns = truth->read_ns ?: read_ns;
		unread += bytes;
	}
}

/* The ACCEPT may come before the CONNECT. */
static void open_connection(struct simulation *simulation, struct lane *lane)
{
	int64_t *clocks_ns = lane->clocks_ns;

	for (int side = SERVER; side <= CLIENT; side++)
		lane->sequences[side] = 1 + below(simulation, INT32_MAX);
	act(simulation, lane, CLIENT, KUTAP_EVENT_SYSCALL_ENTER, 42, 0, 0);
	clocks_ns[SERVER] = deliver(simulation, lane, CLIENT, KUTAP_STEP_ESTABLISH, 0, 0) +
			    delay_ns(simulation);
	act(simulation, lane, SERVER, KUTAP_EVENT_SOCKET, KUTAP_STEP_ACCEPT, 0, 0);
	clocks_ns[CLIENT] += below(simulation, 100000);
	act(simulation, lane, CLIENT, KUTAP_EVENT_SOCKET, KUTAP_STEP_CONNECT, 0, 0);
	act(simulation, lane, CLIENT, KUTAP_EVENT_SYSCALL_EXIT, 42, 0, 0);
}

static void close_connection(struct simulation *simulation, struct lane *lane)
{
	int64_t *clocks_ns = lane->clocks_ns;

	clocks_ns[SERVER] = clocks_ns[CLIENT] = MAX(clocks_ns[SERVER], clocks_ns[CLIENT]);
	if (!simulation->has_closes)
		return;
	act(simulation, lane, CLIENT, KUTAP_EVENT_SOCKET, KUTAP_STEP_CLOSE, 0, 0);
	clocks_ns[SERVER] = deliver(simulation, lane, CLIENT, KUTAP_STEP_HANGUP, 0, 0);
	clocks_ns[CLIENT] =
		act(simulation, lane, SERVER, KUTAP_EVENT_SOCKET, KUTAP_STEP_CLOSE, 0, 0);
}

static void converse(struct simulation *simulation, uint32_t index)
{
	struct lane *lane = &simulation->lanes[index];

	for (int side = SERVER; side <= CLIENT; side++) {
		uint32_t id = 1 + 2 * index + side;
		struct kutap_socket *socket = &lane->sockets[side];

		lane->threads[side] =
			(struct kutap_thread){ id, id, id, .name = "", .process_name = "p" };
		if (simulation->is_unix)
			*socket = (struct kutap_socket){ id, id + 1 - 2 * side,
							 .family = KUTAP_FAMILY_UNIX };
		else
			*socket = (struct kutap_socket){
				.local_address = { 10, 0, 0, 1 + side },
				.remote_address = { 10, 0, 0, 2 - side },
				.local_port = side == SERVER ? 80 : FIRST_PORT + index,
				.remote_port = side == SERVER ? FIRST_PORT + index : 80,
			};
		socket->flags = side == SERVER ? KUTAP_SOCKET_ACCEPTED : KUTAP_SOCKET_CONNECTED;
	}
	for (size_t turn = 0; turn < TURNS; turn++) {
		struct truth *truth = &lane->truths[turn];
		bool reconnects = turn && !below(simulation, 4);

		if (reconnects)
			close_connection(simulation, lane);
		truth->sent_ns = lane->clocks_ns[CLIENT] += delay_ns(simulation);
		if (reconnects || (!turn && index))
			open_connection(simulation, lane);
		else if (!turn)
			lane->sequences[SERVER] = lane->sequences[CLIENT] = UINT32_MAX - 9000;
		send_message(simulation, lane, CLIENT, truth);
		lane->clocks_ns[SERVER] += delay_ns(simulation);
		send_message(simulation, lane, SERVER, truth);
		truth->received_ns = lane->clocks_ns[CLIENT];
	}
}

static int by_time(const void *left, const void *right)
{
	const struct kutap_event *a = left, *b = right;

	return KT_ASCENDING(a->time_ns, b->time_ns) ?: KT_ASCENDING(a->reserved, b->reserved);
}

static struct lane *lane_of(struct simulation *simulation, const struct kt_endpoint *endpoint)
{
	const struct kutap_socket *socket = endpoint->socket;

	return &simulation
			->lanes[socket->id ? (socket->id - 1) / 2
					   : (size_t)MAX(socket->local_port, socket->remote_port) -
						     FIRST_PORT];
}

/* Whatever is lost, a request that looks sure is no longer than its client waited. */
static void check_lossy(struct simulation *simulation, const struct lane *lane,
			const struct kutap_request *request)
{
	/* Where a WRITE comes late in its call, a reply may be out while nothing shows it yet. */
	bool fits = request->dur_ns <= 3 * KT_PROMPT_NS ||
		    (simulation->writes_late && request->flags & KUTAP_REQUEST_UNFINISHED);

	for (const struct truth *truth = lane->truths; truth < lane->truths + TURNS; truth++)
		fits |= truth->sent_ns - 2 * KT_PROMPT_NS <= request->start_ns &&
			request->start_ns + request->dur_ns <=
				(simulation->is_light ? MAX(truth->received_ns, truth->returned_ns)
						      : truth->received_ns) +
					2 * KT_PROMPT_NS;
	EXPECT(simulation,
	       fits || request->flags & (KUTAP_REQUEST_STREAM | KUTAP_REQUEST_OVERLAPPED));
}

static int check_request(const struct kt_request *found, void *context)
{
	const struct kutap_request *request = &found->public;
	struct simulation *simulation = context;
	struct lane *lane = lane_of(simulation, &found->endpoint);
	const struct truth *truth = &lane->truths[lane->found[request->side]++ % TURNS];
	int64_t end_ns = request->start_ns + request->dur_ns;
	/* Until a Unix socket's late WRITE comes, nothing shows that its data did. */
	uint32_t allowed = simulation->is_unix && simulation->writes_late && !simulation->is_light
				   ? KUTAP_REQUEST_START_UNSEEN
				   : 0;
	/* A light trace cannot tell that a remote client had its reply before the send returned. */
	int64_t latest_ns = simulation->is_light && !simulation->is_local
				    ? MAX(truth->received_ns, truth->returned_ns)
				    : truth->received_ns;

	EXPECT(simulation,
	       request->id && 0 <= request->queued_ns && request->queued_ns <= request->dur_ns);
	if (simulation->is_lossy) {
		check_lossy(simulation, lane, request);
		return 0;
	}
	EXPECT(simulation, truth->sent_ns <= request->start_ns && end_ns <= latest_ns);
	EXPECT(simulation, request->thread == &lane->threads[request->side]);
	EXPECT(simulation, !(request->flags & ~allowed));
	EXPECT(simulation, request->bytes_out == truth->bytes[request->side]);
	EXPECT(simulation, request->bytes_in == truth->bytes[!request->side]);
	if (request->side == SERVER)
		EXPECT(simulation, found->read_ns == truth->read_ns && end_ns >= truth->written_ns);
	return 0;
}

static int check_transfer(const struct kt_transfer *transfer, void *context)
{
	struct simulation *simulation = context;
	struct lane *lane = lane_of(simulation, &transfer->endpoint);
	const struct kutap_thread *other = &lane->threads[!transfer->endpoint.side];

	EXPECT(simulation, transfer->sent_ns <= transfer->arrived_ns &&
				   transfer->arrived_ns <= transfer->time_ns);
	EXPECT(simulation,
	       !transfer->sender || (transfer->sender == other && simulation->is_local));
	if (transfer->step == KUTAP_STEP_READ && simulation->is_local && !simulation->is_lossy &&
	    (!simulation->writes_late ||
	     (simulation->is_light &&
	      (simulation->is_unix || transfer->endpoint.side == KUTAP_SIDE_CLIENT))) &&
	    transfer->time_ns > lane->truths[0].received_ns)
		EXPECT(simulation, transfer->sender);
	return 0;
}

static void feed(struct simulation *simulation, struct kt_requests *requests)
{
	bool in_gap = false;

	for (size_t i = 0; i < simulation->count; i++) {
		const struct kutap_event *event = &simulation->events[i];

		if (simulation->is_lossy && !below(simulation, in_gap ? 40 : 200)) {
			in_gap = !in_gap;
			kt_requests_set_gap(requests, in_gap, event->time_ns);
		}
		if (!in_gap || below(simulation, 2))
			assert_int_equal(kt_requests_take(requests, event), 0);
	}
	assert_int_equal(
		kt_requests_finish(requests, simulation->events[simulation->count - 1].time_ns), 0);
}

static void simulate(bool is_lossy, bool is_light)
{
	static struct simulation simulation;

	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		struct kt_services *services = kt_services_new();
		struct kt_requests *requests =
			kt_requests_new(services, check_request, check_transfer, &simulation);

		simulation = (struct simulation){
			.seed = seed,
			.random = seed,
			.is_unix = seed & 1,
			.is_local = seed & 3,
			.writes_late = is_light || seed & 4,
			.has_sequences = !(seed & 1) && (is_light || seed & 8),
			.has_closes = seed & 16,
			.is_lossy = is_lossy,
			.is_light = is_light,
		};
		kt_requests_set_late_writes(requests, is_light);
		for (uint32_t lane = 0; lane < LANES; lane++)
			converse(&simulation, lane);
		qsort(simulation.events, simulation.count, sizeof(struct kutap_event), by_time);
		feed(&simulation, requests);
		for (const struct lane *lane = simulation.lanes; lane < simulation.lanes + LANES;
		     lane++)
			EXPECT(&simulation,
			       is_lossy ? lane->found[SERVER] >= TURNS / 3
					: lane->found[SERVER] == TURNS &&
						  lane->found[CLIENT] ==
							  (simulation.is_local ? TURNS : 0));
		kt_requests_free(requests);
		kt_services_free(services);
	}
}

static void requests_agree_with_their_clients(void **state)
{
	simulate(false, false);
	simulate(false, true);
}

static void losses_make_no_request_look_long(void **state)
{
	simulate(true, false);
	simulate(true, true);
}

/* For steps that are written out one by one. */
struct bench {
	struct kt_services *services;
	struct kt_requests *requests;
	struct kt_transfer transfer;
	struct kutap_request request;
	size_t request_count;
	int64_t time_ns;
};

static const struct kutap_thread threads[] = {
	{ 1, 1, 1, .name = "a", .process_name = "a" },
	{ 2, 2, 1, .name = "b", .process_name = "a" },
	{ 3, 3, 3, .name = "c", .process_name = "c" },
};

static int keep_request(const struct kt_request *request, void *context)
{
	struct bench *bench = context;

	bench->request = request->public;
	bench->request_count++;
	return 0;
}

static int keep_transfer(const struct kt_transfer *transfer, void *context)
{
	((struct bench *)context)->transfer = *transfer;
	return 0;
}

static int set_up(void **state)
{
	struct bench *bench = *state = calloc(1, sizeof(*bench));

	bench->services = kt_services_new();
	bench->requests = kt_requests_new(bench->services, keep_request, keep_transfer, bench);
	return 0;
}

static int tear_down(void **state)
{
	struct bench *bench = *state;

	kt_requests_free(bench->requests);
	kt_services_free(bench->services);
	free(bench);
	return 0;
}

static int64_t step(struct bench *bench, size_t thread, const struct kutap_socket *socket,
		    uint32_t code, int64_t bytes)
{
	struct kutap_event event = {
		.time_ns = bench->time_ns += 1000,
		.name = "",
		.thread = &threads[thread],
		.value = bytes,
		.data = socket,
		.type = KUTAP_EVENT_SOCKET,
		.code = code,
	};

	assert_int_equal(kt_requests_take(bench->requests, &event), 0);
	return event.time_ns;
}

static void a_read_names_the_oldest_unread_write(void **state)
{
	const struct kutap_socket near = { 1, 2, .family = KUTAP_FAMILY_UNIX };
	const struct kutap_socket far = { 2, 1, .family = KUTAP_FAMILY_UNIX };
	struct bench *bench = *state;
	int64_t first_ns = step(bench, 0, &near, KUTAP_STEP_WRITE, 10);
	int64_t second_ns = step(bench, 1, &near, KUTAP_STEP_WRITE, 10);

	for (size_t i = 0; i < 4; i++) {
		step(bench, 2, &far, KUTAP_STEP_READ, 5);
		assert_ptr_equal(bench->transfer.sender, &threads[i / 2]);
		assert_int_equal(bench->transfer.sent_ns, i / 2 ? second_ns : first_ns);
	}
	/* Neither end of a socketpair() accepted, so it has no requests. */
	assert_null(bench->transfer.endpoint.service);
	assert_int_equal(kt_requests_finish(bench->requests, NS_PER_S), 0);
	assert_int_equal(bench->request_count, 0);
}

static void overdue_requests_stay_open(void **state)
{
	const struct kutap_socket socket = { .local_port = 80, .remote_port = FIRST_PORT };
	struct bench *bench = *state;
	int64_t start_ns = step(bench, 2, &socket, KUTAP_STEP_ARRIVE, 10);
	uint64_t id;

	kt_requests_visit_overdue(bench->requests, NS_PER_S, NS_PER_S, keep_request, bench);
	assert_int_equal(bench->request_count, 0);
	kt_requests_visit_overdue(bench->requests, 2 * NS_PER_S, NS_PER_S, keep_request, bench);
	assert_int_equal(bench->request.dur_ns, 2 * NS_PER_S - start_ns);
	id = bench->request.id;

	bench->time_ns = 3 * NS_PER_S;
	step(bench, 0, &socket, KUTAP_STEP_READ, 10);
	step(bench, 0, &socket, KUTAP_STEP_WRITE, 10);
	kt_requests_visit_overdue(bench->requests, 4 * NS_PER_S, 0, keep_request, bench);
	assert_int_equal(kt_requests_finish(bench->requests, 4 * NS_PER_S), 0);
	assert_int_equal(bench->request_count, 2);
	assert_int_equal(bench->request.id, id);
	assert_int_equal(bench->request.flags, 0);
}

static void connections_and_services_are_bounded(void **state)
{
	const size_t closed = 20000, total = 300000;
	struct bench *bench = *state;

	for (size_t i = 0; i < total; i++) {
		struct kutap_socket socket = { .remote_address = { 10, i >> 16, i >> 8, i },
					       .local_port = 1 + i % 10000,
					       .flags = KUTAP_SOCKET_ACCEPTED };

		step(bench, 0, &socket, KUTAP_STEP_READ, 100);
		step(bench, 0, &socket, KUTAP_STEP_WRITE, 100);
		if (i < closed)
			step(bench, 0, &socket, KUTAP_STEP_CLOSE, 0);
		if (i == closed)
			assert_in_range(bench->requests->connection_count, 1, KT_LINGERING + 2);
	}
	assert_in_range(bench->requests->connection_count, 200000, 220000);
	assert_string_equal(kt_services_get(bench->services, KT_MAX_SERVICES)->name,
			    "(other services)");
	assert_null(kt_services_get(bench->services, KT_MAX_SERVICES + 1));
	assert_int_equal(kt_requests_finish(bench->requests, bench->time_ns), 0);
	assert_int_equal(bench->request_count, total);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(requests_agree_with_their_clients),
		cmocka_unit_test(losses_make_no_request_look_long),
		cmocka_unit_test_setup_teardown(a_read_names_the_oldest_unread_write, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(overdue_requests_stay_open, set_up, tear_down),
		cmocka_unit_test_setup_teardown(connections_and_services_are_bounded, set_up,
						tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
