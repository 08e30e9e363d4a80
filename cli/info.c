/* SPDX-License-Identifier: MIT */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "input.h"
#include "json.h"
#include "stats/columns.h"
#include "survey.h"
#include "text.h"

#define LABEL_COLUMNS 14
#define PAGE_COLUMNS 80
#define PRINTED_GAPS 5
#define PRINTED_STEPS 5

enum {
	KEY_JSON = FIRST_LONG_KEY
};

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
		    DURATION_TEXT(llabs(step->step_ns)), MOMENT_TEXT(step->time_ns));
	}
}

static void print_firing(const struct kutap_firing *firing)
{
	const char *start = DURATION_TEXT(firing->start_ns);

	row("Trigger", "%s", firing->rule);
	if (!firing->dur_ns)
		row("", "fired by %s/%u at %s", firing->thread_name, firing->tid, start);
	else
		row("", "%s/%u stalled for %s%s from %s", firing->thread_name, firing->tid,
		    firing->unfinished ? "at least " : "", DURATION_TEXT(firing->dur_ns), start);
}

static const char *cgroup_of(const struct kutap_trace *trace, const struct kutap_thread *thread)
{
	return thread ? kutap_trace_cgroup_path(trace, thread->cgroup_id) : NULL;
}

static void print_busiest(const struct kutap_trace *trace, const struct busiest *busiest,
			  const char *side)
{
	const struct kutap_thread *thread = busiest->thread;
	const char *cgroup = cgroup_of(trace, thread);
	char who[LINE_BYTES] = "";

	if (!busiest->out_of)
		return;
	if (thread)
		append_text(who, "%s/%u", thread->process_name, thread->pid);
	if (cgroup && strcmp(cgroup, "/") != 0)
		append_text(who, " (%s)", cgroup);
	row("", "  %s made %s of the %s events %s it", thread ? who : "interrupts",
	    COUNT_TEXT(busiest->events), COUNT_TEXT(busiest->out_of), side);
}

static void print_losses(const struct kutap_trace *trace, const struct survey *survey)
{
	size_t printed = survey->kept_gaps < PRINTED_GAPS ? survey->kept_gaps : PRINTED_GAPS;

	row("Lost events", "%s", COUNT_TEXT(survey->totals.lost_events));
	for (size_t i = 0; i < survey->class_count; i++)
		row("", "%s: %s", survey->classes[i].name, COUNT_TEXT(survey->classes[i].events));
	if (survey->gap_count)
		row("Lost time", "%s in %s gap%s", DURATION_TEXT(survey->totals.lost_ns),
		    COUNT_TEXT(survey->gap_count), survey->gap_count == 1 ? "" : "s");
	for (size_t i = 0; i < printed; i++) {
		const struct gap *gap = &survey->gaps[i];

		row("", "CPU %u from %.6f s for %s: %s events", gap->cpu,
		    (double)gap->start_ns / 1e9, DURATION_TEXT(gap->dur_ns),
		    gap->lost_events ? COUNT_TEXT(gap->lost_events) : "an unknown number of");
		print_busiest(trace, &gap->busiest, survey->looks_after_gaps ? "after" : "before");
	}
	if (survey->gap_count > printed)
		row("", "and %s more, which 'kutap spans --kind lost' lists",
		    COUNT_TEXT(survey->gap_count - printed));
}

static void print_text(const struct input *input, const struct survey *survey, bool selected)
{
	const struct kutap_totals *totals = &survey->totals;
	const struct kutap_info *info = survey->info;
	const char *problem;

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
	print_losses(input->trace, survey);
	if (totals->unrecorded_ns)
		row("Unrecorded", "%s, summed over CPUs", DURATION_TEXT(totals->unrecorded_ns));
	if (totals->estimated_ns)
		row("Estimated", "%s, summed over CPUs", DURATION_TEXT(totals->estimated_ns));
	if (totals->clock_skew_ns)
		row("Clock skew", "at least %s between CPUs", DURATION_TEXT(totals->clock_skew_ns));
	row("Complete", "%s", info->complete ? "yes" : "no");
	for (size_t i = 0; (problem = kutap_trace_problem(input->trace, i)); i++)
		row(i ? "" : "Problems", "%s", problem);
}

static void add_list(struct json *json, const char *key, const char *list)
{
	json_begin_array(json, key);
	while (*list) {
		size_t bytes = strcspn(list, ",");

		json_text(json, NULL, list, bytes);
		list += bytes + (list[bytes] == ',');
	}
	json_end_array(json);
}

static void add_origin(struct json *json, const struct kutap_trace *trace)
{
	const struct kutap_info *info = kutap_trace_info(trace);

	json_string(json, "host", info->host);
	json_string(json, "kernel", info->kernel);
	json_string(json, "architecture", info->architecture);
	json_string(json, "cpu_model", info->cpu_model);
	json_string(json, "clock", info->clock);
	json_uint(json, "tick_ps", info->tick_ps);
	json_string(json, "recorder_version", info->recorder_version);
	json_string(json, "start_time", WALL_CLOCK_TEXT(trace, 0));
	json_id(json, "start_unix_ns", info->start_unix_ns);
	json_int(json, "utc_offset_s", info->utc_offset_s);
	json_begin_array(json, "cpu_ids");
	for (uint32_t i = 0; i < info->cpu_count; i++)
		json_uint(json, NULL, info->cpus[i]);
	json_end_array(json);
	add_list(json, "hooks", info->hooks);
	add_list(json, "missing_hooks", info->missing_hooks);
}

