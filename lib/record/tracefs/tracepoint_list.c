// SPDX-License-Identifier: MIT
#include "record/tracefs/tracepoint_list.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/util.h"
#include "record/tracefs/catalog.h"

#define BLANKS " \t\r\n"
#define PATTERN_BYTES 256
/* The "print fmt" after the fields is not needed, and can be huge. */
#define MAX_FORMAT_BYTES 32768

/* "PATTERN[ if FILTER]". The filter is NULL if there is none. */
static int split(const char *text, char pattern[PATTERN_BYTES], const char **filter,
		 struct kutap_error *error)
{
	const char *word = text + strspn(text, BLANKS);
	size_t length = strcspn(word, BLANKS);
	const char *rest = word + length + strspn(word + length, BLANKS);
	bool has_if = strncmp(rest, "if", 2) == 0 && rest[2] && strchr(BLANKS "(!", rest[2]);

	*filter = has_if ? rest + 2 + strspn(rest + 2, BLANKS) : NULL;
	if (!length || length >= PATTERN_BYTES || (has_if ? !**filter : *rest))
		return kt_fail(error, -EINVAL,
			       "'%.120s' is no tracepoint: write it like sched:sched_process_fork, "
			       "'block:*' or 'signal:signal_generate if sig == 9'",
			       text);
	*(char *)mempcpy(pattern, word, length) = '\0';
	return 0;
}

int kt_tp_list_check(const struct kutap_recorder_options *given, struct kutap_error *error)
{
	char pattern[PATTERN_BYTES];
	struct kt_counter_spec spec;
	const char *filter;
	int err = 0;

	if (given->counter_count > KT_MAX_COUNTERS)
		return kt_fail(error, -E2BIG, "there are %zu counters, and the limit is %d",
			       given->counter_count, KT_MAX_COUNTERS);
	for (size_t i = 0; i < given->counter_count; i++)
		if (!kt_counter_spec_parse(given->counters[i], &spec))
			return kt_fail(
				error, -EINVAL,
				"'%.120s' is no counter: write SYSTEM:EVENT.FIELD, with up to "
				"%d keys after a slash, like kmem:rss_stat.size/mm_id,member",
				given->counters[i], KT_MAX_COUNTER_KEYS);
	for (size_t i = 0; i < given->tracepoint_count && !err; i++)
		err = split(given->tracepoints[i], pattern, &filter, error);
	return err;
}

static struct kt_tp_entry *find(const struct kt_tp_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(list->all[i].name, name) == 0)
			return &list->all[i];
	return NULL;
}

/* A tracepoint that is asked for twice gets the OR of both filters. */
static int widen_filter(struct kt_tp_entry *entry, const char *filter, struct kutap_error *error)
{
	char *either = NULL;

	if (filter && entry->filter && asprintf(&either, "(%s) || (%s)", entry->filter, filter) < 0)
		return kt_no_memory(error);
	free(entry->filter);
	entry->filter = either;
	return 0;
}

static int add(struct kt_tp_list *list, const struct kt_catalog *catalog, const char *name,
	       const char *filter, struct kutap_error *error)
{
	struct kt_tp_entry *entry = find(list, name);

	if (entry)
		return widen_filter(entry, filter, error);
	if (!kt_reserve(list->all, list->capacity, list->count + 1))
		return kt_no_memory(error);
	entry = &list->all[list->count++];
	entry->name = strdup(name);
	entry->filter = filter ? strdup(filter) : NULL;
	if (!entry->name || (filter && !entry->filter))
		return kt_no_memory(error);
	entry->format = kt_tracefs_format(catalog->top, name);
	if (!entry->format)
		return kt_fail_errno(error, "cannot read the format of %s", name);
	entry->format[strnlen(entry->format, MAX_FORMAT_BYTES)] = '\0';
	return 0;
}

static int add_matches(struct kt_tp_list *list, const struct kt_catalog *catalog, const char *text,
		       struct kutap_error *error)
{
	char pattern[PATTERN_BYTES];
	const char *filter;
	int err =
		split(text, pattern, &filter, error) ?: kt_catalog_expect(catalog, pattern, error);

