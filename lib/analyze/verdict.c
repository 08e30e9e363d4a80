// SPDX-License-Identifier: MIT
/* Chooses a stall's root cause, and says it in a sentence. */
#include "analyze/verdict.h"

#include <inttypes.h>

#include "analyze/phrases.h"

/* A selected thread's delays are the story if they reach either of these. */
#define NOTABLE_DELAY_NS NS_PER_MS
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

/* The ends of the stall's chains of cause: its parts, or their roots where they have any. */
struct leaves {
	const struct kutap_part **parts;
	size_t count;
	int64_t total_ns;
};

static void add_leaf(struct leaves *leaves, const struct kutap_part *part)
{
	leaves->parts[leaves->count++] = part;
	leaves->total_ns += part->dur_ns;
}

/* Of parts with one cause, or with KT_CAUSES of any. */
static void gather(struct leaves *leaves, const struct kutap_stall *stall, uint32_t cause,
		   uint32_t flags, uint32_t root_flags)
{
	leaves->count = 0;
	leaves->total_ns = 0;
	for (size_t i = 0; i < stall->part_count; i++) {
		const struct kutap_part *part = stall->parts[i];
		bool wanted = (part->flags & flags) == flags;

		if (cause != KT_CAUSES && part->cause != cause)
			continue;
		if (wanted && !part->root_count)
			add_leaf(leaves, part);
		for (size_t j = 0; j < part->root_count; j++)
			if (wanted || part->roots[j]->flags & root_flags)
				add_leaf(leaves, part->roots[j]);
	}
}

