// SPDX-License-Identifier: MIT
/* A sleep's cause is inferred from its call and its waker, but its kernel stack shows it. */
#include "analyze/explain/explanation.h"

#define NEAR_FRAMES 6

/* Matched at the start of a name, less its underscores, since compilers add suffixes. */
static const struct {
	const char *function;
	uint8_t cause;
	uint8_t detail;
	bool is_forced; /* no program asks for this sleep, so it holds whatever was inferred */
} sleeps[] = {
	{ "mem_cgroup_handle_over_high", KUTAP_CAUSE_MEMORY, KT_DETAIL_MEMORY_HIGH, true },
	{ "reclaim_throttle", KUTAP_CAUSE_MEMORY, 0, true },
	{ "balance_dirty_pages", KUTAP_CAUSE_DISK, KT_DETAIL_DIRTY_PAGES, true },
	{ "jbd2_log_wait_commit", KUTAP_CAUSE_DISK, KT_DETAIL_JOURNAL, true },
	{ "wait_transaction_locked", KUTAP_CAUSE_DISK, KT_DETAIL_JOURNAL, true },
	{ "xlog_wait", KUTAP_CAUSE_DISK, KT_DETAIL_JOURNAL, true },
	{ "xlog_cil_force_seq", KUTAP_CAUSE_DISK, KT_DETAIL_JOURNAL, true },
	{ "xlog_force_lsn", KUTAP_CAUSE_DISK, KT_DETAIL_JOURNAL, true },
	{ "xlog_grant_head_wait", KUTAP_CAUSE_DISK, KT_DETAIL_JOURNAL, true },
	{ "rpc_wait_bit_killable", KUTAP_CAUSE_NETWORK, 0, true },
	{ "mutex_lock", KUTAP_CAUSE_LOCK, 0, true },
	{ "rwsem_down_", KUTAP_CAUSE_LOCK, 0, true },
	{ "io_schedule", KUTAP_CAUSE_DISK },
	{ "do_nanosleep", KUTAP_CAUSE_TIMER },
	{ "futex_wait", KUTAP_CAUSE_LOCK },
	{ "futex_do_wait", KUTAP_CAUSE_LOCK },
	{ "locks_lock_inode_wait", KUTAP_CAUSE_LOCK },
	{ "fcntl_setlk", KUTAP_CAUSE_LOCK },
	{ "do_semtimedop", KUTAP_CAUSE_LOCK },
	{ "pipe_read", KUTAP_CAUSE_PIPE },
	{ "pipe_write", KUTAP_CAUSE_PIPE },
	{ "anon_pipe_", KUTAP_CAUSE_PIPE },
	{ "unix_stream_", KUTAP_CAUSE_PIPE },
	{ "sk_wait_data", KUTAP_CAUSE_NETWORK },
	{ "sk_stream_wait_", KUTAP_CAUSE_NETWORK },
	{ "inet_csk_accept", KUTAP_CAUSE_NETWORK },
	{ "inet_stream_connect", KUTAP_CAUSE_NETWORK },
	{ "kernel_wait", KUTAP_CAUSE_CHILD },
};

/* The first row that matches a frame near the top of the stack, or -1. */
static int find_sleep(struct kt_frames frames)
{
	for (size_t row = 0; row < ARRAY_SIZE(sleeps); row++) {
		for (size_t i = 0; i < MIN(frames.count, NEAR_FRAMES); i++) {
			const char *name = frames.frames[i]->function;

			if (frames.frames[i]->flags & KUTAP_FRAME_IN_KERNEL &&
			    !strncmp(name + strspn(name, "_"), sleeps[row].function,
				     strlen(sleeps[row].function)))
				return (int)row;
		}
	}
	return -1;
}

void kt_observe_cause(const struct kt_stack_index *index, struct kt_breakdown_entry *entry)
{
	struct kt_cause_key *key = &entry->key;
	int row;

	if ((key->flags & (KT_SEGMENT_ASLEEP | KT_SEGMENT_INFERRED)) !=
		    (KT_SEGMENT_ASLEEP | KT_SEGMENT_INFERRED) ||
	    key->stage || (key->cause != KUTAP_CAUSE_UNKNOWN && key->cause < KUTAP_CAUSE_LOCK))
		return;
	row = find_sleep(kt_entry_frames(index, entry));
	if (row < 0 || (!sleeps[row].is_forced && key->cause && key->cause != sleeps[row].cause))
		return;
	key->cause = sleeps[row].cause;
	key->detail = key->detail ?: sleeps[row].detail;
	key->flags &= ~KT_SEGMENT_INFERRED;
	if (sleeps[row].is_forced)
		entry->delay_ns = entry->dur_ns;
}

void kt_observe_causes(const struct kt_stack_index *index, struct kt_breakdown *breakdown)
{
	for (size_t i = 0; index->count && i < breakdown->count; i++) {
		struct kt_detail *detail = breakdown->entries[i].detail;

		kt_observe_cause(index, &breakdown->entries[i]);
		if (!detail)
			continue;
		kt_observe_causes(index, &detail->roots);
		for (size_t j = 0; j < detail->hop_count; j++)
			kt_observe_cause(index, &detail->hops[j]);
	}
}
