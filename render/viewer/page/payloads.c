// SPDX-License-Identifier: MIT
/* A tracepoint's fields as text, such as "pid=7 comm=ls", cut short if need be. */
#include <inttypes.h>
#include <kutap/tracepoints.h>
#include <stdarg.h>
#include <string.h>

#include "picture/words.h"
#include "viewer/page/page.h"

#define MAX_PAYLOAD_BYTES (32 << 20)
#define MAX_ELEMENTS 16 /* of an array, or of raw bytes */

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

void kr_page_add_payload(struct kr_page *page, struct kr_panel *panel,
			 const struct kutap_event *event, struct kr_item *item)
{
	size_t count = page->words.count;
	char text[KR_TEXT_BYTES];

	if (page->payload_bytes >= MAX_PAYLOAD_BYTES)
		return;
	*text = '\0';
	kutap_event_visit_fields(panel->trace, event, append_field, text);
	kr_set_field(item, FIELD_PAYLOAD, kr_page_word(page, text));
	if (page->words.count > count)
		page->payload_bytes += strlen(text);
	if (page->payload_bytes >= MAX_PAYLOAD_BYTES)
		kr_note(panel, false, "Tracepoints after %s lack their fields, for want of room.",
			DURATION_TEXT(event->time_ns));
}
