// SPDX-License-Identifier: MIT
/* Sums the causes of one trace's requests by service, and of its intervals by label. */
#include "analyze/diff/diff.h"

/* Of each kind, so that a flood of labels cannot push out a service. */
#define MAX_SERIES 1024
#define EXACT_DURATIONS 512

struct reader {
	struct kutap_diff *diff;
	struct kt_diff_side *side;
	struct kt_table by_name;
	/* A service's name can improve, so it is looked up by name only once. */
	struct {
		struct kt_series *of_kind[KUTAP_BREAKDOWN_CALL + 1];
	} * services;
	size_t service_capacity;
	size_t counts[KUTAP_BREAKDOWN_INTERVAL + 1];
};

/* The replicas of a pod have the same name and workload, and so are one series. */
static struct kt_series *find_series(struct reader *reader, const struct kutap_breakdown *breakdown)
{
	const struct kutap_request *request = breakdown->request;
	const struct kutap_cgroup_names *names =
		kutap_trace_cgroup_names(reader->side->window.trace, breakdown->thread->cgroup_id);
	bool has_workload = breakdown->kind == KUTAP_BREAKDOWN_REQUEST && kt_is_workload(names);
	const char *name = request ? request->service : breakdown->label;
	const char *workload = has_workload ? names->stable_name : "";
	uint64_t hash =
		kt_hash(workload, strlen(workload), kt_hash(name, strlen(name), breakdown->kind));
	struct kt_series *series = kt_table_find(&reader->by_name, hash, NULL, NULL);
	struct kt_diff_side *side = reader->side;

	if (series || reader->counts[breakdown->kind] == MAX_SERIES)
		return series;
	if (!kt_reserve(side->series, side->series_capacity, side->series_count + 1) ||
	    !(series = kt_table_add_new(&reader->by_name, hash, sizeof(*series)))) {
		reader->diff->out_of_memory = true;
		return NULL;
	}
	side->series[side->series_count++] = series;
	reader->counts[breakdown->kind]++;
	*series = (struct kt_series){
		.public.name = kt_diff_text(reader->diff, "%s", name),
		.workload = workload,
		.address = request && !request->port
				   ? kt_diff_text(reader->diff, "%s", request->local)
				   : "",
		.caller = breakdown->kind == KUTAP_BREAKDOWN_CALL ? breakdown->thread->process_name
								  : "",
		.kind = breakdown->kind,
		.service_index = breakdown->service_index,
		.port = request ? request->port : 0,
		.in_pod = has_workload && *names->pod,
		.in_container = has_workload && *names->container,
	};
	return series;
}

static bool is_served_here(const struct reader *reader, uint32_t service_index)
{
	return service_index < reader->service_capacity &&
	       reader->services[service_index].of_kind[KUTAP_BREAKDOWN_REQUEST];
}

/* Calls to a service whose own requests are seen would only repeat those. */
static int is_wanted(const struct kutap_breakdown *breakdown, void *context)
{
	const struct reader *reader = context;
	const char *label = reader->diff->options.label;

	if (breakdown->kind == KUTAP_BREAKDOWN_CALL)
		return !is_served_here(reader, breakdown->service_index);
	return !label || !strcmp(label, breakdown->label);
}

static struct kt_series *series_of(struct reader *reader, const struct kutap_breakdown *breakdown)
{
	struct kt_series **known;

	if (!breakdown->request)
		return find_series(reader, breakdown);
	if (!kt_reserve(reader->services, reader->service_capacity,
			(size_t)breakdown->service_index + 1)) {
		reader->diff->out_of_memory = true;
		return NULL;
	}
	known = &reader->services[breakdown->service_index].of_kind[breakdown->kind];
	if (!*known && breakdown->thread->tid && (*known = find_series(reader, breakdown)))
		(*known)->is_known = true;
	return *known ?: find_series(reader, breakdown);
}

static void add_details(const struct kt_detail_target *target, const struct kutap_share *share,
			const struct kutap_thread *own)
{
	const char *call = target->cause != KUTAP_CAUSE_RUNNING ? share->call_name
			   : target->diff->is_mixed		? ""
								: share->name;

	/* The kernel's threads only pass I/O on, so to name one would point away from the disk. */
	if (share->thread->tid &&
	    !(share->cause == KUTAP_CAUSE_DISK && share->thread->flags & KUTAP_THREAD_KERNEL) &&
	    strcmp(share->thread->process_name, own->process_name) != 0)
		kt_detail_add_process(target, KUTAP_DIFF_DETAIL_PROCESS, share->thread);
	else if (share->thread->tid && share->thread->index != own->index &&
		 share->flags & KUTAP_SHARE_DELAY && share->stage == KUTAP_STAGE_NONE &&
		 !(share->thread->flags & KUTAP_THREAD_KERNEL))
		kt_detail_add_sibling(target, share->thread);
	/* Whoever spends a quota is worth naming only if that is another program. */
	if (share->culprit && share->culprit->index != share->thread->index &&
	    (share->cause == KUTAP_CAUSE_CPU_WAIT ||
	     strcmp(share->culprit->process_name, share->thread->process_name) != 0))
		kt_detail_add_process(target, KUTAP_DIFF_DETAIL_CULPRIT, share->culprit);
	if (share->resource)
		kt_detail_add_resource(target, share->resource, share->thread->cgroup_id);
	if (*call && share->cause != KUTAP_CAUSE_CPU_WAIT && share->cause != KUTAP_CAUSE_THROTTLED)
		kt_detail_add_call(target, call);
}

