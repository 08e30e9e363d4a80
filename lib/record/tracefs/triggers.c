// SPDX-License-Identifier: MIT
#include "record/tracefs/triggers.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/helper_name.h"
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
	/* In another pid namespace, the ids in records are not ours. */
	if (options->given.flags & KUTAP_RECORDER_IGNORE_SELF && tasks->can_read_proc)
		triggers->ignored_pid = getpid();
	triggers->grace_ticks = kt_source_ticks(source, GRACE_NS);
	memset(triggers->shortest_ticks, 0xff, sizeof(triggers->shortest_ticks));
	for (size_t i = 0; i < options->rule_count; i++) {
		struct kt_trigger *trigger = &triggers->all[triggers->count++];
		struct kutap_ioc_trigger *rule = &trigger->rule;

		*rule = options->rules[i].trigger;
		trigger->owner = triggers;
		trigger->is_any_call = options->rules[i].is_any_call;
		triggers->any_call_bits |= trigger->is_any_call << i;
		trigger->has_names = kt_rule_has_names(&options->rules[i]);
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
	if (triggers->any_call_bits)
		kt_waiting_calls_get(&triggers->waiting_calls);
	triggers->times_switches = triggers->any_call_bits ||
				   kt_triggers_watch(triggers, KUTAP_WATCH_BLOCKED) ||
				   kt_triggers_watch(triggers, KUTAP_WATCH_ONCPU);
	if (!kt_triggers_watch(triggers, KUTAP_WATCH_REQUEST))
		return 0;
	triggers->requests = kt_request_triggers_new(triggers);
	return triggers->requests ? 0 : -ENOMEM;
}

void kt_triggers_free(struct kt_triggers *triggers)
{
	for (size_t i = 0; i < triggers->count; i++) {
		kt_intervals_free(triggers->all[i].intervals);
		kt_table_free(&triggers->all[i].listed_cgroups, free);
	}
	kt_request_triggers_free(triggers->requests);
}

static uint64_t *find_listed(const struct kt_trigger *trigger, uint64_t id)
{
	return kt_table_find(&trigger->listed_cgroups, kt_mix(0, id), NULL, NULL);
}

int kt_trigger_list_cgroup(struct kt_trigger *trigger, uint64_t id, bool is_listed)
{
	uint64_t *item = find_listed(trigger, id);

	if (is_listed && !item &&
	    !kt_table_add_new(&trigger->listed_cgroups, kt_mix(0, id), sizeof(*item)))
		return -ENOMEM;
	if (!is_listed && item) {
		kt_table_remove(&trigger->listed_cgroups, kt_mix(0, id), item);
		free(item);
	}
	return 0;
}

static bool is_recorder(const struct kt_trigger *trigger, const struct kt_task *task)
{
	uint32_t ignored_pid = trigger->owner->ignored_pid;

	return ignored_pid &&
	       (task->public.pid == ignored_pid || strcmp(task->process_name, KT_HELPER_NAME) == 0);
}

static bool rule_matches(const struct kt_trigger *trigger, const struct kt_task *task)
{
	const struct kutap_ioc_trigger *rule = &trigger->rule;

	if (!task)
		return !*rule->comm && !trigger->cgroup_bit && !trigger->has_names;
	if (is_recorder(trigger, task))
		return false;
	if (*rule->comm && !kt_comm_matches(rule->comm, task->name) &&
	    !kt_comm_matches(rule->comm, task->process_name))
		return false;
	if (trigger->has_names)
		return find_listed(trigger, task->public.cgroup_id);
	return !trigger->cgroup_bit || task->membership.triggers & trigger->cgroup_bit;
}

static struct victim victim_of(const struct kt_task *task)
{
	struct victim victim = { task->public.tid, task->public.pid, task->uid };

	memcpy(victim.name, task->name, sizeof(victim.name));
	return victim;
}

static bool has_ended(const struct kt_followed_stall *followed)
{
	return followed->firing.flags & KUTAP_FIRING_STALL_END;
}

