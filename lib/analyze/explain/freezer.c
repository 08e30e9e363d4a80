// SPDX-License-Identifier: MIT
/* A frozen thread's culprit is whoever froze its cgroup, who need not be the one that thaws it. */

#include "analyze/explain/timeline.h"

struct freeze {
	const struct kutap_thread *thread; /* who froze the cgroup; NULL once it is thawed */
};

/* By path, since on a hybrid host a thread may have the id of its cgroup in a v1 hierarchy. */
static uint64_t cgroup_hash(const struct kt_timeline *timeline, uint64_t cgroup_id)
{
	const char *path = kutap_trace_cgroup_path(timeline->trace, cgroup_id);

	return path ? kt_hash(path, strlen(path), 0) : kt_mix(0, cgroup_id);
}

static struct freeze *find_freeze(const struct kt_timeline *timeline, uint64_t cgroup_id)
{
	return kt_table_find(&timeline->freezers, cgroup_hash(timeline, cgroup_id), NULL, NULL);
}

void kt_freezer_add_event(struct kt_timeline *timeline, struct kt_task *task,
			  const struct kutap_event *event)
{
	bool is_victim = event->type == KUTAP_EVENT_FROZEN;
	struct freeze *freeze =
		find_freeze(timeline, is_victim ? event->thread->cgroup_id : event->detail);

	if (is_victim) {
		task->is_frozen = true;
		task->freezer = freeze ? freeze->thread : NULL;
		return;
	}
	if (!freeze)
		freeze = kt_table_add_new(&timeline->freezers, cgroup_hash(timeline, event->detail),
					  sizeof(*freeze));
	if (freeze)
		freeze->thread = event->thread;
	else
		timeline->out_of_memory = true;
}

void kt_freezer_blame(struct kt_timeline *timeline, struct kt_task *task, struct kt_segment *sleep)
{
	struct freeze *freeze;

	if (task->is_frozen && sleep->cause == KUTAP_CAUSE_STOPPED) {
		sleep->other = task->freezer;
		sleep->name = NULL;
		sleep->flags = (sleep->flags & ~KT_SEGMENT_BY_IRQ_THREAD) | KT_SEGMENT_FROZEN |
			       KT_SEGMENT_BLOCKER;
		freeze = find_freeze(timeline, task->thread->cgroup_id);
		if (freeze && freeze->thread == task->freezer && !task->is_peeked)
			freeze->thread = NULL;
	}
	task->is_frozen = false;
}
