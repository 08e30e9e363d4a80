// SPDX-License-Identifier: MIT
#include "model/pass.h"

#include "base/error.h"
#include "model/edges.h"
#include "model/sleeps.h"

static inline bool is_selected(const struct kt_pass *pass, const struct kutap_thread *thread,
			       uint32_t cpu)
{
	struct kt_selection *selection = pass->selection;

	return !selection ||
	       (kt_selection_has_cpu(selection, cpu) &&
		(!selection->by_thread || kt_selection_has_thread(selection, thread)));
}

static int give_interval(const struct kt_interval *interval, void *context)
{
	struct kt_pass *pass = context;

	return is_selected(pass, interval->thread, interval->cpu)
		       ? pass->on_interval(interval, pass->context)
		       : 0;
}

static int give_call(const struct kt_call *call, void *context)
{
	struct kt_pass *pass = context;

	if (call->cpu == KUTAP_NO_CPU && pass->selection->by_cpu)
		return 0;
	return is_selected(pass, call->thread, call->cpu) ? pass->on_call(call, pass->context) : 0;
}

static __attribute__((noinline)) int take_event(const struct kutap_event *event, void *context)
{
	struct kt_pass *pass = context;
	uint64_t type = KUTAP_BIT(event->type);
	int result = 0;

	if (type & KT_CALL_EVENTS && pass->on_call)
		result = kt_calls_take_event(&pass->calls, event);
	else if (type & KT_INTERVAL_EVENTS && pass->intervals)
		result = kt_intervals_take(pass->intervals, event);
	return result || !(type & pass->event_types) ? result
						     : pass->on_event(event, pass->context);
}

static __attribute__((noinline)) int take_span(const struct kutap_span *span, void *context)
{
	const uint64_t in_calls = KUTAP_BIT(KUTAP_SPAN_SYSCALL) | KUTAP_BIT(KUTAP_SPAN_FAULT) |
				  KUTAP_BIT(KUTAP_SPAN_WAIT);
	struct kt_pass *pass = context;
	uint64_t kind = KUTAP_BIT(span->kind);
	int result = 0;

	/* A wait is on no CPU, but still lengthens a call that began on a selected one. */
	if (kind & in_calls && pass->on_call &&
	    (span->kind == KUTAP_SPAN_WAIT || is_selected(pass, span->thread, span->cpu)))
		result = kt_calls_take_span(&pass->calls, span);
	return result || !(kind & pass->span_kinds) ? result : pass->on_span(span, pass->context);
}

/* For a pass that wants calls, every span, and none of the calls' own events. */
static int take_span_fast(const struct kutap_span *span, void *context)
{
	struct kt_pass *pass = context;

	return kt_calls_try_span(&pass->calls, span) ? pass->on_span(span, pass->context)
						     : take_span(span, pass);
}

static int take_event_fast(const struct kutap_event *event, void *context)
{
	struct kt_pass *pass = context;

	return event->type <= KUTAP_EVENT_FAULT_EXIT ? kt_calls_take_event(&pass->calls, event)
						     : take_event(event, pass);
}

#define GAP_EVENTS (KUTAP_BIT(KT_EVENT_STATE) | KUTAP_BIT(KT_EVENT_GAP) | KUTAP_BIT(KT_EVENT_STOP))

/* Events are missing while a CPU loses them or its ring has yet to begin, and in a pause. */
static void find_gap(struct kt_pass *pass, int64_t time_ns)
{
	const struct kutap_cursor *cursor = pass->cursor;
	const struct kutap_trace *trace = cursor->trace;
	bool in_gap = cursor->waits.lost_cpus || time_ns > trace->covered_ns || trace->lacks_cpus;
	bool all_stopped = !in_gap;

	for (size_t i = 0; i < trace->info.cpu_count; i++) {
		const struct kt_cpu *cpu = cursor->cpus[trace->cpus[i]];

		in_gap |= !cpu || cpu->last_event_ns == -KT_TIME_LIMIT_NS;
		all_stopped &= cpu && kt_cpu_is_in(cpu, KT_LEVEL_GAP);
	}
	in_gap |= all_stopped;
	time_ns = MIN(time_ns, trace->covered_ns);
	/* A live trace has its hooks only once its recorder has started. */
	kt_requests_set_late_writes(pass->requests, trace->is_undivided);
	pass->in_gap = in_gap;
	pass->stopped_ns = all_stopped ? MIN(pass->stopped_ns, time_ns) : INT64_MAX;
	kt_requests_set_gap(pass->requests, in_gap, in_gap ? time_ns : cursor->waits.gap_until_ns);
}

