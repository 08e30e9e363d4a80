// SPDX-License-Identifier: GPL-2.0-only
/* Threads being made, renamed, replaced, frozen and ended. */
#include "recording.h"
#include "tracepoints.h"

static void on_new_task(void *data, struct task_struct *task, u64 clone_flags)
{
	kutap_record_about(data, KUTAP_ENTRY_FORK, task, 0);
}

static void on_older_new_task(void *data, struct task_struct *task, unsigned long clone_flags)
{
	on_new_task(data, task, clone_flags);
}

/* It fires before the name changes. */
static void on_rename(void *data, struct task_struct *task, const char *name)
{
	struct kutap_hold hold = kutap_hold(data);

	if (task->pid && kutap_room(hold.writer, hold.now, KUTAP_CLASS_SCHED)) {
		kutap_put_thread(hold.writer, hold.now, task, name);
		kutap_ring_put(&hold.writer->ring, hold.now,
			       KUTAP_ENTRY(KUTAP_ENTRY_RENAME, task->pid), 1);
	}
	kutap_let_go(hold);
}

/* A thread that was not its process's first has just taken that one's id. */
static void on_exec(void *data, struct task_struct *task, pid_t old_tid,
		    struct linux_binprm *binary)
{
	struct kutap_hold hold = kutap_hold(data);

	WRITE_ONCE(hold.writer->thread->tid, task->pid);
	if (kutap_room(hold.writer, hold.now, KUTAP_CLASS_SCHED)) {
		kutap_put_state(hold.writer, hold.now, task);
		kutap_ring_put(&hold.writer->ring, hold.now, KUTAP_ENTRY(KUTAP_ENTRY_EXEC, old_tid),
			       1);
	}
	kutap_let_go(hold);
}

static void on_older_exit(void *data, struct task_struct *task)
{
	struct kutap_hold hold = kutap_hold(data);

	if (kutap_room(hold.writer, hold.now, KUTAP_CLASS_SCHED))
		kutap_ring_put(&hold.writer->ring, hold.now, KUTAP_ENTRY(KUTAP_ENTRY_EXIT, 0), 1);
	kutap_let_go(hold);
}

static void on_exit(void *data, struct task_struct *task, bool group_dead)
{
	on_older_exit(data, task);
}

/* It fires in the writer of cgroup.freeze, for that cgroup and each below it. */
static void on_freeze(void *data, struct cgroup *cgroup, const char *path)
{
	u64 id = kutap_cgroup_id(cgroup);

	kutap_record_payload(data, KUTAP_RECORD_FREEZE, 0, &id, 1);
}

static const struct kutap_probe probes[] = {
	KUTAP_PROBE(task_newtask, on_new_task),
	KUTAP_PROBE(task_newtask, on_older_new_task),
	KUTAP_PROBE(task_rename, on_rename),
	KUTAP_PROBE(sched_process_exec, on_exec),
	KUTAP_PROBE(sched_process_exit, on_exit),
	KUTAP_PROBE(sched_process_exit, on_older_exit),
	KUTAP_PROBE(cgroup_freeze, on_freeze, .optional = true),
	{},
};

const struct kutap_hook kutap_task_hook = { .probes = probes };
