// SPDX-License-Identifier: MIT
/* Chooses a stall's root cause, and words its title, verdict and note. */
#include <inttypes.h>

#include "analyze/explain/text.h"

/* A selected thread's delays decide the verdict if they exceed 1/N of its time. */
#define NOTABLE_DELAY_SHARE 20

static void sum_by_cause(const struct kt_breakdown *breakdown, int64_t sums_ns[KT_CAUSES], int sign)
{
	for (size_t i = 0; i < breakdown->count; i++)
		sums_ns[breakdown->entries[i].key.cause] += sign * breakdown->entries[i].dur_ns;
	for (size_t i = 0; breakdown->other_ns && i < KT_CAUSES; i++)
		sums_ns[i] += sign * (breakdown->other_ns[i][false] + breakdown->other_ns[i][true]);
}

static uint32_t largest(const int64_t sums_ns[KT_CAUSES])
{
	uint32_t cause = 0;

	for (uint32_t i = 1; i < KT_CAUSES; i++)
		if (sums_ns[i] > sums_ns[cause])
			cause = i;
	return cause;
}

/* The end of a chain of causes: one of the stall's parts, or one of that part's roots. */
struct leaf {
	const struct kutap_part *end;
	const struct kutap_part *part;
};

struct leaves {
	struct leaf *items;
	size_t count;
	int64_t total_ns;
	bool skips_recorder; /* waits behind kutap are left out */
};

enum leaf_choice {
	ALL_LEAVES,
	OWN_DELAYS, /* the time in which the thread was held up */
	WAKERS_DELAYS, /* time in which it slept while its wakers were delayed */
};

static bool is_skipped(const struct leaves *leaves, const struct kutap_part *part)
{
	return leaves->skips_recorder && kt_part_is_behind_recorder(part);
}

static void add_leaf(struct leaves *leaves, const struct kutap_part *end,
		     const struct kutap_part *part)
{
	if (is_skipped(leaves, end))
		return;
	leaves->items[leaves->count++] = (struct leaf){ end, part };
	leaves->total_ns += end->dur_ns;
}

static bool is_delay(const struct kutap_part *part)
{
	return part->flags & KUTAP_PART_DELAY;
}

/* Collects the leaves of the parts with this cause; KT_CAUSES means any. */
static void gather(struct leaves *leaves, const struct kutap_stall *stall, uint32_t cause,
		   enum leaf_choice choice)
{
	leaves->count = 0;
	leaves->total_ns = 0;
	for (size_t i = 0; i < stall->part_count; i++) {
		const struct kutap_part *part = stall->parts[i];

		if ((cause != KT_CAUSES && part->cause != cause) ||
		    (choice != ALL_LEAVES && is_delay(part) != (choice == OWN_DELAYS)))
			continue;
		if (choice != WAKERS_DELAYS && !part->root_count)
			add_leaf(leaves, part, part);
		for (size_t j = 0; j < part->root_count; j++)
			if (choice != WAKERS_DELAYS || is_delay(part->roots[j]))
				add_leaf(leaves, part->roots[j], part);
	}
}

/* Whether the time is the stalled thread's own, and not a waker's. */
static bool is_own(const struct leaf *leaf)
{
	return leaf->end == leaf->part || leaf->end->flags & KUTAP_PART_REMAINDER;
}

/* Picks the cause with the most time, so that many small culprits count, then its longest leaf. */
static struct leaf largest_leaf(const struct leaves *leaves)
{
	int64_t sums_ns[KT_CAUSES] = { 0 };
	struct leaf best = { 0 };
	uint32_t cause;

	for (size_t i = 0; i < leaves->count; i++)
		sums_ns[leaves->items[i].end->cause] += leaves->items[i].end->dur_ns;
	cause = largest(sums_ns);
	for (size_t i = 0; i < leaves->count; i++) {
		const struct kutap_part *end = leaves->items[i].end;

		/* A part without a count is the sum of several, and names nobody. */
		if (end->cause == cause &&
		    (!best.end || (!end->count == !best.end->count ? end->dur_ns > best.end->dur_ns
								   : !!end->count)))
			best = leaves->items[i];
	}
	/* If no waker accounts for more, the sleep itself is the cause. */
	if (best.end && is_own(&best))
		best.end = best.part;
	return best;
}

static bool is_most_of(int64_t part_ns, int64_t whole_ns)
{
	return part_ns >= whole_ns - whole_ns / 4;
}

