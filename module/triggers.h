/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Triggers watch for stalls and marks. Probes report each stall as it ends, and a periodic scan
 * finds those that do not. The rules are fixed before the first start, so probes need no lock.
 */
#ifndef KUTAP_TRIGGERS_H
#define KUTAP_TRIGGERS_H

#include <linux/atomic.h>
#include <linux/hrtimer.h>
#include <linux/workqueue.h>

#include "intervals.h"

#define KUTAP_TRIGGER_FEATURES                                 \
	(KUTAP_FEATURE_TRIGGERS | KUTAP_FEATURE_CGROUP_PATHS | \
	 (IS_BUILTIN(CONFIG_GLOB) ? KUTAP_FEATURE_COMM_PATTERNS : 0))

struct kutap_recording;

struct kutap_trigger {
	struct kutap_ioc_trigger rule;
	bool comm_is_pattern;
	char *cgroup_path; /* or NULL */
	struct kutap_intervals *intervals;
	atomic_t state; /* EMPTY, FILLING or FULL: the state of `firing` */
	u64 cooldown_end_ticks;
	atomic64_t suppressed;
	struct kutap_ioc_firing firing;
};

struct kutap_triggers {
	u32 count;
	u32 watched; /* a bit for each KUTAP_WATCH_* */
	u64 shortest_ticks[KUTAP_WATCH_MARK + 1]; /* the least threshold for each */
	u64 scan_period_ticks;
	u64 scanned_ticks; /* stalls that were overdue by then have fired */
	struct hrtimer scan_timer;
	struct work_struct scan;
	struct kutap_trigger all[KUTAP_MAX_TRIGGERS];
};

void kutap_triggers_init(struct kutap_triggers *triggers);
void kutap_triggers_free(struct kutap_triggers *triggers);
bool kutap_triggers_have_fired(const struct kutap_triggers *triggers);

/* These need the recording's lock. */
int kutap_triggers_add(struct kutap_recording *recording, const struct kutap_ioc_trigger *rule);
int kutap_triggers_take(struct kutap_triggers *triggers, struct kutap_ioc_firing *firing);
void kutap_triggers_reset(struct kutap_recording *recording);
void kutap_triggers_start(struct kutap_recording *recording);
void kutap_triggers_stop(struct kutap_recording *recording);

/* Probes call these after writing their entry. `slot` matters only for a system call. */
void kutap_triggers_check_stall(struct kutap_recording *recording, u32 watch, u32 slot,
				struct task_struct *task, u64 start_ticks, u64 now);
void kutap_triggers_check_mark(struct kutap_recording *recording, u8 kind, u64 id,
			       const void *label, u64 now);

static inline bool kutap_watches(const struct kutap_triggers *triggers, u32 watch)
{
	return triggers->watched & BIT(watch);
}

/* Signed, since a stall that began on another CPU may seem to have begun after its end. */
static __always_inline bool kutap_may_be_stall(const struct kutap_triggers *triggers, u32 watch,
					       u64 start_ticks, u64 now)
{
	return start_ticks && (s64)(now - start_ticks) > (s64)triggers->shortest_ticks[watch];
}

#endif
