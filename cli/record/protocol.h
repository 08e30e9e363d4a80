/* SPDX-License-Identifier: MIT */
/* perf's control protocol: bytes in, commands out. Nothing here does I/O. */
#ifndef CLI_RECORD_PROTOCOL_H
#define CLI_RECORD_PROTOCOL_H

#include <stdbool.h>
#include <stddef.h>

/* perf sends the terminating zero too, and some clients wait for it. */
#define CONTROL_ACK "ack\n"
#define CONTROL_ACK_BYTES sizeof(CONTROL_ACK)

#define CONTROL_LINE_BYTES 63

enum control_verb {
	CONTROL_NOTHING, /* no command is complete yet */
	CONTROL_UNKNOWN,
	CONTROL_ENABLE,
	CONTROL_DISABLE,
	CONTROL_SNAPSHOT,
	CONTROL_STOP,
	CONTROL_PING,
	CONTROL_EVLIST,
};

struct control_command {
	enum control_verb verb;
	/* What follows the verb, or all of an unknown command: trimmed, and printable ASCII. */
	char rest[CONTROL_LINE_BYTES + 1];
};

/* Start from zero. */
struct control_parser {
	char line[CONTROL_LINE_BYTES];
	size_t length;
	bool paused;
};

/* Takes bytes until a command is complete, and returns how many. */
size_t control_parse(struct control_parser *parser, const char *bytes, size_t count,
		     struct control_command *command);

/* No more has come for now. That ends a command too, unless it stops in the middle of a verb. */
void control_pause(struct control_parser *parser, struct control_command *command);

#endif
