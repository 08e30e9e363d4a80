// SPDX-License-Identifier: MIT
#include "model/blockers.h"

#include "base/util.h"

/* The kernel writes pages back after 30 s, so any that are older were deleted or missed. */
#define DIRTY_FOR_NS (40 * NS_PER_S)

static bool are_together(const struct kutap_thread *a, const struct kutap_thread *b, bool by_name)
{
	if (!a || !b)
		return a == b;
	return by_name ? a->process_name == b->process_name : a->pid == b->pid;
}

/* Boyer and Moore's vote, with weights. */
static struct kt_share vote(const struct kt_share *shares, size_t count, bool by_name)
{
	const struct kutap_thread *candidate = NULL;
	struct kt_share winner = { 0 };
	int64_t lead = 0, total = 0, largest = 0;

	for (size_t i = 0; i < count; i++) {
		lead += are_together(shares[i].thread, candidate, by_name) ? shares[i].amount
									   : -shares[i].amount;
		if (lead < 0) {
			candidate = shares[i].thread;
			lead = -lead;
		}
	}
	for (size_t i = 0; i < count; i++) {
		total += shares[i].amount;
		if (!are_together(shares[i].thread, candidate, by_name))
			continue;
		winner.amount += shares[i].amount;
		if (shares[i].amount > largest) {
			largest = shares[i].amount;
			winner.thread = shares[i].thread;
		}
	}
	return winner.amount > total / 2 ? winner : (struct kt_share){ 0 };
}

struct kt_share kt_majority(const struct kt_share *shares, size_t count)
{
	struct kt_share process = vote(shares, count, false);

	return process.amount ? process : vote(shares, count, true);
}

static size_t find(const struct kt_dirtiers *dirtiers, const struct kutap_thread *thread)
{
	size_t i = KT_DIRTIERS - 1;

	while (i && !(thread && are_together(dirtiers->shares[i].thread, thread, false)))
		i--;
	return i;
}

static void expire(struct kt_dirtiers *dirtiers, int64_t time_ns)
{
	for (size_t i = 0; i < KT_DIRTIERS; i++)
		if (dirtiers->dirtied_ns[i] < time_ns - DIRTY_FOR_NS)
			dirtiers->shares[i].amount = 0;
}

void kt_dirtiers_add(struct kt_dirtiers *dirtiers, const struct kutap_thread *thread,
		     int64_t sectors, int64_t time_ns)
{
	struct kt_share *shares = dirtiers->shares;
	size_t at = find(dirtiers, thread);

	expire(dirtiers, time_ns);
	if (!at && thread) {
		at = 1;
		for (size_t i = 2; i < KT_DIRTIERS; i++)
			if (shares[i].amount < shares[at].amount)
				at = i;
		if (shares[at].amount) {
			shares[0].amount += shares[at].amount;
			dirtiers->dirtied_ns[0] = time_ns;
		}
		shares[at].amount = 0;
	}
	shares[at].thread = thread;
	shares[at].amount = MIN(shares[at].amount + sectors, INT64_C(1) << 48);
	dirtiers->dirtied_ns[at] = time_ns;
}

void kt_dirtiers_write(struct kt_dirtiers *dirtiers, const struct kutap_thread *thread,
		       int64_t sectors)
{
	struct kt_share *share = &dirtiers->shares[find(dirtiers, thread)];

	share->amount -= MIN(share->amount, sectors);
}

const struct kutap_thread *kt_dirtiers_majority(struct kt_dirtiers *dirtiers, int64_t time_ns)
{
	expire(dirtiers, time_ns);
	return kt_majority(dirtiers->shares, KT_DIRTIERS).thread;
}
