// SPDX-License-Identifier: MIT
#include "interop/trim/stacks.h"

#include "base/error.h"
#include "base/util.h"
#include "format/encoder.h"
#include "format/stack_writer.h"

struct copier {
	const struct kt_stack_copy *copy;
	struct kutap_error *error;
	struct kt_stack_writer *writer;
	uint32_t *ids; /* by a stack's index: its id in the new file plus 1, or 0 */
	size_t id_capacity;
	struct kutap_frame frames[KT_MAX_STACK_FRAMES];
	struct kt_redacted_frame texts[KT_MAX_STACK_FRAMES];
};

static int copy_stack(struct copier *copier, const struct kutap_stack *stack)
{
	struct kt_redactor *redactor = copier->copy->redactor;
	int id;

	if (!kt_reserve(copier->ids, copier->id_capacity, (size_t)stack->index + 1))
		return kt_no_memory(copier->error);
	if (copier->ids[stack->index])
		return copier->ids[stack->index] - 1;
	for (size_t i = 0; i < stack->frame_count; i++)
		copier->frames[i] =
			redactor ? kt_redact_frame(redactor, stack->frames[i], &copier->texts[i])
				 : *stack->frames[i];
	id = kt_stack_writer_frames(copier->writer, copier->frames, stack->frame_count,
				    stack->flags, copier->error);
	if (id >= 0)
		copier->ids[stack->index] = id + 1;
	return id;
}

static struct kt_stack_thread copy_thread(const struct kt_stack_copy *copy,
					  const struct kutap_thread *thread)
{
	if (copy->redactor)
		thread = kt_redact_thread(copy->redactor, thread);
	return (struct kt_stack_thread){ thread->tid, kt_thread_payload(thread) };
}

static uint64_t ticks_at(const struct kt_stack_copy *copy, int64_t time_ns)
{
	return copy->start_ticks +
	       kt_first_tick_after(time_ns - copy->selection->from_ns, copy->ns_per_tick);
}

static int copy_sample(const struct kutap_stack_sample *sample, void *context)
{
	struct copier *copier = context;
	const struct kt_stack_copy *copy = copier->copy;
	struct kt_stack_sample stored;
	int stack;

	if (sample->cpu != KUTAP_NO_CPU && !kt_selection_has_cpu(copy->selection, sample->cpu))
		return 0;
	stack = copy_stack(copier, sample->stack);
	if (stack < 0)
		return stack;
	stored = (struct kt_stack_sample){
		.kind = sample->kind,
		.cpu = sample->cpu,
		.stack = stack,
		.start_ticks = ticks_at(copy, sample->start_ns),
		.end_ticks = ticks_at(copy, sample->start_ns + sample->dur_ns),
		.thread = copy_thread(copy, sample->thread),
	};
	if (sample->woken)
		stored.woken = copy_thread(copy, sample->woken);
	if (copy->redactor && copy->redactor->failure->code)
		return copy->redactor->failure->code;
	return kt_stack_writer_sample(copier->writer, &stored, copier->error);
}

int kt_stacks_copy(const struct kt_stack_copy *copy, struct kutap_error *error)
{
	struct kutap_selection window = { sizeof(window), copy->selection->from_ns,
					  copy->selection->to_ns };
	struct kutap_stack_options options = { sizeof(options), &window };
	struct copier *copier;
	int err;

	if (!copy->trace->stacks.chunk_count)
		return 0;
	copier = calloc(1, sizeof(*copier));
	if (!copier)
		return kt_no_memory(error);
	copier->copy = copy;
	copier->error = error;
	err = kt_stack_writer_open(copy->file, &copier->writer, error)
		?: kutap_stacks_visit(copy->trace, &options, copy_sample, copier, error)
		?: kt_stack_writer_flush(copier->writer, error);
	kt_stack_writer_close(copier->writer);
	free(copier->ids);
	free(copier);
	return err;
}
