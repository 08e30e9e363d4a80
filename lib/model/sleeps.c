// SPDX-License-Identifier: MIT
#include "model/sleeps.h"

#include <signal.h>
#include <string.h>

#include "decode/resource_slots.h"
#include "model/disks.h"
#include "model/edges.h"
#include "model/requests.h"
#include "model/syscalls.h"

#define MAX_HELD 65536
#define MAX_PATHS 65536
#define SIGNALS 1024
#define USERS 1024

/* A socket as an event gave it. */
struct endpoint {
	struct kutap_socket socket;
	const char *path; /* NULL if there is no socket */
};

/* A sleep whose call has yet to end, and may still say what it is on. */
struct held {
	struct kt_wait wait;
	const struct kutap_thread *writer; /* who woke it through a descriptor, or NULL */
	uint32_t next; /* these lists count from 1 */
	bool interruptible;
};

struct call {
	bool is_open; /* some member but reclaim_limit is set */
	uint32_t first_held;
	uint32_t last_held;
	int64_t opened_ns;
	const struct kutap_resource *resource;
	struct endpoint written;
	const struct kutap_resource *reclaim_limit;
	int64_t stopped_ns; /* when its latest stop began, or 0 */
};

struct arrival {
	struct endpoint endpoint;
	int64_t time_ns;
};

struct stop_signal {
	const struct kutap_thread *sender; /* NULL for a SIGCONT, or the kernel's */
	int64_t time_ns;
	uint32_t pid;
};

/* The process that last read or wrote a socket. */
struct user {
	uint64_t key;
	uint32_t pid;
};

struct kt_sleeps {
	struct kutap_cursor *cursor;
	struct kt_sleep_options options;
	struct kt_wait wait;
	struct kt_disks *disks;
	struct call *calls; /* by thread index */
	size_t call_capacity;
	struct arrival *arrivals; /* the latest on each CPU */
	size_t cpu_capacity;
	struct held *held;
	size_t held_count;
	size_t held_capacity;
	uint32_t first_spare;
	struct kt_strings paths;
	size_t signal_count;
	struct stop_signal signals[SIGNALS];
	struct user users[USERS]; /* only where a WRITE comes after the wakeup that it makes */
	struct kt_syscall_cache traits;
};

struct kt_sleeps *kt_sleeps_new(struct kutap_cursor *cursor, const struct kt_sleep_options *options)
{
	struct kt_sleeps *sleeps = calloc(1, sizeof(*sleeps));

	if (!sleeps || !(sleeps->disks = kt_disks_new(cursor))) {
		free(sleeps);
		return NULL;
	}
	sleeps->cursor = cursor;
	sleeps->options = *options;
	return sleeps;
}

void kt_sleeps_free(struct kt_sleeps *sleeps)
{
	if (!sleeps)
		return;
	kt_disks_free(sleeps->disks);
	kt_strings_free(&sleeps->paths);
	free(sleeps->calls);
	free(sleeps->arrivals);
	free(sleeps->held);
	free(sleeps);
}

const struct kt_wait *kt_sleeps_current(const struct kt_sleeps *sleeps)
{
	return &sleeps->wait;
}

static const struct kutap_resource *checked(struct kt_sleeps *sleeps,
					    const struct kutap_resource *resource)
{
	if (!resource && kt_resources_out_of_memory(sleeps->options.resources))
		kt_cursor_out_of_memory(sleeps->cursor);
	return resource;
}

static void give(struct kt_sleeps *sleeps, const struct kt_wait *wait)
{
	struct kutap_cursor *cursor = sleeps->cursor;
	int result;

	if (cursor->interruption)
		return;
	result = sleeps->options.on_wait(wait, sleeps->options.context);
	if (result) {
		cursor->interruption = result;
		cursor->span_kinds = cursor->event_types = 0;
	}
}

