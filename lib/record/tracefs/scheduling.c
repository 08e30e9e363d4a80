// SPDX-License-Identifier: MIT
/* Switches, wakeups, throttling, forks, renames, cgroup moves, execs and exits. */
#include <errno.h>
#include <limits.h>
#include <sys/syscall.h>

#include "record/tracefs/translator.h"

#define NR_32_BIT_FUTEX 240
#define NR_32_BIT_FUTEX_TIME64 422

/* sched_switch's prev_state, since Linux 4.14. None, or one above these, means runnable. */
enum {
	REPORT_SLEEPING = 0x01,
	REPORT_BLOCKED = 0x02,
	REPORT_STOPPED = 0x04 | 0x08,
	REPORT_DEAD = 0x10 | 0x20,
	REPORT_PARKED = 0x40 | 0x80,
};

/* A record's common_flags. */
enum {
	COMMON_FLAGS_OFFSET = 2,
	IN_HARDIRQ = 0x08,
	IN_SOFTIRQ = 0x10,
};

/* Stops by a signal, and waits in vfork, pass through cgroup v2's freezer too, in other states. */
static bool is_frozen(const struct kt_task *task, uint64_t state)
{
	return state & task->frozen_state;
}

static uint32_t off_cpu_state(const struct kt_task *task, uint64_t state)
{
	if (unlikely(is_frozen(task, state)))
		return KUTAP_TASK_STOPPED;
	if (state & REPORT_SLEEPING)
		return KUTAP_TASK_SLEEPING;
	if (state & REPORT_BLOCKED)
		return task->awaits_io ? KUTAP_TASK_IO : KUTAP_TASK_BLOCKED;
	if (state & REPORT_STOPPED)
		return KUTAP_TASK_STOPPED;
	if (state & REPORT_DEAD)
		return KUTAP_TASK_DEAD;
	return state & REPORT_PARKED ? KUTAP_TASK_PARKED : KUTAP_TASK_RUNNABLE;
}

static bool is_in_futex(const struct kt_task *task)
{
	if (task->call_flags)
		return task->number == NR_32_BIT_FUTEX || task->number == NR_32_BIT_FUTEX_TIME64;
	return task->number == SYS_futex;
}

static void rename_from(struct kt_task *task, const struct kt_binding *binding, size_t field,
			const struct kt_record *record)
{
	size_t bytes;
	const void *name =
		kt_field_contents(&binding->fields[field], record->data, record->bytes, &bytes);

	if (name)
		kt_task_rename(task, name, bytes);
}

/* The thread that a record is about. Fields: its id, name and priority. */
static struct kt_task *record_task(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
				   const struct kt_record *record)
{
	struct kt_task *task = kt_task_on(cpu, kt_number(binding, 0, record));

	if (task && task->public.tid) {
		char name[sizeof(task->name)];

		kt_copy_text(binding, 1, record, name, sizeof(name));
		if (strcmp(name, task->former_name) != 0) {
			kt_task_rename(task, name, sizeof(name));
			*task->former_name = '\0';
		}
		task->public.priority = kt_number(binding, 2, record);
	}
	return task;
}

static void sched_out(struct kt_traced_cpu *cpu, struct kt_task *task, uint32_t prev_state)
{
	if (prev_state == KUTAP_TASK_SLEEPING && cpu->encoder.frames.syscall && is_in_futex(task) &&
	    cpu->translator->source->hooks & KUTAP_HOOK_BIT(FUTEX))
		KT_EMIT(cpu, KUTAP_EVENT_FUTEX, .code = task->arguments[1],
			.detail = task->arguments[0]);
	if (task->call_use && (prev_state == KUTAP_TASK_SLEEPING ||
			       prev_state == KUTAP_TASK_BLOCKED || prev_state == KUTAP_TASK_IO))
		kt_files_see_sleep(cpu, prev_state == KUTAP_TASK_SLEEPING);
	if (unlikely(task->lock) && prev_state == KUTAP_TASK_BLOCKED)
		kt_emit_lock(cpu);
	if (prev_state != KUTAP_TASK_RUNNABLE) {
		task->awaits_io = false;
		task->frozen_state = 0;
	}
	task->left_ticks = cpu->ticks;
	task->left_blocked = prev_state == KUTAP_TASK_BLOCKED || prev_state == KUTAP_TASK_IO;
	task->fault_frame = cpu->encoder.frames.fault;
	task->softirq_frame = cpu->encoder.frames.softirq;
	task->wait = (struct kt_stall){ prev_state == KUTAP_TASK_RUNNABLE ? cpu->ticks : 0 };
}

