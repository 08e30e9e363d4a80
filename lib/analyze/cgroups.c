// SPDX-License-Identifier: MIT
#include "analyze/cgroups.h"

#include <stdlib.h>

#include "model/selection.h"

#define HISTORY_BYTES (8 << 20)
#define MAX_QUEUES 65536
#define DEFAULT_PERIOD_NS (100 * NS_PER_MS)
#define MAX_QUOTA_US (INT64_C(1) << 44)

struct queue {
	uint64_t id;
	uint32_t cpu;
	struct kt_cgroup *cgroup;
	struct kt_history throttlings;
	bool also_by_ancestor; /* an ancestor throttles it too, so skip the next unthrottle */
};

struct kt_cgroup *kt_cgroup_find(const struct kt_cgroups *cgroups, uint64_t id)
{
	return kt_table_find(&cgroups->by_id, kt_mix(0, id), NULL, NULL);
}

struct kt_cgroup *kt_cgroup_quota_owner(struct kt_cgroup *cgroup)
{
	while (cgroup && !cgroup->quota_ns)
		cgroup = cgroup->parent;
	return cgroup;
}

const char *kt_cgroup_quota_file(const struct kt_cgroup *cgroup)
{
	return KUTAP_CGROUP_HIERARCHY(cgroup->id) ? "cpu.cfs_quota_us" : "cpu.max";
}

bool kt_cgroup_contains(const struct kt_cgroups *cgroups, const struct kt_cgroup *cgroup,
			const struct kutap_thread *thread)
{
	const struct kt_cgroup *at = kt_cgroup_find(cgroups, thread->cgroup_id);

	while (at && at != cgroup)
		at = at->parent;
	return at;
}

static int64_t throttled_us(const struct kutap_trace *trace, uint64_t id, uint32_t scope)
{
	static const char key[] = "throttled_usec ";
	const char *stat = kt_names_get(&trace->names, KT_NAME_CGROUP_STAT, scope, id);
	const char *at = stat ? strstr(stat, key) : NULL;

	return at ? strtoll(at + strlen(key), NULL, 10) : -1;
}

static void read_limits(struct kt_cgroup *cgroup, const struct kutap_trace *trace)
{
	const char *max = kt_names_get(&trace->names, KT_NAME_CGROUP_QUOTA, 0, cgroup->id) ?: "";
	int64_t before = throttled_us(trace, cgroup->id, 0);
	int64_t after = throttled_us(trace, cgroup->id, 1);
	int64_t quota_us, period_us;
	char *rest;

	/* Equal nonzero counts prove nothing: a cgroup found late has both read at the end. */
	if (before >= 0 && (after > before || !after) && after - before < MAX_QUOTA_US)
		cgroup->cpu_stat_ns = MAX(after - before, 0) * NS_PER_US;
	else
		cgroup->cpu_stat_ns = -1;
	quota_us = strtoll(max, &rest, 10);
	period_us = strtoll(rest, NULL, 10);
	cgroup->period_ns = DEFAULT_PERIOD_NS;
	if (quota_us > 0 && quota_us < MAX_QUOTA_US && period_us > 0 && period_us < MAX_QUOTA_US) {
		cgroup->quota_ns = quota_us * NS_PER_US;
		cgroup->period_ns = period_us * NS_PER_US;
	}
}

struct prefix {
	const char *text;
	size_t length;
	bool with_quota;
};

static bool has_path(const void *item, const void *key)
{
	const struct kt_cgroup *cgroup = item;
	const struct prefix *prefix = key;

	return (cgroup->quota_ns || !prefix->with_quota) &&
	       !strncmp(cgroup->path, prefix->text, prefix->length) &&
	       !cgroup->path[prefix->length];
}

/* With cgroup v1 several hierarchies have the same paths, but only one has the quotas. */
static struct kt_cgroup *find_by_path(const struct kt_table *by_path, struct prefix prefix)
{
	uint64_t hash = kt_hash(prefix.text, prefix.length, 0);
	struct prefix limited = { prefix.text, prefix.length, .with_quota = true };

	return kt_table_find(by_path, hash, has_path, &limited)
		       ?: kt_table_find(by_path, hash, has_path, &prefix);
}

static void find_parent(struct kt_cgroup *cgroup, const struct kt_table *by_path)
{
	struct prefix prefix = { cgroup->path, strlen(cgroup->path) };
	const char *slash;

	while (!cgroup->parent && (slash = memrchr(prefix.text, '/', prefix.length))) {
		prefix.length = slash - prefix.text;
		cgroup->parent = find_by_path(by_path, prefix);
	}
}