static void give_held(struct kt_sleeps *sleeps, struct call *call)
{
	if (!call->first_held)
		return;
	for (uint32_t at = call->first_held; at; at = sleeps->held[at - 1].next)
		give(sleeps, &sleeps->held[at - 1].wait);
	sleeps->held[call->last_held - 1].next = sleeps->first_spare;
	sleeps->first_spare = call->first_held;
	call->first_held = 0;
}

static void close_call(struct kt_sleeps *sleeps, struct call *call)
{
	give_held(sleeps, call);
	call->is_open = false;
	call->resource = NULL;
	call->written.path = NULL;
}

void kt_sleeps_end_call(struct kt_sleeps *sleeps, const struct kutap_thread *thread)
{
	if (thread->index < sleeps->call_capacity && sleeps->calls[thread->index].is_open)
		close_call(sleeps, &sleeps->calls[thread->index]);
}

void kt_sleeps_finish(struct kt_sleeps *sleeps)
{
	for (size_t i = 0; i < sleeps->call_capacity; i++)
		give_held(sleeps, &sleeps->calls[i]);
}

/* NULL when memory runs out. */
static struct call *call_of(struct kt_sleeps *sleeps, const struct kutap_thread *thread)
{
	struct call *call;

	if (!kt_reserve(sleeps->calls, sleeps->call_capacity, (size_t)thread->index + 1)) {
		kt_cursor_out_of_memory(sleeps->cursor);
		return NULL;
	}
	call = &sleeps->calls[thread->index];
	/* Its end may be among the missing events. */
	if (unlikely(call->opened_ns < sleeps->cursor->waits.gap_until_ns)) {
		close_call(sleeps, call);
		call->reclaim_limit = NULL;
		call->opened_ns = sleeps->cursor->waits.gap_until_ns;
	}
	return call;
}

/* A partition's name begins with its disk's. */
static bool is_on(const struct kutap_resource *file, const struct kutap_resource *disk)
{
	return !strncmp(file->device, disk->name, strlen(disk->name));
}

/* A call such as sendfile() or splice() is on two things: its input, and then its output. */
static bool fits_better(const struct held *held, const struct kutap_resource *resource)
{
	const struct kt_wait *wait = &held->wait;
	const struct kutap_resource *known = wait->resource;

	if (resource->kind != KUTAP_RESOURCE_FILE)
		return held->interruptible && wait->detail == KT_DETAIL_NONE &&
		       (!known || known->kind == KUTAP_RESOURCE_FILE ||
			known->kind == resource->kind);
	if (!known || known == wait->device)
		return true;
	if (known->kind != KUTAP_RESOURCE_FILE || !wait->device)
		return false;
	/* Only writing is throttled, or waits for a journal. */
	return wait->detail != KT_DETAIL_BLOCK_IO ||
	       (is_on(resource, wait->device) && !is_on(known, wait->device));
}

static void name_by_call(struct kt_sleeps *sleeps, struct held *held,
			 const struct kutap_resource *resource)
{
	struct kt_wait *wait = &held->wait;
	struct kutap_resource named;

	if (!resource || !fits_better(held, resource))
		return;
	named = *resource;
	if (resource->kind != KUTAP_RESOURCE_FILE)
		named.peer = wait->resource && wait->resource->peer ? wait->resource->peer
								    : held->writer;
	else if (wait->device && !*resource->device)
		named.device = wait->device->name;
	if (named.peer != resource->peer || named.device != resource->device)
		resource = checked(sleeps, kt_resources_add(sleeps->options.resources, &named))
				   ?: resource;
	wait->resource = resource;
}

static void name_held(struct kt_sleeps *sleeps, const struct call *call,
		      const struct kutap_resource *resource)
{
	for (uint32_t at = call->first_held; at; at = sleeps->held[at - 1].next)
		name_by_call(sleeps, &sleeps->held[at - 1], resource);
}

static const struct kutap_resource *resource_of(struct kt_sleeps *sleeps,
						const struct kutap_event *event)
{
	return checked(sleeps, kt_resources_of_event(sleeps->options.resources,
						     sleeps->cursor->trace, event));
}