/* The longest with the cause that has the most time, so that many small culprits still count. */
static const struct kutap_part *heaviest(const struct leaves *leaves)
{
	const struct kutap_part *best = NULL;
	int64_t sums_ns[KT_CAUSES] = { 0 };
	uint32_t cause;

	for (size_t i = 0; i < leaves->count; i++)
		sums_ns[leaves->parts[i]->cause] += leaves->parts[i]->dur_ns;
	cause = largest(sums_ns);
	for (size_t i = 0; i < leaves->count; i++) {
		const struct kutap_part *part = leaves->parts[i];

		/* A part without a count is the sum of several, and names nobody. */
		if (part->cause == cause &&
		    (!best ||
		     (!part->count == !best->count ? part->dur_ns > best->dur_ns : !!part->count)))
			best = part;
	}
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

static void gather_suspects(struct leaves *leaves, const struct kutap_stall *stall,
			    const struct kutap_explanation *explanation,
			    const struct kt_subject *subject)
{
	int64_t excess_ns[KT_CAUSES] = { 0 };

	if (stall->kind == KUTAP_STALL_FOUND)
		return gather(leaves, stall, KT_CAUSES, KUTAP_PART_DELAY, 0);
	if (excess_over_median(explanation, subject, excess_ns))
		return gather(leaves, stall, largest(excess_ns), 0, 0);
	if (stall->kind == KUTAP_STALL_THREAD) {
		gather(leaves, stall, KT_CAUSES, KUTAP_PART_DELAY, KUTAP_PART_DELAY);
		if (leaves->total_ns > stall->dur_ns / NOTABLE_DELAY_SHARE ||
		    (leaves->total_ns >= NOTABLE_DELAY_NS &&
		     subject->worst.delay_ns >= NOTABLE_DELAY_NS))
			return;
	}
	gather(leaves, stall, KT_CAUSES, 0, 0);
}

static bool is_own_part(const struct kutap_stall *stall, const struct kutap_part *part)
{
	for (size_t i = 0; i < stall->part_count; i++)
		if (stall->parts[i] == part)
			return true;
	return false;
}

/* The root cause may be only the largest of many that are alike. */
struct company {
	int64_t cause_ns;
	int64_t named_ns; /* in parts that name their culprit */
	int64_t process_ns; /* behind threads of its culprit's process */
	int64_t cgroup_ns;
	bool is_own; /* the time is the stalled thread's, not its wakers' */
};

static struct company company_of(const struct kutap_stall *stall, const struct leaves *leaves)
{
	const struct kutap_part *root = stall->root_cause;
	struct company company = { .is_own = root->thread->index == stall->thread->index };

	for (size_t i = 0; i < leaves->count; i++) {
		const struct kutap_part *part = leaves->parts[i];

		if (part->cause != root->cause ||
		    company.is_own != (part->thread->index == stall->thread->index))
			continue;
		company.cause_ns += part->dur_ns;
		company.named_ns += part->count ? part->dur_ns : 0;
		if (!root->culprit || !part->culprit || root->cause != KUTAP_CAUSE_CPU_WAIT)
			continue;
		if (part->culprit->pid == root->culprit->pid)
			company.process_ns += part->dur_ns;
		if (part->culprit->cgroup_id == root->culprit->cgroup_id)
			company.cgroup_ns += part->dur_ns;
	}
	return company;
}

static const char *say_verdict(struct kt_view *view, const struct kutap_trace *trace,
			       const struct leaves *leaves)
{
	const struct kutap_part *root = view->stall.root_cause;
	const char *largest_share, *cgroup = NULL, *whom = "", *lead;
	struct company company;
	int64_t dur_ns;

	if (!root)
		return "None of it is in the trace.";
	company = company_of(&view->stall, leaves);
	largest_share = kt_say(view, "%s %s%s%s.", kt_say_duration(view, root->dur_ns),
			       is_own_part(&view->stall, root) ? "it was " : "of it, ", root->text,
			       root->flags & KUTAP_PART_INFERRED ? " (inferred)" : "");
	if (is_most_of(root->dur_ns, company.cause_ns) || !root->count)
		return kt_say(view, "For %s", largest_share);
	dur_ns = company.cause_ns;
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
	lead = company.is_own ? "it was" : "of it, threads that it waited for were";
	return kt_say(view, "For %s%s %s %s%s. The largest share: for %s",
		      *whom && company.named_ns < company.cause_ns ? "at least " : "",
		      kt_say_duration(view, dur_ns), lead, kt_say_cause(root->cause), whom,
		      largest_share);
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

static const char *say_note(struct kt_view *view, const struct kutap_explanation *explanation,
			    const struct kt_subject *subject)
{
	const struct kutap_stall *stall = &view->stall;
	int64_t excess_ns[KT_CAUSES] = { 0 };
	const char *text = "";

	if (excess_over_median(explanation, subject, excess_ns))
		return say_excess(view, excess_ns);
	if (stall->kind == KUTAP_STALL_FIRING &&
	    explanation->trace->info.firing->dur_ns - stall->dur_ns > stall->dur_ns / 100)
		text = kt_say(view, "Only %s of it lies in what was read.",
			      kt_say_duration(view, stall->dur_ns));
	if (stall->kind == KUTAP_STALL_THREAD && subject->worst.delay_ns >= NOTABLE_DELAY_NS &&
	    subject->worst.end_ns - subject->worst.start_ns < stall->dur_ns / 2)
		text = kt_say(
			view, "In its worst stretch it was held up for %s of %s.",
			kt_say_duration(view, subject->worst.delay_ns),
			kt_say_duration(view, subject->worst.end_ns - subject->worst.start_ns));
	if (subject->cropped)
		text = kt_say(
			view, "That is a sample: it went on for %s, with %s of delay.",
			kt_say_duration(view, subject->worst.end_ns - subject->worst.start_ns),
			kt_say_duration(view, subject->worst.delay_ns));
	if (subject->alike_count)
		text = add_sentence(view, text,
				    kt_say(view, "%u other thread%s stalled alike at the time.",
					   subject->alike_count,
					   subject->alike_count == 1 ? "" : "s"));
	if (subject->stall_count > 1)
		text = add_sentence(view, text,
				    kt_say(view,
					   "It is the worst of this thread's %s stalls, %s in all.",
					   kt_say_count(view, subject->stall_count),
					   kt_say_duration(view, subject->stalled_ns)));
	return text;
}

void kt_judge(struct kt_view *view, const struct kutap_explanation *explanation,
	      const struct kt_subject *subject)
{
	struct kutap_stall *stall = &view->stall;
	size_t count = stall->part_count;
	struct leaves leaves = { 0 };

	for (size_t i = 0; i < stall->part_count; i++)
		count += stall->parts[i]->root_count;
	leaves.parts = kt_view_allocate(view, count, sizeof(void *));
	if (!leaves.parts)
		return;
	gather_suspects(&leaves, stall, explanation, subject);
	if (!leaves.count)
		gather(&leaves, stall, KT_CAUSES, 0, 0);
	stall->root_cause = heaviest(&leaves);
	stall->title = say_title(view, explanation, subject);
	stall->verdict = say_verdict(view, explanation->trace, &leaves);
	stall->note = say_note(view, explanation, subject);
}
