/* SPDX-License-Identifier: MIT */
#include <stdio.h>

#include "base/hooks.h"
#include "command.h"
#include "present/container.h"
#include "present/light.h"
#include "stats/tables.h"

#define DEFAULT_TOP 20
#define DEFAULT_HISTOGRAMS 5

enum {
	KEY_BY = FIRST_LONG_KEY,
	KEY_TOP,
	KEY_SORT,
	KEY_HISTOGRAM,
};

static const char *const orders[] = { "default", "total", "cpu", "count", "p99", "max", NULL };

static bool is_of_cgroups(enum kutap_table table)
{
	return table == KUTAP_TABLE_CGROUP || table == KUTAP_TABLE_CONTAINER ||
	       table == KUTAP_TABLE_POD;
}

static void add_identity(struct json *json, const struct kutap_trace *trace,
			 const struct kutap_row *row, enum kutap_table table)
{
	static const char *const details[] = {
		[KUTAP_TABLE_ERRNO] = "syscall", [KUTAP_TABLE_INTERRUPT] = "kind",
		[KUTAP_TABLE_SYMBOL] = "where",	 [KUTAP_TABLE_SERVICE] = "side",
		[KUTAP_TABLE_WAIT] = "detail",	 [KUTAP_TABLE_RESOURCE] = "kind",
	};

	if (table == KUTAP_TABLE_CPU)
		return kt_json_uint(json, "cpu", row->id);
	kt_json_string(json, "name", row->name);
	if (row->thread && table != KUTAP_TABLE_PROCESS)
		kt_json_uint(json, "tid", row->thread->tid);
	if (row->thread) {
		kt_json_uint(json, "pid", row->thread->pid);
		kt_json_identity_members(json, trace, row->thread, -1);
	}
	if (is_of_cgroups(table)) {
		struct kutap_cgroup_names names = *kutap_trace_cgroup_names(trace, row->id);

		if (table == KUTAP_TABLE_POD)
			names.container = "";
		kt_json_container_members(json, &names);
	}
	if (table == KUTAP_TABLE_CGROUP)
		kt_json_id(json, "id", row->id);
	if (table == KUTAP_TABLE_ERRNO || table == KUTAP_TABLE_INTERRUPT)
		kt_json_uint(json, "number", row->id);
	if (table == KUTAP_TABLE_SERVICE && *row->container)
		kt_json_string(json, "replica", row->container);
	if (table == KUTAP_TABLE_SERVICE && row->id)
		kt_json_uint(json, "port", row->id);
	if (table < ARRAY_SIZE(details) && details[table])
		kt_json_string(json, details[table], row->detail);
	if (row->resource && *row->resource->device)
		kt_json_string(json, "device", row->resource->device);
	if (row->resource && *row->resource->limit)
		kt_json_string(json, "limit", row->resource->limit);
}

static void add_cpu_use(struct json *json, const struct kutap_row *row, enum kutap_table table,
			bool is_undivided)
{
	kt_json_int(json, "runqueue_ns", row->runqueue_ns);
	if (is_of_cgroups(table))
		kt_json_int(json, "throttled_ns", row->throttled_ns);
	if (table == KUTAP_TABLE_CPU)
		kt_json_int(json, "steal_ns", row->steal_ns);
	kt_json_begin_object(json, "kind_ns");
	for (uint32_t kind = 0;
	     kind < (table == KUTAP_TABLE_CPU ? KUTAP_SPAN_WAIT : KUTAP_SPAN_IDLE); kind++)
		kt_json_int(json, kutap_span_kind_name(kind),
			    is_undivided && kind == KUTAP_SPAN_USER ? 0 : row->kind_ns[kind]);
	if (is_undivided)
		kt_json_int(json, KT_UNDIVIDED, row->kind_ns[KUTAP_SPAN_USER]);
	kt_json_end_object(json);
}

static void add_histogram(struct json *json, const struct kutap_row *row)
{
	kt_json_begin_array(json, "histogram");
	for (int i = 0; i < KUTAP_ROW_BUCKETS; i++) {
		if (!row->histogram[i])
			continue;
		kt_json_begin_object(json, NULL);
		kt_json_uint(json, "from_ns", i ? UINT64_C(1) << i : 0);
		kt_json_uint(json, "to_ns", UINT64_C(2) << i);
		kt_json_uint(json, "count", row->histogram[i]);
		kt_json_end_object(json);
	}
	kt_json_end_array(json);
}

