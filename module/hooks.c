// SPDX-License-Identifier: GPL-2.0-only
/* Attaching hooks. Most tracepoints are not exported, so they are looked up by name. */
#include <linux/tracepoint.h>

#include "recording.h"

static const struct kutap_hook *const hooks[KUTAP_HOOK_COUNT] = {
	[KUTAP_HOOK_SWITCH] = &kutap_switch_hook,
	[KUTAP_HOOK_SYSCALL] = &kutap_syscall_hook,
	[KUTAP_HOOK_IRQ] = &kutap_irq_hook,
#ifdef CONFIG_X86
	[KUTAP_HOOK_VECTOR] = &kutap_vector_hook,
#endif
	[KUTAP_HOOK_SOFTIRQ] = &kutap_softirq_hook,
	[KUTAP_HOOK_WAKEUP] = &kutap_wakeup_hook,
	[KUTAP_HOOK_FAULT] = &kutap_fault_hook,
	[KUTAP_HOOK_FAULT_END] = &kutap_counter_hook,
	[KUTAP_HOOK_IDLE] = &kutap_idle_hook,
	[KUTAP_HOOK_TASK] = &kutap_task_hook,
	[KUTAP_HOOK_MIGRATE] = &kutap_migrate_hook,
	[KUTAP_HOOK_MARK] = &kutap_mark_hook,
	[KUTAP_HOOK_SAMPLE] = &kutap_sample_hook,
	[KUTAP_HOOK_IPC] = &kutap_counter_hook,
	[KUTAP_HOOK_LLC] = &kutap_counter_hook,
	[KUTAP_HOOK_IPI] = &kutap_ipi_hook,
	[KUTAP_HOOK_FREQUENCY] = &kutap_frequency_hook,
	[KUTAP_HOOK_PACKET] = &kutap_packet_hook,
	[KUTAP_HOOK_FUTEX] = &kutap_futex_hook,
	[KUTAP_HOOK_RECLAIM] = &kutap_reclaim_hook,
	[KUTAP_HOOK_THROTTLE] = &kutap_throttle_hook,
	[KUTAP_HOOK_STEAL] = &kutap_steal_hook,
	[KUTAP_HOOK_SOCKET] = &kutap_socket_hook,
	[KUTAP_HOOK_FILE] = &kutap_file_hook,
	[KUTAP_HOOK_BLOCK] = &kutap_block_hook,
	[KUTAP_HOOK_DIRTY] = &kutap_dirty_hook,
	[KUTAP_HOOK_MEMORY_HIGH] = &kutap_memory_high_hook,
	[KUTAP_HOOK_KERNEL_LOCK] = &kutap_kernel_lock_hook,
	[KUTAP_HOOK_SIGNAL] = &kutap_signal_hook,
	[KUTAP_HOOK_STACK] = &kutap_stack_hook,
	[KUTAP_HOOK_WAIT_CALL] = &kutap_wait_call_hook,
	[KUTAP_HOOK_TRANSFER] = &kutap_transfer_hook,
};

struct search {
	const char *name;
	struct tracepoint *found;
};

static void compare_tracepoint(struct tracepoint *tracepoint, void *context)
{
	struct search *search = context;

	if (!search->found && !strcmp(tracepoint->name, search->name))
		search->found = tracepoint;
}

static struct tracepoint *find_tracepoint(const char *name)
{
	struct search search = { .name = name };

	for_each_kernel_tracepoint(compare_tracepoint, &search);
	return search.found;
}

static const struct kutap_probe *next_tracepoint(const struct kutap_probe *first)
{
	const struct kutap_probe *probe = first;

	while (probe->tracepoint && !strcmp(probe->tracepoint, first->tracepoint))
		probe++;
	return probe;
}

/* The first alternative that applies to the recording; without one, any with the right type. */
static void *choose_function(const struct kutap_probe *probe,
			     const struct kutap_recording *recording)
{
	const struct kutap_probe *end = next_tracepoint(probe);

	for (; probe < end; probe++)
		if (probe->function && (!recording || !probe->applies || probe->applies(recording)))
			return probe->function;
	return NULL;
}

static bool is_usable(const struct kutap_hook *hook)
{
	const struct kutap_probe *probe;
	bool any = false;

	if (!hook->probes)
		return hook->attach;
	for (probe = hook->probes; probe->tracepoint; probe = next_tracepoint(probe)) {
		if (choose_function(probe, NULL) && find_tracepoint(probe->tracepoint))
			any = true;
		else if (!probe->optional)
			return false;
	}
	return any;
}

u64 kutap_known_hooks(void)
{
	u64 known = 0;
	int bit;

	for (bit = 0; bit < KUTAP_HOOK_COUNT; bit++)
		if (hooks[bit])
			known |= BIT_ULL(bit);
	return known;
}

u64 kutap_usable_hooks(void)
{
	u64 usable = 0;
	int bit;

	for (bit = 0; bit < KUTAP_HOOK_COUNT; bit++)
		if (hooks[bit] && is_usable(hooks[bit]))
			usable |= BIT_ULL(bit);
	return usable;
}

static int attach_probes(struct kutap_recording *recording, const struct kutap_probe *probe)
{
	struct kutap_attachments *attached = &recording->attached;

	for (; probe && probe->tracepoint; probe = next_tracepoint(probe)) {
		void *function = choose_function(probe, recording);
		struct tracepoint *tracepoint =
			function ? find_tracepoint(probe->tracepoint) : NULL;
		int err;

		if (!tracepoint)
			continue;
		if (attached->count == KUTAP_MAX_ATTACHMENTS)
			return -ENOSPC;
		err = tracepoint_probe_register(tracepoint, function,
						kutap_recording_probe_data(recording));
		if (err)
			return err;
		attached->probes[attached->count].tracepoint = tracepoint;
		attached->probes[attached->count++].function = function;
	}
	return 0;
}

int kutap_hooks_attach(struct kutap_recording *recording)
{
	int bit, err = 0;

	lockdep_assert_held(&recording->lock);
	/* sched_switch is attached last, so that the frames it saves are being tracked. */
	for (bit = KUTAP_HOOK_COUNT - 1; bit >= 0 && !err; bit--) {
		if (!(recording->hooks & BIT_ULL(bit)) ||
		    (hooks[bit]->attach && hooks[bit]->attach(recording, bit)))
			continue;
		recording->attached.hooks |= BIT_ULL(bit);
		err = attach_probes(recording, hooks[bit]->probes);
	}
	if (err)
		kutap_hooks_detach(recording);
	return err;
}

void kutap_hooks_started(struct kutap_recording *recording)
{
	int bit;

	for (bit = 0; bit < KUTAP_HOOK_COUNT; bit++)
		if (recording->attached.hooks & BIT_ULL(bit) && hooks[bit]->started)
			hooks[bit]->started(recording);
}

void kutap_hooks_detach(struct kutap_recording *recording)
{
	struct kutap_attachments *attached = &recording->attached;
	int bit;

	lockdep_assert_held(&recording->lock);
	while (attached->count) {
		attached->count--;
		tracepoint_probe_unregister(attached->probes[attached->count].tracepoint,
					    attached->probes[attached->count].function,
					    kutap_recording_probe_data(recording));
	}
	for (bit = 0; bit < KUTAP_HOOK_COUNT; bit++)
		if (attached->hooks & BIT_ULL(bit) && hooks[bit]->detach)
			hooks[bit]->detach(recording, bit);
	attached->hooks = 0;
	tracepoint_synchronize_unregister();
	/* From 7.0 that no longer covers perf's handlers, which run with preemption off. */
	synchronize_rcu();
}
