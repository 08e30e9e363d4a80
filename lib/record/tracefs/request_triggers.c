// SPDX-License-Identifier: MIT
#include "record/tracefs/request_triggers.h"

#include <stdlib.h>

#include "model/requests.h"
#include "record/tracefs/translator.h"

/* Any user can make connections and threads, and must not be able to swell the recorder. */
#define MAX_CONNECTIONS 32768
#define MAX_THREADS 16384

struct kt_request_triggers {
	struct kt_triggers *triggers;
	struct kt_services *services;
	struct kt_requests *model; /* NULL while there is no memory for it */
	uint64_t gap_until_ticks; /* as the model was told */
	uint64_t scan_ticks; /* of the scan that is under way, or else 0 */
	size_t last_thread;
	/* The model keeps pointers to threads, and tasks are freed. The first stands for none. */
	struct kutap_thread threads[MAX_THREADS];
};

static int64_t to_ns(uint64_t ticks)
{
	return ticks << KT_TRACEFS_CLOCK_SHIFT;
}

static uint64_t to_ticks(int64_t time_ns)
{
	return time_ns >> KT_TRACEFS_CLOCK_SHIFT;
}

/* The thread, or its process if it has exited; or NULL. */
static struct kt_task *find_reader(const struct kt_request_triggers *requests,
				   const struct kutap_thread *thread)
{
	const struct kt_tasks *tasks = requests->triggers->tasks;
	struct kt_task *task = thread ? kt_tasks_find(tasks, thread->tid) : NULL;

	if (!thread || (task && task->public.pid == thread->pid))
		return task;
	return kt_tasks_find(tasks, thread->pid);
}

static void check(struct kt_request_triggers *requests, const struct kt_endpoint *endpoint,
		  const struct kutap_thread *reader, int64_t start_ns, int64_t end_ns,
		  uint32_t flags)
{
	struct kt_timed_stall stall = {
		.id = endpoint->key,
		.start_ticks = to_ticks(start_ns),
		.end_ticks = to_ticks(end_ns),
		.flags = flags,
		.port = endpoint->socket->local_port,
	};

	if (end_ns - start_ns > to_ns(requests->triggers->shortest_ticks[KUTAP_WATCH_REQUEST]))
		kt_triggers_check_request(requests->triggers, find_reader(requests, reader),
					  &stall);
}

static bool is_doubtful(uint32_t flags)
{
	return flags & (KUTAP_REQUEST_STREAM | KUTAP_REQUEST_LOST);
}

static int on_transfer(const struct kt_transfer *transfer, void *requests)
{
	if (transfer->awaited_since_ns != KT_UNSEEN && !is_doubtful(transfer->request_flags))
		check(requests, &transfer->endpoint, transfer->request_thread ?: transfer->thread,
		      transfer->awaited_since_ns, transfer->time_ns, 0);
	return 0;
}

/* One with no reply is still waiting, or one of its ends has given up. */
static int on_request(const struct kt_request *request, void *context)
{
	struct kt_request_triggers *requests = context;
	const struct kutap_request *public = &request->public;
	int64_t end_ns = public->start_ns + public->dur_ns;

	if (public->side == KUTAP_SIDE_SERVER && public->flags & KUTAP_REQUEST_UNFINISHED &&
	    !is_doubtful(public->flags) && end_ns > to_ns(requests->triggers->scanned_ticks))
		check(requests, &request->endpoint, public->thread, public->start_ns, end_ns,
		      end_ns == to_ns(requests->scan_ticks) ? KUTAP_FIRING_UNFINISHED : 0);
	return 0;
}

static void drop_model(struct kt_request_triggers *requests)
{
	kt_requests_free(requests->model);
	requests->model = NULL;
}

/* A model that ran out of memory is begun anew. False if that fails too. */
static bool prepare_model(struct kt_request_triggers *requests)
{
	uint64_t gap_until_ticks = requests->triggers->gap_until_ticks;

	if (!requests->model) {
		requests->model =
			kt_requests_new(requests->services, on_request, on_transfer, requests);
		if (!requests->model)
			return false;
		kt_requests_set_limit(requests->model, MAX_CONNECTIONS);
	}
	if (requests->gap_until_ticks != gap_until_ticks) {
		kt_requests_set_gap(requests->model, true, to_ns(requests->gap_until_ticks));
		kt_requests_set_gap(requests->model, false, to_ns(gap_until_ticks));
		requests->gap_until_ticks = gap_until_ticks;
	}
	return true;
}

