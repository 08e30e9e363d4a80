// SPDX-License-Identifier: MIT
#include "decode/tracepoints.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "decode/decoder.h"
#include "format/records.h"

#define MAX_KEY_TEXT_BYTES 48
#define KEY_WORDS_BYTES (KT_FIELD_NAME_BYTES + KT_PLAIN_BYTES(MAX_KEY_TEXT_BYTES) + 2)
#define TRACK_NAME_BYTES (4 * KT_FIELD_NAME_BYTES + KT_MAX_COUNTER_KEYS * KEY_WORDS_BYTES)
#define IN_BYTES 1 /* a COUNTER's detail */

struct counter {
	enum kt_counter_style style;
	struct kt_field value;
	struct kt_field keys[KT_MAX_COUNTER_KEYS];
	size_t key_count;
};

struct format {
	uint16_t id;
	const char *name;
	size_t counter_count;
	struct counter *counters;
};

static void free_format(void *item)
{
	free(((struct format *)item)->counters);
	free(item);
}

void kt_tracepoints_free(struct kt_table *formats)
{
	kt_table_free(formats, free_format);
}

static bool resolve(const struct kt_counter_spec *spec, const char *description,
		    struct counter *counter)
{
	counter->key_count = spec->key_count;
	for (size_t i = 0; i < spec->key_count; i++)
		if (!kt_format_find(description, spec->keys[i], &counter->keys[i]) ||
		    !(kt_field_is_number(&counter->keys[i]) ||
		      (counter->keys[i].kind == KUTAP_FIELD_TEXT &&
		       counter->style == KT_STYLE_FIELDS)))
			return false;
	return kt_format_find(description, spec->field, &counter->value) &&
	       kt_field_is_number(&counter->value);
}

/* One that is of another tracepoint, or does not fit this one's description, is passed over. */
static int add_counter(struct format *format, const char *description, const char *text,
		       enum kt_counter_style style, struct kutap_error *error)
{
	struct counter counter = { .style = style }, *longer;
	struct kt_counter_spec spec;

	if (!text || !description || format->counter_count > KT_COUNTERS_PER_TRACEPOINT ||
	    !kt_counter_spec_parse(text, &spec) || strcmp(spec.tracepoint, format->name) != 0 ||
	    !resolve(&spec, description, &counter))
		return 0;
	longer = reallocarray(format->counters, format->counter_count + 1, sizeof(counter));
	if (!longer)
		return kt_no_memory(error);
	format->counters = longer;
	format->counters[format->counter_count++] = counter;
	return 0;
}

static int load_format(struct kt_decoder *decoder, struct format *format, struct kutap_error *error)
{
	const struct kt_names *names = &decoder->trace->names;
	const char *description = kt_names_get(names, KT_NAME_TRACEPOINT, 1, format->id);
	char numbered[32];
	int err = 0;

	format->name = kt_names_get(names, KT_NAME_TRACEPOINT, 0, format->id);
	if (!format->name) {
		snprintf(numbered, sizeof(numbered), "tracepoint_%u", format->id);
		return kt_strings_add(&decoder->cache->strings, numbered, sizeof(numbered),
				      &format->name, error);
	}
	for (size_t i = 0; i < KT_STYLES && !err; i++)
		err = add_counter(format, description, kt_built_in_counters[i], i, error);
	for (size_t i = 0; i < KT_MAX_COUNTERS && !err; i++)
		err = add_counter(format, description, kt_names_get(names, KT_NAME_COUNTER, 0, i),
				  KT_STYLE_FIELDS, error);
	return err;
}

static int find_format(struct kt_table *formats, struct kt_decoder *decoder, uint16_t id,
		       struct format **format, struct kutap_error *error)
{
	*format = kt_table_find(formats, kt_mix(0, id), NULL, NULL);
	if (*format)
		return 0;
	*format = kt_table_add_new(formats, kt_mix(0, id), sizeof(**format));
	if (!*format)
		return kt_no_memory(error);
	(*format)->id = id;
	return load_format(decoder, *format, error);
}

static bool holds(const struct kt_record *record, const struct kt_field *field)
{
	size_t bytes;

	return kt_field_contents(field, record->data, record->bytes, &bytes);
}

static char *write_key(char *out, const struct kt_field *key, const struct kt_record *record)
{
	size_t bytes = 0;
	const void *contents = kt_field_contents(key, record->data, record->bytes, &bytes);
	uint64_t number;

	out += sprintf(out, " %s=", key->name);
	if (key->kind == KUTAP_FIELD_TEXT)
		return out + kt_text_plain(out, contents, MIN(bytes, MAX_KEY_TEXT_BYTES));
	number = kt_field_number(key, record->data);
	if (key->kind == KUTAP_FIELD_SIGNED)
		return out + sprintf(out, "%" PRId64, (int64_t)number);
	return out +
	       sprintf(out, key->kind == KUTAP_FIELD_ADDRESS ? "0x%" PRIx64 : "%" PRIu64, number);
}