static void keep_endpoint(struct kt_sleeps *sleeps, struct endpoint *endpoint,
			  const struct kutap_event *event)
{
	endpoint->socket = *(const struct kutap_socket *)event->data;
	endpoint->path = "";
	if (!*event->name)
		return;
	if (sleeps->paths.table.count == MAX_PATHS)
		endpoint->path = NULL;
	else if (kt_strings_add_raw(&sleeps->paths, event->name, strlen(event->name),
				    &endpoint->path, NULL))
		kt_cursor_out_of_memory(sleeps->cursor);
}

static bool uses_other_end(const struct kt_sleeps *sleeps, const struct kutap_thread *thread,
			   const struct kutap_socket *socket)
{
	uint64_t key = kt_socket_key(socket, true);
	const struct user *user = &sleeps->users[key % USERS];

	return user->key == key && user->pid == thread->pid;
}

/*
 * With no system calls in the trace, this step may be in a later call than the sleep was. But the
 * first thing that a woken thread reads from its waker's Unix socket is what it was woken for.
 */
static void take_lone_transfer(struct kt_sleeps *sleeps, struct call *call,
			       const struct kutap_event *event)
{
	const struct kutap_socket *socket = event->data;
	const struct held *held = call->first_held ? &sleeps->held[call->first_held - 1] : NULL;
	uint64_t key = kt_socket_key(socket, false);

	if (held && held->writer && !held->wait.resource && event->code == KUTAP_STEP_READ &&
	    socket->family == KUTAP_FAMILY_UNIX &&
	    (socket->peer_pid == held->writer->pid || uses_other_end(sleeps, held->writer, socket)))
		name_held(sleeps, call, resource_of(sleeps, event));
	close_call(sleeps, call);
	sleeps->users[key % USERS] = (struct user){ key, event->thread->pid };
}

static void take_socket_step(struct kt_sleeps *sleeps, const struct kutap_event *event)
{
	struct call *call;

	switch (event->code) {
	case KUTAP_STEP_ESTABLISH:
	case KUTAP_STEP_ARRIVE:
	case KUTAP_STEP_HANGUP:
		if (!kt_reserve(sleeps->arrivals, sleeps->cpu_capacity, (size_t)event->cpu + 1))
			return kt_cursor_out_of_memory(sleeps->cursor);
		sleeps->arrivals[event->cpu].time_ns = event->time_ns;
		return keep_endpoint(sleeps, &sleeps->arrivals[event->cpu].endpoint, event);
	case KUTAP_STEP_SHUTDOWN:
	case KUTAP_STEP_CLOSE:
		return;
	}
	if (!(call = call_of(sleeps, event->thread)))
		return;
	if (sleeps->cursor->trace->is_undivided)
		return take_lone_transfer(sleeps, call, event);
	if (call->first_held)
		name_held(sleeps, call, resource_of(sleeps, event));
	if (event->code == KUTAP_STEP_WRITE) {
		call->is_open = true;
		keep_endpoint(sleeps, &call->written, event);
	}
}

static void take_signal(struct kt_sleeps *sleeps, const struct kutap_event *event)
{
	bool by_process = !(event->thread->flags & KUTAP_THREAD_KERNEL);

	/* A handler of SIGTSTP stops its own process, for whoever sent that. */
	if (event->code != SIGCONT && event->thread->pid == event->value)
		return;
	sleeps->signals[sleeps->signal_count++ % SIGNALS] = (struct stop_signal){
		event->code != SIGCONT && by_process ? event->thread : NULL,
		event->time_ns,
		event->value,
	};
}

