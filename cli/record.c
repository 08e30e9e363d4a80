// SPDX-License-Identifier: MIT
#include "record/record.h"

#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <kutap/tracepoints.h>

#include "output.h"
#include "record/series.h"

#define DEFAULT_MAX_SNAPSHOTS 1000
#define DEFAULT_MAX_SERIES 2000
#define MOST_SERIES 100000
#define MAX_AFTER_NS (3600 * NS_PER_S)

enum {
	BUFFER = FIRST_LONG_KEY,
	MAX_SIZE,
	SOURCE,
	LIGHT,
	WITH,
	WITHOUT,
	LIST_HOOKS,
	COUNTER,
	LIST,
	PACKET_FILTER,
	CONTROL,
	TRIGGER,
	AFTER,
	COOLDOWN,
	MAX_SNAPSHOTS,
	GROUP,
	ON_SNAPSHOT,
	REPORT,
	METRICS,
	LATENCY_METRICS,
	MAX_SERIES,
	CONFIG,
	STACK_WAIT,
	STACK_RATE,
};

static const struct command_option record_options[] = {
	{ "output", 'o', "FILE",
	  "Where to write, or - for standard output (default: trace.kutap)" },
	{ "duration", 'd', "TIME", "Stop after this long, such as 10s or 250ms" },
	{ "max-size", MAX_SIZE, "SIZE",
	  "The most that the file, or all snapshots, may take; 0 for no limit (default: 4G, or more for snapshots of large rings)" },
	{ "compress", 'z', NULL, "Compress with zstd, which takes more CPU time" },
	{ "buffer", BUFFER, "SIZE",
	  "The ring of each CPU (default: 16M, or 64M with --snapshot; all at most 2% of RAM)" },
	{ "source", SOURCE, "NAME",
	  "module, tracefs, or auto for the module where it can be had (default: auto)" },
	{ "light", LIGHT, NULL,
	  "Cost less: keep requests and long waits, but not every system call, fault and softirq" },
	{ "with", WITH, "HOOK,...", "Also record these, such as sample,ipi" },
	{ "without", WITHOUT, "HOOK,...", "Leave these out, such as stack,fault_end" },
	{ "stack-wait", STACK_WAIT, "TIME",
	  "Take the call stacks of waits that last this long (default: 1ms)" },
	{ "stack-rate", STACK_RATE, "HZ",
	  "Sample each CPU's call stack this many times a second; 0 for never (default: 49)" },
	{ "list-hooks", LIST_HOOKS, NULL,
	  "List the hooks, whether each is on by default and with --light, and record nothing" },
	{ "event", 'e', "SYSTEM:EVENT",
	  "Also record these tracepoints; takes shell patterns, and ' if FILTER'" },
	{ "counter", COUNTER, "SPEC",
	  "Record a tracepoint's field as a counter: SYSTEM:EVENT.FIELD[/KEY,...]" },
	{ "list", LIST, NULL,
	  "List the tracepoints, or those that match a pattern given after it" },
	{ "packet-filter", PACKET_FILTER, "MASK:MATCH",
	  "Record the packets whose masked payload words XOR to MATCH" },
	{ "snapshot", 'S', NULL,
	  "Keep overwriting the rings, and write numbered snapshots beside -o when asked" },
	{ "control", CONTROL, "FORM",
	  "Take perf's control commands from fifo:CTL[,ACK] or fd:N[,M]" },
	{ "delay", 'D', "MS", "Start this many milliseconds late, or with -1 on 'enable'" },
	{ "trigger", TRIGGER, "RULE",
	  "Take a snapshot on request>TIME[,port=N], blocked>TIME, oncpu>TIME, runqueue>TIME, "
	  "syscall:NAME>TIME, syscall:*>TIME, interval:LABEL>TIME or mark:LABEL; ,comm=PATTERN, "
	  ",pod=PATTERN, ,container=PATTERN and ,cgroup=PATH may follow. Implies --snapshot" },
	{ "after", AFTER, "TIME", "Wait this long after a trigger, to include the aftermath" },
	{ "cooldown", COOLDOWN, "TIME", "A trigger rests this long after firing (default: 10s)" },
	{ "max-snapshots", MAX_SNAPSHOTS, "COUNT",
	  "Remove old snapshots to keep this many; 0 for no limit (default: 1000)" },
	{ "group", GROUP, "GROUP", "Let this group read the files, and ask for snapshots" },
	{ "on-snapshot", ON_SNAPSHOT, "PROGRAM", "Run this with the path of each snapshot" },
	{ "report", REPORT, "FORMAT",
	  "Write a report, as html or pdf, beside each snapshot that a trigger takes" },
	{ "metrics", METRICS, "FILE", "Keep counters in this Prometheus textfile" },
	{ "latency-metrics", LATENCY_METRICS, NULL,
	  "Also keep there each service's latency, and delay by victim, cause and culprit. It reads "
	  "every event, as 'kutap top' does" },
	{ "max-series", MAX_SERIES, "COUNT",
	  "The most series that those may take (default: 2000)" },
	{ "config", CONFIG, "FILE", "Read options from this file, each as NAME = VALUE" },
	{ "json", KEY_JSON, NULL, "Also print the summary as a JSON object" },
	{ 0 },
};

