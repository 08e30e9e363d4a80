// SPDX-License-Identifier: MIT
/* Tells the part of a wait for a CPU that a quota caused from the part that other threads did. */
#include "analyze/explain/explanation.h"
#include "model/cursor.h"

/* An idle CPU can be slow to wake, above all a virtual one, but seldom this slow. */
#define MIN_IDLE_NS (2 * NS_PER_MS)
#define MIN_BUSY_THROTTLE_NS (10 * NS_PER_MS)
#define CLOCK_SKEW_NS (50 * NS_PER_US)
#define MAX_NESTING 8
#define MAX_MEMBERS 256

/* What all the CPUs did in some stretch. */
struct usage {
	const struct kt_cgroup *cgroup;
	struct kt_ledger members; /* an entry for each of its threads */
	struct kt_allowance allowance;
	int64_t member_ns;
	int64_t idle_ns;
};

static void add_usage(struct kt_accountant *accountant, struct usage *usage,
		      const struct kutap_thread *thread, int64_t from_ns, int64_t to_ns)
{
	if (from_ns >= to_ns)
		return;
	if (!thread->tid) {
		kt_add(&usage->idle_ns, to_ns - from_ns);
	} else if (usage->cgroup &&
		   kt_cgroup_holds(accountant->timeline.cgroups, usage->cgroup, thread)) {
		kt_add(&usage->member_ns, to_ns - from_ns);
		kt_ledger_add(&usage->members, &usage->allowance,
			      &(struct kt_claim){ .thread = thread }, from_ns, to_ns);
	}
}

/* False if that is more searching than can be afforded. Free usage->members either way. */
static bool measure(struct kt_accountant *accountant, struct usage *usage, int64_t from_ns,
		    int64_t to_ns)
{
	const struct kt_timeline *timeline = &accountant->timeline;

	usage->allowance = (struct kt_allowance){ SIZE_MAX, MAX_MEMBERS };
	for (size_t id = 0; id < timeline->place_count; id++) {
		const struct kt_place *place = &timeline->places[id];
		const struct kt_cpu *cpu = timeline->cursor->cpus[id];
		uint64_t first = kt_ring_find(&place->ring, from_ns);
		uint64_t end = MIN(kt_ring_find(&place->ring, to_ns) + 1, place->ring.end);

		if (!kt_account_afford(accountant, end - first + 1))
			return false;
		for (uint64_t i = first; i < end; i++) {
			const struct kt_segment *held = kt_ring_at(&place->ring, i);

			if (held->cause != KUTAP_CAUSE_LOST)
				add_usage(accountant, usage, held->other,
					  MAX(held->start_ns, from_ns), MIN(held->end_ns, to_ns));
		}
		if (cpu && kt_stack_top(&cpu->stack) != KT_LEVEL_BLIND)
			add_usage(accountant, usage, cpu->thread, MAX(place->end_ns, from_ns),
				  to_ns);
	}
	accountant->allowance.out_of_memory |= usage->allowance.out_of_memory;
	return true;
}

static void find_top_user(const struct usage *usage, struct kt_detail *detail)
{
	const struct kt_entry *entries = usage->members.entries;
	int64_t top_ns = 0;

	for (size_t i = 0; i < usage->members.count; i++) {
		const char *name = entries[i].claim.thread->name;
		uint32_t threads = 0;
		int64_t sum_ns = 0;

		for (size_t j = i; j < usage->members.count; j++) {
			if (entries[j].claim.thread->name == name) {
				kt_add(&sum_ns, entries[j].dur_ns);
				threads++;
			}
		}
		if (sum_ns > top_ns) {
			top_ns = sum_ns;
			detail->top_user = name;
			detail->top_user_threads = threads;
			detail->top_user_percent =
				(uint32_t)(100.0 * (double)sum_ns / (double)usage->member_ns + 0.5);
		}
	}
}

