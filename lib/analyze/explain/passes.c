// SPDX-License-Identifier: MIT
/* Runs attribution passes over the parts of the trace that the targets lie in. */
#include <stdlib.h>

#include "analyze/explain/explanation.h"
#include "analyze/explain/steps.h"
#include "analyze/explain/text.h"

#define BREAKDOWN_BYTES (32 << 20)
/* How much of a large trace is read around a stall, for the waits that cross its edges. */
#define STALL_MARGIN_NS (250 * NS_PER_MS)
#define WINDOW_MARGIN_NS (5 * NS_PER_S)
#define FOLLOW_AFTER_NS NS_PER_MS
#define MAX_PASSES 32
/* If a shared pass exceeded its budget, this many top targets are redone in another. */
#define TOP_TARGETS 16

static void split_budget(struct kt_attribution *pass, size_t target_count)
{
	pass->budget.max_entries =
		MIN(BREAKDOWN_BYTES / KT_ENTRY_BYTES / target_count, KT_MAX_ENTRIES);
}

static struct kt_attribution new_pass(struct kutap_explanation *explanation)
{
	struct kt_attribution pass = {
		.timeline = kt_explanation_timeline(explanation),
		.explanation = explanation,
		.budget = { BREAKDOWN_BYTES, KT_MAX_ENTRIES },
	};

	pass.timeline.flush = kt_attribution_flush;
	return pass;
}

int64_t kt_stall_margin_ns(const struct kutap_trace *trace)
{
	return MIN(STALL_MARGIN_NS, kt_trace_sample_ns(trace) / 4);
}

static int read_around(struct kt_attribution *pass, int64_t from_ns, int64_t to_ns,
		       int64_t margin_ns, struct kutap_error *error)
{
	if (kt_trace_is_small(pass->timeline.trace))
		return kt_timeline_read(&pass->timeline, 0, KT_TIME_LIMIT_NS, error);
	return kt_timeline_read(&pass->timeline, from_ns - margin_ns, to_ns + margin_ns, error);
}

static void close_breakdown(struct kt_attribution *pass, struct kt_target *target)
{
	const struct kt_breakdown *breakdown = &target->breakdown;

	kt_attribute_unseen(pass, target, target->to_ns);
	if (target->steps && !target->steps->is_condensed)
		kt_steps_condense(target->steps, &pass->budget);
	target->delay_ns = 0;
	for (size_t i = 0; i < breakdown->count; i++)
		if (kt_entry_is_delay(pass->explanation, target, &breakdown->entries[i]))
			target->delay_ns += breakdown->entries[i].dur_ns;
	for (size_t i = 0; breakdown->other_ns && i < KT_CAUSES; i++)
		target->delay_ns += breakdown->other_ns[i][true];
}

static void attach_targets(struct kt_timeline *timeline, struct kt_task *task)
{
	const struct kt_attribution *pass = (struct kt_attribution *)timeline;

	if (!task->is_target && task->thread->index < pass->first_capacity)
		task->targets = pass->first_targets[task->thread->index];
	task->is_target = true;
}

static int by_end(const void *a, const void *b)
{
	return KT_ASCENDING((*(struct kt_target *const *)a)->to_ns,
			    (*(struct kt_target *const *)b)->to_ns);
}

/*
 * A request is followed soon after its end, while the histories still hold it. If that leads to a
 * thread in the middle of a sleep, it is followed again at the end of the pass.
 */
static void follow_requests(struct kt_timeline *timeline, int64_t now_ns)
{
	struct kt_attribution *pass = (struct kt_attribution *)timeline;
	struct kt_target *target;

	for (size_t i = 0; now_ns == INT64_MAX && i < pass->next_request; i++)
		if (pass->requests[i])
			kt_attribute_target(pass, pass->requests[i]);
	for (timeline->alarm_ns = INT64_MAX; pass->next_request < pass->request_count;
	     pass->next_request++) {
		target = pass->requests[pass->next_request];
		if (target->to_ns + FOLLOW_AFTER_NS > now_ns) {
			timeline->alarm_ns = target->to_ns + FOLLOW_AFTER_NS;
			break;
		}
		if (kt_attribute_target(pass, target))
			pass->requests[pass->next_request] = NULL;
	}
}

