// SPDX-License-Identifier: MIT
/* Chooses a stall's root cause, and says it in a sentence. */
#include "analyze/explain/verdict.h"

#include <inttypes.h>

#include "analyze/explain/phrases.h"

/* A selected thread's delays are the story if they reach this fraction of its time. */
#define NOTABLE_DELAY_SHARE 20

static void sum_by_cause(const struct kt_ledger *ledger, int64_t sums_ns[KT_CAUSES], int sign)
{
	for (size_t i = 0; i < ledger->count; i++)
		sums_ns[ledger->entries[i].claim.cause] += sign * ledger->entries[i].dur_ns;
	for (size_t i = 0; ledger->rest_ns && i < KT_CAUSES; i++)
		sums_ns[i] += sign * (ledger->rest_ns[i][false] + ledger->rest_ns[i][true]);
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
};

enum leaf_choice {
	ALL_LEAVES,
	OWN_DELAYS, /* the time in which the thread was held up */
	WAKERS_DELAYS, /* the other time, in which those that it waited for were */
};

static void add_leaf(struct leaves *leaves, const struct kutap_part *end,
		     const struct kutap_part *part)
{
	leaves->items[leaves->count++] = (struct leaf){ end, part };
	leaves->total_ns += end->dur_ns;
}

static bool is_delay(const struct kutap_part *part)
{
	return part->flags & KUTAP_PART_DELAY;
}

/* Of parts with one cause, or with KT_CAUSES of any. */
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
	return leaf->end == leaf->part ||
	       (leaf->end->count && leaf->end->thread->index == leaf->part->thread->index);
}

/* The longest with the cause that has the most time, so that many small culprits still count. */
static struct leaf heaviest(const struct leaves *leaves)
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
			       const struct kt_subject *subject, int64_t excess_ns[KT_CAUSES])
{
	const struct kt_subject *median = explanation->median;
	int64_t dur_ns = subject->to_ns - subject->from_ns;

	/* If it is hardly slower, what both have in common is the story. */
	if (!median || is_most_of(median->to_ns - median->from_ns, dur_ns))
		return false;
	sum_by_cause(&subject->ledger, excess_ns, 1);
	sum_by_cause(&median->ledger, excess_ns, -1);
	return true;
}

static bool is_notable(const struct leaves *leaves, const struct kt_subject *subject)
{
	return leaves->total_ns > (subject->to_ns - subject->from_ns) / NOTABLE_DELAY_SHARE ||
	       (leaves->total_ns >= KT_NOTABLE_DELAY_NS &&
		subject->worst.delay_ns >= KT_NOTABLE_DELAY_NS);
}

static void gather_suspects(struct leaves *leaves, const struct kutap_stall *stall,
			    const struct kutap_explanation *explanation,
			    const struct kt_subject *subject)
{
	int64_t excess_ns[KT_CAUSES] = { 0 };

	if (stall->kind == KUTAP_STALL_FOUND)
		return gather(leaves, stall, KT_CAUSES, OWN_DELAYS);
	if (excess_over_median(explanation, subject, excess_ns))
		return gather(leaves, stall, largest(excess_ns), ALL_LEAVES);
	if (stall->kind == KUTAP_STALL_THREAD) {
		gather(leaves, stall, KT_CAUSES, WAKERS_DELAYS);
		if (leaves->total_ns > stall->delay_ns && is_notable(leaves, subject))
			return;
		gather(leaves, stall, KT_CAUSES, OWN_DELAYS);
		if (is_notable(leaves, subject))
			return;
	}
	gather(leaves, stall, KT_CAUSES, ALL_LEAVES);
}

/* The root cause may be only the largest of many that are alike. */
struct company {
	int64_t cause_ns;
	int64_t named_ns; /* in parts that name their culprit */
	int64_t process_ns; /* behind threads of its culprit's process */
	int64_t cgroup_ns;
};

static void join_company(struct company *company, const struct kutap_part *root,
			 const struct kutap_part *part)
{
	if (part->cause != root->cause)
		return;
	company->cause_ns += part->dur_ns;
	company->named_ns += part->count ? part->dur_ns : 0;
	if (!root->culprit || !part->culprit || root->cause != KUTAP_CAUSE_CPU_WAIT)
		return;
	if (part->culprit->pid == root->culprit->pid)
		company->process_ns += part->dur_ns;
	if (part->culprit->cgroup_id == root->culprit->cgroup_id)
		company->cgroup_ns += part->dur_ns;
}

/* Delays and other time are never summed, or the verdict could exceed the delay in the title. */
static struct company company_of(const struct kutap_stall *stall, const struct leaves *leaves,
				 const struct leaf *root)
{
	struct company company = { 0 };

	for (size_t i = 0; is_own(root) && i < stall->part_count; i++)
		if (is_delay(stall->parts[i]) == is_delay(root->part))
			join_company(&company, root->end, stall->parts[i]);
	for (size_t i = 0; !is_own(root) && i < leaves->count; i++) {
		const struct leaf *leaf = &leaves->items[i];

		if (!is_own(leaf) && (stall->kind != KUTAP_STALL_THREAD ||
				      is_delay(leaf->part) == is_delay(root->part)))
			join_company(&company, root->end, leaf->end);
	}
	return company;
}

