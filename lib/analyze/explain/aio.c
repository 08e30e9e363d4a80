// SPDX-License-Identifier: MIT
#include "analyze/explain/aio.h"

#include <stdlib.h>

#include "model/cursor.h"

#define MAX_CONTEXTS 65536

/* Only 16 bits of a context's id are recorded, so one of these may stand for several. */
struct context {
	int64_t in_flight;
	int64_t busy_from_ns; /* when in_flight last left zero */
	int64_t surplus; /* completions collected before their io_submit() returned */
	int64_t surplus_ns;
	uint32_t submitter; /* the index of the latest thread to submit */
	uint32_t collector; /* the index of the first thread to collect */
	bool several_collectors;
	bool polls; /* its requests watch sockets or pipes, with IOCB_CMD_POLL */
};

/* The hash is one to one, so it is all that needs comparing. */
static bool any_context(const void *item, const void *key)
{
	return true;
}

/* With KT_NO_ARGUMENT it stands for the whole process, and has only busy_from_ns. */
static struct context *context_of(struct kt_timeline *timeline, const struct kt_track *track,
				  uint32_t argument)
{
	struct kt_table *contexts = &timeline->aio_contexts;
	uint64_t hash = kt_mix(0, (uint64_t)track->thread->pid << 32 | argument);
	struct context *context = kt_table_find(contexts, hash, any_context, NULL);

	if (!context && contexts->count < MAX_CONTEXTS) {
		context = calloc(1, sizeof(*context));
		if (!context || !kt_table_add(contexts, hash, context)) {
			free(context);
			timeline->out_of_memory = true;
			return NULL;
		}
	}
	/* The completions may have been among the missing events. */
	if (context && context->busy_from_ns < timeline->cursor->waits.blind_until_ns)
		context->in_flight = 0;
	return context;
}

static bool collects(const char *call)
{
	return !strcmp(call, "io_getevents") ||
	       !strncmp(call, "io_pgetevents", strlen("io_pgetevents"));
}

static void take_submit(struct kt_timeline *timeline, struct kt_track *track,
			struct context *context, const struct kutap_span *span)
{
	struct context *process = context_of(timeline, track, KT_NO_ARGUMENT);

	if (track->submit_ns == KT_NEVER) {
		track->submit_ns = span->start_ns;
		if (!context->in_flight)
			context->busy_from_ns = span->start_ns;
		if (process)
			process->busy_from_ns = span->start_ns;
	}
	if (!(span->flags & KUTAP_FLAG_HAS_RESULT))
		return;
	if (context->surplus_ns < track->submit_ns)
		context->surplus = 0;
	if (span->result > context->surplus && track->argument != KT_NO_ARGUMENT)
		kt_add(&context->in_flight, span->result - context->surplus);
	context->surplus = 0;
	context->submitter = track->thread->index;
}

static void take_collect(const struct kt_track *track, struct context *context,
			 const struct kutap_span *span)
{
	context->collector = context->collector ?: track->thread->index;
	context->several_collectors |= context->collector != track->thread->index;
	if (!(span->flags & KUTAP_FLAG_HAS_RESULT) || span->result <= 0)
		return;
	if (span->result > context->in_flight) {
		context->surplus = span->result - context->in_flight;
		context->surplus_ns = span->start_ns + span->dur_ns;
	}
	context->in_flight -= MIN(span->result, context->in_flight);
}

void kt_aio_take_call(struct kt_timeline *timeline, struct kt_track *track,
		      const struct kutap_span *span)
{
	bool submits = !strcmp(span->name, "io_submit");
	struct context *context;

	if (!submits && !collects(span->name) && strcmp(span->name, "io_destroy") != 0)
		return;
	context = context_of(timeline, track, track->argument);
	if (!context)
		return;
	if (submits)
		take_submit(timeline, track, context, span);
	else if (collects(span->name))
		take_collect(track, context, span);
	else
		*context = (struct context){ 0 };
}

bool kt_aio_is_wait(const struct kt_segment *sleep)
{
	return sleep->call_name && collects(sleep->call_name);
}

/* A call has no span until it ends, and a request can complete before that. */
static int64_t open_submit_ns(const struct kt_timeline *timeline, const struct kt_track *track)
{
	for (size_t id = 0; id < timeline->place_count; id++) {
		const struct kt_cpu *cpu = timeline->cursor->cpus[id];

		if (cpu && cpu->thread->pid == track->thread->pid &&
		    kt_stack_top(&cpu->stack) == KT_LEVEL_SYSCALL &&
		    !strcmp(cpu->stack.frames[KT_LEVEL_SYSCALL].name, "io_submit"))
			return cpu->since_ns;
	}
	return KT_NEVER;
}

int64_t kt_aio_busy_from_ns(struct kt_timeline *timeline, const struct kt_track *track,
			    const struct kt_segment *sleep)
{
	struct context *context = context_of(timeline, track, track->argument);
	bool completed = sleep->cause == KUTAP_CAUSE_DISK;
	int64_t from_ns = sleep->end_ns;

	if (!context)
		return completed ? sleep->start_ns : sleep->end_ns;
	context->polls |= sleep->cause == KUTAP_CAUSE_NETWORK || sleep->cause == KUTAP_CAUSE_PIPE;
	/* A completion proves a request, even one from before the trace. */
	if (completed && !context->in_flight)
		from_ns = MAX(context->busy_from_ns, open_submit_ns(timeline, track));
	else if (completed ||
		 (context->in_flight && !context->polls &&
		  (context->submitter == track->thread->index || !context->several_collectors)))
		from_ns = context->busy_from_ns;
	return MIN(MAX(from_ns, sleep->start_ns), sleep->end_ns);
}
