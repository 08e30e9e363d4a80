// SPDX-License-Identifier: MIT
/* Turns a subject's ledger into a stall: its parts, its root cause, and the picture to draw. */
#include <stdlib.h>

#include "analyze/explain/phrases.h"
#include "analyze/explain/verdict.h"

/* A picture of a long stall is narrowed until its longest stretch can be made out. */
#define MIN_NARROWED_NS (200 * NS_PER_MS)
#define STRETCHES_IN_VIEW 20
#define MIN_MARGIN_NS (2 * NS_PER_US)
/* A sleep has roots if its wakers account for more than this fraction of it. */
#define EXPLAINED_FRACTION 10

struct filling {
	struct kt_view *view;
	const struct kutap_explanation *explanation;
	const struct kt_subject *subject;
};

struct part_list {
	struct kutap_part **parts;
	size_t count;
};

bool kt_entry_is_delay(const struct kutap_explanation *explanation, const struct kt_entry *entry)
{
	return entry->delay_ns * 2 > entry->dur_ns ||
	       kt_futex_is_lock(&explanation->locks, entry->claim.thread, entry->claim.futex);
}

static struct kutap_part *new_part(const struct filling *filling, struct part_list *list)
{
	struct kutap_part *part = kt_view_allocate(filling->view, 1, sizeof(*part));

	if (!part)
		return NULL;
	*part = (struct kutap_part){
		.note = "",
		.thread = filling->subject->thread,
		.name = "",
		.call_name = "",
		.wait_channel = "",
		.cpu = KUTAP_NO_CPU,
	};
	list->parts[list->count++] = part;
	return part;
}

static void describe(const struct filling *filling, const struct kt_entry *entry,
		     struct kutap_part *part)
{
	const struct kt_claim *claim = &entry->claim;
	const struct kt_subject *subject = filling->subject;
	bool is_delay = kt_entry_is_delay(filling->explanation, entry);

	part->dur_ns = entry->dur_ns;
	part->text = kt_say_entry(filling->view, filling->explanation->trace, entry, is_delay);
	part->note = kt_say_detail(filling->view, entry);
	part->thread = claim->thread;
	part->culprit = claim->culprit;
	part->name = claim->culprit ? claim->culprit->name : claim->name ?: "";
	if (claim->flags & KT_SEGMENT_ASLEEP && claim->call_name)
		part->call_name = claim->call_name;
	part->wait_channel = kt_wait_channel(filling->explanation->trace, claim);
	part->futex = claim->futex & KT_FUTEX_PARTIAL ? 0 : claim->futex;
	part->count = entry->count;
	part->longest_start_ns = MIN(MAX(entry->longest_start_ns, subject->from_ns),
				     subject->to_ns - entry->longest_ns);
	part->longest_ns = entry->longest_ns;
	part->cause = claim->cause;
	part->flags = (claim->flags & KT_SEGMENT_INFERRED ? KUTAP_PART_INFERRED : 0) |
		      (is_delay ? KUTAP_PART_DELAY : 0);
	if (claim->cpu != KT_SEGMENT_NO_CPU)
		part->cpu = claim->cpu;
}

static int longest_first(const void *left, const void *right)
{
	const struct kutap_part *a = *(struct kutap_part *const *)left;
	const struct kutap_part *b = *(struct kutap_part *const *)right;

	return KT_DESCENDING(a->dur_ns, b->dur_ns) ?: strcmp(a->text, b->text);
}

static void add_rests(const struct filling *filling, const struct kt_ledger *ledger,
		      struct part_list *list, bool are_roots)
{
	for (size_t i = 0; ledger->rest_ns && i < 2 * KT_CAUSES; i++) {
		uint32_t cause = i / 2;
		struct kutap_part *part =
			ledger->rest_ns[cause][i % 2] ? new_part(filling, list) : NULL;

		if (!part)
			continue;
		part->dur_ns = ledger->rest_ns[cause][i % 2];
		part->text = are_roots ? kt_say(filling->view, "other wakers were %s",
						kt_say_cause(cause))
				       : kt_say_rest(cause);
		part->cause = cause;
		part->flags = (i % 2 ? KUTAP_PART_DELAY : 0) |
			      (cause >= KUTAP_CAUSE_LOCK || cause == KUTAP_CAUSE_STEAL
				       ? KUTAP_PART_INFERRED
				       : 0);
	}
}

