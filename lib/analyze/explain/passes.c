// SPDX-License-Identifier: MIT
/* Reads the parts of the trace that the subjects need, and fills their ledgers. */
#include <stdlib.h>

#include "analyze/explain/explanation.h"
#include "analyze/explain/phrases.h"

#define LEDGER_BYTES (32 << 20)
/* How much of a large trace is read around a stall, for the waits that cross its edges. */
#define STALL_MARGIN_NS (250 * NS_PER_MS)
#define WINDOW_MARGIN_NS (5 * NS_PER_S)
#define MAX_PASSES 32
/* If sharing a pass with thousands cost detail, this many of the first get one of their own. */
#define FAVOURED 16

static void share_allowance(struct kt_accountant *accountant, size_t subject_count)
{
	accountant->allowance.max_entries =
		MIN(LEDGER_BYTES / KT_ENTRY_BYTES / subject_count, KT_MAX_ENTRIES);
}

static struct kt_accountant accountant_for(struct kutap_explanation *explanation)
{
	struct kt_accountant accountant = {
		.timeline = kt_explanation_timeline(explanation),
		.explanation = explanation,
		.allowance = { LEDGER_BYTES, KT_MAX_ENTRIES },
	};

	accountant.timeline.settle = kt_account_settle;
	return accountant;
}

static int64_t stall_margin_ns(const struct kutap_trace *trace)
{
	return MIN(STALL_MARGIN_NS, kt_trace_portion_ns(trace) / 4);
}

static int read_around(struct kt_accountant *accountant, int64_t from_ns, int64_t to_ns,
		       int64_t margin_ns, struct kutap_error *error)
{
	if (kt_trace_is_small(accountant->timeline.trace))
		return kt_timeline_read(&accountant->timeline, 0, KT_TIME_LIMIT_NS, error);
	return kt_timeline_read(&accountant->timeline, from_ns - margin_ns, to_ns + margin_ns,
				error);
}

static void close_ledger(struct kt_accountant *accountant, struct kt_subject *subject)
{
	const struct kt_ledger *ledger = &subject->ledger;

	kt_account_gap(accountant, subject, subject->to_ns);
	subject->delay_ns = 0;
	for (size_t i = 0; i < ledger->count; i++)
		if (kt_entry_is_delay(accountant->explanation, &ledger->entries[i]))
			subject->delay_ns += ledger->entries[i].dur_ns;
	for (size_t i = 0; ledger->rest_ns && i < KT_CAUSES; i++)
		subject->delay_ns += ledger->rest_ns[i][true];
}

static void attach_subjects(struct kt_timeline *timeline, struct kt_track *track)
{
	const struct kt_accountant *accountant = (struct kt_accountant *)timeline;

	if (!track->is_subject && track->thread->index < accountant->first_capacity)
		track->subjects = accountant->first_subjects[track->thread->index];
	track->is_subject = true;
}

/* The subjects are in order of their start. */
static int run_pass(struct kt_accountant *accountant, struct kt_subject **subjects, size_t count,
		    int64_t to_ns, struct kutap_error *error)
{
	int err = 0;

	accountant->timeline = kt_explanation_timeline(accountant->explanation);
	accountant->timeline.settle = kt_account_settle;
	accountant->timeline.meet = attach_subjects;
	accountant->steps = 0;
	accountant->first_subjects = NULL;
	accountant->first_capacity = 0;
	for (size_t i = count; i-- && !err;) {
		size_t index = subjects[i]->thread->index;

		kt_ledger_free(&subjects[i]->ledger);
		subjects[i]->done_ns = subjects[i]->from_ns;
		if (!kt_reserve(accountant->first_subjects, accountant->first_capacity,
				index + 1)) {
			err = kt_no_memory(error);
			break;
		}
		subjects[i]->next = accountant->first_subjects[index];
		accountant->first_subjects[index] = subjects[i];
	}
	if (!err)
		err = read_around(accountant, subjects[0]->from_ns, to_ns,
				  subjects[0]->kind == KUTAP_STALL_THREAD
					  ? WINDOW_MARGIN_NS
					  : stall_margin_ns(accountant->timeline.trace),
				  error);
	for (size_t i = 0; i < count && !err; i++)
		close_ledger(accountant, subjects[i]);
	free(accountant->first_subjects);
	kt_timeline_free(&accountant->timeline);
	return !err && accountant->allowance.out_of_memory ? kt_no_memory(error) : err;
}

static int by_start(const void *a, const void *b)
{
	return KT_DESCENDING((*(struct kt_subject *const *)b)->from_ns,
			     (*(struct kt_subject *const *)a)->from_ns);
}

