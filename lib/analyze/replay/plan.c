// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "analyze/replay/replay.h"
#include "base/abi.h"
#include "model/pass.h"

#define MAX_STEPS 4000000
/* Time in which no replayed thread runs, such as a pause in recording, is cut to this. */
#define MAX_IDLE_NS (2 * NS_PER_S)
#define TOO_MANY_STEPS 1

struct planner {
	struct kutap_replay *replay;
	struct kt_selection selection;
	struct kt_pass pass;
	struct kt_worker **by_index;
	size_t capacity;
	size_t step_count;
	int64_t active_ns; /* when a replayed thread last did anything */
	int64_t skipped_ns;
	int failure;
};

static bool is_replayed(struct planner *planner, const struct kutap_thread *thread, uint32_t cpu)
{
	if (thread->index < planner->capacity && planner->by_index[thread->index])
		return true;
	return thread->tid && cpu != KUTAP_NO_CPU &&
	       kt_selection_has_cpu(&planner->selection, cpu) &&
	       kt_selection_has_thread(&planner->selection, thread);
}

static struct kt_worker *new_worker(struct planner *planner, size_t index)
{
	struct kutap_replay *replay = planner->replay;
	struct kt_worker *worker = NULL;

	if (kt_reserve(planner->by_index, planner->capacity, index + 1) &&
	    kt_reserve(replay->workers, replay->worker_capacity, replay->worker_count + 1))
		worker = calloc(1, sizeof(*worker));
	if (!worker) {
		planner->failure = -ENOMEM;
		return NULL;
	}
	worker->replay = replay;
	worker->planned_ns = planner->selection.from_ns;
	return planner->by_index[index] = replay->workers[replay->worker_count++] = worker;
}

/* A thread takes part from when it is first seen, as selected, on a selected CPU. */
static struct kt_worker *worker_of(struct planner *planner, const struct kutap_thread *thread,
				   uint32_t cpu)
{
	struct kt_worker *worker;

	if (!is_replayed(planner, thread, cpu))
		return NULL;
	worker = thread->index < planner->capacity ? planner->by_index[thread->index] : NULL;
	worker = worker ?: new_worker(planner, thread->index);
	if (worker)
		worker->figures.thread = thread;
	return worker;
}

static void add_step(struct planner *planner, struct kt_worker *worker, struct kt_step step)
{
	if (++planner->step_count > MAX_STEPS) {
		planner->failure = TOO_MANY_STEPS;
	} else if (!kt_reserve(worker->steps, worker->step_capacity, worker->step_count + 1)) {
		planner->failure = -ENOMEM;
	} else {
		step.work_ns = worker->work_ns;
		worker->work_ns = 0;
		worker->steps[worker->step_count++] = step;
	}
}

static void move_to(struct planner *planner, struct kt_worker *worker, int64_t time_ns)
{
	worker->planned_ns = MAX(worker->planned_ns, time_ns);
	worker->skipped_ns = planner->skipped_ns;
	planner->active_ns = MAX(planner->active_ns, time_ns);
}

/* Plans up to end_ns, with a sleep for any gap before start_ns. Returns the range's new time. */
static int64_t advance(struct planner *planner, struct kt_worker *worker, int64_t start_ns,
		       int64_t end_ns)
{
	int64_t sleep_ns =
		start_ns - worker->planned_ns - (planner->skipped_ns - worker->skipped_ns);
	int64_t dur_ns = MAX(end_ns - MAX(start_ns, worker->planned_ns), 0);

	if (sleep_ns > 0) {
		add_step(planner, worker,
			 (struct kt_step){ .action = KT_ACTION_SLEEP, .sleep_ns = sleep_ns });
		worker->figures.sleeps++;
	}
	move_to(planner, worker, end_ns);
	worker->figures.recorded.run_ns =
		worker->planned_ns - planner->selection.from_ns - planner->skipped_ns;
	return dur_ns;
}