/* The targets must be sorted by start. */
static int run_pass(struct kt_attribution *pass, struct kt_target **targets, size_t count,
		    int64_t to_ns, struct kutap_error *error)
{
	struct kt_budget budget = pass->budget;
	bool follows_many = pass->follows_many;
	int err = 0;

	*pass = new_pass(pass->explanation);
	pass->budget = budget;
	pass->follows_many = follows_many;
	pass->timeline.on_thread = attach_targets;
	pass->requests = calloc(count, sizeof(void *));
	if (!pass->requests)
		return kt_no_memory(error);
	for (size_t i = count; i-- && !err;) {
		size_t index = targets[i]->thread->index;

		kt_breakdown_free(&targets[i]->breakdown);
		targets[i]->done_ns = targets[i]->from_ns;
		if (targets[i]->request) {
			pass->requests[pass->request_count++] = targets[i];
			pass->timeline.on_alarm = follow_requests;
			continue;
		}
		if (!kt_reserve(pass->first_targets, pass->first_capacity, index + 1)) {
			err = kt_no_memory(error);
			break;
		}
		targets[i]->next = pass->first_targets[index];
		pass->first_targets[index] = targets[i];
	}
	qsort(pass->requests, pass->request_count, sizeof(void *), by_end);
	if (!err)
		err = read_around(pass, targets[0]->from_ns, to_ns,
				  targets[0]->kind == KUTAP_STALL_THREAD
					  ? WINDOW_MARGIN_NS
					  : kt_stall_margin_ns(pass->timeline.trace),
				  error);
	for (size_t i = 0; i < count && !err; i++)
		close_breakdown(pass, targets[i]);
	free(pass->first_targets);
	free(pass->requests);
	kt_timeline_free(&pass->timeline);
	return !err && pass->budget.out_of_memory ? kt_no_memory(error) : err;
}

static int by_start(const void *a, const void *b)
{
	return KT_ASCENDING((*(struct kt_target *const *)a)->from_ns,
			    (*(struct kt_target *const *)b)->from_ns);
}

/* Targets close in time share a pass. It sorts them. */
static int fill(struct kt_attribution *pass, struct kt_target **targets, size_t count,
		struct kutap_error *error)
{
	const struct kutap_explanation *explanation = pass->explanation;
	int64_t apart_ns = MAX(2 * kt_stall_margin_ns(explanation->trace),
			       explanation->trace->info.duration_ns / MAX_PASSES);
	int err = 0;

	qsort(targets, count, sizeof(void *), by_start);
	split_budget(pass, MAX(count, 1));
	if (kt_trace_is_small(explanation->trace))
		apart_ns = KT_TIME_LIMIT_NS;
	for (size_t first = 0, end; first < count && !err; first = end) {
		int64_t to_ns = targets[first]->to_ns;

		for (end = first + 1; end < count && targets[end]->from_ns < to_ns + apart_ns;
		     end++)
			to_ns = MAX(to_ns, targets[end]->to_ns);
		err = run_pass(pass, targets + first, end - first, to_ns, error);
	}
	return err;
}

/* A new list of the targets and, unless it is NULL, one more. NULL when memory runs out. */
static struct kt_target **copy_list(struct kt_target *const *targets, size_t count,
				    struct kt_target *last)
{
	struct kt_target **list = calloc(count + 1, sizeof(void *));

	for (size_t i = 0; list && i <= count; i++)
		list[i] = i < count ? targets[i] : last;
	return list;
}

int kt_fill_targets(struct kutap_explanation *explanation, struct kt_target *const *targets,
		    size_t count, struct kutap_error *error)
{
	struct kt_attribution pass = new_pass(explanation);
	struct kt_target **list = copy_list(targets, count, NULL);
	int err;

	pass.follows_many = true;
	err = list ? fill(&pass, list, count, error) : kt_no_memory(error);
	free(list);
	return err;
}

/* Fills the first `count` targets and the median. */
static int fill_first(struct kutap_explanation *explanation, size_t count, bool *exceeded,
		      struct kutap_error *error)
{
	struct kt_attribution pass = new_pass(explanation);
	struct kt_target **list = copy_list(explanation->targets, count, explanation->median);
	int err = list ? fill(&pass, list, count + !!explanation->median, error)
		       : kt_no_memory(error);

	free(list);
	*exceeded = pass.budget.exceeded;
	return err;
}

