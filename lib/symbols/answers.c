// SPDX-License-Identifier: MIT
#include "symbols/answers.h"

#include "base/bytes.h"
#include "base/util.h"

struct kt_unwound kt_answer_unwound(const void *answer, size_t bytes,
				    const struct kt_table *objects,
				    struct kt_user_frame frames[KT_MAX_USER_FRAMES])
{
	struct kt_unwound unwound = { frames };
	struct kt_bytes in = { answer, bytes };
	struct kt_answer header;
	struct kt_wire_frame frame;

	if (!kt_take_copy(&in, &header, sizeof(header)))
		return unwound;
	while (unwound.count < MIN(header.count, KT_MAX_USER_FRAMES) &&
	       kt_take_copy(&in, &frame, sizeof(frame))) {
		struct kt_object *object =
			kt_table_find(objects, kt_mix(0, frame.object), NULL, NULL);

		if (!object)
			break;
		frames[unwound.count++] = (struct kt_user_frame){ object, frame.offset };
	}
	unwound.is_complete = header.is_complete && header.count && unwound.count == header.count;
	return unwound;
}

static const char *take_text(struct kt_bytes *in, size_t max_bytes)
{
	const uint8_t *end = in->left ? memchr(in->next, '\0', MIN(in->left, max_bytes)) : NULL;

	return kt_take(in, end ? (size_t)(end - in->next) + 1 : SIZE_MAX) ?: "";
}

struct kt_named kt_answer_named(const void *answer, size_t bytes,
				struct kt_function functions[KT_MAX_INLINED])
{
	struct kt_named named = { functions };
	struct kt_bytes in = { answer, bytes };
	struct kt_answer header = { 0 };

	kt_take_copy(&in, &header, sizeof(header));
	named.build_id = take_text(&in, KT_BUILD_ID_TEXT_BYTES);
	named.module = take_text(&in, KT_MAX_NAME_BYTES);
	for (; named.count < MIN(header.count, KT_MAX_INLINED); named.count++) {
		functions[named.count].line = kt_take_uint(&in, sizeof(uint32_t));
		functions[named.count].name = take_text(&in, KT_MAX_NAME_BYTES);
		functions[named.count].source_file = take_text(&in, KT_MAX_NAME_BYTES);
	}
	if (in.overrun || named.build_id[strspn(named.build_id, "0123456789abcdef")])
		named = (struct kt_named){ functions, 0, "", "" };
	if (!named.count)
		functions[named.count++] = (struct kt_function){ "", "" };
	return named;
}
