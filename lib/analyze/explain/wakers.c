// SPDX-License-Identifier: MIT
/*
 * Follows a sleep to its roots. Going back from the wakeup, the time is the waker's; where that
 * slept too, it is its own waker's; and so on.
 */
#include "analyze/explain/explanation.h"

/* Sound wakeups form no cycle, but those of CPUs whose clocks disagree can. */
#define MAX_DEPTH 32
#define MAX_HOPS 1024

struct walk {
	struct kt_accountant *accountant;
	struct kt_ledger *roots;
};

/* The number of the last segment that begins before this time, plus one. */
static uint64_t end_before(const struct kt_ring *ring, int64_t time_ns)
{
	uint64_t number = kt_ring_find(ring, time_ns);

	return number + (number < ring->end && kt_ring_at(ring, number)->start_ns < time_ns);
}

/* Whoever passes on a lock that it waited for was not the cause of any of the wait before. */
static bool is_handoff(const struct kt_segment *sleep, const struct kt_segment *wakers_sleep)
{
	return sleep->futex && wakers_sleep->futex == sleep->futex && wakers_sleep->other;
}

/* Before a thread was born, its parent was on the way to making it. */
static const struct kutap_thread *parent_of(const struct kt_track *track)
{
	const struct kt_segment *first;

	if (track->born_ns == KT_NEVER || track->ring.first || !track->ring.end)
		return NULL;
	first = kt_ring_at(&track->ring, 0);
	return first->cause == KUTAP_CAUSE_CPU_WAIT ? first->other : NULL;
}

static void follow(const struct walk *walk, const struct kt_track *sleeper,
		   const struct kt_segment *sleep, int64_t from_ns, int64_t to_ns, int depth);

/*
 * Enters one waker's time, back from *to_ns, which it moves. Returns the thread to go on with, if
 * the rest is another's.
 */
static const struct kutap_thread *walk_back(const struct walk *walk, const struct kt_track *waker,
					    const struct kt_segment *sleep, int64_t from_ns,
					    int64_t *to_ns, int depth)
{
	const struct kt_ring *ring = &waker->ring;

	for (uint64_t i = end_before(ring, *to_ns); i > ring->first; i--) {
		const struct kt_segment *segment = kt_ring_at(ring, i - 1);
		int64_t start_ns = MAX(segment->start_ns, from_ns);
		bool asleep = segment->flags & KT_SEGMENT_ASLEEP;

		if (*to_ns <= from_ns || segment->end_ns < *to_ns ||
		    !kt_account_afford(walk->accountant, 1))
			return NULL;
		if (asleep && is_handoff(sleep, segment))
			return segment->other;
		/* A worker that had nothing to do yet says nothing of why the work was slow to come. */
		if (asleep &&
		    (sleep->flags & KT_SEGMENT_BY_HELPER || segment->cause == KUTAP_CAUSE_IDLE))
			return NULL;
		if (kt_segment_waker(segment))
			follow(walk, waker, segment, start_ns, *to_ns, depth + 1);
		else
			kt_account_segment(walk->accountant, walk->roots, waker, segment, start_ns,
					   *to_ns);
		*to_ns = start_ns;
	}
	return parent_of(waker);
}

/* What cannot be followed stays the sleeper's own. */
static void follow(const struct walk *walk, const struct kt_track *sleeper,
		   const struct kt_segment *sleep, int64_t from_ns, int64_t to_ns, int depth)
{
	const struct kutap_thread *waker = depth < MAX_DEPTH ? sleep->other : NULL;

	for (int hops = 0; waker && from_ns < to_ns && hops < MAX_HOPS; hops++) {
		const struct kt_track *track =
			kt_timeline_track(&walk->accountant->timeline, waker);

		waker = track ? walk_back(walk, track, sleep, from_ns, &to_ns, depth) : NULL;
	}
	if (from_ns < to_ns)
		kt_account_segment(walk->accountant, walk->roots, sleeper, sleep, from_ns, to_ns);
}

/* The waker's own last sleep, if that is what kept it from waking the sleeper sooner. */
static const struct kt_segment *sleep_behind(struct kt_accountant *accountant,
					     const struct kt_segment *sleep, int64_t from_ns)
{
	const struct kt_track *waker = kt_timeline_track(&accountant->timeline, sleep->other);

	if (!waker || sleep->flags & KT_SEGMENT_BY_HELPER)
		return NULL;
	for (uint64_t i = end_before(&waker->ring, sleep->end_ns); i > waker->ring.first; i--) {
		const struct kt_segment *at = kt_ring_at(&waker->ring, i - 1);
		int64_t overlap_ns = at->end_ns - MAX(at->start_ns, from_ns);

		if (overlap_ns <= 0 || !kt_account_afford(accountant, 1))
			break;
		if (kt_segment_waker(at) && at->end_ns < sleep->end_ns &&
		    (is_handoff(sleep, at) || overlap_ns * 2 > sleep->end_ns - from_ns))
			return at;
	}
	return NULL;
}

static void list_wakers(struct kt_accountant *accountant, struct kt_detail *detail,
			const struct kt_segment *sleep, int64_t from_ns)
{
	detail->waker_count = 0;
	/* Where they do not all fit, the last place is for the first in time. */
	for (; sleep && detail->waker_count < MAX_HOPS;
	     sleep = sleep_behind(accountant, sleep, from_ns)) {
		detail->wakers[MIN(detail->waker_count, KT_MAX_WAKERS - 1)] = sleep->other;
		detail->waker_count++;
	}
}

void kt_account_wakers(struct kt_accountant *accountant, struct kt_entry *entry,
		       const struct kt_track *track, const struct kt_segment *sleep,
		       int64_t from_ns, int64_t to_ns)
{
	struct kt_detail *detail = kt_entry_detail(entry, &accountant->allowance);

	if (!detail)
		return;
	follow(&(struct walk){ accountant, &detail->roots }, track, sleep, from_ns, to_ns, 0);
	if (to_ns - from_ns > detail->about_ns) {
		detail->about_ns = to_ns - from_ns;
		list_wakers(accountant, detail, sleep, from_ns);
	}
}
