// SPDX-License-Identifier: MIT
#include "interop/trim/cut_waits.h"

#include <stdlib.h>

#include "base/error.h"

#define RECENT_FREEZES 256

/* One event from outside the window, and what its CPU was in. */
struct step {
	struct kutap_event event; /* it has no thread if the step is unset */
	struct kutap_frames frames;
	const char *irq_name;
	uint64_t order;
	uint64_t rpc_id;
	struct kt_sleep_cause cause;
	struct kt_frame call; /* of the CALL event that came with it; else it has no name */
};

struct step_list {
	struct step *steps;
	size_t count;
	size_t capacity;
};

/* What last happened to a thread before the window. */
struct history {
	struct step leave; /* or its fork, if it has never run */
	struct step wakeup; /* the first since it left */
	uint64_t rpc_id; /* as it last left by a switch */
	size_t freeze; /* 1 + the index of the step that froze it, or 0 */
	bool is_listed; /* the recorder's list of threads describes a wait in the window */
};

struct cpu_history {
	struct kt_cpu state; /* after its latest event before the window */
	struct kt_sleep_cause cause; /* that its thread then had for its next sleep */
	bool busy_at_end; /* a thread is on it as the window ends */
};

struct kt_cut_waits {
	struct kutap_trace *trace;
	const struct kt_selection *selection;
	kutap_event_fn *put;
	void *context;
	struct kt_pass pass;
	struct step_list before, after, freezes;
	struct history *threads; /* by index */
	size_t thread_capacity;
	struct cpu_history cpus[KT_MAX_CPUS];
	uint64_t event_count;
	int64_t gap_end_ns; /* of the latest gap before the window */
	bool has_later_gap;
	bool ends_wait; /* the coming event ends a wait that the window's end cuts */
	uint64_t later_losses;
};

static const struct kutap_thread *idle_thread(const struct kt_cut_waits *cut)
{
	return &cut->trace->threads.idle.public;
}

static struct step step_of(const struct kt_cut_waits *cut, const struct kutap_event *event,
			   const struct kt_cpu *cpu)
{
	struct step step = { .event = *event, .order = cut->event_count };

	step.irq_name = kt_cpu_state(cpu, event->time_ns, &step.frames).name;
	if (kt_cpu_call_at(cpu, event->time_ns))
		step.call = cpu->call;
	step.event.thread = cpu->thread;
	step.event.name = "";
	step.event.data = NULL;
	step.event.data_bytes = 0;
	return step;
}

/* A step on an idle CPU. */
static struct step bare_step(const struct kt_cut_waits *cut, uint32_t type, uint32_t cpu)
{
	return (struct step){
		.event = { .type = type, .cpu = cpu, .name = "", .thread = idle_thread(cut) },
		.irq_name = "",
		.order = cut->event_count,
	};
}

static int add_step(struct kt_cut_waits *cut, struct step_list *list, struct step step)
{
	if (!step.event.thread || !kt_selection_has_cpu(cut->selection, step.event.cpu))
		return 0;
	if (!kt_reserve(list->steps, list->capacity, list->count + 1))
		return -ENOMEM;
	list->steps[list->count++] = step;
	return 0;
}

static bool reserve_history(struct kt_cut_waits *cut, const struct kutap_thread *thread)
{
	return !thread || kt_reserve(cut->threads, cut->thread_capacity, (size_t)thread->index + 1);
}

static void note_leave(struct kt_cut_waits *cut, const struct kutap_event *event,
		       const struct kt_cpu *before, const struct kt_cpu *after)
{
	struct history *history = &cut->threads[before->thread->index];
	struct step *leave = &history->leave;

	*leave = step_of(cut, event, before);
	leave->event = (struct kutap_event){
		.time_ns = event->time_ns,
		.type = kt_cpu_is_in(after, KT_LEVEL_GAP) ? KT_EVENT_STOP : KUTAP_EVENT_SWITCH,
		.name = "",
		.thread = before->thread,
		.other = idle_thread(cut),
		.cpu = event->cpu,
		.code = event->type == KUTAP_EVENT_SWITCH ? event->code : KUTAP_STATE_UNKNOWN,
	};
	if (leave->event.type == KUTAP_EVENT_SWITCH)
		history->rpc_id = before->span.rpc_id;
	leave->cause = kt_waits_cause(cut->pass.cursor, before->thread);
}

/* 1 + the index of the cgroup's latest freeze, or 0 if none is recent. */
static size_t find_freeze(const struct kt_cut_waits *cut, uint64_t cgroup_id)
{
	size_t number = cut->freezes.count, oldest = number - MIN(number, RECENT_FREEZES);

	while (number > oldest && cut->freezes.steps[number - 1].event.detail != cgroup_id)
		number--;
	return number > oldest ? number : 0;
}

