/* SPDX-License-Identifier: MIT */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <kutap/containers.h>
#include <kutap/losses.h>
#include <kutap/stacks.h>

#include "command.h"

#define LABEL_COLUMNS 14
#define PAGE_COLUMNS 80
#define PRINTED_GAPS 5
#define PRINTED_STEPS 5
#define STACK_KINDS (KUTAP_STACK_SAMPLE + 1)

static PRINTF_LIKE(2) void row(const char *label, const char *format, ...)
{
	char text[4 * LINE_BYTES];
	va_list values;

	va_start(values, format);
	vsnprintf(text, sizeof(text), format, values);
	va_end(values);
	print_line(LABEL_COLUMNS + 1, "%-*s %s", LABEL_COLUMNS, label, text);
}

static void fact_row(const char *label, const char *fact)
{
	if (*fact)
		row(label, "%s", fact);
}

static void list_rows(const char *label, const char *list)
{
	const size_t room = page_columns(PAGE_COLUMNS) - LABEL_COLUMNS - 1;

	for (; *list; label = "") {
		const char *comma = strlen(list) > room ? memrchr(list, ',', room) : NULL;
		int bytes = comma ? comma + 1 - list : (int)strlen(list);

		row(label, "%.*s", bytes, list);
		list += bytes;
	}
}

static void print_origin(const struct kutap_trace *trace)
{
	const struct kutap_info *info = kutap_trace_info(trace);
	char cpus[256];

	row("Source", "%s%s%s", kutap_source_name(info->source),
	    *info->recorder_version ? ", kutap " : "", info->recorder_version);
	fact_row("Host", info->host);
	fact_row("Kernel", info->kernel);
	fact_row("Architecture", info->architecture);
	fact_row("CPU model", info->cpu_model);
	row("CPUs", "%u (%s)", info->cpu_count,
	    format_id_ranges(info->cpus, info->cpu_count, cpus, sizeof(cpus)));
	row("Clock", "%s%s%.3g ns a tick", info->clock, *info->clock ? ", " : "",
	    (double)info->tick_ps / 1000);
	list_rows("Hooks", info->hooks);
	list_rows("Missing hooks", info->missing_hooks);
	row("Started", "%s", WALL_CLOCK_TEXT(trace, 0));
	row("Duration", "%s", DURATION_TEXT(info->duration_ns));
}

static void print_clock_steps(const struct kutap_trace *trace)
{
	const struct kutap_clock_step *step;

	for (size_t i = 0; (step = kutap_trace_clock_step(trace, i)); i++) {
		if (i == PRINTED_STEPS)
			return row("", "and more, which --json lists");
		row(i ? "" : "Clock set", "%s by %s at %s", step->step_ns > 0 ? "forward" : "back",
		    DURATION_TEXT(llabs(step->step_ns)), OFFSET_TEXT(step->time_ns));
	}
}

static void print_request_firing(const struct kutap_firing *firing)
{
	char place[32] = "a Unix socket";

	if (firing->port)
		snprintf(place, sizeof(place), "port %u", firing->port);
	row("", "a request on %s waited for %s%s from %s", place,
	    firing->total_ns ? "" : "at least ", DURATION_TEXT(kutap_firing_dur_ns(firing)),
	    DURATION_TEXT(firing->start_ns));
	if (firing->tid)
		row("", "its likely reader was %s/%u", firing->thread_name, firing->tid);
}

static void print_firing(const struct kutap_firing *firing)
{
	const char *start = DURATION_TEXT(firing->start_ns);

	row("Trigger", "%s", firing->rule);
	if (!firing->dur_ns)
		row("", "fired by %s/%u at %s", firing->thread_name, firing->tid, start);
	else if (firing->kind == KUTAP_TRIGGER_REQUEST)
		print_request_firing(firing);
	else
		row("", "%s/%u stalled for %s%s from %s", firing->thread_name, firing->tid,
		    firing->total_ns ? "" : "at least ", DURATION_TEXT(kutap_firing_dur_ns(firing)),
		    start);
}

