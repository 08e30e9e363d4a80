// SPDX-License-Identifier: MIT
/* Opening a comparison: its options, and the order of the steps and of the services. */
#include "analyze/diff/diff.h"

#include "base/abi.h"

#define DEFAULT_MIN_CHANGE 0.1
/* A light trace costs less, and ends a request after its last send, not before. */
#define MIXED_MIN_CHANGE 0.25
#define MIXED_MIN_CHANGE_NS (50 * NS_PER_US)
/* Each costs two more passes over each trace. */
#define MAX_SERVICES_WITH_STACKS 5
/* A request hangs if it has lasted this long, and many times as long as any in the other trace. */
#define MIN_HANG_NS (100 * NS_PER_MS)
#define HANG_RATIO 10

const char *kutap_diff_outcome_name(uint32_t outcome)
{
	static const char *const names[] = { "slower",	       "stalled_after", "faster",
					     "stalled_before", "small",		"within_noise",
					     "too_few",	       "new",		"gone" };

	return outcome < ARRAY_SIZE(names) ? names[outcome] : NULL;
}

const char *kutap_diff_detail_kind_name(uint32_t kind)
{
	static const char *const names[] = { "process", "culprit", "resource", "call" };

	return kind < ARRAY_SIZE(names) ? names[kind] : NULL;
}

static int take_options(struct kutap_diff *diff, const struct kutap_diff_options *theirs,
			struct kutap_error *error)
{
	struct kutap_diff_options *options = &diff->options;
	int err = kt_struct_import(options, sizeof(*options), theirs, error);

	if (err)
		return err;
	if (!(options->min_change >= 0) || options->min_change_ns < 0)
		return kt_fail(error, -EINVAL, "the least change that counts cannot be negative");
	if (options->min_change > 0 || options->min_change_ns)
		return 0;
	options->min_change = diff->is_mixed ? MIXED_MIN_CHANGE : DEFAULT_MIN_CHANGE;
	options->min_change_ns = diff->is_mixed ? MIXED_MIN_CHANGE_NS : 0;
	return 0;
}

static int read_side(struct kutap_diff *diff, struct kt_diff_side *side, struct kutap_trace *trace,
		     const struct kutap_selection *given, struct kutap_error *error)
{
	struct kutap_selection *selection = &side->selection;
	int64_t end_ns = trace->info.duration_ns;
	int err = kt_struct_import(selection, sizeof(*selection), given, error);

	selection->size = sizeof(*selection);
	side->window.trace = trace;
	side->window.from_ns = MIN(MAX(selection->from_ns, 0), end_ns);
	side->window.to_ns = MAX(MIN(selection->to_ns ?: end_ns, end_ns), side->window.from_ns);
	return err ?: kt_diff_read_series(diff, side, error)
			      ?: kt_diff_read_machine(diff, side, error);
}

static bool can_judge(const struct kt_diff_service *service)
{
	return kt_has_enough_requests(&service->sides[0]->stretches) &&
	       kt_has_enough_requests(&service->sides[1]->stretches);
}

/* The means leave out requests without a reply, so a service that hangs would look well. */
static bool hangs(const struct kt_series *before, const struct kt_series *after)
{
	return before->times.count && after->longest_unfinished_ns >= MIN_HANG_NS &&
	       after->longest_unfinished_ns / HANG_RATIO >
		       MAX(before->public.max_ns, before->longest_unfinished_ns);
}

static void compare(struct kutap_diff *diff, struct kt_diff_service *service)
{
	const struct kt_series *before = service->sides[0], *after = service->sides[1];
	const struct kt_series *named = after == &diff->absent ? before : after;
	struct kt_diff_test test = { { &before->stretches, &after->stretches },
				     diff->judged_count,
				     diff->options.min_change,
				     diff->options.min_change_ns };
	bool is_judged = can_judge(service);

	service->public = (struct kutap_diff_service){
		.name = named->public.name,
		.workload = named->workload,
		.before = &before->public,
		.after = &after->public,
		.delta_ns = after->public.mean_ns - before->public.mean_ns,
		.kind = named->kind,
		.outcome = before == &diff->absent  ? KUTAP_DIFF_NEW
			   : after == &diff->absent ? KUTAP_DIFF_GONE
						    : KUTAP_DIFF_TOO_FEW,
	};
	if (is_judged)
		service->hides_change = kt_diff_judge(&test, &service->public);
	service->hangs = service->public.outcome > KUTAP_DIFF_STALLED_AFTER && hangs(before, after);
	if (service->hangs) {
		service->public.outcome = KUTAP_DIFF_STALLED_AFTER;
		service->public.slow_from_ns = service->public.slow_to_ns = 0;
	}
	kt_diff_split(diff, service, is_judged ? &test : NULL);
}

/* Those that changed by the time that their callers lost or won, and the others by their size. */
static double weight(const struct kutap_diff_service *service)
{
	double count = (double)MAX(service->before->count, service->after->count);

	return service->outcome <= KUTAP_DIFF_SMALL ? count * (double)llabs(service->delta_ns)
						    : count;
}