/* `whole` is how the sentence refers to the time that the wakers' is part of. */
static const char *say_root_cause(struct kt_view *view, const struct kutap_trace *trace,
				  const struct leaves *leaves, const struct leaf *leaf,
				  const char *whole)
{
	const struct kutap_part *root = leaf->end;
	struct company company = company_of(&view->stall, leaves, leaf);
	const char *of_whole = is_own(leaf) ? NULL : kt_say(view, "of %s,", whole);
	const char *largest_share, *cgroup = NULL, *whom = "", *lead;
	int64_t dur_ns = company.cause_ns;

	largest_share = kt_say(view, "%s %s %s%s.", kt_say_duration(view, root->dur_ns),
			       of_whole ?: "it was", root->text,
			       root->flags & KUTAP_PART_INFERRED ? " (inferred)" : "");
	if (is_most_of(root->dur_ns, company.cause_ns) || !root->count)
		return kt_say(view, "For %s", largest_share);
	if (root->culprit)
		cgroup = kutap_trace_cgroup_path(trace, root->culprit->cgroup_id);
	if (root->culprit && is_most_of(company.process_ns, company.named_ns)) {
		dur_ns = company.process_ns;
		whom = kt_say(view, " behind the threads of %s/%u", root->culprit->process_name,
			      root->culprit->pid);
	} else if (cgroup && strcmp(cgroup, "/") != 0 &&
		   is_most_of(company.cgroup_ns, company.named_ns)) {
		dur_ns = company.cgroup_ns;
		whom = kt_say(view, " behind the threads in %s", cgroup);
	}
	lead = of_whole ? kt_say(view, "%s threads that it waited for were", of_whole) : "it was";
	return kt_say(view, "For %s%s %s %s%s. The largest share: for %s",
		      *whom && company.named_ns < company.cause_ns ? "at least " : "",
		      kt_say_duration(view, dur_ns), lead, kt_say_cause(root->cause), whom,
		      largest_share);
}

static const char *say_verdict(struct kt_view *view, const struct kutap_trace *trace,
			       const struct leaves *leaves, const struct leaf *root)
{
	const struct kutap_stall *stall = &view->stall;
	int64_t asleep_ns = 0;

	if (!root->end)
		return "None of it is in the trace.";
	if (stall->kind != KUTAP_STALL_THREAD || is_own(root) || is_delay(root->part))
		return say_root_cause(view, trace, leaves, root, "it");
	/* The title gives the thread's delay, and this time is no part of that. */
	for (size_t i = 0; i < stall->part_count; i++)
		if (stall->parts[i]->root_count && !is_delay(stall->parts[i]))
			asleep_ns += stall->parts[i]->dur_ns;
	return kt_say(view, "It %sslept for %s, waiting for other threads. %s",
		      stall->delay_ns ? "also " : "", kt_say_duration(view, asleep_ns),
		      say_root_cause(view, trace, leaves, root, "that sleep"));
}

static const char *say_delay(struct kt_view *view, const struct kt_subject *subject)
{
	const struct kutap_stall *stall = &view->stall;
	const char *thread = kt_say_thread(view, stall->thread);
	const char *delay = kt_say_duration(view, stall->delay_ns);
	const char *whole = kt_say_duration(view, stall->dur_ns);

	if (!stall->delay_ns)
		return kt_say(view, "%s was never held up in %s", thread, whole);
	if (stall->kind == KUTAP_STALL_FOUND && subject->late_softirq &&
	    kt_serves_interrupts(stall->thread))
		thread = kt_say(view, "Softirq %s was late: %s", subject->late_softirq, thread);
	if (stall->kind == KUTAP_STALL_FOUND && !strcmp(delay, whole))
		return kt_say(view, "%s was held up for %s", thread, delay);
	return kt_say(view, "%s was held up for %s of %s", thread, delay, whole);
}

static const char *say_title(struct kt_view *view, const struct kutap_explanation *explanation,
			     const struct kt_subject *subject)
{
	const struct kutap_firing *firing = explanation->trace->info.firing;
	const struct kutap_stall *stall = &view->stall;
	const char *thread = kt_say_thread(view, stall->thread);

	if (stall->kind == KUTAP_STALL_INTERVAL)
		return kt_say(view, "%s%s took %s on %s", stall->label,
			      stall->id ? kt_say(view, " %" PRIu64, stall->id) : "",
			      kt_say_duration(view, stall->dur_ns), thread);
	if (stall->kind != KUTAP_STALL_FIRING)
		return say_delay(view, subject);
	if (firing->dur_ns <= 0)
		return kt_say(view, "Trigger '%s' fired on %s; this is the %s before", firing->rule,
			      thread, kt_say_duration(view, stall->dur_ns));
	return kt_say(view, "Trigger '%s' fired: %s stalled for %s%s", firing->rule, thread,
		      kt_say_duration(view, firing->dur_ns),
		      firing->unfinished ? ", and was still stalled" : "");
}

