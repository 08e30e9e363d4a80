// SPDX-License-Identifier: MIT

#include "analyze/explain/timeline.h"

#define MAX_CONTEXTS 65536

/* Only 16 bits of a context's id are recorded, so contexts may collide. */
struct context {
	int64_t in_flight;
	int64_t busy_from_ns; /* when in_flight last left zero */
	int64_t surplus; /* completions reaped before their io_submit() returned */
	int64_t surplus_ns;
	uint32_t submitter; /* the index of the latest thread to submit */
	uint32_t reaper; /* the index of the first thread to reap */
	bool several_reapers;
	bool polls; /* its requests watch sockets or pipes, with IOCB_CMD_POLL */
};

/* KT_NO_ARGUMENT gives a context for the whole process, which has only busy_from_ns. */
static struct context *context_of(struct kt_timeline *timeline, const struct kt_task *task,
				  uint32_t argument)
{
	struct kt_table *contexts = &timeline->aio_contexts;
	uint64_t hash = kt_mix(0, (uint64_t)task->thread->pid << 32 | argument);
	struct context *context = kt_table_find(contexts, hash, NULL, NULL);

	if (!context && contexts->count < MAX_CONTEXTS) {
		context = kt_table_add_new(contexts, hash, sizeof(*context));
		timeline->out_of_memory |= !context;
	}
	/* The completions may have been among the missing events. */
	if (context && context->busy_from_ns < kt_pass_gap_end_ns(&timeline->pass))
		context->in_flight = 0;
	return context;
}

static void handle_submit(struct kt_timeline *timeline, struct kt_task *task,
			  struct context *context, const struct kutap_span *span)
{
	struct context *process = context_of(timeline, task, KT_NO_ARGUMENT);

	if (task->submit_ns == KT_NEVER) {
		task->submit_ns = span->start_ns;
		if (!context->in_flight)
			context->busy_from_ns = span->start_ns;
		if (process)
			process->busy_from_ns = span->start_ns;
	}
	if (!(span->flags & KUTAP_FLAG_HAS_RESULT))
		return;
	if (context->surplus_ns < task->submit_ns)
		context->surplus = 0;
	if (span->result > context->surplus && task->argument != KT_NO_ARGUMENT)
		kt_add(&context->in_flight, span->result - context->surplus);
	context->surplus = 0;
	context->submitter = task->thread->index;
}

static void handle_reap(const struct kt_task *task, struct context *context,
			const struct kutap_span *span)
{
	context->reaper = context->reaper ?: task->thread->index;
	context->several_reapers |= context->reaper != task->thread->index;
	if (!(span->flags & KUTAP_FLAG_HAS_RESULT) || span->result <= 0)
		return;
	if (span->result > context->in_flight) {
		context->surplus = span->result - context->in_flight;
		context->surplus_ns = span->start_ns + span->dur_ns;
	}
	context->in_flight -= MIN(span->result, context->in_flight);
}

void kt_aio_add_call(struct kt_timeline *timeline, struct kt_task *task,
		     const struct kutap_span *span, uint32_t traits)
{
	struct context *context = context_of(timeline, task, task->argument);

	if (!context)
		return;
	if (traits & KT_SYSCALL_AIO_SUBMIT)
		handle_submit(timeline, task, context, span);
	else if (traits & KT_SYSCALL_AIO_COLLECT)
		handle_reap(task, context, span);
	else
		*context = (struct context){ 0 };
}

void kt_aio_add_io(struct kt_timeline *timeline, const struct kt_task *task, int64_t time_ns)
{
	struct context *process = context_of(timeline, task, KT_NO_ARGUMENT);

	if (process)
		process->busy_from_ns = time_ns;
}

/* A call has no span until it ends, and a request can complete before that. */
static int64_t open_submit_ns(const struct kt_timeline *timeline, const struct kt_task *task)
{
	for (size_t id = 0; id < timeline->cpu_count; id++) {
		const struct kt_cpu *cpu = kt_pass_cpu(&timeline->pass, id);

		if (cpu && cpu->thread->pid == task->thread->pid &&
		    kt_stack_top(&cpu->stack) == KT_LEVEL_SYSCALL &&
		    kt_call_traits(timeline, cpu->stack.frames[KT_LEVEL_SYSCALL].name) &
			    KT_SYSCALL_AIO_SUBMIT)
			return cpu->since_ns;
	}
	return KT_NEVER;
}

int64_t kt_aio_busy_from_ns(struct kt_timeline *timeline, const struct kt_task *task,
			    const struct kt_segment *sleep)
{
	struct context *context = context_of(timeline, task, task->argument);
	bool completed = sleep->cause == KUTAP_CAUSE_DISK;
	int64_t from_ns = sleep->end_ns;

	if (!context)
		return completed ? sleep->start_ns : sleep->end_ns;
	/* Its request may have been made at any time, as on a network's file system. */
	if (timeline->trace->is_undivided && !context->busy_from_ns)
		return sleep->end_ns;
	context->polls |= sleep->cause == KUTAP_CAUSE_NETWORK || sleep->cause == KUTAP_CAUSE_PIPE;
	/* A completion proves a request, even one from before the trace. */
	if (completed && !context->in_flight)
		from_ns = MAX(context->busy_from_ns, open_submit_ns(timeline, task));
	else if (completed ||
		 (context->in_flight && !context->polls &&
		  (context->submitter == task->thread->index || !context->several_reapers)))
		from_ns = context->busy_from_ns;
	return MIN(MAX(from_ns, sleep->start_ns), sleep->end_ns);
}
