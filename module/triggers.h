/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Triggers watch for stalls and marks. Probes report each stall as it ends, and a periodic scan
 * finds those that do not. The rules are fixed before the first start, so probes need no lock.
 */
#ifndef KUTAP_TRIGGERS_H
#define KUTAP_TRIGGERS_H

#include <linux/atomic.h>
#include <linux/hrtimer.h>
#include <linux/pid_namespace.h>
#include <linux/workqueue.h>

#include "area.h"
#include "intervals.h"
#include "requests.h"
#include "stall_ends.h"
#include "thread_stalls.h"

#define KUTAP_TRIGGER_FEATURES                                                                  \
	(KUTAP_FEATURE_TRIGGERS | KUTAP_FEATURE_CGROUP_PATHS | KUTAP_FEATURE_STALL_ENDS |       \
	 KUTAP_FEATURE_STALL_WATCHES | KUTAP_FEATURE_IGNORE_SELF | KUTAP_FEATURE_CGROUP_LISTS | \
	 (IS_BUILTIN(CONFIG_GLOB) ? KUTAP_FEATURE_COMM_PATTERNS : 0))

#define KUTAP_WATCHES (KUTAP_WATCH_REQUEST + 1)

struct kutap_recording;

struct kutap_trigger {
	struct kutap_ioc_trigger rule;
	bool comm_is_pattern;
	bool with_v1_cgroups;
	pid_t ignored_pid; /* or 0 */
	char *cgroup_path; /* or NULL */
	u64 *listed_cgroups; /* or NULL; 0 in a free slot */
	u32 listed_slots; /* how many have ever been used */
	struct kutap_intervals *intervals;
	atomic_t state; /* EMPTY, FILLING or FULL: the state of `firing` */
	u64 cooldown_end_ticks;
	atomic64_t suppressed;
	struct kutap_ioc_firing firing;
	struct kutap_stall_ends *ends; /* NULL unless they are to be reported */
};

struct kutap_triggers {
	u32 count;
	u32 watched; /* a bit for each KUTAP_WATCH_* */
	u64 shortest_ticks[KUTAP_WATCHES]; /* the least threshold for each */
	u64 scan_period_ticks;
	u64 scanned_ticks; /* stalls that were overdue by then have fired */
	u64 longest_request_ticks; /* the greatest threshold of those rules */
	struct kutap_area thread_times; /* these two are empty unless a rule needs them */
	struct kutap_area connections;
	DECLARE_BITMAP(waiting_calls, KUTAP_SLOT_NONE + 1);
	struct hrtimer scan_timer;
	struct work_struct scan;
	struct kutap_trigger all[KUTAP_MAX_TRIGGERS];
};

/* Something that has ended or is going on, and may be too long. */
struct kutap_stall {
	u32 watch;
	u16 slot; /* of a system call */
	u16 port; /* of a request over TCP */
	bool is_idle; /* a call that has waited for work, or data that needs no reply */
	struct task_struct *task; /* NULL for a request whose reader is not known */
	u64 id; /* tells apart stalls that began together */
	u64 start_ticks;
	s64 counted_ticks; /* what thresholds are compared with */
	s64 scanned_ticks; /* what that was at the last scan */
};

void kutap_triggers_init(struct kutap_triggers *triggers);
void kutap_triggers_free(struct kutap_triggers *triggers);
bool kutap_triggers_have_fired(const struct kutap_triggers *triggers);

/* Whether some request rule has comm= or cgroup=, and the task passes them. It may be NULL. */
bool kutap_triggers_name_reader(const struct kutap_triggers *triggers, struct task_struct *task);

/* These need the recording's lock. */
int kutap_triggers_add(struct kutap_recording *recording, const struct kutap_ioc_trigger *rule);
int kutap_triggers_list_cgroup(struct kutap_triggers *triggers,
			       const struct kutap_ioc_list_cgroup *change);
int kutap_triggers_take(struct kutap_triggers *triggers, struct kutap_ioc_firing *firing);
void kutap_triggers_reset(struct kutap_recording *recording);
void kutap_triggers_start(struct kutap_recording *recording);
void kutap_triggers_stop(struct kutap_recording *recording);

/* Probes call these after writing their entry. The scan gives KUTAP_FIRING_UNFINISHED. */
void kutap_triggers_check(struct kutap_recording *recording, const struct kutap_stall *stall,
			  u64 now, u32 flags);
void kutap_triggers_check_mark(struct kutap_recording *recording, u8 kind, u64 id,
			       const void *label, u64 now);

static inline bool kutap_watches(const struct kutap_triggers *triggers, u32 watch)
{
	return triggers->watched & BIT(watch);
}

static inline bool kutap_times_switches(const struct kutap_triggers *triggers)
{
	return kutap_watches(triggers, KUTAP_WATCH_RUNQUEUE) || triggers->thread_times.address;
}

/* Needs RCU, or interrupts off. */
static inline struct task_struct *kutap_find_task(u32 tid)
{
	return pid_task(find_pid_ns(tid, &init_pid_ns), PIDTYPE_PID);
}

/* A stall all of whose time counts. */
static inline struct kutap_stall kutap_make_stall(const struct kutap_triggers *triggers, u32 watch,
						  u64 id, u64 start_ticks, u64 now)
{
	return (struct kutap_stall){
		.watch = watch,
		.id = id,
		.start_ticks = start_ticks,
		.counted_ticks = now - start_ticks,
		.scanned_ticks = READ_ONCE(triggers->scanned_ticks) - start_ticks,
	};
}

/* Signed, since a stall that began on another CPU may seem to have begun after its end. */
static __always_inline bool kutap_may_be_stall(const struct kutap_triggers *triggers, u32 watch,
					       u64 start_ticks, u64 now)
{
	return start_ticks && (s64)(now - start_ticks) > (s64)triggers->shortest_ticks[watch];
}

#endif
