/* SPDX-License-Identifier: MIT */
#ifndef CLI_DOCTOR_H
#define CLI_DOCTOR_H

#include <kutap/probe.h>

#include "../system.h"

#define RELOAD "sudo modprobe -r kutap && sudo modprobe kutap"
#define CLOCK_LOG "sudo dmesg | grep -iE 'tsc|clocksource'"
#define CLOCK_SOURCES "/sys/devices/system/clocksource/clocksource0/"
#define CLOCK_SOURCE CLOCK_SOURCES "current_clocksource"

enum verdict {
	VERDICT_OK,
	VERDICT_SKIPPED,
	VERDICT_WARNING,
	VERDICT_FAILURE,
	VERDICTS
};

/* State that earlier checks pass to later ones. */
struct checks {
	bool as_json;
	struct json json;
	unsigned int counts[VERDICTS];
	bool passive; /* load and record nothing */
	struct kutap_host_info host;
	const char *release; /* of the running kernel */
	char installed_version[LINE_BYTES]; /* empty if this kernel has no kutap.ko */
	char install_fix[LINE_BYTES]; /* the command that would give it one */
	bool privileged;
	bool has_module_info; /* the module is loaded, and has filled in the next member */
	struct kutap_module_info module;
};

/* Prints a check's outcome. The fix is a shell command, which a failure must have, or NULL. */
void add_finding(struct checks *checks, const char *name, enum verdict verdict, const char *detail,
		 const char *fix);

#define OK(checks, name, ...) add_finding(checks, name, VERDICT_OK, PHRASE(__VA_ARGS__), NULL)
#define SKIP(checks, name, ...) \
	add_finding(checks, name, VERDICT_SKIPPED, PHRASE(__VA_ARGS__), NULL)
#define WARN(checks, name, fix, ...) \
	add_finding(checks, name, VERDICT_WARNING, PHRASE(__VA_ARGS__), fix)
#define FAIL(checks, name, fix, ...) \
	add_finding(checks, name, VERDICT_FAILURE, PHRASE(__VA_ARGS__), fix)

/* In this order. */
void probe_host(struct checks *checks);
void check_installation(struct checks *checks);
void check_loading(struct checks *checks);
void check_host(struct checks *checks);
void check_recording(struct checks *checks);
void check_timer(struct checks *checks);

/* Returns the exit status. */
int measure_overhead(uint32_t source, bool as_json);

#endif
