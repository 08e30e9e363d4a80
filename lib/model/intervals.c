// SPDX-License-Identifier: MIT
#include "model/intervals.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/table.h"
#include "base/util.h"

/* Any user can make marks, so none may cost a search of them all. */
#define MAX_SEARCH 1024
#define MAX_LABELS 16384
/* KUtrace's RPC ids have 16 bits. After this long a silence, one is taken to be reused. */
#define RPC_REUSE_NS NS_PER_S
#define NO_END INT64_MIN

struct entry {
	struct kt_interval interval;
	struct kt_interval_key key;
	LIST_ENTRY(entry) on_thread;
	LIST_ENTRY(entry) anywhere;
	TAILQ_ENTRY(entry) by_age;
	uint64_t data[];
};

/* The latest entry comes first. */
struct bucket {
	LIST_HEAD(, entry) on_thread;
	LIST_HEAD(, entry) anywhere;
};

struct kt_intervals {
	const struct kutap_trace *trace;
	kt_interval_fn *on_interval;
	void *context;
	/* KUtrace does not mark an RPC's end, so it lasts until a thread last turned from it. */
	bool rpcs_never_end;
	uint64_t *current_rpcs; /* by thread index */
	size_t current_capacity;
	struct kt_table labels;
	size_t open_count;
	size_t max_open;
	TAILQ_HEAD(, entry) by_age;
	struct entry *first_not_overdue;
	size_t bucket_count;
	struct bucket buckets[];
};

struct kt_intervals *kt_intervals_new_bounded(size_t max_open, kt_interval_fn *on_interval,
					      void *context)
{
	size_t bucket_count = howmany(max_open, 4);
	struct kt_intervals *intervals =
		calloc(1, sizeof(*intervals) + bucket_count * sizeof(struct bucket));

	if (!intervals)
		return NULL;
	intervals->on_interval = on_interval;
	intervals->context = context;
	intervals->max_open = max_open;
	intervals->bucket_count = bucket_count;
	TAILQ_INIT(&intervals->by_age);
	return intervals;
}

struct kt_intervals *kt_intervals_new(const struct kutap_trace *trace, kt_interval_fn *on_interval,
				      void *context)
{
	struct kt_intervals *intervals =
		kt_intervals_new_bounded(KT_MAX_OPEN_INTERVALS, on_interval, context);

	if (intervals) {
		intervals->trace = trace;
		intervals->rpcs_never_end = kutap_trace_info(trace)->source == KUTAP_SOURCE_KUTRACE;
	}
	return intervals;
}

void kt_intervals_free(struct kt_intervals *intervals)
{
	if (!intervals)
		return;
	for (struct entry *at = TAILQ_FIRST(&intervals->by_age), *next; at; at = next) {
		next = TAILQ_NEXT(at, by_age);
		free(at);
	}
	kt_table_free(&intervals->labels, free);
	free(intervals->current_rpcs);
	free(intervals);
}

static bool text_equals(const void *item, const void *key)
{
	return !strcmp(item, key);
}

static bool set_label(struct kt_intervals *intervals, struct kt_interval *interval,
		      const char *name)
{
	uint64_t hash = kt_hash(name, strlen(name), 0);
	char *label = kt_table_find(&intervals->labels, hash, text_equals, name);

	if (!label && intervals->labels.count < MAX_LABELS) {
		label = strdup(name);
		if (!label || !kt_table_add(&intervals->labels, hash, label)) {
			free(label);
			return false;
		}
	}
	interval->label = label ?: "(other labels)";
	interval->name = interval->kind == KT_INTERVAL_RPC ? interval->label : name;
	return true;
}

static struct bucket *bucket_of(struct kt_intervals *intervals, const struct kt_interval_key *key,
				uint32_t thread_id)
{
	const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
	uint64_t hash = ((key->label_hash ^ key->id) * golden + thread_id) * golden;

	return &intervals->buckets[(hash >> 32) * intervals->bucket_count >> 32];
}

static bool pairs_with(const struct entry *entry, const struct kt_interval_key *key)
{
	return entry->key.id == key->id && entry->key.label_hash == key->label_hash;
}

static struct entry *find(struct kt_intervals *intervals, const struct kt_interval_key *key,
			  enum kt_pairing_scope scope)
{
	struct entry *at = LIST_FIRST(&bucket_of(intervals, key, key->thread_id)->on_thread);

