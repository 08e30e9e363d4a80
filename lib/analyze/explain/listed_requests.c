// SPDX-License-Identifier: MIT
/* Chooses the requests whose ids the caller has listed. */
#include "analyze/explain/text.h"

#define MAX_LISTED 4096

struct search {
	struct kutap_explanation *explanation;
	struct kt_table by_id; /* of the explanation's listed requests */
};

static int take_request(const struct kt_request *request, void *context)
{
	struct search *search = context;
	struct kutap_explanation *explanation = search->explanation;
	struct kt_slow_request *listed =
		kt_table_find(&search->by_id, kt_mix(0, request->public.id), NULL, NULL);

	if (listed && kt_request_is_selected(request, &explanation->selection))
		kt_slow_request_init(explanation, listed, request);
	return kt_slow_requests_add(explanation, request);
}

static int find_listed(struct kutap_explanation *explanation, const uint64_t *ids, size_t count,
		       struct kutap_error *error)
{
	struct search search = { explanation };
	struct kt_pass pass = {
		.on_request = take_request,
		.services = explanation->connections.services,
		.context = &search,
	};
	int err = 0;

	for (size_t i = 0; i < count && !err; i++)
		if (!kt_table_find(&search.by_id, kt_mix(0, ids[i]), NULL, NULL) &&
		    !kt_table_add(&search.by_id, kt_mix(0, ids[i]),
				  &explanation->requests.listed[i]))
			err = kt_no_memory(error);
	err = err ?: kt_pass_run(&pass, explanation->trace, error);
	kt_pass_close(&pass);
	kt_table_free(&search.by_id, NULL);
	return err;
}

int kt_explain_listed(struct kutap_explanation *explanation, const uint64_t *ids, size_t count,
		      struct kutap_error *error)
{
	struct kt_slow_requests *requests = &explanation->requests;
	int err;

	if (count > MAX_LISTED || !ids)
		return kt_fail(error, -EINVAL, "request_ids must be a list of at most %d",
			       MAX_LISTED);
	requests->listed = calloc(count, sizeof(*requests->listed));
	err = requests->listed ? find_listed(explanation, ids, count, error) : kt_no_memory(error);
	if (err)
		return err;
	kt_slow_requests_find_usual(requests);
	for (size_t i = 0; i < count; i++)
		if (requests->listed[i].connection &&
		    !kt_explanation_add_request(explanation, &requests->listed[i]))
			return kt_no_memory(error);
	explanation->summary =
		kt_sprintf(&explanation->summary_output, "The trace has %s of the listed requests.",
			   COUNT_TEXT(explanation->target_count));
	return kt_fill_targets(explanation, explanation->targets, explanation->target_count, error)
		       ?: kt_add_stacks(explanation, explanation->targets,
					explanation->target_count, error);
}