static const char *cgroup_of(const struct kutap_trace *trace, const struct kutap_thread *thread)
{
	return thread ? kutap_trace_cgroup_path(trace, thread->cgroup_id) : NULL;
}

static void print_busiest(const struct kutap_trace *trace, const struct kutap_gap *gap)
{
	const struct kutap_thread *thread = gap->busiest;
	const char *cgroup = cgroup_of(trace, thread);
	char who[LINE_BYTES] = "";

	if (!gap->sampled_events)
		return;
	if (thread)
		append_text(who, "%s/%u", thread->process_name, thread->pid);
	if (cgroup && strcmp(cgroup, "/") != 0)
		append_text(who, " (%s)",
			    kutap_trace_cgroup_names(trace, thread->cgroup_id)->label);
	row("", "  %s made %s of the %s events %s it", thread ? who : "interrupts",
	    COUNT_TEXT(gap->busiest_events), COUNT_TEXT(gap->sampled_events),
	    gap->flags & KUTAP_GAP_SAMPLED_AFTER ? "after" : "before");
}

static void print_losses(const struct kutap_trace *trace, const struct kutap_losses *losses)
{
	const struct kutap_loss_summary *summary = kutap_losses_summary(losses);
	const struct kutap_class_losses *class;
	const struct kutap_gap *gap;

	row("Lost events", "%s", COUNT_TEXT(summary->totals->lost_events));
	for (size_t i = 0; (class = kutap_losses_class(losses, i)); i++)
		row("", "%s: %s", class->name, COUNT_TEXT(class->lost_events));
	if (summary->gap_count)
		row("Lost time", "%s in %s gap%s", DURATION_TEXT(summary->totals->lost_ns),
		    COUNT_TEXT(summary->gap_count), summary->gap_count == 1 ? "" : "s");
	for (size_t i = 0; i < PRINTED_GAPS && (gap = kutap_losses_gap(losses, i)); i++) {
		row("", "CPU %u from %.6f s for %s: %s events", gap->cpu,
		    (double)gap->start_ns / 1e9, DURATION_TEXT(gap->dur_ns),
		    gap->lost_events ? COUNT_TEXT(gap->lost_events) : "an unknown number of");
		print_busiest(trace, gap);
	}
	if (summary->gap_count > PRINTED_GAPS)
		row("", "and %s more, which 'kutap spans --kind lost' lists",
		    COUNT_TEXT(summary->gap_count - PRINTED_GAPS));
}

static void print_stacks(const struct kutap_stack_info *info, const uint64_t counts[STACK_KINDS])
{
	row("Stacks", "of waits: %s, wakers: %s, samples: %s", COUNT_TEXT(counts[KUTAP_STACK_WAIT]),
	    COUNT_TEXT(counts[KUTAP_STACK_WAKER]), COUNT_TEXT(counts[KUTAP_STACK_SAMPLE]));
	if (info->min_wait_ns)
		row("", "taken for waits of %s or more", DURATION_TEXT(info->min_wait_ns));
	if (info->sample_period_ns)
		row("", "sampled every %s", DURATION_TEXT(info->sample_period_ns));
	if (info->skipped)
		row("", "%s skipped to bound the cost, with %s of waiting",
		    COUNT_TEXT(info->skipped), DURATION_TEXT(info->skipped_wait_ns));
	if (info->overwritten)
		row("", "%s overwritten", COUNT_TEXT(info->overwritten));
	if (info->not_unwound)
		row("", "%s could not be unwound", COUNT_TEXT(info->not_unwound));
}