static const struct command_example examples[] = {
	{ "sudo kutap record -d 5s", "Five seconds of the whole machine, into trace.kutap." },
	{ "sudo kutap record -o build.kutap -- make -j8", "The whole machine while make runs." },
	{ "ssh db1 sudo kutap record -z -d 2s -o - >db1.kutap",
	  "Another host, without touching its disk." },
	{ "sudo kutap record --trigger 'syscall:fsync>50ms' --after 1s",
	  "Stay on, and write a snapshot around each slow fsync." },
	{ "sudo kutap record --trigger 'request>200ms,port=5432'",
	  "The same for each slow request to that port, answered or not." },
	{ "sudo kutap record --light --trigger 'request>200ms'",
	  "The same for every port, cheaply enough to leave on." },
	{ 0 },
};

static const char *const one_file_formats[] = { "html", "pdf", NULL };

uint32_t option_source(const struct arguments *arguments)
{
	const char *names[KUTAP_SOURCE_TRACEFS + 2] = { 0 };

	for (uint32_t source = 0; source <= KUTAP_SOURCE_TRACEFS; source++)
		names[source] = kutap_source_name(source);
	return option_choice(arguments, names);
}

static int list_hooks(void)
{
	const struct kutap_hook *hook;

	for (size_t i = 0; (hook = kutap_recorder_hook(i)); i++)
		printf("%-11s %-3s %-5s %s%s%s\n", hook->name,
		       hook->flags & KUTAP_HOOK_DEFAULT ? "on" : "off",
		       hook->flags & KUTAP_HOOK_LIGHT ? "light" : "-", hook->description,
		       hook->first_linux ? "; from Linux " : "", hook->first_linux ?: "");
	return STATUS_OK;
}

static int print_name(const struct kutap_tracepoint *tracepoint, void *context)
{
	puts(tracepoint->name);
	return stdout_failed();
}

static int print_object(const struct kutap_tracepoint *tracepoint, void *context)
{
	struct json *json = context;

	kt_json_begin_object(json, NULL);
	kt_json_string(json, "name", tracepoint->name);
	add_json_list(json, "fields", tracepoint->fields);
	kt_json_end_object(json);
	return stdout_failed();
}

static int list_tracepoints(const char *pattern, bool json)
{
	struct kutap_error error;
	int result = kutap_tracepoints_visit(pattern, json ? print_object : print_name,
					     &(struct json){ 0 }, &error);

	return result < 0 ? fail_or_misuse(&error) : STATUS_OK;
}

/* A repeated option adds to its list. */
static void append(const char **list, const char *more)
{
	size_t length = *list ? strlen(*list) : 0;
	char *longer = resize_array((char *)*list, length + strlen(more) + 2, 1);

	sprintf(longer + length, "%s%s", length ? "," : "", more);
	*list = longer;
}

static void add_word(const char *const **words, size_t *count, const char *word)
{
	const char **longer = resize_array((void *)*words, *count + 1, sizeof(*longer));

	longer[(*count)++] = word;
	*words = longer;
}

/* As in perf, a bare number is in milliseconds. */
static int64_t option_delay_ns(const struct arguments *arguments)
{
	const char *text = arguments->value;

	if (strcmp(text, "-1") == 0)
		return NEVER;
	if (!text[strspn(text, "0123456789")])
		return option_number(arguments, 0, INT32_MAX) * NS_PER_MS;
	if (text[0] == '-' || !text[strspn(text, "0123456789.")])
		exit_misuse("--%s takes whole milliseconds, a time with its unit, or -1, not '%s'",
			    arguments->option, text);
	return option_duration_ns(arguments);
}

