// SPDX-License-Identifier: MIT
/* The table of services. It has a pass of its own, so that a trace without sockets pays nothing. */
#include <kutap/containers.h>

#include "analyze/stats/stats.h"

struct scan {
	struct kutap_stats *stats;
	struct kt_selection *selection;
	struct kt_aggregate *aggs[KT_MAX_SERVICES + 1][KUTAP_SIDE_CLIENT + 1];
	const char *containers[KT_MAX_SERVICES + 1]; /* that serves each, or NULL */
};

static int add_request(const struct kt_request *request, void *context)
{
	const struct kutap_request *public = &request->public;
	struct scan *scan = context;
	struct kt_aggregate **slot = &scan->aggs[request->endpoint.service->index][public->side];
	const char **container = &scan->containers[request->endpoint.service->index];
	struct kt_aggregate *agg;

	if (!kt_request_is_selected(request, scan->selection))
		return 0;
	agg = *slot = *slot ?: kt_aggregate_add(scan->stats, KUTAP_TABLE_SERVICE);
	if (!agg)
		return -ENOMEM;
	if (public->side == KUTAP_SIDE_SERVER && public->thread && !*container) {
		const struct kutap_cgroup_names *names =
			kutap_trace_cgroup_names(scan->stats->trace, public->thread->cgroup_id);

		*container = *names->container ? names->name : NULL;
	}
	if (public->outcome == KUTAP_OUTCOME_UNSURE) {
		agg->unsure++;
	} else if (public->outcome == KUTAP_OUTCOME_UNFINISHED) {
		agg->unfinished++;
	} else {
		kt_add(&agg->queued_ns, public->queued_ns);
		if (!kt_distribution_add(&agg->times, KT_EXACT, public->start_ns, public->dur_ns,
					 public->thread))
			return -ENOMEM;
	}
	return 0;
}

/* Replicas have the same program and port, each in its own network namespace. */
static bool has_namesake(const struct kt_services *services, const struct kt_service *service)
{
	const struct kt_service *other;

	for (size_t i = 0; (other = kt_services_get(services, i)); i++)
		if (other != service && other->name == service->name)
			return true;
	return false;
}

/* A service's name is final only after the pass. Calls to one that has a row would repeat it. */
static void name_rows(struct scan *scan)
{
	const struct kt_service *service;

	for (size_t i = 0; (service = kt_services_get(scan->stats->services, i)); i++) {
		struct kt_aggregate **aggs = scan->aggs[i];
		uint32_t side = aggs[KUTAP_SIDE_SERVER] ? KUTAP_SIDE_SERVER : KUTAP_SIDE_CLIENT;

		if (!aggs[side])
			continue;
		aggs[side]->name = service->name;
		if (scan->containers[i] && has_namesake(scan->stats->services, service))
			aggs[side]->container = scan->containers[i];
		aggs[side]->detail = kutap_side_name(side);
		aggs[side]->id = service->port;
	}
	kt_stats_drop_unnamed(scan->stats, KUTAP_TABLE_SERVICE);
}

int kt_stats_add_services(struct kutap_stats *stats, struct kt_selection *selection,
			  struct kutap_error *error)
{
	struct scan *scan = calloc(1, sizeof(*scan));
	bool whole = kt_trace_is_small(stats->trace);
	struct kt_pass pass = {
		.from_ns = whole ? 0 : selection->from_ns,
		.to_ns = whole ? 0 : selection->to_ns,
		.on_request = add_request,
		.services = stats->services = kt_services_new(),
		.context = scan,
	};
	int err;

	if (!scan || !stats->services) {
		free(scan);
		return kt_no_memory(error);
	}
	scan->stats = stats;
	scan->selection = selection;
	err = kt_pass_run(&pass, stats->trace, error);
	kt_pass_close(&pass);
	name_rows(scan);
	free(scan);
	return err;
}
