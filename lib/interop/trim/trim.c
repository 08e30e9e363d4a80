// SPDX-License-Identifier: MIT
/* Encodes a window afresh, so that no event from outside it comes along in a shared block. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/abi.h"
#include "base/error.h"
#include "interop/trim/cut_waits.h"
#include "interop/trim/edge_writer.h"
#include "interop/export.h"
#include "interop/trim/redact.h"
#include "interop/trim/stacks.h"
#include "interop/window.h"
#include "format/builder.h"
#include "format/firing.h"
#include "format/encoder.h"
#include "format/thread_states.h"

/* Leaves room for the events before the window. */
#define WINDOW_START_TICKS (UINT64_C(1) << 32)

/* How long before the window the list of threads is dated: earlier than any of those events. */
#define LIST_BEFORE_NS (INT64_C(1) << 25)

struct trim {
	struct kutap_trace *trace;
	struct kutap_trim_options options;
	struct kt_selection selection;
	struct kt_file_header header;
	uint64_t ns_per_tick; /* of the new file, times 2^32 */
	struct kt_builder *builder;
	struct kt_cut_waits *cut_waits;
	struct kt_redactor redactor;
	uint32_t warning_count;
	struct kutap_error failure;
	int64_t latest_ns[KT_MAX_CPUS]; /* of each CPU's latest entry */
};

struct mark_search {
	const char *from_mark;
	const char *to_mark;
	int64_t first_ns; /* of the first from_mark; these three are -1 until found */
	int64_t from_ns;
	int64_t to_ns;
};

static int see_from_mark(const struct kutap_event *event, void *context)
{
	struct mark_search *search = context;

	if (search->first_ns < 0 && !strcmp(event->name, search->from_mark))
		search->first_ns = search->from_ns = event->time_ns;
	return 0;
}

static int see_mark(const struct kutap_event *event, void *context)
{
	struct mark_search *search = context;

	if (search->from_ns < 0) {
		see_from_mark(event, search);
		return search->from_ns >= 0 && !search->to_mark;
	}
	if (strcmp(event->name, search->to_mark) != 0)
		return 0;
	search->to_ns = event->time_ns;
	return 1;
}

/* Keeps the interval that began first. None can begin before the first mark. */
static int see_interval(const struct kt_interval *interval, void *context)
{
	struct mark_search *search = context;

	if (interval->kind != KT_INTERVAL_MARK || strcmp(interval->name, search->from_mark) != 0 ||
	    (search->to_ns >= 0 && interval->start_ns > search->from_ns))
		return 0;
	search->from_ns = interval->start_ns;
	search->to_ns = interval->end_ns;
	return search->from_ns == search->first_ns;
}

static int narrow_to_marks(struct trim *trim)
{
	const char *from_mark = trim->options.from_mark, *to_mark = trim->options.to_mark;
	bool pairs = from_mark && to_mark && *to_mark == '/' && !strcmp(to_mark + 1, from_mark);
	struct mark_search search = { from_mark, to_mark, -1,
				      from_mark ? -1 : trim->selection.from_ns, -1 };
	struct kt_pass pass = {
		.filter = trim->options.selection,
		.event_types = KUTAP_BIT(KUTAP_EVENT_MARK),
		.on_event = pairs ? see_from_mark : see_mark,
		.on_interval = pairs ? see_interval : NULL,
		.context = &search,
	};
	int result = kt_pass_run(&pass, trim->trace, &trim->failure);

	kt_pass_close(&pass);
	if (result < 0)
		return result;
	if (search.from_ns < 0 || (to_mark && search.to_ns < 0))
		return kt_fail(
			&trim->failure, -ENOENT,
			"there is no mark '%s'%s: 'kutap events --type mark' lists the marks",
			search.from_ns < 0 ? from_mark : to_mark,
			search.from_ns >= 0 && from_mark ? " after the first one" : "");
	if (to_mark)
		trim->selection.to_ns = MIN(search.to_ns + 1, trim->selection.to_ns);
	trim->selection.from_ns = MIN(search.from_ns, trim->selection.to_ns - 1);
	return 0;
}

/*
 * A window's edges fall between ticks, so it is stored in nanoseconds: only then does every time
 * come out the same. A whole trace keeps its clock, which takes less room.
 */