static bool excess_over_median(const struct kutap_explanation *explanation,
			       const struct kt_target *target, int64_t excess_ns[KT_CAUSES])
{
	const struct kt_target *median = explanation->median;
	int64_t dur_ns = target->to_ns - target->from_ns;

	/* If the interval is hardly slower than the median, explain all of it instead. */
	if (!median || is_most_of(median->to_ns - median->from_ns, dur_ns))
		return false;
	sum_by_cause(&target->breakdown, excess_ns, 1);
	sum_by_cause(&median->breakdown, excess_ns, -1);
	return true;
}

static bool is_notable(const struct leaves *leaves, const struct kt_target *target)
{
	return leaves->total_ns > (target->to_ns - target->from_ns) / NOTABLE_DELAY_SHARE ||
	       (leaves->total_ns >= KT_NOTABLE_DELAY_NS &&
		target->worst.delay_ns >= KT_NOTABLE_DELAY_NS);
}

static uint32_t largest_cause(const struct kt_target *target)
{
	int64_t sums_ns[KT_CAUSES] = { 0 };

	sum_by_cause(&target->breakdown, sums_ns, 1);
	return largest(sums_ns);
}

/* Keeps either the time in which the server had nothing to do for it or the rest: the greater. */
static void gather_for_request(struct leaves *leaves, const struct kutap_stall *stall)
{
	int64_t dur_ns =
		stall->dur_ns - (leaves->skips_recorder ? kt_stall_behind_recorder_ns(stall) : 0);
	bool is_parked = kt_stall_parked_ns(stall) >= dur_ns - dur_ns / 2;
	size_t count;

	gather(leaves, stall, KT_CAUSES, ALL_LEAVES);
	count = leaves->count;
	leaves->count = 0;
	leaves->total_ns = 0;
	for (size_t i = 0; i < count; i++)
		if (kt_part_is_parked(leaves->items[i].end) == is_parked)
			add_leaf(leaves, leaves->items[i].end, leaves->items[i].part);
}

static void gather_candidates(struct leaves *leaves, const struct kutap_stall *stall,
			      const struct kutap_explanation *explanation,
			      const struct kt_target *target)
{
	int64_t excess_ns[KT_CAUSES] = { 0 };

	if (stall->kind == KUTAP_STALL_FOUND)
		return gather(leaves, stall, KT_CAUSES, OWN_DELAYS);
	if (stall->request)
		return gather_for_request(leaves, stall);
	if (stall->kind == KUTAP_STALL_THREAD && kt_is_window_of_thread(explanation))
		return gather(leaves, stall, largest_cause(target), ALL_LEAVES);
	if (excess_over_median(explanation, target, excess_ns))
		return gather(leaves, stall, largest(excess_ns), ALL_LEAVES);
	if (stall->kind == KUTAP_STALL_THREAD) {
		gather(leaves, stall, KT_CAUSES, WAKERS_DELAYS);
		if (leaves->total_ns > stall->delay_ns && is_notable(leaves, target))
			return;
		gather(leaves, stall, KT_CAUSES, OWN_DELAYS);
		if (is_notable(leaves, target))
			return;
	}
	gather(leaves, stall, KT_CAUSES, ALL_LEAVES);
}

/* Time in all parts with the same cause as the root cause, which is only the largest. */
struct totals {
	int64_t cause_ns;
	int64_t named_ns; /* in parts that name their culprit */
	int64_t process_ns; /* behind threads of its culprit's process */
	int64_t cgroup_ns;
};

static void add_to_totals(struct totals *totals, const struct kutap_part *root,
			  const struct kutap_part *part)
{
	if (part->cause != root->cause)
		return;
	totals->cause_ns += part->dur_ns;
	totals->named_ns += part->count ? part->dur_ns : 0;
	if (!root->culprit || !part->culprit || root->cause != KUTAP_CAUSE_CPU_WAIT)
		return;
	if (part->culprit->pid == root->culprit->pid)
		totals->process_ns += part->dur_ns;
	if (part->culprit->cgroup_id == root->culprit->cgroup_id)
		totals->cgroup_ns += part->dur_ns;
}