static void add_work(struct planner *planner, struct kt_worker *worker, int64_t start_ns,
		     int64_t end_ns)
{
	int64_t dur_ns = advance(planner, worker, start_ns, end_ns);

	worker->work_ns += dur_ns;
	worker->figures.recorded.cpu_ns += dur_ns;
}

static int handle_span(const struct kutap_span *span, void *context)
{
	struct planner *planner = context;
	int64_t end_ns = span->start_ns + span->dur_ns;
	bool interrupt = span->kind == KUTAP_SPAN_IRQ || span->kind == KUTAP_SPAN_SOFTIRQ;
	struct kt_worker *worker = worker_of(planner, span->thread, span->cpu);

	if (!worker)
		return planner->failure;
	if (span->kind == KUTAP_SPAN_WAIT) {
		/* A wait across missing events may not have been one, and is left as a sleep. */
		worker->awake =
			span->code == KUTAP_WAIT_CPU && !(span->flags & KUTAP_FLAG_ESTIMATED);
		if (worker->awake)
			worker->figures.recorded.runqueue_ns +=
				advance(planner, worker, span->start_ns, end_ns);
		return planner->failure;
	}
	worker->awake = true;
	if (interrupt && !kt_serves_interrupts(span->thread))
		advance(planner, worker, span->start_ns, end_ns);
	else
		add_work(planner, worker, span->start_ns, end_ns);
	return planner->failure;
}

static void skip_idle(struct planner *planner, int64_t time_ns)
{
	const struct kutap_info *info = &planner->replay->trace->info;

	if (time_ns - planner->active_ns <= MAX_IDLE_NS)
		return;
	for (size_t i = 0; i < info->cpu_count; i++) {
		const struct kt_cpu *cpu = kt_pass_cpu(&planner->pass, info->cpus[i]);

		if (cpu && cpu->since_ns < time_ns &&
		    is_replayed(planner, cpu->thread, info->cpus[i]))
			return;
	}
	planner->skipped_ns += time_ns - planner->active_ns - MAX_IDLE_NS;
	planner->active_ns = time_ns;
}

static void handle_wakeup(struct planner *planner, const struct kutap_event *event)
{
	uint32_t last_cpu = event->value < 0 ? event->cpu : (uint32_t)event->value;
	struct kt_worker *woken = worker_of(planner, event->other, last_cpu), *waker;

	if (!woken || woken->awake)
		return;
	skip_idle(planner, event->time_ns);
	woken->awake = true;
	waker = event->flags & KUTAP_FLAG_INTERRUPT ? NULL
						    : worker_of(planner, event->thread, event->cpu);
	if (!waker || waker == woken)
		return;
	add_work(planner, waker,
		 MAX(kt_pass_cpu(&planner->pass, event->cpu)->since_ns, planner->selection.from_ns),
		 event->time_ns);
	add_step(planner, waker,
		 (struct kt_step){ .action = KT_ACTION_WAKE,
				   .woken = woken,
				   .woken_step = woken->step_count });
	add_step(planner, woken, (struct kt_step){ .action = KT_ACTION_WAIT });
	woken->figures.wakeups++;
	move_to(planner, woken, event->time_ns);
}

static int handle_event(const struct kutap_event *event, void *context)
{
	struct planner *planner = context;
	struct kt_worker *worker;

	if (event->type == KUTAP_EVENT_WAKEUP) {
		handle_wakeup(planner, event);
	} else if ((worker = worker_of(planner, event->other ?: event->thread, event->cpu))) {
		skip_idle(planner, event->time_ns);
		worker->awake = true;
	}
	return planner->failure;
}

static int by_cpu_time(const void *left, const void *right)
{
	const struct kutap_replay_figures *a = &(*(struct kt_worker *const *)left)->figures;
	const struct kutap_replay_figures *b = &(*(struct kt_worker *const *)right)->figures;

	return KT_DESCENDING(a->recorded.cpu_ns, b->recorded.cpu_ns)
		       ?: KT_ASCENDING(a->thread->index, b->thread->index);
}

