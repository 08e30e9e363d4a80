// SPDX-License-Identifier: MIT
#include "record/tracefs/triggers.h"

#include <errno.h>
#include <string.h>

#include "format/events.h"
#include "model/intervals.h"
#include "record/procfs.h"

/* A stall gets this long past its threshold to end, so that most snapshots hold all of it. */
#define GRACE_NS (250 * NS_PER_MS)
/* For each rule. Any user can make marks, and must not be able to swell the recorder. */
#define MAX_OPEN_INTERVALS 4096

struct victim {
	uint32_t tid;
	uint32_t pid;
	uint32_t uid;
	char name[KUTAP_COMM_BYTES];
};

static kt_interval_fn check_interval;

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
		trigger->owner = triggers;
		trigger->cgroup_bit = options->rules[i].cgroup_path ? 1 << i : 0;
		rule->threshold_ticks = kt_source_ticks(source, options->rules[i].threshold_ns);
		rule->cooldown_ticks = kt_source_ticks(source, options->cooldown_ns);
		triggers->shortest_ticks[rule->watch] =
			MIN(triggers->shortest_ticks[rule->watch], rule->threshold_ticks);
		if (rule->watch != KUTAP_WATCH_INTERVAL)
			continue;
		trigger->intervals =
			kt_intervals_new_bounded(MAX_OPEN_INTERVALS, check_interval, trigger);
		if (!trigger->intervals)
			return -ENOMEM;
	}
	return 0;
}

void kt_triggers_free(struct kt_triggers *triggers)
{
	for (size_t i = 0; i < triggers->count; i++)
		kt_intervals_free(triggers->all[i].intervals);
}

static bool rule_matches(const struct kt_trigger *trigger, const struct kt_task *task)
{
	const struct kutap_ioc_trigger *rule = &trigger->rule;

	if (*rule->comm && !kt_comm_matches(rule->comm, task->name) &&
	    !kt_comm_matches(rule->comm, task->process_name))
		return false;
	return !trigger->cgroup_bit || task->membership.triggers & trigger->cgroup_bit;
}

static struct victim victim_of(const struct kt_task *task)
{
	struct victim victim = { task->public.tid, task->public.pid, task->uid };

	memcpy(victim.name, task->name, sizeof(victim.name));
	return victim;
}

static void fire(struct kt_trigger *trigger, struct victim victim, uint64_t since_ticks,
		 uint64_t ticks, uint32_t flags)
{
	struct kt_proc_status status;

	if (ticks < trigger->cooldown_until_ticks || trigger->has_firing) {
		trigger->suppressed++;
		return;
	}
	/* A uid seen in system calls is in the thread's own user namespace, so prefer /proc's. */
	if (trigger->owner->tasks->can_read_proc && kt_proc_status(victim.tid, &status) &&
	    status.pid == victim.pid)
		victim.uid = status.uid;
	trigger->firing = (struct kutap_ioc_firing){
		.trigger = trigger - trigger->owner->all,
		.flags = flags,
		.tid = victim.tid,
		.pid = victim.pid,
		.uid = victim.uid,
		.start_ticks = since_ticks,
		.end_ticks = ticks,
		.suppressed = trigger->suppressed,
	};
	memcpy(trigger->firing.comm, victim.name, sizeof(victim.name));
	trigger->cooldown_until_ticks = ticks + trigger->rule.cooldown_ticks;
	trigger->suppressed = 0;
	trigger->has_firing = true;
}

static bool is_too_long(const struct kt_trigger *trigger, uint64_t since_ticks, uint64_t ticks,
			uint32_t flags)
{
	uint64_t grace_ticks = flags & KUTAP_FIRING_UNFINISHED ? trigger->owner->grace_ticks : 0;

	return since_ticks > trigger->owner->gap_until_ticks &&
	       ticks > since_ticks + trigger->rule.threshold_ticks + grace_ticks;
}

/* A stall fires once: at the first scan that finds it overdue or, failing that, at its end. */
void kt_triggers_check(struct kt_triggers *triggers, uint32_t watch, struct kt_task *task,
		       uint64_t ticks, uint32_t flags)
{
	struct kt_stall *stall = watch == KUTAP_WATCH_SYSCALL ? &task->call : &task->wait;
	uint32_t slot = kt_syscall_slot(task->number, task->call_flags);

	for (size_t i = 0; i < triggers->count; i++) {
		struct kt_trigger *trigger = &triggers->all[i];
		const struct kutap_ioc_trigger *rule = &trigger->rule;

		if (rule->watch != watch || stall->fired & 1 << i ||
		    (watch == KUTAP_WATCH_SYSCALL && slot != rule->slots[0] &&
		     slot != rule->slots[1]) ||
		    !is_too_long(trigger, stall->since_ticks, ticks, flags) ||
		    !rule_matches(trigger, task))
			continue;
		stall->fired |= 1 << i;
		fire(trigger, victim_of(task), stall->since_ticks, ticks, flags);
	}
}

