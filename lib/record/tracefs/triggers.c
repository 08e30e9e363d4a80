// SPDX-License-Identifier: MIT
#include "record/tracefs/triggers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/table.h"
#include "format/events.h"
#include "record/procfs.h"

/* A stall gets this long past its threshold to end, so that most snapshots hold all of it. */
#define GRACE_NS (250 * NS_PER_MS)
#define MAX_OPEN_INTERVALS 4096
#define BUCKETS 4096

struct victim {
	uint32_t tid;
	uint32_t pid;
	uint32_t uid;
	char name[KUTAP_COMM_BYTES];
};

struct kt_open_interval {
	uint64_t id;
	uint64_t since_ticks;
	struct victim victim;
	bool has_fired;
	LIST_ENTRY(kt_open_interval) by_thread; /* also links the unused ones */
	LIST_ENTRY(kt_open_interval) by_id;
	TAILQ_ENTRY(kt_open_interval) by_age;
};

LIST_HEAD(interval_list, kt_open_interval);

/* Any user can make marks, so none may cost a search of them all. Buckets have the latest first. */
struct kt_open_intervals {
	struct kt_open_interval pool[MAX_OPEN_INTERVALS];
	size_t used; /* of the pool, at some time */
	struct interval_list unused;
	struct interval_list by_thread[BUCKETS];
	struct interval_list by_id[BUCKETS];
	struct interval_list without_id;
	TAILQ_HEAD(, kt_open_interval) by_age;
};

int kt_triggers_init(struct kt_triggers *triggers, const struct kt_tasks *tasks,
		     const struct kt_source *source)
{
	const struct kt_options *options = tasks->options;

	triggers->tasks = tasks;
	triggers->grace_ticks = kt_source_ticks(source, GRACE_NS);
	memset(triggers->shortest_ticks, 0xff, sizeof(triggers->shortest_ticks));
	for (size_t i = 0; i < options->rule_count; i++) {
		struct kt_trigger *trigger = &triggers->all[triggers->count++];
		struct kutap_ioc_trigger *rule = &trigger->rule;

		*rule = options->rules[i].trigger;
		trigger->has_cgroup = options->rules[i].cgroup_path;
		rule->threshold_ticks = kt_source_ticks(source, options->rules[i].threshold_ns);
		rule->cooldown_ticks = kt_source_ticks(source, options->cooldown_ns);
		triggers->shortest_ticks[rule->watch] =
			MIN(triggers->shortest_ticks[rule->watch], rule->threshold_ticks);
		if (rule->watch != KUTAP_WATCH_INTERVAL)
			continue;
		trigger->intervals = calloc(1, sizeof(*trigger->intervals));
		if (!trigger->intervals)
			return -ENOMEM;
		TAILQ_INIT(&trigger->intervals->by_age);
	}
	return 0;
}

void kt_triggers_free(struct kt_triggers *triggers)
{
	for (size_t i = 0; i < triggers->count; i++)
		free(triggers->all[i].intervals);
}

static bool concerns(const struct kt_triggers *triggers, size_t index, const struct kt_task *task)
{
	const struct kutap_ioc_trigger *rule = &triggers->all[index].rule;

	if (*rule->comm && !kt_comm_matches(rule->comm, task->name) &&
	    !kt_comm_matches(rule->comm, task->process_name))
		return false;
	return !triggers->all[index].has_cgroup || task->membership.triggers & 1 << index;
}

static struct victim victim_of(const struct kt_task *task)
{
	struct victim victim = { task->public.tid, task->public.pid, task->uid };

	memcpy(victim.name, task->name, sizeof(victim.name));
	return victim;
}

static void fire(struct kt_triggers *triggers, size_t index, struct victim victim,
		 uint64_t since_ticks, uint64_t ticks, uint32_t flags)
{
	struct kt_trigger *trigger = &triggers->all[index];
	struct kt_proc_status status;

	if (ticks < trigger->rests_until_ticks || trigger->has_firing) {
		trigger->suppressed++;
		return;
	}
	/* What system calls have said of the user is in terms of the thread's own namespace. */
	if (triggers->tasks->can_ask_proc && kt_proc_status(victim.tid, &status) &&
	    status.pid == victim.pid)
		victim.uid = status.uid;
	trigger->firing = (struct kutap_ioc_firing){
		.trigger = index,
		.flags = flags,
		.tid = victim.tid,
		.pid = victim.pid,
		.uid = victim.uid,
		.start_ticks = since_ticks,
		.end_ticks = ticks,
		.suppressed = trigger->suppressed,
	};
	memcpy(trigger->firing.comm, victim.name, sizeof(victim.name));
	trigger->rests_until_ticks = ticks + trigger->rule.cooldown_ticks;
	trigger->suppressed = 0;
	trigger->has_firing = true;
}

