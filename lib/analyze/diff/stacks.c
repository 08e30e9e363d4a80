// SPDX-License-Identifier: MIT
/*
 * Finds the code whose time changed. Whole stacks would scatter a few samples over many rows, so
 * time is summed by function, with its callees. Of the functions that have much of the change, the
 * innermost says most.
 */
#include "analyze/diff/diff.h"
#include "analyze/words.h"

#define STACKS_PER_ACTIVITY (KT_DIFF_MAX_STACKS / 2)
/* Shares of the change. */
#define MOST 0.7
#define MUCH 0.4
#define LEAST_SHARE_OF_TIME 0.1
#define STANDARD_DEVIATIONS 3

/* Times are for each request. */
struct sums {
	double ns[2];
	double count[2]; /* of samples or waits */
};

struct function {
	struct sums sums;
	double depth_ns; /* on the slower side: its time, weighted by how many callees lay above it */
	const struct kutap_profile_row *longest; /* on that side */
	size_t position; /* in that row's stack */
	const struct kutap_profile_row *last_row; /* so that recursion counts once */
	bool says_something;
	bool is_taken; /* it is listed, so its rows count for no other */
};

struct search {
	struct kutap_diff *diff;
	struct kt_diff_service *service;
	struct kutap_profile *profiles[2];
	int slow; /* the side */
	uint32_t activity;
	struct kt_table functions;
	struct sums total;
	double stackless_ns; /* on the faster side, where it may have been any function's */
};

static struct function *function_of(struct search *search, const struct kutap_frame *frame)
{
	uint64_t hash = kt_hash(frame->function, strlen(frame->function),
				frame->flags & KUTAP_FRAME_IN_KERNEL);
	struct function *function = kt_table_find(&search->functions, hash, NULL, NULL);
	char code[KT_CODE_BYTES];

	if (!function && (function = kt_table_add_new(&search->functions, hash, sizeof(*function))))
		function->says_something = !(frame->flags & KUTAP_FRAME_SYNTHETIC) &&
					   *kt_code_text(&frame, 1, true, code);
	search->diff->out_of_memory |= !function;
	return function;
}

static void add_sums(struct sums *sums, int side, double ns, const struct kutap_profile_row *row)
{
	sums->ns[side] += ns;
	sums->count[side] += (double)row->count;
}

static void add_row(struct search *search, int side, const struct kutap_profile_row *row)
{
	double ns = (double)row->dur_ns / (double)search->service->sides[side]->times.count;
	const struct kutap_stack *stack = row->stack;
	struct function *function;

	for (size_t i = 0; i < stack->frame_count; i++)
		if (!(function = function_of(search, stack->frames[i])) || function->is_taken)
			return;
	add_sums(&search->total, side, ns, row);
	if (side != search->slow && stack->frames[0]->flags & KUTAP_FRAME_SYNTHETIC)
		search->stackless_ns += ns;
	for (size_t i = 0; i < stack->frame_count; i++) {
		function = function_of(search, stack->frames[i]);
		if (!function || function->last_row == row)
			continue;
		function->last_row = row;
		add_sums(&function->sums, side, ns, row);
		if (side != search->slow)
			continue;
		function->depth_ns += ns * (double)i;
		/* The rows come longest first. */
		if (!function->longest) {
			function->longest = row;
			function->position = i;
		}
	}
}

static void sum_rows(struct search *search)
{
	const struct kutap_profile_row *row;

	search->total = (struct sums){ 0 };
	search->stackless_ns = 0;
	for (size_t i = 0; i < search->functions.capacity; i++) {
		struct function *function = search->functions.slots[i].item;

		if (function)
			*function = (struct function){ .says_something = function->says_something,
						       .is_taken = function->is_taken };
	}
	for (int side = 0; side < 2; side++)
		for (size_t i = 0; (row = kutap_profile_row(search->profiles[side], i)); i++)
			if (row->activity == search->activity)
				add_row(search, side, row);
}

static double growth_ns(const struct search *search, const struct sums *sums)
{
	return sums->ns[search->slow] - sums->ns[!search->slow];
}

/* Counts of samples vary as Poisson's do. Where there was none, there might have been one. */
static bool is_beyond_chance(const struct search *search, const struct sums *sums)
{
	double variance = 0;

	for (int side = 0; side < 2; side++) {
		const struct sums *known = sums->count[side] > 0 ? sums : &search->total;
		double each_ns = known->ns[side] / MAX(known->count[side], 1);

		variance += each_ns * each_ns * MAX(sums->count[side], 1);
	}
	return growth_ns(search, sums) >
	       STANDARD_DEVIATIONS * kt_square_root(variance) + search->stackless_ns;
}

static double mean_depth(const struct search *search, const struct function *function)
{
	return function->depth_ns / function->sums.ns[search->slow];
}

static struct function *find_innermost(const struct search *search, double least_ns)
{
	struct function *best = NULL;

	for (size_t i = 0; i < search->functions.capacity; i++) {
		struct function *function = search->functions.slots[i].item;

		if (function && function->says_something && function->longest &&
		    growth_ns(search, &function->sums) >= least_ns &&
		    is_beyond_chance(search, &function->sums) &&
		    (!best || mean_depth(search, function) < mean_depth(search, best)))
			best = function;
	}
	return best;
}