static void choose_clock(struct trim *trim)
{
	const struct kutap_trace *trace = trim->trace;
	int64_t from_ns = trim->selection.from_ns;

	trim->header = trace->header;
	trim->ns_per_tick = trace->ns_per_tick;
	if (!from_ns && trim->selection.to_ns == trace->info.duration_ns)
		return;
	trim->ns_per_tick = UINT64_C(1) << 32;
	trim->header.clock_hz = NS_PER_S;
	trim->header.clock_shift = 0;
	trim->header.start = (struct kt_clock_sample){
		.ticks = WINDOW_START_TICKS,
		.unix_ns = kutap_trace_unix_ns(trace, from_ns),
		.monotonic_ns = (uint64_t)trace->header.start.monotonic_ns + from_ns,
	};
}

/* The first tick that reads back as that time. Outside the window, only order matters. */
static uint64_t ticks_at(const struct trim *trim, int64_t time_ns)
{
	int64_t inside_ns = MIN(MAX(time_ns, trim->selection.from_ns), trim->selection.to_ns);
	uint64_t elapsed_ns = inside_ns - trim->selection.from_ns;

	return trim->header.start.ticks + kt_first_tick_after(elapsed_ns, trim->ns_per_tick) +
	       (time_ns - inside_ns) * howmany(UINT64_C(1) << 32, trim->ns_per_tick);
}

static int put_name(struct trim *trim, const struct kt_name *name)
{
	const struct kutap_firing *firing = trim->trace->info.firing;
	const char *text = name->text;
	char moved[KT_FIRING_FACT_BYTES];

	if (name->kind == KT_NAME_FACT && name->id == KT_FACT_WARNING)
		return 0; /* put_problems() writes them */
	if (name->kind == KT_NAME_THREAD_STATES)
		return 0; /* put_listed_threads() writes them */
	if (name->kind == KT_NAME_EDGE_REQUEST || name->kind == KT_NAME_EDGE_WAIT)
		return 0; /* put_edges() writes them */
	if (trim->options.flags & KUTAP_TRIM_REDACT) {
		text = kt_redact_name(&trim->redactor, trim->trace, name);
	} else if (name->kind == KT_NAME_FACT && name->id == KT_FACT_FIRING && firing) {
		text = kt_firing_fact(firing, trim->selection.from_ns, moved);
	}
	if (!text)
		return 0;
	return kt_writer_name(kt_builder_writer(trim->builder), name->kind, name->scope, name->id,
			      text, &trim->failure);
}

static int put_names(struct trim *trim)
{
	const struct kt_table *names = &trim->trace->names.table;
	int err = 0;

	for (size_t i = 0; i < names->capacity && !err; i++)
		if (names->slots[i].item)
			err = put_name(trim, names->slots[i].item);
	return err;
}

static int put_list_text(void *writer, uint32_t scope, uint64_t id, const char *text,
			 struct kutap_error *error)
{
	return kt_writer_name(writer, KT_NAME_THREAD_STATES, scope, id, text, error);
}

static int put_listed_thread(struct trim *trim, struct kt_thread_states_writer *writer,
			     const struct kt_listed_thread *listed)
{
	bool redacts = trim->options.flags & KUTAP_TRIM_REDACT;
	struct kutap_event about = { .type = KUTAP_EVENT_EXIT, .thread = listed->thread };
	struct kutap_thread_state_entry entry = { listed->thread->tid, listed->cpu, listed->slot,
						  listed->state, listed->frozen };

	if (redacts && kt_redact_event(&trim->redactor, &about) < 0)
		return trim->failure.code;
	entry.thread = kt_thread_payload(about.thread);
	return kt_thread_states_add(writer, &entry, redacts ? NULL : listed->wait_channel,
				    &trim->failure);
}

/* Moves the recorder's list of threads to the window's edge, keeping those it still describes. */
static int put_listed_threads(struct trim *trim)
{
	const struct kt_listed_threads *list = &trim->trace->listed;
	struct kt_thread_states_writer writer = { put_list_text, kt_builder_writer(trim->builder) };
	uint64_t ticks =
		ticks_at(trim, list->end_ns > 0 ? trim->selection.to_ns
						: trim->selection.from_ns - LIST_BEFORE_NS);
	int err = 0;

	for (size_t i = 0; i < list->capacity && !err; i++)
		if (list->threads[i].thread &&
		    kt_cut_waits_is_listed(trim->cut_waits, list->threads[i].thread))
			err = put_listed_thread(trim, &writer, &list->threads[i]);
	return err || !list->capacity
		       ? err
		       : kt_thread_states_finish(&writer, ticks, ticks, &trim->failure);
}

