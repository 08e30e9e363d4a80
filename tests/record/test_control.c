// SPDX-License-Identifier: MIT
/* The two parts of `kutap record` that do no I/O: the control parser, and the limits' choices. */
#include <stdio.h>

#include "../../cli/record/protocol.c" /* NOLINT(bugprone-suspicious-include) */
#include "../../cli/record/retention.c" /* NOLINT(bugprone-suspicious-include) */
#include "reading.h"

#define TEXT_BYTES 512
#define MAX_SNAPSHOTS 16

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

static void a_verb_may_come_in_pieces(void **state)
{
	assert_commands("s|na||pshot|\n", "snapshot()");
	assert_commands("s|ping\n", "(s)ping()");
	assert_commands("e|\nping", "(e)ping()");
	assert_commands("junk|ping", "(junk)ping()");
}

/*
 * A character is a snapshot of 10 bytes, oldest first: '!' was asked for, a letter was caused by
 * that user's mark, and '.' by another trigger. In the result '_' is one that is removed.
 */
static void assert_room(struct limits limits, const char *before, const char *after)
{
	struct kept_snapshot list[MAX_SNAPSHOTS] = { 0 };
	char result[MAX_SNAPSHOTS] = "";
	size_t count = strlen(before);
	bool stays;

	for (size_t i = 0; i < count; i++) {
		list[i].bytes = 10;
		list[i].marker = before[i] == '.'   ? NO_MARKER
				 : before[i] == '!' ? REQUESTED
						    : before[i];
	}
	stays = make_room(&limits, list, count);
	for (size_t i = 0; i < count; i++)
		result[i] = list[i].doomed ? '_' : before[i];
	assert_string_equal(stays ? result : "refused", after);
}

static void the_oldest_go(void **state)
{
	assert_room((struct limits){ 0 }, ".....", ".....");
	assert_room((struct limits){ .count = 2 }, "....", "__..");
	assert_room((struct limits){ .bytes = 39 }, "....", "_...");
	assert_room((struct limits){ .bytes = 9 }, "..", "refused");
	assert_room((struct limits){ .count = 2 }, "a..", "_..");
}

static void marks_replace_only_their_users_own(void **state)
{
	static const struct limits same[] = { { 8, 0, true }, { 0, 80, true } };

	for (size_t i = 0; i < 2; i++) {
		assert_room(same[i], "....abbb", "....a_bb");
		assert_room(same[i], "....abcda", "...._bcda");
		assert_room(same[i], "....aabbc", "refused");
		assert_room(same[i], "aa.....", "aa_....");
		assert_room(same[i], "........a", "refused");
	}
	assert_room((struct limits){ 2, 0, true }, ".aa", "._a");
}

static void triggers_replace_none_that_was_asked_for(void **state)
{
	static const struct limits same[] = { { 4, 0, false, true }, { 0, 40, false, true } };

	for (size_t i = 0; i < 2; i++) {
		assert_room(same[i], "!!...", "!!_..");
		assert_room(same[i], "!!..!", "!!_.!");
		assert_room(same[i], "!!!.!", "_!!.!");
		assert_room(same[i], "!!!!.", "refused");
	}
	assert_room((struct limits){ .count = 2 }, "!!!", "_!!");
	assert_room((struct limits){ 1, 0, false, true }, ".!", "_!");
	assert_room((struct limits){ 4, 0, true }, "!!a!", "_!a!");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(commands_end_as_in_perf),
		cmocka_unit_test(a_verb_may_come_in_pieces),
		cmocka_unit_test(the_oldest_go),
		cmocka_unit_test(marks_replace_only_their_users_own),
		cmocka_unit_test(triggers_replace_none_that_was_asked_for),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