/* Gives up on the oldest stall if this one takes the last place. */
static void follow(struct kt_trigger *trigger, uint64_t id)
{
	struct kt_followed_stall *followed = trigger->followed + trigger->followed_count;

	if (trigger->followed_count == KUTAP_FOLLOWED_STALLS)
		return;
	*followed = (struct kt_followed_stall){ id, trigger->firing };
	followed->firing.suppressed = 0;
	if (++trigger->followed_count == KUTAP_FOLLOWED_STALLS)
		trigger->followed->firing.flags |= KUTAP_FIRING_STALL_END;
}

/* Ends, as unseen, the stalls that were last seen before then. */
static void give_up(struct kt_trigger *trigger, uint64_t ticks)
{
	for (size_t i = 0; i < trigger->followed_count; i++)
		if (trigger->followed[i].firing.end_ticks < ticks)
			trigger->followed[i].firing.flags |= KUTAP_FIRING_STALL_END;
}

static void fire(struct kt_trigger *trigger, struct victim victim,
		 const struct kt_timed_stall *stall)
{
	struct kt_proc_status status;

	if (stall->end_ticks < trigger->cooldown_until_ticks || trigger->has_firing) {
		trigger->suppressed++;
		return;
	}
	/* A uid seen in system calls is in the thread's own user namespace, so prefer /proc's. */
	if (trigger->owner->tasks->can_read_proc && kt_proc_status(victim.tid, &status) &&
	    status.pid == victim.pid)
		victim.uid = status.uid;
	trigger->firing = (struct kutap_ioc_firing){
		.trigger = trigger - trigger->owner->all,
		.flags = stall->flags,
		.tid = victim.tid,
		.pid = victim.pid,
		.uid = victim.uid,
		.start_ticks = stall->start_ticks,
		.end_ticks = stall->end_ticks,
		.port = stall->port,
		.suppressed = trigger->suppressed,
	};
	memcpy(trigger->firing.comm, victim.name, sizeof(victim.name));
	trigger->cooldown_until_ticks = stall->end_ticks + trigger->rule.cooldown_ticks;
	trigger->suppressed = 0;
	trigger->has_firing = true;
	if (stall->flags & KUTAP_FIRING_UNFINISHED)
		follow(trigger, stall->id);
}

/* If the stall has fired already and is being followed, this notes that it goes on or has ended. */
static bool is_too_long(struct kt_trigger *trigger, const struct kt_timed_stall *stall)
{
	uint64_t grace_ticks = stall->flags ? trigger->owner->grace_ticks : 0;

	if (stall->start_ticks <= trigger->owner->gap_until_ticks)
		return false;
	for (size_t i = 0; i < trigger->followed_count; i++) {
		struct kt_followed_stall *followed = &trigger->followed[i];

		if (followed->id != stall->id ||
		    followed->firing.start_ticks != stall->start_ticks || has_ended(followed))
			continue;
		followed->firing.end_ticks = stall->end_ticks;
		followed->firing.flags = stall->flags ?: KUTAP_FIRING_STALL_END;
		return false;
	}
	return stall->end_ticks > stall->start_ticks + stall->excluded_ticks +
					  trigger->rule.threshold_ticks + grace_ticks;
}

static uint32_t slot_of(const struct kt_task *task)
{
	return kt_syscall_slot(task->number, task->call_flags);
}

static bool covers_call(const struct kt_trigger *trigger, const struct kt_task *task)
{
	return trigger->is_any_call || slot_of(task) == trigger->rule.slots[0] ||
	       slot_of(task) == trigger->rule.slots[1];
}

/* How long the task has been preempted for since it last slept. */
static uint64_t preempted_ticks(const struct kt_task *task, uint64_t ticks)
{
	uint64_t since_ticks = task->wait.since_ticks;

	return task->preempted_ticks +
	       (since_ticks && ticks > since_ticks ? ticks - since_ticks : 0);
}

