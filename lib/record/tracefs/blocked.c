// SPDX-License-Identifier: MIT
/* What blocks or stops a thread: kernel locks, the memory limits of cgroups, and signals. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "base/table.h"
#include "record/tracefs/hook_events.h"

#define HOOK KUTAP_HOOK_BIT

/* The flags of contention_begin, and signal_generate's result. */
enum {
	LOCK_READ = 0x2,
	LOCK_WRITE = 0x4,
	LOCK_RT = 0x8,
	LOCK_PERCPU = 0x10,
	LOCK_MUTEX = 0x20
};
#define SIGNAL_IGNORED 1

/* A charge is tried in batches of at most this, so it fails that far below the limit. */
#define CHARGE_BATCH_PAGES 64
/* The most that a thread is taken to need from the start of its last reclaim to its penalty. */
#define RECLAIM_TO_SLEEP_NS NS_PER_S

/* Fields: lock_addr, flags. */
static int on_contention(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
			 const struct kt_record *record)
{
	uint32_t flags = kt_number(binding, 1, record);
	struct kt_task *task = cpu->task;

	task->lock = kt_number(binding, 0, record);
	task->lock_ticks = cpu->ticks;
	task->lock_type = flags & LOCK_MUTEX		     ? KUTAP_KERNEL_MUTEX
			  : flags & LOCK_RT		     ? KUTAP_KERNEL_RT_MUTEX
			  : flags & LOCK_PERCPU		     ? KUTAP_KERNEL_PERCPU_RWSEM
			  : flags & (LOCK_READ | LOCK_WRITE) ? KUTAP_KERNEL_RWSEM
							     : KUTAP_KERNEL_SEMAPHORE;
	return 0;
}

/* Also for spinlocks. Fields: lock_addr. */
static int on_contention_end(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
			     const struct kt_record *record)
{
	if (cpu->task->lock == kt_number(binding, 0, record))
		cpu->task->lock = 0;
	return 0;
}

void kt_emit_lock(struct kt_traced_cpu *cpu)
{
	const struct kt_task *task = cpu->task;

	if (task->lock_ticks > cpu->translator->triggers.gap_until_ticks)
		KT_EMIT(cpu, KUTAP_EVENT_KERNEL_LOCK, .code = task->lock_type,
			.detail = (uint32_t)kt_hash(&task->lock, sizeof(task->lock),
						    cpu->translator->lock_salt));
}

/* Fields: cgroup, hierarchy, used, high, max. */
static int on_cgroup_reclaim(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
			     const struct kt_record *record)
{
	uint64_t hierarchy = kt_number(binding, 1, record), used = kt_number(binding, 2, record);
	uint64_t cgroup_id = KUTAP_CGROUP_ID(hierarchy, kt_number(binding, 0, record));
	bool over_high = used > kt_number(binding, 3, record);
	bool at_max = used + CHARGE_BATCH_PAGES > kt_number(binding, 4, record);
	uint32_t limit = hierarchy ? KUTAP_MEMORY_V1_LIMIT
			 : at_max  ? KUTAP_MEMORY_MAX
				   : KUTAP_MEMORY_HIGH;

	if (!over_high && !at_max)
		return 0;
	if (cpu->translator->source->hooks & HOOK(RECLAIM))
		KT_EMIT(cpu, KUTAP_EVENT_RECLAIM_LIMIT, .detail = cgroup_id, .code = limit);
	cpu->task->over_high_cgroup_id = over_high ? cgroup_id : 0;
	cpu->task->over_high_ticks = cpu->ticks;
	return 0;
}

/* Few other than the penalty for memory.high sleep this way, and none straight after reclaim. */
static int on_killable_timeout(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
			       const struct kt_record *record)
{
	struct kt_task *task = cpu->task;

	if (task->over_high_cgroup_id &&
	    kt_source_ns(cpu->translator->source, cpu->ticks - task->over_high_ticks) <
		    RECLAIM_TO_SLEEP_NS)
		KT_EMIT(cpu, KUTAP_EVENT_MEMORY_HIGH, .detail = task->over_high_cgroup_id,
			.code = KUTAP_MEMORY_HIGH);
	task->over_high_cgroup_id = 0;
	return 0;
}

