// SPDX-License-Identifier: MIT
#include "protocol.h"

#include <string.h>

static const char *const verbs[] = {
	[CONTROL_ENABLE] = "enable", [CONTROL_DISABLE] = "disable", [CONTROL_SNAPSHOT] = "snapshot",
	[CONTROL_STOP] = "stop",     [CONTROL_PING] = "ping",	    [CONTROL_EVLIST] = "evlist",
};

static bool is_blank(char byte)
{
	return byte == ' ' || byte == '\t' || byte == '\r';
}

/* Whether the line is the unfinished beginning of a verb, and `next`, if given, goes on with it. */
static bool is_within_verb(const struct control_parser *parser, const char *next)
{
	for (int verb = CONTROL_ENABLE; verb <= CONTROL_EVLIST; verb++)
		if (parser->length < strlen(verbs[verb]) &&
		    memcmp(parser->line, verbs[verb], parser->length) == 0 &&
		    (!next || *next == verbs[verb][parser->length]))
			return true;
	return false;
}

static void end_line(struct control_parser *parser, struct control_command *command)
{
	size_t from = 0, to = parser->length;

	*command = (struct control_command){ .verb = CONTROL_UNKNOWN };
	for (int verb = CONTROL_ENABLE; verb <= CONTROL_EVLIST; verb++) {
		size_t length = strlen(verbs[verb]);

		if (length <= to && memcmp(parser->line, verbs[verb], length) == 0) {
			command->verb = verb;
			from = length;
		}
	}
	while (from < to && is_blank(parser->line[from]))
		from++;
	while (from < to && is_blank(parser->line[to - 1]))
		to--;
	if (from == to && command->verb == CONTROL_UNKNOWN)
		command->verb = CONTROL_NOTHING;
	for (size_t i = from; i < to; i++) {
		unsigned char byte = parser->line[i];

		command->rest[i - from] = byte >= ' ' && byte <= '~' ? byte : '?';
	}
	*parser = (struct control_parser){ 0 };
}

size_t control_parse(struct control_parser *parser, const char *bytes, size_t count,
		     struct control_command *command)
{
	size_t taken = 0;

	command->verb = CONTROL_NOTHING;
	/* What one client left unfinished must not spoil the next one's command. */
	if (count && parser->paused && !is_within_verb(parser, bytes))
		end_line(parser, command);
	while (taken < count && command->verb == CONTROL_NOTHING) {
		char byte = bytes[taken++];

		parser->paused = false;
		if (byte && byte != '\n')
			parser->line[parser->length++] = byte;
		if (!byte || byte == '\n' || parser->length == sizeof(parser->line))
			end_line(parser, command);
	}
	return taken;
}

void control_pause(struct control_parser *parser, struct control_command *command)
{
	command->verb = CONTROL_NOTHING;
	if (is_within_verb(parser, NULL))
		parser->paused = parser->length;
	else
		end_line(parser, command);
}