/* Quota comes back as a period begins, so the period that was overspent ends with the throttling. */
static void describe(struct kt_accountant *accountant, struct kt_detail *detail,
		     const struct kt_cgroup *cgroup, int64_t start_ns, int64_t end_ns)
{
	struct usage before = { .cgroup = cgroup }, meanwhile = { 0 };
	int64_t spent_in_ns = cgroup->period_ns - (end_ns - start_ns);

	detail->cgroup = cgroup;
	detail->about_ns = end_ns - start_ns;
	detail->spent_in_ns = MAX(spent_in_ns, 0);
	if (measure(accountant, &before,
		    start_ns - (spent_in_ns > 0 ? spent_in_ns : cgroup->period_ns), start_ns))
		find_top_user(&before, detail);
	if (measure(accountant, &meanwhile, start_ns, end_ns))
		detail->idle_cpus =
			(uint32_t)((double)meanwhile.idle_ns / (double)(end_ns - start_ns) + 0.1);
	kt_ledger_free(&before.members);
}

struct wait_part {
	struct kt_accountant *accountant;
	struct kt_ledger *ledger;
	const struct kt_segment *wait;
};

static void add_throttled(const struct wait_part *part, const struct kt_cgroup *cgroup,
			  const struct kt_segment *throttling, int64_t from_ns, int64_t to_ns)
{
	struct kt_allowance *allowance = &part->accountant->allowance;
	struct kt_claim claim = {
		.thread = part->wait->self,
		.name = cgroup ? cgroup->path : NULL,
		.began_ns = MAX(throttling->start_ns, part->wait->start_ns),
		.cpu = part->wait->cpu,
		.cause = KUTAP_CAUSE_THROTTLED,
		.flags = KT_SEGMENT_DELAY | throttling->flags,
	};
	struct kt_entry *entry = kt_ledger_add(part->ledger, allowance, &claim, from_ns, to_ns);
	struct kt_detail *detail = cgroup ? kt_entry_detail(entry, allowance) : NULL;

	if (!detail)
		return;
	detail->cgroup = cgroup;
	if (throttling->end_ns != INT64_MAX &&
	    throttling->end_ns - throttling->start_ns > detail->about_ns + detail->about_ns / 8)
		describe(part->accountant, detail, cgroup, throttling->start_ns,
			 throttling->end_ns);
}

/* Whether a quota could be behind a wait, though no throttling was recorded. */
static bool may_infer(const struct kt_timeline *timeline, const struct kt_segment *wait,
		      const struct kt_cgroup *limiter)
{
	bool from_kutrace = timeline->trace->info.source == KUTAP_SOURCE_KUTRACE;

	if (wait->end_ns - wait->start_ns < MIN_IDLE_NS || timeline->cgroups->has_hook ||
	    wait->self->flags & KUTAP_THREAD_KERNEL)
		return false;
	if (limiter)
		return !limiter->seen_throttled && limiter->counted_ns;
	/* With no quota known, only a thread that was surely taken off the CPU it then came back to. */
	return !(wait->flags &
		 (KT_SEGMENT_WOKEN | KT_SEGMENT_CUT | KT_SEGMENT_MOVED_IN | KT_SEGMENT_INFERRED)) &&
	       !(from_kutrace && wait->call_name);
}

/* With the CPU busy throughout, the only sign is that the cgroup had just used all its quota. */
static bool had_overspent(struct kt_accountant *accountant, const struct kt_cgroup *limiter,
			  int64_t start_ns, int64_t end_ns)
{
	struct usage usage = { .cgroup = limiter };
	bool overspent = limiter && limiter->counted_ns > 0 &&
			 end_ns - start_ns >= MAX(MIN_BUSY_THROTTLE_NS, limiter->period_ns / 4) &&
			 measure(accountant, &usage, start_ns - limiter->period_ns, start_ns) &&
			 usage.member_ns >= limiter->quota_ns - limiter->quota_ns / 10;

	kt_ledger_free(&usage.members);
	return overspent;
}

