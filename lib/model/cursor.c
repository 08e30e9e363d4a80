// SPDX-License-Identifier: MIT
/* Drives the merge, and gives the selected events and spans to a visitor. */
#include "model/cursor.h"

#include <stdlib.h>
#include <string.h>

#include "base/abi.h"
#include "base/error.h"
#include "decode/read_ahead.h"
#include "decode/tracepoints.h"
#include "model/pass.h"
#include "model/syscalls.h"

#define INTERNAL_TYPES (~UINT64_C(0) << KT_EVENT_STATE)
#define KNOWN_FLAGS (KUTAP_CURSOR_WHOLE_TRACE | KUTAP_CURSOR_ANY_ORDER | KT_CURSOR_INTERNAL)

/* Events, or runs of one CPU's events, between two reports of progress. */
#define PROGRESS_STEPS 8192
/* How many of a worker's events the requests are shown at once. */
#define PREFETCH_EVENTS 32

/* Keeps a CPU's state off the cache lines of one that another thread writes. */
#define APART_BYTES 128

/* Interns the names of the sigreturn calls, so that each exit only compares pointers. */
static int find_sigreturns(struct kutap_cursor *cursor, struct kutap_error *error)
{
	const char *name = kt_syscall_names(KT_SYSCALL_SIGRETURN);
	int err = 0;

	for (size_t i = 0; i < ARRAY_SIZE(cursor->sigreturns) && !err; i++) {
		name = strchr(name, ' ') + 1;
		err = kt_strings_add_raw(&cursor->trace->names.strings, name, strcspn(name, " "),
					 &cursor->sigreturns[i], error);
	}
	return err;
}

static int set_up(struct kutap_cursor *cursor, const struct kutap_cursor_options *options,
		  struct kutap_error *error)
{
	struct kutap_trace *trace = cursor->trace;
	struct kt_selection *selection = &cursor->selection;
	bool whole = options->flags & KUTAP_CURSOR_WHOLE_TRACE;
	bool any_order = options->flags & KUTAP_CURSOR_ANY_ORDER;
	int err = kt_selection_init(selection, trace, options->selection, error);
	int64_t from_ns;

	if (err)
		return err;
	if (options->flags & ~KNOWN_FLAGS)
		return kt_too_new(error, "flag");
	cursor->flags = options->flags;
	cursor->event_types = options->event_types ?: UINT64_MAX;
	cursor->span_kinds = options->span_kinds ?: UINT64_MAX;
	if (!(options->flags & KT_CURSOR_INTERNAL))
		cursor->event_types &= ~INTERNAL_TYPES;
	cursor->filtered = selection->by_cpu || selection->by_thread;
	cursor->follows_threads = !any_order;
	cursor->may_read_ahead = trace->reading.threads > 1;
	cursor->reports_progress = trace->reading.on_progress;
	cursor->steps_left = PROGRESS_STEPS;
	cursor->to_ns = MIN(selection->to_ns, trace->info.duration_ns);

	/* KUtrace's blocks depend on those before them, on every CPU. */
	from_ns = whole || trace->kutrace_entries ? 0 : selection->from_ns;
	cursor->merge.any_order = any_order && !trace->kutrace_entries;
	/* A tracepoint's thread comes from the CPU's entries, so the two must be in order. */
	if (any_order && cursor->event_types & KT_TRACEPOINT_EVENTS &&
	    kt_trace_has_tracepoints(trace))
		cursor->merge.any_order = false;
	cursor->merge.wanted_until_ns =
		whole || cursor->to_ns == trace->info.duration_ns ? INT64_MAX : cursor->to_ns;
	cursor->waits.start_ns = from_ns;
	cursor->waits.named = selection;
	cursor->waits.until_ns = cursor->merge.wanted_until_ns;
	return find_sigreturns(cursor, error)
		       ?: kt_merge_open(&cursor->merge, trace, from_ns, error);
}

int kutap_cursor_open(struct kutap_trace *trace, const struct kutap_cursor_options *theirs,
		      struct kutap_cursor **result, struct kutap_error *error)
{
	struct kutap_cursor_options options;
	struct kutap_cursor *cursor;
	int err = kt_struct_import(&options, sizeof(options), theirs, error);

	*result = NULL;
	if (err)
		return err;
	cursor = calloc(1, sizeof(*cursor));
	if (!cursor)
		return kt_no_memory(error);
	cursor->trace = trace;
	err = set_up(cursor, &options, error);
	if (err)
		kutap_cursor_close(cursor);
	else
		*result = cursor;
	return err;
}

