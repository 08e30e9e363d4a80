// SPDX-License-Identifier: MIT
/*
 * When each request is followed. A busy thread's history may reach back less than a second, but a
 * request is known to be over only once the next begins. So one whose connection falls silent is
 * followed early, and its breakdown is kept in case that was its end.
 */
#include "analyze/explain/causes.h"

/* By then, each thread has shown what it was woken for. */
#define FOLLOW_AFTER_NS NS_PER_MS
#define EARLY_AFTER_NS (10 * NS_PER_MS)
#define OVER_AFTER_NS (500 * NS_PER_MS)
#define QUEUE_BYTES (64 << 20)
#define MAX_EARLY_BYTES (96 << 20)

struct kt_early {
	uint64_t id;
	int64_t shares_from_ns;
	int64_t to_ns;
	size_t bytes;
	struct kt_breakdown breakdown;
};

/* The queues' items begin with the time at which they are due. */
struct ended {
	int64_t due_ns;
	struct kt_early *early; /* or NULL */
	bool is_interval;
	union {
		struct kt_kept_request request;
		struct kt_interval interval;
	};
};

struct reply {
	int64_t due_ns;
	int64_t time_ns; /* of its latest step */
	uint64_t id;
	struct kt_connection *connection;
};

static void *oldest(const struct kt_due_queue *queue)
{
	const struct kt_history *items = &queue->items;

	return items->first < items->end ? kt_history_item(items, items->first, queue->item_bytes)
					 : NULL;
}

static int64_t due_ns(const struct kt_due_queue *queue)
{
	return oldest(queue) ? *(const int64_t *)oldest(queue) : INT64_MAX;
}

/* Valid until the next push. */
static void *pop_due(struct kt_due_queue *queue, int64_t now_ns)
{
	void *item = oldest(queue);

	if (!item || due_ns(queue) > now_ns)
		return NULL;
	queue->items.first++;
	return item;
}

/* False if the queue is full. */
static bool push(struct kutap_causes *causes, struct kt_due_queue *queue, const void *item)
{
	struct kt_timeline *timeline = &causes->pass.timeline;
	struct kt_history *items = &queue->items;

	if (kt_history_is_full(items) &&
	    !kt_history_grow_items(items, &causes->free_queue_bytes, queue->item_bytes))
		causes->result = causes->result ?: -ENOMEM;
	if (kt_history_is_full(items))
		return false;
	memcpy(kt_history_item(items, items->end++, queue->item_bytes), item, queue->item_bytes);
	timeline->alarm_ns = MIN(timeline->alarm_ns, *(const int64_t *)item);
	return true;
}

static void free_early(struct kutap_causes *causes, struct kt_early *early)
{
	if (!early)
		return;
	causes->early_bytes -= early->bytes;
	kt_breakdown_free(&early->breakdown);
	free(early);
}

static struct kt_early *take_early(struct kt_connection *connection)
{
	struct kt_early *early = connection->early;

	connection->early = NULL;
	return early;
}

static enum kutap_breakdown_kind kind_of(enum kutap_side side)
{
	return side == KUTAP_SIDE_SERVER ? KUTAP_BREAKDOWN_REQUEST : KUTAP_BREAKDOWN_CALL;
}

static bool is_early_of(const struct kt_early *early, const struct kt_item *item)
{
	return early && early->id == item->public.id && early->to_ns == item->target.to_ns &&
	       early->shares_from_ns == item->public.shares_from_ns;
}

static void give_request(struct kutap_causes *causes, const struct kt_request *request,
			 struct kt_early *early)
{
	struct kt_item item;

	if (kt_item_init_request(causes, &item, kind_of(request->public.side), request)) {
		if (is_early_of(early, &item)) {
			item.target.breakdown = early->breakdown;
			early->breakdown = (struct kt_breakdown){ 0 };
		} else {
			kt_item_follow(&item);
		}
		kt_item_give(&item);
	}
	free_early(causes, early);
}

static void give_interval(struct kutap_causes *causes, const struct kt_interval *interval)
{
	int64_t to_ns = MIN(MAX(interval->end_ns, 0), causes->explanation->trace->info.duration_ns);
	int64_t from_ns = MIN(MAX(interval->start_ns, 0), to_ns);
	struct kt_item item;

	kt_item_init(causes, &item, KUTAP_BREAKDOWN_INTERVAL,
		     &(struct kt_target){ interval->thread, from_ns, to_ns, from_ns,
					  .id = interval->id, .kind = KUTAP_STALL_INTERVAL,
					  .label = interval->label });
	kt_item_follow(&item);
	kt_item_give(&item);
}

static void give_ended(struct kutap_causes *causes, struct ended *ended)
{
	if (ended->is_interval)
		give_interval(causes, &ended->interval);
	else
		give_request(causes, kt_kept_request_get(&ended->request), ended->early);
}

static int add_ended(struct kutap_causes *causes, struct ended *ended, int64_t end_ns)
{
	struct kt_timeline *timeline = &causes->pass.timeline;

	ended->due_ns = end_ns + FOLLOW_AFTER_NS;
	/* A trace's end gives the last request of every connection at once. */
	if (kt_pass_has_ended(&timeline->pass)) {
		kt_timeline_settle(timeline);
		give_ended(causes, ended);
	} else if (!push(causes, &causes->ended, ended)) {
		give_ended(causes, ended);
	}
	return causes->result;
}

static bool is_wanted(struct kutap_causes *causes, const struct kt_request *request)
{
	return kt_causes_wants(causes, kind_of(request->public.side)) &&
	       kt_request_is_selected(request, &causes->selection);
}

static int count(struct kutap_causes *causes, const struct kt_request *request)
{
	return kt_slow_requests_count_running(&causes->explanation->requests, request) ? 0
										       : -ENOMEM;
}

