// SPDX-License-Identifier: GPL-2.0-only
#include <linux/cred.h>
#include <linux/glob.h>
#include <linux/pid_namespace.h>
#include <linux/slab.h>
#include <linux/string.h>

#include "recording.h"

/* A stall gets this long past its threshold to end, so that most snapshots hold all of it. */
#define SCAN_PERIOD_MS 250
#define MAX_TICKS BIT_ULL(56)

enum {
	EMPTY,
	FILLING,
	FULL
};

#define for_each_trigger(trigger, triggers) \
	for (trigger = (triggers)->all; trigger < (triggers)->all + (triggers)->count; trigger++)

static bool has_name(const struct task_struct *task, const struct kutap_trigger *trigger)
{
	char name[KUTAP_COMM_BYTES + 1] = "";

	/* A copy, since the thread may be renamed meanwhile. */
	memcpy(name, task->comm, KUTAP_COMM_BYTES);
	return !strncmp(name, trigger->rule.comm, KUTAP_COMM_BYTES) ||
	       (IS_BUILTIN(CONFIG_GLOB) && trigger->comm_is_pattern &&
		glob_match(trigger->rule.comm, name));
}

static bool task_matches(const struct kutap_trigger *trigger, struct task_struct *task)
{
	const struct kutap_ioc_trigger *rule = &trigger->rule;

	if (rule->comm[0] && !has_name(task, trigger) && !has_name(kutap_leader(task), trigger))
		return false;
	return !rule->cgroup_id ||
	       kutap_task_is_under(task, rule->cgroup_id, trigger->cgroup_path ?: "");
}

static struct kutap_victim victim_of(struct task_struct *task)
{
	struct kutap_victim victim = {
		.tid = task->pid,
		.pid = task->tgid,
		.uid = __kuid_val(rcu_dereference_raw(task->real_cred)->uid),
	};

	kutap_copy_text(victim.comm, sizeof(victim.comm), task->comm);
	return victim;
}

static void fire(struct kutap_recording *recording, struct kutap_trigger *trigger,
		 struct kutap_victim victim, u64 start_ticks, u64 now, u32 flags)
{
	if (now < READ_ONCE(trigger->cooldown_end_ticks) ||
	    atomic_cmpxchg(&trigger->state, EMPTY, FILLING) != EMPTY) {
		atomic64_inc(&trigger->suppressed);
		return;
	}
	WRITE_ONCE(trigger->cooldown_end_ticks, now + trigger->rule.cooldown_ticks);
	trigger->firing = (struct kutap_ioc_firing){
		.trigger = trigger - recording->triggers.all,
		.flags = flags,
		.tid = victim.tid,
		.pid = victim.pid,
		.uid = victim.uid,
		.start_ticks = start_ticks,
		.end_ticks = now,
		.suppressed = atomic64_xchg(&trigger->suppressed, 0),
	};
	memcpy(trigger->firing.comm, victim.comm, sizeof(victim.comm));
	atomic_set_release(&trigger->state, FULL);
	kutap_wake_reader(recording);
}

static u64 overdue_ticks(const struct kutap_triggers *triggers, const struct kutap_trigger *trigger,
			 u64 start_ticks)
{
	return start_ticks + trigger->rule.threshold_ticks + triggers->scan_period_ticks;
}

/* A stall fires once: at the first scan that finds it overdue or, failing that, at its end. */
static bool fires_now(const struct kutap_triggers *triggers, const struct kutap_trigger *trigger,
		      u64 start_ticks, u64 now, u32 flags)
{
	u64 overdue = overdue_ticks(triggers, trigger, start_ticks);

	if (overdue <= READ_ONCE(triggers->scanned_ticks))
		return false;
	if (flags & KUTAP_FIRING_UNFINISHED)
		return overdue <= now;
	return start_ticks + trigger->rule.threshold_ticks < now;
}

static void check_stall(struct kutap_recording *recording, u32 watch, u32 slot,
			struct task_struct *task, u64 start_ticks, u64 now, u32 flags)
{
	struct kutap_triggers *triggers = &recording->triggers;
	struct kutap_trigger *trigger;

	for_each_trigger(trigger, triggers) {
		const struct kutap_ioc_trigger *rule = &trigger->rule;

		if (rule->watch != watch || (watch == KUTAP_WATCH_SYSCALL &&
					     slot != rule->slots[0] && slot != rule->slots[1]))
			continue;
		if (fires_now(triggers, trigger, start_ticks, now, flags) &&
		    task_matches(trigger, task))
			fire(recording, trigger, victim_of(task), start_ticks, now, flags);
	}
}

void kutap_triggers_check_stall(struct kutap_recording *recording, u32 watch, u32 slot,
				struct task_struct *task, u64 start_ticks, u64 now)
{
	check_stall(recording, watch, slot, task, start_ticks, now, 0);
}

/*
 * Any user can make an end mark, and must not silence a trigger with it. So a thread that the rule
 * does not watch ends only its own intervals, and those of its process that have an id.
 */