/* Delays and other time are never summed, or the verdict could exceed the delay in the title. */
static struct totals totals_like(const struct kutap_stall *stall, const struct leaves *leaves,
				 const struct leaf *root)
{
	struct totals totals = { 0 };

	for (size_t i = 0; is_own(root) && i < stall->part_count; i++)
		if (is_delay(stall->parts[i]) == is_delay(root->part) &&
		    !is_skipped(leaves, stall->parts[i]))
			add_to_totals(&totals, root->end, stall->parts[i]);
	for (size_t i = 0; !is_own(root) && i < leaves->count; i++) {
		const struct leaf *leaf = &leaves->items[i];

		if (!is_own(leaf) && (stall->kind != KUTAP_STALL_THREAD ||
				      is_delay(leaf->part) == is_delay(root->part)))
			add_to_totals(&totals, root->end, leaf->end);
	}
	return totals;
}

/* `whole` is how the sentence refers to the time that the wakers' is part of. */
static const char *root_cause_text(struct kt_output *out, const struct kutap_trace *trace,
				   const struct leaves *leaves, const struct leaf *leaf,
				   const char *whole)
{
	const struct kutap_part *root = leaf->end;
	struct totals totals = totals_like(&out->stall, leaves, leaf);
	const char *of_whole = is_own(leaf) ? NULL : kt_sprintf(out, "of %s,", whole);
	const char *largest_share, *cgroup = NULL, *whom = "", *lead;
	int64_t dur_ns = totals.cause_ns;

	largest_share =
		kt_sprintf(out, "%s %s %s%s.", DURATION_TEXT(root->dur_ns), of_whole ?: "it was",
			   root->text, root->flags & KUTAP_PART_INFERRED ? " (inferred)" : "");
	if (is_most_of(root->dur_ns, totals.cause_ns) || !root->count)
		return kt_sprintf(out, "For %s", largest_share);
	if (root->culprit)
		cgroup = kutap_trace_cgroup_path(trace, root->culprit->cgroup_id);
	if (root->culprit && is_most_of(totals.process_ns, totals.named_ns)) {
		dur_ns = totals.process_ns;
		whom = kt_sprintf(out, " behind the threads of %s/%u", root->culprit->process_name,
				  root->culprit->pid);
	} else if (cgroup && strcmp(cgroup, "/") != 0 &&
		   is_most_of(totals.cgroup_ns, totals.named_ns)) {
		dur_ns = totals.cgroup_ns;
		whom = kt_sprintf(out, " behind the threads in %s", kt_cgroup_label(trace, cgroup));
	}
	lead = of_whole ? kt_sprintf(out, "%s threads that it waited for were", of_whole)
			: "it was";
	return kt_sprintf(out, "For %s%s %s %s%s. The largest share: for %s",
			  *whom && totals.named_ns < totals.cause_ns ? "at least " : "",
			  DURATION_TEXT(dur_ns), lead, kt_cause_text(root->cause), whom,
			  largest_share);
}

/* The leaves' time with the root's cause: in all, and as far as it points to the same culprit. */
struct shares {
	int64_t cause_ns;
	int64_t program_ns;
	int64_t thread_ns;
	int64_t peer_ns; /* and for the same client */
};

const struct kutap_thread *kt_part_culprit(const struct kutap_part *part)
{
	const struct kt_breakdown_entry *entry = kt_part_entry(part);

	if (!entry)
		return NULL;
	if (entry->key.stage)
		return entry->key.stage == KUTAP_STAGE_NEXT_REQUEST ? part->thread : NULL;
	switch (part->cause) {
	case KUTAP_CAUSE_RUNNING:
	case KUTAP_CAUSE_TIMER:
	case KUTAP_CAUSE_STOPPED:
		return entry->key.flags & KT_SEGMENT_FROZEN ? part->culprit : part->thread;
	case KUTAP_CAUSE_FAULT:
		return part->name == kt_minor_fault ? part->thread : part->culprit;
	case KUTAP_CAUSE_THROTTLED:
		return entry->detail ? entry->detail->top_user : NULL;
	case KUTAP_CAUSE_CPU_WAIT:
		return part->culprit;
	default:
		/* Whoever ended a sleep, and is not seen to have prolonged it, is not to blame. */
		if (entry->key.flags & KT_SEGMENT_BLOCKER)
			return part->culprit;
		return entry->key.flags & KT_SEGMENT_WAITED_FOR && !is_delay(part) ? part->thread
										   : NULL;
	}
}

static struct shares shares_like(const struct leaves *leaves, const struct kutap_part *root)
{
	const struct kutap_thread *culprit = kt_part_culprit(root);
	struct shares shares = { 0 };

