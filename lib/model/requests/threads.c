// SPDX-License-Identifier: MIT
/* Takes the events, and follows each thread's system call, its sleeps and whom it works for. */
#include "model/requests/tracker.h"

struct kt_requests *kt_requests_new(struct kt_services *services, kt_request_fn *on_request,
				    kt_transfer_fn *on_transfer, void *context)
{
	struct kt_requests *requests = calloc(1, sizeof(*requests));

	if (!requests)
		return NULL;
	requests->services = services;
	requests->on_request = on_request;
	requests->on_transfer = on_transfer;
	requests->context = context;
	requests->max_connections = KT_MAX_CONNECTIONS;
	requests->gap_start_ns = requests->gap_end_ns = requests->earlier_gap_end_ns = KT_UNSEEN;
	return requests;
}

void kt_requests_free(struct kt_requests *requests)
{
	if (!requests)
		return;
	for (size_t i = 0; i < requests->connection_count; i++)
		kt_unread_clear(requests, requests->connections[i]);
	for (size_t i = 0; i < requests->connection_count; i += KT_SLAB_CONNECTIONS)
		free(requests->connections[i]);
	while (requests->spare_unread) {
		struct kt_unread *entry = requests->spare_unread;

		requests->spare_unread = entry->next;
		free(entry);
	}
	kt_table_free(&requests->table, NULL);
	free(requests->connections);
	free(requests->actors);
	free(requests);
}

void kt_requests_trust_arrivals(struct kt_requests *requests)
{
	requests->trusts_arrivals = true;
}

void kt_requests_set_late_writes(struct kt_requests *requests, bool are_late)
{
	requests->has_late_writes = are_late;
}

void kt_requests_set_gap(struct kt_requests *requests, bool in_gap, int64_t time_ns)
{
	if (in_gap == (requests->gap_end_ns == INT64_MAX))
		return;
	if (in_gap) {
		requests->earlier_gap_end_ns = requests->gap_end_ns;
		requests->gap_start_ns = time_ns;
	}
	requests->gap_end_ns = in_gap ? INT64_MAX : time_ns;
}

static inline struct kt_actor *actor_of(struct kt_requests *requests,
					const struct kutap_thread *thread)
{
	if (kt_reserve(requests->actors, requests->actor_capacity, (size_t)thread->index + 1))
		return &requests->actors[thread->index];
	kt_requests_no_memory(requests);
	return NULL;
}

void kt_thread_works_for(struct kt_requests *requests, const struct kutap_thread *thread,
			 struct kt_connection *connection)
{
	struct kt_actor *actor = actor_of(requests, thread);

	if (actor)
		kt_work_for(actor, connection, connection->turn.id);
}

static void take_switch(struct kt_requests *requests, struct kt_actor *actor,
			const struct kutap_event *event)
{
	bool in_call = actor->in_call, sends = actor->writing;

	if (requests->has_late_writes) {
		in_call = actor->seen_in_call_ns == event->time_ns;
		sends = kt_late_switch_out(requests, actor, event);
		if (event->other->index < requests->actor_capacity)
			requests->actors[event->other->index].send.resumed_ns = event->time_ns;
	}
	actor->asleep = event->code != KUTAP_STATE_RUNNABLE;
	if (event->code == KUTAP_STATE_DEAD)
		actor->dead_ns = event->time_ns;
	if (event->code != KUTAP_STATE_SLEEPING || sends)
		return;
	if (!in_call || kt_syscall_cached_traits(&requests->syscalls, actor->call_name) &
				(KT_SYSCALL_FD_IO | KT_SYSCALL_SOCKET))
		actor->idle_ns = event->time_ns;
	else
		actor->held_ns = event->time_ns;
}

/* Work passes to a thread of the same process that owes nothing, as in a thread pool. */
static void take_wakeup(struct kt_requests *requests, const struct kutap_event *event)
{
	struct kt_actor *woken = event->other ? actor_of(requests, event->other) : NULL;
	struct kt_actor *waker = &requests->actors[event->thread->index];

	if (!woken)
		return;
	if (requests->has_late_writes)
		kt_late_wakeup(requests, waker, woken, event);
	if (woken->asleep)
		woken->woken_ns = event->time_ns;
	else if (!woken->call_ns && !woken->first_woken_ns)
		woken->first_woken_ns = event->time_ns;
	woken->asleep = false;
	if (!waker->works_for_id || event->flags & KUTAP_FLAG_INTERRUPT ||
	    event->thread->pid != event->other->pid || !kt_owes_reply(waker))
		return;
	if (kt_owes_reply(woken) && woken->works_for->turn.phase == KT_PHASE_ASKING &&
	    !woken->handed_over)
		return;
	kt_work_for(woken, waker->works_for, waker->works_for_id);
	waker->handed_over = true;
}

static __attribute__((noinline)) int take_any(struct kt_requests *requests,
					      const struct kutap_event *event)
{
	struct kt_actor *actor = actor_of(requests, event->thread);

	if (!actor)
		return requests->result;
	switch (event->type) {
	case KUTAP_EVENT_SYSCALL_ENTER:
	case KUTAP_EVENT_SYSCALL_EXIT:
		if (actor->writing)
			kt_end_write(requests, actor,
				     event->type == KUTAP_EVENT_SYSCALL_EXIT &&
					     (!kt_gap_since(requests, actor->call_ns) ||
					      event->name == actor->call_name),
				     event->value);
		return kt_requests_take(requests, event) ?: requests->result;
	case KUTAP_EVENT_SOCKET:
		kt_take_step(requests, actor, event);
		break;
	case KUTAP_EVENT_SWITCH:
		take_switch(requests, actor, event);
		break;
	case KUTAP_EVENT_WAKEUP:
		take_wakeup(requests, event);
		break;
	case KUTAP_EVENT_CALL:
		actor->call_name = event->name;
		actor->seen_in_call_ns = event->time_ns;
		break;
	case KUTAP_EVENT_RESOURCE:
		kt_late_use(requests, actor, event);
		break;
	}
	return requests->result;
}

int kt_requests_take(struct kt_requests *requests, const struct kutap_event *event)
{
	uint32_t index = event->thread->index;
	struct kt_actor *actor;

	if (event->type > KUTAP_EVENT_SYSCALL_EXIT || unlikely(index >= requests->actor_capacity) ||
	    requests->actors[index].writing)
		return take_any(requests, event);
	actor = &requests->actors[index];
	actor->in_call = event->type == KUTAP_EVENT_SYSCALL_ENTER;
	actor->call_ns = event->time_ns;
	actor->call_name = event->name;
	return 0;
}

int kt_requests_finish(struct kt_requests *requests, int64_t end_ns)
{
	for (size_t i = 0; i < requests->actor_capacity; i++) {
		struct kt_actor *actor = &requests->actors[i];

		if (!actor->writing)
			continue;
		/* A write that is still asleep has more to send. */
		if (actor->asleep && !kt_gap_since(requests, actor->call_ns) &&
		    actor->writing->turn.id == actor->write_turn_id)
			kt_turn_wrote(actor->writing, 0, end_ns);
		kt_end_write(requests, actor, false, 0);
	}
	for (size_t i = 0; i < requests->connection_count && !requests->result; i++)
		if (requests->connections[i]->in_use)
			kt_turns_finish(requests, requests->connections[i], end_ns);
	return requests->result;
}
