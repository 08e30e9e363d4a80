/* SPDX-License-Identifier: MIT */
/* The options with which every reading command picks a part of a trace. */
#ifndef CLI_SELECTORS_H
#define CLI_SELECTORS_H

#include <stdbool.h>

#include <kutap/cursor.h>

struct id_list {
	uint32_t *ids;
	size_t count;
};

struct text_list {
	char **texts;
	size_t count;
};

/* As typed. Times get their meaning only from a trace. */
struct selectors {
	const char *from;
	const char *to;
	struct id_list cpus, tids, pids, ports;
	struct text_list comms, cgroups, pods, containers;
	uint32_t jobs; /* 0 for the default */
	bool keeps_ports; /* rather than take them for the threads that served them */
};

/* False if the key is not a selector's. Ends the program on misuse. */
bool selectors_take(struct selectors *selectors, int key, const char *value);
void selectors_free(struct selectors *selectors);

/* Ports count as naming threads. */
bool selectors_name_threads(const struct selectors *selectors);
bool selectors_given(const struct selectors *selectors);

/*
 * Fills in a selection that points into the selectors, with to_ns always set and inside the trace.
 * Returns an exit status, having said what is wrong.
 */
int selectors_resolve(const struct selectors *selectors, const struct kutap_trace *trace,
		      struct kutap_selection *selection);

/* Reads that option's value, unless it is NULL. Returns an exit status likewise. */
int parse_time(const struct kutap_trace *trace, const char *option, const char *text,
	       int64_t *time_ns);

/* Writes ascending ids as in "0-3,8", cut short with "..." where they do not fit. */
char *format_id_ranges(const uint32_t *ids, size_t count, char *text, size_t text_bytes);

#endif
