// SPDX-License-Identifier: MIT
#include "format/thread_states.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

#define NUMBERS 10
#define RESOURCE_NUMBERS (3 + sizeof(union kutap_resource_payload) / sizeof(uint64_t))

static int flush(struct kt_thread_states_writer *writer, struct kutap_error *error)
{
	if (!writer->bytes)
		return 0;
	writer->bytes = 0;
	return writer->put(writer->context, KT_THREAD_STATES_LINES, writer->next_id++, writer->text,
			   error);
}

/* Plain text has no tab or newline. */
static char *put_field(char *out, const char *raw, size_t raw_bytes)
{
	*out++ = '\t';
	return out + kt_text_plain(out, raw, raw_bytes);
}

int kt_thread_states_add(struct kt_thread_states_writer *writer,
			 const struct kutap_thread_state_entry *entry, const char *wait_channel,
			 struct kutap_error *error)
{
	const struct kutap_thread_payload *thread = &entry->thread;
	char *out = writer->text + writer->bytes;

	out += snprintf(out, KT_THREAD_STATE_LINE_BYTES, "%u %u %u %u %u %u %u %d %llu %llu",
			entry->tid, thread->pid, entry->state, entry->frozen, entry->slot,
			entry->cpu, thread->flags, thread->priority, thread->start_ns,
			thread->cgroup_id);
	out = put_field(out, thread->name, sizeof(thread->name));
	out = put_field(out, thread->process_name, sizeof(thread->process_name));
	out = put_field(out, wait_channel ?: "", KT_WAIT_CHANNEL_BYTES - 1);
	writer->bytes = stpcpy(out, "\n") - writer->text;
	return writer->bytes + KT_THREAD_STATE_LINE_BYTES > sizeof(writer->text)
		       ? flush(writer, error)
		       : 0;
}

int kt_thread_states_finish(struct kt_thread_states_writer *writer, uint64_t begin_ticks,
			    uint64_t end_ticks, struct kutap_error *error)
{
	char times[48];

	snprintf(times, sizeof(times), "%" PRIu64 " %" PRIu64, begin_ticks, end_ticks);
	return flush(writer, error)
		       ?: writer->put(writer->context, KT_THREAD_STATES_TIMES, 0, times, error);
}

static bool take_field(const char **text, char *field, size_t field_bytes)
{
	char plain[KT_PLAIN_BYTES(KT_WAIT_CHANNEL_BYTES)];
	size_t length;

	if (**text != '\t')
		return false;
	length = strcspn(++*text, "\t\n");
	*(char *)mempcpy(plain, *text, MIN(length, sizeof(plain) - 1)) = '\0';
	kt_text_raw(field, field_bytes, plain);
	*text += length;
	return true;
}

bool kt_thread_state_parse(const char **text, struct kutap_thread_state_entry *entry,
			   char wait_channel[KT_WAIT_CHANNEL_BYTES])
{
	struct kutap_thread_payload *thread = &entry->thread;
	uint64_t numbers[NUMBERS];

	for (size_t i = 0; i < NUMBERS; i++) {
		char *end;

		numbers[i] = strtoull(*text, &end, 10);
		if (end == *text)
			return false;
		*text = end;
	}
	*entry = (struct kutap_thread_state_entry){
		.tid = numbers[0] & KUTAP_TID_MASK,
		.state = MIN(numbers[2], KUTAP_TASK_UNKNOWN),
		.frozen = numbers[3] != 0,
		.slot = MIN(numbers[4], KUTAP_SLOT_NONE),
		.cpu = numbers[5],
		.thread = { numbers[1], numbers[6], (int16_t)numbers[7], numbers[8], numbers[9] },
	};
	wait_channel[KT_WAIT_CHANNEL_BYTES - 1] = '\0';
	if (!take_field(text, thread->name, sizeof(thread->name)) ||
	    !take_field(text, thread->process_name, sizeof(thread->process_name)) ||
	    !take_field(text, wait_channel, KT_WAIT_CHANNEL_BYTES - 1))
		return false;
	/* A later release may add fields. */
	*text += strcspn(*text, "\n");
	return *(*text)++ == '\n';
}

void kt_thread_resource_format(uint64_t ticks, const struct kutap_description *description,
			       char text[KT_THREAD_RESOURCE_BYTES])
{
	uint64_t numbers[RESOURCE_NUMBERS] = { ticks, description->type, description->flags };
	char *out = text;

	memcpy(&numbers[3], &description->payload, sizeof(description->payload));
	for (size_t i = 0; i < RESOURCE_NUMBERS; i++)
		out += snprintf(out, text + KT_THREAD_RESOURCE_BYTES - out, "%" PRIx64 " ",
				numbers[i]);
	kt_text_plain(out, description->name,
		      MIN(description->name_bytes, sizeof(description->name)));
}

const char *kt_thread_resource_parse(const char *text, uint64_t *ticks,
				     struct kutap_description *description)
{
	uint64_t numbers[RESOURCE_NUMBERS];

	for (size_t i = 0; i < RESOURCE_NUMBERS; i++) {
		char *end;

		numbers[i] = strtoull(text, &end, 16);
		if (end == text || *end != ' ')
			return NULL;
		text = end + 1;
	}
	if (numbers[1] < KUTAP_TYPE_FILE || numbers[1] > KUTAP_TYPE_UNIX)
		return NULL;
	*ticks = numbers[0];
	*description = (struct kutap_description){ .type = numbers[1], .flags = numbers[2] };
	memcpy(&description->payload, &numbers[3], sizeof(description->payload));
	return text;
}