static void end_progress(struct kutap_cursor *cursor)
{
	const struct kutap_read_options *reading = &cursor->trace->reading;

	if (cursor->has_reported)
		reading->on_progress(1, reading->context);
	cursor->has_reported = false;
}

/* In order of time the latest CPU tells, and otherwise their mean. */
static void report_progress(struct kutap_cursor *cursor)
{
	const struct kutap_trace *trace = cursor->trace;
	int64_t from_ns = cursor->waits.start_ns;
	int64_t to_ns = MIN(cursor->waits.until_ns, trace->info.duration_ns);
	double sum = 0, most = 0, count = 0;

	for (size_t i = 0; i < trace->info.cpu_count && from_ns < to_ns; i++) {
		const struct kt_cpu *cpu = cursor->cpus[trace->cpus[i]];
		int64_t now_ns = cpu ? MIN(MAX(cpu->last_event_ns, from_ns), to_ns) : from_ns;
		double share = (double)(now_ns - from_ns) / (double)(to_ns - from_ns);

		count += !cursor->stopped || kt_merge_has_cpu(&cursor->merge, trace->cpus[i]);
		sum += share;
		most = MAX(most, share);
	}
	if (cursor->flags & KUTAP_CURSOR_ANY_ORDER && count)
		most = sum / count;
	cursor->has_reported = true;
	trace->reading.on_progress(MIN(most, 0.999), trace->reading.context);
}

static __attribute__((noinline)) void check_in(struct kutap_cursor *cursor)
{
	cursor->steps_left = PROGRESS_STEPS;
	if (cursor->ended)
		return;
	if (cursor->reports_progress)
		report_progress(cursor);
	cursor->ended = cursor->stopped && *cursor->stopped;
}

void kutap_cursor_close(struct kutap_cursor *cursor)
{
	if (!cursor)
		return;
	kt_read_ahead_free(cursor->ahead);
	end_progress(cursor);
	for (size_t i = 0; i < cursor->trace->info.cpu_count; i++)
		free(cursor->cpus[cursor->trace->cpus[i]]);
	kt_merge_close(&cursor->merge);
	kt_selection_free(&cursor->selection);
	kt_batch_free(cursor->batch);
	free(cursor->waits.threads);
	free(cursor->saved_stacks);
	free(cursor);
}

static struct kt_cpu *cpu_state(struct kutap_cursor *cursor, uint32_t id)
{
	if (likely(cursor->cpus[id]))
		return cursor->cpus[id];
	cursor->cpus[id] = malloc(sizeof(struct kt_cpu) + APART_BYTES);
	if (cursor->cpus[id])
		kt_cpu_init(cursor, cursor->cpus[id], id);
	else
		kt_cursor_out_of_memory(cursor);
	return cursor->cpus[id];
}

static bool is_selected(struct kutap_cursor *cursor, const struct kutap_event *event)
{
	struct kt_selection *selection = &cursor->selection;

	/* A loss may have been any thread's. */
	return kt_selection_has_cpu(selection, event->cpu) &&
	       (event->type == KUTAP_EVENT_LOST ||
		kt_selection_has_thread(selection, event->thread) ||
		(event->other && kt_selection_has_thread(selection, event->other)));
}

static inline void give_event(struct kutap_cursor *cursor, const struct kutap_event *event)
{
	int result = cursor->on_event(event, cursor->context);

	if (unlikely(result) && !cursor->interruption)
		cursor->interruption = result;
}

static void emit_event(struct kutap_cursor *cursor, struct kutap_event *event)
{
	int64_t duration_ns = cursor->trace->info.duration_ns;

	/* Losses are reported as a CPU stops, which is just after the trace's end. */
	if (unlikely(event->type == KUTAP_EVENT_LOST))
		event->time_ns = MIN(MAX(event->time_ns, 0), duration_ns);
	if (event->time_ns < cursor->selection.from_ns ||
	    event->time_ns >= cursor->to_ns + (cursor->to_ns == duration_ns))
		return;
	if (unlikely(cursor->filtered) && !is_selected(cursor, event))
		return;
	if (event->type == KUTAP_EVENT_SWITCH && !(cursor->flags & KT_CURSOR_INTERNAL))
		event->flags = event->detail = 0;
	if (event->type == KUTAP_EVENT_WAKEUP && !(cursor->flags & KT_CURSOR_INTERNAL))
		event->flags &= ~KT_FLAG_WAKER(3);
	give_event(cursor, event);
}