/* New code is best named whole. But what has most of a change may only call two things that grew. */
static struct function *choose(const struct search *search, double least_ns)
{
	double change_ns = growth_ns(search, &search->total);
	struct function *function = find_innermost(search, MAX(least_ns, MOST * change_ns));

	if (function && function->sums.ns[!search->slow] < growth_ns(search, &function->sums) / 8)
		return function;
	return find_innermost(search, MAX(least_ns, MUCH * change_ns));
}

static int64_t whole_ns(double ns)
{
	return (int64_t)MIN(ns, (double)(INT64_MAX / 2));
}

static void add_stack(struct search *search, const struct function *function)
{
	struct kt_diff_service *service = search->service;
	struct kutap_diff_stack *stack = &service->stacks[service->public.stack_count];
	char code[KT_CODE_BYTES];

	*stack = (struct kutap_diff_stack){
		.frames = function->longest->stack->frames + function->position,
		.frame_count = function->longest->stack->frame_count - function->position,
		.before_ns = whole_ns(function->sums.ns[KUTAP_DIFF_BEFORE]),
		.after_ns = whole_ns(function->sums.ns[KUTAP_DIFF_AFTER]),
		.activity = search->activity,
		.flags = KUTAP_DIFF_BEYOND_NOISE,
	};
	if (stack->frames[stack->frame_count - 1]->flags & KUTAP_FRAME_SYNTHETIC)
		stack->frame_count--;
	if (!(function->sums.ns[!search->slow] > 0))
		stack->flags |= search->slow ? KUTAP_DIFF_IS_NEW : KUTAP_DIFF_IS_GONE;
	stack->code = kt_diff_text(search->diff, "%s",
				   kt_code_text(stack->frames, stack->frame_count, true, code));
	service->stack_pointers[service->public.stack_count++] = stack;
	service->public.stacks = service->stack_pointers;
}

static void search_activity(struct search *search, uint32_t activity)
{
	double all_ns = (double)kutap_profile_totals(search->profiles[search->slow])->dur_ns /
			(double)search->service->sides[search->slow]->times.count;

	search->activity = activity;
	for (int found = 0; found < STACKS_PER_ACTIVITY; found++) {
		struct function *function;

		sum_rows(search);
		function = choose(search, LEAST_SHARE_OF_TIME * all_ns);
		if (!function || search->diff->out_of_memory)
			break;
		add_stack(search, function);
		function->is_taken = true;
	}
	kt_table_free(&search->functions, free);
	search->functions = (struct kt_table){ 0 };
}

int kt_diff_find_stacks(struct kutap_diff *diff, struct kt_diff_service *service,
			struct kutap_error *error)
{
	struct search search = { diff, service, .slow = service->public.delta_ns > 0 };
	int err = 0;

	for (int side = 0; side < 2 && !err; side++)
		err = kutap_diff_profile_open(diff, &service->public, side, &search.profiles[side],
					      error);
	if (!err) {
		search_activity(&search, KUTAP_ACTIVITY_RUNNING);
		search_activity(&search, KUTAP_ACTIVITY_SLEEPING);
	} else if (err == -E2BIG) {
		kt_diff_note(diff, "The stacks of %s are too many to compare; select less time.",
			     service->public.name);
	}
	kutap_profile_close(search.profiles[0]);
	kutap_profile_close(search.profiles[1]);
	return err == -E2BIG || err == -ENOENT ? 0 : err;
}

/* Containers have networks of their own, so several services may have one address. */
static bool shares_address(const struct kt_diff_side *side, const struct kt_series *series)
{
	for (size_t i = 0; i < side->series_count; i++)
		if (side->series[i] != series && side->series[i]->kind == series->kind &&
		    side->series[i]->port == series->port &&
		    !strcmp(side->series[i]->address, series->address))
			return true;
	return false;
}

int kutap_diff_profile_open(const struct kutap_diff *diff, const struct kutap_diff_service *service,
			    uint32_t which, struct kutap_profile **profile,
			    struct kutap_error *error)
{
	struct kutap_profile_options options = { sizeof(options) };
	const struct kt_diff_side *side;
	const struct kt_series *series;
	struct kutap_selection selection;

	*profile = NULL;
	if (which > KUTAP_DIFF_AFTER)
		return kt_too_new(error, "side of a comparison");
	side = &diff->sides[which];
	selection = side->selection;
	selection.port_count = 0;
	options.selection = &selection;
	if (!service)
		return kutap_profile_open(side->window.trace, &options, profile, error);

	series = ((const struct kt_diff_service *)service)->sides[which];
	if (!series->times.count || service->kind == KUTAP_BREAKDOWN_CALL)
		return kt_fail(error, -ENOENT, "no thread of %s served %s",
			       kt_diff_side_name((int)which), service->name);
	if (*series->workload && shares_address(side, series)) {
		selection = (struct kutap_selection){ sizeof(selection), selection.from_ns,
						      selection.to_ns };
		selection.containers = selection.pods = &series->workload;
		*(series->in_container ? &selection.container_count : &selection.pod_count) = 1;
	}
	options.kind = KUTAP_PROFILE_WALL;
	selection.ports = &series->port;
	selection.port_count = !!series->port;
	if (service->kind == KUTAP_BREAKDOWN_INTERVAL)
		options.label = series->public.name;
	else if (!series->port)
		options.unix_address = series->address;
	return kutap_profile_open(side->window.trace, &options, profile, error);
}