static int put(const struct kutap_event *original, void *context)
{
	struct trim *trim = context;
	struct kutap_event event = *original;
	int64_t *latest_ns = &trim->latest_ns[event.cpu];

	if (trim->options.flags & KUTAP_TRIM_REDACT) {
		int keep = kt_redact_event(&trim->redactor, &event);

		if (keep <= 0)
			return keep;
	}
	/* The cursor moves a loss that was reported just outside the trace to its edge. */
	if (event.type != KUTAP_EVENT_TRACEPOINT && event.type != KUTAP_EVENT_COUNTER)
		event.time_ns = *latest_ns = MAX(*latest_ns, event.time_ns);
	return kt_builder_put(trim->builder, ticks_at(trim, event.time_ns), &event, &trim->failure);
}

/* A switch of KUtrace's does not say what the thread resumes, but one of ours must. */
static int put_kutrace_switch(struct trim *trim, struct kutap_event event, const struct kt_cpu *cpu)
{
	struct kutap_frames frames;
	struct kutap_event state = kt_cpu_state(cpu, event.time_ns, &frames);

	if (event.type == KUTAP_EVENT_SWITCH) {
		event.flags = state.flags;
		event.detail = frames.syscall;
	}
	if (kt_cpu_is_in(cpu, KT_LEVEL_SCHED) || !(frames.syscall || frames.fault))
		return put(&event, trim);
	return put(&event, trim) ?: put(&state, trim);
}

static int take_event(const struct kutap_event *event, const struct kt_cpu *cpu, void *context)
{
	struct trim *trim = context;

	/* The open RPCs came with the cut waits, which know them from the whole trace. */
	if (event->type == KUTAP_EVENT_RPC && event->time_ns < trim->selection.from_ns)
		return 0;
	if (trim->trace->kutrace_entries &&
	    (event->type == KUTAP_EVENT_SWITCH || event->type == KUTAP_EVENT_SCHED_EXIT))
		return put_kutrace_switch(trim, *event, cpu);
	return put(event, trim);
}

static __attribute__((format(printf, 2, 3))) int put_warning(struct trim *trim, const char *format,
							     ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	return kt_writer_name(kt_builder_writer(trim->builder), KT_NAME_FACT, trim->warning_count++,
			      KT_FACT_WARNING, text, &trim->failure);
}

/* Whether the recorder wrote it. Other problems are damage that reading has found. */
static bool is_warning(const struct kutap_trace *trace, const char *problem)
{
	for (uint32_t i = 0; i < KT_MAX_PROBLEMS; i++)
		if (problem == kt_names_get(&trace->names, KT_NAME_FACT, i, KT_FACT_WARNING))
			return true;
	return false;
}

static size_t count_dropped_cpus(const struct trim *trim)
{
	const struct kutap_trace *trace = trim->trace;
	size_t count = 0;

	for (size_t i = 0; i < trace->info.cpu_count; i++)
		count += !kt_selection_has_cpu(&trim->selection, trace->cpus[i]);
	return count;
}

static int put_edges(struct trim *trim)
{
	struct kt_writer *writer = kt_builder_writer(trim->builder);
	bool lacks_cpus = trim->trace->lacks_cpus || count_dropped_cpus(trim);
	bool redacts = trim->options.flags & KUTAP_TRIM_REDACT;

	return kt_writer_name(writer, KT_NAME_FACT, 0, KT_FACT_TRIMMED, lacks_cpus ? "0" : "1",
			      &trim->failure)
		       ?: kt_edges_write(trim->trace, &trim->selection,
					 redacts ? &trim->redactor : NULL, writer, &trim->failure);
}

static int put_stacks(struct trim *trim)
{
	struct kt_stack_copy copy = {
		.trace = trim->trace,
		.selection = &trim->selection,
		.redactor = trim->options.flags & KUTAP_TRIM_REDACT ? &trim->redactor : NULL,
		.file = kt_builder_writer(trim->builder),
		.start_ticks = trim->header.start.ticks,
		.ns_per_tick = trim->ns_per_tick,
	};

	return kt_stacks_copy(&copy, &trim->failure);
}