static void print_text(const struct input *input, const struct kutap_losses *losses,
		       const uint64_t stack_counts[STACK_KINDS], bool selected)
{
	const struct kutap_totals *totals = kutap_losses_summary(losses)->totals;
	const struct kutap_info *info = kutap_trace_info(input->trace);
	const char *problem, *limitation;

	print_origin(input->trace);
	print_clock_steps(input->trace);
	if (info->firing)
		print_firing(info->firing);
	if (totals->events && !selected)
		row("Size", "%s, %.1f bytes an event", BYTES_TEXT(info->file_bytes),
		    (double)info->file_bytes / (double)totals->events);
	else
		row("Size", "%s", BYTES_TEXT(info->file_bytes));
	if (selected)
		row("Selected", "%s from %s; the counts are of the selection",
		    DURATION_TEXT(input->selection.to_ns - input->selection.from_ns),
		    DURATION_TEXT(input->selection.from_ns));
	row("Threads", "%s", COUNT_TEXT(totals->threads));
	row("Events", "%s", COUNT_TEXT(totals->events));
	if (kutap_trace_stack_info(input->trace))
		print_stacks(kutap_trace_stack_info(input->trace), stack_counts);
	print_losses(input->trace, losses);
	if (totals->unrecorded_ns)
		row("Unrecorded", "%s, summed over CPUs", DURATION_TEXT(totals->unrecorded_ns));
	if (totals->estimated_ns)
		row("Estimated", "%s, summed over CPUs", DURATION_TEXT(totals->estimated_ns));
	if (totals->clock_skew_ns)
		row("Clock skew", "at least %s between CPUs", DURATION_TEXT(totals->clock_skew_ns));
	row("Complete", "%s", info->complete ? "yes" : "no");
	for (size_t i = 0; (problem = kutap_trace_problem(input->trace, i)); i++)
		row(i ? "" : "Problems", "%s", problem);
	for (size_t i = 0; (limitation = kutap_trace_limitation(input->trace, i)); i++)
		row(i ? "" : "Limitations", "%s", limitation);
}

static void add_origin(struct json *json, const struct kutap_trace *trace)
{
	const struct kutap_info *info = kutap_trace_info(trace);

	kt_json_string(json, "host", info->host);
	kt_json_string(json, "kernel", info->kernel);
	kt_json_string(json, "architecture", info->architecture);
	kt_json_string(json, "cpu_model", info->cpu_model);
	kt_json_string(json, "clock", info->clock);
	kt_json_uint(json, "tick_ps", info->tick_ps);
	kt_json_string(json, "recorder_version", info->recorder_version);
	kt_json_string(json, "start_time", WALL_CLOCK_TEXT(trace, 0));
	kt_json_id(json, "start_unix_ns", info->start_unix_ns);
	kt_json_int(json, "utc_offset_s", info->utc_offset_s);
	kt_json_begin_array(json, "cpu_ids");
	for (uint32_t i = 0; i < info->cpu_count; i++)
		kt_json_uint(json, NULL, info->cpus[i]);
	kt_json_end_array(json);
	add_json_list(json, "hooks", info->hooks);
	add_json_list(json, "missing_hooks", info->missing_hooks);
}

static void add_clock_steps(struct json *json, const struct kutap_trace *trace)
{
	const struct kutap_clock_step *step;

	kt_json_begin_array(json, "clock_steps");
	for (size_t i = 0; (step = kutap_trace_clock_step(trace, i)); i++) {
		kt_json_begin_object(json, NULL);
		kt_json_int(json, "time_ns", step->time_ns);
		kt_json_int(json, "step_ns", step->step_ns);
		kt_json_end_object(json);
	}
	kt_json_end_array(json);
}

static void add_busiest(struct json *json, const struct kutap_trace *trace,
			const struct kutap_gap *gap)
{
	const struct kutap_thread *thread = gap->busiest;
	const char *cgroup = cgroup_of(trace, thread);

	if (!gap->sampled_events) {
		kt_json_null(json, "busiest");
		return;
	}
	kt_json_begin_object(json, "busiest");
	kt_json_string(json, "kind", thread ? "process" : "interrupts");
	if (thread) {
		kt_json_uint(json, "pid", thread->pid);
		kt_json_string(json, "process", thread->process_name);
	}
	if (cgroup)
		kt_json_string(json, "cgroup", cgroup);
	kt_json_uint(json, "events", gap->busiest_events);
	kt_json_uint(json, "out_of", gap->sampled_events);
	kt_json_end_object(json);
}