static bool close_interval(struct kutap_trigger *trigger, u64 id, struct kutap_interval *closed)
{
	if (kutap_intervals_close_own(trigger->intervals, id, current->pid, closed))
		return true;
	if (task_matches(trigger, current))
		return kutap_intervals_close_other(trigger->intervals, id, 0, closed);
	return id && kutap_intervals_close_other(trigger->intervals, id, current->tgid, closed);
}

static void check_interval_mark(struct kutap_recording *recording, struct kutap_trigger *trigger,
				u8 kind, u64 id, u64 now)
{
	struct kutap_interval interval;

	if (kind == KUTAP_MARK_KIND_BEGIN && task_matches(trigger, current)) {
		interval = (struct kutap_interval){ now, id, victim_of(current) };
		kutap_intervals_open(trigger->intervals, &interval);
	} else if (kind == KUTAP_MARK_KIND_END && close_interval(trigger, id, &interval) &&
		   fires_now(&recording->triggers, trigger, interval.start_ticks, now, 0)) {
		fire(recording, trigger, interval.victim, interval.start_ticks, now, 0);
	}
}

void kutap_triggers_check_mark(struct kutap_recording *recording, u8 kind, u64 id,
			       const void *label, u64 now)
{
	struct kutap_trigger *trigger;

	for_each_trigger(trigger, &recording->triggers) {
		const struct kutap_ioc_trigger *rule = &trigger->rule;

		if (rule->watch < KUTAP_WATCH_INTERVAL ||
		    strncmp(rule->label, label, sizeof(rule->label)))
			continue;
		if (rule->watch == KUTAP_WATCH_INTERVAL)
			check_interval_mark(recording, trigger, kind, id, now);
		else if (kind != KUTAP_MARK_KIND_END && task_matches(trigger, current))
			fire(recording, trigger, victim_of(current), now, now, 0);
	}
}

/* The thread runs on meanwhile, so its time is read before and after its other fields. */
static void scan_stall(struct kutap_recording *recording, u32 watch,
		       const struct kutap_thread *thread, const u64 *since, u64 now)
{
	/* Pairs with the release of call_ticks as a call begins. */
	u64 start_ticks = smp_load_acquire(since);
	struct task_struct *task;
	bool is_its_slot;
	u32 slot;

	if (!kutap_may_be_stall(&recording->triggers, watch, start_ticks, now))
		return;
	rcu_read_lock();
	slot = READ_ONCE(thread->call);
	task = pid_task(find_pid_ns(READ_ONCE(thread->tid), &init_pid_ns), PIDTYPE_PID);
	is_its_slot = task && task == READ_ONCE(thread->task);
	/* Pairs with the releases of call and task: a newer one of those means a changed time. */
	smp_rmb();
	if (is_its_slot && READ_ONCE(*since) == start_ticks)
		check_stall(recording, watch, slot, task, start_ticks, now,
			    KUTAP_FIRING_UNFINISHED);
	rcu_read_unlock();
}

static void scan_threads(struct kutap_recording *recording, u64 now)
{
	u32 i;

	for (i = 0; i < kutap_threads_count(&recording->threads); i++) {
		const struct kutap_thread *thread = &recording->threads.slots[i];

		if (!READ_ONCE(thread->task))
			continue;
		scan_stall(recording, KUTAP_WATCH_SYSCALL, thread, &thread->call_ticks, now);
		scan_stall(recording, KUTAP_WATCH_RUNQUEUE, thread, &thread->ready_ticks, now);
		cond_resched();
	}
}

static void scan_intervals(struct kutap_recording *recording, struct kutap_trigger *trigger,
			   u64 now)
{
	struct kutap_interval interval;
	u32 i;

	for (i = 0; i < KUTAP_INTERVALS; i++)
		if (kutap_intervals_peek(trigger->intervals, i, &interval) &&
		    fires_now(&recording->triggers, trigger, interval.start_ticks, now,
			      KUTAP_FIRING_UNFINISHED))
			fire(recording, trigger, interval.victim, interval.start_ticks, now,
			     KUTAP_FIRING_UNFINISHED);
}

static void scan(struct work_struct *work)
{
	struct kutap_recording *recording = container_of(work, typeof(*recording), triggers.scan);
	struct kutap_triggers *triggers = &recording->triggers;
	u64 now = kutap_recording_ticks(recording);
	struct kutap_trigger *trigger;

	if (kutap_watches(triggers, KUTAP_WATCH_SYSCALL) ||
	    kutap_watches(triggers, KUTAP_WATCH_RUNQUEUE))
		scan_threads(recording, now);
	for_each_trigger(trigger, triggers)
		if (trigger->intervals)
			scan_intervals(recording, trigger, now);
	/* Set last: a stall that ends during the scan may fire twice, but is never missed. */
	WRITE_ONCE(triggers->scanned_ticks, now);
}

/*
 * Neither step may wait behind the very thread that causes a stall. So the work is unbound, and the
 * timer is a hard one: with PREEMPT_RT any other runs in a thread of its CPU.
 */