/* A scheduler leaves a CPU idle beside a runnable thread only if that may not run. */
static bool infer(struct kt_accountant *accountant, const struct kt_segment *wait,
		  const struct kt_cgroup *limiter, struct kt_segment *throttling)
{
	const struct kt_timeline *timeline = &accountant->timeline;
	const struct kt_ring *ring = &timeline->places[wait->cpu].ring;
	int64_t idle_ns = 0;

	*throttling =
		(struct kt_segment){ wait->start_ns, wait->end_ns, .flags = KT_SEGMENT_INFERRED };
	for (uint64_t i = kt_ring_find(ring, wait->start_ns); i < ring->end; i++) {
		const struct kt_segment *held = kt_ring_at(ring, i);
		int64_t end_ns = MIN(held->end_ns, wait->end_ns);

		if (held->start_ns >= wait->end_ns)
			break;
		if (held->cause == KUTAP_CAUSE_LOST || !kt_account_afford(accountant, 1))
			return false;
		if (held->cause == KUTAP_CAUSE_IDLE) {
			idle_ns += MAX(
				end_ns - held->stolen_ns - MAX(held->start_ns, wait->start_ns), 0);
			throttling->end_ns = end_ns;
		} else if (!idle_ns && limiter &&
			   kt_cgroup_holds(timeline->cgroups, limiter, held->other)) {
			/* Its cgroup still ran here, unless that was after the quota came back. */
			if (end_ns - throttling->start_ns < MIN_BUSY_THROTTLE_NS ||
			    held->start_ns - throttling->start_ns < MIN_BUSY_THROTTLE_NS) {
				throttling->start_ns = end_ns;
				continue;
			}
			throttling->end_ns = held->start_ns;
			break;
		}
	}
	return idle_ns >= MIN_IDLE_NS ||
	       had_overspent(accountant, limiter, throttling->start_ns, throttling->end_ns);
}

/* What the throttling, which may be NULL, does not cover is put down to those who held the CPU. */
static void add_inferred(const struct wait_part *part, const struct kt_cgroup *limiter,
			 const struct kt_segment *throttling, int64_t from_ns, int64_t to_ns)
{
	if (throttling && throttling->start_ns < to_ns && throttling->end_ns > from_ns) {
		if (from_ns < throttling->start_ns)
			kt_account_holders(part->accountant, part->ledger, part->wait, from_ns,
					   throttling->start_ns);
		add_throttled(part, limiter, throttling, MAX(from_ns, throttling->start_ns),
			      MIN(to_ns, throttling->end_ns));
		from_ns = throttling->end_ns;
	}
	if (from_ns < to_ns)
		kt_account_holders(part->accountant, part->ledger, part->wait, from_ns, to_ns);
}

static void add_unrecorded(const struct wait_part *part, int64_t from_ns, int64_t to_ns)
{
	const struct kt_timeline *timeline = &part->accountant->timeline;
	const struct kt_segment *wait = part->wait;
	const struct kt_cgroup *limiter =
		kt_cgroup_limiter(kt_cgroup_find(timeline->cgroups, wait->self->cgroup_id));
	struct kt_segment throttling;
	bool is_throttled = wait->cpu < timeline->place_count &&
			    may_infer(timeline, wait, limiter) &&
			    infer(part->accountant, wait, limiter, &throttling);

	add_inferred(part, limiter, is_throttled ? &throttling : NULL, from_ns, to_ns);
}

/* What this cgroup's throttling does not cover is left to its ancestors'. */
static void add_by_cgroup(const struct wait_part *part, const struct kt_cgroup *cgroup,
			  int64_t from_ns, int64_t to_ns, int depth)
{
	const struct kt_segment *wait = part->wait;
	const struct kt_ring *ring = NULL;

	if (from_ns >= to_ns)
		return;
	while (cgroup && !(ring = kt_cgroup_throttlings(part->accountant->timeline.cgroups, cgroup,
							wait->cpu)))
		cgroup = cgroup->parent;
	if (!ring || depth == MAX_NESTING)
		return add_unrecorded(part, from_ns, to_ns);
	for (uint64_t i = kt_ring_find(ring, from_ns); i < ring->end; i++) {
		const struct kt_segment *throttling = kt_ring_at(ring, i);
		int64_t start_ns = MAX(throttling->start_ns, from_ns);
		int64_t end_ns = MIN(throttling->end_ns, to_ns);

		/* From Linux 6.18 a throttled thread still gets to finish its work in the kernel. */
		if (start_ns >= to_ns || (!(wait->flags & KT_SEGMENT_CUT) &&
					  throttling->end_ns - CLOCK_SKEW_NS > wait->end_ns))
			break;
		if (start_ns >= end_ns)
			continue;
		add_by_cgroup(part, cgroup->parent, from_ns, start_ns, depth + 1);
		add_throttled(part, cgroup, throttling, start_ns, end_ns);
		from_ns = end_ns;
	}
	add_by_cgroup(part, cgroup->parent, from_ns, to_ns, depth + 1);
}