static void add_losses(struct json *json, const struct kutap_trace *trace,
		       const struct kutap_losses *losses)
{
	const struct kutap_class_losses *class;
	const struct kutap_cpu_losses *cpu;
	const struct kutap_gap *gap;

	kt_json_begin_array(json, "lost_by_class");
	for (size_t i = 0; (class = kutap_losses_class(losses, i)); i++) {
		kt_json_begin_object(json, NULL);
		kt_json_string(json, "class", class->name);
		kt_json_uint(json, "lost_events", class->lost_events);
		kt_json_end_object(json);
	}
	kt_json_end_array(json);

	kt_json_begin_array(json, "lost_by_cpu");
	for (size_t i = 0; (cpu = kutap_losses_cpu(losses, i)); i++) {
		if (!cpu->lost_events && !cpu->lost_ns && !cpu->unrecorded_ns)
			continue;
		kt_json_begin_object(json, NULL);
		kt_json_uint(json, "cpu", cpu->cpu);
		kt_json_uint(json, "lost_events", cpu->lost_events);
		kt_json_int(json, "lost_ns", cpu->lost_ns);
		kt_json_int(json, "unrecorded_ns", cpu->unrecorded_ns);
		kt_json_end_object(json);
	}
	kt_json_end_array(json);

	kt_json_uint(json, "gap_count", kutap_losses_summary(losses)->gap_count);
	kt_json_begin_array(json, "gaps");
	for (size_t i = 0; (gap = kutap_losses_gap(losses, i)); i++) {
		kt_json_begin_object(json, NULL);
		kt_json_int(json, "start_ns", gap->start_ns);
		kt_json_int(json, "dur_ns", gap->dur_ns);
		kt_json_uint(json, "cpu", gap->cpu);
		if (gap->lost_events)
			kt_json_int(json, "lost_events", gap->lost_events);
		else
			kt_json_null(json, "lost_events");
		add_busiest(json, trace, gap);
		kt_json_end_object(json);
	}
	kt_json_end_array(json);
}

static void add_firing(struct json *json, const struct kutap_firing *firing)
{
	if (!firing) {
		kt_json_null(json, "firing");
		return;
	}
	kt_json_begin_object(json, "firing");
	kt_json_string(json, "rule", firing->rule);
	kt_json_int(json, "start_ns", firing->start_ns);
	kt_json_int(json, "dur_ns", firing->dur_ns);
	kt_json_uint(json, "tid", firing->tid);
	kt_json_uint(json, "pid", firing->pid);
	kt_json_string(json, "comm", firing->thread_name);
	kt_json_uint(json, "uid", firing->uid);
	kt_json_bool(json, "unfinished", firing->unfinished);
	if (firing->kind)
		kt_json_string(json, "kind", kutap_trigger_kind_name(firing->kind));
	if (firing->port)
		kt_json_uint(json, "port", firing->port);
	if (firing->kind && firing->total_ns)
		kt_json_int(json, "total_ns", firing->total_ns);
	kt_json_end_object(json);
}

static void add_stacks(struct json *json, const struct kutap_stack_info *info,
		       const uint64_t counts[STACK_KINDS])
{
	if (!info) {
		kt_json_null(json, "stacks");
		return;
	}
	kt_json_begin_object(json, "stacks");
	kt_json_uint(json, "waits", counts[KUTAP_STACK_WAIT]);
	kt_json_uint(json, "wakers", counts[KUTAP_STACK_WAKER]);
	kt_json_uint(json, "samples", counts[KUTAP_STACK_SAMPLE]);
	kt_json_int(json, "min_wait_ns", info->min_wait_ns);
	kt_json_int(json, "sample_period_ns", info->sample_period_ns);
	kt_json_bool(json, "kernel_only", info->flags & KUTAP_STACKS_KERNEL_ONLY);
	kt_json_uint(json, "skipped", info->skipped);
	kt_json_int(json, "skipped_wait_ns", info->skipped_wait_ns);
	kt_json_uint(json, "overwritten", info->overwritten);
	kt_json_uint(json, "not_unwound", info->not_unwound);
	kt_json_end_object(json);
}

