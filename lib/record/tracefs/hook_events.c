// SPDX-License-Identifier: MIT
#include "record/tracefs/hook_events.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>

#define HOOK KUTAP_HOOK_BIT
#define OPTIONAL KT_OPTIONAL
#define QUOTE(text) #text
#define NUMBER(macro) QUOTE(macro)
/* The kretprobe's maxactive. Faults can sleep, and each holds an instance until it ends. */
#define FAULT_RETURN_SLOTS "4096"

/* clang-format off */
#define VECTOR_EVENT(name, type) \
	{ HOOK(VECTOR) | OPTIONAL, "irq_vectors:" name, kt_on_vector, type, { "vector" } }
#define VECTOR(name) \
	VECTOR_EVENT(name "_exit", KUTAP_EVENT_IRQ_EXIT), \
	VECTOR_EVENT(name "_entry", KUTAP_EVENT_IRQ_ENTER)

#define RECLAIM_EVENT(flags, name, type, code) \
	{ HOOK(RECLAIM) | (flags), name, kt_on_plain, KT_PLAIN_EVENT(type, code) }
#define RECLAIM(flags, name, kind) \
	RECLAIM_EVENT(flags, name "_end", KUTAP_EVENT_RECLAIM_EXIT, KUTAP_RECLAIM_ARG_##kind), \
	RECLAIM_EVENT(flags, name "_begin", KUTAP_EVENT_RECLAIM_ENTER, KUTAP_RECLAIM_ARG_##kind)

static const struct kt_event_def event_defs[] = {
	{ HOOK(SWITCH), "sched:sched_switch", kt_on_switch, 0,
	  { "next_pid", "next_comm", "next_prio", "prev_state", "prev_prio" } },
	/* These maintain the task table, even without the TASK hook. */
	{ HOOK(SWITCH), "task:task_newtask", kt_on_new_task, 0, { "pid", "comm", "clone_flags" } },
	{ HOOK(SWITCH), "task:task_rename", kt_on_rename, 0, { "newcomm", "oldcomm", "?pid" } },
	{ HOOK(SWITCH), "sched:sched_process_exec", kt_on_exec, 0, { "old_pid" } },
	{ HOOK(SWITCH) | OPTIONAL, "cgroup:cgroup_attach_task", kt_on_cgroup_move, 0,
	  { "pid", "dst_root", "dst_id", "dst_path" } },
	{ HOOK(SWITCH) | OPTIONAL, "io_wait", kt_on_io_wait,
	  .probe_kind = "p", .probe = "io_schedule" },
	{ HOOK(SWITCH) | OPTIONAL, "timed_io_wait", kt_on_io_wait,
	  .probe_kind = "p", .probe = "io_schedule_timeout" },
	{ HOOK(SWITCH) | OPTIONAL, "freezer", kt_on_freezer, 2,
	  .probe_kind = "p", .probe = "cgroup_enter_frozen" },
	{ HOOK(SWITCH) | OPTIONAL, "old_freezer", kt_on_freezer, 1,
	  .probe_kind = "p", .probe = "__refrigerator" },
	{ HOOK(TASK), "sched:sched_process_exit", kt_on_exit, 0, { "comm" } },
	{ HOOK(TASK) | OPTIONAL, "cgroup:cgroup_freeze", kt_on_freeze, 0, { "id" } },

	{ HOOK(SYSCALL), "raw_syscalls:sys_exit", kt_on_sys_exit, 0, { "id", "ret" } },
	{ HOOK(SYSCALL), "raw_syscalls:sys_enter", kt_on_sys_enter, 0, { "id", "args" } },
	{ HOOK(IRQ), "irq:irq_handler_exit", kt_on_irq_exit, 0, { "irq" } },
	{ HOOK(IRQ), "irq:irq_handler_entry", kt_on_irq, 0, { "irq", "name" } },
	{ HOOK(SOFTIRQ), "irq:softirq_exit", kt_on_softirq, KUTAP_EVENT_SOFTIRQ_EXIT, { "vec" } },
	{ HOOK(SOFTIRQ), "irq:softirq_entry", kt_on_softirq, KUTAP_EVENT_SOFTIRQ_ENTER, { "vec" } },
	{ HOOK(WAKEUP), "sched:sched_waking", kt_on_wakeup, false,
	  { "pid", "comm", "prio", "target_cpu" } },
	{ HOOK(WAKEUP), "sched:sched_wakeup_new", kt_on_wakeup, true,
	  { "pid", "comm", "prio", "target_cpu" } },
	{ HOOK(WAKEUP) | OPTIONAL, "timer:hrtimer_expire_exit", kt_on_hrtimer, false, { "hrtimer" } },
	{ HOOK(WAKEUP) | OPTIONAL, "timer:hrtimer_expire_entry", kt_on_hrtimer, true, { "hrtimer" } },
	{ HOOK(MIGRATE), "sched:sched_migrate_task", kt_on_migration, 0,
	  { "pid", "comm", "prio", "dest_cpu" } },
	{ HOOK(IDLE), "power:cpu_idle", kt_on_idle, 0, { "state" } },
	{ HOOK(FREQUENCY), "power:cpu_frequency", kt_on_frequency, 0, { "state", "cpu_id" } },
	RECLAIM(0, "vmscan:mm_vmscan_direct_reclaim", DIRECT),
	RECLAIM(OPTIONAL, "vmscan:mm_vmscan_memcg_reclaim", CGROUP),
	RECLAIM(OPTIONAL, "compaction:mm_compaction", COMPACTION),

#ifdef __x86_64__
	{ HOOK(SYSCALL) | OPTIONAL, "call32", kt_on_compat_syscall,
	  .probe_kind = "p", .probe = "ia32_sys_call" },
	{ HOOK(FAULT), "exceptions:page_fault_user", kt_on_fault, KUTAP_FLAG_USER,
	  { "error_code" } },
	{ HOOK(FAULT), "exceptions:page_fault_kernel", kt_on_fault, 0, { "error_code" } },
	VECTOR("local_timer"),
	VECTOR("reschedule"),
	VECTOR("call_function"),
	VECTOR("call_function_single"),
	VECTOR("irq_work"),
	VECTOR("x86_platform_ipi"),
	VECTOR("deferred_error_apic"),
	VECTOR("threshold_apic"),
	VECTOR("thermal_apic"),
	VECTOR("error_apic"),
	VECTOR("spurious_apic"),
#else
	{ HOOK(FAULT), "fault", kt_on_fault_attempt, 0, { "flags", "regs" },
	  .probe_kind = "p", .probe = "handle_mm_fault flags=$arg3:u32 regs=$arg4:u64" },
#endif
	{ HOOK(FAULT_END), "fault_end", kt_on_fault_result, 0, { "result" },
	  .probe_kind = "r" FAULT_RETURN_SLOTS, .probe = "handle_mm_fault result=$retval:u32" },
};

static const struct kt_event_def marks_only_event = {
	HOOK(MARK), "raw_syscalls:sys_enter", kt_on_sys_enter, true, { "id", "args" },
	"id == " NUMBER(SYS_gettid),
};

static const struct kt_event_def wakeup_event = {
	HOOK(WAKEUP), "sched:sched_wakeup", kt_on_queued, 0, { "pid" },
};

/* Older arm64 kernels have only ipi_raise. On x86 that exists but never fires. */
static const struct kt_event_def ipis[] = {
	{ HOOK(IPI), "ipi:ipi_send_cpu", kt_on_ipi, 0, { "cpu" } },
	{ HOOK(IPI), "ipi:ipi_send_cpumask", kt_on_ipi_mask, 0, { "cpumask" } },
	{ HOOK(IPI), "ipi:ipi_raise", kt_on_ipi_mask, 0, { "target_cpus" } },
};
/* clang-format on */

char *kt_hook_events_format(struct kt_hook_events *events, const char *name)
{
	char *format = kt_tracefs_format(events->instance->files, name);

	events->out_of_memory |= !format && errno == ENOMEM;
	return format;
}

bool kt_hook_events_try(struct kt_hook_events *events, const struct kt_event_def *def)
{
	struct kt_instance *instance = events->instance;
	char name[sizeof(events->all[0].name)], *format;
	bool fits;

	if (def->probe && !kt_instance_add_probe(instance, def->probe_kind, def->name, def->probe))
		return false;
	snprintf(name, sizeof(name), "%s%s%s", def->probe ? instance->name : "",
		 def->probe ? ":" : "", def->name);
	format = kt_hook_events_format(events, name);
	fits = format && (!def->filter || !kt_instance_filter(instance, name, def->filter, NULL)) &&
	       kt_translator_bind(events->translator, format, def->handle, def->detail,
				  def->fields);
	free(format);
	if (!fits)
		return false;
	events->all[events->count].hook = def->hook & ~OPTIONAL;
	events->all[events->count].is_needed = !(def->hook & OPTIONAL);
	memcpy(events->all[events->count++].name, name, sizeof(name));
	return true;
}

void kt_hook_events_add(struct kt_hook_events *events, const struct kt_event_def *def)
{
	if (events->hooks & def->hook && !kt_hook_events_try(events, def) &&
	    !(def->hook & OPTIONAL))
		events->hooks &= ~def->hook;
}

void kt_hook_events_limit(struct kt_hook_events *events, uint64_t hook, const char *sentence)
{
	if (events->limitation_count == ARRAY_SIZE(events->limitations))
		return;
	events->limitations[events->limitation_count].hook = hook;
	events->limitations[events->limitation_count++].sentence = sentence;
}

/* The hook has no events of its own: files.c reads /proc. */
static void add_files(struct kt_hook_events *events)
{
	kt_hook_events_limit(
		events, HOOK(FILE),
		events->translator->tasks.can_read_proc
			? "the trace cannot tell which file or pipe a short call waited for, unless "
			  "its thread had waited for it before, because tracefs leaves that to "
			  "/proc; a recording with the module would"
			: "the trace cannot tell which file or pipe a call waited for, because it was "
			  "recorded through tracefs in a PID namespace; a recording on the host would");
}

/* As in the module, but a kprobe of tracefs's must be told the offsets. */
static int add_throttling(struct kt_hook_events *events)
{
	struct kt_member members[] = {
		{ "task_group", "css" },
		{ "cgroup_subsys_state", "cgroup" },
		{ "cgroup", "kn" },
		{ "kernfs_node", "id" },
		{ "rq", "cpu" },
		{ "cgroup", "root" },
		{ "cgroup_root", "hierarchy_id" },
	};
	int err = kt_btf_find_members(members, ARRAY_SIZE(members));
	long cgroup = members[0].offset + members[1].offset;
	char probe[256];

	if (err == -ENOMEM)
		return err;
	if (err)
		events->hooks &= ~HOOK(THROTTLE);
	for (int ends = 0; ends < 2; ends++) {
		struct kt_event_def def = {
			HOOK(THROTTLE),
			ends ? "unthrottle" : "throttle",
			kt_on_throttle,
			KUTAP_EVENT_THROTTLE + ends,
			{ "cgroup", "queue", "hierarchy" },
			.probe_kind = "p",
			.probe = probe,
		};

		snprintf(probe, sizeof(probe),
			 "%s cgroup=+%ld(+%ld(+%ld($arg1))):u64 queue=+%ld($arg2):u32 "
			 "hierarchy=+%ld(+%ld(+%ld($arg1))):u32",
			 ends ? "tg_unthrottle_up" : "tg_throttle_down", members[3].offset,
			 members[2].offset, cgroup, members[4].offset, members[6].offset,
			 members[5].offset, cgroup);
		kt_hook_events_add(events, &def);
	}
	return 0;
}

static void add_ipis(struct kt_hook_events *events)
{
	if (kt_hook_events_try(events, &ipis[0]))
		return kt_hook_events_add(events, &ipis[1]);
#ifdef __x86_64__
	events->hooks &= ~HOOK(IPI);
#else
	kt_hook_events_add(events, &ipis[2]);
#endif
}

int kt_hook_events_prepare(struct kt_hook_events *events, struct kt_instance *instance,
			   struct kt_translator *translator)
{
	events->instance = instance;
	events->translator = translator;
	events->hooks = translator->options->hooks & ~KT_MODULE_ONLY_HOOKS;
#ifndef __x86_64__
	events->hooks &= ~HOOK(VECTOR);
#endif
	for (size_t i = 0; i < ARRAY_SIZE(event_defs); i++)
		kt_hook_events_add(events, &event_defs[i]);
	if (!(events->hooks & HOOK(SYSCALL)))
		kt_hook_events_add(events, &marks_only_event);
	if (kt_triggers_watch(&translator->triggers, KUTAP_WATCH_RUNQUEUE) ||
	    kt_triggers_watch(&translator->triggers, KUTAP_WATCH_BLOCKED))
		kt_hook_events_add(events, &wakeup_event);
	if (events->hooks & HOOK(IPI))
		add_ipis(events);
	if (events->hooks & HOOK(THROTTLE) && add_throttling(events))
		return -ENOMEM;
	if (events->hooks & HOOK(SOCKET) && kt_socket_probes_add(events))
		return -ENOMEM;
	if (kt_blocked_events_add(events) || kt_kernel_stacks_add(events))
		return -ENOMEM;
	kt_block_events_add(events);
	add_files(events);
	events->hooks = kt_hooks_drop_dependents(events->hooks);
	return events->out_of_memory ? -ENOMEM : 0;
}

uint64_t kt_hook_events_enable(const struct kt_hook_events *events)
{
	uint64_t hooks = events->hooks;

	for (size_t i = 0; i < events->count; i++)
		if (hooks & events->all[i].hook &&
		    !kt_instance_enable(events->instance, events->all[i].name) &&
		    events->all[i].is_needed)
			hooks &= ~events->all[i].hook;
	if (hooks & HOOK(STACK) && !kt_kernel_stacks_switch(events, true))
		hooks &= ~HOOK(STACK);
	return kt_hooks_drop_dependents(hooks);
}
