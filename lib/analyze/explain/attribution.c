// SPDX-License-Identifier: MIT
/* Attributes a target's segments to causes and culprits. */
#include "analyze/explain/steps.h"
#include "analyze/explain/walk.h"

/* Enough for any trace of a few seconds to be searched in full. */
#define FREE_STEPS (UINT64_C(3) << 20)
/* Among many walks, each earns this many, and may also spend half of what others have left. */
#define STEPS_PER_WALK 512
#define MAX_SPARE_STEPS (UINT64_C(16) << 20)
#define SOFTIRQ_LOOKAHEAD_NS NS_PER_MS
#define MAX_UNSETTLED_NS (2 * NS_PER_S)

bool kt_attribution_spend(struct kt_attribution *pass, uint64_t steps)
{
	uint64_t max_steps = pass->max_steps ?: FREE_STEPS + pass->timeline.segment_count / 16;

	if (pass->steps + steps > max_steps) {
		pass->budget.exceeded = true;
		return false;
	}
	pass->steps += steps;
	return true;
}

void kt_attribution_lend(struct kt_attribution *pass)
{
	uint64_t owed = pass->steps - MIN(pass->steps, STEPS_PER_WALK);

	pass->steps = MIN(owed, MAX_SPARE_STEPS);
	pass->max_steps = pass->steps + STEPS_PER_WALK + (MAX_SPARE_STEPS - pass->steps) / 2;
}

struct kt_cause_key kt_segment_key(const struct kt_task *task, const struct kt_segment *segment)
{
	bool asleep = segment->flags & KT_SEGMENT_ASLEEP;
	bool in_memory =
		segment->cause == KUTAP_CAUSE_FAULT || segment->cause == KUTAP_CAUSE_RECLAIM;
	struct kt_cause_key key = {
		.thread = task->thread,
		.name = segment->name,
		.resource = segment->resource,
		.detail = segment->detail,
		.began_ns = segment->began_ns,
		.cpu = asleep || in_memory ? KT_SEGMENT_NO_CPU : segment->cpu,
		.cause = segment->cause,
		.flags = segment->flags,
	};

	if (asleep && (!in_memory || segment->flags & KT_SEGMENT_BLOCKER)) {
		key.culprit = segment->flags & KT_SEGMENT_BY_IRQ_THREAD ? NULL : segment->other;
		key.call_name = segment->call_name;
		key.futex = segment->futex;
	}
	return key;
}

static void add(struct kt_attribution *pass, struct kt_breakdown *breakdown,
		const struct kt_cause_key *key, int64_t from_ns, int64_t to_ns)
{
	if (from_ns < to_ns)
		kt_breakdown_add(breakdown, &pass->budget, key, from_ns, to_ns);
}

/* Adds part of `on_cpu` under `key`, except for the steal time at its end. */
static void add_less_steal(struct kt_attribution *pass, struct kt_breakdown *breakdown,
			   const struct kt_cause_key *key, const struct kt_segment *on_cpu,
			   int64_t from_ns, int64_t to_ns)
{
	int64_t stolen_from_ns = on_cpu->end_ns - on_cpu->stolen_ns;

	add(pass, breakdown, key, from_ns, MIN(to_ns, stolen_from_ns));
	if (unlikely(stolen_from_ns < to_ns))
		add(pass, breakdown,
		    &(struct kt_cause_key){ .thread = key->thread,
					    .began_ns = stolen_from_ns,
					    .cpu = on_cpu->cpu,
					    .cause = KUTAP_CAUSE_STEAL,
					    .flags = KT_SEGMENT_INFERRED | KT_SEGMENT_DELAY },
		    MAX(from_ns, stolen_from_ns), to_ns);
}

static void set_holder(struct kt_cause_key *key, const struct kt_timeline *timeline,
		       const struct kt_segment *held)
{
	key->cause = held->cause == KUTAP_CAUSE_LOST ? KUTAP_CAUSE_LOST : KUTAP_CAUSE_CPU_WAIT;
	if (held->cause == KUTAP_CAUSE_LOST) {
		key->flags = 0;
	} else if (held->cause == KUTAP_CAUSE_RUNNING) {
		key->culprit = held->other;
		key->call_name = held->name;
	} else {
		key->name =
			held->cause == KUTAP_CAUSE_IDLE ? timeline->trace->names.idle : held->name;
	}
}