static int take_earlier_event(struct kt_cut_waits *cut, const struct kutap_event *event,
			      const struct kt_cpu *cpu)
{
	struct kt_cpu *before = &cut->cpus[event->cpu].state;
	struct history *history;

	if (!reserve_history(cut, cpu->thread) || !reserve_history(cut, event->other))
		return -ENOMEM;
	if (before->thread && before->thread->index != cpu->thread->index && before->thread->tid)
		note_leave(cut, event, before, cpu);
	*before = *cpu;
	cut->cpus[event->cpu].cause = kt_waits_cause(cut->pass.cursor, cpu->thread);
	cut->gap_end_ns = kt_pass_gap_end_ns(&cut->pass);
	if (kt_cpu_is_in(cpu, KT_LEVEL_GAP))
		return 0;
	switch (event->type) {
	case KUTAP_EVENT_WAKEUP:
		history = &cut->threads[event->other->index];
		if (history->wakeup.order <= history->leave.order)
			history->wakeup = step_of(cut, event, cpu);
		break;
	case KUTAP_EVENT_FORK:
		history = &cut->threads[event->other->index];
		if (!history->leave.order && !history->wakeup.order) {
			history->leave = bare_step(cut, KUTAP_EVENT_FORK, event->cpu);
			history->leave.event.other = event->other;
		}
		break;
	case KUTAP_EVENT_FREEZE:
		return add_step(cut, &cut->freezes, step_of(cut, event, cpu));
	case KUTAP_EVENT_FROZEN:
		history = &cut->threads[cpu->thread->index];
		history->freeze = find_freeze(cut, cpu->thread->cgroup_id);
		break;
	}
	return 0;
}

static int take_later_event(struct kt_cut_waits *cut, const struct kutap_event *event,
			    const struct kt_cpu *cpu)
{
	struct step step = bare_step(cut, event->type, event->cpu);
	int err = 0;

	if (event->type == KUTAP_EVENT_LOST && !kt_cpu_is_in(cpu, KT_LEVEL_GAP) &&
	    kt_selection_has_cpu(cut->selection, event->cpu))
		cut->later_losses += event->value;
	/* One gap makes every wait that ends after it an estimate, as in the original. */
	if (!cut->has_later_gap && (kt_pass_is_losing(&cut->pass) ||
				    kt_pass_gap_end_ns(&cut->pass) >= cut->selection->to_ns)) {
		cut->has_later_gap = true;
		err = add_step(cut, &cut->after, bare_step(cut, KT_EVENT_STOP, event->cpu));
	}
	if (err || !cut->ends_wait)
		return err;
	if (event->type == KUTAP_EVENT_WAKEUP) {
		step = step_of(cut, event, cpu);
	} else if (event->type == KUTAP_EVENT_SWITCH) {
		step.event.other = event->other;
	} else {
		step.event.type = KT_EVENT_STATE;
		step.event.thread = cpu->thread;
	}
	return add_step(cut, &cut->after, step);
}

static int take_event(const struct kutap_event *event, void *context)
{
	struct kt_cut_waits *cut = context;
	const struct kt_cpu *cpu = kt_pass_cpu(&cut->pass, event->cpu);
	int err = 0;

	cut->event_count++;
	if (event->time_ns < cut->selection->from_ns)
		err = take_earlier_event(cut, event, cpu);
	if (event->time_ns < kt_window_limit_ns(cut->selection))
		cut->cpus[event->cpu].busy_at_end = cpu->thread->tid;
	else
		err = take_later_event(cut, event, cpu);
	cut->ends_wait = false;
	return err;
}

/* After a gap, a thread resumes the RPC that it last left a CPU in. */
static int keep_last_rpc(struct kt_cut_waits *cut, const struct kutap_thread *thread, uint32_t cpu)
{
	struct step step = bare_step(cut, KT_EVENT_STATE, cpu);

	step.event.thread = thread;
	step.order = 0;
	step.rpc_id = cut->threads[thread->index].rpc_id;
	return step.rpc_id ? add_step(cut, &cut->before, step) : 0;
}

static int keep_start(struct kt_cut_waits *cut, const struct kutap_span *span)
{
	const struct history *history = &cut->threads[span->thread->index];
	struct step leave = history->leave, wakeup = history->wakeup;

	leave.rpc_id = span->rpc_id;
	/* Readers ignore a gap before the trace, so a STOP must make this wait a lost one. */
	if (span->code == KUTAP_WAIT_LOST && span->start_ns < cut->gap_end_ns)
		leave.event.type = KT_EVENT_STOP;
	if (leave.event.type == KT_EVENT_STOP && keep_last_rpc(cut, span->thread, leave.event.cpu))
		return -ENOMEM;
	if (leave.cause.type == KUTAP_EVENT_FROZEN && history->freeze &&
	    add_step(cut, &cut->before, cut->freezes.steps[history->freeze - 1]))
		return -ENOMEM;
	if (wakeup.order > leave.order && wakeup.event.time_ns == span->start_ns)
		return add_step(cut, &cut->before, leave) ?: add_step(cut, &cut->before, wakeup);
	return add_step(cut, &cut->before, leave);
}

