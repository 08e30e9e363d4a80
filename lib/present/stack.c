// SPDX-License-Identifier: MIT
#include "present/stack.h"

void kt_json_stack(struct json *json, const char *key, const struct kutap_frame *const *frames,
		   size_t count)
{
	if (!count)
		return;
	kt_json_begin_array(json, key);
	for (size_t i = 0; i < count; i++) {
		const struct kutap_frame *frame = frames[i];

		kt_json_begin_object(json, NULL);
		kt_json_string(json, "function", frame->function);
		kt_json_string(json, "object", frame->object);
		kt_json_bool(json, "kernel", frame->flags & KUTAP_FRAME_IN_KERNEL);
		if (frame->flags & KUTAP_FRAME_INLINED)
			kt_json_bool(json, "inlined", true);
		if (*frame->source_file)
			kt_json_string(json, "file", frame->source_file);
		if (frame->line)
			kt_json_uint(json, "line", frame->line);
		if (*frame->build_id)
			kt_json_string(json, "build_id", frame->build_id);
		if (frame->offset)
			kt_json_hex(json, "offset", frame->offset);
		kt_json_end_object(json);
	}
	kt_json_end_array(json);
}