	for (size_t i = 0; i < leaves->count; i++) {
		const struct kutap_part *end = leaves->items[i].end;
		const struct kutap_thread *other = kt_part_culprit(end);

		if (end->cause != root->cause)
			continue;
		shares.cause_ns += end->dur_ns;
		if (!culprit || !other || other->process_name != culprit->process_name)
			continue;
		shares.program_ns += end->dur_ns;
		if (other->index != culprit->index)
			continue;
		shares.thread_ns += end->dur_ns;
		shares.peer_ns += strcmp(end->peer, root->peer) ? 0 : end->dur_ns;
	}
	return shares;
}

static void choose_culprit(struct kutap_stall *stall, const struct kutap_part *part,
			   const struct shares *shares, const struct kt_incident *incident)
{
	const struct kutap_part *root = stall->root_cause;

	/* A thread that runs or sleeps by choice is not to blame for its own time. */
	if (shares->program_ns < shares->cause_ns / 2 ||
	    (stall->kind == KUTAP_STALL_THREAD && kt_part_culprit(root) == stall->thread))
		return;
	if (kt_is_own_timeout(root, part) && !(incident && incident->queued_count))
		return;
	stall->culprit = kt_part_culprit(root);
	if (stall->culprit == root->thread && shares->peer_ns >= shares->thread_ns / 2)
		stall->culprit_peer = root->peer;
}

static const char *request_verdict(struct kt_output *out, const struct leaf *leaf,
				   const struct shares *shares)
{
	const struct kutap_part *root = leaf->end;
	const struct kutap_thread *culprit = out->stall.culprit;
	const char *text = root->text, *all;

	if (is_own(leaf))
		text = kt_sprintf(out, "%s was %s", kt_subject_text(out, root), text);
	text = kt_sprintf(out, "%s %s%s%s%s.", DURATION_TEXT(root->dur_ns), text,
			  root->cause == KUTAP_CAUSE_THROTTLED && *root->note ? "; " : "",
			  root->cause == KUTAP_CAUSE_THROTTLED ? root->note : "",
			  root->flags & KUTAP_PART_INFERRED && root->cause != KUTAP_CAUSE_TIMER
				  ? " (inferred)"
				  : "");
	if (is_most_of(root->dur_ns, shares->cause_ns) || !root->count)
		return kt_sprintf(out, "For %s", text);
	if (!culprit || root->cause != KUTAP_CAUSE_RUNNING)
		all = kt_sprintf(out, "%s in all it was %s", DURATION_TEXT(shares->cause_ns),
				 kt_cause_text(root->cause));
	else if (is_most_of(shares->thread_ns, shares->program_ns))
		all = kt_sprintf(out, "%s %s was running", DURATION_TEXT(shares->thread_ns),
				 kt_thread_text(out, culprit));
	else
		all = kt_sprintf(out, "%s threads of %s were running",
				 DURATION_TEXT(shares->program_ns), culprit->process_name);
	return kt_sprintf(out, "For %s. The largest share: for %s", all, text);
}

static const char *verdict_text(struct kt_output *out, const struct kutap_trace *trace,
				const struct leaves *leaves, const struct leaf *root)
{
	const struct kutap_stall *stall = &out->stall;
	int64_t asleep_ns = 0;

	if (!root->end)
		return "None of it is in the trace.";
	if (stall->kind != KUTAP_STALL_THREAD || is_own(root) || is_delay(root->part))
		return root_cause_text(out, trace, leaves, root, "it");
	/* The title gives the thread's delay, and this time is no part of that. */
	for (size_t i = 0; i < stall->part_count; i++)
		if (stall->parts[i]->root_count && !is_delay(stall->parts[i]))
			asleep_ns += stall->parts[i]->dur_ns;
	return kt_sprintf(out, "It %sslept for %s, waiting for other threads. %s",
			  stall->delay_ns ? "also " : "", DURATION_TEXT(asleep_ns),
			  root_cause_text(out, trace, leaves, root, "that sleep"));
}

static const char *delay_text(struct kt_output *out, const struct kt_target *target)
{
	const struct kutap_stall *stall = &out->stall;
	const char *thread = kt_thread_text(out, stall->thread);
	const char *delay = DURATION_TEXT(stall->delay_ns);
	const char *whole = DURATION_TEXT(stall->dur_ns);

	if (!stall->delay_ns)
		return kt_sprintf(out, "%s was never held up in %s", thread, whole);
	if (stall->kind == KUTAP_STALL_FOUND && target->late_softirq &&
	    kt_serves_interrupts(stall->thread))
		thread = kt_sprintf(out, "Softirq %s was late: %s", target->late_softirq, thread);
	if (stall->kind == KUTAP_STALL_FOUND && !strcmp(delay, whole))
		return kt_sprintf(out, "%s was held up for %s", thread, delay);
	return kt_sprintf(out, "%s was held up for %s of %s", thread, delay, whole);
}

