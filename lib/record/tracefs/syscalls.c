// SPDX-License-Identifier: MIT
/* System calls, and the marks that applications make with one. */
#include <sys/syscall.h>

#include "base/text.h"
#include "record/procfs.h"
#include "record/tracefs/translator.h"

#define MARK_MAGIC_SHIFT 16
#define ARGUMENTS 6
/* The same on i386 and arm. */
#define NR_32_BIT_EXECVE 11
#define NR_32_BIT_EXECVEAT_X86 358
#define NR_32_BIT_EXECVEAT_ARM 387

/* Newer than some systems' headers, and the same on every architecture. */
#define NR_IO_URING_ENTER 426
#define NR_CLOSE_RANGE 436

#define READS (KT_CALL_READS | KT_CALL_ON_FILE)
#define WRITES (KT_CALL_WRITES | KT_CALL_ON_FILE)

/* clang-format off */
static const uint8_t call_uses[] = {
	[SYS_read] = READS, [SYS_readv] = READS, [SYS_preadv2] = READS,
	[SYS_recvfrom] = KT_CALL_READS, [SYS_recvmsg] = KT_CALL_READS,
	[SYS_write] = WRITES, [SYS_writev] = WRITES, [SYS_pwritev2] = WRITES,
	[SYS_sendto] = KT_CALL_WRITES, [SYS_sendmsg] = KT_CALL_WRITES,
	[SYS_sendfile] = WRITES, [SYS_splice] = KT_CALL_READS | KT_CALL_WRITES,
	[SYS_connect] = KT_CALL_CONNECTS,
	[SYS_accept] = KT_CALL_ACCEPTS, [SYS_accept4] = KT_CALL_ACCEPTS,

	[SYS_pread64] = KT_CALL_ON_FILE, [SYS_preadv] = KT_CALL_ON_FILE,
	[SYS_pwrite64] = KT_CALL_ON_FILE, [SYS_pwritev] = KT_CALL_ON_FILE,
	[SYS_fsync] = KT_CALL_ON_FILE, [SYS_fdatasync] = KT_CALL_ON_FILE,
	[SYS_sync_file_range] = KT_CALL_ON_FILE, [SYS_syncfs] = KT_CALL_ON_FILE,
	[SYS_ftruncate] = KT_CALL_ON_FILE, [SYS_fallocate] = KT_CALL_ON_FILE,
	[SYS_flock] = KT_CALL_ON_FILE, [SYS_fcntl] = KT_CALL_ON_FILE,
	[SYS_getdents64] = KT_CALL_ON_FILE, [SYS_ioctl] = KT_CALL_ON_FILE,
	[SYS_fadvise64] = KT_CALL_ON_FILE, [SYS_readahead] = KT_CALL_ON_FILE,
	[SYS_fstat] = KT_CALL_ON_FILE, [SYS_lseek] = KT_CALL_ON_FILE,

	[SYS_close] = KT_CALL_CLOSES, [NR_CLOSE_RANGE] = KT_CALL_CLOSES,
	[SYS_execve] = KT_CALL_CLOSES, [SYS_execveat] = KT_CALL_CLOSES,
	[NR_IO_URING_ENTER] = KT_CALL_CLOSES, [SYS_dup3] = KT_CALL_CLOSES,
#ifdef SYS_dup2
	[SYS_dup2] = KT_CALL_CLOSES,
#endif
};
/* clang-format on */

static void emit_mark(struct kt_traced_cpu *cpu, uint8_t kind, uint64_t id, const void *raw_label)
{
	char label[1 + KT_PLAIN_BYTES(KUTAP_MARK_LABEL_BYTES)] = "/";
	struct kutap_event event = { .type = KUTAP_EVENT_MARK, .name = label, .detail = id };

	kt_text_plain(label + (kind == KUTAP_MARK_KIND_END), raw_label, KUTAP_MARK_LABEL_BYTES);
	switch (kind) {
	case KT_MARK_NUMBER:
		event.flags = KUTAP_FLAG_NUMBER;
		event.value = id;
		break;
	case KT_MARK_RPC ... KT_MARK_LOCK - 1:
		event.type = KUTAP_EVENT_RPC;
		event.code = kind - KT_MARK_RPC;
		break;
	case KT_MARK_LOCK ... KT_MARK_QUEUE - 1:
		event.type = KUTAP_EVENT_LOCK;
		event.code = kind - KT_MARK_LOCK;
		break;
	/* The encoder stores a code as it is, so a later release's kinds are kept too. */
	case KT_MARK_QUEUE ... UINT8_MAX:
		event.type = KUTAP_EVENT_QUEUE;
		event.code = kind - KT_MARK_QUEUE;
		break;
	default:
		break;
	}
	kt_emit(cpu, &event);
}