/* A stall fires once: at the first scan that finds it overdue or, failing that, at its end. */
void kt_triggers_check(struct kt_triggers *triggers, uint32_t watch, struct kt_task *task,
		       uint64_t ticks, uint32_t flags)
{
	struct kt_stall *state = kt_task_stall(task, watch);
	struct kt_timed_stall stall = {
		.id = task->public.tid,
		.start_ticks = state->since_ticks,
		.end_ticks = ticks,
		.excluded_ticks = watch == KUTAP_WATCH_ONCPU ? preempted_ticks(task, ticks) : 0,
		.flags = flags,
	};

	for (size_t i = 0; i < triggers->count; i++) {
		struct kt_trigger *trigger = &triggers->all[i];

		if (trigger->rule.watch != watch ||
		    (watch == KUTAP_WATCH_SYSCALL && !covers_call(trigger, task)) ||
		    !is_too_long(trigger, &stall) || state->fired & 1 << i ||
		    !rule_matches(trigger, task))
			continue;
		state->fired |= 1 << i;
		fire(trigger, victim_of(task), &stall);
	}
}

void kt_triggers_check_request(struct kt_triggers *triggers, const struct kt_task *reader,
			       const struct kt_timed_stall *stall)
{
	for (size_t i = 0; i < triggers->count; i++) {
		struct kt_trigger *trigger = &triggers->all[i];
		const struct kutap_ioc_trigger *rule = &trigger->rule;
		uint64_t overdue_ticks =
			stall->start_ticks + rule->threshold_ticks + triggers->grace_ticks;

		if (rule->watch == KUTAP_WATCH_REQUEST && is_too_long(trigger, stall) &&
		    overdue_ticks >= triggers->scanned_ticks &&
		    kutap_trigger_has_port(rule, stall->port) && rule_matches(trigger, reader))
			fire(trigger, reader ? victim_of(reader) : (struct victim){ 0 }, stall);
	}
}

static void time_in(struct kt_triggers *triggers, struct kt_task *task, uint64_t ticks)
{
	if (task->awake.since_ticks > triggers->gap_until_ticks && task->wait.since_ticks) {
		task->preempted_ticks = preempted_ticks(task, ticks);
		return;
	}
	task->awake = (struct kt_stall){ ticks };
	task->preempted_ticks = 0;
}

static void time_sleep(struct kt_triggers *triggers, struct kt_task *task, uint32_t state,
		       uint64_t ticks)
{
	kt_triggers_end_stall(triggers, KUTAP_WATCH_ONCPU, task, ticks);
	if (state == KUTAP_TASK_BLOCKED || state == KUTAP_TASK_IO) {
		if (!(task->public.flags & KUTAP_THREAD_KERNEL))
			task->blocked = (struct kt_stall){ ticks };
	} else if (kt_call_set_has(&triggers->waiting_calls, slot_of(task))) {
		/* It waits for work, so those rules are done with this call. */
		task->call.fired |= triggers->any_call_bits;
	}
}

void kt_triggers_see_switch(struct kt_triggers *triggers, struct kt_task *prev, uint32_t state,
			    struct kt_task *next, uint64_t ticks)
{
	if (prev->public.tid && state != KUTAP_TASK_RUNNABLE)
		time_sleep(triggers, prev, state, ticks);
	if (next->public.tid) {
		kt_triggers_end_stall(triggers, KUTAP_WATCH_BLOCKED, next, ticks);
		time_in(triggers, next, ticks);
	}
}

/* The pairer is given ticks where it expects nanoseconds. */
static void fire_if_slow(struct kt_trigger *trigger, const struct kt_interval *interval,
			 uint64_t ticks, uint32_t flags)
{
	const struct victim *victim = (const struct victim *)interval->data;
	struct kt_timed_stall stall = { victim->tid, interval->start_ns, ticks, .flags = flags };

	if (is_too_long(trigger, &stall) && (flags || !interval->overdue))
		fire(trigger, *victim, &stall);
}

