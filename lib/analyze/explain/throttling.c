// SPDX-License-Identifier: MIT
/* Splits a wait for a CPU into time throttled by a quota and time behind other threads. */
#include "analyze/explain/explanation.h"

/* An idle CPU can be slow to wake, above all a virtual one, but seldom this slow. */
#define MIN_IDLE_NS (2 * NS_PER_MS)
#define MIN_BUSY_THROTTLE_NS (10 * NS_PER_MS)
#define CLOCK_SKEW_NS (50 * NS_PER_US)
#define MAX_NESTING 8
#define MAX_MEMBERS 256

/* CPU use over a range of time, summed over all CPUs. */
struct usage {
	const struct kt_cgroup *cgroup;
	struct kt_breakdown members; /* an entry for each of its threads */
	struct kt_budget budget;
	int64_t member_ns;
	int64_t idle_ns;
};

static void add_usage(struct kt_attribution *pass, struct usage *usage,
		      const struct kutap_thread *thread, int64_t from_ns, int64_t to_ns)
{
	if (from_ns >= to_ns)
		return;
	if (!thread->tid) {
		kt_add(&usage->idle_ns, to_ns - from_ns);
	} else if (usage->cgroup &&
		   kt_cgroup_contains(pass->timeline.cgroups, usage->cgroup, thread)) {
		kt_add(&usage->member_ns, to_ns - from_ns);
		kt_breakdown_add(&usage->members, &usage->budget,
				 &(struct kt_cause_key){ .thread = thread }, from_ns, to_ns);
	}
}

/* False if the search is over budget. Free usage->members either way. */
static bool measure(struct kt_attribution *pass, struct usage *usage, int64_t from_ns,
		    int64_t to_ns)
{
	const struct kt_timeline *timeline = &pass->timeline;

	usage->budget = (struct kt_budget){ SIZE_MAX, MAX_MEMBERS };
	for (size_t id = 0; id < timeline->cpu_count; id++) {
		const struct kt_timeline_cpu *cpu = &timeline->cpus[id];
		const struct kt_cpu *now = kt_pass_cpu(&timeline->pass, id);
		uint64_t first = kt_history_find(&cpu->history, from_ns);
		uint64_t end = MIN(kt_history_find(&cpu->history, to_ns) + 1, cpu->history.end);

		if (!kt_attribution_spend(pass, end - first + 1))
			return false;
		for (uint64_t i = first; i < end; i++) {
			const struct kt_segment *held = kt_history_at(&cpu->history, i);

			if (held->cause != KUTAP_CAUSE_LOST)
				add_usage(pass, usage, held->other, MAX(held->start_ns, from_ns),
					  MIN(held->end_ns, to_ns));
		}
		if (now && kt_stack_top(&now->stack) != KT_LEVEL_GAP)
			add_usage(pass, usage, now->thread, MAX(cpu->end_ns, from_ns), to_ns);
	}
	pass->budget.out_of_memory |= usage->budget.out_of_memory;
	return true;
}

static void find_top_user(const struct usage *usage, struct kt_detail *detail)
{
	const struct kt_breakdown_entry *entries = usage->members.entries;
	int64_t top_ns = 0;

	for (size_t i = 0; i < usage->members.count; i++) {
		const char *name = entries[i].key.thread->name;
		uint32_t threads = 0;
		int64_t sum_ns = 0;

		for (size_t j = i; j < usage->members.count; j++) {
			if (entries[j].key.thread->name == name) {
				kt_add(&sum_ns, entries[j].dur_ns);
				threads++;
			}
		}
		if (sum_ns > top_ns) {
			top_ns = sum_ns;
			detail->top_user = entries[i].key.thread;
			detail->top_user_threads = threads;
			detail->top_user_percent =
				(uint32_t)(100.0 * (double)sum_ns / (double)usage->member_ns + 0.5);
		}
	}
}

/*
 * Quota is refilled as a period begins, so the exhausted period ends with the throttling. Of one that
 * has not ended, only who ran before it is known.
 */
static void describe(struct kt_attribution *pass, struct kt_detail *detail,
		     const struct kt_cgroup *cgroup, int64_t start_ns, int64_t end_ns)
{
	struct usage before = { .cgroup = cgroup }, meanwhile = { 0 };
	int64_t dur_ns = end_ns == INT64_MAX ? 0 : end_ns - start_ns;
	int64_t spent_in_ns = dur_ns ? cgroup->period_ns - dur_ns : 0;
	struct kt_known_throttling *known =
		&pass->throttlings[kt_mix(0, start_ns) % KT_KNOWN_THROTTLINGS];

	if (known->start_ns == start_ns && known->detail.cgroup == cgroup &&
	    known->detail.described_ns == dur_ns) {
		*detail = known->detail;
		return;
	}
	detail->cgroup = cgroup;
	detail->described_ns = dur_ns;
	detail->spent_in_ns = MAX(spent_in_ns, 0);
	if (measure(pass, &before, start_ns - (spent_in_ns > 0 ? spent_in_ns : cgroup->period_ns),
		    start_ns))
		find_top_user(&before, detail);
	if (dur_ns && measure(pass, &meanwhile, start_ns, end_ns))
		detail->idle_cpus = (uint32_t)((double)meanwhile.idle_ns / (double)dur_ns + 0.1);
	kt_breakdown_free(&before.members);
	if (detail->top_user)
		*known = (struct kt_known_throttling){ start_ns, *detail };
}

