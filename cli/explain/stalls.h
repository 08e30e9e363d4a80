/* SPDX-License-Identifier: MIT */
/* Prints one stall, as text or as JSON. */
#ifndef CLI_EXPLAIN_STALLS_H
#define CLI_EXPLAIN_STALLS_H

#include <kutap/analysis.h>

#include "base/json.h"

struct stall_printer {
	const struct kutap_trace *trace;
	const char *path; /* for the command that draws it */
	bool all_parts;
	struct json json;
};

/* `lead` comes before the title, as in "1. ". */
void print_stall(const struct stall_printer *printer, const char *lead,
		 const struct kutap_stall *stall);
void add_stall(struct stall_printer *printer, const char *key, const struct kutap_stall *stall);

#endif