	for (size_t i = 0; i < catalog->count && !err; i++)
		if (kt_tracepoint_matches(pattern, catalog->names[i]))
			err = add(list, catalog, catalog->names[i], filter, error);
	return err;
}

static int check_field(const struct kt_tp_entry *entry, const char *name, bool is_key,
		       struct kutap_error *error)
{
	struct kt_field field;
	char fields[256];

	if (!kt_format_find(entry->format, name, &field))
		return kt_fail(error, -EINVAL, "%s has no field '%s'; its fields are %s",
			       entry->name, name,
			       kt_format_list(entry->format, fields, sizeof(fields)));
	if (kt_field_is_number(&field) || (is_key && field.kind == KUTAP_FIELD_TEXT))
		return 0;
	return kt_fail(error, -EINVAL, "the field '%s' of %s is not a number%s", name, entry->name,
		       is_key ? " or text, so it cannot be a key" : ", so it cannot be a counter");
}

/* A counter also enables its tracepoint, and keeps any filter on it. */
static int add_counter(struct kt_tp_list *list, const struct kt_catalog *catalog, const char *text,
		       struct kutap_error *error)
{
	struct kt_counter_spec spec;
	struct kt_tp_entry *entry;
	int err = 0;

	for (size_t i = 0; i < list->counter_count; i++)
		if (strcmp(list->counters[i], text) == 0)
			return 0;
	kt_counter_spec_parse(text, &spec);
	if (!find(list, spec.tracepoint))
		err = add_matches(list, catalog, spec.tracepoint, error);
	if (err)
		return err;
	entry = find(list, spec.tracepoint);
	if (!entry)
		return kt_fail(error, -EINVAL, "give the counter's tracepoint by its plain name");
	if (++entry->counter_count > KT_COUNTERS_PER_TRACEPOINT)
		return kt_fail(error, -E2BIG, "%s has more than %d counters, the limit",
			       entry->name, KT_COUNTERS_PER_TRACEPOINT);
	list->counters[list->counter_count] = strdup(text);
	if (!list->counters[list->counter_count++])
		return kt_no_memory(error);
	err = check_field(entry, spec.field, false, error);
	for (size_t i = 0; i < spec.key_count && !err; i++)
		err = check_field(entry, spec.keys[i], true, error);
	return err;
}

int kt_tp_list_make(struct kt_tp_list *list, const struct kutap_recorder_options *given,
		    struct kutap_error *error)
{
	struct kt_catalog catalog;
	int err = kt_catalog_open(&catalog, error);

	for (size_t i = 0; i < given->tracepoint_count && !err; i++)
		err = add_matches(list, &catalog, given->tracepoints[i], error);
	for (size_t i = 0; i < given->counter_count && !err; i++)
		err = add_counter(list, &catalog, given->counters[i], error);
	kt_catalog_close(&catalog);
	return err;
}

void kt_tp_list_free(struct kt_tp_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		free(list->all[i].name);
		free(list->all[i].format);
		free(list->all[i].filter);
	}
	for (size_t i = 0; i < list->counter_count; i++)
		free(list->counters[i]);
	free(list->all);
}

int kt_tp_list_put_names(const struct kt_tp_list *list, const struct kt_name_sink *sink,
			 struct kutap_error *error)
{
	int err = 0;

	for (size_t i = 0; i < list->count && !err; i++) {
		const struct kt_tp_entry *entry = &list->all[i];
		int id = kt_format_id(entry->format);

		err = kt_put_name(sink, KT_NAME_TRACEPOINT, 0, id, entry->name, error)
			      ?: kt_put_name(sink, KT_NAME_TRACEPOINT, 1, id, entry->format, error);
	}
	for (size_t i = 0; i < list->counter_count && !err; i++)
		err = kt_put_name(sink, KT_NAME_COUNTER, 0, i, list->counters[i], error);
	return err;
}
