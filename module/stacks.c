// SPDX-License-Identifier: GPL-2.0-only
/* The rings of raw stacks: their memory, and writing to them. hooks/stacks.c says when. */
#include <linux/slab.h>

#include "raw_stack.h"
#include "recording.h"
#include "stack_arch.h"

/* Every bit that pointer authentication could take from a user address. */
#define USER_ADDRESS_BITS GENMASK_ULL(54, 0)

int kutap_stacks_check(const struct kutap_ioc_configure *config)
{
	BUILD_BUG_ON(sizeof(struct kutap_raw_stack) != 112);
	BUILD_BUG_ON(sizeof(struct kutap_stack_status) != 512);
	if (!config->stacks.ring_blocks && !config->stacks.bytes && !config->stacks.wait_ns &&
	    !config->stacks.sample_hz && !config->stacks.budget)
		return 0;
	if (!(config->hooks & KUTAP_HOOK_BIT(STACK)) ||
	    config->stacks.ring_blocks < KUTAP_RING_MIN_BLOCKS ||
	    config->stacks.bytes > KUTAP_STACK_MAX_BYTES || config->stacks.bytes % 8 ||
	    config->stacks.wait_ns < KUTAP_STACK_MIN_WAIT_NS ||
	    config->stacks.wait_ns > KUTAP_STACK_MAX_WAIT_NS ||
	    config->stacks.sample_hz > KUTAP_STACK_MAX_HZ ||
	    config->stacks.budget > KUTAP_STACK_MAX_BUDGET)
		return -EINVAL;
	if (config->stacks.ring_blocks > KUTAP_RING_MAX_BLOCKS)
		return -E2BIG;
	return capable(CAP_SYS_PTRACE) ? 0 : -EPERM;
}

static size_t ring_bytes(const struct kutap_recording *recording)
{
	return recording->hooks & KUTAP_HOOK_BIT(STACK)
		       ? (size_t)recording->config.stacks.ring_blocks * KUTAP_BLOCK_BYTES
		       : 0;
}

u64 kutap_stacks_bytes_per_cpu(const struct kutap_recording *recording)
{
	return KUTAP_STACK_RINGS * ring_bytes(recording);
}

static void init_writer(struct kutap_recording *recording, unsigned int cpu, u64 second_ticks)
{
	struct kutap_stack_writer *stacks = per_cpu_ptr(recording->stacks.writers, cpu);
	struct kutap_stack_status *status = recording->stacks.status.address;
	u32 budget = recording->config.stacks.budget;

	stacks->writer = per_cpu_ptr(recording->writers, cpu);
	stacks->writer->stacks = stacks;
	stacks->status = &status[cpu];
	stacks->status->pac_mask = USER_ADDRESS_BITS ^ kutap_strip_pac(USER_ADDRESS_BITS);
	if (budget) {
		kutap_budget_init(&stacks->waits, budget, 1, second_ticks);
		kutap_budget_init(&stacks->wakers, budget, 2, second_ticks);
	}
	kutap_stack_writer_init(stacks, cpu);
}

int kutap_stacks_alloc(struct kutap_recording *recording)
{
	const struct kutap_ioc_configure *config = &recording->config;
	u64 second_ticks = config->clock_hz >> config->clock_shift;
	struct kutap_stacks *stacks = &recording->stacks;
	unsigned int cpu;
	int err;

	if (!ring_bytes(recording))
		return 0;
	stacks->wait_ticks =
		config->stacks.wait_ns / NSEC_PER_USEC * second_ticks / USEC_PER_SEC ?: 1;
	stacks->sample_ticks = second_ticks / (config->stacks.sample_hz ?: 1);
	stacks->rings =
		kvcalloc(nr_cpu_ids * KUTAP_STACK_RINGS, sizeof(*stacks->rings), GFP_KERNEL);
	if (!stacks->rings)
		return -ENOMEM;
	err = kutap_area_alloc(&stacks->status, nr_cpu_ids * sizeof(struct kutap_stack_status),
			       NUMA_NO_NODE);
	if (err)
		return err;
	stacks->writers = alloc_percpu_gfp(struct kutap_stack_writer, GFP_KERNEL | __GFP_NOWARN);
	if (!stacks->writers)
		return -ENOMEM;
	for_each_possible_cpu(cpu)
		init_writer(recording, cpu, second_ticks);
	return 0;
}

int kutap_stacks_alloc_rings(struct kutap_recording *recording, unsigned int cpu)
{
	struct kutap_stack_writer *stacks = per_cpu_ptr(recording->writers, cpu)->stacks;
	int i;

	for (i = 0; stacks && i < KUTAP_STACK_RINGS; i++) {
		struct kutap_area *area = &recording->stacks.rings[cpu * KUTAP_STACK_RINGS + i];
		int err;

		if (area->address)
			continue;
		err = kutap_area_alloc(area, ring_bytes(recording), cpu_to_node(cpu));
		if (err)
			return err;
		kutap_ring_init(&stacks->rings[i].ring, area->address,
				recording->config.stacks.ring_blocks, &stacks->status->rings[i],
				cpu, recording->config.features & KUTAP_FEATURE_OVERWRITE);
	}
	return 0;
}