void kt_sleeps_take_event(struct kt_sleeps *sleeps, const struct kt_cpu *cpu,
			  const struct kutap_event *event)
{
	struct call *call;

	if (event->type == KUTAP_EVENT_SOCKET)
		return take_socket_step(sleeps, event);
	if (event->type >= KUTAP_EVENT_BLOCK_QUEUE && event->type <= KUTAP_EVENT_DIRTY)
		return kt_disks_take_event(sleeps->disks, cpu, event);
	if (event->type == KUTAP_EVENT_SIGNAL)
		return take_signal(sleeps, event);
	if (!(call = call_of(sleeps, event->thread)))
		return;
	if (event->type == KUTAP_EVENT_RESOURCE) {
		call->is_open = true;
		call->resource = resource_of(sleeps, event);
		name_held(sleeps, call, call->resource);
		if (sleeps->cursor->trace->is_undivided)
			close_call(sleeps, call);
	} else if (event->type == KUTAP_EVENT_RECLAIM_LIMIT) {
		call->reclaim_limit =
			checked(sleeps, kt_resources_cgroup(sleeps->options.resources,
							    sleeps->cursor->trace, event->detail,
							    kutap_memory_limit_name(event->code)));
	} else if (event->type == KUTAP_EVENT_RECLAIM_EXIT) {
		call->reclaim_limit = NULL;
	}
}

void kt_sleeps_begin(struct kt_sleeps *sleeps, const struct kutap_thread *thread, int64_t time_ns)
{
	/* Without the ends of calls, each sleep is taken to be in a call of its own. */
	if (sleeps->cursor->trace->is_undivided)
		kt_sleeps_end_call(sleeps, thread);
	kt_disks_begin_sleep(sleeps->disks, thread, time_ns);
}

/* Only a thread's first stop after a signal is that signal's doing. A debugger makes others. */
static const struct kutap_thread *find_stopper(const struct kt_sleeps *sleeps, struct call *call,
					       const struct kutap_span *span)
{
	int64_t since_ns = call->stopped_ns ?: INT64_MIN;

	if (!sleeps->cursor->waits.is_peeking)
		call->stopped_ns = span->start_ns;
	for (size_t i = 1; i <= MIN(sleeps->signal_count, SIGNALS); i++) {
		const struct stop_signal *sent =
			&sleeps->signals[(sleeps->signal_count - i) % SIGNALS];

		if (sent->time_ns < since_ns)
			break;
		if (sent->pid == span->thread->pid && sent->time_ns <= span->start_ns)
			return sent->sender;
	}
	return NULL;
}

static void set_disk(struct kt_sleeps *sleeps, enum kt_wait_detail detail,
		     const struct kt_disk_wait *disk)
{
	struct kt_wait *wait = &sleeps->wait;

	wait->detail = detail;
	wait->device = checked(sleeps, kt_resources_device(sleeps->options.resources,
							   sleeps->cursor->trace, disk->device));
	wait->resource = wait->device;
	wait->queued_ns = disk->queued_ns;
	if (disk->blocker && disk->blocker->pid != wait->thread->pid)
		wait->blocker = disk->blocker;
}

/* True if the recorder said why the thread was about to sleep. */
static bool name_by_cause(struct kt_sleeps *sleeps, const struct kutap_span *span, bool is_long)
{
	const struct kt_sleep_cause *cause = &sleeps->cursor->waits.sleep.cause;
	struct kt_resources *resources = sleeps->options.resources;
	struct kt_wait *wait = &sleeps->wait;
	struct kt_disk_wait disk = { cause->value };

	switch (cause->type) {
	case KUTAP_EVENT_FUTEX:
		if (is_long)
			wait->resource = kt_resources_futex(resources, cause->detail);
		break;
	case KUTAP_EVENT_KERNEL_LOCK:
		wait->detail = KT_DETAIL_KERNEL_LOCK;
		wait->resource = kt_resources_kernel_lock(resources, cause->code, cause->detail,
							  cause->name);
		break;
	case KUTAP_EVENT_MEMORY_HIGH:
		wait->detail = KT_DETAIL_MEMORY_HIGH;
		wait->resource =
			kt_resources_cgroup(resources, sleeps->cursor->trace, cause->detail,
					    kutap_memory_limit_name(cause->code));
		break;
	case KUTAP_EVENT_DIRTY_THROTTLE:
		disk.blocker = kt_disks_dirtier(sleeps->disks, disk.device, span->start_ns);
		set_disk(sleeps, KT_DETAIL_DIRTY_PAGES, &disk);
		return true;
	case KUTAP_EVENT_FROZEN:
		return true;
	default:
		return false;
	}
	checked(sleeps, wait->resource);
	return true;
}

