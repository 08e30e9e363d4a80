// SPDX-License-Identifier: MIT
#include "model/intervals.h"

#include <stdlib.h>
#include <sys/queue.h>

#define BUCKETS 32768
/* A mark need never be closed, so beyond this many the oldest make way. */
#define MAX_OPEN 131072
#define MAX_SEARCH 1024
#define MAX_LABELS 16384
/* KUtrace's RPC ids have 16 bits. After this long a silence, one is taken to be reused. */
#define RPC_REUSE_NS NS_PER_S

struct opening {
	struct kt_interval interval;
	LIST_ENTRY(opening) on_thread;
	LIST_ENTRY(opening) anywhere;
	TAILQ_ENTRY(opening) by_age;
};

LIST_HEAD(bucket, opening);

struct kt_intervals {
	kt_interval_fn *on_interval;
	void *context;
	/* KUtrace does not mark an RPC's end, so it lasts until a thread last turned from it. */
	bool rpcs_never_end;
	uint64_t *current_rpcs; /* by thread index */
	size_t current_capacity;
	struct kt_strings labels;
	size_t open_count;
	TAILQ_HEAD(, opening) by_age;
	struct bucket on_thread[BUCKETS];
	struct bucket anywhere[BUCKETS];
};

struct kt_intervals *kt_intervals_new(const struct kutap_trace *trace, kt_interval_fn *on_interval,
				      void *context)
{
	struct kt_intervals *intervals = calloc(1, sizeof(*intervals));

	if (!intervals)
		return NULL;
	intervals->on_interval = on_interval;
	intervals->context = context;
	intervals->rpcs_never_end = trace->info.source == KUTAP_SOURCE_KUTRACE;
	TAILQ_INIT(&intervals->by_age);
	return intervals;
}

void kt_intervals_free(struct kt_intervals *intervals)
{
	if (!intervals)
		return;
	for (struct opening *at = TAILQ_FIRST(&intervals->by_age), *next; at; at = next) {
		next = TAILQ_NEXT(at, by_age);
		free(at);
	}
	kt_strings_free(&intervals->labels);
	free(intervals->current_rpcs);
	free(intervals);
}

static bool text_equals(const void *item, const void *key)
{
	return !strcmp(item, key);
}

static const char *intern(struct kt_intervals *intervals, const char *label)
{
	const struct kt_table *table = &intervals->labels.table;
	const char *interned = NULL;

	if (table->count >= MAX_LABELS)
		return kt_table_find(table, kt_hash(label, strlen(label), 0), text_equals, label)
			       ?: "(other labels)";
	kt_strings_add_raw(&intervals->labels, label, strlen(label), &interned, NULL);
	return interned;
}

/* Only an RPC's first step need name its method. */
static uint64_t hash_of(const struct kt_interval *key)
{
	return kt_mix(kt_mix(0, key->is_rpc ? 0 : (uintptr_t)key->label), key->id);
}

static bool pairs_with(const struct kt_interval *open, const struct kt_interval *key)
{
	return open->id == key->id && open->is_rpc == key->is_rpc &&
	       (key->is_rpc || open->label == key->label);
}

static struct bucket *thread_bucket(struct kt_intervals *intervals, const struct kt_interval *key)
{
	return &intervals->on_thread[kt_mix(hash_of(key), key->thread->index) % BUCKETS];
}

/* The latest match on the same thread, or else on any. */
static struct opening *find(struct kt_intervals *intervals, const struct kt_interval *key)
{
	struct opening *at = LIST_FIRST(thread_bucket(intervals, key));

	for (int i = 0; at && i < MAX_SEARCH; i++, at = LIST_NEXT(at, on_thread))
		if (pairs_with(&at->interval, key) &&
		    at->interval.thread->index == key->thread->index)
			return at;
	at = LIST_FIRST(&intervals->anywhere[hash_of(key) % BUCKETS]);
	for (int i = 0; at && i < MAX_SEARCH; i++, at = LIST_NEXT(at, anywhere))
		if (pairs_with(&at->interval, key))
			return at;
	return NULL;
}

