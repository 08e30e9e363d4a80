// SPDX-License-Identifier: MIT
#include <stdio.h>

#include "status/ask.h"

static const struct command_option snapshot_options[] = {
	{ "pid", KEY_PID, "PID", "Ask the recorder that is this process" },
	{ "json", KEY_JSON, NULL, "Print a JSON object in place of the path" },
	{ 0 },
};

static const struct command_example examples[] = {
	{ "kutap snapshot", "Keep the last seconds, and print where they are." },
	{ "kutap explain \"$(kutap snapshot)\"", "Explain the stalls that have just happened." },
	{ 0 },
};

static void print_json(const struct answer *answer)
{
	static const char *const numbers[] = { "file_bytes", "duration_ns", "overwritten_bytes",
					       "left_out_bytes", "lost_events" };
	struct json *json = &(struct json){ 0 };

	kt_json_begin_object(json, NULL);
	kt_json_string(json, "path", answer_get_text(answer, "path", NULL));
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		kt_json_uint(json, numbers[i], answer_get_number(answer, numbers[i]));
	kt_json_end_object(json);
}

static int run(struct arguments *arguments)
{
	struct recorders recorders;
	struct answer answer;

	if (find_recorders(&recorders, arguments))
		return STATUS_FAILURE;
	if (recorders.count > 1 && !recorders.all[0].is_service)
		return fail("%zu flight recorders are running: choose one from 'kutap status', and "
			    "give its --pid",
			    recorders.count);
	if (ask(recorders.all, REQUEST_SNAPSHOT, 0, &answer))
		return STATUS_FAILURE;
	if (answer_get_number(&answer, "left_out_bytes"))
		warning(LEFT_OUT_MESSAGE, BYTES_TEXT(answer_get_number(&answer, "left_out_bytes")));
	if (arguments->as_json)
		print_json(&answer);
	else
		puts(answer_get_text(&answer, "path", NULL) ?: "");
	return STATUS_OK;
}

const struct command snapshot_command = {
	.name = "snapshot",
	.summary = "Have the flight recorder write what it holds",
	.usage = "[OPTION]...",
	.description =
		"Asks the service, or else the one running 'kutap record --snapshot', and prints "
		"the file's path once that is whole. It takes root, or the recorder's --group.",
	.options = snapshot_options,
	.examples = examples,
	.run = run,
};
