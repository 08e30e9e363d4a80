// SPDX-License-Identifier: MIT
#include "record/tracefs/tasks.h"

#include <errno.h>
#include <limits.h>
#include <linux/sched.h>
#include <stdlib.h>
#include <string.h>

#include "record/procfs.h"
#include "record/system.h"

#ifndef CLONE_INTO_CGROUP
#define CLONE_INTO_CGROUP 0x200000000ULL
#endif

/* How io_uring and vhost make their workers, which join a process but never run its code. */
#define WORKER_FLAGS (CLONE_THREAD | CLONE_UNTRACED)
/* /proc rounds start times, and a fork's record comes a little after its own. */
#define SAME_START_NS (100 * NS_PER_MS)

void kt_tasks_init(struct kt_tasks *tasks, const struct kt_options *options)
{
	int64_t difference_ns = kt_clock_ns(CLOCK_BOOTTIME) - kt_monotonic_ns();

	tasks->options = options;
	tasks->can_read_proc = kt_proc_in_init_pidns();
	if (tasks->can_read_proc)
		kt_namespace_roots_find(&tasks->cgroup_roots, &options->cgroups);
	/* Rounded, so that every recording gives a thread the same start. */
	difference_ns += kt_monotonic_offset_ns();
	tasks->boot_minus_monotonic_ns = difference_ns - difference_ns % (10 * NS_PER_MS);
}

static struct kt_task **entry_of(struct kt_tasks *tasks, uint32_t tid)
{
	struct kt_task ***page = &tasks->pages[(tid & KUTAP_TID_MASK) / KT_TASKS_PER_PAGE];

	if (!*page)
		*page = calloc(KT_TASKS_PER_PAGE, sizeof(struct kt_task *));
	return *page ? &(*page)[tid % KT_TASKS_PER_PAGE] : NULL;
}

void kt_tasks_forget(struct kt_tasks *tasks, struct kt_task *task)
{
	uint32_t tid = task->public.tid;

	tasks->pages[tid / KT_TASKS_PER_PAGE][tid % KT_TASKS_PER_PAGE] = NULL;
	if (task->running_on)
		*task->running_on = NULL;
	LIST_REMOVE(task, link);
	free(task->sleep_stack);
	free(task->socket_step);
	free(task);
}

void kt_tasks_free(struct kt_tasks *tasks)
{
	for (struct kt_task *task = LIST_FIRST(&tasks->all), *next; task; task = next) {
		next = LIST_NEXT(task, link);
		free(task->sleep_stack);
		free(task->socket_step);
		free(task);
	}
	for (size_t i = 0; i < ARRAY_SIZE(tasks->pages); i++)
		free(tasks->pages[i]);
}

static size_t positions_bytes(const struct kt_tasks *tasks)
{
	const struct kt_cgroup_layout *layout = &tasks->options->cgroups;

	return kt_cgroup_layout_has_v1(layout) ? layout->count * sizeof(struct kt_cgroup_position)
					       : 0;
}

/* Replaces any task that had this tid. */
static struct kt_task *add(struct kt_tasks *tasks, uint32_t tid, uint32_t pid)
{
	struct kt_task **slot = entry_of(tasks, tid);
	struct kt_task *task = slot ? calloc(1, sizeof(*task) + positions_bytes(tasks)) : NULL;

	if (!task)
		return NULL;
	if (positions_bytes(tasks))
		task->positions = (struct kt_cgroup_position *)(task + 1);
	if (*slot)
		kt_tasks_forget(tasks, *slot);
	task->public = (struct kutap_thread){
		.tid = tid & KUTAP_TID_MASK,
		.pid = pid,
		.name = task->name,
		.process_name = task->process_name,
		.priority = KT_DEFAULT_PRIORITY,
	};
	LIST_INSERT_HEAD(&tasks->all, task, link);
	return *slot = task;
}

static void set_cgroup(struct kt_task *task, struct kt_membership membership)
{
	task->membership = membership;
	task->public.cgroup_id = membership.cgroup_id;
}

static void copy_cgroup(const struct kt_tasks *tasks, struct kt_task *task,
			const struct kt_task *from)
{
	set_cgroup(task, from->membership);
	if (unlikely(task->positions) && from->positions)
		memcpy(task->positions, from->positions, positions_bytes(tasks));
}