static bool add_cgroup(struct kt_cgroups *cgroups, struct kt_table *by_path,
		       const struct kutap_trace *trace, const struct kt_name *name)
{
	struct kt_cgroup *cgroup =
		kt_cgroup_find(cgroups, name->id)
			?: kt_table_add_new(&cgroups->by_id, kt_mix(0, name->id), sizeof(*cgroup));

	if (!cgroup)
		return false;
	cgroup->id = name->id;
	cgroup->index = cgroup->index ?: cgroups->by_id.count;
	cgroup->path = name->text;
	read_limits(cgroup, trace);
	return kt_table_add(by_path, kt_hash(name->text, strlen(name->text), 0), cgroup);
}

int kt_cgroups_update(struct kt_cgroups *cgroups)
{
	const struct kutap_trace *trace = cgroups->trace;
	const struct kt_table *names = &trace->names.table;
	struct kt_table by_path = { 0 };
	bool done = true;

	for (size_t i = 0; i < names->capacity && done; i++) {
		const struct kt_name *name = names->slots[i].item;

		if (name && name->kind == KT_NAME_CGROUP && !name->scope)
			done = add_cgroup(cgroups, &by_path, trace, name);
	}
	for (size_t i = 0; i < by_path.capacity; i++)
		if (by_path.slots[i].item)
			find_parent(by_path.slots[i].item, &by_path);
	kt_table_free(&by_path, NULL);
	return done ? 0 : -ENOMEM;
}

int kt_cgroups_init(struct kt_cgroups *cgroups, const struct kutap_trace *trace,
		    struct kt_selection *selection)
{
	*cgroups = (struct kt_cgroups){
		.trace = trace,
		.free_bytes = HISTORY_BYTES,
		.has_hook = strstr(trace->info.hooks, "throttle"),
		.selection = selection,
	};
	return kt_cgroups_update(cgroups);
}

static bool is_queue(const void *item, const void *key)
{
	const struct queue *queue = item, *wanted = key;

	return queue->id == wanted->id && queue->cpu == wanted->cpu &&
	       (!wanted->cgroup || queue->cgroup == wanted->cgroup);
}

static uint64_t cgroup_cpu_hash(const struct kt_cgroup *cgroup, uint32_t cpu)
{
	return kt_mix(0, (uint64_t)cpu << 32 | cgroup->index);
}

static struct queue *find_by_cgroup(const struct kt_cgroups *cgroups,
				    const struct kt_cgroup *cgroup, uint32_t cpu)
{
	return kt_table_find(&cgroups->queues_by_cgroup, cgroup_cpu_hash(cgroup, cpu), NULL, NULL);
}

const struct kt_history *kt_cgroup_throttlings(const struct kt_cgroups *cgroups,
					       const struct kt_cgroup *cgroup, uint32_t cpu)
{
	struct queue *queue = cgroup->seen_throttled ? find_by_cgroup(cgroups, cgroup, cpu) : NULL;

	return queue ? &queue->throttlings : NULL;
}

/* If the event names no cgroup, it is usually the running thread that exhausted the quota. */
static struct kt_cgroup *guess_cgroup(const struct kt_cgroups *cgroups,
				      const struct kutap_event *event)
{
	if (event->type != KUTAP_EVENT_THROTTLE || event->detail || event->cpu != event->code)
		return NULL;
	return kt_cgroup_quota_owner(kt_cgroup_find(cgroups, event->thread->cgroup_id));
}

/* Its throttlings still explain the waits of its own threads. NULL for want of memory. */
static struct kt_cgroup *add_unnamed(struct kt_cgroups *cgroups, uint64_t id)
{
	struct kt_cgroup *cgroup =
		kt_table_add_new(&cgroups->by_id, kt_mix(0, id), sizeof(*cgroup));

	if (cgroup)
		*cgroup = (struct kt_cgroup){
			.id = id,
			.index = cgroups->by_id.count,
			.path = "",
			.period_ns = DEFAULT_PERIOD_NS,
			.cpu_stat_ns = -1,
		};
	/* Those of its descendants' threads have to be inferred. */
	cgroups->has_hook = false;
	return cgroup;
}

static int find_queue(struct kt_cgroups *cgroups, const struct kutap_event *event,
		      struct queue **found)
{
	struct queue key = { event->value, event->code, kt_cgroup_find(cgroups, event->detail) };
	uint64_t hash = kt_mix(kt_mix(0, key.id), key.cpu);
	struct queue *queue;

	if (!key.cgroup && event->detail && cgroups->queues.count < MAX_QUEUES &&
	    !(key.cgroup = add_unnamed(cgroups, event->detail)))
		return -ENOMEM;
	*found = kt_table_find(&cgroups->queues, hash, is_queue, &key);
	if (*found)
		return 0;
	key.cgroup = key.cgroup ?: guess_cgroup(cgroups, event);
	if (!key.cgroup || cgroups->queues.count >= MAX_QUEUES) {
		cgroups->has_hook = false;
		return 0;
	}
	*found = find_by_cgroup(cgroups, key.cgroup, key.cpu);
	if (*found)
		return 0;
	queue = kt_table_add_new(&cgroups->queues, hash, sizeof(*queue));
	if (!queue)
		return -ENOMEM;
	*queue = key;
	*found = queue;
	key.cgroup->seen_throttled = true;
	hash = cgroup_cpu_hash(key.cgroup, key.cpu);
	return kt_table_add(&cgroups->queues_by_cgroup, hash, queue) ? 0 : -ENOMEM;
}