	for (int i = 0; at && i < MAX_SEARCH; i++, at = LIST_NEXT(at, on_thread))
		if (pairs_with(at, key) && at->key.thread_id == key->thread_id)
			return at;
	if (scope == KT_PAIR_IN_THREAD)
		return NULL;
	at = LIST_FIRST(&bucket_of(intervals, key, 0)->anywhere);
	for (int i = 0; at && i < MAX_SEARCH; i++, at = LIST_NEXT(at, anywhere))
		if (pairs_with(at, key) && (scope == KT_PAIR_ANYWHERE || at->key.pid == key->pid))
			return at;
	return NULL;
}

/* Frees the entry, and reports its interval if that has an end. */
static int retire(struct kt_intervals *intervals, struct entry *entry)
{
	int result = 0;

	if (intervals->first_not_overdue == entry)
		intervals->first_not_overdue = TAILQ_NEXT(entry, by_age);
	LIST_REMOVE(entry, on_thread);
	LIST_REMOVE(entry, anywhere);
	TAILQ_REMOVE(&intervals->by_age, entry, by_age);
	intervals->open_count--;
	if (entry->interval.end_ns != NO_END)
		result = intervals->on_interval(&entry->interval, intervals->context);
	free(entry);
	return result;
}

static int insert(struct kt_intervals *intervals, const struct kt_interval_key *key,
		  const struct kt_interval *interval, size_t data_bytes)
{
	struct entry *entry = malloc(sizeof(*entry) + data_bytes);

	if (!entry)
		return -ENOMEM;
	entry->key = *key;
	entry->interval = *interval;
	entry->interval.end_ns = NO_END;
	if (data_bytes)
		entry->interval.data = memcpy(entry->data, interval->data, data_bytes);
	LIST_INSERT_HEAD(&bucket_of(intervals, key, key->thread_id)->on_thread, entry, on_thread);
	LIST_INSERT_HEAD(&bucket_of(intervals, key, 0)->anywhere, entry, anywhere);
	TAILQ_INSERT_TAIL(&intervals->by_age, entry, by_age);
	intervals->first_not_overdue = intervals->first_not_overdue ?: entry;
	return ++intervals->open_count > intervals->max_open
		       ? retire(intervals, TAILQ_FIRST(&intervals->by_age))
		       : 0;
}

int kt_intervals_begin(struct kt_intervals *intervals, const struct kt_interval_key *key,
		       int64_t time_ns, const void *data, size_t data_bytes)
{
	struct kt_interval interval = { .id = key->id, .start_ns = time_ns, .data = data };

	return insert(intervals, key, &interval, data_bytes);
}

int kt_intervals_end(struct kt_intervals *intervals, const struct kt_interval_key *key,
		     int64_t time_ns, enum kt_pairing_scope scope)
{
	struct entry *entry = find(intervals, key, scope);

	if (!entry)
		return 0;
	entry->interval.end_ns = MAX(time_ns, entry->interval.start_ns);
	return retire(intervals, entry);
}

const struct kt_interval *kt_intervals_next_overdue(struct kt_intervals *intervals,
						    int64_t before_ns)
{
	struct entry *entry = intervals->first_not_overdue;

	if (!entry || entry->interval.start_ns >= before_ns)
		return NULL;
	intervals->first_not_overdue = TAILQ_NEXT(entry, by_age);
	entry->interval.overdue = true;
	return &entry->interval;
}

static struct kt_interval_key key_of(const struct kutap_event *event, enum kt_interval_kind kind,
				     const char *name)
{
	/* Only an RPC's first step need name its method. */
	bool by_id_alone = kind == KT_INTERVAL_RPC || kind == KT_INTERVAL_THROTTLE;

	return (struct kt_interval_key){
		.label_hash = kt_hash(name, by_id_alone ? 0 : strlen(name), kind),
		.id = kind == KT_INTERVAL_THROTTLE ? (uint64_t)event->value : event->detail,
		.thread_id = event->thread->index,
	};
}

/* Other labels are interned at the end, so that marks which are never closed use up none. */
static int begin(struct kt_intervals *intervals, const struct kutap_event *event,
		 enum kt_interval_kind kind)
{
	struct kt_interval_key key = key_of(event, kind, event->name);
	struct kt_interval interval = {
		.label = "",
		.name = "",
		.id = key.id,
		.start_ns = event->time_ns,
		.begin_thread = event->thread,
		.thread = event->thread,
		.cpu = event->cpu,
		.code = event->code,
		.detail = event->detail,
		.kind = kind,
	};

