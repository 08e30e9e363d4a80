// SPDX-License-Identifier: MIT
#include <sys/syscall.h>

#include "base/table.h"
#include "record/tracefs/translator.h"

/* Stands for all of a process's descriptors. */
#define EVERY_FD UINT32_MAX
/* Bounds the recorder's work in /proc. The rest wait for the next time. */
#define LOOKUPS_AT_ONCE 64
/* A file may be renamed while it is open. */
#define RECHECK_NS NS_PER_S

static size_t slot_of(uint32_t id, uint32_t fd, size_t slots)
{
	return kt_mix(0, (uint64_t)id << 32 | fd) % slots;
}

static uint32_t closed_fd(const struct kt_task *task)
{
	switch (task->number) {
	case SYS_close:
		return task->arguments[0];
#ifdef SYS_dup2
	case SYS_dup2:
#endif
	case SYS_dup3:
		return task->arguments[1];
	default:
		return EVERY_FD;
	}
}

void kt_files_see_close(struct kt_traced_cpu *cpu)
{
	const struct kt_task *task = cpu->task;
	size_t slot = slot_of(task->public.pid, closed_fd(task), KT_CLOSE_TIMES);

	cpu->translator->files.close_ticks[slot] = cpu->ticks;
}

/* Whether its descriptor has surely been the same file ever since it was first asked for. */
static bool is_current(const struct kt_translator *translator, const struct kt_file_name *name)
{
	const uint64_t *close_ticks = translator->files.close_ticks;

	return name->since_ticks >= translator->triggers.gap_until_ticks &&
	       name->since_ticks > close_ticks[slot_of(name->pid, name->fd, KT_CLOSE_TIMES)] &&
	       name->since_ticks > close_ticks[slot_of(name->pid, EVERY_FD, KT_CLOSE_TIMES)];
}

static uint32_t fd_of_call(const struct kt_task *task)
{
	return task->arguments[task->number == SYS_sendfile];
}

static size_t slot_of_call(const struct kt_task *task)
{
	return slot_of(task->public.tid, fd_of_call(task), KT_FILE_NAMES);
}

static bool is_for_call(const struct kt_translator *translator, const struct kt_file_name *name,
			const struct kt_task *task)
{
	return name->tid == task->public.tid && name->fd == fd_of_call(task) &&
	       name->thread_start_ns == task->public.start_monotonic_ns &&
	       is_current(translator, name);
}

void kt_files_see_sleep(struct kt_traced_cpu *cpu, bool is_interruptible)
{
	struct kt_translator *translator = cpu->translator;
	struct kt_task *task = cpu->task;
	size_t slot = slot_of_call(task);
	struct kt_file_name *name = &translator->files.names[slot];
	bool is_sendfile = task->number == SYS_sendfile;

	if (!task->in_call || !(translator->source->hooks & KUTAP_HOOK_BIT(FILE)))
		return;
	task->call_use |= KT_CALL_SLEPT;
	/* sendfile() waits interruptibly for its output, and otherwise for its input. */
	if (!(task->call_use & KT_CALL_ON_FILE) ||
	    (is_sendfile ? is_interruptible : task->call_use & KT_CALL_HAS_SOCKET))
		return;
	task->call_use |= KT_CALL_SLEPT_ON_FILE;
	if (!is_for_call(translator, name, task))
		*name = (struct kt_file_name){ task->public.tid, task->public.pid, fd_of_call(task),
					       task->public.start_monotonic_ns, task->known_ticks };
	else if (cpu->ticks < name->checked_ticks + kt_source_ticks(translator->source, RECHECK_NS))
		return;
	translator->files.wanted[slot / 64] |= KUTAP_BIT(slot % 64);
}

void kt_files_end_call(struct kt_traced_cpu *cpu)
{
	const struct kt_file_name *name = &cpu->translator->files.names[slot_of_call(cpu->task)];
	const struct kt_proc_file *file = &name->file;

	if (!is_for_call(cpu->translator, name, cpu->task) || cpu->ticks <= name->read_ticks ||
	    (!*file->path && !file->inode))
		return;
	KT_EMIT(cpu, KUTAP_EVENT_RESOURCE, .code = file->kind, .name = file->path,
		.detail = file->inode, .value = file->device);
}

static void look_up(struct kt_files *files, struct kt_file_name *name, kt_ticks_fn *now,
		    void *context)
{
	struct kt_proc_file file;

	kt_proc_file(name->pid, name->tid, name->fd, &files->mounts, &file);
	name->checked_ticks = now(context);
	if (file.inode != name->file.inode || file.device != name->file.device ||
	    strcmp(file.path, name->file.path) != 0)
		name->read_ticks = name->checked_ticks;
	name->file = file;
}

void kt_files_look_up(struct kt_translator *translator, kt_ticks_fn *now, void *context)
{
	struct kt_files *files = &translator->files;
	size_t done = 0;

	if (!translator->tasks.can_read_proc)
		return;
	files->mounts = (struct kt_proc_mounts){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(files->wanted); i++) {
		uint64_t *wanted = &files->wanted[files->next_wanted];
		struct kt_file_name *names = &files->names[64 * files->next_wanted];

		files->next_wanted = (files->next_wanted + 1) % ARRAY_SIZE(files->wanted);
		for (; *wanted; *wanted &= *wanted - 1) {
			struct kt_file_name *name = &names[__builtin_ctzll(*wanted)];

			if (!is_current(translator, name))
				continue;
			if (done++ == LOOKUPS_AT_ONCE)
				return;
			look_up(files, name, now, context);
		}
	}
}
