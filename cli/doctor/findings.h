/* SPDX-License-Identifier: MIT */
/* Prints the outcome of each check as it is made, as text or as part of one JSON object. */
#ifndef CLI_DOCTOR_FINDINGS_H
#define CLI_DOCTOR_FINDINGS_H

#include "base/json.h"
#include "../message.h"

enum verdict {
	VERDICT_OK,
	VERDICT_SKIPPED,
	VERDICT_WARNING,
	VERDICT_FAILURE,
	VERDICTS
};

struct findings {
	bool as_json;
	struct json json;
	unsigned int counts[VERDICTS];
};

/* Formats a text that lasts until the end of the enclosing block. */
#define PHRASE_BYTES 1024
#define PHRASE(...) format_phrase((char[PHRASE_BYTES]){ 0 }, __VA_ARGS__)
PRINTF_LIKE(2) char *format_phrase(char text[PHRASE_BYTES], const char *format, ...);

void findings_begin(struct findings *findings, bool as_json);

/* The fix is a shell command, and may be NULL unless the verdict is a failure. */
void findings_add(struct findings *findings, const char *name, enum verdict verdict,
		  const char *detail, const char *fix);

/* Returns the exit status. */
int findings_end(struct findings *findings);

#endif
