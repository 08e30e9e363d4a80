// SPDX-License-Identifier: GPL-2.0-only
/*
 * CFS bandwidth throttling and unthrottling. There is no tracepoint, so kprobes watch the two
 * callbacks that the scheduler then runs for the cgroup and each below it. Being called through
 * pointers, those are never inlined, and they are called only for a real change.
 */
#include <linux/kernel_stat.h>
#include <linux/kprobes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "recording.h"

#if defined(KUTAP_HAVE_KPROBES) && defined(KUTAP_HAVE_CPUSTAT) && defined(KUTAP_HAVE_CGROUP_ID) && \
	defined(CONFIG_CFS_BANDWIDTH)

#define READ_FAILS(to, from) kutap_read_kernel(&(to), from, sizeof(to))

struct edge {
	struct kprobe kprobe;
	void *data;
	u32 record;
	bool v1_ids;
};

struct kutap_throttle {
	struct edge throttle;
	struct edge unthrottle;
};

/* struct task_group is private, but has always begun with its css. If not, this gives 0. */
static u64 cgroup_id_of(const struct cgroup_subsys_state *css)
{
	struct cgroup_root *root;
	struct kernfs_node *node;
	struct cgroup *cgroup;
	int hierarchy;
	u64 id;

	if (READ_FAILS(cgroup, &css->cgroup) || !cgroup || READ_FAILS(node, &cgroup->kn) || !node ||
	    READ_FAILS(id, &node->id) || READ_FAILS(root, &cgroup->root) || !root ||
	    READ_FAILS(hierarchy, &root->hierarchy_id))
		return 0;
	return KUTAP_CGROUP_ID(hierarchy, id);
}

/* struct rq is private too. It lies in its CPU's per-CPU area, after kernel_cpustat. */
static unsigned int cpu_of_queue(unsigned long queue)
{
	unsigned long nearest = ULONG_MAX;
	unsigned int cpu, found = 0;

	for_each_possible_cpu(cpu) {
		unsigned long distance = queue - (unsigned long)&kcpustat_cpu(cpu);

		if (distance < nearest) {
			nearest = distance;
			found = cpu;
		}
	}
	return found;
}

/* A breakpoint counts as an NMI, but this one cannot fire while an event is being written. */
static int on_edge(struct kprobe *kprobe, struct pt_regs *regs)
{
	const struct edge *edge = container_of(kprobe, struct edge, kprobe);
	u64 cgroup_id = cgroup_id_of((void *)kutap_kernel_argument(regs, 0));
	unsigned int cpu = cpu_of_queue(kutap_kernel_argument(regs, 1));
	bool is_wanted = edge->v1_ids || !KUTAP_CGROUP_HIERARCHY(cgroup_id);
	const u64 payload[] = { is_wanted ? cgroup_id : 0, cgroup_id << 16 | cpu };

	kutap_record_payload(edge->data, edge->record, cpu, payload, ARRAY_SIZE(payload));
	return 0;
}

static int register_edge(struct edge *edge, const char *function, u32 record, void *data)
{
	edge->kprobe.symbol_name = function;
	edge->kprobe.pre_handler = on_edge;
	edge->record = record;
	edge->data = data;
	return register_kprobe(&edge->kprobe);
}

static int attach(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
	struct kutap_throttle *edges = kzalloc(sizeof(*edges), GFP_KERNEL);
	void *data = kutap_recording_probe_data(recording);
	int err;

	if (!edges)
		return -ENOMEM;
	edges->throttle.v1_ids = edges->unthrottle.v1_ids = kutap_has_v1_ids(recording);
	err = register_edge(&edges->unthrottle, "tg_unthrottle_up", KUTAP_RECORD_UNTHROTTLE, data);
	if (err)
		goto free;
	err = register_edge(&edges->throttle, "tg_throttle_down", KUTAP_RECORD_THROTTLE, data);
	if (err)
		goto unregister;
	recording->throttle = edges;
	return 0;

unregister:
	unregister_kprobe(&edges->unthrottle.kprobe);
free:
	kfree(edges);
	return err;
}

static void detach(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
	struct kutap_throttle *edges = recording->throttle;
	struct kprobe *both[] = { &edges->throttle.kprobe, &edges->unthrottle.kprobe };

	unregister_kprobes(both, ARRAY_SIZE(both));
	kfree(edges);
	recording->throttle = NULL;
}

const struct kutap_hook kutap_throttle_hook = { .attach = attach, .detach = detach };

#else

const struct kutap_hook kutap_throttle_hook;

#endif
