// SPDX-License-Identifier: MIT
#include "firing_log.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../status/ask.h"

void firing_log_add(struct firing_log *log, const struct kutap_firing *firing, bool will_end)
{
	struct logged_firing *entry;

	if (log->count == ARRAY_SIZE(log->all))
		memmove(log->all, log->all + 1, --log->count * sizeof(*log->all));
	entry = &log->all[log->count++];
	*entry = (struct logged_firing){
		.firing = *firing,
		.seen_ns = firing->dur_ns,
		.is_open = will_end,
		.end_is_printed = !will_end,
	};
	entry->firing.thread_name = NULL;
	snprintf(entry->thread_name, sizeof(entry->thread_name), "%s", firing->thread_name);
}

void firing_log_end(struct firing_log *log, const struct kutap_firing *end)
{
	for (struct logged_firing *entry = log->all; entry < log->all + log->count; entry++) {
		if (entry->is_open && is_same_stall(&entry->firing, end)) {
			entry->firing.total_ns = end->total_ns;
			entry->seen_ns = end->dur_ns;
			entry->is_open = false;
			return;
		}
	}
}

/* The index of the oldest entry with something to print, or the count. */
static size_t find_news(const struct firing_log *log)
{
	size_t i = 0;

	while (i < log->count && log->all[i].firing_is_printed &&
	       (log->all[i].is_open || log->all[i].end_is_printed))
		i++;
	return i;
}

bool firing_log_has_news(const struct firing_log *log)
{
	return find_news(log) < log->count;
}

bool firing_log_take_news(struct firing_log *log, struct logged_firing *news)
{
	struct logged_firing *entry = log->all + find_news(log);

	if (entry == log->all + log->count)
		return false;
	*news = *entry;
	entry->firing_is_printed = true;
	entry->end_is_printed = !entry->is_open;
	return true;
}

/* The reader of a request that is still unread may not be known. */
static char *victim_text(const struct logged_firing *entry, char text[FIRING_TEXT_BYTES])
{
	const struct kutap_firing *firing = &entry->firing;
	int bytes = 0;

	if (firing->tid)
		bytes = snprintf(text, FIRING_TEXT_BYTES, "%s/%u%s", entry->thread_name,
				 firing->tid, firing->port ? " on " : "");
	if (firing->port)
		snprintf(text + bytes, FIRING_TEXT_BYTES - bytes, "port %u", firing->port);
	else if (!firing->tid)
		snprintf(text, FIRING_TEXT_BYTES, "a Unix socket");
	return text;
}

char *firing_describe(const struct logged_firing *entry, char text[2 * FIRING_TEXT_BYTES])
{
	const char *length = DURATION_TEXT(entry->seen_ns);
	char victim[FIRING_TEXT_BYTES];

	victim_text(entry, victim);
	if (!entry->seen_ns)
		snprintf(text, 2 * FIRING_TEXT_BYTES, "%s made the mark", victim);
	else if (entry->firing.total_ns)
		snprintf(text, 2 * FIRING_TEXT_BYTES, "%s stalled for %s in all", victim, length);
	else
		snprintf(text, 2 * FIRING_TEXT_BYTES, "%s stalled for at least %s; %s", victim,
			 length, entry->is_open ? "it is still stalled" : "the end was not seen");
	return text;
}

void firing_print_news(void *news)
{
	const struct logged_firing *entry = news;
	const struct kutap_firing *firing = &entry->firing;
	char text[2 * FIRING_TEXT_BYTES];

	if (!entry->firing_is_printed && firing->dur_ns)
		note("'%s' fired on %s, at %s%s", firing->rule, victim_text(entry, text),
		     DURATION_TEXT(firing->dur_ns), firing->unfinished ? " and counting" : "");
	else if (!entry->firing_is_printed)
		note("'%s' fired on %s", firing->rule, victim_text(entry, text));
	if (!entry->is_open && !entry->end_is_printed)
		note("'%s': %s", firing->rule, firing_describe(entry, text));
}

void firing_log_write(const struct firing_log *log, struct answer *answer)
{
	for (const struct logged_firing *entry = log->all; entry < log->all + log->count; entry++) {
		const struct kutap_firing *firing = &entry->firing;
		char numbers[FIRING_TEXT_BYTES];

		snprintf(numbers, sizeof(numbers),
			 "%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %u %u %u %u %u %d",
			 firing->start_ns, firing->dur_ns, firing->total_ns, entry->seen_ns,
			 firing->tid, firing->pid, firing->port, firing->kind, firing->unfinished,
			 entry->is_open);
		answer_text(answer, "firing", numbers);
		answer_text(answer, "firing_thread", entry->thread_name);
		answer_text(answer, "firing_rule", firing->rule);
	}
}

static int64_t next_number(const char **text)
{
	return strtoll(*text, (char **)text, 10);
}

void firing_log_read(struct firing_log *log, const struct answer *answer)
{
	const char *item = NULL;

	for (log->count = 0; log->count < ARRAY_SIZE(log->all); log->count++) {
		struct logged_firing *entry = &log->all[log->count];
		struct kutap_firing *firing = &entry->firing;
		const char *numbers = item = answer_get_text(answer, "firing", item);

		if (!item)
			return;
		firing->start_ns = next_number(&numbers);
		firing->dur_ns = next_number(&numbers);
		firing->total_ns = next_number(&numbers);
		entry->seen_ns = next_number(&numbers);
		firing->tid = next_number(&numbers);
		firing->pid = next_number(&numbers);
		firing->port = next_number(&numbers);
		firing->kind = next_number(&numbers);
		firing->unfinished = next_number(&numbers);
		entry->is_open = next_number(&numbers);
		firing->rule = answer_get_text(answer, "firing_rule", item) ?: "";
		snprintf(entry->thread_name, sizeof(entry->thread_name), "%s",
			 answer_get_text(answer, "firing_thread", item) ?: "");
	}
}

void firing_log_add_json(const struct firing_log *log, struct json *json, const char *key)
{
	kt_json_begin_array(json, key);
	for (const struct logged_firing *entry = log->all; entry < log->all + log->count; entry++) {
		const struct kutap_firing *firing = &entry->firing;

		kt_json_begin_object(json, NULL);
		kt_json_string(json, "rule", firing->rule);
		kt_json_string(json, "kind", kutap_trigger_kind_name(firing->kind));
		kt_json_int(json, "start_ns", firing->start_ns);
		kt_json_int(json, "dur_ns", firing->dur_ns);
		kt_json_uint(json, "tid", firing->tid);
		kt_json_uint(json, "pid", firing->pid);
		kt_json_string(json, "comm", entry->thread_name);
		kt_json_bool(json, "unfinished", firing->unfinished);
		kt_json_bool(json, "ongoing", entry->is_open);
		if (firing->port)
			kt_json_uint(json, "port", firing->port);
		if (firing->total_ns)
			kt_json_int(json, "total_ns", firing->total_ns);
		kt_json_end_object(json);
	}
	kt_json_end_array(json);
}