static inline __attribute__((always_inline)) void
take_event(struct kutap_cursor *cursor, struct kt_cpu *cpu, struct kutap_event *event)
{
	kt_spans_step(cursor, cpu, event);
	if (!(cursor->event_types & KUTAP_BIT(event->type)))
		return;
	/* Fast path: most events are calls and returns, which go out as they are. */
	if (likely(event->type <= KUTAP_EVENT_SCHED_EXIT && !cursor->filtered &&
		   event->time_ns >= cursor->selection.from_ns && event->time_ns < cursor->to_ns))
		give_event(cursor, event);
	else
		emit_event(cursor, event);
}

/* Tracepoints are instants, and do not affect spans. */
static void take_tracepoint(struct kutap_cursor *cursor, const struct kt_cpu *cpu,
			    struct kutap_event *event)
{
	if (!(cursor->event_types & KUTAP_BIT(event->type)))
		return;
	cursor->interruption =
		kt_tracepoints_place(cursor->merge.cache, cpu->thread, event, &cursor->failure);
	if (!cursor->interruption)
		emit_event(cursor, event);
}

static void run_tracepoints(struct kutap_cursor *cursor, const struct kt_cpu *cpu,
			    struct kt_decoder *decoder)
{
	struct kutap_event *event = decoder->next++;

	if (event->time_ns >= cursor->merge.wanted_until_ns)
		kt_merge_retire(&cursor->merge, decoder);
	else
		take_tracepoint(cursor, cpu, event);
}

static void run_decoder(struct kutap_cursor *cursor, struct kt_decoder *decoder, int64_t limit_ns)
{
	struct kt_cpu *cpu = cpu_state(cursor, decoder->cpu);

	if (!cpu)
		return;
	if (unlikely(decoder->stream == KT_STREAM_TRACEPOINTS))
		return run_tracepoints(cursor, cpu, decoder);
	if (cursor->requests && decoder->next == decoder->events)
		kt_requests_prefetch(cursor->requests, decoder->next, decoder->last);
	do
		take_event(cursor, cpu, decoder->next++);
	while (decoder->next < decoder->last && decoder->next->time_ns <= limit_ns &&
	       !cursor->interruption);

	/* A span's result and flags come with its end, so read until the last one closes. */
	if (cpu->since_ns >= cursor->merge.wanted_until_ns)
		kt_merge_retire(&cursor->merge, decoder);
}

static __attribute__((noinline)) void take_marked(struct kutap_cursor *cursor,
						  struct kutap_event *event)
{
	const struct kt_cpu *cpu;

	if (event->type >= KT_AHEAD_FIRST_NOTE) {
		cursor->interruption =
			kt_read_ahead_take_note(&cursor->merge, event, &cursor->failure);
		return;
	}
	event->type -= KT_AHEAD_TRACEPOINT;
	cpu = cpu_state(cursor, event->cpu);
	if (cpu)
		take_tracepoint(cursor, cpu, event);
}

/* Takes some of the events that the worker has queued. */
static void run_queued(struct kutap_cursor *cursor)
{
	struct kutap_event *event = cursor->queued, *end = cursor->queued_end;

	if (cursor->requests) {
		end = event + MIN(end - event, PREFETCH_EVENTS);
		kt_requests_prefetch(cursor->requests, event, end);
	}
	for (; event < end && !cursor->interruption; event++) {
		struct kt_cpu *cpu;

		kt_read_ahead_prefetch(event, cursor->queued_end, cursor->requests);
		if (unlikely(event->type >= KT_AHEAD_TRACEPOINT))
			take_marked(cursor, event);
		else if (likely((cpu = cpu_state(cursor, event->cpu))))
			take_event(cursor, cpu, event);
	}
	cursor->steps_left -= event - cursor->queued;
	cursor->queued = event;
}

/* Runs until an interruption, or until the worker gives the merge back. */
static void run_ahead(struct kutap_cursor *cursor)
{
	int result = 1;

	while (!cursor->interruption && result > 0) {
		if (cursor->steps_left <= 0)
			check_in(cursor);
		if (cursor->queued < cursor->queued_end)
			run_queued(cursor);
		else
			result = kt_read_ahead_next(cursor->ahead, &cursor->queued,
						    &cursor->queued_end, &cursor->failure);
	}
	if (result > 0)
		return;
	kt_read_ahead_free(cursor->ahead);
	cursor->ahead = NULL;
	cursor->interruption = result;
}