struct wait_part {
	struct kt_attribution *pass;
	struct kt_breakdown *breakdown;
	const struct kt_segment *wait;
	bool is_real_time;
	struct kt_cgroup *cgroup; /* NULL for a real-time thread, to which no quota applies */
};

static void add_throttled(const struct wait_part *part, const struct kt_cgroup *cgroup,
			  const struct kt_segment *throttling, int64_t from_ns, int64_t to_ns)
{
	struct kt_budget *budget = &part->pass->budget;
	struct kt_cause_key key = {
		.thread = part->wait->self,
		.name = cgroup && *cgroup->path ? cgroup->path : NULL,
		.began_ns = MAX(throttling->start_ns, part->wait->start_ns),
		.cpu = part->wait->cpu,
		.cause = KUTAP_CAUSE_THROTTLED,
		.flags = KT_SEGMENT_DELAY | throttling->flags,
	};
	struct kt_breakdown_entry *entry =
		kt_breakdown_add(part->breakdown, budget, &key, from_ns, to_ns);
	struct kt_detail *detail = cgroup ? kt_entry_detail(entry, budget) : NULL;

	if (!detail)
		return;
	detail->cgroup = cgroup;
	if (throttling->end_ns == INT64_MAX
		    ? !detail->top_user && !detail->described_ns
		    : throttling->end_ns - throttling->start_ns >
			      detail->described_ns + detail->described_ns / 8)
		describe(part->pass, detail, cgroup, throttling->start_ns, throttling->end_ns);
}

/* Whether a quota could be behind a wait, though no throttling was recorded. */
static bool may_infer(const struct kt_timeline *timeline, const struct kt_segment *wait,
		      const struct kt_cgroup *owner)
{
	bool from_kutrace = timeline->trace->info.source == KUTAP_SOURCE_KUTRACE;

	if (wait->end_ns - wait->start_ns < MIN_IDLE_NS || timeline->cgroups->has_hook ||
	    wait->self->flags & KUTAP_THREAD_KERNEL)
		return false;
	if (owner)
		return !owner->seen_throttled && owner->cpu_stat_ns;
	/* With no known quota, infer only for a thread preempted and resumed on one CPU. */
	return !(wait->flags & (KT_SEGMENT_WOKEN | KT_SEGMENT_NOT_RUN | KT_SEGMENT_MIGRATED |
				KT_SEGMENT_INFERRED)) &&
	       !(from_kutrace && wait->call_name);
}

/* With the CPU busy throughout, the only sign is that the cgroup had just used all its quota. */
static bool used_up_quota(struct kt_attribution *pass, const struct kt_cgroup *owner,
			  int64_t start_ns, int64_t end_ns)
{
	struct usage usage = { .cgroup = owner };
	bool used_up = owner && owner->cpu_stat_ns > 0 &&
		       end_ns - start_ns >= MAX(MIN_BUSY_THROTTLE_NS, owner->period_ns / 4) &&
		       measure(pass, &usage, start_ns - owner->period_ns, start_ns) &&
		       usage.member_ns >= owner->quota_ns - owner->quota_ns / 10;

	kt_breakdown_free(&usage.members);
	return used_up;
}