/* Returns 1 if the call is a mark, 0 if it is not, or -ENOMEM. */
static int take_mark(struct kt_traced_cpu *cpu, const uint8_t *raw_arguments)
{
	uint64_t arguments[ARGUMENTS];

	memcpy(arguments, raw_arguments, sizeof(arguments));
	if (arguments[0] >> MARK_MAGIC_SHIFT != KUTAP_MARK_MAGIC ||
	    !(cpu->translator->source->hooks & KUTAP_HOOK_BIT(MARK)))
		return 0;
	emit_mark(cpu, arguments[0], arguments[1], &arguments[2]);
	return kt_triggers_see_mark(&cpu->translator->triggers, cpu->task, arguments[0],
				    arguments[1], (const char *)&arguments[2], cpu->ticks)
		       ?: 1;
}

/* tracefs does not flag 32-bit calls, so guess from the program's ELF header. */
static uint32_t call_flags(const struct kt_traced_cpu *cpu, struct kt_task *task)
{
	if (unlikely(!task->width_is_known)) {
		task->is_32_bit =
			cpu->translator->tasks.can_read_proc && kt_proc_is_32_bit(task->public.tid);
		task->width_is_known = true;
	}
	return task->is_32_bit ? KUTAP_FLAG_COMPAT : 0;
}

static inline void emit_call(struct kt_traced_cpu *cpu, uint32_t type, int64_t value)
{
	const struct kt_task *task = cpu->task;

	if (unlikely(!kt_encoder_try_syscall(
		    &cpu->encoder, cpu->ticks, type == KUTAP_EVENT_SYSCALL_ENTER,
		    kt_syscall_slot(task->number, task->call_flags), value)))
		KT_EMIT(cpu, type, .code = task->number, .flags = task->call_flags, .value = value);
}

/* Fields: id, args. With a detail, only marks are wanted. */
int kt_on_sys_enter(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		    const struct kt_record *record)
{
	const uint8_t *arguments = (const uint8_t *)record->data + binding->fields[1].offset;
	struct kt_task *task = cpu->task;
	int mark;

	if (unlikely(cpu->encoder.frames.fault))
		kt_end_fault(cpu, KUTAP_FLAG_ESTIMATED);
	task->number = kt_number(binding, 0, record);
	task->known_ticks = cpu->ticks;
	task->awaits_io = false;
	task->frozen_state = 0;
	mark = unlikely(task->number == SYS_gettid) ? take_mark(cpu, arguments) : 0;
	task->in_mark = mark;
	task->in_call = !task->in_mark && !binding->detail;
	if (unlikely(!task->in_call))
		return MIN(mark, 0);
	memcpy(task->arguments, arguments, sizeof(task->arguments));
	task->call = (struct kt_stall){ cpu->ticks };
	task->call_flags = call_flags(cpu, task);
	task->call_use = task->number < ARRAY_SIZE(call_uses) && !task->call_flags
				 ? call_uses[task->number]
				 : 0;
	if (unlikely(task->call_use & KT_CALL_CLOSES))
		kt_files_see_close(cpu);
	emit_call(cpu, KUTAP_EVENT_SYSCALL_ENTER, task->arguments[0]);
	cpu->call_entry = unlikely(cpu->encoder.refused)
				  ? NULL
				  : &cpu->encoder.block->words[cpu->encoder.words - 1];
	return 0;
}

