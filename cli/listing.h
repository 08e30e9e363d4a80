/* SPDX-License-Identifier: MIT */
/*
 * What `events` and `spans` share. A line has fixed columns and then fields, which are KEY=VALUE
 * in text and members in JSON, so that both forms say the same.
 */
#ifndef CLI_LISTING_H
#define CLI_LISTING_H

#include <stdio.h>

#include "command.h"

#define FOLDED_INDENT 8 /* of the rest of a line that is too long for the terminal */
#define TIME_COLUMNS 14
#define THREAD_COLUMNS 16
#define NAME_COLUMNS 18

struct listing {
	const struct kutap_trace *trace;
	bool as_json;
	int64_t min_duration_ns; /* of spans */
	uint64_t lines;
	int padding; /* spaces held back until the next text, so that no line ends in spaces */
	FILE *text; /* standard output; on a terminal, a stream into `line` */
	char *line;
	size_t line_bytes;
	struct json json;
};

/* Opens the command's trace, or ends the program, and prepares for lines until it is closed. */
const struct input *listing_open(struct listing *listing, struct arguments *arguments);
void listing_close(struct listing *listing);

/* Lists the command's trace, through whichever function is not NULL. Returns an exit status. */
int listing_run(struct listing *listing, struct arguments *arguments,
		struct kutap_cursor_options *options, kutap_event_fn *on_event,
		kutap_span_fn *on_span);

/* Columns, for text only. */
void column_seconds(struct listing *listing, int64_t time_ns);
void column_text(struct listing *listing, const char *text, int columns);
void column_thread(struct listing *listing, uint32_t cpu, const struct kutap_thread *thread);

/* The members that identify a line's own thread, for JSON only. */
void members_of_thread(struct listing *listing, const struct kutap_thread *thread);

void field_int(struct listing *listing, const char *key, int64_t value);
void field_id(struct listing *listing, const char *key, uint64_t id);
void field_hex(struct listing *listing, const char *key, uint64_t address);
void field_bytes(struct listing *listing, const char *key, const uint8_t *data, size_t bytes);
/* These three leave out a NULL or false value. */
void field_text(struct listing *listing, const char *key, const char *text);
void field_flag(struct listing *listing, const char *key, bool set);
/* ROLE=NAME/TID in text; ROLE_tid, ROLE_pid, ROLE_comm and ROLE_thread_start_ns in JSON. */
void field_thread(struct listing *listing, const char *role, const struct kutap_thread *thread);

/* For the call that an event or span belongs to; `kind` is an enum kutap_span_kind. */
void fields_of_call(struct listing *listing, uint32_t kind, uint32_t code, uint32_t flags);
void fields_of_result(struct listing *listing, int64_t result, uint32_t flags);

/* Returns nonzero once nobody can read any more, which ends a visit. */
int listing_end_line(struct listing *listing);

#endif