static const char *largest_text(struct kt_output *out)
{
	const struct kutap_stall *stall = &out->stall;
	int64_t dur_ns = 0;

	for (size_t i = 0; i < stall->part_count; i++)
		if (stall->parts[i]->cause == out->root_part->cause)
			dur_ns += stall->parts[i]->dur_ns;
	return kt_sprintf(out, "%s was %s for %s of %s", kt_thread_text(out, stall->thread),
			  out->root_part->cause == KUTAP_CAUSE_LOCK
				  ? "waiting for other threads"
				  : kt_cause_text(out->root_part->cause),
			  DURATION_TEXT(dur_ns), DURATION_TEXT(stall->dur_ns));
}

static const char *title_text(struct kt_output *out, const struct kutap_explanation *explanation,
			      const struct kt_target *target)
{
	const struct kutap_firing *firing = explanation->trace->info.firing;
	const struct kutap_stall *stall = &out->stall;
	const char *thread = kt_thread_text(out, stall->thread);

	if (stall->kind == KUTAP_STALL_INTERVAL)
		return kt_sprintf(out, "%s%s took %s on %s", stall->label,
				  stall->id ? kt_sprintf(out, " %" PRIu64, stall->id) : "",
				  DURATION_TEXT(stall->dur_ns), thread);
	if (stall->request)
		return kt_request_title(out, target);
	if (stall->kind == KUTAP_STALL_THREAD && kt_is_window_of_thread(explanation) &&
	    out->root_part && !is_delay(out->root_part))
		return largest_text(out);
	if (stall->kind != KUTAP_STALL_FIRING)
		return delay_text(out, target);
	if (firing->dur_ns <= 0)
		return kt_sprintf(out, "Trigger '%s' fired on %s; this is the %s before",
				  firing->rule, thread, DURATION_TEXT(stall->dur_ns));
	return kt_sprintf(out, "Trigger '%s' fired: %s stalled for %s%s", firing->rule, thread,
			  DURATION_TEXT(kutap_firing_dur_ns(firing)),
			  firing->unfinished && !firing->total_ns ? ", and was still stalled" : "");
}

static const char *excess_text(struct kt_output *out, int64_t excess_ns[KT_CAUSES])
{
	int64_t first_ns = excess_ns[largest(excess_ns)];
	const char *text = "";

	for (int i = 0; i < 3; i++) {
		uint32_t cause = largest(excess_ns);

		if (excess_ns[cause] <= first_ns / 20)
			break;
		text = kt_sprintf(out, "%s%s%s more %s", text, i ? "; " : "",
				  DURATION_TEXT(excess_ns[cause]), kt_cause_text(cause));
		excess_ns[cause] = 0;
	}
	return kt_sprintf(out, "Against the median: %s.", text);
}

/*
 * The worst burst is found during the pass, without benign waits and before causes are final. Where
 * the stall's parts contradict it, they are right.
 */
static bool has_worst_burst(const struct kutap_stall *stall, const struct kt_burst *worst)
{
	int64_t dur_ns = worst->end_ns - worst->start_ns;

	for (size_t i = 0; i < stall->part_count; i++)
		if (is_delay(stall->parts[i]) && stall->parts[i]->longest_ns > worst->delay_ns)
			return false;
	return worst->delay_ns >= KT_NOTABLE_DELAY_NS && dur_ns < stall->dur_ns / 2 &&
	       worst->delay_ns <= MIN(stall->delay_ns, dur_ns);
}

/* The total counts this stall as `delay_ns`, to agree with the figure printed before it. */
static const char *other_stalls_text(struct kt_output *out, const struct kt_target *target,
				     int64_t delay_ns)
{
	int64_t others_ns = target->stalled_ns - target->worst.delay_ns;

	return kt_sprintf(out, "It is %s this thread's %s stalls, %s in all.",
			  delay_ns >= target->worst.delay_ns ? "the worst of" : "one of",
			  COUNT_TEXT(target->stall_count), DURATION_TEXT(delay_ns + others_ns));
}