static int take_wait(const struct kutap_span *span, void *context)
{
	struct kt_cut_waits *cut = context;
	const struct kt_selection *selection = cut->selection;
	int64_t end_ns = span->start_ns + span->dur_ns;

	if (span->start_ns >= selection->to_ns || end_ns < selection->from_ns)
		return 0;
	cut->ends_wait |= end_ns >= kt_window_limit_ns(cut->selection);
	/* Without its waker's CPU, the wait would seem never to end. */
	if (span->waker_cpu != KUTAP_NO_CPU && !kt_selection_has_cpu(selection, span->waker_cpu))
		return 0;
	if (!reserve_history(cut, span->thread))
		return -ENOMEM;
	if (span->flags & KUTAP_FLAG_LISTED || span->wait_channel)
		cut->threads[span->thread->index].is_listed = true;
	return span->start_ns < selection->from_ns ? keep_start(cut, span) : 0;
}

/* Threads that are not waiting as the window begins: running or newly forked ones. */
static int keep_other_threads(struct kt_cut_waits *cut)
{
	const struct kutap_info *info = &cut->trace->info;
	int err = 0;

	for (size_t i = 0; i < info->cpu_count && !err; i++) {
		const struct kutap_thread *running = cut->cpus[info->cpus[i]].state.thread;

		err = running ? keep_last_rpc(cut, running, info->cpus[i]) : 0;
	}
	/* Without its fork, a thread's first wakeup would seem to end a sleep. */
	for (size_t i = 0; i < cut->thread_capacity && !err; i++) {
		const struct history *history = &cut->threads[i];

		if (history->leave.event.type == KUTAP_EVENT_FORK && !history->wakeup.order)
			err = add_step(cut, &cut->before, history->leave);
	}
	return err;
}

static int by_order(const void *left, const void *right)
{
	const struct step *a = left, *b = right;

	return (a->order > b->order) - (a->order < b->order);
}

int kt_cut_waits_find(struct kutap_trace *trace, const struct kt_selection *selection,
		      kutap_event_fn *put, void *context, struct kt_cut_waits **result,
		      struct kutap_error *error)
{
	struct kt_cut_waits *cut = *result = calloc(1, sizeof(*cut));
	int err;

	if (!cut)
		return kt_no_memory(error);
	cut->trace = trace;
	cut->selection = selection;
	cut->put = put;
	cut->context = context;
	cut->pass = (struct kt_pass){
		.span_kinds = KUTAP_BIT(KUTAP_SPAN_WAIT),
		.flags = KT_CURSOR_INTERNAL,
		/* A trace that was itself trimmed has events beyond its ends. */
		.unclipped_start = true,
		.unclipped_end = true,
		.all_idle_threads = true,
		.on_event = take_event,
		.on_span = take_wait,
		.context = cut,
	};
	err = kt_pass_run(&cut->pass, cut->trace, error);
	kt_pass_close(&cut->pass);
	err = err ?: keep_other_threads(cut);
	if (cut->before.count)
		qsort(cut->before.steps, cut->before.count, sizeof(struct step), by_order);
	return err == -ENOMEM ? kt_no_memory(error) : err;
}

void kt_cut_waits_free(struct kt_cut_waits *cut)
{
	if (!cut)
		return;
	free(cut->before.steps);
	free(cut->after.steps);
	free(cut->freezes.steps);
	free(cut->threads);
	free(cut);
}

static const struct kutap_frames no_frames;

/* An event that names no thread is the idle thread's. */
static int put_event(const struct kt_cut_waits *cut, struct kutap_event event, uint32_t cpu,
		     int64_t time_ns)
{
	event.time_ns = time_ns;
	event.cpu = cpu;
	event.thread = event.thread ?: idle_thread(cut);
	event.name = event.name ?: "";
	event.data_bytes = event.data ? sizeof(no_frames) : 0;
	return kt_selection_has_cpu(cut->selection, cpu) ? cut->put(&event, cut->context) : 0;
}

static struct kutap_event cause_event(const struct kt_sleep_cause *cause,
				      const struct kutap_thread *thread)
{
	return (struct kutap_event){ .type = cause->type,
				     .name = cause->name,
				     .thread = thread,
				     .code = cause->code,
				     .value = cause->value,
				     .detail = cause->detail };
}