static __attribute__((noinline)) int take_rare_event(const struct kutap_event *event,
						     struct kt_pass *pass)
{
	uint64_t type = KUTAP_BIT(event->type);
	int result = 0;

	/* Only some passes get events from before time 0, and all must find the same requests. */
	if (event->time_ns < 0)
		type &= ~KT_REQUEST_EVENTS;
	if (type & KUTAP_BIT(KUTAP_EVENT_SOCKET)) {
		/* The CPUs may have begun before the window, where no event is given. */
		if (!pass->saw_socket ||
		    (!pass->in_gap && event->time_ns > pass->cursor->trace->covered_ns))
			find_gap(pass, event->time_ns);
		pass->saw_socket = true;
	} else if (type & GAP_EVENTS && (pass->in_gap || event->type != KT_EVENT_STATE)) {
		find_gap(pass, event->time_ns);
	}
	if (type & KT_REQUEST_EVENTS)
		result = kt_requests_take(pass->requests, event);
	if (result || !(KUTAP_BIT(event->type) & pass->other_types))
		return result;
	return take_event(event, pass);
}

static int take_event_for_requests(const struct kutap_event *event, void *context)
{
	struct kt_pass *pass = context;

	if (event->type > KUTAP_EVENT_SYSCALL_EXIT || KUTAP_BIT(event->type) & pass->other_types)
		return take_rare_event(event, pass);
	return kt_requests_take(pass->requests, event);
}

static int open_requests(struct kt_pass *pass, struct kutap_error *error)
{
	pass->requests =
		kt_requests_new(pass->services, pass->on_request, pass->on_transfer, pass->context);
	if (!pass->requests)
		return -ENOMEM;
	/* A cursor that was asked for no type gives all. */
	if (!pass->on_event && !pass->on_call && !pass->on_interval)
		pass->cursor->event_types = 0;
	pass->cursor->requests = pass->requests;
	pass->other_types = pass->cursor->event_types;
	pass->cursor->event_types |= KT_REQUEST_EVENTS | GAP_EVENTS;
	if (pass->cursor->trace->info.source == KUTAP_SOURCE_MODULE)
		kt_requests_trust_arrivals(pass->requests);
	kt_requests_set_late_writes(pass->requests, pass->cursor->trace->is_undivided);
	pass->in_gap = true;
	pass->stopped_ns = INT64_MAX;
	kt_requests_set_gap(pass->requests, true, -KT_TIME_LIMIT_NS);
	return kt_edges_resume_requests(pass->cursor, pass->requests, error);
}

static int finish_requests(struct kt_pass *pass)
{
	const struct kutap_cursor *cursor = pass->cursor;
	int64_t end_ns = MIN(cursor->to_ns, cursor->trace->covered_ns);

	if (!pass->saw_socket)
		find_gap(pass, end_ns);
	return kt_edges_cut_requests(pass->cursor, pass->requests)
		       ?: kt_requests_finish(pass->requests, MIN(end_ns, pass->stopped_ns));
}

static int name_sleeps(struct kt_pass *pass)
{
	struct kt_sleep_options options = { pass->resources, pass->min_named_ns, pass->on_wait,
					    pass->context };

	pass->cursor->waits.sleeps = kt_sleeps_new(pass->cursor, &options);
	return pass->cursor->waits.sleeps ? 0 : -ENOMEM;
}

