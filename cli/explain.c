/* SPDX-License-Identifier: MIT */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "present/container.h"
#include "present/request.h"
#include "present/stack.h"
#include "present/stall.h"

#define DEFAULT_TOP 5
#define DEFAULT_TOP_INTERVALS 3

#define INDENT 3
#define DURATION_COLUMNS 9
#define SHARE_COLUMNS 6
#define PART_INDENT (INDENT + DURATION_COLUMNS + SHARE_COLUMNS + 2)

enum {
	KEY_MARK = FIRST_LONG_KEY,
	KEY_REQUEST,
	KEY_TOP,
	KEY_MIN_DELAY,
	KEY_ALL_PARTS,
};

struct stall_printer {
	const struct kutap_trace *trace;
	const char *path; /* for the command that draws it */
	bool all_parts;
	struct json json;
};

static void print_stall_line(const struct kt_stall_line *line, void *context)
{
	const struct kutap_stall *stall = context;
	int column = PART_INDENT - 2, indent = PART_INDENT;

	if (line->is_root) {
		printf("%*s|", PART_INDENT, "");
		print_right(DURATION_TEXT(line->dur_ns), DURATION_COLUMNS);
		column = PART_INDENT + 1 + DURATION_COLUMNS;
		indent = column + 2;
	} else {
		print_right(DURATION_TEXT(line->dur_ns), INDENT + DURATION_COLUMNS);
		print_right(PERCENT_TEXT((double)line->dur_ns, (double)stall->dur_ns),
			    SHARE_COLUMNS);
	}
	print_words(line->text, &column, indent);
	if (*line->remarks && column + 1 + text_columns(line->remarks) > PROSE_COLUMNS)
		printf("\n%*s%s", indent, "", line->remarks);
	else if (*line->remarks)
		printf(" %s", line->remarks);
	putchar('\n');
	print_paragraph(line->note, indent);
	if (*line->code)
		print_paragraph(PHRASE("in %s", line->code), indent);
}

static char *render_command(const struct stall_printer *printer, const struct kutap_stall *stall)
{
	return check_allocation(kt_stall_render_command(stall, printer->path, "stall.png"));
}

/* `lead` comes before the title, as in "1. ". */
static void print_stall(const struct stall_printer *printer, const char *lead,
			const struct kutap_stall *stall)
{
	char *origin = check_allocation(kt_stall_origin(printer->trace, stall));
	char *command = render_command(printer, stall);

	printf("%s%s\n", lead, stall->title);
	if (!stall->request)
		print_paragraph(origin, INDENT);
	print_paragraph(stall->verdict, INDENT);
	print_paragraph(stall->note, INDENT);
	if (stall->request)
		print_paragraph(origin, INDENT);
	putchar('\n');
	kt_stall_visit_lines(stall, printer->all_parts, print_stall_line, (void *)stall);
	printf("\n%*s%s\n", INDENT, "", command);
	free(origin);
	free(command);
}

static const char *cgroup_of(const struct kutap_trace *trace, const struct kutap_thread *thread)
{
	return thread->cgroup_id ? kutap_trace_cgroup_path(trace, thread->cgroup_id) : NULL;
}

static void add_text(struct json *json, const char *key, const char *text)
{
	if (text && *text)
		kt_json_string(json, key, text);
}

static void add_thread(struct json *json, const struct kutap_thread *thread)
{
	kt_json_uint(json, "pid", thread->pid);
	kt_json_uint(json, "tid", thread->tid);
	kt_json_string(json, "comm", thread->name);
	kt_json_string(json, "process", thread->process_name);
}

static void add_resource(struct json *json, const struct kutap_resource *resource)
{
	kt_json_begin_object(json, "resource");
	kt_json_string(json, "kind", kutap_resource_kind_name(resource->kind));
	kt_json_string(json, "name", resource->name);
	add_text(json, "device", resource->device);
	add_text(json, "limit", resource->limit);
	if (resource->peer) {
		kt_json_begin_object(json, "peer");
		add_thread(json, resource->peer);
		kt_json_end_object(json);
	}
	kt_json_end_object(json);
}

