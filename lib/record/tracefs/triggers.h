/* SPDX-License-Identifier: MIT */
/* Checks trigger rules against translated records, with the same meaning as in the module. */
#ifndef KT_TRACEFS_TRIGGERS_H
#define KT_TRACEFS_TRIGGERS_H

#include "base/util.h"
#include "record/tracefs/tasks.h"

struct kt_trigger {
	struct kutap_ioc_trigger rule;
	uint16_t cgroup_bit; /* in a task's membership; 0 without that filter */
	uint64_t cooldown_until_ticks;
	uint64_t suppressed;
	bool has_firing;
	struct kutap_ioc_firing firing;
	struct kt_intervals *intervals; /* only for an interval rule */
	struct kt_triggers *owner;
};

struct kt_triggers {
	const struct kt_tasks *tasks;
	struct kt_trigger all[KUTAP_MAX_TRIGGERS];
	size_t count;
	/* The lowest threshold of each kind of rule, or UINT64_MAX. */
	uint64_t shortest_ticks[KUTAP_WATCH_MARK + 1];
	uint64_t grace_ticks;
	/* A loss or a pause may hide the end of whatever began before this. */
	uint64_t gap_until_ticks;
};

/* Returns 0 or -ENOMEM. Free them also after a failure. */
int kt_triggers_init(struct kt_triggers *triggers, const struct kt_tasks *tasks,
		     const struct kt_source *source);
void kt_triggers_free(struct kt_triggers *triggers);

void kt_triggers_check(struct kt_triggers *triggers, uint32_t watch, struct kt_task *task,
		       uint64_t ticks, uint32_t flags);

/* The end of a task's system call, or of its wait for a CPU. */
static inline void kt_triggers_end_stall(struct kt_triggers *triggers, uint32_t watch,
					 struct kt_task *task, uint64_t ticks)
{
	struct kt_stall *stall = watch == KUTAP_WATCH_SYSCALL ? &task->call : &task->wait;

	if (unlikely(ticks - stall->since_ticks > triggers->shortest_ticks[watch]))
		kt_triggers_check(triggers, watch, task, ticks, 0);
	stall->since_ticks = 0;
}

void kt_triggers_see_mark(struct kt_triggers *triggers, const struct kt_task *task, uint8_t kind,
			  uint64_t id, const char label[KUTAP_MARK_LABEL_BYTES], uint64_t ticks);
/* Finds the stalls that have not ended. All records up to those ticks must have been seen. */
void kt_triggers_scan(struct kt_triggers *triggers, uint64_t ticks);

bool kt_triggers_have_fired(const struct kt_triggers *triggers);
bool kt_triggers_take(struct kt_triggers *triggers, struct kutap_ioc_firing *firing);

#endif