static void finish(struct kutap_cursor *cursor)
{
	const struct kutap_trace *trace = cursor->trace;

	cursor->ended = true;
	end_progress(cursor);
	cursor->to_ns = MIN(cursor->to_ns, trace->info.duration_ns);
	for (size_t i = 0; i < trace->info.cpu_count; i++) {
		uint32_t id = trace->cpus[i];
		struct kt_cpu *cpu =
			kt_merge_has_cpu(&cursor->merge, id) ? cpu_state(cursor, id) : NULL;

		if (cpu)
			kt_spans_finish(cursor, cpu);
	}
	if (cursor->follows_threads)
		kt_waits_finish(cursor);
}

int kt_cursor_run(struct kutap_cursor *cursor, struct kutap_error *error)
{
	cursor->interruption = cursor->failure.code;
	if (cursor->may_read_ahead)
		cursor->ahead = kt_read_ahead_start(&cursor->merge);
	cursor->may_read_ahead = false;
	if (cursor->ahead)
		run_ahead(cursor);
	while (!cursor->interruption && !cursor->ended) {
		struct kt_decoder *decoder;
		int64_t limit_ns;
		int result = kt_merge_next(&cursor->merge, &decoder, &limit_ns, &cursor->failure);

		if (likely(result > 0)) {
			run_decoder(cursor, decoder, limit_ns);
			if (unlikely(--cursor->steps_left <= 0))
				check_in(cursor);
		} else if (!result) {
			finish(cursor);
		} else if (result == -EAGAIN) {
			cursor->failure.code = 0;
			return kt_fail(error, -EAGAIN, "there are no more events yet");
		} else {
			cursor->interruption = result;
		}
	}
	return kt_error_copy(error, &cursor->failure) ?: cursor->interruption;
}

int kutap_cursor_visit(struct kutap_cursor *cursor, kutap_event_fn *on_event,
		       kutap_span_fn *on_span, void *context, struct kutap_error *error)
{
	if (cursor->batch)
		return kt_fail(error, -EINVAL,
			       "this cursor is being read in batches: open another");
	cursor->on_event = on_event;
	cursor->on_span = on_span;
	cursor->context = context;
	if (!on_event)
		cursor->event_types = 0;
	if (!on_span) {
		cursor->span_kinds = 0;
		cursor->follows_threads = cursor->waits.sleeps;
	}
	return kt_cursor_run(cursor, error);
}

static int count_event(const struct kutap_event *event, void *context)
{
	struct kutap_totals *totals = context;

	if (event->type == KUTAP_EVENT_LOST)
		totals->lost_events += event->value;
	else
		totals->events++;
	return 0;
}

struct counting {
	struct kutap_totals totals; /* first, for count_event() */
	bool *seen; /* by thread index */
	size_t capacity;
};

static int count_span(const struct kutap_span *span, void *context)
{
	struct counting *counting = context;
	struct kutap_totals *totals = &counting->totals;
	size_t index = span->thread->index;

	if (!kt_reserve(counting->seen, counting->capacity, index + 1))
		return -ENOMEM;
	totals->threads += index && !counting->seen[index];
	counting->seen[index] = true;
	if (span->kind == KUTAP_SPAN_LOST)
		kt_add(&totals->lost_ns, span->dur_ns);
	else if (span->kind == KUTAP_SPAN_UNRECORDED)
		kt_add(&totals->unrecorded_ns, span->dur_ns);
	else if (span->flags & KUTAP_FLAG_ESTIMATED && span->kind != KUTAP_SPAN_WAIT)
		kt_add(&totals->estimated_ns, span->dur_ns);
	return 0;
}

int kutap_trace_count(struct kutap_trace *trace, const struct kutap_selection *selection,
		      struct kutap_totals *totals, struct kutap_error *error)
{
	struct counting counting = { 0 };
	struct kt_pass pass = {
		.filter = selection,
		.on_event = count_event,
		.on_span = count_span,
		.context = &counting,
	};
	int err = kt_pass_run(&pass, trace, error);

	if (!err)
		counting.totals.clock_skew_ns = pass.cursor->waits.clock_skew_ns;
	kt_pass_close(&pass);
	free(counting.seen);
	return err ?: kt_struct_export(totals, &counting.totals, sizeof(counting.totals), error);
}

const struct kutap_trace *kutap_cursor_trace(const struct kutap_cursor *cursor)
{
	return cursor->trace;
}