void kutap_stacks_free(struct kutap_recording *recording)
{
	struct kutap_stacks *stacks = &recording->stacks;
	unsigned int i;

	for (i = 0; stacks->rings && i < nr_cpu_ids * KUTAP_STACK_RINGS; i++)
		kutap_area_free(&stacks->rings[i]);
	kutap_area_free(&stacks->status);
	kvfree(stacks->rings);
	free_percpu(stacks->writers);
	*stacks = (struct kutap_stacks){};
}

static bool split_id(const struct kutap_recording *recording, u64 id, u32 *cpu, u64 *ring)
{
	*cpu = id % BIT(KUTAP_STACK_RING_SHIFT);
	*ring = (id >> KUTAP_STACK_RING_SHIFT) - 1;
	return recording->stacks.writers && *ring < KUTAP_STACK_RINGS && *cpu < nr_cpu_ids &&
	       cpu_possible(*cpu);
}

struct kutap_ring *kutap_stacks_ring(struct kutap_recording *recording, u64 id)
{
	u64 ring;
	u32 cpu;

	if (!split_id(recording, id, &cpu, &ring))
		return NULL;
	return &per_cpu_ptr(recording->stacks.writers, cpu)->rings[ring].ring;
}

int kutap_stacks_map_ring(struct kutap_recording *recording, u64 id, struct vm_area_struct *vma)
{
	u64 ring;
	u32 cpu;

	if (!split_id(recording, id, &cpu, &ring))
		return -EINVAL;
	/* The descriptor may have been passed on since it was configured. */
	if (!capable(CAP_SYS_PTRACE))
		return -EPERM;
	return kutap_area_map(&recording->stacks.rings[cpu * KUTAP_STACK_RINGS + ring], vma);
}

void kutap_stacks_count_skipped(struct kutap_stack_writer *stacks, u32 kind,
				const struct kutap_wait *wait)
{
	struct kutap_stack_status *status = stacks->status;
	u64 ticks = kind == KUTAP_RAW_SAMPLE ? stacks->writer->recording->stacks.sample_ticks
					     : wait->end_ticks - wait->start_ticks;

	WRITE_ONCE(status->skipped[kind], status->skipped[kind] + 1);
	WRITE_ONCE(status->skipped_ticks[kind], status->skipped_ticks[kind] + ticks);
}

/* Cuts the uncommitted record down to its header if its block has the same stack already. */
static void shorten_if_repeat(struct kutap_stack_ring *ring, struct kutap_raw_stack *record)
{
	u16 *original = &ring->originals[hash_64(kutap_raw_key(record), KUTAP_REPEAT_BITS)];
	u64 *words = ring->ring.block->words;

	if ((u64 *)record == words)
		memset(ring->originals, 0, sizeof(ring->originals));
	if (!*original || !kutap_raw_repeats(record, (void *)&words[*original - 1], current->mm)) {
		*original = (u64 *)record - words + 1;
		return;
	}
	record->words = KUTAP_RAW_HEADER_WORDS;
	record->flags = (record->flags & KUTAP_RAW_BEGAN_EARLIER) | KUTAP_RAW_REPEAT;
	record->original = *original - 1;
	record->kernel_count = 0;
}

void kutap_stacks_write(struct kutap_stack_writer *stacks,
			const struct kutap_stack_request *request)
{
	const struct kutap_recording *recording = stacks->writer->recording;
	const struct kutap_wait *wait = &request->wait;
	struct kutap_stack_ring *ring = &stacks->rings[wait->ring];
	struct kutap_user_span span = kutap_raw_plan(current, current->mm, task_pt_regs(current),
						     recording->config.stacks.bytes);
	struct kutap_raw_stack *record =
		kutap_ring_reserve_raw(&ring->ring, wait->end_ticks, kutap_raw_max_words(&span));

	if (!record)
		return kutap_stacks_count_skipped(stacks, request->kind, wait);
	kutap_raw_begin(record, current, request->kind, wait->start_ticks, wait->end_ticks);
	record->flags |= wait->flags;
	if (request->woken) {
		record->woken_tid = request->woken->pid;
		record->woken_start_ns = request->woken->start_time;
	}
	if (request->from && recording->stacks.hides_kernel)
		record->flags |= KUTAP_RAW_KERNEL_HIDDEN;
	else if (request->from && !kutap_raw_add_kernel(record, request->from, request->skip) &&
		 request->skip < 0)
		/* The thread has left the scheduler, so this is no longer the wait's stack. */
		return kutap_stacks_count_skipped(stacks, request->kind, wait);
	kutap_raw_add_user(record, &span);
	shorten_if_repeat(ring, record);
	kutap_ring_commit_raw(&ring->ring, record->words);
}