static void fire_if_slow(struct kt_trigger *trigger, const struct kt_interval *interval,
			 uint64_t ticks, uint32_t flags)
{
	if (is_too_long(trigger, interval->start_ns, ticks, flags))
		fire(trigger, *(const struct victim *)interval->data, interval->start_ns, ticks,
		     flags);
}

/* The pairer is given ticks where it expects nanoseconds. */
static int check_interval(const struct kt_interval *interval, void *trigger)
{
	if (!interval->overdue)
		fire_if_slow(trigger, interval, interval->end_ns, 0);
	return 0;
}

static void check_open_intervals(struct kt_trigger *trigger, uint64_t ticks)
{
	uint64_t limit_ticks = trigger->rule.threshold_ticks + trigger->owner->grace_ticks;
	const struct kt_interval *interval;

	while (ticks > limit_ticks &&
	       (interval = kt_intervals_next_overdue(trigger->intervals, ticks - limit_ticks)))
		fire_if_slow(trigger, interval, ticks, KUTAP_FIRING_UNFINISHED);
}

/* A thread that the rule does not watch ends only its own, and its process's that have an id. */
static void pair_mark(struct kt_trigger *trigger, const struct kt_task *task, bool is_watched,
		      uint8_t kind, uint64_t id, uint64_t ticks)
{
	struct kt_interval_key key = { 0, id, task->public.tid, task->public.pid };
	struct victim victim = victim_of(task);

	if (kind == KUTAP_MARK_KIND_END)
		kt_intervals_end(trigger->intervals, &key, ticks,
				 is_watched ? KT_PAIR_ANYWHERE
				 : id	    ? KT_PAIR_IN_PROCESS
					    : KT_PAIR_IN_THREAD);
	else if (kind == KUTAP_MARK_KIND_BEGIN && is_watched)
		/* Without memory the interval goes unwatched, as one beyond the limit does. */
		(void)kt_intervals_begin(trigger->intervals, &key, ticks, &victim, sizeof(victim));
}

void kt_triggers_see_mark(struct kt_triggers *triggers, const struct kt_task *task, uint8_t kind,
			  uint64_t id, const char label[KUTAP_MARK_LABEL_BYTES], uint64_t ticks)
{
	for (size_t i = 0; i < triggers->count; i++) {
		struct kt_trigger *trigger = &triggers->all[i];

		if (trigger->rule.watch < KUTAP_WATCH_INTERVAL ||
		    strncmp(trigger->rule.label, label, KUTAP_MARK_LABEL_BYTES) != 0)
			continue;
		if (trigger->intervals)
			pair_mark(trigger, task, rule_matches(trigger, task), kind, id, ticks);
		else if (kind != KUTAP_MARK_KIND_END && rule_matches(trigger, task))
			fire(trigger, victim_of(task), ticks, ticks, 0);
	}
}

void kt_triggers_scan(struct kt_triggers *triggers, uint64_t ticks)
{
	bool watches_tasks = triggers->shortest_ticks[KUTAP_WATCH_SYSCALL] != UINT64_MAX ||
			     triggers->shortest_ticks[KUTAP_WATCH_RUNQUEUE] != UINT64_MAX;
	struct kt_task *task = watches_tasks ? LIST_FIRST(&triggers->tasks->all) : NULL;

	for (; task; task = LIST_NEXT(task, link)) {
		if (task->call.since_ticks)
			kt_triggers_check(triggers, KUTAP_WATCH_SYSCALL, task, ticks,
					  KUTAP_FIRING_UNFINISHED);
		if (task->wait.since_ticks)
			kt_triggers_check(triggers, KUTAP_WATCH_RUNQUEUE, task, ticks,
					  KUTAP_FIRING_UNFINISHED);
	}
	for (size_t i = 0; i < triggers->count; i++)
		if (triggers->all[i].intervals)
			check_open_intervals(&triggers->all[i], ticks);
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