/* Fills the first `count` and the median. Those that lie close together share a pass. */
static int fill_first(struct kutap_explanation *explanation, size_t count, bool *fell_short,
		      struct kutap_error *error)
{
	struct kt_accountant accountant = accountant_for(explanation);
	struct kt_subject **subjects = calloc(count + 1, sizeof(void *));
	int64_t apart_ns = MAX(2 * stall_margin_ns(explanation->trace),
			       explanation->trace->info.duration_ns / MAX_PASSES);
	int err = 0;

	if (!subjects)
		return kt_no_memory(error);
	for (size_t i = 0; i < count; i++)
		subjects[i] = explanation->subjects[i];
	if (explanation->median)
		subjects[count++] = explanation->median;
	qsort(subjects, count, sizeof(void *), by_start);
	share_allowance(&accountant, MAX(count, 1));
	if (kt_trace_is_small(explanation->trace))
		apart_ns = KT_TIME_LIMIT_NS;
	for (size_t first = 0, end; first < count && !err; first = end) {
		int64_t to_ns = subjects[first]->to_ns;

		for (end = first + 1; end < count && subjects[end]->from_ns < to_ns + apart_ns;
		     end++)
			to_ns = MAX(to_ns, subjects[end]->to_ns);
		err = run_pass(&accountant, subjects + first, end - first, to_ns, error);
	}
	free(subjects);
	*fell_short = accountant.allowance.fell_short;
	return err;
}

static int refill_favoured(struct kutap_explanation *explanation, struct kutap_error *error)
{
	bool fell_short;

	return fill_first(explanation, MIN(explanation->subject_count, FAVOURED), &fell_short,
			  error);
}

int kt_explain_subjects(struct kutap_explanation *explanation, struct kutap_error *error)
{
	bool fell_short;
	int err = fill_first(explanation, explanation->subject_count, &fell_short, error);

	if (!err && fell_short && explanation->subject_count > 4 * FAVOURED)
		err = refill_favoured(explanation, error);
	return err;
}

static void select_thread(struct kt_timeline *timeline, struct kt_track *track)
{
	struct kt_accountant *accountant = (struct kt_accountant *)timeline;
	struct kutap_explanation *explanation = accountant->explanation;
	struct kt_selection *selection = &explanation->selection;
	int64_t from_ns = MAX(selection->from_ns, track->end_ns);

	if (track->is_subject || from_ns >= selection->to_ns ||
	    !kt_selection_has_thread(selection, track->thread))
		return;
	track->is_subject = true;
	track->settled = track->ring.end;
	track->subjects = kt_explanation_add(explanation, KUTAP_STALL_THREAD, track->thread,
					     from_ns, selection->to_ns);
	if (track->subjects)
		share_allowance(accountant, explanation->subject_count);
	else
		timeline->out_of_memory = true;
}

/* A thread's stall ends with its life. Those with none in the window go. */
static void close_threads(struct kt_accountant *accountant)
{
	struct kutap_explanation *explanation = accountant->explanation;
	size_t kept = 0;

	for (size_t i = 0; i < explanation->subject_count; i++) {
		struct kt_subject *subject = explanation->subjects[i];
		const struct kt_track *track =
			kt_timeline_track(&accountant->timeline, subject->thread);

		subject->to_ns = MIN(subject->to_ns, track->end_ns);
		if (subject->to_ns <= subject->from_ns ||
		    (explanation->selection.by_cpu && !track->on_selected_cpu)) {
			kt_subject_free(subject);
			continue;
		}
		close_ledger(accountant, subject);
		subject->worst = track->episodes.worst;
		explanation->subjects[kept++] = subject;
	}
	explanation->subject_count = kept;
}

int kt_explain_threads(struct kutap_explanation *explanation, struct kutap_error *error)
{
	const struct kt_selection *selection = &explanation->selection;
	struct kt_accountant accountant = accountant_for(explanation);
	struct kt_view *words = &explanation->words;
	size_t count;
	int err;

	accountant.timeline.meet = select_thread;
	err = read_around(&accountant, selection->from_ns, selection->to_ns, WINDOW_MARGIN_NS,
			  error);
	if (!err)
		close_threads(&accountant);
	kt_timeline_free(&accountant.timeline);
	count = explanation->subject_count;
	if (err || accountant.allowance.out_of_memory)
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
	else if (count == explanation->subject_count)
		explanation->summary = kt_say(words, "%s threads match, the most delayed first.",
					      kt_say_count(words, count));
	else
		explanation->summary =
			kt_say(words, "%s threads match. These are the most delayed.",
			       kt_say_count(words, count));
	return accountant.allowance.fell_short && count > 1 ? refill_favoured(explanation, error)
							    : 0;
}