static bool new_list(const struct filling *filling, const struct kt_ledger *ledger,
		     struct part_list *list)
{
	list->count = 0;
	list->parts =
		kt_view_allocate(filling->view, ledger->count + 2 * KT_CAUSES + 1, sizeof(void *));
	return list->parts;
}

static void add_root(const struct filling *filling, const struct kt_entry *entry,
		     struct part_list *list)
{
	struct kutap_part *root = new_part(filling, list);

	if (!root)
		return;
	describe(filling, entry, root);
	root->text = kt_say(filling->view, "%s was %s", kt_say_thread(filling->view, root->thread),
			    root->text);
}

/* Every waker runs for a moment before it wakes, which explains nothing of a long sleep. */
static bool explains(const struct part_list *roots, const struct kutap_part *part)
{
	int64_t sum_ns = 0;

	for (size_t i = 0; i < roots->count; i++) {
		const struct kutap_part *root = roots->parts[i];

		if (root->flags & KUTAP_PART_DELAY && root->longest_ns >= KT_NOTABLE_DELAY_NS)
			return true;
		sum_ns += root->dur_ns;
	}
	return sum_ns > part->dur_ns / EXPLAINED_FRACTION;
}

/* So that the roots add up to their part. */
static void add_remainder(const struct filling *filling, const struct kutap_part *part,
			  struct part_list *list)
{
	int64_t dur_ns = part->dur_ns;
	struct kutap_part *root;

	for (size_t i = 0; i < list->count; i++)
		dur_ns -= list->parts[i]->dur_ns;
	root = dur_ns > 0 ? new_part(filling, list) : NULL;
	if (!root)
		return;
	*root = *part;
	root->dur_ns = dur_ns;
	root->longest_ns = MIN(root->longest_ns, dur_ns);
	root->text = "the rest of the wait, which no other thread accounts for";
	root->note = "";
	root->wakers = NULL;
	root->waker_count = 0;
}

static void add_roots(const struct filling *filling, const struct kt_entry *entry,
		      struct kutap_part *part)
{
	const struct kt_ledger *ledger = &entry->detail->roots;
	struct part_list list;

	if (!new_list(filling, ledger, &list))
		return;
	for (size_t i = 0; i < ledger->count; i++)
		if (ledger->entries[i].claim.thread->index != entry->claim.thread->index)
			add_root(filling, &ledger->entries[i], &list);
	add_rests(filling, ledger, &list, true);
	if (!explains(&list, part))
		return;
	add_remainder(filling, part, &list);
	qsort(list.parts, list.count, sizeof(void *), longest_first);
	part->roots = (const struct kutap_part *const *)list.parts;
	part->root_count = list.count;
}

static void add_parts(const struct filling *filling)
{
	const struct kt_ledger *ledger = &filling->subject->ledger;
	struct kutap_stall *stall = &filling->view->stall;
	struct part_list list;

	if (!new_list(filling, ledger, &list))
		return;
	for (size_t i = 0; i < ledger->count; i++) {
		const struct kt_entry *entry = &ledger->entries[i];
		struct kutap_part *part = new_part(filling, &list);

		if (!part)
			return;
		describe(filling, entry, part);
		if (!entry->detail || entry->claim.cause == KUTAP_CAUSE_THROTTLED)
			continue;
		part->wakers = entry->detail->wakers;
		part->waker_count = MIN(entry->detail->waker_count, KT_MAX_WAKERS);
		add_roots(filling, entry, part);
	}
	add_rests(filling, ledger, &list, false);
	qsort(list.parts, list.count, sizeof(void *), longest_first);
	stall->parts = (const struct kutap_part *const *)list.parts;
	stall->part_count = list.count;
	for (size_t i = 0; i < list.count; i++)
		if (list.parts[i]->flags & KUTAP_PART_DELAY)
			stall->delay_ns += list.parts[i]->dur_ns;
}

