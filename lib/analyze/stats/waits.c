// SPDX-License-Identifier: MIT
/* The tables of sleeps: by their reason, and by what they were for. */
#include "analyze/stats/stats.h"

static void add(struct kutap_stats *stats, struct kt_aggregate *agg, size_t exact_count,
		const struct kt_wait *wait)
{
	int64_t dur_ns = wait->end_ns - wait->start_ns;

	if (!agg)
		return;
	stats->out_of_memory |= !kt_distribution_add(&agg->times, exact_count, wait->start_ns,
						     dur_ns, wait->thread);
	if (!kt_wait_has_queue_time(wait))
		return;
	kt_add(&agg->queued_ns, wait->queued_ns);
	kt_add(&agg->device_ns, dur_ns - wait->queued_ns);
}

static void add_resource(struct kutap_stats *stats, const struct kutap_resource *resource,
			 const struct kt_wait *wait)
{
	struct kutap_resource whoever_woke = *resource;
	struct kt_aggregate *agg;

	whoever_woke.peer = NULL;
	if (resource->peer)
		resource = kt_resources_add(stats->resources, &whoever_woke) ?: resource;
	stats->out_of_memory |= kt_resources_out_of_memory(stats->resources);
	agg = kt_aggregate_get(stats, KUTAP_TABLE_RESOURCE, resource->name,
			       kutap_resource_kind_name(resource->kind), 0);
	if (agg && agg->name == resource->name)
		agg->resource = resource;
	add(stats, agg, KT_EXACT_FOR_THREADS, wait);
}

int kt_stats_add_wait(struct kutap_stats *stats, struct kt_selection *selection,
		      const struct kt_wait *wait)
{
	if (!kt_selection_has_cpu(selection, KUTAP_NO_CPU) ||
	    !kt_selection_has_thread(selection, wait->thread))
		return 0;
	add(stats,
	    kt_aggregate_get(stats, KUTAP_TABLE_WAIT,
			     stats->trace->names.wait_reasons[wait->reason],
			     kt_wait_detail_name(wait->detail), 0),
	    KT_EXACT, wait);
	if (wait->resource)
		add_resource(stats, wait->resource, wait);
	if (wait->device && wait->device != wait->resource)
		add_resource(stats, wait->device, wait);
	return stats->out_of_memory ? -ENOMEM : 0;
}