static int compare_services(const void *left, const void *right)
{
	const struct kutap_diff_service *a = *(const struct kutap_diff_service *const *)left;
	const struct kutap_diff_service *b = *(const struct kutap_diff_service *const *)right;

	return KT_ASCENDING(a->outcome, b->outcome)
		?: KT_DESCENDING(weight(a), weight(b))
		?: strcmp(a->name, b->name)
		?: strcmp(a->workload, b->workload)
		?: KT_ASCENDING(a->kind, b->kind);
}

static int find_stacks(struct kutap_diff *diff, struct kutap_error *error)
{
	int err = 0;

	if (!kutap_trace_stack_info(diff->sides[0].window.trace) ||
	    !kutap_trace_stack_info(diff->sides[1].window.trace))
		return 0;
	for (size_t i = 0; i < MIN(diff->service_count, MAX_SERVICES_WITH_STACKS) && !err; i++)
		if (diff->services[i]->public.outcome < KUTAP_DIFF_SMALL &&
		    !diff->services[i]->hangs)
			err = kt_diff_find_stacks(diff, diff->services[i], error);
	return err;
}

static int compare_sides(struct kutap_diff *diff, struct kutap_error *error)
{
	int err;

	diff->absent = (struct kt_series){ .public.name = "", .workload = "", .address = "" };
	kt_diff_match(diff);
	if (diff->out_of_memory)
		return -ENOMEM;
	if (diff->options.label && !diff->service_count)
		return kt_fail(error, -ENOENT,
			       "neither trace has an interval with the label '%s'; "
			       "'kutap stats --by mark' lists the labels",
			       diff->options.label);
	for (size_t i = 0; i < diff->service_count; i++)
		diff->judged_count += can_judge(diff->services[i]);
	for (size_t i = 0; i < diff->service_count; i++)
		compare(diff, diff->services[i]);
	kt_sort(diff->services, diff->service_count, compare_services);
	for (int side = 0; side < 2; side++)
		diff->machine.sides[side] = &diff->sides[side].machine;
	kt_diff_split(diff, &diff->machine, NULL);
	if (diff->out_of_memory)
		return -ENOMEM;

	err = kt_diff_note_recordings(diff, error) ?: find_stacks(diff, error);
	for (size_t i = 0; i < diff->service_count; i++)
		kt_diff_describe(diff, diff->services[i]);
	kt_diff_sum_up(diff);
	return err;
}

int kutap_diff_open(struct kutap_trace *before, struct kutap_trace *after,
		    const struct kutap_diff_options *options, struct kutap_diff **result,
		    struct kutap_error *error)
{
	struct kutap_diff *diff = calloc(1, sizeof(*diff));
	int err;

	*result = NULL;
	if (!diff)
		return kt_no_memory(error);
	diff->is_mixed = before->is_undivided != after->is_undivided ||
			 before->lacks_softirqs != after->lacks_softirqs;
	err = take_options(diff, options, error)
		?: read_side(diff, &diff->sides[0], before, diff->options.before_selection, error)
		?: read_side(diff, &diff->sides[1], after, diff->options.after_selection, error)
		?: compare_sides(diff, error);
	if (diff->out_of_memory)
		err = kt_no_memory(error);
	if (err)
		kutap_diff_close(diff);
	else
		*result = diff;
	return err;
}

static void free_parts(struct kt_diff_service *service)
{
	for (size_t i = 0; i < service->public.part_count; i++)
		free((void *)service->parts[i]);
}

void kutap_diff_close(struct kutap_diff *diff)
{
	if (!diff)
		return;
	for (size_t i = 0; i < diff->service_count; i++) {
		free_parts(diff->services[i]);
		free(diff->services[i]);
	}
	free(diff->services);
	free_parts(&diff->machine);
	for (struct kt_diff_side *side = diff->sides; side < diff->sides + 2; side++) {
		for (size_t i = 0; i < side->series_count; i++) {
			kt_series_free(side->series[i]);
			free(side->series[i]);
		}
		free(side->series);
		kt_series_free(&side->machine);
	}
	kt_strings_free(&diff->strings);
	free(diff);
}

const char *kutap_diff_summary(const struct kutap_diff *diff)
{
	return diff->summary;
}

const char *kutap_diff_note(const struct kutap_diff *diff, size_t index)
{
	return index < diff->note_count ? diff->notes[index] : NULL;
}

const struct kutap_diff_window *kutap_diff_window(const struct kutap_diff *diff, uint32_t side)
{
	return side <= KUTAP_DIFF_AFTER ? &diff->sides[side].window : NULL;
}

const struct kutap_diff_service *kutap_diff_service(const struct kutap_diff *diff, size_t index)
{
	return index < diff->service_count ? &diff->services[index]->public : NULL;
}

const struct kutap_diff_part *kutap_diff_machine_part(const struct kutap_diff *diff, size_t index)
{
	return index < diff->machine.public.part_count ? diff->machine.parts[index] : NULL;
}