static void inherit(const struct kt_tasks *tasks, struct kt_task *task, const struct kt_task *from)
{
	memcpy(task->name, from->name, sizeof(task->name));
	memcpy(task->process_name, from->process_name, sizeof(task->process_name));
	copy_cgroup(tasks, task, from);
	task->public.flags = from->public.flags;
	task->public.priority = from->public.priority;
	task->uid = from->uid;
	task->is_32_bit = from->is_32_bit;
	task->width_is_known = from->width_is_known;
}

void kt_tasks_move(struct kt_tasks *tasks, struct kt_task *task, uint64_t cgroup_id,
		   const char *path)
{
	const struct kt_cgroup_layout *layout = &tasks->options->cgroups;
	const struct kt_hierarchy *hierarchy =
		kt_hierarchy_find(layout, KUTAP_CGROUP_HIERARCHY(cgroup_id));
	struct kt_cgroup_position position = kt_cgroup_position_of(tasks->options, cgroup_id, path);

	if (!hierarchy)
		return;
	if (task->positions) {
		task->positions[hierarchy - layout->all] = position;
		position.membership = kt_membership_choose(task->positions, layout->count);
	}
	set_cgroup(task, position.membership);
	task->has_own_cgroup = task->public.tid != task->public.pid;
}

void kt_task_rename(struct kt_task *task, const void *name, size_t bytes)
{
	strncpy(task->name, name, MIN(bytes, sizeof(task->name) - 1));
	task->name[MIN(bytes, sizeof(task->name) - 1)] = '\0';
	if (task->public.tid == task->public.pid)
		memcpy(task->process_name, task->name, sizeof(task->name));
}

static void read_stat(const struct kt_tasks *tasks, struct kt_task *task)
{
	struct kt_proc_status status;
	struct kt_proc_stat stat;

	task->is_unread = false;
	if (!tasks->can_read_proc || !kt_proc_status(task->public.tid, &status))
		return;
	task->public.pid = status.pid;
	task->uid = status.uid;
	if (!kt_proc_stat(task->public.tid, &status, &stat))
		return;
	kt_task_rename(task, stat.name, sizeof(stat.name));
	task->public.flags = stat.is_kernel ? KUTAP_THREAD_KERNEL : 0;
	task->public.priority = stat.priority;
	task->public.start_monotonic_ns = kt_proc_start_ns(&stat, tasks->boot_minus_monotonic_ns);
}

static bool read_positions(const struct kt_tasks *tasks, uint32_t tid,
			   struct kt_cgroup_position *positions)
{
	return tasks->can_read_proc &&
	       kt_cgroup_positions_read(tasks->options, &tasks->cgroup_roots, tid, positions);
}

static void read_cgroup(const struct kt_tasks *tasks, struct kt_task *task)
{
	struct kt_cgroup_position only, *positions = task->positions ?: &only;

	if (read_positions(tasks, task->public.tid, positions))
		set_cgroup(task, kt_membership_choose(positions, tasks->options->cgroups.count));
}

/* In v1 a thread may well be apart from its leader, as those of a virtual machine's CPUs are. */
static void read_own_cgroup(const struct kt_tasks *tasks, struct kt_task *task)
{
	struct kt_cgroup_position leaders[KT_MAX_HIERARCHIES];

	if (!task->positions || task->has_own_cgroup ||
	    !read_positions(tasks, task->public.pid, leaders) ||
	    !read_positions(tasks, task->public.tid, task->positions))
		return;
	set_cgroup(task, kt_membership_choose(task->positions, tasks->options->cgroups.count));
	task->has_own_cgroup =
		task->membership.cgroup_id !=
		kt_membership_choose(leaders, tasks->options->cgroups.count).cgroup_id;
}

static struct kt_task *add_from_proc(struct kt_tasks *tasks, uint32_t tid)
{
	struct kt_task *task = add(tasks, tid, tid);

	if (!task)
		return NULL;
	read_stat(tasks, task);
	read_cgroup(tasks, task);
	return task;
}

struct kt_task *kt_tasks_get(struct kt_tasks *tasks, uint32_t tid)
{
	struct kt_task *task = kt_tasks_find(tasks, tid) ?: add_from_proc(tasks, tid);
	const struct kt_task *leader;

	if (!task || task->public.pid == task->public.tid)
		return task;
	if (unlikely(task->is_unread)) {
		read_stat(tasks, task);
		read_own_cgroup(tasks, task);
	}
	leader = kt_tasks_find(tasks, task->public.pid);
	if (leader) {
		memcpy(task->process_name, leader->name, sizeof(task->process_name));
		if (!task->has_own_cgroup)
			copy_cgroup(tasks, task, leader);
	}
	return task;
}