/* A bare number is in seconds, unlike that of --delay, and a stall's scale is milliseconds. */
static int64_t option_trigger_time_ns(const struct arguments *arguments)
{
	int64_t time_ns = option_duration_ns(arguments);

	if (time_ns && !arguments->value[strspn(arguments->value, "0123456789.")])
		warning("--%s: %s means seconds; write s or ms after it", arguments->option,
			arguments->value);
	return time_ns;
}

static gid_t option_group(const struct arguments *arguments)
{
	const struct group *group = getgrnam(arguments->value);

	if (group)
		return group->gr_gid;
	if (arguments->value[strspn(arguments->value, "0123456789")])
		exit_misuse("--%s: there is no group '%s'; make it with groupadd",
			    arguments->option, arguments->value);
	return option_number(arguments, 0, NO_GROUP - 1);
}

static void take_flight_recorder_option(struct plan *plan, int key,
					const struct arguments *arguments)
{
	switch (key) {
	case 'S':
		plan->options.flags |= KUTAP_RECORDER_SNAPSHOTS;
		break;
	case 'D':
		plan->delay_ns = option_delay_ns(arguments);
		break;
	case CONTROL:
		plan->control = arguments->value;
		break;
	case TRIGGER:
		plan->options.flags |= KUTAP_RECORDER_SNAPSHOTS | KUTAP_RECORDER_IGNORE_SELF;
		add_word(&plan->options.triggers, &plan->options.trigger_count, arguments->value);
		break;
	case AFTER:
		plan->after_ns = option_trigger_time_ns(arguments);
		if (plan->after_ns < 0 || plan->after_ns > MAX_AFTER_NS)
			exit_misuse("--%s must be between nothing and an hour", arguments->option);
		break;
	case COOLDOWN:
		/* 0 would mean the default. */
		plan->options.cooldown_ns = option_trigger_time_ns(arguments) ?: 1;
		break;
	case MAX_SNAPSHOTS:
		plan->max_snapshots = option_number(arguments, 0, UINT32_MAX);
		break;
	case GROUP:
		plan->group = option_group(arguments);
		break;
	case ON_SNAPSHOT:
		plan->on_snapshot = arguments->value;
		break;
	case REPORT:
		plan->report_format = one_file_formats[option_choice(arguments, one_file_formats)];
		break;
	case LATENCY_METRICS:
		plan->has_latency_metrics = true;
		break;
	case MAX_SERIES:
		plan->max_series = option_number(arguments, MIN_SERIES, MOST_SERIES);
		break;
	case METRICS:
		plan->metrics_path = arguments->value;
		break;
	}
}

static void take_option(struct plan *plan, int key, const struct arguments *arguments)
{
	switch (key) {
	case 'o':
		plan->path = arguments->value;
		break;
	case 'd':
		plan->duration_ns = option_duration_ns(arguments);
		if (plan->duration_ns <= 0)
			exit_misuse("--duration must be above zero");
		break;
	case 'z':
		plan->options.flags |= KUTAP_RECORDER_COMPRESS;
		break;
	case MAX_SIZE:
		plan->max_bytes = option_bytes(arguments);
		plan->has_max_bytes = true;
		break;
	case BUFFER:
		/* 0 would mean the default. */
		plan->options.buffer_bytes = option_bytes(arguments) ?: 1;
		break;
	case SOURCE:
		plan->options.source = option_source(arguments);
		break;
	case LIGHT:
		plan->options.flags |= KUTAP_RECORDER_LIGHT;
		break;
	case WITH:
		append(&plan->options.with_hooks, arguments->value);
		break;
	case WITHOUT:
		append(&plan->options.without_hooks, arguments->value);
		break;
	case STACK_WAIT:
		/* 0 would mean the default. */
		plan->options.stack_wait_ns = option_trigger_time_ns(arguments) ?: 1;
		break;
	case STACK_RATE:
		plan->options.stack_sample_hz =
			(int64_t)option_number(arguments, 0, INT32_MAX) ?: KUTAP_NO_STACK_SAMPLES;
		break;
	case 'e':
		add_word(&plan->options.tracepoints, &plan->options.tracepoint_count,
			 arguments->value);
		break;
	case COUNTER:
		add_word(&plan->options.counters, &plan->options.counter_count, arguments->value);
		break;
	case PACKET_FILTER:
		plan->options.packet_filter = arguments->value;
		break;
	case KEY_JSON: /* from a config file */
		plan->json = true;
		break;
	case LIST_HOOKS:
		plan->lists_hooks = true;
		break;
	case LIST:
		plan->lists_tracepoints = true;
		break;
	case CONFIG:
		if (plan->config_path)
			exit_misuse("--%s: there can be only one config file", arguments->option);
		plan->config_path = arguments->value;
		read_config(plan, record_options, take_option);
		break;
	default:
		take_flight_recorder_option(plan, key, arguments);
	}
}