static void add_clock_steps(struct json *json, const struct kutap_trace *trace)
{
	const struct kutap_clock_step *step;

	json_begin_array(json, "clock_steps");
	for (size_t i = 0; (step = kutap_trace_clock_step(trace, i)); i++) {
		json_begin_object(json, NULL);
		json_int(json, "time_ns", step->time_ns);
		json_int(json, "step_ns", step->step_ns);
		json_end_object(json);
	}
	json_end_array(json);
}

static void add_busiest(struct json *json, const struct kutap_trace *trace,
			const struct busiest *busiest)
{
	const struct kutap_thread *thread = busiest->thread;
	const char *cgroup = cgroup_of(trace, thread);

	if (!busiest->out_of) {
		json_null(json, "busiest");
		return;
	}
	json_begin_object(json, "busiest");
	json_string(json, "kind", thread ? "process" : "interrupts");
	if (thread) {
		json_uint(json, "pid", thread->pid);
		json_string(json, "process", thread->process_name);
	}
	if (cgroup)
		json_string(json, "cgroup", cgroup);
	json_uint(json, "events", busiest->events);
	json_uint(json, "out_of", busiest->out_of);
	json_end_object(json);
}

static void add_losses(struct json *json, const struct kutap_trace *trace,
		       const struct survey *survey)
{
	json_begin_array(json, "lost_by_class");
	for (size_t i = 0; i < survey->class_count; i++) {
		json_begin_object(json, NULL);
		json_string(json, "class", survey->classes[i].name);
		json_uint(json, "lost_events", survey->classes[i].events);
		json_end_object(json);
	}
	json_end_array(json);

	json_begin_array(json, "lost_by_cpu");
	for (uint32_t i = 0; i < survey->info->cpu_count; i++) {
		const struct cpu_losses *losses = &survey->cpus[i];

		if (!losses->lost_events && !losses->lost_ns && !losses->unrecorded_ns)
			continue;
		json_begin_object(json, NULL);
		json_uint(json, "cpu", survey->info->cpus[i]);
		json_uint(json, "lost_events", losses->lost_events);
		json_int(json, "lost_ns", losses->lost_ns);
		json_int(json, "unrecorded_ns", losses->unrecorded_ns);
		json_end_object(json);
	}
	json_end_array(json);

	json_uint(json, "gap_count", survey->gap_count);
	json_begin_array(json, "gaps");
	for (size_t i = 0; i < survey->kept_gaps; i++) {
		const struct gap *gap = &survey->gaps[i];

		json_begin_object(json, NULL);
		json_int(json, "start_ns", gap->start_ns);
		json_int(json, "dur_ns", gap->dur_ns);
		json_uint(json, "cpu", gap->cpu);
		if (gap->lost_events)
			json_int(json, "lost_events", gap->lost_events);
		else
			json_null(json, "lost_events");
		add_busiest(json, trace, &gap->busiest);
		json_end_object(json);
	}
	json_end_array(json);
}

static void add_firing(struct json *json, const struct kutap_firing *firing)
{
	if (!firing) {
		json_null(json, "firing");
		return;
	}
	json_begin_object(json, "firing");
	json_string(json, "rule", firing->rule);
	json_int(json, "start_ns", firing->start_ns);
	json_int(json, "dur_ns", firing->dur_ns);
	json_uint(json, "tid", firing->tid);
	json_uint(json, "pid", firing->pid);
	json_string(json, "comm", firing->thread_name);
	json_uint(json, "uid", firing->uid);
	json_bool(json, "unfinished", firing->unfinished);
	json_end_object(json);
}

static void print_json(const struct input *input, const struct survey *survey)
{
	const struct kutap_totals *totals = &survey->totals;
	const struct kutap_info *info = survey->info;
	struct json *json = &(struct json){ 0 };
	const char *problem;

	json_begin_object(json, NULL);
	json_string(json, "source", kutap_source_name(info->source));
	json_uint(json, "cpus", info->cpu_count);
	json_int(json, "duration_ns", info->duration_ns);
	json_uint(json, "events", totals->events);
	json_uint(json, "lost_events", totals->lost_events);
	json_bool(json, "complete", info->complete);
	json_uint(json, "threads", totals->threads);
	json_uint(json, "file_bytes", info->file_bytes);
	json_int(json, "from_ns", input->selection.from_ns);
	json_int(json, "to_ns", input->selection.to_ns);
	json_int(json, "lost_ns", totals->lost_ns);
	json_int(json, "unrecorded_ns", totals->unrecorded_ns);
	json_int(json, "estimated_ns", totals->estimated_ns);
	json_int(json, "clock_skew_ns", totals->clock_skew_ns);
	add_origin(json, input->trace);
	add_clock_steps(json, input->trace);
	add_losses(json, input->trace, survey);
	add_firing(json, info->firing);
	json_begin_array(json, "problems");
	for (size_t i = 0; (problem = kutap_trace_problem(input->trace, i)); i++)
		json_string(json, NULL, problem);
	json_end_array(json);
	json_end_object(json);
}

static int run_info(struct arguments *arguments)
{
	struct kutap_error error;
	struct survey survey;
	struct input input;
	bool as_json = false, selected;
	int status;

	while (next_option(arguments))
		as_json = true;
	status = input_open(&input, only_operand(arguments, "the trace file"),
			    &arguments->selectors);
	if (status)
		return status;
	selected = selectors_given(&arguments->selectors);
	if (survey_trace(&survey, input.trace, selected ? &input.selection : NULL, &error))
		status = fail_with(&error);
	else if (as_json)
		print_json(&input, &survey);
	else
		print_text(&input, &survey, selected);
	survey_free(&survey);
	input_close(&input);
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