/* Puts the step's thread on its CPU, and leaves the CPU idle again. */
static int put_step(const struct kt_cut_waits *cut, const struct step *step, int64_t time_ns)
{
	const struct kutap_event *event = &step->event;
	const struct kutap_thread *idle = idle_thread(cut);
	struct kutap_event events[6], *next = events;
	int err = 0;

	*next++ = (struct kutap_event){ .type = KT_EVENT_STATE,
					.name = step->irq_name,
					.data = &step->frames };
	if (step->rpc_id)
		*next++ = (struct kutap_event){ .type = KUTAP_EVENT_RPC,
						.code = KUTAP_RPC_SWITCH,
						.detail = step->rpc_id };
	if (step->call.name)
		*next++ = (struct kutap_event){ .type = KUTAP_EVENT_CALL,
						.code = step->call.code,
						.flags = step->call.flags };
	if (step->cause.type)
		*next++ = cause_event(&step->cause, event->thread);
	if (event->type != KT_EVENT_STATE)
		*next++ = *event;
	/* A thread that leaves as if dead has no wait, until a later step gives it one. */
	if (event->type == KT_EVENT_STOP)
		*next++ = (struct kutap_event){ .type = KT_EVENT_STATE,
						.thread = idle,
						.data = &no_frames };
	else if (event->type != KUTAP_EVENT_SWITCH || event->other != idle)
		*next++ = (struct kutap_event){ .type = KUTAP_EVENT_SWITCH,
						.code = KUTAP_STATE_DEAD,
						.other = idle };
	for (struct kutap_event *at = events; at < next && !err; at++) {
		at->thread = at->thread ?: event->thread;
		err = put_event(cut, *at, event->cpu, time_ns);
	}
	return err;
}

/* Leaves the CPU's thread on it, in its RPC. A CPU without one is still put in the file. */
static int put_running_thread(const struct kt_cut_waits *cut, uint32_t id)
{
	const struct kt_cpu *cpu = &cut->cpus[id].state;
	const struct kt_sleep_cause *cause = &cut->cpus[id].cause;
	int64_t time_ns = cut->selection->from_ns - 1;
	struct kutap_frames frames;
	struct kutap_event rpc = {
		.type = KUTAP_EVENT_RPC,
		.thread = cpu->thread,
		.code = KUTAP_RPC_SWITCH,
		.detail = cpu->span.rpc_id,
	};
	int err;

	if (!cpu->thread || kt_cpu_is_in(cpu, KT_LEVEL_GAP))
		return put_event(cut, (struct kutap_event){ .type = KT_EVENT_STOP }, id, time_ns);
	err = put_event(cut, kt_cpu_state(cpu, time_ns, &frames), id, time_ns)
		      ?: put_event(cut, rpc, id, time_ns);
	return err || !cause->type ? err
				   : put_event(cut, cause_event(cause, cpu->thread), id, time_ns);
}

int kt_cut_waits_put_before(const struct kt_cut_waits *cut)
{
	const struct kutap_info *info = &cut->trace->info;
	const struct step_list *list = &cut->before;
	/* Each step has a time of its own, as nothing else keeps the order between CPUs. */
	int64_t time_ns = cut->selection->from_ns - 2 - (int64_t)list->count;
	int err = 0;

	for (size_t i = 0; i < list->count && !err; i++)
		err = put_step(cut, &list->steps[i], ++time_ns);
	for (size_t i = 0; i < info->cpu_count && !err; i++)
		err = put_running_thread(cut, info->cpus[i]);
	return err;
}

int kt_cut_waits_put_after(const struct kt_cut_waits *cut)
{
	const struct kutap_info *info = &cut->trace->info;
	const struct step_list *list = &cut->after;
	struct kutap_event idle = { .type = KT_EVENT_STATE, .data = &no_frames };
	int64_t time_ns = cut->selection->to_ns + 2;
	int err = 0;

	/* A step may put a thread on any CPU, so none can stay on the one that it had. */
	for (size_t i = 0; i < info->cpu_count && list->count && !err; i++)
		if (cut->cpus[info->cpus[i]].busy_at_end)
			err = put_event(cut, idle, info->cpus[i], time_ns);
	for (size_t i = 0; i < list->count && !err; i++)
		err = put_step(cut, &list->steps[i], ++time_ns);
	return err;
}

uint64_t kt_cut_waits_later_losses(const struct kt_cut_waits *cut)
{
	return cut->later_losses;
}

bool kt_cut_waits_is_listed(const struct kt_cut_waits *cut, const struct kutap_thread *thread)
{
	return thread->index < cut->thread_capacity && cut->threads[thread->index].is_listed;
}