static const struct endpoint *written_by(struct kt_sleeps *sleeps,
					 const struct kutap_thread *thread)
{
	const struct call *call =
		thread->index < sleeps->call_capacity ? &sleeps->calls[thread->index] : NULL;

	return call && call->written.path && call->opened_ns >= sleeps->cursor->waits.gap_until_ns
		       ? &call->written
		       : NULL;
}

static bool are_ends(const struct kutap_socket *a, const struct kutap_socket *b)
{
	return a->local_port == b->remote_port && a->remote_port == b->local_port &&
	       !memcmp(a->local_address, b->remote_address, sizeof(a->local_address));
}

/*
 * A thread that sleeps on descriptors is woken by what arrived since the waker's CPU last entered
 * or left anything, or by a Unix socket's writer. Each arrival accounts for one wakeup only, since
 * the next may be for a packet that is not recorded.
 */
static void name_by_waker(struct kt_sleeps *sleeps, const struct kutap_span *span, bool is_long)
{
	const struct kt_cpu *cpu = sleeps->cursor->cpus[span->waker_cpu];
	const struct kutap_thread *peer = cpu->thread;
	const struct endpoint *written = written_by(sleeps, peer);
	struct endpoint endpoint = { .path = NULL };

	if (span->waker_cpu < sleeps->cpu_capacity) {
		struct arrival *arrival = &sleeps->arrivals[span->waker_cpu];

		if (is_long && arrival->time_ns >= kt_waits_waker_since_ns(sleeps->cursor, span))
			endpoint = arrival->endpoint;
		arrival->endpoint.path = NULL;
	}
	if (!is_long)
		return;
	if (!endpoint.path && written && span->waker && written->socket.family == KUTAP_FAMILY_UNIX)
		endpoint = *written;
	else if (written ? !are_ends(&written->socket, &endpoint.socket)
			 : !endpoint.path || !uses_other_end(sleeps, peer, &endpoint.socket))
		peer = NULL;
	if (endpoint.path)
		sleeps->wait.resource =
			checked(sleeps, kt_resources_socket(sleeps->options.resources,
							    &endpoint.socket, endpoint.path, peer));
}

static void hold(struct kt_sleeps *sleeps, struct call *call, const struct held *held)
{
	uint32_t at;

	if (!sleeps->first_spare && sleeps->held_count == MAX_HELD)
		kt_sleeps_finish(sleeps);
	if ((at = sleeps->first_spare))
		sleeps->first_spare = sleeps->held[at - 1].next;
	else if (kt_reserve(sleeps->held, sleeps->held_capacity, sleeps->held_count + 1))
		at = ++sleeps->held_count;
	else
		return kt_cursor_out_of_memory(sleeps->cursor);
	sleeps->held[at - 1] = *held;
	if (call->first_held)
		sleeps->held[call->last_held - 1].next = at;
	else
		call->first_held = at;
	call->last_held = at;
	call->is_open = true;
}

/* The call never ends, so only the recorder's last look at the thread says what it is on. */
static void name_unfinished(struct kt_sleeps *sleeps, struct call *call,
			    const struct kutap_span *span)
{
	const struct kutap_trace *trace = sleeps->cursor->trace;
	struct kt_listed_resource listed;

	if (!kt_decode_listed_resource(trace, span->thread->tid, &listed) ||
	    listed.event.time_ns < span->start_ns || listed.event.time_ns > trace->covered_ns)
		return;
	call->is_open = true;
	call->resource = resource_of(sleeps, &listed.event);
	name_held(sleeps, call, call->resource);
}

