// SPDX-License-Identifier: GPL-2.0-only
/* Fork, rename, exec, exit and the cgroup freezer. */
#include "recording.h"
#include "tracepoints.h"

static void on_new_task(void *data, struct task_struct *task, u64 clone_flags)
{
	kutap_record_fork(data, task);
}

static void on_older_new_task(void *data, struct task_struct *task, unsigned long clone_flags)
{
	on_new_task(data, task, clone_flags);
}

/* task_rename fires before the name changes. */
static void on_rename(void *data, struct task_struct *task, const char *name)
{
	struct kutap_writer_ctx ctx = kutap_writer_begin(data);

	if (task->pid && kutap_reserve(ctx.writer, ctx.now, KUTAP_CLASS_SCHED)) {
		kutap_emit_thread(ctx.writer, ctx.now, task, name);
		kutap_ring_put(&ctx.writer->ring, ctx.now,
			       KUTAP_ENTRY(KUTAP_ENTRY_RENAME, task->pid), 1);
	}
	kutap_writer_end(ctx);
}

/* A non-leader thread that execs has just taken its leader's tid. */
static void on_exec(void *data, struct task_struct *task, pid_t old_tid,
		    struct linux_binprm *binary)
{
	struct kutap_writer_ctx ctx = kutap_writer_begin(data);

	WRITE_ONCE(ctx.writer->thread->tid, task->pid);
	if (kutap_reserve(ctx.writer, ctx.now, KUTAP_CLASS_SCHED)) {
		kutap_emit_state(ctx.writer, ctx.now, task);
		kutap_ring_put(&ctx.writer->ring, ctx.now, KUTAP_ENTRY(KUTAP_ENTRY_EXEC, old_tid),
			       1);
	}
	kutap_writer_end(ctx);
}

static void on_older_exit(void *data, struct task_struct *task)
{
	struct kutap_writer_ctx ctx = kutap_writer_begin(data);

	if (kutap_reserve(ctx.writer, ctx.now, KUTAP_CLASS_SCHED))
		kutap_ring_put(&ctx.writer->ring, ctx.now, KUTAP_ENTRY(KUTAP_ENTRY_EXIT, 0), 1);
	kutap_writer_end(ctx);
}

static void on_exit(void *data, struct task_struct *task, bool group_dead)
{
	on_older_exit(data, task);
}

/* cgroup_freeze fires in the writer of cgroup.freeze, for that cgroup and each below it. */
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