static void finish(struct planner *planner)
{
	struct kutap_replay *replay = planner->replay;
	struct kutap_replay_figures *total = &replay->total;

	for (size_t i = 0; i < replay->worker_count; i++) {
		const struct kutap_replay_figures *figures = &replay->workers[i]->figures;

		add_step(planner, replay->workers[i], (struct kt_step){ .action = KT_ACTION_NONE });
		total->wakeups += figures->wakeups;
		total->sleeps += figures->sleeps;
		total->recorded.run_ns = MAX(total->recorded.run_ns, figures->recorded.run_ns);
		kt_add(&total->recorded.cpu_ns, figures->recorded.cpu_ns);
		kt_add(&total->recorded.runqueue_ns, figures->recorded.runqueue_ns);
	}
	kt_sort(replay->workers, replay->worker_count, by_cpu_time);
}

static int plan(struct planner *planner, const struct kutap_selection *selection,
		struct kutap_error *error)
{
	struct kutap_trace *trace = planner->replay->trace;
	int err = kt_selection_init(&planner->selection, trace, selection, error);

	if (err)
		return err;
	planner->active_ns = planner->selection.from_ns;
	planner->pass = (struct kt_pass){
		.from_ns = planner->selection.from_ns,
		.to_ns = planner->selection.to_ns,
		.event_types = KUTAP_BIT(KUTAP_EVENT_WAKEUP) | KUTAP_BIT(KUTAP_EVENT_SWITCH) |
			       KUTAP_BIT(KT_EVENT_STATE),
		.flags = KT_CURSOR_INTERNAL,
		.on_event = handle_event,
		.on_span = handle_span,
		.context = planner,
	};
	err = kt_pass_run(&planner->pass, trace, error);
	if (err < 0)
		return err;
	if (!planner->failure)
		finish(planner);
	if (planner->failure == TOO_MANY_STEPS)
		return kt_fail(
			error, -E2BIG,
			"there are more than %d sleeps and wakeups to replay: select a shorter "
			"window, or fewer threads",
			MAX_STEPS);
	if (planner->failure)
		return kt_no_memory(error);
	if (!planner->replay->total.recorded.cpu_ns)
		return kt_fail(
			error, -ENOENT,
			"no selected thread runs in this part of the trace, so there is nothing "
			"to replay");
	return 0;
}

int kutap_replay_open(struct kutap_trace *trace, const struct kutap_replay_options *theirs,
		      struct kutap_replay **result, struct kutap_error *error)
{
	struct kutap_replay_options options;
	struct planner planner = { 0 };
	int err = kt_struct_import(&options, sizeof(options), theirs, error);

	*result = NULL;
	if (err)
		return err;
	planner.replay = calloc(1, sizeof(*planner.replay));
	if (!planner.replay)
		return kt_no_memory(error);
	planner.replay->trace = trace;
	err = plan(&planner, options.selection, error);
	kt_pass_close(&planner.pass);
	kt_selection_free(&planner.selection);
	free(planner.by_index);
	if (err)
		kutap_replay_close(planner.replay);
	else
		*result = planner.replay;
	return err;
}

void kutap_replay_close(struct kutap_replay *replay)
{
	if (!replay)
		return;
	for (size_t i = 0; i < replay->worker_count; i++) {
		free(replay->workers[i]->steps);
		free(replay->workers[i]);
	}
	free(replay->workers);
	free(replay);
}

const struct kutap_replay_figures *kutap_replay_total(const struct kutap_replay *replay)
{
	return &replay->total;
}

const struct kutap_replay_figures *kutap_replay_thread(const struct kutap_replay *replay,
						       size_t index)
{
	return index < replay->worker_count ? &replay->workers[index]->figures : NULL;
}