/* A kprobe that only 32-bit calls pass, just after their entry, corrects call_flags()'s guess. */
int kt_on_compat_syscall(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
			 const struct kt_record *record)
{
	struct kt_task *task = cpu->task;
	uint64_t change;

	if (!task->in_call || task->call_flags || !cpu->call_entry)
		return 0;
	task->call_flags = KUTAP_FLAG_COMPAT;
	task->call_use = 0;
	change = KUTAP_ENTRY(
		kutap_slot_event(kt_syscall_slot(task->number, 0)) ^
			kutap_slot_event(kt_syscall_slot(task->number, KUTAP_FLAG_COMPAT)),
		0);
	*cpu->call_entry ^= change;
	cpu->encoder.frames.syscall ^= change;
	return 0;
}

static bool is_exec(const struct kt_task *task)
{
	if (!task->call_flags)
		return task->number == SYS_execve || task->number == SYS_execveat;
#ifdef __x86_64__
	return task->number == NR_32_BIT_EXECVE || task->number == NR_32_BIT_EXECVEAT_X86;
#else
	return task->number == NR_32_BIT_EXECVE || task->number == NR_32_BIT_EXECVEAT_ARM;
#endif
}

/* Tracks successful exec and setuid calls, since the thread may exit before /proc is read. */
static void update_task(struct kt_task *task, uint32_t number_at_exit)
{
	if (is_exec(task)) {
#ifdef __x86_64__
		/* The kernel has changed the number to the new program's for execve. */
		task->is_32_bit = number_at_exit == NR_32_BIT_EXECVE;
		task->width_is_known = true;
#endif
	} else if (!task->call_flags && (uint32_t)task->arguments[0] != UINT32_MAX &&
		   (task->number == SYS_setresuid || task->number == SYS_setreuid ||
		    (task->number == SYS_setuid && !task->uid))) {
		task->uid = task->arguments[0];
	}
}

/* After a loss, this may be the end of another call than the one that was seen to begin. */
static void end_use(struct kt_traced_cpu *cpu, int64_t result)
{
	uint32_t use = cpu->task->call_use;
	/* A read sleeps before it shows its socket, so only sendfile() has both. */
	bool slept_on_file = use & KT_CALL_SLEPT_ON_FILE &&
			     (!(use & KT_CALL_HAS_SOCKET) || cpu->task->number == SYS_sendfile);

	if (use & KT_CALL_CLOSES)
		kt_files_see_close(cpu);
	if (!kt_call_is_known(cpu, cpu->task))
		return;
	if (slept_on_file)
		kt_files_end_call(cpu);
	/* splice() may have slept on its pipe instead. */
	if (use & KT_CALL_HAS_SOCKET)
		kt_sockets_end_call(cpu, result,
				    use & KT_CALL_SLEPT && !slept_on_file &&
					    cpu->task->number != SYS_splice);
}

/* Fields: id, ret. */
int kt_on_sys_exit(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		   const struct kt_record *record)
{
	int64_t result = kt_number(binding, 1, record);
	uint32_t number = kt_number(binding, 0, record);
	struct kt_task *task = cpu->task;

	/* A failed copy to or from user space. */
	if (unlikely(cpu->encoder.frames.fault))
		kt_end_fault(cpu, KUTAP_FLAG_ESTIMATED);
	if (likely(task->in_call && cpu->encoder.frames.syscall)) {
		if (unlikely(task->call_use &
			     (KT_CALL_CLOSES | KT_CALL_HAS_SOCKET | KT_CALL_SLEPT)))
			end_use(cpu, result);
		/* Not the record's number, which rt_sigreturn and execveat rewrite. */
		emit_call(cpu, KUTAP_EVENT_SYSCALL_EXIT, result);
		kt_triggers_end_stall(&cpu->translator->triggers, KUTAP_WATCH_SYSCALL, task,
				      cpu->ticks);
		if (!result)
			update_task(task, number);
	} else if (!task->in_mark || number != SYS_gettid) {
		KT_EMIT(cpu, KUTAP_EVENT_SYSCALL_EXIT, .code = number,
			.flags = call_flags(cpu, task), .value = result);
		task->call.since_ticks = 0;
	}
	task->in_call = task->in_mark = false;
	task->known_ticks = cpu->ticks;
	return 0;
}
