/* SPDX-License-Identifier: MIT */
/* The latest firings and how their stalls ended, for the log, the summary and `kutap status`. */
#ifndef CLI_RECORD_FIRING_LOG_H
#define CLI_RECORD_FIRING_LOG_H

#include <kutap/trace.h>

#include "../command.h"
#include "service.h"

#define FIRING_LOG_ENTRIES 32
#define FIRING_THREAD_BYTES 80
#define FIRING_TEXT_BYTES 160

struct logged_firing {
	struct kutap_firing firing; /* without its thread_name */
	char thread_name[FIRING_THREAD_BYTES];
	int64_t seen_ns; /* how long the stall is known to have lasted */
	bool is_open; /* its end is yet to be reported */
	bool firing_is_printed;
	bool end_is_printed;
};

/* Start from zero. */
struct firing_log {
	struct logged_firing all[FIRING_LOG_ENTRIES]; /* oldest first */
	size_t count;
};

static inline bool is_same_stall(const struct kutap_firing *a, const struct kutap_firing *b)
{
	return a->rule == b->rule && a->start_ns == b->start_ns && a->tid == b->tid;
}

void firing_log_add(struct firing_log *log, const struct kutap_firing *firing, bool will_end);
void firing_log_end(struct firing_log *log, const struct kutap_firing *end);

/* Whether a firing or an end is yet to be printed. */
bool firing_log_has_news(const struct firing_log *log);
/* Copies the oldest such entry for firing_print_news(), and counts it as printed. */
bool firing_log_take_news(struct firing_log *log, struct logged_firing *news);
/* Takes a struct logged_firing, so that it can run as a job. */
void firing_print_news(void *news);

/* The log's rules point into the answer that it was read from. */
void firing_log_write(const struct firing_log *log, struct answer *answer);
void firing_log_read(struct firing_log *log, const struct answer *answer);

void firing_log_add_json(const struct firing_log *log, struct json *json, const char *key);
/* Writes "api/712 on port 80 stalled for 1.02 s", and returns `text`. */
char *firing_describe(const struct logged_firing *entry, char text[2 * FIRING_TEXT_BYTES]);

#endif
