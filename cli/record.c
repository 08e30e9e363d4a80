// SPDX-License-Identifier: MIT
#include "record/record.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"

#define DEFAULT_MAX_BYTES (UINT64_C(4) << 30)

enum {
	BUFFER = FIRST_LONG_KEY,
	MAX_SIZE,
	SOURCE,
	WITH,
	WITHOUT,
	LIST_HOOKS,
	COUNTER,
	LIST,
	PACKET_FILTER,
	JSON,
};

static const struct command_option record_options[] = {
	{ "output", 'o', "FILE",
	  "Where to write, or - for standard output (default: trace.kutap)" },
	{ "duration", 'd', "TIME", "Stop after this long, such as 10s or 250ms" },
	{ "max-size", MAX_SIZE, "SIZE",
	  "Stop before the file grows past this, or never with 0 (default: 4G)" },
	{ "compress", 'z', NULL, "Compress with zstd, which takes more CPU time" },
	{ "buffer", BUFFER, "SIZE",
	  "The ring of each CPU (default: 16M, or less so that all take 2% of RAM)" },
	{ "source", SOURCE, "NAME",
	  "module, tracefs, or auto for the module where it can be had (default: auto)" },
	{ "with", WITH, "HOOK,...", "Also record these, such as sample,ipi" },
	{ "without", WITHOUT, "HOOK,...", "Leave these out, such as fault_end" },
	{ "list-hooks", LIST_HOOKS, NULL, "List the hooks, and record nothing" },
	{ "event", 'e', "SYSTEM:EVENT",
	  "Also record these tracepoints; takes shell patterns, and ' if FILTER'" },
	{ "counter", COUNTER, "SPEC",
	  "Record a tracepoint's field as a counter: SYSTEM:EVENT.FIELD[/KEY,...]" },
	{ "list", LIST, NULL, "List the tracepoints, or those that match a pattern given after it" },
	{ "packet-filter", PACKET_FILTER, "MASK:MATCH",
	  "Record the packets whose masked payload words XOR to MATCH" },
	{ "json", JSON, NULL, "Also print the summary as a JSON object" },
	{ 0 },
};

static const struct command_example examples[] = {
	{ "sudo kutap record -d 5s", "Five seconds of the whole machine, into trace.kutap." },
	{ "sudo kutap record -o build.kutap -- make -j8", "The whole machine while make runs." },
	{ "ssh db1 sudo kutap record -z -d 2s -o - >db1.kutap",
	  "Another host, without touching its disk." },
	{ 0 },
};

static const char *recording_source_name(uint32_t source)
{
	return source <= KUTAP_SOURCE_TRACEFS ? kutap_source_name(source) : NULL;
}

static int list_hooks(void)
{
	const struct kutap_hook *hook;

	for (size_t i = 0; (hook = kutap_hook(i)); i++)
		printf("%-10s %-4s %s\n", hook->name,
		       hook->flags & KUTAP_HOOK_DEFAULT ? "on" : "off", hook->description);
	return STATUS_OK;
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
		plan->options.flags |= KUTAP_RECORD_COMPRESS;
		break;
	case MAX_SIZE:
		plan->max_bytes = option_bytes(arguments);
		break;
	case BUFFER:
		/* 0 would mean the default. */
		plan->options.buffer_bytes = option_bytes(arguments) ?: 1;
		break;
	case SOURCE:
		plan->options.source = option_choice(arguments, recording_source_name);
		break;
	case WITH:
		append(&plan->options.with_hooks, arguments->value);
		break;
	case WITHOUT:
		append(&plan->options.without_hooks, arguments->value);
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
	case JSON:
		plan->json = true;
		break;
	}
}

/* Until record/tracepoints.c is built in. */
__attribute__((weak)) int list_tracepoints(const char *pattern, bool json)
{
	return fail("this build cannot use tracefs");
}

static int check_plan(const struct plan *plan)
{
	if (strcmp(plan->path, "-") != 0)
		return STATUS_OK;
	if (plan->json)
		return misuse("--json and '-o -' both need standard output: choose one");
	if (isatty(STDOUT_FILENO))
		return misuse("a trace is not text: redirect standard output, or give -o a file");
	return STATUS_OK;
}

static int run(struct arguments *arguments)
{
	struct plan plan = {
		.options = { .size = sizeof(plan.options) },
		.path = "trace.kutap",
		.max_bytes = DEFAULT_MAX_BYTES,
	};
	bool lists_hooks = false, lists_tracepoints = false;
	int key, status;

	while ((key = next_option(arguments))) {
		lists_hooks |= key == LIST_HOOKS;
		lists_tracepoints |= key == LIST;
		take_option(&plan, key, arguments);
	}
	plan.command = arguments->operand_count ? arguments->operands : NULL;
	if (lists_hooks)
		status = list_hooks();
	else if (lists_tracepoints)
		status = list_tracepoints(
			plan.command ? only_operand(arguments, "the pattern") : NULL, plan.json);
	else
		status = check_plan(&plan) ?: run_recording(&plan);
	free((void *)plan.options.tracepoints);
	free((void *)plan.options.counters);
	free((char *)plan.options.with_hooks);
	free((char *)plan.options.without_hooks);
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
		"installed. It stops before the disk is nearly full.",
	.options = record_options,
	.examples = examples,
	.runs_program = true,
	.run = run,
};
