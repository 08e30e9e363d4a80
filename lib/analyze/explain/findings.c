// SPDX-License-Identifier: MIT
/* Finds the worst stalls on the machine, beginning with what fired a trigger. */
#include <stdlib.h>

#include "analyze/explain/explanation.h"
#include "analyze/explain/text.h"

#define DEFAULT_FINDINGS 10
#define MAX_FINDINGS 1000
/* More targets are explained than reported, since many turn out to be duplicates. */
#define CANDIDATES_PER_FINDING 4
#define MIN_CANDIDATES 40
/* Keeps a process with many threads from hiding the stalls of all others. */
#define CANDIDATES_PER_PROCESS 12
#define BEFORE_A_MARK_NS (100 * NS_PER_MS)

struct scan {
	size_t stalled_threads;
	const struct kutap_thread *worst_thread;
	struct kt_burst worst;
	int64_t gap_ns;
};

static const struct kutap_thread *firing_thread(struct kutap_explanation *explanation,
						const struct kt_timeline *timeline)
{
	const struct kutap_firing *firing = explanation->trace->info.firing;
	const struct kutap_thread *found = NULL;

	/* If the tid was reused, take the first thread that lived until the stall. */
	for (size_t i = 0; i < timeline->task_capacity; i++) {
		const struct kt_task *task = timeline->tasks[i];

		if (!task || task->thread->tid != firing->tid)
			continue;
		found = task->thread;
		if (task->end_ns > firing->start_ns)
			break;
	}
	explanation->unseen_thread = (struct kutap_thread){
		.tid = firing->tid,
		.pid = firing->pid,
		.name = firing->thread_name,
		.process_name = firing->thread_name,
		.priority = KT_NICE_0_PRIORITY,
	};
	return found ?: &explanation->unseen_thread;
}

static bool add_firing(struct kutap_explanation *explanation, const struct kt_timeline *timeline)
{
	const struct kutap_firing *firing = explanation->trace->info.firing;
	const struct kt_selection *selection = &explanation->selection;
	int64_t from_ns, to_ns;

	if (!firing)
		return true;
	from_ns = firing->start_ns - (firing->dur_ns > 0 ? 0 : BEFORE_A_MARK_NS);
	from_ns = MIN(MAX(from_ns, selection->from_ns), selection->to_ns);
	to_ns = MIN(firing->start_ns + MAX(firing->dur_ns, 0), selection->to_ns);
	if (to_ns <= from_ns &&
	    (selection->from_ns || selection->to_ns < explanation->trace->info.duration_ns))
		return true;
	return kt_explanation_add(explanation, KUTAP_STALL_FIRING,
				  firing_thread(explanation, timeline), from_ns,
				  MAX(to_ns, from_ns));
}

static int by_worst(const void *left, const void *right)
{
	const struct kt_task *a = *(struct kt_task *const *)left;
	const struct kt_task *b = *(struct kt_task *const *)right;

	return KT_DESCENDING(a->bursts.worst.delay_ns, b->bursts.worst.delay_ns)
		       ?: KT_ASCENDING(a->thread->index, b->thread->index);
}

/*
 * Crops a stall that spans much of a large trace to a sample. Targets share a sample where they
 * can, so that the trace is not read twice.
 */
static void crop(const struct kutap_explanation *explanation, struct kt_target *target)
{
	int64_t sample_ns = kt_trace_sample_ns(explanation->trace);

	if (target->to_ns - target->from_ns <= sample_ns ||
	    target->worst.longest_ns > sample_ns / 2)
		return;
	target->cropped = true;
	for (size_t i = 0; explanation->targets[i] != target; i++) {
		const struct kt_target *other = explanation->targets[i];

		if (other->cropped && other->from_ns >= target->from_ns &&
		    other->to_ns <= target->to_ns) {
			target->from_ns = other->from_ns;
			target->to_ns = other->to_ns;
			return;
		}
	}
	target->from_ns += (target->to_ns - target->from_ns - sample_ns) / 2;
	target->to_ns = target->from_ns + sample_ns;
}

static bool add_candidate(struct kutap_explanation *explanation, const struct kt_task *task)
{
	const struct kt_burst *worst = &task->bursts.worst;
	struct kt_target *target;
	size_t siblings = 0;

	for (size_t i = 0; i < explanation->target_count; i++)
		siblings += explanation->targets[i]->thread->pid == task->thread->pid;
	if (siblings >= MAX(CANDIDATES_PER_PROCESS, explanation->max_stalls))
		return true;
	target = kt_explanation_add(explanation, KUTAP_STALL_FOUND, task->thread, worst->start_ns,
				    worst->end_ns);
	if (!target)
		return false;
	target->worst = *worst;
	crop(explanation, target);
	target->stall_count = task->bursts.stall_count;
	target->stalled_ns = task->bursts.stalled_ns;
	return true;
}

/* The recorder waits for its own output. A replay's threads have names that begin with a colon. */
static bool is_recorder(const struct kutap_thread *thread)
{
	return !strcmp(thread->process_name, "kutap") && *thread->name != ':';
}

static bool choose_candidates(struct kutap_explanation *explanation,
			      const struct kt_timeline *timeline, struct scan *scan)
{
	size_t wanted = MAX(explanation->max_stalls * CANDIDATES_PER_FINDING, MIN_CANDIDATES);
	struct kt_task **tasks = calloc(timeline->task_capacity + 1, sizeof(void *));
	bool done = true;
	size_t count = 0;

	if (!tasks)
		return false;
	for (size_t i = 0; i < timeline->task_capacity; i++)
		if (timeline->tasks[i] && timeline->tasks[i]->bursts.worst.delay_ns &&
		    !is_recorder(timeline->tasks[i]->thread))
			tasks[count++] = timeline->tasks[i];
	qsort(tasks, count, sizeof(void *), by_worst);
	if (count) {
		scan->worst = tasks[0]->bursts.worst;
		scan->worst_thread = tasks[0]->thread;
	}
	for (size_t i = 0; i < count && tasks[i]->bursts.stall_count && done; i++) {
		scan->stalled_threads++;
		if (explanation->target_count < wanted)
			done = add_candidate(explanation, tasks[i]);
	}
	free(tasks);
	return done;
}

