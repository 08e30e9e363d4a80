// SPDX-License-Identifier: MIT
/* Puts a subject's segments down to causes and culprits. */
#include "analyze/explain/explanation.h"

/* Enough for any trace of a few seconds to be searched in full. */
#define FREE_STEPS (UINT64_C(3) << 20)
#define SOFTIRQ_LOOKAHEAD_NS NS_PER_MS

bool kt_account_afford(struct kt_accountant *accountant, uint64_t steps)
{
	if (accountant->steps + steps > FREE_STEPS + accountant->timeline.segment_count / 16) {
		accountant->allowance.fell_short = true;
		return false;
	}
	accountant->steps += steps;
	return true;
}

struct kt_claim kt_claim_of(const struct kt_track *track, const struct kt_segment *segment)
{
	bool asleep = segment->flags & KT_SEGMENT_ASLEEP;
	bool in_memory =
		segment->cause == KUTAP_CAUSE_FAULT || segment->cause == KUTAP_CAUSE_RECLAIM;
	struct kt_claim claim = {
		.thread = track->thread,
		.name = segment->name,
		.began_ns = segment->began_ns,
		.cpu = asleep || in_memory ? KT_SEGMENT_NO_CPU : segment->cpu,
		.cause = segment->cause,
		.flags = segment->flags,
	};

	if (asleep && !in_memory) {
		claim.culprit = segment->flags & KT_SEGMENT_BY_HELPER ? NULL : segment->other;
		claim.call_name = segment->call_name;
		claim.futex = segment->futex;
	}
	return claim;
}

static void add(struct kt_accountant *accountant, struct kt_ledger *ledger,
		const struct kt_claim *claim, int64_t from_ns, int64_t to_ns)
{
	if (from_ns < to_ns)
		kt_ledger_add(ledger, &accountant->allowance, claim, from_ns, to_ns);
}

/* The claim is for a piece of `on_cpu`, whose end the hypervisor may have taken. */
static void add_less_steal(struct kt_accountant *accountant, struct kt_ledger *ledger,
			   const struct kt_claim *claim, const struct kt_segment *on_cpu,
			   int64_t from_ns, int64_t to_ns)
{
	int64_t stolen_from_ns = on_cpu->end_ns - on_cpu->stolen_ns;

	add(accountant, ledger, claim, from_ns, MIN(to_ns, stolen_from_ns));
	if (unlikely(stolen_from_ns < to_ns))
		add(accountant, ledger,
		    &(struct kt_claim){ .thread = claim->thread,
					.began_ns = stolen_from_ns,
					.cpu = on_cpu->cpu,
					.cause = KUTAP_CAUSE_STEAL,
					.flags = KT_SEGMENT_INFERRED | KT_SEGMENT_DELAY },
		    MAX(from_ns, stolen_from_ns), to_ns);
}

static void blame(struct kt_claim *claim, const struct kt_timeline *timeline,
		  const struct kt_segment *held)
{
	claim->cause = held->cause == KUTAP_CAUSE_LOST ? KUTAP_CAUSE_LOST : KUTAP_CAUSE_CPU_WAIT;
	if (held->cause == KUTAP_CAUSE_LOST) {
		claim->flags = 0;
	} else if (held->cause == KUTAP_CAUSE_RUNNING) {
		claim->culprit = held->other;
		claim->call_name = held->name;
	} else {
		claim->name =
			held->cause == KUTAP_CAUSE_IDLE ? timeline->trace->names.idle : held->name;
	}
}

void kt_account_holders(struct kt_accountant *accountant, struct kt_ledger *ledger,
			const struct kt_segment *wait, int64_t from_ns, int64_t to_ns)
{
	const struct kt_timeline *timeline = &accountant->timeline;
	const struct kt_ring *ring =
		wait->cpu < timeline->place_count ? &timeline->places[wait->cpu].ring : NULL;
	uint64_t first = ring ? kt_ring_find(ring, from_ns) : 0;
	uint64_t end = ring ? MIN(kt_ring_find(ring, to_ns) + 1, ring->end) : 0;
	int64_t unblamed_ns = to_ns - from_ns;

	if (end > first + 4 && !kt_account_afford(accountant, end - first))
		end = first;
	for (uint64_t i = first; i < end; i++) {
		const struct kt_segment *held = kt_ring_at(ring, i);
		int64_t start_ns = MAX(held->start_ns, from_ns), end_ns = MIN(held->end_ns, to_ns);
		struct kt_claim claim = {
			.thread = wait->self,
			.began_ns = wait->began_ns,
			.cpu = wait->cpu,
			.flags = KT_SEGMENT_DELAY | (wait->flags & KT_SEGMENT_INFERRED),
		};

		if (start_ns >= end_ns)
			break;
		blame(&claim, timeline, held);
		add_less_steal(accountant, ledger, &claim, held, start_ns, end_ns);
		unblamed_ns -= end_ns - start_ns;
	}
	if (unblamed_ns > 0)
		kt_ledger_add_rest(ledger, &accountant->allowance, KUTAP_CAUSE_CPU_WAIT, true,
				   unblamed_ns);
}

