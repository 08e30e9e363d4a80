// SPDX-License-Identifier: GPL-2.0-only
#include <linux/cred.h>
#include <linux/glob.h>
#include <linux/nospec.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/uaccess.h>

#include "recording.h"

/* A stall gets this long past its threshold to end, so that most snapshots hold all of it. */
#define SCAN_PERIOD_MS 250
#define MAX_TICKS BIT_ULL(56)

#define THREAD_WATCHES                                                                     \
	(BIT(KUTAP_WATCH_RUNQUEUE) | BIT(KUTAP_WATCH_SYSCALL) | BIT(KUTAP_WATCH_BLOCKED) | \
	 BIT(KUTAP_WATCH_ONCPU))
#define MARK_WATCHES (BIT(KUTAP_WATCH_INTERVAL) | BIT(KUTAP_WATCH_MARK))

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

/* An id keeps its slot while it is listed, so a probe can search without a lock. */
static u32 find_slot(const struct kutap_trigger *trigger, u64 cgroup_id)
{
	u32 count = READ_ONCE(trigger->listed_slots), slot;

	for (slot = 0; slot < count; slot++)
		if (READ_ONCE(trigger->listed_cgroups[slot]) == cgroup_id)
			return slot;
	return KUTAP_MAX_LISTED_CGROUPS;
}

static bool is_in_listed_cgroup(const struct kutap_trigger *trigger, struct task_struct *task)
{
	u64 id = trigger->with_v1_cgroups ? kutap_task_main_cgroup_id(task)
					  : kutap_task_cgroup_id(task);

	return id && find_slot(trigger, id) < KUTAP_MAX_LISTED_CGROUPS;
}

/* The helper that names code works for each snapshot, so firing on it would cause the next. */
static bool is_recorder(const struct kutap_trigger *trigger, struct task_struct *task)
{
	return trigger->ignored_pid && (task->tgid == trigger->ignored_pid ||
					!strncmp(task->comm, "kutap-symbols", TASK_COMM_LEN));
}

static bool task_matches(const struct kutap_trigger *trigger, struct task_struct *task)
{
	const struct kutap_ioc_trigger *rule = &trigger->rule;

	if (!task)
		return !rule->comm[0] && !rule->cgroup_id;
	if (is_recorder(trigger, task))
		return false;
	if (rule->comm[0] && !has_name(task, trigger) && !has_name(kutap_leader(task), trigger))
		return false;
	if (trigger->listed_cgroups)
		return is_in_listed_cgroup(trigger, task);
	return !rule->cgroup_id ||
	       kutap_task_is_under(task, rule->cgroup_id, trigger->cgroup_path ?: "",
				   trigger->with_v1_cgroups);
}

bool kutap_triggers_name_reader(const struct kutap_triggers *triggers, struct task_struct *task)
{
	const struct kutap_trigger *trigger;

	for_each_trigger(trigger, triggers)
		if (trigger->rule.watch == KUTAP_WATCH_REQUEST && !task_matches(trigger, NULL) &&
		    task_matches(trigger, task))
			return true;
	return false;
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
		 struct kutap_victim victim, const struct kutap_stall *stall, u64 now, u32 flags)
{
	struct kutap_ioc_firing firing = {
		.trigger = trigger - recording->triggers.all,
		.flags = flags,
		.tid = victim.tid,
		.pid = victim.pid,
		.uid = victim.uid,
		.start_ticks = stall->start_ticks,
		.end_ticks = now,
		.port = stall->port,
	};

	if (now < READ_ONCE(trigger->cooldown_end_ticks) ||
	    atomic_cmpxchg(&trigger->state, EMPTY, FILLING) != EMPTY) {
		atomic64_inc(&trigger->suppressed);
		return;
	}
	WRITE_ONCE(trigger->cooldown_end_ticks, now + trigger->rule.cooldown_ticks);
	firing.suppressed = atomic64_xchg(&trigger->suppressed, 0);
	memcpy(firing.comm, victim.comm, sizeof(victim.comm));
	trigger->firing = firing;
	atomic_set_release(&trigger->state, FULL);
	if (flags & KUTAP_FIRING_UNFINISHED && trigger->ends)
		kutap_stall_ends_follow(trigger->ends, stall->id, &firing);
	kutap_wake_reader(recording);
}

/*
 * A stall fires once: at the first scan that finds it overdue or, failing that, at its end. If it
 * has fired already and is being followed, this notes that it goes on or has ended.
 */