/* Whether the scheduler would have run the real-time thread instead, if it had been allowed to. */
static bool is_outranked(const struct kt_segment *held, const struct kutap_thread *thread)
{
	if (held->cause != KUTAP_CAUSE_RUNNING)
		return held->cause == KUTAP_CAUSE_IDLE;
	if (thread->priority >= 0)
		return held->other->priority >= KT_FIRST_NORMAL_PRIORITY;
	/* The migration threads show priority 0, but outrank even a deadline thread. */
	return held->other->priority > 0;
}

/*
 * No event says that a real-time thread has used up its bandwidth. It shows when the thread is taken
 * off its CPU for one that it outranks, or when such a one goes on although it could be preempted.
 */
static bool infer_bandwidth(struct kt_accountant *accountant, const struct kt_segment *wait,
			    struct kt_segment *throttling)
{
	const struct kt_ring *ring = &accountant->timeline.places[wait->cpu].ring;
	bool was_taken_off =
		!(wait->flags & (KT_SEGMENT_WOKEN | KT_SEGMENT_MOVED_IN | KT_SEGMENT_INFERRED));
	int64_t passed_over_ns = 0;

	*throttling = (struct kt_segment){ INT64_MAX, .flags = KT_SEGMENT_INFERRED };
	for (uint64_t i = kt_ring_find(ring, wait->start_ns); i < ring->end; i++) {
		const struct kt_segment *held = kt_ring_at(ring, i);

		if (held->start_ns >= wait->end_ns)
			break;
		if (held->cause == KUTAP_CAUSE_LOST || !kt_account_afford(accountant, 1))
			return false;
		if (!is_outranked(held, wait->self))
			continue;
		throttling->start_ns =
			MIN(throttling->start_ns, MAX(held->start_ns, wait->start_ns));
		throttling->end_ns = MIN(held->end_ns, wait->end_ns);
		if (was_taken_off && held->start_ns == wait->start_ns)
			passed_over_ns += MIN_IDLE_NS;
		else if (held->start_ns > wait->start_ns && !held->name &&
			 !(held->other->tid && held->other->flags & KUTAP_THREAD_KERNEL))
			passed_over_ns += throttling->end_ns - held->start_ns - held->stolen_ns;
	}
	return passed_over_ns >= MIN_IDLE_NS;
}

/* A cgroup's quota does not apply to such a thread. */
static void add_real_time(const struct wait_part *part, int64_t from_ns, int64_t to_ns)
{
	struct kt_segment throttling;
	bool is_throttled = part->wait->cpu < part->accountant->timeline.place_count &&
			    infer_bandwidth(part->accountant, part->wait, &throttling);

	add_inferred(part, NULL, is_throttled ? &throttling : NULL, from_ns, to_ns);
}

void kt_account_wait(struct kt_accountant *accountant, struct kt_ledger *ledger,
		     const struct kt_segment *wait, int64_t from_ns, int64_t to_ns)
{
	struct wait_part part = { accountant, ledger, wait };

	if (kt_is_real_time(accountant->timeline.trace, wait->self))
		return add_real_time(&part, from_ns, to_ns);
	add_by_cgroup(&part, kt_cgroup_find(accountant->timeline.cgroups, wait->self->cgroup_id),
		      from_ns, to_ns, 0);
}