static void name_track(char *name, const struct format *format, const struct counter *counter,
		       const struct kt_record *record)
{
	const struct kt_field *keys = counter->keys;

	switch (counter->style) {
	case KT_STYLE_GPU_MEMORY:
		name += sprintf(name, "GPU %" PRIu64 " memory",
				kt_field_number(keys, record->data));
		if (kt_field_number(keys + 1, record->data))
			sprintf(name, " of process %" PRIu64,
				kt_field_number(keys + 1, record->data));
		break;
	case KT_STYLE_FREQUENCY:
		sprintf(name, "CPU %" PRIu64 " frequency (kHz)",
			kt_field_number(keys, record->data));
		break;
	default:
		name += sprintf(name, "%s.%s", strchrnul(format->name, ':') + 1,
				counter->value.name);
		for (size_t i = 0; i < counter->key_count; i++)
			name = write_key(name, &keys[i], record);
	}
}

/* Until kt_tracepoints_place(), `reserved` holds the thread's id. */
static struct kutap_event *add_event(struct kt_decoder *decoder, uint32_t type, const char *name,
				     const struct kt_record *record)
{
	struct kutap_event *event = kt_decoder_add(decoder, type, name);

	event->reserved = record->tid;
	return event;
}

static int add_level(struct kt_decoder *decoder, const struct format *format,
		     const struct counter *counter, const struct kt_record *record,
		     struct kutap_error *error)
{
	char name[TRACK_NAME_BYTES];
	struct kutap_event *event;
	const char *interned;
	int err;

	for (size_t i = 0; i < counter->key_count; i++)
		if (!holds(record, &counter->keys[i]))
			return 0;
	if (!holds(record, &counter->value))
		return 0;
	name_track(name, format, counter, record);
	err = kt_strings_add_raw(&decoder->cache->strings, name, sizeof(name), &interned, error);
	if (err)
		return err;
	event = add_event(decoder, KUTAP_EVENT_COUNTER, interned, record);
	event->value = kt_field_number(&counter->value, record->data);
	event->detail = counter->style == KT_STYLE_GPU_MEMORY ? IN_BYTES : 0;
	return 0;
}

static int add_tracepoint(struct kt_table *formats, struct kt_decoder *decoder,
			  const struct kt_record *record, struct kutap_error *error)
{
	struct kutap_event *event;
	struct format *format;
	int err = find_format(formats, decoder, record->format, &format, error);

	if (err)
		return err;
	event = add_event(decoder, KUTAP_EVENT_TRACEPOINT, format->name, record);
	event->code = record->format;
	event->data = record->data;
	event->data_bytes = record->bytes;
	for (size_t i = 0; i < format->counter_count && !err; i++)
		err = add_level(decoder, format, &format->counters[i], record, error);
	return err;
}

static void add_loss(struct kt_decoder *decoder, const struct kt_record *record)
{
	struct kutap_event *event = add_event(decoder, KUTAP_EVENT_LOST, "tracepoint", record);

	event->code = KUTAP_CLASS_OTHER;
	event->value = MIN(kt_read_number(record->data, 8, false), UINT64_C(1) << 48);
}

_Static_assert(KT_COUNTERS_PER_TRACEPOINT + 2 <= KT_EVENTS_PER_ENTRY,
	       "a tracepoint must fit in a batch with a built-in counter and all others");

int kt_tracepoints_decode(struct kt_table *formats, struct kt_decoder *decoder,
			  struct kutap_error *error)
{
	int err = 0;

	while (!err && decoder->unread.next < decoder->unread.end &&
	       decoder->last <= decoder->events + KT_DECODER_EVENTS - KT_EVENTS_PER_ENTRY) {
		struct kt_record record;

		if (!kt_record_read(decoder->unread.next, decoder->unread.end, &record)) {
			decoder->unread.next = decoder->unread.end;
			break;
		}
		decoder->unread.next += kt_record_words(&record);
		kt_decoder_set_time(decoder, kt_trace_clamp_ticks(decoder->trace, record.ticks));
		if (record.kind == KT_RECORD_TRACEPOINT)
			err = add_tracepoint(formats, decoder, &record, error);
		else if (record.kind == KT_RECORD_LOST && record.bytes >= 8)
			add_loss(decoder, &record);
	}
	return err;
}

int kt_tracepoints_place(struct kt_thread_cache *cache, const struct kutap_thread *running,
			 struct kutap_event *event, struct kutap_error *error)
{
	uint32_t tid = event->reserved;

	event->reserved = 0;
	event->thread = !tid		      ? &cache->trace->threads.idle.public
			: running->tid == tid ? running
					      : cache->last_taken[tid % KT_RECENT_THREADS];
	if (event->thread && event->thread->tid == tid)
		return 0;
	return kt_threads_add_record(cache, tid, NULL, &event->thread, error);
}

bool kt_trace_has_tracepoints(const struct kutap_trace *trace)
{
	const struct kt_table *table = &trace->names.table;

	for (size_t i = 0; i < table->capacity; i++) {
		const struct kt_name *name = table->slots[i].item;

		if (name && name->kind == KT_NAME_TRACEPOINT)
			return true;
	}
	return false;
}

int kutap_event_visit_fields(const struct kutap_trace *trace, const struct kutap_event *event,
			     kutap_field_fn *on_field, void *context)
{
	if (event->type != KUTAP_EVENT_TRACEPOINT || !event->data)
		return 0;
	return kt_format_visit_fields(
		kt_names_get(&trace->names, KT_NAME_TRACEPOINT, 1, event->code), event, on_field,
		context);
}
