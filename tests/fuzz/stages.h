/* SPDX-License-Identifier: MIT */
/* All that can be done with an open trace, with checks of what comes out. */
#ifndef FUZZ_STAGES_H
#define FUZZ_STAGES_H

#include <stdbool.h>

#include <kutap/cursor.h>

struct pass {
	struct kutap_trace *trace;
	struct kutap_selection selection;
	uint64_t digest; /* of what came out */
	struct kutap_error error;
};

struct stage {
	const char *name;
	/* Returns 0, or the library's error. */
	int (*run)(struct pass *pass, uint32_t variant);
	uint32_t variant;
	/* One input in so many is put through it. The slow ones would starve the rest. */
	uint32_t rarity;
};

/* Each ends with a NULL name. */
extern const struct stage library_stages[], drawing_stages[];

/* Opens the bytes and runs stages on them, as struct target says. */
bool exercise_trace(const uint8_t *data, size_t bytes, bool thorough);

void note_number(struct pass *pass, uint64_t number);
/* Requires it to be plain text, as trace.h promises. */
void note_text(struct pass *pass, const char *text);
/* Closes the descriptor. Returns the result that it is given. */
int note_output(struct pass *pass, int fd, int result);

#endif
