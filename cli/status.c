// SPDX-License-Identifier: MIT
#include <stdio.h>

#include "record/firing_log.h"
#include "status/ask.h"

#define ANSWER_TIMEOUT_S 60
#define SHOWN_FIRINGS 5

static const struct command_option status_options[] = {
	{ "pid", KEY_PID, "PID", "Only the recorder that is this process" },
	{ "json", KEY_JSON, NULL, "Print a JSON object a line, one for each recorder" },
	{ 0 },
};

static const struct command_example examples[] = {
	{ "kutap status", "Whether a flight recorder is on, and what it has caught." },
	{ "kutap status --json | jq -r .last_snapshot", "The path of the newest snapshot." },
	{ 0 },
};

static void print_json(const struct recorder *recorder, const struct answer *answer)
{
	static const char *const numbers[] = {
		"pid",	       "cpus",	  "buffer_bytes",	"duration_ns", "events",
		"lost_events", "firings", "suppressed_firings", "snapshots",   "failed_snapshots",
	};
	static const char *const texts[] = { "source", "folder", "control", "last_snapshot",
					     "last_failure" };
	struct json *json = &(struct json){ 0 };
	struct firing_log log;

	kt_json_begin_object(json, NULL);
	kt_json_bool(json, "service", recorder->is_service);
	kt_json_bool(json, "enabled", answer_get_number(answer, "enabled"));
	kt_json_bool(json, "light", answer_get_number(answer, "light"));
	add_json_list(json, "hooks", answer_get_text(answer, "hooks", NULL) ?: "");
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		kt_json_uint(json, numbers[i], answer_get_number(answer, numbers[i]));
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		kt_json_string(json, texts[i], answer_get_text(answer, texts[i], NULL));
	kt_json_begin_array(json, "triggers");
	for (const char *rule = NULL; (rule = answer_get_text(answer, "triggers", rule));)
		kt_json_string(json, NULL, rule);
	kt_json_end_array(json);
	firing_log_read(&log, answer);
	firing_log_add_json(&log, json, "last_firings");
	kt_json_end_object(json);
}

static void print_values(const struct answer *answer, const char *title, const char *key)
{
	for (const char *value = NULL; (value = answer_get_text(answer, key, value));)
		printf("%-14s%s\n", title, value);
}

static void print_firings(const struct answer *answer)
{
	int64_t now_ns = answer_get_number(answer, "duration_ns");
	char text[2 * FIRING_TEXT_BYTES];
	struct firing_log log;

	firing_log_read(&log, answer);
	for (size_t i = log.count - MIN(log.count, SHOWN_FIRINGS); i < log.count; i++) {
		struct logged_firing *entry = &log.all[i];
		int64_t age_ns = MAX(now_ns - entry->firing.start_ns, entry->seen_ns);

		if (entry->is_open)
			entry->seen_ns = age_ns;
		printf("%-14s'%s', from %s ago: %s\n", "Fired", entry->firing.rule,
		       DURATION_TEXT(age_ns), firing_describe(entry, text));
	}
}

static void print_text(const struct recorder *recorder, const struct answer *answer)
{
	printf("%-14sprocess %s%s\n", "Recorder", answer_get_text(answer, "pid", NULL) ?: "?",
	       recorder->is_service ? ", the service" : "");
	printf("%-14s%s, %s since the start\n", "State",
	       answer_get_number(answer, "enabled") ? "recording" : "disabled",
	       DURATION_TEXT(answer_get_number(answer, "duration_ns")));
	print_values(answer, "Source", "source");
	if (answer_get_number(answer, "light"))
		printf("%-14slight%s\n", "Hooks",
		       is_listed(answer_get_text(answer, "hooks", NULL) ?: "", "syscall")
			       ? ", and every system call"
			       : "");
	printf("%-14s%s x %s\n", "Rings", COUNT_TEXT(answer_get_number(answer, "cpus")),
	       BYTES_TEXT(answer_get_number(answer, "buffer_bytes")));
	printf("%-14s%s, %s lost\n", "Events", COUNT_TEXT(answer_get_number(answer, "events")),
	       COUNT_TEXT(answer_get_number(answer, "lost_events")));
	print_values(answer, "Control", "control");
	print_values(answer, "Trigger", "triggers");
	if (answer_get_text(answer, "triggers", NULL))
		printf("%-14s%s, %s suppressed\n", "Firings",
		       COUNT_TEXT(answer_get_number(answer, "firings")),
		       COUNT_TEXT(answer_get_number(answer, "suppressed_firings")));
	print_firings(answer);
	print_values(answer, "Folder", "folder");
	printf("%-14s%s written, %s failed\n", "Snapshots",
	       COUNT_TEXT(answer_get_number(answer, "snapshots")),
	       COUNT_TEXT(answer_get_number(answer, "failed_snapshots")));
	print_values(answer, "Last written", "last_snapshot");
	print_values(answer, "Last failure", "last_failure");
}

static int run(struct arguments *arguments)
{
	struct recorders recorders;
	struct answer answer;
	int status = find_recorders(&recorders, arguments);

	for (size_t i = 0; i < recorders.count; i++) {
		if (i && !arguments->as_json)
			putchar('\n');
		if (ask(&recorders.all[i], REQUEST_STATUS, ANSWER_TIMEOUT_S, &answer))
			status = STATUS_FAILURE;
		else
			(arguments->as_json ? print_json : print_text)(&recorders.all[i], &answer);
	}
	return status;
}

const struct command status_command = {
	.name = "status",
	.summary = "Show the running flight recorder",
	.usage = "[OPTION]...",
	.description =
		"Shows the service, and any other 'kutap record --snapshot' that is running, "
		"also in a container. "
		"It fails if there is none. It takes root, or the recorder's --group.",
	.options = status_options,
	.examples = examples,
	.run = run,
};