static void print_json(const struct input *input, const struct kutap_losses *losses,
		       const uint64_t stack_counts[STACK_KINDS])
{
	const struct kutap_totals *totals = kutap_losses_summary(losses)->totals;
	const struct kutap_info *info = kutap_trace_info(input->trace);
	struct json *json = &(struct json){ 0 };
	const char *problem, *limitation;

	kt_json_begin_object(json, NULL);
	kt_json_string(json, "source", kutap_source_name(info->source));
	kt_json_uint(json, "cpus", info->cpu_count);
	kt_json_int(json, "duration_ns", info->duration_ns);
	kt_json_uint(json, "events", totals->events);
	kt_json_uint(json, "lost_events", totals->lost_events);
	kt_json_bool(json, "complete", info->complete);
	kt_json_uint(json, "threads", totals->threads);
	kt_json_uint(json, "file_bytes", info->file_bytes);
	kt_json_int(json, "from_ns", input->selection.from_ns);
	kt_json_int(json, "to_ns", input->selection.to_ns);
	kt_json_int(json, "lost_ns", totals->lost_ns);
	kt_json_int(json, "unrecorded_ns", totals->unrecorded_ns);
	kt_json_int(json, "estimated_ns", totals->estimated_ns);
	kt_json_int(json, "clock_skew_ns", totals->clock_skew_ns);
	add_origin(json, input->trace);
	add_clock_steps(json, input->trace);
	add_losses(json, input->trace, losses);
	add_firing(json, info->firing);
	add_stacks(json, kutap_trace_stack_info(input->trace), stack_counts);
	kt_json_begin_array(json, "problems");
	for (size_t i = 0; (problem = kutap_trace_problem(input->trace, i)); i++)
		kt_json_string(json, NULL, problem);
	kt_json_end_array(json);
	kt_json_begin_array(json, "limitations");
	for (size_t i = 0; (limitation = kutap_trace_limitation(input->trace, i)); i++)
		kt_json_string(json, NULL, limitation);
	kt_json_end_array(json);
	kt_json_end_object(json);
}

static int run_info(struct arguments *arguments)
{
	struct kutap_losses_options options = { .size = sizeof(options) };
	struct kutap_losses *losses = NULL;
	uint64_t stack_counts[STACK_KINDS];
	struct kutap_error error;
	const struct input *input;
	int status = STATUS_OK;
	bool selected;

	next_option(arguments); /* takes them all, since none is this command's own */
	input = input_open(arguments);
	selected = selectors_given(&arguments->selectors);
	options.selection = selected ? &input->selection : NULL;
	/* Damage is looked for in the whole file, whatever the selection. */
	if ((selected && (kutap_trace_count(input->trace, NULL, NULL, &error) ||
			  kutap_stacks_count(input->trace, NULL, NULL, 0, &error))) ||
	    kutap_stacks_count(input->trace, options.selection, stack_counts, STACK_KINDS,
			       &error) ||
	    kutap_losses_open(input->trace, &options, &losses, &error))
		status = fail_with(&error);
	else if (arguments->as_json)
		print_json(input, losses, stack_counts);
	else
		print_text(input, losses, stack_counts, selected);
	kutap_losses_close(losses);
	return status;
}

static const struct command_option info_options[] = {
	{ "json", KEY_JSON, NULL, "Print one object, with times in nanoseconds" },
	{ 0 },
};

static const struct command_example info_examples[] = {
	{ "kutap info trace.kutap", "Where and when it was recorded, and what was lost." },
	{ "kutap info trace.kutap --json | jq -e '.complete and .lost_events == 0'",
	  "Fail a script unless nothing is missing." },
	{ 0 },
};

const struct command info_command = {
	.name = "info",
	.summary = "Say what a trace holds, and whether it is sound",
	.usage = "[OPTION]... FILE",
	.description =
		"Reads the whole file, so any damage is found. A trace that is cut short or damaged "
		"still opens: it is reported as not complete, and the exit status is 0. Selectors "
		"narrow the counts. FILE may be - for standard input.",
	.options = info_options,
	.examples = info_examples,
	.selects = true,
	.run = run_info,
};