static enum hrtimer_restart queue_scan(struct hrtimer *timer)
{
	struct kutap_triggers *triggers = container_of(timer, typeof(*triggers), scan_timer);

	queue_work(KUTAP_UNBOUND_WORKQUEUE, &triggers->scan);
	hrtimer_forward_now(timer, ms_to_ktime(SCAN_PERIOD_MS));
	return HRTIMER_RESTART;
}

void kutap_triggers_init(struct kutap_triggers *triggers)
{
	u32 watch;

	for (watch = 0; watch < ARRAY_SIZE(triggers->shortest_ticks); watch++)
		triggers->shortest_ticks[watch] = MAX_TICKS;
	kutap_init_hard_timer(&triggers->scan_timer, queue_scan);
	INIT_WORK(&triggers->scan, scan);
}

void kutap_triggers_free(struct kutap_triggers *triggers)
{
	struct kutap_trigger *trigger;

	for_each_trigger(trigger, triggers) {
		kvfree(trigger->intervals);
		kfree(trigger->cgroup_path);
	}
}

static bool has_valid_filters(const struct kutap_ioc_trigger *rule, u64 features)
{
	if (features & KUTAP_FEATURE_COMM_PATTERNS && rule->comm[KUTAP_COMM_BYTES - 1])
		return false;
	return !rule->cgroup_path || (features & KUTAP_FEATURE_CGROUP_PATHS && rule->cgroup_id);
}

int kutap_triggers_add(struct kutap_recording *recording, const struct kutap_ioc_trigger *rule)
{
	struct kutap_triggers *triggers = &recording->triggers;
	struct kutap_trigger *trigger = triggers->all + triggers->count;
	u64 features = recording->config.features;
	char *path = NULL;

	lockdep_assert_held(&recording->lock);
	if (recording->has_started || !(features & KUTAP_FEATURE_TRIGGERS) ||
	    !has_valid_filters(rule, features) || rule->threshold_ticks > MAX_TICKS ||
	    rule->cooldown_ticks > MAX_TICKS ||
	    memchr_inv(rule->reserved, 0, sizeof(rule->reserved)))
		return -EINVAL;
	if (rule->watch < KUTAP_WATCH_RUNQUEUE || rule->watch > KUTAP_WATCH_MARK)
		return -EOPNOTSUPP;
	if (triggers->count == KUTAP_MAX_TRIGGERS)
		return -E2BIG;
	if (rule->cgroup_path)
		path = strndup_user(u64_to_user_ptr(rule->cgroup_path), PATH_MAX);
	if (IS_ERR(path))
		return PTR_ERR(path);
	if (rule->watch == KUTAP_WATCH_INTERVAL) {
		trigger->intervals = kutap_intervals_alloc();
		if (!trigger->intervals) {
			kfree(path);
			return -ENOMEM;
		}
	}
	trigger->rule = *rule;
	trigger->cgroup_path = path;
	trigger->comm_is_pattern = features & KUTAP_FEATURE_COMM_PATTERNS;
	triggers->watched |= BIT(rule->watch);
	triggers->shortest_ticks[rule->watch] =
		min(triggers->shortest_ticks[rule->watch], rule->threshold_ticks);
	WRITE_ONCE(triggers->count, triggers->count + 1);
	return 0;
}

bool kutap_triggers_have_fired(const struct kutap_triggers *triggers)
{
	const struct kutap_trigger *trigger;

	for_each_trigger(trigger, triggers)
		if (atomic_read(&trigger->state) == FULL)
			return true;
	return false;
}

int kutap_triggers_take(struct kutap_triggers *triggers, struct kutap_ioc_firing *firing)
{
	struct kutap_trigger *trigger;

	for_each_trigger(trigger, triggers) {
		if (atomic_read_acquire(&trigger->state) == FULL) {
			*firing = trigger->firing;
			atomic_set_release(&trigger->state, EMPTY);
			return 0;
		}
	}
	return -EAGAIN;
}

void kutap_triggers_reset(struct kutap_recording *recording)
{
	struct kutap_triggers *triggers = &recording->triggers;
	struct kutap_trigger *trigger;

	triggers->scan_period_ticks =
		(recording->config.clock_hz >> recording->config.clock_shift) * SCAN_PERIOD_MS /
		MSEC_PER_SEC;
	triggers->scanned_ticks = 0;
	/* Open intervals may have ended while the recording was stopped. */
	for_each_trigger(trigger, triggers)
		if (trigger->intervals)
			kutap_intervals_clear(trigger->intervals);
}

void kutap_triggers_start(struct kutap_recording *recording)
{
	if (recording->triggers.watched & ~BIT(KUTAP_WATCH_MARK))
		hrtimer_start(&recording->triggers.scan_timer, ms_to_ktime(SCAN_PERIOD_MS),
			      HRTIMER_MODE_REL_HARD);
}

void kutap_triggers_stop(struct kutap_recording *recording)
{
	hrtimer_cancel(&recording->triggers.scan_timer);
	cancel_work_sync(&recording->triggers.scan);
}
