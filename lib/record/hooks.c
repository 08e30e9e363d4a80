// SPDX-License-Identifier: MIT
/* The names of hooks, and choosing among them. */
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "record/options.h"

#define ON KUTAP_HOOK_DEFAULT

#ifdef __x86_64__
#define ON_X86 ON
#else
#define ON_X86 0
#endif

static const struct kutap_hook hooks[KUTAP_HOOK_COUNT] = {
	[KUTAP_HOOK_SWITCH] = { "switch", "a CPU changing threads; always on", ON },
	[KUTAP_HOOK_SYSCALL] = { "syscall", "system calls and their results", ON },
	[KUTAP_HOOK_IRQ] = { "irq", "device interrupts; on arm64 also timers and IPIs", ON },
	[KUTAP_HOOK_VECTOR] = { "vector", "x86's timer interrupts and IPIs", ON_X86 },
	[KUTAP_HOOK_SOFTIRQ] = { "softirq", "softirqs", ON },
	[KUTAP_HOOK_WAKEUP] = { "wakeup", "who woke whom", ON },
	[KUTAP_HOOK_FAULT] = { "fault", "page faults", ON },
	[KUTAP_HOOK_FAULT_END] = { "fault_end", "when each fault ends; else it is an instant", ON },
	[KUTAP_HOOK_IDLE] = { "idle", "idle states", ON },
	[KUTAP_HOOK_TASK] = { "task", "forks, execs, renames and exits", ON },
	[KUTAP_HOOK_MIGRATE] = { "migrate", "threads moving to another CPU", ON },
	[KUTAP_HOOK_MARK] = { "mark", "what applications say through kutap/mark.h", ON },
	[KUTAP_HOOK_SAMPLE] = { "sample", "the running function, at each timer interrupt" },
	[KUTAP_HOOK_IPC] = { "ipc", "instructions per cycle of each span; needs a PMU" },
	[KUTAP_HOOK_LLC] = { "llc", "last-level cache misses of each span; needs a PMU" },
	[KUTAP_HOOK_IPI] = { "ipi", "interrupts sent to other CPUs; on x86 from Linux 6.4" },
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
	[KUTAP_HOOK_KERNEL_LOCK] = { "kernel_lock",
				     "the kernel lock that a thread sleeps on; from Linux 5.19",
				     ON },
	[KUTAP_HOOK_SIGNAL] = { "signal", "who stops a process, and who continues it", ON },
	[KUTAP_HOOK_STACK] = { "stack",
			       "call stacks of long waits, their wakers and running threads", ON },
	[KUTAP_HOOK_WAIT_CALL] = { "wait_call",
				   "the system call of each sleep and wakeup, in place of syscall" },
	[KUTAP_HOOK_TRANSFER] = { "transfer",
				  "sockets' reads and writes, in place of syscall; from Linux 6.3" },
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
	if (!(set & KUTAP_HOOK_BIT(SYSCALL)))
		set &= ~(KUTAP_HOOK_BIT(FUTEX) | KUTAP_HOOK_BIT(SOCKET) | KUTAP_HOOK_BIT(FILE));
	return set & KUTAP_HOOK_BIT(FAULT) ? set : set & ~KUTAP_HOOK_BIT(FAULT_END);
}

int kt_hooks_choose(struct kt_options *options, struct kutap_error *error)
{
	char names[KT_HOOK_LIST_BYTES];
	uint64_t without, needed;
	int err = parse_list(options->given.with_hooks, &options->asked_hooks, error)
			  ?: parse_list(options->given.without_hooks, &without, error);

	if (err)
		return err;
	if (options->given.packet_filter)
		options->asked_hooks |= KUTAP_HOOK_BIT(PACKET);
	for (size_t i = 0; i < options->rule_count; i++)
		options->asked_hooks |= options->rules[i].hooks;
	without = ~kt_hooks_drop_dependents(~without);
	needed = without & (options->asked_hooks | KUTAP_HOOK_BIT(SWITCH));
	if (needed)
		return kt_fail(error, -EINVAL,
			       "this recording needs the hook %s, so it cannot be left out",
			       kt_hooks_list(needed, names));

	options->hooks = options->asked_hooks;
	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++)
		if (hooks[i].flags & KUTAP_HOOK_DEFAULT && !(without & KUTAP_BIT(i)))
			options->hooks |= KUTAP_BIT(i);
	return 0;
}