static const char *note_text(struct kt_output *out, const struct kutap_explanation *explanation,
			     const struct kt_target *target)
{
	const struct kutap_stall *stall = &out->stall;
	int64_t excess_ns[KT_CAUSES] = { 0 };
	int64_t whole_delay_ns = MAX(stall->delay_ns, kt_target_delay_ns(target));
	const char *text = "";

	if (stall->request)
		return kt_request_note(out, target);
	if (excess_over_median(explanation, target, excess_ns))
		return excess_text(out, excess_ns);
	if (stall->kind == KUTAP_STALL_FIRING &&
	    kutap_firing_dur_ns(explanation->trace->info.firing) - stall->dur_ns >
		    stall->dur_ns / 100)
		text = kt_sprintf(out, "Only %s of it lies in what was read.",
				  DURATION_TEXT(stall->dur_ns));
	if (stall->kind == KUTAP_STALL_THREAD && has_worst_burst(stall, &target->worst))
		text = kt_sprintf(out, "In its worst stretch it was held up for %s of %s.",
				  DURATION_TEXT(target->worst.delay_ns),
				  DURATION_TEXT(target->worst.end_ns - target->worst.start_ns));
	if (target->cropped)
		text = kt_sprintf(out, "That is a sample: it went on for %s, with %s of delay.",
				  DURATION_TEXT(target->worst.end_ns - target->worst.start_ns),
				  DURATION_TEXT(whole_delay_ns));
	if (target->similar.count)
		text = kt_add_sentence(
			out, text,
			kt_sprintf(out, "%zu other thread%s stalled alike at the time.",
				   target->similar.count, target->similar.count == 1 ? "" : "s"));
	if (target->stall_count > 1)
		text = kt_add_sentence(out, text, other_stalls_text(out, target, whole_delay_ns));
	return text;
}

/* Sets the stall's root cause and culprit. */
static struct leaf choose_root(struct kt_output *out, const struct kutap_explanation *explanation,
			       const struct kt_target *target, struct leaves *leaves,
			       struct shares *shares)
{
	struct kutap_stall *stall = &out->stall;
	int64_t behind_ns = kt_stall_behind_recorder_ns(stall);
	size_t count = stall->part_count;
	struct leaf root = { 0 };

	for (size_t i = 0; i < stall->part_count; i++)
		count += stall->parts[i]->root_count;
	leaves->items = kt_output_alloc(out, count, sizeof(*leaves->items));
	if (!leaves->items)
		return root;
	/* kutap's own use of a CPU must not hide what else stalled a request or a thread. */
	leaves->skips_recorder = behind_ns &&
				 (target->request || stall->kind == KUTAP_STALL_FOUND) &&
				 kt_is_slow_without_recorder(explanation, target, stall);
	out->behind_recorder_ns = leaves->skips_recorder ? behind_ns : 0;
	gather_candidates(leaves, stall, explanation, target);
	if (!leaves->count)
		gather(leaves, stall, KT_CAUSES, ALL_LEAVES);
	root = largest_leaf(leaves);
	stall->root_cause = root.end;
	out->root_part = root.part;
	if (root.end) {
		*shares = shares_like(leaves, root.end);
		choose_culprit(stall, root.part, shares, target->incident);
	}
	return root;
}

void kt_verdict_outline(struct kt_output *out, const struct kutap_explanation *explanation,
			const struct kt_target *target)
{
	choose_root(out, explanation, target, &(struct leaves){ 0 }, &(struct shares){ 0 });
}

void kt_verdict_build(struct kt_output *out, const struct kutap_explanation *explanation,
		      const struct kt_target *target)
{
	struct kutap_stall *stall = &out->stall;
	struct leaves leaves = { 0 };
	struct shares shares = { 0 };
	struct leaf root = choose_root(out, explanation, target, &leaves, &shares);

	if (!leaves.items)
		return;
	stall->title = title_text(out, explanation, target);
	stall->verdict = stall->request && root.end
				 ? request_verdict(out, &root, &shares)
				 : verdict_text(out, explanation->trace, &leaves, &root);
	if (root.end && *root.end->code)
		stall->verdict =
			kt_sprintf(out, "%s That was in %s.", stall->verdict, root.end->code);
	stall->note = note_text(out, explanation, target);
	if (out->behind_recorder_ns > stall->dur_ns / NOTABLE_DELAY_SHARE)
		stall->note = kt_add_sentence(
			out, stall->note,
			kt_sprintf(out, "Another %s went on waiting for a CPU behind kutap itself.",
				   DURATION_TEXT(out->behind_recorder_ns)));
}
