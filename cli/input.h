/* SPDX-License-Identifier: MIT */
/* The trace that a command reads. */
#ifndef CLI_INPUT_H
#define CLI_INPUT_H

#include "selectors.h"

struct input {
	const char *name; /* for messages */
	struct kutap_trace *trace;
	struct kutap_selection selection;
	struct id_list port_tids; /* in the first input: what --port and --tid select */
};

/*
 * The path "-" is standard input. Returns an exit status; on failure nothing is left open. It is a
 * failure if the selectors name threads and match none in any of the files.
 */
int input_open_all(struct input *inputs, const char *const *paths, size_t count,
		   const struct selectors *selectors);

struct arguments;
/* Opens the only operand, or ends the program. It is closed when the command has returned. */
const struct input *input_open(struct arguments *arguments);

/*
 * Warns of each thread selector that matches in no input, since an empty result would pass for an
 * idle thread, or fails if none matches. Returns an exit status.
 */
int report_unmatched(const struct selectors *selectors, const struct input *inputs, size_t count);

/* Likewise for --port. Unless the command takes ports, it adds their threads to the selections. */
int resolve_ports(const struct selectors *selectors, struct input *inputs, size_t count);
/* What to add to "no requests": ": " and the reason if there are no sockets at all, or "". */
const char *why_no_requests(const struct input *input);

/* Warns of the problems that reading found, and closes the trace. */
void input_close(struct input *input);

#endif
