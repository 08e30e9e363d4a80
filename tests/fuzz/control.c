// SPDX-License-Identifier: MIT
/* The commands of `kutap record --control`. In an input, PAUSE stands between two writes. */
#include <string.h>

#include "base/util.h"
#include "record/protocol.h"
#include "target.h"

#define PAUSE '|'

static void make_seeds(struct seeds *seeds)
{
	static const char *const texts[] = {
		"enable\ndisable cycles\r\n",
		"snap|shot|stop",
		"ping|\nevlist -v\n",
		"ena|ping\n\nwhat is this, which goes on for rather more than a line has room for\n",
	};

	add_texts(seeds, texts, ARRAY_SIZE(texts));
}

static bool is_command(const struct control_command *command)
{
	if (command->verb == CONTROL_NOTHING)
		return false;
	REQUIRE(command->verb <= CONTROL_EVLIST && memchr(command->rest, 0, sizeof(command->rest)));
	for (const char *byte = command->rest; *byte; byte++)
		REQUIRE(*byte >= ' ' && *byte <= '~');
	return command->verb != CONTROL_UNKNOWN;
}

/* Returns the last verb that the write brought. */
static enum control_verb send(struct control_parser *parser, const char *bytes, size_t count)
{
	enum control_verb last = CONTROL_NOTHING;
	struct control_command command;

	for (size_t taken = 0, calls = 0; taken < count; calls++) {
		REQUIRE(calls <= count);
		taken += control_parse(parser, bytes + taken, count - taken, &command);
		REQUIRE(taken <= count);
		last = is_command(&command) ? command.verb : last;
	}
	control_pause(parser, &command);
	return is_command(&command) ? command.verb : last;
}

static bool run(const uint8_t *data, size_t bytes, bool thorough)
{
	struct control_parser parser = { 0 };
	bool understood = false;

	for (size_t at = 0, count; at < bytes; at += count + 1) {
		const uint8_t *pause = memchr(data + at, PAUSE, bytes - at);

		count = (pause ? (size_t)(pause - data) : bytes) - at;
		understood |= send(&parser, (const char *)data + at, count) != CONTROL_NOTHING;
	}
	/* Whatever one client sent, the next is understood. */
	REQUIRE(send(&parser, "\nping\n", 6) == CONTROL_PING);
	return understood;
}

const struct target control_target = { "control", make_seeds, run, 20000 };