void kt_attribute_holders(struct kt_attribution *pass, struct kt_breakdown *breakdown,
			  const struct kt_segment *wait, int64_t from_ns, int64_t to_ns)
{
	const struct kt_timeline *timeline = &pass->timeline;
	const struct kt_history *history =
		wait->cpu < timeline->cpu_count ? &timeline->cpus[wait->cpu].history : NULL;
	uint64_t first = history ? kt_history_find(history, from_ns) : 0;
	uint64_t end = history ? MIN(kt_history_find(history, to_ns) + 1, history->end) : 0;
	int64_t held_from_ns = to_ns, other_ns;

	from_ns = MAX(from_ns, pass->budget.from_ns);
	other_ns = to_ns - from_ns;
	if (end > first + 4 && !kt_attribution_spend(pass, end - first))
		end = first;
	for (uint64_t i = first; i < end; i++) {
		const struct kt_segment *held = kt_history_at(history, i);
		int64_t start_ns = MAX(held->start_ns, from_ns), end_ns = MIN(held->end_ns, to_ns);
		struct kt_cause_key key = {
			.thread = wait->self,
			.began_ns = wait->began_ns,
			.cpu = wait->cpu,
			.flags = KT_SEGMENT_DELAY | (wait->flags & KT_SEGMENT_INFERRED),
		};

		if (start_ns >= end_ns)
			continue;
		held_from_ns = MIN(held_from_ns, start_ns);
		/* Whoever waits for both threads waits for the work, whichever has the CPU. */
		if (held->cause == KUTAP_CAUSE_RUNNING &&
		    kt_join_has(timeline, &pass->join, held->other))
			key = (struct kt_cause_key){ .thread = held->other,
						     .name = held->name,
						     .began_ns = held->start_ns,
						     .cpu = wait->cpu,
						     .cause = KUTAP_CAUSE_RUNNING };
		else
			set_holder(&key, timeline, held);
		add_less_steal(pass, breakdown, &key, held, start_ns, end_ns);
		other_ns -= end_ns - start_ns;
	}
	if (other_ns <= 0)
		return;
	kt_breakdown_add_other(breakdown, &pass->budget, KUTAP_CAUSE_CPU_WAIT, true, other_ns);
	kt_steps_log(&pass->budget,
		     &(struct kt_cause_key){ .thread = wait->self,
					     .began_ns = wait->began_ns,
					     .cpu = wait->cpu,
					     .cause = KUTAP_CAUSE_CPU_WAIT,
					     .flags = KT_SEGMENT_DELAY },
		     from_ns, held_from_ns);
}

void kt_attribute_segment(struct kt_attribution *pass, struct kt_breakdown *breakdown,
			  const struct kt_task *task, const struct kt_segment *segment,
			  const struct kt_connection *serving, int64_t from_ns, int64_t to_ns)
{
	struct kt_cause_key key;

	if (segment->cause == KUTAP_CAUSE_CPU_WAIT)
		return kt_attribute_cpu_wait(pass, breakdown, segment, from_ns, to_ns);
	key = kt_segment_key(task, segment);
	key.connection = serving;
	if (segment->flags & KT_SEGMENT_ASLEEP)
		return add(pass, breakdown, &key, from_ns, to_ns);
	if (!key.began_ns)
		key.began_ns = segment->start_ns;
	add_less_steal(pass, breakdown, &key, segment, from_ns, to_ns);
}

void kt_attribute_own(struct kt_attribution *pass, struct kt_breakdown *breakdown,
		      const struct kt_task *task, const struct kt_segment *segment, int64_t from_ns,
		      int64_t to_ns)
{
	if (segment->flags & KT_SEGMENT_ASLEEP)
		kt_walk_sleep(&(struct kt_walk){ pass, breakdown }, task, segment, from_ns, to_ns);
	else
		kt_attribute_segment(pass, breakdown, task, segment, NULL, from_ns, to_ns);
}

static struct kt_cause_key unseen_key(const struct kt_attribution *pass,
				      const struct kt_target *target)
{
	return (struct kt_cause_key){
		.thread = target->thread,
		.name = pass->timeline.trace->names.unrecorded,
		.began_ns = target->done_ns,
		.cpu = KT_SEGMENT_NO_CPU,
	};
}

void kt_attribute_unseen(struct kt_attribution *pass, struct kt_target *target, int64_t to_ns)
{
	struct kt_cause_key key = unseen_key(pass, target);

	pass->budget.steps = target->steps;
	add(pass, &target->breakdown, &key, target->done_ns, to_ns);
	target->done_ns = MAX(target->done_ns, to_ns);
}

