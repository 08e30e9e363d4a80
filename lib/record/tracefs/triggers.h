/* SPDX-License-Identifier: MIT */
/* Checks trigger rules against translated records, with the same meaning as in the module. */
#ifndef KT_TRACEFS_TRIGGERS_H
#define KT_TRACEFS_TRIGGERS_H

#include "base/table.h"
#include "base/util.h"
#include "record/tracefs/request_triggers.h"
#include "record/tracefs/tasks.h"

#define KT_WATCHES (KUTAP_WATCH_REQUEST + 1)

/* Something that has ended or is going on, and may be too long. */
struct kt_timed_stall {
	uint64_t id; /* tells apart stalls that began together */
	uint64_t start_ticks;
	uint64_t end_ticks;
	uint64_t excluded_ticks; /* that do not count towards a threshold */
	uint32_t flags; /* KUTAP_FIRING_UNFINISHED */
	uint16_t port;
};

/* A stall that fired unfinished, until its end has been taken. */
struct kt_followed_stall {
	uint64_t id; /* tells apart stalls that began together */
	struct kutap_ioc_firing firing; /* its end_ticks is when the stall was last seen */
};

struct kt_trigger {
	struct kutap_ioc_trigger rule;
	bool is_any_call;
	uint16_t cgroup_bit; /* in a task's membership; 0 without that filter */
	bool has_names; /* pod= or container=, which the listed cgroups pass */
	struct kt_table listed_cgroups; /* only the hashes of their ids matter */
	uint64_t cooldown_until_ticks;
	uint64_t suppressed;
	bool has_firing;
	struct kutap_ioc_firing firing;
	struct kt_followed_stall followed[KUTAP_FOLLOWED_STALLS]; /* oldest first */
	size_t followed_count;
	struct kt_intervals *intervals; /* only for an interval rule */
	struct kt_triggers *owner;
};

struct kt_triggers {
	const struct kt_tasks *tasks;
	struct kt_trigger all[KUTAP_MAX_TRIGGERS];
	size_t count;
	/* The lowest threshold of each kind of rule, or UINT64_MAX. */
	uint64_t shortest_ticks[KT_WATCHES];
	bool times_switches; /* for more than the wait for a CPU */
	uint16_t any_call_bits; /* a bit for each `syscall:*` rule */
	struct kt_call_set waiting_calls;
	struct kt_request_triggers *requests; /* NULL without such a rule */
	uint32_t ignored_pid; /* or 0 */
	uint64_t grace_ticks;
	uint64_t scanned_ticks; /* requests that were overdue by then have fired */
	/* A loss or a pause may hide the end of whatever began before this. */
	uint64_t gap_until_ticks;
};

/* Returns 0 or -ENOMEM. Free them also after a failure. */
int kt_triggers_init(struct kt_triggers *triggers, const struct kt_tasks *tasks,
		     const struct kt_source *source);
void kt_triggers_free(struct kt_triggers *triggers);
/* Returns 0 or -ENOMEM. */
int kt_trigger_list_cgroup(struct kt_trigger *trigger, uint64_t id, bool is_listed);

static inline bool kt_triggers_watch(const struct kt_triggers *triggers, uint32_t watch)
{
	return triggers->shortest_ticks[watch] != UINT64_MAX;
}

static inline struct kt_stall *kt_task_stall(struct kt_task *task, uint32_t watch)
{
	if (watch == KUTAP_WATCH_SYSCALL)
		return &task->call;
	if (watch == KUTAP_WATCH_RUNQUEUE)
		return &task->wait;
	return watch == KUTAP_WATCH_BLOCKED ? &task->blocked : &task->awake;
}

void kt_triggers_check(struct kt_triggers *triggers, uint32_t watch, struct kt_task *task,
		       uint64_t ticks, uint32_t flags);

/* The end of a task's system call, its wait for a CPU, its sleep or its time awake. */
static inline void kt_triggers_end_stall(struct kt_triggers *triggers, uint32_t watch,
					 struct kt_task *task, uint64_t ticks)
{
	struct kt_stall *stall = kt_task_stall(task, watch);

	if (unlikely(ticks - stall->since_ticks > triggers->shortest_ticks[watch]))
		kt_triggers_check(triggers, watch, task, ticks, 0);
	stall->since_ticks = 0;
}

/* With times_switches. It comes after prev's wait for a CPU has begun, and before next's ends. */
void kt_triggers_see_switch(struct kt_triggers *triggers, struct kt_task *prev, uint32_t state,
			    struct kt_task *next, uint64_t ticks);
/* The reader is NULL if it is not known. */
void kt_triggers_check_request(struct kt_triggers *triggers, const struct kt_task *reader,
			       const struct kt_timed_stall *stall);
/* Returns 0 or -ENOMEM. */
int kt_triggers_see_mark(struct kt_triggers *triggers, const struct kt_task *task, uint8_t kind,
			 uint64_t id, const char label[KUTAP_MARK_LABEL_BYTES], uint64_t ticks);
/* Finds the stalls that have not ended. All records up to those ticks must have been seen. */
void kt_triggers_scan(struct kt_triggers *triggers, uint64_t ticks);

/* Reports that the ends of the unfinished stalls will not be seen. */
void kt_triggers_stop(struct kt_triggers *triggers);

bool kt_triggers_have_fired(const struct kt_triggers *triggers);
bool kt_triggers_take(struct kt_triggers *triggers, struct kutap_ioc_firing *firing);

#endif
