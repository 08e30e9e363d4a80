// SPDX-License-Identifier: MIT
/*
 * Waits nest and all else is disjoint, so the log's times alone give its tree. Siblings shorter than
 * a threshold are grouped, and the threshold doubles until few enough steps are left.
 */
#include "analyze/explain/steps.h"

/* The first threshold, as a fraction of the whole: about a pixel of a picture. */
#define RESOLUTION 1024
/* Of all logs of a pass together. Past it, only what would be visible is logged. */
#define MAX_LOGGED 262144
#define MAX_DEPTH 64
/* What may lie between two like groups that are joined: how many, and how much of the result. */
#define MAX_BETWEEN 4
#define BETWEEN_FRACTION 32

struct kt_logged {
	struct kt_cause_key key;
	int64_t from_ns;
	int64_t to_ns;
	uint32_t order;
	uint32_t end; /* the number of the first that does not lie within it */
};

/* Siblings that become one step. */
struct group {
	struct kt_cause_key key; /* with most of the time */
	int64_t from_ns;
	int64_t to_ns;
	uint32_t first;
	uint32_t end;
	uint32_t depth;
	bool is_open; /* it is one wait, and the groups within it follow */
};

struct condenser {
	struct kt_steps *steps;
	struct group *groups;
	size_t count;
	int64_t threshold_ns;
	struct kt_budget budget;
};

void kt_steps_log(struct kt_budget *budget, const struct kt_cause_key *key, int64_t from_ns,
		  int64_t to_ns)
{
	struct kt_steps *steps = budget->steps;

	if (!steps || from_ns >= to_ns ||
	    (budget->logged_count >= MAX_LOGGED &&
	     to_ns - from_ns <= (steps->to_ns - steps->from_ns) / RESOLUTION))
		return;
	if (!kt_reserve(steps->log, steps->log_capacity, steps->log_count + 1)) {
		budget->out_of_memory = true;
		return;
	}
	steps->log[steps->log_count] = (struct kt_logged){ *key, from_ns, to_ns, steps->log_count };
	steps->log_count++;
	budget->logged_count++;
}

static int outermost_first(const void *left, const void *right)
{
	const struct kt_logged *a = left, *b = right;

	return KT_ASCENDING(a->from_ns, b->from_ns) ?: KT_DESCENDING(a->to_ns, b->to_ns)
						    ?: KT_ASCENDING(a->order, b->order);
}

static void find_tree(struct kt_steps *steps)
{
	struct kt_logged *log = steps->log;

	kt_sort(log, steps->log_count, outermost_first);
	for (size_t i = steps->log_count; i--;) {
		size_t end = i + 1;

		while (end < steps->log_count && log[end].from_ns < log[i].to_ns)
			end = log[end].end;
		log[i].end = end;
	}
}

/* The entry with most time among a group's siblings, or among the innermost of what they hold. */
static struct kt_breakdown_entry largest(struct condenser *condenser, const struct group *group,
					 bool innermost)
{
	const struct kt_logged *log = condenser->steps->log;
	struct kt_breakdown_entry best = { .key = log[group->first].key };
	struct kt_breakdown sums = { 0 };

	for (uint32_t i = group->first; i < group->end; i = innermost ? i + 1 : log[i].end)
		if (!innermost || log[i].end == i + 1)
			kt_breakdown_add(&sums, &condenser->budget, &log[i].key, log[i].from_ns,
					 log[i].to_ns);
	for (size_t i = 0; i < sums.count; i++)
		if (sums.entries[i].dur_ns > best.dur_ns)
			best = sums.entries[i];
	kt_breakdown_free(&sums);
	return best;
}

static bool may_join(const struct condenser *condenser, const struct group *earlier,
		     const struct group *group)
{
	int64_t between_ns = group->from_ns - earlier->to_ns;

	return (between_ns < condenser->threshold_ns ||
		between_ns < (group->to_ns - earlier->from_ns) / BETWEEN_FRACTION) &&
	       kt_is_same_key(&earlier->key, &group->key);
}

/* A group joins the like one before it, also across a few short ones such as a timer's tick. */
static bool add_group(struct condenser *condenser, const struct group *group, size_t first_sibling)
{
	for (size_t back = 1; back <= MIN(MAX_BETWEEN + 1, condenser->count - first_sibling);
	     back++) {
		struct group *earlier = &condenser->groups[condenser->count - back];

		if (group->is_open || earlier->is_open || earlier->depth != group->depth)
			break;
		if (may_join(condenser, earlier, group)) {
			earlier->to_ns = group->to_ns;
			earlier->end = group->end;
			condenser->count -= back - 1;
			return true;
		}
	}
	/* A few too many may yet be joined. */
	if (condenser->count == condenser->steps->max_count + MAX_BETWEEN)
		return false;
	condenser->groups[condenser->count++] = *group;
	return true;
}

