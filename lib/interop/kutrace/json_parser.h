/* SPDX-License-Identifier: MIT */
/* Reads span JSON in any layout, with its keys in any order. */
#ifndef KT_JSON_PARSER_H
#define KT_JSON_PARSER_H

#include "interop/kutrace/row.h"

#define KT_JSON_TEXT_BYTES 256

struct kt_json_header {
	char host[KT_JSON_TEXT_BYTES];
	char kernel[KT_JSON_TEXT_BYTES];
	char cpu_model[KT_JSON_TEXT_BYTES];
	char base_minute[KT_JSON_TEXT_BYTES];
	int32_t flags;
	int32_t utc_offset_s;
};

typedef int kt_row_fn(struct kt_row *row, void *context, struct kutap_error *error);

/* JSON that is cut short gives the rows before the cut, and is noted in the trace as damage. */
int kt_json_parse(struct kutap_trace *trace, struct kt_json_header *header, kt_row_fn *take,
		  void *context, struct kutap_error *error);

#endif
