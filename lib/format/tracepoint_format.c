// SPDX-License-Identifier: MIT
#include "format/tracepoint_format.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/util.h"

/* These bound the work that a hostile description makes for each event. */
#define MAX_LINES 256
#define MAX_LINE_BYTES 512
#define MAX_NUMBERS 64
#define MAX_TEXT_BYTES 4096

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_name_byte(char byte)
{
	return byte == '_' || (byte >= '0' && byte <= '9') ||
	       ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

/* -1 unless it is there, and fits 16 bits. */
static int number_after(const char *text, const char *label)
{
	const char *digits = strstr(text, label);
	unsigned long number;
	char *end;

	if (!digits)
		return -1;
	digits += strlen(label);
	number = strtoul(digits, &end, 10);
	return end == digits || number > UINT16_MAX ? -1 : (int)number;
}

static bool is_width(size_t bytes)
{
	return bytes <= 8 && bytes && powerof2(bytes);
}

/* The length is -1 for what is no array, and 0 for one whose length is not a plain number. */
static void classify(struct kt_field *field, const char *type, int length, bool is_signed)
{
	bool is_text;

	if (starts_with(type, "__data_loc ") || starts_with(type, "__rel_loc ")) {
		field->placement = type[2] == 'd' ? KT_PLACED_ABSOLUTE : KT_PLACED_RELATIVE;
		type = strchr(type, ' ') + 1;
	} else if (!field->bytes) {
		field->placement = KT_PLACED_LAST;
	}
	type += starts_with(type, "const ") ? strlen("const ") : 0;
	is_text = starts_with(type, "char") && !strchr(type, '*');
	field->kind = strchr(type, '*') ? KUTAP_FIELD_ADDRESS
		      : is_signed	? KUTAP_FIELD_SIGNED
					: KUTAP_FIELD_UNSIGNED;

	if (length < 0 && field->placement == KT_PLACED_FIXED && is_width(field->bytes))
		return;
	if (length > 0 && length <= MAX_NUMBERS && field->placement == KT_PLACED_FIXED &&
	    field->bytes > length && field->bytes % length == 0 && is_width(field->bytes / length))
		field->count = length;
	else
		field->kind = is_text ? KUTAP_FIELD_TEXT : KUTAP_FIELD_BYTES;
}

/* Such as "\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:0;". */
static bool parse_line(char *line, struct kt_field *field)
{
	char *type = strstr(line, "field:"), *end = type ? strchr(type, ';') : NULL, *name;
	int offset, bytes, length = -1;
	bool is_signed;

	if (!end)
		return false;
	offset = number_after(end, "offset:");
	bytes = number_after(end, "size:");
	is_signed = number_after(end, "signed:") > 0;
	type += strlen("field:");
	*end = '\0';
	if (end > type && end[-1] == ']' && strchr(type, '[')) {
		end = strchr(type, '[');
		length = MAX(number_after(end, "["), 0);
	}
	for (name = end; name > type && is_name_byte(name[-1]);)
		name--;
	if (offset < 0 || bytes < 0 || name == end || end - name >= KT_FIELD_NAME_BYTES)
		return false;
	*field = (struct kt_field){ .offset = offset, .bytes = bytes };
	memcpy(field->name, name, end - name);
	*name = '\0';
	classify(field, type, length, is_signed);
	return bytes == 4 || field->placement == KT_PLACED_FIXED ||
	       field->placement == KT_PLACED_LAST;
}

bool kt_format_next(struct kt_format_walk *walk, struct kt_field *field)
{
	while (*walk->text && walk->lines++ < MAX_LINES && !starts_with(walk->text, "print fmt")) {
		char line[MAX_LINE_BYTES];
		size_t length = 0;

		while (length < sizeof(line) - 1 && *walk->text && *walk->text++ != '\n')
			line[length++] = walk->text[-1];
		line[length] = '\0';
		if (!strstr(line, " common_") && parse_line(line, field))
			return true;
	}
	return false;
}

bool kt_format_find(const char *format, const char *name, struct kt_field *field)
{
	struct kt_format_walk walk = { format };

	while (kt_format_next(&walk, field))
		if (strcmp(field->name, name) == 0)
			return true;
	return false;
}

int kt_format_id(const char *format)
{
	return number_after(format, "\nID: ");
}

char *kt_format_list(const char *format, char *list, size_t capacity)
{
	struct kt_format_walk walk = { format };
	struct kt_field field;
	char *end = list;

	*end = '\0';
	while (kt_format_next(&walk, &field) && end - list + strlen(field.name) + 2 <= capacity)
		end = stpcpy(stpcpy(end, end == list ? "" : ","), field.name);
	return list;
}

const uint8_t *kt_field_contents(const struct kt_field *field, const void *record,
				 size_t record_bytes, size_t *bytes)
{
	size_t offset = field->offset;

	if (offset + field->bytes > record_bytes)
		return NULL;
	*bytes = field->placement == KT_PLACED_LAST ? record_bytes - offset : field->bytes;
	if (field->placement == KT_PLACED_ABSOLUTE || field->placement == KT_PLACED_RELATIVE) {
		uint32_t place = kt_read_number((const uint8_t *)record + offset, 4, false);

		offset =
			(field->placement == KT_PLACED_RELATIVE ? offset + 4 : 0) + (uint16_t)place;
		*bytes = place >> 16;
	}
	return offset + *bytes <= record_bytes ? (const uint8_t *)record + offset : NULL;
}

/* Copies what comes before any of the delimiters, and moves past it. */
static bool take_word(const char **text, const char *delimiters, char *word, size_t capacity)
{
	size_t length = strcspn(*text, delimiters);

	if (!length || length >= capacity)
		return false;
	*(char *)mempcpy(word, *text, length) = '\0';
	*text += length;
	return true;
}

bool kt_counter_spec_parse(const char *text, struct kt_counter_spec *spec)
{
	spec->key_count = 0;
	if (!take_word(&text, ". /,*?[", spec->tracepoint, sizeof(spec->tracepoint)) ||
	    !strchr(spec->tracepoint, ':') || *text++ != '.' ||
	    !take_word(&text, ". /,", spec->field, sizeof(spec->field)))
		return false;
	while (*text == (spec->key_count ? ',' : '/') && spec->key_count < KT_MAX_COUNTER_KEYS) {
		text++;
		if (!take_word(&text, ". /,", spec->keys[spec->key_count++], KT_FIELD_NAME_BYTES))
			return false;
	}
	return !*text;
}

static int visit_field(const struct kt_field *field, const struct kutap_event *event,
		       kutap_field_fn *on_field, void *context)
{
	char text[KT_PLAIN_BYTES(MAX_TEXT_BYTES)];
	uint64_t numbers[MAX_NUMBERS];
	struct kutap_field found = { .name = field->name, .kind = field->kind };

	found.data = kt_field_contents(field, event->data, event->data_bytes, &found.data_bytes);
	if (!found.data)
		return 0;
	if (field->kind == KUTAP_FIELD_TEXT) {
		kt_text_plain(text, found.data, MIN(found.data_bytes, MAX_TEXT_BYTES));
		found.text = text;
	} else if (field->kind != KUTAP_FIELD_BYTES) {
		size_t width = field->bytes / (field->count ?: 1);

		found.flags = field->count ? KUTAP_FIELD_ARRAY : 0;
		found.numbers = numbers;
		found.number_count = field->count ?: 1;
		for (size_t i = 0; i < found.number_count; i++)
			numbers[i] = kt_read_number((const uint8_t *)found.data + i * width, width,
						    field->kind == KUTAP_FIELD_SIGNED);
	}
	return on_field(&found, context);
}

int kt_format_visit_fields(const char *format, const struct kutap_event *event,
			   kutap_field_fn *on_field, void *context)
{
	struct kt_format_walk walk = { .text = format };
	struct kt_field field;
	int result = 0;

	while (walk.text && !result && kt_format_next(&walk, &field))
		result = visit_field(&field, event, on_field, context);
	return result;
}

const char *const kt_built_in_counters[KT_STYLES] = {
	[KT_STYLE_GPU_MEMORY] = "gpu_mem:gpu_mem_total.size/gpu_id,pid",
	[KT_STYLE_FREQUENCY] = "power:cpu_frequency.state/cpu_id",
};

size_t kt_built_in_counter_count(const char *tracepoint)
{
	size_t length = strlen(tracepoint), count = 0;

	for (size_t i = KT_STYLE_FIELDS + 1; i < KT_STYLES; i++)
		count += strncmp(kt_built_in_counters[i], tracepoint, length) == 0 &&
			 kt_built_in_counters[i][length] == '.';
	return count;
}