static bool fires_now(struct kutap_recording *recording, struct kutap_trigger *trigger,
		      const struct kutap_stall *stall, u64 now, u32 flags)
{
	s64 threshold_ticks = trigger->rule.threshold_ticks;
	s64 overdue_ticks = threshold_ticks + recording->triggers.scan_period_ticks;
	bool goes_on = flags & KUTAP_FIRING_UNFINISHED;

	if (stall->counted_ticks <= threshold_ticks)
		return false;
	if (trigger->ends &&
	    kutap_stall_ends_update(trigger->ends, stall->id, stall->start_ticks, now, goes_on)) {
		if (!goes_on)
			kutap_wake_reader(recording);
		return false;
	}
	return stall->scanned_ticks < overdue_ticks &&
	       (!goes_on || stall->counted_ticks >= overdue_ticks);
}

static bool rule_covers(const struct kutap_ioc_trigger *rule, const struct kutap_stall *stall)
{
	if (rule->watch != KUTAP_WATCH_SYSCALL)
		return !stall->is_idle && kutap_trigger_has_port(rule, stall->port);
	if (rule->waiting_calls)
		return !stall->is_idle;
	return stall->slot == rule->slots[0] || stall->slot == rule->slots[1];
}

void kutap_triggers_check(struct kutap_recording *recording, const struct kutap_stall *stall,
			  u64 now, u32 flags)
{
	struct kutap_trigger *trigger;

	for_each_trigger(trigger, &recording->triggers)
		if (trigger->rule.watch == stall->watch &&
		    fires_now(recording, trigger, stall, now, flags) &&
		    rule_covers(&trigger->rule, stall) && task_matches(trigger, stall->task))
			fire(recording, trigger,
			     stall->task ? victim_of(stall->task) : (struct kutap_victim){}, stall,
			     now, flags);
}

static void check_interval(struct kutap_recording *recording, struct kutap_trigger *trigger,
			   const struct kutap_interval *interval, u64 now, u32 flags)
{
	struct kutap_stall stall =
		kutap_make_stall(&recording->triggers, KUTAP_WATCH_INTERVAL, interval->victim.tid,
				 interval->start_ticks, now);

	if (fires_now(recording, trigger, &stall, now, flags))
		fire(recording, trigger, interval->victim, &stall, now, flags);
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
	} else if (kind == KUTAP_MARK_KIND_END && close_interval(trigger, id, &interval)) {
		check_interval(recording, trigger, &interval, now, 0);
	}
}

void kutap_triggers_check_mark(struct kutap_recording *recording, u8 kind, u64 id,
			       const void *label, u64 now)
{
	struct kutap_trigger *trigger;

	for_each_trigger(trigger, &recording->triggers) {
		const struct kutap_ioc_trigger *rule = &trigger->rule;

		if (!(BIT(rule->watch) & MARK_WATCHES) ||
		    strncmp(rule->label, label, sizeof(rule->label)))
			continue;
		if (rule->watch == KUTAP_WATCH_INTERVAL)
			check_interval_mark(recording, trigger, kind, id, now);
		else if (kind != KUTAP_MARK_KIND_END && task_matches(trigger, current))
			fire(recording, trigger, victim_of(current),
			     &(struct kutap_stall){ .start_ticks = now }, now, 0);
	}
}

static void scan_intervals(struct kutap_recording *recording, struct kutap_trigger *trigger,
			   u64 now)
{
	struct kutap_interval interval;
	u32 i;

	for (i = 0; i < KUTAP_INTERVALS; i++)
		if (kutap_intervals_peek(trigger->intervals, i, &interval))
			check_interval(recording, trigger, &interval, now, KUTAP_FIRING_UNFINISHED);
}

static void give_up_on_ends(struct kutap_recording *recording, u64 ticks)
{
	struct kutap_trigger *trigger;

	for_each_trigger(trigger, &recording->triggers)
		if (trigger->ends)
			kutap_stall_ends_give_up(trigger->ends, ticks);
	if (kutap_triggers_have_fired(&recording->triggers))
		kutap_wake_reader(recording);
}