static int check_interval(const struct kt_interval *interval, void *trigger)
{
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
static int pair_mark(struct kt_trigger *trigger, const struct kt_task *task, bool is_watched,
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
		return kt_intervals_begin(trigger->intervals, &key, ticks, &victim, sizeof(victim));
	return 0;
}

int kt_triggers_see_mark(struct kt_triggers *triggers, const struct kt_task *task, uint8_t kind,
			 uint64_t id, const char label[KUTAP_MARK_LABEL_BYTES], uint64_t ticks)
{
	int err = 0;

	for (size_t i = 0; i < triggers->count && !err; i++) {
		struct kt_trigger *trigger = &triggers->all[i];

		if ((!trigger->intervals && trigger->rule.watch != KUTAP_WATCH_MARK) ||
		    strncmp(trigger->rule.label, label, KUTAP_MARK_LABEL_BYTES) != 0)
			continue;
		if (trigger->intervals)
			err = pair_mark(trigger, task, rule_matches(trigger, task), kind, id,
					ticks);
		else if (kind != KUTAP_MARK_KIND_END && rule_matches(trigger, task))
			fire(trigger, victim_of(task), &(struct kt_timed_stall){ 0, ticks, ticks });
	}
	return err;
}

static const uint32_t task_watches[] = { KUTAP_WATCH_SYSCALL, KUTAP_WATCH_RUNQUEUE,
					 KUTAP_WATCH_BLOCKED, KUTAP_WATCH_ONCPU };

static void scan_task(struct kt_triggers *triggers, struct kt_task *task, uint64_t ticks)
{
	/* A task may be running with no switch to it seen, or be off a CPU with none away from it. */
	if (task->running_on && task->awake.since_ticks <= triggers->gap_until_ticks)
		time_in(triggers, task, ticks);
	else if (!task->running_on && !task->wait.since_ticks)
		task->awake.since_ticks = 0;
	for (size_t i = 0; i < ARRAY_SIZE(task_watches); i++)
		if (kt_triggers_watch(triggers, task_watches[i]) &&
		    kt_task_stall(task, task_watches[i])->since_ticks)
			kt_triggers_check(triggers, task_watches[i], task, ticks,
					  KUTAP_FIRING_UNFINISHED);
}

void kt_triggers_scan(struct kt_triggers *triggers, uint64_t ticks)
{
	struct kt_task *task = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(task_watches); i++)
		if (kt_triggers_watch(triggers, task_watches[i]))
			task = LIST_FIRST(&triggers->tasks->all);
	for (; task; task = LIST_NEXT(task, link))
		scan_task(triggers, task, ticks);
	if (triggers->requests)
		kt_request_triggers_scan(triggers->requests, ticks);
	triggers->scanned_ticks = ticks;
	for (size_t i = 0; i < triggers->count; i++) {
		struct kt_trigger *trigger = &triggers->all[i];

		if (trigger->intervals)
			check_open_intervals(trigger, ticks);
		/* A scan finds each overdue interval only once, so only a gap ends those. */
		give_up(trigger, trigger->intervals ? triggers->gap_until_ticks : ticks);
	}
}

void kt_triggers_stop(struct kt_triggers *triggers)
{
	for (size_t i = 0; i < triggers->count; i++)
		give_up(&triggers->all[i], UINT64_MAX);
}

/* The index of a followed stall that has ended, or followed_count. */
static size_t find_end(const struct kt_trigger *trigger)
{
	size_t index = 0;

	while (index < trigger->followed_count && !has_ended(&trigger->followed[index]))
		index++;
	return index;
}

bool kt_triggers_have_fired(const struct kt_triggers *triggers)
{
	for (size_t i = 0; i < triggers->count; i++) {
		const struct kt_trigger *trigger = &triggers->all[i];

		if (trigger->has_firing || find_end(trigger) < trigger->followed_count)
			return true;
	}
	return false;
}

bool kt_triggers_take(struct kt_triggers *triggers, struct kutap_ioc_firing *firing)
{
	for (size_t i = 0; i < triggers->count; i++) {
		struct kt_trigger *trigger = &triggers->all[i];
		size_t end = find_end(trigger);

		if (trigger->has_firing) {
			trigger->has_firing = false;
			*firing = trigger->firing;
			return true;
		}
		if (end < trigger->followed_count) {
			*firing = trigger->followed[end].firing;
			memmove(trigger->followed + end, trigger->followed + end + 1,
				(--trigger->followed_count - end) * sizeof(*trigger->followed));
			return true;
		}
	}
	return false;
}
