/* SPDX-License-Identifier: MIT */
/* The trace that a command reads. */
#ifndef CLI_INPUT_H
#define CLI_INPUT_H

#include "selectors.h"

struct input {
	const char *name; /* for messages */
	struct kutap_trace *trace;
	struct kutap_selection selection;
};

/*
 * The path "-" is standard input. Returns an exit status; on failure nothing is left open. It is a
 * failure if the selectors name threads and match none.
 */
int input_open(struct input *input, const char *path, const struct selectors *selectors);
/* Likewise, but a selector need match in only one of the files. */
int input_open_all(struct input *inputs, const char *const *paths, size_t count,
		   const struct selectors *selectors);

/* Warns of the problems that reading found, and closes the trace. */
void input_close(struct input *input);

#endif