	if (kind == KT_INTERVAL_RPC && !set_label(intervals, &interval, event->name))
		return -ENOMEM;
	return insert(intervals, &key, &interval, 0);
}

static void set_end(struct kt_interval *interval, const struct kutap_event *event)
{
	interval->end_ns = MAX(event->time_ns, interval->start_ns);
	interval->thread = event->thread;
	interval->cpu = event->cpu;
}

static int end(struct kt_intervals *intervals, const struct kutap_event *event,
	       enum kt_interval_kind kind, const char *name)
{
	struct kt_interval_key key = key_of(event, kind, name);
	struct entry *entry =
		find(intervals, &key,
		     kind == KT_INTERVAL_LOCK_WAIT ? KT_PAIR_IN_THREAD : KT_PAIR_ANYWHERE);

	if (!entry)
		return 0;
	if (kind != KT_INTERVAL_RPC && !set_label(intervals, &entry->interval, name))
		return -ENOMEM;
	set_end(&entry->interval, event);
	return retire(intervals, entry);
}

static int take_kutrace_rpc(struct kt_intervals *intervals, const struct kutap_event *event)
{
	struct kt_interval_key key = key_of(event, KT_INTERVAL_RPC, ""), previous = key;
	size_t index = event->thread->index;
	struct entry *entry;

	if (!kt_reserve(intervals->current_rpcs, intervals->current_capacity, index + 1))
		return -ENOMEM;
	previous.id = intervals->current_rpcs[index];
	intervals->current_rpcs[index] = key.id;
	entry = previous.id ? find(intervals, &previous, KT_PAIR_ANYWHERE) : NULL;
	if (entry)
		set_end(&entry->interval, event);
	if (event->code != KUTAP_RPC_BEGIN)
		return 0;
	entry = find(intervals, &key, KT_PAIR_ANYWHERE);
	if (entry && (entry->interval.end_ns == NO_END ||
		      event->time_ns - entry->interval.end_ns < RPC_REUSE_NS))
		return 0;
	return (entry ? retire(intervals, entry) : 0) ?: begin(intervals, event, KT_INTERVAL_RPC);
}

int kt_intervals_take(struct kt_intervals *intervals, const struct kutap_event *event)
{
	const char *name = event->name;

	switch (event->type) {
	case KUTAP_EVENT_MARK:
		if (event->flags & KUTAP_FLAG_NUMBER)
			return 0;
		return *name == '/' ? end(intervals, event, KT_INTERVAL_MARK, name + 1)
				    : begin(intervals, event, KT_INTERVAL_MARK);
	case KUTAP_EVENT_RPC:
		if (event->code == KUTAP_RPC_END)
			return end(intervals, event, KT_INTERVAL_RPC, name);
		if (intervals->rpcs_never_end)
			return take_kutrace_rpc(intervals, event);
		return event->code == KUTAP_RPC_BEGIN ? begin(intervals, event, KT_INTERVAL_RPC)
						      : 0;
	case KUTAP_EVENT_LOCK:
		if (event->code == KUTAP_LOCK_CONTENDED)
			return begin(intervals, event, KT_INTERVAL_LOCK_WAIT);
		if (event->code == KUTAP_LOCK_RELEASED)
			return end(intervals, event, KT_INTERVAL_LOCK_HELD, name);
		return end(intervals, event, KT_INTERVAL_LOCK_WAIT, name)
			       ?: begin(intervals, event, KT_INTERVAL_LOCK_HELD);
	case KUTAP_EVENT_QUEUE:
		return event->code == KUTAP_DIRECTION_IN
			       ? begin(intervals, event, KT_INTERVAL_QUEUE)
			       : end(intervals, event, KT_INTERVAL_QUEUE, name);
	case KUTAP_EVENT_THROTTLE:
		return begin(intervals, event, KT_INTERVAL_THROTTLE);
	case KUTAP_EVENT_UNTHROTTLE:
		return end(intervals, event, KT_INTERVAL_THROTTLE, "");
	default:
		return 0;
	}
}

int kt_intervals_finish(struct kt_intervals *intervals)
{
	int result = 0;

	for (struct entry *at = TAILQ_FIRST(&intervals->by_age), *next; at && !result; at = next) {
		next = TAILQ_NEXT(at, by_age);
		if (at->interval.kind == KT_INTERVAL_THROTTLE)
			at->interval.end_ns = MAX(kutap_trace_info(intervals->trace)->duration_ns,
						  at->interval.start_ns);
		result = retire(intervals, at);
	}
	return result;
}