void kt_account_segment(struct kt_accountant *accountant, struct kt_ledger *ledger,
			const struct kt_track *track, const struct kt_segment *segment,
			int64_t from_ns, int64_t to_ns)
{
	struct kt_claim claim;

	if (segment->cause == KUTAP_CAUSE_CPU_WAIT)
		return kt_account_wait(accountant, ledger, segment, from_ns, to_ns);
	claim = kt_claim_of(track, segment);
	if (segment->flags & KT_SEGMENT_ASLEEP)
		return add(accountant, ledger, &claim, from_ns, to_ns);
	if (!claim.began_ns)
		claim.began_ns = segment->start_ns;
	add_less_steal(accountant, ledger, &claim, segment, from_ns, to_ns);
}

static void account_seen_sleep(struct kt_accountant *accountant, struct kt_ledger *ledger,
			       const struct kt_track *track, const struct kt_segment *sleep,
			       int64_t from_ns, int64_t to_ns)
{
	struct kt_claim claim = kt_claim_of(track, sleep);
	struct kt_entry *entry;

	if (from_ns >= to_ns)
		return;
	entry = kt_ledger_add(ledger, &accountant->allowance, &claim, from_ns, to_ns);
	if (entry && kt_segment_waker(sleep))
		kt_account_wakers(accountant, entry, track, sleep, from_ns, to_ns);
}

/* While the events of its last CPU were being lost, the thread may have been awake there. */
static void account_sleep(struct kt_accountant *accountant, struct kt_ledger *ledger,
			  const struct kt_track *track, const struct kt_segment *sleep,
			  int64_t from_ns, int64_t to_ns)
{
	const struct kt_timeline *timeline = &accountant->timeline;

	if (sleep->flags & KT_SEGMENT_BLIND && sleep->cpu < timeline->place_count) {
		const struct kt_ring *blind = &timeline->places[sleep->cpu].blind;

		for (uint64_t i = kt_ring_find(blind, from_ns); i < blind->end; i++) {
			const struct kt_segment *gap = kt_ring_at(blind, i);

			if (gap->start_ns >= to_ns || !kt_account_afford(accountant, 1))
				break;
			account_seen_sleep(accountant, ledger, track, sleep, from_ns,
					   gap->start_ns);
			kt_account_segment(accountant, ledger, track, gap,
					   MAX(from_ns, gap->start_ns), MIN(to_ns, gap->end_ns));
			from_ns = gap->end_ns;
		}
	}
	account_seen_sleep(accountant, ledger, track, sleep, from_ns, to_ns);
}

void kt_account_gap(struct kt_accountant *accountant, struct kt_subject *subject, int64_t to_ns)
{
	struct kt_claim claim = {
		.thread = subject->thread,
		.name = accountant->timeline.trace->names.unrecorded,
		.began_ns = subject->done_ns,
		.cpu = KT_SEGMENT_NO_CPU,
	};

	add(accountant, &subject->ledger, &claim, subject->done_ns, to_ns);
	subject->done_ns = MAX(subject->done_ns, to_ns);
}

static void account(struct kt_accountant *accountant, struct kt_subject *subject,
		    const struct kt_track *track, const struct kt_segment *segment)
{
	int64_t from_ns, to_ns = MIN(segment->end_ns, subject->to_ns);

	if (segment->cause == KUTAP_CAUSE_SOFTIRQ && segment->start_ns >= subject->to_ns &&
	    !subject->late_softirq)
		subject->late_softirq = segment->name;
	if (subject->kind == KUTAP_STALL_THREAD && subject->done_ns == subject->from_ns)
		subject->from_ns = subject->done_ns =
			MIN(MAX(subject->from_ns, track->born_ns), subject->to_ns);
	from_ns = MAX(segment->start_ns, subject->done_ns);
	if (from_ns >= to_ns)
		return;
	if (subject->kind == KUTAP_STALL_THREAD)
		subject->thread = track->thread;
	if (unlikely(from_ns > subject->done_ns))
		kt_account_gap(accountant, subject, from_ns);
	if (segment->flags & KT_SEGMENT_ASLEEP)
		account_sleep(accountant, &subject->ledger, track, segment, from_ns, to_ns);
	else
		kt_account_segment(accountant, &subject->ledger, track, segment, from_ns, to_ns);
	subject->done_ns = to_ns;
}

void kt_account_settle(struct kt_timeline *timeline, struct kt_track *track)
{
	struct kt_accountant *accountant = (struct kt_accountant *)timeline;
	const struct kt_ring *ring = &track->ring;

	for (uint64_t i = MAX(track->settled, ring->first); i < ring->end; i++) {
		const struct kt_segment *segment = kt_ring_at(ring, i);
		struct kt_subject **link = &track->subjects;

		while (*link && (*link)->from_ns < segment->end_ns) {
			if ((*link)->to_ns + SOFTIRQ_LOOKAHEAD_NS < segment->start_ns) {
				*link = (*link)->next;
				continue;
			}
			account(accountant, *link, track, segment);
			link = &(*link)->next;
		}
	}
	track->settled = ring->end;
	timeline->out_of_memory |= accountant->allowance.out_of_memory;
}
