// SPDX-License-Identifier: MIT
/* An explanation's public calls, and its list of targets. */
#include <ctype.h>
#include <stdlib.h>

#include "analyze/explain/explanation.h"
#include "analyze/explain/steps.h"
#include "analyze/explain/text.h"
#include "base/abi.h"

#define DEFAULT_MIN_DELAY_NS (10 * NS_PER_MS)

struct kt_target *kt_target_new(enum kutap_stall_kind kind, const struct kutap_thread *thread,
				int64_t from_ns, int64_t to_ns)
{
	struct kt_target *target = malloc(sizeof(*target));

	if (target)
		*target = (struct kt_target){ thread, from_ns, to_ns, from_ns, .kind = kind };
	return target;
}

struct kt_target *kt_explanation_add(struct kutap_explanation *explanation,
				     enum kutap_stall_kind kind, const struct kutap_thread *thread,
				     int64_t from_ns, int64_t to_ns)
{
	struct kt_target *target = NULL;

	if (kt_reserve(explanation->targets, explanation->target_capacity,
		       explanation->target_count + 1))
		target = kt_target_new(kind, thread, from_ns, to_ns);
	if (target)
		explanation->targets[explanation->target_count++] = target;
	return target;
}

struct kt_target kt_request_target(struct kutap_explanation *explanation,
				   struct kt_slow_request *slow)
{
	const struct kutap_request *request = &slow->request.public;
	int64_t to_ns =
		MIN(request->start_ns + request->dur_ns, explanation->trace->info.duration_ns);
	int64_t from_ns = MIN(MAX(request->start_ns, 0), to_ns);

	return (struct kt_target){ request->thread ?: &explanation->unknown_thread,
				   from_ns,
				   to_ns,
				   from_ns,
				   .id = request->id,
				   .kind = KUTAP_STALL_REQUEST,
				   .request = slow };
}

struct kt_target *kt_request_target_new(struct kutap_explanation *explanation,
					struct kt_slow_request *slow)
{
	struct kt_target *target = malloc(sizeof(*target));

	if (target)
		*target = kt_request_target(explanation, slow);
	return target;
}

struct kt_target *kt_explanation_add_request(struct kutap_explanation *explanation,
					     struct kt_slow_request *slow)
{
	struct kt_target *target = kt_explanation_add(explanation, KUTAP_STALL_REQUEST, NULL, 0, 0);

	if (target)
		*target = kt_request_target(explanation, slow);
	return target;
}

void kt_target_free(struct kt_target *target)
{
	if (!target)
		return;
	kt_breakdown_free(&target->breakdown);
	kt_steps_free(target->steps);
	free(target->similar.items);
	free(target);
}

void kt_explanation_truncate(struct kutap_explanation *explanation, size_t count)
{
	while (explanation->target_count > count)
		kt_target_free(explanation->targets[--explanation->target_count]);
}

static bool is_firing(const struct kt_target *target)
{
	return target->kind == KUTAP_STALL_FIRING ||
	       (target->incident && target->incident->is_chosen && target->incident->is_stall);
}

static int64_t incident_delay_ns(const struct kt_target *target)
{
	return target->incident ? target->incident->delay_ns : -1;
}

static int by_rank(const void *left, const void *right)
{
	const struct kt_target *a = *(struct kt_target *const *)left;
	const struct kt_target *b = *(struct kt_target *const *)right;

	return KT_DESCENDING(is_firing(a), is_firing(b))
		       ?: KT_DESCENDING(incident_delay_ns(a), incident_delay_ns(b))
		       ?: KT_DESCENDING(kt_target_delay_ns(a), kt_target_delay_ns(b))
		       ?: KT_ASCENDING(a->thread->tid, b->thread->tid)
		       ?: KT_ASCENDING(a->from_ns, b->from_ns);
}

void kt_explanation_rank(struct kutap_explanation *explanation)
{
	kt_sort(explanation->targets, explanation->target_count, by_rank);
}

struct kt_timeline kt_explanation_timeline(struct kutap_explanation *explanation)
{
	return (struct kt_timeline){
		.trace = explanation->trace,
		.selection = &explanation->selection,
		.cgroups = &explanation->cgroups,
		.locks = &explanation->locks,
		.syscalls = &explanation->syscalls,
		.min_delay_ns = explanation->min_delay_ns,
		.connections = &explanation->connections,
		.resources = explanation->resources,
	};
}

void kt_explanation_add_note(struct kutap_explanation *explanation, const char *note)
{
	if (explanation->note_count < KT_MAX_NOTES)
		explanation->notes[explanation->note_count++] = note;
}

static void note_limitations(struct kutap_explanation *explanation)
{
	const char *text;

	for (size_t i = 0; (text = kutap_trace_limitation(explanation->trace, i)); i++)
		kt_explanation_add_note(explanation,
					kt_sprintf(&explanation->summary_output, "%c%s.",
						   toupper((unsigned char)*text), text + !!*text));
}

