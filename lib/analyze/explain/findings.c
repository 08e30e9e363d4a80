// SPDX-License-Identifier: MIT
/* Finds the worst stalls on the machine: what fired a trigger, requests, and then threads. */
#include <inttypes.h>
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

#define SATURATED_PERCENT 90

struct scan {
	struct kt_timeline timeline; /* first, so that the pointers convert */
	struct kutap_explanation *explanation;
	unsigned int busy_percent;
	size_t stalled_threads;
	size_t threads_behind_recorder; /* held up, but only for waiting behind kutap */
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

	if (!firing || explanation->requests.chosen.is_chosen ||
	    (selection->by_thread &&
	     (firing_thread(explanation, timeline) == &explanation->unseen_thread ||
	      !kt_selection_has_thread(&explanation->selection,
				       firing_thread(explanation, timeline)))))
		return true;
	from_ns = firing->start_ns - (firing->dur_ns > 0 ? 0 : BEFORE_A_MARK_NS);
	from_ns = MIN(MAX(from_ns, selection->from_ns), selection->to_ns);
	to_ns = MIN(firing->start_ns + MAX(kutap_firing_dur_ns(firing), 0), selection->to_ns);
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
		siblings += !explanation->targets[i]->request &&
			    explanation->targets[i]->thread->pid == task->thread->pid;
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

/* Nobody waits for a kernel thread but through a stall of their own, unless it runs interrupts. */
static bool is_news(const struct kutap_thread *thread)
{
	return !kt_is_recorder(thread) &&
	       (!(thread->flags & KUTAP_THREAD_KERNEL) || kt_serves_interrupts(thread));
}

static bool choose_candidates(struct kutap_explanation *explanation,
			      const struct kt_timeline *timeline, struct scan *scan)
{
	size_t wanted = explanation->target_count +
			MAX(explanation->max_stalls * CANDIDATES_PER_FINDING, MIN_CANDIDATES);
	struct kt_task **tasks = calloc(timeline->task_capacity + 1, sizeof(void *));
	bool done = true;
	size_t count = 0;

	if (!tasks)
		return false;
	for (size_t i = 0; i < timeline->task_capacity; i++)
		if (timeline->tasks[i] && timeline->tasks[i]->bursts.worst.delay_ns &&
		    is_news(timeline->tasks[i]->thread) &&
		    kt_selection_has_thread(&explanation->selection, timeline->tasks[i]->thread))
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

static int take_request(const struct kt_request *request, void *timeline)
{
	return kt_slow_requests_add(((struct scan *)timeline)->explanation, request);
}

static unsigned int busy_percent(const struct kt_timeline *timeline)
{
	const struct kutap_info *info = &timeline->trace->info;
	const struct kt_selection *selection = timeline->selection;
	double all_ns = 0, idle_ns = (double)timeline->gap_ns;

	for (size_t i = 0; i < info->cpu_count; i++) {
		if (!kt_selection_has_cpu(selection, info->cpus[i]))
			continue;
		all_ns += (double)(selection->to_ns - selection->from_ns);
		idle_ns += (double)timeline->cpus[info->cpus[i]].idle_ns;
	}
	return idle_ns < all_ns ? (unsigned int)(100 * (1 - idle_ns / all_ns)) : 0;
}

static bool is_about_requests(const struct kutap_explanation *explanation)
{
	return explanation->request_id || explanation->selection.port_count;
}

static bool choose_targets(struct scan *scan)
{
	struct kutap_explanation *explanation = scan->explanation;

	scan->busy_percent = busy_percent(&scan->timeline);
	explanation->is_saturated = scan->busy_percent >= SATURATED_PERCENT;
	return kt_slow_requests_choose(explanation) &&
	       (is_about_requests(explanation) ||
		(add_firing(explanation, &scan->timeline) &&
		 choose_candidates(explanation, &scan->timeline, scan)));
}

static int run_scan(struct scan *scan, struct kutap_error *error)
{
	struct kutap_explanation *explanation = scan->explanation;
	const struct kt_selection *selection = &explanation->selection;
	bool whole = kt_trace_is_small(explanation->trace);
	int err;

	scan->timeline = kt_explanation_timeline(explanation);
	scan->timeline.on_request = take_request;
	err = kt_timeline_read(&scan->timeline, whole ? 0 : selection->from_ns - NS_PER_S,
			       whole ? KT_TIME_LIMIT_NS : selection->to_ns + NS_PER_S, error);
	if (!err && !choose_targets(scan))
		err = kt_no_memory(error);
	scan->gap_ns = scan->timeline.gap_ns;
	kt_timeline_free(&scan->timeline);
	if (!err && explanation->request_id && !explanation->target_count)
		return kt_fail(error, -ENOENT,
			       "no request in this part of the trace has the id %" PRIu64,
			       explanation->request_id);
	if (!err && selection->port_count && !explanation->requests.total &&
	    !explanation->target_count)
		return kt_fail(error, -ENOENT,
			       "no request in this part of the trace was accepted on that port");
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

		if (!earlier->request && earlier->from_ns < target->to_ns &&
		    target->from_ns < earlier->to_ns && signatures[i] == signatures[count])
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
		if (err)
			break;
		if (target->kind == KUTAP_STALL_FOUND &&
		    !kt_is_slow_without_recorder(explanation, target, &out->stall)) {
			scan->threads_behind_recorder++;
			scan->stalled_threads--;
			continue;
		}
		if (target->kind == KUTAP_STALL_FOUND && kt_incidents_absorb(explanation, out))
			continue;
		signatures[kept] = signature_of(&out->stall);
		similar = target->request ? NULL
					  : find_similar(explanation, signatures, kept, target);
		if (similar) {
			if (similar->thread->index != target->thread->index &&
			    !kt_victims_add(&similar->similar, target->thread,
					    kt_target_delay_ns(target)))
				err = kt_no_memory(error);
			continue;
		}
		explanation->targets[i] = explanation->targets[kept];
		explanation->targets[kept++] = target;
	}
	free(signatures);
	kt_explanation_truncate(explanation, MIN(kept, explanation->max_stalls));
	return err;
}

static const char *exception_text(const struct kutap_explanation *explanation)
{
	return explanation->totals.behind_recorder ? ", except behind kutap itself" : "";
}

static const char *threads_text(struct kutap_explanation *explanation, const struct scan *scan)
{
	struct kt_output *out = &explanation->summary_output;
	const char *limit = DURATION_TEXT(explanation->min_delay_ns), *found;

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
		found = kt_sprintf(out, "No thread was held up for %s at a stretch%s.", limit,
				   exception_text(explanation));
	return found;
}

static const char *requests_text(struct kutap_explanation *explanation, const struct scan *scan)
{
	struct kt_output *out = &explanation->summary_output;
	uint64_t stalled = 0, causes = 0;
	const char *text;

	for (const struct kt_incident *at = explanation->requests.incidents; at; at = at->next) {
		causes += at->is_stall;
		stalled += at->is_stall ? at->count : 0;
	}
	explanation->totals.requests = explanation->requests.total;
	explanation->totals.stalled_requests = stalled;
	explanation->totals.services = kt_services_text(explanation);
	explanation->totals.has_doubts = kt_has_doubts(&explanation->requests);
	if (causes)
		return kt_sprintf(out, "%s of %s requests %s stalled%s.", COUNT_TEXT(stalled),
				  COUNT_TEXT(explanation->requests.total),
				  stalled == 1 ? "was" : "were",
				  causes > 1 ? kt_sprintf(out, ", by %s causes", COUNT_TEXT(causes))
				  : stalled > 1 ? ", all by one cause"
						: "");
	if (explanation->is_saturated)
		text = kt_sprintf(
			out,
			"The CPUs were the limit: they were %u%% busy. No request stalled for another reason.",
			scan->busy_percent);
	else if (explanation->totals.has_doubts)
		text = "No request is known to have stalled.";
	else
		text = kt_sprintf(
			out, "Nothing stalled%s%s.",
			scan->stalled_threads || is_about_requests(explanation) ? " a request" : "",
			exception_text(explanation));
	text = kt_add_sentence(out, text, explanation->totals.services);
	return scan->stalled_threads ? kt_add_sentence(out, text, threads_text(explanation, scan))
				     : text;
}

static const char *summary_text(struct kutap_explanation *explanation, const struct scan *scan)
{
	const struct kutap_info *info = &explanation->trace->info;
	struct kt_output *out = &explanation->summary_output;
	double gap_share =
		(double)scan->gap_ns / MAX((double)info->duration_ns * info->cpu_count, 1);
	const char *found;

	if (explanation->request_id)
		return kt_sprintf(out, "This is request %" PRIu64 ".", explanation->request_id);
	if (explanation->requests.total)
		found = requests_text(explanation, scan);
	else
		found = threads_text(explanation, scan);
	if (!explanation->requests.total && explanation->is_saturated && scan->stalled_threads &&
	    kt_hook_is_listed(info->hooks, "socket"))
		found = kt_sprintf(out, "The CPUs were saturated: they were %u%% busy. %s",
				   scan->busy_percent, found);
	if (gap_share < 0.01)
		return found;
	return kt_sprintf(out,
			  "%s %.0f%% of the CPUs' time is lost or unrecorded, and may hide more.",
			  found, gap_share * 100);
}

int kt_explain_findings(struct kutap_explanation *explanation, struct kutap_error *error)
{
	struct scan scan = { .explanation = explanation };
	int err;

	explanation->max_stalls = MIN(explanation->max_stalls ?: DEFAULT_FINDINGS, MAX_FINDINGS);
	err = run_scan(&scan, error) ?: kt_explain_targets(explanation, error)
		?: kt_incidents_build(explanation, error);
	if (err)
		return err;
	kt_explanation_rank(explanation);
	err = deduplicate(explanation, &scan, error);
	explanation->totals.stalled_threads = scan.stalled_threads;
	explanation->totals.behind_recorder =
		explanation->requests.total
			? kt_count_unreported(&explanation->requests, KT_BEHIND_RECORDER)
			: scan.threads_behind_recorder;
	explanation->summary = summary_text(explanation, &scan);
	if (!explanation->request_id)
		kt_note_requests(explanation);
	return err;
}