/* A scheduler leaves a CPU idle beside a runnable thread only if that may not run. */
static bool infer(struct kt_attribution *pass, const struct kt_segment *wait,
		  const struct kt_cgroup *owner, struct kt_segment *throttling)
{
	const struct kt_timeline *timeline = &pass->timeline;
	const struct kt_history *history = &timeline->cpus[wait->cpu].history;
	int64_t idle_ns = 0;

	*throttling =
		(struct kt_segment){ wait->start_ns, wait->end_ns, .flags = KT_SEGMENT_INFERRED };
	for (uint64_t i = kt_history_find(history, wait->start_ns); i < history->end; i++) {
		const struct kt_segment *held = kt_history_at(history, i);
		int64_t end_ns = MIN(held->end_ns, wait->end_ns);

		if (held->start_ns >= wait->end_ns)
			break;
		if (held->cause == KUTAP_CAUSE_LOST || !kt_attribution_spend(pass, 1))
			return false;
		if (held->cause == KUTAP_CAUSE_IDLE) {
			idle_ns += MAX(
				end_ns - held->stolen_ns - MAX(held->start_ns, wait->start_ns), 0);
			throttling->end_ns = end_ns;
		} else if (!idle_ns && owner &&
			   kt_cgroup_contains(timeline->cgroups, owner, held->other)) {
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
	       used_up_quota(pass, owner, throttling->start_ns, throttling->end_ns);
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
 * No event reports real-time throttling. It shows when the thread is preempted by one of lower
 * priority, or when such a thread keeps running although it could be preempted.
 */
static bool infer_bandwidth(struct kt_attribution *pass, const struct kt_segment *wait,
			    struct kt_segment *throttling)
{
	const struct kt_history *history = &pass->timeline.cpus[wait->cpu].history;
	bool was_preempted =
		!(wait->flags & (KT_SEGMENT_WOKEN | KT_SEGMENT_MIGRATED | KT_SEGMENT_INFERRED));
	int64_t passed_over_ns = 0;

	*throttling = (struct kt_segment){ INT64_MAX, .flags = KT_SEGMENT_INFERRED };
	for (uint64_t i = kt_history_find(history, wait->start_ns); i < history->end; i++) {
		const struct kt_segment *held = kt_history_at(history, i);

		if (held->start_ns >= wait->end_ns)
			break;
		if (held->cause == KUTAP_CAUSE_LOST || !kt_attribution_spend(pass, 1))
			return false;
		if (!is_outranked(held, wait->self))
			continue;
		throttling->start_ns =
			MIN(throttling->start_ns, MAX(held->start_ns, wait->start_ns));
		throttling->end_ns = MIN(held->end_ns, wait->end_ns);
		if (was_preempted && held->start_ns == wait->start_ns)
			passed_over_ns += MIN_IDLE_NS;
		else if (held->start_ns > wait->start_ns && !held->name &&
			 !(held->other->tid && held->other->flags & KUTAP_THREAD_KERNEL))
			passed_over_ns += throttling->end_ns - held->start_ns - held->stolen_ns;
	}
	return passed_over_ns >= MIN_IDLE_NS;
}

/* Infers throttling where none was recorded, and attributes the rest to the CPU's holders. */
static void add_unrecorded(const struct wait_part *part, int64_t from_ns, int64_t to_ns)
{
	struct kt_attribution *pass = part->pass;
	const struct kt_timeline *timeline = &pass->timeline;
	const struct kt_segment *wait = part->wait;
	const struct kt_cgroup *owner = kt_cgroup_quota_owner(part->cgroup);
	struct kt_segment throttling;
	bool is_throttled = wait->cpu < timeline->cpu_count &&
			    (part->is_real_time ? infer_bandwidth(pass, wait, &throttling)
						: may_infer(timeline, wait, owner) &&
							  infer(pass, wait, owner, &throttling));

	if (is_throttled && throttling.start_ns < to_ns && throttling.end_ns > from_ns) {
		if (from_ns < throttling.start_ns)
			kt_attribute_holders(pass, part->breakdown, wait, from_ns,
					     throttling.start_ns);
		add_throttled(part, owner, &throttling, MAX(from_ns, throttling.start_ns),
			      MIN(to_ns, throttling.end_ns));
		from_ns = throttling.end_ns;
	}
	if (from_ns < to_ns)
		kt_attribute_holders(pass, part->breakdown, wait, from_ns, to_ns);
}

/* What this cgroup's throttling does not cover is left to its ancestors'. */
static void add_by_cgroup(const struct wait_part *part, const struct kt_cgroup *cgroup,
			  int64_t from_ns, int64_t to_ns, int depth)
{
	const struct kt_segment *wait = part->wait;
	const struct kt_history *history = NULL;

	if (from_ns >= to_ns)
		return;
	while (cgroup &&
	       !(history = kt_cgroup_throttlings(part->pass->timeline.cgroups, cgroup, wait->cpu)))
		cgroup = cgroup->parent;
	if (!history || depth == MAX_NESTING)
		return add_unrecorded(part, from_ns, to_ns);
	for (uint64_t i = kt_history_find(history, from_ns); i < history->end; i++) {
		const struct kt_segment *throttling = kt_history_at(history, i);
		int64_t start_ns = MAX(throttling->start_ns, from_ns);
		int64_t end_ns = MIN(throttling->end_ns, to_ns);

		/* From Linux 6.18 a throttled thread still finishes its work in the kernel. */
		if (start_ns >= to_ns || (!(wait->flags & KT_SEGMENT_NOT_RUN) &&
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

void kt_attribute_cpu_wait(struct kt_attribution *pass, struct kt_breakdown *breakdown,
			   const struct kt_segment *wait, int64_t from_ns, int64_t to_ns)
{
	struct wait_part part = { pass, breakdown, wait,
				  kt_is_real_time(pass->timeline.trace, wait->self) };

	if (part.is_real_time)
		return add_unrecorded(&part, from_ns, to_ns);
	part.cgroup = kt_cgroup_find(pass->timeline.cgroups, wait->self->cgroup_id);
	add_by_cgroup(&part, part.cgroup, from_ns, to_ns, 0);
}
