// SPDX-License-Identifier: MIT
/* What any trace has, requests or not: its threads' time on CPUs, and what they waited for. */
#include "analyze/diff/diff.h"

static struct kt_detail_target count_time(struct kt_detail_target target, uint32_t cause,
					  int64_t ns)
{
	target.cause = cause;
	target.ns = ns;
	kt_add(&target.series->cause_ns[cause], ns);
	return target;
}

static void add_process(struct kt_detail_target target, const struct kutap_row *row)
{
	if (!row->thread || !row->thread->tid)
		return;
	target = count_time(target, KUTAP_CAUSE_RUNNING, row->total_ns);
	kt_detail_add_process(&target, KUTAP_DIFF_DETAIL_PROCESS, row->thread);
	target = count_time(target, KUTAP_CAUSE_CPU_WAIT, row->runqueue_ns);
	kt_detail_add_process(&target, KUTAP_DIFF_DETAIL_PROCESS, row->thread);
}

static void add_cgroup(struct kt_detail_target target, const struct kutap_row *row)
{
	struct kutap_resource cgroup = { row->name, "", "", .kind = KUTAP_RESOURCE_CGROUP };

	if (!row->throttled_ns)
		return;
	target = count_time(target, KUTAP_CAUSE_THROTTLED, row->throttled_ns);
	kt_detail_add_resource(&target, &cgroup, row->id);
}

static void add_device(struct kt_detail_target target, const struct kutap_row *row)
{
	if (!row->resource || row->resource->kind != KUTAP_RESOURCE_DEVICE)
		return;
	target = count_time(target, KUTAP_CAUSE_DISK, row->total_ns);
	kt_detail_add_resource(&target, row->resource, 0);
}

static void add_cpu(struct kt_detail_target target, const struct kutap_row *row)
{
	count_time(target, KUTAP_CAUSE_STEAL, row->steal_ns);
	count_time(target, KUTAP_CAUSE_IRQ, row->kind_ns[KUTAP_SPAN_IRQ]);
	count_time(target, kt_diff_cause(target.diff, KUTAP_CAUSE_SOFTIRQ, false),
		   row->kind_ns[KUTAP_SPAN_SOFTIRQ]);
}

int kt_diff_read_machine(struct kutap_diff *diff, struct kt_diff_side *side,
			 struct kutap_error *error)
{
	static const struct {
		uint32_t table;
		void (*add)(struct kt_detail_target target, const struct kutap_row *row);
	} tables[] = {
		{ KUTAP_TABLE_CPU, add_cpu },
		{ KUTAP_TABLE_PROCESS, add_process },
		{ KUTAP_TABLE_CGROUP, add_cgroup },
		{ KUTAP_TABLE_RESOURCE, add_device },
	};
	struct kt_detail_target target = { diff, side, &side->machine };
	struct kutap_selection selection = side->selection;
	struct kutap_stats_options options = { sizeof(options), &selection };
	const struct kutap_row *row;
	struct kutap_stats *stats;
	int err;

	selection.port_count = 0;
	side->machine.window_ns = MAX(side->window.to_ns - side->window.from_ns, 1);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		options.tables |= KUTAP_BIT(tables[i].table);
	err = kutap_stats_open(side->window.trace, &options, &stats, error);
	if (err)
		return err;
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (size_t index = 0; (row = kutap_stats_row(stats, tables[i].table, index));
		     index++)
			tables[i].add(target, row);
	kutap_stats_close(stats);
	return 0;
}