static void scan(struct work_struct *work)
{
	struct kutap_recording *recording = container_of(work, typeof(*recording), triggers.scan);
	struct kutap_triggers *triggers = &recording->triggers;
	u64 now = kutap_recording_ticks(recording);
	struct kutap_trigger *trigger;

	if (triggers->watched & THREAD_WATCHES)
		kutap_thread_stalls_scan(recording, now);
	if (kutap_watches(triggers, KUTAP_WATCH_REQUEST))
		kutap_requests_scan(recording, now);
	for_each_trigger(trigger, triggers)
		if (trigger->intervals)
			scan_intervals(recording, trigger, now);
	/* One scan can miss a stall that changes under it, so it takes two. */
	give_up_on_ends(recording, triggers->scanned_ticks);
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

static void free_trigger(struct kutap_trigger *trigger)
{
	kvfree(trigger->intervals);
	kfree(trigger->listed_cgroups);
	kfree(trigger->cgroup_path);
	kfree(trigger->ends);
}

void kutap_triggers_free(struct kutap_triggers *triggers)
{
	struct kutap_trigger *trigger;

	for_each_trigger(trigger, triggers)
		free_trigger(trigger);
	kutap_area_free(&triggers->thread_times);
	kutap_area_free(&triggers->connections);
}

static bool has_valid_filters(const struct kutap_ioc_trigger *rule, u64 features)
{
	if (features & KUTAP_FEATURE_COMM_PATTERNS && rule->comm[KUTAP_COMM_BYTES - 1])
		return false;
	if (rule->waiting_calls && rule->watch != KUTAP_WATCH_SYSCALL)
		return false;
	if (rule->watch != KUTAP_WATCH_REQUEST && memchr_inv(rule->ports, 0, sizeof(rule->ports)))
		return false;
	if (rule->cgroup_id == KUTAP_LISTED_CGROUPS && features & KUTAP_FEATURE_CGROUP_LISTS)
		return !rule->cgroup_path;
	return !rule->cgroup_path || (features & KUTAP_FEATURE_CGROUP_PATHS && rule->cgroup_id);
}

/* The tables that rules share stay until the recording ends. */
static int alloc_tables(struct kutap_recording *recording, const struct kutap_ioc_trigger *rule)
{
	struct kutap_triggers *triggers = &recording->triggers;
	bool needs_times = rule->waiting_calls || rule->watch == KUTAP_WATCH_BLOCKED ||
			   rule->watch == KUTAP_WATCH_ONCPU;

	if (rule->watch == KUTAP_WATCH_REQUEST && !triggers->connections.address)
		return kutap_requests_alloc(&triggers->connections);
	if (!needs_times || triggers->thread_times.address)
		return 0;
	return kutap_area_alloc(&triggers->thread_times,
				kutap_threads_count(&recording->threads) *
					sizeof(struct kutap_thread_times),
				NUMA_NO_NODE);
}

static int init_trigger(struct kutap_recording *recording, struct kutap_trigger *trigger)
{
	const struct kutap_ioc_trigger *rule = &trigger->rule;
	struct kutap_triggers *triggers = &recording->triggers;
	DECLARE_BITMAP(waiting_calls, KUTAP_SLOT_NONE + 1);
	int err;

	trigger->with_v1_cgroups = kutap_has_v1_ids(recording);
	if (rule->cgroup_path) {
		char *path = strndup_user(u64_to_user_ptr(rule->cgroup_path), PATH_MAX);

		if (IS_ERR(path))
			return PTR_ERR(path);
		trigger->cgroup_path = path;
	}
	if (rule->cgroup_id == KUTAP_LISTED_CGROUPS &&
	    recording->config.features & KUTAP_FEATURE_CGROUP_LISTS) {
		trigger->listed_cgroups =
			kcalloc(KUTAP_MAX_LISTED_CGROUPS, sizeof(u64), GFP_KERNEL | __GFP_NOWARN);
		if (!trigger->listed_cgroups)
			return -ENOMEM;
	}
	if (rule->waiting_calls &&
	    copy_from_user(waiting_calls, u64_to_user_ptr(rule->waiting_calls),
			   sizeof(waiting_calls)))
		return -EFAULT;
	if (rule->watch == KUTAP_WATCH_INTERVAL) {
		trigger->intervals = kutap_intervals_alloc();
		if (!trigger->intervals)
			return -ENOMEM;
	}
	if (recording->config.features & KUTAP_FEATURE_STALL_ENDS) {
		trigger->ends = kzalloc(sizeof(*trigger->ends), GFP_KERNEL);
		if (!trigger->ends)
			return -ENOMEM;
	}
	err = alloc_tables(recording, rule);
	if (!err && rule->waiting_calls)
		bitmap_or(triggers->waiting_calls, triggers->waiting_calls, waiting_calls,
			  KUTAP_SLOT_NONE + 1);
	return err;
}

int kutap_triggers_add(struct kutap_recording *recording, const struct kutap_ioc_trigger *rule)
{
	struct kutap_triggers *triggers = &recording->triggers;
	struct kutap_trigger *trigger = triggers->all + triggers->count;
	u64 features = recording->config.features;
	int err;

	lockdep_assert_held(&recording->lock);
	if (recording->has_started || !(features & KUTAP_FEATURE_TRIGGERS) ||
	    !has_valid_filters(rule, features) || rule->threshold_ticks > MAX_TICKS ||
	    rule->cooldown_ticks > MAX_TICKS ||
	    memchr_inv(rule->reserved, 0, sizeof(rule->reserved)))
		return -EINVAL;
	if (rule->watch < KUTAP_WATCH_RUNQUEUE || rule->watch >= KUTAP_WATCHES)
		return -EOPNOTSUPP;
	if (triggers->count == KUTAP_MAX_TRIGGERS)
		return -E2BIG;
	*trigger = (struct kutap_trigger){
		.rule = *rule,
		.comm_is_pattern = features & KUTAP_FEATURE_COMM_PATTERNS,
		.ignored_pid = features & KUTAP_FEATURE_IGNORE_SELF ? current->tgid : 0,
	};
	err = init_trigger(recording, trigger);
	if (err) {
		free_trigger(trigger);
		return err;
	}
	triggers->watched |= BIT(rule->watch);
	triggers->shortest_ticks[rule->watch] =
		min(triggers->shortest_ticks[rule->watch], rule->threshold_ticks);
	if (rule->watch == KUTAP_WATCH_REQUEST)
		triggers->longest_request_ticks =
			max(triggers->longest_request_ticks, rule->threshold_ticks);
	/* Pairs with kutap_triggers_have_fired(), which poll() calls without the lock. */
	smp_store_release(&triggers->count, triggers->count + 1);
	return 0;
}

int kutap_triggers_list_cgroup(struct kutap_triggers *triggers,
			       const struct kutap_ioc_list_cgroup *change)
{
	struct kutap_trigger *trigger;
	u32 slot;

	if (change->trigger >= triggers->count || change->is_listed > 1 || !change->cgroup_id)
		return -EINVAL;
	trigger = &triggers->all[array_index_nospec(change->trigger, KUTAP_MAX_TRIGGERS)];
	if (!trigger->listed_cgroups)
		return -EINVAL;
	slot = find_slot(trigger, change->cgroup_id);
	if (slot == KUTAP_MAX_LISTED_CGROUPS && change->is_listed)
		slot = min(find_slot(trigger, 0), trigger->listed_slots);
	if (slot == KUTAP_MAX_LISTED_CGROUPS)
		return change->is_listed ? -ENOSPC : 0;
	WRITE_ONCE(trigger->listed_cgroups[slot], change->is_listed ? change->cgroup_id : 0);
	WRITE_ONCE(trigger->listed_slots, max(trigger->listed_slots, slot + 1));
	return 0;
}

static int find_end(const struct kutap_trigger *trigger)
{
	return trigger->ends ? kutap_stall_ends_find(trigger->ends) : -1;
}

bool kutap_triggers_have_fired(const struct kutap_triggers *triggers)
{
	/* Pairs with kutap_triggers_add(). */
	u32 count = smp_load_acquire(&triggers->count), i;

	for (i = 0; i < count; i++)
		if (atomic_read(&triggers->all[i].state) == FULL ||
		    find_end(&triggers->all[i]) >= 0)
			return true;
	return false;
}

int kutap_triggers_take(struct kutap_triggers *triggers, struct kutap_ioc_firing *firing)
{
	struct kutap_trigger *trigger;

	for_each_trigger(trigger, triggers) {
		/* Looked for first and taken last, so that no end overtakes its firing. */
		int end = find_end(trigger);

		if (atomic_read_acquire(&trigger->state) == FULL) {
			*firing = trigger->firing;
			atomic_set_release(&trigger->state, EMPTY);
			return 0;
		}
		if (end >= 0) {
			kutap_stall_ends_take(trigger->ends, end, firing);
			return 0;
		}
	}
	return -EAGAIN;
}

static void clear_area(struct kutap_area *area)
{
	if (area->address)
		memset(area->address, 0, area->page_count * PAGE_SIZE);
}

void kutap_triggers_reset(struct kutap_recording *recording)
{
	struct kutap_triggers *triggers = &recording->triggers;
	struct kutap_trigger *trigger;

	triggers->scan_period_ticks =
		(recording->config.clock_hz >> recording->config.clock_shift) * SCAN_PERIOD_MS /
		MSEC_PER_SEC;
	triggers->scanned_ticks = 0;
	/* Open stalls may have ended while the recording was stopped. */
	clear_area(&triggers->thread_times);
	kutap_requests_clear(&triggers->connections);
	for_each_trigger(trigger, triggers)
		if (trigger->intervals)
			kutap_intervals_clear(trigger->intervals);
}

void kutap_triggers_start(struct kutap_recording *recording)
{
	kutap_thread_stalls_start(recording);
	if (recording->triggers.watched & ~BIT(KUTAP_WATCH_MARK))
		hrtimer_start(&recording->triggers.scan_timer, ms_to_ktime(SCAN_PERIOD_MS),
			      HRTIMER_MODE_REL_HARD);
}

void kutap_triggers_stop(struct kutap_recording *recording)
{
	hrtimer_cancel(&recording->triggers.scan_timer);
	cancel_work_sync(&recording->triggers.scan);
	give_up_on_ends(recording, U64_MAX);
}