static int check_plan(const struct plan *plan)
{
	if (plan->delay_ns == NEVER && !plan->control)
		return misuse("with '-D -1' only --control can enable the recording: add that");
	if (is_flight_recorder(plan) && strncmp(plan->path, "/dev/", 5) == 0 &&
	    !output_is_file(plan->path))
		return misuse("snapshots are files beside -o, so that cannot be a device");
	if (is_flight_recorder(plan) && strcmp(plan->path, "-") == 0)
		return misuse("snapshots are files beside -o, so that cannot be standard output");
	if (plan->has_latency_metrics && !plan->metrics_path)
		return misuse("--latency-metrics needs a file to keep them in: add --metrics");
	if (plan->has_latency_metrics && !is_flight_recorder(plan))
		return misuse("--latency-metrics is for a flight recorder: add --snapshot");
	if (plan->report_format && !plan->options.trigger_count)
		return misuse("--report is for the snapshots of triggers: add a --trigger, or run "
			      "'kutap report' on the file");
	if (!output_is_stdout(plan->path))
		return STATUS_OK;
	if (plan->json)
		return misuse("--json and '-o %s' both need standard output: choose one",
			      plan->path);
	if (isatty(STDOUT_FILENO))
		return misuse("a trace is not text: redirect standard output, or give -o a file");
	return STATUS_OK;
}

/* Neither the trace nor the metrics may replace the other, or a file that the recorder uses. */
static int check_outputs(const struct plan *plan)
{
	const char *stream = is_flight_recorder(plan) ? NULL : plan->path;
	const char *programs[] = { plan->command ? plan->command[0] : NULL, plan->on_snapshot };
	const char *outputs[] = { stream, plan->metrics_path };
	int status = output_check_input(
		plan->metrics_path, stream && output_is_stdout(stream) ? "/dev/stdout" : stream);

	for (size_t i = 0; i < ARRAY_SIZE(outputs) && !status; i++) {
		status = output_check_input(outputs[i], plan->config_path);
		/* A name without a slash is looked up in PATH. */
		for (size_t j = 0; j < ARRAY_SIZE(programs) && !status; j++)
			if (programs[j] && strchr(programs[j], '/'))
				status = output_check_input(outputs[i], programs[j]);
	}
	return status;
}

static int run(struct arguments *arguments)
{
	struct plan *plan = &(struct plan){
		.options.size = sizeof(plan->options),
		.options.flags = KUTAP_RECORDER_NO_OWN_STACKS | KUTAP_RECORDER_THREADS,
		.path = "trace.kutap",
		.max_bytes = DEFAULT_MAX_BYTES,
		.max_snapshots = DEFAULT_MAX_SNAPSHOTS,
		.max_series = DEFAULT_MAX_SERIES,
		.group = NO_GROUP,
	};
	int key, status;

	while ((key = next_option(arguments)))
		take_option(plan, key, arguments);
	plan->json |= arguments->as_json;
	plan->command = arguments->operand_count ? arguments->operands : NULL;
	if (plan->lists_hooks)
		status = list_hooks();
	else if (plan->lists_tracepoints)
		status = list_tracepoints(
			plan->command ? only_operand(arguments, "the pattern") : NULL, plan->json);
	else
		status = check_plan(plan) ?: check_outputs(plan) ?: run_recording(plan);
	free((void *)plan->options.tracepoints);
	free((void *)plan->options.counters);
	free((void *)plan->options.triggers);
	free((char *)plan->options.with_hooks);
	free((char *)plan->options.without_hooks);
	return status;
}

const struct command record_command = {
	.name = "record",
	.summary = "Record the whole machine",
	.usage = "[OPTION]... [-- COMMAND [ARGUMENT]...]",
	.description =
		"Records every CPU until Ctrl-C, SIGTERM, the end of --duration or the end of "
		"COMMAND. COMMAND only sets how long: everything else is recorded too, and "
		"its exit status is passed on. It needs root, and loads the module if that is "
		"installed. It stops before the disk is nearly full. With --snapshot it is a "
		"flight recorder, which writes only on 'kutap snapshot', SIGUSR2, --control or a "
		"--trigger.",
	.options = record_options,
	.examples = examples,
	.runs_program = true,
	.run = run,
};
