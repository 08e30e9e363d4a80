// SPDX-License-Identifier: GPL-2.0-only
/* The least that eBPF can do to record system calls: raw tracepoints into a ring buffer. */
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

static __always_inline int put(const struct bpf_raw_tracepoint_args *call)
{
	struct entry *entry = bpf_ringbuf_reserve(&entries, sizeof(*entry), 0);

	if (entry) {
		*entry = (struct entry){ bpf_ktime_get_ns(), bpf_get_current_pid_tgid(),
					 call->args[1] };
		bpf_ringbuf_submit(entry, BPF_RB_NO_WAKEUP);
	}
	return 0;
}

SEC("raw_tp/sys_enter") int on_enter(struct bpf_raw_tracepoint_args *call)
{
	return put(call);
}

SEC("raw_tp/sys_exit") int on_exit(struct bpf_raw_tracepoint_args *call)
{
	return put(call);
}

char program_license[] SEC("license") = "GPL";
