/* SPDX-License-Identifier: MIT */
#include "base/hooks.h"
#include "listing.h"

#define KIND_COLUMNS 10

enum {
	KEY_KIND = FIRST_LONG_KEY,
	KEY_MIN_DURATION,
	KEY_WHOLE_TRACE
};

static void add_wait_fields(struct listing *listing, const struct kutap_span *span)
{
	field_text(listing, "call", span->call_name);
	field_text(listing, "wait_channel", span->wait_channel);
	field_flag(listing, "listed", span->flags & KUTAP_FLAG_LISTED);
	field_thread(listing, "waker", span->waker);
	field_text(listing, "waker_in", span->waker_name);
	if (span->waker_cpu != KUTAP_NO_CPU)
		field_int(listing, "waker_cpu", span->waker_cpu);
}

static void add_fields(struct listing *listing, const struct kutap_span *span)
{
	fields_of_call(listing, span->kind, span->code, span->flags);
	if (span->kind == KUTAP_SPAN_SYSCALL && span->flags & KUTAP_FLAG_HAS_ARG)
		field_int(listing, "arg", span->arg);
	if (span->kind == KUTAP_SPAN_SYSCALL &&
	    span->flags & (KUTAP_FLAG_HAS_RESULT | KUTAP_FLAG_NO_RESULT))
		fields_of_result(listing, span->result, span->flags);
	if (span->kind == KUTAP_SPAN_LOST && (span->result || span->flags & KUTAP_FLAG_HAS_RESULT))
		field_int(listing, "count", span->result);
	if (span->kind == KUTAP_SPAN_WAIT)
		add_wait_fields(listing, span);
	if (span->rpc_id)
		field_id(listing, "rpc_id", span->rpc_id);
	if (span->flags & KUTAP_FLAG_HAS_IPC)
		field_int(listing, "ipc_milli", span->ipc_milli);
	if (span->flags & KUTAP_FLAG_HAS_LLC)
		field_int(listing, "llc_misses", span->llc_misses);
}

static int print_span(const struct kutap_span *span, void *context)
{
	struct listing *listing = context;
	struct json *json = &listing->json;

	if (span->dur_ns < listing->min_duration_ns)
		return 0;
	if (listing->as_json) {
		kt_json_begin_object(json, NULL);
		kt_json_int(json, "start_ns", span->start_ns);
		kt_json_int(json, "dur_ns", span->dur_ns);
		if (span->cpu == KUTAP_NO_CPU)
			kt_json_null(json, "cpu");
		else
			kt_json_uint(json, "cpu", span->cpu);
		members_of_thread(listing, span->thread);
		kt_json_string(json, "kind", kt_kind_name(span));
		kt_json_string(json, "name", span->name);
		kt_json_bool(json, "estimated", span->flags & KUTAP_FLAG_ESTIMATED);
		add_fields(listing, span);
		return listing_end_line(listing);
	}

	if (!listing->lines)
		print_line(FOLDED_INDENT, "%*s %*s %4s %7s %-*s %-*s %-*s DETAILS", TIME_COLUMNS,
			   "START", TIME_COLUMNS, "DURATION", "CPU", "TID", THREAD_COLUMNS,
			   "THREAD", KIND_COLUMNS, "KIND", NAME_COLUMNS, "NAME");
	column_seconds(listing, span->start_ns);
	column_seconds(listing, span->dur_ns);
	column_thread(listing, span->cpu, span->thread);
	column_text(listing, kt_kind_name(span), KIND_COLUMNS);
	column_text(listing, span->name, NAME_COLUMNS);
	add_fields(listing, span);
	field_flag(listing, "estimated", span->flags & KUTAP_FLAG_ESTIMATED);
	return listing_end_line(listing);
}

/* A light trace's user spans are printed under another name, which selects them too. */
#define KIND_UNDIVIDED (KUTAP_SPAN_WAIT + 1)

static const char *kind_choice(uint32_t kind)
{
	return kind == KIND_UNDIVIDED ? KT_UNDIVIDED : kutap_span_kind_name(kind);
}

static uint64_t chosen_kinds(const struct arguments *arguments)
{
	uint64_t kinds = option_choices(arguments, kind_choice);

	return kinds & KUTAP_BIT(KIND_UNDIVIDED)
		       ? (kinds & ~KUTAP_BIT(KIND_UNDIVIDED)) | KUTAP_BIT(KUTAP_SPAN_USER)
		       : kinds;
}

static int run_spans(struct arguments *arguments)
{
	struct kutap_cursor_options options = { .size = sizeof(options) };
	struct listing listing = { 0 };
	int key;

	while ((key = next_option(arguments))) {
		if (key == KEY_KIND)
			options.span_kinds |= chosen_kinds(arguments);
		else if (key == KEY_MIN_DURATION)
			listing.min_duration_ns = option_duration_ns(arguments);
		else
			options.flags |= KUTAP_CURSOR_WHOLE_TRACE;
	}
	return listing_run(&listing, arguments, &options, NULL, print_span);
}

static const struct command_option spans_options[] = {
	{ "kind", KEY_KIND, "LIST",
	  "Only these kinds: user (or undivided), kernel, syscall, fault, irq, softirq, sched, "
	  "idle, lost, unrecorded or wait" },
	{ "min-duration", KEY_MIN_DURATION, "TIME", "Only spans at least this long, such as 1ms" },
	{ "whole-trace", KEY_WHOLE_TRACE, NULL,
	  "Read outside the window too, to get the waits and RPCs that cross its edges" },
	{ "json", KEY_JSON, NULL, "Print an object a line, with times in nanoseconds" },
	{ 0 },
};

static const struct command_example spans_examples[] = {
	{ "kutap spans trace.kutap --tid 4312 --kind wait --min-duration 1ms",
	  "The long waits of one thread, each with what ended it." },
	{ "kutap spans trace.kutap --kind irq,softirq --min-duration 100us --json",
	  "Slow interrupts, for a script." },
	{ 0 },
};

const struct command spans_command = {
	.name = "spans",
	.summary = "List each stretch of time on a CPU, and each wait of a thread",
	.usage = "[OPTION]... FILE",
	.description =
		"On each CPU the spans cover the trace with no gap and no overlap. Waits cover the "
		"time in which a thread was on no CPU. Spans are listed as they end, clipped to the "
		"window, with times in seconds. FILE may be - for standard input.",
	.options = spans_options,
	.examples = spans_examples,
	.selects = true,
	.run = run_spans,
};
