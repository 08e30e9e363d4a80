/* SPDX-License-Identifier: GPL-2.0-only */
/* A hook is one kind of recorded event: its tracepoint probes, perf events or kprobes. */
#ifndef KUTAP_HOOKS_H
#define KUTAP_HOOKS_H

#include <linux/types.h>

#include "uapi/kutap.h"

#define KUTAP_MAX_ATTACHMENTS 96

struct kutap_recording;
struct kutap_writer;
struct task_struct;

/* Adjacent probes of one tracepoint are alternatives: the first that matches and applies wins. */
struct kutap_probe {
	const char *tracepoint;
	void *function; /* NULL if its type differs from this kernel's tracepoint */
	bool (*applies)(const struct kutap_recording *recording); /* NULL for always */
	bool optional; /* the hook is usable without this probe */
};

/* tracepoint_probe_register() takes a void *, so this is the only check of a probe's type. */
#define KUTAP_TYPE_MATCHES(name, probe)                                         \
	__builtin_types_compatible_p(typeof(&check_trace_callback_type_##name), \
				     void (*)(typeof(&probe)))

#define KUTAP_PROBE(name, probe, ...)                                                            \
	{                                                                                        \
		.tracepoint = #name, .function = KUTAP_TYPE_MATCHES(name, probe) ? probe : NULL, \
		__VA_ARGS__                                                                      \
	}

/* Stands in for the type check of a tracepoint that this kernel lacks. It is never defined. */
void kutap_no_such_tracepoint(int never_matches);

/* A hook with neither probes nor attach() is unusable on this kernel. */
struct kutap_hook {
	const struct kutap_probe *probes; /* exits before entries; ends with an empty probe */
	/* An error leaves the hook out of the recording. */
	int (*attach)(struct kutap_recording *recording, enum kutap_hook_bit bit);
	void (*detach)(struct kutap_recording *recording, enum kutap_hook_bit bit);
	void (*started)(struct kutap_recording *recording);
};

struct kutap_attachments {
	struct {
		struct tracepoint *tracepoint;
		void *function;
	} probes[KUTAP_MAX_ATTACHMENTS];
	u32 count;
	u64 hooks;
};

extern const struct kutap_hook kutap_counter_hook, kutap_fault_hook, kutap_frequency_hook,
	kutap_futex_hook, kutap_idle_hook, kutap_ipi_hook, kutap_irq_hook, kutap_mark_hook,
	kutap_migrate_hook, kutap_packet_hook, kutap_reclaim_hook, kutap_sample_hook,
	kutap_softirq_hook, kutap_steal_hook, kutap_switch_hook, kutap_syscall_hook,
	kutap_task_hook, kutap_throttle_hook, kutap_vector_hook, kutap_wakeup_hook;

extern const struct kutap_hook kutap_block_hook, kutap_dirty_hook, kutap_file_hook,
	kutap_kernel_lock_hook, kutap_memory_high_hook, kutap_signal_hook, kutap_socket_hook,
	kutap_stack_hook, kutap_transfer_hook, kutap_wait_call_hook;

u64 kutap_known_hooks(void);
u64 kutap_usable_hooks(void);

/* These need the recording's lock. Once detached, no probe is running. */
int kutap_hooks_attach(struct kutap_recording *recording);
void kutap_hooks_started(struct kutap_recording *recording);
void kutap_hooks_detach(struct kutap_recording *recording);

/* Shared between hooks. */
bool kutap_needs_slow_probes(const struct kutap_recording *recording);
int kutap_counters_attach(struct kutap_recording *recording, enum kutap_hook_bit bit);
void kutap_counters_detach(struct kutap_recording *recording, enum kutap_hook_bit bit);
void kutap_counters_reopen(struct kutap_recording *recording, unsigned int cpu);
void kutap_begin_missing_faults(struct kutap_writer *writer);
void kutap_count_missed_faults(struct kutap_writer *writer);
void kutap_record_fork(void *data, struct task_struct *task);
void kutap_begin_fault(void *data, u32 arg);
void kutap_end_fault(struct kutap_writer *writer, u64 now, u32 how);

#endif