static bool is_short(const struct condenser *condenser, int64_t from_ns, int64_t to_ns)
{
	return to_ns - from_ns < condenser->threshold_ns;
}

/* False if there are too many groups. */
static bool group_siblings(struct condenser *condenser, uint32_t first, uint32_t end,
			   uint32_t depth)
{
	const struct kt_logged *log = condenser->steps->log;
	size_t first_sibling = condenser->count;

	while (first < end) {
		const struct kt_logged *at = &log[first];
		struct group group = { at->key, at->from_ns, at->to_ns, first, at->end, depth };

		group.is_open = at->end > first + 1 && depth < MAX_DEPTH &&
				!is_short(condenser, at->from_ns, at->to_ns);
		while (group.end < end && is_short(condenser, group.from_ns, group.to_ns) &&
		       is_short(condenser, group.to_ns, log[group.end].to_ns)) {
			group.to_ns = log[group.end].to_ns;
			group.end = log[group.end].end;
		}
		if (group.end != at->end)
			group.key = largest(condenser, &group, false).key;
		if (!add_group(condenser, &group, first_sibling) ||
		    (group.is_open && !group_siblings(condenser, first + 1, at->end, depth + 1)))
			return false;
		first = group.end;
	}
	return true;
}

static bool add_step(struct kt_steps *steps, const struct kt_step *step)
{
	if (steps->count == steps->max_count)
		return false;
	steps->items[steps->count++] = *step;
	return true;
}

/* The outermost steps must tile the whole, though the log may have left some out. */
static bool add_unlogged(struct kt_steps *steps, int64_t from_ns, int64_t to_ns)
{
	return from_ns >= to_ns || add_step(steps, &(struct kt_step){ { { 0 } }, from_ns, to_ns });
}

static bool make_steps(struct condenser *condenser)
{
	struct kt_steps *steps = condenser->steps;
	int64_t done_ns = steps->from_ns;

	steps->count = 0;
	for (size_t i = 0; i < condenser->count; i++) {
		const struct group *group = &condenser->groups[i];
		struct kt_step step = { largest(condenser, group, false), group->from_ns,
					group->to_ns, group->depth };
		struct kt_step inner = step;

		if (!group->depth && !add_unlogged(steps, done_ns, step.from_ns))
			return false;
		done_ns = MAX(done_ns, step.to_ns);
		if (!add_step(steps, &step))
			return false;
		if (group->is_open || is_short(condenser, step.from_ns, step.to_ns))
			continue;
		/* Of many short waits, one step tells what mostly went on during them. */
		inner.entry = largest(condenser, group, true);
		inner.depth++;
		if (inner.entry.dur_ns > (step.to_ns - step.from_ns) / 2 &&
		    !kt_is_same_key(&inner.entry.key, &step.entry.key) && !add_step(steps, &inner))
			return false;
	}
	return add_unlogged(steps, done_ns, steps->to_ns);
}

static void condense(struct condenser *condenser)
{
	struct kt_steps *steps = condenser->steps;
	int64_t dur_ns = steps->to_ns - steps->from_ns;

	find_tree(steps);
	for (condenser->threshold_ns = dur_ns / RESOLUTION + 1;
	     condenser->threshold_ns / 2 <= dur_ns; condenser->threshold_ns *= 2) {
		condenser->count = 0;
		if (group_siblings(condenser, 0, steps->log_count, 0) && make_steps(condenser))
			return;
	}
	steps->count = 0;
	add_unlogged(steps, steps->from_ns, steps->to_ns);
}

void kt_steps_condense(struct kt_steps *steps, struct kt_budget *budget)
{
	struct group *groups = calloc(steps->max_count + MAX_BETWEEN, sizeof(*groups));
	struct condenser condenser = { steps, groups, .budget = { SIZE_MAX, KT_MAX_ENTRIES } };

	free(steps->items);
	steps->count = 0;
	steps->items = calloc(steps->max_count, sizeof(*steps->items));
	if (groups && steps->items)
		condense(&condenser);
	budget->out_of_memory |= !groups || !steps->items || condenser.budget.out_of_memory;
	budget->logged_count -= steps->log_count;
	free(groups);
	free(steps->log);
	steps->log = NULL;
	steps->log_count = steps->log_capacity = 0;
	steps->is_condensed = true;
}

void kt_steps_free(struct kt_steps *steps)
{
	if (!steps)
		return;
	free(steps->log);
	free(steps->items);
	free(steps);
}
