// SPDX-License-Identifier: MIT
/*
 * The kernel stacks of uninterruptible sleeps, from a stacktrace trigger on sched_switch. A trigger
 * cannot know how long a wait will be, and at every switch it would cost too much. A task keeps its
 * stack until it runs again, and a long wait then becomes a raw record, as the module writes them.
 */
#include <errno.h>
#include <stdio.h>

#include "record/system.h"
#include "record/tracefs/hook_events.h"

#define TRIGGER "stacktrace if prev_state == 2"
#define HEADER_WORDS (sizeof(struct kutap_raw_stack) / sizeof(uint64_t))
/* Of ftrace:kernel_stack's addresses, whose field has had several declarations. */
#define CALLERS_OFFSET 16

struct kt_sleep_stack {
	uint64_t since_ticks; /* 0 while the task is in no such sleep */
	uint32_t count;
	uint64_t addresses[KUTAP_RAW_MAX_KERNEL];
};

/* Fields: size. It follows its switch, so its thread is no longer the CPU's. */
int kt_on_kernel_stack(struct kt_traced_cpu *cpu, const struct kt_binding *binding,
		       const struct kt_record *record)
{
	struct kt_task *task = kt_tasks_find(&cpu->translator->tasks, record->tid);
	struct kt_sleep_stack *stack;

	if (!task || task->running_on || !task->left_blocked || record->bytes < CALLERS_OFFSET)
		return 0;
	stack = task->sleep_stack = task->sleep_stack ?: malloc(sizeof(*stack));
	if (!stack)
		return -ENOMEM;
	stack->since_ticks = task->left_ticks;
	stack->count = MIN(MIN(kt_number(binding, 0, record), ARRAY_SIZE(stack->addresses)),
			   (record->bytes - CALLERS_OFFSET) / sizeof(uint64_t));
	memcpy(stack->addresses, (const char *)record->data + CALLERS_OFFSET,
	       stack->count * sizeof(uint64_t));
	return 0;
}

/* After a loss, the task may have run unseen. */
static bool is_in_long_sleep(const struct kt_translator *translator, const struct kt_task *task,
			     uint64_t ticks)
{
	uint64_t since_ticks = task->sleep_stack ? task->sleep_stack->since_ticks : 0;

	return since_ticks > translator->triggers.gap_until_ticks &&
	       since_ticks == task->left_ticks &&
	       ticks >= since_ticks + kt_source_ticks(translator->source,
						      translator->options->stacks.wait_ns);
}

/* Returns how many words it took. */
static size_t write_record(__u64 *words, const struct kt_task *task, uint64_t ticks, uint16_t flags)
{
	const struct kt_sleep_stack *stack = task->sleep_stack;
	struct kutap_raw_stack record = {
		.words = HEADER_WORDS + stack->count,
		.flags = flags |
			 (task->public.flags & KUTAP_THREAD_KERNEL ? 0 : KUTAP_RAW_NO_USER) |
			 (stack->count == KUTAP_RAW_MAX_KERNEL ? KUTAP_RAW_KERNEL_CUT : 0),
		.kind = KUTAP_RAW_WAIT,
		.kernel_count = stack->count,
		.tid = task->public.tid,
		.start_ticks = stack->since_ticks,
		.end_ticks = ticks,
		.thread = kt_thread_payload(&task->public),
	};

	memcpy(mempcpy(words, &record, sizeof(record)), stack->addresses,
	       stack->count * sizeof(uint64_t));
	return record.words;
}

static bool has_room(size_t used_words)
{
	return used_words + HEADER_WORDS + KUTAP_RAW_MAX_KERNEL <= KUTAP_BLOCK_WORDS;
}

static void emit(struct kt_kernel_stacks *stacks, const struct kt_task *task, uint64_t ticks)
{
	struct kutap_block *block = stacks->block;

	if (!block || !has_room(KUTAP_COMMIT_WORDS(block->commit))) {
		block = kt_memory_ring_advance(&stacks->ring);
		if (!block) {
			stacks->status.skipped[KUTAP_RAW_WAIT]++;
			stacks->status.skipped_ticks[KUTAP_RAW_WAIT] += ticks - task->left_ticks;
			return;
		}
		block->start_ticks = ticks;
		stacks->block = block;
	}
	block->commit +=
		KUTAP_COMMIT_ONE_EVENT +
		write_record(&block->words[KUTAP_COMMIT_WORDS(block->commit)], task, ticks, 0);
}

void kt_kernel_stacks_end_sleep(struct kt_traced_cpu *cpu, struct kt_task *task)
{
	if (is_in_long_sleep(cpu->translator, task, cpu->ticks))
		emit(&cpu->translator->stacks, task, cpu->ticks);
	task->sleep_stack->since_ticks = 0;
}

void kt_kernel_stacks_of_sleepers(const struct kt_translator *translator,
				  struct kutap_ioc_thread_stacks *batch)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	__u64 *words = (__u64 *)(uintptr_t)batch->words;

	for (batch->done = batch->used_words = 0;
	     batch->done < batch->count && has_room(batch->used_words); batch->done++) {
		const struct kt_task *task =
			kt_tasks_find(&translator->tasks, batch->tids[batch->done]);

		if (task && !task->running_on &&
		    is_in_long_sleep(translator, task, translator->done_ticks))
			batch->used_words +=
				write_record(&words[batch->used_words], task,
					     translator->done_ticks, KUTAP_RAW_UNFINISHED);
	}
}

/* Before Linux 5.17 the trigger writes to the top-level buffer, which is not ours. */
static bool is_available(void)
{
	char restriction[8];

	if (kt_read_text("/proc/sys/kernel/kptr_restrict", restriction, sizeof(restriction)) &&
	    *restriction == '2')
		return false;
	return !kt_linux_is_before("5.17");
}

int kt_kernel_stacks_add(struct kt_hook_events *events)
{
	struct kt_translator *translator = events->translator;
	struct kt_kernel_stacks *stacks = &translator->stacks;
	char *format = events->hooks & KUTAP_HOOK_BIT(STACK) && is_available()
			       ? kt_hook_events_format(events, "ftrace:kernel_stack")
			       : NULL;
	bool fits = format && kt_translator_bind(translator, format, kt_on_kernel_stack, 0,
						 (const char *[KT_BINDING_FIELDS]){ "size" });

	free(format);
	if (!fits) {
		events->hooks &= ~KUTAP_HOOK_BIT(STACK);
		return 0;
	}
	kt_hook_events_limit(
		events, KUTAP_HOOK_BIT(STACK),
		"the trace has call stacks only of uninterruptible sleeps that began in it, "
		"because tracefs cannot tell which waits will be long; a recording with "
		"the module would have those of all long waits, their wakers and running threads");
	translator->source->stack_rings = &stacks->rings;
	translator->source->stack_status = &stacks->status;
	translator->source->stack_cpu_ids = 1;
	return kt_memory_ring_open(&stacks->ring, translator->source, translator->options,
				   KUTAP_NO_CPU, KT_STREAM_RAW_STACKS);
}

bool kt_kernel_stacks_switch(const struct kt_hook_events *events, bool on)
{
	return kt_instance_trigger(events->instance, "sched:sched_switch",
				   on ? TRIGGER : "!" TRIGGER);
}