static void add_part(struct stall_printer *printer, const char *key, const struct kutap_part *part,
		     bool is_root)
{
	struct json *json = &printer->json;

	kt_json_begin_object(json, key);
	kt_json_string(json, "cause", kutap_cause_name(part->cause));
	kt_json_int(json, "dur_ns", part->dur_ns);
	kt_json_bool(json, "inferred", part->flags & KUTAP_PART_INFERRED);
	kt_json_bool(json, "delay", part->flags & KUTAP_PART_DELAY);
	if (is_root) {
		kt_json_uint(json, "thread_tid", part->thread->tid);
		kt_json_string(json, "thread_name", part->thread->name);
	}
	if (part->culprit) {
		kt_json_uint(json, "tid", part->culprit->tid);
		kt_json_uint(json, "pid", part->culprit->pid);
		add_text(json, "cgroup", cgroup_of(printer->trace, part->culprit));
		kt_json_container_members(
			json, kutap_trace_cgroup_names(printer->trace, part->culprit->cgroup_id));
	}
	add_text(json, "name", part->name);
	add_text(json, "call", part->call_name);
	add_text(json, "wait_channel", part->wait_channel);
	if (part->cpu != KUTAP_NO_CPU)
		kt_json_uint(json, "cpu", part->cpu);
	if (part->futex)
		kt_json_hex(json, "futex", part->futex);
	if (part->resource)
		add_resource(json, part->resource);
	add_text(json, "peer", part->peer);
	add_text(json, "code", part->code);
	kt_json_stack(json, "stack", part->frames, part->frame_count);
	kt_json_stack(json, "waker_stack", part->waker_frames, part->waker_frame_count);
	if (part->flags & KUTAP_PART_REMAINDER)
		kt_json_bool(json, "remainder", true);
	if (part->count) {
		kt_json_uint(json, "count", part->count);
		kt_json_int(json, "longest_start_ns", part->longest_start_ns);
		kt_json_int(json, "longest_ns", part->longest_ns);
	}
	kt_json_string(json, "text", part->text);
	add_text(json, "note", part->note);
	if (part->waker_count) {
		kt_json_begin_array(json, "waker_tids");
		for (size_t i = 0; i < part->waker_count; i++)
			kt_json_uint(json, NULL, part->wakers[i]->tid);
		kt_json_end_array(json);
	}
	if (part->hop_count) {
		kt_json_begin_array(json, "hops");
		for (size_t i = 0; i < part->hop_count; i++)
			add_part(printer, NULL, part->hops[i], true);
		kt_json_end_array(json);
	}
	if (part->root_count) {
		kt_json_begin_array(json, "roots");
		for (size_t i = 0; i < part->root_count; i++)
			add_part(printer, NULL, part->roots[i], true);
		kt_json_end_array(json);
	}
	kt_json_end_object(json);
}

static void add_culprit_and_victims(struct stall_printer *printer, const struct kutap_stall *stall)
{
	struct json *json = &printer->json;

	if (stall->culprit) {
		kt_json_begin_object(json, "culprit");
		add_thread(json, stall->culprit);
		add_text(json, "cgroup", cgroup_of(printer->trace, stall->culprit));
		kt_json_identity_members(json, printer->trace, stall->culprit,
					 kt_stall_middle_ns(stall));
		add_text(json, "peer", stall->culprit_peer);
		kt_json_end_object(json);
	}
	kt_json_begin_array(json, "victims");
	for (size_t i = 0; i < stall->victim_count; i++) {
		kt_json_begin_object(json, NULL);
		add_thread(json, stall->victims[i]->thread);
		kt_json_identity_members(json, printer->trace, stall->victims[i]->thread,
					 kt_stall_middle_ns(stall));
		kt_json_int(json, "delay_ns", stall->victims[i]->delay_ns);
		kt_json_end_object(json);
	}
	kt_json_end_array(json);
}