/* Returns the call that may yet name it, or NULL. */
static struct call *name(struct kt_sleeps *sleeps, const struct kutap_span *span, struct held *held)
{
	const uint32_t on_descriptors = KT_SYSCALL_FD_IO | KT_SYSCALL_SOCKET;
	const struct kt_sleep *sleep = &sleeps->cursor->waits.sleep;
	uint32_t traits = kt_syscall_cached_traits(&sleeps->traits, span->call_name);
	bool is_long = span->dur_ns >= sleeps->options.min_named_ns;
	bool blocked = kt_is_blocked(sleep->state);
	struct kt_wait *wait = &sleeps->wait;
	struct kt_disk_wait disk;
	struct call *call;

	if (name_by_cause(sleeps, span, is_long)) {
		if (wait->detail != KT_DETAIL_DIRTY_PAGES)
			return NULL;
	} else if (blocked && kt_disks_explain_commit(sleeps->disks, span, &disk)) {
		set_disk(sleeps, KT_DETAIL_JOURNAL, &disk);
	} else if (kt_disks_explain_io(sleeps->disks, span, traits & KT_SYSCALL_AIO_COLLECT,
				       &disk)) {
		set_disk(sleeps, KT_DETAIL_BLOCK_IO, &disk);
	} else if (!blocked && traits & on_descriptors && span->waker_cpu != KUTAP_NO_CPU &&
		   span->code != KUTAP_WAIT_STOPPED) {
		name_by_waker(sleeps, span, is_long);
	}
	if ((!is_long && !blocked && span->code != KUTAP_WAIT_STOPPED) ||
	    !(call = call_of(sleeps, span->thread)))
		return NULL;
	if (span->code == KUTAP_WAIT_STOPPED) {
		wait->blocker = find_stopper(sleeps, call, span);
		return NULL;
	}
	if (call->reclaim_limit) {
		wait->resource = call->reclaim_limit;
		return NULL;
	}
	if (!span->call_name || sleep->in_fault)
		return NULL;
	*held = (struct held){ *wait, .interruptible = !blocked };
	if (span->waker &&
	    kt_syscall_cached_traits(&sleeps->traits, span->waker_name) & on_descriptors)
		held->writer = span->waker;
	if (sleep->lasts_to_end && !call->resource)
		name_unfinished(sleeps, call, span);
	if (call->resource)
		name_by_call(sleeps, held, call->resource);
	else if (call->written.path && !blocked)
		name_by_call(sleeps, held,
			     checked(sleeps, kt_resources_socket(sleeps->options.resources,
								 &call->written.socket,
								 call->written.path, NULL)));
	*wait = held->wait;
	return call;
}

void kt_sleeps_emit(struct kt_sleeps *sleeps, struct kutap_span *span, int64_t start_ns,
		    int64_t end_ns)
{
	bool is_sleep = span->code != KUTAP_WAIT_CPU && span->code != KUTAP_WAIT_LOST;
	struct kutap_cursor *cursor = sleeps->cursor;
	struct kt_wait *wait = &sleeps->wait;
	struct call *call = NULL;
	struct held held;

	*wait = (struct kt_wait){ .thread = span->thread, .reason = span->code };
	span->start_ns = start_ns;
	span->dur_ns = MAX(end_ns - start_ns, 0);
	if (is_sleep)
		call = name(sleeps, span, &held);
	if (is_sleep && cursor->trace->is_trimmed &&
	    kt_edges_name_wait(cursor, sleeps->options.resources, start_ns, wait))
		call = NULL;

	/* The time in the queue is taken to come first. */
	wait->start_ns = MAX(start_ns, cursor->selection.from_ns);
	wait->end_ns = MIN(end_ns, cursor->to_ns);
	if (wait->end_ns <= wait->start_ns)
		return;
	wait->queued_ns = MIN(MAX(wait->queued_ns - (wait->start_ns - start_ns), 0),
			      wait->end_ns - wait->start_ns);
	kt_cursor_emit(cursor, span, start_ns, end_ns);
	if (!is_sleep || !sleeps->options.on_wait || cursor->waits.is_peeking ||
	    !kt_cursor_selects(cursor, span))
		return;
	if (call) {
		held.wait = *wait;
		hold(sleeps, call, &held);
	} else {
		give(sleeps, wait);
	}
}