const struct kt_wait *kt_pass_wait(const struct kt_pass *pass)
{
	return kt_sleeps_current(pass->cursor->waits.sleeps);
}

static int open_cursor(struct kt_pass *pass, struct kutap_trace *trace, struct kutap_error *error)
{
	struct kutap_selection window = { sizeof(window), pass->from_ns, pass->to_ns };
	struct kutap_cursor_options options = {
		.size = sizeof(options),
		.selection = pass->filter ?: &window,
		.event_types = pass->event_types | (pass->on_call ? KT_CALL_EVENTS : 0) |
			       (pass->on_interval ? KT_INTERVAL_EVENTS : 0),
		.span_kinds = pass->on_call ? 0 : pass->span_kinds,
		.flags = pass->flags,
	};
	int err = kutap_cursor_open(trace, &options, &pass->cursor, error);

	if (err)
		return err;
	pass->calls = (struct kt_calls){
		.on_call = pass->selection ? give_call : pass->on_call,
		.context = pass->selection ? pass : pass->context,
		.page_fault = trace->names.traps[KT_PAGE_FAULT],
		.from_ns = pass->cursor->selection.from_ns,
		.only_faults = trace->is_undivided,
	};
	/* The cursor has chosen its blocks, so the window now only clips. */
	if (pass->unclipped_start)
		pass->cursor->selection.from_ns = -KT_TIME_LIMIT_NS;
	if (pass->unclipped_end)
		pass->cursor->to_ns = KT_TIME_LIMIT_NS;
	if (pass->idle_threads || pass->all_idle_threads)
		pass->cursor->waits.named = pass->idle_threads;
	return pass->resources ? name_sleeps(pass) : 0;
}

static int visit(struct kt_pass *pass, struct kutap_trace *trace, struct kutap_error *error)
{
	bool fast = pass->on_call && !pass->selection && pass->span_kinds == UINT64_MAX &&
		    !(pass->event_types & KT_CALL_EVENTS);
	kutap_span_fn *on_span = pass->on_call || pass->on_span ? take_span : NULL;
	kutap_event_fn *on_event = fast ? take_event_fast : take_event;
	bool wants_requests = pass->on_request || pass->on_transfer;
	int result;

	/* With nothing to derive, the pass costs nothing for each event. */
	if (!pass->on_interval && !pass->on_call && !wants_requests)
		return kutap_cursor_visit(pass->cursor, pass->on_event, pass->on_span,
					  pass->context, error);
	if (pass->on_interval && !pass->intervals) {
		pass->intervals = kt_intervals_new(trace, give_interval, pass);
		if (!pass->intervals)
			return -ENOMEM;
	}
	if (wants_requests && !pass->requests && (result = open_requests(pass, error)))
		return result;
	result = kutap_cursor_visit(pass->cursor,
				    wants_requests ? take_event_for_requests : on_event,
				    fast ? take_span_fast : on_span, pass, error);
	result = result || !wants_requests ? result : finish_requests(pass);
	result = result ?: kt_calls_finish(&pass->calls);
	return result || !pass->intervals ? result : kt_intervals_finish(pass->intervals);
}

int kt_pass_run(struct kt_pass *pass, struct kutap_trace *trace, struct kutap_error *error)
{
	int result;

	pass->event_types = pass->on_event ? pass->event_types ?: UINT64_MAX : 0;
	pass->span_kinds = pass->on_span ? pass->span_kinds ?: UINT64_MAX : 0;
	if (pass->selection && !pass->selection->by_cpu && !pass->selection->by_thread)
		pass->selection = NULL;
	result = (pass->cursor ? 0 : open_cursor(pass, trace, error)) ?: visit(pass, trace, error);
	return result == -ENOMEM ? kt_no_memory(error) : result;
}

void kt_pass_close(struct kt_pass *pass)
{
	if (pass->cursor)
		kt_sleeps_free(pass->cursor->waits.sleeps);
	kutap_cursor_close(pass->cursor);
	kt_intervals_free(pass->intervals);
	kt_calls_free(&pass->calls);
	kt_requests_free(pass->requests);
}