static void add_stall(struct stall_printer *printer, const char *key,
		      const struct kutap_stall *stall)
{
	struct json *json = &printer->json;
	char *command = render_command(printer, stall);

	kt_json_begin_object(json, key);
	kt_json_string(json, "kind", kutap_stall_kind_name(stall->kind));
	kt_json_uint(json, "tid", stall->thread->tid);
	kt_json_uint(json, "pid", stall->thread->pid);
	kt_json_string(json, "comm", stall->thread->name);
	kt_json_string(json, "process", stall->thread->process_name);
	add_text(json, "cgroup", cgroup_of(printer->trace, stall->thread));
	kt_json_identity_members(json, printer->trace, stall->thread, kt_stall_middle_ns(stall));
	kt_json_int(json, "start_ns", stall->start_ns);
	kt_json_int(json, "dur_ns", stall->dur_ns);
	kt_json_int(json, "delay_ns", stall->delay_ns);
	add_text(json, "label", stall->label);
	if (stall->kind == KUTAP_STALL_INTERVAL)
		kt_json_id(json, "id", stall->id);
	kt_json_string(json, "title", stall->title);
	kt_json_string(json, "verdict", stall->verdict);
	kt_json_string(json, "reason", stall->reason);
	add_text(json, "advice", stall->advice);
	add_text(json, "note", stall->note);
	if (stall->request) {
		kt_json_begin_object(json, "request");
		kt_json_request_members(json, stall->request);
		kt_json_end_object(json);
		kt_json_uint(json, "requests", stall->request_count);
		if (stall->usual_ns)
			kt_json_int(json, "usual_ns", stall->usual_ns);
	}
	add_culprit_and_victims(printer, stall);
	if (stall->root_cause)
		add_part(printer, "root_cause", stall->root_cause, true);
	kt_json_begin_array(json, "parts");
	for (size_t i = 0; i < stall->part_count; i++)
		add_part(printer, NULL, stall->parts[i], false);
	kt_json_end_array(json);
	kt_json_string(json, "render", command);
	kt_json_end_object(json);
	free(command);
}

static int print_json(struct stall_printer *printer, struct kutap_explanation *explanation,
		      struct kutap_error *error)
{
	struct json *json = &printer->json;
	const struct kutap_stall *stall;
	const char *text;
	int result = 0;

	kt_json_begin_object(json, NULL);
	kt_json_string(json, "summary", kutap_explanation_summary(explanation));
	kt_json_begin_array(json, "notes");
	for (size_t i = 0; (text = kutap_explanation_note(explanation, i)); i++)
		kt_json_string(json, NULL, text);
	kt_json_end_array(json);
	kt_json_begin_array(json, "stalls");
	for (size_t i = 0; !stdout_failed() &&
			   (result = kutap_explanation_stall(explanation, i, &stall, error)) > 0;
	     i++)
		add_stall(printer, NULL, stall);
	kt_json_end_array(json);
	if (result >= 0 && (result = kutap_explanation_median(explanation, &stall, error)) > 0)
		add_stall(printer, "median", stall);
	kt_json_end_object(json);
	return result;
}

static int print_text(const struct stall_printer *printer, struct kutap_explanation *explanation,
		      struct kutap_error *error)
{
	const struct kutap_stall *stall, *median;
	int result = kutap_explanation_median(explanation, &median, error);
	bool summed_up = false;

	for (size_t i = 0; result >= 0 && !stdout_failed(); i++) {
		result = kutap_explanation_stall(explanation, i, &stall, error);
		if (!summed_up && (result <= 0 || stall->kind != KUTAP_STALL_FIRING)) {
			fputs(i ? "\n" : "", stdout);
			print_paragraph(kutap_explanation_summary(explanation), 0);
			summed_up = true;
		}
		if (result <= 0)
			break;
		if (median && median->start_ns == stall->start_ns &&
		    median->dur_ns == stall->dur_ns)
			median = NULL;
		print_stall(printer, PHRASE("%s%zu. ", summed_up ? "\n" : "", i + 1), stall);
	}
	if (result >= 0 && median)
		print_stall(printer, "\nThe median: ", median);
	for (size_t i = 0; result >= 0 && kutap_explanation_note(explanation, i); i++) {
		int column = printf("\nNote:") - 1;

		print_words(kutap_explanation_note(explanation, i), &column, INDENT);
		putchar('\n');
	}
	return result;
}

