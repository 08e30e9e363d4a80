/* SPDX-License-Identifier: MIT */
/*
 * Reads the kernel's description of a tracepoint, and fields by it. A stored description is
 * untrusted, and libtraceevent's parser is not made for that.
 */
#ifndef KT_TRACEPOINT_FORMAT_H
#define KT_TRACEPOINT_FORMAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <kutap/tracepoints.h>

#define KT_FIELD_NAME_BYTES 64
#define KT_MAX_COUNTER_KEYS 4
#define KT_MAX_COUNTERS 64
#define KT_COUNTERS_PER_TRACEPOINT 6

enum kt_placement {
	KT_PLACED_FIXED,
	KT_PLACED_ABSOLUTE, /* the field gives the length and offset of its contents */
	KT_PLACED_RELATIVE, /* likewise, counting from the field's end */
	KT_PLACED_LAST, /* its contents are the rest of the record */
};

struct kt_field {
	uint16_t offset;
	uint16_t bytes;
	uint16_t count; /* of an array's numbers; 0 for anything else */
	uint8_t kind; /* enum kutap_field_kind */
	uint8_t placement;
	char name[KT_FIELD_NAME_BYTES];
};

/* Begin with only the text set. */
struct kt_format_walk {
	const char *text;
	size_t lines;
};

/* Skips the common fields, and any line that makes no sense. */
bool kt_format_next(struct kt_format_walk *walk, struct kt_field *field);
bool kt_format_find(const char *format, const char *name, struct kt_field *field);
/* -1 if it gives none. */
int kt_format_id(const char *format);
/* The fields' names, separated by commas, as many as fit. Returns the list. */
char *kt_format_list(const char *format, char *list, size_t capacity);

/* NULL if they would lie outside the record. */
const uint8_t *kt_field_contents(const struct kt_field *field, const void *record,
				 size_t record_bytes, size_t *bytes);

static inline bool kt_field_is_number(const struct kt_field *field)
{
	return field->kind <= KUTAP_FIELD_ADDRESS && !field->count;
}

/* The width is 1, 2, 4 or 8. */
static inline uint64_t kt_read_number(const void *at, size_t width, bool is_signed)
{
	uint16_t two;
	uint32_t four;
	uint64_t eight;

	if (__builtin_expect(width == 8, 1)) {
		memcpy(&eight, at, sizeof(eight));
		return eight;
	}
	if (width == 4) {
		memcpy(&four, at, sizeof(four));
		return is_signed ? (uint64_t)(int32_t)four : four;
	}
	if (width == 2) {
		memcpy(&two, at, sizeof(two));
		return is_signed ? (uint64_t)(int16_t)two : two;
	}
	return is_signed ? (uint64_t)(*(const int8_t *)at) : *(const uint8_t *)at;
}

/* The field must be a number, and lie within the record. */
static inline uint64_t kt_field_number(const struct kt_field *field, const void *record)
{
	return kt_read_number((const char *)record + field->offset, field->bytes,
			      field->kind == KUTAP_FIELD_SIGNED);
}

/* "SYSTEM:EVENT.FIELD[/KEY,...]", as it is typed and as KT_NAME_COUNTER holds it. */
struct kt_counter_spec {
	char tracepoint[2 * KT_FIELD_NAME_BYTES];
	char field[KT_FIELD_NAME_BYTES];
	char keys[KT_MAX_COUNTER_KEYS][KT_FIELD_NAME_BYTES];
	size_t key_count;
};

bool kt_counter_spec_parse(const char *text, struct kt_counter_spec *spec);

/* How a counter's track is named. */
enum kt_counter_style {
	KT_STYLE_FIELDS,
	KT_STYLE_GPU_MEMORY,
	KT_STYLE_FREQUENCY,
	KT_STYLES,
};

/* The specs of counters that need not be asked for, by style, and how many a tracepoint has. */
extern const char *const kt_built_in_counters[KT_STYLES];
size_t kt_built_in_counter_count(const char *tracepoint);

/* The format may be NULL, and then has no fields. */
int kt_format_visit_fields(const char *format, const struct kutap_event *event,
			   kutap_field_fn *on_field, void *context);

#endif