static void attribute(struct kt_attribution *pass, struct kt_target *target,
		      const struct kt_task *task, const struct kt_segment *segment)
{
	int64_t from_ns, to_ns = MIN(segment->end_ns, target->to_ns);

	if (segment->cause == KUTAP_CAUSE_SOFTIRQ && segment->start_ns >= target->to_ns &&
	    !target->late_softirq)
		target->late_softirq = segment->name;
	if (target->kind == KUTAP_STALL_THREAD && target->done_ns == target->from_ns)
		target->from_ns = target->done_ns =
			MIN(MAX(target->from_ns, task->fork_ns), target->to_ns);
	from_ns = MAX(segment->start_ns, target->done_ns);
	if (from_ns >= to_ns)
		return;
	if (target->kind == KUTAP_STALL_THREAD)
		target->thread = task->thread;
	if (unlikely(from_ns > target->done_ns))
		kt_attribute_unseen(pass, target, from_ns);
	pass->budget.steps = target->steps;
	kt_attribute_own(pass, &target->breakdown, task, segment, from_ns, to_ns);
	target->done_ns = to_ns;
	if (target->steps && to_ns == target->to_ns)
		kt_steps_condense(target->steps, &pass->budget);
}

void kt_attribution_flush(struct kt_timeline *timeline, struct kt_task *task)
{
	struct kt_attribution *pass = (struct kt_attribution *)timeline;
	const struct kt_history *history = &task->history;
	uint64_t end = MIN(task->unsettled, history->end);

	/* In a large trace the other histories soon forget. */
	if (end < history->end && !kt_trace_is_small(timeline->trace))
		end = MAX(end, kt_history_find(history, task->end_ns - MAX_UNSETTLED_NS));
	for (uint64_t i = MAX(task->flushed, history->first); i < end; i++) {
		const struct kt_segment *segment = kt_history_at(history, i);
		struct kt_target **link = &task->targets;

		while (*link && (*link)->from_ns < segment->end_ns) {
			if ((*link)->to_ns + SOFTIRQ_LOOKAHEAD_NS < segment->start_ns) {
				*link = (*link)->next;
				continue;
			}
			attribute(pass, *link, task, segment);
			link = &(*link)->next;
		}
	}
	task->flushed = MAX(task->flushed, end);
	timeline->out_of_memory |= pass->budget.out_of_memory;
}

static void walk_request(const struct kt_walk *walk, const struct kt_target *target)
{
	const struct kt_request *request = &target->request->request;
	const struct kutap_thread *last_thread = request->last_thread ?: request->public.thread;
	struct kt_turn turn = {
		.connection = target->request->connection,
		.reader = request->public.thread,
		.start_ns = request->public.start_ns,
		.accepted_ns = request->accepted_ns,
		.read_ns = request->read_ns,
		.is_answered = request->written_ns != KT_UNSEEN,
		.is_shared = request->public.flags & KT_SHARED_CONNECTION,
	};

	if (request->public.side == KUTAP_SIDE_CLIENT)
		kt_walk_thread(walk, last_thread, target->from_ns, target->to_ns);
	else
		kt_walk_request(walk, &turn, last_thread, target->from_ns, target->to_ns);
}

bool kt_attribute_target(struct kt_attribution *pass, struct kt_target *target)
{
	struct kt_cause_key unseen = unseen_key(pass, target);
	struct kt_walk walk = { pass, &target->breakdown, .wait = &unseen,
				.is_request = target->request };
	uint64_t steps = pass->steps;

	kt_breakdown_free(&target->breakdown);
	pass->came_early = false;
	pass->budget.steps = target->steps;
	if (pass->follows_many)
		kt_attribution_lend(pass);
	/* The worst requests are followed in full, whatever the others have spent. */
	if (target->is_among_worst)
		pass->steps = 0;
	if (target->request)
		walk_request(&walk, target);
	else
		kt_walk_thread(&walk, target->thread, target->from_ns, target->to_ns);
	if (target->is_among_worst)
		pass->steps = steps;
	if (target->steps)
		kt_steps_condense(target->steps, &pass->budget);
	target->done_ns = target->to_ns;
	pass->timeline.out_of_memory |= pass->budget.out_of_memory;
	return !pass->came_early;
}
