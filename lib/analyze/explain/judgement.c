// SPDX-License-Identifier: MIT
/*
 * Decides whether a slow request was stalled. A long poll is slow too, and may wait in the very
 * same calls, so a wait that a program could have chosen needs more evidence than one it could not.
 */
#include "analyze/explain/explanation.h"

/* A thread that mostly waited behind kutap needs this many times the least delay besides. */
#define BESIDE_RECORDER_FACTOR 10

static bool is_untraced(const struct kutap_part *part)
{
	const struct kt_breakdown_entry *entry = kt_part_entry(part);

	return part->cause == KUTAP_CAUSE_LOST || (part->cause == KUTAP_CAUSE_UNKNOWN && entry &&
						   !(entry->key.flags & KT_SEGMENT_ASLEEP));
}

/* What is wrong with the machine is news even if it slows every request alike. */
static bool is_resource_limit(const struct kutap_part *part)
{
	return KUTAP_BIT(part->cause) &
	       (KUTAP_BIT(KUTAP_CAUSE_DISK) | KUTAP_BIT(KUTAP_CAUSE_THROTTLED) |
		KUTAP_BIT(KUTAP_CAUSE_MEMORY) | KUTAP_BIT(KUTAP_CAUSE_RECLAIM) |
		KUTAP_BIT(KUTAP_CAUSE_STOPPED));
}

/* The time at the ends of the part's chains that passes the test. */
static int64_t sum_part_leaves(const struct kutap_part *part,
			       bool (*test)(const struct kutap_part *))
{
	int64_t sum_ns = !part->root_count && test(part) ? part->dur_ns : 0;

	for (size_t i = 0; i < part->root_count; i++)
		if (test(part->roots[i]))
			sum_ns += part->roots[i]->dur_ns;
	return sum_ns;
}

static int64_t sum_leaves(const struct kutap_stall *stall, bool (*test)(const struct kutap_part *))
{
	int64_t sum_ns = 0;

	for (size_t i = 0; i < stall->part_count; i++)
		sum_ns += sum_part_leaves(stall->parts[i], test);
	return sum_ns;
}

int64_t kt_stall_parked_ns(const struct kutap_stall *stall)
{
	return sum_leaves(stall, kt_part_is_parked);
}

int64_t kt_stall_behind_recorder_ns(const struct kutap_stall *stall)
{
	int64_t sum_ns = 0;

	/* A thread that owes no answer loses nothing by what its wakers do while it is idle. */
	for (size_t i = 0; i < stall->part_count; i++)
		if (stall->request || stall->parts[i]->flags & KUTAP_PART_DELAY)
			sum_ns += sum_part_leaves(stall->parts[i], kt_part_is_behind_recorder);
	return sum_ns;
}

/* Whether a disk or a limit accounts for enough of held_ns to be news. */
static bool is_held_by_limits(const struct kutap_explanation *explanation,
			      const struct kutap_stall *stall, int64_t held_ns)
{
	return held_ns / KT_HELD_UP_FACTOR >= explanation->min_delay_ns &&
	       sum_leaves(stall, is_resource_limit) >= held_ns / 2;
}

bool kt_is_slow_without_recorder(const struct kutap_explanation *explanation,
				 const struct kt_target *target, const struct kutap_stall *stall)
{
	const struct kt_slow_request *slow = target->request;
	int64_t behind_ns = kt_stall_behind_recorder_ns(stall), rest_ns;

	if (slow) {
		rest_ns = stall->dur_ns - kt_stall_parked_ns(stall) - behind_ns;
		return kt_is_outlier(explanation, slow, slow->earlier_held_ns + rest_ns) ||
		       is_held_by_limits(explanation, stall, rest_ns);
	}
	rest_ns = stall->delay_ns - behind_ns;
	if (behind_ns > rest_ns)
		return rest_ns / BESIDE_RECORDER_FACTOR >= explanation->min_delay_ns;
	return kt_target_delay_ns(target) - behind_ns >= explanation->min_delay_ns;
}

/* Whether it is something other than a sleep that the program may have chosen. */
static bool is_involuntary(const struct kutap_explanation *explanation,
			   const struct kutap_part *part)
{
	const struct kt_breakdown_entry *entry = kt_part_entry(part);

	if (!entry)
		return part->cause < KUTAP_CAUSE_LOCK || is_resource_limit(part);
	return !entry->key.stage &&
	       (!(entry->key.flags & KT_SEGMENT_ASLEEP) || is_resource_limit(part) ||
		kt_entry_is_delay(explanation, NULL, entry));
}

static bool has_stage(const struct kutap_part *part, enum kutap_stage first, enum kutap_stage last)
{
	bool found = kt_part_stage(part) >= first && kt_part_stage(part) <= last;

	for (size_t i = 0; i < part->hop_count; i++)
		found |= part->hops[i]->dur_ns > part->dur_ns / 2 &&
			 has_stage(part->hops[i], first, last);
	return found;
}