static const char *say_excess(struct kt_view *view, int64_t excess_ns[KT_CAUSES])
{
	int64_t first_ns = excess_ns[largest(excess_ns)];
	const char *text = "";

	for (int i = 0; i < 3; i++) {
		uint32_t cause = largest(excess_ns);

		if (excess_ns[cause] <= first_ns / 20)
			break;
		text = kt_say(view, "%s%s%s more %s", text, i ? "; " : "",
			      kt_say_duration(view, excess_ns[cause]), kt_say_cause(cause));
		excess_ns[cause] = 0;
	}
	return kt_say(view, "Against the median: %s.", text);
}

static const char *add_sentence(struct kt_view *view, const char *text, const char *sentence)
{
	return *text ? kt_say(view, "%s %s", text, sentence) : sentence;
}

/*
 * The worst stretch is found as the trace is read, without routine waits and before causes are
 * final. So the stall's parts can contradict it, and then they are right.
 */
static bool has_worst_stretch(const struct kutap_stall *stall, const struct kt_episode *worst)
{
	int64_t dur_ns = worst->end_ns - worst->start_ns;

	for (size_t i = 0; i < stall->part_count; i++)
		if (is_delay(stall->parts[i]) && stall->parts[i]->longest_ns > worst->delay_ns)
			return false;
	return worst->delay_ns >= KT_NOTABLE_DELAY_NS && dur_ns < stall->dur_ns / 2 &&
	       worst->delay_ns <= MIN(stall->delay_ns, dur_ns);
}

/* The total counts this stall by `delay_ns`, the figure that the operator has just read. */
static const char *say_other_stalls(struct kt_view *view, const struct kt_subject *subject,
				    int64_t delay_ns)
{
	int64_t others_ns = subject->stalled_ns - subject->worst.delay_ns;

	return kt_say(view, "It is %s this thread's %s stalls, %s in all.",
		      delay_ns >= subject->worst.delay_ns ? "the worst of" : "one of",
		      kt_say_count(view, subject->stall_count),
		      kt_say_duration(view, delay_ns + others_ns));
}

static const char *say_note(struct kt_view *view, const struct kutap_explanation *explanation,
			    const struct kt_subject *subject)
{
	const struct kutap_stall *stall = &view->stall;
	int64_t excess_ns[KT_CAUSES] = { 0 };
	int64_t whole_delay_ns = MAX(stall->delay_ns, kt_subject_weight(subject));
	const char *text = "";

	if (excess_over_median(explanation, subject, excess_ns))
		return say_excess(view, excess_ns);
	if (stall->kind == KUTAP_STALL_FIRING &&
	    explanation->trace->info.firing->dur_ns - stall->dur_ns > stall->dur_ns / 100)
		text = kt_say(view, "Only %s of it lies in what was read.",
			      kt_say_duration(view, stall->dur_ns));
	if (stall->kind == KUTAP_STALL_THREAD && has_worst_stretch(stall, &subject->worst))
		text = kt_say(
			view, "In its worst stretch it was held up for %s of %s.",
			kt_say_duration(view, subject->worst.delay_ns),
			kt_say_duration(view, subject->worst.end_ns - subject->worst.start_ns));
	if (subject->cropped)
		text = kt_say(
			view, "That is a sample: it went on for %s, with %s of delay.",
			kt_say_duration(view, subject->worst.end_ns - subject->worst.start_ns),
			kt_say_duration(view, whole_delay_ns));
	if (subject->alike_count)
		text = add_sentence(view, text,
				    kt_say(view, "%u other thread%s stalled alike at the time.",
					   subject->alike_count,
					   subject->alike_count == 1 ? "" : "s"));
	if (subject->stall_count > 1)
		text = add_sentence(view, text, say_other_stalls(view, subject, whole_delay_ns));
	return text;
}

void kt_judge(struct kt_view *view, const struct kutap_explanation *explanation,
	      const struct kt_subject *subject)
{
	struct kutap_stall *stall = &view->stall;
	size_t count = stall->part_count;
	struct leaves leaves = { 0 };
	struct leaf root;

	for (size_t i = 0; i < stall->part_count; i++)
		count += stall->parts[i]->root_count;
	leaves.items = kt_view_allocate(view, count, sizeof(*leaves.items));
	if (!leaves.items)
		return;
	gather_suspects(&leaves, stall, explanation, subject);
	if (!leaves.count)
		gather(&leaves, stall, KT_CAUSES, ALL_LEAVES);
	root = heaviest(&leaves);
	stall->root_cause = root.end;
	stall->title = say_title(view, explanation, subject);
	stall->verdict = say_verdict(view, explanation->trace, &leaves, &root);
	stall->note = say_note(view, explanation, subject);
}