static void count_throttling(const struct kt_cgroups *cgroups, const struct queue *queue,
			     int64_t start_ns, int64_t end_ns)
{
	const struct kt_selection *selection = cgroups->selection;
	int64_t dur_ns = MIN(end_ns, selection->to_ns) - MAX(start_ns, selection->from_ns);

	if (dur_ns > 0 && kt_selection_has_cpu(selection, queue->cpu))
		kt_add(&queue->cgroup->throttled_ns, dur_ns);
}

static bool is_open(const struct kt_history *throttlings)
{
	return throttlings && kt_history_last(throttlings) &&
	       kt_history_last(throttlings)->end_ns == INT64_MAX;
}

/* The kernel repeats a cgroup's events for its descendants. Only the quota's owner counts. */
static bool is_inherited(const struct kt_cgroups *cgroups, struct queue *queue, bool begins)
{
	const struct kt_cgroup *cgroup = queue->cgroup;
	bool was_inherited = queue->also_by_ancestor;

	queue->also_by_ancestor = false;
	if (!cgroup->quota_ns && kt_cgroup_quota_owner(cgroup->parent))
		return true;
	if (!begins)
		return was_inherited;
	for (cgroup = cgroup->parent; cgroup; cgroup = cgroup->parent) {
		if (is_open(kt_cgroup_throttlings(cgroups, cgroup, queue->cpu))) {
			queue->also_by_ancestor = true;
			return true;
		}
	}
	return false;
}

int kt_cgroups_add_event(struct kt_cgroups *cgroups, const struct kutap_event *event)
{
	bool begins = event->type == KUTAP_EVENT_THROTTLE;
	struct kt_segment *last;
	struct queue *queue = NULL;
	const struct kt_cgroup *known = kt_cgroup_find(cgroups, event->detail);
	bool is_new = (!known || !*known->path) &&
		      *(kutap_trace_cgroup_path(cgroups->trace, event->detail) ?: "");
	int result =
		(is_new ? kt_cgroups_update(cgroups) : 0) ?: find_queue(cgroups, event, &queue);

	if (result || !queue || is_inherited(cgroups, queue, begins))
		return result;
	last = kt_history_last(&queue->throttlings);
	if (!last || (begins && last->end_ns != INT64_MAX)) {
		if (kt_history_is_full(&queue->throttlings) &&
		    !kt_history_grow(&queue->throttlings, &cgroups->free_bytes))
			return -ENOMEM;
		/* An unthrottle with no throttle: that came before the part that was read. */
		last = kt_history_push(&queue->throttlings);
		*last = (struct kt_segment){
			.start_ns = event->time_ns - queue->cgroup->period_ns,
			.end_ns = INT64_MAX,
			.flags = KT_SEGMENT_INFERRED,
		};
	}
	/* After two throttles in a row the first has no known end, and is dropped. */
	if (begins) {
		last->start_ns = event->time_ns;
		last->flags = event->detail == queue->cgroup->id ? 0 : KT_SEGMENT_INFERRED;
	} else if (last->end_ns == INT64_MAX) {
		last->end_ns = MAX(event->time_ns, last->start_ns);
		count_throttling(cgroups, queue, last->start_ns, last->end_ns);
	}
	return 0;
}

static void free_queue(void *item)
{
	free(((struct queue *)item)->throttlings.items);
	free(item);
}

static void free_queues(struct kt_cgroups *cgroups)
{
	kt_table_free(&cgroups->queues_by_cgroup, NULL);
	kt_table_free(&cgroups->queues, free_queue);
	cgroups->free_bytes = HISTORY_BYTES;
}

void kt_cgroups_finish(struct kt_cgroups *cgroups, int64_t end_ns)
{
	for (size_t i = 0; i < cgroups->queues.capacity; i++) {
		const struct queue *queue = cgroups->queues.slots[i].item;
		const struct kt_segment *last = queue ? kt_history_last(&queue->throttlings) : NULL;

		if (last && last->end_ns == INT64_MAX)
			count_throttling(cgroups, queue, last->start_ns,
					 MIN(end_ns, last->start_ns + queue->cgroup->period_ns));
	}
	free_queues(cgroups);
}

void kt_cgroups_free(struct kt_cgroups *cgroups)
{
	free_queues(cgroups);
	kt_table_free(&cgroups->by_id, free);
}
