// SPDX-License-Identifier: MIT
/*
 * Follows the chain of wakers behind a sleep. Going back from the wakeup, the time is attributed to
 * the waker; where the waker slept too, to its own waker; and so on.
 */
#include "analyze/explain/steps.h"
#include "analyze/explain/walk.h"

/* Wakeups can form a cycle if the CPUs' clocks disagree. */
#define MAX_DEPTH 32
#define MAX_HANDOFFS 1024
#define SHORT_TURN_NS NS_PER_MS

void kt_walk_add(const struct kt_walk *walk, const struct kt_cause_key *key, int64_t from_ns,
		 int64_t to_ns)
{
	if (from_ns < to_ns)
		kt_breakdown_add(walk->sums, &walk->pass->budget, key, from_ns, to_ns);
}

void kt_walk_unseen(const struct kt_walk *walk, int64_t from_ns, int64_t to_ns)
{
	struct kt_budget *budget = &walk->pass->budget;
	struct kt_steps *steps = budget->steps;

	/* What a part's roots leave over becomes its remainder. */
	if (walk->depth == 1)
		return;
	/* An inner wait was logged as it was entered. */
	budget->steps = walk->depth ? NULL : steps;
	kt_walk_add(walk, walk->wait, from_ns, to_ns);
	budget->steps = steps;
}

void kt_walk_reach(const struct kt_walk *walk, const struct kt_task *task, int64_t to_ns)
{
	if (task->end_ns < to_ns)
		kt_timeline_peek(&walk->pass->timeline, task->thread);
	walk->pass->came_early |= task->end_ns < to_ns;
}

/* Returns whether the wait is the longest so far at its depth. */
static bool add_hop(const struct kt_walk *walk, const struct kt_cause_key *wait, int64_t from_ns,
		    int64_t to_ns)
{
	struct kt_detail *detail = walk->detail;
	uint32_t index = walk->depth - 1;
	int64_t dur_ns = to_ns - from_ns;

	if (!walk->is_longest || !(walk->is_request || wait->stage) || index >= KT_MAX_HOPS ||
	    index > detail->hop_count ||
	    (index < detail->hop_count && detail->hops[index].dur_ns >= dur_ns))
		return false;
	detail->hops = detail->hops
			       ?: kt_budget_alloc(&walk->pass->budget,
						  KT_MAX_HOPS * sizeof(*detail->hops));
	if (!detail->hops)
		return false;
	detail->hops[index] = (struct kt_breakdown_entry){
		.key = *wait,
		.count = 1,
		.dur_ns = dur_ns,
		.delay_ns = wait->flags & KT_SEGMENT_DELAY ? dur_ns : 0,
		.call_lead_ns = dur_ns,
		.longest_start_ns = from_ns,
		.longest_ns = dur_ns,
		.from_ns = from_ns,
		.to_ns = to_ns,
	};
	detail->hop_count = index + 1;
	return true;
}

bool kt_walk_enter(const struct kt_walk *walk, const struct kt_cause_key *wait, int64_t from_ns,
		   int64_t to_ns, struct kt_walk *inner)
{
	struct kt_budget *budget = &walk->pass->budget;

	if (from_ns >= to_ns || to_ns <= budget->from_ns || walk->depth > MAX_DEPTH) {
		kt_walk_add(walk, wait, from_ns, to_ns);
		return false;
	}
	*inner = *walk;
	inner->wait = wait;
	inner->depth++;
	if (wait->resource && wait->resource->kind == KUTAP_RESOURCE_FILE)
		inner->file = wait->resource;
	if (walk->depth) {
		kt_steps_log(budget, wait, from_ns, to_ns);
		inner->is_longest = add_hop(walk, wait, MAX(from_ns, budget->from_ns), to_ns);
		return true;
	}
	inner->detail =
		kt_entry_detail(kt_breakdown_add(walk->sums, budget, wait, from_ns, to_ns), budget);
	if (!inner->detail)
		return false;
	inner->sums = &inner->detail->roots;
	inner->is_longest = to_ns - from_ns > inner->detail->described_ns;
	if (inner->is_longest) {
		inner->detail->described_ns = to_ns - from_ns;
		inner->detail->hop_count = 0;
	}
	return true;
}

/*
 * Many locks give each waiter a futex of its own. A waker that got its request after from_ns, and
 * then waited in the same way, was in the same queue.
 */
