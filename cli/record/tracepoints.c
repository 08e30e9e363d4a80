// SPDX-License-Identifier: MIT
/* kutap record --list */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <kutap/tracepoints.h>

#include "base/json.h"
#include "../message.h"
#include "record.h"

static int print_name(const struct kutap_tracepoint *tracepoint, void *context)
{
	puts(tracepoint->name);
	return stdout_failed();
}

static int print_object(const struct kutap_tracepoint *tracepoint, void *context)
{
	struct json *json = context;

	kt_json_begin_object(json, NULL);
	kt_json_string(json, "name", tracepoint->name);
	kt_json_begin_array(json, "fields");
	for (const char *field = tracepoint->fields; *field; field += *field == ',') {
		kt_json_text(json, NULL, field, strcspn(field, ","));
		field += strcspn(field, ",");
	}
	kt_json_end_array(json);
	kt_json_end_object(json);
	return stdout_failed();
}

int list_tracepoints(const char *pattern, bool json)
{
	struct kutap_error error;
	int result = kutap_tracepoints_visit(pattern, json ? print_object : print_name,
					     &(struct json){ 0 }, &error);

	if (result == -EINVAL)
		return misuse("%s", error.message);
	return result < 0 ? fail_with(&error) : STATUS_OK;
}
