// SPDX-License-Identifier: MIT
/* The names of hooks, and choosing among them. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "record/options.h"
#include "record/system.h"

#define HOOK KUTAP_HOOK_BIT
#define FULL KUTAP_HOOK_DEFAULT
#define LIGHT KUTAP_HOOK_LIGHT
#define ON (FULL | LIGHT)

#ifdef __x86_64__
#define ON_X86 ON
#define IPI_FIRST_LINUX "6.4"
#else
#define ON_X86 0
#define IPI_FIRST_LINUX NULL
#endif

static const struct kutap_hook hooks[KUTAP_HOOK_COUNT] = {
	[KUTAP_HOOK_SWITCH] = { "switch", "a CPU changing threads; always on", ON },
	[KUTAP_HOOK_SYSCALL] = { "syscall", "system calls and their results", FULL },
	[KUTAP_HOOK_IRQ] = { "irq", "device interrupts; on arm64 also timers and IPIs", ON },
	[KUTAP_HOOK_VECTOR] = { "vector", "x86's timer interrupts and IPIs", ON_X86 },
	[KUTAP_HOOK_SOFTIRQ] = { "softirq", "softirqs", FULL },
	[KUTAP_HOOK_WAKEUP] = { "wakeup", "who woke whom", ON },
	[KUTAP_HOOK_FAULT] = { "fault", "page faults", FULL },
	[KUTAP_HOOK_FAULT_END] = { "fault_end", "when each fault ends; else it is an instant",
				   FULL },
	[KUTAP_HOOK_IDLE] = { "idle", "idle states", FULL },
	[KUTAP_HOOK_TASK] = { "task", "forks, execs, renames and exits", ON },
	[KUTAP_HOOK_MIGRATE] = { "migrate", "threads moving to another CPU", ON },
	[KUTAP_HOOK_MARK] = { "mark", "what applications say through kutap/mark.h", FULL },
	[KUTAP_HOOK_SAMPLE] = { "sample", "the running function, at each timer interrupt" },
	[KUTAP_HOOK_IPC] = { "ipc", "instructions per cycle of each span; needs a PMU" },
	[KUTAP_HOOK_LLC] = { "llc", "last-level cache misses of each span; needs a PMU" },
	[KUTAP_HOOK_IPI] = { "ipi", "interrupts sent to other CPUs", 0, IPI_FIRST_LINUX },
	[KUTAP_HOOK_FREQUENCY] = { "frequency", "the frequency asked of each CPU" },
	[KUTAP_HOOK_PACKET] = { "packet", "TCP and UDP packets sent and received" },
	[KUTAP_HOOK_FUTEX] = { "futex", "the address of the futex that a thread sleeps on", ON },
	[KUTAP_HOOK_RECLAIM] = { "reclaim", "threads reclaiming or compacting memory", ON },
	[KUTAP_HOOK_THROTTLE] = { "throttle", "cgroups running out of CPU quota", ON },
	[KUTAP_HOOK_STEAL] = { "steal", "time taken by the hypervisor", ON },
	[KUTAP_HOOK_SOCKET] = { "socket", "when stream sockets carry data, but not the data", ON },
	[KUTAP_HOOK_FILE] = { "file", "the file, pipe or socket of each slow call", ON },
	[KUTAP_HOOK_BLOCK] = { "block", "when block I/O is submitted, issued and completed", ON },
	[KUTAP_HOOK_DIRTY] = { "dirty", "who dirties pages, and who is throttled for it", ON },
	[KUTAP_HOOK_MEMORY_HIGH] = { "memory_high", "sleeps for being over memory.high", ON },
	[KUTAP_HOOK_KERNEL_LOCK] = { "kernel_lock", "the kernel lock that a thread sleeps on", ON,
				     "5.19" },
	[KUTAP_HOOK_SIGNAL] = { "signal", "who stops a process, and who continues it", ON },
	[KUTAP_HOOK_STACK] = { "stack",
			       "call stacks of long waits, their wakers and running threads", ON },
	[KUTAP_HOOK_WAIT_CALL] = { "wait_call",
				   "the system call of each sleep and wakeup, in place of syscall",
				   LIGHT },
	[KUTAP_HOOK_TRANSFER] = { "transfer", "sockets' reads and writes, in place of syscall",
				  LIGHT, "6.5" },
};

static const struct dependency {
	uint64_t hook;
	uint64_t needs_any;
} dependencies[] = {
	{ HOOK(FAULT_END), HOOK(FAULT) },
	{ HOOK(FUTEX), HOOK(SYSCALL) | HOOK(WAIT_CALL) },
	{ HOOK(FILE), HOOK(SYSCALL) | HOOK(WAIT_CALL) },
	{ HOOK(SOCKET), HOOK(SYSCALL) | HOOK(TRANSFER) },
	{ HOOK(TRANSFER), HOOK(SOCKET) },
};

const struct kutap_hook *kutap_recorder_hook(size_t index)
{
	return index < ARRAY_SIZE(hooks) ? &hooks[index] : NULL;
}

char *kt_hooks_list(uint64_t set, char list[KT_HOOK_LIST_BYTES])
{
	char *end = list;

	*end = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++)
		if (set & KUTAP_BIT(i))
			end = stpcpy(stpcpy(end, end == list ? "" : ","), hooks[i].name);
	return list;
}

uint64_t kt_hooks_of_later_kernels(void)
{
	uint64_t set = 0;

	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++)
		if (hooks[i].first_linux && kt_linux_is_before(hooks[i].first_linux))
			set |= KUTAP_BIT(i);
	return set;
}

static bool is_named(const struct kutap_hook *hook, const char *word, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (hook->name[i] != (word[i] == '-' ? '_' : word[i]))
			return false;
	return !hook->name[length];
}

static int parse_list(const char *list, uint64_t *set, struct kutap_error *error)
{
	*set = 0;
	while (list && *(list += strspn(list, ", "))) {
		size_t length = strcspn(list, ", "), i = 0;
		char all[KT_HOOK_LIST_BYTES];

		while (i < ARRAY_SIZE(hooks) && !is_named(&hooks[i], list, length))
			i++;
		if (i == ARRAY_SIZE(hooks))
			return kt_fail(error, -EINVAL, "there is no hook '%.*s'; the hooks are %s",
				       (int)MIN(length, 64), list, kt_hooks_list(UINT64_MAX, all));
		*set |= KUTAP_BIT(i);
		list += length;
	}
	return 0;
}

uint64_t kt_hooks_drop_dependents(uint64_t set)
{
	for (size_t i = 0; i < ARRAY_SIZE(dependencies); i++)
		if (!(set & dependencies[i].needs_any))
			set &= ~dependencies[i].hook;
	return set;
}

static uint64_t hooks_with_flag(uint32_t flag)
{
	uint64_t set = 0;

	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++)
		if (hooks[i].flags & flag)
			set |= KUTAP_BIT(i);
	return set;
}

__attribute__((format(printf, 2, 3))) static void add_note(struct kt_options *options,
							   const char *format, ...)
{
	size_t length = strlen(options->hook_notes);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(options->hook_notes + length, sizeof(options->hook_notes) - length, format,
		  arguments);
	va_end(arguments);
}

/* Returns the hooks that the triggers need, and notes those that the set would not have had. */
static uint64_t triggers_hooks(struct kt_options *options, uint64_t set)
{
	char names[KT_HOOK_LIST_BYTES];
	uint64_t needed = 0;

	for (size_t i = 0; i < options->rule_count; i++) {
		const struct kt_rule *rule = &options->rules[i];

		if (rule->hooks & ~(set | needed))
			add_note(options,
				 "the trigger '%.80s' adds the hook %s to the light set, so every "
				 "system call costs more\n",
				 rule->text, kt_hooks_list(rule->hooks, names));
		needed |= rule->hooks;
	}
	return needed;
}