/* Fields: pid, sig, result. */
static int on_signal(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		     const struct kt_record *record)
{
	uint32_t signal = kt_number(binding, 1, record);
	const struct kutap_frames *frames = &cpu->encoder.frames;
	const struct kt_task *target;

	if (signal == SIGSEGV || signal == SIGBUS)
		return kt_on_fault_signal(cpu, binding, record);
	if (!(cpu->translator->source->hooks & HOOK(SIGNAL)) ||
	    (signal != SIGCONT &&
	     (kt_number(binding, 2, record) == SIGNAL_IGNORED || frames->irq || frames->softirq)))
		return 0;
	target = kt_task_on(cpu, kt_number(binding, 0, record));
	if (!target)
		return -ENOMEM;
	KT_EMIT(cpu, KUTAP_EVENT_SIGNAL, .code = signal, .value = target->public.pid);
	return 0;
}

/* An event has one filter and one handler, so this also serves the ends of faults. */
static void add_signals(struct kt_hook_events *events)
{
	char filter[128];
	struct kt_event_def def = { HOOK(SIGNAL) | HOOK(FAULT_END) | KT_OPTIONAL,
				    "signal:signal_generate",
				    on_signal,
				    0,
				    { "pid", "sig", "result" },
				    filter };

	snprintf(filter, sizeof(filter), "sig == %d || sig == %d || (sig >= %d && sig <= %d)",
		 SIGSEGV, SIGBUS, SIGCONT, SIGTTOU);
	if (events->hooks & def.hook && !kt_hook_events_try(events, &def))
		events->hooks &= ~HOOK(SIGNAL);
}

static int add_memory_limits(struct kt_hook_events *events)
{
	enum {
		CSS,
		CGROUP,
		NODE,
		ID,
		ROOT,
		HIERARCHY,
		MEMORY,
		USED,
		HIGH,
		MAX
	};
	struct kt_member at[] = {
		{ "mem_cgroup", "css" },    { "cgroup_subsys_state", "cgroup" },
		{ "cgroup", "kn" },	    { "kernfs_node", "id" },
		{ "cgroup", "root" },	    { "cgroup_root", "hierarchy_id" },
		{ "mem_cgroup", "memory" }, { "page_counter", "usage" },
		{ "page_counter", "high" }, { "page_counter", "max" },
	};
	int err = kt_btf_find_members(at, ARRAY_SIZE(at));
	long cgroup = at[CSS].offset + at[CGROUP].offset, memory = at[MEMORY].offset;
	char probe[320];
	const struct kt_event_def reclaim = {
		HOOK(MEMORY_HIGH) | HOOK(RECLAIM) | KT_OPTIONAL,
		"cgroup_reclaim",
		on_cgroup_reclaim,
		0,
		{ "cgroup", "hierarchy", "used", "high", "max" },
		.probe_kind = "p",
		.probe = probe,
	};
	static const struct kt_event_def sleep = {
		HOOK(MEMORY_HIGH),
		"killable_timeout",
		on_killable_timeout,
		.probe_kind = "p",
		.probe = "schedule_timeout_killable",
	};

	if (err == -ENOMEM)
		return err;
	snprintf(probe, sizeof(probe),
		 "try_to_free_mem_cgroup_pages cgroup=+%ld(+%ld(+%ld($arg1))):u64 "
		 "hierarchy=+%ld(+%ld(+%ld($arg1))):u32 used=+%ld($arg1):u64 high=+%ld($arg1):u64 "
		 "max=+%ld($arg1):u64",
		 at[ID].offset, at[NODE].offset, cgroup, at[HIERARCHY].offset, at[ROOT].offset,
		 cgroup, memory + at[USED].offset, memory + at[HIGH].offset,
		 memory + at[MAX].offset);
	if (err || !kt_hook_events_try(events, &reclaim))
		events->hooks &= ~HOOK(MEMORY_HIGH);
	kt_hook_events_add(events, &sleep);
	return 0;
}

int kt_blocked_events_add(struct kt_hook_events *events)
{
	/* clang-format off */
	static const struct kt_event_def locks[] = {
		{ HOOK(KERNEL_LOCK), "lock:contention_end", on_contention_end, 0, { "lock_addr" } },
		{ HOOK(KERNEL_LOCK), "lock:contention_begin", on_contention, 0,
		  { "lock_addr", "flags" }, "!(flags & 1)" },
	};
	/* clang-format on */

	if (!kt_make_secret(&events->translator->lock_salt, sizeof(uint64_t)))
		events->hooks &= ~HOOK(KERNEL_LOCK);
	for (size_t i = 0; i < ARRAY_SIZE(locks); i++)
		kt_hook_events_add(events, &locks[i]);
	add_signals(events);
	return events->hooks & (HOOK(MEMORY_HIGH) | HOOK(RECLAIM)) ? add_memory_limits(events) : 0;
}