/* Ports, pods and containers narrow the search for stalls. The others ask about each thread. */
static bool names_single_threads(const struct selectors *selectors)
{
	return selectors->tids.count || selectors->pids.count || selectors->comms.count ||
	       selectors->cgroups.count;
}

static int run_explain(struct arguments *arguments)
{
	const struct input *input = &arguments->input;
	struct kutap_explanation_options options = { sizeof(options), &input->selection };
	struct kutap_explanation *explanation;
	struct stall_printer printer = { 0 };
	struct kutap_error error;
	bool has_ports;
	int key, result;

	while ((key = next_option(arguments))) {
		if (key == KEY_MARK)
			options.label = arguments->value;
		else if (key == KEY_REQUEST)
			options.request_id = option_number(arguments, 1, INT64_MAX);
		else if (key == KEY_TOP)
			options.max_stalls = option_number(arguments, 1, UINT32_MAX);
		else if (key == KEY_MIN_DELAY)
			options.min_delay_ns = option_duration_ns(arguments) ?: 1;
		else
			printer.all_parts = true;
	}
	has_ports = arguments->selectors.ports.count;
	if (options.min_delay_ns &&
	    (options.label || (names_single_threads(&arguments->selectors) && !has_ports)))
		return misuse("--min-delay is for finding stalls, so it does not go with --mark or "
			      "with selected threads");
	if (options.label && (options.request_id || has_ports))
		return misuse(
			"--mark chooses intervals, so it does not go with --request or --port");
	if (!options.max_stalls && !arguments->as_json)
		options.max_stalls = options.label ? DEFAULT_TOP_INTERVALS : DEFAULT_TOP;
	printer.trace = input_open(arguments)->trace;
	printer.path = arguments->operands[0];
	result = kutap_explanation_open(input->trace, &options, &explanation, &error);
	if (!result)
		result = arguments->as_json ? print_json(&printer, explanation, &error)
					    : print_text(&printer, explanation, &error);
	kutap_explanation_close(explanation);
	return result < 0 ? fail("%s: %s", input->name, error.message) : STATUS_OK;
}

static const struct command_option explain_options[] = {
	{ "mark", KEY_MARK, "LABEL",
	  "Explain the slowest intervals with this label, or requests of this RPC method" },
	{ "request", KEY_REQUEST, "ID", "Explain this request, as 'kutap requests' lists it" },
	{ "top", KEY_TOP, "N",
	  "This many stalls (default: 5, or 3 intervals; with --json, 10 that are found, or every "
	  "thread or interval)" },
	{ "min-delay", KEY_MIN_DELAY, "TIME",
	  "Find stalls with at least this much delay (default: 10ms; for a request, "
	  "usually 100ms)" },
	{ "all-parts", KEY_ALL_PARTS, NULL, "List even the smallest parts of each stall" },
	{ "json", KEY_JSON, NULL, "Print one object, with times in nanoseconds" },
	{ 0 },
};

static const struct command_example explain_examples[] = {
	{ "kutap explain trace.kutap", "The worst stalls on the machine, and their causes." },
	{ "kutap explain trace.kutap --port 5432", "Only the stalled requests to one service." },
	{ "kutap explain trace.kutap --tid 4312 --from 14:03:07.1 --to 14:03:07.3",
	  "What one thread did, and waited for, while a request was slow." },
	{ "kutap explain trace.kutap --mark checkout",
	  "The slowest of the intervals that a program marked, beside the median one." },
	{ 0 },
};

const struct command explain_command = {
	.name = "explain",
	.summary = "Say why a request or thread was slow",
	.usage = "[OPTION]... FILE",
	.description =
		"Splits the time of a request or thread into parts that add up, and follows it through "
		"locks, pipes and local sockets to the culprit. With no threads selected and no --mark, "
		"finds the worst stalls by itself: whatever fired a trigger, then stalled requests, then "
		"threads. Each ends with the command that draws it. FILE may be - for standard input.",
	.options = explain_options,
	.examples = explain_examples,
	.selects = true,
	.takes_ports = true,
	.run = run_explain,
};