static int refill_top(struct kutap_explanation *explanation, struct kutap_error *error)
{
	bool exceeded;

	return fill_first(explanation, MIN(explanation->target_count, TOP_TARGETS), &exceeded,
			  error);
}

int kt_add_stacks(struct kutap_explanation *explanation, struct kt_target *const *targets,
		  size_t count, struct kutap_error *error)
{
	int err = kt_stack_index_load(&explanation->stacks, explanation->trace, targets, count,
				      error);

	for (size_t i = 0; !err && i < count; i++)
		kt_observe_causes(&explanation->stacks, &targets[i]->breakdown);
	return err;
}

static int add_stacks(struct kutap_explanation *explanation, struct kutap_error *error)
{
	size_t count = explanation->target_count;
	struct kt_target **list = copy_list(explanation->targets, count, explanation->median);
	int err = list ? kt_add_stacks(explanation, list, count + !!explanation->median, error)
		       : kt_no_memory(error);

	free(list);
	return err;
}

int kt_explain_targets(struct kutap_explanation *explanation, struct kutap_error *error)
{
	bool exceeded;
	int err = fill_first(explanation, explanation->target_count, &exceeded, error);

	if (!err && exceeded && explanation->target_count > 4 * TOP_TARGETS)
		err = refill_top(explanation, error);
	return err ?: add_stacks(explanation, error);
}

static void select_thread(struct kt_timeline *timeline, struct kt_task *task)
{
	struct kt_attribution *pass = (struct kt_attribution *)timeline;
	struct kutap_explanation *explanation = pass->explanation;
	struct kt_selection *selection = &explanation->selection;
	int64_t from_ns = MAX(selection->from_ns, task->end_ns);

	if (task->is_target || from_ns >= selection->to_ns ||
	    !kt_selection_has_thread(selection, task->thread))
		return;
	task->is_target = true;
	task->flushed = task->history.end;
	task->targets = kt_explanation_add(explanation, KUTAP_STALL_THREAD, task->thread, from_ns,
					   selection->to_ns);
	if (task->targets)
		split_budget(pass, explanation->target_count);
	else
		timeline->out_of_memory = true;
}

/* Ends each target at its thread's exit, and drops those that leave nothing in the window. */
static void close_threads(struct kt_attribution *pass)
{
	struct kutap_explanation *explanation = pass->explanation;
	size_t kept = 0;

	for (size_t i = 0; i < explanation->target_count; i++) {
		struct kt_target *target = explanation->targets[i];
		const struct kt_task *task = kt_timeline_task(&pass->timeline, target->thread);

		target->to_ns = MIN(target->to_ns, task->end_ns);
		if (target->to_ns <= target->from_ns ||
		    (explanation->selection.by_cpu && !task->on_selected_cpu)) {
			kt_target_free(target);
			continue;
		}
		close_breakdown(pass, target);
		target->worst = task->bursts.worst;
		explanation->targets[kept++] = target;
	}
	explanation->target_count = kept;
}

int kt_explain_threads(struct kutap_explanation *explanation, struct kutap_error *error)
{
	const struct kt_selection *selection = &explanation->selection;
	struct kt_attribution pass = new_pass(explanation);
	struct kt_output *out = &explanation->summary_output;
	size_t count;
	int err;

	pass.timeline.on_thread = select_thread;
	err = read_around(&pass, selection->from_ns, selection->to_ns, WINDOW_MARGIN_NS, error);
	if (!err)
		close_threads(&pass);
	kt_timeline_free(&pass.timeline);
	count = explanation->target_count;
	if (err || pass.budget.out_of_memory)
		return err ?: kt_no_memory(error);
	if (!count)
		return kt_fail(
			error, -ENOENT,
			"no such thread is in this part of the trace: check the ids and names; "
			"a thread that sleeps throughout a recording leaves nothing in it");
	kt_explanation_rank(explanation);
	kt_explanation_truncate(explanation, explanation->max_stalls ?: count);
	if (count == 1)
		explanation->summary = "One thread matches.";
	else if (count == explanation->target_count)
		explanation->summary = kt_sprintf(out, "%s threads match, the most delayed first.",
						  COUNT_TEXT(count));
	else
		explanation->summary = kt_sprintf(
			out, "%s threads match. These are the most delayed.", COUNT_TEXT(count));
	if (pass.budget.exceeded && count > 1)
		err = refill_top(explanation, error);
	return err ?: add_stacks(explanation, error);
}
