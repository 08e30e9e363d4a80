// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <kutap/tracepoints.h>
#include <stdarg.h>
#include <string.h>

#include "viewer/page/page.h"

/* Of an array, or of raw bytes. */
#define MAX_ELEMENTS 16

static KR_PRINTF(2) void append(char *text, const char *format, ...)
{
	size_t used = strlen(text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + used, KR_TEXT_BYTES - used, format, arguments);
	va_end(arguments);
}

static void append_element(char *text, const struct kutap_field *field, size_t index)
{
	const char *comma = index ? "," : "";

	if (field->kind == KUTAP_FIELD_BYTES)
		append(text, "%02x", ((const uint8_t *)field->data)[index]);
	else if (field->kind == KUTAP_FIELD_SIGNED)
		append(text, "%s%" PRId64, comma, (int64_t)field->numbers[index]);
	else if (field->kind == KUTAP_FIELD_ADDRESS)
		append(text, "%s%#" PRIx64, comma, field->numbers[index]);
	else
		append(text, "%s%" PRIu64, comma, field->numbers[index]);
}

static int append_field(const struct kutap_field *field, void *context)
{
	size_t count = field->kind == KUTAP_FIELD_BYTES ? field->data_bytes : field->number_count;
	char *text = context;

	append(text, "%s%s=%s", *text ? " " : "", field->name,
	       field->kind == KUTAP_FIELD_TEXT ? field->text : "");
	for (size_t i = 0; i < count && i < MAX_ELEMENTS; i++)
		append_element(text, field, i);
	append(text, "%s", count > MAX_ELEMENTS ? "…" : "");
	return 0;
}

void kr_describe_payload(const struct kutap_trace *trace, const struct kutap_event *event,
			 char text[KR_TEXT_BYTES])
{
	*text = '\0';
	kutap_event_visit_fields(trace, event, append_field, text);
}