static bool add_times(struct reader *reader, struct kt_series *series,
		      const struct kutap_breakdown *breakdown)
{
	struct kt_stretch *stretch =
		kt_stretches_add(&series->stretches, breakdown->start_ns, breakdown->dur_ns);

	if (!stretch || !kt_distribution_add(&series->times, EXACT_DURATIONS, breakdown->start_ns,
					     breakdown->dur_ns, breakdown->thread))
		return false;
	for (size_t i = 0; i < breakdown->share_count; i++) {
		const struct kutap_share *share = breakdown->shares[i];
		uint32_t cause =
			kt_diff_cause(reader->diff, share->cause, share->flags & KUTAP_SHARE_DELAY);
		struct kt_detail_target target = { reader->diff, reader->side, series, cause,
						   share->dur_ns };

		kt_add(&stretch->cause_ns[cause], share->dur_ns);
		kt_add(&series->cause_ns[cause], share->dur_ns);
		if (share->stage == KUTAP_STAGE_ACCEPT_QUEUE || share->stage == KUTAP_STAGE_UNREAD)
			kt_add(&series->unread_ns[cause], share->dur_ns);
		add_details(&target, share, breakdown->thread);
	}
	return true;
}

static int add_breakdown(const struct kutap_breakdown *breakdown, void *context)
{
	const struct kutap_request *request = breakdown->request;
	struct reader *reader = context;
	struct kt_series *series;

	if (!is_wanted(breakdown, reader))
		return 0;
	series = series_of(reader, breakdown);
	if (!series) {
		reader->side->left_out++;
	} else if (breakdown->flags & KUTAP_BREAKDOWN_PARKED) {
		series->public.parked++;
	} else if (!request || breakdown->flags & KUTAP_BREAKDOWN_COUNTED) {
		reader->diff->out_of_memory |= !add_times(reader, series, breakdown);
	} else if ((request->flags & ~KUTAP_REQUEST_START_UNSEEN) == KUTAP_REQUEST_UNFINISHED) {
		series->public.unfinished++;
		series->longest_unfinished_ns = MAX(series->longest_unfinished_ns, request->dur_ns);
	} else {
		series->public.unsure++;
	}
	return reader->diff->out_of_memory ? -ENOMEM : 0;
}

static void finish_latency(struct kt_series *series)
{
	struct kutap_diff_latency *latency = &series->public;
	__int128 total_ns = 0;

	latency->count = series->times.count;
	if (!latency->count)
		return;
	for (int cause = 0; cause < KT_CAUSES; cause++)
		total_ns += series->cause_ns[cause];
	latency->mean_ns = kt_series_share(series, total_ns);
	latency->p50_ns = kt_distribution_percentile(&series->times, 50);
	latency->p99_ns = kt_distribution_percentile(&series->times, 99);
	latency->max_ns = series->times.max_ns;
}

/* Whether it is left out. What was counted before a service's threads were known goes to that. */
static bool fold(const struct reader *reader, const struct kt_series *series)
{
	struct kt_series *known;

	if (series->kind == KUTAP_BREAKDOWN_INTERVAL)
		return false;
	if (series->kind == KUTAP_BREAKDOWN_CALL && is_served_here(reader, series->service_index))
		return true;
	known = reader->services[series->service_index].of_kind[series->kind];
	if (!known || series->is_known)
		return false;
	known->public.unfinished += series->public.unfinished;
	known->public.unsure += series->public.unsure + series->times.count;
	known->public.parked += series->public.parked;
	known->longest_unfinished_ns =
		MAX(known->longest_unfinished_ns, series->longest_unfinished_ns);
	return true;
}

static void finish(struct reader *reader, const struct kutap_causes *causes)
{
	struct kt_diff_side *side = reader->side;
	size_t kept = 0;

	for (size_t i = 0; i < side->series_count; i++) {
		struct kt_series *series = side->series[i];

		if (fold(reader, series)) {
			kt_series_free(series);
			free(series);
			continue;
		}
		if (series->kind != KUTAP_BREAKDOWN_INTERVAL)
			series->public.name = kt_diff_text(
				reader->diff, "%s",
				kutap_causes_service_name(causes, series->service_index)
					?: series->public.name);
		finish_latency(series);
		side->series[kept++] = series;
	}
	side->series_count = kept;
}

int kt_diff_read_series(struct kutap_diff *diff, struct kt_diff_side *side,
			struct kutap_error *error)
{
	struct reader reader = { diff, side };
	struct kutap_causes_options options = {
		.size = sizeof(options),
		.selection = &side->selection,
		.on_breakdown = add_breakdown,
		.wants_shares = is_wanted,
		.context = &reader,
	};
	struct kutap_causes *causes;
	int err;

	if (!diff->options.label)
		options.kinds =
			KUTAP_BIT(KUTAP_BREAKDOWN_REQUEST) | KUTAP_BIT(KUTAP_BREAKDOWN_CALL);
	if (diff->options.label || !side->selection.port_count)
		options.kinds |= KUTAP_BIT(KUTAP_BREAKDOWN_INTERVAL);
	err = kutap_causes_open(side->window.trace, &options, &causes, error);
	if (err)
		return err;
	err = kutap_causes_read(causes, error);
	if (!err)
		finish(&reader, causes);
	kutap_causes_close(causes);
	kt_table_free(&reader.by_name, NULL);
	free(reader.services);
	return err;
}

void kt_series_free(struct kt_series *series)
{
	kt_table_free(&series->details, free);
	kt_distribution_free(&series->times);
	free(series->stretches.all);
}
