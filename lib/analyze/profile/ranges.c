// SPDX-License-Identifier: MIT
#include "analyze/profile/ranges.h"

#include <string.h>

#include <kutap/analysis.h>

#include "base/error.h"
#include "base/search.h"
#include "base/util.h"
#include "model/pass.h"

#define MAX_RANGES (1 << 23)

static int compare_ranges(const void *left, const void *right)
{
	const struct kt_range *a = left, *b = right;

	return KT_ASCENDING(a->thread, b->thread) ?: KT_ASCENDING(a->from_ns, b->from_ns);
}

static void merge(struct kt_ranges *ranges)
{
	size_t kept = 0;

	kt_sort(ranges->all, ranges->count, compare_ranges);
	for (size_t i = 0; i < ranges->count; i++) {
		const struct kt_range *range = &ranges->all[i];
		struct kt_range *last = kept ? &ranges->all[kept - 1] : NULL;

		if (last && last->thread == range->thread && range->from_ns <= last->to_ns)
			last->to_ns = MAX(last->to_ns, range->to_ns);
		else
			ranges->all[kept++] = *range;
	}
	ranges->count = kept;
}

static int add(struct kt_ranges *ranges, const struct kutap_thread *thread, int64_t from_ns,
	       int64_t to_ns, struct kutap_error *error)
{
	if (!thread || !thread->tid || from_ns >= to_ns)
		return 0;
	if (ranges->count == MAX_RANGES) {
		merge(ranges);
		if (ranges->count > MAX_RANGES / 2)
			return kt_fail(error, -E2BIG,
				       "a profile cannot follow so many requests: "
				       "select a shorter window with --from and --to");
	}
	if (!kt_reserve(ranges->all, ranges->capacity, ranges->count + 1))
		return kt_no_memory(error);
	ranges->all[ranges->count++] = (struct kt_range){ from_ns, to_ns, thread->index };
	return 0;
}

struct search {
	struct kt_ranges *by_side[KUTAP_SIDE_CLIENT + 1];
	struct kutap_error *error;
	const char *name; /* the only address or label that is wanted, or NULL */
};

static int add_request(const struct kutap_request *request, void *context)
{
	struct search *search = context;
	struct kt_ranges *ranges = search->by_side[request->side];
	const struct kutap_thread *first = request->thread, *last = request->last_thread;
	int64_t end_ns = request->start_ns + request->dur_ns;

	if (request->flags & KUTAP_REQUEST_STREAM ||
	    (search->name &&
	     (request->side != KUTAP_SIDE_SERVER || strcmp(request->local, search->name) != 0)))
		return 0;
	if (first && last && first->index == last->index)
		last = NULL;
	return add(ranges, first, request->start_ns, end_ns, search->error)
		       ?: add(ranges, last, request->start_ns, end_ns, search->error);
}

int kt_ranges_of_services(struct kt_ranges *ranges, struct kutap_trace *trace,
			  const struct kt_selection *selection, const char *address,
			  struct kutap_error *error)
{
	struct kutap_selection window = {
		.size = sizeof(window),
		.from_ns = selection->from_ns,
		.to_ns = selection->to_ns,
		.ports = selection->ports,
		.port_count = selection->port_count,
	};
	struct kutap_request_options options = { sizeof(options), &window,
						 .flags = KUTAP_REQUESTS_ANY_ORDER };
	struct kt_ranges calls = { 0 };
	struct search search = { { ranges, window.port_count ? &calls : ranges }, error, address };
	int err = kutap_requests_visit(trace, &options, add_request, &search, error);

	if (ranges->count) {
		free(calls.all);
	} else {
		free(ranges->all);
		*ranges = calls;
	}
	merge(ranges);
	return err;
}

static int add_interval(const struct kt_interval *interval, void *context)
{
	struct search *search = context;

	if (interval->kind > KT_INTERVAL_RPC || strcmp(interval->name, search->name) != 0)
		return 0;
	return add(search->by_side[0], interval->thread, interval->start_ns, interval->end_ns,
		   search->error);
}

int kt_ranges_of_label(struct kt_ranges *ranges, struct kutap_trace *trace, const char *label,
		       struct kutap_error *error)
{
	struct search search = { { ranges }, error, label };
	struct kt_pass pass = { .on_interval = add_interval, .context = &search };
	int err = kt_pass_run(&pass, trace, error);

	kt_pass_close(&pass);
	merge(ranges);
	return err;
}

static int add_parts(struct kt_ranges *ranges, const struct kutap_part *const *parts, size_t count,
		     struct kutap_error *error)
{
	int err = 0;

	for (size_t i = 0; i < count && !err; i++) {
		const struct kutap_part *part = parts[i];

		err = add(ranges, part->thread, part->from_ns, part->to_ns, error)
			?: add_parts(ranges, part->roots, part->root_count, error)
			?: add_parts(ranges, part->hops, part->hop_count, error);
	}
	return err;
}

int kt_ranges_of_request(struct kt_ranges *ranges, struct kutap_trace *trace, uint64_t id,
			 struct kutap_error *error)
{
	struct kutap_explanation_options options = { sizeof(options), .request_id = id };
	struct kutap_explanation *explanation;
	const struct kutap_stall *stall;
	int result = kutap_explanation_open(trace, &options, &explanation, error);

	if (result)
		return result;
	result = kutap_explanation_stall(explanation, 0, &stall, error);
	if (result > 0)
		result = add_parts(ranges, stall->parts, stall->part_count, error);
	kutap_explanation_close(explanation);
	merge(ranges);
	return result;
}

const struct kt_range *kt_ranges_next(const struct kt_ranges *ranges, uint32_t thread,
				      int64_t time_ns)
{
	const struct kt_range *all = ranges->all;
	size_t next = kt_partition_point(
		ranges->count, i,
		all[i].thread < thread || (all[i].thread == thread && all[i].to_ns <= time_ns));

	return next < ranges->count && all[next].thread == thread ? &all[next] : NULL;
}