static bool is_too_long(const struct kt_triggers *triggers, size_t index, uint64_t since_ticks,
			uint64_t ticks, uint32_t flags)
{
	uint64_t grace_ticks = flags & KUTAP_FIRING_UNFINISHED ? triggers->grace_ticks : 0;

	return since_ticks > triggers->blind_until_ticks &&
	       ticks > since_ticks + triggers->all[index].rule.threshold_ticks + grace_ticks;
}

/* A stall fires once: at the first scan that finds it overdue or, failing that, at its end. */
void kt_triggers_judge(struct kt_triggers *triggers, uint32_t watch, struct kt_task *task,
		       uint64_t ticks, uint32_t flags)
{
	struct kt_stall *stall = watch == KUTAP_WATCH_SYSCALL ? &task->call : &task->wait;
	uint32_t slot = kt_syscall_slot(task->number, task->call_flags);

	for (size_t i = 0; i < triggers->count; i++) {
		const struct kutap_ioc_trigger *rule = &triggers->all[i].rule;

		if (rule->watch != watch || stall->fired & 1 << i ||
		    (watch == KUTAP_WATCH_SYSCALL && slot != rule->slots[0] &&
		     slot != rule->slots[1]) ||
		    !is_too_long(triggers, i, stall->since_ticks, ticks, flags) ||
		    !concerns(triggers, i, task))
			continue;
		stall->fired |= 1 << i;
		fire(triggers, i, victim_of(task), stall->since_ticks, ticks, flags);
	}
}

static void judge_interval(struct kt_triggers *triggers, size_t index,
			   struct kt_open_interval *interval, uint64_t ticks, uint32_t flags)
{
	if (interval->has_fired ||
	    !is_too_long(triggers, index, interval->since_ticks, ticks, flags))
		return;
	interval->has_fired = true;
	fire(triggers, index, interval->victim, interval->since_ticks, ticks, flags);
}

static struct interval_list *thread_bucket(struct kt_open_intervals *intervals, uint64_t id,
					   uint32_t tid)
{
	return &intervals->by_thread[kt_hash(&id, sizeof(id), tid) % BUCKETS];
}

static struct interval_list *id_bucket(struct kt_open_intervals *intervals, uint64_t id)
{
	return id ? &intervals->by_id[kt_hash(&id, sizeof(id), 0) % BUCKETS]
		  : &intervals->without_id;
}

static void drop_interval(struct kt_open_intervals *intervals, struct kt_open_interval *interval)
{
	LIST_REMOVE(interval, by_thread);
	LIST_REMOVE(interval, by_id);
	TAILQ_REMOVE(&intervals->by_age, interval, by_age);
	LIST_INSERT_HEAD(&intervals->unused, interval, by_thread);
}

static void open_interval(struct kt_open_intervals *intervals, const struct kt_task *task,
			  uint64_t id, uint64_t ticks)
{
	struct kt_open_interval *interval;

	if (LIST_EMPTY(&intervals->unused) && intervals->used == MAX_OPEN_INTERVALS)
		drop_interval(intervals, TAILQ_FIRST(&intervals->by_age));
	interval = LIST_FIRST(&intervals->unused);
	if (interval)
		LIST_REMOVE(interval, by_thread);
	else
		interval = &intervals->pool[intervals->used++];
	*interval = (struct kt_open_interval){ id, ticks, victim_of(task) };
	LIST_INSERT_HEAD(thread_bucket(intervals, id, task->public.tid), interval, by_thread);
	LIST_INSERT_HEAD(id_bucket(intervals, id), interval, by_id);
	TAILQ_INSERT_TAIL(&intervals->by_age, interval, by_age);
}