struct kt_request_triggers *kt_request_triggers_new(struct kt_triggers *triggers)
{
	struct kt_request_triggers *requests = calloc(1, sizeof(*requests));

	if (!requests)
		return NULL;
	requests->triggers = triggers;
	requests->threads[0] = (struct kutap_thread){ .name = "", .process_name = "" };
	requests->services = kt_services_new();
	if (requests->services && prepare_model(requests))
		return requests;
	kt_request_triggers_free(requests);
	return NULL;
}

void kt_request_triggers_free(struct kt_request_triggers *requests)
{
	if (!requests)
		return;
	drop_model(requests);
	kt_services_free(requests->services);
	free(requests);
}

/* Reuses the oldest entry whose task has gone or, if there is none, any. */
static const struct kutap_thread *thread_of(struct kt_request_triggers *requests,
					    struct kt_task *task)
{
	struct kutap_thread *thread = &requests->threads[task->request_thread];

	if (thread->tid == task->public.tid)
		return thread;
	for (size_t i = 1; i < MAX_THREADS; i++) {
		const struct kt_task *owner;

		requests->last_thread = requests->last_thread % (MAX_THREADS - 1) + 1;
		thread = &requests->threads[requests->last_thread];
		owner = kt_tasks_find(requests->triggers->tasks, thread->tid);
		if (!owner || owner->request_thread != requests->last_thread)
			break;
	}
	*thread = requests->threads[0];
	thread->index = task->request_thread = requests->last_thread;
	thread->tid = task->public.tid;
	thread->pid = task->public.pid;
	return thread;
}

static void feed(struct kt_request_triggers *requests, const struct kutap_thread *thread,
		 struct kutap_event event, uint64_t ticks)
{
	event.thread = thread;
	event.time_ns = to_ns(ticks);
	if (prepare_model(requests) && kt_requests_take(requests->model, &event))
		drop_model(requests);
}

/* A Unix client's steps stand for arrivals. A TCP client's are not needed. */
static bool is_watched(const struct kt_triggers *triggers, const struct kutap_socket *socket)
{
	if (socket->family == KUTAP_FAMILY_UNIX ? !socket->flags
						: !(socket->flags & KUTAP_SOCKET_ACCEPTED))
		return false;
	for (size_t i = 0; i < triggers->count; i++)
		if (triggers->all[i].rule.watch == KUTAP_WATCH_REQUEST &&
		    kutap_trigger_has_port(&triggers->all[i].rule, socket->local_port))
			return true;
	return false;
}

void kt_request_triggers_see_step(struct kt_request_triggers *requests, struct kt_task *task,
				  const struct kutap_event *step, uint64_t ticks)
{
	bool is_own = step->code == KUTAP_STEP_CONNECT || step->code == KUTAP_STEP_ACCEPT ||
		      step->code == KUTAP_STEP_READ || step->code == KUTAP_STEP_WRITE;
	const struct kutap_thread *thread = requests->threads;

	if (!is_watched(requests->triggers, step->data))
		return;
	if (is_own) {
		thread = thread_of(requests, task);
		/* The model needs only the calls that have a step, so it hears of them late. */
		feed(requests, thread, (struct kutap_event){ .type = KUTAP_EVENT_SYSCALL_ENTER },
		     task->in_call && task->call.since_ticks ? task->call.since_ticks : ticks);
	}
	feed(requests, thread, *step, ticks);
}

void kt_request_triggers_end_call(struct kt_request_triggers *requests, struct kt_task *task,
				  int64_t result, uint64_t ticks)
{
	if (task->request_thread)
		feed(requests, thread_of(requests, task),
		     (struct kutap_event){ .type = KUTAP_EVENT_SYSCALL_EXIT, .value = result },
		     ticks);
}

void kt_request_triggers_scan(struct kt_request_triggers *requests, uint64_t ticks)
{
	if (!prepare_model(requests))
		return;
	requests->scan_ticks = ticks;
	kt_requests_visit_overdue(requests->model, to_ns(ticks),
				  to_ns(requests->triggers->shortest_ticks[KUTAP_WATCH_REQUEST]),
				  on_request, requests);
	requests->scan_ticks = 0;
}