/* Fields: next_pid, next_comm, next_prio, prev_state, prev_prio. */
int kt_on_switch(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		 const struct kt_record *record)
{
	struct kt_task *prev = cpu->task, *next = record_task(cpu, binding, record);
	uint64_t state = kt_number(binding, 3, record);
	int32_t priority = kt_number(binding, 4, record);
	uint32_t prev_state = off_cpu_state(prev, state);
	bool is_known;

	if (!next)
		return -ENOMEM;
	if (prev->public.tid) {
		prev->public.priority = priority;
		kt_emit_state_if_changed(cpu);
		if (unlikely(is_frozen(prev, state)))
			KT_EMIT(cpu, KUTAP_EVENT_FROZEN);
		sched_out(cpu, prev, prev_state);
	}
	is_known = kt_call_is_known(cpu, next);
	KT_EMIT(cpu, KUTAP_EVENT_SWITCH, .code = prev_state, .other = &next->public,
		.detail = kt_resumed_call(cpu, next), .flags = is_known ? 0 : KT_FLAG_UNSURE);
	kt_set_current(cpu, next);
	if (unlikely(next->sleep_stack))
		kt_kernel_stacks_end_sleep(cpu, next);
	if (unlikely(next->fault_frame | next->softirq_frame))
		kt_emit_state(cpu, next->fault_frame, next->softirq_frame);
	next->fault_frame = next->softirq_frame = 0;
	if (unlikely(cpu->translator->triggers.times_switches))
		kt_triggers_see_switch(&cpu->translator->triggers, prev, prev_state, next,
				       cpu->ticks);
	kt_triggers_end_stall(&cpu->translator->triggers, KUTAP_WATCH_RUNQUEUE, next, cpu->ticks);
	if (prev_state == KUTAP_TASK_DEAD && prev->public.tid && prev != next)
		kt_tasks_forget(&cpu->translator->tasks, prev);
	return 0;
}

/* A KUTAP_WAKER_*, or 0 if the waker is the thread or an interrupt whose start was recorded. */
static uint32_t unseen_waker(const struct kt_traced_cpu *cpu, const struct kt_record *record)
{
	uint8_t flags = ((const uint8_t *)record->data)[COMMON_FLAGS_OFFSET];

	if (!(flags & IN_HARDIRQ))
		return flags & IN_SOFTIRQ && !cpu->encoder.frames.softirq ? KUTAP_WAKER_SOFTIRQ : 0;
	if (cpu->encoder.frames.irq)
		return 0;
	return cpu->in_hrtimer ? KUTAP_WAKER_HRTIMER : KUTAP_WAKER_IRQ;
}

/* The detail says whether it begins. */
int kt_on_hrtimer(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		  const struct kt_record *record)
{
	cpu->in_hrtimer = binding->detail &&
			  ((const uint8_t *)record->data)[COMMON_FLAGS_OFFSET] & IN_HARDIRQ;
	return 0;
}

/* Fields: pid, comm, prio, target_cpu. With a detail, the thread is queued at once. */
int kt_on_wakeup(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		 const struct kt_record *record)
{
	struct kt_task *task = record_task(cpu, binding, record);

	if (!task)
		return -ENOMEM;
	KT_EMIT(cpu, KUTAP_EVENT_WAKEUP, .other = &task->public,
		.value = kt_number(binding, 3, record),
		.flags = KT_FLAG_WAKER(unseen_waker(cpu, record)));
	return binding->detail ? kt_on_queued(cpu, binding, record) : 0;
}

/* Unlike sched_waking, this is ordered with the thread's switches. Fields: pid. */
int kt_on_queued(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		 const struct kt_record *record)
{
	struct kt_task *task = kt_task_on(cpu, kt_number(binding, 0, record));

	if (!task)
		return -ENOMEM;
	kt_triggers_end_stall(&cpu->translator->triggers, KUTAP_WATCH_BLOCKED, task, cpu->ticks);
	if (task->public.tid && !task->running_on &&
	    task->wait.since_ticks <= cpu->translator->triggers.gap_until_ticks)
		task->wait = (struct kt_stall){ cpu->ticks };
	return 0;
}

/* Fields: pid, comm, prio, dest_cpu. */
int kt_on_migration(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		    const struct kt_record *record)
{
	struct kt_task *task = record_task(cpu, binding, record);

	if (!task)
		return -ENOMEM;
	KT_EMIT(cpu, KUTAP_EVENT_MIGRATE, .other = &task->public,
		.value = kt_number(binding, 3, record));
	return 0;
}

int kt_on_io_wait(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		  const struct kt_record *record)
{
	cpu->task->awaits_io = true;
	return 0;
}

/* The detail is the version of the freezer that the thread has entered. */
int kt_on_freezer(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		  const struct kt_record *record)
{
	cpu->task->frozen_state = binding->detail == 2 ? REPORT_SLEEPING : REPORT_BLOCKED;
	return 0;
}

/* Fields: id. */
int kt_on_freeze(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		 const struct kt_record *record)
{
	KT_EMIT(cpu, KUTAP_EVENT_FREEZE, .detail = kt_number(binding, 0, record));
	return 0;
}