/* A thread that the rule does not watch ends only its own, and its process's that have an id. */
static struct kt_open_interval *find_interval(struct kt_triggers *triggers, size_t index,
					      const struct kt_task *task, uint64_t id)
{
	struct kt_open_intervals *intervals = triggers->all[index].intervals;
	struct kt_open_interval *at = LIST_FIRST(thread_bucket(intervals, id, task->public.tid));
	bool is_watched;

	for (; at; at = LIST_NEXT(at, by_thread))
		if (at->id == id && at->victim.tid == task->public.tid)
			return at;
	is_watched = concerns(triggers, index, task);
	if (!is_watched && !id)
		return NULL;
	for (at = LIST_FIRST(id_bucket(intervals, id)); at; at = LIST_NEXT(at, by_id))
		if (at->id == id && (is_watched || at->victim.pid == task->public.pid))
			return at;
	return NULL;
}

static void close_interval(struct kt_triggers *triggers, size_t index, const struct kt_task *task,
			   uint64_t id, uint64_t ticks)
{
	struct kt_open_interval *found = find_interval(triggers, index, task, id);

	if (!found)
		return;
	judge_interval(triggers, index, found, ticks, 0);
	drop_interval(triggers->all[index].intervals, found);
}

void kt_triggers_see_mark(struct kt_triggers *triggers, const struct kt_task *task, uint8_t kind,
			  uint64_t id, const char label[KUTAP_MARK_LABEL_BYTES], uint64_t ticks)
{
	for (size_t i = 0; i < triggers->count; i++) {
		struct kt_trigger *trigger = &triggers->all[i];

		if (trigger->rule.watch < KUTAP_WATCH_INTERVAL ||
		    strncmp(trigger->rule.label, label, KUTAP_MARK_LABEL_BYTES) != 0)
			continue;
		if (kind == KUTAP_MARK_KIND_END && trigger->intervals)
			close_interval(triggers, i, task, id, ticks);
		else if (kind == KUTAP_MARK_KIND_END || !concerns(triggers, i, task))
			continue;
		else if (trigger->rule.watch == KUTAP_WATCH_MARK)
			fire(triggers, i, victim_of(task), ticks, ticks, 0);
		else if (kind == KUTAP_MARK_KIND_BEGIN)
			open_interval(trigger->intervals, task, id, ticks);
	}
}

void kt_triggers_scan(struct kt_triggers *triggers, uint64_t ticks)
{
	bool watches_tasks = triggers->shortest_ticks[KUTAP_WATCH_SYSCALL] != UINT64_MAX ||
			     triggers->shortest_ticks[KUTAP_WATCH_RUNQUEUE] != UINT64_MAX;
	struct kt_task *task = watches_tasks ? LIST_FIRST(&triggers->tasks->all) : NULL;

	for (; task; task = LIST_NEXT(task, link)) {
		if (task->call.since_ticks)
			kt_triggers_judge(triggers, KUTAP_WATCH_SYSCALL, task, ticks,
					  KUTAP_FIRING_UNFINISHED);
		if (task->wait.since_ticks)
			kt_triggers_judge(triggers, KUTAP_WATCH_RUNQUEUE, task, ticks,
					  KUTAP_FIRING_UNFINISHED);
	}
	for (size_t i = 0; i < triggers->count; i++) {
		struct kt_open_intervals *intervals = triggers->all[i].intervals;
		struct kt_open_interval *at = intervals ? TAILQ_FIRST(&intervals->by_age) : NULL;

		for (; at; at = TAILQ_NEXT(at, by_age))
			judge_interval(triggers, i, at, ticks, KUTAP_FIRING_UNFINISHED);
	}
}

bool kt_triggers_have_fired(const struct kt_triggers *triggers)
{
	for (size_t i = 0; i < triggers->count; i++)
		if (triggers->all[i].has_firing)
			return true;
	return false;
}

bool kt_triggers_take(struct kt_triggers *triggers, struct kutap_ioc_firing *firing)
{
	for (size_t i = 0; i < triggers->count; i++) {
		if (triggers->all[i].has_firing) {
			triggers->all[i].has_firing = false;
			*firing = triggers->all[i].firing;
			return true;
		}
	}
	return false;
}