/* Most threads never run, so one that is not a leader is read from /proc only when it does. */
static int scan_thread(uint32_t pid, uint32_t tid, void *context)
{
	struct kt_tasks *tasks = context;
	const struct kt_task *before = kt_tasks_find(tasks, tid), *leader;
	int64_t old_start_ns = before ? before->public.start_monotonic_ns : 0;
	struct kt_task *task = tid == pid ? add_from_proc(tasks, tid) : add(tasks, tid, pid);

	if (!task)
		return -ENOMEM;
	leader = kt_tasks_find(tasks, pid);
	if (tid != pid && leader)
		inherit(tasks, task, leader);
	task->is_unread = tid != pid;
	if (old_start_ns && task->is_unread) {
		read_stat(tasks, task);
		read_own_cgroup(tasks, task);
	}
	if (old_start_ns &&
	    llabs((int64_t)task->public.start_monotonic_ns - old_start_ns) < SAME_START_NS)
		task->public.start_monotonic_ns = old_start_ns;
	return 0;
}

int kt_tasks_scan(struct kt_tasks *tasks)
{
	struct kt_task *task, *next;
	int err;

	for (task = LIST_FIRST(&tasks->all); task; task = LIST_NEXT(task, link))
		task->is_stale = true;
	err = tasks->can_read_proc ? kt_proc_walk(scan_thread, tasks) : 0;
	for (task = LIST_FIRST(&tasks->all); task; task = next) {
		next = LIST_NEXT(task, link);
		if (task->is_stale)
			kt_tasks_forget(tasks, task);
	}
	return err;
}

struct kt_task *kt_tasks_fork(struct kt_tasks *tasks, const struct kt_task *parent, uint32_t tid,
			      uint64_t clone_flags, uint64_t start_ns)
{
	struct kt_task *task =
		add(tasks, tid, clone_flags & CLONE_THREAD ? parent->public.pid : tid);

	if (!task)
		return NULL;
	inherit(tasks, task, parent);
	if ((clone_flags & WORKER_FLAGS) == WORKER_FLAGS)
		task->public.flags |= KUTAP_THREAD_KERNEL;
	task->public.start_monotonic_ns = start_ns;
	task->has_own_cgroup = parent->has_own_cgroup && clone_flags & CLONE_THREAD;
	if (clone_flags & CLONE_INTO_CGROUP)
		read_cgroup(tasks, task);
	return task;
}

struct kt_task *kt_tasks_make_leader(struct kt_tasks *tasks, struct kt_task *task)
{
	uint32_t pid = task->public.pid;
	struct kt_task **slot = entry_of(tasks, pid);

	if (!slot)
		return NULL;
	if (*slot) {
		task->public.start_monotonic_ns = (*slot)->public.start_monotonic_ns;
		kt_tasks_forget(tasks, *slot);
	}
	tasks->pages[task->public.tid / KT_TASKS_PER_PAGE][task->public.tid % KT_TASKS_PER_PAGE] =
		NULL;
	task->public.tid = pid & KUTAP_TID_MASK;
	return *slot = task;
}

static int list_some(const struct kt_tasks *tasks, struct kt_thread_list *list, bool urgent)
{
	for (struct kt_task *task = LIST_FIRST(&tasks->all); task; task = LIST_NEXT(task, link)) {
		const struct kt_task *leader = kt_tasks_find(tasks, task->public.pid) ?: task;
		struct kutap_thread_state_entry entry = {
			.tid = task->public.tid,
			.slot = KUTAP_SLOT_NONE,
			.state = KUTAP_TASK_UNKNOWN,
			.thread.pid = task->public.pid,
			.thread.start_ns = task->public.start_monotonic_ns,
			.thread.cgroup_id =
				(task->has_own_cgroup ? task : leader)->public.cgroup_id,
		};

		if (task->running_on || urgent != (task == leader || task->left_blocked))
			continue;
		memcpy(entry.thread.process_name, leader->name, sizeof(leader->name));
		if (kt_thread_list_add(list, &entry))
			return -ENOMEM;
	}
	return 0;
}

/* There may be no time to ask /proc about all, so leaders and blocked threads come first. */
int kt_tasks_list(const struct kt_tasks *tasks, struct kt_thread_list *list)
{
	list->is_from_proc = true;
	list->boot_minus_monotonic_ns = tasks->boot_minus_monotonic_ns;
	if (!tasks->can_read_proc)
		return 0;
	return list_some(tasks, list, true) ?: list_some(tasks, list, false);
}