static bool has_task_hook(const struct kt_traced_cpu *cpu)
{
	return cpu->translator->source->hooks & KUTAP_HOOK_BIT(TASK);
}

/* Fields: pid, comm, clone_flags. */
int kt_on_new_task(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		   const struct kt_record *record)
{
	uint32_t tid = kt_number(binding, 0, record) & KUTAP_TID_MASK;
	const struct kt_task *parent = cpu->task;
	struct kt_task *task;

	/* The idle thread of a CPU that comes online. */
	if (!tid || tid == parent->public.tid)
		return 0;
	task = kt_tasks_fork(&cpu->translator->tasks, parent, tid, kt_number(binding, 2, record),
			     cpu->ticks << KT_TRACEFS_CLOCK_SHIFT);
	if (!task)
		return -ENOMEM;
	rename_from(task, binding, 1, record);
	task->known_ticks = cpu->ticks;
#ifdef __x86_64__
	/* Only here does a child show a return from its parent's call. */
	task->in_call = parent->in_call && !(task->public.flags & KUTAP_THREAD_KERNEL);
	task->number = parent->number;
	task->call_flags = parent->call_flags;
#endif
	if (has_task_hook(cpu))
		KT_EMIT(cpu, KUTAP_EVENT_FORK, .other = &task->public);
	return 0;
}

/* Fields: newcomm, oldcomm, and pid, which some kernels lack. */
int kt_on_rename(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		 const struct kt_record *record)
{
	struct kt_task *task = cpu->task;
	char old_name[KUTAP_COMM_BYTES];

	if (*binding->fields[2].name) {
		task = kt_task_on(cpu, kt_number(binding, 2, record));
		if (!task)
			return -ENOMEM;
	} else {
		/* Any other thread's new name comes with its next switch. */
		kt_copy_text(binding, 1, record, old_name, sizeof(old_name));
		if (strcmp(old_name, task->name) != 0)
			return 0;
	}
	if (!task->public.tid)
		return 0;
	memcpy(task->former_name, task->name, sizeof(task->name));
	rename_from(task, binding, 0, record);
	if (has_task_hook(cpu))
		KT_EMIT(cpu, KUTAP_EVENT_RENAME, .other = &task->public);
	return 0;
}

/* Fields: old_pid. */
int kt_on_exec(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
	       const struct kt_record *record)
{
	struct kt_task *task = cpu->task;

	task->public.flags &= ~KUTAP_THREAD_KERNEL;
	task->width_is_known = false;
	if (has_task_hook(cpu))
		KT_EMIT(cpu, KUTAP_EVENT_EXEC, .thread = &task->public,
			.value = kt_number(binding, 0, record));
	return 0;
}

/* Fields: comm. If its start was lost, and /proc no longer knew it, this is its only name. */
int kt_on_exit(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
	       const struct kt_record *record)
{
	struct kt_task *task = cpu->task;

	if (task->public.tid && !*task->name) {
		rename_from(task, binding, 0, record);
		KT_EMIT(cpu, KUTAP_EVENT_RENAME, .other = &task->public);
	}
	KT_EMIT(cpu, KUTAP_EVENT_EXIT);
	return 0;
}

/* Applies a process's new cgroup to its running threads, without waiting for a switch. */
static void update_process(struct kt_translator *translator, uint32_t pid, uint64_t ticks)
{
	for (uint32_t id = 0; id < translator->cpu_end; id++) {
		struct kt_traced_cpu *cpu = translator->cpus[id];

		if (!cpu || !cpu->task || cpu->task->public.pid != pid)
			continue;
		cpu->ticks = MAX(cpu->ticks, ticks);
		kt_task_on(cpu, cpu->task->public.tid);
		kt_emit_state_if_changed(cpu);
	}
}

/* Fields: pid, dst_root, dst_id, dst_path. */
int kt_on_cgroup_move(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		      const struct kt_record *record)
{
	char path[PATH_MAX];
	struct kt_task *task;

	task = kt_task_on(cpu, kt_number(binding, 0, record));
	if (!task)
		return -ENOMEM;
	kt_copy_text(binding, 3, record, path, sizeof(path));
	kt_tasks_move(&cpu->translator->tasks, task,
		      KUTAP_CGROUP_ID(kt_number(binding, 1, record), kt_number(binding, 2, record)),
		      path);
	update_process(cpu->translator, task->public.pid, cpu->ticks);
	return 0;
}

/* Fields: cgroup, cpu, hierarchy. The detail is the type of event. */
int kt_on_throttle(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		   const struct kt_record *record)
{
	uint64_t cgroup_id =
		KUTAP_CGROUP_ID(kt_number(binding, 2, record), kt_number(binding, 0, record));
	uint16_t queue = kt_number(binding, 1, record);

	KT_EMIT(cpu, binding->detail, .code = queue, .detail = cgroup_id,
		.value = cgroup_id << 16 | queue);
	return 0;
}
