// SPDX-License-Identifier: GPL-2.0-only
/* The least that eBPF can do to record kutap's events: raw tracepoints into a ring buffer. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

struct entry {
	__u64 time_ns;
	__u32 tid;
	__u32 value;
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 64 << 20);
} entries SEC(".maps");

/* The only variable, which ringbuf_attach reads. */
__u64 lost;

static __always_inline int put(__u32 value)
{
	struct entry *entry = bpf_ringbuf_reserve(&entries, sizeof(*entry), 0);

	if (entry) {
		*entry = (struct entry){ bpf_ktime_get_ns(), bpf_get_current_pid_tgid(), value };
		bpf_ringbuf_submit(entry, BPF_RB_NO_WAKEUP);
	} else {
		lost++;
	}
	return 0;
}

#define RECORD(tracepoint, argument)                                                         \
	SEC("raw_tp/" #tracepoint) int on_##tracepoint(struct bpf_raw_tracepoint_args *call) \
	{                                                                                    \
		return put(call->args[argument]);                                            \
	}

RECORD(sys_enter, 1)
RECORD(sys_exit, 1)
RECORD(sched_switch, 2)
RECORD(sched_waking, 0)
RECORD(irq_handler_entry, 0)
RECORD(irq_handler_exit, 0)
RECORD(softirq_entry, 0)
RECORD(softirq_exit, 0)
RECORD(local_timer_entry, 0)
RECORD(local_timer_exit, 0)
RECORD(page_fault_user, 0)
RECORD(page_fault_kernel, 0)
RECORD(cpu_idle, 0)

char program_license[] SEC("license") = "GPL";
