// SPDX-License-Identifier: MIT
/* The parser of perf's control commands, which `kutap record --control` uses. */
#include <stdio.h>

#include "../../cli/record/protocol.c" /* NOLINT(bugprone-suspicious-include) */
#include "reading.h"

#define TEXT_BYTES 512

static void describe(const struct control_command *command, char *text)
{
	size_t used = strlen(text);

	if (command->verb != CONTROL_NOTHING)
		snprintf(text + used, TEXT_BYTES - used, "%s(%s)", verbs[command->verb] ?: "",
			 command->rest);
}

/* In the input '|' is a pause, as is its end, and '0' a zero byte. */
static void assert_commands(const char *input, const char *wanted)
{
	struct control_parser parser = { 0 };
	struct control_command command;
	char text[TEXT_BYTES] = "";

	do {
		size_t count = strcspn(input, "|");
		char bytes[TEXT_BYTES];

		for (size_t i = 0; i < count; i++)
			bytes[i] = input[i] == '0' ? '\0' : input[i];
		for (size_t taken = 0; taken < count; describe(&command, text))
			taken += control_parse(&parser, bytes + taken, count - taken, &command);
		control_pause(&parser, &command);
		describe(&command, text);
		input += count;
	} while (*input++);
	assert_string_equal(text, wanted);
}

static void commands_end_as_in_perf(void **state)
{
	assert_commands("enable\ndisable0snapshot|stop\n\n0 \r\nping",
			"enable()disable()snapshot()stop()ping()");
	assert_commands("evlist -v\nenable cycles\r\npingpong\n",
			"evlist(-v)enable(cycles)ping(pong)");
	assert_commands("PING\n ping\nsto\n\033[2J\xff\n", "(PING)(ping)(sto)(?[2J?)");
	assert_commands("1234567891234567891234567891234567891234567891234567891234567_9ping\n",
			"(1234567891234567891234567891234567891234567891234567891234567_9)ping()");
	assert_int_equal(CONTROL_ACK_BYTES, 5);
}

static void a_verb_may_come_in_fragments(void **state)
{
	assert_commands("s|na||pshot|\n", "snapshot()");
	assert_commands("s|ping\n", "(s)ping()");
	assert_commands("e|\nping", "(e)ping()");
	assert_commands("junk|ping", "(junk)ping()");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(commands_end_as_in_perf),
		cmocka_unit_test(a_verb_may_come_in_fragments),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