int kt_due_add_request(const struct kt_request *request, void *context)
{
	struct kutap_causes *causes = context;
	struct kt_connection *connection =
		kt_connections_get(&causes->explanation->connections, &request->endpoint);
	struct ended ended = { .request = { *request, *request->endpoint.socket } };

	if (connection) {
		connection->ended_id = request->public.id;
		ended.early = take_early(connection);
	}
	causes->result = causes->result ?: count(causes, request);
	if (!causes->result && is_wanted(causes, request))
		return add_ended(causes, &ended, request->public.start_ns + request->public.dur_ns);
	free_early(causes, ended.early);
	return causes->result;
}

int kt_due_add_interval(const struct kt_interval *interval, void *context)
{
	struct kutap_causes *causes = context;
	struct kt_selection *selection = &causes->selection;

	if (interval->start_ns < selection->from_ns || interval->end_ns > selection->to_ns ||
	    !kt_selection_has_thread(selection, interval->thread) ||
	    !kt_selection_has_cpu(selection, interval->cpu))
		return 0;
	return add_ended(causes, &(struct ended){ .is_interval = true, .interval = *interval },
			 interval->end_ns);
}

void kt_due_add_transfer(struct kt_timeline *timeline, struct kt_connection *connection,
			 const struct kt_transfer *transfer)
{
	struct kutap_causes *causes = (struct kutap_causes *)timeline;

	connection->used_ns = transfer->time_ns;
	if (transfer->request_id && kt_causes_wants(causes, kind_of(transfer->endpoint.side)) &&
	    transfer->step == (connection->is_server ? KUTAP_STEP_WRITE : KUTAP_STEP_READ))
		push(causes, &causes->replies,
		     &(struct reply){ transfer->time_ns + EARLY_AFTER_NS, transfer->time_ns,
				      transfer->request_id, connection });
}

/* The request as it would be if it ended now. False if more has happened since that step. */
static bool is_silent(struct kutap_causes *causes, const struct reply *reply, int64_t now_ns,
		      struct kt_request *request)
{
	const struct kt_connection *connection = reply->connection;

	return connection->used_ns == reply->time_ns && connection->ended_id != reply->id &&
	       kt_requests_peek(kt_pass_requests(&causes->pass.timeline.pass), &connection->socket,
				now_ns, request) &&
	       request->public.id == reply->id && is_wanted(causes, request);
}

static void follow_early(struct kutap_causes *causes, struct kt_connection *connection,
			 const struct kt_request *request)
{
	const struct kt_early *last = connection->early;
	struct kt_early *early;
	struct kt_item item;

	/* A reply that goes on and on is not followed again at each of its pauses. */
	if (causes->early_bytes > MAX_EARLY_BYTES ||
	    (last && last->id == request->public.id &&
	     last->to_ns - request->public.start_ns >=
		     request->public.dur_ns - request->public.dur_ns / 4) ||
	    request->public.dur_ns < causes->options.min_dur_ns ||
	    !kt_item_init_request(causes, &item, kind_of(request->public.side), request))
		return;
	early = malloc(sizeof(*early));
	if (!early) {
		causes->result = causes->result ?: -ENOMEM;
		return;
	}
	kt_item_follow(&item);
	*early = (struct kt_early){ item.public.id, item.public.shares_from_ns, item.target.to_ns,
				    sizeof(*early) + kt_breakdown_bytes(&item.target.breakdown),
				    item.target.breakdown };
	causes->early_bytes += early->bytes;
	free_early(causes, connection->early);
	connection->early = early;
}

void kt_due_run(struct kutap_causes *causes, int64_t now_ns)
{
	struct kt_request request;
	struct ended *ended;
	struct reply *reply;

	while ((ended = pop_due(&causes->ended, now_ns)))
		give_ended(causes, ended);
	if (now_ns == INT64_MAX)
		return;
	while ((reply = pop_due(&causes->replies, now_ns))) {
		if (!is_silent(causes, reply, now_ns, &request))
			continue;
		follow_early(causes, reply->connection, &request);
		reply->due_ns = reply->time_ns + OVER_AFTER_NS;
		if (causes->is_live || causes->options.flags & KUTAP_CAUSES_ONCE)
			push(causes, &causes->silences, reply);
	}
	while ((reply = pop_due(&causes->silences, now_ns))) {
		if (!is_silent(causes, reply, now_ns, &request))
			continue;
		kt_requests_take_early(kt_pass_requests(&causes->pass.timeline.pass),
				       &reply->connection->socket);
		causes->result = causes->result ?: count(causes, &request);
		give_request(causes, &request, take_early(reply->connection));
	}
}

int64_t kt_due_next_ns(const struct kutap_causes *causes)
{
	return MIN(due_ns(&causes->ended),
		   MIN(due_ns(&causes->replies), due_ns(&causes->silences)));
}

void kt_due_init(struct kutap_causes *causes)
{
	causes->ended.item_bytes = sizeof(struct ended);
	causes->replies.item_bytes = causes->silences.item_bytes = sizeof(struct reply);
	causes->free_queue_bytes = QUEUE_BYTES;
}

void kt_due_free(struct kutap_causes *causes)
{
	const struct kt_table *table =
		causes->explanation ? &causes->explanation->connections.by_key : NULL;
	struct ended *ended;

	while ((ended = pop_due(&causes->ended, INT64_MAX)))
		free_early(causes, ended->early);
	for (size_t i = 0; table && i < table->capacity; i++)
		if (table->slots[i].item)
			free_early(causes, take_early(table->slots[i].item));
	free(causes->ended.items.items);
	free(causes->replies.items.items);
	free(causes->silences.items.items);
}