static void add_measures(struct json *json, const struct kutap_row *row, enum kutap_table table)
{
	kt_json_int(json, "total_ns", row->total_ns);
	kt_json_int(json, "p50_ns", row->p50_ns);
	kt_json_int(json, "p99_ns", row->p99_ns);
	kt_json_int(json, "max_ns", row->max_ns);
	kt_json_int(json, "max_start_ns", row->max_start_ns);
	if (row->max_thread)
		kt_json_uint(json, "max_tid", row->max_thread->tid);
	if (table == KUTAP_TABLE_SYSCALL)
		kt_json_uint(json, "errors", row->errors);
	if (table == KUTAP_TABLE_SYSCALL || table == KUTAP_TABLE_FAULT)
		kt_json_int(json, "cpu_ns", row->cpu_ns);
	if (table == KUTAP_TABLE_SERVICE) {
		kt_json_int(json, "queued_ns", row->queued_ns);
		kt_json_uint(json, "unfinished", row->unfinished);
		kt_json_uint(json, "unsure", row->unsure);
	}
	if (table == KUTAP_TABLE_WAIT || table == KUTAP_TABLE_RESOURCE) {
		kt_json_int(json, "queued_ns", row->queued_ns);
		kt_json_int(json, "device_ns", row->device_ns);
	}
}

static void print_json(const struct report *report, const struct kutap_trace *trace,
		       int64_t start_ns)
{
	struct json json = { 0 };

	kt_json_begin_object(&json, NULL);
	kt_json_int(&json, "start_ns", start_ns);
	kt_json_int(&json, "dur_ns", report->window_ns);
	for (uint32_t table = 0; kutap_table_name(table); table++) {
		const struct kutap_row *row;

		if (report->tables && !(report->tables & KUTAP_BIT(table)))
			continue;
		kt_json_begin_array(&json, kutap_table_name(table));
		for (size_t i = 0; i < (report->top ?: SIZE_MAX) && !stdout_failed() &&
				   (row = kutap_stats_row(report->stats, table, i));
		     i++) {
			kt_json_begin_object(&json, NULL);
			add_identity(&json, trace, row, table);
			kt_json_uint(&json, "count", row->count);
			if (table != KUTAP_TABLE_SYMBOL)
				add_measures(&json, row, table);
			if (table <= KUTAP_TABLE_THREAD || is_of_cgroups(table))
				add_cpu_use(&json, row, table, kt_is_undivided(report->info));
			if (table != KUTAP_TABLE_SYMBOL && report->histograms)
				add_histogram(&json, row);
			kt_json_end_object(&json);
		}
		kt_json_end_array(&json);
	}
	kt_json_end_object(&json);
}

static void print_throttling(const struct kutap_trace *trace, struct kutap_stats *stats)
{
	const struct kutap_row *row;
	struct kutap_row worst = { 0 };
	size_t count = 0;

	for (size_t i = 0; (row = kutap_stats_row(stats, KUTAP_TABLE_CGROUP, i)); i++) {
		count += row->throttled_ns > 0;
		if (row->throttled_ns > worst.throttled_ns)
			worst = *row;
	}
	if (count)
		print_line(2, "  %s was throttled for %s%s",
			   kutap_trace_cgroup_names(trace, worst.id)->label,
			   DURATION_TEXT(worst.throttled_ns),
			   count > 1 ? ", and so were other cgroups" : "");
}