/* The trace has been read to its end, so all its damage is known. */
static int put_problems(struct trim *trim)
{
	const struct kutap_trace *trace = trim->trace;
	uint64_t losses = kt_cut_waits_later_losses(trim->cut_waits);
	size_t dropped_cpus = count_dropped_cpus(trim);
	int err = 0;

	if (dropped_cpus)
		err = put_warning(trim,
				  "trim left out %zu of %u CPUs: a thread may have run or been "
				  "woken there while it seems to wait",
				  dropped_cpus, trace->info.cpu_count);
	if (losses && !err)
		err = put_warning(trim,
				  "the original counts %" PRIu64 " lost events without saying when "
				  "they were lost: some may be missing from this part",
				  losses);
	if (!__atomic_load_n(&trace->info.complete, __ATOMIC_ACQUIRE) && !err)
		err = kt_writer_name(kt_builder_writer(trim->builder), KT_NAME_FACT, 0,
				     KT_FACT_INCOMPLETE, "1", &trim->failure);
	/* A problem's text may name a path or a process. */
	if (trim->options.flags & KUTAP_TRIM_REDACT && trace->problem_count && !err)
		return put_warning(trim, "the original has problems, whose texts are redacted: %zu",
				   trace->problem_count);
	for (size_t i = 0; i < trace->problem_count && !err; i++)
		err = put_warning(trim, "%s%s",
				  is_warning(trace, trace->problems[i]) ? "" : "in the original, ",
				  trace->problems[i]);
	return err;
}

static int check_request(struct trim *trim, const struct kutap_trim_options *theirs)
{
	struct kutap_trim_options *options = &trim->options;
	int err = kt_struct_import(options, sizeof(*options), theirs, &trim->failure);

	err = err
		      ?: kt_window_init(&trim->selection, trim->trace, options->selection,
					&trim->failure);
	if (err)
		return err;
	if (options->flags & ~KUTAP_TRIM_REDACT)
		return kt_too_new(&trim->failure, "flag");
	if (options->from_mark || options->to_mark)
		return narrow_to_marks(trim);
	if (trim->selection.by_thread)
		return kt_fail(&trim->failure, -EINVAL,
			       "a trimmed trace keeps every thread, since the others explain a "
			       "thread's waits: select by time, mark or CPU");
	return 0;
}

static int write_window(struct trim *trim, int fd)
{
	struct kutap_trace *trace = trim->trace;
	struct kutap_error *error = &trim->failure;
	int err;

	choose_clock(trim);
	err = kt_cut_waits_find(trace, &trim->selection, put, trim, &trim->cut_waits, error);
	err = err ?: kt_builder_open(fd, &trim->header, true, &trim->builder, error);
	err = err ?: put_names(trim);
	err = err ?: put_listed_threads(trim);
	err = err ?: put_stacks(trim);
	err = err ?: put_problems(trim);
	err = err ?: kt_cut_waits_put_before(trim->cut_waits);
	err = err ?: kt_window_visit(trace, &trim->selection, take_event, trim, error);
	err = err ?: kt_cut_waits_put_after(trim->cut_waits);
	err = err ?: put_edges(trim);
	return err
		       ?: kt_builder_finish(trim->builder, ticks_at(trim, trim->selection.to_ns),
					    error);
}

int kutap_trace_trim(struct kutap_trace *trace, const struct kutap_trim_options *options, int fd,
		     struct kutap_trim_result *theirs, struct kutap_error *error)
{
	struct trim *trim = calloc(1, sizeof(*trim));
	int err;

	if (!trim)
		return kt_no_memory(error);
	trim->trace = trace;
	trim->redactor.failure = &trim->failure;
	for (size_t id = 0; id < KT_MAX_CPUS; id++)
		trim->latest_ns[id] = INT64_MIN;
	err = check_request(trim, options) ?: write_window(trim, fd);
	if (!err) {
		struct kutap_trim_result result = {
			.from_ns = trim->selection.from_ns,
			.to_ns = trim->selection.to_ns,
			.bytes = kt_writer_bytes(kt_builder_writer(trim->builder)),
		};

		err = kt_struct_export(theirs, &result, sizeof(result), &trim->failure);
	}
	if (err && error)
		*error = trim->failure;
	kt_builder_close(trim->builder);
	kt_cut_waits_free(trim->cut_waits);
	kt_redactor_free(&trim->redactor);
	kt_selection_free(&trim->selection);
	free(trim);
	return err;
}