static int run_scan(struct kutap_explanation *explanation, struct scan *scan,
		    struct kutap_error *error)
{
	const struct kt_selection *selection = &explanation->selection;
	struct kt_timeline timeline = kt_explanation_timeline(explanation);
	bool whole = kt_trace_is_small(explanation->trace);
	int err = kt_timeline_read(&timeline, whole ? 0 : selection->from_ns - NS_PER_S,
				   whole ? KT_TIME_LIMIT_NS : selection->to_ns + NS_PER_S, error);

	if (!err && !(add_firing(explanation, &timeline) &&
		      choose_candidates(explanation, &timeline, scan)))
		err = kt_no_memory(error);
	scan->gap_ns = timeline.gap_ns;
	kt_timeline_free(&timeline);
	return err;
}

/* Equal for stalls with the same cause and culprit. */
static uint64_t signature_of(const struct kutap_stall *stall)
{
	const struct kutap_part *root = stall->root_cause, *own = root;
	uint64_t signature;

	if (!root)
		return 0;
	for (size_t i = 0; i < stall->part_count; i++)
		for (size_t j = 0; j < stall->parts[i]->root_count; j++)
			if (stall->parts[i]->roots[j] == root)
				own = stall->parts[i];
	signature = kt_mix(kt_mix(own->cause, own->futex), root->cause);
	/* Late softirqs hold up far more than their own thread. */
	signature = kt_mix(signature, kt_serves_interrupts(stall->thread));
	return kt_mix(signature, root->culprit ? root->culprit->pid
					       : kt_hash(root->name, strlen(root->name), 0));
}

static struct kt_target *find_similar(const struct kutap_explanation *explanation,
				      const uint64_t *signatures, size_t count,
				      const struct kt_target *target)
{
	for (size_t i = 0; i < count; i++) {
		struct kt_target *earlier = explanation->targets[i];

		if (earlier->from_ns < target->to_ns && target->from_ns < earlier->to_ns &&
		    signatures[i] == signatures[count])
			return earlier;
	}
	return NULL;
}

/* Drops targets whose breakdown shows too little delay, and merges duplicates. */
static int deduplicate(struct kutap_explanation *explanation, struct scan *scan,
		       struct kutap_error *error)
{
	uint64_t *signatures = calloc(explanation->target_count + 1, sizeof(*signatures));
	struct kt_output *out = &explanation->stall_output;
	int err = signatures ? 0 : kt_no_memory(error);
	size_t kept = 0;

	for (size_t i = 0; i < explanation->target_count && !err; i++) {
		struct kt_target *target = explanation->targets[i], *similar;

		if (target->kind == KUTAP_STALL_FOUND &&
		    kt_target_delay_ns(target) < explanation->min_delay_ns) {
			scan->stalled_threads--;
			continue;
		}
		err = kt_stall_build(out, explanation, target, error);
		signatures[kept] = err ? 0 : signature_of(&out->stall);
		similar = find_similar(explanation, signatures, kept, target);
		if (similar) {
			similar->similar_count += similar->thread->index != target->thread->index;
			continue;
		}
		explanation->targets[i] = explanation->targets[kept];
		explanation->targets[kept++] = target;
	}
	free(signatures);
	kt_explanation_truncate(explanation, MIN(kept, explanation->max_stalls));
	return err;
}

static const char *summary_text(struct kutap_explanation *explanation, const struct scan *scan)
{
	const struct kutap_info *info = &explanation->trace->info;
	struct kt_output *out = &explanation->summary_output;
	const char *limit = DURATION_TEXT(explanation->min_delay_ns), *found;
	double gap_share =
		(double)scan->gap_ns / MAX((double)info->duration_ns * info->cpu_count, 1);

	if (scan->stalled_threads == 1)
		found = kt_sprintf(out, "One thread was held up for %s or more at a stretch.",
				   limit);
	else if (scan->stalled_threads)
		found = kt_sprintf(out, "%s threads were held up for %s or more at a stretch.",
				   COUNT_TEXT(scan->stalled_threads), limit);
	else if (scan->worst_thread && scan->worst.delay_ns < explanation->min_delay_ns)
		found = kt_sprintf(
			out,
			"No thread was held up for %s at a stretch. The nearest was %s, with %s.",
			limit, kt_thread_text(out, scan->worst_thread),
			DURATION_TEXT(scan->worst.delay_ns));
	else
		found = kt_sprintf(out, "No thread was held up for %s at a stretch.", limit);
	if (gap_share < 0.01)
		return found;
	return kt_sprintf(out,
			  "%s %.0f%% of the CPUs' time is lost or unrecorded, and may hide more.",
			  found, gap_share * 100);
}

int kt_explain_findings(struct kutap_explanation *explanation, struct kutap_error *error)
{
	struct scan scan = { 0 };
	int err;

	explanation->max_stalls = MIN(explanation->max_stalls ?: DEFAULT_FINDINGS, MAX_FINDINGS);
	err = run_scan(explanation, &scan, error) ?: kt_explain_targets(explanation, error);
	if (err)
		return err;
	kt_explanation_rank(explanation);
	err = deduplicate(explanation, &scan, error);
	explanation->summary = summary_text(explanation, &scan);
	return err;
}