static int set_up(struct kutap_explanation *explanation,
		  const struct kutap_explanation_options *options, struct kutap_error *error)
{
	struct kt_selection *selection = &explanation->selection;
	int err = kt_selection_init(selection, explanation->trace, options->selection, error);

	if (err)
		return err;
	if (options->min_delay_ns < 0)
		return kt_fail(error, -EINVAL, "min_delay_ns is negative: use 0 for the default");
	if (options->label &&
	    (options->request_id || options->request_id_count || selection->port_count))
		return kt_fail(error, -EINVAL, "a label cannot go with a request or a port");
	selection->to_ns = MIN(selection->to_ns, explanation->trace->info.duration_ns);
	explanation->max_stalls = options->max_stalls;
	explanation->max_steps = options->max_steps;
	explanation->min_delay_ns = options->min_delay_ns ?: DEFAULT_MIN_DELAY_NS;
	explanation->has_min_delay = options->min_delay_ns;
	explanation->unknown_thread = (struct kutap_thread){ .name = "",
							     .process_name = "",
							     .priority = KT_NICE_0_PRIORITY };
	explanation->request_id = options->request_id;
	explanation->connections.services = kt_services_new();
	explanation->resources = kt_resources_new();
	if (!explanation->connections.services || !explanation->resources ||
	    kt_cgroups_init(&explanation->cgroups, explanation->trace, selection))
		return kt_no_memory(error);
	return 0;
}

int kt_explanation_new(struct kutap_trace *trace, const struct kutap_explanation_options *options,
		       struct kutap_explanation **result, struct kutap_error *error)
{
	*result = calloc(1, sizeof(**result));
	if (!*result)
		return kt_no_memory(error);
	(*result)->trace = trace;
	(*result)->totals.services = "";
	return set_up(*result, options, error);
}

static int explain(struct kutap_explanation *explanation,
		   const struct kutap_explanation_options *options, struct kutap_error *error)
{
	const struct kt_selection *selection = &explanation->selection;

	if (options->request_id_count)
		return kt_explain_listed(explanation, options->request_ids,
					 options->request_id_count, error);
	if (options->label) {
		explanation->label = malloc(KT_PLAIN_BYTES(strlen(options->label)));
		if (!explanation->label)
			return kt_no_memory(error);
		kt_text_plain(explanation->label, options->label, strlen(options->label));
		return kt_explain_intervals(explanation, error);
	}
	/* A pod is a service, of which one asks what stalled rather than what each thread did. */
	if (selection->by_thread && !kt_selection_is_of_containers(selection) &&
	    !selection->port_count && !options->request_id)
		return kt_explain_threads(explanation, error);
	return kt_explain_findings(explanation, error);
}

int kutap_explanation_open(struct kutap_trace *trace,
			   const struct kutap_explanation_options *theirs,
			   struct kutap_explanation **result, struct kutap_error *error)
{
	struct kutap_explanation *explanation;
	struct kutap_explanation_options options;
	int err = kt_struct_import(&options, sizeof(options), theirs, error);

	*result = NULL;
	if (err)
		return err;
	err = kt_explanation_new(trace, &options, &explanation, error)
		      ?: explain(explanation, &options, error);
	if (!err)
		note_limitations(explanation);
	if (!err && explanation->summary_output.out_of_memory)
		err = kt_no_memory(error);
	if (err)
		kutap_explanation_close(explanation);
	else
		*result = explanation;
	return err;
}

void kutap_explanation_close(struct kutap_explanation *explanation)
{
	if (!explanation)
		return;
	kt_explanation_truncate(explanation, 0);
	kt_target_free(explanation->median);
	kt_output_clear(&explanation->summary_output);
	kt_output_clear(&explanation->stall_output);
	kt_output_clear(&explanation->median_output);
	kt_output_clear(&explanation->path_output);
	kt_output_clear(&explanation->usual_path_output);
	kt_slow_requests_free(&explanation->requests);
	kt_connections_free(&explanation->connections);
	free(explanation->stacks.items);
	kt_resources_free(explanation->resources);
	kt_cgroups_free(&explanation->cgroups);
	kt_selection_free(&explanation->selection);
	kt_table_free(&explanation->locks, NULL);
	free(explanation->targets);
	free(explanation->label);
	free(explanation);
}

const char *kutap_explanation_summary(const struct kutap_explanation *explanation)
{
	return explanation->summary;
}

const struct kutap_explanation_totals *
kutap_explanation_totals(const struct kutap_explanation *explanation)
{
	return &explanation->totals;
}

const char *kutap_explanation_note(const struct kutap_explanation *explanation, size_t index)
{
	return index < explanation->note_count ? explanation->notes[index] : NULL;
}

int kt_explanation_get_stall(struct kutap_explanation *explanation, struct kt_output *out,
			     const struct kt_target *target, const struct kutap_stall **stall,
			     struct kutap_error *error)
{
	int err = target ? kt_stall_build(out, explanation, target, error) : 0;

	*stall = target && !err ? &out->stall : NULL;
	return err ?: target != NULL;
}

int kutap_explanation_stall(struct kutap_explanation *explanation, size_t index,
			    const struct kutap_stall **stall, struct kutap_error *error)
{
	return kt_explanation_get_stall(
		explanation, &explanation->stall_output,
		index < explanation->target_count ? explanation->targets[index] : NULL, stall,
		error);
}

int kutap_explanation_median(struct kutap_explanation *explanation,
			     const struct kutap_stall **stall, struct kutap_error *error)
{
	return kt_explanation_get_stall(explanation, &explanation->median_output,
					explanation->median, stall, error);
}
