// SPDX-License-Identifier: MIT
#include "doctor/doctor.h"

#include <sys/utsname.h>

#include <kutap/trace.h>

#include "command.h"
#include "record/record.h"

enum {
	PASSIVE = FIRST_LONG_KEY,
	OVERHEAD,
	SOURCE,
	JSON,
};

static const struct command_option options[] = {
	{ "passive", PASSIVE, NULL, "Only look: do not load the module or make a trial recording" },
	{ "overhead", OVERHEAD, NULL,
	  "Instead, measure what recording adds to a system call, a pipe round trip and a page "
	  "fault on this machine" },
	{ "source", SOURCE, "NAME",
	  "What --overhead measures: module, tracefs or auto (default: auto)" },
	{ "json", JSON, NULL, "Print one JSON object" },
	{ 0 },
};

static const struct command_example examples[] = {
	{ "sudo kutap doctor", "Can this machine record? If not, what fixes it?" },
	{ "sudo kutap doctor --passive --json", "The same for a fleet, changing nothing." },
	{ "sudo kutap doctor --overhead", "What recording costs on this hardware." },
	{ 0 },
};

static int run_checks(bool passive, bool as_json)
{
	struct utsname machine;
	struct checks checks = { .passive = passive, .release = machine.release };

	uname(&machine);
	findings_begin(&checks.findings, as_json);
	check_installation(&checks);
	check_loading(&checks);
	check_recording(&checks);
	return findings_end(&checks.findings);
}

static int run(struct arguments *arguments)
{
	bool passive = false, overhead = false, as_json = false;
	uint32_t source = KUTAP_SOURCE_AUTO;
	int key;

	while ((key = next_option(arguments))) {
		passive |= key == PASSIVE;
		overhead |= key == OVERHEAD;
		as_json |= key == JSON;
		if (key == SOURCE)
			source = option_choice(arguments, recording_source_name);
	}
	no_operands(arguments);
	if (overhead && passive)
		return misuse("--overhead has to record, so it cannot be --passive");
	if (!overhead && source != KUTAP_SOURCE_AUTO)
		return misuse("--source is for --overhead");
	return overhead ? measure_overhead(source, as_json) : run_checks(passive, as_json);
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "Check that this machine can record, and say what would fix it",
	.usage = "[OPTION]...",
	.description =
		"Checks the kernel's headers, DKMS, signature enforcement and lockdown, the module "
		"and its version, permissions, each hook, the clock and the PMU. A failure comes "
		"with its cause and the command that fixes it, and makes the exit status 1.\n\n"
		"As root it loads the module, which taints the kernel, and records into memory for "
		"20 ms.",
	.options = options,
	.examples = examples,
	.run = run,
};