static enum kt_judgement judge_cpu_wait(const struct kutap_explanation *explanation,
					const struct kt_slow_request *slow,
					const struct kt_output *out)
{
	const struct kutap_thread *holder = out->stall.root_cause->culprit;
	const struct kutap_thread *client = slow->request.public.peer_thread;

	if (kt_part_is_behind_recorder(out->stall.root_cause))
		return KT_BEHIND_RECORDER;
	if (!explanation->is_saturated)
		return KT_STALLED;
	if (!holder || !out->stall.culprit ||
	    holder->process_name == out->stall.root_cause->thread->process_name ||
	    (client && holder->process_name == client->process_name))
		return KT_SATURATED;
	return KT_STALLED;
}

static enum kt_judgement judge_sleep(const struct kutap_explanation *explanation,
				     const struct kt_slow_request *slow,
				     const struct kt_output *out)
{
	const struct kutap_part *root = out->stall.root_cause;
	const struct kt_breakdown_entry *entry = kt_part_entry(root);
	uint32_t traits = kt_syscall_traits(root->call_name);

	if (!entry)
		return KT_DOUBTFUL;
	if (entry->key.stage == KUTAP_STAGE_REPLY || entry->key.stage == KUTAP_STAGE_CONNECT ||
	    is_involuntary(explanation, out->root_part))
		return KT_STALLED;
	if (entry->key.stage || entry->key.flags & KT_SEGMENT_UNFINISHED)
		return KT_DOUBTFUL;
	/* A thread that sleeps in the middle of another request, and is waited for, holds something. */
	if (entry->key.flags & KT_SEGMENT_WAITED_FOR)
		return entry->key.connection ? KT_STALLED : KT_DOUBTFUL;
	if (root->cause == KUTAP_CAUSE_NETWORK || root->cause == KUTAP_CAUSE_CHILD ||
	    traits & KT_SYSCALL_SLEEP)
		return KT_STALLED;
	/* With a process for each connection, a poll is only a way to sleep. */
	if (root->cause == KUTAP_CAUSE_TIMER && traits & KT_SYSCALL_POLL &&
	    root == out->root_part && slow->request.earlier_count &&
	    kt_service_times(explanation, slow)->has_many_processes)
		return KT_STALLED;
	return KT_DOUBTFUL;
}

enum kt_judgement kt_judge_request(const struct kutap_explanation *explanation,
				   const struct kt_target *target, const struct kt_output *out)
{
	const struct kt_slow_request *slow = target->request;
	const struct kutap_stall *stall = &out->stall;
	const struct kutap_part *root = stall->root_cause;
	int64_t held_ns = stall->dur_ns - kt_stall_parked_ns(stall);
	uint32_t flags = slow->request.public.flags;
	bool was_unread;

	if (!root || sum_leaves(stall, is_untraced) > stall->dur_ns / 4)
		return KT_UNTRACED;
	if (kt_part_is_parked(root))
		return kt_is_outlier(explanation, slow, stall->dur_ns) ? KT_PARKED : KT_ORDINARY;
	if (!kt_is_outlier(explanation, slow, slow->earlier_held_ns + held_ns) &&
	    !(is_resource_limit(root) &&
	      is_held_by_limits(explanation, stall, held_ns - out->behind_recorder_ns)))
		return KT_ORDINARY;
	was_unread = has_stage(out->root_part, KUTAP_STAGE_ACCEPT_QUEUE, KUTAP_STAGE_REPLY_UNREAD);
	if (!was_unread && slow->is_habitual &&
	    (has_stage(out->root_part, KUTAP_STAGE_SET_ASIDE, KUTAP_STAGE_SET_ASIDE) ||
	     !is_involuntary(explanation, root)))
		return KT_PARKED;
	if (root->cause == KUTAP_CAUSE_CPU_WAIT)
		return judge_cpu_wait(explanation, slow, out);
	if (is_involuntary(explanation, root))
		return KT_STALLED;
	/* Whatever its reader chose to do instead, the request was not meant to lie unread. */
	if (was_unread && root->cause != KUTAP_CAUSE_QUEUED &&
	    kt_part_stage(root) != KUTAP_STAGE_NEXT_REQUEST &&
	    !(flags & KT_DOUBTFUL_LENGTH &&
	      !(kt_syscall_traits(root->call_name) & KT_SYSCALL_SLEEP)))
		return KT_STALLED;
	if (flags & KT_DOUBTFUL_LENGTH)
		return flags & KT_SHARED_CONNECTION ? KT_ORDINARY : KT_UNTRACED;
	return judge_sleep(explanation, slow, out);
}