/* `whole` is the set before any hook was left out. */
static int check_needed(const struct kt_options *options, uint64_t whole, struct kutap_error *error)
{
	uint64_t needed = (options->asked_hooks | HOOK(SWITCH)) & ~options->chosen_hooks;
	char names[KT_HOOK_LIST_BYTES], others[KT_HOOK_LIST_BYTES];

	if (needed & options->refused_hooks)
		return kt_fail(error, -EINVAL,
			       "this recording needs the hook %s, so it cannot be left out",
			       kt_hooks_list(needed & options->refused_hooks, names));
	for (size_t i = 0; i < ARRAY_SIZE(dependencies); i++)
		if (needed & dependencies[i].hook)
			return kt_fail(
				error, -EINVAL,
				"this recording needs the hook %s, which needs %s, so that cannot be left out",
				kt_hooks_list(dependencies[i].hook, names),
				kt_hooks_list(dependencies[i].needs_any & whole, others));
	return 0;
}

int kt_hooks_choose(struct kt_options *options, struct kutap_error *error)
{
	uint64_t set = hooks_with_flag(options->given.flags & KUTAP_RECORDER_LIGHT ? LIGHT : FULL);
	char names[KT_HOOK_LIST_BYTES];
	int err =
		parse_list(options->given.with_hooks, &options->asked_hooks, error)
			?: parse_list(options->given.without_hooks, &options->refused_hooks, error);

	if (err)
		return err;
	if (options->given.packet_filter)
		options->asked_hooks |= HOOK(PACKET);
	options->asked_hooks |= triggers_hooks(options, set | options->asked_hooks);
	set |= options->asked_hooks;
	if (set & HOOK(FAULT_END))
		set |= HOOK(FAULT);
	options->chosen_hooks = kt_hooks_drop_dependents(set & ~options->refused_hooks);
	err = check_needed(options, set, error);
	if (options->chosen_hooks & HOOK(SYSCALL)) {
		if (options->asked_hooks & KT_SYSCALL_SUBSTITUTES)
			add_note(options, "leaving out %s, because the hook syscall records more\n",
				 kt_hooks_list(options->asked_hooks & KT_SYSCALL_SUBSTITUTES,
					       names));
		options->chosen_hooks &= ~KT_SYSCALL_SUBSTITUTES;
	}
	options->hooks = options->chosen_hooks;
	options->chosen_notes_length = strlen(options->hook_notes);
	return err;
}