static void print_summary(const struct report *report, const struct kutap_trace *trace,
			  bool threads)
{
	const struct {
		enum kutap_table table;
		size_t top;
	} sections[] = {
		{ KUTAP_TABLE_SERVICE, 3 },
		{ KUTAP_TABLE_CONTAINER, 3 },
		{ threads ? KUTAP_TABLE_THREAD : KUTAP_TABLE_PROCESS, 5 },
		{ KUTAP_TABLE_RUNQUEUE, 3 },
		{ KUTAP_TABLE_SYSCALL, 5 },
		{ KUTAP_TABLE_INTERRUPT, 3 },
		{ KUTAP_TABLE_MARK, 3 },
		{ KUTAP_TABLE_RPC, 3 },
	};

	print_overall(report);
	print_throttling(trace, report->stats);
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		if (!kutap_stats_row_count(report->stats, sections[i].table))
			continue;
		putchar('\n');
		print_table(report, sections[i].table,
			    report->top
				    ?: report->histograms ? 1
							  : sections[i].top);
	}
	putchar('\n');
	if (kt_light_limitation(trace))
		print_line(2, "Note: %s.", kt_light_limitation(trace));
	print_line(
		0,
		"More with --by cpu, thread, cgroup, pod, wait, resource, errno, fault or symbol.");
}

static void print_text(const struct report *report)
{
	uint64_t left = report->tables;

	for (uint32_t table = 0; left; table++) {
		size_t top = report->histograms		? DEFAULT_HISTOGRAMS
			     : table == KUTAP_TABLE_CPU ? SIZE_MAX
							: DEFAULT_TOP;

		if (!(left & KUTAP_BIT(table)))
			continue;
		print_table(report, table, report->top ?: top);
		left &= ~KUTAP_BIT(table);
		if (left)
			putchar('\n');
	}
}

static int run_stats(struct arguments *arguments)
{
	const struct input *input = &arguments->input;
	struct kutap_stats_options options = { sizeof(options), &input->selection };
	struct report report = { 0 };
	struct kutap_error error;
	int key;

	while ((key = next_option(arguments))) {
		if (key == KEY_BY)
			options.tables |= option_choices(arguments, kutap_table_name);
		else if (key == KEY_TOP)
			report.top = option_number(arguments, 1, UINT32_MAX);
		else if (key == KEY_SORT)
			options.order = option_choice(arguments, orders);
		else
			report.histograms = true;
	}
	input_open(arguments);
	report.info = kutap_trace_info(input->trace);
	report.tables = options.tables;
	/* The summary shows no sleeps, and naming them takes time. */
	if (!options.tables && !arguments->as_json)
		options.tables = ~(KUTAP_BIT(KUTAP_TABLE_WAIT) | KUTAP_BIT(KUTAP_TABLE_RESOURCE));
	report.window_ns = input->selection.to_ns - input->selection.from_ns;
	if (kutap_stats_open(input->trace, &options, &report.stats, &error))
		return fail("%s: %s", input->name, error.message);
	if (arguments->as_json)
		print_json(&report, input->trace, input->selection.from_ns);
	else if (report.tables)
		print_text(&report);
	else
		print_summary(&report, input->trace, selectors_name_threads(&arguments->selectors));
	kutap_stats_close(report.stats);
	return STATUS_OK;
}

static const struct command_option stats_options[] = {
	{ "by", KEY_BY, "LIST",
	  "These tables: cpu, process, thread, cgroup, container, pod, runqueue, syscall, errno, "
	  "interrupt, fault, mark, rpc, symbol, service, wait or resource" },
	{ "top", KEY_TOP, "N", "This many rows of each (default: 20; all with --json)" },
	{ "sort", KEY_SORT, "KEY", "Sort rows by total, cpu, count, p99 or max" },
	{ "histogram", KEY_HISTOGRAM, NULL, "Show how each row's durations are spread" },
	{ "json", KEY_JSON, NULL, "Print one object, with times in nanoseconds" },
	{ 0 },
};

static const struct command_example stats_examples[] = {
	{ "kutap stats trace.kutap", "One screen on the whole machine." },
	{ "kutap stats trace.kutap --by runqueue --sort max",
	  "The threads with the longest single wait for a CPU, and when it was." },
	{ "kutap stats trace.kutap --comm postgres --by syscall --top 3 --histogram",
	  "How long one program's costliest system calls take." },
	{ 0 },
};

const struct command stats_command = {
	.name = "stats",
	.summary = "Show where the time went",
	.usage = "[OPTION]... FILE",
	.description =
		"Without --by, shows the top few rows of the main tables. AT is when the longest "
		"began, as --from takes it. Shares are of one CPU's time. FILE may be - for standard "
		"input.",
	.options = stats_options,
	.examples = stats_examples,
	.selects = true,
	.run = run_stats,
};
