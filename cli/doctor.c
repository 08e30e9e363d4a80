// SPDX-License-Identifier: MIT
#include "doctor/doctor.h"

#include <sys/utsname.h>

#include "command.h"
#include "record/record.h"

#define DETAIL_COLUMN 25

enum {
	PASSIVE = FIRST_LONG_KEY,
	OVERHEAD,
	SOURCE,
};

static const struct command_option options[] = {
	{ "passive", PASSIVE, NULL, "Only look: do not load the module or make a trial recording" },
	{ "overhead", OVERHEAD, NULL,
	  "Instead, measure what recording adds to a system call, a pipe round trip and a page "
	  "fault on this machine, by default and with --light" },
	{ "source", SOURCE, "NAME",
	  "What --overhead measures: module, tracefs or auto (default: auto)" },
	{ "json", KEY_JSON, NULL, "Print one JSON object" },
	{ 0 },
};

static const struct command_example examples[] = {
	{ "sudo kutap doctor", "Can this machine record? If not, what fixes it?" },
	{ "sudo kutap doctor --passive --json", "The same for a fleet, changing nothing." },
	{ "sudo kutap doctor --overhead", "What recording costs on this hardware." },
	{ 0 },
};

static const char *const verdict_names[VERDICTS] = { "ok", "skipped", "warning", "failure" };

void add_finding(struct checks *checks, const char *name, enum verdict verdict, const char *detail,
		 const char *fix)
{
	struct json *json = &checks->json;

	checks->counts[verdict]++;
	if (checks->as_json) {
		kt_json_begin_object(json, NULL);
		kt_json_string(json, "name", name);
		kt_json_string(json, "status", verdict_names[verdict]);
		kt_json_string(json, "detail", detail);
		kt_json_string(json, "fix", fix);
		kt_json_end_object(json);
		return;
	}
	print_wrapped(detail, printf("%-8s %s", verdict_names[verdict], name), DETAIL_COLUMN);
	/* Unwrapped, so that it can be pasted. */
	if (fix)
		printf("%*s%s\n", DETAIL_COLUMN, "fix: ", fix);
}

static int run_checks(bool passive, bool as_json)
{
	struct utsname machine;
	struct checks checks = { .as_json = as_json,
				 .passive = passive,
				 .release = machine.release };
	unsigned int failures, warnings;

	uname(&machine);
	if (as_json) {
		kt_json_begin_object(&checks.json, NULL);
		kt_json_begin_array(&checks.json, "checks");
	}
	probe_host(&checks);
	check_installation(&checks);
	check_loading(&checks);
	check_host(&checks);
	check_recording(&checks);
	check_timer(&checks);
	failures = checks.counts[VERDICT_FAILURE];
	warnings = checks.counts[VERDICT_WARNING];
	if (as_json) {
		kt_json_end_array(&checks.json);
		kt_json_bool(&checks.json, "ok", !failures);
		kt_json_end_object(&checks.json);
	} else {
		printf("\n%u failure%s, %u warning%s.\n", failures, failures == 1 ? "" : "s",
		       warnings, warnings == 1 ? "" : "s");
	}
	return failures ? STATUS_FAILURE : STATUS_OK;
}

static int run(struct arguments *arguments)
{
	bool passive = false, overhead = false;
	uint32_t source = KUTAP_SOURCE_AUTO;
	int key;

	while ((key = next_option(arguments))) {
		passive |= key == PASSIVE;
		overhead |= key == OVERHEAD;
		if (key == SOURCE)
			source = option_source(arguments);
	}
	no_operands(arguments);
	if (overhead && passive)
		return misuse("--overhead has to record, so it cannot be --passive");
	if (!overhead && source != KUTAP_SOURCE_AUTO)
		return misuse("--source is for --overhead");
	return overhead ? measure_overhead(source, arguments->as_json)
			: run_checks(passive, arguments->as_json);
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "Check that this machine can record, and say what would fix it",
	.usage = "[OPTION]...",
	.description =
		"Checks the kernel's headers, DKMS, signature enforcement and lockdown, the module "
		"and its version, permissions, namespaces, cgroups, each hook, --light, the clock, the PMU and "
		"the hypervisor's timer. A failure comes with its cause and the command that fixes it, and makes the exit status 1.\n\n"
		"As root it loads the module, which taints the kernel, and records into memory for "
		"20 ms, twice.",
	.options = options,
	.examples = examples,
	.run = run,
};
