// SPDX-License-Identifier: MIT
/*
 * Follows the chain of wakers behind a sleep. Going back from the wakeup, the time is attributed to
 * the waker; where the waker slept too, to its own waker; and so on.
 */
#include "analyze/explain/explanation.h"

/* Wakeups can form a cycle if the CPUs' clocks disagree. */
#define MAX_DEPTH 32
#define MAX_HOPS 1024

struct walk {
	struct kt_attribution *pass;
	struct kt_breakdown *roots;
};

/* The number of the last segment that begins before this time, plus one. */
static uint64_t end_before(const struct kt_history *history, int64_t time_ns)
{
	uint64_t number = kt_history_find(history, time_ns);

	return number +
	       (number < history->end && kt_history_at(history, number)->start_ns < time_ns);
}

/* A waker that itself waited for the same lock did not cause the earlier part of the wait. */
static bool is_handoff(const struct kt_segment *sleep, const struct kt_segment *wakers_sleep)
{
	return sleep->futex && wakers_sleep->futex == sleep->futex && wakers_sleep->other;
}

/* The time before a thread was forked is attributed to its parent. */
static const struct kutap_thread *parent_of(const struct kt_task *task)
{
	const struct kt_segment *first;

	if (task->fork_ns == KT_NEVER || task->history.first || !task->history.end)
		return NULL;
	first = kt_history_at(&task->history, 0);
	return first->cause == KUTAP_CAUSE_CPU_WAIT ? first->other : NULL;
}

static void follow(const struct walk *walk, const struct kt_task *sleeper,
		   const struct kt_segment *sleep, int64_t from_ns, int64_t to_ns, int depth);

/*
 * Attributes one waker's time backwards from *to_ns, which it moves. Returns the thread to continue
 * with, or NULL.
 */
static const struct kutap_thread *walk_back(const struct walk *walk, const struct kt_task *waker,
					    const struct kt_segment *sleep, int64_t from_ns,
					    int64_t *to_ns, int depth)
{
	const struct kt_history *history = &waker->history;

	for (uint64_t i = end_before(history, *to_ns); i > history->first; i--) {
		const struct kt_segment *segment = kt_history_at(history, i - 1);
		int64_t start_ns = MAX(segment->start_ns, from_ns);
		bool asleep = segment->flags & KT_SEGMENT_ASLEEP;

		if (*to_ns <= from_ns || segment->end_ns < *to_ns ||
		    !kt_attribution_spend(walk->pass, 1))
			return NULL;
		if (asleep && is_handoff(sleep, segment))
			return segment->other;
		/* An idle worker's sleep does not explain why its work came late. */
		if (asleep &&
		    (sleep->flags & KT_SEGMENT_BY_IRQ_THREAD || segment->cause == KUTAP_CAUSE_IDLE))
			return NULL;
		if (kt_segment_waker(segment))
			follow(walk, waker, segment, start_ns, *to_ns, depth + 1);
		else
			kt_attribute_segment(walk->pass, walk->roots, waker, segment, start_ns,
					     *to_ns);
		*to_ns = start_ns;
	}
	return parent_of(waker);
}

/* Time that no waker accounts for is attributed to the sleeper. */
static void follow(const struct walk *walk, const struct kt_task *sleeper,
		   const struct kt_segment *sleep, int64_t from_ns, int64_t to_ns, int depth)
{
	const struct kutap_thread *waker = depth < MAX_DEPTH ? sleep->other : NULL;

	for (int hops = 0; waker && from_ns < to_ns && hops < MAX_HOPS; hops++) {
		const struct kt_task *task = kt_timeline_task(&walk->pass->timeline, waker);

		waker = task ? walk_back(walk, task, sleep, from_ns, &to_ns, depth) : NULL;
	}
	if (from_ns < to_ns)
		kt_attribute_segment(walk->pass, walk->roots, sleeper, sleep, from_ns, to_ns);
}

/* The waker's own last sleep, if that is what kept it from waking the sleeper sooner. */
static const struct kt_segment *sleep_behind(struct kt_attribution *pass,
					     const struct kt_segment *sleep, int64_t from_ns)
{
	const struct kt_task *waker = kt_timeline_task(&pass->timeline, sleep->other);

	if (!waker || sleep->flags & KT_SEGMENT_BY_IRQ_THREAD)
		return NULL;
	for (uint64_t i = end_before(&waker->history, sleep->end_ns); i > waker->history.first;
	     i--) {
		const struct kt_segment *at = kt_history_at(&waker->history, i - 1);
		int64_t overlap_ns = at->end_ns - MAX(at->start_ns, from_ns);

		if (overlap_ns <= 0 || !kt_attribution_spend(pass, 1))
			break;
		if (kt_segment_waker(at) && at->end_ns < sleep->end_ns &&
		    (is_handoff(sleep, at) || overlap_ns * 2 > sleep->end_ns - from_ns))
			return at;
	}
	return NULL;
}

static void list_wakers(struct kt_attribution *pass, struct kt_detail *detail,
			const struct kt_segment *sleep, int64_t from_ns)
{
	detail->waker_count = 0;
	/* If the chain is too long, the last slot holds the earliest waker. */
	for (; sleep && detail->waker_count < MAX_HOPS;
	     sleep = sleep_behind(pass, sleep, from_ns)) {
		detail->wakers[MIN(detail->waker_count, KT_MAX_WAKERS - 1)] = sleep->other;
		detail->waker_count++;
	}
}

void kt_attribute_wakers(struct kt_attribution *pass, struct kt_breakdown_entry *entry,
			 const struct kt_task *task, const struct kt_segment *sleep,
			 int64_t from_ns, int64_t to_ns)
{
	struct kt_detail *detail = kt_entry_detail(entry, &pass->budget);

	if (!detail)
		return;
	follow(&(struct walk){ pass, &detail->roots }, task, sleep, from_ns, to_ns, 0);
	if (to_ns - from_ns > detail->described_ns) {
		detail->described_ns = to_ns - from_ns;
		list_wakers(pass, detail, sleep, from_ns);
	}
}
