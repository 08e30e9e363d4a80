// SPDX-License-Identifier: MIT
#include "findings.h"

#include <stdarg.h>
#include <stdio.h>

#include "../command.h"

#define DETAIL_COLUMN 25

static const char *const verdict_names[VERDICTS] = { "ok", "skipped", "warning", "failure" };

char *format_phrase(char text[PHRASE_BYTES], const char *format, ...)
{
	va_list values;

	va_start(values, format);
	vsnprintf(text, PHRASE_BYTES, format, values);
	va_end(values);
	return text;
}

void findings_begin(struct findings *findings, bool as_json)
{
	*findings = (struct findings){ .as_json = as_json };
	if (as_json) {
		kt_json_begin_object(&findings->json, NULL);
		kt_json_begin_array(&findings->json, "checks");
	}
}

void findings_add(struct findings *findings, const char *name, enum verdict verdict,
		  const char *detail, const char *fix)
{
	struct json *json = &findings->json;

	findings->counts[verdict]++;
	if (findings->as_json) {
		kt_json_begin_object(json, NULL);
		kt_json_string(json, "name", name);
		kt_json_string(json, "status", verdict_names[verdict]);
		kt_json_string(json, "detail", detail);
		kt_json_string(json, "fix", fix);
		kt_json_end_object(json);
		return;
	}
	print_wrapped(detail, printf("%-8s %s", verdict_names[verdict], name), DETAIL_COLUMN);
	/* Unwrapped, so that it can be pasted. */
	if (fix)
		printf("%*s%s\n", DETAIL_COLUMN, "fix: ", fix);
}

int findings_end(struct findings *findings)
{
	unsigned int failures = findings->counts[VERDICT_FAILURE];
	unsigned int warnings = findings->counts[VERDICT_WARNING];

	if (findings->as_json) {
		kt_json_end_array(&findings->json);
		kt_json_bool(&findings->json, "ok", !failures);
		kt_json_end_object(&findings->json);
	} else {
		printf("\n%u failure%s, %u warning%s.\n", failures, failures == 1 ? "" : "s",
		       warnings, warnings == 1 ? "" : "s");
	}
	return failures ? STATUS_FAILURE : STATUS_OK;
}