static bool queued_later(const struct kt_task *waker, const struct kt_segment *sleep,
			 const struct kt_segment *wakers_sleep, int64_t from_ns)
{
	const struct kt_socket_io *io;

	if (!waker->transfers.end || !kt_segment_waker(wakers_sleep) ||
	    wakers_sleep->call_name != sleep->call_name || wakers_sleep->cause != sleep->cause)
		return false;
	io = kt_io_at(waker, kt_io_after(waker, wakers_sleep->began_ns) - 1);
	return io && kt_io_is(io, KUTAP_STEP_READ, true) && io->time_ns > from_ns &&
	       wakers_sleep->began_ns - io->time_ns < wakers_sleep->end_ns - wakers_sleep->began_ns;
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

/* Whether the task went on to another transfer soon after the one with this number. */
static bool is_short_turn(const struct kt_task *task, uint64_t number)
{
	const struct kt_socket_io *next = kt_io_at(task, number + 1);

	return next && next->time_ns - kt_io_at(task, number)->time_ns < SHORT_TURN_NS;
}

/* Splits time on a CPU among the requests that it was for. */
static void add_awake(const struct kt_walk *walk, const struct kt_task *task,
		      const struct kt_segment *segment, int64_t from_ns, int64_t to_ns)
{
	bool is_split = task->transfers.end && segment->cause == KUTAP_CAUSE_RUNNING &&
			(walk->depth || walk->is_request);

	while (from_ns < to_ns) {
		uint64_t number = is_split ? kt_io_after(task, to_ns - 1) - 1 : 0;
		const struct kt_socket_io *io = is_split ? kt_io_at(task, number) : NULL;
		bool is_short = io && walk->pass->follows_many && is_short_turn(task, number);
		int64_t start_ns;

		/* No long turn fits between the transfers that this skips. */
		if (is_short && io->time_ns > from_ns)
			io = kt_io_at(task, kt_io_after(task, to_ns - SHORT_TURN_NS - 1));
		start_ns = io && kt_attribution_spend(walk->pass, 1) ? MAX(io->time_ns, from_ns)
								     : from_ns;
		kt_attribute_segment(walk->pass, walk->sums, task, segment,
				     io && !is_short && io->time_ns <= start_ns
					     ? kt_io_serving(task, start_ns)
					     : NULL,
				     start_ns, to_ns);
		to_ns = start_ns;
	}
}

static void add_wakers_cpu_wait(const struct kt_walk *walk, const struct kt_task *waker,
				const struct kt_segment *sleep, const struct kt_segment *wait,
				int64_t from_ns, int64_t to_ns)
{
	struct kt_attribution *pass = walk->pass;

	pass->join = kt_join_find(&pass->timeline, walk->wait->thread, sleep, waker->thread);
	add_awake(walk, waker, wait, from_ns, to_ns);
	pass->join = (struct kt_join){ 0 };
}

/*
 * Attributes one thread's time backwards from *to_ns, which it moves. `sleep` is the one that the
 * thread ended, or NULL. Returns the thread to continue with, or NULL.
 */
static const struct kutap_thread *walk_back(const struct kt_walk *walk, const struct kt_task *task,
					    const struct kt_segment *sleep, int64_t from_ns,
					    int64_t *to_ns)
{
	const struct kt_history *history = &task->history;

	kt_walk_reach(walk, task, *to_ns);
	for (uint64_t i = kt_history_end_before(history, *to_ns); i > history->first; i--) {
		const struct kt_segment *segment = kt_history_at(history, i - 1);
		int64_t start_ns = MAX(segment->start_ns, from_ns);
		bool asleep = segment->flags & KT_SEGMENT_ASLEEP;

		if (*to_ns <= from_ns || (sleep && segment->end_ns < *to_ns) ||
		    !kt_attribution_spend(walk->pass, 1))
			return NULL;
		if (segment->end_ns < *to_ns) {
			kt_walk_unseen(walk, MAX(segment->end_ns, from_ns), *to_ns);
			*to_ns = MAX(segment->end_ns, from_ns);
		}
		if (asleep && sleep) {
			if (kt_is_handoff(sleep, segment))
				return segment->other;
			/* It waited for the same lock, and whom it got that from is not known. */
			if (segment->flags & KT_SEGMENT_RETRIED && sleep->futex &&
			    kt_is_same_futex(segment->futex, sleep->futex))
				return NULL;
			/* An idle worker's sleep does not explain why its work came late. */
			if (sleep->flags & KT_SEGMENT_BY_IRQ_THREAD ||
			    segment->cause == KUTAP_CAUSE_IDLE)
				return NULL;
			if (queued_later(task, sleep, segment, from_ns))
				return segment->other;
		}
		if (asleep)
			kt_walk_sleep(walk, task, segment, start_ns, *to_ns);
		else if (sleep && segment->cause == KUTAP_CAUSE_CPU_WAIT)
			add_wakers_cpu_wait(walk, task, sleep, segment, start_ns, *to_ns);
		else
			add_awake(walk, task, segment, start_ns, *to_ns);
		*to_ns = MIN(start_ns, *to_ns);
	}
	return parent_of(task);
}

static void follow(const struct kt_walk *walk, const struct kutap_thread *thread,
		   const struct kt_segment *sleep, int64_t from_ns, int64_t to_ns)
{
	for (int i = 0; thread && from_ns < to_ns && i < MAX_HANDOFFS; i++) {
		const struct kt_task *task = kt_timeline_task(&walk->pass->timeline, thread);

		thread = task ? walk_back(walk, task, sleep, from_ns, &to_ns) : NULL;
	}
	kt_walk_unseen(walk, from_ns, to_ns);
}

void kt_walk_thread(const struct kt_walk *walk, const struct kutap_thread *thread, int64_t from_ns,
		    int64_t to_ns)
{
	follow(walk, thread, NULL, from_ns, to_ns);
}

void kt_walk_waker(const struct kt_walk *walk, const struct kt_segment *sleep, int64_t from_ns,
		   int64_t to_ns)
{
	follow(walk, sleep->other, sleep, from_ns, to_ns);
}

/* The waker's own last sleep, if that is what kept it from waking the sleeper sooner. */
static const struct kt_segment *sleep_behind(struct kt_attribution *pass,
					     const struct kt_segment *sleep, int64_t from_ns)
{
	const struct kt_task *waker = kt_timeline_task(&pass->timeline, sleep->other);

	if (!waker || sleep->flags & KT_SEGMENT_BY_IRQ_THREAD)
		return NULL;
	for (uint64_t i = kt_history_end_before(&waker->history, sleep->end_ns);
	     i > waker->history.first; i--) {
		const struct kt_segment *at = kt_history_at(&waker->history, i - 1);
		int64_t overlap_ns = at->end_ns - MAX(at->start_ns, from_ns);

		if (overlap_ns <= 0 || !kt_attribution_spend(pass, 1))
			break;
		if (kt_segment_waker(at) && at->end_ns < sleep->end_ns &&
		    (kt_is_handoff(sleep, at) || overlap_ns * 2 > sleep->end_ns - from_ns))
			return at;
	}
	return NULL;
}

static void list_wakers(struct kt_attribution *pass, struct kt_detail *detail,
			const struct kt_segment *sleep, int64_t from_ns)
{
	detail->waker_count = 0;
	/* If the chain is too long, the last slot holds the earliest waker. */
	for (; sleep && detail->waker_count < MAX_HANDOFFS;
	     sleep = sleep_behind(pass, sleep, from_ns)) {
		detail->wakers[MIN(detail->waker_count, KT_MAX_WAKERS - 1)] = sleep->other;
		detail->waker_count++;
	}
}

static void add_seen_sleep(const struct kt_walk *walk, const struct kt_task *task,
			   const struct kt_segment *sleep, int64_t from_ns, int64_t to_ns)
{
	struct kt_cause_key key;
	struct kt_walk inner;

	if (from_ns >= to_ns || kt_walk_socket_sleep(walk, task, sleep, from_ns, to_ns))
		return;
	key = kt_segment_key(task, sleep);
	if (task->transfers.end && (walk->depth || walk->is_request))
		key.connection = kt_io_serving(task, sleep->start_ns);
	if (walk->depth && (!walk->wait->stage || walk->wait->stage == KUTAP_STAGE_SET_ASIDE))
		key.flags |= KT_SEGMENT_WAITED_FOR;
	/* A journal's thread waits for the disk on behalf of whoever waits for it. */
	if (walk->file && key.cause == KUTAP_CAUSE_DISK &&
	    task->thread->flags & KUTAP_THREAD_KERNEL)
		key.resource = walk->file;
	/* Whoever lets a stopped server go on did not make it wait. */
	if (!kt_segment_waker(sleep) || (walk->is_request && key.cause == KUTAP_CAUSE_STOPPED))
		return kt_walk_add(walk, &key, from_ns, to_ns);
	if (!kt_walk_enter(walk, &key, from_ns, to_ns, &inner))
		return;
	kt_walk_waker(&inner, sleep, from_ns, to_ns);
	if (!walk->depth && inner.is_longest)
		list_wakers(walk->pass, inner.detail, sleep, from_ns);
}

/* While the events of its last CPU were being lost, the thread may have been awake there. */
void kt_walk_sleep(const struct kt_walk *walk, const struct kt_task *task,
		   const struct kt_segment *sleep, int64_t from_ns, int64_t to_ns)
{
	const struct kt_timeline *timeline = &walk->pass->timeline;

	if (sleep->flags & KT_SEGMENT_GAP && sleep->cpu < timeline->cpu_count) {
		const struct kt_history *gaps = &timeline->cpus[sleep->cpu].gaps;

		for (uint64_t i = kt_history_find(gaps, from_ns); i < gaps->end; i++) {
			const struct kt_segment *gap = kt_history_at(gaps, i);

			if (gap->start_ns >= to_ns || !kt_attribution_spend(walk->pass, 1))
				break;
			add_seen_sleep(walk, task, sleep, from_ns, gap->start_ns);
			kt_attribute_segment(walk->pass, walk->sums, task, gap, NULL,
					     MAX(from_ns, gap->start_ns), MIN(to_ns, gap->end_ns));
			from_ns = gap->end_ns;
		}
	}
	add_seen_sleep(walk, task, sleep, from_ns, to_ns);
}
