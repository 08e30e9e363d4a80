// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which limit of which cgroup makes a task reclaim, or sleep. No tracepoint says, so this looks at
 * the counters of the task's memory cgroup and its ancestors.
 */
#include <linux/memcontrol.h>

#include "recording.h"

#if defined(KUTAP_HAVE_MEMCG) && defined(KUTAP_HAVE_CGROUP_ID)

/* A charge is tried in batches of at most this, so it fails that far below the limit. */
#define CHARGE_BATCH_PAGES 64

struct limit {
	u64 cgroup_id; /* 0 for none */
	u32 kind;
	u64 excess; /* in 1024ths of the limit */
};

/* The kernel's penalty, too, is for the one that is exceeded by the largest factor. */
static void consider(struct limit *worst, struct mem_cgroup *memcg, u32 kind, unsigned long used,
		     unsigned long limit)
{
	u64 excess = used > limit ? div64_u64((u64)(used - limit) << 10, limit ?: 1) + 1 : 0;

	if (excess > worst->excess)
		*worst = (struct limit){ kutap_cgroup_id(memcg->css.cgroup), kind, excess };
}

static struct page_counter *counter_of(struct mem_cgroup *memcg, u32 kind)
{
	if (kind == KUTAP_LIMIT_ARG_V1_MEMSW)
		return &memcg->memsw;
	return kind == KUTAP_LIMIT_ARG_SWAP_HIGH ? &memcg->swap : &memcg->memory;
}

/* This and its result need interrupts off, for RCU. */
static struct cgroup_subsys_state *current_css(void)
{
	return rcu_dereference_raw(current->cgroups)->subsys[memory_cgrp_id];
}

static struct limit find_limit(u32 kind)
{
	struct cgroup_subsys_state *css;
	struct limit worst = {};

	for (css = current_css(); css && css->parent; css = css->parent) {
		struct mem_cgroup *memcg = container_of(css, struct mem_cgroup, css);
		struct page_counter *counter = counter_of(memcg, kind);
		unsigned long used = page_counter_read(counter);

		if (kind == KUTAP_LIMIT_ARG_HIGH || kind == KUTAP_LIMIT_ARG_SWAP_HIGH)
			consider(&worst, memcg, kind, used, READ_ONCE(counter->high));
		else
			consider(&worst, memcg, kind, used + CHARGE_BATCH_PAGES,
				 READ_ONCE(counter->max));
		/* Without v1's memory.use_hierarchy, its ancestors are not charged. */
		if (!counter->parent)
			break;
	}
	return worst;
}

static bool is_in_v1_cgroup(void)
{
	struct cgroup_subsys_state *css = current_css();

	return css && css->parent && css->cgroup->root->hierarchy_id;
}

static void emit_limit(struct kutap_writer *writer, u64 now, u32 type, u32 kind, u32 other_kind)
{
	struct limit limit = find_limit(kind);

	if (!limit.cgroup_id)
		limit = find_limit(other_kind);
	if (limit.cgroup_id && kutap_reserve(writer, now, KUTAP_CLASS_OTHER))
		kutap_ring_put_record(&writer->ring, now, type, limit.kind, &limit.cgroup_id, 1, 1);
}

void kutap_record_reclaim_limit(void *data)
{
	struct kutap_writer_ctx ctx = kutap_writer_begin(data);

	if (!is_in_v1_cgroup())
		emit_limit(ctx.writer, ctx.now, KUTAP_RECORD_RECLAIM_LIMIT, KUTAP_LIMIT_ARG_MAX,
			   KUTAP_LIMIT_ARG_HIGH);
	else if (kutap_has_v1_ids(ctx.writer->recording))
		emit_limit(ctx.writer, ctx.now, KUTAP_RECORD_RECLAIM_LIMIT, KUTAP_LIMIT_ARG_V1_MAX,
			   KUTAP_LIMIT_ARG_V1_MEMSW);
	kutap_writer_end(ctx);
}

#else

void kutap_record_reclaim_limit(void *data)
{
}

#endif

#if defined(KUTAP_HAVE_MEMCG) && defined(KUTAP_HAVE_CGROUP_ID) && defined(KUTAP_HAVE_MEMSTALL)

/* Every other killable sleep that counts as a memory stall is for I/O, or within reclaim. */
void kutap_emit_if_over_high(struct kutap_writer *writer, u64 now)
{
	if (current->in_memstall && kutap_task_state(current) == TASK_KILLABLE &&
	    !(current->flags & PF_MEMALLOC) && writer->hooks & KUTAP_HOOK_BIT(MEMORY_HIGH) &&
	    !is_in_v1_cgroup())
		emit_limit(writer, now, KUTAP_RECORD_MEMORY_HIGH, KUTAP_LIMIT_ARG_HIGH,
			   KUTAP_LIMIT_ARG_SWAP_HIGH);
}

/* With psi=0 the kernel never sets in_memstall, nor gives a task its PSI flags. */
static int attach(struct kutap_recording *recording, enum kutap_hook_bit bit)
{
	return READ_ONCE(current->psi_flags) ? 0 : -ENODEV;
}

const struct kutap_hook kutap_memory_high_hook = { .attach = attach };

#else

void kutap_emit_if_over_high(struct kutap_writer *writer, u64 now)
{
}

const struct kutap_hook kutap_memory_high_hook;

#endif