static void focus_on(struct kt_view *view, const struct kutap_thread *thread)
{
	size_t *count = &view->stall.focus_count;

	if (!thread || !thread->tid || *count == ARRAY_SIZE(view->focus_tids))
		return;
	for (size_t i = 0; i < *count; i++)
		if (view->focus_tids[i] == thread->tid)
			return;
	view->focus_tids[(*count)++] = thread->tid;
}

static void choose_focus(struct kt_view *view)
{
	struct kutap_stall *stall = &view->stall;

	stall->focus_tids = view->focus_tids;
	focus_on(view, stall->thread);
	if (!stall->root_cause)
		return;
	focus_on(view, stall->root_cause->thread);
	focus_on(view, stall->root_cause->culprit);
	for (size_t i = 0; i < stall->part_count; i++) {
		const struct kutap_part *part = stall->parts[i];

		if (part->dur_ns < stall->root_cause->dur_ns / 10)
			break;
		focus_on(view, part->culprit);
		for (size_t j = 0; j < part->waker_count; j++)
			focus_on(view, part->wakers[j]);
	}
}

/* Than the longest stretch of the root cause, which may be one of thousands. */
static bool is_better_view(const struct kutap_stall *stall, const struct kt_episode *worst)
{
	const struct kutap_part *root = stall->root_cause;

	if (!worst->delay_ns || worst->start_ns < stall->start_ns ||
	    worst->end_ns > stall->start_ns + stall->dur_ns)
		return false;
	if (worst->start_ns <= root->longest_start_ns &&
	    worst->end_ns >= root->longest_start_ns + root->longest_ns)
		return true;
	return root->flags & KUTAP_PART_DELAY && worst->delay_ns / 2 > root->longest_ns;
}

static void choose_window(const struct filling *filling)
{
	struct kutap_stall *stall = &filling->view->stall;
	const struct kt_episode *worst = &filling->subject->worst;
	const struct kutap_part *root = stall->root_cause;
	int64_t from_ns = stall->start_ns, to_ns = from_ns + stall->dur_ns, margin_ns;
	int64_t stretch_ns = root ? root->longest_ns : 0;

	if (stall->kind == KUTAP_STALL_THREAD && stretch_ns) {
		from_ns = root->longest_start_ns;
		to_ns = from_ns + stretch_ns;
		if (is_better_view(stall, worst)) {
			from_ns = worst->start_ns;
			to_ns = worst->end_ns;
		}
	}
	if (stretch_ns && to_ns - from_ns > MIN_NARROWED_NS &&
	    (to_ns - from_ns) / STRETCHES_IN_VIEW > stretch_ns) {
		int64_t width_ns = MAX(MIN_NARROWED_NS, stretch_ns * STRETCHES_IN_VIEW);

		from_ns =
			MIN(MAX(from_ns, root->longest_start_ns - width_ns / 2), to_ns - width_ns);
		to_ns = from_ns + width_ns;
	}
	margin_ns = MAX((to_ns - from_ns) / 5, MIN_MARGIN_NS);
	stall->shade_from_ns = from_ns;
	stall->shade_to_ns = to_ns;
	stall->view_from_ns = MAX(from_ns - margin_ns, 0);
	stall->view_to_ns = MIN(to_ns + margin_ns, filling->explanation->trace->info.duration_ns);
}

int kt_view_fill(struct kt_view *view, const struct kutap_explanation *explanation,
		 const struct kt_subject *subject, struct kutap_error *error)
{
	const struct kutap_firing *firing = explanation->trace->info.firing;
	struct filling filling = { view, explanation, subject };

	kt_view_clear(view);
	view->stall = (struct kutap_stall){
		.start_ns = subject->from_ns,
		.dur_ns = subject->to_ns - subject->from_ns,
		.thread = subject->thread,
		.label = subject->kind == KUTAP_STALL_FIRING ? firing->rule : explanation->label ?: "",
		.id = subject->id,
		.kind = subject->kind,
	};
	add_parts(&filling);
	kt_judge(view, explanation, subject);
	choose_focus(view);
	choose_window(&filling);
	return view->out_of_memory ? kt_no_memory(error) : 0;
}