int kt_hooks_fit(struct kt_options *options, uint64_t usable, const char *lacker,
		 struct kutap_error *error)
{
	uint64_t chosen = options->chosen_hooks,
		 lacking = chosen & KT_SYSCALL_SUBSTITUTES & ~usable;
	char names[KT_HOOK_LIST_BYTES], others[KT_HOOK_LIST_BYTES];
	const char *plural = lacking & (lacking - 1) ? "s" : "";
	uint64_t needed;

	options->hook_notes[options->chosen_notes_length] = '\0';
	kt_hooks_list(lacking, names);
	if (lacking && !(options->refused_hooks & HOOK(SYSCALL))) {
		options->hooks = (chosen & ~KT_SYSCALL_SUBSTITUTES) | HOOK(SYSCALL);
		options->unfit_hooks = 0;
		add_note(
			options,
			"recording every system call, which costs more, because %s lacks the hook%s %s\n",
			lacker, plural, names);
		return 0;
	}
	options->hooks = kt_hooks_drop_dependents(chosen & ~lacking);
	options->unfit_hooks = chosen & ~options->hooks;
	needed = options->unfit_hooks & options->asked_hooks & ~lacking;
	if (needed)
		return kt_fail(
			error, -EINVAL,
			"this recording needs the hook %s, and %s lacks the hook%s %s, so syscall cannot be left out",
			kt_hooks_list(needed, others), lacker, plural, names);
	return 0;
}