static void set_end(struct opening *opening, const struct kt_interval *key)
{
	opening->interval.end_ns = MAX(key->start_ns, opening->interval.start_ns);
	opening->interval.thread = key->thread;
	opening->interval.cpu = key->cpu;
}

/* Reports it if it has an end. */
static int retire(struct kt_intervals *intervals, struct opening *opening)
{
	struct kt_interval interval = opening->interval;

	LIST_REMOVE(opening, on_thread);
	LIST_REMOVE(opening, anywhere);
	TAILQ_REMOVE(&intervals->by_age, opening, by_age);
	intervals->open_count--;
	free(opening);
	return interval.end_ns == KT_NEVER ? 0
					   : intervals->on_interval(&interval, intervals->context);
}

static int begin(struct kt_intervals *intervals, const struct kt_interval *key)
{
	struct opening *opening = malloc(sizeof(*opening));

	if (!opening)
		return KT_OUT_OF_MEMORY;
	opening->interval = *key;
	LIST_INSERT_HEAD(thread_bucket(intervals, key), opening, on_thread);
	LIST_INSERT_HEAD(&intervals->anywhere[hash_of(key) % BUCKETS], opening, anywhere);
	TAILQ_INSERT_TAIL(&intervals->by_age, opening, by_age);
	return ++intervals->open_count > MAX_OPEN
		       ? retire(intervals, TAILQ_FIRST(&intervals->by_age))
		       : 0;
}

static int end(struct kt_intervals *intervals, const struct kt_interval *key)
{
	struct opening *opening = find(intervals, key);

	if (!opening)
		return 0;
	set_end(opening, key);
	return retire(intervals, opening);
}

static int turn_to_rpc(struct kt_intervals *intervals, const struct kt_interval *key, bool begins)
{
	size_t index = key->thread->index;
	struct kt_interval left = *key;
	struct opening *opening;

	if (!kt_reserve(intervals->current_rpcs, intervals->current_capacity, index + 1))
		return KT_OUT_OF_MEMORY;
	left.id = intervals->current_rpcs[index];
	intervals->current_rpcs[index] = key->id;
	opening = left.id ? find(intervals, &left) : NULL;
	if (opening)
		set_end(opening, &left);
	if (!begins)
		return 0;
	opening = find(intervals, key);
	if (opening && (opening->interval.end_ns == KT_NEVER ||
			key->start_ns - opening->interval.end_ns < RPC_REUSE_NS))
		return 0;
	return (opening ? retire(intervals, opening) : 0) ?: begin(intervals, key);
}

int kt_intervals_take(struct kt_intervals *intervals, const struct kutap_event *event)
{
	bool is_rpc = event->type == KUTAP_EVENT_RPC;
	bool slash = !is_rpc && *event->name == '/';
	struct kt_interval key = {
		.id = event->detail,
		.start_ns = event->time_ns,
		.end_ns = KT_NEVER,
		.thread = event->thread,
		.cpu = event->cpu,
		.is_rpc = is_rpc,
	};

	if (event->flags & KUTAP_FLAG_NUMBER)
		return 0;
	key.label = intern(intervals, event->name + slash);
	if (!key.label)
		return KT_OUT_OF_MEMORY;
	if (is_rpc ? event->code == KUTAP_RPC_END : slash)
		return end(intervals, &key);
	if (is_rpc && intervals->rpcs_never_end)
		return turn_to_rpc(intervals, &key, event->code == KUTAP_RPC_BEGIN);
	return !is_rpc || event->code == KUTAP_RPC_BEGIN ? begin(intervals, &key) : 0;
}

int kt_intervals_finish(struct kt_intervals *intervals)
{
	int result = 0;

	for (struct opening *at = TAILQ_FIRST(&intervals->by_age), *next; at && !result;
	     at = next) {
		next = TAILQ_NEXT(at, by_age);
		result = retire(intervals, at);
	}
	return result;
}
